package converge

import (
	"math"

	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/linalg"
	"github.com/descent/descent/internal/num"
	"github.com/descent/descent/internal/splitmix"
	"github.com/descent/descent/internal/vector"
)

// A model that is too large to measure whole is explored by conjugate gradients.

func (m *quadraticModel[T]) measureLarge() {
	it, space, resolution := m.it, &m.eval.Space, m.eval.Precision.ForwardStep
	diagonalGain := m.sampleDiagonal()
	// Sizes that differ only by chance would spoil the conditioning, so only great differences count.
	largest, minRatio := T(kernel.MaxAbs(m.size)), T(1/math.Sqrt(resolution))
	residual := space.Ensure(&m.residual)
	space.ForBlocks(func(lo, hi int) {
		for i, size := range m.size[lo:hi] {
			m.size[lo+i] = largest
			if minRatio*size < largest && (m.scale[lo+i] > 0 || size == 0) {
				m.size[lo+i] = minRatio * size
			}
		}
		kernel.Mul(residual[lo:hi], it.ProjectedGrad()[lo:hi], m.size[lo:hi])
	})
	var checkedGain float64
	m.gain = m.solveByCG(m.newtonStep, cgResidualFactor*resolution*resolution, func(iteration int, gain float64) bool {
		if iteration%cgCheckInterval != 0 {
			return false
		}
		grew := gain > minCGGainGrowth*checkedGain
		checkedGain = gain
		return iteration >= minCGIterations && !grew
	})
	kernel.Mul(m.newtonStep, m.newtonStep, m.size)
	// Beside a parameter of very high curvature, the iteration misses the derivatives of all others.
	minGain := significanceFactor*m.gain + it.LossNoise()
	for t := 1.0; t*diagonalGain > minGain && t > minDiagonalStep; t /= diagonalDivisor {
		if loss := m.probeLoss(t, m.diagonalStep); it.Loss-loss > minGain {
			m.gain = it.Loss - loss
			kernel.ScaleTo(m.newtonStep, T(t), m.diagonalStep)
			return
		}
	}
}

// sampleDiagonal estimates the diagonal of the Hessian from one random product.
// It sets the span and the diagonal step, and returns the gain of that step.
func (m *quadraticModel[T]) sampleDiagonal() (gain float64) {
	it, space := m.it, &m.eval.Space
	m.span = math.Abs(m.fall())
	step, grad, fallback := space.Ensure(&m.diagonalStep), it.ProjectedGrad(), m.fallbackScale()
	m.fillRandom(step, diagonalDraw)
	product, factor := m.multiplyHessian(step)
	if math.IsNaN(factor) {
		return 0
	}
	gains, spans := make([]float64, space.BlockCount()), make([]float64, space.BlockCount())
	space.ForBlocks(func(lo, hi int) {
		var gain, span float64
		for i := lo; i < hi; i++ {
			size := float64(m.size[i])
			curvature, slope := factor*vector.Abs(product[i]/step[i]), size*float64(grad[i])
			step[i] = 0
			if slope != 0 {
				length := slope / math.Abs(slope)
				if curvature > math.Abs(slope) {
					length = slope / curvature
				}
				step[i], gain = T(-length*size), gain+length*slope/2
			}
			if size > 0 && vector.Abs(it.X[i]) >= nearZeroRatio*m.scaleOf(i, fallback) {
				span += curvature
			}
		}
		gains[lo/vector.BlockLen], spans[lo/vector.BlockLen] = gain, span
	})
	m.curvatureSum = kernel.Sum(spans)
	if m.curvatureSum > 0 {
		m.span = min(m.span, m.curvatureSum+math.Abs(it.Loss))
	}
	return kernel.Sum(gains)
}

// fillRandom gives each free parameter a number of either sign whose magnitude is about 1.
func (m *quadraticModel[T]) fillRandom(v []T, draw int) {
	m.eval.Space.ForBlocks(func(lo, hi int) {
		random := splitmix.New(uint64(lo), splitmix.ProbeStream, draw)
		for i := lo; i < hi; i++ {
			v[i] = 0
			if m.size[i] > 0 {
				v[i] = T(random.Signed())
			}
		}
	})
}

