package autodiff

import (
	"strconv"
	"testing"
)

func benchmarkBoth(b *testing.B, o *Objective[float64], x []float64) {
	for name, grad := range map[string][]float64{"value": nil, "gradient": make([]float64, len(x))} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				o.Evaluate(x, grad)
			}
		})
	}
}

const tileRows = 512

func BenchmarkRosenbrock(b *testing.B) {
	g := New()
	x, y := g.Param("x"), g.Param("y")
	loss := x.Shift(-1).Square().Add(y.Sub(x.Square()).Square().Scale(100))
	benchmarkBoth(b, must(NewObjective[float64](0, loss)), []float64{-1.2, 1})
}

// peak is a Gaussian on a sloping baseline, less the data.
func peak(rows int) (residual Value, params []Value, bind func(*Program[float64])) {
	g := New()
	x, y := g.Input("x", Batch), g.Input("y", Batch)
	p := []Value{g.Param("height"), g.Param("centre"), g.Param("width"), g.Param("slope"), g.Param("floor")}
	curve := p[0].Mul(x.Sub(p[1]).Div(p[2]).Square().Neg().Exp()).Add(p[3].Mul(x)).Add(p[4])
	return curve.Sub(y), p, func(program *Program[float64]) {
		program.Bind(x, normals[float64](rows, 1))
		program.Bind(y, normals[float64](rows, 2))
	}
}

func BenchmarkCurveLoss(b *testing.B) {
	for _, rows := range []int{tileRows, 1_000_000} {
		b.Run(strconv.Itoa(rows), func(b *testing.B) {
			residual, _, bind := peak(rows)
			o := must(NewObjective[float64](rows, residual.Square().Mean()))
			o.SetThreads(0)
			defer o.Close()
			bind(&o.Program)
			benchmarkBoth(b, o, []float64{2, 0.1, 1.5, 0.3, 1})
		})
	}
}

func BenchmarkCurveJacobian(b *testing.B) {
	residual, params, bind := peak(tileRows)
	p, x := must(NewProgram[float64](tileRows, append(residual.Jacobian(params...), residual)...)), []float64{2, 0.1, 1.5, 0.3, 1}
	bind(p)
	for b.Loop() {
		if err := p.Run(x); err != nil {
			b.Fatal(err)
		}
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N)/tileRows, "ns/row")
}
