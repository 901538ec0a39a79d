package problem

import (
	"fmt"
	"math"
	"slices"

	"github.com/descent/descent/internal/constraint"
	"github.com/descent/descent/internal/device"
	"github.com/descent/descent/internal/device/cpu"
	"github.com/descent/descent/internal/num"
	"github.com/descent/descent/internal/slots"
	"github.com/descent/descent/internal/termination"
	"github.com/descent/descent/internal/vector"
)

// A HostObjective is a function of host slices.
type HostObjective[T Float] struct {
	Function interface{ Evaluate(x, grad []T) float64 }
	Fallible interface{ Err() error } // nil if an evaluation cannot fail
}

// Evaluate returns the loss at x and overwrites grad with its gradient.
func (h *HostObjective[T]) Evaluate(x, grad []T) (float64, error) {
	loss := h.Function.Evaluate(x, grad)
	if h.Fallible == nil {
		return loss, nil
	}
	return h.CheckLoss(loss)
}

// CheckLoss returns the loss that the objective has just given, or the error that it reports.
func (h *HostObjective[T]) CheckLoss(loss float64) (float64, error) {
	if h.Fallible != nil && h.Fallible.Err() != nil {
		return math.NaN(), fmt.Errorf("evaluating the objective: %w", h.Fallible.Err())
	}
	return loss, nil
}

// EvaluateBuffers implements [device.Objective] for the CPU.
func (h *HostObjective[T]) EvaluateBuffers(x, grad device.Buffer[T]) (float64, error) {
	return h.Evaluate(cpu.Data(x), cpu.Data(grad))
}

// An Evaluator evaluates an objective with its penalties, within a budget. An error from it is a
// [*termination.Stop] if the budget is spent, and otherwise a failure of the objective or device.
type Evaluator[T Float] struct {
	Space       vector.Space[T]
	Vectors     device.Vectors[T]
	Precision   *Precision
	Host        HostObjective[T]
	OnBuffers   device.Objective[T] // if not nil, it takes the place of Host
	Decay       *WeightDecay[T]     // nil unless weight decay is part of the objective
	Constraints *constraint.Set[T]  // nil without bounds or L1
	Stochastic  bool                // losses are those of batches, and cannot be compared

	Count    int // calls to the objective so far
	Limit    int // on Count
	Cost     int // calls that one evaluation makes
	Reserved int // calls that must remain within the limit after it
	// Deadline, if not nil, may end the run before any evaluation of a trial point.
	Deadline interface{ CheckDeadline() error }

	Trial    Point[T] // scratch space, and the next iterate once a step has succeeded
	BestLoss float64

	best                  device.Buffer[T]
	hasBest               bool
	hostBest              []T
	stagingX, stagingGrad device.Buffer[T] // nil on the CPU
}

// Init prepares to evaluate a function of n parameters on the CPU, without a budget.
func (e *Evaluator[T]) Init(objective HostObjective[T], n int, executor vector.Executor, threads int) {
	e.Space.Init(n, executor, threads)
	e.Host, e.Vectors, e.Precision = objective, cpu.Vectors[T]{Space: &e.Space}, PrecisionOf[T]()
	e.Limit, e.Cost, e.BestLoss = math.MaxInt, 1, math.Inf(1)
}

// InitIterate starts an iterate at the point nearest x0 within the bounds, and reports
// whether that differs from x0. noise is the relative rounding error of the loss, or 0.
func (e *Evaluator[T]) InitIterate(it *Iterate[T], x0 []T, noise float64) (projected bool) {
	it.X, it.Grad = slices.Clone(x0), e.Space.New()
	it.Loss, it.GradNorm, it.Gain = math.NaN(), math.NaN(), math.NaN()
	it.RelativeNoise = max(noise, e.Precision.Noise)
	if e.Constraints != nil {
		it.Subgradient = e.Constraints.NewSubgradient(len(x0))
	}
	return e.Constraints.Project(it.X)
}

// UseDevice moves evaluation to a back end with memory of its own. It takes no constraints.
func (e *Evaluator[T]) UseDevice(objective device.Objective[T], vectors device.Vectors[T]) error {
	e.OnBuffers, e.Vectors = objective, vectors
	return e.Allocate(&e.best, &e.stagingX, &e.stagingGrad)
}

// Allocate gives each of the variables a buffer of zeros.
func (e *Evaluator[T]) Allocate(buffers ...*device.Buffer[T]) error {
	for _, buffer := range buffers {
		allocated, err := e.Vectors.Allocate()
		if err != nil {
			return err
		}
		*buffer = allocated
	}
	return nil
}

// CheckBudget returns an error if one more evaluation would exceed the limit.
func (e *Evaluator[T]) CheckBudget() error {
	if e.Count+e.Cost+e.Reserved > e.Limit {
		return e.limitReached()
	}
	return nil
}

func (e *Evaluator[T]) limitReached() error {
	return termination.Stopf(termination.EvaluationLimit, "the limit of %s was reached; raise it", num.FormatCount(e.Limit, "evaluation"))
}

// EvaluateBuffers implements [device.Objective], for the smooth part of the objective.
func (e *Evaluator[T]) EvaluateBuffers(x, grad device.Buffer[T]) (float64, error) {
	if err := e.CheckBudget(); err != nil {
		return math.NaN(), err
	}
	e.Count += e.Cost
	objective := e.OnBuffers
	if objective == nil {
		objective = &e.Host
	}
	loss, err := objective.EvaluateBuffers(x, grad)
	if err != nil || e.Decay == nil {
		return loss, err
	}
	penalty, err := e.Decay.Add(1, x, grad)
	return loss + penalty, err
}

