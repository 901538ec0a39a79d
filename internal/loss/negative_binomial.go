package loss

import (
	"math"

	"github.com/descent/descent/autodiff"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/special"
)

// NegativeBinomial is half the deviance of counts with the variance μ + αμ², where α is
// Function.Alpha. At α = 0, which is also its value before it is estimated, it is the Poisson loss.
const NegativeBinomial Kind = "negative-binomial"

func init() {
	register(Family{
		Kind: NegativeBinomial, Domain: NonNegativeReals, Link: LogLink, Dispersion: UnitDispersion, Separable: true, Overdispersed: true, Discrete: true,
		Evaluate: evaluateNegativeBinomial,
		Hessian: func(f Function, h, z, y []float64) {
			kernel.Exp(h, z)
			for r, mean := range h {
				inverse := 1 / (1 + f.Alpha*mean)
				h[r] = max(mean*inverse*(1+f.Alpha*y[r]), minHessian*math.Abs(mean-y[r])) * inverse
			}
		},
		Information: func(f Function, h, z []float64) { // 1/(1/μ + α)
			kernel.ScaleTo(h, -1, z)
			kernel.Exp(h, h)
			kernel.Affine(h, h, 1, f.Alpha)
			kernel.Recip(h, h, 1)
		},
		Graph:        negativeBinomialGraph,
		Unit:         homogeneous(1),
		HessianBound: func(f Function, meanTarget, _ float64) float64 { return meanTarget / (1 + f.Alpha*meanTarget) },
		Variance:     func(f Function, mean float64) float64 { return mean * (1 + f.Alpha*mean) },
		RowGradient: func(f Function, gradient, z, y []float64) {
			mean := math.Exp(z[0])
			gradient[0] = (mean - y[0]) / (1 + f.Alpha*mean)
		},
		StepHessian: exponentialStepHessian,
		Saturated: sumOverRows(func(f Function, y, weight, _ float64) float64 {
			value := special.LogPoisson(y, y)
			if f.Alpha > 0 && y > 0 {
				value += special.Stirling(y+1/f.Alpha) - special.Stirling(1/f.Alpha) - math.Log1p(f.Alpha*y)/2
			}
			return weight * value
		}),
		CDF: func(f Function, y, mean, _ float64) float64 {
			return poissonCDF(f, y, mean, 1+f.Alpha*mean)
		},
	})
}

// evaluateNegativeBinomial writes the loss as y·log(1 + (y − μ)/(μ + αyμ)) − log(1 + α(y − μ)/(1 + αμ))/α,
// which cancels neither for large counts nor for a small α.
func evaluateNegativeBinomial(f Function, gradient, z, y, weights []float64) (sum float64) {
	if f.Alpha == 0 {
		return evaluatePoisson(f, gradient, z, y, weights)
	}
	var meanBuffer, valueBuffer, termBuffer [chunkRows]float64
	for first := 0; first < len(y); first += chunkRows {
		end := min(first+chunkRows, len(y))
		counts, derivatives := y[first:end], gradient[first:end]
		means, values, terms := meanBuffer[:end-first], valueBuffer[:end-first], termBuffer[:end-first]
		kernel.Exp(means, z[first:end])
		kernel.Sub(derivatives, means, counts)

		kernel.Affine(values, counts, -f.Alpha, -1)
		kernel.Mul(values, values, means)
		kernel.Div(values, derivatives, values)
		multiplyByLog1p(values, counts)

		kernel.Affine(terms, means, f.Alpha, 1)
		kernel.Div(derivatives, derivatives, terms)
		kernel.ScaleTo(terms, -f.Alpha, derivatives)
		kernel.Log1p(terms, terms)
		kernel.Axpy(-1/f.Alpha, terms, values)
		sum += applyWeights(derivatives, values, weights, first)
	}
	return sum
}

func negativeBinomialGraph(f Function, z, y autodiff.Value, scale float64) autodiff.Value {
	if f.Alpha == 0 {
		return poissonGraph(f, z, y, scale)
	}
	alpha := f.Alpha * scale
	logRatio := y.Scale(alpha).Log1p().Sub(z.Shift(math.Log(alpha)).Softplus())
	return y.Mul(logOfTarget(y).Sub(z)).Sub(y.Shift(1 / alpha).Mul(logRatio))
}

// AlphaDerivatives returns the first and second derivative in log α of the weighted negative
// binomial log-likelihood, for outputs z and a positive α. Empty weights are ones.
func AlphaDerivatives(alpha float64, z, y, weights []float64) (score, curvature float64) {
	var products, logs [chunkRows]float64
	var smallCounts [32]struct{ first, second float64 }
	for k := 1; k < len(smallCounts); k++ {
		term := 1 / (1 + float64(k-1)*alpha)
		smallCounts[k].first = smallCounts[k-1].first + term
		smallCounts[k].second = smallCounts[k-1].second + float64(k-1)*alpha*term*term
	}
	for first := 0; first < len(y); first += chunkRows {
		n := min(chunkRows, len(y)-first)
		kernel.Affine(products[:n], z[first:], 1, math.Log(alpha))
		kernel.Exp(products[:n], products[:n])
		kernel.Log1p(logs[:n], products[:n])
		for i, count := range y[first:][:n] {
			weight := weightAt(weights, first+i)
			if weight == 0 {
				continue
			}
			var sum, derivative float64
			if count < float64(len(smallCounts)) && count == math.Trunc(count) {
				sum, derivative = smallCounts[int(count)].first, smallCounts[int(count)].second
			} else {
				sum, derivative = sumReciprocals(count, 1/alpha)
			}
			inverse := 1 / (1 + products[i])
			share := products[i] * inverse
			excess := (logs[i] - share) / alpha
			score += weight * (count*inverse + excess - sum)
			curvature += weight * (share*(share/alpha-count*inverse) - excess + derivative)
		}
	}
	return score, curvature
}

// sumReciprocals returns Σ θ/(θ + k) over k < y, which is θ·(ψ(y + θ) − ψ(θ)) for any y, and its derivative in log θ.
func sumReciprocals(y, theta float64) (sum, derivative float64) {
	firstAtTheta, secondAtTheta := special.StirlingDerivatives(theta)
	first, second := special.StirlingDerivatives(y + theta)
	difference := y / (theta * (y + theta))
	sum = theta * (math.Log1p(y/theta) + difference/2 + first - firstAtTheta)
	return sum, sum - theta*theta*(difference*(1+(1/theta+1/(y+theta))/2)+secondAtTheta-second)
}
