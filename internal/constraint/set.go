// Package constraint holds the nonsmooth parts of a problem, bounds and the L1
// penalty, with their projections, proximal operators and subgradients.
package constraint

import (
	"math"
	"slices"

	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/num"
)

// A Set is bounds and an L1 penalty. Both are separable, so steps handle both by clamping
// single coordinates. A kink is a coordinate on a bound, or a penalised one at zero.
type Set[T kernel.Float] struct {
	Lower, Upper []T // both nil without bounds
	L1           []T // the weight of each |x[i]|; nil without a penalty
}

// SetBounds stores the interval of each of n parameters, rounded inwards to T.
func (s *Set[T]) SetBounds(n int, interval func(i int) (lower, upper float64)) {
	s.Lower, s.Upper = make([]T, n), make([]T, n)
	for i := range n {
		lower, upper := interval(i)
		lo, hi := T(lower), T(upper)
		if float64(lo) < lower && lo < hi {
			lo = T(math.Nextafter32(float32(lo), float32(hi)))
		}
		if float64(hi) > upper && lo < hi {
			hi = T(math.Nextafter32(float32(hi), float32(lo)))
		}
		s.Lower[i], s.Upper[i] = lo, hi
	}
}

// SetL1 stores the penalty strength·Σ weights[i]·|x[i]| on n parameters. Nil weights are all 1.
func (s *Set[T]) SetL1(n int, strength float64, weights []float64) {
	s.L1 = slices.Repeat([]T{T(strength)}, n)
	for i, w := range weights {
		s.L1[i] = T(strength * w)
	}
}

// HasL1 reports whether there is an L1 penalty. s may be nil.
func (s *Set[T]) HasL1() bool { return s != nil && s.L1 != nil }

// Interval returns the bounds of parameter i. s may be nil.
func (s *Set[T]) Interval(i int) (lower, upper T) {
	if s == nil || s.Lower == nil {
		return T(math.Inf(-1)), T(math.Inf(1))
	}
	return s.Lower[i], s.Upper[i]
}

// Weight returns the L1 weight of parameter i.
func (s *Set[T]) Weight(i int) T {
	if s.L1 == nil {
		return 0
	}
	return s.L1[i]
}

// Penalty returns the L1 penalty at x.
func (s *Set[T]) Penalty(x []T) (sum float64) {
	for i, w := range s.L1 {
		sum += float64(w) * math.Abs(float64(x[i]))
	}
	return sum
}

// Project clamps x to the bounds, and reports whether that changed it. s may be nil.
func (s *Set[T]) Project(x []T) (changed bool) { return s != nil && s.project(x) }

func (s *Set[T]) project(x []T) (changed bool) {
	x, upper := x[:len(s.Lower)], s.Upper[:len(s.Lower)]
	for i, lower := range s.Lower {
		v := x[i]
		if inside := v >= lower && v <= upper[i]; !inside {
			x[i], changed = Clamp(v, lower, upper[i]), true
		}
	}
	return changed
}

// Clamp returns the point of an interval that is nearest v. It maps NaN to a finite end, if there is one.
func Clamp[T kernel.Float](v, lower, upper T) T {
	switch {
	case v >= lower && v <= upper:
		return v
	case v < lower, math.IsNaN(float64(v)) && num.Finite(lower):
		return lower
	}
	return upper
}

// Proximal returns the minimiser over parameter i, within its bounds, of stepSize·penalty + ½(· − v)².
func (s *Set[T]) Proximal(i int, v T, stepSize float64) T {
	switch threshold := T(stepSize) * s.Weight(i); {
	case v > threshold:
		v -= threshold
	case v < -threshold:
		v += threshold
	case num.Finite(v):
		v = 0
	}
	if s.Lower == nil {
		return v
	}
	return Clamp(v, s.Lower[i], s.Upper[i])
}

// ProximalGradientStep sets dst to one proximal gradient step from x.
func (s *Set[T]) ProximalGradientStep(dst, x, grad []T, rate float64) {
	for i, v := range x {
		dst[i] = s.Proximal(i, v-T(rate)*grad[i], rate)
	}
}

// StopAtKinks stops each coordinate of a move from x to trial at the first kink on its way,
// and reports whether that changed trial.
func (s *Set[T]) StopAtKinks(trial, x []T) (changed bool) {
	for i, w := range s.L1 {
		if w > 0 && (x[i] > 0 && trial[i] < 0 || x[i] < 0 && trial[i] > 0) {
			trial[i], changed = 0, true
		}
	}
	projected := s.project(trial)
	return projected || changed
}

// PathSlope is the derivative at x of the penalised loss along a path that [Set.StopAtKinks] bends.
func (s *Set[T]) PathSlope(x, grad, direction []T) (sum float64) {
	x, grad, lower, upper, l1 := x[:len(direction)], grad[:len(direction)], s.Lower, s.Upper, s.L1
	for i, d := range direction {
		v, g := x[i], float64(grad[i])
		if lower != nil && (v <= lower[i] || v >= upper[i]) {
			continue
		}
		if l1 != nil {
			if v == 0 && l1[i] > 0 {
				continue
			}
			g += math.Copysign(float64(l1[i]), float64(v))
		}
		sum += g * float64(d)
	}
	return sum
}

// PointInwards flips the components of a direction that lead from x out of the bounds. s may be nil.
func (s *Set[T]) PointInwards(direction, x []T) {
	if s == nil {
		return
	}
	for i, lower := range s.Lower {
		if direction[i] < 0 && x[i] <= lower || direction[i] > 0 && x[i] >= s.Upper[i] {
			direction[i] = -direction[i]
		}
	}
}

// LimitSingularities replaces the infinite derivatives that hold a parameter on its bound by finite
// ones. It reports whether a derivative on a bound is still not finite, as that of −√x at 0.
func (s *Set[T]) LimitSingularities(x, grad []T) (singular bool) {
	if s.Lower == nil || num.Finite(kernel.MaxAbs(grad)) {
		return false
	}
	for i, g := range grad {
		atLower, atUpper := x[i] <= s.Lower[i], x[i] >= s.Upper[i]
		switch {
		case num.Finite(g) || !atLower && !atUpper:
		case atLower && (g > 0 || atUpper):
			grad[i] = 1 + s.Weight(i)
		case atUpper && g < 0:
			grad[i] = -1 - s.Weight(i)
		default:
			singular = true
		}
	}
	return singular
}

// LeaveSingularities moves the parameters whose derivatives are not finite off their bounds,
// a part of the way to a point that was regular, which may be nil.
func (s *Set[T]) LeaveSingularities(x, grad, regular []T) {
	const fraction = 1e-2
	for i, g := range grad {
		if num.Finite(g) || x[i] > s.Lower[i] && x[i] < s.Upper[i] {
			continue
		}
		distance := min(max(x[i], -x[i], 1), s.Upper[i]-s.Lower[i])
		if regular != nil && regular[i] != x[i] {
			distance = regular[i] - x[i]
		} else if x[i] >= s.Upper[i] {
			distance = -distance
		}
		x[i] += fraction * distance
	}
}
