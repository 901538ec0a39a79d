package glm

import (
	"slices"

	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/linalg"
)

// A rowSpace restates a problem with far more features than rows in one feature
// for each row. Under an L2 penalty alone the optimum lies in the span of the
// rows, and depends only on their inner products. The rows of the Cholesky
// factor of those products have the same inner products.
type rowSpace[T kernel.Float] struct {
	original, reduced *problem[T]
	factor            *linalg.Cholesky
	lastSolution      []float64 // the latest solution of the reduced problem
}

func suitsRowSpace[T kernel.Float](p *problem[T]) bool {
	const minWidth = 200
	rows := p.data.Rows()
	return p.communicator == nil && p.sparse == 0 && rows <= maxFullWidth && p.dense >= max(2*rows, minWidth)
}

// findRowSpace returns nil unless that is the cheaper way to fit under an L2 penalty.
func (f *fitter[T]) findRowSpace() *rowSpace[T] {
	p, rows := f.all, f.all.data.Rows()
	if f.rowSpace != nil || !suitsRowSpace(p) {
		return f.rowSpace
	}
	for j := 1; j < p.width; j++ {
		if p.scale[j] != 0 && p.penaltyScale[j] == 0 {
			return nil
		}
	}
	s := &rowSpace[T]{original: p, factor: linalg.FactorizeInPlace(rowInnerProducts(p), rows, 100*epsilon[T](), p.workers)}
	reduced := &coordinates{
		outputs: p.outputs, dense: rows, width: 1 + rows, centre: make([]float64, rows),
		scale: slices.Repeat([]float64{1}, 1+rows), penaltyScale: slices.Repeat([]float64{1}, 1+rows), meanSquare: make([]float64, 1+rows),
	}
	features := make([]T, rows*rows)
	for r := range rows {
		row := s.factor.Row(r)
		kernel.Convert(features[r*rows:][:len(row)], row)
		for j, v := range row {
			reduced.meanSquare[1+j] += v * v / float64(rows)
		}
	}
	for j, square := range reduced.meanSquare {
		if square == 0 {
			reduced.scale[j], reduced.penaltyScale[j] = 0, 0
		}
	}
	reduced.scale[0], reduced.meanSquare[0], reduced.uncentredSquare = p.scale[0], p.meanSquare[0], reduced.meanSquare
	data, err := p.localReader.WithFeatures(rows, func(dst []T, row int, _ []T) { copy(dst, features[row*rows:]) })
	p.recordError(err)
	if p.err != nil {
		return nil
	}
	s.reduced, f.rowSpace = newProblem(reduced, p.workspace, data, p.loss), s
	return s
}

// rowInnerProducts returns the inner product of every pair of design rows, in the units that are penalised.
func rowInnerProducts[T kernel.Float](p *problem[T]) []float64 {
	const maxSweeps = 16 // the rows may be on disk
	rows := p.data.Rows()
	width := max(512, p.dense/maxSweeps+1)
	centre, scale := make([]T, p.dense), make([]T, p.dense)
	kernel.Convert(centre, p.centre)
	for j := range scale {
		if p.scale[1+j] != 0 {
			scale[j] = T(p.scale[1+j] / p.penaltyScale[1+j])
		}
	}
	columns, product := make([]T, rows*width), block.Zeros[T](rows*rows)
	var workspace kernel.Workspace[T]
	for first := 0; first < p.dense && !p.isTruncated(); first += width {
		n := min(width, p.dense-first)
		p.forEachIndexedTile(p.local.GroupCount(0), func(_, _, row int, tile *block.Block[T]) {
			for r := range tile.Rows {
				u := columns[(row+r)*n:][:n]
				kernel.Sub(u, tile.Row(r)[first:], centre[first:])
				kernel.Mul(u, u, scale[first:])
			}
		})
		design := kernel.Matrix[T]{Data: columns, Stride: n}
		kernel.Syrk(&kernel.Product[T]{
			M: rows, N: rows, K: n, A: design, B: design.T(), C: kernel.Matrix[T]{Data: product, Stride: rows}, Add: true,
		}, &workspace, p.workers)
	}
	products := make([]float64, len(product))
	kernel.Convert(products, product)
	return products
}

// reduce keeps the intercepts of a point that uses no feature.
func (s *rowSpace[T]) reduce(null []float64) []float64 {
	theta := make([]float64, s.reduced.size())
	for c := range s.original.outputs {
		s.reduced.output(theta, c)[0] = s.original.output(null, c)[0]
	}
	return theta
}

// expand returns the point of the original problem with the same outputs and penalty. It overwrites its argument.
func (s *rowSpace[T]) expand(reduced []float64) []float64 {
	p, theta := s.original, make([]float64, s.original.size())
	for c := range p.outputs {
		s.factor.Backward(s.reduced.output(reduced, c)[1:]) // now the multiple of each row
	}
	p.beginSums(theta, p.local.GroupCount(p.size()))
	p.forEachIndexedTile(len(p.partials), func(worker, group, row int, tile *block.Block[T]) {
		scratch := &p.scratch[worker]
		scratch.gradients = scratch.gradients[:0]
		for c := range p.outputs {
			scratch.gradients = append(scratch.gradients, s.reduced.output(reduced, c)[1+row:][:tile.Rows]...)
		}
		tile.Accumulate(&p.groupSums(group).sums, scratch.gradients, &scratch.margins)
	})
	sums := make([]float64, len(theta))
	p.finishSums(sums, 1)
	for i, sum := range sums {
		if penalty := p.penaltyScale[i%p.width]; penalty > 0 {
			theta[i] = sum / (penalty * penalty)
		} else if i%p.width == 0 {
			theta[i] = s.reduced.output(reduced, i/p.width)[0]
		}
	}
	return theta
}

// usesRowSpace reports whether the fit's own objective can be minimised in a row space.
func (f *fitter[T]) usesRowSpace() bool {
	return f.all.l2 > 0 && f.all.l1 == 0 && f.findRowSpace() != nil
}

// presolveInRowSpace is [fitter.presolve] for all the rows. It starts from where it last ended.
func (f *fitter[T]) presolveInRowSpace(tolerance float64) result {
	s := f.rowSpace
	if s.lastSolution == nil {
		s.lastSolution = s.reduce(f.nullTheta)
	}
	s.reduced.loss = f.all.loss
	s.reduced.setPenalties(0, f.all.l2)
	res, _ := f.presolve(s.reduced, s.reduced, s.lastSolution, tolerance, false)
	s.lastSolution, res.X = res.X, s.expand(slices.Clone(res.X))
	return res
}
