package descent

import (
	"errors"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/testenv"
	"github.com/descent/descent/internal/testproblem"
)

func TestMoreGarbowHillstrom(t *testing.T) {
	for _, p := range testproblem.MGH() {
		t.Run(p.Name, func(t *testing.T) {
			if err := CheckGradient(p.Evaluate, p.Start); err != nil {
				t.Error(err)
			}
			differences := FiniteDifferences(p.Sum)
			if res := solve(t, differences, p.Start); res.Status.OK() && !p.Solved(res.Loss) {
				t.Errorf("by differences: loss %v: %s", res.Loss, res.Reason)
			}
			for _, objective := range []Objective[float64]{p, Residuals(p.Rows, p.Row)} {
				res := solve(t, objective, p.Start)
				expectStatus(t, res, Converged)
				if !p.Solved(p.Sum(res.X)) {
					t.Errorf("%T: loss %v", objective, res.Loss)
				}
			}
		})
	}
}

func TestNISTNonlinear(t *testing.T) {
	cases, err := testproblem.NIST(testenv.Data(t, "nist/nonlinear"))
	if err != nil || len(cases) != 54 {
		t.Fatalf("%d cases, %v", len(cases), err)
	}
	for _, c := range cases {
		t.Run(c.Name, func(t *testing.T) {
			res := solve(t, Residuals(c.Rows, c.Row), c.Start)
			expectStatus(t, res, Converged)
			for i, expected := range c.Solution {
				expectNear(t, vec(res.X[i]/expected), vec(1), 1e-6)
			}
		})
	}
}

func TestLongRosenbrock(t *testing.T) {
	for _, n := range []int{50, 1000, 40_000} {
		res := minimize(t, rosenbrock, testproblem.RosenbrockStart[float64](n))
		expectStatus(t, res, Converged)
		expectNear(t, res.X, slices.Repeat(vec(1), n), 1e-7)
		narrow := solve(t, Func[float32](testproblem.Rosenbrock[float32]), testproblem.RosenbrockStart[float32](n))
		expectStatus(t, narrow, Converged)
		expectNear(t, narrow.X, slices.Repeat(vec(1), n), 1e-3)
	}
}

// decayCurve fits a·exp(−k·t) to 300 exact points of 2·exp(−t/2).
func decayCurve() Objective[float64] {
	return Residuals(300, func(i int, x, grad []float64) float64 {
		t := float64(i) / 50
		grad[0] = math.Exp(-x[1] * t)
		grad[1] = -t * x[0] * grad[0]
		return x[0]*grad[0] - 2*math.Exp(-t/2)
	})
}

func TestLevenbergMarquardt(t *testing.T) {
	for _, x0 := range [][]float64{{10, 3}, {0, 0}, {2, 0.5}} {
		res := solve(t, decayCurve(), x0)
		expectStatus(t, res, Converged)
		expectNear(t, res.X, vec(2, 0.5), 1e-7)
	}
	for _, bounds := range []Bounds{{Lower: vec(0, 0.8)}, {Upper: vec(1.5, 9)}, {Lower: vec(1, 0), Upper: vec(1, 9)}} {
		res := solve(t, decayCurve(), vec(1, 1), bounds)
		expectStatus(t, res, Converged)
		expectNear(t, res.X, solve(t, decayCurve(), vec(1, 1), bounds, FISTA{}).X, 1e-6)
	}
	// Only the product is determined, and the start is a saddle.
	product := Residuals(1, func(_ int, x, grad []float64) float64 {
		grad[0], grad[1] = x[1], x[0]
		return x[0]*x[1] - 6
	})
	res := solve(t, product, vec(0, 0))
	expectStatus(t, res, Converged)
	expectNear(t, vec(res.X[0]*res.X[1]), vec(6), 1e-7)
}

