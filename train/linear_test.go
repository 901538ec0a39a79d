package train_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/descent/descent"
	"github.com/descent/descent/dataset"
	"github.com/descent/descent/recipe"
	"github.com/descent/descent/train"
)

var losses = []train.Loss{
	train.Squared, train.Logistic, train.Softmax, train.Poisson, train.Huber, train.Quantile, train.SquaredHinge,
	train.Gamma, train.Tweedie, train.NegativeBinomial, train.Binomial,
}

func generateFor(seed uint64, rows, columns int, loss train.Loss, density float64) *table {
	t := generate(seed, rows, columns, loss, density)
	switch loss {
	case train.Huber:
		t.opts.HuberDelta = 0.8
	case train.Quantile:
		t.opts.Quantile = 0.3
	}
	return t
}

func toleranceFor(loss train.Loss, usual float64) float64 {
	if loss == train.Quantile {
		return max(usual, 2e-7)
	}
	return usual
}

func TestEveryLossAndPenaltyReachesItsOptimum(t *testing.T) {
	for _, loss := range losses {
		for variant := range uint64(32) {
			on := func(bit int) bool { return variant>>bit&1 == 1 }
			density := map[bool]float64{false: 1, true: 0.4}[variant%3 == 0]
			table := generateFor(variant, 300+int(variant), 1+int(variant%7), loss, density)
			if on(0) {
				table.opts.L1 = train.Strength(0.01)
			}
			if on(1) {
				table.opts.L2 = train.Strength(0.03)
			}
			if on(2) {
				table.weigh(variant)
			}
			table.opts.NoIntercept, table.opts.RawPenalty = on(3), on(4)
			t.Run(fmt.Sprint(loss, " ", variant), func(t *testing.T) { table.checkOptimal(t, table.fit(t), toleranceFor(loss, 1e-13)) })
		}
	}
}

// These sizes take the routes through a sample, and through a partial Hessian.
func TestLargeAndWideDataReachTheirOptimum(t *testing.T) {
	for _, shape := range []struct {
		name          string
		rows, columns int
		density       float64
	}{{"tall", 64_000, 4, 1}, {"wide and sparse", 250, 2600, 0.02}, {"wide", 150, 2600, 1}} {
		for i, loss := range losses {
			t.Run(shape.name+" "+string(loss), func(t *testing.T) {
				t.Parallel()
				table := generateFor(uint64(i), shape.rows, shape.columns, loss, shape.density)
				wide := shape.columns > shape.rows
				if wide {
					if table.opts.L2 = train.Strength(0.01); i%2 == 1 || !table.sparse {
						table.opts.L1 = train.Strength(0.05 * shape.density)
					}
				}
				tolerance := toleranceFor(loss, 1e-8)
				fit := table.fit(t)
				table.checkOptimal(t, fit, tolerance)
				o := table.opts
				narrow := mustFit(t, dataOf[float32](t, table), train.LinearOptions[float32]{Loss: loss, Quantile: o.Quantile, HuberDelta: o.HuberDelta, L1: o.L1, L2: o.L2})
				if gap := math.Abs(narrow.Loss/fit.Loss - 1); gap > 10*tolerance {
					t.Errorf("float32 data ends %.2g away from float64", gap)
				}
			})
		}
	}
}

func TestAWideRidgeIsSolvedInTheSpanOfItsRows(t *testing.T) {
	for i, loss := range losses {
		t.Run(string(loss), func(t *testing.T) {
			t.Parallel()
			table := generateFor(uint64(i), 60, 400, loss, 1)
			copy(table.x[400:800], table.x) // a repeated row adds nothing to the span
			if table.opts.L2, table.opts.NoIntercept, table.opts.RawPenalty = train.Strength(0.1), i%3 == 1, i%3 == 2; loss != train.Softmax {
				table.weigh(1)
			}
			fit := table.fit(t)
			table.checkOptimal(t, fit, toleranceFor(loss, 1e-8))
			if fit.Steps > 2 {
				t.Errorf("the main run took %d steps", fit.Steps)
			}
		})
	}
}

func TestALassoOfCollinearFeaturesConverges(t *testing.T) {
	for i, loss := range []train.Loss{train.Squared, train.Poisson, train.SquaredHinge} {
		table := generateFor(uint64(i), 12, 300, loss, 1)
		for row := range slices.Chunk(table.x, table.columns) {
			for j := 3; j < len(row); j++ {
				row[j] = row[0]*math.Sin(float64(j)) + row[1]*math.Cos(float64(j*j)) + row[2]*float64(j%3)/10
			}
		}
		table.opts.L1, table.opts.L2, table.opts.NoIntercept = train.Strength(0.01), train.Strength(0.01*float64(i)), i == 1
		table.checkOptimal(t, table.fit(t), 1e-8)
	}
}

