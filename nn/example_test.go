package nn_test

import (
	"context"
	"fmt"
	"math"

	"github.com/descent/descent"
	"github.com/descent/descent/autodiff"
	"github.com/descent/descent/nn"
	"github.com/descent/descent/nn/minibatch"
)

// A residual network with a log-cosh loss learns a wave.
func Example() {
	var xs, ys []float32
	for x := -3.0; x < 3; x += 0.005 {
		xs, ys = append(xs, float32(x)), append(ys, float32(math.Sin(2*x)))
	}

	g := autodiff.New()
	x, y := g.Input("x", autodiff.Batch), g.Input("y", autodiff.Batch)
	h := nn.Dense("in", 32, x).Tanh()
	h = h.Add(nn.Dense("block", 32, nn.LayerNorm("norm", h)).GELU())
	prediction := nn.Dense("out", 1, h)
	loss := prediction.Sub(y).Cosh().Log().Mean()

	objective, err := minibatch.New(loss, minibatch.Config{}, minibatch.Dense(x, xs), minibatch.Dense(y, ys))
	if err != nil {
		panic(err)
	}
	defer objective.Close()
	result, err := descent.MinimizeObjective(context.Background(), objective, autodiff.Start[float32](g, 1),
		descent.AdamW{Rate: 0.01}, descent.Cosine{}, descent.Batch(32), descent.Epochs(60))
	if err != nil {
		panic(err)
	}

	predictor, err := autodiff.NewProgram[float32](1, prediction)
	if err != nil {
		panic(err)
	}
	predictor.Bind(x, []float32{math.Pi / 12})
	if err := predictor.Run(result.X); err != nil {
		panic(err)
	}
	fmt.Printf("%v: sin(π/6) ≈ %.1f\n", result.Status, predictor.Output(0)[0])
	// Output: completed: sin(π/6) ≈ 0.5
}
