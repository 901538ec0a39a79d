package glm

import (
	"math"

	"github.com/descent/descent"
	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/loss"
	"github.com/descent/descent/internal/trainer"
)

// resolveDispersion estimates the dispersion of a loss that has one, jointly with the coefficients, and returns a better start.
func (f *fitter[T]) resolveDispersion(start []float64) []float64 {
	const minTolerance = 1e-16 // on the loss, which is about quadratic in the error of the dispersion
	if !f.family.Overdispersed {
		return start
	}
	c := &continuation[T]{fitter: f, problem: f.all, hessianSample: f.sample, theta: start, tolerance: max(f.refinedTolerance(), minTolerance)}
	if f.isStochastic() {
		c.problem = f.sample
	}
	// The estimate is that of the limit in which separating coefficients have no penalty.
	separatingL2 := f.all.separatingL2
	f.all.separatingL2 *= limitPenaltyShare
	c.problem.setPenalties(f.all.l1, f.all.l2)
	function, converged := trainer.FitDispersion(f.ctx, c, f.Loss, math.Sqrt(c.tolerance))
	f.all.separatingL2 = separatingL2
	c.problem.setPenalties(f.all.l1, f.all.l2)

	f.Loss, f.all.loss, f.sample.loss, f.dispersionUnsettled = function, function, function, !converged
	f.nullLoss = f.sample.meanLoss(function, f.nullTheta)
	return c.theta
}

// reportDispersion notes the estimate, and withdraws success if it did not converge.
func (f *fitter[T]) reportDispersion(res *result) {
	switch {
	case !f.family.Overdispersed || !res.Status.OK():
	case f.dispersionUnsettled:
		res.Status, res.Reason = descent.Stalled, trainer.UnsettledDispersion
	default:
		f.notes.DescribeDispersion(f.Loss)
	}
}

// AlphaDerivatives implements [trainer.DispersionProfile].
func (c *continuation[T]) AlphaDerivatives(alpha float64) (score, curvature float64) {
	return alphaDerivativesAt(c.problem, c.theta, alpha)
}

func alphaDerivativesAt[T kernel.Float](p *problem[T], theta []float64, alpha float64) (score, curvature float64) {
	p.setModel(theta)
	groups := make([][2]float64, p.local.GroupCount(0))
	p.forEachTile(len(groups), p.tileRows, func(worker, group int, tile *block.Block[T]) {
		first, second := loss.AlphaDerivatives(alpha, p.margins(&p.scratch[worker], tile), tile.Y, tile.Weights)
		groups[group][0] += first
		groups[group][1] += second
	})
	var total [2]float64
	for _, sums := range groups {
		kernel.Add(total[:], total[:], sums[:])
	}
	p.communicator.Sum(total[:])
	return total[0], total[1]
}
