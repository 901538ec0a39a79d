package linalg

import (
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/pool"
)

// InverseRoot returns the n × n matrix R = L⁻ᵀ, for which R·Rᵀ is the inverse of the factorised
// matrix. The row and the column of a dropped coordinate are zero. workers may be nil.
func (c *Cholesky) InverseRoot(workers *pool.Pool) []float64 {
	const panelRows, panelColumns = 64, 256
	n, inverse := c.n, make([]float64, c.n*c.n)
	var workspace kernel.Workspace[float64]
	for first := 0; first < n; first += panelRows {
		end := min(first+panelRows, n)
		// L⁻¹ is lower triangular, so each group of columns needs only the finished rows from its diagonal on.
		for column := 0; column < first; column += panelColumns {
			kernel.Gemm(&kernel.Product[float64]{
				M: end - first, N: min(panelColumns, first-column), K: first - column, Alpha: -1,
				A: kernel.Matrix[float64]{Data: c.lower[first*n+column:], Stride: n},
				B: kernel.Matrix[float64]{Data: inverse[column*n+column:], Stride: n},
				C: kernel.Matrix[float64]{Data: inverse[first*n+column:], Stride: n},
			}, &workspace, workers)
		}
		for i := first; i < end; i++ {
			row, factors := inverse[i*n:][:i+1], c.Row(i)
			if !c.Kept(i) {
				clear(row)
				continue
			}
			row[i] = 1
			for k := first; k < i; k++ {
				kernel.Axpy(-factors[k], inverse[k*n:][:k+1], row)
			}
			kernel.DivScalar(row, row, factors[i])
		}
	}
	forEachBelowDiagonal(n, func(below, above int) { inverse[above], inverse[below] = inverse[below], 0 })
	return inverse
}

// Symmetrize copies the lower triangle of an n × n matrix to the upper one.
func Symmetrize(matrix []float64, n int) {
	forEachBelowDiagonal(n, func(below, above int) { matrix[above] = matrix[below] })
}

// forEachBelowDiagonal passes the index of each entry below the diagonal and that of its mirror image, in an order that stays in cache.
func forEachBelowDiagonal(n int, visit func(below, above int)) {
	const stripeColumns = 32
	for first := 0; first < n; first += stripeColumns {
		for i := first + 1; i < n; i++ {
			for j := first; j < min(first+stripeColumns, i); j++ {
				visit(i*n+j, j*n+i)
			}
		}
	}
}
