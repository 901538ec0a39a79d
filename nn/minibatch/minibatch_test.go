package minibatch_test

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/descent/descent"
	"github.com/descent/descent/autodiff"
	"github.com/descent/descent/nn"
	"github.com/descent/descent/nn/minibatch"
	"pgregory.net/rapid"
)

func isClose(a, b float64) bool { return math.Abs(a-b) < 1e-11 }

// The reference is weighted least squares, summed by hand.
func TestAnyChunkingGivesTheWeightedMean(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rows, length := rapid.IntRange(1, 20).Draw(t, "rows"), rapid.IntRange(1, 3).Draw(t, "length")
		numbers := rapid.SliceOfN(rapid.Map(rapid.IntRange(0, 3), func(i int) float64 { return float64(i) }), rows, rows)
		xs, ys, ws := numbers.Draw(t, "x"), numbers.Draw(t, "y"), numbers.Draw(t, "w")
		starts := []int{0}
		for range rows {
			starts = append(starts, len(starts))
		}
		g := autodiff.New()
		x, y, w := g.Sparse("x", 1), g.Input("y", autodiff.Batch), g.Input("w", autodiff.Batch)
		o, err := minibatch.New(nn.WeightedMean(nn.SquaredLoss(nn.Dense("line", 1, x), y), w),
			minibatch.Config{Chunk: rapid.IntRange(1, 6).Draw(t, "chunk"), Length: length},
			minibatch.Sparse(x, starts, make([]int32, rows), xs), minibatch.Dense(y, ys), minibatch.Weights(w, ws))
		if err != nil {
			t.Fatal(err)
		}
		defer o.Close()
		batch := rapid.SliceOfN(rapid.IntRange(0, o.Rows()-1), 1, 9).Draw(t, "batch")
		var expected [3]float64
		var total float64
		for _, example := range batch {
			for i := example * length; i < min((example+1)*length, rows); i++ {
				r := 2*xs[i] - 1 - ys[i]
				expected[0], expected[1], expected[2], total = expected[0]+ws[i]*r*xs[i], expected[1]+ws[i]*r, expected[2]+ws[i]*r*r/2, total+ws[i]
			}
		}
		got := make([]float64, 3)
		o.SetBatch(batch)
		got[2] = o.Evaluate([]float64{2, -1}, got[:2])
		if !slices.EqualFunc(got, expected[:], func(a, b float64) bool { return isClose(a, b/max(total, 1)) }) || o.BatchWeight() != total {
			t.Fatalf("got %v of weight %v, expected %v over %v", got, o.BatchWeight(), expected, total)
		}
	})
}

func TestSequencesOfTwoAndTenTokensGiveTheMeanOverTwelve(t *testing.T) {
	g := autodiff.New()
	tokens := g.Indices("tokens", 4)
	loss := nn.Transformer{Layers: 1, Heads: 1, Width: 4, Context: 10}.Apply("model", tokens).CrossEntropy(tokens).Mean()
	o, err := minibatch.New(loss, minibatch.Config{Length: 10}, minibatch.Indices[float64](tokens, []int32{0, 1, 2, 3, 3, 2, 1, 0, 2, 2, 1, 3}))
	if err != nil {
		t.Fatal(err)
	}
	defer o.Close()
	params := make([]float64, g.NumParams())
	for i := range params {
		params[i] = math.Cos(float64(i * i))
	}
	gradient := func(batch ...int) []float64 {
		grad := make([]float64, len(params))
		o.SetBatch(batch)
		o.Evaluate(params, grad)
		return grad
	}
	expected, short := gradient(0), gradient(1)
	for i := range expected {
		expected[i] = (10*expected[i] + 2*short[i]) / 12
	}
	if !slices.EqualFunc(gradient(1, 0), expected, isClose) || !slices.EqualFunc(gradient(), expected, isClose) {
		t.Error("the gradient is not that of the mean over all tokens")
	}
}

func TestBadFeedsAreRefused(t *testing.T) {
	g := autodiff.New()
	x, labels, w := g.Input("x", autodiff.Batch, 2), g.Indices("labels", 2), g.Input("w", autodiff.Batch)
	loss := nn.WeightedMean(nn.Dense("layer", 2, x).CrossEntropy(labels), w)
	for expected, feed := range map[string]minibatch.Feed[float32]{
		"not whole rows of 2":   minibatch.Dense(x, make([]float32, 3)),
		"feed 2 has 3 rows":     minibatch.Dense(x, make([]float32, 6)),
		"is 2, outside [0, 2)":  minibatch.Indices[float32](labels, []int32{2}),
		"with Graph.Input":      minibatch.Dense(labels, []float32{1}),
		"with Graph.Indices":    minibatch.Indices[float32](w, []int32{1}),
		"with Graph.Sparse":     minibatch.Sparse[float32](labels, []int{0, 1}, []int32{1}, nil),
		"weight 0 is -1":        minibatch.Weights(w, []float32{-1}),
		`input "w" has no feed`: minibatch.Indices[float32](labels, []int32{1}),
		"out of order or past":  minibatch.Sparse[float32](x, []int{0, 1}, nil, nil),
	} {
		_, err := minibatch.New(loss, minibatch.Config{}, minibatch.Dense(x, make([]float32, 2)), feed)
		if err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("got error %v, expected one with %q", err, expected)
		}
	}
}

