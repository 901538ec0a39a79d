package converge

import (
	"fmt"
	"math"

	"github.com/descent/descent/internal/termination"
	"github.com/descent/descent/internal/vector"
)

// An assessment is what a model of the curvature says of the iterate.
type assessment struct {
	step, scaledStep float64 // the largest component of the Newton step, over its parameter and over that one's scale
	reason           string  // why the iterate is close enough to the model's minimum, if it is
	fromJacobian     bool    // the model was not measured
	lostRank         bool
}

func gainReason(gain, limit float64) string {
	return fmt.Sprintf("the estimated distance of the loss from its minimum, %.3g, is within %.3g", gain, limit)
}

func stepReason(step, limit float64) string {
	return fmt.Sprintf("the estimated relative distance of the parameters from the minimum, %.3g, is within %.3g", step, limit)
}

// testOptimality measures the curvature. It stops at a minimum or where there is none, and may restart at a lower point.
func (t *Tester[T]) testOptimality(stalled bool) Decision {
	it := t.it
	if t.refineGradient() {
		return Decision{Action: Restart}
	}
	if t.config.Convex != nil {
		return t.testConvex(stalled)
	}
	switch {
	case t.config.AllowsNoise:
		if err := t.DetectNoise(); err != nil || t.noisy {
			return Decision{}
		}
	case stalled && it.GradNorm > 0:
		if change := t.measureLossNoise(); change > 0 {
			return stopFor(termination.NoisyObjective, "the objective is noisy: two evaluations at one point differ by %.3g; "+
				"fix its random draws, or plan the steps of a method with a decaying learning rate", change)
		}
	}
	a := t.assess(stalled)
	if a.lostRank {
		return stopFor(termination.RankDeficient, "the Jacobian has lost rank at loss %.6g: some parameters cancel or have no effect; "+
			"start elsewhere, or add bounds", it.Loss)
	}
	if a.reason != "" && !a.fromJacobian {
		if decision := t.checkZeroDerivatives(); decision.Action != Continue {
			return decision
		}
	}
	if decision := t.checkLongStep(&a, stalled); decision.Action != Continue {
		return decision
	}
	if a.reason == "" {
		t.postpone(max(t.tol.step/a.step, math.Sqrt(t.tol.gainOfLoss*math.Abs(it.Loss)/t.model.gain)))
		return restartIf(t.config.SecondOrder && !a.fromJacobian && t.tryNewtonStep())
	}
	if !a.fromJacobian {
		if decision := t.searchLowerPoint(); decision.Action != Continue {
			return decision
		}
	}
	return stopFor(termination.Minimum, "%s", a.reason)
}

// refineGradient makes finite differences more accurate before a decision rests
// on them. If it does, the trial point is the iterate with the new gradient.
func (t *Tester[T]) refineGradient() bool {
	if t.config.Differences == nil || t.it.GradNorm == 0 {
		return false
	}
	changed := t.config.Differences.Refine()
	return changed && t.probe(0, t.it.X)
}

// checkLongStep follows a long Newton step that gains nothing, which indicates a plateau
// or an infimum at infinity. It clears the assessment's reason if it meets a lower loss.
func (t *Tester[T]) checkLongStep(a *assessment, stalled bool) Decision {
	m := &t.model
	gainsNothing := a.reason != "" || stalled || m.gain <= t.tol.gainOfFall*m.fall()
	if !(a.scaledStep > safetyFactor*t.tol.stalledStep && gainsNothing) {
		return Decision{}
	}
	fell, decision := t.followRay(m.newtonStep, true)
	if fell {
		a.reason = ""
	}
	if decision.Action != Continue || a.reason == "" || !m.indefinite || a.scaledStep <= plateauStep {
		return decision
	}
	if decision := t.searchLowerPoint(); decision.Action != Continue {
		return decision
	}
	return stopFor(termination.Plateau, "the iterate is on a plateau: the loss %.6g hardly depends on some parameter, but is at no minimum; "+
		"start elsewhere, or add bounds", t.it.Loss)
}

