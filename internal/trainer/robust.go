package trainer

import (
	"context"
	"math"

	"github.com/descent/descent/internal/checkpoint"
	"github.com/descent/descent/internal/loss"
	"github.com/descent/descent/internal/num"
	"github.com/descent/descent/recipe"
)

// HuberTuning is the threshold, in standard deviations, at which the Huber loss
// has 95% of the efficiency of least squares on normal errors.
const HuberTuning = 1.345

// A Continuation is a fit that approaches a robust loss through a sequence of easier
// ones. It holds the current iterate, and starts on a sample of the rows.
type Continuation interface {
	// Minimize moves the iterate to the minimiser of function on the current rows, and reports whether the run gave a usable point.
	Minimize(function loss.Function) bool
	// ResidualScale is [Residuals.Scale] of the sample at the iterate.
	ResidualScale() float64
	// Losses returns the means over the current rows, at the iterate, of the unsmoothed loss and of [loss.Function.SmoothingGap].
	Losses(smoothed loss.Function) (exact, gap float64)
	// UseAllRows switches from the sample to all rows, and reports whether those differ.
	UseAllRows() bool
}

// ResolveHuberThreshold returns the threshold of a Huber loss that was given none, and notes it. A resumed
// job keeps its own, since another CPU or release would estimate a slightly different one; otherwise it calls estimate.
func ResolveHuberThreshold(ctx context.Context, r *recipe.Recipe, notes *Notes, estimate func() float64) float64 {
	delta := checkpoint.SavedJob(ctx, r).HuberThreshold()
	if delta == 0 {
		delta = estimate()
	}
	if !num.Finite(delta) {
		return 0
	}
	notes.Addf("the Huber loss turns linear at %.4g, which is %v robust standard deviations of the residuals", delta, HuberTuning)
	return delta
}

// ContinueHuber minimises Huber losses on the sample until the threshold settles, and returns function with it.
// A given threshold is approached from above, since a small one is hard to start under.
// Otherwise it is [HuberTuning] times the residual scale.
func ContinueHuber(ctx context.Context, c Continuation, function loss.Function, r *recipe.Recipe, notes *Notes) loss.Function {
	const maxStages, shrinkFactor, tolerance = 50, 4, 1e-4
	given, stage := function.Delta, function
	for i := range maxStages {
		previous := stage.Delta
		stage.Delta = max(given, previous/shrinkFactor)
		if given == 0 || i == 0 {
			stage.Delta = max(given, HuberTuning*c.ResidualScale())
		}
		if math.Abs(stage.Delta-previous) <= tolerance*previous || !c.Minimize(stage) || ShouldStop(ctx) {
			break
		}
	}
	if given == 0 {
		function.Delta = ResolveHuberThreshold(ctx, r, notes, func() float64 { return stage.Delta })
	}
	return function
}

// QuantileTolerance is the default bound on what smoothing may add to the quantile loss, relative to the loss.
const QuantileTolerance = 1e-7

// ContinueQuantile reduces the smoothing of a quantile loss until the duality gap is at most relativeTolerance
// times the loss plus absoluteTolerance, and reports whether it got there. It returns the last loss that it minimised.
func ContinueQuantile(ctx context.Context, c Continuation, function loss.Function, relativeTolerance, absoluteTolerance float64) (smoothed loss.Function, reached bool) {
	const (
		maxStages            = 30
		minShrink, maxShrink = 5, 1000
		sampleResolution     = 10 // a sample cannot resolve a smoothing below the loss over this
	)
	smoothed = function
	smoothing := c.ResidualScale()
	for range maxStages {
		smoothed.Smoothing = smoothing
		c.Minimize(smoothed)
		if ShouldStop(ctx) {
			break
		}
		exact, gap := c.Losses(smoothed)
		reached = gap <= relativeTolerance*exact+absoluteTolerance
		if (reached || smoothing < exact/sampleResolution) && c.UseAllRows() {
			continue
		}
		if reached {
			return smoothed, true
		}
		// Far above the residual scale the loss is nearly quadratic, and smaller reductions would not move its minimiser.
		smoothing = min(smoothing/minShrink, max(c.ResidualScale(), smoothing/maxShrink))
	}
	return smoothed, false
}
