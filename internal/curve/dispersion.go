package curve

import (
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/loss"
	"github.com/descent/descent/internal/trainer"
)

// resolveDispersion estimates the dispersion of a loss that has one, jointly with the parameters, and returns a better start.
func (f *fitter) resolveDispersion(x []float64) []float64 {
	const tolerance = 1e-7
	if !f.Loss.Family().Overdispersed {
		return x
	}
	stages := &continuation{fitter: f, rows: f.all, x: x, starts: f.Starts}
	if f.Recipe.Batch > 0 {
		stages.rows = f.sample
	}
	function, converged := trainer.FitDispersion(f.ctx, stages, f.Loss, tolerance)
	f.Loss, f.all.loss, f.sample.loss, f.dispersionUnsettled = function, function, function, !converged
	return stages.x
}

// reportDispersion notes the estimate, and withdraws success if it did not converge.
func (f *fitter) reportDispersion(s *Solution) {
	switch {
	case !f.Loss.Family().Overdispersed || !s.Status.OK():
	case f.dispersionUnsettled:
		f.reject(s, trainer.UnsettledDispersion)
	default:
		f.notes.DescribeDispersion(f.Loss)
	}
}

// AlphaDerivatives implements [trainer.DispersionProfile].
func (c *continuation) AlphaDerivatives(alpha float64) (score, curvature float64) {
	groups := make([][2]float64, len(c.rows.groups))
	c.rows.visitOutputs(c.x, len(groups), func(group int, z, y, weights []float64) {
		first, second := loss.AlphaDerivatives(alpha, z, y, weights)
		groups[group][0] += first
		groups[group][1] += second
	})
	var total [2]float64
	for _, sums := range groups {
		kernel.Add(total[:], total[:], sums[:])
	}
	c.rows.communicator.Sum(total[:])
	return total[0], total[1]
}
