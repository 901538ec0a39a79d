package dynamics

import (
	"fmt"
	"math"

	"github.com/descent/descent"
	"github.com/descent/descent/internal/advice"
	"github.com/descent/descent/internal/num"
)

// The checks in this file concern the learning rate, momentum and clipping.

const (
	lowRateFraction  = 0.02 // of the stable limit, below which a learning rate is too low
	maxGoodCondition = 100
	minRelativeGain  = 0.02 // in the loss, for a trial to count as better
)

// safeRate is half the stable limit of plain descent. Mini-batches need a further margin, which shrinks with momentum.
func (a *failureAnalyzer[T]) safeRate() float64 {
	if a.Stochastic {
		return (1 - a.Momentum) / (2 * a.sharpness)
	}
	return min(1, 0.75*a.Limit) / a.sharpness
}

func (a *failureAnalyzer[T]) checkStability() *Finding {
	const aboveLimit, atLimit = 1.001, 0.995
	if a.Limit == 0 {
		return nil
	}
	f, limit, safe := &Finding{Cause: RateTooHigh}, a.Limit/a.sharpness, a.safeRate()
	switch {
	case a.Stochastic && a.Status != descent.Diverged:
		return nil
	case !(limit > 0 && num.Finite(limit)) && a.Status == descent.Diverged:
		f.Text, safe = fmt.Sprintf("The rate %.3g overshoots, and the loss diverges", a.Rate), a.Rate/10
	case !(limit > 0):
		return nil
	case a.Rate > aboveLimit*limit && a.Batch > 0:
		f.Text = fmt.Sprintf("The rate %.3g is above the stable limit, which is about %.2g for batches of %d", a.Rate, limit, a.Batch)
	case a.Rate > aboveLimit*limit:
		f.Text = fmt.Sprintf("The rate %.4g is above the stable limit %.3g", a.Rate, limit)
	case a.Rate > atLimit*limit:
		f.Text = fmt.Sprintf("The rate %.4g is at the stable limit %.4g, so the iterates oscillate with almost no damping", a.Rate, limit)
	case a.Status == descent.Diverged:
		f.Text = fmt.Sprintf("The rate %.3g is within the stable limit at the start, but its steps reach points where the Hessian is larger or the loss is undefined", a.Rate)
		safe = min(safe, a.Rate/3)
	default:
		return nil
	}
	if a.Stochastic {
		return a.adviseOrDefault(f, a.rateRemedy(safe), a.rateRemedy(safe/5), a.rateRemedy(safe/25))
	}
	return a.adviseOrDefault(f, a.rateRemedy(safe), a.momentumRemedy(safe), a.rateRemedy(safe/5), a.rateRemedy(safe/25))
}

func (a *failureAnalyzer[T]) checkLowRate() *Finding {
	limit := a.Limit / a.sharpness
	if !a.RateGiven || !(a.Rate < lowRateFraction*limit && num.Finite(limit)) {
		return nil
	}
	f := &Finding{Cause: RateTooLow, Text: fmt.Sprintf(
		"The rate %.3g is too small for the largest Hessian eigenvalue: it is %s times below the stable limit %.3g", a.Rate, formatEstimate(limit/a.Rate), limit)}
	if steps := a.hessian.estimateSteps(a.Rate, a.Momentum); steps > float64(a.Steps) {
		f.Text += fmt.Sprintf(", and would need an estimated %s steps", formatEstimate(steps))
	}
	return a.adviseOrDefault(f, a.rateRemedy(a.safeRate()), a.momentumRemedy(a.safeRate()))
}

func (a *failureAnalyzer[T]) checkClipping() *Finding {
	const minNormRatio = 10
	if a.Clip == 0 || !(a.monitor.History.slice(0.5, 1).mean(func(s Segment) float64 { return s.GradNorm }) > minNormRatio*a.Clip) {
		return nil
	}
	f := &Finding{Cause: ClipTooTight, Text: fmt.Sprintf("Clipping to %.3g makes every step far shorter than the gradient, whose norm is still %.3g", a.Clip, a.GradNorm)}
	return a.adviseOrDefault(f, remedy[T]{drop: []Setting{advice.Clip}, opts: []descent.Option{descent.Clip(0)}})
}

func (a *failureAnalyzer[T]) checkMomentum() *Finding {
	const underdampingFactor = 20
	if a.Momentum == 0 || !(a.hessian.Min > 0) || 1-a.Momentum > (1-a.hessian.criticallyDamped(a.Rate).Decay)/underdampingFactor {
		return nil
	}
	f := &Finding{Cause: MomentumTooHigh, Text: fmt.Sprintf(
		"The momentum %v is underdamped, so the run oscillates around the minimum and takes about %s steps to halve the amplitude", a.Momentum, formatEstimate(2*math.Ln2/(1-a.Momentum)))}
	return a.adviseOrDefault(f, a.momentumRemedy(min(a.Rate, a.safeRate())))
}

