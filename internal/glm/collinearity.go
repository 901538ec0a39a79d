package glm

import (
	"math"
	"slices"

	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/cluster"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/schema"
)

// pinCollinearMatrixFree pins what the Cholesky factorisation of the Gram matrix would drop, without forming
// it, and reports whether it found all of that. The last coordinate of a null vector depends on earlier ones.
func (id *identification[T]) pinCollinearMatrixFree(sample *problem[T]) (complete bool) {
	const solveBudget, cheapCost = 10, 3e9 // all solves may cost so many times the first, or so many nanoseconds
	p := id.problem
	if sample != p {
		if support, decided := findNullVector(newDesignOperator(leastSquaresOn(sample)), productBudget(p)); support == nil && decided {
			return true
		}
	}
	o := newDesignOperator(leastSquaresOn(p))
	support, decided := findNullVector(o, productBudget(p))
	budget := max(solveBudget*o.products, int(cheapCost/o.passCost()))
	if id.pinNestedLevels(support) {
		support, decided = findNullVector(o, budget)
	}
	for support != nil {
		id.pinDependent(support[len(support)-1])
		support, decided = findNullVector(o, budget)
	}
	return decided
}

// findNullVector returns the ascending non-zero coordinates of a random null vector of a least-squares problem's
// design, or nil if there is none. Conjugate gradients on AᵀA·x = 0 remove all other components of a random start.
func findNullVector[T kernel.Float](o *designOperator[T], maxProducts int) (support []int, decided bool) {
	const (
		tolerance    = 1e-13
		negligible   = 1e-7 // the start's component in a null space is above this, but for a small probability
		minComponent = 1e-4 // relative to the largest
	)
	x := o.randomDirection(1)
	largest := func() (size float64) {
		for j, v := range x {
			if v != 0 {
				size = max(size, math.Abs(v)*o.entrySize(j))
			}
		}
		return size
	}
	preconditioner := newBlockDiagonal(o.problem, make([]float64, o.width), blockWidth(o.problem), o.problem)
	hasVanished := func([]float64, float64) bool { return largest() < negligible }
	decided = o.solve(linearSystem{o.multiplyHessian, preconditioner.Precondition, tolerance, maxProducts, hasVanished}, x, nil)
	size := largest()
	if !decided || size < negligible {
		return nil, decided
	}
	image, diagonalForm := make([]float64, len(x)), 0.0
	o.multiplyHessian(image, x)
	for j, v := range x {
		diagonalForm += v * v * o.meanSquare[j]
		if v != 0 && math.Abs(v)*o.entrySize(j) > minComponent*size {
			support = append(support, j)
		}
	}
	if kernel.Dot(x, image) > collinearTolerance*diagonalForm { // a small eigenvalue, but not zero
		return nil, true
	}
	return support, true
}

// pinNestedLevels pins the dependencies between each two text columns that have a level in support, and reports
// whether there were any. A column nested in another has one for each level, which would take a solve each.
func (id *identification[T]) pinNestedLevels(support []int) bool {
	p, before := id.problem, len(id.dependent)
	first := 1 + p.dense
	spans := slices.DeleteFunc(slices.Clone(p.data.Schema().LevelSpans()), func(span schema.LevelSpan) bool {
		return !slices.ContainsFunc(support, func(j int) bool { return j >= first+span.First && j < first+span.Unseen })
	})
	for i, later := range spans {
		for _, earlier := range spans[:i] {
			if p.shouldStop() {
				return false
			}
			// In a connected component, the indicators of either column have the same sum.
			components := connectLevels(p, earlier, later)
			handled := map[int32]bool{}
			for _, j := range id.references {
				if level := j - first; level >= later.First && level < later.Unseen {
					handled[components.find(int32(level))] = true // its relation follows from those of the others
				}
			}
			for level := later.Unseen - 1; level >= later.First; level-- {
				root := components.find(int32(level))
				if !handled[root] && p.scale[first+level] != 0 {
					id.pinDependent(first + level)
				}
				handled[root] = true
			}
		}
	}
	return len(id.dependent) > before
}

// disjointSets is a union-find forest: each element's parent.
type disjointSets []int32

func (d disjointSets) find(i int32) int32 {
	for d[i] != i {
		d[i] = d[d[i]]
		i = d[i]
	}
	return i
}

func (d disjointSets) union(a, b int32) {
	a, b = d.find(a), d.find(b)
	d[max(a, b)] = min(a, b)
}

// connectLevels joins the levels of two text columns that occur in the same row.
func connectLevels[T kernel.Float](p *problem[T], a, b schema.LevelSpan) disjointSets {
	sets := make(disjointSets, p.sparse)
	for i := range sets {
		sets[i] = int32(i)
	}
	p.forEachTile(1, p.tileRows, func(_, _ int, tile *block.Block[T]) {
		for r := range tile.Rows {
			indices, _ := tile.SparseRow(r)
			levelOf := func(span schema.LevelSpan) int32 {
				return indices[slices.IndexFunc(indices, func(j int32) bool { return int(j) >= span.First && int(j) <= span.Unseen })]
			}
			if tile.Weight(r) > 0 {
				sets.union(levelOf(a), levelOf(b))
			}
		}
	})
	for _, other := range cluster.Gather(p.communicator, slices.Clone(sets)) {
		for i, parent := range other {
			sets.union(int32(i), parent)
		}
	}
	return sets
}
