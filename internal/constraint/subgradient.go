package constraint

import (
	"math"

	"github.com/descent/descent/internal/kernel"
)

// A Subgradient is the element of least norm in the subdifferential at one point:
// the gradient, less what bounds and the L1 penalty cancel of it.
type Subgradient[T kernel.Float] struct {
	Values []T
	AtKink []bool

	set *Set[T]
}

// NewSubgradient allocates a subgradient of n parameters.
func (s *Set[T]) NewSubgradient(n int) *Subgradient[T] {
	return &Subgradient[T]{Values: make([]T, n), AtKink: make([]bool, n), set: s}
}

// Compute finds the subgradient at x from the gradient of the smooth part. Few parameters enter or
// leave a kink from one step to the next, so the branches test for that first, and are predicted.
func (s *Subgradient[T]) Compute(x, grad []T) {
	values, atKink := s.Values[:len(x)], s.AtKink[:len(x)]
	copy(values, grad)
	clear(atKink)
	for i, w := range s.set.L1 {
		switch g := values[i]; {
		case x[i] != 0 || w == 0:
			values[i] = g + T(math.Copysign(float64(w), float64(x[i])))
		case g >= -w && g <= w:
			values[i], atKink[i] = 0, true
		default:
			values[i], atKink[i] = g-T(math.Copysign(float64(w), float64(g))), true
		}
	}
	upper := s.set.Upper[:len(s.set.Lower)]
	for i, lower := range s.set.Lower {
		if v := x[i]; v <= lower || v >= upper[i] {
			atKink[i] = true
			if v <= lower && values[i] > 0 || v >= upper[i] && values[i] < 0 {
				values[i] = 0
			}
		}
	}
}

// IsActive reports whether a kink holds parameter i, whose smooth derivative is given.
func (s *Subgradient[T]) IsActive(i int, derivative T) bool {
	if s.Values[i] != 0 || !s.AtKink[i] {
		return false
	}
	lower, upper := s.set.Interval(i)
	return derivative != 0 || s.set.Weight(i) > 0 || lower == upper
}

// Restrict zeroes the components of direction[lo:hi] that would leave a kink uphill.
func (s *Subgradient[T]) Restrict(direction []T, lo, hi int) {
	direction, values := direction[lo:hi], s.Values[lo:hi]
	for i, atKink := range s.AtKink[lo:hi] {
		if atKink && (values[i] == 0 || (direction[i] > 0) == (values[i] > 0)) {
			direction[i] = 0
		}
	}
}
