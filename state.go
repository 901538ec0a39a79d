package descent

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/descent/descent/internal/constraint"
	"github.com/descent/descent/internal/device"
	"github.com/descent/descent/internal/device/cpu"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/num"
	"github.com/descent/descent/internal/problem"
)

// State is the view of a run that observers and rules get. They must not change
// it, nor keep its slices.
type State[T Float] struct {
	X    []T
	Grad []T // of the batch, in a stochastic run

	Step        int // steps taken so far; 0 is the start
	Planned     int // steps in the plan, or 0
	Evaluations int

	Loss     float64 // at X, penalties included; of the batch, in a stochastic run
	GradNorm float64
	Gain     float64 // the fall in loss that the method still expects, or NaN
	Rate     float64 // the scheduled rate, or the last step length that a search chose

	Epoch     int     // epochs finished
	EpochEnd  bool    // whether the previous step finished an epoch
	EpochLoss float64 // the row-weighted mean loss of the last finished epoch, or NaN

	ValidationLoss float64 // NaN unless it was measured at this step
}

// runState is what all parts of a run share: its settings, its problem and its iterate.
type runState[T Float] struct {
	settings
	ctx       context.Context
	objective Objective[T]
	start     []T // the caller's

	eval          problem.Evaluator[T]
	it            problem.Iterate[T]
	gradientValid bool // the iterate's loss and gradient belong to its X
	// x and grad are the iterate's vectors as buffers. They share its memory
	// unless onDevice, and then it is current only after download.
	x, grad     device.Buffer[T]
	onDevice    bool
	differences *problem.FiniteDifferences[T] // the run's own copy, if that is the objective

	planned, horizon int // steps in the plan, and the length of schedules
	epoch            int
	epochEnd         bool
	epochLoss        float64
	validationLoss   float64

	view  State[T]
	notes []string
}

// init reads the options, and sets up the problem and its first iterate.
func (s *runState[T]) init(ctx context.Context, objective Objective[T], x0 []T, opts []Option) error {
	if objective == nil {
		return optionError("the objective is nil")
	}
	if err := s.applyOptions(opts); err != nil {
		return err
	}
	if err := s.validateProblem(x0); err != nil {
		return err
	}
	s.ctx, s.objective, s.start = ctx, objective, x0
	s.epochLoss, s.validationLoss = math.NaN(), math.NaN()

	host := problem.HostObjective[T]{Function: objective}
	host.Fallible, _ = objective.(Fallible)
	executor, _ := objective.(Parallel)
	s.eval.Init(host, len(x0), executor, s.threads)
	s.eval.Constraints = s.newConstraints(len(x0))
	if projected := s.eval.InitIterate(&s.it, x0, s.noise); projected {
		s.addNote("the start was outside the bounds, and was moved to the nearest point inside")
	}
	s.x, s.grad = cpu.View(&s.it.X), cpu.View(&s.it.Grad)
	if shared, ok := objective.(*problem.FiniteDifferences[T]); ok {
		s.differences = shared.ForRun(s.it.X, s.eval.Constraints)
		s.eval.Host.Function = s.differences
	}
	return nil
}

func (s *runState[T]) isConstrained() bool {
	return s.bounds.Lower != nil || s.bounds.Upper != nil || s.l1.Strength > 0
}

func (s *runState[T]) validateProblem(x0 []T) error {
	n := len(x0)
	if n == 0 {
		return optionError("the start has no parameters")
	}
	if !num.Finite(kernel.MaxAbs(x0)) {
		i := slices.IndexFunc(x0, func(v T) bool { return !num.Finite(v) })
		return optionError("parameter %d of the start is %v; it must be finite", i, x0[i])
	}
	for _, span := range s.weightDecay.Exempt {
		if span.Start < 0 || span.Start > span.End || span.End > n {
			return optionError("the span %d:%d lies outside the %d parameters", span.Start, span.End, n)
		}
	}
	if !s.isConstrained() {
		return nil
	}
	if s.l1.Weights != nil && len(s.l1.Weights) != n {
		return optionError("there are %d L1 weights for %d parameters", len(s.l1.Weights), n)
	}
	return s.bounds.validate(n)
}

func (s *runState[T]) newConstraints(n int) *constraint.Set[T] {
	if !s.isConstrained() {
		return nil
	}
	set := &constraint.Set[T]{}
	if s.l1.Strength > 0 {
		set.SetL1(n, s.l1.Strength, s.l1.Weights)
	}
	if s.bounds.Lower != nil || s.bounds.Upper != nil {
		set.SetBounds(n, s.bounds.interval)
	}
	return set
}

// cutSegments divides the parameters into the groups of weight decay and of the given matrices.
func (s *runState[T]) cutSegments(matrices []device.Matrix) []device.Segment {
	exempt := make([]problem.Span, len(s.weightDecay.Exempt))
	for i, span := range s.weightDecay.Exempt {
		exempt[i] = problem.Span(span)
	}
	return problem.CutSegments(len(s.start), s.weightDecay.Rate > 0, exempt, matrices)
}

// moveToDevice keeps the iterate on the objective's device, if it has one other than the host.
func (s *runState[T]) moveToDevice() error {
	resident, ok := s.objective.(device.Resident[T])
	if !ok {
		return nil
	}
	objective, vectors := resident.Device()
	if objective == nil {
		return nil
	}
	s.onDevice = true
	if err := s.eval.UseDevice(objective, vectors); err != nil {
		return err
	}
	if err := s.eval.Allocate(&s.x, &s.grad); err != nil {
		return err
	}
	return s.x.Upload(s.it.X)
}

// download makes the iterate's host vectors current.
func (s *runState[T]) download() error {
	if !s.onDevice {
		return nil
	}
	if err := s.x.Download(s.it.X); err != nil {
		return err
	}
	return s.grad.Download(s.it.Grad)
}

// evaluateIterate sets the loss, gradient and gradient norm of the iterate.
func (s *runState[T]) evaluateIterate() (err error) {
	if s.onDevice {
		s.it.Loss, err = s.eval.EvaluateBuffers(s.x, s.grad)
		if err == nil {
			s.it.GradNorm, err = s.eval.Vectors.Norm(s.grad)
		}
	} else {
		err = s.eval.EvaluateIterate(&s.it)
	}
	s.gradientValid = err == nil
	return err
}

// restoreBestIterate moves the iterate to the best point, which must exist.
func (s *runState[T]) restoreBestIterate() {
	s.eval.Vectors.Copy(s.x, s.eval.Best())
	s.it.Loss, s.gradientValid = s.eval.BestLoss, false
}

// publicState returns the state for a callback, with its losses times unit. It is valid until the next call.
func (s *runState[T]) publicState(unit float64) *State[T] {
	it, v := &s.it, &s.view
	v.X, v.Grad, v.Step, v.Planned, v.Evaluations = it.X, it.Grad, it.Step, s.planned, s.eval.Count
	v.Loss, v.GradNorm, v.Gain, v.Rate = it.Loss*unit, it.GradNorm, it.Gain*unit, it.Rate
	v.Epoch, v.EpochEnd, v.EpochLoss, v.ValidationLoss = s.epoch, s.epochEnd, s.epochLoss*unit, s.validationLoss
	return v
}

func (s *runState[T]) addNote(format string, args ...any) {
	s.notes = append(s.notes, fmt.Sprintf(format, args...))
}
