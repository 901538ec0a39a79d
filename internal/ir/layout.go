package ir

// The gradients of View and Columns are parts of their operand's, which adjoint.total assembles in one step.
func init() {
	definitions[Columns] = definition{name: "Columns"}
	definitions[Assemble] = definition{name: "Concat",
		derivative: func(y, dy *Node, i int) *Node { return dy.ColumnRange(y.Starts[i], y.In[i].Shape) }}
	definitions[Transpose] = definition{name: "Transpose",
		derivative: func(y, dy *Node, _ int) *Node { return dy.Reshape(y.Shape).Transpose() }}
}

// Reshape returns the elements of n under another shape.
func (n *Node) Reshape(s Shape) *Node { return n.View(0, s) }

// View returns the elements of n from offset on that fill s, without a copy.
func (n *Node) View(offset int, s Shape) *Node {
	switch {
	case s == n.Shape:
		return n
	case n.Op == View:
		return n.In[0].View(n.Attr.Offset+offset, s)
	case n.unbroadcast() != n:
		return n.In[0].BroadcastTo(s)
	}
	return n.Graph.Apply(View, s, Attr{Offset: offset}, n)
}

// ColumnRange returns the columns of n from start on that fill s.
func (n *Node) ColumnRange(start int, s Shape) *Node {
	if !s.IsBatched() && s.Rows(0) == 1 || s.Cols() == n.Shape.Cols() {
		return n.View(start, s)
	}
	return n.Graph.Apply(Columns, s, Attr{Offset: start}, n)
}

// Transpose returns the transpose of a matrix.
func (n *Node) Transpose() *Node {
	return n.Graph.Apply(Transpose, Matrix(n.Shape.dims[1], n.Shape.dims[0]), Attr{}, n)
}

// Assemble adds each part, from its starting column, to zeros of the shape s.
func (g *Graph) Assemble(s Shape, parts []*Node, starts []int) *Node {
	if !g.checkOperands(Assemble.String(), false, parts...) {
		return g.placeholder()
	}
	return g.append(&Node{Op: Assemble, Shape: s, In: parts, Starts: starts})
}
