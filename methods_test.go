package descent

import (
	"encoding/json"
	"io"
	"math"
	"os"
	"slices"
	"testing"

	"github.com/descent/descent/internal/termination"
	"github.com/descent/descent/internal/testproblem"
)

func workedPath(t *testing.T, opts ...Option) []float64 {
	var path [][]float64
	minimize(t, workedExample, vec(0), append(opts, recordPath(&path))...)
	return slices.Concat(path...)
}

func TestWorkedExample(t *testing.T) {
	expectNear(t, workedPath(t, GD{Rate: 0.5}, Steps(4)), vec(0, 1.5, 2.25, 2.625, 2.8125), 0)
	expectNear(t, workedPath(t, Momentum{Rate: 0.1, Decay: 0.9}, Steps(3)), vec(0, 0.3, 0.84, 1.542), 1e-15)
}

func TestFiveRegimes(t *testing.T) {
	for _, c := range []struct {
		rate   float64
		status Status
		cause  termination.Cause
	}{
		{0.5, Converged, termination.Minimum}, {1, Converged, termination.Minimum}, {1.5, Converged, termination.Minimum},
		{2, Stalled, termination.RateTooLarge}, {2.5, Diverged, termination.Divergence},
	} {
		expectCause(t, minimize(t, workedExample, vec(0), GD{Rate: c.rate}), c.status, c.cause)
		for step, w := range workedPath(t, GD{Rate: c.rate}, MaxSteps(12)) {
			if expected := 3 - 3*math.Pow(1-c.rate, float64(step)); w != expected {
				t.Errorf("rate %v, step %d: got %v, expected %v", c.rate, step, w, expected)
			}
		}
	}
}

func TestContraction(t *testing.T) {
	const m, l = 1.0, 400.0
	root := (math.Sqrt(l/m) - 1) / (math.Sqrt(l/m) + 1)
	for _, c := range []struct {
		method        Option
		expected, tol float64
	}{
		{GD{Rate: 2 / (l + m)}, (l/m - 1) / (l/m + 1), 1e-9},
		// A double root adds a factor of the step number: 2^(1/100) over this stretch.
		{Momentum{Rate: 4 / math.Pow(math.Sqrt(l)+math.Sqrt(m), 2), Decay: root * root}, root * math.Pow(2, 0.01), 1e-4},
	} {
		var path [][]float64
		minimize(t, quadratic[float64](m, l), vec(0, 0), c.method, Steps(200), TolGrad(0), recordPath(&path))
		away := func(step int) float64 { return math.Hypot(path[step][0]-1, path[step][1]-1) }
		expectNear(t, vec(math.Pow(away(200)/away(100), 0.01)), vec(c.expected), c.tol)
	}
}

func TestMomentumStabilityLimit(t *testing.T) {
	limit := 2 * (1 + 0.5)
	expectStatus(t, minimize(t, workedExample, vec(0), Momentum{Rate: 0.98 * limit, Decay: 0.5}), Converged)
	res := minimize(t, workedExample, vec(0), Momentum{Rate: 1.02 * limit, Decay: 0.5})
	expectStatus(t, res, Diverged)
	expectReported(t, res, limit)
}

type quartic struct{}

func (quartic) Evaluate(x, grad []float64) (loss float64) {
	for i, v := range x {
		loss += v * v * v * v / 4
		grad[i] = v * v * v
		if i > 0 {
			d := v - x[i-1] - 1
			loss += d * d / 2
			grad[i] += d
			grad[i-1] -= d
		}
	}
	return loss
}

