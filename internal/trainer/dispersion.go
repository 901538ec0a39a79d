package trainer

import (
	"cmp"
	"context"
	"math"

	"github.com/descent/descent/internal/advice"
	"github.com/descent/descent/internal/loss"
)

// EstimateAlpha maximises the negative binomial likelihood of fixed means over α, by Newton's method in log α within a bracket.
// derivatives sums [loss.AlphaDerivatives] over the rows of all ranks. The result is 0 if the counts are not overdispersed.
func EstimateAlpha(start float64, derivatives func(alpha float64) (score, curvature float64)) float64 {
	const (
		maxSteps, maxStep = 100, 3
		tolerance         = 1e-5 // of a step, after which the error is about its square
		linearTolerance   = 1e-3 // between the two derivatives, which are equal where the likelihood is linear in α
		maxLinearStep     = 0.7  // beyond it, a step towards 0 is a sign of that
	)
	x, low, high, wasLinear := math.Log(cmp.Or(start, 1)), math.Inf(-1), math.Inf(1), false
	for range maxSteps {
		score, curvature := derivatives(math.Exp(x))
		isLinear := score < 0 && math.Abs(curvature/score-1) < linearTolerance
		switch {
		case math.IsNaN(score + curvature):
			return start
		case isLinear && wasLinear:
			return 0
		case score > 0:
			low = x
		default:
			high = x
		}
		wasLinear = isLinear
		step := min(-score/curvature, maxStep)
		if curvature >= 0 || step < -maxLinearStep {
			step = math.Copysign(maxStep, score)
		}
		if math.Abs(step) < tolerance || high-low < tolerance*tolerance {
			return math.Exp(min(max(x+step, low), high))
		}
		x += step
		if x <= low || x >= high {
			x = (low + high) / 2
		}
	}
	return math.Exp(x)
}

// A DispersionProfile is a fit of a negative binomial loss. It holds the current iterate.
type DispersionProfile interface {
	// Minimize moves the iterate to the minimiser of function, and reports whether the run gave a usable point.
	Minimize(function loss.Function) bool
	// AlphaDerivatives sums [loss.AlphaDerivatives] at the iterate over the rows of all ranks.
	AlphaDerivatives(alpha float64) (score, curvature float64)
}

// UnsettledDispersion is the reason of a fit for which [FitDispersion] did not converge.
const UnsettledDispersion = "the estimate of the negative binomial dispersion did not converge"

// FitDispersion maximises the likelihood over the parameters and function.Alpha in turn, until the relative change
// of Alpha is within tolerance. The two are orthogonal, so that takes few rounds. It returns function with the estimate.
func FitDispersion(ctx context.Context, p DispersionProfile, function loss.Function, tolerance float64) (_ loss.Function, converged bool) {
	const maxRounds = 200
	for range maxRounds {
		if !p.Minimize(function) || ShouldStop(ctx) {
			break
		}
		previous := function.Alpha
		function.Alpha = EstimateAlpha(previous, p.AlphaDerivatives)
		if math.Abs(function.Alpha-previous) <= tolerance*previous {
			return function, true
		}
	}
	return function, false
}

// DescribeDispersion notes the estimate of a negative binomial loss.
func (n *Notes) DescribeDispersion(function loss.Function) {
	if function.Alpha == 0 {
		n.Addf("the counts are not overdispersed, so the negative binomial dispersion is 0 and the model is that of %v", advice.Loss.To(loss.Poisson))
		return
	}
	n.Addf("estimated the negative binomial dispersion as alpha = %.6g (theta = %.6g), so the variance is mean + alpha·mean²", function.Alpha, 1/function.Alpha)
}
