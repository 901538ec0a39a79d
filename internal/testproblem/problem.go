// Package testproblem holds standard problems with known minima, for tests and benchmarks.
package testproblem

import "math"

// A Problem is a sum of squared residuals. They are written in complex
// arithmetic, which gives derivatives exact to rounding by the complex-step method.
type Problem struct {
	Name     string
	Start    []float64
	Rows     int
	Residual func(i int, x []complex128) complex128
	Minima   []float64 // published values of the sum at its local minima
}

// Row returns residual i at x, and overwrites grad with its gradient.
func (p Problem) Row(i int, x, grad []float64) (residual float64) {
	const h = 1e-100
	z := toComplexVector(x)
	for j, v := range x {
		z[j] = complex(v, h)
		grad[j] = imag(p.Residual(i, z)) / h
		z[j] = complex(v, 0)
	}
	return real(p.Residual(i, z))
}

func toComplexVector(x []float64) []complex128 {
	z := make([]complex128, len(x))
	for j, v := range x {
		z[j] = complex(v, 0)
	}
	return z
}

// Sum returns the sum of squares at x.
func (p Problem) Sum(x []float64) (sum float64) {
	z := toComplexVector(x)
	for i := range p.Rows {
		r := real(p.Residual(i, z))
		sum += r * r
	}
	return sum
}

// Evaluate returns the sum of squares at x, and overwrites grad with its gradient.
func (p Problem) Evaluate(x, grad []float64) (sum float64) {
	clear(grad)
	row := make([]float64, len(x))
	for i := range p.Rows {
		r := p.Row(i, x, row)
		sum += r * r
		for j, d := range row {
			grad[j] += 2 * r * d
		}
	}
	return sum
}

// Solved reports whether a sum is one of the minima, which are published to six digits.
func (p Problem) Solved(sum float64) bool {
	for _, minimum := range p.Minima {
		if math.Abs(sum-minimum) <= 1e-5*minimum || minimum == 0 && sum <= 1e-10 {
			return true
		}
	}
	return false
}

// Rosenbrock is the extended Rosenbrock function of an even number of
// parameters. Its minimum is 0, where all are 1.
func Rosenbrock[T float32 | float64](x, grad []T) float64 {
	var sum float64
	for i := 0; i+1 < len(x); i += 2 {
		a, b := 1-x[i], x[i+1]-x[i]*x[i]
		sum += float64(a*a + 100*b*b)
		grad[i], grad[i+1] = -2*a-400*x[i]*b, 200*b
	}
	return sum
}

// RosenbrockStart is the usual start for [Rosenbrock].
func RosenbrockStart[T float32 | float64](n int) []T {
	x := make([]T, n)
	for i := 0; i+1 < n; i += 2 {
		x[i], x[i+1] = -1.2, 1
	}
	return x
}
