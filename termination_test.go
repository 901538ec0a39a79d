package descent

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/descent/descent/internal/termination"
	"github.com/descent/descent/internal/testproblem"
)

var rosenbrock = testproblem.Rosenbrock[float64]

func expectMention(t *testing.T, res Result[float64], text string) {
	t.Helper()
	if !strings.Contains(res.Reason, text) {
		t.Errorf("%q is missing from: %s", text, res.Reason)
	}
}

func TestUndefinedStart(t *testing.T) {
	forEachMethod[float64](t, func(t *testing.T, method Option) {
		expectCause(t, minimize(t, univariate(func(x float64) (float64, float64) { return math.Log(x), 1 / x }), vec(-1), method), Diverged, termination.UndefinedStart)
		expectCause(t, minimize(t, univariate(func(x float64) (float64, float64) { return math.Sqrt(x), 0.5 / math.Sqrt(x) }), vec(0), method), Diverged, termination.UndefinedStart)
	})
}

func TestStepsBackFromUndefinedRegion(t *testing.T) {
	f := univariate(func(x float64) (float64, float64) { return x - math.Log(x), 1 - 1/x })
	forEachMethod[float64](t, func(t *testing.T, method Option) {
		res := minimize(t, f, vec(10), method)
		expectStatus(t, res, Converged)
		expectNear(t, res.X, vec(1), 1e-6)
	})
}

func TestStartAtTheMinimum(t *testing.T) {
	forEachMethod[float64](t, func(t *testing.T, method Option) {
		for _, power := range vec(2, 4) {
			res := minimize(t, univariate(func(x float64) (float64, float64) { return math.Pow(x, power), power * math.Pow(x, power-1) }), vec(0), method)
			expectStatus(t, res, Converged)
			if res.Steps != 0 {
				t.Errorf("%d steps", res.Steps)
			}
		}
	})
}

// rescale is scale·f(x/units) + offset.
func rescale(f function, scale, offset float64, units []float64) function {
	return func(x, grad []float64) float64 {
		y := make([]float64, len(x))
		for i, v := range x {
			y[i] = v / units[i]
		}
		loss := f(y, grad)
		for i := range grad {
			grad[i] *= scale / units[i]
		}
		return scale*loss + offset
	}
}

func TestRosenbrockScaledOrShifted(t *testing.T) {
	for _, change := range [][2]float64{{1e-15, 0}, {1, 1e6}, {1e15, 0}, {1, -24.2}} {
		for _, method := range []Option{nil, LBFGS{}, FISTA{}, AdaptiveGD{}, Nesterov{}} {
			res := minimize(t, rescale(rosenbrock, change[0], change[1], vec(1, 1)), vec(-1.2, 1), method)
			expectStatus(t, res, Converged)
			expectNear(t, res.X, vec(1, 1), 1e-6)
		}
	}
}

func TestConvergenceIsIndependentOfUnits(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		power := func(name string, limit float64) float64 {
			return math.Pow(10, rapid.Float64Range(-limit, limit).Draw(r, name))
		}
		scale, common := power("scale", 30), power("units", 20)
		units := vec(common*power("first", 4), common*power("second", 4))
		offset := scale * rapid.SampledFrom(vec(0, 1, -1e3, 1e6)).Draw(r, "offset")
		res, err := Minimize(t.Context(), rescale(rosenbrock, scale, offset, units), vec(-1.2*units[0], units[1]))
		if err != nil || math.Abs(res.X[0]/units[0]-1) > 1e-3 || math.Abs(res.X[1]/units[1]-1) > 1e-3 {
			r.Fatalf("%v at %v", res.Reason, res.X)
		}
	})
}

func TestDistantStartKeepsTheAccuracy(t *testing.T) {
	res := minimize(t, univariate(func(x float64) (float64, float64) { return math.Exp(x) - 2*x, math.Exp(x) - 2 }), vec(200))
	expectStatus(t, res, Converged)
	expectNear(t, res.X, vec(math.Ln2), 1e-7)
	for _, far := range vec(1e3, 1e6) {
		res = minimize(t, rosenbrock, vec(far, -far))
		expectStatus(t, res, Converged)
		expectNear(t, res.X, vec(1, 1), 1e-6)
	}
}

