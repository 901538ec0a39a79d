package optim

import (
	"math"
	"slices"
	"testing"

	"github.com/descent/descent/internal/constraint"
	"github.com/descent/descent/internal/device/cpu"
	"github.com/descent/descent/internal/problem"
	"github.com/descent/descent/internal/testproblem"
)

type function func(x, grad []float64) float64

func (f function) Evaluate(x, grad []float64) float64 { return f(x, grad) }

type (
	evaluator = problem.Evaluator[float64]
	iterate   = problem.Iterate[float64]
)

// quadratic is ½ Σ (i + 1)·(x[i] − 1)².
func quadratic(x, grad []float64) (loss float64) {
	for i, v := range x {
		grad[i] = float64(i+1) * (v - 1)
		loss += grad[i] * (v - 1) / 2
	}
	return loss
}

func newProblem(f function, set *constraint.Set[float64], x0 []float64) (*evaluator, *iterate) {
	eval, it := &evaluator{Constraints: set}, &iterate{}
	eval.Init(problem.HostObjective[float64]{Function: f}, len(x0), nil, 1)
	eval.InitIterate(it, x0, 0)
	return eval, it
}

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expectNear(t *testing.T, got, expected []float64, tolerance float64) {
	t.Helper()
	if !slices.EqualFunc(got, expected, func(a, b float64) bool { return math.Abs(a-b) <= tolerance }) {
		t.Errorf("got %v, expected %v", got, expected)
	}
}

// Each formula is as published. It returns the change in x, given the gradient and the step number from 1.
func TestRulesFollowTheirFormulas(t *testing.T) {
	const rate, decay = 0.1, 0.5
	var m, v float64
	adam := func(g, step float64) float64 {
		m, v = 0.8*m+0.2*g, 0.9*v+0.1*g*g
		return -rate * m / (1 - math.Pow(0.8, step)) / (math.Sqrt(v/(1-math.Pow(0.9, step))) + 1e-3)
	}
	for name, c := range map[string]struct {
		rule    Rule
		formula func(g, step float64) float64
	}{
		"gd":       {&GD{}, func(g, _ float64) float64 { return -rate * g }},
		"momentum": {&Momentum{Decay: 0.7}, func(g, _ float64) float64 { m = 0.7*m - rate*g; return m }},
		"nesterov": {&Momentum{Decay: 0.7, Nesterov: true}, func(g, _ float64) float64 { m = 0.7*m - rate*g; return 0.7*m - rate*g }},
		"adagrad":  {NewAdaGrad(1e-3), func(g, _ float64) float64 { v += g * g; return -rate * g / (math.Sqrt(v) + 1e-3) }},
		"rmsprop":  {NewRMSProp(0.9, 1e-3), func(g, _ float64) float64 { v = 0.9*v + 0.1*g*g; return -rate * g / (math.Sqrt(v) + 1e-3) }},
		"adamw":    {NewAdam(0.8, 0.9, 1e-3, true), func(g, step float64) float64 { return adam(g, step) - rate*decay*(g+1) }},
	} {
		t.Run(name, func(t *testing.T) {
			eval, it := newProblem(quadratic, nil, []float64{3})
			o, err := NewOptimizer(c.rule, Config[float64]{Vectors: eval.Vectors, Segments: problem.CutSegments(1, true, nil, nil)})
			requireNoError(t, err)
			o.Rate, o.WeightDecay, m, v = rate, decay, 0, 0
			x, grad, expected := cpu.View(&it.X), cpu.View(&it.Grad), 3.0
			for o.Step = 0; o.Step < 10; o.Step++ {
				requireNoError(t, eval.EvaluateIterate(it))
				requireNoError(t, o.Update(x, grad))
				expected += c.formula(expected-1, float64(o.Step+1))
			}
			expectNear(t, it.X, []float64{expected}, 1e-13)
			if count := testing.AllocsPerRun(5, func() { requireNoError(t, o.Update(x, grad)) }); count > 0 {
				t.Errorf("an update allocates %v times", count)
			}
		})
	}
}

