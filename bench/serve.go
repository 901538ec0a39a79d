package main

import (
	"context"
	"fmt"
	"strconv"

	"github.com/descent/descent/dataset"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/model"
	"github.com/descent/descent/recipe"
	"github.com/descent/descent/train"
)

func init() { register("serve", 24, serve) }

// serve times the package model. The peers load its file, and take the same float64 rows.
func serve(s *suite) ([]comparison, error) {
	var comparisons []comparison
	for _, c := range []struct {
		title         string
		rows, columns int
		hidden        []int
	}{
		{"a 50-column logistic model", 500_000, 50, nil},
		{"a 32-64-64-1 network", 500_000, 32, []int{64, 64}},
	} {
		x, y := newGenerator(c.columns, 0.5).matrix(c.rows, (*generator).label)
		name := "serve-" + strconv.Itoa(c.columns)
		rowsPath, err := s.share(name, x, y)
		if err != nil {
			return nil, err
		}
		path := s.path(name + ".safetensors")
		m, err := fitBriefly(path, x[:2000*c.columns], y[:2000], c.hidden)
		if err != nil {
			return nil, err
		}
		values := make([]float64, len(x))
		kernel.Convert(values, x)
		ours := timed("descent", func() (float64, error) {
			all, err := m.PredictRows(values)
			if err != nil {
				return 0, err
			}
			return all.Probabilities[1], nil
		})
		peer := s.peer("serve.py", path, rowsPath)
		row, err := s.race(comparison{title: fmt.Sprintf("`model.PredictRows`, %d rows through %s", c.rows, c.title), quality: "first probability"},
			ours, peer.call("NumPy", "by_numpy"), peer.call("torch", "by_torch"), peer.call("JAX", "by_jax"))
		if comparisons = append(comparisons, row); err != nil {
			return nil, err
		}
		s.stopPeers()
	}
	return comparisons, nil
}

// fitBriefly fits a linear model, or a network if it has hidden layers, and saves it.
func fitBriefly(path string, x []float32, y []float64, hidden []int) (*model.Model, error) {
	data, err := dataset.Dense(x, len(x)/len(y), y)
	if err != nil {
		return nil, err
	}
	var fit *train.Result
	if hidden == nil {
		fit, err = train.Linear(context.Background(), data, train.LinearOptions[float32]{})
	} else {
		fit, err = train.Network(context.Background(), data, train.NetworkOptions[float32]{Hidden: hidden, Recipe: recipe.Recipe{Epochs: 1}})
	}
	if err != nil {
		return nil, err
	}
	return fit.Model, fit.Model.Save(path)
}
