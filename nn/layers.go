// Package nn builds neural networks as [autodiff] graphs.
//
// A layer is a function that declares its parameters, with sound starting
// values, under the name it is given. What has no parameters is a method of
// [autodiff.Value]: ReLU, GELU, Tanh, Dropout, Attention, Softmax, CrossEntropy,
// and Add for a residual connection. Weights are stored as inputs × outputs.
package nn

import (
	"math"
	"strconv"

	"github.com/descent/descent/autodiff"
)

// Dense returns x·W + b, with the given number of columns. x is a batch of rows,
// dense or sparse. Further inputs act as further columns of x, which is how
// numeric and sparse features meet in a first layer.
//
// Its parameters are name.weight, then name.weight1 and so on for the further
// inputs, and name.bias. The weights start so as to keep the variance of x.
func Dense(name string, width int, x autodiff.Value, more ...autodiff.Value) autodiff.Value {
	gain := 1 / math.Sqrt(float64(1+len(more)))
	w := weight(name+".weight", x, width, gain)
	terms := make([]autodiff.Value, len(more))
	for i, x := range more {
		terms[i] = asMatrix(x).MatMul(weight(name+".weight"+strconv.Itoa(i+1), x, width, gain))
	}
	y := asMatrix(x).Affine(w, x.Graph().Param(name+".bias", width))
	for _, term := range terms {
		y = y.Add(term)
	}
	return y
}

// Embedding returns a learned vector of the given width for each index of an
// [autodiff.Graph.Indices] input. Its parameter is name.weight.
func Embedding(name string, width int, indices autodiff.Value) autodiff.Value {
	g := indices.Graph()
	if indices.Classes() == 0 {
		return g.Fail("Embedding", "the input of %q must be declared with Indices", name)
	}
	return g.Param(name+".weight", indices.Classes(), width).Init(autodiff.Normal(1)).Lookup(indices)
}

// LayerNorm normalises each row of x. Its parameters are name.weight and name.bias.
func LayerNorm(name string, x autodiff.Value) autodiff.Value {
	g, width := x.Graph(), columns(x)
	return x.LayerNorm(g.Param(name+".weight", width).Init(autodiff.Fill(1)), g.Param(name+".bias", width))
}

// weight declares a matrix that multiplies the deviation of x by about gain.
func weight(name string, x autodiff.Value, width int, gain float64) autodiff.Value {
	inputs := columns(x)
	return x.Graph().Param(name, inputs, width).Init(autodiff.Uniform(gain * math.Sqrt(3/float64(inputs))))
}

func columns(x autodiff.Value) int {
	if dims := x.Shape(); len(dims) > 0 && dims[len(dims)-1] != autodiff.Batch {
		return dims[len(dims)-1]
	}
	return 1
}

// asMatrix takes one number per row as one column.
func asMatrix(x autodiff.Value) autodiff.Value {
	if dims := x.Shape(); len(dims) == 1 && dims[0] == autodiff.Batch {
		return x.Reshape(autodiff.Batch, 1)
	}
	return x
}
