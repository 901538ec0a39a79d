package converge

import (
	"math"

	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/linalg"
	"github.com/descent/descent/internal/num"
	"github.com/descent/descent/internal/vector"
)

// A quadraticModel fits the objective at the iterate, over the parameters that are free to move.
// It is measured by differences of gradients, with each parameter in units of its own size.
type quadraticModel[T Float] struct {
	*prober[T]
	history *History
	tol     *tolerances
	start   []T
	scale   []T // the largest magnitude that each parameter has had
	size    []T // its magnitude now, or a part of its scale if that is more; 0 if a constraint holds it

	newtonStep   []T     // with every eigenvalue taken as positive
	gain         float64 // NaN if unknown
	span         float64
	curvatureSum float64 // the trace of the Hessian, in units of the parameters' magnitudes
	indefinite   bool    // some eigenvalue is negative
	singular     bool    // some is too small for differences to measure
	flat         bool    // all are

	hessian       denseHessian // of a small model
	softDirection []T          // one of low curvature; a large model has one if it is singular
	diagonalStep  []T          // the Newton step of a large model without its off-diagonal terms
	residual      []T
	scratch       []T
}

// A denseHessian has each parameter in units of its scale.
type denseHessian struct {
	matrix   []float64 // diagonalised once it is measured
	vectors  []float64 // the eigenvectors, as rows
	units    []float64 // 0 for a parameter that a constraint holds
	diagonal []float64 // as it was measured, without signs
}

// An eigenpair is a principal direction of a denseHessian.
type eigenpair struct {
	vector      []float64
	value       float64
	uncancelled float64 // the value that it would have from the diagonal alone
	free        bool    // it is not that of a parameter that a constraint holds
}

func (h *denseHessian) eigenpair(k int) eigenpair {
	n := len(h.units)
	pair := eigenpair{vector: h.vectors[k*n:][:n], value: h.matrix[k*n+k]}
	for i, e := range pair.vector {
		pair.uncancelled += e * e * h.diagonal[i]
		pair.free = pair.free || e*h.units[i] != 0
	}
	return pair
}

func (m *quadraticModel[T]) init(p *prober[T], history *History, start []T) {
	m.prober, m.history, m.start, m.tol = p, history, start, tolerancesOf(p.eval.Precision)
}

func (m *quadraticModel[T]) fall() float64 { return m.history.FirstLoss - m.it.Loss }

// margin is the fall in loss that neither rounding nor the model accounts for.
func (m *quadraticModel[T]) margin() float64 {
	margin := safetyFactor*m.it.LossNoise() + m.it.RelativeNoise*m.span
	if m.gain > 0 {
		margin += safetyFactor * m.gain
	}
	return margin
}

func (m *quadraticModel[T]) scratchVector() []T { return m.eval.Space.Ensure(&m.scratch) }

// slopeAlong is the component of a gradient along an eigenvector.
func (m *quadraticModel[T]) slopeAlong(pair eigenpair, grad []T) (sum float64) {
	for i, e := range pair.vector {
		sum += e * m.hessian.units[i] * float64(grad[i])
	}
	return sum
}

func (m *quadraticModel[T]) addEigenvector(x []T, length float64, pair eigenpair) {
	for i, e := range pair.vector {
		x[i] += T(length * e * m.hessian.units[i])
	}
}

// updateScales is called now and then; the scales need not be exact.
func (m *quadraticModel[T]) updateScales() {
	if m.scale == nil {
		m.scale = m.eval.Space.New()
		copy(m.scale, m.start)
		m.eval.Constraints.Project(m.scale)
		kernel.Abs(m.scale, m.scale)
	}
	for i, v := range m.it.X {
		if magnitude := T(vector.Abs(v)); magnitude > m.scale[i] {
			m.scale[i] = magnitude
		}
	}
}

// scaleOf is the scale of a parameter, or the fallback if it has always been zero.
func (m *quadraticModel[T]) scaleOf(i int, fallback float64) float64 {
	if m.scale[i] > 0 {
		return float64(m.scale[i])
	}
	return fallback
}

func (m *quadraticModel[T]) fallbackScale() float64 {
	if largest := kernel.MaxAbs(m.scale); largest > 0 {
		return largest
	}
	return 1
}

// typicalSize is the unit in which to perturb a parameter.
func (m *quadraticModel[T]) typicalSize(i int, fallback float64) float64 {
	return max(vector.Abs(m.it.X[i]), m.scaleOf(i, fallback)/typicalScaleDivisor)
}

// measure fits the model. Central differences of a small one take twice the evaluations.
func (m *quadraticModel[T]) measure(central bool) {
	it, space := m.it, &m.eval.Space
	m.updateScales()
	space.Ensure(&m.newtonStep)
	size, fallback := space.Ensure(&m.size), m.fallbackScale()
	space.ForBlocks(func(lo, hi int) {
		for i := lo; i < hi; i++ {
			size[i] = T(max(vector.Abs(it.X[i]), nearZeroRatio*m.scaleOf(i, fallback)))
			if it.IsActive(i) {
				size[i] = 0
			}
		}
	})
	m.indefinite, m.singular, m.flat = false, false, false
	if len(it.X) <= maxDenseLen {
		m.measureDense(central, fallback)
	} else {
		m.measureLarge()
	}
}

