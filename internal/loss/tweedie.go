package loss

import (
	"math"

	"github.com/descent/descent/autodiff"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/special"
)

// Tweedie is half the deviance of the variance function μᵖ, for a Function.Power p between 1 and 2.
// Its target is a Poisson number of gamma amounts: zero, or positive and continuous.
const Tweedie Kind = "tweedie"

func init() {
	register(Family{
		Kind: Tweedie, Domain: NonNegativeReals, Link: LogLink, Dispersion: FreeDispersion, Separable: true, Powered: true,
		Evaluate: evaluateTweedie,
		Hessian:  tweedieHessian,
		Information: func(f Function, h, z []float64) {
			kernel.ScaleTo(h, 2-f.Power, z)
			kernel.Exp(h, h)
		},
		Graph: func(f Function, z, y autodiff.Value, _ float64) autodiff.Value {
			a, b := f.Power-1, 2-f.Power
			saturated := y.Mul(logOfTarget(y).Scale(-a).Exp()).Scale(1 / (a * b))
			return y.Mul(z.Scale(-a).Exp()).Scale(1 / a).Add(z.Scale(b).Exp().Scale(1 / b)).Sub(saturated)
		},
		Unit:         func(f Function, scale float64) float64 { return math.Pow(scale, 2-f.Power) },
		HessianBound: func(f Function, meanTarget, _ float64) float64 { return math.Pow(meanTarget, 2-f.Power) },
		Variance:     func(f Function, mean float64) float64 { return math.Pow(mean, f.Power) },
		RowGradient: func(f Function, gradient, z, y []float64) {
			gradient[0] = math.Exp((2 - f.Power) * z[0])
			if y[0] > 0 {
				gradient[0] -= y[0] * math.Exp((1-f.Power)*z[0])
			}
		},
		StepHessian: exponentialStepHessian,
		Saturated:   sumOverRows(tweedieSaturated),
		CDF:         tweedieCDF,
	})
}

// positiveRows are the rows of a chunk that have a positive target. In claims data
// they are few, and the others need only one exponential.
type positiveRows struct {
	count int
	index [chunkRows]uint8
	y     [chunkRows]float64
	terms [chunkRows]float64 // y·μ¹⁻ᵖ
}

func (p *positiveRows) collect(power float64, z, y []float64) {
	count := 0
	for r, target := range y {
		p.index[count%chunkRows] = uint8(r)
		if target > 0 {
			count++
		}
	}
	p.count = count
	for i, r := range p.index[:count] {
		p.y[i], p.terms[i] = y[r], (1-power)*z[r]
	}
	terms := p.terms[:count]
	kernel.Exp(terms, terms)
	kernel.Mul(terms, terms, p.y[:count])
}

func evaluateTweedie(f Function, gradient, z, y, weights []float64) (sum float64) {
	var positive positiveRows
	var valueBuffer, logs, saturated [chunkRows]float64
	a, b := f.Power-1, 2-f.Power
	var series [6]float64 // of the loss over y²⁻ᵖ, in t = log(μ/y), from t² on
	factorial, powerA, powerB := 1.0, 1.0, 1.0
	for k := range series {
		factorial, powerA, powerB = factorial*float64(k+2), -powerA*a, powerB*b
		series[k] = (powerB - powerA) / factorial
	}
	kernel.ScaleTo(gradient, b, z)
	kernel.Exp(gradient, gradient)
	for first := 0; first < len(y); first += chunkRows {
		end := min(first+chunkRows, len(y))
		derivatives, values := gradient[first:end], valueBuffer[:end-first]
		kernel.ScaleTo(values, 1/b, derivatives)
		positive.collect(f.Power, z[first:end], y[first:end])
		n := positive.count
		kernel.Log(logs[:n], positive.y[:n])
		kernel.ScaleTo(saturated[:n], b, logs[:n])
		kernel.Exp(saturated[:n], saturated[:n])
		inverseA, inverseAB := 1/a, 1/(a*b)
		for i, r := range positive.index[:n] {
			derivatives[r] -= positive.terms[i]
			values[r] += positive.terms[i]*inverseA - saturated[i]*inverseAB
			if t := z[first+int(r)] - logs[i]; math.Abs(t) < seriesRadius {
				values[r] = saturated[i] * t * t * (series[0] + t*(series[1]+t*(series[2]+t*(series[3]+t*(series[4]+t*series[5])))))
			}
		}
		sum += applyWeights(derivatives, values, weights, first)
	}
	return sum
}

