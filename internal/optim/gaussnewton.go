package optim

import (
	"math"

	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/linalg"
	"github.com/descent/descent/internal/vector"
)

const (
	// Squared singular values, as fractions of what they would be without cancellation.
	minSolvedCurvature = 1e-28 // for the step to have a component along the singular vector
	minRankCurvature   = 1e-15 // to count in the rank

	radiusTolerance = 1.05 // the factor by which a step may exceed the trust radius
)

// gaussNewton is the linear least-squares model of [LevenbergMarquardt], in scaled
// parameters. It is solved by Cholesky's method where that is safe, and otherwise
// by a singular value decomposition.
type gaussNewton struct {
	n       int
	columns []float64 // of the Jacobian's triangle, as rows; zero for a parameter on an active bound
	active  []bool

	gain, undampedLength float64 // of the undamped step
	rank                 int
	rankDeficient        bool
	step                 []float64 // as last solved for

	gram        []float64
	cholesky    *linalg.Cholesky
	useCholesky bool      // it is in use
	damping     float64   // that it has been factorized with
	v           []float64 // the right singular vectors, as rows
	curvatures  []float64 // squared singular values; 0 where lost in rounding
	slopes      []float64 // of the loss along the rows of v, or along the parameters
	scratch     []float64
}

func newGaussNewton(n int) gaussNewton {
	numbers := make([]float64, 3*n*n+4*n)
	return gaussNewton{
		n: n, active: make([]bool, n), cholesky: linalg.NewCholesky(n),
		columns: vector.Take(&numbers, n*n), gram: vector.Take(&numbers, n*n), v: vector.Take(&numbers, n*n),
		step: vector.Take(&numbers, n), curvatures: vector.Take(&numbers, n), slopes: vector.Take(&numbers, n), scratch: vector.Take(&numbers, n),
	}
}

func (m *gaussNewton) column(j int) []float64 { return m.columns[j*m.n:][:m.n] }

// factorize prepares to solve for the columns, which it may overwrite, and the residuals b.
func (m *gaussNewton) factorize(b []float64) {
	n := m.n
	m.rank, m.rankDeficient, m.damping = n, false, 0
	for i := range n {
		for j := range i + 1 {
			m.gram[i*n+j] = kernel.Dot(m.column(i), m.column(j))
		}
		m.slopes[i] = kernel.Dot(m.column(i), b)
		if m.active[i] {
			m.gram[i*n+i] = 1
			m.rank--
		}
	}
	m.useCholesky = m.cholesky.FactorizeWellConditioned(m.gram, n)
	if m.useCholesky {
		whitened := m.whiten(m.slopes)
		m.gain = kernel.Dot(whitened, whitened) / 2
	} else {
		m.decompose(b)
	}
	m.undampedLength, _ = m.solve(0)
}

func (m *gaussNewton) decompose(b []float64) {
	n, free := m.n, m.rank
	linalg.OrthogonalizeRows(m.columns, m.v, n)
	m.gain, m.rank = 0, 0
	for k := range n {
		var uncancelled float64 // the curvature that this direction would have without cancellation
		for j, v := range m.v[k*n:][:n] {
			if !m.active[j] {
				uncancelled += v * v * m.gram[j*n+j]
			}
		}
		curvature := kernel.Dot(m.column(k), m.column(k))
		m.curvatures[k], m.slopes[k] = 0, 0
		if curvature > minSolvedCurvature*uncancelled {
			m.curvatures[k], m.slopes[k] = curvature, kernel.Dot(m.column(k), b)
			m.gain += m.slopes[k] * m.slopes[k] / (2 * curvature)
		}
		if curvature > minRankCurvature*uncancelled {
			m.rank++
		}
	}
	m.rankDeficient = m.rank < free
}

// solve sets the step for a damping. It returns its length, and how fast half the square of that falls with the damping.
func (m *gaussNewton) solve(damping float64) (length, decline float64) {
	if m.useCholesky {
		factorized := damping == m.damping
		if !factorized {
			factorized = m.cholesky.Factorize(m.gram, m.n, damping)
		}
		if !factorized {
			clear(m.step) // the damping is infinite
			m.damping = math.NaN()
			return 0, 1
		}
		m.damping = damping
		kernel.ScaleTo(m.step, -1, m.whiten(m.slopes))
		m.cholesky.Backward(m.step)
		whitened := m.whiten(m.step)
		return math.Sqrt(kernel.Dot(m.step, m.step)), kernel.Dot(whitened, whitened)
	}
	clear(m.step)
	for k, curvature := range m.curvatures {
		if curvature > 0 {
			z := m.slopes[k] / (curvature + damping)
			kernel.Axpy(-z, m.v[k*m.n:][:m.n], m.step)
			length, decline = length+z*z, decline+z*z/(curvature+damping)
		}
	}
	return math.Sqrt(length), decline
}

// solveWithin sets the step with the least damping that keeps it within a radius, and returns its length.
func (m *gaussNewton) solveWithin(radius float64) float64 {
	length, decline := m.solve(0)
	for damping, tries := 0.0, 0; length > radiusTolerance*radius && tries < maxTrials; tries++ {
		// Newton's method on 1/length, which is nearly linear in the damping.
		damping += (length/radius - 1) * length * length / decline
		length, decline = m.solve(damping)
	}
	return length
}

// whiten returns a gradient in the coordinates where the curvature is 1 in every direction. The result is valid until the next call.
func (m *gaussNewton) whiten(grad []float64) []float64 {
	if m.useCholesky {
		copy(m.scratch, grad)
		m.cholesky.Forward(m.scratch)
		return m.scratch
	}
	for k, curvature := range m.curvatures {
		m.scratch[k] = vector.Ratio(kernel.Dot(m.v[k*m.n:][:m.n], grad), math.Sqrt(curvature))
	}
	return m.scratch
}

// unwhiten sets dst to a step that is given in those coordinates, where it zeroes the parts of active parameters.
func (m *gaussNewton) unwhiten(dst, whitened []float64) {
	for k, active := range m.active {
		if active { // no rotation or elimination mixes a zero column with another
			whitened[k] = 0
		}
	}
	if m.useCholesky {
		copy(dst, whitened)
		m.cholesky.Backward(dst)
		return
	}
	clear(dst)
	for k, curvature := range m.curvatures {
		kernel.Axpy(vector.Ratio(whitened[k], math.Sqrt(curvature)), m.v[k*m.n:][:m.n], dst)
	}
}