// Evaluate sets the loss and gradient of a point. It reports whether the point is singular:
// on a bound, with a finite loss and an infinite slope inwards.
func (e *Evaluator[T]) Evaluate(p *Point[T]) (singular bool, err error) {
	if err := e.CheckBudget(); err != nil {
		return false, err
	}
	p.GradSquares = 0
	switch {
	case e.OnBuffers == nil && e.Decay == nil:
		e.Count++
		p.Loss, err = e.Host.Evaluate(p.X, p.Grad)
	case e.stagingX == nil:
		p.Loss, err = e.EvaluateBuffers(cpu.View(&p.X), cpu.View(&p.Grad))
	default:
		p.Loss, err = e.evaluateOnDevice(p)
	}
	if err != nil || e.Constraints == nil {
		return false, err
	}
	p.Loss += e.Constraints.Penalty(p.X)
	singular = e.Constraints.LimitSingularities(p.X, p.Grad)
	return singular && num.Finite(p.Loss), nil
}

func (e *Evaluator[T]) evaluateOnDevice(p *Point[T]) (float64, error) {
	if err := e.stagingX.Upload(p.X); err != nil {
		return math.NaN(), err
	}
	loss, err := e.EvaluateBuffers(e.stagingX, e.stagingGrad)
	if err != nil {
		return loss, err
	}
	return loss, e.stagingGrad.Download(p.Grad)
}

// EvaluateIterate evaluates the iterate, after moving it off any bound where it is singular.
func (e *Evaluator[T]) EvaluateIterate(it *Iterate[T]) error {
	singular, err := e.Evaluate(&it.Point)
	if singular {
		e.Constraints.LeaveSingularities(it.X, it.Grad, e.hostBest)
		_, err = e.Evaluate(&it.Point)
	}
	e.UpdateGradNorm(it)
	return err
}

// UpdateGradNorm computes the projected gradient of an evaluated iterate, and its norm.
func (e *Evaluator[T]) UpdateGradNorm(it *Iterate[T]) {
	switch {
	case it.Subgradient != nil:
		it.Subgradient.Compute(it.X, it.Grad)
		it.GradNorm = e.Space.Norm(it.Subgradient.Values)
	case it.GradSquares > 0:
		it.GradNorm = vector.NormFromSquares(it.Grad, it.GradSquares)
	default:
		it.GradNorm = e.Space.Norm(it.Grad)
	}
}

// EvaluateCandidate evaluates a point other than the iterate, and reports whether
// the objective is defined there. A singular point gets the loss NaN.
func (e *Evaluator[T]) EvaluateCandidate(p *Point[T]) (defined bool, err error) {
	if e.Deadline != nil {
		err = e.Deadline.CheckDeadline()
	}
	var singular bool
	if err == nil {
		e.Space.Ensure(&p.Grad)
		singular, err = e.Evaluate(p)
	}
	if singular || err != nil {
		p.Loss = math.NaN()
	}
	return num.Finite(p.Loss), err
}

// TrialX returns the parameters of the trial point, for the caller to overwrite.
func (e *Evaluator[T]) TrialX() []T { return e.Space.Ensure(&e.Trial.X) }

// EvaluateAlong evaluates x + t·direction, projected onto the bounds, as the trial point.
func (e *Evaluator[T]) EvaluateAlong(x []T, t float64, direction []T) (defined bool, err error) {
	e.Space.AxpyTo(e.TrialX(), t, direction, x)
	e.Constraints.Project(e.Trial.X)
	return e.EvaluateCandidate(&e.Trial)
}

// AcceptTrial exchanges the iterate's point and the trial point.
func (e *Evaluator[T]) AcceptTrial(it *Iterate[T]) {
	if e.Trial.Loss > it.Loss && !e.Stochastic {
		e.KeepIfBest(cpu.View(&it.X), it.Loss)
	}
	it.Point, e.Trial = e.Trial, it.Point
}

// RejectTrial records that the run will not move to the trial point, which may still be the best.
func (e *Evaluator[T]) RejectTrial(it *Iterate[T]) {
	if e.Trial.Loss < it.Loss && !e.Stochastic {
		e.KeepIfBest(cpu.View(&e.Trial.X), e.Trial.Loss)
	}
}

// KeepIfBest stores x as the best point if its loss is the lowest so far.
func (e *Evaluator[T]) KeepIfBest(x device.Buffer[T], loss float64) {
	if loss < e.BestLoss && num.Finite(loss) {
		e.StoreBest(x)
		e.BestLoss = loss
	}
}

// StoreBest stores x as the best point, and leaves BestLoss unchanged.
func (e *Evaluator[T]) StoreBest(x device.Buffer[T]) {
	e.ensureBest()
	e.Vectors.Copy(e.best, x)
}

func (e *Evaluator[T]) ensureBest() {
	if e.best == nil {
		e.hostBest = e.Space.New()
		e.best = cpu.View(&e.hostBest)
	}
	e.hasBest = true
}

// Best returns the best point, or nil if none has been stored.
func (e *Evaluator[T]) Best() device.Buffer[T] {
	if !e.hasBest {
		return nil
	}
	return e.best
}

// Slots visits the best point.
func (e *Evaluator[T]) Slots(s *slots.Visitor[T]) {
	const name = "best"
	if s.Action == slots.Load && len(s.Vectors[s.Prefix+name]) > 0 {
		e.ensureBest()
	}
	if e.hasBest {
		s.Buffer(name, e.Vectors, e.best)
	}
	s.Float("best_loss", &e.BestLoss)
}
