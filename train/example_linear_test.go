package train_test

import (
	"context"
	"fmt"
	"log"

	"github.com/descent/descent/dataset"
	"github.com/descent/descent/recipe"
	"github.com/descent/descent/train"
)

func ExampleLinear() {
	x := []float64{50, 2, 80, 3, 120, 3, 65, 1, 100, 4} // row by row
	y := []float64{130, 195, 275, 155, 240}
	data, err := dataset.Dense(x, 2, y, dataset.Names("area", "rooms"))
	if err != nil {
		log.Fatal(err)
	}
	fit, err := train.Linear(context.Background(), data, train.LinearOptions[float64]{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(fit.Status)
	for _, p := range fit.Model.Parameters() {
		fmt.Printf("%s %.3f\n", p.Name, p.Value)
	}
	// Output:
	// converged
	// intercept 20.000
	// area 2.000
	// rooms 5.000
}

func ExampleLinear_sparse() {
	x := dataset.CSR[float32]{Columns: 1000, RowStart: []int32{0, 2, 3, 5, 6}, Indices: []int32{7, 900, 7, 12, 900, 12}}
	data, err := dataset.Sparse(x, []float64{1, 1, 0, 0}, dataset.Classes("ham", "spam"))
	if err != nil {
		log.Fatal(err)
	}
	fit, err := train.Linear(context.Background(), data, train.LinearOptions[float32]{
		L2:     train.Strength(0.01),
		Recipe: recipe.Recipe{Method: recipe.LBFGS},
	})
	if err != nil {
		log.Fatal(err)
	}
	p, err := fit.Model.PredictSparse([]int32{7}, []float64{1})
	fmt.Println(p.Label, err)
	// Output: spam <nil>
}
