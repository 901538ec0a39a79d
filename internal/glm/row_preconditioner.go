package glm

import (
	"math"

	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/linalg"
)

// A rowPreconditioner inverts D + AᵀWA, for a diagonal D and few rows A, by the Woodbury identity: with
// B = √W·A·D^−½ the inverse is D^−½·(I − Bᵀ·(I + B·Bᵀ)⁻¹·B)·D^−½. Diagonal preconditioners fail on
// the degenerate linear programs that a penalised quantile loss gives on wide data.
type rowPreconditioner struct {
	rows, width          int
	scaled, products     []float64 // B, and the storage of the factor
	inverseRoots, perRow []float64
	factor               *linalg.Cholesky
	workspace            kernel.Workspace[float64]
}

// rowPreconditionerValues is the size of a problem's rowPreconditioner, or 0 if it has too many rows for one.
func rowPreconditionerValues[T kernel.Float](p *problem[T]) int {
	const maxValues = 1 << 22
	rows := p.data.Rows()
	if values := rows * (rows + p.width); rows < p.width && values <= maxValues {
		return values
	}
	return 0
}

func newRowPreconditioner(rows, width int) *rowPreconditioner {
	return &rowPreconditioner{
		rows: rows, width: width, scaled: make([]float64, rows*width), products: make([]float64, rows*rows),
		inverseRoots: make([]float64, width), perRow: make([]float64, rows),
	}
}

// factorizeRows measures the Hessian at the operator's point, given the inverse of D.
func (o *designOperator[T]) factorizeRows(w *rowPreconditioner, inverseDiagonal []float64) {
	kernel.Sqrt(w.inverseRoots, inverseDiagonal)
	clear(w.scaled)
	o.sweep(nil, func(t *operatorTile, _ *block.Linear[float64]) {
		o.rowHessian(t.h, t.z, t.Y)
		for r, h := range t.h {
			u := w.scaled[(o.data.FirstLocalRow()+t.firstRow+r)*w.width:][:w.width]
			designRow(o.coordinates, u, &t.Block, r)
			kernel.Mul(u, u, w.inverseRoots)
			kernel.Scale(math.Sqrt(h*t.Weight(r)/o.weight), u)
		}
	})
	o.communicator.Sum(w.scaled)
	b := kernel.Matrix[float64]{Data: w.scaled, Stride: w.width}
	kernel.Syrk(&kernel.Product[float64]{
		M: w.rows, N: w.rows, K: w.width, A: b, B: b.T(), C: kernel.Matrix[float64]{Data: w.products, Stride: w.rows},
	}, &w.workspace, o.workers)
	const damping = 1e-13 // keeps the difference in Precondition positive definite under rounding
	for r := range w.rows {
		w.products[r*(w.rows+1)] = (1+damping)*w.products[r*(w.rows+1)] + 1
	}
	w.factor = linalg.FactorizeInPlace(w.products, w.rows, 0, o.workers)
}

// Precondition applies the inverse.
func (w *rowPreconditioner) Precondition(dst, v []float64) {
	kernel.Mul(dst, v, w.inverseRoots)
	for r := range w.perRow {
		w.perRow[r] = kernel.Dot(dst, w.scaled[r*w.width:])
	}
	w.factor.Solve(w.perRow)
	for r, factor := range w.perRow {
		kernel.Axpy(-factor, w.scaled[r*w.width:][:w.width], dst)
	}
	kernel.Mul(dst, dst, w.inverseRoots)
}
