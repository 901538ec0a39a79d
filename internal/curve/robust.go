package curve

import (
	"fmt"
	"slices"

	"github.com/descent/descent"
	"github.com/descent/descent/internal/advice"
	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/loss"
	"github.com/descent/descent/internal/trainer"
	"github.com/descent/descent/recipe"
)

// roundingError is that of an output, relative to the mean absolute target.
const roundingError = 4e-15

// runRobustStages settles the constants of a robust loss, which depend on the
// residual scale, by way of easier losses. It returns the point that those led to.
func (f *fitter) runRobustStages(x []float64) []float64 {
	stages := &continuation{fitter: f, rows: f.sample, x: x, starts: f.Starts}
	switch family := f.Loss.Family(); {
	case family.Thresholded:
		f.Loss = trainer.ContinueHuber(f.ctx, stages, f.Loss, &f.Recipe, &f.notes)
		f.all.loss = f.Loss
	case family.Nonsmooth && f.Recipe.Batch == 0:
		f.smoothQuantile(stages)
	}
	return stages.x
}

func (f *fitter) smoothQuantile(stages *continuation) {
	const firstOrderTolerance = 1e-3 // no first-order method converges under less smoothing
	tolerance := trainer.QuantileTolerance
	if f.method != recipe.LevenbergMarquardt {
		tolerance = firstOrderTolerance
		f.notes.Addf("%s minimised a smoothed quantile loss, which may cost up to %v%% of the loss; %v does not",
			f.method, 100*tolerance, advice.Method.To(recipe.Auto))
	}
	smoothed, reached := trainer.ContinueQuantile(f.ctx, stages, f.Loss, tolerance, roundingError*f.sample.meanAbsTarget(stages.x))
	f.all.loss, f.gapTooLarge = smoothed, !reached
}

// acceptExactFit calls a stalled quantile fit converged if its loss, which cannot be negative, is only rounding error.
func (f *fitter) acceptExactFit(s *Solution) {
	if threshold := roundingError * f.sample.meanAbsTarget(s.X); s.Loss <= threshold {
		s.Status, s.Reason = descent.Converged, fmt.Sprintf("the loss, %.3g, is within its rounding error of %.3g", s.Loss, threshold)
		f.gapTooLarge = false
	}
}

func (p *problem) meanAbsTarget(x []float64) float64 {
	residuals := p.residuals(x)
	return residuals.SumAbsTargets / residuals.Weight
}

// A continuation implements [trainer.Continuation] by runs of Levenberg-Marquardt that the user does not observe.
type continuation struct {
	*fitter
	rows   *problem
	x      []float64
	starts int // of the next run; only the first has several
}

// Minimize reports no error, since the main run meets any failure again.
func (c *continuation) Minimize(function loss.Function) bool {
	const maxSteps = 1000
	search := Search{Variables: c.Variables, Starts: c.starts, Recipe: recipe.Recipe{Seed: c.Recipe.Seed, Threads: c.Recipe.Threads, MaxSteps: maxSteps}}
	c.rows.loss, c.starts = function, 0
	o, _ := search.run(c.ctx, objectiveFactory(c.rows, search.Starts), c.x, recipe.LevenbergMarquardt, nil)
	if o == nil || !o.Status.OK() && !slices.Contains([]descent.Status{descent.Stalled, descent.OutOfSteps, descent.OutOfTime}, o.Status) {
		return false
	}
	c.x = o.X
	return true
}

func (c *continuation) ResidualScale() float64 { return c.sample.residuals(c.x).Scale() }

func (c *continuation) Losses(smoothed loss.Function) (exact, gap float64) {
	return c.rows.meanLoss(c.Loss, c.x), c.rows.meanOf(c.x, func(_ *workspace, z, y []float64, tile *block.Block[float64]) (sum float64) {
		for r := range z {
			sum += tile.Weight(r) * smoothed.SmoothingGap(z[r]-y[r])
		}
		return sum
	})
}

func (c *continuation) UseAllRows() bool {
	changed := c.rows != c.all
	c.rows = c.all
	return changed
}
