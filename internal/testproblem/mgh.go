package testproblem

import (
	"math"
	"math/cmplx"
	"slices"
)

type (
	number = complex128
	vector = []complex128
)

var exp, sin, cos = cmplx.Exp, cmplx.Sin, cmplx.Cos

func toComplex[N int | float64](v N) number { return complex(float64(v), 0) }
func square(z number) number                { return z * z }

// atan and pow carry the imaginary part by their derivatives, since the library's
// versions lose one that is so small.
func atan(z number) number { return complex(math.Atan(real(z)), imag(z)/(1+real(z)*real(z))) }

func pow(base, power number) number {
	return exp(power * complex(math.Log(real(base)), imag(base)/real(base)))
}

func sum(n int, term func(j int) number) (total number) {
	for j := range n {
		total += term(j)
	}
	return total
}

// elementOrZero is x[i], or 0 past either end.
func elementOrZero(x vector, i int) number {
	if i < 0 || i >= len(x) {
		return 0
	}
	return x[i]
}

func generateSeries(n int, term func(j float64) float64) []float64 {
	x := make([]float64, n)
	for j := range x {
		x[j] = term(float64(j + 1))
	}
	return x
}

func floats(v ...float64) []float64 { return v }

// MGH returns functions of Moré, Garbow and Hillstrom, "Testing unconstrained
// optimization software" (1981), from their standard starts.
func MGH() []Problem {
	grid := generateSeries(10, func(j float64) float64 { return j / 11 * (j/11 - 1) })
	repeat := slices.Repeat[[]float64]
	return []Problem{
		{"Rosenbrock", floats(-1.2, 1), 2, rosenbrock, floats(0)},
		{"Freudenstein and Roth", floats(0.5, -2), 2, freudenstein, floats(0, 48.9842)},
		{"Powell badly scaled", floats(0, 1), 2, powellScaled, floats(0)},
		{"Brown badly scaled", floats(1, 1), 3, brownScaled, floats(0)},
		{"Beale", floats(1, 1), 3, beale, floats(0)},
		{"Jennrich and Sampson", floats(0.3, 0.4), 10, jennrich, floats(124.362)},
		{"Helical valley", floats(-1, 0, 0), 3, helical, floats(0)},
		{"Bard", floats(1, 1, 1), 15, bard, floats(8.21487e-3)},
		{"Gaussian", floats(0.4, 1, 0), 15, gaussian, floats(1.12793e-8)},
		{"Meyer", floats(0.02, 4000, 250), 16, meyer, floats(87.9458)},
		{"Gulf research and development", floats(5, 2.5, 0.15), 99, gulf, floats(0)},
		{"Box three-dimensional", floats(0, 10, 20), 10, box, floats(0)},
		{"Powell singular", floats(3, -1, 0, 1), 4, powellSingular, floats(0)},
		{"Wood", floats(-3, -1, -3, -1), 6, wood, floats(0)},
		{"Kowalik and Osborne", floats(0.25, 0.39, 0.415, 0.39), 11, kowalik, floats(3.07505e-4)},
		{"Brown and Dennis", floats(25, 5, -5, -1), 20, brownDennis, floats(85822.2)},
		{"Osborne 1", floats(0.5, 1.5, -1, 0.01, 0.02), 33, osborne, floats(5.46489e-5)},
		{"Biggs EXP6", floats(1, 2, 1, 1, 1, 1), 13, biggs, floats(0, 5.65565e-3)},
		{"Watson", make([]float64, 9), 31, watson, floats(1.39976e-6)},
		{"Extended Rosenbrock", repeat(floats(-1.2, 1), 5), 10, rosenbrock, floats(0)},
		{"Extended Powell singular", repeat(floats(3, -1, 0, 1), 3), 12, powellSingular, floats(0)},
		{"Penalty I", generateSeries(10, func(j float64) float64 { return j }), 11, penalty1, floats(7.08765e-5)},
		{"Penalty II", repeat(floats(0.5), 10), 20, penalty2, floats(2.93660e-4)},
		{"Variably dimensioned", generateSeries(10, func(j float64) float64 { return 1 - j/10 }), 12, variably, floats(0)},
		{"Trigonometric", repeat(floats(0.1), 10), 10, trigonometric, floats(0, 2.79506e-5)},
		{"Brown almost-linear", repeat(floats(0.5), 10), 10, almostLinear, floats(0, 1)},
		{"Discrete boundary value", grid, 10, boundary, floats(0)},
		{"Discrete integral equation", grid, 10, integral, floats(0)},
		{"Broyden tridiagonal", repeat(floats(-1), 10), 10, tridiagonal, floats(0)},
		{"Broyden banded", repeat(floats(-1), 10), 10, banded, floats(0)},
		{"Linear, full rank", repeat(floats(1), 10), 20, fullRank, floats(10)},
		{"Linear, rank 1", repeat(floats(1), 10), 20, rankOne, floats(380.0 / 82)},
		{"Chebyquad", generateSeries(8, func(j float64) float64 { return j / 9 }), 8, chebyquad, floats(3.51687e-3)},
	}
}