// A rate of the wrong sign gives an enormous first loss, and a curved valley without end.
func TestBadCurveStartsAreNoFalseSuccess(t *testing.T) {
	curve := Residuals(200, func(i int, x, grad []float64) float64 {
		t := float64(i) / 20
		grad[0] = math.Exp(-x[1] * t)
		grad[1], grad[2] = -t*x[0]*grad[0], 1
		return x[0]*grad[0] + x[2] - (10*math.Exp(-t/2) + 2 + math.Sin(float64(i*i)))
	})
	least := solve(t, curve, vec(10, 0.5, 2)).Loss
	for _, method := range []Option{nil, LBFGS{}} {
		for _, rate := range vec(-20, -10, -3, -1, -0.1, 30) {
			for _, level := range vec(0, 2, 50) {
				res := solve(t, curve, vec(1, rate, level), method, MaxSteps(600))
				if res.Status.OK() && res.Loss > least*(1+1e-9) {
					t.Errorf("%T from %v, %v: loss %v at %v: %s", method, rate, level, res.Loss, res.X, res.Reason)
				}
			}
		}
	}
}

// A convex problem is solved exactly where the conditions of Karush, Kuhn and Tucker hold.
func TestBoundsAndL1MeetOptimalityConditions(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		n := rapid.SampledFrom([]int{1, 3, 8, 60}).Draw(r, "n")
		data := newRegression[float64](2*n+5, n)
		tenths := rapid.Map(rapid.IntRange(-15, 15), func(k int) float64 { return float64(k) / 10 })
		lower, x0 := rapid.SliceOfN(tenths, n, n).Draw(r, "lower"), rapid.SliceOfN(tenths, n, n).Draw(r, "start")
		upper := rapid.SliceOfN(rapid.SampledFrom(vec(0, 0.5, 3, math.Inf(1))), n, n).Draw(r, "width")
		for i := range upper {
			upper[i] += lower[i]
		}
		l1 := rapid.SampledFrom(vec(0, 0.01, 0.5)).Draw(r, "l1")
		method := rapid.SampledFrom([]Option{LBFGS{}, FISTA{}}).Draw(r, "method")
		res, err := MinimizeObjective(t.Context(), data, x0, method, Bounds{Lower: lower, Upper: upper}, L1{Strength: l1})
		if err != nil {
			r.Fatal(err)
		}
		grad := make([]float64, n)
		data.Evaluate(res.X, grad)
		for i, x := range res.X {
			v := x - grad[i]
			if fixed := min(max(math.Copysign(max(math.Abs(v)-l1, 0), v), lower[i]), upper[i]); math.Abs(fixed-x) > 1e-5 {
				r.Fatalf("parameter %d is %v, and a proximal step takes it to %v", i, x, fixed)
			}
		}
	})
}

func TestFiniteDifferences(t *testing.T) {
	value := func(x []float64) float64 { return rosenbrock(x, make([]float64, 2)) }
	res := solve(t, FiniteDifferences(value), vec(-1.2, 1))
	expectStatus(t, res, Converged)
	expectNear(t, res.X, vec(1, 1), 1e-6)

	res = solve(t, FiniteDifferences(func(x []float64) float64 {
		if x[0] > 0.5 || x[1] < 0 {
			t.Errorf("evaluated at %v", x)
		}
		return value(x)
	}), vec(0.5, 0), Bounds{Lower: vec(-9, 0), Upper: vec(0.5, 9)})
	expectStatus(t, res, Converged)
	expectNear(t, res.X, vec(0.5, 0.25), 1e-6)
}

func TestCheckGradient(t *testing.T) {
	t.Run("float64", func(t *testing.T) { testCheckGradient[float64](t, 1.001) })
	t.Run("float32", func(t *testing.T) { testCheckGradient[float32](t, 1.1) })
}

func testCheckGradient[T Float](t *testing.T, factor T) {
	for _, x := range [][]T{{-1.2, 1}, {0, 0}, {1, 1}, {1e-9, 30}} {
		if err := CheckGradient(testproblem.Rosenbrock[T], x); err != nil {
			t.Errorf("at %v: %v", x, err)
		}
	}
	err := CheckGradient(func(x, grad []T) float64 {
		loss := testproblem.Rosenbrock(x, grad)
		grad[1] *= factor
		return loss
	}, []T{-1.2, 1})
	if wrong, ok := errors.AsType[*GradientError](err); !ok || wrong.Index != 1 || math.Abs(wrong.Estimate+88) > 0.1 {
		t.Errorf("a wrong gradient gave %v", err)
	}
}

