package curve

import (
	"math"
	"slices"

	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/linalg"
	"github.com/descent/descent/internal/num"
)

// An inverseHessian is the pseudo-inverse of the Gauss-Newton matrix H of the mean loss, over the parameters that are off their bounds.
type inverseHessian struct {
	n            int
	root         []float64 // n × n, with root·rootᵀ equal to the pseudo-inverse
	rank         int
	undetermined []bool    // the parameter has a component in the null space of H
	columnNorms  []float64 // of the Jacobian
	decrease     float64   // of the loss, as a Gauss-Newton step predicts it
}

// triangularSystem returns a and b with aᵀa = H and aᵀb the gradient, or with aᵀa the Gram matrix of other factors.
func (p *problem) triangularSystem(x []float64, factors rowFactors) (a, b []float64) {
	a, b = make([]float64, len(x)*len(x)), make([]float64, len(x))
	p.rowFactors = factors
	p.Linearize(x, a, b)
	p.rowFactors = nil
	return a, b
}

// invertHessian forms H at x from the given factors, or if they are nil from the loss's second derivatives.
func (p *problem) invertHessian(x []float64, factors rowFactors) *inverseHessian {
	n := len(x)
	h := &inverseHessian{n: n, root: make([]float64, n*n), undetermined: make([]bool, n), columnNorms: make([]float64, n), decrease: math.NaN()}
	a, b := p.triangularSystem(x, factors)
	columns, scales := make([]float64, n*n), make([]float64, n) // scaled to unit norm, so that units do not matter
	for j, v := range p.variables {
		column := columns[j*n:][:n]
		for i := range column {
			column[i] = a[i*n+j]
			h.columnNorms[j] = math.Hypot(h.columnNorms[j], column[i])
		}
		if inverse := 1 / h.columnNorms[j]; num.Finite(inverse) && !v.atBound(x[j]) {
			scales[j] = inverse
		}
		kernel.Scale(scales[j], column)
	}
	if slices.ContainsFunc(columns, notFinite) {
		kernel.Scale(math.NaN(), h.root)
		h.rank = n
	} else if !h.invertByCholesky(columns, b, scales) {
		h.invertBySVD(columns, b, scales)
	}
	return h
}

func (h *inverseHessian) rootRow(j int) []float64 { return h.root[j*h.n:][:h.n] }

// row returns row j of the pseudo-inverse.
func (h *inverseHessian) row(j int) []float64 { return multiply(h.root, h.rootRow(j)) }

// multiply returns the product of a square matrix and a vector.
func multiply(matrix, v []float64) []float64 {
	product := make([]float64, len(v))
	for i := range product {
		product[i] = kernel.Dot(v, matrix[i*len(v):])
	}
	return product
}

// invertByCholesky reports false if H is ill-conditioned.
func (h *inverseHessian) invertByCholesky(columns, b, scales []float64) bool {
	gram := make([]float64, 0, len(columns))
	for column := range slices.Chunk(columns, h.n) {
		gram = append(gram, multiply(columns, column)...)
	}
	cholesky := linalg.NewCholesky(h.n)
	if !cholesky.FactorizeWellConditioned(gram, h.n) {
		return false
	}
	for j, scale := range scales {
		h.rootRow(j)[j] = scale
		cholesky.Forward(h.rootRow(j))
	}
	h.rank, h.decrease = h.n, kernel.Dot(b, b)/2
	return true
}

func (h *inverseHessian) invertBySVD(columns, b, scales []float64) {
	const minSingularValue, minNullComponent = 1e-12, 1e-6
	n := h.n
	vectors := make([]float64, n*n)
	linalg.OrthogonalizeRows(columns, vectors, n)
	h.decrease = 0
	for k := range n {
		left := columns[k*n:][:n] // the left singular vector times its value
		value := linalg.Norm(left)
		if value > minSingularValue {
			h.rank++
			h.decrease += math.Pow(kernel.Dot(left, b)/value, 2) / 2
		}
		for j, component := range vectors[k*n:][:n] {
			if value > minSingularValue {
				h.rootRow(j)[k] = scales[j] * component / value
			} else if math.Abs(component) > minNullComponent {
				h.undetermined[j] = true
			}
		}
	}
}
