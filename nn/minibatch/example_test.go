package minibatch_test

import (
	"context"
	"fmt"
	"log"
	"math/rand/v2"

	"github.com/descent/descent"
	"github.com/descent/descent/autodiff"
	"github.com/descent/descent/nn"
	"github.com/descent/descent/nn/minibatch"
)

// A classifier learns which points lie inside a circle, and is judged on held-out ones.
func Example() {
	random := rand.New(rand.NewPCG(1, 2))
	points, inside := make([]float32, 2*3000), make([]int32, 3000)
	for i := range inside {
		a, b := 2*random.Float32()-1, 2*random.Float32()-1
		if points[2*i], points[2*i+1] = a, b; a*a+b*b < 0.6 {
			inside[i] = 1
		}
	}

	g := autodiff.New()
	x, label := g.Input("x", autodiff.Batch, 2), g.Indices("label", 2)
	loss := nn.MLP{Hidden: []int{32, 32}, Outputs: 2}.Apply("mlp", x).CrossEntropy(label).Mean()
	rows := func(from, to int, config minibatch.Config) *minibatch.Objective[float32] {
		o, err := minibatch.New(loss, config, minibatch.Dense(x, points[2*from:2*to]), minibatch.Indices[float32](label, inside[from:to]))
		if err != nil {
			log.Fatal(err)
		}
		return o
	}
	training, heldOut := rows(0, 2500, minibatch.Config{}), rows(2500, 3000, minibatch.Config{LossOnly: true})
	defer training.Close()
	defer heldOut.Close()

	result, err := descent.MinimizeObjective(context.Background(), training, autodiff.Start[float32](g, 1),
		descent.AdamW{Rate: 0.01}, training.WeightDecay(0.01), descent.Batch(64), descent.Epochs(100),
		descent.Validation[float32]{Loss: heldOut.Value, Patience: 5})
	fmt.Println(result.Status, err, heldOut.Value(result.X) < 0.1)
	// Output: completed <nil> true
}
