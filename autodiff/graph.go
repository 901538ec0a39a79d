// Package autodiff differentiates functions of scalars, vectors, matrices and
// tensors in reverse mode.
//
// A function is traced once into a [Graph], which checks shapes as it grows.
// [NewObjective] adds the gradient of a scalar loss, and [NewProgram] takes any
// outputs forward only. Both plan their buffers beforehand and then replay, in
// float32 or float64, without allocating.
//
// An error does not interrupt tracing: the graph keeps the first one, which
// [Graph.Err], NewObjective and NewProgram return.
package autodiff

import (
	"slices"

	"github.com/descent/descent/internal/ir"
)

// Float is a precision that a graph can run in.
type Float interface{ float32 | float64 }

// Batch is the leading dimension of a value that has one row per example. The
// number of rows is set by the data bound when a program runs.
const Batch = -1

// A Graph records operations. It is built by one goroutine.
type Graph struct {
	ir    *ir.Graph
	inits map[string]Init // of every parameter, by name
}

// A Value is a parameter, an input, a constant or the result of an operation.
type Value struct {
	handle
	graph *Graph
	// perRow marks a vector with an element for each row of a matrix, which
	// must not be repeated on each row of a square one.
	perRow bool
}

type handle = ir.Handle

// New returns an empty graph.
func New() *Graph { return &Graph{ir: ir.NewGraph(), inits: map[string]Init{}} }

// Err returns the first error in building the graph.
func (g *Graph) Err() error { return g.ir.Err() }

// Fail records an error in the named operation, unless there was an earlier
// one, and returns a placeholder. Layers use it to report bad arguments.
func (g *Graph) Fail(operation, format string, args ...any) Value {
	return g.wrap(g.ir.Fail(operation, format, args...))
}

func (g *Graph) wrap(n *ir.Node) Value { return Value{handle: ir.NewHandle(n), graph: g} }
func (v Value) wrap(n *ir.Node) Value  { return v.graph.wrap(n) }
func (v Value) node() *ir.Node         { return ir.NodeOf(v) }
func (v Value) shape() ir.Shape        { return v.node().Shape }

// apply returns the result of an op whose operands' shapes have been checked.
func (v Value) apply(op ir.Op, s ir.Shape, attr ir.Attr, in ...*ir.Node) Value {
	return v.wrap(v.node().Graph.Apply(op, s, attr, in...))
}

// Graph returns the graph that v belongs to. That of the zero Value holds an error.
func (v Value) Graph() *Graph {
	if v.graph == nil {
		return &Graph{ir: v.node().Graph, inits: map[string]Init{}}
	}
	return v.graph
}

// Shape returns the dimensions of v: none for a scalar.
func (v Value) Shape() []int { return v.shape().Dims() }

// Classes returns the number of classes of a [Graph.Indices] input, or the
// columns of a [Graph.Sparse] one, and zero for any other value.
func (v Value) Classes() int {
	if n := v.node(); n.Op == ir.Indices || n.Op == ir.Sparse {
		return n.Attr.Count
	}
	return 0
}

// Name returns the name of a parameter or input, and "" for any other value.
func (v Value) Name() string { return v.node().Name }

// Const returns a scalar constant.
func (g *Graph) Const(c float64) Value { return g.wrap(g.ir.Const(c)) }

// Data returns a copy of values as a constant: a vector, or a row-major tensor
// of the given dimensions.
func (g *Graph) Data(values []float64, dims ...int) Value {
	if len(dims) == 0 {
		dims = []int{len(values)}
	}
	s, err := ir.NewShape(dims...)
	if err != nil {
		return g.Fail("Data", "%v", err)
	}
	if s.IsBatched() || s.Size(0) != len(values) {
		return g.Fail("Data", "%d values do not fill shape %v", len(values), s)
	}
	return g.wrap(g.ir.Data(slices.Clone(values), s))
}

// Input declares numbers that are supplied at each run by [Program.Bind]. The
// first dimension may be [Batch].
func (g *Graph) Input(name string, dims ...int) Value {
	return g.declareInput(ir.Input, name, dims, 0)
}

// Indices declares one class number in [0, classes) for each row of the batch,
// supplied by [Program.BindIndices], for [Value.Lookup] and [Value.CrossEntropy].
func (g *Graph) Indices(name string, classes int) Value {
	if classes < 1 {
		return g.Fail("Indices", "%q has %d classes", name, classes)
	}
	return g.declareInput(ir.Indices, name, []int{Batch}, classes)
}

// Sparse declares a mostly zero matrix of [Batch] rows, supplied by
// [Program.BindSparse]. It can only be the left side of [Value.MatMul].
func (g *Graph) Sparse(name string, cols int) Value {
	return g.declareInput(ir.Sparse, name, []int{Batch, cols}, cols)
}

func (g *Graph) declareInput(op ir.Op, name string, dims []int, classCount int) Value {
	s, err := ir.NewShape(dims...)
	if err != nil {
		return g.Fail(op.String(), "%q: %v", name, err)
	}
	return g.wrap(g.ir.Input(op, name, s, classCount))
}

// Jacobian returns the derivative of every element of v with respect to each of
// the scalars wrt, as values of v's shape. Only elementwise operations may lie
// between those scalars and v, as in a curve evaluated on a batch of rows. One
// backward sweep yields all the columns, whatever their number.
func (v Value) Jacobian(wrt ...Value) []Value {
	y, leaves := v.node(), unwrapAll(wrt)
	for i, leaf := range leaves {
		if leaf.Graph != y.Graph || !leaf.Shape.IsScalar() {
			y.Graph.Fail("Jacobian", "argument %d is not a scalar of this graph", i+1)
		}
	}
	columns := make([]Value, len(wrt))
	for i, column := range y.Jacobian(leaves) {
		columns[i] = v.wrap(column)
	}
	return columns
}

func unwrapAll(values []Value) []*ir.Node {
	nodes := make([]*ir.Node, len(values))
	for i, v := range values {
		nodes[i] = v.node()
	}
	return nodes
}
