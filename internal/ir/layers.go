package ir

import "github.com/descent/descent/internal/kernel"

func init() {
	definitions[MatMul] = definition{name: "MatMul", derivative: differentiateMatMul}
	definitions[SparseMatMul] = definition{name: "MatMul", indexed: true,
		derivative: func(y, dy *Node, _ int) *Node {
			return y.Graph.Apply(SparseMatMulGrad, y.In[1].Shape, Attr{}, y.In[0], dy)
		}}
	definitions[SparseMatMulGrad] = definition{name: "MatMul gradient", indexed: true}
	definitions[Lookup] = definition{name: "Lookup", indexed: true,
		derivative: func(y, dy *Node, _ int) *Node { return y.Graph.Apply(LookupGrad, y.In[1].Shape, Attr{}, y.In[0], dy) }}
	definitions[LookupGrad] = definition{name: "Lookup gradient", indexed: true}

	definitions[Softmax] = definition{name: "Softmax",
		derivative: func(y, dy *Node, _ int) *Node { return y.Graph.Apply(SoftmaxGrad, y.Shape, Attr{}, dy, y) }}
	definitions[SoftmaxGrad] = definition{name: "Softmax gradient"}
	definitions[CrossEntropy] = definition{name: "CrossEntropy", indexed: true, saves: true,
		derivative: func(y, dy *Node, _ int) *Node {
			return y.Graph.Apply(CrossEntropyGrad, y.In[1].Shape, Attr{}, y.In[0], y, dy.unbroadcast())
		}}
	definitions[CrossEntropyGrad] = definition{name: "CrossEntropy gradient", indexed: true}

	definitions[LayerNorm] = definition{name: "LayerNorm", saves: true, derivative: differentiateLayerNorm}
	definitions[LayerNormGrad] = definition{name: "LayerNorm gradient", saves: true}
	definitions[LayerNormParamGrad] = definition{name: "LayerNorm gradient"}
	definitions[Dropout] = definition{name: "Dropout",
		derivative: func(y, dy *Node, _ int) *Node { return y.Graph.Apply(Dropout, y.Shape, y.Attr, dy) }}

	definitions[Attention] = definition{name: "Attention", saves: true, sequential: true,
		derivative: func(y, dy *Node, _ int) *Node {
			return y.Graph.Apply(AttentionGrad, y.In[0].Shape, y.Attr, y.In[0], y.In[1], y, dy)
		}}
	definitions[AttentionGrad] = definition{name: "Attention gradient", sequential: true}
	definitions[CachedAttention] = definition{name: "CachedAttention", sequential: true}
}

func differentiateMatMul(y, dy *Node, i int) *Node {
	a, b := y.In[0], y.In[1]
	if y.Attr.ReLU {
		dy = dy.reluGrad(y)
	}
	switch {
	case i == 0:
		return y.Graph.Apply(MatMul, a.Shape, Attr{TransB: !y.Attr.TransB}, dy, b)
	case i == 1 && y.Attr.TransB:
		return y.Graph.Apply(MatMul, b.Shape, Attr{TransA: true}, dy, a)
	case i == 1:
		return y.Graph.Apply(MatMul, b.Shape, Attr{TransA: true}, a, dy)
	}
	return dy
}

func differentiateLayerNorm(y, dy *Node, i int) *Node {
	dx := y.Graph.Apply(LayerNormGrad, y.Shape, Attr{}, dy, y.In[0], y.In[1], y)
	if i == 0 {
		return dx
	}
	return y.Graph.Apply(LayerNormParamGrad, y.In[i].Shape, Attr{Offset: (i - 1) * y.Shape.Cols()}, dx)
}

// Dropout applies a new mask to n.
func (n *Node) Dropout(rate float64) *Node {
	n.Graph.maskCount++
	return n.Graph.Apply(Dropout, n.Shape, Attr{Rate: rate, Offset: n.Graph.maskCount}, n)
}

// RotaryTable returns the cosines of the rotary angles by position, and then the sines.
func (g *Graph) RotaryTable(length, pairCount int) *Node {
	s := Matrix(2*length, pairCount)
	return g.intern(nodeKey{op: Const, shape: s}, func() *Node {
		table := make([]float64, s.Size(0))
		kernel.RotaryAngles(table[:length*pairCount], table[length*pairCount:], pairCount)
		return g.Data(table, s)
	})
}
