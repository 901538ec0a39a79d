package descent

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/descent/descent/internal/converge"
	"github.com/descent/descent/internal/num"
	"github.com/descent/descent/internal/optim"
	"github.com/descent/descent/internal/termination"
)

// DefaultTolerance replaces the default test by a cheaper one for an objective
// that is known to be convex: the run has converged when the fall in loss that
// is left, about ½·gᵀH⁻¹g, is at most Relative·|loss| + Absolute. With a
// [Preconditioner] or [LBFGS] that costs no evaluation. A named rule still
// takes precedence.
type DefaultTolerance struct{ Relative, Absolute float64 }

func (t DefaultTolerance) apply(s *settings) {
	s.requireNonNegative("the relative tolerance", t.Relative)
	s.requireNonNegative("the absolute tolerance", t.Absolute)
	s.tolerance = (*converge.Tolerance)(&t)
}

// minRateCut is the fraction of the learning rate below which stalls stop lowering it.
const minRateCut = 1e-15

// A terminator acts on the decisions of the optimality test, and finds the reason for a run that fails.
type terminator[T Float] struct {
	state     *runState[T]
	method    *activeMethod[T]
	monitor   *divergenceMonitor[T]
	callbacks *callbacks[T]
	tester    converge.Tester[T]

	preconditioned []T // scratch space
}

func (t *terminator[T]) init(s *runState[T], method *activeMethod[T], monitor *divergenceMonitor[T], callbacks *callbacks[T]) {
	t.state, t.method, t.monitor, t.callbacks = s, method, monitor, callbacks
	_, isLBFGS := method.stepper.(*optim.LBFGS[T])
	_, namesLBFGS := s.method.(LBFGS)
	config := converge.Config[T]{
		Start: s.start, Convex: s.tolerance, SecondOrder: method.planner != nil,
		LeavesSaddle: method.automatic, NewtonSteps: method.automatic && namesLBFGS,
		Planned: s.planned > 0, AllowsNoise: s.planned > 0 && method.hasLearningRate(),
	}
	switch {
	case isLBFGS && callbacks.preconditioner == nil:
		config.Gain = converge.QuasiNewtonGain
	case method.planner != nil || callbacks.preconditioner != nil:
		config.Gain = converge.ModelGain
	}
	config.GaussNewton, _ = method.stepper.(converge.GaussNewtonModel[T])
	if s.differences != nil {
		config.Differences = s.differences
	}
	t.tester.Init(&s.eval, &s.it, &monitor.history, config)
}

// checkTermination applies the default test to an iterate of a run that sees the whole objective.
func (t *terminator[T]) checkTermination() (transition, error) {
	it, history := &t.state.it, &t.monitor.history
	if t.tester.IsNoisy() {
		return takeStep, nil
	}
	if it.Step&(it.Step-1) == 0 {
		if err := t.checkStepBudget(); err != nil {
			return 0, err
		}
		if _, err := t.applyDecision(t.tester.TrackGrowth()); err != nil {
			return 0, err
		}
	}
	switch {
	case t.monitor.mayRecover() && t.tester.IsGradientSmall() && it.Loss > history.FirstLoss+it.LossNoise():
		t.monitor.recoverFromBest() // a step has overshot onto a plateau above the initial loss
		return repeatStep, nil
	case it.GradNorm == 0 || history.IdleSteps >= converge.PlannerStallSteps && history.IdleSteps >= t.stallSteps():
		return t.handleStall()
	case len(t.callbacks.rules) > 0:
		return takeStep, nil
	}
	t.estimateGain()
	return t.applyDecision(t.tester.Check())
}

// stallSteps is the number of steps without progress that count as a stall.
func (t *terminator[T]) stallSteps() int {
	switch {
	case t.method.planner != nil:
		return converge.PlannerStallSteps
	case t.method.hasLearningRate() && !t.state.recovers:
		return converge.StallSteps(t.state.it.Step, 1-t.method.info.Momentum)
	}
	return converge.StallSteps(t.state.it.Step, math.Inf(1))
}

