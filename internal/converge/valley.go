package converge

import (
	"math"
	"slices"

	"github.com/descent/descent/internal/constraint"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/num"
	"github.com/descent/descent/internal/optim"
	"github.com/descent/descent/internal/problem"
	"github.com/descent/descent/internal/vector"
)

// A valleySearch follows the valley that starts along the model's soft direction.
type valleySearch[T Float] struct {
	model  *quadraticModel[T]
	margin float64     // a change in loss that does not count
	walls  []eigenpair // over which to minimise at each point; none for a straight line

	missedFloor bool // that minimisation failed at the last point
	tooNarrow   bool // it did even after a short step
}

func (v *valleySearch[T]) searchBothWays() comparison {
	m := v.model
	var ofSize, ofScale float64 // the largest relative moves at a length of 1
	fallback := m.fallbackScale()
	for i, d := range m.softDirection {
		if d != 0 {
			ofSize = max(ofSize, vector.Abs(d/m.size[i]))
			ofScale = max(ofScale, vector.Abs(d)/max(m.scaleOf(i, fallback), float64(m.size[i])))
		}
	}
	if !(ofScale > 0) {
		return higher
	}
	first, last := 1/ofSize/firstValleyStepDivisor, maxValleyLength/ofScale
	forwards := v.searchOutwards(first, last)
	if forwards == lower {
		return lower
	}
	backwards := v.searchOutwards(-first, last)
	if backwards == lower {
		return lower
	}
	return max(forwards, backwards)
}

// searchOutwards takes longer and longer steps, until the loss has changed.
func (v *valleySearch[T]) searchOutwards(first, last float64) comparison {
	m, found := v.model, equal
	for t := first; math.Abs(t) <= last && m.err == nil; t *= valleyStepGrowth {
		switch c := v.compareAt(t); {
		case c == lower:
			v.extendWhileFalling(t, last)
			return lower
		case c == equal:
		case m.indefinite: // the curvature promises a fall, so look past a local rise
			found = higher
		case v.missedFloor && num.Finite(m.eval.Trial.Loss) && t/first < maxLostRatio:
			v.tooNarrow = true
			return higher
		case t == first:
			return higher
		default:
			c = v.bisectPlateauEnd(t/valleyStepGrowth, t)
			if c == higher && math.Abs(t) > last/levelLengthDivisor {
				return equal
			}
			return c
		}
	}
	return found
}

// searchTowardsZero subtracts ever more of the soft direction, which is a part of the iterate, and
// reports whether that lowers the loss. A term such as exp(−k·t) has an effect only near k = 0.
func (v *valleySearch[T]) searchTowardsZero() bool {
	for kept := 1.0 / valleyStepGrowth; kept > minShrinkFraction && v.model.err == nil; kept /= valleyStepGrowth {
		if c := v.compareAt(kept - 1); c != equal {
			return c == lower || v.bisectPlateauEnd(valleyStepGrowth*kept-1, kept-1) == lower
		}
	}
	return false
}

// extendWhileFalling goes on from a lower point while the loss falls, and makes the lowest the trial point.
func (v *valleySearch[T]) extendWhileFalling(t, last float64) {
	for trial := &v.model.eval.Trial; math.Abs(valleyStepGrowth*t) <= last; t *= valleyStepGrowth {
		lowest := trial.Loss
		if c := v.compareAt(valleyStepGrowth * t); c != lower || trial.Loss >= lowest {
			v.compareAt(t)
			return
		}
	}
}

// bisectPlateauEnd locates the end of a plateau, since the loss may dip there before it rises. The trial point is at far.
func (v *valleySearch[T]) bisectPlateauEnd(near, far float64) comparison {
	m := v.model
	rise := m.eval.Trial.Loss - m.it.Loss
	for i := 0; i < m.eval.Precision.Bits/2 && !(rise < edgeRiseFactor*v.margin) && m.err == nil; i++ {
		middle := (near + far) / 2
		switch c := v.compareAt(middle); c {
		case lower:
			return lower
		case equal:
			near = middle
		default:
			far, rise = middle, m.eval.Trial.Loss-m.it.Loss
		}
	}
	return higher
}

// compareAt makes the trial point the floor of the valley, at a length along the direction.
func (v *valleySearch[T]) compareAt(t float64) comparison {
	m := v.model
	v.missedFloor = false
	if len(v.walls) > 0 {
		v.minimizeOverWalls(t)
	} else {
		m.probe(t, m.softDirection)
	}
	switch rise := m.eval.Trial.Loss - m.it.Loss; {
	case rise < -v.margin:
		return lower
	case rise <= v.margin:
		return equal
	}
	return higher
}

