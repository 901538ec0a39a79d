package curve

import (
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"runtime/debug"
	"strings"
	"testing"
	"time"

	"github.com/descent/descent"
	"github.com/descent/descent/internal/advice"
	"github.com/descent/descent/internal/formula"
	"github.com/descent/descent/internal/inference"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/loss"
	"github.com/descent/descent/internal/machine"
	"github.com/descent/descent/recipe"
)

func TestLineMatchesTheClosedForm(t *testing.T) {
	samples := generate(700, 10, 2, func(x float64) float64 { return 1 + 3*x })
	n, meanX, meanY := 700.0, kernel.Sum(samples.x)/700, kernel.Sum(samples.y)/700
	var sxx, sxy, syy float64
	for i, x := range samples.x {
		dx, dy := x-meanX, samples.y[i]-meanY
		sxx, sxy, syy = sxx+dx*dx, sxy+dx*dy, syy+dy*dy
	}
	s := samples.fitToConvergence(t, newConfig(t, "y ~ a + b*x", "a=0,b=0"))
	assertClose(t, "the slope", s.X[1], sxy/sxx, 1e-10)
	assertClose(t, "its standard error", s.Body.StdErrors[1], math.Sqrt((syy-sxy*sxy/sxx)/(n-2)/sxx), 1e-10)
	if s.StdErrorType != inference.Classical {
		t.Errorf("the standard errors are %q", s.StdErrorType)
	}
}

// Under a threshold above every residual, the sandwich of a constant is that of a weighted mean.
func TestSandwichMatchesTheClosedForm(t *testing.T) {
	samples := generate(50, 1, 1, func(float64) float64 { return 4 })
	for i := range samples.x {
		samples.weights = append(samples.weights, float64(1+i%7))
	}
	total := kernel.Sum(samples.weights)
	mean := kernel.Dot(samples.weights, samples.y) / total
	var meat float64
	for i, w := range samples.weights {
		score := w * (samples.y[i] - mean)
		meat += score * score
	}
	config := newConfig(t, "y ~ a", "a=0")
	config.Loss = loss.Function{Kind: loss.Huber, Delta: 100}
	s := samples.fitToConvergence(t, config)
	assertClose(t, "the standard error", s.Body.StdErrors[0], math.Sqrt(meat*50/49)/total, 1e-8)
	if s.StdErrorType != inference.Robust {
		t.Errorf("the standard errors are %q", s.StdErrorType)
	}
}

func TestStdErrorsDoNotDependOnTheScaleOfWeights(t *testing.T) {
	for _, function := range []loss.Function{{Kind: loss.Squared}, {Kind: loss.Huber}, {Kind: loss.Quantile, Quantile: 0.7}} {
		config := newConfig(t, decayFormula, decayStarts)
		config.Loss = function
		var expected []float64
		for _, scale := range []float64{1, 100, 0.001} {
			samples := generate(300, 10, 1, decay)
			for i := range samples.x {
				samples.weights = append(samples.weights, scale*(1+math.Abs(math.Sin(float64(i)))))
			}
			actual := samples.fitToConvergence(t, config).Body.StdErrors
			if expected == nil {
				expected = actual
			}
			for j := range actual {
				assertClose(t, fmt.Sprintf("a %s standard error with weights times %v", function.Kind, scale), actual[j], expected[j], 1e-4)
			}
		}
	}
}

func TestQuantileStdErrorMatchesTheAsymptoticFormula(t *testing.T) {
	const rows, quantile, normalQuantile = 8000, 0.95, 1.6448536269514722
	config := newConfig(t, "y ~ exp(a)", "a=1")
	config.Loss = loss.Function{Kind: loss.Quantile, Quantile: quantile}
	s := generate(rows, 1, 1, func(float64) float64 { return 10 }).fitToConvergence(t, config)
	density := math.Exp(-normalQuantile*normalQuantile/2) / math.Sqrt(2*math.Pi)
	assertClose(t, "the standard error", s.Body.StdErrors[0], math.Sqrt(quantile*(1-quantile)/rows)/density/(10+normalQuantile), 0.2)
}

func TestQuantileFitsConvergeOnExactAndNoisyData(t *testing.T) {
	for _, noise := range []float64{0, 1e-6, 1} {
		for _, quantile := range []float64{0.02, 0.5, 0.9} {
			config := newConfig(t, decayFormula, decayStarts)
			config.Loss = loss.Function{Kind: loss.Quantile, Quantile: quantile}
			samples := generate(200, 10, noise, decay)
			s := samples.fitToConvergence(t, config)
			var below, above float64 // an optimum has at most the quantile's share of the rows on either side
			for i, x := range samples.x {
				residual := samples.y[i] - s.X[0]*math.Exp(-s.X[1]*x) - s.X[2]
				if residual < -1e-4*noise-1e-10 {
					below++
				} else if residual > 1e-4*noise+1e-10 {
					above++
				}
			}
			if below > 200*quantile+1e-9 || above > 200*(1-quantile)+1e-9 {
				t.Errorf("noise %v, quantile %v: %v rows below and %v above", noise, quantile, below, above)
			}
		}
	}
}