func TestATargetsOffsetDoesNotLoosenAFloat32Fit(t *testing.T) {
	table := generate(1, 64_000, 3, train.Squared, 1)
	best := table.fit(t).Loss
	for r := range table.y {
		table.y[r] += 1e7
	}
	if fit := mustFit(t, dataOf[float32](t, table), train.LinearOptions[float32]{}); math.Abs(fit.Loss/best-1) > 1e-7 {
		t.Errorf("loss %v, where the optimum is %v", fit.Loss, best)
	}
}

func TestManyClassesReachTheSameOptimumByEitherMethod(t *testing.T) {
	table := generate(1, 3000, 6, train.Squared, 1)
	for r, y := range table.y {
		table.y[r] = math.Round(min(max(4*y, 8), 32))
	}
	data := dataOf[float64](t, table)
	for _, loss := range []train.Loss{train.Softmax, train.SquaredHinge} {
		opts := train.LinearOptions[float64]{Loss: loss, L2: train.Strength(1e-3)}
		automatic := mustFit(t, data, opts)
		opts.Recipe = recipe.Recipe{Method: recipe.LBFGS, Rules: []descent.Option{descent.TolGrad(1e-7)}}
		if plain := mustFit(t, data, opts); len(automatic.Model.Classes()) != 25 || math.Abs(automatic.Loss/plain.Loss-1) > 1e-8 {
			t.Errorf("%s: loss %v against %v, with %d classes", loss, automatic.Loss, plain.Loss, len(automatic.Model.Classes()))
		}
	}
}

func TestStochasticDescentApproachesTheOptimum(t *testing.T) {
	for i, loss := range losses {
		for _, density := range []float64{1, 0.05} {
			t.Run(fmt.Sprint(loss, " ", density), func(t *testing.T) {
				t.Parallel()
				table := generateFor(uint64(i), 2000, int(5/density), loss, density)
				table.weigh(1)
				if table.opts.L2 = train.Strength(3e-3); i%2 == 0 {
					table.opts.L1 = train.Strength(1e-3)
				}
				best := table.fit(t)
				table.opts.Recipe = recipe.Recipe{Batch: 1, Epochs: 60}
				fit := table.fit(t)
				at, tolerance := table.objective(table.coefficients(fit), table.spreads(), fit.L1, fit.L2), 3e-3
				if loss == train.Quantile {
					tolerance = 2e-2 // its slopes do not shrink near the optimum
				}
				if fit.Status != descent.Completed || math.Abs(at/fit.Loss-1) > 1e-10 || at > best.Loss*(1+tolerance) {
					t.Errorf("%s at %v (reported as %v), where the optimum is %v", fit.Status, at, fit.Loss, best.Loss)
				}
			})
		}
	}
}

func TestASortedFileTrainsLikeAShuffledOne(t *testing.T) {
	shuffled := generate(1, 30_000, 60, train.Logistic, 0.1)
	sorted := *shuffled
	sorted.x, sorted.y = nil, nil
	for _, class := range []float64{0, 1} {
		for r, y := range shuffled.y {
			if y == class {
				sorted.x, sorted.y = append(sorted.x, shuffled.x[r*60:][:60]...), append(sorted.y, y)
			}
		}
	}
	best := shuffled.fit(t).Loss
	for _, r := range []recipe.Recipe{{Epochs: 1}, {Epochs: 2, Batch: 32}} {
		sorted.opts.Recipe = r
		if got := sorted.fit(t).Loss; got > 1.01*best {
			t.Errorf("%+v: loss %v, where the optimum is %v", r, got, best)
		}
	}
}

func encode(t *testing.T, fit *train.Result) []byte {
	t.Helper()
	var file bytes.Buffer
	if err := fit.Model.Encode(&file); err != nil {
		t.Error(err)
	}
	return file.Bytes()
}

func TestFitsAreBitwiseEqualAtAnyThreadCountAndConcurrently(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(5))
	for name, c := range map[string]struct {
		table  *table
		recipe recipe.Recipe
	}{
		"sampled": {generate(1, 70_000, 8, train.Softmax, 1), recipe.Recipe{}},
		"batches": {generate(2, 20_000, 30, train.Logistic, 1), recipe.Recipe{Batch: 4096, Epochs: 3}},
		"sparse":  {generate(3, 1500, 3000, train.Logistic, 0.05), recipe.Recipe{}},
		"sweeps":  {generate(4, 20_000, 50, train.Poisson, 0.1), recipe.Recipe{Epochs: 2}},
	} {
		data, files := dataOf[float32](t, c.table), make([][]byte, 3)
		var fits sync.WaitGroup
		for i, threads := range []int{1, 2, 5} {
			opts := train.LinearOptions[float32]{Loss: c.table.opts.Loss, StdErrors: true, Recipe: c.recipe}
			opts.Recipe.Threads = threads
			fits.Go(func() {
				if fit, err := train.Linear(t.Context(), data, opts); err != nil {
					t.Error(name, err)
				} else {
					files[i] = encode(t, fit)
				}
			})
		}
		if fits.Wait(); !bytes.Equal(files[0], files[1]) || !bytes.Equal(files[0], files[2]) {
			t.Errorf("%s: the models differ", name)
		}
	}
}

