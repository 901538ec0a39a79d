package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"strconv"

	"github.com/descent/descent/lm"
	"github.com/descent/descent/recipe"
)

func init() { register("generate", 24, generateText) }

// generateText times sampling, within one context and far past it. The peers load our model's file.
func generateText(s *suite) ([]comparison, error) {
	var comparisons []comparison
	for _, c := range []struct {
		title   string
		size    lm.Size
		lengths []int
	}{
		{"the default transformer", lm.Size{}, []int{64, 2048}},
		{"6 layers of width 384, context 256", lm.Size{Layers: 6, Heads: 6, Width: 384, Context: 256}, []int{64, 640}},
	} {
		path := s.path(fmt.Sprintf("lm-%d.safetensors", c.size.Width))
		model, err := brieflyTrained(path, c.size)
		if err != nil {
			return nil, err
		}
		torch, jax := s.peer("generate_torch.py", path), s.peer("generate_jax.py", path)
		pinned := s.peer("generate_jax.py", path).onOneCore()
		for _, length := range c.lengths {
			ours := timed("descent", func() (float64, error) {
				return 0, model.Generate(context.Background(), io.Discard, "", lm.Sampling{Length: length, Temperature: 0.8})
			})
			row, err := s.race(comparison{title: fmt.Sprintf("Generate %d characters with %s", length, c.title), target: 2}, ours,
				torch.call("torch", "generate", strconv.Itoa(length)), jax.call("JAX, scanned", "generate", strconv.Itoa(length)),
				pinned.call("JAX, scanned on one core", "generate", strconv.Itoa(length)))
			if err != nil {
				return nil, err
			}
			comparisons = append(comparisons, row)
		}
		s.stopPeers()
	}
	path := s.path("lm-0.safetensors")
	whole, err := s.race(comparison{title: "`lm generate`, 500 characters with the default transformer; whole process", target: 2},
		s.command("lm", "generate", path), s.script("torch", "generate_torch.py", path, "500"))
	return append(comparisons, whole), err
}

// brieflyTrained returns the model at path, which it trains first if it is absent.
func brieflyTrained(path string, size lm.Size) (*lm.Model, error) {
	if model, err := lm.Load(path); err == nil {
		return model, nil
	}
	text, err := os.ReadFile(publicData(plays))
	if err != nil {
		return nil, err
	}
	result, err := lm.Train(context.Background(), string(text), lm.Config{Size: size, Steps: 5, Validation: -1, Recipe: recipe.Recipe{Batch: 2}})
	if err != nil {
		return nil, err
	}
	return result.Model, result.Model.Save(path)
}
