package constraint

import (
	"math"
	"slices"
	"testing"
)

// newSet has the bounds [−1, 2] and the penalty 0.5·|x| on each of n parameters.
func newSet(n int) *Set[float64] {
	s := &Set[float64]{}
	s.SetBounds(n, func(int) (lower, upper float64) { return -1, 2 })
	s.SetL1(n, 0.5, nil)
	return s
}

func TestProximalMinimisesItsObjective(t *testing.T) {
	const stepSize = 0.5
	s := newSet(1)
	for v := -2.0; v < 3; v += 0.125 {
		cost := func(x float64) float64 { return stepSize*s.Penalty([]float64{x}) + (x-v)*(x-v)/2 }
		expected := -1.0
		for x := -1.0; x <= 2; x += 0.125 {
			if cost(x) < cost(expected) {
				expected = x
			}
		}
		if got := s.Proximal(0, v, stepSize); got != expected {
			t.Errorf("at %v: got %v, expected %v", v, got, expected)
		}
	}
}

func TestSubgradientHasLeastNorm(t *testing.T) {
	x, grad := []float64{1, 0, 0, -1, -1, 2}, []float64{3, 0.25, -2, 4, -4, -1}
	s := newSet(len(x)).NewSubgradient(len(x))
	s.Compute(x, grad)
	if expected := []float64{3.5, 0, -1.5, 0, -4.5, 0}; !slices.Equal(s.Values, expected) {
		t.Errorf("got %v, expected %v", s.Values, expected)
	}
	for i, expected := range []bool{false, true, false, true, false, true} {
		if s.IsActive(i, grad[i]) != expected {
			t.Errorf("parameter %d: active is not %v", i, expected)
		}
	}
	direction := []float64{1, 1, -1, 1, 1, -1}
	s.Restrict(direction, 0, len(x))
	if expected := []float64{1, 0, 0, 0, 1, 0}; !slices.Equal(direction, expected) {
		t.Errorf("restricted to %v, expected %v", direction, expected)
	}
}

func TestPathStopsAtKinks(t *testing.T) {
	s, trial := newSet(3), []float64{-0.5, 5, 1.5}
	changed := s.StopAtKinks(trial, []float64{1, 1, 1})
	slope := s.PathSlope(trial, []float64{7, 7, 7}, []float64{-1.5, 4, 0.5})
	if !changed || !slices.Equal(trial, []float64{0, 2, 1.5}) || slope != 3.75 {
		t.Errorf("trial %v with slope %v", trial, slope)
	}
}

func TestBoundsRoundInwards(t *testing.T) {
	var s Set[float32]
	s.SetBounds(1, func(int) (lower, upper float64) { return -0.1, 0.1 })
	if float64(s.Lower[0]) < -0.1 || float64(s.Upper[0]) > 0.1 || s.Upper[0] < 0.0999999 {
		t.Errorf("bounds %v and %v", s.Lower, s.Upper)
	}
}

func TestSingularities(t *testing.T) {
	s, x, grad := newSet(2), []float64{-1, -1}, []float64{math.Inf(1), math.Inf(-1)}
	singular := s.LimitSingularities(x, grad)
	s.LeaveSingularities(x, grad, []float64{1, 1})
	if !singular || grad[0] != 1.5 || !slices.Equal(x, []float64{-1, -0.98}) {
		t.Errorf("singular %v, gradient %v, point %v", singular, grad, x)
	}
}
