package descent

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/termination"
	"github.com/descent/descent/internal/testenv"
	"github.com/descent/descent/internal/testproblem"
)

// inFloat32 rounds the parameters, gradient and loss of a function to float32.
func inFloat32(f function) Func[float32] {
	return func(x, grad []float32) float64 {
		wideX, wideGrad := make([]float64, len(x)), make([]float64, len(x))
		kernel.Convert(wideX, x)
		loss := f(wideX, wideGrad)
		kernel.Convert(grad, wideGrad)
		return float64(float32(loss))
	}
}

// Wood has a very shallow saddle, Osborne plateaus, and Chebyquad saddles far below its first loss.
func TestSuccessOnlyAtAMinimum(t *testing.T) {
	scales := map[string][]float64{"Wood": {1}, "Osborne 1": {10, 100}, "Chebyquad": {100}, "Powell badly scaled": {1, 10, 100}}
	var successes32, successes64 int
	for _, p := range testproblem.MGH() {
		for _, scale := range scales[p.Name] {
			x0 := slices.Clone(p.Start)
			kernel.Scale(scale, x0)
			for _, method := range []Option{nil, LBFGS{}, Adam{}, AdaptiveGD{}, GD{}} {
				if res := solve(t, inFloat32(p.Evaluate), convertSlice[float32](x0), method, MaxSteps(1000)); res.Status.OK() {
					successes32++
					if res.Loss > 1.01*p.Minima[0]+1e-10 {
						t.Errorf("%s times %v by %T in float32: loss %v: %s", p.Name, scale, method, res.Loss, res.Reason)
					}
				}
				if res := solve(t, p, x0, method, MaxSteps(300)); res.Status.OK() {
					successes64++
					if !p.Solved(res.Loss) {
						t.Errorf("%s times %v by %T: loss %v: %s", p.Name, scale, method, res.Loss, res.Reason)
					}
				}
			}
		}
	}
	if successes32 < 6 || successes64 < 6 {
		t.Errorf("only %d runs converged in float32, and %d in float64", successes32, successes64)
	}
}

// sumOverPairs is Σ a(x)² + b(x, y)² over pairs of parameters, computed in float32. terms also returns b's derivatives.
func sumOverPairs(terms func(x, y float32) (a, b, dx, dy float32)) Func[float32] {
	return func(x, grad []float32) (loss float64) {
		for i := 0; i < len(x); i += 2 {
			a, b, dx, dy := terms(x[i], x[i+1])
			loss += float64(a*a + b*b)
			grad[i], grad[i+1] = 2*a+2*b*dx, 2*b*dy
		}
		return loss
	}
}

// Rounding the parameters to float32 hides the slope along the narrower of these valleys.
func TestFloat32ConvergesOnlyAtTheEndOfAValley(t *testing.T) {
	check := func(name string, f Func[float32], start, minimum []float64, mustConverge bool) {
		for _, pairs := range []int{1, 5, 25} {
			res := solve(t, f, convertSlice[float32](slices.Repeat(start, pairs)), MaxSteps(3000))
			if !res.Status.OK() && (mustConverge || res.Status == Stalled && res.cause != termination.InsufficientPrecision && res.cause != termination.NoProgress) {
				t.Errorf("%s, %d pairs: %v: %s", name, pairs, res.Status, res.Reason)
			}
			for i := 0; i < len(res.X) && res.Status.OK(); i++ {
				if math.Abs(float64(res.X[i])/minimum[i%2]-1) > 5e-3 {
					t.Fatalf("%s, %d pairs: converged with parameter %d at %v", name, pairs, i, res.X[i])
				}
			}
		}
	}
	for _, product := range []float32{500, 50_000} {
		f := sumOverPairs(func(x, y float32) (a, b, dx, dy float32) { return x - 10, x*y - product, y, x })
		check(fmt.Sprint("product ", product), f, vec(0, 0), vec(10, float64(product)/10), product < 1000)
	}
	for _, root := range []float32{10, 100, 1e3, 1e4, 1e5} {
		f := sumOverPairs(func(x, y float32) (a, b, dx, dy float32) { return x - 1, root * (y - x*x), -2 * root * x, root })
		for _, start := range [][]float64{{-1.2, 1}, {2.5, 2.5}} {
			check(fmt.Sprint("Rosenbrock ", root*root, " from ", start), f, start, vec(1, 1), root <= 100)
		}
	}
}