func rosenbrock(i int, x vector) number {
	if i%2 == 0 {
		return 10 * (x[i+1] - square(x[i]))
	}
	return 1 - x[i-1]
}

func freudenstein(i int, x vector) number {
	return vector{-13 + x[0] + ((5-x[1])*x[1]-2)*x[1], -29 + x[0] + ((x[1]+1)*x[1]-14)*x[1]}[i]
}

func powellScaled(i int, x vector) number {
	return vector{1e4*x[0]*x[1] - 1, exp(-x[0]) + exp(-x[1]) - 1.0001}[i]
}

func brownScaled(i int, x vector) number { return vector{x[0] - 1e6, x[1] - 2e-6, x[0]*x[1] - 2}[i] }

func beale(i int, x vector) number {
	return vector{1.5, 2.25, 2.625}[i] - x[0]*(1-vector{x[1], square(x[1]), square(x[1]) * x[1]}[i])
}

func jennrich(i int, x vector) number {
	k := toComplex(i + 1)
	return 2 + 2*k - exp(k*x[0]) - exp(k*x[1])
}

func helical(i int, x vector) number {
	turn := atan(x[1]/x[0]) / (2 * math.Pi)
	if real(x[0]) < 0 {
		turn += 0.5
	}
	return vector{10 * (x[2] - 10*turn), 10 * (pow(square(x[0])+square(x[1]), 0.5) - 1), x[2]}[i]
}

func bard(i int, x vector) number {
	y := vector{0.14, 0.18, 0.22, 0.25, 0.29, 0.32, 0.35, 0.39, 0.37, 0.58, 0.73, 0.96, 1.34, 2.10, 4.39}
	u, v := i+1, 15-i
	return y[i] - x[0] - toComplex(u)/(toComplex(v)*x[1]+toComplex(min(u, v))*x[2])
}

func gaussian(i int, x vector) number {
	y := vector{0.0009, 0.0044, 0.0175, 0.0540, 0.1295, 0.2420, 0.3521, 0.3989}
	return x[0]*exp(-x[1]*square(toComplex(7-i)/2-x[2])/2) - y[min(i, 14-i)]
}

func meyer(i int, x vector) number {
	y := vector{34780, 28610, 23650, 19630, 16370, 13720, 11540, 9744, 8261, 7030, 6005, 5147, 4427, 3820, 3307, 2872}
	return x[0]*exp(x[1]/(toComplex(50+5*i)+x[2])) - y[i]
}

func gulf(i int, x vector) number {
	t := float64(i+1) / 100
	gap := toComplex(25+math.Pow(-50*math.Log(t), 2.0/3)) - x[1]
	if real(gap) < 0 {
		gap = -gap
	}
	return exp(-pow(gap, x[2])/x[0]) - toComplex(t)
}

func box(i int, x vector) number {
	t := toComplex(i+1) / 10
	return exp(-t*x[0]) - exp(-t*x[1]) - x[2]*(exp(-t)-exp(-10*t))
}

func powellSingular(i int, x vector) number {
	x = x[i/4*4:]
	return vector{x[0] + 10*x[1], toComplex(math.Sqrt(5)) * (x[2] - x[3]), square(x[1] - 2*x[2]), toComplex(math.Sqrt(10)) * square(x[0]-x[3])}[i%4]
}

func wood(i int, x vector) number {
	root := toComplex(math.Sqrt(10))
	return vector{
		10 * (x[1] - square(x[0])), 1 - x[0], 3 * root * (x[3] - square(x[2])), 1 - x[2], root * (x[1] + x[3] - 2), (x[1] - x[3]) / root,
	}[i]
}

func kowalik(i int, x vector) number {
	y := vector{0.1957, 0.1947, 0.1735, 0.1600, 0.0844, 0.0627, 0.0456, 0.0342, 0.0323, 0.0235, 0.0246}[i]
	u := vector{4, 2, 1, 0.5, 0.25, 0.167, 0.125, 0.1, 0.0833, 0.0714, 0.0625}[i]
	return y - x[0]*(u*u+u*x[1])/(u*u+u*x[2]+x[3])
}

func brownDennis(i int, x vector) number {
	t := toComplex(i+1) / 5
	return square(x[0]+t*x[1]-exp(t)) + square(x[2]+x[3]*sin(t)-cos(t))
}

