package optim

import (
	"math"

	"github.com/descent/descent/internal/problem"
	"github.com/descent/descent/internal/slots"
)

type adaptiveGD[T Float] struct {
	workspace[T]
	rate     float64 // of the next step
	lastRate float64 // of the step before, or 0
}

// NewAdaptiveGD returns gradient descent at a rate that follows the local curvature (Malitsky and Mishchenko, 2020).
func NewAdaptiveGD[T Float](eval *problem.Evaluator[T], it *problem.Iterate[T]) Stepper[T] {
	return &adaptiveGD[T]{workspace: workspace[T]{eval, it}}
}

// Step shortens its step only until the objective is defined there.
func (m *adaptiveGD[T]) Step(damping float64) (outcome Outcome, err error) {
	const firstStepDivisor, backtrackDivisor = 100, 4
	if m.rate == 0 {
		m.rate = InitialRate(m.eval, m.it) / firstStepDivisor
	}
	for range maxTrials {
		outcome.Rate = m.rate * damping
		defined, err := m.tryGradientStep(&m.it.Point, outcome.Rate)
		if err != nil {
			return outcome, err
		}
		if defined || math.IsInf(m.eval.Trial.Loss, -1) {
			m.adaptRate(outcome.Rate)
			return Outcome{true, outcome.Rate}, nil
		}
		m.rate /= backtrackDivisor
	}
	return outcome, nil
}

func (m *adaptiveGD[T]) adaptRate(appliedRate float64) {
	const firstGrowth = 1e4 // the first step only measures the curvature
	e, growth := m.eval, firstGrowth
	if m.lastRate > 0 {
		growth = math.Sqrt(1 + m.rate/m.lastRate)
	}
	next := growth * m.rate
	if gradChange := e.Space.Distance(e.Trial.Grad, m.it.Grad); gradChange > 0 {
		distance := appliedRate * m.it.GradNorm
		if e.Constraints != nil {
			distance = e.Space.Distance(e.Trial.X, m.it.X)
		}
		next = min(next, distance/(2*gradChange))
	}
	m.lastRate, m.rate = m.rate, next
}

func (m *adaptiveGD[T]) Slots(s *slots.Visitor[T]) {
	s.Float("rate", &m.rate)
	s.Float("last_rate", &m.lastRate)
}
