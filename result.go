package descent

import (
	"errors"
	"fmt"

	"github.com/descent/descent/internal/advice"
	"github.com/descent/descent/internal/termination"
)

var (
	// ErrNotConverged matches the error of a run that ended in any status but
	// [Converged], [Completed] or [Failed]. Its [Result] is still filled in.
	ErrNotConverged = errors.New("not converged")
	// ErrOption matches the error for options that are out of range or do not
	// fit each other or the objective.
	ErrOption = advice.ErrOption
)

func optionError(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrOption, fmt.Sprintf(format, args...))
}

// Status says how a run ended.
type Status int

// The ways in which a run can end.
const (
	Running     Status = iota // it has not
	Converged                 // the stopping test passed
	Completed                 // the planned steps are done, or validation stopped improving
	OutOfSteps                // the budget of steps or evaluations is spent
	OutOfTime                 // the budget of time is spent
	Stalled                   // there is no progress, at a point not shown to be a minimum
	Diverged                  // the loss exploded or is not a number
	Unbounded                 // the loss keeps falling as the parameters grow
	Interrupted               // the context ended
	Failed                    // the objective, a hook or a checkpoint returned an error
)

var statusNames = [...]string{
	"running", "converged", "completed", "max_steps", "max_time", "stalled", "diverged", "unbounded", "interrupted", "failed",
}

func (s Status) String() string {
	if s < 0 || int(s) >= len(statusNames) {
		return fmt.Sprintf("Status(%d)", int(s))
	}
	return statusNames[s]
}

// MarshalText returns the name of the status.
func (s Status) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// OK reports whether the status is [Converged] or [Completed].
func (s Status) OK() bool { return s == Converged || s == Completed }

// A Result is the outcome of a run.
type Result[T Float] struct {
	// X is the last point, unless [Validation] or averaging chose another. A
	// run that diverged, and a line search that did not succeed, give the best
	// point seen; of a long vector, perhaps one from a few steps before it.
	X []T
	// Loss is the whole objective at X, penalties included. A stochastic run
	// that is interrupted or has [SkipFinalLoss] gives its recent mean loss.
	Loss float64
	// GradNorm is the norm of the gradient at X, projected under [Bounds] and
	// proximal under [L1]. It is NaN if it was not computed.
	GradNorm float64

	Status Status
	Reason string // the measured value and its threshold, or the cause and what to change

	Steps       int
	Evaluations int

	ValidationLoss float64 // at X; NaN without Validation
	BestStep       int     // the step at which ValidationLoss was measured

	Notes []string // what the run did of its own accord, such as lowering the learning rate

	cause termination.Cause
}

// causeStatuses holds the status of each cause for which a run can end.
var causeStatuses = [...]Status{
	termination.Minimum:  Converged,
	termination.PlanDone: Completed, termination.EarlyStopping: Completed,
	termination.StepLimit: OutOfSteps, termination.EvaluationLimit: OutOfSteps,
	termination.TimeLimit: OutOfTime, termination.Interrupt: Interrupted,
	termination.UnboundedBelow: Unbounded, termination.InfimumAtInfinity: Unbounded,
	termination.UndefinedStart: Diverged, termination.Divergence: Diverged,
	termination.WrongGradient: Stalled, termination.RateTooLarge: Stalled, termination.RateTooSmall: Stalled,
	termination.NoisyObjective: Stalled, termination.SaddlePoint: Stalled, termination.Plateau: Stalled,
	termination.FlatStart: Stalled, termination.RankDeficient: Stalled, termination.InsufficientPrecision: Stalled,
	termination.UnreachableRule: Stalled, termination.NoProgress: Stalled,
}

// setEnding sets the status and reason from what ended the loop. It returns that if it was a failure.
func (r *Result[T]) setEnding(err error) (failure error) {
	if stop, ok := errors.AsType[*termination.Stop](err); ok {
		r.Status, r.Reason, r.cause = causeStatuses[stop.Cause], stop.Reason, stop.Cause
	} else if stop, ok := errors.AsType[*ruleStop](err); ok {
		r.Status, r.Reason = stop.status, stop.reason
	} else {
		r.Status, failure = Failed, err
	}
	return failure
}

// isFailure reports whether err is an error other than an ordinary ending.
func isFailure(err error) bool {
	_, isStop := errors.AsType[*termination.Stop](err)
	return err != nil && !isStop
}

// A ruleStop is the ending that a [Rule] chose.
type ruleStop struct {
	status Status
	reason string
}

func (s *ruleStop) Error() string { return s.reason }

type notConvergedError struct {
	status Status
	reason string
	cause  error
}

func (e *notConvergedError) Error() string        { return e.status.String() + ": " + e.reason }
func (e *notConvergedError) Is(target error) bool { return target == ErrNotConverged }
func (e *notConvergedError) Unwrap() error        { return e.cause }