func TestTinyRateIsNotConvergence(t *testing.T) {
	for _, opts := range [][]Option{{GD{Rate: 1e-9}}, {Momentum{Rate: 1e-12}, MaxSteps(10)}} {
		res := minimize(t, workedExample, vec(0), opts...)
		expectStatus(t, res, OutOfSteps)
		expectNear(t, vec(suggestedRate(res)), vec(1), 0)
	}
	expectCause(t, minimize(t, workedExample, vec(1), GD{Rate: 1e-30}), Stalled, termination.RateTooSmall)
	expectStatus(t, minimize(t, workedExample, vec(0), Adam{Rate: 1e-12}, MaxSteps(1000)), OutOfSteps)
}

func TestZeroVelocityIsNotConvergence(t *testing.T) {
	// These settings bring the velocity to exactly zero at w = 4.5.
	res := minimize(t, workedExample, vec(0), Momentum{Rate: 1.5, Decay: 0.5})
	expectStatus(t, res, Converged)
	expectNear(t, res.X, vec(3), 1e-7)
}

func TestDivergenceNamesARateThatWorks(t *testing.T) {
	f := univariate(func(x float64) (float64, float64) { return x * x * x * x, 4 * x * x * x })
	res := minimize(t, f, vec(3), GD{Rate: 0.1})
	expectCause(t, res, Diverged, termination.Divergence)
	expectNear(t, append(res.X, res.Loss), vec(3, 81), 0)
	rate := suggestedRate(res)
	res = minimize(t, f, vec(3), GD{Rate: rate}, MaxSteps(1000))
	if res.Loss > 1e-3 {
		t.Errorf("the rate %v gives %v", rate, res.Reason)
	}
	expectStatus(t, minimize(t, workedExample, vec(0), GD{Rate: 2.1}, Steps(30)), Diverged)
}

// saddle is Σ x² over all but the last parameter, plus quartic·y⁴ − y² in that.
func saddle(quartic float64) function {
	return func(x, grad []float64) (loss float64) {
		last := len(x) - 1
		for i, v := range x[:last] {
			loss += v * v
			grad[i] = 2 * v
		}
		y := x[last]
		grad[last] = 4*quartic*y*y*y - 2*y
		return loss + quartic*y*y*y*y - y*y
	}
}

func TestSaddles(t *testing.T) {
	for _, n := range []int{1, 2, 200} {
		x0 := append(slices.Repeat(vec(1), n-1), 0)
		t.Run(fmt.Sprint(n), func(t *testing.T) {
			forEachMethod[float64](t, func(t *testing.T, method Option) {
				expectCause(t, minimize(t, saddle(0), x0, method), Stalled, termination.SaddlePoint)
			}, "default")
			expectStatus(t, minimize(t, saddle(0), x0), Unbounded)
			res := minimize(t, saddle(0.5), x0)
			expectStatus(t, res, Converged)
			if len(res.Notes) != 1 {
				t.Errorf("notes %q", res.Notes)
			}
			expectNear(t, vec(res.Loss), vec(-0.5), 1e-12)
		})
	}
	cube := univariate(func(x float64) (float64, float64) { return x * x * x, 3 * x * x })
	expectCause(t, minimize(t, cube, vec(0), LBFGS{}), Stalled, termination.SaddlePoint)
	expectStatus(t, minimize(t, cube, vec(1)), Unbounded)
}

func TestUnboundedBelow(t *testing.T) {
	for name, f := range map[string]func(x float64) (float64, float64){
		"line":      func(x float64) (float64, float64) { return -x, -1 },
		"parabola":  func(x float64) (float64, float64) { return -x * x, -2 * x },
		"logarithm": func(x float64) (float64, float64) { return -math.Log(x), -1 / x },
		"exp":       func(x float64) (float64, float64) { return -math.Exp(x), -math.Exp(x) },
	} {
		// A second parameter, which does have a minimum, must not hide the first.
		both := func(x, grad []float64) float64 { return univariate(f)(x, grad) + workedExample(x[1:], grad[1:]) }
		t.Run(name, func(t *testing.T) {
			forEachMethod[float64](t, func(t *testing.T, method Option) {
				expectStatus(t, minimize(t, univariate(f), vec(1), method), Unbounded)
			})
			expectStatus(t, minimize(t, both, vec(1, 0)), Unbounded)
		})
	}
}

