package train_test

import (
	"bytes"
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/descent/descent"
	"github.com/descent/descent/dataset"
	"github.com/descent/descent/internal/fitted"
	"github.com/descent/descent/model"
	"github.com/descent/descent/recipe"
	"github.com/descent/descent/train"
)

// generateNormalTable draws standard normal features, and a target from them.
func generateNormalTable(rows, columns int, target func(x []float64, random *rand.Rand) float64) *table {
	random, t := rand.New(rand.NewPCG(uint64(rows), 8)), &table{rows: rows, columns: columns}
	for r := range rows {
		for range columns {
			t.x = append(t.x, random.NormFloat64())
		}
		t.y = append(t.y, target(t.x[r*columns:], random))
	}
	return t
}

// stepAndProduct has no linear component in x[0] or x[1].
func stepAndProduct(x []float64) float64 { return x[0]*x[1] + math.Copysign(1, x[2]-0.3) }

func noisyStepAndProduct(x []float64, random *rand.Rand) float64 {
	return stepAndProduct(x) + 0.2*random.NormFloat64()
}

func fitAuto(tb testing.TB, t *table, opts networkOptions) *train.Result {
	tb.Helper()
	opts.Auto = true
	fit, err := train.Network(tb.Context(), dataOf[float64](tb, t), opts)
	if err != nil {
		tb.Fatal(err)
	}
	return fit
}

func isLinear(m *model.Model) bool {
	_, ok := fitted.FromHandle(m).Body().(*fitted.Linear)
	return ok
}

func TestAutoLearnsANonlinearTargetAtAnyThreadCountAndAcrossInterrupts(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(3))
	data := generateNormalTable(300, 3, noisyStepAndProduct)
	fit := fitAuto(t, data, networkOptions{Recipe: recipe.Recipe{Threads: 1}})
	loaded, err := fitted.Decode(encode(t, fit))
	if err != nil || fit.Rows != 300 || fit.CrossValidation().Loss != fit.ValidationLoss {
		t.Fatalf("got %+v, error %v", fit, err)
	}
	test, squares := generateNormalTable(500, 3, noisyStepAndProduct), 0.0
	for r := range test.rows {
		x := test.x[3*r:][:3]
		squares += math.Pow(predictAt(t, fitted.NewHandle[model.Model](loaded), x...).Value-stepAndProduct(x), 2) / 500
	}
	if squares > 0.2 { // a linear model has 1.35
		t.Errorf("the mean squared error against the true function is %v", squares)
	}

	saving := recipe.Recipe{Threads: 3, Checkpoint: filepath.Join(t.TempDir(), "checkpoint"), Resume: true}
	for _, steps := range []int{50, fit.Steps * 2 / 3} {
		ctx, cancel := context.WithCancel(t.Context())
		interrupting := saving
		interrupting.Watch = func(p recipe.Progress) {
			if p.Step == steps {
				cancel()
			}
		}
		result, err := train.Network(ctx, dataOf[float64](t, data), networkOptions{Auto: true, Recipe: interrupting})
		cancel()
		if !errors.Is(err, context.Canceled) || result.Status != descent.Interrupted {
			t.Fatalf("an interrupt at step %d gave the error %v", steps, err)
		}
	}
	remainingSteps := 0
	saving.Watch = func(p recipe.Progress) { remainingSteps = p.Step }
	if resumed := fitAuto(t, data, networkOptions{Recipe: saving}); !bytes.Equal(encode(t, resumed), encode(t, fit)) || remainingSteps > fit.Steps/2 {
		t.Errorf("the resumed search differs, or repeats steps: it took %d of %d", remainingSteps, fit.Steps)
	}
}

func TestAutoChoosesTheLinearModelForALinearTargetOrFewRows(t *testing.T) {
	for _, rows := range []int{12, 200} {
		data := generateNormalTable(rows, 3, func(x []float64, random *rand.Rand) float64 { return 2*x[0] - x[2] + 0.01*random.NormFloat64() })
		linear, err := train.Linear(t.Context(), dataOf[float64](t, data), train.LinearOptions[float64]{})
		if fit := fitAuto(t, data, networkOptions{}); err != nil || !isLinear(fit.Model) || math.Abs(fit.Loss/linear.Loss-1) > 1e-9 {
			t.Errorf("%d rows: the loss is %v, expected the linear model's %v; error %v", rows, fit.Loss, linear.Loss, err)
		}
	}
}

