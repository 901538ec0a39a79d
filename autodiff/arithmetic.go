package autodiff

import "github.com/descent/descent/internal/ir"

// Add returns v + w. In this and the other elementwise operations of two
// values, one may be smaller than the other and is then repeated: a scalar
// everywhere, a vector on every row of a matrix, and a [Batch] vector or a
// matrix of one column on every column. Tensors broadcast as in NumPy, from
// their last dimension, as long as one operand has the shape of the result.
func (v Value) Add(w Value) Value { return v.binary(ir.Add, w) }

// Sub returns v − w.
func (v Value) Sub(w Value) Value { return v.binary(ir.Sub, w) }

// Mul returns the elementwise product of v and w.
func (v Value) Mul(w Value) Value { return v.binary(ir.Mul, w) }

// Div returns v / w.
func (v Value) Div(w Value) Value { return v.binary(ir.Div, w) }

// Min returns the smaller of v and w, element by element.
func (v Value) Min(w Value) Value { return v.binary(ir.Min, w) }

// Max returns the larger of v and w, element by element.
func (v Value) Max(w Value) Value { return v.binary(ir.Max, w) }

// Atan2 returns the angle of the point (w, v), as math.Atan2(v, w) does.
func (v Value) Atan2(w Value) Value { return v.binary(ir.Atan2, w) }

// Shift returns v + c.
func (v Value) Shift(c float64) Value { return v.Add(v.Graph().Const(c)) }

// Scale returns c·v.
func (v Value) Scale(c float64) Value { return v.Mul(v.Graph().Const(c)) }

// Pow returns v to the power w. A negative base needs a whole exponent.
func (v Value) Pow(w Value) Value {
	return v.checkOrientation(ir.Pow, w, v.node().Pow(w.node()))
}

// Power returns v to a constant power. Small whole and half powers become
// products and a square root.
func (v Value) Power(c float64) Value { return v.Pow(v.Graph().Const(c)) }

// Neg returns −v.
func (v Value) Neg() Value { return v.unary(ir.Neg) }

// Square returns v².
func (v Value) Square() Value { return v.unary(ir.Square) }

// Sqrt returns √v.
func (v Value) Sqrt() Value { return v.unary(ir.Sqrt) }

// Exp returns eᵛ.
func (v Value) Exp() Value { return v.unary(ir.Exp) }

// Log returns the natural logarithm of v.
func (v Value) Log() Value { return v.unary(ir.Log) }

// Log1p returns log(1 + v), accurately for small v.
func (v Value) Log1p() Value { return v.unary(ir.Log1p) }

// Abs returns the magnitude of v, whose derivative at zero is taken as zero.
func (v Value) Abs() Value { return v.unary(ir.Abs) }

// Sin returns the sine of v.
func (v Value) Sin() Value { return v.unary(ir.Sin) }

// Cos returns the cosine of v.
func (v Value) Cos() Value { return v.unary(ir.Cos) }

// Tan returns the tangent of v.
func (v Value) Tan() Value { return v.unary(ir.Tan) }

// Asin returns the arcsine of v.
func (v Value) Asin() Value { return v.unary(ir.Asin) }

// Acos returns the arccosine of v.
func (v Value) Acos() Value { return v.unary(ir.Acos) }

// Atan returns the arctangent of v.
func (v Value) Atan() Value { return v.unary(ir.Atan) }

// Sinh returns the hyperbolic sine of v.
func (v Value) Sinh() Value { return v.unary(ir.Sinh) }

// Cosh returns the hyperbolic cosine of v.
func (v Value) Cosh() Value { return v.unary(ir.Cosh) }

// Tanh returns the hyperbolic tangent of v.
func (v Value) Tanh() Value { return v.unary(ir.Tanh) }

// Erf returns the error function of v.
func (v Value) Erf() Value { return v.unary(ir.Erf) }

// Sigmoid returns 1 / (1 + e⁻ᵛ).
func (v Value) Sigmoid() Value { return v.unary(ir.Sigmoid) }

// Softplus returns log(1 + eᵛ), without overflow.
func (v Value) Softplus() Value { return v.unary(ir.Softplus) }

// GELU returns the Gaussian error linear unit of v, in its tanh form.
func (v Value) GELU() Value { return v.unary(ir.GELU) }

// ReLU returns max(v, 0).
func (v Value) ReLU() Value { return v.unary(ir.ReLU) }

func (v Value) unary(op ir.Op) Value { return v.withNode(v.node().Unary(op)) }

// withNode returns a result of the same shape and orientation as v.
func (v Value) withNode(n *ir.Node) Value {
	v.handle = ir.NewHandle(n)
	return v
}

func (v Value) binary(op ir.Op, w Value) Value {
	return v.checkOrientation(op, w, v.node().Binary(op, w.node()))
}

// checkOrientation wraps the result of an op on v and w, unless it has repeated a perRow vector ambiguously.
func (v Value) checkOrientation(op ir.Op, w Value, result *ir.Node) Value {
	y := v.wrap(result)
	perRow, s := v.perRow || w.perRow, y.shape()
	if perRow && s.Rank() > 1 && s.Cols() > 1 && s.Dim(s.Rank()-2) == s.Cols() {
		return y.Graph().Fail(op.String(), "a vector from RowSums or Column is ambiguous beside shape %v: "+
			"Reshape(%d, 1) gives each row one element, and Reshape(1, %[2]d) each column", s, s.Cols())
	}
	y.perRow = perRow && s.Rank() == 1 && !s.IsBatched()
	return y
}
