package descent

import (
	"cmp"
	"math"
	"sync/atomic"
	"time"

	"github.com/descent/descent/internal/deadline"
	"github.com/descent/descent/internal/num"
	"github.com/descent/descent/internal/termination"
)

// A run is one minimisation in progress. Its parts end it by returning an error:
// a [*termination.Stop] or a [*ruleStop] for an ordinary ending, and any other for a failure.
type run[T Float] struct {
	runState[T]
	active     activeMethod[T]
	sampler    *sampler[T]   // nil unless the run is stochastic
	average    *average[T]   // may be nil
	validator  *validator[T] // may be nil
	callbacks  callbacks[T]
	monitor    divergenceMonitor[T]
	terminator terminator[T]

	timeLimit, checkpointTimer flagTimer
}

// A flagTimer sets a flag that the loop can poll without reading the clock.
type flagTimer struct {
	timer *time.Timer
	fired atomic.Bool
}

func (t *flagTimer) fire() { t.fired.Store(true) }

func (t *flagTimer) stop() {
	if t.timer != nil {
		t.timer.Stop()
	}
}

// A transition is how the run gets from one iterate to the next.
type transition int

const (
	takeStep       transition = iota
	acceptTrial               // the optimality test has found a better point
	acceptAndReset            // and the method's history does not apply there
	repeatStep                // a recovery has moved the iterate, which must be evaluated again
)

// loop runs steps until something ends the run, and returns that.
func (r *run[T]) loop() error {
	r.startTimers()
	if r.ctx.Err() != nil && r.it.Step == 0 {
		return r.stopAtLimit(Interrupted)
	}
	for firstStep := r.it.Step; ; {
		limit := r.reachedLimit()
		// A snapshot holds the state before anything has looked at this step.
		if r.callbacks.checkpoint.Save != nil && r.it.Step > firstStep {
			if err := r.saveIfDue(limit); err != nil {
				return err
			}
		}
		next, err := r.inspectIterate(limit)
		if err == nil && next != repeatStep {
			err = r.advance(next)
		}
		if err != nil {
			return err
		}
	}
}

// inspectIterate evaluates the iterate, shows it to the observers and applies the stopping tests.
func (r *run[T]) inspectIterate(limit Status) (transition, error) {
	r.validationLoss = math.NaN()
	if r.sampler != nil {
		if err := r.beginBatch(limit); err != nil {
			return 0, err
		}
	}
	if err := r.updateLoss(); err != nil {
		return 0, err
	}
	stable, err := r.monitor.recordLoss()
	if err != nil {
		return 0, err
	}
	if !stable {
		return repeatStep, r.handleInstability()
	}
	err = r.active.prepareStep(&r.terminator.tester)
	if r.sampler != nil {
		r.sampler.recordLoss()
	} else {
		r.epoch, r.epochEnd, r.epochLoss = r.it.Step, r.it.Step > 0, r.it.Loss
		if r.validator != nil && err == nil {
			err = r.validator.validate(limit)
		}
	}
	if r.callbacks.runsEachStep {
		err = r.callbacks.runForStep(err)
	}
	if err != nil || r.sampler != nil {
		return takeStep, err
	}
	next := takeStep
	if limit != Interrupted {
		next, err = r.terminator.checkTermination()
	}
	if err == nil && limit != Running {
		err = r.stopAtLimit(limit)
	}
	return next, err
}

func (r *run[T]) updateLoss() error {
	switch {
	case r.active.sweeper != nil:
		return r.active.runSweep()
	case !r.gradientValid:
		return r.evaluateIterate()
	}
	r.eval.UpdateGradNorm(&r.it)
	return nil
}

// handleInstability recovers from a loss that is undefined or has exploded, or else ends the run.
func (r *run[T]) handleInstability() error {
	atStart := r.monitor.isAtStart() && r.active.sweeper == nil
	if !atStart && r.monitor.mayRecover() {
		r.monitor.recoverFromBest()
		return nil
	}
	if err := r.callbacks.notifyObservers(); err != nil {
		return err
	}
	switch {
	case !atStart:
		return r.terminator.explainDivergence()
	case num.Finite(r.it.Loss):
		return termination.Stopf(termination.UndefinedStart, "the gradient is not finite at the start; start where the objective is smooth")
	}
	return termination.Stopf(termination.UndefinedStart, "the objective is %v at the start; start where it is defined", r.it.Loss)
}

