package concurrencytest

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/descent/descent"
	"github.com/descent/descent/autodiff"
	"github.com/descent/descent/dataset"
	"github.com/descent/descent/lm"
	"github.com/descent/descent/nn"
	"github.com/descent/descent/nn/minibatch"
	"github.com/descent/descent/recipe"
	"github.com/descent/descent/train"
)

// A job is a public call that is large enough to use threads. It calls step, if
// that is not nil, at each step, and returns the bits of its result. All calls of a job share its data.
type job func(ctx context.Context, step func()) (string, error)

func newJobs(t testing.TB) map[string]job {
	dense := denseData[float32](t, 24_000, 24)
	return map[string]job{
		"minimize":   minimizeJob(70_000),
		"multistart": multiStartJob,
		"linear":     linearJob(dense, train.LinearOptions[float32]{StdErrors: true}),
		"lasso":      linearJob(denseData[float32](t, 3000, 12), train.LinearOptions[float32]{Loss: train.Squared, L1: train.CrossValidated()}),
		"batches":    linearJob(dense, train.LinearOptions[float32]{Recipe: recipe.Recipe{Batch: 4096, Epochs: 2}}),
		"sparse":     linearJob(sparseData(t, 4000, 3000), train.LinearOptions[float32]{L2: train.Strength(1e-3)}),
		"sweeps":     linearJob(sparseData(t, 20_000, 3000), train.LinearOptions[float32]{Recipe: recipe.Recipe{Epochs: 2}}),
		"network":    networkJob(denseData[float32](t, 1200, 300), 1, 256, 32),
		"formula":    formulaJob(denseData[float64](t, 20_000, 1)),
		"lm":         languageModelJob(lm.Size{Layers: 1, Width: 64, Context: 32}, 4),
		"graph":      graphJob,
	}
}

func denseData[T dataset.Float](t testing.TB, rows, columns int) *dataset.Data[T] {
	random := rand.New(rand.NewPCG(1, 2))
	x, y, names := make([]T, rows*columns), make([]float64, rows), make([]string, columns)
	for i := range x {
		x[i] = T(2*random.Float64() - 1)
	}
	for r := range y {
		if float64(x[r*columns])+random.NormFloat64() > 0 {
			y[r] = 1
		}
	}
	for c := range names {
		names[c] = fmt.Sprint("x", c)
	}
	data, err := dataset.Dense(x, columns, y, dataset.Names(names...))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func sparseData(t testing.TB, rows, columns int) *dataset.Data[float32] {
	const perRow = 10
	random := rand.New(rand.NewPCG(3, 4))
	x, y := dataset.CSR[float32]{Columns: columns, RowStart: []int32{0}}, make([]float64, rows)
	for r := range y {
		for i := range perRow {
			x.Indices = append(x.Indices, int32(i*columns/perRow+random.IntN(columns/perRow)))
		}
		x.RowStart, y[r] = append(x.RowStart, int32(len(x.Indices))), float64(random.IntN(2))
	}
	data, err := dataset.Sparse(x, y)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func withWatch(r recipe.Recipe, step func()) recipe.Recipe {
	if step != nil {
		r.Watch = func(recipe.Progress) { step() }
	}
	return r
}

func withObserver[T descent.Float](step func(), opts ...descent.Option) []descent.Option {
	if step == nil {
		return opts
	}
	return append(opts, descent.Observe(func(*descent.State[T]) { step() }))
}

func encodeResult(result *train.Result, err error) (string, error) {
	if err != nil {
		return "", err
	}
	var file bytes.Buffer
	err = result.Model.Encode(&file)
	return file.String(), err
}

func linearJob(data *dataset.Data[float32], opts train.LinearOptions[float32]) job {
	return func(ctx context.Context, step func()) (string, error) {
		opts := opts
		opts.Recipe = withWatch(opts.Recipe, step)
		return encodeResult(train.Linear(ctx, data, opts))
	}
}

func networkJob(data *dataset.Data[float32], epochs int, hidden ...int) job {
	return func(ctx context.Context, step func()) (string, error) {
		r := withWatch(recipe.Recipe{Epochs: epochs, Batch: 128}, step)
		return encodeResult(train.Network(ctx, data, train.NetworkOptions[float32]{Hidden: hidden, Dropout: 0.1, Recipe: r}))
	}
}

func formulaJob(data *dataset.Data[float64]) job {
	return func(ctx context.Context, step func()) (string, error) {
		return encodeResult(train.Formula(ctx, data, train.FormulaOptions{
			Formula: "y ~ a*exp(k*x0)", Parameters: []train.Parameter{{Name: "a", Start: 1}, {Name: "k"}}, Recipe: withWatch(recipe.Recipe{}, step),
		}))
	}
}

func languageModelJob(size lm.Size, steps int) job {
	text := strings.Repeat("the quick brown fox jumps over the lazy dog\n", 50)
	return func(ctx context.Context, step func()) (string, error) {
		result, err := lm.Train(ctx, text, lm.Config{Size: size, Steps: steps, Recipe: withWatch(recipe.Recipe{}, step)})
		if err != nil {
			return "", err
		}
		sample := bytes.NewBufferString(fmt.Sprint(result.Loss, result.ValidationLoss))
		err = result.Model.Generate(ctx, sample, "the", lm.Sampling{Length: 40, Temperature: 1})
		return sample.String(), err
	}
}

// cosineSum has a minimum in every cell of a grid.
func cosineSum(x, grad []float64) (loss float64) {
	for i, v := range x {
		weight := float64(1 + i%3)
		loss, grad[i] = loss+weight*(1-math.Cos(v)), weight*math.Sin(v)
	}
	return loss
}

func minimizeJob(n int) job {
	start := make([]float64, n)
	for i := range start {
		start[i] = float64(i%7) / 7
	}
	return func(ctx context.Context, step func()) (string, error) {
		result, err := descent.Minimize(ctx, cosineSum, start, withObserver[float64](step, descent.TolGrad(0.1))...)
		return fmt.Sprint(result.Loss, result.GradNorm), err
	}
}

func multiStartJob(ctx context.Context, step func()) (string, error) {
	newObjective := func() descent.Objective[float64] { return descent.Func[float64](cosineSum) }
	survey, err := descent.MultiStart(ctx, newObjective, []float64{1, 2}, descent.Starts{}, withObserver[float64](step)...)
	return fmt.Sprint(survey.Runs, len(survey.Minima)), err
}

func graphJob(ctx context.Context, step func()) (string, error) {
	const rows, columns = 512, 300
	g := autodiff.New()
	x := g.Input("x", autodiff.Batch, columns)
	loss := nn.MLP{Hidden: []int{256}, Outputs: 1}.Apply("mlp", x).Shift(1).Square().Mean()
	xs := make([]float32, rows*columns)
	for i := range xs {
		xs[i] = float32(i%11) / 11
	}
	objective, err := minibatch.New(loss, minibatch.Config{}, minibatch.Dense(x, xs))
	if err != nil {
		return "", err
	}
	defer objective.Close()
	opts := withObserver[float32](step, descent.Muon{}, descent.Batch(128), descent.Epochs(1))
	result, err := descent.MinimizeObjective(ctx, objective, autodiff.Start[float32](g, 1), opts...)
	return fmt.Sprint(result.Loss), err
}
