package ir

// An adjoint accumulates the gradient of one node from the nodes that use it.
type adjoint struct {
	sum               *Node // of the contributions to the whole node
	elements, columns partList
}

// A partList holds contributions to ranges of a node. Assembling them together
// keeps the cost of n element accesses linear in n.
type partList struct {
	parts  []*Node
	starts []int
}

func (p *partList) add(part *Node, start int) {
	p.parts = append(p.parts, part)
	p.starts = append(p.starts, start)
}

func (a *adjoint) add(term *Node) {
	if a.sum != nil {
		term = a.sum.Binary(Add, term)
	}
	a.sum = term
}

// total returns the whole gradient of n, or nil if it is zero.
func (a *adjoint) total(n *Node) *Node {
	if a.elements.parts != nil {
		a.add(n.Graph.Assemble(Vector(n.Shape.Size(0)), a.elements.parts, a.elements.starts).Reshape(n.Shape))
	}
	if a.columns.parts != nil {
		a.add(n.Graph.Assemble(n.Shape, a.columns.parts, a.columns.starts))
	}
	return a.sum
}

// Gradients returns the gradient of the sum of n with respect to each of wrt.
func (n *Node) Gradients(wrt []*Node) []*Node {
	gradients := n.backpropagate(wrt, false)
	for i, gradient := range gradients {
		if gradient == nil {
			gradients[i] = n.Graph.Const(0).BroadcastTo(wrt[i].Shape)
		}
	}
	return gradients
}

// Jacobian returns the derivative of every element of n with respect to each of
// the scalars wrt. An op between them that is not elementwise is an error.
func (n *Node) Jacobian(wrt []*Node) []*Node {
	columns := n.backpropagate(wrt, true)
	for i, column := range columns {
		if column == nil {
			column = n.Graph.Const(0)
		}
		columns[i] = column.BroadcastTo(n.Shape)
	}
	return columns
}

// backpropagate builds the gradient of n with respect to each leaf, or nil where
// it is zero. With perElement, gradients of scalars are not summed over n's elements.
func (n *Node) backpropagate(leaves []*Node, perElement bool) []*Node {
	g, gradients := n.Graph, make([]*Node, len(leaves))
	if g.err != nil {
		return gradients
	}
	nodes := g.nodes
	isLeaf, dependsOnLeaf := make([]bool, len(nodes)), make([]bool, len(nodes))
	for _, leaf := range leaves {
		isLeaf[leaf.ID], dependsOnLeaf[leaf.ID] = true, true
	}
	for _, y := range nodes {
		for _, x := range y.In {
			dependsOnLeaf[y.ID] = dependsOnLeaf[y.ID] || dependsOnLeaf[x.ID]
		}
	}
	adjoints := make([]adjoint, len(nodes))
	adjoints[n.ID].add(g.Const(1).BroadcastTo(n.Shape))
	for id := n.ID; id >= 0 && g.err == nil; id-- {
		y := nodes[id]
		dy := adjoints[id].total(y)
		if dy == nil || isLeaf[id] {
			continue
		}
		for i, x := range y.In {
			if dependsOnLeaf[x.ID] {
				adjoints[x.ID].propagate(y, dy, i, perElement)
			}
		}
	}
	for i, leaf := range leaves {
		gradients[i] = adjoints[leaf.ID].sum
	}
	return gradients
}

// propagate adds to the adjoint of y's operand i its part of the gradient dy.
func (a *adjoint) propagate(y, dy *Node, i int, perElement bool) {
	x, derivative := y.In[i], definitions[y.Op].derivative
	switch {
	case perElement && (y.Op == Broadcast || y.Op == View && x.Shape.SameLayout(y.Shape)):
		a.add(dy)
	case perElement && y.Op.ScalarFunc() == nil:
		y.Graph.Fail("Jacobian", "%s is not an elementwise operation", y.Op)
	case y.Op == View && x.Shape.Size(1) == y.Shape.Size(1):
		a.add(dy.Reshape(x.Shape))
	case y.Op == View:
		a.elements.add(dy.Reshape(Vector(y.Shape.Size(0))), y.Attr.Offset)
	case y.Op == Columns:
		a.columns.add(dy, y.Attr.Offset)
	case derivative == nil:
		y.Graph.Fail(y.Op.String(), "this operation has no derivative")
	default:
		dx := derivative(y, dy, i)
		if dx == nil {
			return
		}
		if !perElement {
			dx = dx.SumTo(x.Shape)
		}
		a.add(dx)
	}
}
