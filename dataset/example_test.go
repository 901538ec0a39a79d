package dataset_test

import (
	"context"
	"fmt"
	"log"
	"math"

	"github.com/descent/descent/dataset"
	"github.com/descent/descent/train"
)

// Claims over different spans of cover: the logarithm of the span is an offset.
func ExampleDense() {
	urban := []float64{0, 0, 1, 1}
	claims := []float64{2, 4, 3, 9}
	years := []float64{10, 20, 10, 20}
	for i := range years {
		years[i] = math.Log(years[i])
	}
	data, err := dataset.Dense(urban, 1, claims, dataset.Names("urban"), dataset.Offsets(years))
	if err != nil {
		log.Fatal(err)
	}
	fit, err := train.Linear(context.Background(), data, train.LinearOptions[float64]{Loss: train.Poisson})
	if err != nil {
		log.Fatal(err)
	}
	for _, p := range fit.Model.Parameters() {
		fmt.Printf("%s ×%.2f\n", p.Name, math.Exp(p.Value))
	}
	// Output:
	// intercept ×0.20
	// urban ×2.00
}
