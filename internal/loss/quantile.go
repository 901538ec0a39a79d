package loss

import (
	"cmp"
	"math"

	"github.com/descent/descent/autodiff"
	"github.com/descent/descent/nn"
)

// Quantile is the pinball loss, which the quantile Function.Quantile of the target minimises.
const Quantile Kind = "quantile"

func init() {
	register(Family{
		Kind: Quantile, Domain: Reals, Link: IdentityLink, Nonsmooth: true,
		Evaluate: evaluateQuantile,
		Hessian:  quantileHessian,
		Graph: func(f Function, z, y autodiff.Value, _ float64) autodiff.Value {
			return nn.QuantileLoss(z, y, f.Quantile)
		},
		Unit: homogeneous(1),
		HessianBound: func(f Function, _, nullLoss float64) float64 {
			const minScale = 1e-150 // its square is representable
			scale := max(nullLoss, minScale)
			return 1 / math.Sqrt(scale*cmp.Or(f.Smoothing, scale))
		},
	})
}

func evaluateQuantile(f Function, gradient, z, y, weights []float64) (sum float64) {
	asymmetry := 0.5 - f.Quantile
	for r, target := range y {
		residual := z[r] - target
		magnitude := math.Abs(residual)
		if f.Smoothing > 0 {
			magnitude = math.Sqrt(residual*residual + f.Smoothing*f.Smoothing)
		} else if magnitude == 0 {
			gradient[r] = 0
			continue
		}
		weight := weightAt(weights, r)
		sum += weight * (asymmetry*residual + magnitude/2)
		gradient[r] = weight * (asymmetry + residual/(2*magnitude))
	}
	return sum
}

func quantileHessian(f Function, h, z, y []float64) {
	for r := range h {
		residual := z[r] - y[r]
		square := residual*residual + f.Smoothing*f.Smoothing
		h[r] = f.Smoothing * f.Smoothing / (2 * square * math.Sqrt(square))
	}
}

// SmoothingGap is a row's term of a bound on the excess quantile loss at the minimiser of the
// smoothed loss. It is a duality gap: the smoothed derivatives are feasible for the dual problem.
func (f Function) SmoothingGap(residual float64) float64 {
	magnitude := math.Abs(residual)
	return magnitude / 2 * (1 - magnitude/math.Hypot(magnitude, f.Smoothing))
}
