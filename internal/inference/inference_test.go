package inference

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/descent/descent/internal/loss"
	"github.com/descent/descent/internal/trainer"
)

// newConstantFit describes a model of one parameter whose output is z in every row.
func newConstantFit(function loss.Function, z float64, y []float64) Fit {
	outputs := make([]float64, len(y))
	for r := range outputs {
		outputs[r] = z
	}
	return Fit{
		Loss: function, Rows: len(y), Parameters: 1, Weight: float64(len(y)),
		GroupCount:   1,
		VisitOutputs: func(visit func(int, []float64, []float64, []float64)) { visit(0, outputs, y, nil) },
		VisitTargets: func(visit func(int, []float64, []float64, []float64)) { visit(0, y, nil, nil) },
		Residuals: func() *trainer.Residuals {
			var residuals trainer.Residuals
			residuals.Add(outputs, y, nil)
			return &residuals
		},
	}
}

func meanDensity(quantile, z float64, y []float64) (mean float64) {
	e := NewEstimator(newConstantFit(loss.Function{Kind: loss.Quantile, Quantile: quantile}, z, y))
	for _, target := range y {
		mean += e.density.at(target-z) / float64(len(y))
	}
	return mean
}

func TestTheBandwidthMatchesStatsmodels(t *testing.T) {
	for _, c := range []struct{ quantile, rows, expected float64 }{{0.5, 100, 0.209316046947}, {0.99, 500, 0.00884657176254}} {
		if actual := hallSheather(c.quantile, c.rows); math.Abs(actual/c.expected-1) > 1e-9 {
			t.Errorf("%+v: got %v", c, actual)
		}
	}
}

func TestTheDensityOfExponentialResidualsIsRecovered(t *testing.T) {
	random, y := rand.New(rand.NewPCG(1, 1)), make([]float64, 20_000)
	for r := range y {
		y[r] = random.ExpFloat64()
	}
	for _, quantile := range []float64{0.05, 0.5, 0.95} {
		if actual := meanDensity(quantile, -math.Log(1-quantile), y); math.Abs(actual/(1-quantile)-1) > 0.15 {
			t.Errorf("quantile %v: density %v, expected %v", quantile, actual, 1-quantile)
		}
	}
}

func TestTheDensityIsFiniteAndPositiveUnderTies(t *testing.T) {
	mostlyZero := make([]float64, 100)
	mostlyZero[0], mostlyZero[1] = -1, 1
	for _, y := range [][]float64{mostlyZero, make([]float64, 50), {0, 1}} {
		if actual := meanDensity(0.5, 0, y); !(actual > 0) || math.IsInf(actual, 0) {
			t.Errorf("%d rows: density %v", len(y), actual)
		}
	}
}

func TestPoissonCountsRarelyRefuteAUnitDispersion(t *testing.T) {
	const draws, rows, maxRefuted = 300, 100, 3
	random := rand.New(rand.NewPCG(2, 1))
	for _, mean := range []float64{0.2, 5} {
		refuted := 0
		for range draws {
			y, total := make([]float64, rows), 0.0
			for r := range y {
				for elapsed := random.ExpFloat64(); elapsed < mean; elapsed += random.ExpFloat64() {
					y[r]++
				}
				total += y[r]
			}
			if NewEstimator(newConstantFit(loss.Function{Kind: loss.Poisson}, math.Log(total/rows), y)).Type != Classical {
				refuted++
			}
		}
		if refuted > maxRefuted {
			t.Errorf("mean %v: refuted in %d of %d draws", mean, refuted, draws)
		}
	}
}

func TestThereIsNoEstimatorWithoutDegreesOfFreedom(t *testing.T) {
	if e := NewEstimator(newConstantFit(loss.Function{Kind: loss.Squared}, 1, []float64{1})); e != nil {
		t.Errorf("got %+v", e)
	}
}
