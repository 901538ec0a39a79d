package optim

import (
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/problem"
	"github.com/descent/descent/internal/slots"
)

type steepestDescent[T Float] struct {
	workspace[T]
	direction []T
	rate      float64
}

// NewSteepestDescent returns gradient descent with a line search. Each search starts at the
// length that would have been exact for the one before (Barzilai and Borwein, 1988).
func NewSteepestDescent[T Float](eval *problem.Evaluator[T], it *problem.Iterate[T]) Stepper[T] {
	return &steepestDescent[T]{workspace: workspace[T]{eval, it}, direction: eval.Space.New()}
}

func (m *steepestDescent[T]) Step(float64) (Outcome, error) {
	if m.rate == 0 {
		m.rate = InitialRate(m.eval, m.it)
	}
	kernel.ScaleTo(m.direction, T(-m.rate), m.it.ProjectedGrad())
	slope := -m.rate * m.it.GradNorm * m.it.GradNorm
	end, err := m.searchLine(m.direction, slope)
	if end.t == 0 {
		return Outcome{Rate: m.it.Rate}, err
	}
	m.rate *= end.t
	outcome := Outcome{true, m.rate}
	if end.slope > slope {
		m.rate *= slope / (slope - end.slope)
	}
	return outcome, nil
}

func (m *steepestDescent[T]) Slots(s *slots.Visitor[T]) { s.Float("length", &m.rate) }
