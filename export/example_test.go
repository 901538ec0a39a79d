package export_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"strings"

	"github.com/descent/descent/dataset"
	"github.com/descent/descent/export"
	"github.com/descent/descent/train"
)

func Example() {
	data, err := dataset.Dense([]float64{50, 80, 120, 65}, 1, []float64{110, 165, 250, 140}, dataset.Names("area"))
	if err != nil {
		log.Fatal(err)
	}
	fit, err := train.Linear(context.Background(), data, train.LinearOptions[float64]{})
	if err != nil {
		log.Fatal(err)
	}
	if err := export.WriteONNX(io.Discard, fit.Model); err != nil {
		log.Fatal(err)
	}
	var query strings.Builder
	if err := export.WriteSQL(&query, fit.Model, export.SQLOptions{Table: "sales.houses"}); err != nil {
		log.Fatal(err)
	}
	_, rest, _ := strings.Cut(query.String(), "AS prediction")
	fmt.Print("AS prediction", rest)
	// Output:
	// AS prediction
	// FROM "sales"."houses"
}
