package glm

import (
	"slices"
	"testing"

	"github.com/descent/descent"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/loss"
	"github.com/descent/descent/internal/trainer"
)

func testGroupQuantiles[T kernel.Float](t *testing.T, levelCount int, quantile float64) {
	const groupSize = 7
	random := newRandom(1)
	var table testTable
	var expected float64
	for level := range levelCount {
		group, centre := make([]float64, groupSize), 100*random.NormFloat64()
		for i := range group {
			group[i] = centre + random.NormFloat64()*random.ExpFloat64()
			table.addRow(group[i], nil, level)
		}
		slices.Sort(group)
		for _, y := range group {
			residual := y - group[int(quantile*groupSize)]
			expected += max(quantile*residual, (quantile-1)*residual) / float64(groupSize*levelCount)
		}
	}
	config := newConfig(loss.Quantile)
	config.Loss.Quantile = quantile
	checkClose(t, "the loss", fitToConvergence[T](t, &table, config).Loss/expected, 1, 3e-7)
}

func TestTheQuantileLossIsExactAtAnySize(t *testing.T) {
	for _, quantile := range []float64{0.5, 0.8} {
		testGroupQuantiles[float64](t, 30, quantile)
		testGroupQuantiles[float64](t, wideLevelCount, quantile)
		testGroupQuantiles[float32](t, wideLevelCount, quantile)
	}
}

func TestPathFollowingAgreesWithTheFullHessian(t *testing.T) {
	random := newRandom(2)
	var table testTable
	for i := range 400 {
		x := []float64{random.NormFloat64(), 50 + random.NormFloat64(), random.NormFloat64()}
		table.addRow(x[0]+float64(i%5)+random.ExpFloat64(), x, i%20, random.IntN(4))
		table.weights = append(table.weights, random.Float64())
	}
	data := newTestData[float64](&table)
	summary, err := data.Reader(nil).Summary()
	if err != nil {
		t.Fatal(err)
	}
	for _, penalties := range [][2]float64{{0, 0.01}, {0.01, 0}, {0.003, 0.01}} {
		config := newConfig(loss.Quantile)
		config.Loss.Quantile, config.L1.Strength, config.L2.Strength = 0.3, penalties[0], penalties[1]
		expected := fitToConvergence[float64](t, &table, config)
		p := newProblem(newCoordinates(nil, data, summary, &config, false), newWorkspace[float64](t.Context(), nil), data, config.Loss)
		p.setPenalties(penalties[0], penalties[1])
		c, _ := solveQuantile(p, make([]float64, p.width), trainer.QuantileTolerance, 0)
		checkClose(t, "the loss", c.loss/expected.Loss, 1, 2e-7)
		for j, v := range c.theta {
			if c.status != descent.Converged || (v == 0) != (expected.X[j] == 0) {
				t.Errorf("penalties %v: status %v, and coordinate %d is %v, expected %v", penalties, c.status, j, v, expected.X[j])
			}
		}
	}
}
