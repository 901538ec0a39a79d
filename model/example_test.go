package model_test

import (
	"fmt"
	"log"
	"slices"

	"github.com/descent/descent/model"
)

func Example() {
	m, err := model.Load("testdata/v1/linear.safetensors") // descent fit houses.csv --target sold --features area,viewings,district
	if err != nil {
		log.Fatal(err)
	}
	p, err := m.PredictRecord(model.Record{"area": model.Number(80), "viewings": model.Number(7), "district": model.Text("hills")})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s, with probability %.1f\n", p.Label, p.Probabilities[int(p.Value)])
	// Output: yes, with probability 0.8
}

func ExampleModel_PredictRows() {
	m, err := model.Load("testdata/v1/linear.safetensors")
	if err != nil {
		log.Fatal(err)
	}
	hills := float64(slices.Index(m.Inputs()[1].Levels, "hills"))
	all, err := m.PredictRows([]float64{
		80, hills, 7, // area, district, viewings
		80, hills, 0,
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%v %.1f\n", m.Classes(), all.Probabilities)
	// Output: [no yes] [0.2 0.8 0.8 0.2]
}