// Here rounding changes the loss by more than the whole valley falls.
func TestFloat32ValleyBelowRoundingErrorIsNoMinimum(t *testing.T) {
	const root = 1e6
	f := sumOverPairs(func(x, y float32) (a, b, dx, dy float32) { return x - 1, root * (y - x*x), -2 * root * x, root })
	for _, method := range []Option{LBFGS{}, GD{}, Momentum{}, Adam{}} {
		for _, start := range [][]float32{{2.5, 2.5}, {0.5, 3}, {-120, 100}} {
			if res := solve(t, f, start, method, MaxSteps(3000)); res.Status.OK() && math.Abs(float64(res.X[0])-1) > 5e-3 {
				t.Errorf("%T from %v converged at %v", method, start, res.X)
			}
		}
	}
}

func TestDistantStartsAreNoFalseSuccess(t *testing.T) {
	cases, err := testproblem.NIST(testenv.Data(t, "nist/nonlinear"))
	if err != nil {
		t.Fatal(err)
	}
	starts := map[string][][]float64{
		"Eckerle4/1": {{4.412, -54.8515, -1197.92}},
		"Lanczos3/1": {{0.151746, 1.27745, 36.5127, 2.12792, 13.6925, -57.0903}, {4.51089, 0.0713634, 2.16156, -39.9627, 1.61693, -1.6141}},
		"MGH10/1":    {{-0.0108014, 22746.7, 140.077}, {0.112342, 38212.6, 282.288}},
		"MGH17/1":    {{127.14, 220.928, -291.509, 4.4236, 7.63179}, {0.624156, -145.814, 146.034, 116.97, 97.139}, {7.23903, 219.144, 510.959, 0.284859, 0.386281}},
	}
	for _, c := range cases {
		for _, x0 := range starts[c.Name] {
			for _, objective := range []Objective[float64]{c, Residuals(c.Rows, c.Row)} {
				res := solve(t, objective, x0, MaxSteps(200))
				if res.Status.OK() && c.Sum(res.X) > 1 {
					t.Errorf("%s, %T from %v: loss %v: %s", c.Name, objective, x0, res.Loss, res.Reason)
				}
			}
		}
	}
}

// The first parameter starts on a ridge, which is far gentler than the curvature of the others.
func TestShallowSaddleAmongManyParameters(t *testing.T) {
	for _, n := range []int{60, 400} {
		random := rand.New(rand.NewPCG(uint64(n), 2))
		curvatures := make([]float64, n-1)
		for i := range curvatures {
			curvatures[i] = math.Pow(1000, random.Float64())
		}
		scaled := func(x, grad []float64) float64 {
			return rescale(saddle(0.5), 0.1, 0, vec(1))(x[:1], grad[:1]) + quadratic[float64](curvatures...)(x[1:], grad[1:])
		}
		t.Run(fmt.Sprint(n), func(t *testing.T) {
			expectNear(t, vec(minimize(t, scaled, make([]float64, n)).Loss), vec(-0.05), 1e-9)
			expectNear(t, vec(solve(t, inFloat32(scaled), make([]float32, n)).Loss), vec(-0.05), 1e-5)
			expectCause(t, minimize(t, scaled, make([]float64, n), LBFGS{}), Stalled, termination.SaddlePoint)
		})
	}
}

// The Gauss-Newton model has no saddles. Between two equal peaks, the loss has one.
func TestSymmetricStartOfACurve(t *testing.T) {
	gaussian := func(t float64) float64 { return math.Exp(-t * t) }
	curve := Residuals(81, func(i int, x, grad []float64) float64 {
		t := float64(i-40) / 8
		grad[0] = gaussian(t - x[1])
		grad[1] = 2 * (t - x[1]) * x[0] * grad[0]
		return x[0]*grad[0] - gaussian(t-2) - gaussian(t+2)
	})
	res := solve(t, curve, vec(1, 0))
	expectStatus(t, res, Converged)
	expectNear(t, vec(res.X[0], math.Abs(res.X[1])), vec(1, 2), 1e-2)
}

// Where only a product or a sum is determined, the floor of the valley is level, and any point of it will do.
func TestRedundantParametersConverge(t *testing.T) {
	for _, size := range vec(1, 6, 1e4) {
		product := Residuals(20, func(i int, x, grad []float64) float64 {
			t := float64(i)
			grad[0], grad[1], grad[2], grad[3] = x[1]*t, x[0]*t, 1, 1
			return x[0]*x[1]*t + x[2] + x[3] - size*(t+3+math.Sin(t*t)/100)
		})
		for _, method := range []Option{nil, LBFGS{}} {
			expectStatus(t, solve(t, product, vec(1, 2, 0, 1), method), Converged)
		}
		expectStatus(t, solve(t, inFloat32(product.Evaluate), []float32{1, 2, 0, 1}), Converged)
	}
}

