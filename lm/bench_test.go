package lm

import (
	"io"
	"strings"
	"testing"

	"github.com/descent/descent"
	"github.com/descent/descent/recipe"
)

func BenchmarkStep(b *testing.B) {
	for _, method := range []recipe.Method{recipe.AdamW, recipe.Muon} {
		b.Run(string(method), func(b *testing.B) {
			t, err := newFitter(b.Context(), strings.Repeat(sampleLine, 10000), Config{Steps: b.N, Validation: -1, Recipe: recipe.Recipe{Method: method}})
			if err != nil {
				b.Fatal(err)
			}
			defer t.close()
			start := t.initialParams()
			t.training.SetBatch([]int{0})
			t.training.Value(start)
			b.ResetTimer()
			if _, err := descent.MinimizeObjective(b.Context(), t.training, start, t.options()...); err != nil {
				b.Fatal(err)
			}
		})
	}
}

func BenchmarkGenerateCharacter(b *testing.B) {
	for name, size := range map[string]Size{"narrow": {4, 4, 64, 64}, "default": Size{}.withDefaults(), "large": {6, 6, 384, 256}} {
		m, _ := newRandomModel(b, size)
		b.Run(name, func(b *testing.B) {
			if err := m.Generate(b.Context(), io.Discard, "", Sampling{Length: b.N, Temperature: 1}); err != nil {
				b.Fatal(err)
			}
		})
	}
}
