package linalg

import (
	"math"
	"slices"

	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/pool"
)

// An Arrowhead is a symmetric matrix in which the coordinates from First to End form a diagonal block, as the
// levels of one column do in a Gram matrix. The other coordinates are the border. Without a block it is a dense matrix.
type Arrowhead struct {
	First, End int
	Border     int       // the number of other coordinates
	Values     []float64 // Border × Border, then block × Border, then the block's diagonal
}

// NewArrowhead returns an n × n matrix of zeros.
func NewArrowhead(n, first, end int) Arrowhead {
	border := n - (end - first)
	values := make([]float64, n*border+end-first)
	clear(values) // a fresh page that is read before it is written faults twice
	return Arrowhead{first, end, border, values}
}

// AsArrowhead wraps a dense n × n matrix.
func AsArrowhead(matrix []float64, n int) Arrowhead { return Arrowhead{Border: n, Values: matrix} }

// Size is the number of rows.
func (a *Arrowhead) Size() int { return a.Border + a.End - a.First }

// Clone returns a copy.
func (a *Arrowhead) Clone() Arrowhead {
	return Arrowhead{a.First, a.End, a.Border, slices.Clone(a.Values)}
}

// Position is the index of coordinate i in the order of storage, which has the border before the block.
func (a *Arrowhead) Position(i int) int {
	switch {
	case i < a.First:
		return i
	case i < a.End:
		return a.Border + i - a.First
	}
	return i - (a.End - a.First)
}

// borderRow returns the entries in the border's columns of the row at a position.
func (a *Arrowhead) borderRow(position int) []float64 { return a.Values[position*a.Border:][:a.Border] }

// BlockDiagonal returns the diagonal block's entries.
func (a *Arrowhead) BlockDiagonal() []float64 { return a.Values[a.Size()*a.Border:] }

// Diagonal points at entry (i, i).
func (a *Arrowhead) Diagonal(i int) *float64 {
	position := a.Position(i)
	if position < a.Border {
		return &a.Values[position*(a.Border+1)]
	}
	return &a.BlockDiagonal()[i-a.First]
}

// AddColumn adds factor times column i to dst.
func (a *Arrowhead) AddColumn(dst []float64, factor float64, i int) {
	position := a.Position(i)
	row := a.borderRow(position)
	kernel.Axpy(factor, row[:a.First], dst)
	kernel.Axpy(factor, row[a.First:], dst[a.End:])
	if position >= a.Border {
		dst[i] += factor * a.BlockDiagonal()[i-a.First]
		return
	}
	for k := range dst[a.First:a.End] {
		dst[a.First+k] += factor * a.Values[(a.Border+k)*a.Border+position]
	}
}

// Dense returns all n × n entries, which are Values itself if there is no block.
func (a *Arrowhead) Dense() []float64 {
	if a.First == a.End {
		return a.Values
	}
	n := a.Size()
	dense := make([]float64, n*n)
	for i := range n {
		a.AddColumn(dense[i*n:][:n], 1, i)
	}
	return dense
}

// Submatrix returns the rows and columns of the given ascending coordinates.
func (a *Arrowhead) Submatrix(indices []int) Arrowhead {
	first, _ := slices.BinarySearch(indices, a.First)
	end, _ := slices.BinarySearch(indices, a.End)
	sub := NewArrowhead(len(indices), first, end)
	columns := slices.Concat(indices[:first], indices[end:])
	for k, j := range columns {
		columns[k] = a.Position(j)
	}
	for k, i := range indices {
		source, row := a.borderRow(a.Position(i)), sub.borderRow(sub.Position(k))
		for k, column := range columns {
			row[k] = source[column]
		}
		*sub.Diagonal(k) = *a.Diagonal(i)
	}
	return sub
}

// An ArrowheadFactor is the [Cholesky] factorisation of an Arrowhead, with the block eliminated first.
// That creates no fill, so the cost is linear in the size of the block.
type ArrowheadFactor struct {
	// MinPivot is the smallest ratio of a kept pivot to its diagonal entry.
	MinPivot float64
	// Singular reports whether a coordinate with a diagonal entry was dropped.
	Singular bool

	matrix       Arrowhead // its block's rows are divided by the roots of their diagonal entries
	border       *Cholesky // of the Schur complement
	inverseRoots []float64 // of the block's diagonal; 0 where that is
	diagonal     []float64 // of the border, before the elimination
	buffer       []float64
}

