package loss

import (
	"math"

	"github.com/descent/descent/autodiff"
	"github.com/descent/descent/internal/kernel"
)

const (
	// chunkRows is the length of the buffers that an Evaluate keeps on its stack.
	chunkRows = 256
	// seriesRadius is the |log(μ/y)| within which the terms of a deviance would cancel.
	seriesRadius = 0.02
)

func weightAt(weights []float64, row int) float64 {
	if len(weights) == 0 {
		return 1
	}
	return weights[row]
}

// applyWeights multiplies the derivatives of the rows from first on by their weights, and returns the
// weighted sum of their values. A row of weight 0 contributes nothing, even if its loss overflowed.
func applyWeights(derivatives, values, weights []float64, first int) float64 {
	if len(weights) == 0 {
		return kernel.Sum(values)
	}
	weights = weights[first : first+len(values)]
	kernel.MulZ(derivatives, weights, derivatives)
	kernel.MulZ(values, weights, values)
	return kernel.Sum(values)
}

var aboveMinusOne = func() (bounds [chunkRows]float64) {
	for i := range bounds {
		bounds[i] = math.Nextafter(-1, 0)
	}
	return bounds
}()

// multiplyByLog1p sets x to factors·log(1 + x), and to 0 where the factor is 0. An x rounds to −1 only where its factor is negligible.
func multiplyByLog1p(x, factors []float64) {
	kernel.Max(x, x, aboveMinusOne[:len(x)])
	kernel.Log1p(x, x)
	kernel.MulZ(x, factors, x)
}

// logOfTarget traces a logarithm that is finite at 0, so that y·log(y) is 0 there.
func logOfTarget(y autodiff.Value) autodiff.Value {
	const minTarget = 1e-30
	return y.Max(y.Graph().Const(minTarget)).Log()
}

// exponentialStepHessian keeps a step on one row from changing its output by more than 1.
func exponentialStepHessian(gradient, _, bound float64) float64 {
	return max(bound, math.Abs(gradient))
}
