package explain_test

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/descent/descent/explain"
)

func computeCurves(t *testing.T, p explain.Predictions) explain.Curves {
	t.Helper()
	curves, err := explain.NewCurves(p)
	if err != nil {
		t.Fatal(err)
	}
	return curves
}

func expectValues[E any](t *testing.T, name string, items []E, getValue func(E) float64, expected ...float64) {
	t.Helper()
	if len(items) != len(expected) {
		t.Fatalf("%s: got %d values, expected %d", name, len(items), len(expected))
	}
	for i, item := range items {
		if got := getValue(item); !(math.Abs(got-expected[i]) < 1e-8) {
			t.Errorf("%s[%d] = %v, expected %v", name, i, got, expected[i])
		}
	}
}

// The expected values are those of roc_curve, precision_recall_curve and calibration_curve in scikit-learn 1.9.1.
func TestCurvesMatchScikitLearn(t *testing.T) {
	var tied, distinct explain.Predictions
	for i := range 40 {
		actual := 0.0
		if (i*i+3*i)%11 < i%7+1 {
			actual = 1
		}
		tied.Actual, tied.Predicted, tied.Weights = append(tied.Actual, actual), append(tied.Predicted, float64(i%7+1)/8), append(tied.Weights, float64(1+i%3))
		distinct.Actual, distinct.Predicted = tied.Actual, append(distinct.Predicted, math.Pow(float64(i*17%40)+0.5, 2)/1600)
	}
	cutoffs := computeCurves(t, tied).Cutoffs
	expectValues(t, "Threshold", cutoffs, func(c explain.Cutoff) float64 { return c.Threshold }, 0.875, 0.75, 0.625, 0.5, 0.375, 0.25, 0.125)
	expectValues(t, "FalsePositiveRate", cutoffs, func(c explain.Cutoff) float64 { return c.FalsePositiveRate },
		0.112903226, 0.209677419, 0.338709677, 0.532258065, 0.709677419, 0.822580645, 1)
	expectValues(t, "Recall", cutoffs, func(c explain.Cutoff) float64 { return c.Recall },
		0.117647059, 0.352941176, 0.588235294, 0.588235294, 0.647058824, 0.941176471, 1)
	expectValues(t, "Precision", cutoffs, func(c explain.Cutoff) float64 { return c.Precision },
		0.222222222, 0.315789474, 0.322580645, 0.23255814, 0.2, 0.23880597, 0.215189873)
	bins := computeCurves(t, distinct).Bins
	expectValues(t, "Actual", bins, func(b explain.Bin) float64 { return b.Actual }, 0.75, 0.25, 0, 0.25, 0.5, 0, 0.5, 0.25, 0, 0)
	expectValues(t, "Expected", bins, func(b explain.Bin) float64 { return b.Expected },
		0.00328125, 0.02328125, 0.06328125, 0.12328125, 0.20328125, 0.30328125, 0.42328125, 0.56328125, 0.72328125, 0.90328125)
}

// With uniform probabilities that are calibrated, the top fraction f has lift 2 − f, and the AUC is 5/6.
func TestManyRowsGiveFewCutoffs(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var p explain.Predictions
	for range 50_000 {
		probability := random.Float64()
		p.Predicted, p.Actual = append(p.Predicted, probability), append(p.Actual, math.Floor(probability+random.Float64()))
	}
	curves := computeCurves(t, p)
	var area float64
	var last explain.Cutoff
	for _, c := range curves.Cutoffs {
		area, last = area+(c.FalsePositiveRate-last.FalsePositiveRate)*(c.Recall+last.Recall)/2, c
	}
	if len(curves.Cutoffs) > 501 || math.Abs(area-5.0/6) > 0.005 || last.Selected != 1 || last.Recall != 1 {
		t.Errorf("%d cutoffs with area %v end at %+v", len(curves.Cutoffs), area, last)
	}
	if best := curves.FindBestF1(); math.Abs(best.Threshold-(3-math.Sqrt(5))/2) > 0.05 { // where the threshold is half the F1 score
		t.Errorf("the best F1 score is at %+v", best)
	}
	for _, fraction := range []float64{0.05, 0.3, 0.8} {
		if c := curves.FindCutoff(fraction); math.Abs(c.Selected-fraction) > 0.002 || math.Abs(c.Lift()-(2-fraction)) > 0.02 {
			t.Errorf("at %v: %+v has lift %v", fraction, c, c.Lift())
		}
	}
}

func TestBinsKeepTiesTogetherAndGiveQuantiles(t *testing.T) {
	p := explain.Predictions{Quantile: 0.9}
	for i := range 200 {
		p.Predicted, p.Actual = append(p.Predicted, float64(i%2)), append(p.Actual, float64(i%2*1000+i/2-50))
	}
	curves := computeCurves(t, p)
	expectValues(t, "Actual", curves.Bins, func(b explain.Bin) float64 { return b.Actual }, 39, 1039)
	if curves.Cutoffs != nil {
		t.Errorf("negative values have the cutoffs %v", curves.Cutoffs)
	}
}

func TestNewCurvesValidatesItsInput(t *testing.T) {
	one := []float64{1}
	for _, p := range []explain.Predictions{
		{Actual: one}, {Actual: one, Predicted: one, Weights: []float64{}}, {Actual: one, Predicted: one, Weights: []float64{-1}}, {Quantile: 1},
	} {
		if _, err := explain.NewCurves(p); err == nil {
			t.Errorf("%+v was accepted", p)
		}
	}
	curves := computeCurves(t, explain.Predictions{Actual: []float64{3, 5, 7}, Predicted: []float64{1, math.NaN(), 2}, Weights: []float64{1, 1, 0}})
	if len(curves.Bins) != 1 || curves.Mean != 3 {
		t.Errorf("a NaN and a zero weight gave %+v", curves)
	}
}

func TestFindMissedClass(t *testing.T) {
	for _, test := range []struct {
		weights  [][]float64
		expected int // -1 for none
	}{
		{[][]float64{{0, 5}, {0, 995}}, 0},
		{[][]float64{{900, 50}, {40, 10}}, 1},
		{[][]float64{{900, 50}, {30, 20}}, -1},
		{[][]float64{{900, 50}, {0, 0}}, -1},
		{[][]float64{{500, 0, 0}, {0, 500, 0}, {2, 0, 0}}, -1},
		{[][]float64{{500, 0, 0}, {0, 500, 0}, {90, 0, 0}}, 2},
	} {
		confusion := explain.Confusion{Classes: make([]string, len(test.weights)), Weights: test.weights}
		if class, found := confusion.FindMissedClass(); found != (test.expected >= 0) || found && class != test.expected {
			t.Errorf("%v: got class %d (%v), expected %d", test.weights, class, found, test.expected)
		}
	}
}
