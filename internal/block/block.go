// Package block holds blocks of encoded rows and applies linear maps to them.
// Training and prediction share it.
package block

import (
	"slices"

	"github.com/descent/descent/internal/kernel"
)

// A Block is consecutive rows. Each has Columns dense features, then any number of
// sparse ones, which are numbered from 0.
type Block[T kernel.Float] struct {
	Rows, Columns int
	Dense         []T // Rows × Columns

	// Row r has the sparse entries from RowStart[r] up to RowStart[r+1].
	RowStart []int32 // empty if there are no sparse features
	Indices  []int32
	Values   []T // empty if every entry is 1

	Y, Weights, Offsets []float64 // each empty if absent
	Keys                Keys
}

// Reset empties the block and keeps its buffers.
func (b *Block[T]) Reset(columns int) {
	*b = Block[T]{
		Columns: columns, Dense: b.Dense[:0],
		RowStart: b.RowStart[:0], Indices: b.Indices[:0], Values: b.Values[:0],
		Y: b.Y[:0], Weights: b.Weights[:0], Offsets: b.Offsets[:0], Keys: b.Keys,
	}
	b.Keys.Truncate(0)
}

// View makes b the rows [from, to) of src, sharing their storage.
func (b *Block[T]) View(src *Block[T], from, to int) {
	b.Rows, b.Columns = to-from, src.Columns
	b.Dense = src.Dense[from*src.Columns : to*src.Columns]
	b.RowStart, b.Indices, b.Values = sliceIfPresent(src.RowStart, from, to+1), src.Indices, src.Values
	b.Y, b.Weights, b.Offsets = sliceIfPresent(src.Y, from, to), sliceIfPresent(src.Weights, from, to), sliceIfPresent(src.Offsets, from, to)
	for key := range KeyCount {
		b.Keys[key] = sliceIfPresent(src.Keys[key], from, to)
	}
}

func sliceIfPresent[E any](values []E, from, to int) []E {
	if len(values) == 0 {
		return nil
	}
	return values[from:to]
}

// Append copies the rows [from, to) of src.
func (b *Block[T]) Append(src *Block[T], from, to int) {
	b.Rows += to - from
	b.Dense = append(b.Dense, src.Dense[from*src.Columns:to*src.Columns]...)
	b.Y = append(b.Y, sliceIfPresent(src.Y, from, to)...)
	b.Weights = append(b.Weights, sliceIfPresent(src.Weights, from, to)...)
	b.Offsets = append(b.Offsets, sliceIfPresent(src.Offsets, from, to)...)
	for key := range KeyCount {
		if len(src.Keys[key]) > 0 {
			b.Keys[key] = append(b.Keys[key], src.Keys[key][from:to]...)
		}
	}
	if len(src.RowStart) == 0 {
		return
	}
	if len(b.RowStart) == 0 {
		b.RowStart = append(b.RowStart, 0)
	}
	first, last := src.RowStart[from], src.RowStart[to]
	shift := int32(len(b.Indices)) - first
	for _, end := range src.RowStart[from+1 : to+1] {
		b.RowStart = append(b.RowStart, end+shift)
	}
	b.Indices = append(b.Indices, src.Indices[first:last]...)
	b.Values = append(b.Values, sliceIfPresent(src.Values, int(first), int(last))...)
}

// Reserve allocates capacity for more rows and sparse entries, where append would copy them several times over.
func (b *Block[T]) Reserve(rows, entries int) {
	b.Dense, b.Indices, b.Values = slices.Grow(b.Dense, rows*b.Columns), slices.Grow(b.Indices, entries), slices.Grow(b.Values, entries)
}

// Select makes b a copy of the given rows of src, in that order.
func (b *Block[T]) Select(src *Block[T], rows []int) {
	const prefetchRows = 3
	b.Reset(src.Columns)
	b.Rows, b.Dense = len(rows), Resize(b.Dense, len(rows)*src.Columns)
	kernel.Gather(b.Dense, src.Dense, src.Columns, rows, rows[min(prefetchRows, len(rows)):])
	b.Y, b.Weights, b.Offsets = appendSelected(b.Y, src.Y, rows), appendSelected(b.Weights, src.Weights, rows), appendSelected(b.Offsets, src.Offsets, rows)
	for key := range KeyCount {
		b.Keys[key] = appendSelected(b.Keys[key], src.Keys[key], rows)
	}
	for i := 0; len(src.RowStart) > 0 && i < len(rows); i++ {
		indices, values := src.SparseRow(rows[i])
		b.Indices, b.Values = append(b.Indices, indices...), append(b.Values, values...)
		b.EndSparseRow()
	}
}

func appendSelected(dst, values []float64, rows []int) []float64 {
	for i := 0; len(values) > 0 && i < len(rows); i++ {
		dst = append(dst, values[rows[i]])
	}
	return dst
}

// EndSparseRow closes the row whose entries have been appended to Indices.
func (b *Block[T]) EndSparseRow() {
	if len(b.RowStart) == 0 {
		b.RowStart = append(b.RowStart, 0)
	}
	b.RowStart = append(b.RowStart, int32(len(b.Indices)))
}

// Row returns the dense features of a row.
func (b *Block[T]) Row(r int) []T { return b.Dense[r*b.Columns : (r+1)*b.Columns] }

// SparseRow returns the entries of a row. Nil values are all 1.
func (b *Block[T]) SparseRow(r int) (indices []int32, values []T) {
	if len(b.RowStart) == 0 {
		return nil, nil
	}
	from, to := int(b.RowStart[r]), int(b.RowStart[r+1])
	return b.Indices[from:to], sliceIfPresent(b.Values, from, to)
}

// Entries counts the sparse entries.
func (b *Block[T]) Entries() int {
	if len(b.RowStart) == 0 {
		return 0
	}
	return int(b.RowStart[b.Rows] - b.RowStart[0])
}

// Weight is the weight of a row.
func (b *Block[T]) Weight(r int) float64 {
	if len(b.Weights) == 0 {
		return 1
	}
	return b.Weights[r]
}

// TotalWeight sums the rows' weights.
func (b *Block[T]) TotalWeight() float64 {
	if len(b.Weights) == 0 {
		return float64(b.Rows)
	}
	return kernel.Sum(b.Weights)
}

// ValueAt is entry i of values as SparseRow returns them.
func ValueAt[T kernel.Float](values []T, i int) float64 {
	if values == nil {
		return 1
	}
	return float64(values[i])
}
