package dynamics

import (
	"fmt"
	"math"
	"slices"

	"github.com/descent/descent"
	"github.com/descent/descent/internal/advice"
	"github.com/descent/descent/internal/num"
)

// minTrendSegments is the shortest history whose trend is analyzed.
const minTrendSegments = 10

// A finishedRun answers what follows from a run's history and settings, without evaluating the objective.
type finishedRun[T descent.Float] struct {
	*descent.Ending[T]
	monitor *Monitor
}

// stoppedPrematurely reports whether a rule of the caller's was met with the loss and gradient norm almost unchanged.
func (r finishedRun[T]) stoppedPrematurely() bool {
	const minGradNormRatio, maxRelativeDecrease = 0.9, 0.01
	h := r.monitor.History
	return r.Rules > 0 && !r.Stochastic && len(h) > 1 && h[0].Step == 0 &&
		r.GradNorm > minGradNormRatio*h[0].GradNorm && h[0].Loss-r.Loss < maxRelativeDecrease*math.Abs(h[0].Loss)
}

func (r finishedRun[T]) isRuleBelowNoise() bool {
	return r.Status == descent.OutOfSteps && !r.monitor.Truncated && r.Stochastic && r.Rules > 0 && r.MaxSteps >= trialMaxSteps && hasPlateaued(r.monitor.History)
}

// madePoorProgress reports whether a planned run ended near its initial loss, spiked far above it, or was still decreasing steadily.
func (r finishedRun[T]) madePoorProgress() bool {
	const (
		fewRows, manyRows = 32, 512 // few estimate the initial loss roughly; many do so closely, if the run is slow
		spikeFactor       = 3
		minRoughDecrease  = 0.5
		minCloseDecrease  = 0.15
		maxLateFraction   = 0.1 // of the whole decrease, in the last quarter
	)
	h := r.monitor.History
	if len(h) < minTrendSegments {
		return false
	}
	initialLoss := func(rows int) float64 {
		if r.Batch == 0 {
			return h[0].Loss
		}
		return h[:min(len(h)/8, 1+rows/r.Batch)].meanLoss()
	}
	first, early := initialLoss(fewRows-1), initialLoss(manyRows)
	before, last := h.lastQuarterLosses()
	spiked := slices.ContainsFunc(h, func(s Segment) bool {
		return (r.Batch == 0 || s.Steps*r.Batch >= fewRows) && s.Loss > first+spikeFactor*math.Abs(first)
	})
	stagnated := first-last < minRoughDecrease*math.Abs(first) && early-last < minCloseDecrease*math.Abs(early)
	return spiked || stagnated || before-last > maxLateFraction*(max(first, early)-last)
}

// hasExcessNoise reports whether a constant learning rate is likely to hold the loss well above its minimum.
// At equilibrium that excess is rate·E‖g‖²/4(1 − momentum).
func (r finishedRun[T]) hasExcessNoise() bool {
	const minFractionOfLoss, minFractionOfInitialLoss = 0.05, 1e-9
	h := r.monitor.History
	if !r.Stochastic || !r.RateGiven || r.Schedule != nil || r.Limit == 0 || len(h) < minTrendSegments || !hasPlateaued(h) {
		return false
	}
	late := h.slice(0.5, 1)
	late = late[:len(late)-1] // the last step is not of a batch
	excess := r.LossUnit * r.Rate * late.mean(func(s Segment) float64 { return s.GradNorm * s.GradNorm }) / (4 * (1 - r.Momentum))
	return excess > minFractionOfLoss*math.Abs(late.meanLoss()) && excess > minFractionOfInitialLoss*math.Abs(h[0].Loss)
}

type deadLayer struct{ number, deadUnits, units int }

// findDeadLayer returns the first weight matrix in which three quarters of the units, its columns, have a zero gradient.
func (r finishedRun[T]) findDeadLayer(grad []T) *deadLayer {
	network, ok := r.Objective.(descent.Matrices)
	if !ok {
		return nil
	}
	for i, m := range network.Matrices() {
		layer := deadLayer{number: i + 1, units: m.Cols}
		for unit := range m.Cols {
			row := 0
			for row < m.Rows && grad[m.Offset+row*m.Cols+unit] == 0 {
				row++
			}
			layer.deadUnits += boolToInt(row == m.Rows)
		}
		if 4*layer.deadUnits >= 3*layer.units {
			return &layer
		}
	}
	return nil
}

func (r finishedRun[T]) findingFromStatus() Finding {
	progress := num.FormatCount(r.Steps, "step")
	if before, last := r.monitor.History.lastQuarterLosses(); len(r.monitor.History) > 1 && last < before {
		progress += " while the loss was still decreasing"
	}
	switch {
	case r.isRuleBelowNoise():
		f := Finding{Cause: RuleTooStrict, Drop: ruleSettings(), Text: fmt.Sprintf(
			"The loss has plateaued at %.6g, and mini-batch noise keeps the stopping rule from being met", r.Loss)}
		if r.RateGiven && r.Schedule == nil {
			f.Use = []Assignment{linearSchedule()}
		}
		return f
	case r.Status == descent.OutOfSteps:
		f := Finding{Cause: Budget, Text: "The run reached its limit of " + progress, Drop: []Setting{advice.MaxSteps}}
		if !r.Stochastic && r.MaxSteps >= trialMaxSteps/10 {
			f.Use, f.Drop = []Assignment{advice.MaxSteps.To(10 * r.MaxSteps)}, nil
		}
		return f
	case r.Status == descent.OutOfTime:
		return Finding{Cause: Budget, Text: "The run reached its time limit after " + progress, Drop: []Setting{advice.MaxTime}}
	case r.Status == descent.Interrupted:
		return Finding{Cause: Interruption, Text: fmt.Sprintf("The run was interrupted after %s; a run with %v can continue with %v", progress, advice.Checkpoint, advice.Resume)}
	case r.Status == descent.Unbounded:
		return Finding{Cause: NoMinimum, Text: "There is no minimum: the objective is unbounded below, so check its sign, or add bounds"}
	case r.Status == descent.Diverged && r.RateGiven:
		return Finding{Cause: RateTooHigh, Text: fmt.Sprintf("The loss diverged at the learning rate %.3g", r.Rate), Drop: []Setting{advice.Rate}}
	}
	return FromReason(r.Reason)
}
