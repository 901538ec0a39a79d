package train_test

import (
	"math"
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/descent/descent/dataset"
	"github.com/descent/descent/train"
)

func BenchmarkFormula(b *testing.B) {
	for _, rows := range []int{100, 1000, 1_000_000} {
		random := rand.New(rand.NewPCG(1, 2))
		t, y := make([]float64, rows), make([]float64, rows)
		for i := range t {
			t[i] = 10 * random.Float64()
			y[i] = 3*math.Exp(-(t[i]-4)*(t[i]-4)/0.98) + 0.2*t[i] + 1 + 0.1*random.NormFloat64()
		}
		for _, loss := range []train.Loss{train.Squared, train.Huber, train.Quantile} {
			b.Run(strconv.Itoa(rows)+"/"+string(loss), func(b *testing.B) {
				for b.Loop() {
					data, _ := dataset.Dense(t, 1, y, dataset.Names("t"))
					fit, err := train.Formula(b.Context(), data, train.FormulaOptions{
						Formula: "y ~ a*exp(-(t-b)^2/(2*c^2)) + d*t + e", Loss: loss,
						Parameters: []train.Parameter{{Name: "a", Start: 2}, {Name: "b", Start: 4.5}, {Name: "c", Start: 1}, {Name: "d"}, {Name: "e"}},
					})
					if err != nil {
						b.Fatal(err)
					}
					b.ReportMetric(float64(fit.Evaluations), "evaluations")
				}
			})
		}
	}
}
