package loss

import (
	"math"

	"github.com/descent/descent/autodiff"
	"github.com/descent/descent/nn"
)

// Huber is the squared loss for residuals up to Function.Delta, and linear beyond. A Delta of 0 is not yet estimated, and acts as infinite.
const Huber Kind = "huber"

func init() {
	register(Family{
		Kind: Huber, Domain: Reals, Link: IdentityLink, Thresholded: true,
		Evaluate: evaluateHuber,
		Hessian:  huberHessian,
		Graph: func(f Function, z, y autodiff.Value, scale float64) autodiff.Value {
			const maxDelta = 1e18 // its square is finite in float32
			return nn.HuberLoss(z, y, min(f.Delta/scale, maxDelta))
		},
		Unit:         homogeneous(2),
		HessianBound: constantBound(1),
	})
}

func evaluateHuber(f Function, gradient, z, y, weights []float64) (sum float64) {
	for r, target := range y {
		residual := z[r] - target
		value, derivative := residual*residual/2, residual
		if magnitude := math.Abs(residual); f.Delta > 0 && magnitude > f.Delta {
			value, derivative = f.Delta*(magnitude-f.Delta/2), math.Copysign(f.Delta, residual)
		}
		weight := weightAt(weights, r)
		sum += weight * value
		gradient[r] = weight * derivative
	}
	return sum
}

func huberHessian(f Function, h, z, y []float64) {
	for r := range h {
		h[r] = 1
		if math.Abs(z[r]-y[r]) > f.Delta {
			h[r] = minHessian
		}
	}
}
