package ir

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

const (
	// Batch is a leading dimension whose size is set by the inputs of each run.
	Batch = -1
	// MaxRank is the largest number of dimensions.
	MaxRank = 5
	// maxElements keeps the size arithmetic of a plan far from overflow.
	maxElements = 1 << 40
)

// A Shape holds the dimensions of a row-major tensor. The zero Shape is a scalar's.
//
// Row-wise ops see a tensor as a matrix whose columns are its last axis. A
// vector is one row, except that a [Batch] vector is one column.
type Shape struct {
	rank int
	dims [MaxRank]int
}

// Vector returns the shape of n elements.
func Vector(n int) Shape { return Shape{1, [MaxRank]int{n}} }

// Matrix returns a shape of two dimensions.
func Matrix(rows, cols int) Shape { return Shape{2, [MaxRank]int{rows, cols}} }

// NewShape validates dims, of which only the first may be [Batch].
func NewShape(dims ...int) (Shape, error) {
	if len(dims) > MaxRank {
		return Shape{}, fmt.Errorf("%d dimensions exceed the limit of %d", len(dims), MaxRank)
	}
	size := 1.0
	for axis, dim := range dims {
		if dim == Batch && axis == 0 {
			continue
		}
		if dim < 1 {
			return Shape{}, fmt.Errorf("dimensions %v must be positive; only the first may be Batch", dims)
		}
		size *= float64(dim)
	}
	if size > maxElements {
		return Shape{}, fmt.Errorf("dimensions %v hold more than %d elements", dims, int64(maxElements))
	}
	s := Shape{rank: len(dims)}
	copy(s.dims[:], dims)
	return s, nil
}

// Rank returns the number of dimensions.
func (s Shape) Rank() int { return s.rank }

// Dim returns the dimension of one axis.
func (s Shape) Dim(axis int) int { return s.dims[axis] }

// Dims returns a copy of the dimensions.
func (s Shape) Dims() []int { return slices.Clone(s.dims[:s.rank]) }

// WithDim returns s with one dimension replaced.
func (s Shape) WithDim(axis, dim int) Shape {
	s.dims[axis] = dim
	return s
}

// WithoutAxis returns s with one axis removed.
func (s Shape) WithoutAxis(axis int) Shape {
	s.rank = len(slices.Delete(s.dims[:s.rank], axis, axis+1))
	return s
}

// IsBatched reports whether the first dimension is [Batch].
func (s Shape) IsBatched() bool { return s.dims[0] == Batch }

// IsScalar reports whether s has exactly one element.
func (s Shape) IsScalar() bool { return !s.IsBatched() && s.Size(1) == 1 }

// Size returns the number of elements when a batch has batchSize rows.
func (s Shape) Size(batchSize int) int {
	size := 1
	for _, dim := range s.dims[:s.rank] {
		if dim == Batch {
			dim = batchSize
		}
		size *= dim
	}
	return size
}

// Cols returns the number of columns of the matrix form.
func (s Shape) Cols() int {
	if s.rank == 0 || s == Vector(Batch) {
		return 1
	}
	return s.dims[s.rank-1]
}

// Rows returns the number of rows of the matrix form.
func (s Shape) Rows(batchSize int) int { return s.Size(batchSize) / s.Cols() }

// alignedDim returns the dimension of an axis after padding s with ones to the
// given rank: on the left, or on the right for a [Batch] vector.
func (s Shape) alignedDim(axis, rank int) int {
	if s != Vector(Batch) {
		axis -= rank - s.rank
	}
	if axis < 0 || axis >= s.rank {
		return 1
	}
	return s.dims[axis]
}

// Covers reports whether t broadcasts to s.
func (s Shape) Covers(t Shape) bool {
	rank := max(s.rank, t.rank)
	for axis := range rank {
		if dim := t.alignedDim(axis, rank); dim != 1 && dim != s.alignedDim(axis, rank) {
			return false
		}
	}
	return true
}

// SameLayout reports whether s and t differ only by the padding of a broadcast.
func (s Shape) SameLayout(t Shape) bool { return s == t || s.Covers(t) && t.Covers(s) }

// collapse finds the first run of axes along which t is broadcast to s. It
// returns s with ones on those axes, and the number of elements after them.
func (s Shape) collapse(t Shape) (collapsed Shape, innerSize int) {
	axis := 0
	for axis < s.rank && t.alignedDim(axis, s.rank) == s.dims[axis] {
		axis++
	}
	collapsed = s
	for ; axis < s.rank && t.alignedDim(axis, s.rank) == 1; axis++ {
		collapsed.dims[axis] = 1
	}
	innerSize = 1
	for _, dim := range s.dims[axis:s.rank] {
		innerSize *= dim
	}
	return collapsed, innerSize
}

func (s Shape) String() string {
	names := make([]string, s.rank)
	for axis := range names {
		names[axis] = strconv.Itoa(s.dims[axis])
	}
	if s.IsBatched() {
		names[0] = "batch"
	}
	return "[" + strings.Join(names, "×") + "]"
}