// AsArrowheadFactor wraps a dense factorisation.
func AsArrowheadFactor(c *Cholesky) *ArrowheadFactor {
	return &ArrowheadFactor{MinPivot: c.MinPivot, Singular: len(c.Dependent) > 0, matrix: Arrowhead{Border: c.n}, border: c}
}

// FactorizeInPlace is the function [FactorizeInPlace] for an Arrowhead.
func (a *Arrowhead) FactorizeInPlace(tolerance float64, workers *pool.Pool) *ArrowheadFactor {
	m := a.Border
	if a.First == a.End {
		return AsArrowheadFactor(FactorizeInPlace(a.Values, m, tolerance, workers))
	}
	diagonal, inverseRoots := make([]float64, m), a.BlockDiagonal()
	for j := range diagonal {
		diagonal[j] = a.Values[j*(m+1)]
	}
	for k, entry := range inverseRoots {
		inverseRoots[k] = 0
		if entry > 0 {
			inverseRoots[k] = 1 / math.Sqrt(entry)
		}
		kernel.Scale(inverseRoots[k], a.borderRow(m+k))
	}
	cross := kernel.Matrix[float64]{Data: a.Values[m*m:], Stride: m}
	kernel.Gemm(&kernel.Product[float64]{
		M: m, N: m, K: len(inverseRoots), A: cross.T(), B: cross, Alpha: -1, Add: true, C: kernel.Matrix[float64]{Data: a.Values, Stride: m},
	}, &kernel.Workspace[float64]{}, workers)
	border := &Cholesky{n: m, lower: a.Values[:m*m], reference: diagonal}
	border.eliminate(tolerance, workers)
	f := AsArrowheadFactor(border)
	f.matrix, f.inverseRoots, f.diagonal, f.buffer = *a, inverseRoots, diagonal, make([]float64, m)
	return f
}

// Size is the number of rows.
func (f *ArrowheadFactor) Size() int { return f.matrix.Size() }

// Kept reports whether coordinate i was not dropped.
func (f *ArrowheadFactor) Kept(i int) bool {
	position := f.matrix.Position(i)
	if position < f.matrix.Border {
		return f.border.Kept(position)
	}
	return f.inverseRoots[i-f.matrix.First] > 0
}

// Solve replaces v with A⁻¹·v, for the factorised matrix A.
func (f *ArrowheadFactor) Solve(v []float64) {
	a := &f.matrix
	if a.First == a.End {
		f.border.Solve(v)
		return
	}
	m, border, block := a.Border, f.buffer, v[a.First:a.End]
	cross := a.Values[m*m:][:len(block)*m]
	kernel.Mul(block, block, f.inverseRoots)
	kernel.ScaleTo(border[:a.First], -1, v)
	kernel.ScaleTo(border[a.First:], -1, v[a.End:])
	kernel.Accumulate(border, cross, block, len(block), m, 1)
	f.border.Solve(border) // the negated solution
	kernel.Margins(block, cross, border, len(block), m, 1)
	kernel.Mul(block, block, f.inverseRoots)
	kernel.ScaleTo(v[:a.First], -1, border)
	kernel.ScaleTo(v[a.End:a.Size()], -1, border[a.First:])
}

// InverseRoot returns a dense matrix R for which R·Rᵀ is the inverse. The row and the column of a dropped coordinate are zero.
func (f *ArrowheadFactor) InverseRoot(workers *pool.Pool) []float64 {
	a, borderRoot := &f.matrix, f.border.InverseRoot(workers)
	if a.First == a.End {
		return borderRoot
	}
	n, m := a.Size(), a.Border
	root := make([]float64, n*n)
	for i := range n {
		row, entries := root[i*n:][:n], f.buffer
		if position := a.Position(i); position < m {
			entries = borderRoot[position*m:][:m]
		} else {
			row[i] = f.inverseRoots[i-a.First]
			clear(entries)
			kernel.Accumulate(entries, borderRoot, a.borderRow(position), m, m, 1)
			kernel.Scale(-row[i], entries)
		}
		copy(row, entries[:a.First])
		copy(row[a.End:], entries[a.First:])
	}
	return root
}

// Condition is [Cholesky.Condition].
func (f *ArrowheadFactor) Condition() float64 {
	a := &f.matrix
	if a.First == a.End {
		return f.border.Condition()
	}
	roots := make([]float64, a.Size())
	for i := range roots {
		if position := a.Position(i); position < a.Border {
			roots[i] = math.Sqrt(f.diagonal[position])
		} else if f.Kept(i) {
			roots[i] = 1 / f.inverseRoots[i-a.First]
		}
	}
	return estimateCondition(roots, f.Solve)
}
