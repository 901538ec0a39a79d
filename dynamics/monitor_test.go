package dynamics

import (
	"math"
	"reflect"
	"runtime"
	"slices"
	"testing"
	"time"

	"gonum.org/v1/gonum/stat"

	"github.com/descent/descent"
)

func runMonitored(t testing.TB, objective descent.Objective[float64], start []float64, opts ...descent.Option) (*Monitor, descent.Result[float64]) {
	m := &Monitor{Record: true}
	res, _ := descent.MinimizeObjective(t.Context(), objective, start, append(opts, Attach[float64](m))...)
	return m, res
}

func TestRegimes(t *testing.T) {
	bowl := diagonalQuadratic(1)
	for rate, expected := range map[float64]Regime{1e-6: Slow, 0.5: Monotone, 1.5: Oscillating, 2: Cycling, 2.1: Diverging} {
		m, _ := runMonitored(t, bowl, []float64{3}, descent.GD{Rate: rate})
		if m.Portrait.Regime != expected {
			t.Errorf("at the rate %v the regime is %q, expected %q", rate, m.Portrait.Regime, expected)
		}
		expectClose(t, "the observed contraction", m.History.Contraction(), math.Abs(1-rate), 1e-6)
		expectClose(t, "the predicted contraction", m.Portrait.PredictedContraction, math.Abs(1-rate), 1e-6)
	}
	l := newLeastSquares(100, 3, 1, 1)
	if m, _ := runMonitored(t, l, l.zero(), descent.GD{Rate: 0.1}, descent.Batch(1), descent.Epochs(200)); m.Portrait.Regime != AtNoiseFloor {
		t.Errorf("stochastic descent at a constant rate is %q", m.Portrait.Regime)
	}
	// A product of two weights gets sharper as it nears its target, where this rate is just too large.
	product := function(func(x, g []float64) float64 {
		miss := x[0]*x[1] - 4
		g[0], g[1] = miss*x[1], miss*x[0]
		return miss * miss / 2
	})
	if m, _ := runMonitored(t, product, []float64{0.5, 0.4}, descent.GD{Rate: 0.251}, descent.Steps(150)); m.Portrait.Regime != EdgeOfStability {
		t.Errorf("descent into a narrowing valley is %q", m.Portrait.Regime)
	}
}

func TestPolyakLojasiewiczBoundsTheOptimalityGap(t *testing.T) {
	l := newLeastSquares(200, 5, 10, 2)
	best, _ := descent.MinimizeObjective(t.Context(), l, l.zero())
	curvatures := l.eigenvalues()
	m, res := runMonitored(t, l, l.zero(), descent.GD{Rate: 1 / curvatures[4]}, descent.Steps(400))
	constant, left := m.History.PolyakLojasiewicz()
	expectClose(t, "the constant", constant, curvatures[0], 0.02)
	expectClose(t, "what is left", left, res.Loss-best.Loss, 0.02)
}

func TestConvexity(t *testing.T) {
	wave := function(func(x, g []float64) float64 { g[0] = math.Cos(x[0]); return math.Sin(x[0]) })
	c := newTestSurface(t, wave, []float64{1}).Convexity([]float64{-1.5})
	if !c.Refuted {
		t.Fatal("a sine passed for convex")
	}
	a, b := c.Counterexample.A[0], c.Counterexample.B[0]
	expectClose(t, "the witness's excess", c.Counterexample.Excess, math.Sin((a+b)/2)-(math.Sin(a)+math.Sin(b))/2, 1e-9)
	if c := newTestSurface(t, diagonalQuadratic(1, 0), []float64{1, 1}).Convexity([]float64{0, 1}); c.Refuted || c.Known {
		t.Errorf("samples of a bowl gave %+v", c)
	}
}

func TestNoiseFollowsTheFormula(t *testing.T) {
	const rows = 300
	l := newLeastSquares(rows, 4, 2, 3)
	// At zero, a row's gradient is −y·x.
	var variance, signal float64
	for j := range 4 {
		gradients := make([]float64, rows)
		for r := range gradients {
			gradients[r] = -l.y[r] * l.x.At(r, j)
		}
		mean, v := stat.PopMeanVariance(gradients, nil)
		variance, signal = variance+v, signal+mean*mean
	}
	noise := newTestSurface(t, l, l.zero()).Noise(1, 4, 32, 200, rows)
	expectClose(t, "the variance of a row", noise.RowVariance, variance, 1e-9)
	expectClose(t, "the noise scale", noise.Scale, variance/signal, 1e-9)
	for _, v := range noise.Measured[:4] {
		expected := variance / float64(v.Batch) * float64(rows-v.Batch) / (rows - 1)
		expectClose(t, "the measured variance", v.Variance, expected, 0.06)
		expectClose(t, "the predicted variance", noise.Predicted(v.Batch), expected, 1e-9)
	}
	if all := noise.Measured[4].Variance; all > 1e-20*variance {
		t.Errorf("a batch of all rows has the variance %v", all)
	}
}

