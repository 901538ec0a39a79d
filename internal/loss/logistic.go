package loss

import (
	"math"

	"github.com/descent/descent/autodiff"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/nn"
)

// Logistic is the cross-entropy of a logit against one of two classes.
const Logistic Kind = "logistic"

func init() {
	register(Family{
		Kind: Logistic, Domain: TwoClasses, Link: LogitLink, Dispersion: UnitDispersion, Canonical: true, Separable: true,
		Evaluate: func(_ Function, gradient, z, y, weights []float64) float64 {
			return kernel.Logistic(gradient, z, y, weights)
		},
		Hessian:      logisticHessian,
		Graph:        func(_ Function, z, y autodiff.Value, _ float64) autodiff.Value { return nn.LogisticLoss(z, y) },
		Unit:         homogeneous(0),
		HessianBound: constantBound(0.25),
		Variance:     func(_ Function, mean float64) float64 { return mean * (1 - mean) },
		RowGradient: func(_ Function, gradient, z, y []float64) {
			sign := 1 - 2*y[0]
			gradient[0] = sign / (1 + math.Exp(-sign*z[0]))
		},
		StepHessian:        crossEntropyStepHessian,
		Probabilities:      func(p, z []float64, _ int) { kernel.Sigmoid(p, z) },
		ProbabilitiesGraph: autodiff.Value.Sigmoid,
		PriorOutput:        func(frequencies []float64, class int) float64 { return math.Log(frequencies[class] / frequencies[0]) },
	})
}

func logisticHessian(_ Function, h, z, _ []float64) {
	for r := range z {
		h[r] = -math.Abs(z[r])
	}
	kernel.Exp(h, h)
	for r, e := range h {
		h[r] = e / ((1 + e) * (1 + e))
	}
}

func crossEntropyStepHessian(gradient, _, _ float64) float64 {
	const minComplement = 0.25
	magnitude := math.Abs(gradient)
	return magnitude * max(1-magnitude, minComplement)
}
