package linalg

import (
	"math"

	"github.com/descent/descent/internal/kernel"
)

// Jacobi's methods keep small eigenvalues and singular values accurate however
// unevenly a matrix is scaled. Matrices here are n × n.

const (
	maxJacobiSweeps = 40
	jacobiTolerance = 1e-15 // of an off-diagonal entry, relative to the two diagonal ones
)

// Diagonalize replaces the symmetric a with the diagonal matrix of its
// eigenvalues, and sets the rows of v to the eigenvectors.
func Diagonalize(a, v []float64, n int) {
	sweepPairs(v, n, func(p, q int) (c, s float64) {
		pp, qq, pq := a[p*n+p], a[q*n+q], a[p*n+q]
		c, s = jacobiRotation(pp, qq, pq)
		if s == 0 {
			return c, s
		}
		rotate(a[p*n:][:n], a[q*n:][:n], c, s)
		for k := range n {
			a[k*n+p], a[k*n+q] = a[p*n+k], a[q*n+k]
		}
		a[p*n+p], a[q*n+q], a[p*n+q], a[q*n+p] = pp-s/c*pq, qq+s/c*pq, 0, 0
		return c, s
	})
}

// OrthogonalizeRows is the one-sided singular value decomposition. It makes the rows
// of w orthogonal, and sets the orthogonal v so that the new w is v times the old.
func OrthogonalizeRows(w, v []float64, n int) {
	sweepPairs(v, n, func(p, q int) (c, s float64) {
		wp, wq := w[p*n:][:n], w[q*n:][:n]
		c, s = jacobiRotation(kernel.Dot(wp, wp), kernel.Dot(wq, wq), kernel.Dot(wp, wq))
		if s != 0 {
			rotate(wp, wq, c, s)
		}
		return c, s
	})
}

// sweepPairs accumulates in v the rotations that rotatePair applies, until a sweep applies none.
func sweepPairs(v []float64, n int, rotatePair func(p, q int) (c, s float64)) {
	clear(v)
	for i := range n {
		v[i*n+i] = 1
	}
	for sweep, rotated := 0, true; rotated && sweep < maxJacobiSweeps; sweep++ {
		rotated = false
		for p := range n {
			for q := p + 1; q < n; q++ {
				c, s := rotatePair(p, q)
				if s != 0 {
					rotate(v[p*n:][:n], v[q*n:][:n], c, s)
					rotated = true
				}
			}
		}
	}
}

// jacobiRotation returns the cosine and sine that diagonalise a symmetric 2 × 2 matrix.
func jacobiRotation(pp, qq, pq float64) (c, s float64) {
	if !(math.Abs(pq) > jacobiTolerance*math.Sqrt(math.Abs(pp))*math.Sqrt(math.Abs(qq))) {
		return 1, 0
	}
	z := (qq - pp) / (2 * pq)
	t := math.Copysign(1, z) / (math.Abs(z) + math.Hypot(1, z))
	c = 1 / math.Sqrt(1+t*t)
	return c, c * t
}

func rotate(x, y []float64, c, s float64) {
	for i, a := range x {
		x[i], y[i] = c*a-s*y[i], s*a+c*y[i]
	}
}
