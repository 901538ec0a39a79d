package converge

import (
	"math"

	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/problem"
	"github.com/descent/descent/internal/vector"
)

// In float32 a valley can be so narrow that rounding the parameters changes the gradient by more than the
// slope along it, and the loss along a straight line rises at once. Neither the model nor a valleySearch
// then shows that the valley falls. A descent from a point further along it does.

// A floorSample is the result of such a descent.
type floorSample struct {
	rise      float64 // over the floor at the iterate
	remaining float64 // of the distance from the iterate, as a fraction
	returned  bool    // to the iterate, so the minimum is isolated
	stalled   bool    // before its budget was spent
}

// A floorSampler descends from points along directions of low curvature.
type floorSampler[T Float] struct {
	model    *quadraticModel[T]
	baseline float64 // the loss on the floor at the iterate
	margin   float64
	lowest   problem.Point[T]
}

// checkValleyFloor samples the valley along each direction, which it overwrites. It returns lower, with that as
// the trial point; unresolved if the lowest point cannot be located; and otherwise higher.
func (m *quadraticModel[T]) checkValleyFloor(directions ...[]T) comparison {
	it, rounding := m.it, m.tol.rounding
	base, _ := m.descend(it.X, func(inner *problem.Iterate[T]) bool { return inner.Loss <= it.Loss-m.gain+it.LossNoise() })
	s := floorSampler[T]{model: m, baseline: min(it.Loss, base.Loss), lowest: problem.Point[T]{Loss: it.Loss}}
	s.margin = safetyFactor*it.LossNoise() + m.measureRoughness(roughnessUlps*rounding) + rounding*rounding*m.curvatureSum
	// Relative to their own size, parameters that tend to zero are never located.
	vanishing := kernel.MaxAbs(it.X) < vanishingRatio*kernel.MaxAbs(m.start)
	for _, direction := range directions {
		switch c := s.checkDirection(direction); {
		case c == lower:
			copy(m.eval.TrialX(), s.lowest.X)
			m.evaluateTrial()
			return lower
		case c == unresolved && !vanishing:
			return unresolved
		}
	}
	return higher
}

func (s *floorSampler[T]) checkDirection(direction []T) comparison {
	length := s.model.relativeLength(direction, nil)
	if !(length > 0) {
		return higher
	}
	kernel.Scale(T(1/length), direction)
	// Unless the loss is known to many digits, a valley that is level nearby may have its minimum anywhere there.
	loss := math.Abs(s.baseline)
	lossUnresolved := s.margin > resolvedLossRatio*loss && loss > exactZeroRatio*s.margin
	found, rises, scaledRises := higher, make([]float64, 0, 2), make([]float64, 0, 2)
	for _, sign := range [...]float64{1, -1} {
		near := s.descendFrom(sign*nearFloorDistance, direction)
		if near.returned {
			continue
		}
		far := s.descendFrom(sign*farFloorDistance, direction)
		if far.rise <= s.margin && !lossUnresolved {
			if fell := s.followLevelValley(sign, direction); fell {
				return unresolved
			}
		}
		switch isLevel := near.rise <= s.margin; {
		case min(near.rise, far.rise) < -s.margin && near.stalled:
			return unresolved // the valley falls, but a method cannot follow it
		case min(near.rise, far.rise) < -s.margin:
			return lower
		case !near.stalled:
		case !isLevel:
			rises = append(rises, near.rise)
			scaledRises = append(scaledRises, near.rise/(near.remaining*near.remaining))
		case lossUnresolved && (far.rise > s.margin && far.stalled || loss < minLevelLossRatio*s.margin):
			found = unresolved
		}
	}
	// Unequal rises put the minimum a good part of the near distance away. The descents stall
	// at different distances, for which scaling corrects only roughly, so both measures must agree.
	if s.areUnequal(rises) && s.areUnequal(scaledRises) {
		return unresolved
	}
	return found
}

func (s *floorSampler[T]) areUnequal(rises []float64) bool {
	return len(rises) == 2 && math.Abs(rises[0]-rises[1]) > maxRiseAsymmetry*(rises[0]+rises[1])+2*s.margin
}

// followLevelValley goes far beyond the parameters' sizes, which say nothing of one that the run has hardly moved.
func (s *floorSampler[T]) followLevelValley(sign float64, direction []T) (fell bool) {
	for distance := farFloorDistance * floorDistanceGrowth; distance <= maxFloorDistance; distance *= floorDistanceGrowth {
		if sample := s.descendFrom(sign*distance, direction); math.Abs(sample.rise) > safetyFactor*s.margin {
			return sample.rise < 0
		}
	}
	return false
}

// relativeLength returns the largest component of to − from, over the size of its parameter. from may be nil.
func (m *quadraticModel[T]) relativeLength(to, from []T) (length float64) {
	fallback := m.fallbackScale()
	for i, v := range to {
		if from != nil {
			v -= from[i]
		}
		length = max(length, vector.Abs(v)/m.typicalSize(i, fallback))
	}
	return length
}

func (s *floorSampler[T]) descendFrom(distance float64, direction []T) (sample floorSample) {
	m, it := s.model, s.model.it
	start := m.scratchVector()
	m.eval.Space.AxpyTo(start, distance, direction, it.X)
	end, ending := m.descend(start, func(inner *problem.Iterate[T]) bool {
		return m.relativeLength(inner.X, it.X) <= returnedRatio*math.Abs(distance) && inner.Loss >= s.baseline-s.margin
	})
	sample.rise, sample.remaining = end.Loss-s.baseline, m.relativeLength(end.X, it.X)/math.Abs(distance)
	sample.returned, sample.stalled = ending == descentDone && sample.remaining <= returnedRatio, ending == descentStalled
	if end.Loss < s.lowest.Loss {
		s.lowest.X, s.lowest.Loss = end.X, end.Loss
	}
	return sample
}
