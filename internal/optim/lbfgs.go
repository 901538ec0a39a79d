package optim

import (
	"math"

	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/num"
	"github.com/descent/descent/internal/problem"
	"github.com/descent/descent/internal/slots"
)

// DefaultMemory is the number of pairs that L-BFGS stores by default.
const DefaultMemory = 10

// A Preconditioner approximates the inverse Hessian by a positive semidefinite matrix.
type Preconditioner[T Float] interface {
	Precondition(dst, v []T)
}

// LBFGS is the limited-memory quasi-Newton method (Liu and Nocedal, 1989). Under
// constraints it searches along a path that stops each parameter at its first kink.
type LBFGS[T Float] struct {
	workspace[T]
	preconditioner Preconditioner[T]
	memory         int
	blocked        *blockedRecursion[T] // nil for a small problem without constraints or preconditioner

	// The pairs of step and change in gradient, in a ring. Each block of the
	// parameters has its rows side by side, as a memory×length matrix.
	s, y      []T
	pairCount int // stored since the last reset
	newest    int
	rho       []float64 // 1/sᵢ·yᵢ, or 0 for a pair without positive curvature
	alpha     []float64

	scale        float64 // of the initial matrix, or 0 if unknown
	initialScale float64 // the one in use
	direction    []T
	slope        float64
}

// NewLBFGS returns the method, which is a [Stepper] and a [Planner]. The preconditioner, which may be nil, is its initial matrix.
func NewLBFGS[T Float](eval *problem.Evaluator[T], it *problem.Iterate[T], memory int, preconditioner Preconditioner[T]) *LBFGS[T] {
	n := eval.Space.Len()
	numbers, size := make([]float64, 2*memory), memory*max(n, quadLen)
	m := &LBFGS[T]{
		workspace: workspace[T]{eval, it}, preconditioner: preconditioner, memory: memory,
		s: make([]T, size), y: make([]T, size), rho: numbers[:memory], alpha: numbers[memory:], direction: eval.Space.New(),
	}
	if n > quadLen || eval.Constraints != nil || preconditioner != nil {
		m.blocked = newBlockedRecursion(m)
	}
	return m
}

func (m *LBFGS[T]) rowCount() int { return min(m.pairCount, m.memory) }

func (m *LBFGS[T]) oldestRow() int {
	if m.newest+1 < m.rowCount() {
		return m.newest + 1
	}
	return 0
}

// Reset implements [Planner].
func (m *LBFGS[T]) Reset() bool {
	hadPairs := m.pairCount > 0
	m.pairCount, m.scale = 0, 0
	return hadPairs
}

// Plan implements [Planner]. The gain is NaN while the scale of the Hessian is unknown.
func (m *LBFGS[T]) Plan() (gain, noiseFloor float64) {
	m.computeDirection()
	if !(m.slope < 0) && m.pairCount > 0 {
		m.Reset()
		m.computeDirection()
	}
	if m.scale == 0 && m.preconditioner == nil {
		return math.NaN(), 0
	}
	return -m.slope / 2, 0
}

func (m *LBFGS[T]) computeDirection() {
	switch {
	case m.scale > 0:
		m.initialScale = m.scale
	case m.preconditioner != nil:
		m.initialScale = 1
	default:
		m.initialScale = InitialRate(m.eval, m.it)
	}
	if m.blocked != nil {
		m.slope = m.blocked.computeDirection()
	} else {
		m.slope = m.runTwoLoopRecursion()
	}
}

// Step implements [Stepper].
func (m *LBFGS[T]) Step(damping float64) (Outcome, error) {
	end, err := m.searchLine(m.direction, m.slope)
	if end.t == 0 {
		return Outcome{}, err
	}
	m.storePair()
	if m.eval.Stochastic {
		// A whole search has shown the batch's curvature; only a part of its step is kept.
		kernel.Axpby(T(1-damping), m.it.X, T(damping), m.eval.Trial.X)
		m.eval.Constraints.Project(m.eval.Trial.X)
	}
	return Outcome{true, end.t * damping}, nil
}

// storePair stores the step from the iterate to the trial point.
func (m *LBFGS[T]) storePair() {
	m.newest++
	if m.pairCount == 0 || m.newest >= m.memory {
		m.newest = 0
	}
	m.pairCount++
	var sy, yy float64
	if m.blocked != nil {
		sy, yy = m.blocked.storePair()
	} else {
		sy, yy = m.storeQuadPair()
	}
	m.rho[m.newest] = 0
	if rho, scale := 1/sy, sy/yy; sy > 0 && scale > 0 && num.Finite(scale) && num.Finite(rho) {
		m.rho[m.newest], m.scale = rho, scale
	}
}

// Slots implements [Stepper].
func (m *LBFGS[T]) Slots(s *slots.Visitor[T]) {
	s.Vector("s", &m.s)
	s.Vector("y", &m.y)
	s.Int("pairs", &m.pairCount)
	s.Int("newest", &m.newest)
	s.Require("newest", m.newest < m.memory)
	s.Floats("rho", m.rho)
	s.Float("scale", &m.scale)
	if m.blocked != nil {
		s.Floats("sy", m.blocked.sy)
	}
}