func tweedieHessian(f Function, h, z, y []float64) {
	var positive positiveRows
	kernel.Affine(h, z, 2-f.Power, math.Log(2-f.Power))
	kernel.Exp(h, h)
	for first := 0; first < len(y); first += chunkRows {
		end := min(first+chunkRows, len(y))
		positive.collect(f.Power, z[first:end], y[first:end])
		for i, r := range positive.index[:positive.count] {
			h[first+int(r)] += (f.Power - 1) * positive.terms[i]
		}
	}
}

// compoundPoisson returns the mean number of amounts, and the shape and scale of each.
func compoundPoisson(power, mean, dispersion float64) (rate, shape, scale float64) {
	rate, shape = math.Pow(mean, 2-power)/(dispersion*(2-power)), (2-power)/(power-1)
	return rate, shape, mean / (rate * shape)
}

// tweedieSaturated sums the series of the density outwards from its largest term (Dunn and Smyth, 2005).
func tweedieSaturated(f Function, y, weight, dispersion float64) float64 {
	const (
		maxRate      = 1e12 // beyond it the saddle-point approximation is exact to rounding
		maxDirect    = 1e3  // beyond it the direct form of a term would cancel
		minLogTerm   = -30  // relative to the first term
		minDeviation = 2    // of the terms, in strides: the sum of so smooth a function needs no finer grid
	)
	if y == 0 {
		return 0
	}
	rate, shape, _ := compoundPoisson(f.Power, y, dispersion/weight)
	if !(rate < maxRate) {
		return -(math.Log(2*math.Pi*dispersion/weight) + f.Power*math.Log(y)) / 2
	}
	total := rate * (1 + shape)
	slope, intercept := math.Log(rate)*(1+shape)+shape*math.Log(shape), -total-math.Log(y)
	logTerm := func(count float64) float64 {
		if total < maxDirect {
			return count*slope + intercept - special.LogGamma(count+1) - special.LogGamma(count*shape)
		}
		return special.LogPoisson(count, rate) + special.LogPoisson(count*shape, rate*shape) + math.Log(count*shape/y)
	}
	stride := max(1, math.Floor(math.Sqrt(rate/(1+shape))/minDeviation))
	mode := max(1, math.Floor(rate))
	largest, sum := logTerm(mode), 1.0
	if next := logTerm(mode + 1); next > largest {
		mode, largest = mode+1, next
	}
	for _, step := range [...]float64{stride, -stride} {
		for count, relative := mode+step, 0.0; count >= 1 && relative > minLogTerm; count += step {
			relative = logTerm(count) - largest
			sum += math.Exp(relative)
		}
	}
	return largest + math.Log(sum*stride)
}

func tweedieCDF(f Function, y, mean, dispersion float64) float64 {
	const (
		maxRate    = 200 // beyond it a shifted gamma distribution with the same three moments is within 1e-4
		deviations = 6   // of the number of amounts, on each side
	)
	rate, shape, scale := compoundPoisson(f.Power, mean, dispersion)
	if rate > maxRate {
		deviation := math.Sqrt(dispersion * math.Pow(mean, f.Power))
		rootShape := 2 * mean / (f.Power * deviation)
		return special.GammaP(rootShape*rootShape, rootShape*(rootShape+(y-mean)/deviation))
	}
	sum, width := math.Exp(-rate), deviations*math.Sqrt(rate)+3
	first := max(1, math.Floor(rate-width))
	probability := math.Exp(special.LogPoisson(first, rate))
	for count := first; count <= rate+width; count++ {
		sum += probability * special.GammaP(count*shape, y/scale)
		probability *= rate / (count + 1)
	}
	return sum
}
