package autodiff

import "github.com/descent/descent/internal/ir"

// Reshape returns the elements of v, in the same order, under other dimensions.
// A [Batch] dimension stays as it is.
func (v Value) Reshape(dims ...int) Value {
	s, err := ir.NewShape(dims...)
	if err != nil {
		return v.Graph().Fail("Reshape", "%v", err)
	}
	if s.IsBatched() != v.shape().IsBatched() || s.Size(1) != v.shape().Size(1) {
		return v.Graph().Fail("Reshape", "shape %v cannot become %v", v.shape(), s)
	}
	return v.wrap(v.node().Reshape(s))
}

// At returns index i of the first dimension: an element of a vector, or a row of a matrix.
func (v Value) At(i int) Value {
	part := v.slice("At", i, i+1)
	if part.Graph().Err() != nil {
		return part
	}
	return v.wrap(part.node().Reshape(v.shape().WithoutAxis(0)))
}

// Slice returns the indices in [from, to) of the first dimension.
func (v Value) Slice(from, to int) Value { return v.slice("Slice", from, to) }

func (v Value) slice(operation string, from, to int) Value {
	s := v.shape()
	if s.Rank() == 0 || from < 0 || to <= from || to > s.Dim(0) {
		return v.Graph().Fail(operation, "shape %v has no range [%d, %d)", s, from, to)
	}
	return v.wrap(v.node().View(s.WithDim(0, from).Size(0), s.WithDim(0, to-from)))
}

// Column returns index j of the last dimension: of a matrix, column j as a vector.
func (v Value) Column(j int) Value { return v.Columns(j, j+1).dropLastAxis() }

// dropLastAxis removes a last dimension of size 1.
func (v Value) dropLastAxis() Value {
	if v.Graph().Err() != nil {
		return v
	}
	s := v.shape().WithoutAxis(v.shape().Rank() - 1)
	y := v.wrap(v.node().Reshape(s))
	y.perRow = s.Rank() == 1 && !s.IsBatched() && !s.IsScalar()
	return y
}

// Columns returns the indices in [from, to) of the last dimension of a matrix or tensor.
func (v Value) Columns(from, to int) Value {
	s := v.shape()
	if s.Rank() < 2 || from < 0 || to <= from || to > s.Cols() {
		return v.Graph().Fail("Columns", "shape %v has no columns [%d, %d)", s, from, to)
	}
	return v.wrap(v.node().ColumnRange(from, s.WithDim(s.Rank()-1, to-from)))
}

// Concat joins values along their last dimension: matrices and [Batch] vectors
// side by side, or scalars and vectors end to end.
func (v Value) Concat(more ...Value) Value {
	parts := unwrapAll(append([]Value{v}, more...))
	column, starts, cols := withColumnCount(v.shape(), 1), make([]int, len(parts)), 0
	for i, part := range parts {
		s := withColumnCount(part.Shape, 1)
		if !s.SameLayout(column) {
			return v.Graph().Fail("Concat", "shapes %v and %v have different numbers of rows", v.shape(), part.Shape)
		}
		if s.Rank() > column.Rank() {
			column = s
		}
		starts[i] = cols
		cols += part.Shape.Cols()
	}
	return v.wrap(parts[0].Graph.Assemble(withColumnCount(column, cols), parts, starts))
}

// withColumnCount returns a shape with the rows of s and the given columns.
func withColumnCount(s ir.Shape, cols int) ir.Shape {
	switch s {
	case ir.Shape{}:
		return ir.Vector(cols)
	case ir.Vector(Batch):
		return ir.Matrix(Batch, cols)
	}
	return s.WithDim(s.Rank()-1, cols)
}

// Transpose returns the transpose of a matrix that has no [Batch] dimension.
func (v Value) Transpose() Value {
	if s := v.shape(); s.Rank() != 2 || s.IsBatched() {
		return v.Graph().Fail("Transpose", "shape %v is not a matrix of fixed size", s)
	}
	return v.wrap(v.node().Transpose())
}
