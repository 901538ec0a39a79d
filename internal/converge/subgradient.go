package converge

import (
	"math"

	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/termination"
)

// CheckNonsmooth is the last test of a run that cannot go on, after [Tester.CheckStalled]
// has found no smooth minimum. It stops at a pole, or at a minimum on a kink.
func (t *Tester[T]) CheckNonsmooth() (decision Decision, err error) {
	if t.history.isAtPole(t.it.Loss, t.it.GradNorm) {
		return stopFor(termination.UnboundedBelow, "the objective is unbounded below: the iterate approaches a pole, "+
			"with loss %.6g and gradient norm %.3g; add bounds", t.it.Loss, t.it.GradNorm), nil
	}
	if ratio := t.model.minSubgradientRatio(); ratio <= kinkTolerance {
		if lower := t.model.tryCoordinateSteps(); !lower {
			decision = stopFor(termination.Minimum, "the point is a kink where the gradients on all sides cancel to %.3g of their norm, within %.3g", ratio, kinkTolerance)
		}
	}
	return decision, t.err
}

// minSubgradientRatio tests for a minimum at a kink, such as that of |x|, where no gradient is small but a convex
// combination of nearby ones is. It returns the least norm of one that it finds (Wolfe, 1975), over the largest gradient's.
func (m *quadraticModel[T]) minSubgradientRatio() float64 {
	it, space := m.it, &m.eval.Space
	if len(it.X) > maxDenseLen || m.eval.Constraints.HasL1() || m.size == nil || it.Step == 0 {
		return 1
	}
	mean, move, next := space.New(), space.New(), space.New()
	// sampleGradient sets next to the gradient at a distance against the mean, and returns its norm.
	sampleGradient := func(distance float64) float64 {
		kernel.Mul(move, mean, m.size)
		if defined := m.probe(-distance/space.Norm(mean), move); !defined {
			return math.NaN()
		}
		kernel.Mul(next, m.eval.Trial.Grad, m.size)
		return space.Norm(next)
	}
	kernel.Mul(mean, it.Grad, m.size)
	largest, distance := space.Norm(mean), m.eval.Precision.ForwardStep
	if !(largest > 0) {
		return 1
	}
	// On a smooth function, however sharply curved, the gradient would grow with the distance.
	far := sampleGradient(kinkDistanceRatio * distance)
	near := sampleGradient(distance)
	if !(far < 2*near) {
		return 1
	}
	for range kinkSamplesPerParameter * len(it.X) {
		largest = max(largest, sampleGradient(distance))
		kernel.Sub(next, next, mean)
		weight := min(-kernel.Dot(mean, next)/kernel.Dot(next, next), 1)
		if !(weight > 0) {
			break
		}
		kernel.Axpy(T(weight), next, mean)
		if space.Norm(mean) <= kinkTolerance*largest {
			break
		}
	}
	return space.Norm(mean) / largest
}

// tryCoordinateSteps reports whether moving one parameter lowers the loss.
// Beside the derivatives at a cusp, that of any other parameter looks like zero.
func (m *quadraticModel[T]) tryCoordinateSteps() bool {
	it, move := m.it, m.eval.Space.New()
	for i, g := range it.ProjectedGrad() {
		move[i] = T(-math.Copysign(coordinateStep, float64(g))) * m.size[i]
		if loss := m.probeLoss(1, move); loss < it.Loss-safetyFactor*it.LossNoise()-m.tol.step*math.Abs(m.fall()) {
			return true
		}
		move[i] = 0
	}
	return false
}
