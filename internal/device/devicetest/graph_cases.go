package devicetest

import (
	"github.com/descent/descent/autodiff"
	"github.com/descent/descent/internal/ir"
)

func unaryCase(f func(autodiff.Value) autodiff.Value, lo, hi float64) func(*Trial) autodiff.Value {
	return func(c *Trial) autodiff.Value { return f(c.uniform(lo, hi, c.randomShape()...)) }
}

func binaryCase(f func(autodiff.Value, autodiff.Value) autodiff.Value, lo, hi float64) func(*Trial) autodiff.Value {
	return func(c *Trial) autodiff.Value { return f(c.broadcastPair(lo, hi)) }
}

func power(p float64) func(autodiff.Value) autodiff.Value {
	return func(v autodiff.Value) autodiff.Value { return v.Power(p) }
}

// traceRandomGraph traces a random graph in which values are used many times, to test the
// rewrites and the reuse of buffers.
func traceRandomGraph(c *Trial) autodiff.Value {
	values := []autodiff.Value{c.Operand(batch, c.n), c.Operand(batch, c.n), c.Operand(batch), c.Operand(c.n), c.Operand(), c.Const(-1), c.Const(1)}
	w, b := c.uniform(-0.3, 0.3, c.n, c.n), c.Operand(c.n)
	pick := func() autodiff.Value { return values[c.random.IntN(len(values))] }
	full := func() autodiff.Value { return pick().Add(values[0].Scale(0)) }
	other := func(x autodiff.Value) autodiff.Value {
		if y := pick(); ir.NodeOf(x).Shape.Covers(ir.NodeOf(y).Shape) || ir.NodeOf(y).Shape.Covers(ir.NodeOf(x).Shape) {
			return y
		}
		return x
	}
	operations := []func(x autodiff.Value) autodiff.Value{
		autodiff.Value.Neg, autodiff.Value.Sin, autodiff.Value.Tanh, autodiff.Value.Mean, autodiff.Value.ReLU, autodiff.Value.Softmax,
		func(x autodiff.Value) autodiff.Value { return x.Add(other(x)) },
		func(x autodiff.Value) autodiff.Value { return x.Sub(other(x)) },
		func(x autodiff.Value) autodiff.Value { return x.Mul(other(x)).Atan() },
		func(x autodiff.Value) autodiff.Value { return x.Mul(other(x)).Mean() },
		func(x autodiff.Value) autodiff.Value { return x.Div(other(x).Square().Shift(1)) },
		func(x autodiff.Value) autodiff.Value { return x.Dropout(0.2) },
		func(autodiff.Value) autodiff.Value { return full().Affine(w, b) },
		func(autodiff.Value) autodiff.Value { return full().MatMul(w).ReLU() },
		func(autodiff.Value) autodiff.Value {
			return full().Add(values[0]).Concat(values[1], values[2], values[2].Cos()).LayerNorm(b.Concat(b, b.At(0), b.At(0)), c.Operand(2*c.n+2)).Columns(1, c.n+1)
		},
		func(autodiff.Value) autodiff.Value { return full().Column(c.n - 1) },
		func(autodiff.Value) autodiff.Value { return full().RowSums().Sin() },
		func(autodiff.Value) autodiff.Value { return full().ColumnSums().At(0).Cos() },
	}
	for range 16 {
		values = append(values, operations[c.random.IntN(len(operations))](pick()))
	}
	return full().Add(values[len(values)-1]).Add(values[len(values)-2]).Add(pick()).Add(pick())
}

