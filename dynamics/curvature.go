package dynamics

import (
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/lapack/gonum"

	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/num"
)

// Curvature is the extreme eigenvalues of the Hessian. Both are NaN where the
// objective is undefined. Parameters that the loss ignores, or that a bound or
// the L1 penalty fixes, are left out.
type Curvature struct {
	Max float64
	// Min is the smallest nonzero eigenvalue. Descent never has to move in
	// the null space, along a direction such as the one that adds a constant to every logit.
	Min      float64
	Singular bool // the Hessian has a null space
	// Converged is false if the iteration ran out while Min was still decreasing, which makes it an upper bound.
	Converged bool
}

// Condition is Max over Min, and infinite unless both are positive.
func (c Curvature) Condition() float64 {
	if c.Min <= 0 {
		return math.Inf(1)
	}
	return c.Max / c.Min
}

// StableRate is the rate above which plain descent diverges. Momentum μ multiplies it by 1 + μ.
func (c Curvature) StableRate() float64 { return 2 / max(c.Max, 0) }

// BestRate is the rate at which plain descent converges fastest. Under a large
// condition number it is very near the limit; half of it is safe and half as fast.
func (c Curvature) BestRate() float64 {
	if !(c.Min > 0) {
		return c.StableRate() / 2
	}
	return 2 / (c.Max + c.Min)
}

// BestMomentum is the pair at which the heavy ball converges fastest. Both are NaN unless Min is positive.
func (c Curvature) BestMomentum() (rate, momentum float64) {
	if !(c.Min > 0) {
		return math.NaN(), math.NaN()
	}
	sqrtMax, sqrtMin := math.Sqrt(c.Max), math.Sqrt(c.Min)
	contraction := (sqrtMax - sqrtMin) / (sqrtMax + sqrtMin)
	return 4 / ((sqrtMax + sqrtMin) * (sqrtMax + sqrtMin)), contraction * contraction
}

// Contraction is the factor by which a step of the heavy ball, or of plain descent
// if momentum is 0, multiplies the distance to the minimum in the long run.
func (c Curvature) Contraction(rate, momentum float64) float64 {
	radius := func(eigenvalue float64) float64 {
		trace := math.Abs(1 + momentum - rate*eigenvalue)
		if square := trace*trace - 4*momentum; !(square < 0) {
			return (trace + math.Sqrt(square)) / 2
		}
		return math.Sqrt(momentum)
	}
	return max(radius(c.Max), radius(c.Min))
}

const (
	maxLanczosSteps   = 300
	maxSharpnessSteps = 20
	maxStoredElements = 1 << 22 // in the vectors that later ones are made orthogonal to
)

// Curvature measures by the Lanczos iteration, at two evaluations a step. It takes
// no more steps than there are parameters, and at most 300.
func (s *Surface[T]) Curvature() Curvature { return s.measureCurvature(maxLanczosSteps) }

func (s *Surface[T]) measureCurvature(steps int) Curvature {
	const tolerance = 1e-5
	c := s.lanczos(steps, func(now, before Curvature) bool {
		return len(s.probe.State().X) > steps && isClose(now.Max, before.Max, tolerance) && isClose(now.Min, before.Min, tolerance)
	})
	// An eigenvalue that is negligible against Max may only be in other units.
	if c.Singular && s.shape == AnyShape {
		if values := s.probe.Eigenvalues(); len(values) > 0 {
			c.Min, c.Singular = values[0], len(values) < len(s.probe.State().X)
		}
	}
	return c
}

// Sharpness is the Max of [Surface.Curvature], in far fewer steps.
func (s *Surface[T]) Sharpness() float64 {
	const tolerance = 1e-3
	return s.lanczos(maxSharpnessSteps, func(now, before Curvature) bool { return isClose(now.Max, before.Max, tolerance) }).Max
}

func isClose(a, b, tolerance float64) bool { return math.Abs(a-b) <= tolerance*math.Abs(a) }

