package glm

import (
	"math"
	"testing"

	"github.com/descent/descent/internal/inference"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/loss"
)

func newWeightedTable(kind loss.Kind, scale float64) *testTable {
	random := newRandom(1)
	table := &testTable{classCount: map[loss.Kind]int{loss.Logistic: 2, loss.SquaredHinge: 2, loss.Softmax: 3}[kind]}
	for range 300 {
		x := random.NormFloat64()
		y := drawPoisson(random, math.Exp(1+x/2))
		if table.classCount > 0 {
			y = min(math.Floor(y/2), float64(table.classCount-1))
		}
		table.addRow(y+0.3*x*float64(max(0, 1-table.classCount))*x, []float64{x})
		table.weights = append(table.weights, scale*random.ExpFloat64())
	}
	return table
}

func TestStdErrorsDoNotDependOnTheScaleOfFractionalWeights(t *testing.T) {
	for kind, expected := range map[loss.Kind]inference.Type{
		loss.Squared: inference.Classical, loss.Poisson: inference.QuasiLikelihood, loss.Logistic: inference.Robust,
		loss.Softmax: inference.Robust, loss.Huber: inference.Robust, loss.Quantile: inference.Robust, loss.SquaredHinge: inference.Robust,
	} {
		config := newConfig(kind)
		if kind == loss.Quantile {
			config.Loss.Quantile = 0.5
		}
		small, large := fitToConvergence[float64](t, newWeightedTable(kind, 1.0/300), config), fitToConvergence[float64](t, newWeightedTable(kind, 100), config)
		if small.StdErrorType != expected || large.StdErrorType != expected {
			t.Errorf("%s: types %q and %q, expected %q", kind, small.StdErrorType, large.StdErrorType, expected)
		}
		checkClose(t, string(kind), small.parameters["x0"].StdError/large.parameters["x0"].StdError, 1, 1e-5)
	}
}

// Without features, the log odds of the last class against the first has the variance Σw²/(Σw)², summed over the two classes.
func TestRobustStdErrorsMatchTheirClosedForm(t *testing.T) {
	for _, kind := range []loss.Kind{loss.Logistic, loss.Softmax} {
		table := newWeightedTable(kind, 1)
		sums, squares := make([]float64, table.classCount), make([]float64, table.classCount)
		for r, weight := range table.weights {
			table.numbers[r] = nil
			sums[int(table.y[r])] += weight
			squares[int(table.y[r])] += weight * weight
		}
		rows, last := float64(len(table.y)), table.classCount-1
		variance := (squares[0]/sums[0]/sums[0] + squares[last]/sums[last]/sums[last]) * rows / (rows - float64(last))
		checkClose(t, string(kind), fitToConvergence[float64](t, table, newConfig(kind)).parameters["intercept"].StdError, math.Sqrt(variance), 1e-8)
	}
}

func TestIntegerWeightsAreFrequencies(t *testing.T) {
	for _, kind := range []loss.Kind{loss.Logistic, loss.Poisson} {
		weighted := newWeightedTable(kind, 1)
		copies := &testTable{classCount: weighted.classCount}
		for r := range weighted.y {
			weighted.y[r], weighted.weights[r] = math.Floor(weighted.y[r]), float64(r%4)
			for range r % 4 {
				copies.addRow(weighted.y[r], weighted.numbers[r])
			}
		}
		fit, expected := fitToConvergence[float64](t, weighted, newConfig(kind)), fitToConvergence[float64](t, copies, newConfig(kind))
		checkClose(t, string(kind), fit.parameters["x0"].StdError, expected.parameters["x0"].StdError, 1e-8)
	}
}

func TestPoissonStdErrorsAreScaledOnlyWhereTheDispersionIsRefuted(t *testing.T) {
	const rows = 500
	for _, c := range []struct {
		mean, unit float64
		expected   inference.Type
	}{{0.05, 1, inference.Classical}, {4, 1, inference.Classical}, {4, 3, inference.QuasiLikelihood}, {4, 0.001, inference.QuasiLikelihood}} {
		random := newRandom(1)
		var table testTable
		for range rows {
			table.addRow(c.unit*drawPoisson(random, c.mean), nil)
		}
		mean, dispersion := kernel.Sum(table.y)/rows, 1.0
		if c.expected == inference.QuasiLikelihood {
			dispersion = (kernel.Dot(table.y, table.y) - rows*mean*mean) / mean / (rows - 1)
		}
		fit := fitToConvergence[float64](t, &table, newConfig(loss.Poisson))
		if fit.StdErrorType != c.expected {
			t.Errorf("%+v: type %q", c, fit.StdErrorType)
		}
		checkClose(t, "the dispersion", fit.Dispersion, dispersion, 1e-8)
		checkClose(t, "the standard error", fit.parameters["intercept"].StdError, math.Sqrt(dispersion/(rows*mean)), 1e-8)
	}
}

func TestQuantileIntervalsCoverTheTrueSlope(t *testing.T) {
	const draws, rows = 100, 500
	for _, quantile := range []float64{0.5, 0.99} {
		random, config := newRandom(1), newConfig(loss.Quantile)
		config.Loss.Quantile = quantile
		var covered, coveredAtHalfWidth float64
		for range draws {
			var table testTable
			for range rows {
				x, a, b, c := random.NormFloat64(), random.NormFloat64(), random.NormFloat64(), random.NormFloat64()
				table.addRow(x+random.NormFloat64()/math.Sqrt((a*a+b*b+c*c)/3), []float64{x}) // Student's t with 3 degrees of freedom
			}
			slope := fitToConvergence[float64](t, &table, config).parameters["x0"]
			z := math.Abs(slope.Value-1) / slope.StdError
			if z < 1.96 {
				covered++
			}
			if z < 0.98 {
				coveredAtHalfWidth++
			}
		}
		if covered < 0.9*draws || coveredAtHalfWidth > 0.92*draws {
			t.Errorf("quantile %v: of %d intervals, %v cover, and %v at half the width", quantile, draws, covered, coveredAtHalfWidth)
		}
	}
}
