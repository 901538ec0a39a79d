package glm

import (
	"math"
	"slices"

	"github.com/descent/descent"
	"github.com/descent/descent/internal/fitted"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/trainer"
	"github.com/descent/descent/recipe"
)

// buildSolution converts a run's point to the user's units.
func (f *fitter[T]) buildSolution(res result) *Solution {
	p, theta := f.all, res.X
	res.Notes = slices.Concat(f.notes, f.identification.notes, res.Notes)
	solution := &Solution{Result: res, Function: f.Loss, Method: f.methodName(), L1: p.l1, L2: p.l2, Rank: f.identification.rank}
	if len(p.separating) > 0 {
		solution.L2 = p.separatingL2
	}
	if res.Status == descent.Diverged || res.Status == descent.Unbounded {
		return solution
	}
	if c := f.certificate; c != nil && c.status != descent.Running && slices.Equal(c.theta, theta) {
		solution.Loss = c.loss
	} else if p.loss.Smoothing > 0 {
		solution.Loss += p.meanLoss(f.Loss, theta) - p.meanLoss(p.loss, theta)
	}
	hasInference := f.StdErrors && !p.isPenalised() && res.Status == descent.Converged
	if hasInference && f.needsRefinement() {
		f.refineOptimum(solution)
	}
	if f.heldOut != nil {
		solution.ValidationLoss = f.heldOutLoss(theta)
	}
	if f.family.Coupled && !p.isPenalised() {
		p.subtractFirstClass(theta)
	}
	body := &fitted.Linear{Map: p.toUserMap(theta), StdDevs: f.featureDeviations()}
	solution.Body = body
	f.neutraliseUnseenLevels(body)
	if f.interceptSeparates {
		body.Separating = []int32{0}
	}
	for _, j := range p.separating {
		body.Separating = append(body.Separating, int32(j))
	}
	if f.ScoresOnly {
		return solution
	}
	body.Aliased, body.Importances = f.listAliased(), f.measureImportances(theta)
	if hasInference {
		f.addInference(solution)
	}
	f.request.AddNotes((*trainer.Notes)(&solution.Notes), body.StdErrors != nil)
	return solution
}

// listAliased returns [fitted.Linear.Aliased]: the dependent features and, without a penalty, the dense ones that are constant.
func (f *fitter[T]) listAliased() (aliased []int32) {
	p := f.all
	for j := 1; j <= p.dense && !p.isPenalised(); j++ {
		if p.meanSquare[j] == 0 {
			aliased = append(aliased, int32(j))
		}
	}
	for _, j := range f.identification.dependent {
		aliased = append(aliased, int32(j))
	}
	slices.Sort(aliased)
	return aliased
}

func (f *fitter[T]) methodName() string {
	switch {
	case f.method != recipe.Auto:
		return string(f.method)
	case f.isStochastic():
		return "stochastic descent"
	case f.certificate != nil:
		return "path following"
	case f.sample == f.all && f.all.hasFullHessian():
		return "newton"
	default:
		return "preconditioned lbfgs"
	}
}

// featureDeviations returns [fitted.Linear.StdDevs].
func (f *fitter[T]) featureDeviations() []float32 {
	p := f.all
	deviations := make([]float32, p.width)
	for j := range deviations {
		switch feature := j - 1; {
		case p.meanSquare[j] == 0 && (j == 0 || j > p.dense):
			deviations[j] = -1
		case j > p.dense:
			deviations[j] = float32(math.Sqrt(f.summary.Variance[feature]))
		case j > 0:
			deviations[j] = float32(min(math.Sqrt(f.summary.Variance[feature])/p.transform.Scale[feature], math.MaxFloat32))
		}
	}
	for _, j := range f.identification.references {
		deviations[j] = -1
	}
	return deviations
}

// neutraliseUnseenLevels gives a level that training never saw the mean effect of those that it did.
func (f *fitter[T]) neutraliseUnseenLevels(body *fitted.Linear) {
	p := f.all
	for _, span := range p.data.Schema().CellSpans() {
		shares := f.summary.SparseFrequency[span.First:span.Unseen]
		for c := range p.outputs {
			effects := body.Map.Sparse[c*p.sparse+span.First:]
			neutral := kernel.Dot(shares, effects)
			effects[len(shares)] = neutral
			for level, share := range shares {
				if share == 0 { // only in held-out rows
					effects[level] = neutral
				}
			}
		}
	}
}
