package glm

import (
	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/cluster"
	"github.com/descent/descent/internal/inference"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/linalg"
	"github.com/descent/descent/internal/loss"
	"github.com/descent/descent/internal/schema"
)

// findLevelBlock records the coordinates of a column with so many levels that the Hessian is best kept
// as a [linalg.Arrowhead]. No row has two of them, so their block is diagonal.
func (s *coordinates) findLevelBlock(spans []schema.LevelSpan) {
	const minLevels = 200
	for _, span := range spans {
		if count := span.Unseen - span.First; count >= minLevels && 2*count > s.width && s.width <= maxFullWidth {
			s.levelsFirst, s.levelsEnd = 1+s.dense+span.First, 1+s.dense+span.Unseen
		}
	}
}

func (s *coordinates) hasLevelBlock() bool { return s.outputs == 1 && s.levelsEnd > 0 }

// borderWidth is the number of coordinates outside the level block, which is all of them without one.
func (s *coordinates) borderWidth() int {
	if s.hasLevelBlock() {
		return s.width - (s.levelsEnd - s.levelsFirst)
	}
	return s.size()
}

// countArrowheadValues is the size of the matrices of a fit with a level block. Only the analysis of an unpenalised one has dense matrices.
func (f *fitter[T]) countArrowheadValues() int64 {
	const arrowheads, sandwichMatrices = 6, 2 // the first counts caches, factors and the lasso's submatrix
	p, denseCount := f.all, 1
	switch {
	case f.L1.Strength+f.L2.Strength > 0 || f.L1.Auto || f.L2.Auto:
		denseCount = 0
	case f.StdErrorType == inference.Robust || p.data.HasKey(block.ClusterKey) || p.data.Weighted() && f.family.Link == loss.LogitLink || f.family.Dispersion == loss.NoLikelihood:
		denseCount += sandwichMatrices + gramGroups(p.data, p.width*p.width)
	}
	size := p.width * (p.borderWidth() + 1)
	return int64((gramGroups(p.data, size)+arrowheads)*size + denseCount*p.width*p.width)
}

// gramMatrix is [problem.gramMatrices] for one matrix, which it keeps as an arrowhead where it can.
func (p *problem[T]) gramMatrix(native bool, rowWeights rowWeightFunc[T]) linalg.Arrowhead {
	if !p.hasLevelBlock() {
		return linalg.AsArrowhead(p.gramMatrices(native, 1, rowWeights), p.width)
	}
	first, end := p.levelsFirst, p.levelsEnd
	total := linalg.NewArrowhead(p.width, first, end)
	sums := make([]linalg.Arrowhead, gramGroups(p.local, len(total.Values)))
	sums[0] = total
	accumulators := make([]*arrowheadAccumulator[T], p.workers.Size())
	meanWeight := p.weight / float64(p.data.Rows())
	p.forEachTileUntilStop(len(sums), gramRows(p.width), func(worker, group int, tile *block.Block[T]) {
		s := &p.scratch[worker]
		if accumulators[worker] == nil {
			accumulators[worker] = &arrowheadAccumulator[T]{dense: newGramAccumulator(p.coordinates, p.data, 1+p.dense, &s.gram64)}
		}
		if sums[group].Values == nil {
			sums[group] = linalg.NewArrowhead(p.width, first, end)
		}
		s.h = block.Resize(s.h, tile.Rows)
		rowWeights(s, tile, s.h)
		if len(tile.Weights) > 0 {
			kernel.Mul(s.h, s.h, tile.Weights)
			kernel.Scale(1/meanWeight, s.h)
		}
		accumulators[worker].add(&sums[group], tile, s.h)
	})
	for _, sum := range sums[1:] {
		kernel.Axpy(1, sum.Values, total.Values)
	}
	cluster.SumVector(p.communicator, total.Values)
	p.finishArrowhead(&total, float64(p.data.Rows()))
	return total
}

// An arrowheadAccumulator adds h·u·uᵀ to an arrowhead, with each pair of the border on one side of the diagonal. It serves one goroutine.
type arrowheadAccumulator[T kernel.Float] struct {
	dense    *gramAccumulator[float64, T]
	denseSum []float64
	entries  []borderEntry
}

func (a *arrowheadAccumulator[T]) add(sum *linalg.Arrowhead, tile *block.Block[T], h []float64) {
	packed, m := a.dense.packed, sum.Border
	a.dense.load(tile)
	a.denseSum = block.Resize(a.denseSum, packed*packed)
	clear(a.denseSum)
	a.dense.add(a.denseSum, tile, h)
	for i := range packed {
		kernel.Axpy(1, a.denseSum[i*packed:][:i+1], sum.Values[i*m:])
	}
	a.entries = block.Resize(a.entries, m)
	addSparseRows(sum, tile, h, a.dense.design, a.entries)
}

// A borderEntry is one of a design row's entries in the border.
type borderEntry struct {
	position int
	weighted float64 // the value times the row's factor
}

// addSparseRows adds each sparse entry's products with the dense part of its row, in design, and with the entries up to it.
func addSparseRows[T kernel.Float](sum *linalg.Arrowhead, tile *block.Block[T], h, design []float64, entries []borderEntry) {
	packed, m, matrix, diagonal := len(design)/len(h), sum.Border, sum.Values, sum.BlockDiagonal()
	for r, weight := range h {
		for j, u := range design[r*packed:][:packed] {
			entries[j] = borderEntry{j, weight * u}
		}
		indices, values := tile.SparseRow(r)
		count, level := packed, -1
		for i, feature := range indices {
			position := packed + int(feature)
			if position >= sum.End {
				position -= len(diagonal)
			} else if position >= sum.First {
				level = position - sum.First
				continue
			}
			v := block.ValueAt(values, i)
			entries[count] = borderEntry{position, weight * v}
			count++
			scatterAdd(matrix[position*m:], v, entries[:count])
		}
		if level >= 0 {
			diagonal[level] += weight
			scatterAdd(matrix[(m+level)*m:], 1, entries[:count])
		}
	}
}

func scatterAdd(row []float64, factor float64, entries []borderEntry) {
	for _, entry := range entries {
		row[entry.position] += factor * entry.weighted
	}
}

// finishArrowhead is [coordinates.symmetrize] for an arrowhead.
func (s *coordinates) finishArrowhead(a *linalg.Arrowhead, weight float64) {
	m, free := a.Border, make([]float64, s.width)
	for j, scale := range s.scale {
		if scale != 0 {
			free[a.Position(j)] = 1
		}
	}
	for i := range m {
		for j := range i {
			v := a.Values[i*m+j] + a.Values[j*m+i]
			a.Values[i*m+j], a.Values[j*m+i] = v, v
		}
	}
	for position, isFree := range free {
		row := a.Values[position*m:][:m]
		kernel.MulZ(row, row, free)
		kernel.Scale(isFree/weight, row)
	}
	diagonal := a.BlockDiagonal()
	kernel.MulZ(diagonal, diagonal, free[m:])
	kernel.Scale(1/weight, diagonal)
}