func TestInfimumAtInfinity(t *testing.T) {
	for _, f := range []func(x float64) (float64, float64){
		func(x float64) (float64, float64) { return math.Exp(-x), -math.Exp(-x) },
		func(x float64) (float64, float64) { return 1 + 1/x, -1 / (x * x) },
		func(x float64) (float64, float64) { return math.Log1p(math.Exp(-x)), -1 / (1 + math.Exp(x)) },
	} {
		expectCause(t, minimize(t, univariate(f), vec(1)), Unbounded, termination.InfimumAtInfinity)
		forEachMethod[float64](t, func(t *testing.T, method Option) {
			if res := minimize(t, univariate(f), vec(1), method, MaxSteps(5000)); res.Status.OK() {
				t.Errorf("%v at %v: %s", res.Status, res.X, res.Reason)
			}
		})
	}
}

func TestFlatMinimumConvergesAndFlatStartStalls(t *testing.T) {
	hinge := univariate(func(x float64) (float64, float64) { return max(0, 1-x) * max(0, 1-x), -2 * max(0, 1-x) })
	expectStatus(t, minimize(t, hinge, vec(-3)), Converged)
	expectStatus(t, minimize(t, hinge, vec(-3), GD{Rate: 0.1}), Converged)
	well := univariate(func(x float64) (float64, float64) { return -math.Exp(-x * x), 2 * x * math.Exp(-x*x) })
	expectCause(t, minimize(t, well, vec(100), LBFGS{}), Stalled, termination.SaddlePoint)
	expectCause(t, minimize(t, func(x, grad []float64) float64 { return well(vec(x[0]+200), grad) }, vec(100)), Stalled, termination.FlatStart)
	expectNear(t, minimize(t, well, vec(7)).X, vec(0), 1e-7)
}

func TestWrongGradientIsNamed(t *testing.T) {
	flipped := func(x, grad []float64) float64 {
		loss := rosenbrock(x, grad)
		grad[0], grad[1] = -grad[0], -grad[1]
		return loss
	}
	for _, method := range []Option{nil, GD{}, FISTA{}} {
		expectCause(t, minimize(t, flipped, vec(-1.2, 1), method), Stalled, termination.WrongGradient)
	}
	res := minimize(t, flipped, vec(-1.2, 1), GD{Rate: 1e-4})
	expectCause(t, res, Diverged, termination.Divergence)
	expectMention(t, res, "CheckGradient")
}

func TestSearchThatFailsAtTheOptimum(t *testing.T) {
	// Cancellation hides every change in loss near the minimum.
	f := univariate(func(x float64) (float64, float64) { return x*x - 2*x/3 + 1.0/9, 2*x - 2.0/3 + 1e-16 })
	expectStatus(t, minimize(t, f, vec(1.0/3+1e-9)), Converged)
	data := newRegression[float64](50, 5)
	again := solve(t, data, solve(t, data, make([]float64, 5)).X)
	expectStatus(t, again, Converged)
	expectCause(t, solve(t, data, again.X, TolGrad(1e-300)), Stalled, termination.UnreachableRule)
}

func TestEvaluationBudgetIsExact(t *testing.T) {
	forEachMethod[float64](t, func(t *testing.T, method Option) {
		for budget := 1; budget < 60; budget++ {
			calls := 0
			res := minimize(t, func(x, grad []float64) float64 { calls++; return quadratic[float64](1, 3)(x, grad) }, vec(-1, 4), method, MaxEvaluations(budget))
			if calls > budget || calls != res.Evaluations || res.Loss != quadratic[float64](1, 3)(res.X, vec(0, 0)) {
				t.Fatalf("budget %d: %d calls, %+v", budget, calls, res)
			}
			if budget == 3 {
				expectCause(t, res, OutOfSteps, termination.EvaluationLimit)
			}
		}
	})
}

