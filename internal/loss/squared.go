package loss

import (
	"math"

	"github.com/descent/descent/autodiff"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/nn"
)

// Squared is ½(z − y)², the Gaussian likelihood.
const Squared Kind = "squared"

func init() {
	register(Family{
		Kind: Squared, Domain: Reals, Link: IdentityLink, Dispersion: FreeDispersion, Quadratic: true, Canonical: true,
		Evaluate: evaluateSquared,
		Hessian: func(_ Function, h, _, _ []float64) {
			for r := range h {
				h[r] = 1
			}
		},
		Graph:        func(_ Function, z, y autodiff.Value, _ float64) autodiff.Value { return nn.SquaredLoss(z, y) },
		Unit:         homogeneous(2),
		HessianBound: constantBound(1),
		Variance:     func(Function, float64) float64 { return 1 },
		Saturated: sumOverRows(func(_ Function, _, weight, dispersion float64) float64 {
			return math.Log(weight/(2*math.Pi*dispersion)) / 2
		}),
	})
}

func evaluateSquared(_ Function, gradient, z, y, weights []float64) (sum float64) {
	kernel.Sub(gradient, z, y)
	if len(weights) == 0 {
		return kernel.Dot(gradient, gradient) / 2
	}
	for r, residual := range gradient {
		sum += weights[r] * (residual * residual / 2)
		gradient[r] = weights[r] * residual
	}
	return sum
}
