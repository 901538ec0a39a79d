package main

import (
	"context"
	"os"
	"strconv"
	"time"

	"github.com/descent/descent/lm"
	"github.com/descent/descent/recipe"
)

func init() {
	register("transformer", 10, transformerSteps)
	register("shakespeare", 11, shakespeare)
}

const plays = "text/tinyshakespeare.txt"

func transformerSteps(s *suite) ([]comparison, error) {
	const timedSteps, warmSteps = 40, 5
	path, steps := publicData(plays), strconv.Itoa(timedSteps)
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	ours := contender{"descent", func() (sample, error) {
		var shown []time.Time
		watch := func(recipe.Progress) { shown = append(shown, time.Now()) }
		_, err := lm.Train(context.Background(), string(text), lm.Config{
			Steps: warmSteps + timedSteps + 1, Validation: -1, Recipe: recipe.Recipe{Method: recipe.AdamW, Rate: 1e-3, WeightDecay: 0.1, Watch: watch},
		})
		if err != nil {
			return sample{}, err
		}
		return sample{Seconds: shown[warmSteps+timedSteps].Sub(shown[warmSteps]).Seconds() / timedSteps}, nil
	}}
	torch := s.peer("transformer_torch.py", path)
	speed, err := s.race(comparison{title: "Transformer: 4 layers, 4 heads, width 128, context 64, batch 12, AdamW; a step", target: 1.3}, ours,
		torch.call("torch", "step_time", "eager", steps), torch.call("torch.compile", "step_time", "compiled", steps),
		s.peer("transformer_jax.py").call("JAX, scanned", "step_time", steps))
	if err != nil {
		return nil, err
	}
	memory, err := s.race(comparison{title: "The same for " + steps + " steps; whole process", quality: "loss"},
		s.command("lm", "train", path, "--method", "adamw", "--lr", "0.001", "--steps", steps, "--validation", "0", "-o", s.path("lm.safetensors"), "--json"),
		s.script("torch", "transformer_torch.py", path, steps))
	return []comparison{speed, memory}, err
}

// shakespeare races to a validation loss of 1.76. The peers have our model, with
// which AdamW at 0.003 gets there in 1,100 steps; learned positions need 2,000.
func shakespeare(s *suite) ([]comparison, error) {
	path := publicData(plays)
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	ours := timed("descent", func() (float64, error) {
		result, err := lm.Train(context.Background(), string(text), lm.Config{})
		if err != nil {
			return 0, err
		}
		return result.ValidationLoss, nil
	})
	torch := s.peer("transformer_torch.py", path)
	c, err := s.race(comparison{title: "That transformer on Tiny Shakespeare to validation loss 1.76, ours by default", target: 2, quality: "validation loss"},
		ours, torch.call("torch, AdamW", "train", "adamw", "1100"), torch.call("torch, Muon", "train", "muon", "560"))
	if err != nil || s.oursOnly {
		return []comparison{c}, err
	}
	beside := comparison{title: "The same beside Muon in torch, with our settings", quality: c.quality, ours: c.ours, peers: c.peers[1:]}
	c.peers = c.peers[:1]
	return []comparison{c, beside}, nil
}
