package train_test

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/stat"

	"github.com/descent/descent"
	"github.com/descent/descent/dataset"
	"github.com/descent/descent/dynamics"
	"github.com/descent/descent/recipe"
	"github.com/descent/descent/train"
)

type linearOptions = train.LinearOptions[float64]

func withFolds(count int) train.Validation[float64] { return train.Validation[float64]{Folds: count} }

func mustDense(t *testing.T, x []float64, y []float64, opts ...dataset.Option) *dataset.Data[float64] {
	t.Helper()
	data, err := dataset.Dense(x, len(x)/len(y), y, opts...)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// Each case has as many folds as it allows, so the folds are known without the seed.
func TestCrossValidationMatchesSeparateRegressions(t *testing.T) {
	const rowCount, keyCount = 36, 6
	random := rand.New(rand.NewPCG(1, 1))
	var x, y, keys []float64
	var groups []int
	for r := range rowCount {
		x, groups = append(x, random.NormFloat64()), append(groups, r*5%keyCount)
		keys = append(keys, float64(groups[r]))
		y = append(y, 2*x[r]+keys[r]+random.NormFloat64())
	}
	for name, c := range map[string]struct {
		opts     []dataset.Option
		folds    int
		trainsOn func(scored, other int) bool
	}{
		"rows":   {nil, rowCount, func(scored, other int) bool { return other != scored }},
		"groups": {[]dataset.Option{dataset.SplitBy(groups)}, keyCount, func(scored, other int) bool { return keys[other] != keys[scored] }},
		"time":   {[]dataset.Option{dataset.Times(keys)}, keyCount - 1, func(scored, other int) bool { return keys[other] < keys[scored] }},
	} {
		var squaredErrors []float64
		for scored := range rowCount {
			weights := make([]float64, rowCount)
			for other := range weights {
				if c.trainsOn(scored, other) {
					weights[other] = 1
				}
			}
			if slices.Max(weights) > 0 {
				intercept, slope := stat.LinearRegression(x, y, weights, false)
				residual := y[scored] - intercept - slope*x[scored]
				squaredErrors = append(squaredErrors, residual*residual)
			}
		}
		data := mustDense(t, x, y, c.opts...)
		linear := mustFit(t, data, linearOptions{Validation: withFolds(c.folds)})
		formula, err := train.Formula(t.Context(), data, train.FormulaOptions{Formula: "a+b*x1", Parameters: []train.Parameter{{Name: "a"}, {Name: "b"}}, Validation: withFolds(c.folds)})
		if err != nil {
			t.Fatal(err)
		}
		for _, fit := range []*train.Result{linear, formula} {
			got, expected := fit.CrossValidation(), math.Sqrt(stat.Mean(squaredErrors, nil))
			if fit.Rows != rowCount || got.Rows != len(squaredErrors) || math.Abs(got.RMSE/expected-1) > 1e-7 {
				t.Errorf("%s: fitted %d rows, and got RMSE %v on %d, expected %v on %d", name, fit.Rows, got.RMSE, got.Rows, expected, len(squaredErrors))
			}
		}
	}
}

func TestWarmFoldsMatchColdOnes(t *testing.T) {
	for _, loss := range []train.Loss{train.Logistic, train.Softmax, train.Tweedie, train.NegativeBinomial, train.Huber, train.Quantile} {
		table := generateFor(1, 1500, 3, loss, 1)
		table.weigh(1)
		data := dataOf[float64](t, table)
		plain := mustFit(t, data, linearOptions{Loss: loss})
		warm := mustFit(t, data, linearOptions{Loss: loss, Validation: withFolds(3)})
		cold := mustFit(t, data, linearOptions{Loss: loss, Validation: train.Validation[float64]{Folds: 3, Patience: 1}}) // which rules out a warm start
		got, expected := warm.CrossValidation().Loss, cold.CrossValidation().Loss
		if warm.Loss != plain.Loss || got <= plain.Loss || math.Abs(got/expected-1) > 1e-5 {
			t.Errorf("%s: the losses are %v on all rows (%v alone) and %v out of fold (%v from cold starts)", loss, warm.Loss, plain.Loss, got, expected)
		}
	}
}

func hasFinding(t *testing.T, fit *train.Result, cause dynamics.Cause) bool {
	t.Helper()
	findings, err := fit.Findings()
	if err != nil {
		t.Fatal(err)
	}
	return slices.ContainsFunc(findings, func(f dynamics.Finding) bool { return f.Cause == cause })
}

func TestAModelOfNoiseIsNoBetterThanItsBaseline(t *testing.T) {
	const rowCount, columns, trials = 300, 8, 20
	for _, validation := range []train.Validation[float64]{{}, {Fraction: 0.3}, {Folds: 3}} {
		flagged := map[float64]int{}
		for seed := range uint64(trials) {
			for _, slope := range []float64{0, 1} {
				random, x, y := rand.New(rand.NewPCG(seed, 1)), make([]float64, rowCount*columns), make([]float64, rowCount)
				for i := range x {
					x[i] = random.NormFloat64()
				}
				for r := range y {
					y[r] = slope*x[r*columns] + random.NormFloat64()
				}
				if hasFinding(t, mustFit(t, mustDense(t, x, y), linearOptions{Validation: validation}), dynamics.NoBetterThanBaseline) {
					flagged[slope]++
				}
			}
		}
		if flagged[0] < trials-3 || flagged[1] > 0 {
			t.Errorf("%+v: of %d fits, %d of noise and %d of a signal got the finding", validation, trials, flagged[0], flagged[1])
		}
	}
}

func TestAFoldThatDoesNotConvergeFailsTheFit(t *testing.T) {
	x, y := []float64{1, 2, 3, 4, 5, 6}, []float64{0, 0, 1, 0, 1, 1} // which separates without row 2 or 3
	fit, err := train.Linear(t.Context(), mustDense(t, x, y), linearOptions{L2: train.Strength(0), Validation: withFolds(len(y))})
	if !errors.Is(err, descent.ErrNotConverged) || fit.Status != descent.Unbounded || fit.CrossValidation() != nil {
		t.Errorf("got %+v and the error %v", fit, err)
	}
}

func TestInvalidSplitsAreOptionErrors(t *testing.T) {
	x, keys, groups := []float64{1, 2, 3, 4, 5, 7}, []float64{1, 1, 2, 2, 3, 3}, []int{1, 1, 2, 2, 3, 3}
	for i, c := range []struct {
		opts       []dataset.Option
		validation train.Validation[float64]
	}{
		{nil, withFolds(1)}, {nil, withFolds(-2)}, {nil, withFolds(7)},
		{nil, train.Validation[float64]{Folds: 2, Fraction: 0.2}}, {nil, train.Validation[float64]{Threshold: 0.3}},
		{[]dataset.Option{dataset.SplitBy(groups)}, withFolds(4)}, {[]dataset.Option{dataset.Times(keys)}, withFolds(3)},
		{[]dataset.Option{dataset.SplitBy(groups), dataset.Times(keys)}, withFolds(2)},
	} {
		if _, err := train.Linear(t.Context(), mustDense(t, x, x, c.opts...), linearOptions{Validation: c.validation}); !errors.Is(err, descent.ErrOption) {
			t.Errorf("case %d: got the error %v", i, err)
		}
	}
}

func TestOnlyAFoldMayHaveOneGroup(t *testing.T) {
	table, groups := generate(1, 60, 2, train.Squared, 1), make([]int, 60)
	opts := linearOptions{L2: train.CrossValidated()}
	if _, err := train.Linear(t.Context(), mustDense(t, table.x, table.y, dataset.SplitBy(groups)), opts); err == nil {
		t.Error("a penalty was chosen by groups, of which there is one")
	}
	groups, opts.Validation = slices.Repeat([]int{0, 1}, 30), withFolds(2)
	if scores := mustFit(t, mustDense(t, table.x, table.y, dataset.SplitBy(groups)), opts).CrossValidation(); scores.Rows != len(groups) {
		t.Errorf("got %+v", scores)
	}
}

func TestThePositiveClassNegatesTheCoefficients(t *testing.T) {
	table := generate(1, 300, 2, train.Logistic, 1)
	data := dataOf[float64](t, table)
	swapped, err := data.WithPositive("0")
	if err != nil {
		t.Fatal(err)
	}
	opts := linearOptions{Validation: train.Validation[float64]{Data: data}}
	usual, fit := mustFit(t, data, opts), mustFit(t, swapped, opts)
	if !slices.Equal(fit.Model.Classes(), []string{"1", "0"}) || math.Abs(fit.ValidationLoss/usual.Loss-1) > 1e-9 {
		t.Errorf("got the classes %q and the validation loss %v, expected %v", fit.Model.Classes(), fit.ValidationLoss, usual.Loss)
	}
	for j, p := range fit.Model.Parameters() {
		if expected := -usual.Model.Parameters()[j].Value; math.Abs(p.Value/expected-1) > 1e-7 {
			t.Errorf("%s is %v, expected %v", p.Name, p.Value, expected)
		}
	}
}

func TestAFitContinuesFromInit(t *testing.T) {
	data := dataOf[float64](t, generate(1, 300, 4, train.Softmax, 0.5))
	descend := func(epochs int, opts linearOptions) *train.Result {
		opts.L2, opts.Recipe = train.Strength(0.01), recipe.Recipe{Method: recipe.GD, Rate: 0.1, Batch: recipe.FullBatch, Epochs: epochs}
		return mustFit(t, data, opts)
	}
	whole, continued := descend(10, linearOptions{}), descend(4, linearOptions{Init: descend(6, linearOptions{}).Model})
	if math.Abs(continued.Loss/whole.Loss-1) > 1e-10 {
		t.Errorf("6 steps and 4 more reach %v, and 10 steps %v", continued.Loss, whole.Loss)
	}
	if _, err := train.Linear(t.Context(), dataOf[float64](t, generate(1, 50, 4, train.Squared, 0.5)), linearOptions{Loss: train.Squared, Init: whole.Model}); !errors.Is(err, descent.ErrOption) {
		t.Errorf("a regression started from a classifier with the error %v", err)
	}
}
