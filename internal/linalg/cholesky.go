// Package linalg holds the dense factorisations and the iterative methods that
// the solvers share. Matrices are row-major unless a function says otherwise.
package linalg

import (
	"math"

	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/pool"
)

// A Cholesky is a lower-triangular L with L·Lᵀ equal to a symmetric matrix. A
// coordinate that depends on earlier ones is dropped: its column is zero, and
// solutions leave it at zero.
type Cholesky struct {
	// MinPivot is the smallest ratio of a kept pivot to its diagonal entry.
	MinPivot float64
	// Dependent lists the dropped coordinates, other than those with a zero diagonal entry.
	Dependent []int

	n         int
	lower     []float64 // n × n; entries above the diagonal are arbitrary
	scratch   []float64
	reference []float64    // if set, the diagonal that pivots are compared with
	update    *panelUpdate // nil for a matrix of one panel
}

const panelWidth = 32

// A panelUpdate subtracts the finished columns from a panel. It is kept so that refactorising allocates nothing.
type panelUpdate struct {
	product   kernel.Product[float64]
	workspace kernel.Workspace[float64]
}

// NewCholesky allocates for repeated factorisations of n × n matrices.
func NewCholesky(n int) *Cholesky {
	storage := make([]float64, n*n+n)
	return &Cholesky{n: n, lower: storage[n:], scratch: storage[:n]}
}

// FactorizeInPlace factorises the n × n matrix a, dropping each coordinate whose
// pivot is at most tolerance times its diagonal entry. workers may be nil.
func FactorizeInPlace(a []float64, n int, tolerance float64, workers *pool.Pool) *Cholesky {
	c := &Cholesky{n: n, lower: a}
	c.eliminate(tolerance, workers)
	return c
}

// Factorize reads the lower triangle of a, whose rows are stride apart, and adds
// shift to the diagonal. It reports whether that matrix is positive definite.
func (c *Cholesky) Factorize(a []float64, stride int, shift float64) bool {
	const minRoot, maxRoot = 1e-140, 1e140 // solves stay in range between these diagonal entries of L
	for i := range c.n {
		row := c.Row(i)
		copy(row, a[i*stride:])
		row[i] += shift
	}
	c.eliminate(0, nil)
	for i := range c.n {
		if root := c.lower[i*(c.n+1)]; !(root > minRoot && root < maxRoot) {
			return false
		}
	}
	return true
}

// FactorizeWellConditioned is [Cholesky.Factorize] without a shift, and also requires that solutions
// keep half their digits, whatever the scales of the rows. One inverse iteration bounds the smallest eigenvalue.
func (c *Cholesky) FactorizeWellConditioned(a []float64, stride int) bool {
	const minEigenvalue = 1e-8 // of the matrix scaled to a unit diagonal
	if !c.Factorize(a, stride, 0) {
		return false
	}
	v := c.scratch
	for i := range v {
		_, fraction := math.Modf(float64(i+1) * math.Phi * float64(i+1))
		v[i] = (fraction - 0.5) * math.Sqrt(a[i*stride+i])
	}
	before := c.InverseForm(v)
	c.Backward(v)
	for i := range v {
		v[i] *= a[i*stride+i]
	}
	return c.InverseForm(v)*minEigenvalue*minEigenvalue < before
}

func (c *Cholesky) eliminate(tolerance float64, workers *pool.Pool) {
	a, n := c.lower, c.n
	c.MinPivot, c.Dependent = 1, c.Dependent[:0]
	var diagonal [panelWidth]float64
	for first := 0; first < n; first += panelWidth {
		width := min(panelWidth, n-first)
		for j := range width {
			diagonal[j] = a[(first+j)*(n+1)]
		}
		if c.reference != nil {
			copy(diagonal[:], c.reference[first:])
		}
		if first > 0 {
			c.updatePanel(first, width, workers)
		}
		// Column by column, so that the rows' short dot products are independent.
		for j := range width {
			pivotRow := a[(first+j)*n+first:][:j+1]
			inverse := c.finishPivot(first+j, pivotRow, diagonal[j], tolerance)
			for i := first + j + 1; i < n; i++ {
				row := a[i*n+first:][:j+1]
				row[j] = (row[j] - shortDot(row[:j], pivotRow)) * inverse
			}
		}
	}
}

