package onnx

import (
	"slices"

	"github.com/descent/descent/internal/ir"
	"github.com/descent/descent/internal/lower"
)

// A Translator adds the forward pass of an ir graph to a [Builder], in the precision T.
// Every value has the dimensions of its node.
type Translator[T float32 | float64] struct {
	*Builder
	// EntryValues has, for each ir.Sparse input whose entries are not all ones, a matrix of type T with their values.
	EntryValues map[*ir.Node]Value

	element Type
	params  []T
	bind    func(input *ir.Node) Value
	values  map[*ir.Node]Value
}

// NewTranslator returns a translator that calls bind once for each input node that it needs. The value of
// an ir.Input has type T, and that of an ir.Indices is Int64. That of an ir.Sparse is an Int64 matrix
// that lists, for each row, the columns of its entries.
func NewTranslator[T float32 | float64](b *Builder, params []T, bind func(input *ir.Node) Value) *Translator[T] {
	element := Double
	if _, isFloat32 := any(params).([]float32); isFloat32 {
		element = Float
	}
	return &Translator[T]{b, map[*ir.Node]Value{}, element, params, bind, map[*ir.Node]Value{}}
}

// elementwiseOps names the ops that ONNX Runtime has in both precisions. Package lower supplies the others.
var elementwiseOps = map[ir.Op]string{
	ir.Add: "Add", ir.Sub: "Sub", ir.Mul: "Mul", ir.Div: "Div", ir.Pow: "Pow", ir.Min: "Min", ir.Max: "Max", ir.Neg: "Neg",
	ir.Sqrt: "Sqrt", ir.Exp: "Exp", ir.Log: "Log", ir.Abs: "Abs", ir.Sign: "Sign", ir.Sin: "Sin", ir.Tanh: "Tanh", ir.ReLU: "Relu",
}

// Translate returns the value of n, whose graph must have no error.
func (t *Translator[T]) Translate(n *ir.Node) Value {
	v, found := t.values[n]
	if !found {
		v = t.translateNode(n)
		t.values[n] = v
	}
	return v
}

func (t *Translator[T]) translateNode(n *ir.Node) Value {
	if n.Op.ScalarFunc() != nil {
		return t.translateElementwise(n)
	}
	switch n.Op {
	case ir.Const:
		return t.Floats(t.element, n.Data, n.Shape.Dims()...)
	case ir.Param:
		return t.Floats(t.element, t.params[n.Attr.Offset:][:n.Shape.Size(0)], n.Shape.Dims()...)
	case ir.Input, ir.Indices, ir.Sparse:
		return t.bind(n)
	case ir.Dropout:
		return t.Translate(n.In[0])
	case ir.View:
		return t.translateView(n)
	case ir.Broadcast:
		return t.Expand(t.translateAligned(n.In[0], n.Shape), n.Shape.Dims()...)
	case ir.Transpose:
		return t.Apply("Transpose", t.Translate(n.In[0]))
	case ir.BatchSize:
		return t.Reshape(t.Cast(t.countRows(), t.element))
	case ir.Sum:
		return t.sumAxes(t.Translate(n.In[0]))
	case ir.Dot:
		return t.sumAxes(t.Apply("Mul", t.Translate(n.In[0]), t.Translate(n.In[1])))
	case ir.RowSums, ir.ColumnSums:
		return t.translatePartialSum(n)
	}
	matrix := t.translateRowWise(n)
	if n.Shape.Rank() == 2 {
		return matrix
	}
	return t.Reshape(matrix, n.Shape.Dims()...)
}

// translateRowWise returns the matrix form of n.
func (t *Translator[T]) translateRowWise(n *ir.Node) Value {
	switch {
	case n.Op == ir.Columns:
		return t.Apply("Slice", t.translateMatrix(n.In[0]), t.Ints(n.Attr.Offset), t.Ints(n.Attr.Offset+n.Shape.Cols()), t.Ints(1))
	case n.Op == ir.Assemble && isConcatenation(n):
		parts := make([]Value, len(n.In))
		for i, part := range n.In {
			parts[i] = t.translateMatrix(part)
		}
		return t.Concat(1, parts...)
	case n.Op == ir.MatMul && !n.Attr.Gated && !n.Attr.TransA:
		return t.translateMatMul(n)
	case n.Op == ir.Lookup:
		return t.Apply("Gather", t.Translate(n.In[1]), t.Translate(n.In[0]))
	case n.Op == ir.SparseMatMul:
		weights := t.Apply("Gather", t.Translate(n.In[1]), t.Translate(n.In[0]))
		if values, found := t.EntryValues[n.In[0]]; found {
			weights = t.Apply("Mul", weights, t.Apply("Unsqueeze", values, t.Ints(2)))
		}
		return t.sumAxes(weights, 1)
	case n.Op == ir.Softmax:
		return t.Apply("Softmax", t.translateMatrix(n.In[0]))
	case n.Op == ir.LayerNorm: // the default epsilon is that of ir
		return t.Apply("LayerNormalization", t.translateMatrix(n.In[0]), t.Translate(n.In[1]), t.Translate(n.In[2]))
	}
	return t.fail("the op %v", n.Op)
}

