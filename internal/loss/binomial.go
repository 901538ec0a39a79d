package loss

import (
	"github.com/descent/descent/autodiff"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/special"
	"github.com/descent/descent/nn"
)

// Binomial is half the deviance of a proportion of successes. A row's weight is its number of trials.
const Binomial Kind = "binomial"

func init() {
	register(Family{
		Kind: Binomial, Domain: Proportions, Link: LogitLink, Dispersion: UnitDispersion, Canonical: true, Separable: true,
		Evaluate: evaluateBinomial,
		Hessian:  logisticHessian,
		Graph: func(_ Function, z, y autodiff.Value, _ float64) autodiff.Value {
			failures := y.Neg().Shift(1)
			return nn.LogisticLoss(z, y).Add(y.Mul(logOfTarget(y))).Add(failures.Mul(logOfTarget(failures)))
		},
		Unit:         homogeneous(0),
		HessianBound: constantBound(0.25),
		Variance:     func(_ Function, mean float64) float64 { return mean * (1 - mean) },
		RowGradient:  func(_ Function, gradient, z, y []float64) { gradient[0] = LogitLink.Mean(z[0]) - y[0] },
		Saturated: sumOverRows(func(_ Function, y, trials, _ float64) float64 {
			successes, failures := trials*y, trials*(1-y)
			return special.LogPoisson(successes, successes) + special.LogPoisson(failures, failures) - special.LogPoisson(trials, trials)
		}),
	})
}

// evaluateBinomial writes the loss as y·log(1 − d/μ) + (1 − y)·log(1 + d/(1 − μ)) for d = μ − y, which is 0 at an exact fit.
func evaluateBinomial(_ Function, gradient, z, y, weights []float64) (sum float64) {
	var meanBuffer, complementBuffer, failureBuffer, termBuffer [chunkRows]float64
	for first := 0; first < len(y); first += chunkRows {
		end := min(first+chunkRows, len(y))
		successes, derivatives := y[first:end], gradient[first:end]
		means, complements := meanBuffer[:end-first], complementBuffer[:end-first]
		failures, terms := failureBuffer[:end-first], termBuffer[:end-first]
		kernel.Sigmoid(means, z[first:end])
		kernel.ScaleTo(complements, -1, z[first:end])
		kernel.Sigmoid(complements, complements)
		kernel.Affine(failures, successes, -1, 1)
		kernel.Mul(derivatives, means, failures)
		kernel.Mul(terms, complements, successes)
		kernel.Sub(derivatives, derivatives, terms)

		kernel.Div(terms, derivatives, complements)
		multiplyByLog1p(terms, failures)
		values := means
		kernel.Div(values, derivatives, means)
		kernel.Scale(-1, values)
		multiplyByLog1p(values, successes)
		kernel.Add(values, values, terms)
		sum += applyWeights(derivatives, values, weights, first)
	}
	return sum
}