func (t *Tester[T]) assess(stalled bool) assessment {
	m, jacobian := &t.model, t.config.GaussNewton
	if jacobian != nil && t.it.Step > 0 && !stalled {
		if a, conclusive := t.assessJacobian(); conclusive {
			return a
		}
	}
	m.measure(stalled)
	a := t.assessModel(stalled)
	if a.reason != "" {
		if corrected := t.correctScales(); corrected {
			m.measure(stalled)
			a = t.assessModel(stalled)
		}
	}
	// The Jacobian is exact where differences show no curvature, or a parameter only looks like zero.
	switch {
	case jacobian == nil || !m.singular || a.reason == "":
	case jacobian.ExpectsGain() && t.it.GradNorm > 0:
		a.reason = ""
	default:
		a.lostRank = jacobian.LostRank(t.config.Start, t.tol.gainOfFall*m.span)
	}
	return a
}

func (t *Tester[T]) assessJacobian() (a assessment, conclusive bool) {
	m, jacobian := &t.model, t.config.GaussNewton
	if fullRank := jacobian.NewtonStep(t.eval.Space.Ensure(&m.newtonStep)); !fullRank {
		return a, false
	}
	m.updateScales()
	m.gain, m.span = t.it.Gain, math.Abs(m.fall())
	a = t.assessModel(false)
	a.fromJacobian = true
	if jacobian.ExpectsGain() {
		a.reason = ""
	}
	if a.reason == "" || t.err != nil {
		return a, true
	}
	conclusive, t.err = jacobian.MatchesCurvature()
	return a, conclusive
}

func (t *Tester[T]) assessModel(stalled bool) (a assessment) {
	m := &t.model
	nearZero, fallback := t.tol.zero/t.tol.step, m.fallbackScale()
	for i, v := range t.it.X {
		move, scale := vector.Abs(m.newtonStep[i]), m.scaleOf(i, fallback)
		if size := vector.Abs(v) + nearZero*scale; !(move <= a.step*size) {
			a.step = move / size
		}
		if !(move <= a.scaledStep*scale) {
			a.scaledStep = move / scale
		}
	}
	a.reason = t.explainCloseness(a, stalled)
	return a
}

// explainCloseness says why the iterate is close enough to the model's minimum, or returns nothing if it is not.
func (t *Tester[T]) explainCloseness(a assessment, stalled bool) string {
	it, m, tol := t.it, &t.model, t.tol
	localFall := maxFallOfSpan * m.span
	smallGain := m.gain <= tol.gainOfFall*min(m.fall(), localFall)
	largeLocally := m.span < math.Abs(m.fall()) && m.gain > tol.stalledGain*localFall
	switch {
	case it.GradNorm == 0:
		return "the gradient is zero"
	case math.IsNaN(m.gain), largeLocally && m.gain > it.LossNoise():
	case a.step <= tol.step && (smallGain || stalled):
		return stepReason(a.step, tol.step)
	case smallGain && m.gain <= tol.gainOfLoss*math.Abs(it.Loss):
		return gainReason(m.gain, tol.gainOfLoss*math.Abs(it.Loss))
	case stalled && m.gain <= it.LossNoise():
		return gainReason(m.gain, it.LossNoise()) + ", its rounding error"
	case stalled && m.gain <= tol.stalledGain*m.fall() && a.scaledStep <= tol.stalledStep && t.isGainUnreachable():
		return stepReason(a.scaledStep, tol.stalledStep) + ", and rounding allows no better"
	}
	return ""
}

// isGainUnreachable reports whether the gain is a tiny part of the loss
// (or the loss is itself about zero), and not even the Newton step achieves it.
func (t *Tester[T]) isGainUnreachable() bool {
	gain, size := t.model.gain, math.Abs(t.it.Loss)
	if gain > math.Sqrt(t.it.RelativeNoise)*size && size > significanceFactor*gain {
		return false
	}
	return !t.tryNewtonStep()
}

func (t *Tester[T]) testConvex(stalled bool) Decision {
	it, m := t.it, &t.model
	if it.Step == 0 && it.GradNorm == 0 {
		if decision := t.checkZeroDerivatives(); decision.Action != Continue {
			return decision
		}
	}
	limit := t.convexLimit()
	if stalled {
		limit = max(limit, it.LossNoise(), t.tol.gainOfFall*m.fall())
	}
	switch {
	case it.GradNorm == 0:
		m.gain = 0
	case t.config.Gain != NoGain && it.Gain <= limit:
		m.gain = it.Gain
	default:
		m.measure(stalled)
	}
	if m.gain <= limit {
		return stopFor(termination.Minimum, "%s", gainReason(m.gain, limit))
	}
	t.postpone(math.Sqrt(limit / m.gain))
	return Decision{}
}
