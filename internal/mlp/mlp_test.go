package mlp

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/descent/descent"
	"github.com/descent/descent/dataset"
	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/fitted"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/loss"
	"github.com/descent/descent/internal/store"
	"github.com/descent/descent/recipe"
)

// newTestRun prepares a run on normal features, the first of which is the target.
func newTestRun(t *testing.T, rows, columns int, config Config, opts ...dataset.Option) *run[float32] {
	t.Helper()
	random := rand.New(rand.NewPCG(1, 2))
	x, y := make([]float32, rows*columns), make([]float64, rows)
	for i := range x {
		x[i] = float32(random.NormFloat64())
	}
	for r := range y {
		x[r*columns], y[r] = float32(r), float64(r)
	}
	public, err := dataset.Dense(x, columns, y, opts...)
	if err != nil {
		t.Fatal(err)
	}
	config.Loss.Kind, config.Spec.Activation = loss.Squared, "tanh"
	f := &fitter[float32]{Config: config, data: store.FromHandle[float32](public)}
	if f.summary, err = f.data.Reader(nil).Summary(); err != nil {
		t.Fatal(err)
	}
	f.plan = newPlan(&f.Config, f.measureProblem(), currentDefaults)
	if f.inputScaling, err = chooseScaling(nil, f.data, f.summary); err != nil {
		t.Fatal(err)
	}
	r, err := f.newRun()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(r.close)
	return r
}

func TestEachEpochIsANewOrderOfAllRows(t *testing.T) {
	for _, size := range [][2]int{{3, 1}, {700, 2}, {9001, 300}} {
		rows := size[0]
		r := newTestRun(t, rows, size[1], Config{Spec: fitted.NetworkSpec{Hidden: []int{1}}})
		order := func(epoch, from, to int) (indices []int) {
			var got block.Block[float32]
			if err := r.training.windows.Gather(&got, epoch, from, to); err != nil {
				t.Fatal(err)
			}
			for i, y := range got.Y {
				if math.Abs(float64(got.Row(i)[0])-y) > 1e-4 {
					t.Fatalf("the features %v came with the target %v", got.Row(i)[0], y)
				}
				indices = append(indices, int(math.Round(r.target.shift+r.target.scale*y)))
			}
			return indices
		}
		first, second := order(0, 0, rows), order(1, 0, rows)
		for i, row := range slices.Sorted(slices.Values(second)) {
			if row != i || len(second) != rows {
				t.Fatalf("an epoch of %d rows has %d, with row %d at position %d", rows, len(second), row, i)
			}
		}
		if !slices.Equal(order(0, rows*2/3, rows), first[rows*2/3:]) {
			t.Errorf("%d rows: starting in the middle of an epoch gives another order", rows)
		}
		if rows > 100 && (slices.Equal(first, second) || slices.Min(first[:100]) > rows/10 || slices.Max(first[:100]) < rows*9/10) {
			t.Errorf("%d rows are not mixed: %v, then %v", rows, first[:100], second[:100])
		}
	}
}

func TestTheGradientOfManyChunksMatchesFiniteDifferences(t *testing.T) {
	const rows = 700
	weights := make([]float64, rows)
	for r := range weights {
		weights[r] = float64(r % 5)
	}
	r := newTestRun(t, rows, 3, Config{Spec: fitted.NetworkSpec{Hidden: []int{4, 3}}, L2: 0.1}, dataset.Weights(weights))
	x := r.initialParams()
	grad := make([]float32, len(x))
	r.training.Evaluate(x, grad)
	for i, original := range x {
		const h = 1.0 / 64
		x[i] = original + h
		above := r.training.Value(x)
		x[i] = original - h
		expected := (above - r.training.Value(x)) / (2 * h)
		x[i] = original
		if math.Abs(float64(grad[i])-expected) > 1e-4 {
			t.Errorf("derivative %d is %v, expected %v", i, grad[i], expected)
		}
	}
}

func TestAStepAllocatesNothing(t *testing.T) {
	r := newTestRun(t, 3000, 600, Config{Spec: fitted.NetworkSpec{Hidden: []int{4}, Dropout: 0.1}, Recipe: recipe.Recipe{Threads: 1}})
	x, step := r.initialParams(), 0
	grad := make([]float32, len(x))
	epoch := func() {
		for range r.training.batchesPerEpoch {
			stochasticObjective[float32]{r.training}.SetStep(step)
			r.training.Evaluate(x, grad)
			step++
		}
	}
	for range 3 { // until the buffers have seen their fullest windows
		epoch()
	}
	if allocations := testing.AllocsPerRun(3, epoch); allocations > 0 || r.training.windows.WindowCount() < 2 {
		t.Errorf("an epoch of %d windows allocates %v times", r.training.windows.WindowCount(), allocations)
	}
}

func TestAccumulatedBatchesOfTwoRowsAndOneGiveTheMeanOverThree(t *testing.T) {
	r := newTestRun(t, 3, 2, Config{Spec: fitted.NetworkSpec{Hidden: []int{3}}, Accumulate: 2, Recipe: recipe.Recipe{Batch: 2, Epochs: 1}})
	expected := make([]float32, r.graph.NumParams())
	expectedLoss := r.target.lossUnit * r.training.Evaluate(r.initialParams(), expected)
	_, err := r.minimize(t.Context(), descent.Observe(func(s *descent.State[float32]) {
		if s.Step == 0 {
			kernel.Sub(expected, expected, s.Grad)
			if math.Abs(s.Loss-expectedLoss) > 1e-6 {
				t.Errorf("the loss is %v, expected %v", s.Loss, expectedLoss)
			}
		}
	}))
	if err != nil || kernel.MaxAbs(expected) > 1e-6 {
		t.Errorf("the gradient is off by %v; error %v", kernel.MaxAbs(expected), err)
	}
}

func TestMedianAndMADMatchTheirDefinition(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		values := rapid.SliceOfN(rapid.Map(rapid.IntRange(-9, 9), func(i int) float64 { return float64(i * i * i) }), 1, 40).Draw(t, "values")
		median, mad := medianAndMAD(values)
		distances := []float64{0}
		for _, v := range values {
			if v != median {
				distances = append(distances, math.Abs(v-median))
			}
		}
		slices.Sort(distances)
		if median != values[len(values)/2] || mad != distances[len(distances)/2] {
			t.Fatalf("got %v and %v from %v", median, mad, values)
		}
	})
}
