package dynamics

import (
	"math"
	"slices"

	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/num"
)

// Convexity is what can be said of an objective's convexity. If it is neither
// known nor refuted, the samples were consistent with it, which proves nothing.
type Convexity struct {
	Known          bool
	Refuted        bool // by the Counterexample, or by a direction of negative curvature
	Counterexample *Counterexample
}

// applyCurvature takes a curvature as evidence, if it is negative beyond the error of its measurement.
func (c *Convexity) applyCurvature(curvature Curvature) {
	const tolerance = 1e-3
	c.Refuted = c.Refuted || !c.Known && curvature.Min < -tolerance*math.Abs(curvature.Max)
}

// A Counterexample is two points whose midpoint has a loss above the mean of theirs.
type Counterexample struct {
	A, B   []float64
	Excess float64
}

// Convexity looks for a counterexample on the line from the surface's point to another,
// and on a few random lines of that length through both.
func (s *Surface[T]) Convexity(other []T) Convexity {
	if s.shape >= Convex {
		return Convexity{Known: true}
	}
	origin := slices.Clone(s.probe.State().X)
	defer s.Move(origin)
	line, random := make([]T, len(origin)), newRandom()
	kernel.Sub(line, other, origin)
	length := scaledNorm(line)
	if length == 0 {
		length = max(scaledNorm(origin), 1)
	}
	for attempt := range 5 {
		if counterexample := s.testMidpointConvexity([][]T{origin, other}[attempt%2], line); counterexample != nil {
			return Convexity{Refuted: true, Counterexample: counterexample}
		}
		for i := range line {
			line[i] = T(random.NormFloat64())
		}
		kernel.Scale(T(length/scaledNorm(line)), line)
	}
	return Convexity{}
}

// testMidpointConvexity tests chords between evenly spaced points on either side of a centre.
func (s *Surface[T]) testMidpointConvexity(centre, direction []T) *Counterexample {
	const points = 9
	pointAt := func(i int) []T {
		x := make([]T, len(centre))
		kernel.AxpyTo(x, T(2*i)/(points-1)-1, direction, centre)
		return x
	}
	var losses [points]float64
	for i := range losses {
		x := pointAt(i)
		losses[i] = s.Move(x)
		if !slices.Equal(x, s.probe.State().X) {
			losses[i] = math.NaN() // outside the bounds
		}
	}
	for i := 1; i < points-1; i++ {
		excess := losses[i] - (losses[i-1]+losses[i+1])/2
		if excess > 100*s.probe.Resolution()*s.probe.Step*kernel.MaxAbs(losses[i-1:i+2]) && num.Finite(excess) {
			return &Counterexample{toFloat64(pointAt(i - 1)), toFloat64(pointAt(i + 1)), excess}
		}
	}
	return nil
}

func toFloat64[T kernel.Float](x []T) []float64 {
	wide := make([]float64, len(x))
	kernel.Convert(wide, x)
	return wide
}
