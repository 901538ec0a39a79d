package loss

import (
	"math"

	"github.com/descent/descent/internal/kernel"
)

// Information sets h to each row's expected second derivative, (dμ/dz)²/V(μ), laid out as by [Family.Hessian].
// It is the Hessian itself for a canonical link, and for a loss without a likelihood.
func (f Function) Information(h, z, y []float64) {
	if information := f.Family().Information; information != nil {
		information(f, h[:len(z)], z)
		return
	}
	f.Hessian(h, z, y)
}

// PearsonSum is Σ w·(y − μ)²/V(μ), for a family with a variance function. buffer holds twice as many values as z. Empty weights are ones.
func (f Function) PearsonSum(buffer, z, y, weights []float64) float64 {
	gradient, ratios := buffer[:len(z)], buffer[len(z):][:len(z)]
	f.Evaluate(gradient, z, y, nil)
	f.Information(ratios, z, y)
	kernel.Div(ratios, gradient, ratios)
	kernel.MulZ(ratios, ratios, gradient)
	return applyWeights(gradient, ratios, weights, 0)
}

// SaturatedLogLikelihood is the log-likelihood of the model whose means are the targets y. That of
// any other model is lower by its deviance over twice the dispersion. Empty weights are ones.
func (f Function) SaturatedLogLikelihood(y, weights []float64, dispersion float64) float64 {
	if saturated := f.Family().Saturated; saturated != nil {
		return saturated(f, y, weights, dispersion)
	}
	return 0
}

// sumOverRows makes a [Family.Saturated] of its term for one row, which it computes once for a run of equal rows.
func sumOverRows(term func(f Function, y, weight, dispersion float64) float64) func(Function, []float64, []float64, float64) float64 {
	return func(f Function, y, weights []float64, dispersion float64) (sum float64) {
		var lastTarget, lastWeight, value float64
		for r, target := range y {
			weight := weightAt(weights, r)
			if weight == 0 {
				continue
			}
			if target != lastTarget || weight != lastWeight {
				lastTarget, lastWeight, value = target, weight, term(f, target, weight, dispersion)
			}
			sum += value
		}
		return sum
	}
}

// PredictiveQuantile is the quantile p of a new target whose output is normal with the mean z and the given
// standard error. The family must have a CDF. The result is NaN if an argument is.
func (f Function) PredictiveQuantile(p, z, stdError, dispersion float64) float64 {
	family := f.Family()
	mean := family.Link.Mean(z)
	if !(mean > 0 && stdError >= 0 && dispersion > 0) || math.IsInf(mean, 1) {
		return mean + 0*stdError*dispersion
	}
	// The trapezoid rule integrates over the output. Its step must resolve both the normal density and the CDF.
	const (
		maxDeviations, maxStep, minStep = 4.5, 1.5, 0.1
		negligibleError                 = 0.01 // relative to the target's coefficient of variation
	)
	variation := math.Sqrt(dispersion*family.Variance(f, mean)) / mean
	step := min(max(min(variation, 1)/stdError, minStep), maxStep)
	nodes := int(maxDeviations / step)
	if stdError < negligibleError*min(variation, 1) {
		nodes = 0
	}
	excess := func(y float64) float64 {
		var sum, total float64
		for node := -nodes; node <= nodes; node++ {
			deviation := float64(node) * step
			weight := math.Exp(-deviation * deviation / 2)
			sum += weight * family.CDF(f, y, family.Link.Mean(z+deviation*stdError), dispersion)
			total += weight
		}
		return sum/total - p
	}
	return findFirstRoot(excess, mean, family.Discrete)
}

// findFirstRoot returns the least y ≥ 0 at which an increasing function is not negative, by the Illinois method.
func findFirstRoot(excess func(y float64) float64, guess float64, discrete bool) float64 {
	const growth, tolerance, maxSteps = 4, 1e-9, 200
	if excess(0) >= 0 {
		return 0
	}
	if discrete {
		guess = math.Ceil(guess)
	}
	low, high := guess, guess
	atLow := excess(guess)
	atHigh := atLow
	for atHigh < 0 && high < math.MaxFloat64 {
		low, atLow, high = high, atHigh, high*growth
		atHigh = excess(high)
	}
	for atLow >= 0 {
		high, atHigh, low = low, atLow, low/growth
		if discrete {
			low = math.Floor(low)
		}
		atLow = excess(low)
	}
	lastWasLow := false
	for step := 0; step < maxSteps && high-low > tolerance*high && (!discrete || high-low > 1); step++ {
		y := low + (high-low)*atLow/(atLow-atHigh)
		if discrete {
			y = min(max(math.Round(y), low+1), high-1)
		}
		value := excess(y)
		isLow := value < 0
		if !discrete && math.Abs(value) < tolerance*tolerance {
			return y
		}
		if step > 0 && isLow == lastWasLow {
			atLow, atHigh = atLow/2, atHigh/2
		}
		if isLow {
			low, atLow = y, value
		} else {
			high, atHigh = y, value
		}
		lastWasLow = isLow
	}
	return high
}
