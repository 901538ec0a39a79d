package linalg

import (
	"math"

	"github.com/descent/descent/internal/kernel"
)

// Norm is the Euclidean norm, without protection against overflow.
func Norm(v []float64) float64 { return math.Sqrt(kernel.Dot(v, v)) }

// PowerIteration estimates the largest absolute eigenvalue of a symmetric operator A, starting from v.
// Given the norm of v, multiply replaces v with scale·A·v/norm and returns scale, or NaN if it fails.
// The iteration ends when the estimate changes by at most tolerance times itself.
func PowerIteration[V any](v V, maxIterations int, tolerance float64, norm func(V) float64, multiply func(norm float64) (scale float64)) (estimate float64) {
	length := norm(v)
	for iteration := 0; iteration < maxIterations && length != 0; iteration++ {
		scale, previous := multiply(length), estimate
		length = norm(v)
		estimate = length / scale
		if math.IsNaN(estimate) || math.Abs(estimate-previous) <= tolerance*estimate {
			break
		}
	}
	return estimate
}

// A VectorSpace does the arithmetic of an iterative method, in parallel if it can.
type VectorSpace[T kernel.Float] interface {
	Dot(x, y []T) float64
	// AxpyTo sets dst to a·x + y.
	AxpyTo(dst []T, a float64, x, y []T)
	// Axpby sets y to a·x + b·y.
	Axpby(a T, x []T, b T, y []T)
}

// SerialSpace is the [VectorSpace] of one goroutine.
type SerialSpace[T kernel.Float] struct{}

// Dot implements [VectorSpace].
func (SerialSpace[T]) Dot(x, y []T) float64 { return kernel.Dot(x, y) }

// AxpyTo implements [VectorSpace].
func (SerialSpace[T]) AxpyTo(dst []T, a float64, x, y []T) { kernel.AxpyTo(dst, T(a), x, y) }

// Axpby implements [VectorSpace].
func (SerialSpace[T]) Axpby(a T, x []T, b T, y []T) { kernel.Axpby(a, x, b, y) }

// ConjugateGradient is the recurrence of the preconditioned conjugate-gradient method for A·x = b.
// Set the exported vectors and call Start; then call Solve, or Step for full control of the iteration.
type ConjugateGradient[T kernel.Float] struct {
	Space     VectorSpace[T]
	Residual  []T // A·x − b, at first for the caller's starting x
	Direction []T
	// Precondition sets dst to an approximation of A⁻¹·v. It may be nil.
	Precondition func(dst, v []T)
	// SquaredResidual is the residual's squared norm, in the metric of the preconditioner.
	SquaredResidual float64

	preconditioned []T
}

// Start sets the first direction.
func (c *ConjugateGradient[T]) Start() {
	c.preconditioned = c.Residual
	if c.Precondition != nil {
		c.preconditioned = make([]T, len(c.Residual))
	}
	c.measureResidual()
	kernel.ScaleTo(c.Direction, -1, c.preconditioned)
}

func (c *ConjugateGradient[T]) measureResidual() {
	if c.Precondition != nil {
		c.Precondition(c.preconditioned, c.Residual)
	}
	c.SquaredResidual = c.Space.Dot(c.Residual, c.preconditioned)
}

// Step takes A·Direction, as factor·product, and the curvature Directionᵀ·A·Direction, which must be positive.
// It adds scale times the step to x, unless x is nil, and returns the step length.
func (c *ConjugateGradient[T]) Step(x []T, scale float64, product []T, factor, curvature float64) (length float64) {
	previous := c.SquaredResidual
	length = previous / curvature
	if x != nil {
		c.Space.AxpyTo(x, scale*length, c.Direction, x)
	}
	c.Space.AxpyTo(c.Residual, length*factor, product, c.Residual)
	c.measureResidual()
	c.Space.Axpby(-1, c.preconditioned, T(c.SquaredResidual/previous), c.Direction)
	return length
}

// Solve steps until done, which it asks before each step, or until a direction has no positive curvature,
// and reports whether done ended it. A may be singular if b is in its range. multiply sets dst to A·v.
func (c *ConjugateGradient[T]) Solve(x []T, multiply func(dst, v []T), done func(iteration int, squaredResidual float64) bool) bool {
	product := make([]T, len(x))
	for iteration := 0; !done(iteration, c.SquaredResidual); iteration++ {
		multiply(product, c.Direction)
		curvature := c.Space.Dot(c.Direction, product)
		if !(curvature > 0) {
			return false
		}
		c.Step(x, 1, product, 1, curvature)
	}
	return true
}
