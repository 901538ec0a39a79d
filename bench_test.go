package descent

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/descent/descent/internal/splitmix"
	"github.com/descent/descent/internal/testproblem"
)

func BenchmarkRosenbrock(b *testing.B) {
	for _, n := range []int{2, 1000, 1_000_000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			x0 := testproblem.RosenbrockStart[float64](n)
			var res Result[float64]
			for b.Loop() {
				res, _ = Minimize(b.Context(), testproblem.Rosenbrock[float64], x0, LBFGS{Memory: 5})
			}
			b.ReportMetric(float64(res.Evaluations), "evaluations")
			b.ReportMetric(float64(res.Steps), "steps")
		})
	}
}

// constantObjective is an objective that costs almost nothing, to time the loop by itself.
type constantObjective struct{ gradient []float32 }

func (constantObjective) Rows() int      { return 1000 }
func (constantObjective) SetBatch([]int) {}

func (o constantObjective) Evaluate(_, grad []float32) float64 {
	copy(grad, o.gradient)
	return 1
}

// Matrices are those of a transformer of width 128, as many as fit.
func (o constantObjective) Matrices() (list []Matrix) {
	for at := 0; at+12*128*128 <= len(o.gradient); {
		for _, shape := range [][2]int{{128, 384}, {128, 128}, {128, 512}, {512, 128}} {
			list = append(list, Matrix{at, shape[0], shape[1]})
			at += shape[0] * shape[1]
		}
	}
	return list
}

func BenchmarkStochasticStep(b *testing.B) {
	for _, n := range []int{12, 6400, 800_000} {
		objective, g := constantObjective{make([]float32, n)}, splitmix.New(0, 0, 0)
		for i := range n {
			objective.gradient[i] = float32(g.Uniform() - 0.5)
		}
		for _, method := range []Option{GD{Rate: 1e-9}, Momentum{Rate: 1e-9}, RMSProp{}, AdamW{}, Prodigy{Rate: 1e-9}, Muon{}} {
			b.Run(fmt.Sprintf("%d/%T", n, method), func(b *testing.B) {
				solve(b, objective, make([]float32, n), method, Batch(1), Steps(b.N), Linear{})
			})
		}
	}
}

func BenchmarkWholeStep(b *testing.B) {
	for _, n := range []int{16, 1024} {
		slope := func(x, grad []float64) float64 { copy(grad, x); return x[0] }
		for _, method := range []Option{GD{Rate: 1e-9}, Nesterov{Rate: 1e-9}, Adam{Rate: 1e-9}} {
			b.Run(fmt.Sprintf("%d/%T", n, method), func(b *testing.B) {
				minimize(b, slope, slices.Repeat(vec(1), n), method, Steps(b.N))
			})
		}
	}
}

func BenchmarkBounds(b *testing.B) {
	const n = 1000
	bounds := Bounds{Lower: slices.Repeat(vec(-2), n), Upper: make([]float64, n)}
	for i := range n {
		bounds.Upper[i] = 1 + math.Sin(float64(i))/2
	}
	for b.Loop() {
		res := minimize(b, rosenbrock, testproblem.RosenbrockStart[float64](n), bounds)
		b.ReportMetric(float64(res.Evaluations), "evaluations")
		b.ReportMetric(float64(res.Steps), "steps")
	}
}