func TestSameStepsAsTorch(t *testing.T) {
	text, err := os.ReadFile("testdata/torch.json")
	if err != nil {
		t.Fatal(err)
	}
	var golden map[string][][]float64
	if err := json.Unmarshal(text, &golden); err != nil {
		t.Fatal(err)
	}
	gd, decay := GD{Rate: 0.05}, WeightDecay{Rate: 0.1}
	// PyTorch adds 1e-6 to a norm before it clips.
	loose := map[string]float64{"gd-clip": 1e-6, "gd-clip-decay": 1e-6, "adam-clip-decay": 1e-6}
	for name, opts := range map[string][]Option{
		"gd": {gd}, "gd-decay": {gd, decay}, "gd-clip": {gd, Clip(2)},
		"gd-cosine": {gd, Cosine{}}, "gd-step": {gd, StepDecay{Every: 6, By: 0.5}},
		"momentum": {Momentum{Rate: 0.02, Decay: 0.8}}, "nesterov": {Nesterov{Rate: 0.02, Decay: 0.8}},
		"adagrad": {AdaGrad{Rate: 0.1}}, "rmsprop": {RMSProp{Rate: 0.01}},
		"adam": {Adam{Rate: 0.05}}, "adam-decay": {Adam{Rate: 0.05}, decay},
		"gd-clip-decay": {gd, Clip(2), decay}, "adam-clip-decay": {Adam{Rate: 0.05}, Clip(2), decay},
		"adam-beta1-zero": {Adam{Rate: 0.05, Beta1: Zero}}, "adam-all-zero": {Adam{Rate: 0.05, Beta1: Zero, Beta2: Zero, Epsilon: Zero}},
		"adamw": {AdamW{Rate: 0.05, Beta1: 0.8, Beta2: 0.95}, decay},
	} {
		t.Run(name, func(t *testing.T) {
			var path [][]float64
			solve(t, quartic{}, vec(1, -0.5, 0.25, 2, 0.75, -1.5), append(opts, Steps(20), recordPath(&path))...)
			expectNear(t, slices.Concat(path[1:]...), slices.Concat(golden[name]...), max(loose[name], 1e-13))
		})
	}
}

func TestEveryMethod(t *testing.T) {
	t.Run("float64", func(t *testing.T) { testEveryMethod[float64](t, 1e-5) })
	t.Run("float32", func(t *testing.T) { testEveryMethod[float32](t, 3e-3) })
}

func testEveryMethod[T Float](t *testing.T, tol float64) {
	data, x0, inf := newRegression[T](60, 6), make([]T, 6), math.Inf(1)
	t.Run("smooth", func(t *testing.T) {
		expected := data.exact(nil, -inf, inf)
		forEachMethod[T](t, func(t *testing.T, method Option) {
			res := solve(t, data, x0, method)
			expectStatus(t, res, Converged)
			expectNear(t, res.X, expected, tol)
		})
	})
	t.Run("bounds", func(t *testing.T) {
		expected := data.exact(nil, -0.3, 0.7)
		inside := Func[T](func(x, grad []T) float64 {
			if float64(slices.Min(x)) < -0.3 || float64(slices.Max(x)) > 0.7 {
				t.Errorf("evaluated at %v", x)
			}
			return data.Evaluate(x, grad)
		})
		forEachMethod[T](t, func(t *testing.T, method Option) {
			res := solve(t, inside, slices.Repeat([]T{5}, 6), method, Bounds{Lower: slices.Repeat(vec(-0.3), 6), Upper: slices.Repeat(vec(0.7), 6)})
			expectStatus(t, res, Converged)
			expectNear(t, res.X, expected, tol)
		}, "muon")
	})
	t.Run("l1", func(t *testing.T) {
		expected := data.exact(vec(0, 0.3, 0.3, 0.6, 0.3, 0.3), -inf, inf)
		forEachMethod[T](t, func(t *testing.T, method Option) {
			res := solve(t, data, slices.Repeat([]T{1}, 6), method, L1{Strength: 0.3, Weights: vec(0, 1, 1, 2, 1, 1)})
			expectStatus(t, res, Converged)
			expectNear(t, res.X, expected, tol)
			if !slices.EqualFunc(res.X, expected, func(a T, b float64) bool { return (a == 0) == (b == 0) }) || !slices.Contains(expected, 0) {
				t.Errorf("got %v, expected the zeros of %v", res.X, expected)
			}
		}, "muon", "custom")
	})
	t.Run("batches", func(t *testing.T) {
		data := newRegression[T](400, 6)
		least := data.Evaluate(convertSlice[T](data.exact(nil, -inf, inf)), make([]T, 6))
		forEachMethod[T](t, func(t *testing.T, method Option) {
			res := solve(t, data, x0, method, Batch(40), Epochs(600), TailAverage(0.2))
			expectStatus(t, res, Completed)
			expectNear(t, vec(res.Loss/least), vec(1), 5e-3)
		})
	})
}

