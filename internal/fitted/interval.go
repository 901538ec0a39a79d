package fitted

import (
	"errors"
	"fmt"
	"math"

	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/loss"
	"github.com/descent/descent/internal/special"
)

// ErrNoIntervals reports a model that cannot give prediction intervals.
var ErrNoIntervals = errors.New("the model has no prediction intervals")

// SupportsIntervals reports whether a loss defines the distribution of a scalar target.
func SupportsIntervals(function loss.Function) bool { return function.Family().Variance != nil }

// A covariant is a body that may hold the covariance of its parameters.
type covariant interface {
	// newVarianceEvaluator returns a function for one goroutine that sets the variance of each row's output, or nil without a covariance.
	newVarianceEvaluator() Evaluator
}

// intervals bound a model's predictions. They hold a new target or, under the logit link, its probability.
type intervals struct {
	function        loss.Function
	inference       *Inference
	body            covariant
	level, critical float64
}

// CheckProbability refuses a level or a threshold that is not strictly between 0 and 1.
func CheckProbability(name string, p float64) error {
	if p > 0 && p < 1 {
		return nil
	}
	return fmt.Errorf("%s is %v, and must be strictly between 0 and 1", name, p)
}

// WithIntervals returns the same model with intervals that cover with the probability level.
// The error matches [ErrNoIntervals] unless level is at fault.
func (m *Model) WithIntervals(level float64) (*Model, error) {
	d := &m.description
	if err := CheckProbability("the level", level); err != nil {
		return nil, err
	}
	body, isCovariant := m.body.(covariant)
	switch {
	case !isCovariant:
		return nil, fmt.Errorf("%w: they need a linear model or a formula, and it is a %s", ErrNoIntervals, m.body.Kind())
	case !SupportsIntervals(d.Loss):
		return nil, fmt.Errorf("%w: the %s loss does not define the distribution of a number", ErrNoIntervals, d.Loss.Kind)
	case d.Training.StdErrorType == "":
		return nil, fmt.Errorf("%w: they need standard errors, which only a converged fit without a penalty or imputed numbers has", ErrNoIntervals)
	case body.newVarianceEvaluator() == nil:
		return nil, fmt.Errorf("%w: it stores no covariance, because that has over %d entries, its features are ill-conditioned or separate, or an earlier release fitted it",
			ErrNoIntervals, MaxCovarianceValues)
	}
	bounded := New(*d, m.body)
	bounded.encoder, bounded.cellsAreFeatures = m.encoder, false // Bounds reads the encoded rows
	bounded.intervals = &intervals{d.Loss, &d.Training.Inference, body, level, special.CriticalValue(level, d.Training.TestDegrees)}
	return bounded, nil
}

// HasIntervals reports whether the model is from [Model.WithIntervals].
func (m *Model) HasIntervals() bool { return m.intervals != nil }

// IntervalsUseWeights reports whether a row's weight affects its interval.
func (m *Model) IntervalsUseWeights() bool {
	return m.HasIntervals() && m.intervals.inference.MeanWeight > 0 && m.intervals.function.Family().Link != loss.LogitLink
}

// Bounds returns the intervals of the rows whose outputs are z, or nil if the model has none. They
// are valid until the next call. A row without a positive weight has the mean weight of training.
func (p *Predictor) Bounds(z []float64) (lower, upper []float64) {
	if !p.model.HasIntervals() {
		return nil, nil
	}
	if p.bound == nil {
		p.bound = p.model.intervals.newEvaluator()
	}
	return p.bound(&p.Rows, z)
}

type boundsEvaluator func(rows *block.Block[float64], z []float64) (lower, upper []float64)

func (in *intervals) newEvaluator() boundsEvaluator {
	evaluateVariances, family := in.body.newVarianceEvaluator(), in.function.Family()
	var lower, upper []float64
	return func(rows *block.Block[float64], z []float64) ([]float64, []float64) {
		lower, upper = block.Resize(lower, rows.Rows), block.Resize(upper, rows.Rows)
		evaluateVariances(upper, rows)
		for r, variance := range upper {
			weight := 1.0
			if in.inference.MeanWeight > 0 {
				weight = in.inference.MeanWeight
				if len(rows.Weights) > 0 && rows.Weights[r] > 0 {
					weight = rows.Weights[r]
				}
			}
			lower[r], upper[r] = in.computeBounds(family, z[r], max(variance, 0), weight)
		}
		return lower, upper
	}
}

func (in *intervals) computeBounds(family *loss.Family, z, variance, weight float64) (lower, upper float64) {
	dispersion := in.inference.Dispersion
	if family.Overdispersed { // whose reported dispersion is a constant of its variance function
		dispersion = 1
	}
	if family.CDF == nil {
		if family.Link == loss.IdentityLink {
			variance += dispersion / weight
		}
		halfWidth := in.critical * math.Sqrt(variance)
		return family.Link.Mean(z - halfWidth), family.Link.Mean(z + halfWidth)
	}
	// A rate is a count over its weight, and a target with less variance than a count is a multiple of one.
	unit := 1.0
	if family.Discrete {
		unit, dispersion = min(dispersion, 1)/weight, max(dispersion, 1)
	} else {
		dispersion /= weight
	}
	computeQuantile := func(p float64) float64 {
		return unit * in.function.PredictiveQuantile(p, z-math.Log(unit), math.Sqrt(variance), dispersion)
	}
	return computeQuantile((1 - in.level) / 2), computeQuantile((1 + in.level) / 2)
}
