package dynamics

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/descent/descent"
	"github.com/descent/descent/internal/advice"
	"github.com/descent/descent/internal/num"
)

// The checks in this file concern the objective, the start and the stopping rules.

func (a *failureAnalyzer[T]) checkUndefinedStart() *Finding {
	if num.Finite(a.startLoss) && num.Finite(a.startGradNorm) || a.Steps > 0 {
		return nil
	}
	f := &Finding{Cause: UndefinedStart, Text: fmt.Sprintf("The loss is %v at the start, so there is no descent direction", a.startLoss)}
	if num.Finite(a.startLoss) {
		f.Text = "The gradient is not finite at the start, so there is no descent direction"
	}
	if t := a.adviseBestStart(f); !t.succeeded {
		f.Text += "; start where the objective is defined"
	}
	return f
}

// adviseBestStart advises the start that reaches the lowest loss, of those that converge if any do.
func (a *failureAnalyzer[T]) adviseBestStart(f *Finding) trialResult {
	const lossTolerance = 1e-6
	var chosen remedy[T]
	best := trialResult{loss: math.Inf(1)}
	for _, r := range a.startRemedies() {
		t := a.runTrial(r)
		lower := t.loss < best.loss && !isClose(t.loss, best.loss, lossTolerance)
		if t.succeeded && (t.steps > 0 && best.steps == 0 || lower && (t.steps > 0) == (best.steps > 0)) {
			chosen, best = r, t
		}
	}
	if best.succeeded {
		a.advise(f, chosen, best)
	}
	return best
}

// startRemedies returns a few simple starts, if the parameters have names to give them by.
func (r finishedRun[T]) startRemedies() (remedies []remedy[T]) {
	const maxParameters = 12
	names := r.monitor.Names
	if len(names) != len(r.Start) || len(names) > maxParameters {
		return nil
	}
	for _, transform := range []func(i int, v float64) float64{
		func(_ int, v float64) float64 { return cmp.Or(math.Abs(v), 1) },
		func(int, float64) float64 { return 1 },
		func(i int, _ float64) float64 { return 0.1 * float64(i+1) },
		func(_ int, v float64) float64 { return v / 10 },
		func(i int, v float64) float64 { return math.Abs(v) + float64(i+2) },
		func(i int, _ float64) float64 { return -float64(i + 1) },
		func(i int, _ float64) float64 { return 100 / float64(i+1) },
	} {
		start, parts := make([]T, len(names)), make([]string, len(names))
		for i, v := range r.Start {
			value := roundTwoDigits(transform(i, float64(v)))
			start[i], parts[i] = T(value), names[i]+"="+formatValue(value)
		}
		remedies = append(remedies, remedy[T]{use: []Assignment{advice.Start.To(strings.Join(parts, ","))}, drop: []Setting{advice.Start}, start: start})
	}
	return remedies
}

func (a *failureAnalyzer[T]) checkGradient() *Finding {
	const (
		maxParameters     = 200
		maxEvaluationCost = 1250 * time.Microsecond
		perturbation      = 1e-2
		tolerance         = 0.05
	)
	if len(a.X) > maxParameters || a.Bounds.Lower != nil || a.Bounds.Upper != nil || a.shape != AnyShape || a.cost > maxEvaluationCost {
		return nil
	}
	// The start itself is too often a non-differentiable point, such as 0 for max(x, 0).
	x := slices.Clone(a.Start)
	for i, v := range x {
		x[i] = v + T(perturbation*math.Sin(float64(i+1))*max(math.Abs(float64(v)), perturbation))
	}
	mismatch, ok := errors.AsType[*descent.GradientError](descent.CheckGradient(a.Objective.Evaluate, x))
	if !ok || !num.Finite(mismatch.Given-mismatch.Estimate) || isClose(mismatch.Estimate, mismatch.Given, tolerance) {
		return nil
	}
	return &Finding{Cause: WrongGradient, Text: fmt.Sprintf(
		"The gradient is wrong: near the start it is %.4g for parameter %d, where finite differences give %.4g; correct it", mismatch.Given, mismatch.Index, mismatch.Estimate)}
}

