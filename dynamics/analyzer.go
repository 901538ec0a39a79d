package dynamics

import (
	"context"
	"math"
	"time"

	"github.com/descent/descent"
)

// Budgets are durations by the [CostModel].
const (
	analysisBudget   = 5 * time.Second // for all measurements and trials
	trialBudget      = 100 * time.Millisecond
	evaluationBudget = 2 * time.Millisecond // above which a sample of the rows is used

	minTrialEvaluations    = 12
	measurementEvaluations = 50 // about what measureReference takes on an expensive objective
	trialMaxSteps          = 100_000
	maxRetriedParameters   = 10_000
)

// A failureAnalyzer finds out why a run failed. Measurements suggest the cause,
// and short trials from the same start test the remedy.
type failureAnalyzer[T descent.Float] struct {
	finishedRun[T]
	*sampledSurface[T]
	ctx       context.Context
	remaining time.Duration // of the budget

	startLoss, startGradNorm float64
	sharpness                float64           // the largest Hessian eigenvalue at the start, the end or the reference
	reference                descent.Result[T] // of the default method, continued from the end
	hessian                  Curvature         // at the reference
	nonsmooth                bool              // the gradient is discontinuous at the reference
}

// A check returns nil unless it has found the cause.
type check func() *Finding

func analyze[T descent.Float](ctx context.Context, e *descent.Ending[T], m *Monitor) []Finding {
	a := &failureAnalyzer[T]{finishedRun: finishedRun[T]{e, m}, ctx: ctx}
	// Measurements that were cancelled midway prove nothing.
	if finding := a.runChecks(); finding != nil && ctx.Err() == nil {
		return []Finding{*finding}
	}
	if e.Status.OK() {
		return nil
	}
	return []Finding{a.findingFromStatus()}
}

func (a *failureAnalyzer[T]) runChecks() *Finding {
	checks := a.selectChecks()
	if checks == nil || a.ctx.Err() != nil {
		return nil
	}
	a.sampledSurface = newSampledSurface(a.Ending, a.monitor, evaluationBudget)
	defer a.selectAllRows()
	a.remaining = max(analysisBudget, a.runCost(a.Ending)/10) - measurementEvaluations*a.cost
	if a.remaining < 0 && a.Steps > 0 {
		return nil
	}
	a.open(a.ctx, a.Ending)
	a.startLoss, a.startGradNorm = a.probe.State().Loss, a.probe.State().GradNorm
	for _, check := range checks {
		if finding := check(); finding != nil {
			return finding
		}
	}
	return nil
}

// selectChecks orders the checks from the likeliest cause. It evaluates nothing, and returns nil for a healthy run.
func (a *failureAnalyzer[T]) selectChecks() []check {
	outOfBudget := a.Status == descent.OutOfSteps || a.Status == descent.OutOfTime
	switch {
	case a.Status == descent.Converged && a.stoppedPrematurely():
		return []check{a.measureReference, a.checkLooseRule}
	case a.Status == descent.Completed && a.RateGiven && (a.madePoorProgress() || a.findDeadLayer(a.LastGrad) != nil):
		return []check{a.measureReference, a.checkDeadUnits, a.checkRateByTrials, a.checkNoiseFloor}
	case a.Status == descent.Completed && a.hasExcessNoise():
		return []check{a.checkNoiseFloor}
	case a.Status.OK(), a.Status == descent.Interrupted, a.Status == descent.Unbounded && a.monitor.Names == nil:
		return nil
	case a.Status == descent.Unbounded:
		return []check{a.checkUnbounded}
	case outOfBudget && !a.RateGiven && (a.Stochastic || a.monitor.Truncated && a.Automatic):
		return nil
	case outOfBudget && a.Automatic && len(a.X) > maxRetriedParameters: // a trial would only repeat the run
		return nil
	case a.Stochastic:
		return []check{a.checkUndefinedStart, a.measureReference, a.checkStability, a.checkDeadUnits, a.checkRateByTrials, a.checkNoiseFloor}
	}
	return []check{
		a.checkUndefinedStart, a.checkGradient, a.measureReference, a.checkStrictRule, a.checkStationaryPoint, a.checkStability, a.checkClipping,
		a.checkLowRate, a.checkMomentum, a.checkRateByTrials, a.checkConditioning, a.checkStepLimit, a.checkMethod, a.checkStart,
	}
}

// measureReference takes the measurements that later checks share, and finds nothing itself.
func (a *failureAnalyzer[T]) measureReference() *Finding {
	if a.Limit > 0 || !a.Stochastic {
		a.sharpness = a.sharpnessAt(a.Start, a.Batch)
		if atEnd := a.sharpnessAt(a.X, a.Batch); atEnd > a.sharpness || math.IsNaN(a.sharpness) {
			a.sharpness = atEnd
		}
	}
	if a.Stochastic {
		return nil
	}
	evaluations := a.trialEvaluations(a.Batch)
	a.reference, _ = descent.MinimizeObjective(a.ctx, a.Objective, a.X, a.Problem, descent.MaxEvaluations(evaluations))
	if a.reference.Status == descent.Converged {
		a.Move(a.reference.X)
	}
	a.hessian = a.measureCurvature(max(evaluations/4, minTrialEvaluations))
	const suspiciousGrowth = 100
	a.nonsmooth = a.hessian.Max > suspiciousGrowth*a.sharpness && a.isGradientJump(a.hessian.Max)
	if a.nonsmooth {
		a.hessian = Curvature{}
	} else if a.hessian.Max > a.sharpness {
		a.sharpness = a.hessian.Max
	}
	return nil
}

// isGradientJump reports whether a measured sharpness falls with a wider finite difference, as that of a discontinuity does.
func (s *Surface[T]) isGradientJump(sharpness float64) bool {
	const widening = 10
	defer func(step float64) { s.probe.Step = step }(s.probe.Step)
	s.probe.Step *= widening
	return s.Sharpness() < sharpness/(widening/2)
}
