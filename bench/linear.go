package main

import (
	"context"
	"fmt"
	"strconv"

	"github.com/descent/descent/dataset"
	"github.com/descent/descent/train"
)

func init() {
	register("logistic", 2, func(s *suite) ([]comparison, error) {
		return s.raceLinear(linearCase{
			"Logistic, 1M × 100 float32, correlation 0.9, in memory", 4, options{}, label, 1_000_000, 100,
			[]rival{{"averaged SGD", "averaged_sgd"}, newton},
		})
	})
	register("least-squares", 3, func(s *suite) ([]comparison, error) {
		return s.raceLinear(linearCase{
			"Least squares, the same features", 3, options{}, quantity, 1_000_000, 100,
			[]rival{{"Ridge cholesky", "ridge_cholesky"}},
		})
	})
	register("softmax", 4, softmax)
}

type options = train.LinearOptions[float32]

type linearCase struct {
	title         string
	target        float64
	options       options
	draw          func(*generator, float64) float64
	rows, columns int
	peers         []rival
}

// linearFit counts everything from slices to a model.
func linearFit(x []float32, y []float64, opts options) contender {
	return timed("descent", func() (float64, error) {
		data, err := dataset.Dense(x, len(x)/len(y), y)
		if err != nil {
			return 0, err
		}
		fit, err := train.Linear(context.Background(), data, opts)
		if err != nil {
			return 0, err
		}
		return fit.Loss, nil
	})
}

func (s *suite) setUpLinear(c linearCase) (x []float32, y []float64, peers []contender, err error) {
	x, y = newGenerator(c.columns, 0.9).matrix(c.rows, c.draw)
	path, err := s.share(fmt.Sprintf("%s-%dx%d", c.peers[0].function, c.rows, c.columns), x, y)
	return x, y, s.peer("linear.py", path).calls(c.peers), err
}

func (s *suite) raceLinear(c linearCase) ([]comparison, error) {
	x, y, peers, err := s.setUpLinear(c)
	if err != nil {
		return nil, err
	}
	return s.raceTolerances(c.title, c.target, x, y, c.options, peers...)
}

// raceTolerances compares fits to within 1e-4 of the optimum, and then times ours at its default tolerance.
func (s *suite) raceTolerances(title string, target float64, x []float32, y []float64, opts options, peers ...contender) ([]comparison, error) {
	loose := opts
	loose.Tolerance = 1e-4
	near, err := s.race(comparison{title: title + ", to within 1e-4", target: target, quality: "loss"}, linearFit(x, y, loose), peers...)
	if err != nil {
		return nil, err
	}
	full, err := s.race(comparison{title: "The same, with ours run to its default tolerance", quality: "loss"}, linearFit(x, y, opts))
	if gap := near.ours.Quality/full.ours.Quality - 1; gap > 1e-4 {
		return nil, fmt.Errorf("ours stopped %.2g above the optimum", gap)
	}
	full.peers = near.peers
	return []comparison{near, full}, err
}

func softmax(s *suite) ([]comparison, error) {
	x, y, err := fashion("train")
	if err != nil {
		return nil, err
	}
	path, err := s.share("fashion", x, y)
	if err != nil {
		return nil, err
	}
	opts := options{Loss: train.Softmax, L2: train.Strength(1e-3), RawPenalty: true}
	optimum, err := linearFit(x, y, opts).run()
	if err != nil {
		return nil, err
	}
	goal := strconv.FormatFloat(optimum.Quality*(1+1e-4), 'g', -1, 64)
	return s.raceTolerances("Softmax, Fashion-MNIST, l2 = 1e-3", 5, x, y, opts, s.peer("linear.py", path).call("torch + SciPy L-BFGS", "softmax_lbfgs", goal))
}