// lanczos builds the tridiagonal matrix whose extreme eigenvalues approach the
// Hessian's, until it is complete or they have converged. If the steps run out
// or the context ends first, it returns what it has.
func (s *Surface[T]) lanczos(steps int, converged func(now, before Curvature) bool) Curvature {
	c := Curvature{Max: math.NaN(), Min: math.NaN()}
	v, size := s.startVector()
	if v == nil {
		return c
	}
	var diagonal, offDiagonal []float64
	var basis [][]T
	var scale float64
	for step, nextCheck := 1, 2; step <= min(steps, size); step++ {
		w := make([]T, len(v))
		if !s.probe.Multiply(w, v) {
			break
		}
		basis = append(basis, v)
		if len(basis) > 2 && step*len(v) > maxStoredElements {
			basis = slices.Clone(basis[len(basis)-2:])
		}
		diagonal = append(diagonal, kernel.Dot(w, v))
		scale = max(scale, scaledNorm(w))
		length := orthogonalize(w, basis)
		complete := step == size || length <= s.probe.Resolution()*scale
		if complete || step == nextCheck || step == steps {
			before := c
			c, nextCheck = s.extremeRitzValues(diagonal, offDiagonal), step+max(2, step/8)
			c.Converged = complete || converged(c, before)
			if c.Converged {
				break
			}
		}
		kernel.Scale(T(1/length), w)
		v, offDiagonal = w, append(offDiagonal, length)
	}
	if size == 0 {
		return Curvature{Singular: true, Converged: true}
	}
	return c
}

// startVector returns a random unit vector over the parameters that have any
// curvature, and their number. It is nil if the objective is undefined.
func (s *Surface[T]) startVector() (v []T, size int) {
	v = make([]T, len(s.probe.State().X))
	product, random := make([]T, len(v)), newRandom()
	for i := range v {
		v[i] = T(math.Copysign(0.5+random.Float64(), random.Float64()-0.5))
	}
	if !num.Finite(s.probe.State().Loss) || !s.probe.Multiply(product, v) {
		return nil, 0
	}
	for i, e := range product {
		size += boolToInt(e != 0)
		if e == 0 {
			v[i] = 0
		}
	}
	if size > 0 {
		kernel.Scale(T(1/scaledNorm(v)), v)
	}
	return v, size
}

// newRandom gives the same numbers every time, and so the same measurements.
func newRandom() *rand.Rand { return rand.New(rand.NewPCG(1, 2)) }

// orthogonalize removes from w its parts along the basis, and returns the length
// of the rest. A second pass removes what the rounding of the first left.
func orthogonalize[T kernel.Float](w []T, basis [][]T) float64 {
	for range 2 {
		for _, b := range slices.Backward(basis) {
			kernel.Axpy(T(-kernel.Dot(w, b)), b, w)
		}
	}
	return scaledNorm(w)
}

// scaledNorm scales first where squares would leave the range of T.
func scaledNorm[T kernel.Float](v []T) float64 {
	largest := kernel.MaxAbs(v)
	if largest == 0 || largest > 1e-12 && largest < 1e12 {
		return math.Sqrt(kernel.Dot(v, v))
	}
	var squares float64
	for _, e := range v {
		squares += (float64(e) / largest) * (float64(e) / largest)
	}
	return largest * math.Sqrt(squares)
}

func (s *Surface[T]) extremeRitzValues(diagonal, offDiagonal []float64) Curvature {
	values, offDiagonal := slices.Clone(diagonal), slices.Clone(offDiagonal)
	// Dsterf panics where it has to rescale, so it gets numbers near 1, and none so small as to form a block of their own.
	_, exponent := math.Frexp(max(kernel.MaxAbs(values), kernel.MaxAbs(offDiagonal)))
	for _, part := range [][]float64{values, offDiagonal} {
		for i, v := range part {
			part[i] = math.Ldexp(v, -exponent)
			if math.Abs(part[i]) < 1e-100 {
				part[i] = 0
			}
		}
	}
	solved := num.Finite(kernel.Sum(values)+kernel.Sum(offDiagonal)) && gonum.Implementation{}.Dsterf(len(values), values, offDiagonal)
	if !solved {
		return Curvature{Max: math.NaN(), Min: math.NaN()}
	}
	for i, v := range values {
		values[i] = math.Ldexp(v, exponent)
	}
	zero := s.probe.Resolution() * kernel.MaxAbs(values)
	nonzero := slices.DeleteFunc(values, func(v float64) bool { return v <= zero && (v >= -zero || s.shape >= Convex) })
	if len(nonzero) == 0 {
		return Curvature{Singular: true}
	}
	return Curvature{Max: nonzero[len(nonzero)-1], Min: nonzero[0], Singular: len(nonzero) < len(diagonal)}
}