// findSoftDirection looks for a direction without positive curvature. The gradient cannot lead
// there: on the way to a saddle point it has no component in that direction. A random residual
// has, and that component cannot shrink while every curvature met is positive.
func (m *quadraticModel[T]) findSoftDirection() {
	m.singular = false
	m.fillRandom(m.residual, curvatureDraw)
	m.solveByCG(nil, minRandomComponent/float64(len(m.residual)), func(int, float64) bool { return false })
}

// solveByCG solves H·x = −residual in the model's units, and returns the gain. It goes on until the squared
// residual has shrunk by the factor tolerance, done says so, or it meets a soft direction, which it records.
// With a nil x it only looks for that.
func (m *quadraticModel[T]) solveByCG(x []T, tolerance float64, done func(iteration int, gain float64) bool) (gain float64) {
	space := &m.eval.Space
	clear(x)
	scale := kernel.MaxAbs(m.residual) // keeps the squares in range
	if scale == 0 || !num.Finite(T(1/scale)) {
		return 0
	}
	space.ForBlocks(func(lo, hi int) { kernel.Scale(T(1/scale), m.residual[lo:hi]) })
	cg := linalg.ConjugateGradient[T]{Space: space, Residual: m.residual, Direction: m.scratchVector()}
	cg.Start()
	target, highest, lowest := tolerance*cg.SquaredResidual, 0.0, math.Inf(1)
	minRatio := m.tol.minEigenvalue
	if x == nil {
		minRatio *= minRatio // a small positive curvature must not end the search for a negative one
	}
	// A problem is about as hard for this iteration as it was for the run.
	maxIterations := min(max(maxCGIterations, m.it.Step), maxCGIterationsPerParameter*space.Len())
	for iteration := 0; iteration < maxIterations && cg.SquaredResidual > target && !done(iteration, gain); iteration++ {
		p, squares := cg.Direction, cg.SquaredResidual
		product, factor := m.multiplyHessian(p)
		pHp, pp := space.DotAndSquares(p, product)
		pHp *= factor
		if math.IsNaN(pHp) {
			return pHp
		}
		highest = max(highest, pHp/pp)
		if floor := minRatio * highest * pp; pHp <= floor {
			m.recordSoftDirection(p)
			m.flat, m.indefinite = x == nil && iteration == 0 && pHp == 0, pHp < 0
			slope := scale * squares
			length := min(slope/max(-pHp, floor), 1/kernel.MaxAbs(p))
			if x != nil {
				space.AxpyTo(x, length, p, x)
			}
			return gain + slope*length/2
		}
		if curvature := pHp / pp; x == nil && curvature <= min(lowest, safetyFactor*m.eval.Precision.ForwardStep*highest) {
			m.recordSoftDirection(p)
			lowest = curvature / 2
		}
		length := cg.Step(x, scale, product, factor, pHp)
		gain += scale * length * squares * scale / 2
	}
	return gain
}

func (m *quadraticModel[T]) recordSoftDirection(p []T) {
	kernel.Mul(m.eval.Space.Ensure(&m.softDirection), p, m.size)
	kernel.Scale(T(1/kernel.MaxAbs(p)), m.softDirection)
	m.singular = true
}

// multiplyHessian returns H·p in the model's units, as a vector times a factor. That is NaN if the objective is undefined.
func (m *quadraticModel[T]) multiplyHessian(p []T) (product []T, factor float64) {
	it, space := m.it, &m.eval.Space
	h := m.eval.Precision.ForwardStep / kernel.MaxAbs(p)
	x, product := m.eval.TrialX(), space.Ensure(&m.eval.Trial.Grad)
	space.ForBlocks(func(lo, hi int) {
		kernel.Mul(x[lo:hi], p[lo:hi], m.size[lo:hi])
		kernel.Axpby(1, it.X[lo:hi], T(h), x[lo:hi])
	})
	if defined := m.evaluateTrial(); !defined {
		return product, math.NaN()
	}
	space.ForBlocks(func(lo, hi int) {
		part := product[lo:hi]
		kernel.Sub(part, part, it.Grad[lo:hi])
		kernel.Mul(part, part, m.size[lo:hi])
	})
	return product, 1 / h
}