func (a *failureAnalyzer[T]) checkUnbounded() *Finding {
	const boxFactor, minGradientFraction = 10, 0.01
	f := a.findingFromStatus()
	if len(a.monitor.Names) != len(a.Start) {
		return &f
	}
	var all, diverging []int
	a.Move(a.X)
	for i, g := range a.probe.State().Grad {
		all = append(all, i)
		if math.Abs(float64(a.X[i])) > boxFactor*max(math.Abs(float64(a.Start[i])), 1) || !(math.Abs(float64(g)) <= minGradientFraction*a.probe.State().GradNorm) {
			diverging = append(diverging, i)
		}
	}
	// A wide box bounds a linear decrease; one that keeps each sign also excludes a pole at zero.
	wide := func(v float64) (float64, float64) {
		return -boxFactor * max(math.Abs(v), 1), boxFactor * max(math.Abs(v), 1)
	}
	signed := func(v float64) (float64, float64) {
		return min(v/boxFactor, boxFactor*v), max(v/boxFactor, boxFactor*v)
	}
	a.adviseFirst(&f, a.boundsRemedy(diverging, wide), a.boundsRemedy(all, wide), a.boundsRemedy(diverging, signed), a.boundsRemedy(all, signed))
	return &f
}

// boundsRemedy confines some parameters to an interval around their start, within any bounds that they have.
func (r finishedRun[T]) boundsRemedy(indices []int, interval func(start float64) (lower, upper float64)) remedy[T] {
	box := descent.Bounds{Lower: slices.Repeat([]float64{math.Inf(-1)}, len(r.X)), Upper: slices.Repeat([]float64{math.Inf(1)}, len(r.X))}
	copy(box.Lower, r.Bounds.Lower)
	copy(box.Upper, r.Bounds.Upper)
	var parts []string
	for _, i := range indices {
		lower, upper := interval(float64(r.Start[i]))
		box.Lower[i], box.Upper[i] = max(box.Lower[i], roundTwoDigits(lower)), min(box.Upper[i], roundTwoDigits(upper))
		parts = append(parts, r.monitor.Names[i]+"="+formatValue(box.Lower[i])+":"+formatValue(box.Upper[i]))
	}
	return remedy[T]{use: []Assignment{advice.Bounds.To(strings.Join(parts, ","))}, opts: []descent.Option{box}}
}

func (a *failureAnalyzer[T]) checkStrictRule() *Finding {
	const tolerance = 1e-12
	atMinimum := a.reference.Status == descent.Converged && a.Loss-a.reference.Loss <= tolerance*max(math.Abs(a.Loss), a.startLoss-a.Loss)
	if a.Rules == 0 || !atMinimum {
		return nil
	}
	return &Finding{Cause: RuleTooStrict, Drop: ruleSettings(), Text: fmt.Sprintf(
		"The stopping rule cannot be met: the run is at a minimum, with loss %.6g and gradient norm %.2g", a.Loss, a.GradNorm)}
}

func (a *failureAnalyzer[T]) checkLooseRule() *Finding {
	const minRemainingFactor = 10 // times the decrease so far
	if !(a.Loss-a.reference.Loss > minRemainingFactor*(a.startLoss-a.Loss)) {
		return nil
	}
	f := &Finding{Cause: RuleTooLoose, Drop: ruleSettings(), Text: fmt.Sprintf(
		"The stopping rule was met only because the steps are tiny: the loss is %.6g, and can still decrease to %.6g", a.Loss, a.reference.Loss)}
	if limit := a.Limit / a.sharpness; a.Rate < lowRateFraction*limit && num.Finite(limit) {
		f.Use = a.rateRemedy(a.safeRate()).use
	}
	return f
}

