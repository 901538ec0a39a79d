package autodiff

import "github.com/descent/descent/internal/ir"

// Softmax turns each row of v into probabilities.
func (v Value) Softmax() Value {
	x := v.node()
	return v.withNode(x.Graph.Apply(ir.Softmax, x.Shape, ir.Attr{}, x))
}

// CrossEntropy takes each row of v as logits, and returns the [Batch] vector of
// the negative log-probabilities of the classes that a [Graph.Indices] input names.
func (v Value) CrossEntropy(labels Value) Value {
	if labels.node().Op != ir.Indices {
		return v.Graph().Fail("CrossEntropy", "the labels must be declared with Indices")
	}
	if expected := ir.Matrix(Batch, labels.Classes()); !v.shape().SameLayout(expected) {
		return v.Graph().Fail("CrossEntropy", "the logits have shape %v and the classes of %q need %v", v.shape(), labels.Name(), expected)
	}
	return v.apply(ir.CrossEntropy, ir.Vector(Batch), ir.Attr{}, labels.node(), v.node())
}

// LayerNorm brings each row of v to mean 0 and variance 1 (with 1e-5 added to
// the variance), multiplies it by the vector gain and adds the vector bias.
func (v Value) LayerNorm(gain, bias Value) Value {
	if row := ir.Vector(v.shape().Cols()); gain.shape() != row || bias.shape() != row {
		return v.Graph().Fail("LayerNorm", "shape %v needs a gain and a bias of shape %v, not %v and %v", v.shape(), row, gain.shape(), bias.shape())
	}
	return v.apply(ir.LayerNorm, v.shape(), ir.Attr{}, v.node(), gain.node(), bias.node())
}

// Dropout zeroes each element of v with the given probability, and scales the
// others to keep the mean. It acts only in an [Objective], on the steps of a
// stochastic run or those that [Objective.SetDropout] names.
func (v Value) Dropout(rate float64) Value {
	if !(rate >= 0 && rate < 1) {
		return v.Graph().Fail("Dropout", "the rate %v is not in [0, 1)", rate)
	}
	if rate == 0 {
		return v
	}
	return v.withNode(v.node().Dropout(rate))
}

// MaxSequence is the longest sequence that attention takes.
const MaxSequence = 1 << 14

// Attention is causal self-attention with rotary positions. Each row of v is
// one token's query, key and value side by side, each of them divided among the
// heads. Every length rows form a sequence, of which the last may be shorter.
// The result has a third of v's columns.
func (v Value) Attention(heads, length int) Value { return v.attend(ir.Attention, heads, length) }

// CachedAttention is [Value.Attention] for generating one sequence piece by
// piece. The rows of a run continue from [Program.SetPosition], and attend also
// to the earlier rows, whose keys and values the program keeps. It has no
// derivative.
func (v Value) CachedAttention(heads, length int) Value {
	return v.attend(ir.CachedAttention, heads, length)
}

func (v Value) attend(op ir.Op, heads, length int) Value {
	if length < 1 || length > MaxSequence {
		return v.Graph().Fail(op.String(), "the length %d is not from 1 to %d", length, MaxSequence)
	}
	x, cols := v.node(), v.shape().Cols()
	if x.Shape != ir.Matrix(Batch, cols) || heads < 1 || heads > cols || cols%(6*heads) != 0 {
		return v.Graph().Fail(op.String(), "shape %v is not a batch of queries, keys and values for %d heads of even width", x.Shape, heads)
	}
	width := cols / 3
	return v.apply(op, ir.Matrix(Batch, width), ir.Attr{Count: heads, Length: length}, x, x.Graph.RotaryTable(length, width/heads/2))
}
