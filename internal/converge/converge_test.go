package converge

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/descent/descent/internal/problem"
	"github.com/descent/descent/internal/termination"
)

// separable applies a function of one variable to x[0], and (x − 1)² to the other parameters.
type separable func(x float64) (value, derivative float64)

func (f separable) Evaluate(x, grad []float64) (loss float64) {
	loss, grad[0] = f(x[0])
	for i := 1; i < len(x); i++ {
		loss, grad[i] = loss+(x[i]-1)*(x[i]-1), 2*(x[i]-1)
	}
	return loss
}

func parabola(x float64) (value, derivative float64) { return 3 * (x - 2) * (x - 2), 6 * (x - 2) }

// newTester returns the tester of a run that has come from a start at 5 to x[0] = at, with the other parameters at their minimum.
func newTester(t *testing.T, f separable, n int, at float64, config Config[float64]) *Tester[float64] {
	t.Helper()
	eval, it, history, tester := &problem.Evaluator[float64]{}, &problem.Iterate[float64]{}, &History{}, &Tester[float64]{}
	config.Start = slices.Repeat([]float64{5}, n)
	eval.Init(problem.HostObjective[float64]{Function: f}, n, nil, 1)
	eval.InitIterate(it, config.Start, 0)
	err := eval.EvaluateIterate(it)
	history.Start(it.Loss, it.GradNorm)
	it.X, it.Step = append([]float64{at}, slices.Repeat([]float64{1}, n-1)...), 10
	if err := errors.Join(err, eval.EvaluateIterate(it)); err != nil {
		t.Fatal(err)
	}
	tester.Init(eval, it, history, config)
	return tester
}

func TestDecisionsLeaveTheIterateUnchanged(t *testing.T) {
	doubleWell := func(x float64) (float64, float64) { return x*x*x*x/2 - x*x, 2*x*x*x - 2*x }
	for name, c := range map[string]struct {
		f      separable
		at     float64
		config Config[float64]
		action Action
		cause  termination.Cause
	}{
		"minimum":          {f: parabola, at: 2 + 1e-12, action: Stop, cause: termination.Minimum},
		"slope":            {f: parabola, at: 2.1, action: Continue},
		"Newton step":      {f: parabola, at: 2.1, config: Config[float64]{SecondOrder: true}, action: Restart},
		"convex tolerance": {f: parabola, at: 2.1, config: Config[float64]{Convex: &Tolerance{Absolute: 0.04}}, action: Stop, cause: termination.Minimum},
		"saddle":           {f: doubleWell, action: Stop, cause: termination.SaddlePoint},
		"saddle escape":    {f: doubleWell, config: Config[float64]{LeavesSaddle: true}, action: Restart},
		"inflection":       {f: func(x float64) (float64, float64) { return x * x * x, 3 * x * x }, action: Stop, cause: termination.SaddlePoint},
		"zero gradient":    {f: func(x float64) (float64, float64) { return x, 0 }, at: 1, action: Stop, cause: termination.WrongGradient},
		"unbounded":        {f: func(x float64) (float64, float64) { return -x, -1 }, at: 9, action: Stop, cause: termination.UnboundedBelow},
	} {
		for _, n := range []int{2, maxDenseLen + 1} {
			t.Run(fmt.Sprint(name, "/", n), func(t *testing.T) {
				tester := newTester(t, c.f, n, c.at, c.config)
				it := tester.it
				before := slices.Concat(it.X, it.Grad, []float64{it.Loss})
				decision, err := tester.CheckStalled()
				if err != nil || decision.Action != c.action || c.action == Stop && decision.Stop.Cause != c.cause {
					t.Errorf("%+v, %v", decision, err)
				}
				if c.action == Restart && !(tester.eval.Trial.Loss < it.Loss) || !slices.Equal(before, slices.Concat(it.X, it.Grad, []float64{it.Loss})) {
					t.Errorf("iterate %v with loss %v, trial loss %v", it.X, it.Loss, tester.eval.Trial.Loss)
				}
			})
		}
	}
}

func TestSpentBudgetIsAnError(t *testing.T) {
	tester := newTester(t, parabola, 2, 2+1e-12, Config[float64]{})
	tester.eval.Limit = tester.eval.Count + 2
	_, err := tester.CheckStalled()
	if stop, ok := errors.AsType[*termination.Stop](err); !ok || stop.Cause != termination.EvaluationLimit || tester.eval.Count != tester.eval.Limit {
		t.Errorf("%v after %d evaluations", err, tester.eval.Count)
	}
}

func TestDiagnoserComparesTheRateWithTheCurvature(t *testing.T) {
	for rate, expected := range map[float64]termination.Cause{1e-4: termination.RateTooSmall, 0.4: termination.RateTooLarge} {
		tester := newTester(t, parabola, 2, 3, Config[float64]{})
		tester.it.Rate = rate
		diagnoser := tester.Diagnoser(MethodInfo{StabilityLimit: 2})
		if eigenvalue, finding := diagnoser.LargestEigenvalue(fine), diagnoser.CheckRate(); math.Abs(eigenvalue-6) > 1e-3 || finding == nil || finding.Cause != expected {
			t.Errorf("rate %v: eigenvalue %v, finding %v", rate, eigenvalue, finding)
		}
	}
}

func TestHessianProbe(t *testing.T) {
	tester := newTester(t, func(x float64) (float64, float64) { return -4 * x * x, -8 * x }, 3, 0, Config[float64]{})
	probe, product := NewHessianProbe(tester.eval, tester.it, tester.it.X), make([]float64, 3)
	defined := probe.Multiply(product, []float64{1, 2, 3}, 1e-3)
	positive, negative, zero := probe.Inertia()
	got, expected := slices.Concat(product, probe.Eigenvalues()), []float64{-8, 4, 6, -8, 2, 2}
	if !defined || positive != 2 || negative != 1 || zero != 0 || !slices.EqualFunc(got, expected, func(a, b float64) bool { return math.Abs(a-b) < 1e-6 }) {
		t.Errorf("inertia %d, %d, %d; product and eigenvalues %v", positive, negative, zero, got)
	}
}

func TestHistoryToleratesOutliersAndDetectsDivergence(t *testing.T) {
	for outliers, expected := range map[int]bool{WindowSteps / 2: true, WindowSteps: false} {
		var h History
		h.Start(1, 1)
		var stable bool
		for i := range WindowSteps {
			_, stable = h.RecordBatch(1+1e6*float64(min(1, max(0, outliers-i))), WindowSteps)
		}
		if stable != expected {
			t.Errorf("%d outliers: stable is %v", outliers, stable)
		}
	}
}
