package block

import "github.com/descent/descent/internal/kernel"

// addProductsByFeature adds the sparse features' part of each output to s.products.
func (b *Block[T]) addProductsByFeature(m *Linear[T], s *Scratch[T]) {
	s.outputs = Resize(s.outputs, len(m.Bias))
	for r := range b.Rows {
		features, values := s.row.Entries(b.SparseRow(r))
		kernel.PrefetchRows(m.Sparse, len(m.Bias), b.PrefetchIndices(r))
		kernel.SumRows(s.outputs, m.Sparse, features, values)
		for c, product := range s.outputs {
			s.products[c*b.Rows+r] += product
		}
	}
}

// addRowsByFeature adds to g each row's sparse features times its factors in s.products.
func (b *Block[T]) addRowsByFeature(g *Linear[T], s *Scratch[T]) {
	s.outputs = Resize(s.outputs, len(g.Bias))
	for r := range b.Rows {
		for c := range s.outputs {
			s.outputs[c] = s.products[c*b.Rows+r]
		}
		features, values := s.row.Entries(b.SparseRow(r))
		kernel.PrefetchRows(g.Sparse, len(g.Bias), b.PrefetchIndices(r))
		kernel.AddToRows(g.Sparse, s.outputs, features, values)
	}
}
