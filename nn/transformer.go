package nn

import (
	"strconv"

	"github.com/descent/descent/autodiff"
)

// A Transformer predicts each next token of a sequence. Its blocks normalise
// before attending, with rotary positions, and before a GELU layer four times
// as wide as the model.
type Transformer struct {
	Layers, Heads int
	Width         int     // a multiple of twice Heads
	Context       int     // rows in a sequence
	Dropout       float64 // on what each half of a block adds
	Cached        bool    // for generation: see [autodiff.Value.CachedAttention]
}

// Apply returns the logits of the token that follows each of tokens, which is
// an [autodiff.Graph.Indices] input.
func (t Transformer) Apply(name string, tokens autodiff.Value) autodiff.Value {
	x := Embedding(name+".embedding", t.Width, tokens)
	for i := range t.Layers {
		x = t.block(name+"."+strconv.Itoa(i), x)
	}
	return Dense(name+".head", tokens.Classes(), LayerNorm(name+".norm", x))
}

// block starts as the identity, so that depth does not disturb the first steps.
func (t Transformer) block(name string, x autodiff.Value) autodiff.Value {
	attend := autodiff.Value.Attention
	if t.Cached {
		attend = autodiff.Value.CachedAttention
	}
	project := func(part string, x autodiff.Value, width int, gain float64) autodiff.Value {
		return x.MatMul(weight(name+"."+part+".weight", x, width, gain))
	}
	qkv := project("qkv", LayerNorm(name+".norm1", x), 3*t.Width, 1)
	x = x.Add(project("out", attend(qkv, t.Heads, t.Context), t.Width, 0).Dropout(t.Dropout))
	hidden := project("up", LayerNorm(name+".norm2", x), 4*t.Width, 1).GELU()
	return x.Add(project("down", hidden, t.Width, 0).Dropout(t.Dropout))
}