func (a *failureAnalyzer[T]) checkConditioning() *Finding {
	if _, isGD := a.Method.(descent.GD); !isGD && a.Limit == 0 || !a.hessian.isIllConditioned() {
		return nil
	}
	tuned := a.momentumRemedy(1 / a.sharpness)
	if a.Momentum > 0 && a.hessian.estimateSteps(a.Rate, a.Momentum) < 3*tuned.expectedSteps {
		return nil // the momentum is near its optimum already
	}
	return a.adviseOrDefault(&Finding{Cause: IllConditioned, Text: a.hessian.describeConditioning()}, tuned)
}

func (c Curvature) isIllConditioned() bool {
	return c.Condition() > maxGoodCondition && num.Finite(c.Condition())
}

func (c Curvature) describeConditioning() string {
	return fmt.Sprintf("The problem is ill-conditioned: its curvature runs from %s to %s, a condition number of %s, so a learning rate "+
		"that is stable for the largest Hessian eigenvalue is slow for the smallest", formatThreeDigits(c.Min), formatThreeDigits(c.Max), formatEstimate(c.Condition()))
}

// checkRateByTrials compares a few learning rates, where theory gives no limit or the run was stochastic.
func (a *failureAnalyzer[T]) checkRateByTrials() *Finding {
	const minFractionOfDecrease, minFractionOfLoss, minRateRatio = 0.1, 0.03, 3
	if !a.RateGiven || a.Limit > 0 && !a.Stochastic && !a.Status.OK() {
		return nil
	}
	best, bestRate := a.searchRate()
	finalLoss := a.Move(a.X)
	improved := best.steps > 0 && !a.Status.OK() ||
		!(finalLoss-best.loss <= max(minFractionOfDecrease*(a.startLoss-best.loss), minFractionOfLoss*math.Abs(best.loss)))
	if !best.succeeded || !improved || bestRate < minRateRatio*a.Rate && a.Rate < minRateRatio*bestRate {
		return nil
	}
	f, size := &Finding{Cause: RateTooHigh}, "large"
	if bestRate > a.Rate {
		f.Cause, size = RateTooLow, "small"
	}
	f.Text = fmt.Sprintf("The rate %.3g is too %s: the loss ended at %.4g, and a short trial at %v reached %.4g", a.Rate, size, finalLoss, bestRate, best.loss)
	a.advise(f, a.rateRemedy(bestRate), best)
	return f
}

func (a *failureAnalyzer[T]) searchRate() (best trialResult, bestRate float64) {
	rates := []float64{0.01, 0.001, 0.1, 1e-4, 1}
	if a.Limit > 0 {
		rates = []float64{a.safeRate(), a.safeRate() / 5, 3 * a.safeRate()}
	}
	best.loss = math.Inf(1)
	for _, rate := range rates {
		if !(rate > 0 && num.Finite(rate)) {
			continue
		}
		if t := a.runTrial(a.rateRemedy(rate)); t.succeeded && t.isBetterThan(best) {
			best, bestRate = t, roundTwoDigits(rate)
		}
	}
	return best, bestRate
}

// checkNoiseFloor continues the run with a decaying learning rate, to measure the excess loss due to noise.
func (a *failureAnalyzer[T]) checkNoiseFloor() *Finding {
	if !a.Stochastic || !a.RateGiven || a.Schedule != nil || a.Status == descent.Diverged || a.isRuleBelowNoise() || !hasPlateaued(a.monitor.History) {
		return nil
	}
	steps := max(min(a.trialEvaluations(a.Batch)-2, a.Steps/2), 1)
	decay := func(step, _ int) float64 { return descent.Linear{}.Factor(step, steps) }
	finalLoss := a.Move(a.X)
	t := a.runTrial(remedy[T]{start: a.X, opts: []descent.Option{descent.ScheduleFunc(decay), descent.MaxSteps(steps)}})
	if !(finalLoss-t.loss > minRelativeGain*math.Abs(finalLoss) || !a.Status.OK() && t.loss < finalLoss) {
		return nil
	}
	return &Finding{Cause: NoiseFloor, Use: []Assignment{linearSchedule()}, Text: fmt.Sprintf(
		"The run is at its noise floor: at the constant learning rate %.3g mini-batch noise holds the loss at %.5g, and a decaying rate reduced it to %.5g", a.Rate, finalLoss, t.loss)}
}

func (a *failureAnalyzer[T]) checkDeadUnits() *Finding {
	a.Move(a.Start)
	if !a.RateGiven || a.findDeadLayer(a.probe.State().Grad) != nil {
		return nil
	}
	finalLoss := a.Move(a.X)
	layer := a.findDeadLayer(a.probe.State().Grad)
	if layer == nil {
		return nil
	}
	// Dead units that do not raise the loss are only spare capacity.
	best, rate := a.searchRate()
	if !best.succeeded || rate > a.Rate/2 || finalLoss < (1+minRelativeGain)*best.loss {
		return nil
	}
	f := &Finding{Cause: DeadUnits, Text: fmt.Sprintf(
		"%d of the %d units of hidden layer %d are dead: the learning rate %.3g has left them with a zero gradient on every row", layer.deadUnits, layer.units, layer.number, a.Rate)}
	a.advise(f, a.rateRemedy(rate), best)
	return f
}
