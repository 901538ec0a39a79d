package descent_test

import (
	"context"
	"fmt"
	"log"
	"math"
	"os"

	"github.com/descent/descent"
)

var ctx = context.Background()

func parabola(x, grad []float64) float64 {
	grad[0] = x[0] - 3
	return (x[0] - 3) * (x[0] - 3) / 2
}

func Example() {
	rosenbrock := func(x, grad []float64) float64 {
		a, b := 1-x[0], x[1]-x[0]*x[0]
		grad[0], grad[1] = -2*a-400*x[0]*b, 200*b
		return a*a + 100*b*b
	}
	res, err := descent.Minimize(ctx, rosenbrock, []float64{-1.2, 1})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%v at %.6f\n", res.Status, res.X)
	// Output: converged at [1.000000 1.000000]
}

func ExampleMinimize_failure() {
	_, err := descent.Minimize(ctx, parabola, []float64{0}, descent.GD{Rate: 2.5})
	fmt.Println(err)
	// Output: diverged: the loss went from 4.5 to 9.54e+12 in 35 steps; the rate 2.5 is above the stable limit 2, so try a rate of 1
}

func ExampleTrace() {
	_, err := descent.Minimize(ctx, parabola, []float64{0}, descent.GD{Rate: 0.5}, descent.Steps(3), descent.Trace(os.Stdout, "w"))
	if err != nil {
		log.Fatal(err)
	}
	// Output:
	// step,loss,grad_norm,lr,w
	// 0,4.5,3,0.5,0
	// 1,1.125,1.5,0.5,1.5
	// 2,0.28125,0.75,0.5,2.25
	// 3,0.0703125,0.375,0.5,2.625
}

func ExampleFiniteDifferences() {
	f := descent.FiniteDifferences(func(x []float64) float64 { return x[0] - math.Log(x[0]) })
	res, err := descent.MinimizeObjective(ctx, f, []float64{10}, descent.Bounds{Lower: []float64{2}})
	fmt.Println(res.X, err)
	// Output: [2] <nil>
}

func ExampleCheckGradient() {
	wrong := func(x, grad []float64) float64 {
		grad[0] = x[0]
		return x[0] * x[0]
	}
	fmt.Println(descent.CheckGradient(wrong, []float64{2}))
	// Output: derivative 0 is 2, but finite differences give 4
}

func ExampleResiduals() {
	t, y := []float64{0, 1, 2, 3}, []float64{8, 4, 2, 1}
	curve := descent.Residuals(len(t), func(i int, p, grad []float64) float64 {
		decay := math.Exp(-p[1] * t[i])
		grad[0], grad[1] = decay, -t[i]*p[0]*decay
		return p[0]*decay - y[i]
	})
	res, err := descent.MinimizeObjective(ctx, curve, []float64{1, 0.1})
	fmt.Printf("%.4f %v\n", res.X, err)
	// Output: [8.0000 0.6931] <nil>
}

// mean is half the mean squared distance of x from some values.
type mean struct {
	values []float64
	batch  []int
}

func (m *mean) Rows() int           { return len(m.values) }
func (m *mean) SetBatch(rows []int) { m.batch = rows }

func (m *mean) Evaluate(x, grad []float64) (loss float64) {
	n := len(m.batch)
	if m.batch == nil {
		n = len(m.values)
	}
	grad[0] = 0
	for i := range n {
		if m.batch != nil {
			i = m.batch[i]
		}
		d := x[0] - m.values[i]
		loss += d * d / 2 / float64(n)
		grad[0] += d / float64(n)
	}
	return loss
}

func ExampleBatch() {
	data := &mean{values: []float64{1, 2, 3, 4, 5, 9}}
	res, _ := descent.MinimizeObjective(ctx, data, []float64{0}, descent.GD{Rate: 0.05}, descent.Cosine{}, descent.Batch(2), descent.Epochs(200))
	fmt.Printf("%.2f: %s\n", res.X, res.Reason)
	// Output: [4.00]: the planned 200 epochs (600 steps) are done
}

func ExampleResume() {
	var last *descent.Snapshot[float64]
	save := descent.Checkpoint[float64]{Save: func(s *descent.Snapshot[float64]) error {
		last = s
		return nil
	}}
	method := descent.Momentum{Rate: 0.1}
	first, _ := descent.Minimize(ctx, parabola, []float64{0}, method, descent.MaxSteps(10), save)
	second, _ := descent.Minimize(ctx, parabola, []float64{0}, method, descent.Resume(last))
	fmt.Printf("%v, then %v at %.6f\n", first.Status, second.Status, second.X)
	// Output: max_steps, then converged at [3.000000]
}

// signs moves every parameter by the same amount.
type signs struct{}

func (signs) Direction(dst []float64, s *descent.State[float64]) {
	for i, g := range s.Grad {
		dst[i] = math.Copysign(1, -g)
	}
}

func ExampleCustom() {
	near := descent.RuleFunc[float64](func(s *descent.State[float64]) (descent.Status, string) {
		if s.GradNorm < 0.3 {
			return descent.Converged, "near enough"
		}
		return descent.Running, ""
	})
	res, _ := descent.Minimize(ctx, parabola, []float64{0}, descent.Custom[float64]{Method: signs{}, Rate: 0.25}, descent.StopWhen(near))
	fmt.Println(res.X, res.Reason)
	// Output: [2.75] near enough
}

func ExampleMultiStart() {
	wells := descent.Func[float64](func(x, grad []float64) float64 {
		grad[0] = 4*x[0]*(x[0]*x[0]-1) + 0.5
		return (x[0]*x[0]-1)*(x[0]*x[0]-1) + 0.5*x[0]
	})
	survey, _ := descent.MultiStart(ctx, func() descent.Objective[float64] { return wells }, []float64{1}, descent.Starts{Count: 8})
	for _, m := range survey.Minima {
		fmt.Printf("loss %.3f at %.3f\n", m.Loss, m.X)
	}
	// Output:
	// loss -0.515 at [-1.057]
	// loss 0.483 at [0.930]
}
