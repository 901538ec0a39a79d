package kernel

import (
	"math"
	"math/rand/v2"
	"testing"
)

// forEachLevel runs f with every level that this CPU supports made active.
func forEachLevel(t *testing.T, f func(t *testing.T)) {
	for _, l := range supported() {
		t.Run(l.String(), func(t *testing.T) { at(l, func() { f(t) }) })
	}
}

func at(l level, f func()) {
	defer func(before level) { active = before }(active)
	active = l
	f()
}

// forEachLevelAndType runs a generic test at every level and in both precisions.
func forEachLevelAndType(t *testing.T, single, double func(*testing.T)) {
	t.Run("float32", func(t *testing.T) { forEachLevel(t, single) })
	t.Run("float64", func(t *testing.T) { forEachLevel(t, double) })
}

func epsilon[T Float]() float64 {
	if sizeOf[T]() == 4 {
		return 0x1p-23
	}
	return 0x1p-52
}

const (
	guards     = 20
	guardValue = -7777
)

var specials = []float64{math.NaN(), math.Inf(1), math.Inf(-1), 0, math.Copysign(0, -1)}

// An arena hands out operands between guard values, and remembers them.
type arena[T Float] struct {
	rng     *rand.Rand
	special bool // sprinkle in NaN, infinities and zeros
	buffers [][]T
	fences  *fences // if set, operands end at an unreadable page in place of guards
}

func newArena[T Float](seed uint64) *arena[T] { return &arena[T]{rng: rand.New(rand.NewPCG(seed, 1))} }

func (a *arena[T]) fill(n int, value func() float64) []T {
	x := a.allocate(n)
	for i := range x {
		x[i] = T(value())
	}
	return x
}

func (a *arena[T]) allocate(n int) []T {
	if a.fences != nil {
		return fenced[T](a.fences, n)
	}
	start := guards + a.rng.IntN(4)
	whole := make([]T, start+n+guards)
	for i := range whole {
		whole[i] = guardValue
	}
	a.buffers = append(a.buffers, whole)
	return whole[start : start+n]
}

func (a *arena[T]) normal(n int) []T {
	return a.fill(n, func() float64 {
		if a.special && a.rng.IntN(2*n) == 0 {
			return specials[a.rng.IntN(len(specials))]
		}
		return a.rng.NormFloat64()
	})
}

func (a *arena[T]) unit(n int) []T { return a.fill(n, a.rng.Float64) }

func (a *arena[T]) classes(n, k int) []T {
	return a.fill(n, func() float64 { return float64(a.rng.IntN(k)) })
}

// maybe is x or nil.
func (a *arena[T]) maybe(x []T) []T {
	if a.rng.IntN(2) == 0 {
		return nil
	}
	return x
}

// keep adds a scalar result to what is compared.
func (a *arena[T]) keep(result float64) { a.buffers = append(a.buffers, []T{T(result)}) }

// near allows an error of tolerance·(1 + |want|), and none in a value that is not finite.
func near(got, want, tolerance float64) bool {
	if math.IsNaN(want) || math.IsInf(want, 0) {
		return got == want || math.IsNaN(got) && math.IsNaN(want)
	}
	return math.Abs(got-want) <= tolerance*(1+math.Abs(want))
}

func requireNear[T Float](t *testing.T, what string, got, want []T, tolerance float64) {
	t.Helper()
	for i := range want {
		if !near(float64(got[i]), float64(want[i]), tolerance) {
			t.Fatalf("%s: element %d of %d is %v, want %v", what, i, len(want), got[i], want[i])
		}
	}
}
