package frame_test

import (
	"context"
	"fmt"
	"log"

	"github.com/descent/descent/frame"
	"github.com/descent/descent/train"
)

func ExampleRead() {
	ctx := context.Background()
	data, _, err := frame.Read[float64](ctx, []frame.Column{
		frame.Numbers("dose", []float64{1, 2, 3, 1, 2, 3}),
		frame.Strings("drug", []string{"a", "a", "a", "b", "b", "b"}),
		frame.Numbers("effect", []float64{3.1, 4.8, 7.1, 7.1, 11.8, 17.1}),
	}, frame.Options{Formula: "effect ~ drug*dose"})
	if err != nil {
		log.Fatal(err)
	}
	fit, err := train.Linear(ctx, data, train.LinearOptions[float64]{})
	if err != nil {
		log.Fatal(err)
	}
	for _, p := range fit.Model.Parameters() {
		fmt.Printf("%s %.2f\n", p.Name, p.Value)
	}
	// Unordered output:
	// intercept 1.00
	// drug=b 1.00
	// dose 2.00
	// drug=b:dose 3.00
}
