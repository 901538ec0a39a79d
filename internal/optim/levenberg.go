package optim

import (
	"math"

	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/problem"
	"github.com/descent/descent/internal/slots"
	"github.com/descent/descent/internal/splitmix"
	"github.com/descent/descent/internal/vector"
)

const (
	// Ratios of the actual to the predicted fall in loss, which resize the trust region.
	goodAgreement, fairAgreement, poorAgreement = 0.75, 0.25, -1

	maxUnresolvedSteps = 3      // whose change in loss is within rounding error
	minColumnNorm      = 1e-160 // below which its square underflows
	noiseDivisor       = 20     // of the precision's noise, for one term of a residual
	significantNoise   = 100    // times the noise floor, for a change in loss that is not rounding
)

// A Linearizer returns the loss at x, and sets a and b so that aᵀa = JᵀJ and aᵀb = Jᵀr.
type Linearizer[T Float] interface {
	Linearize(x []T, a, b []float64) float64
}

// LevenbergMarquardt takes Gauss-Newton steps within a trust region that is scaled by the columns of
// the Jacobian (Moré, 1978). It is a [Stepper] and a [Planner], and must be the evaluator's function.
type LevenbergMarquardt[T Float] struct {
	workspace[T]
	objective Linearizer[T]

	lastA, lastB []float64 // of the last evaluation
	a            []float64 // of the iterate
	scale        []float64 // the largest norm that each column has had
	radius       float64
	termSize     float64 // the magnitude of the terms that cancel in the residuals

	model   gaussNewton
	maxRank int
	step    []T
}

// NewLevenbergMarquardt returns the method.
func NewLevenbergMarquardt[T Float](eval *problem.Evaluator[T], it *problem.Iterate[T], objective Linearizer[T]) *LevenbergMarquardt[T] {
	n := eval.Space.Len()
	numbers := make([]float64, 2*n*n+2*n)
	return &LevenbergMarquardt[T]{
		workspace: workspace[T]{eval, it}, objective: objective, step: eval.Space.New(), model: newGaussNewton(n),
		lastA: vector.Take(&numbers, n*n), a: vector.Take(&numbers, n*n), lastB: vector.Take(&numbers, n), scale: vector.Take(&numbers, n),
	}
}

// Evaluate returns the loss at x, overwrites grad with aᵀb, and keeps the linearization.
func (m *LevenbergMarquardt[T]) Evaluate(x, grad []T) float64 {
	loss := m.objective.Linearize(x, m.lastA, m.lastB)
	for j := range grad {
		var sum float64
		for i, v := range m.lastB {
			sum += m.lastA[i*len(grad)+j] * v
		}
		grad[j] = T(sum)
	}
	return loss
}

// Reset implements [Planner].
func (m *LevenbergMarquardt[T]) Reset() bool {
	m.radius = 0
	return false
}

// Plan implements [Planner]. The last evaluation must have been that of the iterate.
func (m *LevenbergMarquardt[T]) Plan() (gain, noiseFloor float64) {
	n := len(m.scale)
	copy(m.a, m.lastA)
	m.termSize = 0
	for j := range n {
		column := m.model.column(j)
		for i := range column {
			column[i] = m.a[i*n+j]
		}
		norm := vector.NormFromSquares(column, kernel.Dot(column, column))
		if norm < minColumnNorm {
			norm = 0
		}
		m.scale[j] = max(m.scale[j], norm)
		m.termSize += norm * vector.Abs(m.it.X[j])
		m.model.active[j] = m.it.IsActive(j)
		if m.model.active[j] || norm == 0 {
			clear(column)
		} else {
			kernel.Scale(1/m.scale[j], column)
		}
	}
	m.model.factorize(m.lastB)
	m.maxRank = max(m.maxRank, m.model.rank)
	return m.model.gain, m.eval.Precision.Noise / noiseDivisor * m.termSize * math.Sqrt(math.Abs(m.it.Loss))
}

// Step implements [Stepper].
func (m *LevenbergMarquardt[T]) Step(float64) (Outcome, error) {
	if m.radius == 0 {
		m.radius = m.initialRadius()
	}
	for trial, unresolvedCount := 0, 0; trial < maxTrials && unresolvedCount < maxUnresolvedSteps; trial++ {
		length := m.model.solveWithin(m.radius)
		m.unscale(m.step, m.model.step)
		agreement, unresolved, err := m.tryStep()
		switch {
		case err != nil:
			return Outcome{Rate: m.it.Rate}, err
		case agreement > goodAgreement:
			m.radius = max(m.radius, 2*length)
		case agreement > fairAgreement:
		case agreement > poorAgreement:
			m.radius = length / 2
		default:
			m.radius = length / 4
		}
		if agreement > armijoConstant {
			return Outcome{true, length / m.model.undampedLength}, nil
		}
		m.eval.RejectTrial(m.it)
		if unresolved {
			unresolvedCount++
		}
	}
	return Outcome{Rate: m.it.Rate}, nil
}

func (m *LevenbergMarquardt[T]) initialRadius() float64 {
	var norm float64
	for j, x := range m.it.X {
		norm = math.Hypot(norm, m.scale[j]*float64(x))
	}
	if norm == 0 {
		return m.model.undampedLength
	}
	return norm
}

