package loss

import (
	"math"

	"github.com/descent/descent/autodiff"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/special"
)

// Gamma is half the gamma deviance, y/μ − 1 − log(y/μ), for positive targets with a constant coefficient of variation.
const Gamma Kind = "gamma"

func init() {
	register(Family{
		Kind: Gamma, Domain: PositiveReals, Link: LogLink, Dispersion: FreeDispersion, UnitInformation: true,
		Evaluate: evaluateGamma,
		Hessian: func(_ Function, h, z, y []float64) {
			divideByMean(h, z, y)
			for r, ratio := range h {
				if ratio < minHessian {
					h[r] = minHessian
				}
			}
		},
		Information: func(_ Function, h, _ []float64) {
			for r := range h {
				h[r] = 1
			}
		},
		Graph: func(_ Function, z, y autodiff.Value, _ float64) autodiff.Value {
			logRatio := logOfTarget(y).Sub(z)
			return y.Mul(z.Neg().Exp()).Sub(logRatio).Shift(-1)
		},
		Unit:         homogeneous(0),
		HessianBound: constantBound(1),
		Variance:     func(_ Function, mean float64) float64 { return mean * mean },
		RowGradient:  func(_ Function, gradient, z, y []float64) { gradient[0] = 1 - y[0]*math.Exp(-z[0]) },
		StepHessian:  func(gradient, _, _ float64) float64 { return max(1-gradient, 1) },
		Saturated:    gammaSaturated,
		CDF: func(_ Function, y, mean, dispersion float64) float64 {
			return special.GammaP(1/dispersion, y/(mean*dispersion))
		},
	})
}

func gammaSaturated(_ Function, y, weights []float64, dispersion float64) (sum float64) {
	var logs [chunkRows]float64
	var lastWeight, constant float64
	for r := range y {
		if r%chunkRows == 0 {
			kernel.Log(logs[:min(chunkRows, len(y)-r)], y[r:])
		}
		weight := weightAt(weights, r)
		if weight == 0 {
			continue
		}
		if weight != lastWeight {
			shape := weight / dispersion
			lastWeight, constant = weight, math.Log(shape/(2*math.Pi))/2-special.Stirling(shape)
		}
		sum += constant - logs[r%chunkRows]
	}
	return sum
}

// divideByMean sets ratios to y/μ.
func divideByMean(ratios, z, y []float64) {
	kernel.ScaleTo(ratios, -1, z)
	kernel.Exp(ratios, ratios)
	kernel.Mul(ratios, ratios, y)
}

func evaluateGamma(_ Function, gradient, z, y, weights []float64) (sum float64) {
	var buffer [chunkRows]float64
	divideByMean(gradient, z, y)
	for first := 0; first < len(y); first += chunkRows {
		ratios := gradient[first:min(first+chunkRows, len(y))]
		values := buffer[:len(ratios)]
		kernel.Log(values, ratios)
		kernel.Affine(ratios, ratios, -1, 1)
		kernel.Add(values, values, ratios) // the negated loss
		sum -= applyWeights(ratios, values, weights, first)
	}
	return sum
}
