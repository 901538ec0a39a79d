package fitted

import (
	"errors"
	"maps"
	"slices"

	"github.com/descent/descent/autodiff"
	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/num"
	"github.com/descent/descent/internal/schema"
	"github.com/descent/descent/internal/tensorfile"
)

const (
	kindNetwork = "network"
	// networkTileRows is the number of rows in one forward pass.
	networkTileRows = 128
)

// Network is the body of a multilayer perceptron, or of an ensemble of them.
type Network struct {
	graph   *NetworkGraph
	program *autodiff.Program[float32]
	params  []float32
	inputs  *Scaling
	// An output in the user's units is shift + scale times the graph's.
	shift, scale float64
	linear       *block.Linear[float64] // of the unscaled features, and added to that; it may be nil
}

// NewNetwork joins a graph to its parameters and scalings, which it retains.
func NewNetwork(g *NetworkGraph, params []float32, inputs *Scaling, shift, scale float64) (*Network, error) {
	program, err := autodiff.NewProgram[float32](networkTileRows, g.Output)
	return &Network{graph: g, program: program, params: params, inputs: inputs, shift: shift, scale: scale}, err
}

// WithLinear returns the sum of the network and a linear map of the unscaled features, which may be nil.
func (n *Network) WithLinear(linear *block.Linear[float64]) *Network {
	sum := *n
	sum.linear = linear
	return &sum
}

// ShiftOutputs adds a constant to each output. It must not be called once a [Model] has the network.
func (n *Network) ShiftOutputs(shifts []float64) {
	if len(shifts) == 1 {
		n.shift += shifts[0]
		return
	}
	biases := ParamValues(n.params, n.graph.Layers[len(n.graph.Layers)-1].Bias)
	for c, shift := range shifts {
		biases[c] += float32(shift / n.scale)
	}
}

// NetworkParts define a network's outputs as Shift + Scale·Graph(Inputs(features)) + Linear(features) + offset.
// They must not be changed.
type NetworkParts struct {
	Spec         NetworkSpec
	Graph        *NetworkGraph // has no inputs but "dense" and "sparse"; it is for reading, not for Bind
	Params       []float32
	Inputs       *Scaling
	Shift, Scale float64
	Linear       *block.Linear[float64] // may be nil
}

// Parts returns the definition of the network.
func (n *Network) Parts() (parts NetworkParts, err error) {
	g := n.graph
	if g.Knots != nil {
		dense, outputs := g.dense.Shape()[1], g.Output.Shape()[1]
		g, err = g.spec.trace(dense, g.Embedding.Len/g.Layers[0].Bias.Len, outputs, g.Knots, func(g *NetworkGraph) autodiff.Value { return g.Knots.traceBasis(g.dense) })
	}
	return NetworkParts{n.graph.spec, g, n.params, n.inputs, n.shift, n.scale, n.linear}, err
}

// Spec describes the network's layers.
func (n *Network) Spec() *NetworkSpec { return &n.graph.spec }

// Kind implements [Body].
func (n *Network) Kind() string { return kindNetwork }

// ParameterCount implements [Body].
func (n *Network) ParameterCount() int {
	if n.linear == nil {
		return len(n.params)
	}
	return len(n.params) + len(n.linear.Bias) + len(n.linear.Dense) + len(n.linear.Sparse)
}

// Parameters implements [Body].
func (n *Network) Parameters(*schema.Schema) []Parameter { return nil }

// NewEvaluator implements [Body].
func (n *Network) NewEvaluator() Evaluator {
	program := n.program.Clone()
	var tile block.Block[float64]
	var scaled block.Block[float32]
	var buffers BindBuffers
	var scratch block.Scratch[float64]
	return func(z []float64, rows *block.Block[float64]) {
		if n.linear != nil {
			rows.Margins(z, n.linear, &scratch)
		}
		for first := 0; first < rows.Rows; first += networkTileRows {
			tile.View(rows, first, min(first+networkTileRows, rows.Rows))
			scaled.Reset(rows.Columns)
			AppendScaled(&scaled, &tile, n.inputs, nil)
			n.graph.Bind(program, &scaled, &buffers)
			if err := program.Run(n.params); err != nil {
				panic(err) // rows of the model's own schema always fit
			}
			n.unscale(z[first:], rows.Rows, program.Output(0), &tile)
		}
	}
}

// unscale transposes a tile's outputs into z, stride apart, in the user's units.
// With a linear term, z holds that and the offsets already.
func (n *Network) unscale(z []float64, stride int, out []float32, tile *block.Block[float64]) {
	outputs := len(out) / tile.Rows
	for r := range tile.Rows {
		shift := n.shift
		if len(tile.Offsets) > 0 {
			shift += tile.Offsets[r]
		}
		for c, v := range out[r*outputs:][:outputs] {
			if n.linear != nil {
				shift = n.shift + z[c*stride+r]
			}
			z[c*stride+r] = shift + n.scale*float64(v)
		}
	}
}