// GraphCases together use every op that has a derivative, and every op of a derivative.
var GraphCases = map[string]func(c *Trial) autodiff.Value{
	"random graph": traceRandomGraph,
	"Add":          binaryCase(autodiff.Value.Add, -2, 2), "Sub": binaryCase(autodiff.Value.Sub, -2, 2), "Mul": binaryCase(autodiff.Value.Mul, -2, 2), "Div": binaryCase(autodiff.Value.Div, 0.5, 2),
	"Pow": binaryCase(autodiff.Value.Pow, 0.3, 2), "Min": binaryCase(autodiff.Value.Min, -2, 2), "Max": binaryCase(autodiff.Value.Max, -2, 2), "Atan2": binaryCase(autodiff.Value.Atan2, -2, -0.2),
	"Neg": unaryCase(autodiff.Value.Neg, -2, 2), "Square": unaryCase(autodiff.Value.Square, -2, 2), "Sqrt": unaryCase(autodiff.Value.Sqrt, 0.2, 3), "Exp": unaryCase(autodiff.Value.Exp, -2, 2),
	"Log": unaryCase(autodiff.Value.Log, 0.2, 3), "Log1p": unaryCase(autodiff.Value.Log1p, -0.7, 3), "Abs": unaryCase(autodiff.Value.Abs, -2, 2),
	"Sin": unaryCase(autodiff.Value.Sin, -4, 4), "Cos": unaryCase(autodiff.Value.Cos, -4, 4), "Tan": unaryCase(autodiff.Value.Tan, -1.2, 1.2),
	"Asin": unaryCase(autodiff.Value.Asin, -0.9, 0.9), "Acos": unaryCase(autodiff.Value.Acos, -0.9, 0.9), "Atan": unaryCase(autodiff.Value.Atan, -3, 3),
	"Sinh": unaryCase(autodiff.Value.Sinh, -2, 2), "Cosh": unaryCase(autodiff.Value.Cosh, -2, 2), "Tanh": unaryCase(autodiff.Value.Tanh, -3, 3), "Erf": unaryCase(autodiff.Value.Erf, -2, 2),
	"Sigmoid": unaryCase(autodiff.Value.Sigmoid, -5, 5), "Softplus": unaryCase(autodiff.Value.Softplus, -5, 5), "ReLU": unaryCase(autodiff.Value.ReLU, -2, 2), "GELU": unaryCase(autodiff.Value.GELU, -4, 4),
	"Power 3": unaryCase(power(3), -2, 2), "Power -2": unaryCase(power(-2), -2, -0.5), "Power 2.5": unaryCase(power(2.5), 0.2, 2),
	"Power 0": unaryCase(power(0), -2, 2), "Power 0.3": unaryCase(power(0.3), 0.2, 2), "Power 33": unaryCase(power(33), -1.02, -0.9),
	"Sum": unaryCase(autodiff.Value.Sum, -2, 2), "Mean": unaryCase(autodiff.Value.Mean, -2, 2), "Softmax": unaryCase(autodiff.Value.Softmax, -3, 3),
	"Dropout":  unaryCase(func(v autodiff.Value) autodiff.Value { return v.Dropout(0.4).Dropout(0.1) }, -2, 2),
	"shared":   unaryCase(func(v autodiff.Value) autodiff.Value { return v.Mul(v.Sin()).Sub(v.Neg().Exp()).Add(v.Square().Mean()) }, -1, 1),
	"identity": unaryCase(func(v autodiff.Value) autodiff.Value { return v }, -1, 1),
	"RowSums": func(c *Trial) autodiff.Value {
		return c.Operand(batch, c.n).RowSums().Mul(c.Operand(c.m, c.n).RowSums().At(0))
	},
	"ColumnSums": func(c *Trial) autodiff.Value {
		return c.Operand(batch, c.n).ColumnSums().Mul(c.Operand(c.m, c.n).ColumnSums())
	},
	"Reshape":   func(c *Trial) autodiff.Value { return c.Operand(c.m, c.n).Sin().Reshape(c.n, c.m).RowSums() },
	"Transpose": func(c *Trial) autodiff.Value { return c.Operand(c.m, c.n).Transpose() },
	"At and Slice": func(c *Trial) autodiff.Value {
		x := c.Operand(c.n + 1).Sin()
		return x.Slice(1, c.n+1).Mul(x.Slice(0, c.n)).Mul(x.At(c.n)).Add(c.Operand(c.m, c.n).At(c.m - 1))
	},
	"own element": func(c *Trial) autodiff.Value {
		x := c.Operand(c.n).Exp()
		return x.Max(x.At(0).Shift(0.1)).Sub(x.At(0))
	},
	"Columns": func(c *Trial) autodiff.Value {
		x := c.Operand(batch, c.n+1)
		return x.Columns(1, c.n+1).Mul(x.Column(0)).Add(x.Columns(0, c.n))
	},
	"Concat": func(c *Trial) autodiff.Value {
		return c.Operand(batch, c.n).Concat(c.Operand(batch)).Mul(c.Operand().Concat(c.Operand(c.n)))
	},
	"MatMul": func(c *Trial) autodiff.Value { return c.Operand(batch, c.m).MatMul(c.Operand(c.m, c.n)) },
	"MatMul vector": func(c *Trial) autodiff.Value {
		return c.Operand(c.m).MatMul(c.Operand(c.m, c.n).MatMul(c.Operand(c.n)))
	},
	"MatMul batch": func(c *Trial) autodiff.Value { return c.Operand(batch, c.n).MatMul(c.Operand(c.n)) },
	"Affine and ReLU": func(c *Trial) autodiff.Value {
		return c.Operand(batch, c.m).Affine(c.Operand(c.m, c.n), c.Operand(c.n)).ReLU().Affine(c.Operand(c.n, c.m), c.Operand(c.m))
	},
	"tied weights": func(c *Trial) autodiff.Value {
		w := c.Operand(c.m, c.n)
		return c.Operand(batch, c.m).MatMul(w).Tanh().Affine(w.Transpose(), c.Operand(c.m)).ReLU().MatMul(w).Add(w.ColumnSums())
	},
	"tensor layout": func(c *Trial) autodiff.Value {
		x := c.Operand(batch, c.m, c.n+1)
		return x.Columns(1, c.n+1).Concat(x).Mul(c.Operand(2, c.m, 2*c.n+1).At(1)).RowSums().Add(x.Column(0)).Mul(x.ColumnSums().At(0))
	},
	"tensor layers": func(c *Trial) autodiff.Value {
		x := c.Operand(batch, 2, c.m).Affine(c.Operand(c.m, c.n+3), c.Operand(c.n+3))
		return x.LayerNorm(c.Operand(c.n+3), c.Operand(c.n+3)).Softmax().MatMul(c.Operand(c.n + 3))
	},
	"Lookup":       func(c *Trial) autodiff.Value { return c.Operand(c.m, c.n).Lookup(c.labels(c.m)) },
	"Sparse":       func(c *Trial) autodiff.Value { return c.sparseRows(c.m).Affine(c.Operand(c.m, c.n), c.Operand(c.n)) },
	"CrossEntropy": func(c *Trial) autodiff.Value { return c.Operand(batch, c.n).CrossEntropy(c.labels(c.n)) },
	"mean entropy": func(c *Trial) autodiff.Value { return c.Operand(batch, c.n).CrossEntropy(c.labels(c.n)).Mean() },
	"LayerNorm": func(c *Trial) autodiff.Value {
		return c.Operand(batch, c.n+3).LayerNorm(c.Operand(c.n+3), c.Operand(c.n+3))
	},
	"Attention": func(c *Trial) autodiff.Value {
		heads := 1 + c.n%2
		return c.Operand(batch, 12*heads).Attention(heads, c.m)
	},
	"Jacobian": func(c *Trial) autodiff.Value {
		k := c.Operand()
		return c.Operand(batch).Mul(k).Sin().Tanh().Div(k.Exp()).Jacobian(k)[0]
	},
}
