package ir

import (
	"errors"
	"fmt"
	"slices"
)

// A Plan says what to compute and in which order. It does not change when its graph grows.
type Plan struct {
	Graph      *Graph
	MaxRows    int // of a batch
	ParamCount int
	Training   bool // whether there are gradients, and dropout can act

	Nodes        []*Node // in execution order
	ForwardCount int     // the nodes before this index give Outputs, and the others Gradients
	Outputs      []*Node
	Params       []*Node
	Gradients    []*Node // for each of Params, a node that can be computed straight into the gradient buffer

	Inputs      []*Node // all that were declared
	Reads       []bool  // whether each of Inputs is needed
	Batched     bool    // whether any node has a Batch dimension
	CacheLength int     // the shortest sequence that a CachedAttention holds, or 0

	idLimit int // exceeds every node's ID
}

// NewPlan plans the outputs and, for training, the gradient of the first.
func NewPlan(maxRows int, outputs []*Node, training bool) (*Plan, error) {
	if len(outputs) == 0 {
		return nil, errors.New("autodiff: there are no outputs to compute")
	}
	g := outputs[0].Graph
	if !g.checkOperands("output", false, outputs...) {
		return nil, g.err
	}
	p := &Plan{
		Graph: g, MaxRows: maxRows, ParamCount: g.ParamCount, Training: training, Outputs: outputs, Params: g.Params,
		Nodes: g.Ancestors(outputs...), Inputs: g.Inputs, Reads: make([]bool, len(g.Inputs)),
	}
	p.ForwardCount = len(p.Nodes)
	if training {
		p.scheduleGradients()
	}
	if g.err != nil {
		return nil, g.err
	}
	p.idLimit = len(g.nodes)
	for _, n := range p.Nodes {
		if n.Shape.IsBatched() && (maxRows < 1 || maxRows > maxElements/n.Shape.Size(1)) {
			return nil, fmt.Errorf("autodiff: %s of shape %v cannot be planned for batches of up to %d rows", n.Op, n.Shape, maxRows)
		}
		p.Batched = p.Batched || n.Shape.IsBatched()
		switch {
		case n.Op == Input, n.Op == Indices, n.Op == Sparse:
			p.Reads[n.Attr.Offset] = true
		case n.Op == CachedAttention && (p.CacheLength == 0 || n.Attr.Length < p.CacheLength):
			p.CacheLength = n.Attr.Length
		}
	}
	return p, nil
}

func (p *Plan) scheduleGradients() {
	g := p.Graph
	p.Gradients = p.Outputs[0].Gradients(p.Params)
	forward, claimed := make(map[*Node]bool, len(p.Nodes)), map[*Node]bool{}
	for _, n := range p.Nodes {
		forward[n] = true
	}
	for i, dx := range p.Gradients {
		for dx.Op == View && dx.Shape.Size(0) == dx.In[0].Shape.Size(0) {
			dx = dx.In[0]
		}
		if !dx.Op.Computes() || definitions[dx.Op].saves || claimed[dx] || forward[dx] {
			dx = g.Assemble(dx.Shape, []*Node{dx}, []int{0})
		}
		p.Gradients[i] = dx
		claimed[dx] = true
	}
	p.Nodes = append(p.Nodes, slices.DeleteFunc(g.Ancestors(p.Gradients...), func(n *Node) bool { return forward[n] })...)
}

// HasOp reports whether the plan executes op.
func (p *Plan) HasOp(op Op) bool {
	return slices.ContainsFunc(p.Nodes, func(n *Node) bool { return n.Op == op })
}
