package loss

import (
	"github.com/descent/descent/autodiff"
	"github.com/descent/descent/nn"
)

// SquaredHinge is max(0, 1 − margin)², for each class against the rest or, with one output, class 1 against class 0.
const SquaredHinge Kind = "squared-hinge"

const minHingeProbability = 1e-3

func init() {
	register(Family{
		Kind: SquaredHinge, Domain: Classes, Link: NoLink, Margin: true,
		Evaluate: evaluateSquaredHinge,
		Hessian:  squaredHingeHessian,
		Graph: func(_ Function, z, y autodiff.Value, _ float64) autodiff.Value {
			return nn.SquaredHingeLoss(z, y).RowSums()
		},
		Unit:         homogeneous(0),
		HessianBound: constantBound(2),
		StepHessian: func(gradient, _, bound float64) float64 {
			if gradient == 0 {
				return 0
			}
			return bound
		},
		Probabilities: squaredHingeProbabilities,
		ProbabilitiesGraph: func(z autodiff.Value) autodiff.Value {
			g := z.Graph()
			p := z.Shift(1).Scale(0.5).Max(g.Const(minHingeProbability)).Min(g.Const(1 - minHingeProbability))
			return p.Div(p.RowSums())
		},
		PriorOutput: func(frequencies []float64, class int) float64 { return 2*frequencies[class] - 1 },
	})
}

func evaluateSquaredHinge(_ Function, gradient, z, y, weights []float64) (sum float64) {
	for output := range len(z) / len(y) {
		for r := range y {
			i := output*len(y) + r
			sign := hingeSign(y[r], output, len(z) == len(y))
			slack := max(0, 1-sign*z[i])
			weight := weightAt(weights, r)
			sum += weight * slack * slack
			gradient[i] = -2 * weight * sign * slack
		}
	}
	return sum
}

func squaredHingeHessian(_ Function, h, z, y []float64) {
	for i := range h {
		h[i] = minHessian
		if hingeSign(y[i%len(y)], i/len(y), len(z) == len(y))*z[i] < 1 {
			h[i] = 2
		}
	}
}

func hingeSign(class float64, output int, binary bool) float64 {
	if binary {
		return 2*class - 1
	}
	if class == float64(output) {
		return 1
	}
	return -1
}

// squaredHingeProbabilities inverts 2p − 1, the output that minimises the expected loss.
func squaredHingeProbabilities(p, z []float64, rows int) {
	for i, v := range z {
		p[i] = min(max((1+v)/2, minHingeProbability), 1-minHingeProbability)
	}
	normalizeRows(p, rows)
}
