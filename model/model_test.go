package model_test

import (
	"bytes"
	"errors"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/descent/descent/dataset"
	"github.com/descent/descent/internal/cli"
	"github.com/descent/descent/model"
	"github.com/descent/descent/train"
)

// fitFile fits a table through the command line, and loads the model.
func fitFile(t testing.TB, table string, flags ...string) *model.Model {
	t.Helper()
	dir := t.TempDir()
	data, path := filepath.Join(dir, "data"), filepath.Join(dir, "model")
	if err := os.WriteFile(data, []byte(table), 0o644); err != nil {
		t.Fatal(err)
	}
	var output bytes.Buffer
	if cli.Run(t.Context(), append([]string{"fit", data, "-o", path}, flags...), &output, &output) != 0 {
		t.Fatal(output.String())
	}
	m, err := model.Load(path)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

// y = 2·size + 10 if in town + days since the first + extra.
const exactTable = `size,place,day,extra,y
1,farm,2024-01-01,0,2
2,town,2024-01-02,1,16
4,farm,2024-01-03,0,10
3,farm,2024-01-05,2,12
5,town,2024-01-04,0,23
3,farm,2024-01-03,0,8
`

func TestPredictAppliesTheStoredPreprocessing(t *testing.T) {
	m := fitFile(t, exactTable, "--target", "y", "--offset", "extra")
	day := time.Date(2024, 1, 11, 0, 0, 0, 0, time.UTC)
	for expected, record := range map[float64]model.Record{
		22.5:      {"size": model.Number(1), "place": model.Text(" TOWN"), "day": model.Time(day), "extra": model.Number(0.5)},
		16:        {"SIZE": model.Missing(), "place": model.Text("farm"), "day": model.Time(day), "extra": model.Number(0), "other": model.Text("x")},
		2 + 10./3: {"size": model.Number(0), "place": model.Text("moon"), "day": model.Missing(), "extra": model.Number(0)},
	} {
		if got, err := m.PredictRecord(record); err != nil || math.Abs(got.Value-expected) > 1e-8 {
			t.Errorf("got %v, %v; expected %v", got.Value, err, expected)
		}
	}
	town := slices.Index(m.Inputs()[1].Levels, "town")
	if got, err := m.Predict([]float64{1, float64(town), float64(day.Unix()), 0.5}); err != nil || math.Abs(got.Value-22.5) > 1e-8 {
		t.Errorf("got %v, %v", got.Value, err)
	}
}

func TestPredictRejectsInvalidInput(t *testing.T) {
	m := fitFile(t, exactTable, "--target", "y", "--features", "size,place")
	errorOf := func(_ model.Prediction, err error) error { return err }
	for name, err := range map[string]error{
		"too many values":       errorOf(m.Predict([]float64{1, 0, 0})),
		"an infinite number":    errorOf(m.Predict([]float64{math.Inf(1), 0})),
		"a level out of range":  errorOf(m.Predict([]float64{1, 2})),
		"an absent input":       errorOf(m.PredictRecord(model.Record{"size": model.Number(1)})),
		"text for a number":     errorOf(m.PredictRecord(model.Record{"size": model.Text("1"), "place": model.Missing()})),
		"a duration for a size": errorOf(m.PredictRecord(model.Record{"size": model.Duration(time.Hour), "place": model.Missing()})),
		"sparse features":       errorOf(m.PredictSparse(nil, nil)),
	} {
		if !errors.Is(err, model.ErrInput) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

// y = 1 per hour of the local clock + 2 per hour of the wait + 10 for a member + 100 if the wait is missing, when it is 26 hours.
const typedTable = `at,wait,member,y
2024-01-01T01:00-05:00,25:00:00,False,51
2024-01-01T02:00-05:00,27:00:00,True,66
2024-01-01T04:00-05:00,25:00:00,True,64
2024-01-01T05:00-05:00,27:00:00,False,59
2024-01-01T03:00-05:00,26:00:00,False,55
2024-01-01T03:00-05:00,,False,155
`

func TestRecordsAreReadAsTheTrainingFileWas(t *testing.T) {
	m := fitFile(t, typedTable, "--target", "y", "--missing", "impute")
	at := model.Time(time.Date(2024, 1, 1, 6, 0, 0, 0, time.FixedZone("", 9*3600)))
	for expected, record := range map[float64]model.Record{
		19:  {"at": at, "wait": model.Duration(90 * time.Minute), "member": model.Number(1)},
		158: {"at": at, "wait": model.Missing(), "member": model.Text("false")},
	} {
		if got, err := m.PredictRecord(record); err != nil || math.Abs(got.Value-expected) > 1e-6 {
			t.Errorf("got %v, %v; expected %v", got.Value, err, expected)
		}
	}
	if m.Inputs()[1].Unit != "h:mm:ss" || m.Status() != "converged" {
		t.Errorf("inputs %v, status %q", m.Inputs(), m.Status())
	}
}

func TestFormat1RulesSurviveSavingAgain(t *testing.T) {
	original, err := model.Load("testdata/v1-messy/linear.safetensors")
	var saved bytes.Buffer
	if err != nil || original.Encode(&saved) != nil {
		t.Fatal(err)
	}
	decoded, err := model.Decode(saved.Bytes())
	if err != nil {
		t.Fatal(err)
	}
	predict := func(m *model.Model, gene string, seen time.Time) float64 {
		record := model.Record{}
		for _, input := range m.Inputs() {
			record[input.Name] = model.Missing()
		}
		record["gene"], record["seen"] = model.Text(gene), model.Time(seen)
		p, err := m.PredictRecord(record)
		if err != nil {
			t.Fatal(err)
		}
		return p.Value
	}
	seen := time.Date(2024, 1, 5, 6, 0, 0, 0, time.UTC)
	expected := predict(original, "AA", seen)
	for _, m := range []*model.Model{original, decoded} {
		if got := predict(m, "aA", seen.In(time.FixedZone("", 9*3600))); got != expected {
			t.Errorf("got %v for another spelling and zone, expected %v", got, expected)
		}
	}
}

func TestPredictSparse(t *testing.T) {
	m := fitFile(t, "1.5 3:1\n2.5 7:1\n4 3:1 7:1\n", "--intercept=false")
	if got, err := m.PredictSparse([]int32{-1, 7, 99}, []float64{5, 2, 5}); err != nil || math.Abs(got.Value-5) > 1e-9 {
		t.Errorf("got %v, %v", got.Value, err)
	}
}

func fitClassifier(t testing.TB, columns int) (*model.Model, []float64) {
	t.Helper()
	random := rand.New(rand.NewPCG(1, 1))
	x, y := make([]float64, 500*columns), make([]float64, 500)
	for i := range x {
		x[i], y[i/columns] = random.NormFloat64(), float64(random.IntN(2))
	}
	data, err := dataset.Dense(x, columns, y, dataset.Classes("cat", "dog"))
	if err != nil {
		t.Fatal(err)
	}
	fit, err := train.Linear(t.Context(), data, train.LinearOptions[float64]{})
	if err != nil {
		t.Fatal(err)
	}
	return fit.Model, x
}

func TestConcurrentPredictionsMatchTheLogisticFunction(t *testing.T) {
	m, x := fitClassifier(t, 5)
	parameters := m.Parameters()
	var group sync.WaitGroup
	for range 8 {
		group.Go(func() {
			for row := range slices.Chunk(x, 5) {
				z := parameters[0].Value
				for j, v := range row {
					z += parameters[1+j].Value * v
				}
				got, err := m.Predict(row)
				if err != nil || math.Abs(got.Probabilities[1]-1/(1+math.Exp(-z))) > 1e-12 || (got.Label == "dog") != (z > 0) {
					t.Errorf("got %+v, %v for a margin of %v", got, err, z)
					return
				}
			}
		})
	}
	group.Wait()
}

func TestPredictRowsAgreesWithPredict(t *testing.T) {
	for _, flags := range []string{
		"--target y --features size,extra", "--target y --offset extra", "--target y --loss poisson --features size,place",
		"--target place --features size,y", "--target extra --loss softmax --hidden 4 --features size,y --epochs 3",
	} {
		m, random := fitFile(t, exactTable, strings.Fields(flags)...), rand.New(rand.NewPCG(1, 1))
		width := len(m.Inputs())
		values := make([]float64, 9001*width)
		for i := range values {
			values[i] = float64(random.IntN(3) - 1)
		}
		values[700*width] = math.NaN()
		all, err := m.PredictRows(values)
		if err != nil {
			t.Fatal(err)
		}
		var expected model.Predictions
		for row := range slices.Chunk(values, width) {
			p, _ := m.Predict(row)
			expected.Values, expected.Probabilities = append(expected.Values, p.Value), append(expected.Probabilities, p.Probabilities...)
		}
		near := func(a, b float64) bool { return math.Abs(a-b) <= 1e-5*math.Abs(b) }
		if !slices.EqualFunc(all.Values, expected.Values, near) || !slices.EqualFunc(all.Probabilities, expected.Probabilities, near) {
			t.Errorf("%s: the rows together give other predictions than one by one", flags)
		}
		values[8000*width], values[5000*width] = math.Inf(1), math.Inf(-1)
		if _, err := m.PredictRows(values); !errors.Is(err, model.ErrInput) || !strings.Contains(err.Error(), "5000") {
			t.Errorf("%s: got the error %v", flags, err)
		}
		if _, err := m.PredictRows(values[1:]); err == nil {
			t.Errorf("%s: part of a row was accepted", flags)
		}
	}
}

func BenchmarkPredict50Columns(b *testing.B) {
	m, x := fitClassifier(b, 50)
	for b.Loop() {
		if _, err := m.Predict(x[:50]); err != nil {
			b.Fatal(err)
		}
	}
}
