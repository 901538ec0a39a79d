package ir

func init() {
	broadcast := func(y, dy *Node, _ int) *Node { return dy.BroadcastTo(y.In[0].Shape) }
	definitions[Sum] = definition{name: "Sum", derivative: broadcast}
	definitions[RowSums] = definition{name: "RowSums", derivative: broadcast}
	definitions[ColumnSums] = definition{name: "ColumnSums", derivative: broadcast}
	definitions[Dot] = definition{name: "Sum", derivative: func(y, dy *Node, i int) *Node { return dy.chain(y.In[1-i]) }}
	definitions[Broadcast] = definition{name: "broadcast", derivative: func(_, dy *Node, _ int) *Node { return dy }}
	definitions[BatchSize] = definition{name: "Mean"}
}

// Sum returns the sum of all elements.
func (n *Node) Sum() *Node {
	switch {
	case n.Shape.IsScalar():
		return n.Reshape(Shape{})
	case n.Op == Neg:
		return n.In[0].Sum().neg()
	case n.Op == Square:
		return n.Graph.Apply(Dot, Shape{}, Attr{}, n.In[0], n.In[0])
	case (n.Op == Mul || n.Op == ChainMul) && !n.In[1].Shape.IsScalar():
		return n.Graph.Apply(Dot, Shape{}, Attr{Chained: n.Op == ChainMul}, n.In...)
	}
	return n.Graph.Apply(Sum, Shape{}, Attr{}, n)
}

// Mean returns the mean of all elements.
func (n *Node) Mean() *Node {
	count := n.Graph.Const(float64(n.Shape.Size(1)))
	if n.Shape.IsBatched() {
		count = count.Binary(Mul, n.Graph.Apply(BatchSize, Shape{}, Attr{}))
	}
	return n.Sum().Binary(Div, count)
}

// SumTo sums over the axes along which s would be broadcast to the shape of n.
func (n *Node) SumTo(s Shape) *Node {
	switch {
	case s.Covers(n.Shape):
		return n.BroadcastTo(s)
	case s.IsScalar():
		return n.Sum()
	}
	reduced, innerSize := n.Shape.collapse(s)
	if reduced.SameLayout(s) {
		reduced = s
	}
	if innerSize == 1 {
		return n.Graph.Apply(RowSums, reduced, Attr{}, n).SumTo(s)
	}
	return n.Graph.Apply(ColumnSums, reduced, Attr{Count: innerSize}, n).SumTo(s)
}

// BroadcastTo repeats n to fill s, which covers its shape.
func (n *Node) BroadcastTo(s Shape) *Node {
	if n.Shape.SameLayout(s) || n.Graph.err != nil {
		return n.Reshape(s)
	}
	x := n.unbroadcast()
	collapsed, innerSize := s.collapse(x.Shape)
	if !collapsed.SameLayout(x.Shape) {
		x = x.BroadcastTo(collapsed)
	}
	return n.Graph.Apply(Broadcast, s, Attr{Count: innerSize}, x)
}

// unbroadcast returns the scalar that n repeats, or else n.
func (n *Node) unbroadcast() *Node {
	if n.Op == Broadcast && n.In[0].Shape.IsScalar() {
		return n.In[0]
	}
	return n
}
