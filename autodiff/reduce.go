package autodiff

import "github.com/descent/descent/internal/ir"

// Sum returns the sum of all elements of v.
func (v Value) Sum() Value { return v.wrap(v.node().Sum()) }

// Mean returns the mean of all elements of v.
func (v Value) Mean() Value { return v.wrap(v.node().Mean()) }

// RowSums sums over the last dimension: for a matrix, it returns a vector with the sum of each row.
func (v Value) RowSums() Value {
	if v.shape().Rank() < 2 {
		return v.Graph().Fail("RowSums", "shape %v is not a matrix", v.shape())
	}
	column := withColumnCount(v.shape(), 1)
	return v.wrap(v.node().SumTo(column).Reshape(column)).dropLastAxis()
}

// ColumnSums sums over all dimensions but the last: for a matrix, it returns a vector with the sum of each column.
func (v Value) ColumnSums() Value {
	if v.shape().Rank() < 2 {
		return v.Graph().Fail("ColumnSums", "shape %v is not a matrix", v.shape())
	}
	row := ir.Vector(v.shape().Cols())
	return v.wrap(v.node().SumTo(row).Reshape(row))
}