func TestAWrongGradientIsNamed(t *testing.T) {
	wrong := function(func(x, g []float64) float64 { g[0], g[1] = 2*x[0], -2*x[1]; return x[0]*x[0] + x[1]*x[1] })
	for _, method := range []descent.Option{nil, descent.GD{Rate: 0.1}} {
		if m, _ := runMonitored(t, wrong, []float64{1, 2}, method); m.Findings[0].Cause != WrongGradient {
			t.Errorf("%T: got %v", method, m.Findings)
		}
	}
}

type countingObjective struct {
	*minSquares
	calls int
}

func (c *countingObjective) Evaluate(x, grad []float64) float64 {
	c.calls++
	return c.minSquares.Evaluate(x, grad)
}

func TestMonitorAddsNoEvaluationToAHealthyRun(t *testing.T) {
	for _, opts := range [][]descent.Option{
		nil, {descent.GD{Rate: 0.05}}, {descent.Batch(8), descent.Epochs(20)},
		{descent.GD{Rate: 0.02}, descent.Linear{}, descent.Batch(8), descent.Epochs(20)},
	} {
		c, m := &countingObjective{minSquares: newLeastSquares(400, 5, 2, 4)}, &Monitor{}
		res, _ := descent.MinimizeObjective(t.Context(), c, c.zero(), append(opts, Attach[float64](m))...)
		if c.calls != res.Evaluations || m.Findings != nil {
			t.Errorf("%v: %d calls for %d evaluations, and the findings %v", opts, c.calls, res.Evaluations, m.Findings)
		}
		alone, _ := descent.MinimizeObjective(t.Context(), c, c.zero(), opts...)
		if _, recorded := runMonitored(t, c, c.zero(), opts...); !slices.Equal(recorded.X, alone.X) || recorded.Evaluations != alone.Evaluations {
			t.Errorf("%v: recording changed %v to %v", opts, alone.X, recorded.X)
		}
	}
}

func TestDiagnoseAnObjectiveThatIsUndefined(t *testing.T) {
	d, err := Diagnose(t.Context(), function(func(_, _ []float64) float64 { return math.NaN() }), []float64{1})
	if err != nil || d.Findings[0].Cause != UndefinedStart || !math.IsNaN(d.Curvature.Max) {
		t.Errorf("got %+v, %v", d, err)
	}
}

// BenchmarkMonitor is the worst case for a monitor: a step that does next to nothing.
func BenchmarkMonitor(b *testing.B) {
	bowl := diagonalQuadratic(1, 2)
	for name, m := range map[string]*Monitor{"none": nil, "plain": {}, "record": {Record: true}} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				_, _ = descent.MinimizeObjective(b.Context(), bowl, []float64{1, 1}, descent.GD{Rate: 3e-6}, descent.Steps(1_000_000), Attach[float64](m))
			}
		})
	}
}

func TestFindingsDoNotDependOnTheObjectivesSpeed(t *testing.T) {
	analyze := func(delay time.Duration) (findings []Finding, calls int) {
		monitor := &Monitor{}
		_, _ = descent.Minimize(t.Context(), func(x, grad []float64) float64 {
			calls++
			for start := time.Now(); time.Since(start) < delay; {
				runtime.Gosched()
			}
			return diagonalQuadratic(1, 400).Evaluate(x, grad)
		}, []float64{1, 1}, descent.GD{Rate: 0.1}, Attach[float64](monitor))
		return monitor.Findings, calls
	}
	fast, fastCalls := analyze(0)
	slow, slowCalls := analyze(30 * time.Microsecond)
	if !reflect.DeepEqual(fast, slow) || fastCalls != slowCalls || fast[0].Cause != RateTooHigh {
		t.Errorf("%v after %d calls, but %v after %d", fast, fastCalls, slow, slowCalls)
	}
}

type sizedObjective struct {
	function
	rows int
}

func (s sizedObjective) PassSize() (rows, parametersPerRow int) { return s.rows, 2 }

func TestAnalysisOfManyRowsTakesFewEvaluations(t *testing.T) {
	for rows, maxCalls := range map[int]int{500_000: 250, 50_000_000: 5} {
		calls, monitor := 0, &Monitor{}
		objective := sizedObjective{func(x, grad []float64) float64 {
			calls++
			return diagonalQuadratic(1, 400).Evaluate(x, grad)
		}, rows}
		_, _ = descent.MinimizeObjective(t.Context(), objective, []float64{1, 1}, descent.GD{Rate: 1e-6}, descent.MaxSteps(1), Attach[float64](monitor))
		if calls > maxCalls || len(monitor.Findings) == 0 {
			t.Errorf("%d rows: %d calls, expected at most %d, and the findings %v", rows, calls, maxCalls, monitor.Findings)
		}
	}
}