func TestDegenerateSaddles(t *testing.T) {
	// Every straight line through the origin has a minimum there.
	peano := func(x, grad []float64) float64 {
		a, b := x[1]-x[0]*x[0], x[1]-2*x[0]*x[0]
		grad[0], grad[1] = -2*x[0]*b-4*x[0]*a, a+b
		return a * b
	}
	expectCause(t, minimize(t, peano, vec(0, 0), LBFGS{}), Stalled, termination.SaddlePoint)
	product := func(x, grad []float64) (loss float64) {
		for i, v := range x {
			grad[i] = x[(i+1)%3]*x[(i+2)%3] + 4*v*v*v
			loss += v * v * v * v
		}
		return loss + x[0]*x[1]*x[2]
	}
	expectNear(t, vec(minimize(t, product, vec(0, 0, 0)).Loss), vec(-1.0/256), 1e-12)
}

func TestCuspDoesNotMaskOtherDerivatives(t *testing.T) {
	res := minimize(t, func(x, grad []float64) float64 {
		root := math.Sqrt(math.Abs(x[0]))
		grad[0], grad[1] = math.Copysign(0.5/root, x[0]), 2*(x[1]-1)
		return root + (x[1]-1)*(x[1]-1)
	}, vec(1, 0), GD{})
	if res.Status.OK() {
		expectNear(t, res.X, vec(0, 1), 1e-4)
	}
}

// Each of these first parameters stands beside 59 plain ones, so the whole Hessian is never measured.
func TestOneIllConditionedParameterAmongMany(t *testing.T) {
	for name, c := range map[string]struct {
		f               func(x float64) (float64, float64)
		start, expected float64
	}{
		"stiff":      {func(x float64) (float64, float64) { d := 1e15*x - 3; return d * d, 2e15 * d }, 2, 0},
		"inflection": {func(x float64) (float64, float64) { return x * x * x * (1 + x), x * x * (3 + 4*x) }, 0, -27.0 / 256},
		"plateau":    {func(x float64) (float64, float64) { e := math.Exp(-x); return (e - 0.5) * (e - 0.5), e - 2*e*e }, 80, 0},
	} {
		f := func(x, grad []float64) float64 {
			return univariate(c.f)(x, grad) + quadratic[float64](slices.Repeat(vec(1), 59)...)(x[1:], grad[1:])
		}
		x0 := append(vec(c.start), slices.Repeat(vec(2), 59)...)
		t.Run(name, func(t *testing.T) {
			expectNear(t, vec(minimize(t, f, x0).Loss, solve(t, inFloat32(f), convertSlice[float32](x0)).Loss), vec(c.expected, c.expected), 1e-5)
		})
	}
}

// Two factors that start alike stay alike, up to a saddle that has many flat directions.
func TestSymmetricFactorisation(t *testing.T) {
	const n = 15
	f := func(x, grad []float64) (loss float64) {
		clear(grad)
		for cell := range n * n {
			i, j := cell/n, n+cell%n
			r := x[i]*x[j] + x[2*n+i]*x[2*n+j] - math.Sin(float64(i))*math.Cos(float64(j)) - math.Sin(float64(i*i))*math.Cos(float64(3*j))/10
			for _, half := range []int{0, 2 * n} {
				grad[half+i] += r * x[half+j]
				grad[half+j] += r * x[half+i]
			}
			loss += r * r / 2
		}
		return loss
	}
	x0 := slices.Repeat(vec(1), 4*n)
	expectNear(t, vec(minimize(t, f, x0).Loss, solve(t, inFloat32(f), convertSlice[float32](x0)).Loss), vec(0, 0), 1e-6)
}

func TestManyParametersInUnequalUnits(t *testing.T) {
	res := solve(t, inFloat32(func(x, grad []float64) (loss float64) {
		for i, v := range x {
			unit := math.Pow10(i%9 - 4)
			grad[i] = 2 * (v/unit - 1) / unit
			loss += (v/unit - 1) * (v/unit - 1)
		}
		return loss
	}), make([]float32, 90))
	if res.Status.OK() && res.Loss > 1e-4 {
		t.Errorf("loss %v: %s", res.Loss, res.Reason)
	}
}