// estimateGain sets the gain that [DefaultTolerance] needs, where the preconditioner gives it and the method does not.
func (t *terminator[T]) estimateGain() {
	s, preconditioner := t.state, t.callbacks.preconditioner
	if s.tolerance != nil && t.method.planner == nil && preconditioner != nil {
		preconditioner.Precondition(s.eval.Space.Ensure(&t.preconditioned), s.it.ProjectedGrad())
		s.it.Gain = s.eval.Space.Dot(t.preconditioned, s.it.ProjectedGrad()) / 2
	}
}

func (t *terminator[T]) applyDecision(decision converge.Decision, err error) (transition, error) {
	if err != nil || decision.Action == converge.Continue {
		return takeStep, err
	}
	if decision.Note != "" {
		t.state.addNote("%s", decision.Note)
	}
	switch {
	case decision.Action == converge.Stop && decision.Stop.Cause == termination.Minimum && len(t.callbacks.rules) > 0:
		return 0, t.stopAtMinimumByRule()
	case decision.Action == converge.Stop:
		return 0, decision.Stop
	case decision.ResetMethod:
		return acceptAndReset, nil
	}
	return acceptTrial, nil
}

// stopAtMinimumByRule ends a run at a minimum, where only a rule that the user named may call it converged.
func (t *terminator[T]) stopAtMinimumByRule() error {
	for _, rule := range t.callbacks.rules {
		// The next step would have no length, and change nothing.
		if r, ok := rule.(*thresholdRule[T]); ok && r.limit > 0 && (r.quantity == stepLength || r.quantity == lossChange) {
			return termination.Stopf(termination.Minimum, "%s 0 is below %.3g", quantityNames[r.quantity], r.limit)
		}
	}
	return termination.Stopf(termination.UnreachableRule, "the stopping rule cannot be met: this is a minimum to within rounding error, "+
		"with loss %.6g and gradient norm %.3g; loosen the rule", t.state.it.Loss, t.state.it.GradNorm)
}

// handleFailedStep is called when a search has found no acceptable point. It ends the run, or prepares another attempt.
func (t *terminator[T]) handleFailedStep() (transition, error) {
	t.estimateGain()
	next, err := t.applyDecision(t.tester.CheckStalled())
	if err != nil || next != takeStep {
		return acceptAndReset, err
	}
	if t.method.planner != nil {
		if changed := t.method.planner.Reset(); changed {
			t.method.planStep()
			return takeStep, nil
		}
	}
	return 0, t.stopStalled()
}

// handleStall is called when steps move the iterate, but make no progress.
func (t *terminator[T]) handleStall() (transition, error) {
	s, method := t.state, t.method
	t.estimateGain()
	next, err := t.applyDecision(t.tester.CheckStalled())
	t.monitor.history.IdleSteps = 0
	switch canMove := s.it.GradNorm > 0 && method.hasLearningRate(); {
	case err != nil || next != takeStep || t.tester.IsNoisy() || canMove && s.planned > 0:
	case t.monitor.mayRecover() && s.it.Loss > t.monitor.history.FirstLoss:
		t.monitor.recoverFromBest()
		next = repeatStep
	case canMove && s.recovers && method.rateCut > minRateCut:
		method.rateCut /= rateDivisor
	default:
		err = t.stopStalled()
	}
	return next, err
}

// stopStalled ends a run that cannot go on, and is at no smooth minimum.
func (t *terminator[T]) stopStalled() error {
	s, it := t.state, &t.state.it
	if _, err := t.applyDecision(t.tester.CheckNonsmooth()); err != nil {
		return err
	}
	advice := "the objective may have a kink here, or be too badly scaled for its precision"
	switch {
	case s.weightDecay.Rate > 0 && s.eval.Decay == nil:
		advice = "decoupled weight decay holds the iterate away from the minimum, so plan a number of steps"
	case t.method.hasLearningRate():
		advice = fmt.Sprintf("change the learning rate of %.3g, give it a decaying schedule, or use L-BFGS", it.Rate)
	}
	diagnoser := t.tester.Diagnoser(t.method.info)
	finding := diagnoser.CheckGradient()
	if finding == nil {
		finding = diagnoser.CheckRate()
	}
	finding = cmp.Or(finding, &termination.Stop{Cause: termination.NoProgress, Reason: advice})
	return stopUnlessFailed(diagnoser.Err(), termination.Stopf(finding.Cause, "the loss stopped falling at %.6g with the gradient norm at %.3g, from %.3g at the start; %s",
		it.Loss, it.GradNorm, t.monitor.history.FirstNorm, finding.Reason))
}

