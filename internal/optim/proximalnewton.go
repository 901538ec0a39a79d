package optim

import (
	"github.com/descent/descent/internal/problem"
	"github.com/descent/descent/internal/slots"
	"github.com/descent/descent/internal/vector"
)

// A ProximalModel minimises a quadratic model together with the constraints.
type ProximalModel[T Float] interface {
	// ProximalStep overwrites dst with the step from x to the model's minimum.
	ProximalStep(dst, x, grad []T)
}

type proximalNewton[T Float] struct {
	workspace[T]
	model     ProximalModel[T]
	direction []T
	gain      float64
}

// NewProximalNewton returns the method that backtracks along the model's step. It is a [Planner], and needs constraints.
func NewProximalNewton[T Float](eval *problem.Evaluator[T], it *problem.Iterate[T], model ProximalModel[T]) Stepper[T] {
	return &proximalNewton[T]{workspace: workspace[T]{eval, it}, model: model, direction: eval.Space.New()}
}

func (m *proximalNewton[T]) Reset() bool             { return false }
func (m *proximalNewton[T]) Slots(*slots.Visitor[T]) {}

func (m *proximalNewton[T]) Plan() (gain, noiseFloor float64) {
	m.model.ProximalStep(m.direction, m.it.X, m.it.Grad)
	m.gain = max(0, -m.estimateChange(1, m.it.Grad)/2)
	return m.gain, 0
}

// estimateChange estimates the change in loss over t times the step, from the gradients
// at its ends. Summing by parameter lets the penalty cancel before it rounds.
func (m *proximalNewton[T]) estimateChange(t float64, endGrad []T) (sum float64) {
	for i, x := range m.it.X {
		step := t * float64(m.direction[i])
		absChange := step
		switch end := float64(x) + step; {
		case x <= 0 && end <= 0:
			absChange = -step
		case x < 0 || end < 0:
			absChange = vector.Abs(end) - vector.Abs(x)
		}
		sum += step*(float64(m.it.Grad[i])+float64(endGrad[i]))/2 + float64(m.eval.Constraints.Weight(i))*absChange
	}
	return sum
}

func (m *proximalNewton[T]) Step(float64) (Outcome, error) {
	const minLength = 1e-9
	for t := 1.0; t > minLength && m.gain > 0; t /= 2 {
		defined, err := m.eval.EvaluateAlong(m.it.X, t, m.direction)
		if err != nil {
			return Outcome{Rate: m.it.Rate}, err
		}
		if !defined {
			continue
		}
		if change, _ := m.lossChange(m.estimateChange(t, m.eval.Trial.Grad)); change <= -2*armijoConstant*t*m.gain {
			return Outcome{true, t}, nil
		}
		m.eval.RejectTrial(m.it)
	}
	return Outcome{Rate: m.it.Rate}, nil
}
