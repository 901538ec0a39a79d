package loss

import (
	"math"

	"github.com/descent/descent/autodiff"
	"github.com/descent/descent/internal/kernel"
)

// Softmax is the cross-entropy of one logit for each class.
const Softmax Kind = "softmax"

func init() {
	register(Family{
		Kind: Softmax, Domain: Classes, Link: NoLink, Dispersion: UnitDispersion, Canonical: true, Separable: true, Coupled: true,
		Evaluate: func(_ Function, gradient, z, y, weights []float64) float64 {
			return kernel.Softmax(gradient, z, y, weights, len(y), len(z)/len(y))
		},
		Hessian:            func(_ Function, h, z, y []float64) { softmax(h, z, len(y)) },
		Graph:              func(_ Function, z, y autodiff.Value, _ float64) autodiff.Value { return z.CrossEntropy(y) },
		Unit:               homogeneous(0),
		HessianBound:       constantBound(0.5),
		StepHessian:        crossEntropyStepHessian,
		Probabilities:      softmax,
		ProbabilitiesGraph: autodiff.Value.Softmax,
		PriorOutput: func(frequencies []float64, class int) float64 {
			return math.Log(frequencies[class] * float64(len(frequencies)))
		},
	})
}

func softmax(p, z []float64, rows int) {
	for r := range rows {
		highest := z[Class(z, rows, r)*rows+r]
		for i := r; i < len(z); i += rows {
			p[i] = z[i] - highest
		}
	}
	kernel.Exp(p, p)
	normalizeRows(p, rows)
}
