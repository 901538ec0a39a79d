package train_test

import (
	"context"
	"fmt"
	"log"
	"math"
	"path/filepath"
	"slices"
	"testing"

	"github.com/descent/descent/dataset"
	"github.com/descent/descent/model"
	"github.com/descent/descent/recipe"
	"github.com/descent/descent/train"
)

func ExampleFormula() {
	t, y := []float64{0, 1, 2, 3, 4}, []float64{8.1, 3.9, 2.0, 1.1, 0.5}
	data, err := dataset.Dense(t, 1, y, dataset.Names("t"))
	if err != nil {
		log.Fatal(err)
	}
	fit, err := train.Formula(context.Background(), data, train.FormulaOptions{
		Formula:    "y ~ a*exp(-k*t)",
		Parameters: []train.Parameter{{Name: "a", Start: 1}, {Name: "k", Start: 0.1}},
	})
	if err != nil {
		log.Fatal(err)
	}
	for _, p := range fit.Model.Parameters() {
		fmt.Printf("%s = %.3f ± %.3f\n", p.Name, p.Value, p.StdError)
	}
	// Output:
	// a = 8.067 ± 0.089
	// k = 0.701 ± 0.015
}

// The peak is narrow beside the range of the sorted times, so its tails pass through
// the denormal numbers, and the times lie far enough from zero to be stored centred.
func TestFormulaOnANarrowPeak(t *testing.T) {
	const rows, centre = 60_000, 1e6
	x, y := make([]float64, 2*rows), make([]float64, rows)
	for i := range y {
		offset := 100 * (float64(i)/rows - 0.5)
		x[2*i], x[2*i+1], y[i] = float64(i%7), centre+offset, 3*math.Exp(-offset*offset)+1+0.01*math.Sin(float64(i*i))
	}
	data, err := dataset.Dense(x, 2, y, dataset.Names("unused", "time"))
	if err != nil {
		t.Fatal(err)
	}
	var first []model.Parameter
	for _, threads := range []int{1, 2} {
		fit, err := train.Formula(t.Context(), data, train.FormulaOptions{
			Formula: "signal ~ a*exp(-((time-m)/s)^2) + c", Recipe: recipe.Recipe{Threads: threads},
			Parameters: []train.Parameter{
				{Name: "a", Start: 1}, {Name: "m", Start: centre + 0.5}, {Name: "s", Start: 1.5, Bounds: &train.Interval{Lower: 0.1, Upper: 10}}, {Name: "c"},
			},
		})
		if err != nil {
			t.Fatal(err)
		}
		got := fit.Model.Parameters()
		for j, expected := range []float64{3, centre, 1, 1} {
			if !(math.Abs(got[j].Value-expected) < 4*got[j].StdError && got[j].StdError < 1e-3) {
				t.Errorf("got %+v, expected %v", got[j], expected)
			}
		}
		if first != nil && !slices.Equal(got, first) {
			t.Errorf("two threads gave %v, and one %v", got, first)
		}
		first = got
		checkSavedPeak(t, fit.Model, centre)
	}
}

func checkSavedPeak(t *testing.T, m *model.Model, centre float64) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "peak.safetensors")
	if err := m.Save(path); err != nil {
		t.Fatal(err)
	}
	loaded, err := model.Load(path)
	if err != nil {
		t.Fatal(err)
	}
	if got, err := loaded.Predict([]float64{0, centre}); err != nil || math.Abs(got.Value-4) > 0.01 {
		t.Errorf("predicted %v (%v) at the peak, expected 4", got.Value, err)
	}
	if got, err := loaded.Predict([]float64{0, math.NaN()}); err == nil {
		t.Errorf("predicted %v without a time", got.Value)
	}
}
