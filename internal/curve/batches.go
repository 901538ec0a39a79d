package curve

import (
	"fmt"

	"github.com/descent/descent"
	"github.com/descent/descent/internal/advice"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/trainer"
	"github.com/descent/descent/recipe"
)

// preconditionedDescent is the automatic method with batches. The parameters of a
// curve differ too much in scale, and are too correlated, for any one learning rate.
const preconditionedDescent recipe.Method = "preconditioned descent"

// precondition solves the sample, and returns its optimum with a method that its inverse Hessian preconditions.
func (f *fitter) precondition(x []float64) ([]float64, []descent.Option) {
	const smoothingStages, maxRate = 3, 0.5
	p := f.sample
	stages := &continuation{fitter: f, rows: p, x: x}
	p.loss = f.Loss
	if f.Loss.Family().Nonsmooth {
		for range smoothingStages {
			stages.Minimize(f.smoothedLoss(p, stages.x))
		}
	}
	stages.Minimize(p.loss)
	hessian := p.invertHessian(stages.x, nil)
	var method newtonMethod
	for j := range x {
		method.inverseRows = append(method.inverseRows, hessian.row(j))
	}
	f.all.loss = f.Loss
	// After preconditioning, the Hessian of one row of the sample has no eigenvalue above the sample's row count.
	rate := min(maxRate, float64(f.Recipe.Batch)/float64(2*p.Rows()))
	return stages.x, []descent.Option{descent.Custom[float64]{Method: method, Rate: rate}, descent.Linear{}}
}

type newtonMethod struct{ inverseRows [][]float64 }

// Direction implements [descent.Method].
func (n newtonMethod) Direction(dst []float64, s *descent.State[float64]) {
	for j, row := range n.inverseRows {
		dst[j] = -kernel.Dot(row, s.Grad)
	}
}

func (f *fitter) batchOptions() []descent.Option {
	const adamRate = 0.1 // the default for batches suits a network's small weights, and would not move a parameter far
	r := &f.Recipe
	opts := []descent.Option{descent.Batch(r.Batch)}
	if r.Rate == 0 && (f.method == recipe.Adam || f.method == recipe.AdamW) {
		opts = append(opts, trainer.MethodOption(f.method, adamRate, r.Momentum), descent.Linear{}, descent.Recover())
	}
	return opts
}

// reviewCompleted reports the estimated excess loss. A run of the default
// length is no success if it ended far from a minimum, or on a plateau.
func (f *fitter) reviewCompleted(s *Solution) {
	const maxExcessOfLoss, maxExcessOfInitialLoss = 0.02, 1e-12
	defaultLength := f.Recipe.Epochs == 0 && f.heldOut == nil
	if !f.Loss.Family().Nonsmooth {
		excess := f.all.invertHessian(s.X, nil).decrease
		s.Reason += fmt.Sprintf(", and the loss is about %.2g above a minimum", excess)
		if defaultLength && excess > maxExcessOfLoss*s.Loss && excess > maxExcessOfInitialLoss*f.all.meanLoss(f.Loss, f.Variables.Start()) {
			s.Status = descent.OutOfSteps
			s.Reason += fmt.Sprintf("; give more %v or another %v, or leave out %v", advice.Epochs, advice.Rate, advice.Batch)
			return
		}
	}
	if (defaultLength || f.method == preconditionedDescent) && len(f.Recipe.Rules) == 0 {
		f.rejectPlateau(s, f.estimateCovariance(s.X, s.Loss))
	}
}
