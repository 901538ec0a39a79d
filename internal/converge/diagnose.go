package converge

import (
	"math"

	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/linalg"
	"github.com/descent/descent/internal/optim"
	"github.com/descent/descent/internal/splitmix"
	"github.com/descent/descent/internal/termination"
)

// An Accuracy bounds the power iteration.
type Accuracy struct {
	iterations int
	tolerance  float64
}

// The accuracies for choosing a learning rate, and for advice on one.
var (
	Coarse = Accuracy{12, 2e-3}
	fine   = Accuracy{40, 2e-5}
)

// MethodInfo is what a [Diagnoser] knows of the method.
type MethodInfo struct {
	StabilityLimit float64 // see [optim.Traits]
	Momentum       float64
	Scheduled      bool // the learning rate varies
}

// A Diagnoser measures the objective at the iterate, to choose a learning rate or find the cause of a failure.
// A finding is a [termination.Stop] whose reason is advice, or nil. After an error it finds nothing.
type Diagnoser[T Float] struct {
	prober[T]
	method    MethodInfo
	firstNorm float64
	noisy     bool
}

// Diagnoser returns one for the tester's run.
func (t *Tester[T]) Diagnoser(method MethodInfo) *Diagnoser[T] {
	return &Diagnoser[T]{prober[T]{eval: t.eval, it: t.it}, method, t.history.FirstNorm, t.noisy}
}

// Err returns the first error of an evaluation.
func (d *Diagnoser[T]) Err() error { return d.err }

// LargestEigenvalue estimates that of the Hessian, in magnitude. It is NaN if the objective is undefined nearby.
func (d *Diagnoser[T]) LargestEigenvalue(accuracy Accuracy) float64 {
	it, space, forwardStep := d.it, &d.eval.Space, d.eval.Precision.ForwardStep
	v, random := space.New(), splitmix.New(0, splitmix.ProbeStream, powerIterationDraw)
	for i := range v {
		v[i] = T(random.Uniform() - 0.5)
	}
	h := safetyFactor * forwardStep * max(space.Norm(it.X), min(1, math.Abs(it.Loss)/it.GradNorm))
	switch {
	case d.noisy: // over a short distance the gradient changes by its noise alone
		h = max(1, space.Norm(it.X))
	case !(h > 0):
		h = forwardStep
	}
	return linalg.PowerIteration(v, accuracy.iterations, accuracy.tolerance, space.Norm, func(norm float64) float64 {
		d.eval.Constraints.PointInwards(v, it.X)
		defined := d.probe(h/norm, v) || d.probe(-h/norm, v)
		if !defined {
			return math.NaN()
		}
		kernel.Sub(v, d.eval.Trial.Grad, it.Grad)
		return h
	})
}

// CheckStability compares the learning rate of a run that diverged with the curvature.
func (d *Diagnoser[T]) CheckStability() *termination.Stop {
	eigenvalue := d.LargestEigenvalue(fine)
	limit, safeRate := d.method.StabilityLimit/eigenvalue, 1/eigenvalue
	if !(limit < d.it.Rate) {
		return nil
	}
	if d.eval.Stochastic {
		safeRate *= (1 - d.method.Momentum) / 2
	}
	return termination.Stopf(termination.RateTooLarge, "the rate %.3g is above the stable limit %.3g, so try a rate of %.2g", d.it.Rate, limit, safeRate)
}

// CheckRate compares the learning rate of a run that makes too little progress with the curvature.
func (d *Diagnoser[T]) CheckRate() *termination.Stop {
	it := d.it
	if d.method.StabilityLimit == 0 || d.eval.Stochastic || it.Step == 0 {
		return nil
	}
	eigenvalue := d.LargestEigenvalue(fine)
	switch limit := d.method.StabilityLimit / eigenvalue; {
	case !(eigenvalue > 0):
	case it.Rate > unstableRateRatio*limit:
		return termination.Stopf(termination.RateTooLarge, "the learning rate %.3g is too large for the stable limit %.3g, so try a rate of %.2g", it.Rate, limit, 1/eigenvalue)
	case it.Rate < smallRateRatio*limit && !d.method.Scheduled && it.GradNorm > unconvergedNormRatio*d.firstNorm:
		return termination.Stopf(termination.RateTooSmall, "the learning rate %.3g is too small for the largest Hessian eigenvalue %.3g, so try a rate of %.2g",
			it.Rate, eigenvalue, 1/eigenvalue)
	}
	return nil
}

// CheckStepBudget finds whether all the steps up to a large limit would not take a run at a fixed learning rate near a minimum.
func (d *Diagnoser[T]) CheckStepBudget(maxSteps int) *termination.Stop {
	it, space, trial := d.it, &d.eval.Space, &d.eval.Trial
	if it.Step < minSlowSteps || maxSteps < minSlowBudget || it.GradNorm < slowNormRatio*d.firstNorm {
		return nil
	}
	// The gradient only shrinks on the way, so the run would get less far than this.
	loss := d.probeLoss(-it.Rate/(1-d.method.Momentum)*float64(maxSteps-it.Step), it.Grad)
	if !(loss < it.Loss) || space.Dot(trial.Grad, it.Grad) < slowAlignment*it.GradNorm*it.GradNorm || space.Norm(trial.Grad) > it.GradNorm {
		return nil
	}
	return d.CheckRate()
}

// CheckGradient compares the gradient with the slope that the loss shows along it.
func (d *Diagnoser[T]) CheckGradient() *termination.Stop {
	it, space, trial, downhill := d.it, &d.eval.Space, &d.eval.Trial, d.it.ProjectedGrad()
	if it.GradNorm == 0 {
		return nil
	}
	if loss := d.probeLoss(0, it.X); loss == it.Loss && space.Distance(trial.Grad, it.Grad) > gradientNoiseRatio*space.Norm(it.Grad) {
		return termination.Stopf(termination.WrongGradient, "two evaluations at one point give different gradients, so the gradient is wrong: overwrite grad, and do not add to it")
	}
	length := safetyFactor * d.eval.Precision.CentralStep * optim.InitialRate(d.eval, it)
	var ratios [2]float64 // of the measured slope to the gradient's
	for i, t := range [...]float64{length, length / 4} {
		loss := d.probeLoss(-t, downhill)
		predicted := t * it.GradNorm * it.GradNorm
		switch {
		case d.err != nil:
			return nil //nolint:nilerr // the exported caller returns d.err
		case math.IsNaN(loss):
			return termination.Stopf(termination.NoProgress, "the objective is undefined just downhill of here, so add bounds that keep it defined")
		case predicted < significanceFactor*it.LossNoise() || kernel.Dot(trial.Grad, downhill) < kernel.Dot(it.Grad, downhill)/2:
			return nil
		}
		ratios[i] = (it.Loss - loss) / predicted
	}
	switch {
	case math.Abs(ratios[0]-ratios[1]) > slopeAgreement*max(1, math.Abs(ratios[1])) || math.Abs(ratios[1]-1) < slopeTolerance:
		return nil
	case ratios[1] < 0:
		return termination.Stopf(termination.WrongGradient, "the loss rises where the gradient says it falls, so the gradient is wrong, perhaps in sign: test it with CheckGradient")
	}
	return termination.Stopf(termination.WrongGradient, "the loss falls %.3g times as fast as the gradient says, so the gradient is wrong: test it with CheckGradient", ratios[1])
}
