package problem

import (
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/linalg"
	"github.com/descent/descent/internal/num"
)

const (
	panelRows   = 128
	panelStride = panelRows + 8 // keeps the entries of a row out of each other's cache sets
)

// Residuals is the least-squares objective ½ Σ Residual(i, x)², over i below RowCount.
type Residuals struct {
	RowCount int
	Residual func(i int, x, grad []float64) float64

	row   []float64
	panel []float64 // columns of panelRows values: those of the Jacobian, then the residuals

	qr        *linalg.QR
	normal    *linalg.NormalEquations // nil for a few parameters
	cholesky  *linalg.Cholesky
	workspace kernel.Workspace[float64]
}

func (r *Residuals) allocate(n int) {
	if len(r.row) == n {
		return
	}
	r.row, r.panel = make([]float64, n), make([]float64, (n+1)*panelStride)
	r.qr, r.normal = linalg.NewQR(n+1), nil
	if n >= linalg.MinNormalColumns {
		r.normal, r.cholesky = linalg.NewNormalEquations(n), linalg.NewCholesky(n)
	}
}

// Evaluate returns the loss at x and overwrites grad with its gradient.
func (r *Residuals) Evaluate(x, grad []float64) (loss float64) {
	r.allocate(len(x))
	clear(grad)
	for i := range r.RowCount {
		residual := r.Residual(i, x, r.row)
		loss += residual * residual / 2
		kernel.Axpy(residual, r.row, grad)
	}
	return loss
}

// Linearize returns the loss at x, and sets a and b so that aᵀa = JᵀJ and aᵀb = Jᵀr.
func (r *Residuals) Linearize(x, a, b []float64) float64 {
	r.allocate(len(x))
	if r.normal != nil {
		clear(r.normal.Gram)
		loss := r.forPanels(x, func(rows int) { r.normal.AddRows(r.panel, rows, panelStride, &r.workspace) })
		wellConditioned := r.normal.TriangularSystem(a, b, r.cholesky)
		if wellConditioned || !num.Finite(loss) {
			return loss
		}
	}
	r.qr.Reset()
	loss := r.forPanels(x, func(rows int) { r.qr.AddRows(r.panel, rows, panelStride) })
	r.qr.TriangularSystem(a, b)
	return loss
}

// forPanels fills the panel with one block of rows after another, and returns the loss.
func (r *Residuals) forPanels(x []float64, visit func(rows int)) (loss float64) {
	residuals := r.panel[len(x)*panelStride:]
	for first := 0; first < r.RowCount; first += panelRows {
		rows := min(panelRows, r.RowCount-first)
		for i := range rows {
			residuals[i] = r.Residual(first+i, x, r.row)
			for j, g := range r.row {
				r.panel[j*panelStride+i] = g
			}
		}
		loss += kernel.Dot(residuals[:rows], residuals) / 2
		visit(rows)
	}
	return loss
}
