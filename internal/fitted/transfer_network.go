package fitted

import (
	"errors"
	"fmt"
	"slices"

	"github.com/descent/descent/internal/kernel"
)

// Network returns the network for the data's schema, which must have the layers of spec. A new column has
// weights of 0, and a Scale of 0 for the trainer to fill in. The first layer's bias takes the mean input of one that has vanished.
func (t *Transfer) Network(from *Network, spec *NetworkSpec) (*Network, error) {
	source := &from.graph.spec
	switch {
	case len(source.Members) > 0 || source.Splines || from.linear != nil:
		return nil, errors.New("it is an ensemble, which is always trained from the start")
	case !slices.Equal(source.Hidden, spec.Hidden) || source.Activation != spec.Activation:
		return nil, fmt.Errorf("it has %v, and this fit has %v", source, spec)
	}
	g, err := spec.Trace(len(t.dense), len(t.sparse), len(t.outputs), nil)
	if err != nil {
		return nil, err
	}
	params := make([]float32, g.NumParams())
	t.copyFirstLayer(params, g, from)
	last := len(g.Layers) - 1
	for i := 1; i < last; i++ {
		copy(ParamValues(params, g.Layers[i].Weight), ParamValues(from.params, from.graph.Layers[i].Weight))
		copy(ParamValues(params, g.Layers[i].Bias), ParamValues(from.params, from.graph.Layers[i].Bias))
	}
	t.combineOutputs(ParamValues(params, g.Layers[last].Weight), ParamValues(from.params, from.graph.Layers[last].Weight))
	t.combineOutputs(ParamValues(params, g.Layers[last].Bias), ParamValues(from.params, from.graph.Layers[last].Bias))
	var shiftFactor float64 // it matters only for one output, since a classifier's outputs otherwise all get the same shift
	for _, term := range t.outputs[0] {
		shiftFactor += term.factor
	}
	return NewNetwork(g, params, t.gatherScaling(from.inputs), shiftFactor*from.shift, from.scale)
}

func (t *Transfer) copyFirstLayer(params []float32, g *NetworkGraph, from *Network) {
	source := from.graph
	weights, embedding := ParamValues(from.params, source.Layers[0].Weight), ParamValues(from.params, source.Embedding)
	bias := ParamValues(params, g.Layers[0].Bias)
	width, means, s := len(bias), t.meanFeatures(), from.inputs
	addGatheredRows(ParamValues(params, g.Layers[0].Weight), 1, weights, t.dense, width)
	addGatheredRows(ParamValues(params, g.Embedding), 1, embedding, t.sparse, width)
	copy(bias, ParamValues(from.params, source.Layers[0].Bias))
	for _, j := range t.vanishedDense {
		scaled := CompressTail(min(max(float32((means[j]-s.Centre[j])*s.Scale[j]), s.Low[j]), s.High[j]), s.Knee[j])
		kernel.Axpy(scaled, weights[j*width:][:width], bias)
	}
	for _, j := range t.vanishedColumns {
		kernel.Add(bias, bias, embedding[j*width:][:width])
	}
}

// combineOutputs fills a matrix with a column for each of the data's outputs from one with a column for each of the model's.
func (t *Transfer) combineOutputs(dst, src []float32) {
	rows := len(dst) / len(t.outputs)
	for row := range rows {
		for c, terms := range t.outputs {
			for _, term := range terms {
				dst[row*len(t.outputs)+c] += float32(term.factor) * src[row*(len(src)/rows)+term.output]
			}
		}
	}
}

func (t *Transfer) gatherScaling(from *Scaling) *Scaling {
	sources := t.dense
	if t.to.Indexed {
		sources = t.sparse
	}
	s := NewScaling(len(sources))
	for j, i := range sources {
		if i != noSource {
			s.Centre[j], s.Scale[j], s.Low[j], s.High[j], s.Knee[j] = from.Centre[i], from.Scale[i], from.Low[i], from.High[i], from.Knee[i]
		}
	}
	s.Prepare(t.to)
	return s
}
