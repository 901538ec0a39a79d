package train_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/descent/descent"
	"github.com/descent/descent/dataset"
	"github.com/descent/descent/internal/machine"
	"github.com/descent/descent/model"
	"github.com/descent/descent/recipe"
	"github.com/descent/descent/train"
)

type networkOptions = train.NetworkOptions[float64]

func fitNetwork(tb testing.TB, t *table, opts networkOptions) *train.Result {
	tb.Helper()
	if opts.Hidden == nil {
		opts.Hidden = []int{16, 16}
	}
	fit, err := train.Network(tb.Context(), dataOf[float64](tb, t), opts)
	if err != nil {
		tb.Fatal(err)
	}
	return fit
}

// curve draws x from a standard normal, and y from it.
func curve(rows int, y func(x float64, random *rand.Rand) float64) *table {
	random := rand.New(rand.NewPCG(3, 4))
	t := &table{rows: rows, columns: 1}
	for range rows {
		x := random.NormFloat64()
		t.x, t.y = append(t.x, x), append(t.y, y(x, random))
	}
	return t
}

func noisySquare(x float64, random *rand.Rand) float64 { return x*x + 0.3*random.NormFloat64() }

func predictAt(tb testing.TB, m *model.Model, values ...float64) model.Prediction {
	tb.Helper()
	prediction, err := m.Predict(values)
	if err != nil {
		tb.Fatal(err)
	}
	return prediction
}

func checkCurve(t *testing.T, got, expected func(x float64) float64, tolerance float64) {
	t.Helper()
	for x := -1.25; x <= 1.25; x += 0.25 {
		if !(math.Abs(got(x)-expected(x)) <= tolerance) {
			t.Errorf("at %v it predicts %.3f, expected %.3f", x, got(x), expected(x))
		}
	}
}

func TestNetworksFindTheStatisticThatTheirLossNames(t *testing.T) {
	skewed := func(x float64, random *rand.Rand) float64 { return x*x + random.ExpFloat64() }
	probability := func(x float64) float64 { return 0.5 + 0.4*math.Cos(2*x) }
	bernoulli := func(x float64, random *rand.Rand) float64 { return math.Floor(probability(x) + random.Float64()) }
	three := func(x float64, random *rand.Rand) float64 {
		if bernoulli(x, random) == 1 {
			return 1
		}
		return float64(2 * random.IntN(2))
	}
	for name, c := range map[string]struct {
		opts     networkOptions
		draw     func(float64, *rand.Rand) float64
		expected func(float64) float64
	}{
		"mean":     {networkOptions{}, skewed, func(x float64) float64 { return x*x + 1 }},
		"quantile": {networkOptions{Quantile: 0.25}, skewed, func(x float64) float64 { return x*x - math.Log(0.75) }},
		"poisson":  {networkOptions{Loss: train.Poisson}, skewed, func(x float64) float64 { return x*x + 1 }},
		"huber": {networkOptions{Loss: train.Huber}, func(x float64, random *rand.Rand) float64 {
			return noisySquare(x, random) + 1e6*math.Floor(0.02+random.Float64())
		}, func(x float64) float64 { return x * x }},
		"logistic":      {networkOptions{}, bernoulli, probability},
		"hinge":         {networkOptions{Loss: train.SquaredHinge}, bernoulli, probability},
		"softmax":       {networkOptions{Loss: train.Softmax}, three, probability},
		"hinge of many": {networkOptions{Loss: train.SquaredHinge}, three, probability},
	} {
		t.Run(name, func(t *testing.T) {
			fit := fitNetwork(t, curve(20_000, c.draw), c.opts)
			checkCurve(t, func(x float64) float64 {
				prediction := predictAt(t, fit.Model, x)
				if prediction.Probabilities != nil {
					return prediction.Probabilities[1]
				}
				return prediction.Value
			}, c.expected, 0.1)
		})
	}
}

func TestANetworksLossesAreThoseOfItsModelInTheTargetsUnits(t *testing.T) {
	for _, loss := range []train.Loss{train.Squared, train.Huber, train.Quantile, train.Poisson, train.Logistic, train.Softmax, train.SquaredHinge} {
		for _, density := range []float64{1, 0.3} {
			data := generate(1, 1500, 6, loss, density)
			data.weigh(2)
			fit := fitNetwork(t, data, networkOptions{Loss: loss, Dropout: 0.1, Recipe: recipe.Recipe{Epochs: 3}})
			training, heldOut, err := fit.Scores()
			if err != nil || math.Abs(fit.Loss/training.Loss-1) > 1e-5 || math.Abs(fit.ValidationLoss/heldOut.Loss-1) > 1e-5 {
				t.Errorf("%s at density %v: the losses are %v and %v, and the model's %v and %v; error %v",
					loss, density, fit.Loss, fit.ValidationLoss, training.Loss, heldOut.Loss, err)
			}
		}
	}
}

