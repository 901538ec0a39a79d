package metric

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/descent/descent/internal/loss"
)

// The expected values are those of sklearn.metrics, with sample weights, on the rows that this test generates.
func TestScoresMatchScikitLearn(t *testing.T) {
	var z, amounts, twoClasses, threeClasses, weights []float64
	for i := range 200 {
		output, noise := math.Round(8*math.Sin(float64(i)*1.3))/8, math.Sin(float64(i*i)*0.7)
		isAbove := func(limit float64) float64 { return max(0, math.Copysign(1, output+noise-limit)) }
		z, weights, amounts = append(z, output), append(weights, float64(1+i%3)), append(amounts, math.Round(4*math.Exp(output+noise))/4+0.25)
		twoClasses, threeClasses = append(twoClasses, isAbove(0.5)), append(threeClasses, isAbove(0.5)+isAbove(-0.5))
	}
	affine := func(factor, shift float64) (outputs []float64) {
		for _, v := range z {
			outputs = append(outputs, factor*v+shift)
		}
		return outputs
	}
	logistic := loss.Function{Kind: loss.Logistic}
	for _, c := range []struct {
		config   Config
		z, y     []float64
		expected map[string]float64
	}{
		{Config{Loss: loss.Function{Kind: loss.Squared}}, affine(1, 1), amounts, map[string]float64{"rmse": 1.41764303668, "mae": 0.93671679198, "r2": 0.098814149926, "deviance_explained": 0.098814149926}},
		{Config{Loss: loss.Function{Kind: loss.Poisson}}, z, amounts, map[string]float64{"loss": 0.359782744275, "deviance_explained": 0.287341607139, "actual_over_expected": 1.3747339178}},
		{Config{Loss: loss.Function{Kind: loss.Tweedie, Power: 1.5}}, z, amounts, map[string]float64{"loss": 0.286607035378, "deviance_explained": 0.2220225568}},
		{Config{Loss: loss.Function{Kind: loss.Gamma}}, z, amounts, map[string]float64{"loss": 0.260198721624, "deviance_explained": 0.081293052808}},
		{Config{Loss: loss.Function{Kind: loss.Quantile, Quantile: 0.8}}, affine(1, 2), amounts, map[string]float64{"loss": 0.376629072682, "deviance_explained": 0.213425804763, "coverage": 0.724310776942}},
		{Config{Loss: logistic, Classes: 2}, z, twoClasses, map[string]float64{
			"accuracy": 0.754385964912, "log_loss": 0.565880985013, "auc": 0.846560846561, "pr_auc": 0.623296260436, "precision": 0.572164948454, "recall": 0.880952380952, "deviance_explained": 0.0926375616179,
		}},
		{Config{Loss: logistic, Classes: 2, Threshold: 0.3}, z, twoClasses, map[string]float64{"accuracy": 0.52380952381, "precision": 0.398734177215, "recall": 1}},
		{Config{Loss: logistic, Classes: 2, Threshold: 0.6, FirstIsPositive: true}, z, twoClasses, map[string]float64{
			"accuracy": 0.65664160401, "auc": 0.846560846561, "pr_auc": 0.930314899893, "precision": 1, "recall": 0.498168498168,
		}},
		{Config{Loss: loss.Function{Kind: loss.Softmax}, Classes: 3}, slices.Concat(affine(-1, 0), affine(0, 0.3), z), threeClasses, map[string]float64{
			"accuracy": 0.521303258145, "log_loss": 0.878511814914, "precision": 0.459517461859, "recall": 0.539790205488, "deviance_explained": 0.199081289634,
		}},
	} {
		tally := New(c.config)
		tally.Add(c.z, c.y, weights, nil)
		scores := finish(t, tally)
		got := map[string]float64{"loss": scores.Loss}
		for _, score := range scores.Named() {
			got[score.Name] = score.Value
		}
		for name, expected := range c.expected {
			if !(math.Abs(got[name]-expected) < 1e-10) {
				t.Errorf("%+v: %s is %.12g, expected %.12g", c.config, name, got[name], expected)
			}
		}
		if b := scores.Baseline; c.config.Classes == 2 && (b.AUC != 0.5 || b.DevianceExplained != 0) {
			t.Errorf("%+v: the baseline is %+v", c.config, b)
		}
	}
}

func TestBaselineMinimisesEveryLossUnderOffsets(t *testing.T) {
	const rowCount, tileRows = MaxMergedRows + 1000, 500
	for _, name := range loss.Names() {
		f := loss.Function{Kind: loss.Kind(name), Quantile: 0.9, Delta: 0.3, Power: 1.3, Alpha: 0.5}
		if f.Family().Coupled {
			continue // an offset that all outputs share changes nothing
		}
		config, random := Config{Loss: f}, rand.New(rand.NewPCG(1, 1))
		y, weights, offsets := make([]float64, rowCount), make([]float64, rowCount), make([]float64, rowCount)
		for r := range y {
			y[r], weights[r], offsets[r] = 0.01+0.98*random.Float64()*random.Float64(), random.Float64(), 3+random.NormFloat64()
			if f.Kind.Classifies() {
				config.Classes, y[r] = 2, math.Round(y[r])
			}
		}
		tally := New(config)
		for from := 0; from < rowCount; from += tileRows {
			to := min(from+tileRows, rowCount)
			tally.Add(offsets[from:to], y[from:to], weights[from:to], offsets[from:to])
		}
		scores := finish(t, tally)
		z, gradient := make([]float64, rowCount), make([]float64, rowCount)
		meanLoss := func(intercept float64) float64 {
			for r := range z {
				z[r] = intercept + offsets[r]
			}
			return f.Evaluate(gradient, z, y, weights) / scores.Weight
		}
		low, high := -20.0, 20.0
		for range 55 { // ternary search
			if left, right := (2*low+high)/3, (low+2*high)/3; meanLoss(left) < meanLoss(right) {
				high = right
			} else {
				low = left
			}
		}
		if expected := meanLoss(low); !(math.Abs(scores.Baseline.Loss/expected-1) < 1e-9) {
			t.Errorf("%s: the baseline's loss is %.12g, expected %.12g", name, scores.Baseline.Loss, expected)
		}
	}
}

func TestBaselineOfRowsWithOneClassIsFinite(t *testing.T) {
	tally := New(Config{Loss: loss.Function{Kind: loss.Logistic}, Classes: 2})
	tally.Add(make([]float64, 50), make([]float64, 50), nil, nil)
	if s := finish(t, tally); s.Baseline.Accuracy != 1 || !(s.Baseline.Loss < 1e-100) || !math.IsNaN(s.AUC) || !math.IsNaN(s.DevianceExplained) || s.NoBetterThanBaseline(0) {
		t.Errorf("got %+v with the baseline %+v", s, s.Baseline)
	}
}