func TestStepsAllocateNothing(t *testing.T) {
	data, x0 := newRegression[float64](64, 6), make([]float64, 6)
	forEachMethod[float64](t, func(t *testing.T, method Option) {
		for _, c := range []struct {
			objective Objective[float64]
			x0        []float64
			extra     []Option
		}{
			{Func[float64](testproblem.Rosenbrock[float64]), vec(-0.1, 0.1, 0.1, 0.1, 0, 0), []Option{TolGrad(0), Trace(io.Discard)}},
			{data, x0, []Option{Batch(8), Accumulate(2), MovingAverage(0.9)}},
		} {
			allocations := func(steps int) float64 {
				opts := append([]Option{method, Steps(steps)}, c.extra...)
				return testing.AllocsPerRun(3, func() { solve(t, c.objective, c.x0, opts...) })
			}
			// A reason, or a buffer's first use, may differ by a few.
			if short, long := allocations(10), allocations(40); long > short+12 {
				t.Errorf("%v allocations in 10 steps and %v in 40", short, long)
			}
		}
	})
}

// longObjective is a Rosenbrock function with matrices, long enough to be split over threads.
type longObjective struct{ Func[float32] }

func (longObjective) Matrices() []Matrix {
	return []Matrix{{0, 40, 300}, {12_000, 300, 50}, {30_000, 64, 64}}
}

// reversedExecutor runs the loop's tasks in the worst order.
type reversedExecutor struct{ longObjective }

func (reversedExecutor) Parallel(n int, task func(worker, index int)) {
	for i := n - 1; i >= 0; i-- {
		task(0, i)
	}
}

func TestResultIsIndependentOfThreadCount(t *testing.T) {
	objective, x0 := longObjective{testproblem.Rosenbrock[float32]}, make([]float32, 40_002)
	for i := range x0 {
		x0[i] = float32(math.Sin(float64(i)))
	}
	forEachMethod[float32](t, func(t *testing.T, method Option) {
		expected := solve(t, objective, x0, method, Steps(6), Threads(1))
		for _, other := range []Objective[float32]{objective, reversedExecutor{objective}} {
			if got := solve(t, other, x0, method, Steps(6), Threads(4)); !slices.Equal(got.X, expected.X) {
				t.Errorf("%T changed the result", other)
			}
		}
	})
}

// With one singular value, which the first iteration normalises to 1, Muon's step has a closed form.
func TestMuonStep(t *testing.T) {
	const rows, cols = 2, 8
	z := 1.0
	for range 5 {
		z *= 3.4445 - 4.775*z*z + 2.0315*z*z*z*z
	}
	res := solve(t, linearMatrix{Matrix{Offset: 1, Rows: rows, Cols: cols}}, make([]float64, 1+rows*cols), Muon{Rate: 1, AdamW: AdamW{Rate: 0.5}}, Steps(1))
	expectNear(t, res.X, append(vec(-0.5), slices.Repeat(vec(-0.2*math.Sqrt(cols)*z/math.Sqrt(rows*cols)), rows*cols)...), 1e-7)
}

// linearMatrix has a matrix, and a gradient of ones.
type linearMatrix struct{ shape Matrix }

func (m linearMatrix) Matrices() []Matrix { return []Matrix{m.shape} }

func (linearMatrix) Evaluate(_, grad []float64) float64 {
	copy(grad, slices.Repeat(vec(1), len(grad)))
	return 0
}

func TestProdigyFindsTheScale(t *testing.T) {
	for _, distance := range vec(1e-3, 1, 1e4) {
		res := minimize(t, quadratic[float64](1, 10), vec(1-distance, 1+distance), Prodigy{Rate: 1}, Cosine{}, Steps(400))
		expectNear(t, res.X, vec(1, 1), 1e-3*distance)
	}
}

// diagonal is the inverse of a diagonal Hessian.
type diagonal []float64

func (d diagonal) Precondition(dst, v []float64) {
	for i, h := range d {
		dst[i] = v[i] / h
	}
}

func TestExactPreconditionerNeedsTwoEvaluations(t *testing.T) {
	hessian := diagonal{1e-6, 3, 1e7}
	res := minimize(t, quadratic[float64](hessian...), vec(5, -2, 0), Precondition(hessian), DefaultTolerance{Absolute: 1e-20})
	expectStatus(t, res, Converged)
	if res.Evaluations != 2 {
		t.Errorf("%d evaluations, expected 2", res.Evaluations)
	}
}

// exactHessian is the exact Hessian of Σ exp(x) − 2x, with the proximal step for an L1 penalty.
type exactHessian struct {
	diagonal
	l1 float64
}