func himmelblau(x, grad []float64) float64 {
	a, b := x[0]*x[0]+x[1]-11, x[0]+x[1]*x[1]-7
	grad[0], grad[1] = 4*a*x[0]+2*b, 2*a+4*b*x[1]
	return a*a + b*b
}

func TestMultiStart(t *testing.T) {
	search := func(threads int, opts ...Option) [][]float64 {
		survey, err := MultiStart(t.Context(), func() Objective[float64] { return Func[float64](himmelblau) },
			vec(0, 0), Starts{Count: 40, Threads: threads}, opts...)
		if err != nil {
			t.Fatal(err)
		}
		var minima [][]float64
		count := 0
		for _, m := range survey.Minima {
			minima, count = append(minima, m.X), count+m.Count
		}
		if count != 40 {
			t.Errorf("%d starts are counted", count)
		}
		return minima
	}
	minima := search(1)
	if !reflect.DeepEqual(minima, search(4)) {
		t.Error("the threads changed the result")
	}
	slices.SortFunc(minima, slices.Compare)
	expectNear(t, slices.Concat(minima...), vec(-3.779310, -3.283186, -2.805118, 3.131312, 3, 2, 3.584428, -1.848126), 1e-5)
	expectNear(t, search(2, Bounds{Lower: vec(0, 0), Upper: vec(5, 5)})[0], vec(3, 2), 1e-7)

	cubic := Func[float64](univariate(func(x float64) (float64, float64) { return x*x*x - 3*x, 3*x*x - 3 }))
	survey, err := MultiStart(t.Context(), func() Objective[float64] { return cubic }, vec(0.5), Starts{})
	if !errors.Is(err, ErrNotConverged) || survey.Best().Status != Unbounded || len(survey.Minima) != 1 {
		t.Errorf("a local minimum hid that the objective is unbounded: %v", err)
	}
}

// With so many parameters the normal equations are tried first. A column that repeats another rules them out.
func TestLevenbergMarquardtWithManyParameters(t *testing.T) {
	data := newRegression[float64](300, 20)
	for _, repeated := range []int{0, 1} {
		res := solve(t, Residuals(300, func(i int, x, grad []float64) float64 {
			copy(grad[copy(grad, data.rows[i]):], data.rows[i])
			return kernel.Dot(grad, x) - data.y[i]
		}), make([]float64, 20+repeated))
		expectStatus(t, res, Converged)
		kernel.Axpy(1, res.X[20:], res.X)
		expectNear(t, res.X[:20], data.exact(nil, -9, 9), 1e-7)
	}
}

// A long first step would take b past the poles at −t, to a poor local minimum.
func TestMichaelisMentenFromOnes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 50 {
		a, b, times := math.Pow(10, 3*random.Float64()-1), math.Pow(10, 2*random.Float64()-0.5), make([]float64, 12)
		for i := range times {
			times[i] = 5 * b * random.Float64()
		}
		res := solve(t, Residuals(len(times), func(i int, x, grad []float64) float64 {
			grad[0] = times[i] / (x[1] + times[i])
			grad[1] = -x[0] * grad[0] / (x[1] + times[i])
			return x[0]*grad[0] - a*times[i]/(b+times[i])
		}), vec(1, 1))
		expectNear(t, vec(res.X[0]/a, res.X[1]/b), vec(1, 1), 1e-6)
	}
}

func TestSingularMinimumFromUnevenStart(t *testing.T) {
	problems := testproblem.MGH()
	p := problems[slices.IndexFunc(problems, func(p testproblem.Problem) bool { return p.Name == "Extended Powell singular" })]
	for i := range p.Start {
		p.Start[i] *= 1 + math.Sin(float64(i))/100
	}
	expectStatus(t, solve(t, p, p.Start, MaxSteps(1000)), Converged)
}
