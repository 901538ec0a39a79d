package block

import (
	"slices"

	"github.com/descent/descent/internal/kernel"
)

// Linear is an affine map from a row's features to one or more outputs, or the
// gradient of one.
type Linear[T kernel.Float] struct {
	Bias   []float64 // one for each output
	Dense  []T       // outputs × dense features
	Sparse []T       // outputs × sparse features
	// ByFeature transposes Sparse, so that with many outputs an entry costs one cache miss, not one for each.
	ByFeature bool
}

// NewLinear returns a map of zeros.
func NewLinear[T kernel.Float](outputs, dense, sparse int) Linear[T] {
	return Linear[T]{Bias: make([]float64, outputs), Dense: make([]T, outputs*dense), Sparse: make([]T, outputs*sparse)}
}

// Scratch is working space for one goroutine. The zero value is ready.
type Scratch[T kernel.Float] struct {
	products []T // or factors, as outputs × rows
	outputs  []T // of one row
	row      kernel.SparseRow[T]
}

// Resize returns a slice of n values, reusing buffer if it is large enough. The values are arbitrary.
func Resize[E any](buffer []E, n int) []E { return slices.Grow(buffer[:0], n)[:n] }

// Zeros is make for sums. A fresh page that is read before it is written faults
// twice, and the second fault interrupts every other core.
func Zeros[E any](n int) []E {
	values := make([]E, n)
	clear(values)
	return values
}

// Margins sets z[c*Rows+r] to output c of row r, the row's offset included.
func (b *Block[T]) Margins(z []float64, m *Linear[T], s *Scratch[T]) {
	outputs := len(m.Bias)
	z = z[:outputs*b.Rows]
	s.products = Resize(s.products, len(z))
	clear(s.products)
	kernel.Margins(s.products, b.Dense, m.Dense, b.Rows, b.Columns, outputs)
	width := len(m.Sparse) / outputs
	if m.ByFeature {
		b.addProductsByFeature(m, s)
	}
	for c, bias := range m.Bias {
		out, products := z[c*b.Rows:][:b.Rows], s.products[c*b.Rows:][:b.Rows]
		if width > 0 && !m.ByFeature {
			b.addSparseProducts(products, m.Sparse[c*width:][:width])
		}
		for r, product := range products {
			out[r] = float64(product) + bias
		}
		if len(b.Offsets) > 0 {
			kernel.Add(out, out, b.Offsets)
		}
	}
}

// Accumulate adds to g the gradient of Σ d[c*Rows+r]·(output c of row r).
func (b *Block[T]) Accumulate(g *Linear[T], d []float64, s *Scratch[T]) {
	outputs := len(g.Bias)
	s.products = Resize(s.products, outputs*b.Rows)
	kernel.Convert(s.products, d)
	kernel.Accumulate(g.Dense, b.Dense, s.products, b.Rows, b.Columns, outputs)
	width := len(g.Sparse) / outputs
	if g.ByFeature {
		b.addRowsByFeature(g, s)
	}
	for c := range outputs {
		g.Bias[c] += kernel.Sum(d[c*b.Rows:][:b.Rows])
		if width > 0 && !g.ByFeature {
			b.addSparseRows(g.Sparse[c*width:][:width], s.products[c*b.Rows:][:b.Rows])
		}
	}
}