// isConcatenation reports whether the parts of an Assemble node fill it without gap or overlap.
func isConcatenation(n *ir.Node) bool {
	next := 0
	for i, part := range n.In {
		if n.Starts[i] != next {
			return false
		}
		next += part.Shape.Cols()
	}
	return next == n.Shape.Cols()
}

func (t *Translator[T]) translateMatrix(n *ir.Node) Value {
	if n.Shape.Rank() == 2 {
		return t.Translate(n)
	}
	return t.Reshape(t.Translate(n), -1, n.Shape.Cols())
}

func (t *Translator[T]) translateMatMul(n *ir.Node) Value {
	operands := []Value{t.translateMatrix(n.In[0]), t.Translate(n.In[1])}
	if n.Attr.Bias {
		operands = append(operands, t.Translate(n.In[2]))
	}
	var attributes Attributes
	if n.Attr.TransB {
		attributes = attributes.Int("transB", 1)
	}
	product := t.ApplyWith("Gemm", attributes, operands...)
	if n.Attr.ReLU {
		return t.Apply("Relu", product)
	}
	return product
}

func (t *Translator[T]) translateView(n *ir.Node) Value {
	v, size := t.Translate(n.In[0]), n.Shape.Size(1)
	if size != n.In[0].Shape.Size(1) {
		v = t.Apply("Slice", t.Reshape(v, -1), t.Ints(n.Attr.Offset), t.Ints(n.Attr.Offset+size))
	}
	return t.Reshape(v, n.Shape.Dims()...)
}

// sumAxes sums over the given axes, or over all if none is given.
func (t *Translator[T]) sumAxes(v Value, axes ...int) Value {
	return t.ApplyWith("ReduceSum", Attributes{}.Int("keepdims", 0), v, t.Ints(axes...))
}

// translatePartialSum sums the middle axis of the operand as [outer, n, inner].
func (t *Translator[T]) translatePartialSum(n *ir.Node) Value {
	x, inner := n.In[0], max(1, n.Attr.Count)
	dims := []int{n.Shape.Size(1) / inner, -1, inner}
	if n.Shape.IsBatched() {
		dims = []int{-1, x.Shape.Size(1) / n.Shape.Size(1), inner}
	}
	return t.Reshape(t.sumAxes(t.Reshape(t.Translate(x), dims...), 1), n.Shape.Dims()...)
}

// translateAligned returns x with dimensions that broadcast to s under the rules of ONNX.
func (t *Translator[T]) translateAligned(x *ir.Node, s ir.Shape) Value {
	v, excessRank := t.Translate(x), x.Shape.Rank()-s.Rank()
	switch {
	case excessRank > 0:
		return t.Reshape(v, x.Shape.Dims()[excessRank:]...)
	case excessRank < 0 && x.Shape.IsBatched():
		return t.Reshape(v, append(x.Shape.Dims(), slices.Repeat([]int{1}, -excessRank)...)...)
	}
	return v
}

func (t *Translator[T]) translateElementwise(n *ir.Node) Value {
	operands := make([]Value, len(n.In))
	for i, x := range n.In {
		// Implicit broadcasting saves a copy, as long as the other operand has the full shape.
		if other := n.In[len(n.In)-1-i]; x.Op == ir.Broadcast && other.Op != ir.Broadcast && other.Shape == n.Shape {
			x = x.In[0]
		}
		operands[i] = t.translateAligned(x, n.Shape)
		if c, isConstant := x.ScalarValue(); isConstant && t.element == Double && isNearIdentity(c) {
			operands[i] = t.Expand(operands[i], n.Shape.Dims()...)
		}
	}
	if n.Op == ir.Square {
		return t.Apply("Mul", operands[0], operands[0])
	}
	if name, isNative := elementwiseOps[n.Op]; isNative {
		return t.Apply(name, operands...)
	}
	rewritten := lower.Elementwise(n.Op)
	if rewritten == nil {
		return t.fail("the op %v", n.Op)
	}
	return NewTranslator[T](t.Builder, nil, func(input *ir.Node) Value { return operands[input.Attr.Offset] }).Translate(rewritten)
}

// isNearIdentity reports whether c rounds to 0 or 1 in float32 and is neither. ONNX Runtime
// compares scalar constants in float32 when it removes an addition of 0 or a product with 1.
func isNearIdentity(c float64) bool {
	rounded := float64(float32(c))
	return rounded != c && (rounded == 0 || rounded == 1)
}
