package dynamics

import (
	"context"
	"math"
	"math/bits"
	"slices"
	"time"

	"github.com/descent/descent"
	"github.com/descent/descent/internal/num"
)

// Regime is how a run at a fixed or scheduled rate behaved in the end.
type Regime string

// The regimes. A method that chooses its own steps has none.
const (
	Monotone        Regime = "monotone"
	Oscillating     Regime = "oscillating"
	Cycling         Regime = "cycling"
	Diverging       Regime = "diverging"
	Slow            Regime = "slow"
	AtNoiseFloor    Regime = "at the noise floor"
	EdgeOfStability Regime = "at the edge of stability"
)

// A Portrait is what [Monitor.Record] measures of a run once it has ended. Its budget is 2%
// of the run's estimated cost, or a few hundredths of a second; what exceeds that is NaN or left out.
type Portrait struct {
	Stochastic bool
	// StabilityBound is the product of rate and sharpness above which the method is unstable, or 0 if it has none.
	StabilityBound float64
	Sharpness      []StepValue // along the run
	Curvature      Curvature   // at the returned point
	Convexity      Convexity
	Map            *LossGrid // for one or two parameters
	Rows           int       // that these were measured on, if not all

	Regime Regime
	// PredictedContraction is the contraction that the curvature implies, to compare with
	// [History.Contraction]. It is NaN unless the method is plain descent or the heavy
	// ball, on all rows and at a constant rate.
	PredictedContraction float64
}

func (r *recorder[T]) measurePortrait(ctx context.Context, e *descent.Ending[T]) *Portrait {
	const (
		minBudget, minBudgetWithMap = 15 * time.Millisecond, 50 * time.Millisecond
		runCostDivisor              = 50
		plannedEvaluations          = 400
		minEvaluations              = 150 // for more than the sharpness
		evaluationOverhead          = 50 * time.Nanosecond
	)
	p := &Portrait{Stochastic: e.Stochastic, StabilityBound: e.Limit, Curvature: Curvature{Max: math.NaN(), Min: math.NaN()}, PredictedContraction: math.NaN()}
	defer func() { p.Regime = r.classifyRegime(e, p) }()
	if ctx.Err() != nil {
		return p
	}
	budget := max(minBudget, newSampledSurface(e, r.Monitor, evaluationBudget).runCost(e)/runCostDivisor)
	if len(e.X) <= 2 {
		budget = max(budget, minBudgetWithMap)
	}
	surface := newSampledSurface(e, r.Monitor, budget/plannedEvaluations)
	defer surface.selectAllRows()
	surface.open(ctx, e)
	p.Rows = len(surface.sample)
	evaluations := int(budget / (surface.cost + evaluationOverhead))
	if evaluations > minEvaluations {
		p.Map = surface.sampleGrid(r.History, evaluations/3)
		p.Convexity = surface.Convexity(e.X)
		surface.Move(e.X)
		p.Curvature = surface.measureCurvature(min(evaluations/12, maxLanczosSteps))
		p.Convexity.applyCurvature(p.Curvature)
	}
	// Taken in bit-reversed order, the points cover the whole run however soon the budget ends.
	for i := range uint8(64) {
		if index := int(bits.Reverse8(i) >> 2); index < len(r.iterates) && surface.probe.State().Evaluations+maxSharpnessSteps < evaluations {
			surface.Move(r.iterates[index].x)
			if sharpness := surface.Sharpness(); num.Finite(sharpness) && ctx.Err() == nil {
				p.Sharpness = append(p.Sharpness, StepValue{r.iterates[index].step, sharpness})
			}
		}
	}
	slices.SortFunc(p.Sharpness, func(a, b StepValue) int { return a.Step - b.Step })
	if isHeavyBall(e) && !e.Stochastic && e.Schedule == nil && e.Clip == 0 {
		p.PredictedContraction = p.Curvature.Contraction(e.Rate, e.Momentum)
	}
	return p
}

func isHeavyBall[T descent.Float](e *descent.Ending[T]) bool {
	switch e.Method.(type) {
	case descent.GD, descent.Momentum:
		return e.Rate > 0
	}
	return false
}

func (r *recorder[T]) classifyRegime(e *descent.Ending[T], p *Portrait) Regime {
	const minReversedFraction, slowContraction, cyclingContraction = 0.02, 0.999, 1 - 1e-6
	h := r.History
	switch {
	case e.Rate == 0 || len(h) < 2:
		return ""
	case e.Status == descent.Diverged:
		return Diverging
	case e.Stochastic && e.Schedule == nil && hasPlateaued(h):
		return AtNoiseFloor
	case e.Stochastic:
		return ""
	}
	late := h.slice(0.5, 1)
	reversing := late.mean(func(s Segment) float64 { return float64(boolToInt(s.Reversed)) }) > minReversedFraction
	slow := !(h.Contraction() < slowContraction)
	switch {
	case reversing && p.reachedStabilityBound(h[len(h)-1].Rate):
		return EdgeOfStability
	case reversing && slow && e.Status != descent.Converged && hasPlateaued(h) && !(h.Contraction() < cyclingContraction):
		return Cycling
	case slow:
		return Slow
	case reversing:
		return Oscillating
	}
	return Monotone
}

// reachedStabilityBound reports whether the sharpness rose from well below the stable limit, and stayed at it.
func (p *Portrait) reachedStabilityBound(rate float64) bool {
	const minSamples, tolerance, maxInitialFraction = 4, 0.15, 0.8
	if len(p.Sharpness) < minSamples || p.StabilityBound == 0 {
		return false
	}
	late, atLimit := p.Sharpness[len(p.Sharpness)/2:], 0
	for _, s := range late {
		atLimit += boolToInt(isClose(1, s.Value*rate/p.StabilityBound, tolerance))
	}
	return p.Sharpness[0].Value*rate < maxInitialFraction*p.StabilityBound && 2*atLimit > len(late)
}

// hasPlateaued reports whether the last quarter of a run hardly improved on the quarter before.
func hasPlateaued(h History) bool {
	const maxRelativeDecrease = 0.03
	before, last := h.lastQuarterLosses()
	return before-last <= maxRelativeDecrease*math.Abs(last)
}
