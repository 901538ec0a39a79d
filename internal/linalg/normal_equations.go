package linalg

import "github.com/descent/descent/internal/kernel"

// MinNormalColumns is the width of a Jacobian from which [NormalEquations] save
// enough time to risk needing a [QR] after all.
const MinNormalColumns = 12

// NormalEquations are the inner products among the n columns of a Jacobian J and, last, the residuals r.
// They are several times faster than a [QR], and as accurate while J is well-conditioned.
type NormalEquations struct {
	Gram []float64 // (n+1) × (n+1)

	n       int
	product kernel.Product[float64]
}

// NewNormalEquations returns the equations of no rows.
func NewNormalEquations(n int) *NormalEquations {
	return &NormalEquations{Gram: make([]float64, (n+1)*(n+1)), n: n}
}

// AddRows adds rows that are stored column by column, stride apart.
func (e *NormalEquations) AddRows(columns []float64, rows, stride int, workspace *kernel.Workspace[float64]) {
	tile, gram := kernel.Matrix[float64]{Data: columns, Stride: stride}, kernel.Matrix[float64]{Data: e.Gram, Stride: e.n + 1}
	e.product = kernel.Product[float64]{M: e.n + 1, N: e.n + 1, K: rows, A: tile, B: tile.T(), C: gram, Add: true}
	kernel.Syrk(&e.product, workspace, nil)
}

// TriangularSystem sets the upper triangle a and the vector b so that aᵀa = JᵀJ and aᵀb = Jᵀr, by way of factor.
// It reports false, and sets neither, if J is ill-conditioned.
func (e *NormalEquations) TriangularSystem(a, b []float64, factor *Cholesky) bool {
	n := e.n
	if !factor.FactorizeWellConditioned(e.Gram, n+1) {
		return false
	}
	clear(a)
	for i := range n {
		for j, v := range factor.Row(i) {
			a[j*n+i] = v
		}
	}
	copy(b, e.Gram[n*(n+1):][:n])
	factor.Forward(b)
	return true
}