// beginBatch closes an epoch, validates, and ends a stochastic run if it is due to. Then it selects the step's batches.
func (r *run[T]) beginBatch(limit Status) error {
	r.sampler.updateEpoch()
	r.gradientValid = false
	if r.validator != nil {
		if err := r.validator.validate(limit); err != nil {
			return err
		}
	}
	if r.epochEnd && len(r.callbacks.rules) > 0 && limit != Interrupted {
		if err := r.checkRulesOnAllRows(); err != nil {
			return err
		}
	}
	if limit != Running {
		return r.stopAtLimit(limit)
	}
	r.sampler.selectBatches()
	return nil
}

// checkRulesOnAllRows shows the rules the whole objective, since a low loss on one batch proves nothing.
func (r *run[T]) checkRulesOnAllRows() error {
	r.it.Loss = r.epochLoss
	if !r.skipFinalLoss {
		r.sampler.selectAllRows()
		err := r.evaluateIterate()
		r.gradientValid = false
		if err != nil {
			return err
		}
	}
	return r.callbacks.checkRules(r.callbacks.rules)
}

// advance moves to the next iterate.
func (r *run[T]) advance(next transition) error {
	if r.sampler == nil {
		if err := r.eval.CheckBudget(); err != nil {
			return err
		}
	}
	if len(r.callbacks.hooks) > 0 {
		if err := r.callbacks.runHooks(); err != nil {
			return err
		}
	}
	for next == takeStep {
		moved, err := r.active.step()
		if err != nil {
			return err
		}
		if moved || r.sampler != nil {
			break
		}
		next, err = r.terminator.handleFailedStep()
		if err != nil {
			return err
		}
	}
	if next != takeStep {
		r.eval.AcceptTrial(&r.it)
	}
	if next == acceptAndReset && r.active.planner != nil {
		r.active.planner.Reset()
	}
	if r.average != nil {
		r.average.addIterate()
	}
	r.it.Step++
	return nil
}

func (r *run[T]) startTimers() {
	if r.maxTime > 0 {
		remaining := r.maxTime
		if !r.startTime.IsZero() {
			remaining -= time.Since(r.startTime)
		}
		r.timeLimit.timer = deadline.After(r.ctx, remaining, r.timeLimit.fire)
	}
	if interval := r.callbacks.checkpoint.Interval; interval > 0 {
		r.checkpointTimer.timer = time.AfterFunc(interval, r.checkpointTimer.fire)
	}
}

// reachedLimit returns the status in which the current step must end, or [Running].
func (r *run[T]) reachedLimit() Status {
	switch {
	case r.planned > 0 && r.it.Step >= r.planned:
		return Completed
	case r.it.Step >= r.maxSteps:
		return OutOfSteps
	case r.ctx.Err() != nil:
		return Interrupted
	case r.timeLimit.fired.Load():
		return OutOfTime
	}
	return Running
}

// CheckDeadline lets the evaluator end a long search.
func (r *run[T]) CheckDeadline() error {
	switch {
	case r.ctx.Err() != nil:
		return r.stopAtLimit(Interrupted)
	case r.timeLimit.fired.Load():
		return r.stopAtLimit(OutOfTime)
	}
	return nil
}

// stopAtLimit returns the stop for a status from reachedLimit.
func (r *run[T]) stopAtLimit(limit Status) error {
	steps := num.FormatCount(r.it.Step, "step")
	switch {
	case limit == Interrupted:
		return termination.Stopf(termination.Interrupt, "interrupted after %s", steps)
	case limit == OutOfTime:
		return termination.Stopf(termination.TimeLimit, "the time limit of %v was reached after %s; raise it", r.maxTime, steps)
	case r.monitor.history.IsDiverging(r.it.Loss, r.sampler != nil):
		return r.terminator.explainDivergence()
	case limit == OutOfSteps:
		return r.terminator.explainStepLimit()
	}
	plan, verb := steps, "are"
	if r.epochs > 0 {
		plan = num.FormatCount(r.epochs, "epoch") + " (" + steps + ")"
	}
	if cmp.Or(r.epochs, r.it.Step) == 1 {
		verb = "is"
	}
	return termination.Stopf(termination.PlanDone, "the planned %s %s done", plan, verb)
}
