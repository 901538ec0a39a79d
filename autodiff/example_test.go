package autodiff_test

import (
	"context"
	"fmt"
	"log"

	"github.com/descent/descent"
	"github.com/descent/descent/autodiff"
)

// A decay curve is fitted by least squares, with no gradient written by hand.
func Example() {
	g := autodiff.New()
	t, y := g.Data([]float64{0, 1, 2, 3}), g.Data([]float64{8, 4, 2, 1})
	a, k := g.Param("a"), g.Param("k")
	loss := a.Mul(k.Mul(t).Neg().Exp()).Sub(y).Square().Mean()

	objective, err := autodiff.NewObjective[float64](0, loss)
	if err != nil {
		log.Fatal(err)
	}
	result, err := descent.MinimizeObjective(context.Background(), objective, []float64{1, 0.1})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("a = %.4f, k = %.4f\n", result.X[0], result.X[1])
	// Output: a = 8.0000, k = 0.6931
}

func ExampleValue_Jacobian() {
	g := autodiff.New()
	x, a, b := g.Input("x", autodiff.Batch), g.Param("a"), g.Param("b")
	columns := a.Mul(x).Add(b).Square().Jacobian(a, b)

	program, err := autodiff.NewProgram[float64](1024, columns...)
	if err != nil {
		log.Fatal(err)
	}
	program.Bind(x, []float64{1, 2, 3})
	if err := program.Run([]float64{1, 0.5}); err != nil {
		log.Fatal(err)
	}
	fmt.Println(program.Output(0), program.Output(1))
	// Output: [3 10 21] [3 5 7]
}

func ExampleGraph_Err() {
	g := autodiff.New()
	g.Input("x", autodiff.Batch, 3).MatMul(g.Param("w", 4, 2)).Tanh()
	fmt.Println(g.Err())
	// Output: autodiff: MatMul: shapes [batch×3] and [4×2] do not match
}