func TestNoisyObjectiveGivesBestPointSeen(t *testing.T) {
	for seed := range uint64(30) {
		random, lowest := rand.New(rand.NewPCG(seed, 0)), math.Inf(1)
		res := minimize(t, func(x, grad []float64) float64 {
			loss := rosenbrock(x, grad) + 0.01*random.NormFloat64()
			grad[0] += 0.01 * random.NormFloat64()
			lowest = min(lowest, loss)
			return loss
		}, vec(-1.2, 1))
		expectCause(t, res, Stalled, termination.NoisyObjective)
		if res.Loss != lowest {
			t.Errorf("loss %v, but saw %v", res.Loss, lowest)
		}
	}
}

func TestKinkIsNoFalseSuccess(t *testing.T) {
	valley := func(x, grad []float64) float64 {
		sign, s := math.Copysign(1, x[0]-x[1]), x[0]+x[1]-2
		grad[0], grad[1] = sign+0.02*s, -sign+0.02*s
		return math.Abs(x[0]-x[1]) + 0.01*s*s
	}
	forEachMethod[float64](t, func(t *testing.T, method Option) {
		if res := minimize(t, valley, vec(5, 9), method, MaxSteps(3000)); res.Status.OK() {
			expectNear(t, res.X, vec(1, 1), 1e-3)
		}
	})
}

func TestMinimumAtAKink(t *testing.T) {
	res := minimize(t, func(x, grad []float64) float64 {
		grad[0], grad[1], grad[2] = math.Copysign(1, x[0]-1), math.Copysign(3, x[1]+2), 2*x[2]
		return math.Abs(x[0]-1) + 3*math.Abs(x[1]+2) + x[2]*x[2]
	}, vec(3.3, 0.7, 1))
	expectStatus(t, res, Converged)
	expectNear(t, res.X, vec(1, -2, 0), 1e-4)
}

func TestPoleIsUnboundedAndDomainBoundaryIsNot(t *testing.T) {
	for _, pole := range vec(0, 1) {
		expectStatus(t, minimize(t, univariate(func(x float64) (float64, float64) { return math.Log(x - pole), 1 / (x - pole) }), vec(3.3)), Unbounded)
		root := univariate(func(x float64) (float64, float64) { return math.Sqrt(x - pole), 0.5 / math.Sqrt(x-pole) })
		expectStatus(t, minimize(t, root, vec(3.3)), Stalled)
		expectStatus(t, minimize(t, root, vec(3.3), Bounds{Lower: vec(pole)}), Converged)
	}
}

func TestBadScalingByDefault(t *testing.T) {
	curvatures := make([]float64, 30)
	for i := range curvatures {
		curvatures[i] = math.Pow(2.5, float64(i))
	}
	res := minimize(t, quadratic[float64](curvatures...), make([]float64, 30))
	expectStatus(t, res, Converged)
	expectNear(t, res.X, slices.Repeat(vec(1), 30), 1e-7)
}

func TestPenaltyCountsInTheTest(t *testing.T) {
	// The data's part is flat from the start, and only the penalty falls.
	flat := univariate(func(x float64) (float64, float64) { return max(0, 1-x) * max(0, 1-x), -2 * max(0, 1-x) })
	res := minimize(t, flat, vec(50), L1{Strength: 0.5}, GD{Rate: 0.1}, TolLoss(1e-14))
	expectNear(t, append(res.X, res.Loss), vec(0.75, 0.4375), 1e-6)
}

func TestNamedRules(t *testing.T) {
	for _, c := range []struct {
		rule     Option
		steps    int
		reported []float64
	}{
		{TolStep(0.1), 5, vec(0.0938, 0.1)},
		{TolGrad(0.1), 5, vec(0.0938, 0.1)},
		{TolLoss(0.8), 1, vec(0.75, 0.8)},
		{TargetLoss(0.28125), 2, vec(0.28125)},
		{StopWhen(RuleFunc[float64](func(s *State[float64]) (Status, string) {
			if s.Step < 40 {
				return Running, ""
			}
			return Converged, "rule 7"
		})), 40, vec(7)},
	} {
		res := minimize(t, workedExample, vec(0), GD{Rate: 0.5}, c.rule)
		expectStatus(t, res, Converged)
		expectReported(t, res, c.reported...)
		if res.Steps != c.steps {
			t.Errorf("%s: %d steps, expected %d", res.Reason, res.Steps, c.steps)
		}
	}
	expectCause(t, minimize(t, workedExample, vec(0), GD{Rate: 1}, TolStep(1e-9)), Converged, termination.Minimum)
	expectCause(t, minimize(t, workedExample, vec(0), TargetLoss(-1)), Stalled, termination.UnreachableRule)
}