func TestUnitsDoNotChangeANetwork(t *testing.T) {
	plain := curve(500, noisySquare)
	opts := networkOptions{Activation: train.Tanh, L2: 1e-3, Recipe: recipe.Recipe{Method: recipe.AdamW, Epochs: 10}}
	expected := fitNetwork(t, plain, opts)
	for _, unit := range []float64{1e-30, 1e30} {
		moved := curve(500, noisySquare)
		for r := range moved.rows {
			moved.x[r], moved.y[r] = (moved.x[r]+1e6)/unit, (moved.y[r]+1e7)*unit
		}
		got := fitNetwork(t, moved, opts)
		checkCurve(t, func(x float64) float64 { return predictAt(t, got.Model, (x+1e6)/unit).Value/unit - 1e7 },
			func(x float64) float64 { return predictAt(t, expected.Model, x).Value }, 1e-3)
		if ratio := got.Loss / unit / unit / expected.Loss; math.Abs(ratio-1) > 1e-3 {
			t.Errorf("in units of %v, the loss is %v times what it was", unit, ratio)
		}
	}
}

func TestNetworksCopeWithHeavyTails(t *testing.T) {
	for name, distort := range map[string]func(row int, x float64) float64{
		"log-normal": func(_ int, x float64) float64 { return math.Exp(3 * x) },
		"an outlier": func(row int, x float64) float64 {
			if row%1000 == 7 {
				return 1e12
			}
			return x
		},
	} {
		t.Run(name, func(t *testing.T) {
			data := curve(5000, noisySquare)
			for r, x := range data.x {
				data.x[r] = distort(r, x)
			}
			m := fitNetwork(t, data, networkOptions{}).Model
			checkCurve(t, func(x float64) float64 { return predictAt(t, m, distort(0, x)).Value }, func(x float64) float64 { return x * x }, 0.15)
			for _, far := range []float64{-math.MaxFloat64, 1e30} {
				if got := predictAt(t, m, far).Value; !(math.Abs(got) < 10*slices.Max(data.y)) {
					t.Errorf("at %v it predicts %v", far, got)
				}
			}
		})
	}
}

func TestANetworkHonoursWeightsAndOffsets(t *testing.T) {
	// Each row has one of two targets; their weighted mean is the square, and rows without weight are outliers.
	data := curve(6000, noisySquare)
	for r := range data.rows {
		offset := float64(r % 7 * 100)
		data.weights, data.offsets = append(data.weights, []float64{3, 1, 0}[r%3]), append(data.offsets, offset)
		data.y[r] += offset + []float64{0.25, -0.75, 1e60}[r%3]
		if r%3 == 2 {
			data.x[r] = 1e15
		}
	}
	m := fitNetwork(t, data, networkOptions{}).Model
	checkCurve(t, func(x float64) float64 { return predictAt(t, m, x, 50).Value }, func(x float64) float64 { return 50 + x*x }, 0.1)
}

// Its Huber loss is the squared one, without the final shift that matches the total.
func TestANetworkReturnsItsBestWeightsAndStops(t *testing.T) {
	var checks []float64
	watch := func(p recipe.Progress) {
		if !math.IsNaN(p.ValidationLoss) {
			checks = append(checks, p.ValidationLoss)
		}
	}
	fit := fitNetwork(t, generate(1, 300, 20, train.Squared, 1), networkOptions{Loss: train.Huber, HuberDelta: 1e3,
		Validation: train.Validation[float64]{Patience: 5}, Recipe: recipe.Recipe{Epochs: 400, Watch: watch},
	})
	_, heldOut, err := fit.Scores()
	if best := slices.Min(checks); err != nil || fit.ValidationLoss != best || slices.Index(checks, best) != len(checks)-6 || math.Abs(heldOut.Loss/best-1) > 1e-5 {
		t.Errorf("after the checks %v it reports %v, and its model has %v; error %v", checks, fit.ValidationLoss, heldOut.Loss, err)
	}
}

