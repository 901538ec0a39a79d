package curve

import (
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/descent/descent"
	"github.com/descent/descent/dataset"
	"github.com/descent/descent/internal/loss"
	"github.com/descent/descent/internal/store"
)

var unbounded = Variable{Lower: math.Inf(-1), Upper: math.Inf(1)}

// parseVariables reads starts such as "a=1,k=0.1".
func parseVariables(t *testing.T, text string) (variables Variables) {
	t.Helper()
	for assignment := range strings.SplitSeq(text, ",") {
		v := unbounded
		name, value, _ := strings.Cut(assignment, "=")
		start, err := strconv.ParseFloat(value, 64)
		if err != nil {
			t.Fatal(err)
		}
		v.Name, v.Start = name, start
		variables = append(variables, v)
	}
	return variables
}

// A sampleSet has one input, which is named x.
type sampleSet struct{ x, y, weights []float64 }

// generate spaces x evenly over [0, width], and adds normal noise to the mean.
func generate(rows int, width, noise float64, mean func(x float64) float64) (s sampleSet) {
	random := rand.New(rand.NewPCG(1, uint64(rows)))
	for i := range rows {
		x := width * float64(i) / float64(rows-1)
		s.x, s.y = append(s.x, x), append(s.y, mean(x)+noise*random.NormFloat64())
	}
	return s
}

func (s sampleSet) toData(t *testing.T) *store.Data[float64] {
	t.Helper()
	options := []dataset.Option{dataset.Names("x")}
	if s.weights != nil {
		options = append(options, dataset.Weights(s.weights))
	}
	data, err := dataset.Dense(s.x, 1, s.y, options...)
	if err != nil {
		t.Fatal(err)
	}
	return store.FromHandle[float64](data)
}

func newConfig(t *testing.T, text, starts string) Config {
	t.Helper()
	return Config{Formula: text, Variables: parseVariables(t, starts), Loss: loss.Function{Kind: loss.Squared}}
}

func (s sampleSet) fit(t *testing.T, config Config) *Solution {
	t.Helper()
	solution, err := Fit(t.Context(), nil, s.toData(t), nil, config)
	if err != nil {
		t.Fatal(err)
	}
	return solution
}

func (s sampleSet) fitToConvergence(t *testing.T, config Config) *Solution {
	t.Helper()
	solution := s.fit(t, config)
	if solution.Status != descent.Converged {
		t.Fatalf("%s: %v: %s", config.Formula, solution.Status, solution.Reason)
	}
	return solution
}

func assertClose(t *testing.T, quantity string, actual, expected, tolerance float64) {
	t.Helper()
	if !(math.Abs(actual-expected) <= tolerance*math.Abs(expected)) {
		t.Errorf("%s is %v, expected %v", quantity, actual, expected)
	}
}

func decay(x float64) float64 { return 50*math.Exp(-0.4*x) + 3 }

const decayFormula, decayStarts = "y ~ a*exp(-k*x) + c", "a=1,k=0.1,c=0"
