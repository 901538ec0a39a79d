package lm_test

import (
	"context"
	"log"
	"os"
	"strings"

	"github.com/descent/descent/lm"
)

func Example() {
	ctx, text := context.Background(), strings.Repeat("to be, or not to be: that is the question\n", 200)
	result, err := lm.Train(ctx, text, lm.Config{Layers: 1, Width: 32, Context: 32, Steps: 200})
	if err != nil {
		log.Fatal(err)
	}
	if err := result.Model.Generate(ctx, os.Stdout, "or not to be: ", lm.Sampling{Length: 20}); err != nil {
		log.Fatal(err)
	}
	// Output: that is the question
}