func TestTooFewRowsTrainANetworkWithoutValidation(t *testing.T) {
	for _, rows := range []int{1, 2, 12} {
		fit := fitNetwork(t, curve(rows, noisySquare), networkOptions{})
		if fit.Rows != rows || !(fit.Loss < 0.05) || !math.IsNaN(fit.ValidationLoss) || !strings.Contains(fmt.Sprint(fit.Notes), "too few") {
			t.Errorf("%d rows gave %+v", rows, fit)
		}
	}
}

func TestASortedFileTrainsANetworkLikeAShuffledOne(t *testing.T) {
	const rows, classes = 240_000, 8 // several windows of rows
	losses := map[bool]float64{}
	for _, sorted := range []bool{false, true} {
		data := curve(rows, func(_ float64, random *rand.Rand) float64 { return float64(random.IntN(classes)) })
		if sorted {
			slices.Sort(data.y)
		}
		for r, class := range data.y {
			data.x[r] += 2 * class
		}
		losses[sorted] = fitNetwork(t, data, networkOptions{Hidden: []int{16}, Loss: train.Softmax, Recipe: recipe.Recipe{Epochs: 1}}).Loss
	}
	if math.Abs(losses[true]/losses[false]-1) > 0.02 || losses[true] > 0.7 {
		t.Errorf("the loss is %v when sorted and %v when not", losses[true], losses[false])
	}
}

func TestADivergingNetworkRecoversUnlessTheRateWasChosen(t *testing.T) {
	data := curve(1000, noisySquare)
	// At the default rate, this decay flips the weights' sign and enlarges them.
	fit := fitNetwork(t, data, networkOptions{Recipe: recipe.Recipe{WeightDecay: 500}})
	if !strings.Contains(fmt.Sprint(fit.Notes), "lowered the learning rate") || !(fit.Loss < 2) {
		t.Errorf("it ended with the loss %v and the notes %q", fit.Loss, fit.Notes)
	}
	for _, r := range []recipe.Recipe{{Rate: 1000}, {Method: recipe.GD, Rate: 100}, {Rate: 3, Epochs: 1, Batch: 300}} {
		fit, err := train.Network(t.Context(), dataOf[float64](t, data), networkOptions{Hidden: []int{16, 16}, NoValidation: true, Recipe: r})
		if !errors.Is(err, descent.ErrNotConverged) || fit.Status != descent.Diverged || fit.Model != nil {
			t.Errorf("%+v gave %+v and the error %v", r, fit, err)
		}
	}
}

func TestEveryMethodTrainsANetworkUntuned(t *testing.T) {
	data := curve(400, noisySquare)
	for _, method := range recipe.Methods() {
		if method == recipe.Exact || method == recipe.LevenbergMarquardt {
			continue
		}
		fit := fitNetwork(t, data, networkOptions{Activation: train.GELU, NoValidation: true, Recipe: recipe.Recipe{Method: method}})
		if noise := 0.3 * 0.3 / 2; !(fit.Loss < 1.2*noise) {
			t.Errorf("%s reached a loss of %v", method, fit.Loss)
		}
	}
}

func TestANetworkIsBitwiseReproducibleAtAnyThreadCount(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(5))
	for _, density := range []float64{1, 0.2} {
		data := generate(1, 4000, 300, train.Softmax, density)
		files := map[int][]byte{}
		for _, threads := range []int{1, 3} {
			files[threads] = encode(t, fitNetwork(t, data, networkOptions{
				Hidden: []int{128, 32}, Dropout: 0.2, Loss: train.Softmax, Recipe: recipe.Recipe{Epochs: 2, Batch: 500, Threads: threads},
			}))
		}
		if !bytes.Equal(files[1], files[3]) {
			t.Errorf("at density %v, the thread count changed the model", density)
		}
	}
}

