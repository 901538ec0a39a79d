package descent

import (
	"errors"
	"fmt"
	"slices"

	"github.com/descent/descent/internal/num"
	"github.com/descent/descent/internal/problem"
)

// FiniteDifferences makes an objective of a function without a gradient, by
// central differences that stay within any [Bounds]. One evaluation, as
// [MaxEvaluations] counts them, calls f twice for each parameter, and four
// times once the run is close to its end.
func FiniteDifferences[T Float](f func(x []T) float64) Objective[T] {
	return &problem.FiniteDifferences[T]{Function: f}
}

// A GradientError is a derivative that disagrees with finite differences.
type GradientError struct {
	Index           int
	Given, Estimate float64
}

func (e *GradientError) Error() string {
	return fmt.Sprintf("derivative %d is %.8g, but finite differences give %.8g", e.Index, e.Given, e.Estimate)
}

// CheckGradient compares the gradient of f at x with finite differences, at up
// to a dozen evaluations for each parameter. It returns a [*GradientError] for
// the first derivative that is off by more than their own error explains.
func CheckGradient[T Float](f func(x, grad []T) float64, x []T) error {
	grad, scratch := make([]T, len(x)), make([]T, len(x))
	loss := f(slices.Clone(x), grad)
	if !num.Finite(loss) {
		return errors.New("the objective is not finite at the point to check")
	}
	differences := (&problem.FiniteDifferences[T]{Function: func(x []T) float64 { return f(x, scratch) }}).ForRun(x, nil)
	for i, given := range grad {
		if estimate, ok := differences.CheckDerivative(i, loss, float64(given)); !ok {
			return &GradientError{i, float64(given), estimate}
		}
	}
	return nil
}
