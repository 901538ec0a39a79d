package curve

import (
	"math"
	"testing"

	"github.com/descent/descent"
	"github.com/descent/descent/internal/advice"
	"github.com/descent/descent/internal/loss"
	"github.com/descent/descent/recipe"
)

func peak(x, center, width float64) float64 {
	z := (x - center) / width
	return 5 * math.Exp(-z*z)
}

func TestFlatStartEndsAtTheMinimumOrStalled(t *testing.T) {
	const gaussian = "a*exp(-((x-m)/s)^2)"
	onePeak := func(x float64) float64 { return peak(x, 1100, 250) }
	for _, c := range []struct {
		formula, goodStart string
		mean               func(float64) float64
		flatStarts         []string
	}{
		{gaussian, "a=5,m=1100,s=250", onePeak, []string{"a=1,m=0,s=1", "a=1,m=12,s=1", "a=1,m=0,s=10", "a=1,m=1110,s=5", "a=1,m=1000,s=0.01", "a=1,m=-1e4,s=100", "a=0,m=1e5,s=1", "a=1,m=0,s=1e12"}},
		{gaussian + " + c + d*x", "a=5,m=1100,s=250,c=1,d=0.1", func(x float64) float64 { return onePeak(x) + 1 + x/10 }, []string{"a=1,m=0,s=1,c=0,d=0", "a=1,m=5000,s=10,c=0,d=0"}},
		{gaussian + " + b*exp(-((x-n)/w)^2)", "a=5,m=500,s=100,b=5,n=1400,w=200", func(x float64) float64 { return peak(x, 500, 100) + peak(x, 1400, 200) }, []string{"a=4,m=520,s=90,b=1,n=0,w=1"}},
		{"a/(1+exp(-k*(x-m)))", "a=5,k=0.01,m=900", func(x float64) float64 { return 5 / (1 + math.Exp(9-x/100)) }, []string{"a=1,k=1,m=0", "a=1,k=5,m=-100", "a=1,k=3,m=510"}},
		{"a*(1-exp(-k*x))", "a=5,k=0.002", func(x float64) float64 { return 5 - 5*math.Exp(-x/500) }, []string{"a=1,k=100", "a=1,k=1e12"}},
	} {
		samples := generate(81, 2000, 0.03, c.mean)
		minimum := samples.fitToConvergence(t, newConfig(t, c.formula, c.goodStart)).Loss
		for _, start := range c.flatStarts {
			if s := samples.fit(t, newConfig(t, c.formula, start)); s.Status.OK() && s.Loss > minimum*(1+1e-6) {
				t.Errorf("%s from %s is %v at %v with the loss %v, and the minimum is %v", c.formula, start, s.Status, s.X, s.Loss, minimum)
			}
		}
	}
}

func TestPlateauAdviceLeadsToTheMinimum(t *testing.T) {
	samples := generate(81, 2000, 0.03, func(x float64) float64 { return peak(x, 1100, 250) })
	for name, configure := range map[string]func(*Config){
		"default":  func(*Config) {},
		"huber":    func(c *Config) { c.Loss.Kind = loss.Huber },
		"quantile": func(c *Config) { c.Loss = loss.Function{Kind: loss.Quantile, Quantile: 0.5} },
		"lbfgs":    func(c *Config) { c.Recipe.Method = recipe.LBFGS },
		"batches":  func(c *Config) { c.Recipe.Batch, c.Recipe.Epochs = 8, 5 },
	} {
		config := newConfig(t, "y ~ a*exp(-((x-m)/s)^2)", "a=1,m=0,s=1")
		configure(&config)
		s := samples.fit(t, config)
		if s.Status != descent.Stalled {
			t.Fatalf("%s: %v: %s", name, s.Status, s.Reason)
		}
		advice.Rewrite(s.Reason, func(a advice.Assignment) string {
			if a.Setting == advice.Start && a.Value != "" {
				config.Variables = parseVariables(t, a.Value)
			}
			return ""
		})
		assertClose(t, "the center under "+name, samples.fit(t, config).X[1], 1100, 0.01)
	}
}

func TestSingularMinimumIsConverged(t *testing.T) {
	for _, noise := range []float64{0, 0.5} {
		samples := generate(100, 10, noise, decay)
		expected := samples.fitToConvergence(t, newConfig(t, decayFormula, decayStarts))
		for _, text := range []string{"a*b*exp(-k*x) + c", "a*exp(b-k*x) + c", "a*exp(-k*x) + c + 0*b"} {
			s := samples.fitToConvergence(t, newConfig(t, text, decayStarts+",b=2"))
			assertClose(t, "k of "+text, s.X[1], expected.X[1], 1e-7)
			if !math.IsNaN(s.Body.StdErrors[3]) {
				t.Errorf("%s: b has the standard error %v", text, s.Body.StdErrors[3])
			}
		}
	}
}

func TestInsignificantAmplitudeAtAMinimumIsConverged(t *testing.T) {
	samples := generate(200, 10, 0.5, decay)
	samples.fitToConvergence(t, newConfig(t, decayFormula+" + b*sin(w*x)", "a=40,k=0.3,c=0,b=0.1,w=3"))
}
