package glm

import (
	"cmp"

	"github.com/descent/descent"
	"github.com/descent/descent/internal/advice"
	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/loss"
	"github.com/descent/descent/internal/trainer"
	"github.com/descent/descent/recipe"
)

// resolveRobustLoss sets the constants of a robust loss, which depend on the scale of the residuals, and returns a better start.
func (f *fitter[T]) resolveRobustLoss(start []float64) []float64 {
	if !f.family.Robust() {
		return start
	}
	f.sample.setPenalties(f.all.l1, f.all.l2)
	c := &continuation[T]{fitter: f, problem: f.sample, theta: start, tolerance: huberStageTolerance}
	if f.family.Thresholded {
		f.Loss = trainer.ContinueHuber(f.ctx, c, f.Loss, &f.Recipe, &f.notes)
		f.all.loss, f.sample.loss = f.Loss, f.Loss
	} else if !f.isStochastic() {
		c.smoothQuantile()
	}
	return c.theta
}

const (
	huberStageTolerance = 1e-10
	// namedMethodGap is the share of the quantile loss that smoothing may cost under a named method, which cannot minimise a sharper loss.
	namedMethodGap = 1e-3
)

// A continuation implements [trainer.Continuation] and [trainer.DispersionProfile].
type continuation[T kernel.Float] struct {
	fitter        *fitter[T]
	problem       *problem[T] // the sample, and later all rows
	hessianSample *problem[T] // nil for the problem itself
	theta         []float64
	tolerance     float64
	converged     bool // the last stage did
}

// smoothQuantile reduces the smoothing of the quantile loss until a duality gap shows that it is negligible.
func (c *continuation[T]) smoothQuantile() {
	const minOfNullLoss = 1e-14
	f := c.fitter
	c.tolerance = max(f.Tolerance, trainer.QuantileTolerance)
	if !f.usesOwnMethod() {
		c.tolerance = namedMethodGap
		f.notes.Addf("%s minimised a smoothed quantile loss, which may cost up to 0.1%% of the loss; %v does not", f.method, advice.Method.To(string(recipe.Auto)))
	}
	start := c.theta
	if f.all.hasFullHessian() {
		_, reached := trainer.ContinueQuantile(f.ctx, c, f.Loss, c.tolerance, max(epsilon[T](), minOfNullLoss)*f.nullLoss)
		if reached && c.converged || f.all.shouldStop() {
			return
		}
	}
	smoothed := f.Loss
	f.certificate, smoothed.Smoothing = solveQuantile(f.all, start, c.tolerance, minOfNullLoss*f.nullLoss)
	c.theta, f.all.loss, f.sample.loss = f.certificate.theta, smoothed, smoothed
}

// Minimize implements [trainer.Continuation].
func (c *continuation[T]) Minimize(function loss.Function) bool {
	f := c.fitter
	f.all.loss, f.sample.loss = function, function
	res, _ := f.presolve(c.problem, cmp.Or(c.hessianSample, c.problem), c.theta, c.tolerance, false)
	c.theta, c.converged = res.X, res.Status == descent.Converged
	return true
}

// ResidualScale implements [trainer.Continuation].
func (c *continuation[T]) ResidualScale() float64 { return residualScale(c.fitter.sample, c.theta) }

// Losses implements [trainer.Continuation].
func (c *continuation[T]) Losses(smoothed loss.Function) (exact, gap float64) {
	p := c.problem
	exact = p.meanLoss(c.fitter.Loss, c.theta)
	return exact, p.sumTiles(func(s *scratch[T], tile *block.Block[T]) (sum float64) {
		for r, z := range p.margins(s, tile) {
			sum += tile.Weight(r) * smoothed.SmoothingGap(z-tile.Y[r])
		}
		return sum
	}) / p.weight
}

// UseAllRows implements [trainer.Continuation].
func (c *continuation[T]) UseAllRows() bool {
	changed := c.problem != c.fitter.all
	c.problem = c.fitter.all
	return changed
}

// sampleResiduals returns the residuals at θ of a bounded number of rows, over all ranks.
func sampleResiduals[T kernel.Float](p *problem[T], theta []float64) *trainer.Residuals {
	const maxRows = 1 << 16
	var residuals trainer.Residuals
	p.setModel(theta)
	p.recordError(p.data.Sample(maxRows, 0).LocalData().Reader(p.workers).Each(1, p.tileRows, func(worker, _ int, tile *block.Block[T]) {
		residuals.Add(p.margins(&p.scratch[worker], tile), tile.Y, tile.Weights)
	}))
	return residuals.AllGather(p.communicator)
}

func residualScale[T kernel.Float](p *problem[T], theta []float64) float64 {
	return sampleResiduals(p, theta).Scale()
}