func TestOnlyAMeanOverRowsIsAccepted(t *testing.T) {
	type value = autodiff.Value
	for name, c := range map[string]struct {
		isMean bool
		trace  func(x, w, m value) value
	}{
		"mean and penalty":   {true, func(x, _, m value) value { return x.Sub(m).Square().Mean().Add(m.Square()) }},
		"two means":          {true, func(x, _, m value) value { return x.Mul(m).Exp().Mean().Scale(2).Sub(x.Mean().Mul(m)) }},
		"weighted mean":      {true, func(x, w, m value) value { return nn.WeightedMean(x.Sub(m).Abs(), w).Add(m.Abs()) }},
		"mask by hand":       {true, func(x, w, m value) value { return x.Sub(m).Square().Mul(w).Sum().Div(w.Sum()) }},
		"weights as data":    {true, func(x, w, m value) value { return x.Sub(m).Square().Mul(w).Mean() }},
		"sum and penalty":    {false, func(x, _, m value) value { return x.Sub(m).Square().Sum().Add(m.Square().Scale(1000)) }},
		"variance":           {false, func(x, _, m value) value { return x.Mul(m).Sub(x.Mul(m).Mean()).Square().Mean() }},
		"root of a mean":     {false, func(x, _, m value) value { return x.Sub(m).Square().Mean().Sqrt() }},
		"product of means":   {false, func(x, w, m value) value { return x.Mul(m).Mean().Mul(w.Exp().Mean()) }},
		"different divisors": {false, func(x, w, m value) value { return nn.WeightedMean(x.Mul(m), w).Add(x.Sub(m).Mean()) }},
	} {
		g := autodiff.New()
		x, w := g.Input("x", autodiff.Batch), g.Input("w", autodiff.Batch)
		loss := c.trace(x, w, g.Param("m"))
		xs, ws := []float64{1, -2, 3, 0.5, 2}, []float64{5, 1, 0, 2, 7}
		o, err := minibatch.New(loss, minibatch.Config{Chunk: 2}, minibatch.Dense(x, xs), minibatch.Dense(w, ws))
		if !c.isMean || err != nil {
			if c.isMean || !errors.Is(err, minibatch.ErrNotMean) {
				t.Errorf("%s: the error is %v", name, err)
			}
			continue
		}
		whole, _ := autodiff.NewObjective[float64](len(xs), loss)
		whole.Bind(x, xs)
		whole.Bind(w, ws)
		var actual, expected [1]float64
		if !isClose(o.Evaluate([]float64{0.3}, actual[:]), whole.Evaluate([]float64{0.3}, expected[:])) || !isClose(actual[0], expected[0]) {
			t.Errorf("%s: chunks give another loss or gradient than one pass", name)
		}
		o.Close()
	}
}

func TestWithoutBatchesTheRunConverges(t *testing.T) {
	g := autodiff.New()
	x := g.Input("x", autodiff.Batch)
	o, err := minibatch.New(x.Sub(g.Param("m")).Square().Mean(), minibatch.Config{}, minibatch.Dense(x, []float64{1, 2, 3, 100}))
	if err != nil {
		t.Fatal(err)
	}
	defer o.Close()
	result, err := descent.MinimizeObjective(t.Context(), o, []float64{0})
	if err != nil || result.Status != descent.Converged || math.Abs(result.X[0]-26.5) > 1e-8 {
		t.Errorf("got %+v and %v, expected convergence at 26.5", result, err)
	}
}

// With dropout at rate ½, the expectation of (1 − w·mask)² is least at w = ½, not 1.
func TestDropoutActsInAPlainObjective(t *testing.T) {
	const n = 200
	o, err := autodiff.NewObjective[float64](0, autodiff.New().Param("w", n).Dropout(0.5).Shift(-1).Square().Mean())
	if err != nil {
		t.Fatal(err)
	}
	result, err := descent.MinimizeObjective(t.Context(), o, make([]float64, n), descent.Adam{Rate: 0.02}, descent.Cosine{}, descent.Steps(500))
	if err != nil || math.Abs(result.X[0]-0.5) > 0.01 {
		t.Errorf("w is %v (%v), expected 0.5", result.X[0], err)
	}
}

