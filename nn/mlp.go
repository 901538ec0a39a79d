package nn

import (
	"strconv"

	"github.com/descent/descent/autodiff"
)

// An MLP is a multilayer perceptron.
type MLP struct {
	Hidden     []int // the width of each hidden layer
	Outputs    int
	Activation func(autodiff.Value) autodiff.Value // such as autodiff.Value.GELU; nil means ReLU
	Dropout    float64                             // after each hidden layer
}

// Apply returns the outputs for the inputs, which are those of [Dense]. The
// layers are named name.0, name.1 and so on.
func (m MLP) Apply(name string, x autodiff.Value, more ...autodiff.Value) autodiff.Value {
	activate := m.Activation
	if activate == nil {
		activate = autodiff.Value.ReLU
	}
	for i, width := range m.Hidden {
		x, more = activate(Dense(name+"."+strconv.Itoa(i), width, x, more...)).Dropout(m.Dropout), nil
	}
	return Dense(name+"."+strconv.Itoa(len(m.Hidden)), m.Outputs, x, more...)
}