// bagOfWords has rows of ten features out of many, and a target that is the square of a sum over them.
func bagOfWords(t *testing.T, rows, features int) *dataset.Data[float64] {
	t.Helper()
	random := rand.New(rand.NewPCG(5, 6))
	starts, y := []int32{0}, make([]float64, rows)
	var indices []int32
	for r := range y {
		for part := range 10 {
			rank := int(math.Pow(float64(features/10), random.Float64()))
			indices, y[r] = append(indices, int32(part*features/10+rank)), y[r]+math.Sin(float64(rank+part))/float64(rank)
		}
		starts, y[r] = append(starts, int32(len(indices))), y[r]*y[r]
	}
	data, err := dataset.Sparse(dataset.CSR[float64]{Columns: features + 1, RowStart: starts, Indices: indices}, y)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestAnEmbeddingLearnsResumesAndIsBitwiseReproducible(t *testing.T) {
	data := bagOfWords(t, 10_000, 20_000)
	fit := func(r recipe.Recipe) ([]byte, error) {
		r.Epochs, r.Batch = 4, 1500 // two chunks
		result, err := train.Network(t.Context(), data, networkOptions{Hidden: []int{16, 8}, Recipe: r})
		var file bytes.Buffer
		if result == nil || result.Model.Encode(&file) != nil {
			t.Fatal(err)
		}
		return file.Bytes(), err
	}
	uninterrupted, err := fit(recipe.Recipe{Threads: 1})
	if err != nil {
		t.Fatal(err)
	}
	saving := recipe.Recipe{Checkpoint: filepath.Join(t.TempDir(), "checkpoint"), Resume: true}
	for _, saving.MaxSteps = range []int{6, 13} {
		if _, err := fit(saving); !errors.Is(err, descent.ErrNotConverged) {
			t.Fatal(err)
		}
	}
	saving.MaxSteps = 0
	if resumed, err := fit(saving); err != nil || !bytes.Equal(resumed, uninterrupted) {
		t.Errorf("the resumed run differs (%v)", err)
	}

	embedded, err := train.Network(t.Context(), data, networkOptions{Hidden: []int{16, 8}})
	whole, wholeErr := train.Network(t.Context(), data, networkOptions{Hidden: []int{16, 8}, Recipe: recipe.Recipe{Method: recipe.Muon}})
	if err != nil || wholeErr != nil || !(embedded.ValidationLoss < 1.2*whole.ValidationLoss) {
		t.Errorf("the validation loss is %v, and %v by updating all weights (%v, %v)", embedded.ValidationLoss, whole.ValidationLoss, err, wholeErr)
	}
}

func TestBadNetworksAreRefused(t *testing.T) {
	data, one := dataOf[float64](t, curve(100, noisySquare)), []int{1}
	for _, opts := range []networkOptions{
		{}, {Hidden: []int{4, 0}}, {Hidden: one, Activation: "swish"}, {Hidden: one, Dropout: 1}, {Hidden: one, L2: math.NaN()},
		{Hidden: one, Accumulate: -1}, {Hidden: one, NoValidation: true, Validation: train.Validation[float64]{Fraction: 0.1}},
		{Hidden: one, Recipe: recipe.Recipe{Method: recipe.Exact}}, {Hidden: one, Dropout: 0.1, Recipe: recipe.Recipe{Method: recipe.LBFGS}},
	} {
		if _, err := train.Network(t.Context(), data, opts); !errors.Is(err, descent.ErrOption) {
			t.Errorf("%+v gave the error %v", opts, err)
		}
	}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := train.Network(t.Context(), data, networkOptions{Hidden: []int{1e6, 1e6}})
	runtime.ReadMemStats(&after)
	if _, refused := errors.AsType[*machine.MemoryError](err); !refused || after.TotalAlloc-before.TotalAlloc > 10<<20 {
		t.Errorf("a huge network allocated %d bytes, and gave the error %v", after.TotalAlloc-before.TotalAlloc, err)
	}
}

func BenchmarkNetworkPredictsOneRow(b *testing.B) {
	data := generate(1, 500, 32, train.Squared, 1)
	m := fitNetwork(b, data, networkOptions{Hidden: []int{64, 64}, Recipe: recipe.Recipe{Epochs: 1}}).Model
	b.ReportAllocs()
	for row := 0; b.Loop(); row = (row + 1) % data.rows {
		_, _ = m.Predict(data.x[row*32:][:32])
	}
}

func ExampleNetwork() {
	var x, y []float64
	for i := range 1000 {
		x = append(x, float64(i)/100)
		y = append(y, math.Sin(x[i]))
	}
	data, err := dataset.Dense(x, 1, y)
	if err != nil {
		panic(err)
	}
	fit, err := train.Network(context.Background(), data, train.NetworkOptions[float64]{Hidden: []int{32, 32}})
	if err != nil {
		panic(err)
	}
	prediction, err := fit.Model.Predict([]float64{3 * math.Pi / 2})
	fmt.Printf("%s %.1f %v\n", fit.Status, prediction.Value, err)
	// Output: completed -1.0 <nil>
}