func (m *quadraticModel[T]) measureDense(central bool, fallback float64) {
	h, n, resolution := &m.hessian, len(m.it.X), m.eval.Precision.ForwardStep
	if h.matrix == nil {
		numbers := make([]float64, 2*n*n+2*n)
		*h = denseHessian{vector.Take(&numbers, n*n), vector.Take(&numbers, n*n), vector.Take(&numbers, n), vector.Take(&numbers, n)}
	}
	clear(m.newtonStep)
	for again := true; again; again = m.enlargeTinyScales(fallback) {
		clear(h.units)
		for i, size := range m.size {
			if size > 0 {
				h.units[i] = m.scaleOf(i, fallback)
			}
		}
		if defined := m.measureHessian(central); !defined {
			m.gain = math.NaN()
			return
		}
	}
	for i := range h.diagonal {
		h.diagonal[i] = math.Abs(h.matrix[i*n+i])
	}
	m.gain, m.flat = 0, kernel.MaxAbs(h.matrix) <= m.it.LossNoise() && kernel.MaxAbs(h.units) > 0
	linalg.Diagonalize(h.matrix, h.vectors, n)
	for k := range n {
		pair := h.eigenpair(k)
		slope := m.slopeAlong(pair, m.it.ProjectedGrad())
		// The last bound keeps a step within the parameters' scales where the loss is linear.
		length := vector.Ratio(-slope, max(math.Abs(pair.value), m.tol.minEigenvalue*pair.uncancelled, math.Abs(slope)))
		m.gain -= slope * length / 2
		m.addEigenvector(m.newtonStep, length, pair)
		m.singular = m.singular || pair.free && math.Abs(pair.value) <= resolution*pair.uncancelled
		m.indefinite = m.indefinite || pair.value < -safetyFactor*resolution*pair.uncancelled
	}
}

// measureSpan finds how much the loss varies with the parameters that are not
// near zero. After a distant start, that is much less than the loss has fallen.
func (m *quadraticModel[T]) measureSpan() {
	it, h := m.it, &m.hessian
	m.span = math.Abs(m.fall())
	local, found := 0.0, false
	for i, unit := range h.units {
		if ratio := vector.Abs(it.X[i]) / unit; unit > 0 && ratio >= nearZeroRatio {
			local += math.Abs(h.matrix[i*len(h.units)+i]) * ratio * ratio
			found = true
		}
	}
	m.curvatureSum = local
	if found && local+math.Abs(it.Loss) > 0 {
		m.span = min(m.span, local+math.Abs(it.Loss))
	}
}

// enlargeTinyScales raises the scales of parameters that have only ever held rounding
// error, and so show no curvature at their own size. It reports whether there are any.
func (m *quadraticModel[T]) enlargeTinyScales(fallback float64) (enlarged bool) {
	h := &m.hessian
	m.measureSpan()
	undetectable := m.it.LossNoise() + m.tol.gainOfFall*m.span
	for i, unit := range h.units {
		if unit > 0 && unit < tinyScaleRatio*fallback && math.Abs(h.matrix[i*len(h.units)+i]) <= undetectable {
			m.scale[i] = T(min(unit*tinyScaleGrowth, fallback))
			m.size[i], enlarged = max(m.size[i], m.scale[i]/(1/nearZeroRatio)), true
		}
	}
	return enlarged
}

// measureHessian fills the matrix, and reports whether the objective was defined.
func (m *quadraticModel[T]) measureHessian(central bool) bool {
	n, h, units := len(m.it.X), m.hessian.matrix, m.hessian.units
	relativeStep := m.eval.Precision.ForwardStep
	if central {
		relativeStep = m.eval.Precision.CentralStep
	}
	clear(h)
	for i, size := range m.size {
		if size == 0 {
			continue
		}
		row, step := h[i*n:][:n], relativeStep*float64(size)
		width := m.addGradientDifference(row, i, step)
		if width == 0 || central {
			width += m.addGradientDifference(row, i, -step)
		}
		if width == 0 {
			return false
		}
		for j := range row {
			row[j] *= units[j] * (units[i] / width)
		}
	}
	for i := range n {
		for j := range i {
			mean := (h[i*n+j] + h[j*n+i]) / 2
			h[i*n+j], h[j*n+i] = mean, mean
		}
	}
	return num.Finite(kernel.MaxAbs(h))
}

// addGradientDifference adds to row the growth of the gradient along parameter i,
// over a step to either side. It returns the length that the bounds left of the step.
func (m *quadraticModel[T]) addGradientDifference(row []float64, i int, step float64) (width float64) {
	trial := &m.eval.Trial
	m.newtonStep[i] = T(step)
	defined := m.probe(1, m.newtonStep)
	m.newtonStep[i] = 0
	width = vector.Abs(trial.X[i] - m.it.X[i])
	if !defined || width < math.Abs(step)/minDifferenceKept {
		return 0
	}
	for j, g := range trial.Grad {
		row[j] += math.Copysign(1, step) * float64(g-m.it.Grad[j])
	}
	return width
}
