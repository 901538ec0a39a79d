package linalg

import (
	"iter"
	"math"

	"github.com/descent/descent/internal/kernel"
)

// A QR is the triangle R of a tall matrix's QR factorisation, computed a tile of rows at a time by
// Householder reflections. RᵀR is the Gram matrix of the rows added, and no diagonal entry is negative.
type QR struct {
	n int
	r []float64
}

// NewQR returns the factorisation of no rows of n columns.
func NewQR(n int) *QR { return &QR{n, make([]float64, n*n)} }

// Reset removes all rows.
func (q *QR) Reset() { clear(q.r) }

// Entries returns R.
func (q *QR) Entries() []float64 { return q.r }

func (q *QR) at(i, j int) float64 { return q.r[i*q.n+j] }

// AddRows adds rows that are stored column by column, stride apart, and overwrites them.
func (q *QR) AddRows(columns []float64, rows, stride int) {
	const minSquaredNorm = 1e-290 // a subnormal sum has too few digits to make the reflector orthogonal
	for j := range q.n {
		v := columns[j*stride:][:rows]
		squaredNorm := kernel.Dot(v, v)
		if squaredNorm < minSquaredNorm {
			continue
		}
		// The reflector is (diagonal + norm, v). It leaves −norm on the diagonal, so the row is negated.
		row := q.r[j*q.n:][:q.n]
		norm := math.Sqrt(row[j]*row[j] + squaredNorm)
		head := row[j] + norm
		row[j] = norm
		for c := j + 1; c < q.n; c++ {
			column := columns[c*stride:][:rows]
			coefficient := (head*row[c] + kernel.Dot(v, column)) / (norm * head)
			row[c] = coefficient*head - row[c]
			kernel.Axpy(-coefficient, v, column)
		}
	}
}

// Merge adds the rows of other, and overwrites it.
func (q *QR) Merge(other *QR) {
	for i := range q.n {
		for j := range i {
			other.r[i*q.n+j], other.r[j*q.n+i] = other.r[j*q.n+i], 0
		}
	}
	q.AddRows(other.r, q.n, q.n)
}

// MergeRanks makes this the factorisation of the rows of all ranks, from the [QR.Entries] of each.
func (q *QR) MergeRanks(ranks iter.Seq2[int, []float64]) {
	for rank, entries := range ranks {
		if rank == 0 {
			copy(q.r, entries)
		} else {
			q.Merge(&QR{q.n, entries})
		}
	}
}

// TriangularSystem copies out the system a·x = b of the least-squares problem whose target is the last column.
func (q *QR) TriangularSystem(a, b []float64) {
	n := q.n - 1
	for i := range n {
		copy(a[i*n:][:n], q.r[i*q.n:])
		b[i] = q.at(i, n)
	}
}

// SolveLeastSquares solves for the last column in the others, and also returns the factor of their Gram matrix.
// It first drops each column that has at most tolerance of its norm outside the span of the earlier ones.
func (q *QR) SolveLeastSquares(tolerance float64) (factor *Cholesky, solution []float64) {
	n := q.n - 1
	factor, solution = NewCholesky(n), make([]float64, n)
	dependent, minRatio := q.dropDependent(n, tolerance)
	factor.Dependent, factor.MinPivot = dependent, minRatio*minRatio
	for i := range n {
		solution[i] = q.at(i, n)
		for j := range i + 1 {
			factor.lower[i*n+j] = q.at(j, i)
		}
	}
	factor.Backward(solution)
	return factor, solution
}

// dropDependent zeroes the rows of the dependent columns, and lists those that were not zero.
// minRatio is the smallest ratio of a diagonal entry to its column's norm among the others.
func (q *QR) dropDependent(columns int, tolerance float64) (dropped []int, minRatio float64) {
	minRatio = 1
	remainder := make([]float64, q.n)
	for j := range columns {
		var squaredNorm float64
		for i := range j + 1 {
			squaredNorm += q.at(i, j) * q.at(i, j)
		}
		if squaredNorm == 0 {
			continue
		}
		if ratio := q.at(j, j) / math.Sqrt(squaredNorm); ratio > tolerance {
			minRatio = min(minRatio, ratio)
			continue
		}
		dropped = append(dropped, j)
		row := q.r[j*q.n:][:q.n]
		copy(remainder, row)
		clear(row)
		remainder[j] = 0
		q.AddRows(remainder, 1, 1)
	}
	return dropped, minRatio
}
