package dynamics

import (
	"math"
	"slices"
	"time"

	"github.com/descent/descent"
	"github.com/descent/descent/internal/advice"
	"github.com/descent/descent/internal/num"
)

// A remedy is a change of settings, both as advice and as options.
type remedy[T descent.Float] struct {
	use           []Assignment
	drop          []Setting
	opts          []descent.Option
	start         []T     // nil for the run's
	expectedSteps float64 // by theory; 0 if unknown
}

type trialResult struct {
	succeeded bool // it converged, or was making progress when its budget ended
	steps     int  // that it took to converge; 0 if it did not
	loss      float64
}

func (t trialResult) isBetterThan(other trialResult) bool {
	if t.steps > 0 || other.steps > 0 {
		return other.steps == 0 || t.steps > 0 && t.steps < other.steps
	}
	return t.loss < other.loss
}

// runTrial repeats the run with a remedy and a higher limit on steps.
func (a *failureAnalyzer[T]) runTrial(r remedy[T]) trialResult {
	maxSteps := max(a.MaxSteps, trialMaxSteps)
	if r.expectedSteps > 3*float64(maxSteps) || a.remaining <= 0 {
		return trialResult{loss: math.NaN()}
	}
	start, budget := a.Start, a.trialEvaluations(a.Batch)
	if r.start != nil {
		start = r.start
	}
	opts := []descent.Option{a.Settings, descent.MaxEvaluations(budget), descent.SkipFinalLoss()}
	if !a.Stochastic && a.Schedule == nil {
		opts = append(opts, descent.MaxSteps(maxSteps))
	}
	a.selectAllRows()
	result, _ := descent.MinimizeObjective(a.ctx, a.Objective, start, append(opts, r.opts...)...)
	a.selectSample()
	a.remaining -= time.Duration(result.Evaluations) * a.batchCost(a.Batch)
	if result.X == nil {
		return trialResult{loss: math.NaN()}
	}
	t := trialResult{loss: a.Move(result.X)}
	if result.Status == descent.Converged {
		t.succeeded, t.steps = r.start != nil || !(t.loss > a.startLoss), max(result.Steps, 1)
	} else if result.Status == descent.Completed || result.Status == descent.OutOfSteps && result.Evaluations >= budget-2 {
		t.succeeded = num.Finite(t.loss) && !(t.loss >= a.startLoss) && !(r.expectedSteps > float64(maxSteps))
	}
	return t
}

// adviseFirst advises the first remedy whose trial succeeds, and reports whether one does.
func (a *failureAnalyzer[T]) adviseFirst(f *Finding, remedies ...remedy[T]) bool {
	for _, r := range remedies {
		if t := a.runTrial(r); t.succeeded {
			a.advise(f, r, t)
			return true
		}
	}
	return false
}

// advise adds a remedy to a finding, and drops the limits that its trial did not keep to.
func (r finishedRun[T]) advise(f *Finding, change remedy[T], t trialResult) {
	f.Use, f.Drop = change.use, slices.Concat(f.Drop, change.drop)
	if !r.Stochastic && r.Planned == 0 && (t.steps == 0 || t.steps > r.MaxSteps) && r.MaxSteps < trialMaxSteps {
		f.Drop = append(f.Drop, advice.MaxSteps)
	}
	if r.Status == descent.OutOfTime {
		f.Drop = append(f.Drop, advice.MaxTime)
	}
}

// adviseOrDefault falls back on the default method, which needs no settings.
func (a *failureAnalyzer[T]) adviseOrDefault(f *Finding, remedies ...remedy[T]) *Finding {
	if a.adviseFirst(f, remedies...) {
		return f
	}
	if f.Cause == RateTooHigh && a.remaining > 0 {
		f.Text += ", and a stable learning rate, such as " + remedies[0].use[0].Value + ", converges too slowly"
	}
	f.Text += ". The default method chooses its own step sizes"
	a.advise(f, remedy[T]{drop: methodSettings()}, trialResult{steps: 2 * a.reference.Steps})
	return f
}

func methodSettings() []Setting {
	return []Setting{advice.Method, advice.Rate, advice.Momentum, advice.Schedule, advice.Clip}
}

func ruleSettings() []Setting {
	return []Setting{advice.TolStep, advice.TolGrad, advice.TolLoss, advice.TargetLoss}
}

func linearSchedule() Assignment { return advice.Schedule.To("linear") }

func momentumAssignments(m descent.Momentum) []Assignment {
	return []Assignment{advice.Method.To("momentum"), advice.Rate.To(formatValue(m.Rate)), advice.Momentum.To(formatValue(m.Decay))}
}

// rateRemedy is the run's own method at another learning rate.
func (a *failureAnalyzer[T]) rateRemedy(rate float64) remedy[T] {
	rate = roundTwoDigits(rate)
	r := remedy[T]{use: []Assignment{advice.Rate.To(formatValue(rate))}, opts: []descent.Option{withRate(a.Method, rate)}}
	if a.Stochastic && a.Schedule == nil && a.Limit > 0 && a.Planned > 0 {
		r.use = append(r.use, linearSchedule()) // or the next run would end at its noise floor
	}
	if isHeavyBall(a.Ending) {
		r.expectedSteps = a.hessian.estimateSteps(rate, a.Momentum)
	}
	return r
}

func (a *failureAnalyzer[T]) momentumRemedy(rate float64) remedy[T] {
	m := a.hessian.criticallyDamped(rate)
	return remedy[T]{use: momentumAssignments(m), opts: []descent.Option{m}, expectedSteps: a.hessian.estimateSteps(m.Rate, m.Decay)}
}

// estimateSteps returns the steps that the heavy ball needs to converge, or 0 if the eigenvalues do not tell.
func (c Curvature) estimateSteps(rate, momentum float64) float64 {
	const errorReduction = 1e-7
	contraction := c.Contraction(rate, momentum)
	if !(c.Min > 0 && contraction <= 1) {
		return 0
	}
	if contraction > 1-1e-12 { // its distance from 1 is lost to rounding
		return -math.Log(errorReduction) * (1 - momentum) / (rate * c.Min)
	}
	return math.Log(errorReduction) / math.Log(contraction)
}

// criticallyDamped returns the heavy ball at a rate, critically damped for the smallest eigenvalue.
func (c Curvature) criticallyDamped(rate float64) descent.Momentum {
	rate = roundTwoDigits(rate)
	momentum := 1 - roundTwoDigits(1-math.Pow(1-math.Sqrt(min(rate*c.Min, 1)), 2))
	if !(momentum > 0 && momentum < 1) {
		momentum = 0.5
	}
	return descent.Momentum{Rate: rate, Decay: momentum}
}

// withRate returns the method as it is if it has no rate.
func withRate(method descent.Option, rate float64) descent.Option {
	switch m := method.(type) {
	case descent.GD:
		return descent.GD{Rate: rate}
	case descent.FISTA:
		return descent.FISTA{Rate: rate}
	case descent.Momentum:
		return descent.Momentum{Rate: rate, Decay: m.Decay}
	case descent.Nesterov:
		return descent.Nesterov{Rate: rate, Decay: m.Decay}
	case descent.AdaGrad:
		return descent.AdaGrad{Rate: rate, Epsilon: m.Epsilon}
	case descent.RMSProp:
		return descent.RMSProp{Rate: rate, Decay: m.Decay, Epsilon: m.Epsilon}
	case descent.Adam:
		m.Rate = rate
		return m
	case descent.AdamW:
		m.Rate = rate
		return m
	case descent.Prodigy:
		m.Rate = rate
		return m
	case descent.Muon:
		m.Rate = rate
		return m
	}
	return method
}
