package autodiff

import "github.com/descent/descent/internal/ir"

// MatMul returns the matrix product v·w. A vector counts as a row on the left and
// as a column on the right. On the left may be a tensor, whose last dimension is
// multiplied, or a [Graph.Sparse] input.
func (v Value) MatMul(w Value) Value {
	a, b := v.shape(), w.shape()
	if a.Rank() == 0 || a == ir.Vector(Batch) || b.Rank() == 0 || b.Rank() > 2 || a.Cols() != b.Dim(0) {
		return v.Graph().Fail("MatMul", "shapes %v and %v do not match", a, b)
	}
	cols := b.Size(0) / b.Dim(0)
	op, right, attr := ir.MatMul, w.node().Reshape(ir.Matrix(b.Dim(0), cols)), ir.Attr{}
	if v.node().Op == ir.Sparse {
		op = ir.SparseMatMul
	} else if right.Op == ir.Transpose {
		right, attr.TransB = right.In[0], true
	}
	s := withColumnCount(a, cols)
	if a.Rank() == 1 {
		s = ir.Matrix(1, cols)
	}
	y := v.apply(op, s, attr, v.node(), right)
	if b.Rank() == 1 {
		s = s.WithoutAxis(s.Rank() - 1)
	}
	if a.Rank() == 1 {
		s = s.WithoutAxis(0)
	}
	return v.wrap(y.node().Reshape(s))
}

// Affine returns v·w with the vector bias added to each row, in one pass. A
// [Value.ReLU] of the result joins that pass.
func (v Value) Affine(w, bias Value) Value {
	product := v.MatMul(w)
	y := product.node()
	if y.Op != ir.MatMul || bias.shape() != ir.Vector(y.Shape.Cols()) {
		return product.Add(bias)
	}
	return v.apply(ir.MatMul, y.Shape, ir.Attr{Bias: true, TransB: y.Attr.TransB}, y.In[0], y.In[1], bias.node())
}

// Lookup returns, for each row of the batch, v at the index of its first
// dimension that a [Graph.Indices] input gives.
func (v Value) Lookup(indices Value) Value {
	if indices.node().Op != ir.Indices {
		return v.Graph().Fail("Lookup", "the argument must be declared with Indices")
	}
	s, classes := v.shape(), indices.Classes()
	if s.Dim(0) != classes {
		return v.Graph().Fail("Lookup", "shape %v has no row for each of the %d classes of %q", s, classes, indices.Name())
	}
	cols := s.Size(0) / classes
	rows := v.apply(ir.Lookup, ir.Matrix(Batch, cols), ir.Attr{}, indices.node(), v.node().Reshape(ir.Matrix(classes, cols)))
	return v.wrap(rows.node().Reshape(s.WithDim(0, Batch)))
}