func TestContextAndTime(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	res, err := Minimize(ctx, rosenbrock, vec(-1.2, 1), Observe(func(s *State[float64]) {
		if s.Step == 5 {
			cancel()
		}
	}))
	if res.Status != Interrupted || !errors.Is(err, context.Canceled) || res.Steps != 5 || res.Loss != rosenbrock(res.X, vec(0, 0)) {
		t.Errorf("%+v, %v", res, err)
	}
	res, _ = Minimize(ctx, rosenbrock, vec(-1.2, 1))
	if res.Status != Interrupted || res.Evaluations != 0 {
		t.Errorf("%+v", res)
	}
	expectCause(t, minimize(t, workedExample, vec(0), GD{Rate: 1e-12}, MaxTime(time.Millisecond)), OutOfTime, termination.TimeLimit)
	res = minimize(t, workedExample, vec(0), GD{Rate: 1e-12}, MaxTimeSince(time.Now().Add(-time.Hour), time.Hour))
	expectStatus(t, res, OutOfTime)
	expectMention(t, res, time.Hour.String())
}

func TestBadOptions(t *testing.T) {
	nan := math.NaN()
	for i, opts := range [][]Option{
		{GD{Rate: -1}}, {GD{Rate: nan}}, {Momentum{Decay: 1}}, {Adam{Beta2: 2}}, {LBFGS{Memory: -1}}, {MaxSteps(-1)}, {Epochs(0)},
		{TolGrad(nan)}, {Clip(-1)}, {Batch(4)}, {LBFGS{}, Cosine{}}, {LevenbergMarquardt{}}, {Sweep{}}, {Custom[float64]{}},
		{Bounds{Lower: vec(0, 0)}}, {Bounds{Lower: vec(1), Upper: vec(0)}}, {Bounds{Lower: vec(nan)}},
		{L1{Strength: 1, Weights: vec(1, 1)}}, {WeightDecay{Rate: 1, Exempt: []Span{{0, 2}}}}, {TailAverage(0.5)},
		{Observe(func(*State[float32]) {})}, {Muon{}, L1{Strength: 1}}, {Adam{}, Warmup{Then: Linear{Hold: 1}}},
	} {
		if _, err := Minimize(t.Context(), workedExample, vec(0), opts...); !errors.Is(err, ErrOption) {
			t.Errorf("case %d: %v", i, err)
		}
	}
	for _, x0 := range [][]float64{nil, {nan}} {
		if _, err := Minimize(t.Context(), workedExample, x0); !errors.Is(err, ErrOption) {
			t.Errorf("start %v: %v", x0, err)
		}
	}
}

func TestUnwrittenGradientIsNamed(t *testing.T) {
	for name, f := range map[string]function{
		"none": func(x, _ []float64) float64 { return x[0] * x[0] },
		"part": func(x, grad []float64) float64 {
			grad[0] = 2 * x[0]
			return x[0]*x[0] + (x[1]-3)*(x[1]-3)
		},
		"added to": func(x, grad []float64) float64 {
			grad[0], grad[1] = grad[0]+2*x[0], grad[1]+20*x[1]
			return x[0]*x[0] + 10*x[1]*x[1]
		},
	} {
		t.Run(name, func(t *testing.T) { expectCause(t, minimize(t, f, vec(-1.2, 1)), Stalled, termination.WrongGradient) })
	}
}

func TestTooSmallRateEndsEarly(t *testing.T) {
	res := minimize(t, workedExample, vec(0), GD{Rate: 1e-7}, MaxSteps(1_000_000))
	expectStatus(t, res, OutOfSteps)
	if res.Steps > 2000 || suggestedRate(res) != 1 {
		t.Errorf("took %d steps", res.Steps)
	}
	// Far out there is next to no curvature, and yet this rate gets there in time.
	hyperbola := univariate(func(x float64) (float64, float64) { return math.Hypot(1, x), x / math.Hypot(1, x) })
	expectStatus(t, minimize(t, hyperbola, vec(500), GD{Rate: 0.01}), Converged)
}

