package ir

import "math"

func init() {
	defineBinary(Add, "Add", func(a, b float64) float64 { return a + b },
		func(_, dy, _, _ *Node) *Node { return dy },
		func(_, dy, _, _ *Node) *Node { return dy })
	defineBinary(Sub, "Sub", func(a, b float64) float64 { return a - b },
		func(_, dy, _, _ *Node) *Node { return dy },
		func(_, dy, _, _ *Node) *Node { return dy.neg() })
	defineBinary(Mul, "Mul", func(a, b float64) float64 { return a * b },
		func(_, dy, _, b *Node) *Node { return dy.chain(b) },
		func(_, dy, a, _ *Node) *Node { return dy.chain(a) })
	definitions[ChainMul] = definitions[Mul]
	definitions[ChainMul].scalar = ChainProduct[float64]
	defineBinary(Div, "Div", func(a, b float64) float64 { return a / b },
		func(_, dy, _, b *Node) *Node { return dy.chain(b.reciprocal()) },
		func(y, dy, _, b *Node) *Node { return dy.chain(b.reciprocal()).chain(y).neg() })
	defineBinary(Pow, "Pow", math.Pow,
		func(_, dy, a, b *Node) *Node { return dy.chain(b).chain(a.Pow(b.shift(-1))) },
		func(y, dy, a, _ *Node) *Node { return dy.chain(y).chain(a.Unary(Log)) })
	// At a tie, each side of Min and Max takes half of the gradient.
	defineBinary(Min, "Min", func(a, b float64) float64 { return min(a, b) },
		func(_, dy, a, b *Node) *Node { return dy.chain(b.heaviside(a)) },
		func(_, dy, a, b *Node) *Node { return dy.chain(a.heaviside(b)) })
	defineBinary(Max, "Max", func(a, b float64) float64 { return max(a, b) },
		func(_, dy, a, b *Node) *Node { return dy.chain(a.heaviside(b)) },
		func(_, dy, a, b *Node) *Node { return dy.chain(b.heaviside(a)) })
	defineBinary(Atan2, "Atan2", math.Atan2,
		func(_, dy, a, b *Node) *Node { return dy.chain(b.Binary(Div, a.square().Binary(Add, b.square()))) },
		func(_, dy, a, b *Node) *Node {
			return dy.chain(a.Binary(Div, a.square().Binary(Add, b.square()))).neg()
		})

	defineUnary(Neg, "Neg", func(x float64) float64 { return -x }, func(_, dy, _ *Node) *Node { return dy.neg() })
	defineUnary(Square, "Square", func(x float64) float64 { return x * x }, func(_, dy, x *Node) *Node { return dy.scale(2).chain(x) })
	defineUnary(Sqrt, "Sqrt", math.Sqrt, func(y, dy, _ *Node) *Node { return dy.chain(y.Graph.Const(0.5).Binary(Div, y)) })
	defineUnary(Exp, "Exp", math.Exp, func(y, dy, _ *Node) *Node { return dy.chain(y) })
	defineUnary(Log, "Log", math.Log, func(_, dy, x *Node) *Node { return dy.chain(x.reciprocal()) })
	defineUnary(Log1p, "Log1p", math.Log1p, func(_, dy, x *Node) *Node { return dy.chain(x.shift(1).reciprocal()) })
	defineUnary(Abs, "Abs", math.Abs, func(_, dy, x *Node) *Node { return dy.chain(x.Unary(Sign)) })
	defineUnary(Sign, "Sign", sign, func(_, _, _ *Node) *Node { return nil })

	defineUnary(Sin, "Sin", math.Sin, func(_, dy, x *Node) *Node { return dy.chain(x.Unary(Cos)) })
	defineUnary(Cos, "Cos", math.Cos, func(_, dy, x *Node) *Node { return dy.chain(x.Unary(Sin)).neg() })
	defineUnary(Tan, "Tan", math.Tan, func(y, dy, _ *Node) *Node { return dy.chain(y.square().shift(1)) })
	defineUnary(Asin, "Asin", math.Asin, func(_, dy, x *Node) *Node { return dy.chain(x.oneMinusSquare().power(-0.5)) })
	defineUnary(Acos, "Acos", math.Acos, func(_, dy, x *Node) *Node { return dy.chain(x.oneMinusSquare().power(-0.5)).neg() })
	defineUnary(Atan, "Atan", math.Atan, func(_, dy, x *Node) *Node { return dy.chain(x.square().shift(1).reciprocal()) })
	defineUnary(Sinh, "Sinh", math.Sinh, func(_, dy, x *Node) *Node { return dy.chain(x.Unary(Cosh)) })
	defineUnary(Cosh, "Cosh", math.Cosh, func(_, dy, x *Node) *Node { return dy.chain(x.Unary(Sinh)) })
	defineUnary(Tanh, "Tanh", math.Tanh, func(y, dy, _ *Node) *Node { return dy.Binary(TanhGrad, y) })
	defineBinary(TanhGrad, "Tanh gradient", func(dy, y float64) float64 { return dy * (1 - y*y) },
		func(_, dy, _, b *Node) *Node { return dy.Binary(TanhGrad, b) },
		func(_, dy, a, b *Node) *Node { return dy.scale(-2).chain(a).chain(b) })
	defineUnary(Erf, "Erf", math.Erf,
		func(_, dy, x *Node) *Node { return dy.scale(2 / math.SqrtPi).chain(x.square().neg().Unary(Exp)) })
	defineUnary(Sigmoid, "Sigmoid", func(x float64) float64 { return 1 / (1 + math.Exp(-x)) },
		func(y, dy, x *Node) *Node { return dy.chain(y.Binary(Mul, x.neg().Unary(Sigmoid))) })
	defineUnary(Softplus, "Softplus", func(x float64) float64 { return max(x, 0) + math.Log1p(math.Exp(-math.Abs(x))) },
		func(_, dy, x *Node) *Node { return dy.chain(x.Unary(Sigmoid)) })

	defineUnary(ReLU, "ReLU", func(x float64) float64 { return max(x, 0) }, func(y, dy, _ *Node) *Node { return dy.reluGrad(y) })
	defineBinary(ReLUGrad, "ReLU gradient", reluGrad,
		func(_, dy, _, b *Node) *Node { return dy.reluGrad(b) },
		func(_, _, _, _ *Node) *Node { return nil })
	defineUnary(GELU, "GELU", gelu, func(_, dy, x *Node) *Node { return dy.Binary(GELUGrad, x) })
	definitions[GELUGrad] = definition{name: "GELU gradient", scalar: geluGrad}
}