func TestOverdispersedCountsGetScaledErrors(t *testing.T) {
	samples := generate(400, 1, 30, func(float64) float64 { return 200 })
	for i, y := range samples.y {
		samples.y[i] = math.Round(y)
	}
	config := newConfig(t, "y ~ a", "a=100")
	config.Loss.Kind = loss.Poisson
	s := samples.fitToConvergence(t, config)
	assertClose(t, "the standard error of the mean", s.Body.StdErrors[0], 30/math.Sqrt(400), 0.1)
	if s.StdErrorType != inference.QuasiLikelihood {
		t.Errorf("the standard errors are %q", s.StdErrorType)
	}
}

func TestEveryPhaseStopsAtTheDeadline(t *testing.T) {
	samples := generate(300, 10, 1, decay)
	for name, configure := range map[string]func(*Config){
		"default":  func(*Config) {},
		"huber":    func(c *Config) { c.Loss.Kind = loss.Huber },
		"quantile": func(c *Config) { c.Loss = loss.Function{Kind: loss.Quantile, Quantile: 0.5} },
		"batches":  func(c *Config) { c.Recipe.Batch = 8 },
		"starts":   func(c *Config) { c.Starts = 50 },
	} {
		config := newConfig(t, decayFormula, decayStarts)
		config.Recipe = recipe.Recipe{MaxTime: 90 * time.Second, Started: time.Now().Add(-time.Hour)}
		configure(&config)
		s := samples.fit(t, config)
		if s.Status != descent.OutOfTime || s.Steps > 0 || s.Body == nil || !strings.Contains(s.Reason, config.Recipe.MaxTime.String()) {
			t.Errorf("%s: %v after %d steps: %s", name, s.Status, s.Steps, s.Reason)
		}
	}
}

func TestBatchesResumeWithMoreSteps(t *testing.T) {
	samples := generate(300, 10, 1, decay)
	config := newConfig(t, decayFormula, decayStarts)
	minimum := samples.fitToConvergence(t, config).Loss
	config.Recipe = recipe.Recipe{Batch: 64, MaxSteps: 20, Checkpoint: filepath.Join(t.TempDir(), "checkpoint"), Resume: true}
	samples.fit(t, config)
	firstStep := -1
	config.Recipe.MaxSteps = 400
	config.Recipe.Watch = func(p recipe.Progress) {
		if firstStep < 0 {
			firstStep = p.Step
		}
	}
	s := samples.fit(t, config)
	if firstStep != 20 {
		t.Errorf("resumed at step %d", firstStep)
	}
	assertClose(t, "the loss", s.Loss, minimum, 0.01)
}

func TestFitBeyondTheMemoryLimitIsRefused(t *testing.T) {
	text, starts := "y ~ c", "c=0"
	for j := 1; j < MaxParameters; j++ {
		text, starts = fmt.Sprintf("%s + b%d*sin(%[2]d*x)", text, j), fmt.Sprintf("%s,b%d=0", starts, j)
	}
	config, data := newConfig(t, text, starts), generate(400, 1, 1, decay).toData(t)
	config.Starts = MaxStarts
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(256 << 20))
	_, err := Fit(t.Context(), nil, data, nil, config)
	if _, ok := errors.AsType[*machine.MemoryError](err); !ok {
		t.Errorf("got %v, expected a memory error", err)
	}
}

func TestBatchGradientsAverageToTheFullGradientWithoutAllocating(t *testing.T) {
	config := newConfig(t, decayFormula, decayStarts)
	m := formula.Model{Text: config.Formula, Parameters: config.Variables.Names(), Columns: map[string]int{"x": 0}}
	c, err := m.Compile(loss.Squared, true)
	if err != nil {
		t.Fatal(err)
	}
	p := newProblem(c, config.Variables, config.Loss, generate(4, 10, 1, decay).toData(t), nil)
	x, expected, actual, gradient := []float64{30, 0.3, 1}, make([]float64, 3), make([]float64, 3), make([]float64, 3)
	p.Evaluate(x, expected)
	for _, batch := range [][]int{{3, 0}, {1, 2}} {
		p.SetBatch(batch)
		if count := testing.AllocsPerRun(3, func() { p.Evaluate(x, gradient) }); count != 0 {
			t.Errorf("an evaluation makes %v allocations", count)
		}
		kernel.Axpy(0.5, gradient, actual)
	}
	for j := range x {
		assertClose(t, "the mean gradient", actual[j], expected[j], 1e-13)
	}
}

func TestInvalidConfigNamesItsSetting(t *testing.T) {
	data := generate(20, 10, 1, decay).toData(t)
	for setting, configure := range map[advice.Setting]func(*Config){
		advice.Formula:    func(c *Config) { c.Formula += " + time" },
		advice.Start:      func(c *Config) { c.Variables[0].Start = math.NaN() },
		advice.Bounds:     func(c *Config) { c.Variables[0].Lower = math.Inf(1) },
		advice.Starts:     func(c *Config) { c.Starts = MaxStarts + 1 },
		advice.Loss:       func(c *Config) { c.Loss.Kind = loss.Softmax },
		advice.Method:     func(c *Config) { c.Recipe.Method = recipe.Exact },
		advice.Checkpoint: func(c *Config) { c.Starts, c.Recipe.Checkpoint = 2, filepath.Join(t.TempDir(), "checkpoint") },
	} {
		config := newConfig(t, decayFormula, decayStarts)
		configure(&config)
		_, err := Fit(t.Context(), nil, data, nil, config)
		if invalid, ok := errors.AsType[*advice.OptionError](err); !ok || invalid.Setting != setting {
			t.Errorf("%v: got %v", setting, err)
		}
	}
}