func TestCountOfOneIsSingular(t *testing.T) {
	expectMention(t, minimize(t, workedExample, vec(0), GD{Rate: 0.1}, Epochs(1)), "1 epoch (1 step) is")
	expectMention(t, minimize(t, workedExample, vec(0), GD{Rate: 0.1}, MaxSteps(1)), "1 step was")
}

var errRead = errors.New("read failed")

// failingObjective fails in one evaluation.
type failingObjective struct {
	*regression[float64]
	calls, failingCall int
}

func (f *failingObjective) Evaluate(x, grad []float64) float64 {
	f.calls++
	return f.regression.Evaluate(x, grad)
}

func (f *failingObjective) Err() error {
	if f.calls == f.failingCall {
		return errRead
	}
	return nil
}

func TestObjectiveErrorIsReturned(t *testing.T) {
	forEachMethod[float64](t, func(t *testing.T, method Option) {
		for _, opts := range [][]Option{{method}, {method, Batch(8)}, {method, Batch(4), Accumulate(3)}} {
			for _, call := range []int{1, 2, 9} {
				objective := &failingObjective{regression: newRegression[float64](40, 6), failingCall: call}
				res, err := MinimizeObjective(t.Context(), objective, make([]float64, 6), opts...)
				if !errors.Is(err, errRead) || errors.Is(err, ErrNotConverged) || res.Status != Failed || objective.calls != call {
					t.Errorf("failure in call %d: status %v after %d calls, error %v", call, res.Status, objective.calls, err)
				}
			}
		}
	})
}

func TestDefaultRateRecoversFromAPlateau(t *testing.T) {
	// The start is where the well has no curvature, so the first rate is huge.
	well := univariate(func(x float64) (float64, float64) { return -math.Exp(-x * x), 2 * x * math.Exp(-x*x) })
	res := minimize(t, well, vec(0.7), Nesterov{})
	expectStatus(t, res, Converged)
	expectNear(t, res.X, vec(0), 1e-6)
}

func TestInfiniteGradientOnABound(t *testing.T) {
	// side·x ≥ 0. The slope at the bound is infinite: inwards if sign is −1, and outwards if it is 1.
	for _, side := range vec(1, -1) {
		bounds := Bounds{Lower: vec(0, math.Inf(-1))}
		if side < 0 {
			bounds = Bounds{Upper: vec(0, math.Inf(1))}
		}
		for sign, expected := range map[float64]float64{-1: 0.0025, 1: 0} {
			f := func(x, grad []float64) float64 {
				root := math.Sqrt(math.Abs(x[0]))
				grad[0], grad[1] = side*(10+sign*0.5/root), 2*(x[1]-5)
				return 10*side*x[0] + sign*root + (x[1]-5)*(x[1]-5)
			}
			forEachMethod[float64](t, func(t *testing.T, method Option) {
				for _, start := range vec(1, 0) {
					res := minimize(t, f, vec(side*start, 0), method, bounds, MaxSteps(20_000))
					if res.Status == OutOfSteps && slices.Contains([]Option{AdaGrad{}, Momentum{}, Nesterov{}}, method) {
						continue // the huge gradients next to the bound leave these a tiny rate
					}
					expectStatus(t, res, Converged)
					expectNear(t, res.X, vec(side*expected, 5), 1e-5)
				}
			}, "muon", "gd-rate", "fista-rate", "custom-rate") // a rate of 0.1 is unstable at the minimum
		}
	}
}

func TestPlannedRunOnANoisyClosureCompletes(t *testing.T) {
	for _, method := range []Option{Adam{}, Adam{Rate: 0.01}, GD{}, GD{Rate: 0.05}, Momentum{}, RMSProp{}} {
		for _, lossNoise := range vec(0, 1) {
			random := rand.New(rand.NewPCG(1, 2))
			res := minimize(t, func(x, grad []float64) float64 {
				noise := random.NormFloat64()
				grad[0] = x[0] - 3 - noise
				residual := x[0] - 3 - lossNoise*noise
				return residual * residual / 2
			}, vec(0), method, Steps(5000), Cosine{})
			expectStatus(t, res, Completed)
			expectNear(t, res.X, vec(3), 0.2)
		}
	}
}