func (m *LevenbergMarquardt[T]) unscale(dst []T, step []float64) {
	for j, v := range step {
		dst[j] = T(vector.Ratio(v, m.scale[j]))
	}
}

// tryStep evaluates the step, and returns its fall in loss over the predicted one.
func (m *LevenbergMarquardt[T]) tryStep() (agreement float64, unresolved bool, err error) {
	defined, err := m.eval.EvaluateAlong(m.it.X, 1, m.step)
	if !defined || m.mayHaveCrossedPole() {
		return math.NaN(), false, err
	}
	kernel.Sub(m.step, m.eval.Trial.X, m.it.X) // after projection
	slope := kernel.Dot(m.it.Grad, m.step)
	predicted := slope + m.squaredResidualChange(m.step)/2
	change, unresolved := m.lossChange((slope + kernel.Dot(m.eval.Trial.Grad, m.step)) / 2)
	if !(predicted < 0) {
		return math.NaN(), unresolved, nil
	}
	return change / predicted, unresolved, nil
}

// mayHaveCrossedPole reports whether a parameter has changed sign on the way to the trial point, and has a much
// larger Jacobian column there, as the b of t/(b + t) would. A lower loss is then a coincidence.
func (m *LevenbergMarquardt[T]) mayHaveCrossedPole() bool {
	n := len(m.scale)
	for j, x := range m.it.X {
		if x*m.eval.Trial.X[j] >= 0 {
			continue
		}
		var before, after float64
		for i := j; i < n*n; i += n {
			before, after = before+m.a[i]*m.a[i], after+m.lastA[i]*m.lastA[i]
		}
		if after > 2*before {
			return true
		}
	}
	return false
}

// squaredResidualChange is ‖J·step‖².
func (m *LevenbergMarquardt[T]) squaredResidualChange(step []T) (squares float64) {
	for i := range step {
		var change float64
		for j, d := range step {
			change += m.a[i*len(step)+j] * float64(d)
		}
		squares += change * change
	}
	return squares
}

// NewtonStep sets dst to the Gauss-Newton step, and reports whether the Jacobian has full rank.
func (m *LevenbergMarquardt[T]) NewtonStep(dst []T) bool {
	m.model.solve(0)
	m.unscale(dst, m.model.step)
	return !m.model.rankDeficient
}

// MatchesCurvature reports whether the gradient at a nearby point is about what the Gauss-Newton model
// expects. That model is convex everywhere, even at a saddle point that a symmetric start leads to.
func (m *LevenbergMarquardt[T]) MatchesCurvature() (bool, error) {
	const lossFactor, tolerance, draw = 10, 0.5, 3
	it := m.it
	// Each direction gets a length that raises the loss by about the same, a millionth.
	length := math.Sqrt(math.Sqrt(it.RelativeNoise) * lossFactor * math.Abs(it.Loss))
	if length*length <= significantNoise*it.NoiseFloor {
		return true, nil // without residuals the model is exact
	}
	random := splitmix.New(0, splitmix.ProbeStream, draw)
	lengths, change := make([]float64, len(it.X)), make([]float64, len(it.X))
	for k := range lengths {
		lengths[k] = random.Signed() * length
	}
	m.model.unwhiten(change, lengths)
	m.unscale(m.step, change)
	defined, err := m.eval.EvaluateAlong(it.X, 1, m.step)
	if !defined {
		return false, err
	}
	clear(change)
	for j, scale := range m.scale {
		if !m.model.active[j] {
			change[j] = float64(m.eval.Trial.Grad[j]-it.Grad[j]) / scale
		}
	}
	for k, measured := range m.model.whiten(change) {
		if !(math.Abs(measured-lengths[k]) <= tolerance*math.Abs(lengths[k])) {
			return false, nil
		}
	}
	return true, nil
}

// ExpectsGain reports whether the Gauss-Newton model predicts a significant fall in loss.
func (m *LevenbergMarquardt[T]) ExpectsGain() bool {
	return m.model.gain > math.Sqrt(m.it.RelativeNoise)*math.Abs(m.it.Loss)+significantNoise*m.it.NoiseFloor
}

// LostRank reports whether the Jacobian has a lower rank than it once had, and not through a bound,
// while the loss exceeds negligibleLoss. A model that is redundant everywhere loses no rank.
func (m *LevenbergMarquardt[T]) LostRank(start []T, negligibleLoss float64) bool {
	const minGrowth = 1e6
	it := m.it
	for i := range it.X {
		if it.IsActive(i) {
			return false
		}
	}
	// Terms that are far larger than their sum would make any loss pass for rounding error.
	cancels := kernel.MaxAbs(it.X) > minGrowth*kernel.MaxAbs(start) &&
		m.termSize*math.Sqrt(it.RelativeNoise) > math.Sqrt(m.squaredResidualChange(it.X))
	return m.model.rank < m.maxRank && (it.Loss > significantNoise*it.NoiseFloor+negligibleLoss || cancels)
}

// Slots implements [Stepper].
func (m *LevenbergMarquardt[T]) Slots(s *slots.Visitor[T]) {
	s.Floats("scale", m.scale)
	s.Int("top_rank", &m.maxRank)
	s.Float("radius", &m.radius)
}