func (a *failureAnalyzer[T]) checkStationaryPoint() *Finding {
	const relativeGradNorm, absoluteGradNorm = 1e-5, 1e-10
	unstable := a.Limit > 0 && a.Rate*a.sharpness > a.Limit && a.GradNorm > 0 && a.Loss > a.startLoss
	if a.Status != descent.Stalled || unstable || a.GradNorm > relativeGradNorm*a.startGradNorm && !(a.Automatic && a.GradNorm < absoluteGradNorm) {
		return nil
	}
	a.Move(a.X)
	kind := a.Kind()
	if !a.Automatic && (kind == Saddle || kind == Maximum || kind == Degenerate && a.reference.Loss < a.Loss && a.GradNorm == 0) {
		return new(NoMinimumAt(kind))
	}
	if kind == Minimum {
		return nil
	}
	f := &Finding{Cause: Plateau, Text: fmt.Sprintf("The run is on a plateau: the loss %.6g is almost constant here, so the gradient gives no descent direction", a.Loss)}
	if t := a.adviseBestStart(f); !t.succeeded {
		f.Text += "; start elsewhere"
	}
	return f
}

// NoMinimumAt is the finding for a named method or rule that stopped at a stationary point of another kind.
func NoMinimumAt(kind Kind) Finding {
	point := map[Kind]string{
		Saddle:     "a saddle, where the Hessian has both positive and negative eigenvalues",
		Maximum:    "a maximum, where the Hessian is negative definite",
		Degenerate: "a degenerate stationary point, beyond which the loss decreases again",
	}[kind]
	return Finding{
		Cause: NotAMinimum, Drop: append(methodSettings(), ruleSettings()...),
		Text: "The run stopped at " + point + ". The gradient is zero there, and only the default method escapes such a point",
	}
}

func (a *failureAnalyzer[T]) checkStepLimit() *Finding {
	if a.Status != descent.OutOfSteps || a.monitor.Truncated || a.MaxSteps >= trialMaxSteps {
		return nil
	}
	f := a.findingFromStatus()
	t := a.runTrial(remedy[T]{opts: []descent.Option{descent.MaxSteps(trialMaxSteps)}})
	if t.steps > a.MaxSteps && a.Schedule == nil && !a.Preconditioned {
		f.Text += fmt.Sprintf(", and a trial converged in %d", t.steps)
		f.Use, f.Drop = []Assignment{advice.MaxSteps.To(int(roundTwoDigits(2 * float64(t.steps))))}, nil
	} else if !t.succeeded {
		return nil
	}
	return &f
}

func (a *failureAnalyzer[T]) checkMethod() *Finding {
	if a.Automatic || a.reference.Status != descent.Converged || a.monitor.Truncated {
		return nil
	}
	f := &Finding{Cause: WrongMethod, Text: fmt.Sprintf("The method does not converge here: it ended at a loss of %.6g, and the minimum is %.6g", a.Loss, a.reference.Loss)}
	if a.Rate > 0 && a.nonsmooth {
		f.Text = "The objective is not differentiable at its minimum, so the gradient does not vanish and steps at a fixed learning rate oscillate around it"
	} else if a.Rate > 0 && a.Limit == 0 && a.Schedule == nil && a.Status == descent.Stalled {
		f.Text = fmt.Sprintf("At a constant learning rate an adaptive method's steps do not shrink, so it oscillates at a loss of %.6g while the minimum is %.6g", a.Loss, a.reference.Loss)
	}
	return a.adviseOrDefault(f)
}

func (a *failureAnalyzer[T]) checkStart() *Finding {
	if a.Rate > 0 || a.monitor.Truncated {
		return nil
	}
	f := &Finding{Cause: BadStart}
	t := a.adviseBestStart(f)
	if t.steps == 0 || t.loss > a.Loss {
		return nil
	}
	f.Text = fmt.Sprintf("The start is poor: the run reached a loss of %.6g, and from another start it converged at %.6g", a.Loss, t.loss)
	return f
}