func defineUnary(op Op, name string, f func(float64) float64, dx func(y, dy, x *Node) *Node) {
	definitions[op] = definition{
		name:       name,
		scalar:     func(x, _ float64) float64 { return f(x) },
		derivative: func(y, dy *Node, _ int) *Node { return dx(y, dy, y.In[0]) },
	}
}

func defineBinary(op Op, name string, f func(a, b float64) float64, da, db func(y, dy, a, b *Node) *Node) {
	definitions[op] = definition{name: name, scalar: f, derivative: func(y, dy *Node, i int) *Node {
		if i == 0 {
			return da(y, dy, y.In[0], y.In[1])
		}
		return db(y, dy, y.In[0], y.In[1])
	}}
}

// ChainProduct is the product of the chain rule, in which zero times infinity is
// zero: (x/c)^0.5 at x = 0 has derivative 0 with respect to c, not NaN.
func ChainProduct[T float32 | float64](a, b T) T {
	if a == 0 || b == 0 {
		return 0
	}
	return a * b
}

func sign(x float64) float64 {
	switch {
	case x > 0:
		return 1
	case x < 0:
		return -1
	}
	return x
}

func reluGrad(dy, y float64) float64 {
	if y <= 0 {
		return 0
	}
	return dy
}

const geluScale, geluCubic = math.Sqrt2 / math.SqrtPi, 0.044715

func gelu(x float64) float64 { return 0.5 * x * (1 + math.Tanh(geluScale*(x+geluCubic*x*x*x))) }

func geluGrad(dy, x float64) float64 {
	t := math.Tanh(geluScale * (x + geluCubic*x*x*x))
	return dy * 0.5 * (1 + t + ChainProduct(1-t*t, x*geluScale*(1+3*geluCubic*x*x)))
}
