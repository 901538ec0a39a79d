package nn_test

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/descent/descent/autodiff"
	"github.com/descent/descent/nn"
)

func outputs(t *testing.T, y autodiff.Value, rows int, params []float64, bind func(*autodiff.Program[float64])) []float64 {
	t.Helper()
	p, err := autodiff.NewProgram[float64](rows, y)
	if err != nil {
		t.Fatal(err)
	}
	bind(p)
	if err := p.Run(params); err != nil {
		t.Fatal(err)
	}
	return p.Output(0)
}

func same(got, want []float64) bool {
	return slices.EqualFunc(got, want, func(a, b float64) bool { return math.Abs(a-b) < 1e-12 })
}

func TestLossesMatchTheirDefinitions(t *testing.T) {
	g := autodiff.New()
	z, y, w := g.Input("z", autodiff.Batch, 1), g.Input("y", autodiff.Batch), g.Input("w", autodiff.Batch)
	for name, c := range map[string]struct {
		loss autodiff.Value
		want []float64
	}{
		"squared":  {nn.SquaredLoss(z, y), []float64{0.125, 4.5}},
		"huber":    {nn.HuberLoss(z, y, 2), []float64{0.125, 4}},
		"quantile": {nn.QuantileLoss(z, y, 0.9), []float64{0.45, 0.3}},
		"logistic": {nn.LogisticLoss(z, y), []float64{math.Log1p(math.Exp(-0.5)), math.Log1p(math.Exp(3))}},
		"hinge":    {nn.SquaredHingeLoss(z, y), []float64{0.25, 16}},
		"poisson":  {nn.PoissonLoss(z, y), []float64{math.Exp(0.5) - 0.5, math.Exp(3)}},
		"weighted": {nn.WeightedMean(z, w), []float64{(3*0.5 + 3) / 4}},
		"no rows":  {nn.WeightedMean(z, w.Scale(0)), []float64{0}},
	} {
		got := outputs(t, c.loss, 2, nil, func(p *autodiff.Program[float64]) {
			p.Bind(z, []float64{0.5, 3})
			p.Bind(y, []float64{1, 0})
			p.Bind(w, []float64{3, 1})
		})
		if !same(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestDenseJoinsDenseAndSparseInputs(t *testing.T) {
	g := autodiff.New()
	x, words := g.Input("x", autodiff.Batch), g.Sparse("words", 3)
	params := []float64{2, 10, 20, 30, 0.5}
	got := outputs(t, nn.Dense("layer", 1, x, words), 2, params, func(p *autodiff.Program[float64]) {
		p.Bind(x, []float64{1, -1})
		p.BindSparse(words, []int{0, 2, 2}, []int32{0, 2}, nil)
	})
	if want := []float64{42.5, -1.5}; !same(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestDenseLayersKeepTheVariance(t *testing.T) {
	g := autodiff.New()
	y := g.Param("x", 64, 200).Init(autodiff.Normal(1))
	for name := range strings.FieldsSeq("a b c d e f") {
		y = nn.Dense(name, 150, y)
	}
	got := outputs(t, y.Square().Mean(), 0, autodiff.Start[float64](g, 1), func(*autodiff.Program[float64]) {})
	if got[0] < 0.8 || got[0] > 1.25 {
		t.Errorf("the variance after six layers is %v, want about 1", got[0])
	}
}

func TestTransformerIsCausalAndItsCacheAgrees(t *testing.T) {
	const classes = 5
	logits := func(cached bool, sequence ...int32) []float64 {
		g := autodiff.New()
		tokens := g.Indices("tokens", classes)
		y := nn.Transformer{Layers: 2, Heads: 2, Width: 8, Context: 4, Cached: cached}.Apply("model", tokens)
		params := make([]float64, g.NumParams())
		for i := range params {
			params[i] = math.Sin(float64(i * i))
		}
		return outputs(t, y, 4, params, func(p *autodiff.Program[float64]) { p.BindIndices(tokens, sequence) })
	}
	first, second := logits(false, 1, 4, 2, 0), logits(true, 1, 4, 3, 0)
	if !same(first[:2*classes], second[:2*classes]) {
		t.Error("a later token, or the cache, changed earlier logits")
	}
	if same(first[3*classes:], second[3*classes:]) {
		t.Error("an earlier token did not change later logits")
	}
}

func BenchmarkPredictOneRow(b *testing.B) {
	g := autodiff.New()
	x := g.Input("x", autodiff.Batch, 32)
	p, err := autodiff.NewProgram[float32](1, nn.MLP{Hidden: []int{64, 64}, Outputs: 1}.Apply("mlp", x))
	if err != nil {
		b.Fatal(err)
	}
	params, row := autodiff.Start[float32](g, 1), make([]float32, 32)
	for b.Loop() {
		p.Bind(x, row)
		if err := p.Run(params); err != nil {
			b.Fatal(err)
		}
	}
}