func osborne(i int, x vector) number {
	y := vector{
		0.844, 0.908, 0.932, 0.936, 0.925, 0.908, 0.881, 0.850, 0.818, 0.784, 0.751, 0.718, 0.685, 0.658, 0.628, 0.603, 0.580,
		0.558, 0.538, 0.522, 0.506, 0.490, 0.478, 0.467, 0.457, 0.448, 0.438, 0.431, 0.424, 0.420, 0.414, 0.411, 0.406,
	}
	t := toComplex(10 * i)
	return y[i] - x[0] - x[1]*exp(-t*x[3]) - x[2]*exp(-t*x[4])
}

func biggs(i int, x vector) number {
	t := toComplex(i+1) / 10
	return x[2]*exp(-t*x[0]) - x[3]*exp(-t*x[1]) + x[5]*exp(-t*x[4]) - (exp(-t) - 5*exp(-10*t) + 3*exp(-4*t))
}

func watson(i int, x vector) number {
	if i >= 29 {
		return vector{x[0], x[1] - square(x[0]) - 1}[i-29]
	}
	var value, slope number
	for _, c := range slices.Backward(x) {
		slope = slope*toComplex(i+1)/29 + value
		value = value*toComplex(i+1)/29 + c
	}
	return slope - square(value) - 1
}

func penalty1(i int, x vector) number {
	if i < len(x) {
		return toComplex(math.Sqrt(1e-5)) * (x[i] - 1)
	}
	return sum(len(x), func(j int) number { return square(x[j]) }) - 0.25
}

func penalty2(i int, x vector) number {
	n, weight := len(x), toComplex(math.Sqrt(1e-5))
	switch {
	case i == 0:
		return x[0] - 0.2
	case i < n:
		return weight * (exp(x[i]/10) + exp(x[i-1]/10) - exp(toComplex(i+1)/10) - exp(toComplex(i)/10))
	case i < 2*n-1:
		return weight * (exp(x[i-n+1]/10) - exp(-0.1))
	}
	return sum(n, func(j int) number { return toComplex(n-j) * square(x[j]) }) - 1
}

func variably(i int, x vector) number {
	if i < len(x) {
		return x[i] - 1
	}
	s := sum(len(x), func(j int) number { return toComplex(j+1) * (x[j] - 1) })
	return vector{s, square(s)}[i-len(x)]
}

func trigonometric(i int, x vector) number {
	return sum(len(x), func(j int) number { return 1 - cos(x[j]) }) + toComplex(i+1)*(1-cos(x[i])) - sin(x[i])
}

func sumElements(x vector) number { return sum(len(x), func(j int) number { return x[j] }) }

func almostLinear(i int, x vector) number {
	if i < len(x)-1 {
		return x[i] + sumElements(x) - toComplex(len(x)+1)
	}
	product := number(1)
	for _, v := range x {
		product *= v
	}
	return product - 1
}

// gridTerm returns grid point j of the two discretised equations, and their nonlinear term there.
func gridTerm(x vector, j int) (t, term number) {
	t = toComplex(j+1) / toComplex(len(x)+1)
	return t, square(x[j]+t+1) * (x[j] + t + 1)
}

func boundary(i int, x vector) number {
	_, term := gridTerm(x, i)
	return 2*x[i] - elementOrZero(x, i-1) - elementOrZero(x, i+1) + term/(2*square(toComplex(len(x)+1)))
}

func integral(i int, x vector) number {
	s, _ := gridTerm(x, i)
	return x[i] + sum(len(x), func(j int) number {
		t, term := gridTerm(x, j)
		if j <= i {
			return (1 - s) * t * term
		}
		return s * (1 - t) * term
	})/toComplex(2*(len(x)+1))
}

func tridiagonal(i int, x vector) number {
	return (3-2*x[i])*x[i] - elementOrZero(x, i-1) - 2*elementOrZero(x, i+1) + 1
}

func banded(i int, x vector) number {
	r := x[i]*(2+5*square(x[i])) + 1
	for j := i - 5; j <= i+1; j++ {
		if j != i {
			r -= elementOrZero(x, j) * (1 + elementOrZero(x, j))
		}
	}
	return r
}

func fullRank(i int, x vector) number { return elementOrZero(x, i) - sumElements(x)/10 - 1 }

func rankOne(i int, x vector) number {
	return toComplex(i+1)*sum(len(x), func(j int) number { return toComplex(j+1) * x[j] }) - 1
}

func chebyquad(i int, x vector) number {
	mean := sum(len(x), func(j int) number {
		u := 2*x[j] - 1
		before, value := number(1), u
		for range i {
			before, value = value, 2*u*value-before
		}
		return value
	}) / toComplex(len(x))
	if degree := i + 1; degree%2 == 0 {
		return mean + 1/toComplex(degree*degree-1)
	}
	return mean
}
