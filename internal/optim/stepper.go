package optim

import (
	"github.com/descent/descent/internal/num"
	"github.com/descent/descent/internal/problem"
	"github.com/descent/descent/internal/slots"
)

// maxTrials bounds the evaluations of one step.
const maxTrials = 60

// A Stepper is a method that evaluates trial points to choose its step. It reads
// the iterate that it was made with, and never changes it.
type Stepper[T Float] interface {
	// Step looks for the next iterate. damping, at most 1, shortens a step that was sized for one batch.
	Step(damping float64) (Outcome, error)
	// Slots visits the state. With all of it zero, the method starts afresh.
	Slots(*slots.Visitor[T])
}

// An Outcome is the result of [Stepper.Step].
type Outcome struct {
	Accepted bool    // the evaluator's trial point is the next iterate
	Rate     float64 // the step length or learning rate to report
}

// A Planner is a [Stepper] that computes its step before the stopping tests, which use its estimate of the gain.
type Planner interface {
	// Plan prepares the next Step. It returns the values for the iterate's Gain and NoiseFloor.
	Plan() (gain, noiseFloor float64)
	// Reset discards the method's history, and reports whether another plan would then differ.
	Reset() bool
}

// A workspace is what every stepper is given.
type workspace[T Float] struct {
	eval *problem.Evaluator[T]
	it   *problem.Iterate[T]
}

// InitialRate is a learning rate for a method that knows no curvature yet. It moves
// the iterate by a fraction of its norm, so it suits any units.
func InitialRate[T Float](eval *problem.Evaluator[T], it *problem.Iterate[T]) float64 {
	const relativeLength = 0.1
	length := relativeLength * eval.Space.Norm(it.X)
	if length == 0 {
		length = 1
	}
	if rate := length / it.GradNorm; num.Finite(T(rate)) {
		return rate
	}
	return 1
}

// tryGradientStep evaluates one gradient step from a point, proximal under constraints, as the trial point.
func (w workspace[T]) tryGradientStep(from *problem.Point[T], rate float64) (defined bool, err error) {
	e := w.eval
	if e.Constraints != nil {
		e.Constraints.ProximalGradientStep(e.TrialX(), from.X, from.Grad, rate)
	} else {
		e.Space.AxpyTo(e.TrialX(), -rate, from.Grad, from.X)
	}
	return e.EvaluateCandidate(&e.Trial)
}
