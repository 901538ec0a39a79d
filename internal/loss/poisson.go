package loss

import (
	"math"

	"github.com/descent/descent/autodiff"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/special"
	"github.com/descent/descent/nn"
)

// Poisson is half the Poisson deviance: the negative log-likelihood less its minimum.
const Poisson Kind = "poisson"

func init() {
	register(Family{
		Kind: Poisson, Domain: NonNegativeReals, Link: LogLink, Dispersion: UnitDispersion, Canonical: true, Separable: true, Discrete: true,
		Evaluate:     evaluatePoisson,
		Hessian:      func(_ Function, h, z, _ []float64) { kernel.Exp(h, z) },
		Graph:        poissonGraph,
		Unit:         homogeneous(1),
		HessianBound: func(_ Function, meanTarget, _ float64) float64 { return meanTarget },
		Variance:     func(_ Function, mean float64) float64 { return mean },
		StepHessian:  func(gradient, y, _ float64) float64 { return max(gradient+y, math.Abs(gradient)) },
		Saturated:    sumOverRows(func(_ Function, y, weight, _ float64) float64 { return weight * special.LogPoisson(y, y) }),
		CDF:          poissonCDF,
	})
}

func poissonGraph(_ Function, z, y autodiff.Value, _ float64) autodiff.Value {
	return nn.PoissonLoss(z, y).Add(y.Mul(logOfTarget(y).Shift(-1)))
}

// poissonCDF takes a dispersion above 1 as that of a negative binomial count with the same mean and variance.
func poissonCDF(_ Function, y, mean, dispersion float64) float64 {
	if dispersion > 1 {
		return special.BetaI(mean/(dispersion-1), math.Floor(y)+1, 1/dispersion)
	}
	return 1 - special.GammaP(math.Floor(y)+1, mean)
}

func evaluatePoisson(_ Function, gradient, z, y, weights []float64) (sum float64) {
	var logs [chunkRows]float64
	kernel.Exp(gradient, z)
	for first := 0; first < len(y); first += len(logs) {
		counts := y[first:min(first+len(logs), len(y))]
		kernel.Log(logs[:len(counts)], counts)
		for i, count := range counts {
			r := first + i
			weight := weightAt(weights, r)
			if weight == 0 {
				gradient[r] = 0
				continue
			}
			value := gradient[r] - count
			gradient[r] = weight * value
			if t := z[r] - logs[i]; math.Abs(t) < seriesRadius {
				value = count * t * t * (1.0/2 + t*(1.0/6+t*(1.0/24+t*(1.0/120+t*(1.0/720+t/5040)))))
			} else if count > 0 {
				value -= count * t
			}
			sum += weight * value
		}
	}
	return sum
}