// minimizeOverWalls descends along the other eigenvectors, preconditioned by their eigenvalues.
func (v *valleySearch[T]) minimizeOverWalls(t float64) {
	m, it, trial := v.model, v.model.it, &v.model.eval.Trial
	move, lastLengths := m.scratchVector(), make([]float64, len(v.walls))
	rise := func(lengths, slopes []float64) float64 {
		kernel.ScaleTo(move, T(t), m.softDirection)
		for k, pair := range v.walls {
			m.addEigenvector(move, lengths[k], pair)
		}
		copy(lastLengths, lengths)
		m.probe(1, move)
		for k, pair := range v.walls {
			slopes[k] = m.slopeAlong(pair, trial.Grad) - m.slopeAlong(pair, it.Grad) + m.slopeAlong(pair, it.ProjectedGrad())
		}
		return trial.Loss - it.Loss
	}
	end, ending := localDescent[float64]{
		objective: rise, preconditioner: v, maxEvaluations: maxFloorEvaluations,
		isDone: func(inner *problem.Iterate[float64]) bool {
			return inner.Gain <= floorRelativeTolerance*math.Abs(inner.Loss)+v.margin/floorMarginDivisor
		},
	}.run(lastLengths)
	v.missedFloor = ending != descentDone
	if !slices.Equal(end.X, lastLengths) {
		rise(end.X, make([]float64, len(end.X)))
	}
}

// Precondition implements [optim.Preconditioner] for the lengths along the walls.
func (v *valleySearch[T]) Precondition(dst, slopes []float64) {
	for k, pair := range v.walls {
		dst[k] = 0
		if curvature := max(math.Abs(pair.value), v.model.tol.minEigenvalue*pair.uncancelled); curvature > v.margin {
			dst[k] = slopes[k] / curvature
		}
	}
}

// A localDescent is a few steps of L-BFGS on a subproblem, without any optimality test.
type localDescent[T Float] struct {
	objective      func(x, grad []T) float64
	constraints    *constraint.Set[T]
	preconditioner optim.Preconditioner[T]
	noise          float64
	maxEvaluations int
	isDone         func(*problem.Iterate[T]) bool
}

func (d localDescent[T]) Evaluate(x, grad []T) float64 { return d.objective(x, grad) }

type descentEnding int

const (
	descentDone descentEnding = iota
	descentStalled
	descentCutOff // by its budget, or by an undefined loss
)

// descend runs a localDescent on the objective itself.
func (m *quadraticModel[T]) descend(start []T, isDone func(*problem.Iterate[T]) bool) (problem.Point[T], descentEnding) {
	var point problem.Point[T]
	return localDescent[T]{
		objective: func(x, grad []T) float64 {
			point.X, point.Grad = x, grad
			m.evaluate(&point)
			return point.Loss
		},
		constraints: m.eval.Constraints, noise: m.it.RelativeNoise, maxEvaluations: max(minDescentEvaluations, m.it.Step/2), isDone: isDone,
	}.run(start)
}

// run returns the lowest point that it finds.
func (d localDescent[T]) run(start []T) (end problem.Point[T], ending descentEnding) {
	ending = descentCutOff
	eval, it := &problem.Evaluator[T]{Constraints: d.constraints}, &problem.Iterate[T]{}
	eval.Init(problem.HostObjective[T]{Function: d}, len(start), nil, 1)
	eval.Limit = d.maxEvaluations
	eval.InitIterate(it, start, d.noise)
	method := optim.NewLBFGS(eval, it, optim.DefaultMemory, d.preconditioner)
	idleSteps := 0
	for err := eval.EvaluateIterate(it); err == nil && num.Finite(it.Loss) && num.Finite(it.GradNorm); {
		it.Gain, _ = method.Plan()
		if it.GradNorm == 0 || d.isDone(it) {
			return it.Point, descentDone
		}
		var outcome optim.Outcome
		outcome, err = method.Step(1)
		idleSteps = countWhile(!outcome.Accepted || eval.Trial.Loss >= it.Loss-it.LossNoise(), idleSteps)
		canContinue := outcome.Accepted
		if outcome.Accepted {
			eval.AcceptTrial(it)
			eval.UpdateGradNorm(it)
		} else {
			canContinue = method.Reset()
		}
		if err == nil && (!canContinue || idleSteps >= PlannerStallSteps) {
			ending = descentStalled
			break
		}
	}
	if best := eval.Best(); best != nil && eval.BestLoss < it.Loss-it.LossNoise() {
		it.Loss = eval.BestLoss
		_ = best.Download(it.X) // a host buffer cannot fail
	}
	return it.Point, ending
}
