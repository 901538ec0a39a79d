package minibatch

import (
	"slices"

	"github.com/descent/descent"
	"github.com/descent/descent/internal/ir"
)

// Matrices tells [descent.Muon] which parameters are hidden layers: the matrices
// of products that have a layer before them and a layer after them. Embeddings,
// input layers and output layers suit AdamW better.
func (o *Objective[T]) Matrices() []descent.Matrix {
	nodes := o.loss.Graph.Ancestors(o.loss)
	isLayer := func(n *ir.Node) bool { return n.Op == ir.MatMul || n.Op == ir.SparseMatMul || n.Op == ir.Lookup }
	followsLayer, precedesLayer := map[*ir.Node]bool{}, map[*ir.Node]bool{}
	for _, n := range nodes {
		followsLayer[n] = slices.ContainsFunc(n.In, func(x *ir.Node) bool { return followsLayer[x] || isLayer(x) })
	}
	hidden := map[*ir.Node]bool{} // false for a parameter that any other kind of layer uses too
	for _, n := range slices.Backward(nodes) {
		for _, x := range n.In {
			precedesLayer[x] = precedesLayer[x] || precedesLayer[n] || isLayer(n)
		}
		if isLayer(n) {
			wasHidden, seen := hidden[n.In[1]]
			hidden[n.In[1]] = (wasHidden || !seen) && n.Op == ir.MatMul && followsLayer[n] && precedesLayer[n]
		}
	}
	var matrices []descent.Matrix
	for _, p := range o.loss.Graph.Params {
		if hidden[p] {
			matrices = append(matrices, descent.Matrix{Offset: p.Attr.Offset, Rows: p.Shape.Dim(0), Cols: p.Shape.Dim(1)})
		}
	}
	return matrices
}

// WeightDecay returns the option that decays matrices at the given rate, and
// spares biases and gains.
func (o *Objective[T]) WeightDecay(rate float64) descent.WeightDecay {
	decay := descent.WeightDecay{Rate: rate}
	for _, p := range o.graph.Params() {
		if len(p.Shape) < 2 {
			decay.Exempt = append(decay.Exempt, descent.Span{Start: p.Offset, End: p.Offset + p.Len})
		}
	}
	return decay
}