func TestCompleteAndPartialSeparationAreDetected(t *testing.T) {
	// Rows on the boundary have both classes, so that the loss stays well above zero.
	quasi := func(rows int) *table {
		t := generate(1, rows, 3, train.Logistic, 1)
		for r := range rows {
			if t.x[3*r+1] = -t.x[3*r]; r%(rows/4) == 7 {
				t.x[3*r+1], t.y[r] = t.x[3*r+1]+1, 1
			}
		}
		return t
	}
	complete := generate(2, 200, 3, train.Logistic, 1)
	counts := generate(3, 200, 2, train.Poisson, 1)
	for r := range 200 {
		complete.y[r] = max(0, math.Copysign(1, complete.x[3*r]+complete.x[3*r+1]-0.1))
		if counts.x[2*r] = 3; r < 5 {
			counts.x[2*r], counts.y[r] = 4, 0
		}
	}
	for name, table := range map[string]*table{"complete": complete, "partial": quasi(200), "partial and rare": quasi(80_000), "zero counts": counts} {
		fit := table.fit(t)
		if fit.L2 != 1/float64(table.rows) || len(fit.Notes) != 1 {
			t.Errorf("%s: l2 = %v, with the notes %q", name, fit.L2, fit.Notes)
		}
		var separating []string
		for _, p := range fit.Model.Parameters() {
			if p.Separating && p.Name != "intercept" {
				separating = append(separating, p.Name)
			}
		}
		if expected := map[string][]string{"partial": {"x1", "x2"}, "partial and rare": {"x1", "x2"}, "zero counts": {"x1"}}[name]; !slices.Equal(separating, expected) {
			t.Errorf("%s: %v are marked as separating, expected %v", name, separating, expected)
		}
		if separating == nil {
			table.checkOptimal(t, fit, 1e-9)
		}
		table.opts.L2 = train.Strength(0)
		fit, err := train.Linear(t.Context(), dataOf[float64](t, table), table.opts)
		if !errors.Is(err, descent.ErrNotConverged) || fit.Status != descent.Unbounded || fit.Model != nil {
			t.Errorf("%s: without a penalty, got %v", name, err)
		}
	}
}

func TestAnOutlierIsNotSeparation(t *testing.T) {
	table := generate(1, 500, 2, train.Logistic, 1)
	before := table.coefficients(table.fit(t))[0]
	table.x[0], table.y[0] = math.Copysign(1e4, before[1]), 1
	fit := table.fit(t)
	if after := table.coefficients(fit)[0]; fit.L2 != 0 || math.Abs(after[1]/before[1]-1) > 0.1 {
		t.Errorf("l2 = %v, and the coefficient went from %v to %v", fit.L2, before[1], after[1])
	}
}

func TestCrossValidationFindsAUsefulPenalty(t *testing.T) {
	all := generate(1, 3060, 50, train.Squared, 1)
	few, rest := *all, *all
	few.rows, few.x, few.y = 60, all.x[:60*50], all.y[:60]
	rest.rows, rest.x, rest.y = 3000, all.x[60*50:], all.y[60:]
	testLoss := func(l1, l2 train.Penalty) float64 {
		few.opts.L1, few.opts.L2 = l1, l2
		return rest.objective(few.coefficients(few.fit(t)), rest.spreads(), 0, 0)
	}
	best := math.Inf(1)
	for strength := 1e-3; strength < 100; strength *= 2 {
		best = min(best, testLoss(train.Penalty{}, train.Strength(strength)))
	}
	ridge, lasso, plain := testLoss(train.Penalty{}, train.CrossValidated()), testLoss(train.CrossValidated(), train.Penalty{}), testLoss(train.Penalty{}, train.Penalty{})
	if ridge > 1.15*best || lasso > 1.4*best || plain < 2*best {
		t.Errorf("test losses: ridge %v, lasso %v, none %v; the best ridge has %v", ridge, lasso, plain, best)
	}
}