// runStepper takes steps until one fails, and checks that the stepper leaves the iterate unchanged.
func runStepper(t *testing.T, eval *evaluator, it *iterate, stepper Stepper[float64], maxSteps int) {
	t.Helper()
	requireNoError(t, eval.EvaluateIterate(it))
	for range maxSteps {
		before := slices.Concat(it.X, it.Grad)
		if planner, ok := stepper.(Planner); ok {
			it.Gain, it.NoiseFloor = planner.Plan()
		}
		outcome, err := stepper.Step(1)
		requireNoError(t, err)
		expectNear(t, slices.Concat(it.X, it.Grad), before, 0)
		if !outcome.Accepted {
			return
		}
		eval.AcceptTrial(it)
		eval.UpdateGradNorm(it)
	}
}

func TestSteppersSolveAQuadratic(t *testing.T) {
	for name, newStepper := range map[string]func(*evaluator, *iterate) Stepper[float64]{
		"steepest": NewSteepestDescent[float64], "adaptive": NewAdaptiveGD[float64],
		"fista": func(e *evaluator, it *iterate) Stepper[float64] { return NewFISTA(e, it, 0) },
		"lbfgs": func(e *evaluator, it *iterate) Stepper[float64] { return NewLBFGS(e, it, 3, nil) },
	} {
		t.Run(name, func(t *testing.T) {
			l1 := &constraint.Set[float64]{}
			l1.SetL1(3, 1.5, nil)
			for set, expected := range map[*constraint.Set[float64]][]float64{nil: {1, 1, 1}, l1: {0, 0.25, 0.5}} {
				eval, it := newProblem(quadratic, set, []float64{4, -2, 0})
				runStepper(t, eval, it, newStepper(eval, it), 200)
				expectNear(t, it.X, expected, 1e-7)
			}
		})
	}
}

func TestLineSearchMeetsTheWolfeConditions(t *testing.T) {
	for _, scale := range []float64{1e-12, 1e-3, 1, 1e9} {
		eval, it := newProblem(testproblem.Rosenbrock[float64], nil, []float64{-1.2, 1})
		requireNoError(t, eval.EvaluateIterate(it))
		direction := []float64{-scale * it.Grad[0], -scale * it.Grad[1]}
		slope := eval.Space.Dot(direction, it.Grad)
		end, err := workspace[float64]{eval, it}.searchLine(direction, slope)
		requireNoError(t, err)
		if !(end.t > 0 && eval.Trial.Loss <= it.Loss+armijoConstant*end.t*slope && eval.Space.Dot(direction, eval.Trial.Grad) >= wolfeCurvatureConstant*slope) {
			t.Errorf("scale %g: %+v", scale, end)
		}
	}
}

// Padding with parameters that are at their minimum switches from one form of the recursion to the other.
func TestBothLBFGSRecursionsAgree(t *testing.T) {
	var ends [][]float64
	for _, x0 := range [][]float64{{0, 0}, {0, 0, 0, 0, 0, 0}} {
		eval, it := newProblem(func(x, grad []float64) float64 { return testproblem.Rosenbrock(x[:2], grad[:2]) }, nil, x0)
		runStepper(t, eval, it, NewLBFGS(eval, it, 3, nil), 10)
		ends = append(ends, it.X[:2])
	}
	expectNear(t, ends[0], ends[1], 1e-9)
}

func TestLevenbergMarquardtSolvesALinearFitInOneStep(t *testing.T) {
	line := &problem.Residuals{RowCount: 5, Residual: func(i int, x, grad []float64) float64 {
		grad[0], grad[1] = 1, float64(i)
		return x[0] + x[1]*float64(i) - float64(i*i)
	}}
	eval, it := newProblem(nil, nil, []float64{0, 0})
	method := NewLevenbergMarquardt(eval, it, line)
	eval.Host.Function = method
	runStepper(t, eval, it, method, 1)
	expectNear(t, it.X, []float64{-2, 4}, 1e-12)
}
