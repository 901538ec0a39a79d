package lm

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/descent/descent/internal/advice"
	"github.com/descent/descent/internal/kernel"
)

// Sampling says how much to write and how to choose each character.
type Sampling struct {
	Length      int     // characters to write
	Temperature float64 // 1 follows the model, less concentrates on likely characters, and 0 takes the likeliest
	TopK        int     // choose among this many of the likeliest; 0 means all
	Seed        uint64
	Threads     int // the most to use, which changes no character; 0 means all
}

// Generate writes to w the text that follows prompt, without the prompt. The
// same arguments give the same text.
func (m *Model) Generate(ctx context.Context, w io.Writer, prompt string, s Sampling) error {
	if s.Length < 0 || s.TopK < 0 || s.Threads < 0 || !(s.Temperature >= 0) {
		return advice.Invalid("Sampling", "the length, temperature, top-k and threads cannot be negative")
	}
	window, err := m.encodePrompt(prompt)
	if err != nil {
		return fmt.Errorf("in the prompt, %w", err)
	}
	limit, cached := m.description.Context, 0
	capacity, longest := limit, limit
	if s.Length <= limit-len(window)+1 {
		capacity, longest = min(len(window)+s.Length, limit), len(window)
	}
	d := m.newDecoder(capacity, longest, s.Threads)
	defer d.close()
	out := bufio.NewWriterSize(w, 256)
	sampler := sampler{Sampling: s, random: rand.New(rand.NewPCG(s.Seed, 1))}
	for range s.Length {
		if err := ctx.Err(); err != nil {
			return errors.Join(err, out.Flush())
		}
		// Sliding by one would keep keys that depend on a longer context than any in
		// training, so a full window restarts from its later half.
		if len(window) > limit {
			window, cached = slices.Delete(window, 0, len(window)-(limit+1)/2), 0
		}
		token := sampler.sampleToken(d.predict(window[cached:], cached))
		if _, err := out.WriteRune(m.alphabet.runes[token]); err != nil {
			return err
		}
		cached, window = len(window), append(window, token)
	}
	return out.Flush()
}

// encodePrompt returns the last tokens of a prompt that fit the context.
func (m *Model) encodePrompt(prompt string) ([]int32, error) {
	prompt, err := normalizeText(prompt)
	if err != nil {
		return nil, err
	}
	tokens, err := m.alphabet.encode(cmp.Or(prompt, m.description.Opening))
	return tokens[max(0, len(tokens)-m.description.Context):], err
}

type sampler struct {
	Sampling
	random  *rand.Rand
	sorted  []float32
	weights []float64
}

func (s *sampler) sampleToken(logits []float32) int32 {
	maxLogit := slices.Max(logits)
	likeliest := int32(max(0, slices.Index(logits, maxLogit)))
	if s.Temperature == 0 {
		return likeliest
	}
	cutoff := float32(math.Inf(-1))
	if s.TopK > 0 && s.TopK < len(logits) {
		s.sorted = append(s.sorted[:0], logits...)
		slices.Sort(s.sorted)
		cutoff = s.sorted[len(logits)-s.TopK]
	}
	s.weights = s.weights[:0]
	for _, logit := range logits {
		exponent := math.Inf(-1)
		if logit >= cutoff {
			exponent = float64(logit-maxLogit) / s.Temperature
		}
		s.weights = append(s.weights, exponent)
	}
	kernel.Exp(s.weights, s.weights)
	remaining := s.random.Float64() * kernel.Sum(s.weights)
	for token, weight := range s.weights {
		remaining -= weight
		if remaining < 0 {
			return int32(token)
		}
	}
	return likeliest
}