// stopUnlessFailed keeps a diagnosis that ran out of budget from becoming the reason that the run ended.
func stopUnlessFailed(diagnosisErr error, stop *termination.Stop) error {
	if isFailure(diagnosisErr) {
		return diagnosisErr
	}
	return stop
}

// explainDivergence ends a run whose loss has exploded. It may move the iterate to the best point.
func (t *terminator[T]) explainDivergence() error {
	s, it := t.state, &t.state.it
	steps := num.FormatCount(it.Step, "step")
	event := fmt.Sprintf("the loss went from %.6g to %.3g in %s", t.monitor.history.FirstLoss, it.Loss, steps)
	switch {
	case it.Step == 0:
		event = fmt.Sprintf("the loss reached %.3g in the first sweep", it.Loss)
	case num.Finite(it.Loss) && !num.Finite(it.GradNorm) && t.method.sweeper == nil:
		event = "the gradient is not finite after " + steps
	}
	advice := "check the objective for overflow, or add bounds"
	if t.method.hasLearningRate() || t.monitor.history.CanDiverge {
		const suggestedDivisor = 10
		advice = fmt.Sprintf("try a rate of %.2g", it.Rate/suggestedDivisor)
	}
	var err error
	if t.monitor.history.CanDiverge && s.eval.Best() != nil {
		var finding *termination.Stop
		finding, err = t.diagnoseAtBest()
		if finding != nil {
			advice = finding.Reason
		}
	}
	return stopUnlessFailed(err, termination.Stopf(termination.Divergence, "%s; %s", event, advice))
}

func (t *terminator[T]) diagnoseAtBest() (*termination.Stop, error) {
	s := t.state
	s.restoreBestIterate()
	if err := s.evaluateIterate(); err != nil {
		return nil, err
	}
	if err := s.download(); err != nil {
		return nil, err
	}
	diagnoser := t.tester.Diagnoser(t.method.info)
	finding := diagnoser.CheckGradient()
	if finding == nil {
		finding = diagnoser.CheckStability()
	}
	return finding, diagnoser.Err()
}

func (t *terminator[T]) explainStepLimit() error {
	s := t.state
	limit := num.FormatCount(s.maxSteps, "step")
	if s.eval.Stochastic {
		return termination.Stopf(termination.StepLimit, "the limit of %s was reached; raise it", limit)
	}
	advice := "raise the limit"
	if t.method.planner == nil {
		advice += ", or use L-BFGS"
	}
	diagnoser := t.tester.Diagnoser(t.method.info)
	if finding := diagnoser.CheckRate(); finding != nil {
		advice = finding.Reason
	}
	return stopUnlessFailed(diagnoser.Err(), termination.Stopf(termination.StepLimit, "the limit of %s was reached with the gradient norm at %.3g, from %.3g at the start; %s",
		limit, s.it.GradNorm, t.monitor.history.FirstNorm, advice))
}

// checkStepBudget ends a long run at a fixed learning rate early if all its steps would not take it near a minimum.
func (t *terminator[T]) checkStepBudget() error {
	s, c := t.state, t.callbacks
	fixedRate := t.method.hasLearningRate() && t.monitor.history.CanDiverge && !s.recovers && s.schedule == nil && s.clip == 0 && !s.isConstrained()
	if !fixedRate || s.planned > 0 || slices.ContainsFunc(c.rules, mayFireAnywhere[T]) || c.validation.Loss != nil || c.checkpoint.Save != nil {
		return nil
	}
	diagnoser := t.tester.Diagnoser(t.method.info)
	if finding := diagnoser.CheckStepBudget(s.maxSteps); finding != nil {
		return termination.Stopf(termination.StepLimit, "the limit of %d steps would be reached long before a minimum, so the run stopped after %d; %s",
			s.maxSteps, s.it.Step, finding.Reason)
	}
	return diagnoser.Err()
}
