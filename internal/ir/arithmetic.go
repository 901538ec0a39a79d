package ir

import "math"

// maxProductPower is the largest power that becomes a chain of products.
const maxProductPower = 32

// Unary applies an elementwise op of one operand.
func (n *Node) Unary(op Op) *Node {
	if c, ok := n.ScalarValue(); ok {
		return n.Graph.Const(op.ScalarFunc()(c, c)).BroadcastTo(n.Shape)
	}
	switch x := n.unbroadcast(); {
	case x != n:
		return x.Unary(op).BroadcastTo(n.Shape)
	case op == Neg && n.Op == Neg:
		return n.In[0]
	case op == ReLU && n.Op == MatMul && !n.Attr.Gated:
		fused := n.Attr
		fused.ReLU = true
		return n.Graph.Apply(MatMul, n.Shape, fused, n.In...)
	}
	return n.Graph.Apply(op, n.Shape, Attr{}, n)
}

// Binary applies an elementwise op of two operands. It is an error unless one broadcasts to the other.
func (n *Node) Binary(op Op, m *Node) *Node {
	g, s := n.Graph, n.Shape
	if !g.checkOperands(op.String(), false, n, m) {
		return g.placeholder()
	}
	if m.Shape.Covers(s) && (m.Shape.rank > s.rank || !s.SameLayout(m.Shape)) {
		s = m.Shape
	}
	if !s.Covers(n.Shape) || !s.Covers(m.Shape) {
		return g.Fail(op.String(), "shapes %v and %v do not match", n.Shape, m.Shape)
	}
	a, b := n.unbroadcast(), m.unbroadcast()
	commutes := op == Add || op == Mul || op == ChainMul
	if commutes && a.Shape.IsScalar() && (a.Op == Const || !b.Shape.IsScalar()) {
		a, b = b, a
	}
	if simplified := simplify(op, a, b); simplified != nil {
		return simplified.BroadcastTo(s)
	}
	if a.Shape.IsScalar() && b.Shape.IsScalar() {
		return g.Apply(op, Shape{}, Attr{}, a, b).BroadcastTo(s)
	}
	if !a.Shape.IsScalar() {
		a = a.BroadcastTo(s)
	}
	if !b.Shape.IsScalar() {
		b = b.BroadcastTo(s)
	}
	return g.Apply(op, s, Attr{}, a, b)
}

// simplify returns a cheaper node with the same result, or nil.
func simplify(op Op, a, b *Node) *Node {
	x, constantA := a.ScalarValue()
	y, constantB := b.ScalarValue()
	product := op == Mul || op == ChainMul
	switch {
	case constantA && constantB:
		return a.Graph.Const(op.ScalarFunc()(x, y))
	case constantB && y == 1 && (product || op == Div), constantB && y == 0 && (op == Add || op == Sub):
		return a
	case constantB && y == -1 && product:
		return a.neg()
	case op == Mul && a == b:
		return a.square()
	case op == Add && b.Op == Neg:
		return a.Binary(Sub, b.In[0])
	case op == Add && a.Op == Neg:
		return b.Binary(Sub, a.In[0])
	case op == ChainMul && a.Op == Neg: // signs move outward, to cancel or to meet a sum
		return a.In[0].chain(b).neg()
	case op == ChainMul && b.Op == Neg:
		return a.chain(b.In[0]).neg()
	}
	return nil
}

// Pow returns n to the power m. Small constant whole and half powers become products and a square root.
func (n *Node) Pow(m *Node) *Node {
	c, constantPower := m.ScalarValue()
	_, constantBase := n.ScalarValue()
	switch {
	case m.Graph != n.Graph || !constantPower || constantBase || !(math.Abs(c) <= maxProductPower) || 2*c != math.Trunc(2*c):
		return n.Binary(Pow, m)
	case c < 0:
		return n.power(-c).reciprocal()
	case c == 0:
		return n.Graph.Const(1).BroadcastTo(n.Shape)
	case c == 0.5:
		return n.Unary(Sqrt)
	case c == 1:
		return n
	case c != math.Trunc(c):
		return n.power(c-0.5).Binary(Mul, n.Unary(Sqrt))
	case int(c)%2 == 1:
		return n.power(c-1).Binary(Mul, n)
	}
	return n.power(c / 2).square()
}

// reluGrad returns n where y is positive, and zero elsewhere.
func (n *Node) reluGrad(y *Node) *Node {
	if fused := n.Attr; n.Op == MatMul && !fused.Bias && !fused.ReLU && !fused.Gated && n.Shape.SameLayout(y.Shape) {
		fused.Gated = true
		return n.Graph.Apply(MatMul, n.Shape, fused, n.In[0], n.In[1], y)
	}
	return n.Binary(ReLUGrad, y)
}

// Shorthands for derivatives.

func (n *Node) neg() *Node            { return n.Unary(Neg) }
func (n *Node) square() *Node         { return n.Unary(Square) }
func (n *Node) chain(m *Node) *Node   { return n.Binary(ChainMul, m) }
func (n *Node) shift(c float64) *Node { return n.Binary(Add, n.Graph.Const(c)) }
func (n *Node) scale(c float64) *Node { return n.Binary(Mul, n.Graph.Const(c)) }
func (n *Node) power(c float64) *Node { return n.Pow(n.Graph.Const(c)) }
func (n *Node) reciprocal() *Node     { return n.Graph.Const(1).Binary(Div, n) }
func (n *Node) oneMinusSquare() *Node { return n.Graph.Const(1).Binary(Sub, n.square()) }

// heaviside is 1 where n > m, 0 where n < m and ½ at a tie.
func (n *Node) heaviside(m *Node) *Node { return n.Binary(Sub, m).Unary(Sign).shift(1).scale(0.5) }