func TestMuonGetsOnlyHiddenMatrices(t *testing.T) {
	g := autodiff.New()
	users, items, x := g.Indices("users", 5), g.Indices("items", 7), g.Input("x", autodiff.Batch, 2)
	inputs := nn.Embedding("user", 3, users).Concat(nn.Embedding("item", 3, items), nn.Dense("numbers", 3, x))
	hidden := nn.Dense("hidden", 4, inputs).ReLU()
	loss := nn.Dense("first head", 1, hidden).Add(nn.Dense("second head", 1, hidden)).Square().Mean()
	o, err := minibatch.New(loss, minibatch.Config{},
		minibatch.Indices[float32](users, []int32{0}), minibatch.Indices[float32](items, []int32{0}), minibatch.Dense(x, []float32{1, 2}))
	if err != nil {
		t.Fatal(err)
	}
	defer o.Close()
	if expected := []descent.Matrix{{Offset: 5*3 + 7*3 + 2*3 + 3, Rows: 9, Cols: 4}}; !slices.Equal(o.Matrices(), expected) {
		t.Errorf("the matrices are %v, expected %v", o.Matrices(), expected)
	}
}

// newProblem returns an MLP's objective on random data, and its first weights.
func newProblem(tb testing.TB, rows, inputs int, m nn.MLP, config minibatch.Config) (*minibatch.Objective[float32], []float32) {
	random, data, classes := rand.New(rand.NewPCG(1, 2)), make([]float32, rows*inputs), make([]int32, rows)
	for i := range data {
		data[i] = float32(random.NormFloat64())
	}
	g := autodiff.New()
	x := g.Input("x", autodiff.Batch, inputs)
	var loss autodiff.Value
	var targets minibatch.Feed[float32]
	if m.Outputs == 1 {
		y := g.Input("y", autodiff.Batch)
		loss, targets = nn.SquaredLoss(m.Apply("mlp", x), y), minibatch.Dense(y, data[:rows])
	} else {
		for i := range classes {
			classes[i] = random.Int32N(int32(m.Outputs))
		}
		y := g.Indices("y", m.Outputs)
		loss, targets = m.Apply("mlp", x).CrossEntropy(y), minibatch.Indices[float32](y, classes)
	}
	o, err := minibatch.New(loss.Mean(), config, minibatch.Dense(x, data), targets)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(o.Close)
	return o, autodiff.Start[float32](g, 1)
}

func TestALargeBatchIsGatheredInItsOrder(t *testing.T) {
	m := nn.MLP{Outputs: 3}
	whole, params := newProblem(t, 90, 1000, m, minibatch.Config{})
	single, _ := newProblem(t, 90, 1000, m, minibatch.Config{Chunk: 1})
	batch := rand.New(rand.NewPCG(1, 1)).Perm(90)[:70]
	whole.SetBatch(batch)
	single.SetBatch(batch)
	if got, expected := whole.Value(params), single.Value(params); math.Abs(got-expected) > 1e-5 {
		t.Errorf("the loss is %v, and row by row %v", got, expected)
	}
}

func TestAStepAllocatesNothing(t *testing.T) {
	o, start := newProblem(t, 640, 20, nn.MLP{Hidden: []int{32, 32}, Outputs: 3, Dropout: 0.1}, minibatch.Config{Chunk: 32})
	allocations := func(steps int) float64 {
		return testing.AllocsPerRun(2, func() {
			if _, err := descent.MinimizeObjective(t.Context(), o, start, descent.Adam{}, descent.Batch(32), descent.Steps(steps)); err != nil {
				t.Fatal(err)
			}
		})
	}
	if short, long := allocations(300), allocations(600); long > short+10 {
		t.Errorf("300 steps make %v allocations and 600 make %v", short, long)
	}
}

func benchmarkSteps(b *testing.B, rows, inputs, batch int, m nn.MLP) {
	o, start := newProblem(b, rows, inputs, m, minibatch.Config{Chunk: batch})
	b.ResetTimer()
	_, err := descent.MinimizeObjective(b.Context(), o, start, descent.Adam{}, descent.Batch(batch), descent.Steps(b.N), descent.SkipFinalLoss())
	if err != nil {
		b.Fatal(err)
	}
}

func BenchmarkSmallMLPStep(b *testing.B) {
	benchmarkSteps(b, 200_000, 32, 32, nn.MLP{Hidden: []int{64, 64}, Outputs: 1})
}

func BenchmarkImageMLPStep(b *testing.B) {
	benchmarkSteps(b, 60_000, 784, 128, nn.MLP{Hidden: []int{256, 128}, Outputs: 10})
}
