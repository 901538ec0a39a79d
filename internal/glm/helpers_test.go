package glm

import (
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/descent/descent"
	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/fitted"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/loss"
	"github.com/descent/descent/internal/pool"
	"github.com/descent/descent/internal/schema"
	"github.com/descent/descent/internal/store"
)

// A testTable is generated rows with numeric columns x0, x1, … and text columns g0, g1, …, whose levels are named by their indices.
type testTable struct {
	numbers    [][]float64
	levels     [][]int
	y, weights []float64
	classCount int
}

func (t *testTable) addRow(y float64, numbers []float64, levels ...int) {
	t.y, t.numbers, t.levels = append(t.y, y), append(t.numbers, numbers), append(t.levels, levels)
}

func (t *testTable) newSchema() *schema.Schema {
	s := &schema.Schema{}
	for class := range t.classCount {
		s.Classes = append(s.Classes, strconv.Itoa(class))
	}
	for j := range t.numbers[0] {
		s.Inputs = append(s.Inputs, schema.Input{Name: "x" + strconv.Itoa(j), Kind: schema.Number, Fill: []float64{0}})
	}
	for j := range t.levels[0] {
		input := schema.Input{Name: "g" + strconv.Itoa(j), Kind: schema.Text}
		for _, row := range t.levels {
			for len(input.Levels) <= row[j] {
				input.Levels = append(input.Levels, strconv.Itoa(len(input.Levels)))
			}
		}
		s.Inputs = append(s.Inputs, input)
	}
	return s
}

func newTestData[T kernel.Float](t *testTable) *store.Data[T] {
	s := t.newSchema()
	spans := s.LevelSpans()
	rows := &block.Block[T]{Rows: len(t.y), Columns: s.DenseCount(), Y: t.y, Weights: t.weights}
	for r := range t.y {
		for _, v := range t.numbers[r] {
			rows.Dense = append(rows.Dense, T(v))
		}
		for j, level := range t.levels[r] {
			rows.Indices = append(rows.Indices, int32(spans[j].First+level))
		}
		if len(spans) > 0 {
			rows.EndSparseRow()
		}
	}
	return store.Wrap(s, store.IdentityTransform(s.DenseCount()), rows)
}

// A testFit is a solution with the parameters of its last output, by name.
type testFit struct {
	*Solution
	parameters map[string]fitted.Parameter
}

func newConfig(kind loss.Kind) Config {
	return Config{Loss: loss.Function{Kind: kind}, Intercept: true, Standardize: true, StdErrors: true}
}

func fitTable[T kernel.Float](tb testing.TB, t *testTable, config Config) testFit {
	tb.Helper()
	data, workers := newTestData[T](t), pool.New(1)
	defer workers.Close()
	summary, err := data.Reader(workers).Summary()
	if err != nil {
		tb.Fatal(err)
	}
	solution, err := Fit(tb.Context(), workers, data, nil, summary, config)
	if err != nil {
		tb.Fatal(err)
	}
	fit := testFit{solution, map[string]fitted.Parameter{}}
	if solution.Body != nil {
		for _, p := range solution.Body.Parameters(data.Schema()) {
			fit.parameters[p.Name] = p
		}
	}
	return fit
}

func fitToConvergence[T kernel.Float](tb testing.TB, t *testTable, config Config) testFit {
	tb.Helper()
	fit := fitTable[T](tb, t, config)
	if fit.Status != descent.Converged {
		tb.Fatalf("status %v: %s", fit.Status, fit.Reason)
	}
	return fit
}

func (f testFit) separatingNames() (names []string) {
	for name, p := range f.parameters {
		if p.Separating {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

func checkClose(tb testing.TB, name string, actual, expected, tolerance float64) {
	tb.Helper()
	if !(math.Abs(actual-expected) <= tolerance) {
		tb.Errorf("%s is %.10g, expected %.10g", name, actual, expected)
	}
}

func newRandom(seed uint64) *rand.Rand { return rand.New(rand.NewPCG(seed, 7)) }

func drawBernoulli(random *rand.Rand, logit float64) float64 {
	if random.Float64() < 1/(1+math.Exp(-logit)) {
		return 1
	}
	return 0
}

func drawPoisson(random *rand.Rand, mean float64) (count float64) {
	for elapsed := random.ExpFloat64(); elapsed < mean; elapsed += random.ExpFloat64() {
		count++
	}
	return count
}

// wideLevelCount is too many levels for a full Hessian.
const wideLevelCount = maxFullWidth + 100