// Copies of a column leave the span of the rows as it was, and dilute the penalty.
func TestCrossValidationIsInvariantToDuplicatedColumns(t *testing.T) {
	const copies = 50
	for _, loss := range []train.Loss{train.Squared, train.Logistic} {
		narrow := generate(1, 100, 10, loss, 1)
		narrow.opts.L2 = train.CrossValidated()
		wide := *narrow
		wide.columns, wide.x = copies*narrow.columns, nil
		for row := range slices.Chunk(narrow.x, narrow.columns) {
			wide.x = append(wide.x, slices.Repeat(row, copies)...)
		}
		const gridStep = 2.3
		if expected, got := copies*narrow.fit(t).L2, wide.fit(t).L2; got > gridStep*expected || got < expected/gridStep {
			t.Errorf("%s: chose %v, expected about %v", loss, got, expected)
		}
	}
}

// The spread of estimates over many draws is what a standard error claims to be.
func TestStandardErrorsMatchTheStandardDeviationOfRefits(t *testing.T) {
	const draws, rows = 120, 400
	for _, loss := range []train.Loss{train.Squared, train.Logistic, train.Softmax, train.Huber, train.Quantile, train.SquaredHinge} {
		all := generateFor(1, draws*rows, 2, loss, 1)
		all.opts.StdErrors = true
		var sum, squares, claimed float64
		for i := range draws {
			one := *all
			one.rows, one.x, one.y = rows, all.x[i*rows*2:][:rows*2], all.y[i*rows:][:rows]
			last := slices.Clone(one.fit(t).Model.Parameters())
			p := last[len(last)-1]
			sum, squares, claimed = sum+p.Value/draws, squares+p.Value*p.Value/draws, claimed+p.StdError/draws
		}
		if ratio := claimed / math.Sqrt(squares-sum*sum); !(ratio > 0.8 && ratio < 1.35) {
			t.Errorf("%s: the standard error is %.2f times the spread", loss, ratio)
		}
	}
}

func TestValidationDataIsScoredInTheTrainingDataUnits(t *testing.T) {
	all := generate(1, 400, 3, train.Logistic, 1)
	for r := range all.y {
		all.x[3*r], all.y[r] = all.x[3*r]+1e6, 2*all.y[r]-1
	}
	first, second := *all, *all
	first.rows, first.x, first.y = 300, all.x[:900], all.y[:300]
	second.rows, second.x, second.y = 100, all.x[900:], slices.Clone(all.y[300:])
	first.opts.Validation.Data = dataOf[float64](t, &second)
	fit := first.fit(t)
	for r := range second.y {
		second.y[r] = max(second.y[r], 0)
	}
	if expected := second.objective(first.coefficients(fit), second.spreads(), 0, 0); math.Abs(fit.ValidationLoss/expected-1) > 1e-6 {
		t.Errorf("the validation loss is %v, expected %v", fit.ValidationLoss, expected)
	}
}

func TestBadInputIsAnError(t *testing.T) {
	x, y := []float64{1, 2, 3, 4}, []float64{1, 2, 2, 5}
	for expected, build := range map[string]func() (*dataset.Data[float64], error){
		"do not make": func() (*dataset.Data[float64], error) { return dataset.Dense(x, 2, y) },
		"no rows":     func() (*dataset.Data[float64], error) { return dataset.Dense[float64](nil, 2, nil) },
		"y[1] is NaN": func() (*dataset.Data[float64], error) { return dataset.Dense(x, 1, []float64{0, math.NaN(), 0, 0}) },
		`"x1"`:        func() (*dataset.Data[float64], error) { return dataset.Dense([]float64{1, math.NaN(), 3, 4}, 1, y) },
		"0 or more": func() (*dataset.Data[float64], error) {
			return dataset.Dense(x, 1, y, dataset.Weights([]float64{1, -1, 1, 1}))
		},
		"3 offsets": func() (*dataset.Data[float64], error) { return dataset.Dense(x, 1, y, dataset.Offsets(x[:3])) },
		"y[1] is 2": func() (*dataset.Data[float64], error) { return dataset.Dense(x, 1, y, dataset.Classes("a", "b")) },
		"one class": func() (*dataset.Data[float64], error) { return dataset.Dense(x, 1, []float64{1, 1, 1, 1}) },
		"outside": func() (*dataset.Data[float64], error) {
			return dataset.Sparse(dataset.CSR[float64]{Columns: 2, RowStart: []int32{0, 1}, Indices: []int32{2}}, y[:1])
		},
	} {
		data, err := build()
		if err == nil {
			_, err = train.Linear(t.Context(), data, train.LinearOptions[float64]{})
		}
		if err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("got %v, expected an error with %q", err, expected)
		}
	}
}

func TestACancelledFitEndsInterrupted(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for _, loss := range losses {
		table := generateFor(1, 100, 2, loss, 1)
		fit, err := train.Linear(ctx, dataOf[float64](t, table), table.opts)
		if !errors.Is(err, context.Canceled) || fit.Status != descent.Interrupted {
			t.Errorf("%s: got %v", loss, err)
		}
	}
}
