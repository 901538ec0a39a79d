package glm

import (
	"cmp"
	"math"
	"slices"

	"github.com/descent/descent/internal/kernel"
)

// solveWorkingSets returns a start for a lasso on wide dense data. It solves for the non-zero
// coefficients and the worst violators of the optimality conditions, until there are none.
// That takes a pass for each set instead of one for each step.
func (f *fitter[T]) solveWorkingSets(start []float64) []float64 {
	const (
		maxRounds, firstSize           = 12, 200
		coarseTolerance, fineTolerance = 1e-3, 1e-11
		candidateRatio, nearlyOptimal  = 0.8, 1.1 // of a gradient to its L1 weight
	)
	p := f.all
	if p.l1 == 0 || p.sparse > 0 || p.outputs > 1 || p.hasFullHessian() {
		return start
	}
	theta, grad, l1 := slices.Clone(start), make([]float64, p.width), p.l1Weights()
	tolerance := coarseTolerance
	for range maxRounds {
		if p.shouldStop() {
			break
		}
		p.Evaluate(theta, grad)
		var set, candidates []int
		for j := 1; j < p.width; j++ {
			if theta[j] != 0 {
				set = append(set, j)
			} else if math.Abs(grad[j]) > candidateRatio*l1[j] {
				candidates = append(candidates, j)
			}
		}
		violation := func(j int) float64 { return math.Abs(grad[j]) / l1[j] }
		slices.SortStableFunc(candidates, func(a, b int) int { return cmp.Compare(violation(b), violation(a)) })
		optimal := len(candidates) == 0 || violation(candidates[0]) <= 1
		if optimal && (tolerance == fineTolerance || set == nil) || 4*len(set) > p.dense || 2*len(set) > maxFullWidth {
			break
		}
		if optimal || violation(candidates[0]) < nearlyOptimal {
			tolerance = fineTolerance
		}
		set = append(set, candidates[:min(len(candidates), max(firstSize, len(set)))]...)
		slices.Sort(set)
		restricted := restrictTo(p, set)
		if p.err != nil {
			break
		}
		set = slices.Insert(set, 0, 0)
		res, _ := f.presolve(restricted, restricted, gatherValues(theta, set), tolerance, false)
		for i, v := range res.X {
			theta[set[i]] = v
		}
	}
	return theta
}

// restrictTo returns the problem in the intercept and some dense coordinates.
func restrictTo[T kernel.Float](p *problem[T], indices []int) *problem[T] {
	features := make([]int, len(indices))
	for i, j := range indices {
		features[i] = j - 1
	}
	data, err := p.data.Reader(p.workers).WithFeatures(len(features), func(dst []T, _ int, values []T) {
		for i, j := range features {
			dst[i] = values[j]
		}
	})
	p.recordError(err)
	all := slices.Concat([]int{0}, indices)
	restricted := newProblem(&coordinates{
		outputs: 1, dense: len(features), width: len(all), centre: gatherValues(p.centre, features),
		scale: gatherValues(p.scale, all), penaltyScale: gatherValues(p.penaltyScale, all), meanSquare: gatherValues(p.meanSquare, all), uncentredSquare: gatherValues(p.uncentredSquare, all),
	}, p.workspace, data, p.loss)
	restricted.setPenalties(p.l1, p.l2)
	return restricted
}

func gatherValues(values []float64, indices []int) []float64 {
	gathered := make([]float64, len(indices))
	for i, index := range indices {
		gathered[i] = values[index]
	}
	return gathered
}
