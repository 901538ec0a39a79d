package glm

import (
	"math"
	"testing"

	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/loss"
)

func TestManyClassSquaredHingeConvergesUnderAWeakPenalty(t *testing.T) {
	const rows, columns, classCount, l2 = 300, 20, 10, 1e-7
	random := newRandom(1)
	table := testTable{classCount: classCount}
	for i := range rows {
		x, shared := make([]float64, columns), random.NormFloat64()
		for j := range x {
			x[j] = shared + random.NormFloat64() + math.Sin(float64((i%classCount+1)*(j+1)*(j+3)))
		}
		table.addRow(float64(i%classCount), x)
	}
	config := newConfig(loss.SquaredHinge)
	config.L2.Strength, config.Standardize, config.Recipe.MaxSteps = l2, false, 100
	linear := fitToConvergence[float64](t, &table, config).Body.Map
	for class, bias := range linear.Bias {
		coefficients, gradient := linear.Dense[class*columns:][:columns], make([]float64, columns)
		kernel.ScaleTo(gradient, l2, coefficients)
		for r, x := range table.numbers {
			sign := -1.0
			if table.y[r] == float64(class) {
				sign = 1
			}
			kernel.Axpy(-2*sign*max(0, 1-sign*(bias+kernel.Dot(x, coefficients)))/rows, x, gradient)
		}
		checkClose(t, "the largest gradient entry", kernel.MaxAbs(gradient), 0, 1e-8)
	}
}