// Store implements [Body]. Weights are outputs × inputs, as PyTorch has them.
func (n *Network) Store(f *tensorfile.File) {
	for _, m := range n.graph.members {
		for i, layer := range m.Layers {
			outputs, inputs := layer.Bias.Len, layer.Weight.Len/layer.Bias.Len
			transposed := make([]float32, layer.Weight.Len)
			transpose(transposed, ParamValues(n.params, layer.Weight), inputs, outputs)
			tensorfile.Put(f, m.layerName(i, "weight"), transposed, outputs, inputs)
			tensorfile.Put(f, m.layerName(i, "bias"), ParamValues(n.params, layer.Bias))
		}
		for name, table := range m.tables() {
			tensorfile.Put(f, name, ParamValues(n.params, table), table.Shape...)
		}
	}
	if n.graph.Knots != nil {
		n.graph.Knots.store(f)
	}
	if l := n.linear; l != nil {
		outputs := len(l.Bias)
		tensorfile.Put(f, "linear.bias", l.Bias)
		tensorfile.Put(f, "linear.weight.dense", l.Dense, outputs, len(l.Dense)/outputs)
		tensorfile.Put(f, "linear.weight.sparse", l.Sparse, outputs, len(l.Sparse)/outputs)
	}
	n.inputs.store(f)
	tensorfile.Put(f, "output.shift", []float64{n.shift})
	tensorfile.Put(f, "output.scale", []float64{n.scale})
}

// transpose sets dst from a rows×cols matrix, a cache line of dst's columns at a time.
func transpose(dst, src []float32, rows, cols int) {
	const blockRows = 16
	for firstRow := 0; firstRow < rows; firstRow += blockRows {
		for j := range cols {
			segment := dst[j*rows+firstRow:][:min(blockRows, rows-firstRow)]
			for i := range segment {
				segment[i] = src[(firstRow+i)*cols+j]
			}
		}
	}
}

func loadNetwork(f *tensorfile.File, d *Description) (Body, error) {
	if d.Network == nil {
		return nil, errors.New("its description lacks the network's layers")
	}
	if err := d.Network.Check(); err != nil {
		return nil, err
	}
	knots, err := loadKnots(f, d)
	if err != nil {
		return nil, err
	}
	g, err := d.Network.Trace(d.Schema.DenseCount(), d.Schema.SparseCount(), d.OutputCount(), knots)
	if err != nil {
		return nil, err
	}
	params, paramsErr := loadParams(f, g)
	inputs, inputsErr := loadScaling(f, d.Schema)
	shift, shiftErr := tensorfile.Get[float64](f, "output.shift", 1)
	scale, scaleErr := tensorfile.Get[float64](f, "output.scale", 1)
	linear, linearErr := loadLinearTerm(f, d)
	if err := errors.Join(paramsErr, inputsErr, shiftErr, scaleErr, linearErr); err != nil {
		return nil, err
	}
	if !num.Finite(shift[0]) || !num.Finite(scale[0]) {
		return nil, errors.New("the scale of its output is not finite")
	}
	network, err := NewNetwork(g, params, inputs, shift[0], scale[0])
	return network.WithLinear(linear), err
}

// loadLinearTerm returns nil if the file has none.
func loadLinearTerm(f *tensorfile.File, d *Description) (*block.Linear[float64], error) {
	var l *block.Linear[float64]
	var errs [3]error
	if slices.Contains(f.Names(), "linear.bias") {
		l = new(block.Linear[float64])
		l.Bias, errs[0] = tensorfile.Get[float64](f, "linear.bias", d.OutputCount())
		l.Dense, errs[1] = tensorfile.Get[float64](f, "linear.weight.dense", d.OutputCount()*d.Schema.DenseCount())
		l.Sparse, errs[2] = tensorfile.Get[float64](f, "linear.weight.sparse", d.OutputCount()*d.Schema.SparseCount())
	}
	return l, errors.Join(errs[:]...)
}

// loadParams allocates only after the file has proved to hold every tensor.
func loadParams(f *tensorfile.File, g *NetworkGraph) ([]float32, error) {
	tensors := map[string][]float32{}
	for _, m := range g.members {
		expected := m.tables()
		for i, layer := range m.Layers {
			expected[m.layerName(i, "weight")], expected[m.layerName(i, "bias")] = layer.Weight, layer.Bias
		}
		for _, name := range slices.Sorted(maps.Keys(expected)) {
			tensor, err := tensorfile.View[float32](f, name, expected[name].Len)
			if err != nil {
				return nil, err
			}
			tensors[name] = tensor
		}
	}
	params := make([]float32, g.NumParams())
	for _, m := range g.members {
		for name, table := range m.tables() {
			copy(ParamValues(params, table), tensors[name])
		}
		for i, layer := range m.Layers {
			transpose(ParamValues(params, layer.Weight), tensors[m.layerName(i, "weight")], layer.Bias.Len, layer.Weight.Len/layer.Bias.Len)
			copy(ParamValues(params, layer.Bias), tensors[m.layerName(i, "bias")])
		}
	}
	return params, nil
}