func TestAutoPredictsCalibratedProbabilities(t *testing.T) {
	probability := func(x []float64) float64 { return 1 / (1 + math.Exp(1-2*math.Abs(x[0]))) }
	draw := func(x []float64, random *rand.Rand) float64 { return math.Floor(probability(x) + random.Float64()) }
	m := fitAuto(t, generateNormalTable(1500, 2, draw), networkOptions{}).Model
	var predicted, expected, counts [3]float64
	for r, test := 0, generateNormalTable(2000, 2, draw); r < test.rows; r++ {
		x := test.x[2*r:][:2]
		p := predictAt(t, m, x...).Probabilities[1]
		bin := int(min(max(p-0.25, 0)/0.25, 2))
		predicted[bin], expected[bin], counts[bin] = predicted[bin]+p, expected[bin]+probability(x), counts[bin]+1
	}
	for bin, count := range counts {
		if !(math.Abs(predicted[bin]-expected[bin])/count < 0.05) {
			t.Errorf("bin %d predicts %v, where the probability is %v", bin, predicted[bin]/count, expected[bin]/count)
		}
	}
}

func TestAutoReturnsAModelAtTheTimeLimit(t *testing.T) {
	expired := recipe.Recipe{MaxTime: time.Second, Started: time.Now().Add(-time.Minute)}
	fit, err := train.Network(t.Context(), dataOf[float64](t, generateNormalTable(300, 3, noisyStepAndProduct)), networkOptions{Auto: true, Recipe: expired})
	if !errors.Is(err, descent.ErrNotConverged) || fit.Status != descent.OutOfTime || !isLinear(fit.Model) {
		t.Errorf("got %+v, error %v", fit, err)
	}
}

func TestAutoRefusesTheSettingsOfOneNetwork(t *testing.T) {
	data := dataOf[float64](t, curve(100, noisySquare))
	for _, opts := range []networkOptions{{Hidden: []int{4}}, {Dropout: 0.1}, {L2: 1}, {Recipe: recipe.Recipe{Epochs: 3}}, {Recipe: recipe.Recipe{Method: recipe.Adam}}} {
		opts.Auto = true
		if _, err := train.Network(t.Context(), data, opts); !errors.Is(err, descent.ErrOption) {
			t.Errorf("%+v gave the error %v", opts, err)
		}
	}
}

func TestANetworksPredictedTotalMatchesTheActualOne(t *testing.T) {
	const rows = 400
	positive := func(x []float64, random *rand.Rand) float64 { return math.Exp(x[0]*x[0]/4) * random.ExpFloat64() }
	count := func(x []float64, random *rand.Rand) float64 { return math.Floor(positive(x, random)) }
	class := func(classes float64) func([]float64, *rand.Rand) float64 {
		return func(x []float64, random *rand.Rand) float64 { return min(count(x, random), classes-1) }
	}
	weights := make([]float64, rows)
	for r := range weights {
		weights[r] = float64(r % 3)
	}
	for name, target := range map[train.Loss]func([]float64, *rand.Rand) float64{
		train.Squared: positive, train.Gamma: positive, train.Poisson: count, train.Tweedie: count, train.NegativeBinomial: count,
		train.Logistic: class(2), train.Softmax: class(3),
	} {
		table := generateNormalTable(rows, 2, target)
		data, err := dataset.Dense(table.x, 2, table.y, dataset.Weights(weights))
		if err != nil {
			t.Fatal(err)
		}
		fit, err := train.Network(t.Context(), data, networkOptions{Hidden: []int{8}, Loss: name, Recipe: recipe.Recipe{Epochs: 3}})
		if err != nil {
			t.Fatal(name, err)
		}
		var predicted, actual float64
		for r, y := range table.y {
			prediction := predictAt(t, fit.Model, table.x[2*r:][:2]...)
			mean := prediction.Value
			if len(prediction.Probabilities) > 0 {
				mean = 0
				for class, p := range prediction.Probabilities {
					mean += float64(class) * p
				}
			}
			predicted, actual = predicted+weights[r]*mean, actual+weights[r]*y
		}
		training, heldOut, err := fit.Scores()
		if err != nil || math.Abs(predicted/actual-1) > 1e-4 || math.Abs(fit.Loss/training.Loss-1) > 1e-5 || math.Abs(fit.ValidationLoss/heldOut.Loss-1) > 1e-5 {
			t.Errorf("%s: the total is %v, expected %v; the losses are %v and %v, expected %v and %v; error %v",
				name, predicted, actual, fit.Loss, fit.ValidationLoss, training.Loss, heldOut.Loss, err)
		}
	}
}

func TestRefitTrainsOnAllRows(t *testing.T) {
	fit := fitNetwork(t, curve(300, noisySquare), networkOptions{Refit: true})
	if fit.Rows != 300 || !math.IsNaN(fit.ValidationLoss) || fit.Loss > 0.06 {
		t.Errorf("got %+v", fit)
	}
}

func BenchmarkEnsemblePredictsOneRow(b *testing.B) {
	for name, rows := range map[string]int{"small": 1000, "large": 20_000} {
		data := generateNormalTable(rows, 30, noisyStepAndProduct)
		m := fitAuto(b, data, networkOptions{}).Model
		b.Run(name, func(b *testing.B) {
			for r := 0; b.Loop(); r = (r + 1) % rows {
				_, _ = m.Predict(data.x[30*r:][:30])
			}
		})
	}
}