func (p exactHessian) Refresh(s *State[float64]) bool {
	for i, v := range s.X {
		p.diagonal[i] = math.Exp(v)
	}
	return true
}

func (p exactHessian) ProximalStep(dst, x, grad []float64) {
	for i, h := range p.diagonal {
		v := x[i] - grad[i]/h
		dst[i] = math.Copysign(max(math.Abs(v)-p.l1/h, 0), v) - x[i]
	}
}

func TestRefreshedPreconditionerIsNewton(t *testing.T) {
	f := func(x, grad []float64) (loss float64) {
		for i, v := range x {
			loss += math.Exp(v) - 2*v
			grad[i] = math.Exp(v) - 2
		}
		return loss
	}
	for l1, expected := range map[float64]float64{0: math.Ln2, 0.5: math.Log(1.5), 1.5: 0} {
		res := minimize(t, f, vec(2, -0.2), Precondition(exactHessian{diagonal{1, 1}, l1}), L1{Strength: l1}, DefaultTolerance{Relative: 1e-26})
		expectStatus(t, res, Converged)
		expectNear(t, res.X, vec(expected, expected), 1e-12)
		if res.Evaluations > 9 {
			t.Errorf("L1 %v: %d evaluations", l1, res.Evaluations)
		}
	}
}

func TestLineSearchContinuesBelowLossResolution(t *testing.T) {
	data := newRegression[float64](200, 12)
	rounded := func(x, grad []float64) float64 { return float64(float32(data.Evaluate(x, grad))) }
	res := minimize(t, rounded, make([]float64, 12), Noise(1e-7), DefaultTolerance{Relative: 1e-16})
	expectStatus(t, res, Converged)
	expectNear(t, res.X, data.exact(nil, -9, 9), 1e-7)
}

func TestSchedules(t *testing.T) {
	for _, c := range []struct {
		schedule Schedule
		expected []float64
	}{
		{Constant{}, vec(1, 1, 1, 1, 1)},
		{StepDecay{Every: 2, By: 0.5}, vec(1, 1, 0.5, 0.5, 0.25)},
		{InverseTime{Steps: 2}, vec(1, 2.0/3, 0.5, 0.4, 1.0/3)},
		{Cosine{Floor: 0.2}, vec(1, 0.6+0.2*math.Sqrt2, 0.6, 0.6-0.2*math.Sqrt2, 0.2)},
		{Linear{}, vec(1, 0.75, 0.5, 0.25, 0)},
		{Linear{Hold: 0.5, Floor: 0.5}, vec(1, 1, 1, 0.75, 0.5)},
		{Warmup{Steps: 2, Then: Linear{}}, vec(0.5, 1, 1, 0.5, 0)},
		{ScheduleFunc(func(step, length int) float64 { return float64(step+1) / float64(length) }), vec(0.25, 0.5, 0.75, 1, 1.25)},
	} {
		var factors []float64
		minimize(t, workedExample, vec(0), GD{Rate: 0.125}, c.schedule, Steps(4), Observe(func(s *State[float64]) { factors = append(factors, 8*s.Rate) }))
		expectNear(t, factors, c.expected, 1e-15)
	}
}

func TestWeightDecayExemptions(t *testing.T) {
	decay := WeightDecay{Rate: 1, Exempt: []Span{{1, 2}}}
	res := minimize(t, quadratic[float64](1, 1, 3), vec(0, 0, 0), decay)
	expectNear(t, append(res.X, res.Loss), vec(0.5, 1, 0.75, 0.625), 1e-8)
	res = minimize(t, quadratic[float64](0, 0, 0, 1), vec(1, 1, 1, 0), decay, AdamW{Rate: 0.25}, Steps(1))
	expectNear(t, res.X, vec(0.75, 1, 0.75, 0.25), 1e-8)
}

func TestScheduledWeightDecay(t *testing.T) {
	flat := func(_, grad []float64) float64 { grad[0] = 1e-300; return 1 }
	odd := ScheduleFunc(func(step, _ int) float64 { return float64(step % 2) })
	res := minimize(t, flat, vec(1), AdamW{Rate: 0.5}, WeightDecay{Rate: 1, Schedule: odd}, Steps(4))
	expectNear(t, res.X, vec(0.25), 1e-15)
}
