// Package ir is the intermediate representation of a computation: ops, shapes,
// derivatives, execution order and liveness. It depends on no precision or
// device. Package autodiff traces graphs, and back ends execute their plans.
//
// The methods that build nodes simplify as they go. They assume shapes that
// the tracer has checked, except where their comments name an error.
package ir

import (
	"cmp"
	"fmt"
	"math"
	"slices"
)

// A Graph holds nodes in topological order. It is built by one goroutine.
type Graph struct {
	Params, Inputs []*Node // in order of declaration
	ParamCount     int     // elements in the flat parameter buffer

	nodes     []*Node
	interned  map[nodeKey]*Node
	maskCount int
	err       error
}

// A Node is immutable once it is in a graph.
type Node struct {
	Graph *Graph
	ID    int
	Op    Op
	In    []*Node
	Shape Shape
	Attr  Attr

	Name   string    // of a parameter or input
	Data   []float64 // of a constant
	Starts []int     // of Assemble
}

// nodeKey identifies common subexpressions.
type nodeKey struct {
	op       Op
	in       [4]*Node
	shape    Shape
	attr     Attr
	constant uint64
}

// A GraphError is the first invalid operation of a graph.
type GraphError struct{ Operation, Detail string }

func (e *GraphError) Error() string { return "autodiff: " + e.Operation + ": " + e.Detail }

// NewGraph returns an empty graph.
func NewGraph() *Graph { return &Graph{interned: map[nodeKey]*Node{}} }

// Err returns the first error in building the graph.
func (g *Graph) Err() error { return g.err }

// Fail records an error, unless there was an earlier one, and returns a placeholder.
func (g *Graph) Fail(operation, format string, args ...any) *Node {
	if g.err == nil {
		g.err = &GraphError{operation, fmt.Sprintf(format, args...)}
	}
	return g.placeholder()
}

func (g *Graph) placeholder() *Node { return g.Const(math.NaN()) }

// Const returns a scalar constant.
func (g *Graph) Const(c float64) *Node {
	return g.intern(nodeKey{op: Const, constant: math.Float64bits(c)}, func() *Node { return g.Data([]float64{c}, Shape{}) })
}

// Data returns a constant tensor, which keeps values.
func (g *Graph) Data(values []float64, s Shape) *Node {
	return g.append(&Node{Op: Const, Shape: s, Data: values})
}

// Param appends a parameter to the flat buffer.
func (g *Graph) Param(name string, s Shape) *Node {
	n := g.append(&Node{Op: Param, Shape: s, Name: name, Attr: Attr{Offset: g.ParamCount}})
	g.Params = append(g.Params, n)
	g.ParamCount += s.Size(0)
	return n
}

// Input declares an [Input], [Indices] or [Sparse] node.
func (g *Graph) Input(op Op, name string, s Shape, classCount int) *Node {
	n := g.append(&Node{Op: op, Shape: s, Name: name, Attr: Attr{Offset: len(g.Inputs), Count: classCount}})
	g.Inputs = append(g.Inputs, n)
	return n
}

// Apply returns the node of an op. Operands of another graph or of the wrong kind are an error.
func (g *Graph) Apply(op Op, s Shape, attr Attr, in ...*Node) *Node {
	if !g.checkOperands(op.String(), definitions[op].indexed, in...) {
		return g.placeholder()
	}
	key := nodeKey{op: op, shape: s, attr: attr}
	copy(key.in[:], in)
	return g.intern(key, func() *Node { return g.append(&Node{Op: op, In: slices.Clone(in), Shape: s, Attr: attr}) })
}

// checkOperands reports whether the graph is still valid after using the operands.
func (g *Graph) checkOperands(operation string, indexed bool, in ...*Node) bool {
	for i, x := range in {
		switch {
		case x.Graph != g:
			g.err = cmp.Or(g.err, x.Graph.err)
			g.Fail(operation, "the operands belong to different graphs")
			x.Graph.err = cmp.Or(x.Graph.err, g.err)
		case (x.Op == Indices || x.Op == Sparse) && (i > 0 || !indexed):
			g.Fail(operation, "%q was declared with %s and holds no dense numbers", x.Name, x.Op)
		}
	}
	return g.err == nil
}

func (g *Graph) intern(key nodeKey, build func() *Node) *Node {
	n := g.interned[key]
	if n == nil {
		n = build()
		g.interned[key] = n
	}
	return n
}

func (g *Graph) append(n *Node) *Node {
	n.Graph, n.ID = g, len(g.nodes)
	g.nodes = append(g.nodes, n)
	return n
}

// Ancestors returns the roots and all that they are computed from, in topological order.
// The graph must have no error.
func (g *Graph) Ancestors(roots ...*Node) []*Node {
	needed := make([]bool, len(g.nodes))
	for _, root := range roots {
		needed[root.ID] = true
	}
	var nodes []*Node
	for id, n := range slices.Backward(g.nodes) {
		if !needed[id] {
			continue
		}
		nodes = append(nodes, n)
		for _, x := range n.In {
			needed[x.ID] = true
		}
	}
	slices.Reverse(nodes)
	return nodes
}

// ScalarValue returns the value of n if it is a scalar constant.
func (n *Node) ScalarValue() (c float64, ok bool) {
	if n.Op == Const && n.Shape.IsScalar() {
		return n.Data[0], true
	}
	return 0, false
}

// A Handle lets a public type carry a node that only this module can reach:
// embed it under an unexported name, and call [NodeOf].
type Handle struct{ target *Node }

// NewHandle returns a handle on n.
func NewHandle(n *Node) Handle { return Handle{n} }

func (h Handle) unwrap() *Node { return h.target }

// NodeOf returns the node of a value that embeds a [Handle]. For a zero value
// it returns a placeholder whose graph has an error, which spreads to any graph that uses it.
func NodeOf[V interface{ unwrap() *Node }](v V) *Node {
	if n := v.unwrap(); n != nil {
		return n
	}
	return NewGraph().Fail("Value", "a zero Value was used; values come from a Graph")
}
