package recipe_test

import (
	"context"
	"fmt"

	"github.com/descent/descent"
	"github.com/descent/descent/dataset"
	"github.com/descent/descent/recipe"
	"github.com/descent/descent/train"
)

// A learning rate without a method selects plain gradient descent.
func ExampleRecipe() {
	data, _ := dataset.Dense([]float64{1, 2, 3, 4}, 1, []float64{3, 5, 7, 9})
	fit, err := train.Linear(context.Background(), data, train.LinearOptions[float64]{
		Recipe: recipe.Recipe{Rate: 0.5, Rules: []descent.Option{descent.TolGrad(1e-3)}},
	})
	fmt.Println(fit.Method, fit.Status, err)
	// Output: gd converged <nil>
}

func ExampleRecipe_Check() {
	r := recipe.Recipe{Method: recipe.LBFGS, Rate: 0.1}
	fmt.Println(r.Check())
	// Output: invalid option: lbfgs takes no rate, since it chooses its own steps
}
