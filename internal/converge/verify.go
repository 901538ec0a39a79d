package converge

import (
	"math"
	"slices"

	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/num"
	"github.com/descent/descent/internal/splitmix"
	"github.com/descent/descent/internal/termination"
	"github.com/descent/descent/internal/vector"
)

// A model of the curvature can be wrong. The functions here check its claims against the loss itself.

// correctScales finds the parameters that have become tiny and still matter, such as the factor of a huge
// exponential. The model took them for zero, and must measure them at their own size. It reports whether there are any.
func (t *Tester[T]) correctScales() (corrected bool) {
	it, m := t.it, &t.model
	if len(it.X) > maxDenseLen || it.GradNorm == 0 {
		return false
	}
	margin := tinyParameterEffect*(m.gain+it.LossNoise()) + tinyParameterSpan*t.tol.gainOfFall*m.span
	// After a very distant start, any loss is within the margin.
	unfitted := t.config.GaussNewton != nil && t.config.GaussNewton.ExpectsGain()
	for i, v := range it.X {
		if v == 0 || vector.Abs(v) >= float64(m.size[i]) {
			continue
		}
		move := m.scratchVector()
		clear(move)
		move[i] = -v
		loss := t.probeLoss(1, move)
		if math.IsNaN(loss) || loss > it.Loss+margin || unfitted && math.Abs(loss-it.Loss) > it.Loss/2 {
			m.scale[i], corrected = T(vector.Abs(v)), true
		}
	}
	return corrected
}

// tryNewtonStep reports whether it found a lower trial point along the Newton step.
func (t *Tester[T]) tryNewtonStep() bool {
	for length := 1.0; length > minNewtonFraction && t.model.gain > 0; length /= 4 {
		if loss := t.probeLoss(length, t.model.newtonStep); loss < t.it.Loss-t.it.LossNoise() {
			return true
		}
	}
	return false
}

// tryZeroingParameters reports whether the loss is far lower with the vanishing parameters at zero.
// Where a minimum there has no curvature, every method approaches it only slowly.
func (t *Tester[T]) tryZeroingParameters() bool {
	move := t.model.scratchVector()
	clear(move)
	for i, v := range t.it.X {
		if vector.Abs(v) < vanishingRatio*float64(t.model.scale[i]) {
			move[i] = -v
		}
	}
	return t.it.Loss > 0 && kernel.MaxAbs(move) > 0 && t.probeLoss(1, move) < vanishingLossRatio*t.it.Loss
}

// followRay takes growing steps along a direction, which it overwrites, for as long as the loss does not rise.
// It stops the run if the objective is unbounded below or, at a stationary iterate, has its infimum at infinity.
func (t *Tester[T]) followRay(direction []T, stationary bool) (fell bool, decision Decision) {
	it, trial, precision := t.it, &t.eval.Trial, t.eval.Precision
	if it.GradNorm == 0 {
		return false, decision
	}
	if nonzero := t.model.dropMinorComponents(direction); !nonzero {
		return false, decision
	}
	size, norm := max(kernel.MaxAbs(it.X), t.model.fallbackScale()), kernel.MaxAbs(direction)
	loss, lastFall, reached := it.Loss, 0.0, 0.0
	for length, growth := 2.0, 2.0; length*norm < precision.MaxGrowth*size; length, growth = length*growth, growth*rayAcceleration {
		if defined := t.probe(length, direction); !defined && !math.IsInf(trial.Loss, -1) {
			break
		}
		fell = fell || trial.Loss < it.Loss-t.model.margin()
		if trial.Loss > loss+it.RelativeNoise*math.Abs(loss) {
			return fell, decision
		}
		loss, lastFall, reached = trial.Loss, loss-trial.Loss, kernel.MaxAbs(trial.X)
		if loss < precision.MinLoss {
			return true, Decision{Action: Stop, Stop: termination.Unbounded(loss, reached)}
		}
	}
	switch {
	case reached < minRayLength*size:
	case fell && lastFall > minLastFallRatio*(it.Loss-loss):
		decision = Decision{Action: Stop, Stop: termination.Unbounded(loss, reached)}
	case stationary:
		decision = stopFor(termination.InfimumAtInfinity, "the loss has no minimum here: it only approaches %.6g as the parameters grow without limit; "+
			"add bounds or a penalty, or start elsewhere", loss)
	}
	return fell, decision
}

// checkZeroDerivatives stops the run if the loss has a slope along the parameters whose derivatives are exactly zero.
func (t *Tester[T]) checkZeroDerivatives() Decision {
	it, m, trial := t.it, &t.model, &t.eval.Trial
	if t.eval.Constraints.HasL1() || !slices.Contains(it.Grad, 0) {
		return Decision{}
	}
	move, random, fallback := m.scratchVector(), splitmix.New(0, splitmix.ProbeStream, zeroGradientDraw), m.fallbackScale()
	clear(move)
	for i, g := range it.Grad {
		if g == 0 {
			move[i] = T(random.Signed() * m.typicalSize(i, fallback))
		}
	}
	var changes [2]float64
	noise := significanceFactor*it.LossNoise() + it.RelativeNoise*math.Abs(m.fall())
	for k, length := range [...]float64{t.eval.Precision.CentralStep, 4 * t.eval.Precision.CentralStep} {
		t.probe(length, move)
		changes[k] = trial.Loss - it.Loss
		if !(math.Abs(changes[k]) > noise) || math.Abs(length*kernel.Dot(trial.Grad, move)) > math.Abs(changes[k])/significanceFactor {
			return Decision{}
		}
	}
	if growth := changes[1] / changes[0]; growth > minLinearGrowth && growth < maxLinearGrowth {
		return stopFor(termination.WrongGradient, "the loss changes where its derivatives are exactly zero, so the gradient is wrong: "+
			"write every element of grad, and test it with CheckGradient")
	}
	return Decision{}
}

// measureLossNoise evaluates the iterate again, and returns the change in loss if that exceeds rounding error, or else 0.
func (t *Tester[T]) measureLossNoise() float64 {
	t.probe(0, t.it.X)
	t.eval.RejectTrial(t.it)
	change := math.Abs(t.eval.Trial.Loss - t.it.Loss)
	if change > significanceFactor*t.it.LossNoise()+t.tol.stalledGain*math.Abs(t.model.fall()) {
		return change
	}
	return 0
}

// DetectNoise sets [Tester.IsNoisy] if the loss or the gradient differs between two evaluations of the iterate.
func (t *Tester[T]) DetectNoise() error {
	if !t.noisy {
		space, change := &t.eval.Space, t.measureLossNoise()
		t.noisy = t.err == nil && (change > 0 || space.Distance(t.eval.Trial.Grad, t.it.Grad) > gradientNoiseRatio*space.Norm(t.it.Grad))
	}
	return t.err
}

// dropMinorComponents zeroes the small components of a direction, which a long
// step would magnify, and reports whether any component is left.
func (m *quadraticModel[T]) dropMinorComponents(direction []T) bool {
	var largest float64
	fallback := m.fallbackScale()
	for i, d := range direction {
		largest = max(largest, vector.Abs(d)/m.scaleOf(i, fallback))
	}
	for i, d := range direction {
		if vector.Abs(d) < minorComponentRatio*largest*m.scaleOf(i, fallback) {
			direction[i] = 0
		}
	}
	return largest > 0 && num.Finite(largest)
}
