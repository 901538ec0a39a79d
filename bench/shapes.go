package main

import (
	"context"
	"fmt"
	"math"
	"os"
	"slices"

	"github.com/descent/descent/dataset"
	"github.com/descent/descent/recipe"
	"github.com/descent/descent/train"
)

func init() {
	register("shapes", 20, shapes)
	register("losses", 20, losses)
	register("penalties", 20, penalties)
	register("predict", 21, predict)
}

var (
	label, quantity = (*generator).label, (*generator).quantity
	newton          = rival{"newton-cholesky", "newton_cholesky"}
	penalisedLBFGS  = rival{"L-BFGS", "penalised_lbfgs"}
)

// classes draws one of so many ordered classes.
func classes(count float64) func(*generator, float64) float64 {
	return func(g *generator, signal float64) float64 {
		return math.Floor(min(max(count*(0.5+0.15*g.quantity(signal)), 0), count-1))
	}
}

func ridge(loss train.Loss, strength float64) options {
	return options{Loss: loss, L2: train.Strength(strength), RawPenalty: true}
}

func shapes(s *suite) ([]comparison, error) {
	return s.raceAll([]linearCase{
		{"Logistic, 10M × 3", 0, options{}, label, 10_000_000, 3, []rival{newton}},
		{"Logistic, 5,000 × 37", 0, options{}, label, 5000, 37, []rival{newton}},
		{"Logistic, 200 × 5", 0, options{}, label, 200, 5, []rival{newton}},
		{"Logistic, 20,000 × 1,500, l2 = 1e-3", 0, ridge("", 1e-3), label, 20_000, 1500, []rival{penalisedLBFGS, {"newton-cholesky", "penalised_newton"}}},
		{"Logistic, 1,000 × 20,000, l2 = 1e-3", 0, ridge("", 1e-3), label, 1000, 20_000, []rival{penalisedLBFGS}},
		{"Least squares, 20,000 × 2,000", 0, options{}, quantity, 20_000, 2000, []rival{{"Ridge cholesky", "least_squares"}}},
		{"Least squares, 1,000 × 20,000, l2 = 0.1", 0, ridge("", 0.1), quantity, 1000, 20_000, []rival{{"Ridge cholesky", "wide_ridge"}}},
		{"Least squares by QR, 500,000 × 50", 0, options{Recipe: recipe.Recipe{Method: recipe.Exact}}, quantity, 500_000, 50, []rival{{"LinearRegression", "orthogonal"}}},
		{"Softmax, 100,000 × 41, 100 classes, l2 = 1e-3", 0, ridge(train.Softmax, 1e-3), classes(100), 100_000, 41, []rival{penalisedLBFGS}},
		{"Logistic, 1M × 37, one epoch at batch 1", 0, options{Recipe: recipe.Recipe{Batch: 1, Epochs: 1}}, label, 1_000_000, 37, []rival{{"SGDClassifier", "shuffled_sgd"}}},
	})
}

func losses(s *suite) ([]comparison, error) {
	return s.raceAll([]linearCase{
		{"Poisson, 1M × 37", 0, options{Loss: train.Poisson}, (*generator).count, 1_000_000, 37, []rival{{"newton-cholesky", "poisson"}}},
		{"Median regression, 5,000 × 20", 0, options{Loss: train.Quantile}, quantity, 5000, 20, []rival{{"HiGHS", "median"}, {"statsmodels", "reweighted_median"}}},
		{"Median regression, 200,000 × 20", 0, options{Loss: train.Quantile}, quantity, 200_000, 20, []rival{{"statsmodels", "reweighted_median"}}},
		{"Huber, 200,000 × 37", 0, options{Loss: train.Huber, HuberDelta: 1.35}, quantity, 200_000, 37, []rival{{"HuberRegressor", "huber"}}},
		{"Squared hinge, 200,000 × 37, l2 = 1e-3", 0, ridge(train.SquaredHinge, 1e-3), label, 200_000, 37, []rival{{"LinearSVC", "squared_hinge"}}},
		{"Squared hinge, 50,000 × 37, 10 classes, l2 = 1e-3", 0, ridge(train.SquaredHinge, 1e-3), classes(10), 50_000, 37, []rival{{"LinearSVC", "squared_hinge"}}},
	})
}

