package lm

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/descent/descent/autodiff"
	"github.com/descent/descent/nn"
)

// newRandomModel returns a model, and a function that runs its training graph.
func newRandomModel(t rapid.TB, size Size) (*Model, func(tokens []int32) []float32) {
	const letters = "abcdefg"
	g := autodiff.New()
	input := g.Indices("tokens", len(letters))
	logits := nn.Transformer{Layers: size.Layers, Heads: size.Heads, Width: size.Width, Context: size.Context}.Apply(graphName, input)
	params, random := autodiff.Start[float32](g, 1), rand.New(rand.NewPCG(1, 2))
	for i := range params {
		params[i] += float32(random.NormFloat64() / math.Sqrt(float64(size.Width)))
	}
	m, err := newModel(description{Size: size, Alphabet: letters, Opening: "a"}, g, params)
	if err != nil {
		t.Fatal(err)
	}
	return m, func(tokens []int32) []float32 {
		program, err := autodiff.NewProgram[float32](size.Context, logits)
		if err == nil {
			program.BindIndices(input, tokens)
			err = program.Run(params)
		}
		if err != nil {
			t.Fatal(err)
		}
		return program.Output(0)[(len(tokens)-1)*len(letters):]
	}
}

func TestDecoderAgreesWithTheTrainingGraphOnAnyThreads(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		size := Size{Layers: rapid.IntRange(1, 2).Draw(t, "layers"), Heads: rapid.SampledFrom([]int{1, 3, 4, 19}).Draw(t, "heads")}
		size.Width, size.Context = 2*size.Heads*rapid.IntRange(1, 80/size.Heads).Draw(t, "half"), rapid.IntRange(1, 110).Draw(t, "context")
		m, graph := newRandomModel(t, size)
		tokens := rapid.SliceOfN(rapid.Int32Range(0, 6), size.Context, size.Context).Draw(t, "tokens")
		one, all := m.newDecoder(size.Context, size.Context, 1), m.newDecoder(size.Context, size.Context, 0)
		defer one.close()
		defer all.close()
		prompt := rapid.IntRange(1, len(tokens)).Draw(t, "prompt")
		for from, to := 0, prompt; to <= min(len(tokens), prompt+2); from, to = to, to+1 {
			got, expected := one.predict(tokens[from:to], from), graph(tokens[:to])
			if !slices.EqualFunc(got, expected, func(a, b float32) bool { return math.Abs(float64(a-b)) < 1e-3 }) {
				t.Fatalf("after %d tokens the logits are %v, expected %v", to, got, expected)
			}
			if shared := all.predict(tokens[from:to], from); !slices.Equal(shared, got) {
				t.Fatalf("more threads give %v, and one gives %v", shared, got)
			}
		}
	})
}

func TestAShortTextIsTheStartOfALongOne(t *testing.T) {
	m, _ := newRandomModel(t, Size{Layers: 1, Heads: 2, Width: 8, Context: 5})
	for _, prompt := range []string{"", "abc", "abcde", "abcdefg"} {
		long := generate(t, m, prompt, Sampling{Length: 12, Temperature: 1})
		for length := range len(long) {
			if got := generate(t, m, prompt, Sampling{Length: length, Temperature: 1}); got != long[:length] {
				t.Errorf("after %q come %q and %q", prompt, got, long)
			}
		}
	}
}
