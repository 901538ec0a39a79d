package train_test

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/descent/descent/dataset"
	"github.com/descent/descent/explain"
	"github.com/descent/descent/frame"
	"github.com/descent/descent/recipe"
	"github.com/descent/descent/train"
)

// generateRows returns dense data whose row i has the features and the target that drawRow gives.
func generateRows(t *testing.T, rowCount int, drawRow func(i int, random *rand.Rand) (x []float64, y float64), opts ...dataset.Option) *dataset.Data[float64] {
	t.Helper()
	var x, y []float64
	random := rand.New(rand.NewPCG(3, 4))
	for i := range rowCount {
		features, target := drawRow(i, random)
		x, y = append(x, features...), append(y, target)
	}
	data, err := dataset.Dense(x, len(x)/rowCount, y, opts...)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func explainLinearFit(t *testing.T, data *dataset.Data[float64], opts train.LinearOptions[float64]) *explain.Explanation {
	t.Helper()
	result, err := train.Linear(t.Context(), data, opts)
	if err != nil {
		t.Fatal(err)
	}
	explanation, err := result.Explain(t.Context(), train.ExplainOptions{})
	if err != nil {
		t.Fatal(err)
	}
	return explanation
}

func findColumn(t *testing.T, e *explain.Explanation, name string) explain.Column {
	t.Helper()
	i := slices.IndexFunc(e.Columns, func(c explain.Column) bool { return c.Name == name })
	if i < 0 {
		t.Fatalf("there is no column %s among %d", name, len(e.Columns))
	}
	return e.Columns[i]
}

// The expected values are those of partial_dependence, and of permutation_importance with 400 repeats, in scikit-learn 1.9.1.
func TestExplainMatchesScikitLearn(t *testing.T) {
	data := generateRows(t, 1500, func(index int, _ *rand.Rand) ([]float64, float64) {
		i := float64(index)
		x := []float64{float64(index % 5), math.Sin(i), math.Cos(3 * i)}
		if 0.8*x[0]-1.5*x[1]+0.3*x[2]-1.6+2.5*math.Sin(7*i*i) > 0 {
			return x, 1
		}
		return x, 0
	})
	e := explainLinearFit(t, data, train.LinearOptions[float64]{})
	for name, expected := range map[string]struct{ mean, stdDev float64 }{"x1": {0.13509, 0.00993}, "x2": {0.13908, 0.01005}, "x3": {0.01701, 0.00350}} {
		got := findColumn(t, e, name)
		if math.Abs(got.Importance-expected.mean) > 3*expected.stdDev/math.Sqrt(float64(e.Repeats)) || math.Abs(got.StdDev/expected.stdDev-1) > 0.5 {
			t.Errorf("%s has importance %v ± %v, expected %v", name, got.Importance, got.StdDev, expected)
		}
	}
	points := findColumn(t, e, "x1").Dependence[0].Points
	for i, expected := range []float64{0.274774525, 0.384943028, 0.506027529, 0.626530495, 0.735098331} {
		if points[i].Value != float64(i) || math.Abs(points[i].Predicted[0]-expected) > 1e-5 {
			t.Errorf("got %+v, expected %v at %d", points[i], expected, i)
		}
	}
	if expected := (explain.Sample{Source: explain.Training, Rows: 1500, Total: 1500}); e.CurveSample != expected || e.ColumnSample != expected {
		t.Errorf("the samples are %+v and %+v", e.CurveSample, e.ColumnSample)
	}
}

func TestExplainGivesRatesPerExposure(t *testing.T) {
	const rowCount = 600
	exposures := make([]float64, rowCount)
	data := generateRows(t, rowCount, func(i int, random *rand.Rand) ([]float64, float64) {
		exposures[i] = 0.1 + random.Float64()
		return []float64{float64(i % 2)}, exposures[i] * float64(2+3*(i%2))
	}, dataset.Exposures(exposures))
	e := explainLinearFit(t, data, train.LinearOptions[float64]{Loss: train.Poisson})
	bins, points := e.Curves[0].Bins, e.Columns[0].Dependence[0].Points
	if !e.PerExposure || len(bins) != 2 {
		t.Fatalf("PerExposure is %v, with the bins %+v", e.PerExposure, bins)
	}
	for i, rate := range []float64{2, 5} {
		if max(math.Abs(bins[i].Actual-rate), math.Abs(bins[i].Expected-rate), math.Abs(points[i].Predicted[0]-rate)) > 1e-4 {
			t.Errorf("got %+v and %+v, expected the rate %v", bins[i], points[i], rate)
		}
	}
}

func TestExplainDescribesARareNegativeClass(t *testing.T) {
	data := generateRows(t, 3000, func(_ int, random *rand.Rand) ([]float64, float64) {
		x := random.NormFloat64()
		return []float64{x}, min(1, math.Floor(random.Float64()*(1+math.Exp(3+0.6*x))))
	}, dataset.Classes("bad", "good"))
	e := explainLinearFit(t, data, train.LinearOptions[float64]{Validation: train.Validation[float64]{Fraction: 0.5}})
	missed, found := e.Confusion.FindMissedClass()
	if e.Curves[0].Class != "bad" || e.Curves[0].Mean > 0.1 || !found || missed != 0 || e.CurveSample.Source != explain.HeldOut {
		t.Errorf("got curves of %q with mean %v on %+v, and the confusion %+v", e.Curves[0].Class, e.Curves[0].Mean, e.CurveSample, e.Confusion)
	}
}

// For the target x1·x2 of standard normal columns, permuting either raises the loss ½(z − y)² by 1.
func TestExplainFindsANetworksInteraction(t *testing.T) {
	data := generateRows(t, 3000, func(_ int, random *rand.Rand) ([]float64, float64) {
		x := []float64{random.NormFloat64(), random.NormFloat64(), random.NormFloat64()}
		return x, x[0] * x[1]
	})
	opts := train.NetworkOptions[float64]{Hidden: []int{32}, Validation: train.Validation[float64]{Fraction: 0.4}, Recipe: recipe.Recipe{Epochs: 30}}
	result, err := train.Network(t.Context(), data, opts)
	if err != nil {
		t.Fatal(err)
	}
	e, err := result.Explain(t.Context(), train.ExplainOptions{})
	if err != nil {
		t.Fatal(err)
	}
	for name, expected := range map[string]float64{"x1": 1, "x2": 1, "x3": 0} {
		if got := findColumn(t, e, name).Importance; math.Abs(got-expected) > 0.2 {
			t.Errorf("%s has importance %v, expected %v", name, got, expected)
		}
	}
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	partial, err := result.Explain(cancelled, train.ExplainOptions{})
	if !errors.Is(err, context.Canceled) || partial.Columns != nil || !reflect.DeepEqual(partial.Curves, e.Curves) {
		t.Errorf("a cancelled context gave %d columns and the error %v", len(partial.Columns), err)
	}
	if _, err := result.Explain(t.Context(), train.ExplainOptions{Class: "yes"}); err == nil {
		t.Error("a class was accepted for a numeric target")
	}
}

func TestExplainScreensWideSparseDataAtAnyThreadCount(t *testing.T) {
	const rowCount, columnCount, signal = 400, 600, 577
	random := rand.New(rand.NewPCG(5, 6))
	x, y := dataset.CSR[float64]{Columns: columnCount, RowStart: []int32{0}}, make([]float64, rowCount)
	for r := range y {
		x.Indices, x.Values = append(x.Indices, int32(random.IntN(signal))), append(x.Values, 1)
		if r%2 == 0 {
			x.Indices, x.Values, y[r] = append(x.Indices, signal), append(x.Values, 1), 4
		}
		x.RowStart, y[r] = append(x.RowStart, int32(len(x.Indices))), y[r]+0.1*random.NormFloat64()
	}
	data, err := dataset.Sparse(x, y)
	if err != nil {
		t.Fatal(err)
	}
	opts := train.LinearOptions[float64]{L2: train.Strength(1e-3), Recipe: recipe.Recipe{Threads: 1}}
	e := explainLinearFit(t, data, opts)
	if first := e.Columns[0]; first.Name != "577" || math.Abs(first.Importance-4) > 0.3 || len(e.Columns) != 200 || e.SkippedColumns == 0 {
		t.Errorf("the first of %d columns is %+v, and %d were skipped", len(e.Columns), first, e.SkippedColumns)
	}
	opts.Recipe.Threads = 4
	if parallel := explainLinearFit(t, data, opts); !reflect.DeepEqual(parallel.Columns, e.Columns) {
		t.Error("the columns depend on the thread count")
	}
}

func TestExplainTreatsFreeTextAsOneColumn(t *testing.T) {
	const rowCount = 600
	random, fillers := rand.New(rand.NewPCG(7, 8)), strings.Fields("the film story was and actors scene music plot ending")
	texts, noise, y := make([]string, rowCount), make([]float64, rowCount), make([]float64, rowCount)
	for i := range y {
		texts[i], noise[i], y[i] = []string{"dreadful", "superb"}[i%2], random.Float64(), float64(i%2)
		for range 5 {
			texts[i] += " " + fillers[random.IntN(len(fillers))]
		}
	}
	columns := []frame.Column{frame.Numbers("noise", noise), frame.Strings("review", texts), frame.Numbers("y", y)}
	data, _, err := frame.Read[float64](t.Context(), columns, frame.Options{Target: "y", Text: []string{"review"}})
	if err != nil {
		t.Fatal(err)
	}
	e := explainLinearFit(t, data, train.LinearOptions[float64]{L2: train.Strength(1e-3)})
	if len(e.Columns) != 2 || e.Columns[0].Name != "review" || e.Columns[0].Importance < 100*math.Abs(e.Columns[1].Importance) {
		t.Fatalf("got the columns %+v", e.Columns)
	}
	words := e.Columns[0].Dependence[0].Points
	if first, last := words[0], words[len(words)-1]; !strings.HasPrefix(first.Label, "superb") || !strings.HasPrefix(last.Label, "dreadful") {
		t.Errorf("the words run from %+v to %+v", first, last)
	}
}