func penalties(s *suite) ([]comparison, error) {
	lasso := func(strength train.Penalty) options { return options{L1: strength, RawPenalty: true} }
	chosenRidge := options{L2: train.CrossValidated(), RawPenalty: true}
	return s.raceAll([]linearCase{
		{"Lasso, 2,000 × 5,000, l1 = 0.05", 0, lasso(train.Strength(0.05)), quantity, 2000, 5000, []rival{{"coordinate descent", "lasso"}}},
		{"Logistic lasso, 20,000 × 500, l1 = 2e-3", 0, lasso(train.Strength(2e-3)), label, 20_000, 500, []rival{{"liblinear", "logistic_lasso"}}},
		{"Lasso by 5-fold cross-validation, 50,000 × 100", 0, lasso(train.CrossValidated()), quantity, 50_000, 100, []rival{{"LassoCV", "lasso_cv"}}},
		{"Lasso by 5-fold cross-validation, 5,000 × 800", 0, lasso(train.CrossValidated()), quantity, 5000, 800, []rival{{"LassoCV", "lasso_cv"}}},
		{"Lasso by 5-fold cross-validation, 300 × 5,000", 0, lasso(train.CrossValidated()), quantity, 300, 5000, []rival{{"LassoCV", "lasso_cv"}}},
		{"Ridge by cross-validation, 50,000 × 100", 0, chosenRidge, quantity, 50_000, 100, []rival{{"RidgeCV", "ridge_cv"}}},
		{"Ridge by cross-validation, 5,000 × 800", 0, chosenRidge, quantity, 5000, 800, []rival{{"RidgeCV", "ridge_cv"}}},
		{"Ridge by cross-validation, 300 × 5,000", 0, chosenRidge, quantity, 300, 5000, []rival{{"RidgeCV", "ridge_cv"}}},
		{"Logistic ridge by cross-validation, 50,000 × 100", 0, chosenRidge, label, 50_000, 100, []rival{{"LogisticRegressionCV", "logistic_cv"}}},
	})
}

// raceAll runs ours at its default tolerance.
func (s *suite) raceAll(cases []linearCase) ([]comparison, error) {
	var comparisons []comparison
	for _, c := range cases {
		x, y, peers, err := s.setUpLinear(c)
		if err != nil {
			return nil, err
		}
		result, err := s.race(comparison{title: c.title, quality: "loss"}, linearFit(x, y, c.options), peers...)
		if s.stopPeers(); err != nil {
			return nil, fmt.Errorf("%s: %w", c.title, err)
		}
		comparisons = append(comparisons, result)
	}
	return comparisons, nil
}

func predict(s *suite) ([]comparison, error) {
	path, err := s.numericCSV(1_000_000)
	if err != nil {
		return nil, err
	}
	if _, err := s.fit(path, "--target", "y").run(); err != nil {
		return nil, err
	}
	file, err := s.race(comparison{title: "Predict the 1M × 50 CSV, to CSV; whole process"},
		s.command("predict", s.path("model.safetensors"), path, "-o", os.DevNull), s.script("polars + NumPy", "table_predict.py", path))
	if err != nil {
		return nil, err
	}
	comparisons := []comparison{file}
	for _, m := range []struct {
		title   string
		columns int
		hidden  []int
	}{{"`model.Predict`, one row of a 50-column logistic model", 50, nil}, {"The same through a 32-64-64-1 network", 32, []int{64, 64}}} {
		ours, err := oneRow(m.columns, m.hidden)
		if err != nil {
			return nil, err
		}
		row, err := s.race(comparison{title: m.title}, ours)
		if err != nil {
			return nil, err
		}
		comparisons = append(comparisons, row)
	}
	return comparisons, nil
}

func oneRow(columns int, hidden []int) (contender, error) {
	const rows = 20_000
	narrow, y := newGenerator(columns, 0.5).matrix(rows, (*generator).label)
	x := make([]float64, len(narrow))
	for i, v := range narrow {
		x[i] = float64(v)
	}
	data, err := dataset.Dense(x, columns, y)
	if err != nil {
		return contender{}, err
	}
	var fit *train.Result
	if hidden == nil {
		fit, err = train.Linear(context.Background(), data, train.LinearOptions[float64]{})
	} else {
		fit, err = train.Network(context.Background(), data, train.NetworkOptions[float64]{Hidden: hidden, Recipe: recipe.Recipe{Epochs: 1}})
	}
	all := timed("descent", func() (float64, error) {
		for row := range slices.Chunk(x, columns) {
			if _, err := fit.Model.Predict(row); err != nil {
				return 0, err
			}
		}
		return 0, nil
	})
	return contender{all.name, func() (sample, error) {
		got, err := all.run()
		got.Seconds /= rows
		return got, err
	}}, err
}
