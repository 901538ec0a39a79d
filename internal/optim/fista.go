package optim

import (
	"math"

	"github.com/descent/descent/internal/problem"
	"github.com/descent/descent/internal/slots"
	"github.com/descent/descent/internal/vector"
)

// FISTAStabilityLimit is the [Traits.StabilityLimit] of FISTA at a fixed rate.
const FISTAStabilityLimit = 4.0 / 3

type fista[T Float] struct {
	workspace[T]
	fixedRate    float64
	rate         float64
	inertia      float64 // the t of the paper, less 1
	lastStep     []T
	extrapolated problem.Point[T]
}

// NewFISTA returns accelerated proximal gradient descent (Beck and Teboulle, 2009) with
// adaptive restarts (O'Donoghue and Candès, 2015). It backtracks if fixedRate is 0.
func NewFISTA[T Float](eval *problem.Evaluator[T], it *problem.Iterate[T], fixedRate float64) Stepper[T] {
	m := &fista[T]{workspace: workspace[T]{eval, it}, fixedRate: fixedRate, lastStep: eval.Space.NewPrefaulted()}
	m.extrapolated.X = eval.Space.New()
	return m
}

func (m *fista[T]) Step(damping float64) (Outcome, error) {
	from, err := m.extrapolate()
	if err != nil {
		return Outcome{Rate: m.it.Rate}, err
	}
	outcome, err := m.backtrack(from, damping)
	if !outcome.Accepted {
		return outcome, err
	}
	e := m.eval
	_, alignment := e.Space.DifferenceProducts(vector.Difference[T]{To: e.Trial.X, From: m.it.X}, vector.Difference[T]{To: e.Trial.X, From: from.X})
	e.Space.AxpyTo(m.lastStep, -1, m.it.X, e.Trial.X)
	if alignment < 0 || e.Stochastic {
		m.inertia = 0
	}
	return outcome, nil
}

// extrapolate returns the point that the gradient step starts from.
func (m *fista[T]) extrapolate() (*problem.Point[T], error) {
	t := m.inertia + 1
	next := (1 + math.Sqrt(1+4*t*t)) / 2
	m.inertia = next - 1
	if t <= 1 {
		return &m.it.Point, nil
	}
	m.eval.Space.AxpyTo(m.extrapolated.X, (t-1)/next, m.lastStep, m.it.X)
	m.eval.Constraints.Project(m.extrapolated.X)
	defined, err := m.eval.EvaluateCandidate(&m.extrapolated)
	if defined {
		return &m.extrapolated, nil
	}
	m.inertia = 0
	return &m.it.Point, err
}

// backtrack makes the trial point a proximal gradient step from the given one.
func (m *fista[T]) backtrack(from *problem.Point[T], damping float64) (outcome Outcome, err error) {
	const rateGrowth = 1.1
	switch {
	case m.fixedRate > 0:
		m.rate, damping = m.fixedRate, 1
	case m.rate == 0:
		m.rate = InitialRate(m.eval, m.it)
	default:
		m.rate *= rateGrowth
	}
	for range maxTrials {
		outcome.Rate = m.rate * damping
		defined, err := m.tryGradientStep(from, outcome.Rate)
		if err != nil {
			return outcome, err
		}
		if m.fixedRate > 0 || math.IsInf(m.eval.Trial.Loss, -1) || defined && m.isRateStable(from) {
			return Outcome{true, outcome.Rate}, nil
		}
		m.rate /= 2
	}
	return outcome, nil
}

// isRateStable checks the rate against the curvature along the trial step. That
// comes from gradients, which stay accurate long after losses stop differing.
func (m *fista[T]) isRateStable(from *problem.Point[T]) bool {
	trial := &m.eval.Trial
	squares, curvature := m.eval.Space.DifferenceProducts(vector.Difference[T]{To: trial.X, From: from.X}, vector.Difference[T]{To: trial.Grad, From: from.Grad})
	return m.rate*curvature <= squares && trial.Loss <= from.Loss+m.it.LossNoise()
}

func (m *fista[T]) Slots(s *slots.Visitor[T]) {
	s.Vector("move", &m.lastStep)
	s.Float("rate", &m.rate)
	s.Float("inertia", &m.inertia)
}