// shortDot is [kernel.Dot], without the cost of a call where the result cannot differ.
func shortDot(x, y []float64) float64 {
	switch len(x) {
	case 0:
		return 0
	case 1:
		return float64(x[0] * y[0]) // the conversion forbids fusing with the caller's subtraction
	}
	return kernel.Dot(x, y)
}

func (c *Cholesky) updatePanel(first, width int, workers *pool.Pool) {
	if c.update == nil {
		c.update = &panelUpdate{}
	}
	finished := kernel.Matrix[float64]{Data: c.lower[first*c.n:], Stride: c.n}
	c.update.product = kernel.Product[float64]{
		M: c.n - first, N: width, K: first, A: finished, B: finished.T(), Alpha: -1, Add: true,
		C: kernel.Matrix[float64]{Data: c.lower[first*c.n+first:], Stride: c.n},
	}
	kernel.Gemm(&c.update.product, &c.update.workspace, workers)
}

// finishPivot sets the diagonal entry at the end of row, and returns its inverse, or 0 if coordinate i is dropped.
func (c *Cholesky) finishPivot(i int, row []float64, diagonal, tolerance float64) float64 {
	last := len(row) - 1
	pivot := row[last] - shortDot(row[:last], row)
	if !(pivot > tolerance*diagonal) || !(diagonal > 0) {
		row[last] = 0
		if diagonal != 0 {
			c.Dependent = append(c.Dependent, i)
		}
		return 0
	}
	c.MinPivot = min(c.MinPivot, pivot/diagonal)
	row[last] = math.Sqrt(pivot)
	return 1 / row[last]
}

// Size is the number of rows.
func (c *Cholesky) Size() int { return c.n }

// Row returns row i of L, up to the diagonal.
func (c *Cholesky) Row(i int) []float64 { return c.lower[i*c.n:][:i+1] }

// Kept reports whether coordinate i was not dropped.
func (c *Cholesky) Kept(i int) bool { return c.lower[i*c.n+i] > 0 }

// Scale multiplies L by factor.
func (c *Cholesky) Scale(factor float64) { kernel.Scale(factor, c.lower) }

// Forward replaces v with L⁻¹·v.
func (c *Cholesky) Forward(v []float64) { c.forwardFrom(v, 0) }

// forwardFrom is Forward for a v that is zero before index first.
func (c *Cholesky) forwardFrom(v []float64, first int) {
	for i := first; i < c.n; i++ {
		if row := c.Row(i); row[i] > 0 {
			v[i] = (v[i] - shortDot(row[first:i], v[first:])) / row[i]
		} else {
			v[i] = 0
		}
	}
}

// Backward replaces v with L⁻ᵀ·v.
func (c *Cholesky) Backward(v []float64) {
	for i := c.n - 1; i >= 0; i-- {
		if row := c.Row(i); row[i] > 0 {
			v[i] /= row[i]
			kernel.Axpy(-v[i], row[:i], v)
		} else {
			v[i] = 0
		}
	}
}

// Solve replaces v with A⁻¹·v, for the factorised matrix A.
func (c *Cholesky) Solve(v []float64) {
	c.Forward(v)
	c.Backward(v)
}

// InverseForm returns vᵀ·A⁻¹·v, and replaces v with L⁻¹·v.
func (c *Cholesky) InverseForm(v []float64) float64 {
	first := 0
	for first < c.n && v[first] == 0 {
		first++
	}
	c.forwardFrom(v, first)
	return kernel.Dot(v[:c.n], v)
}

// Condition estimates the condition number of the kept coordinates, each scaled
// to a unit diagonal, by inverse iteration.
func (c *Cholesky) Condition() float64 {
	roots := make([]float64, c.n)
	for i := range roots {
		roots[i] = Norm(c.Row(i))
	}
	return estimateCondition(roots, c.Solve)
}

// estimateCondition takes the square roots of a matrix's diagonal, and its inverse.
func estimateCondition(roots []float64, solve func(v []float64)) float64 {
	const iterations = 3
	v := make([]float64, len(roots))
	for i := range v {
		v[i] = math.Sin(float64(i*i + 1))
	}
	return max(1, PowerIteration(v, iterations, 0, Norm, func(norm float64) float64 {
		kernel.Scale(1/norm, v)
		kernel.Mul(v, v, roots)
		solve(v)
		kernel.Mul(v, v, roots)
		return 1
	}))
}
