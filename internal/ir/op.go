package ir

// An Op is a kind of node. Each back end has a kernel for every Op that [Op.Computes].
type Op uint8

// The ops. Comments give the operands and the fields of [Attr] that each reads.
const (
	Const   Op = iota // Node.Data
	Param             // at Offset in the parameter buffer
	Input             // input number Offset
	Indices           // input number Offset: an index below Count for each row
	Sparse            // input number Offset: CSR rows of Count columns
	View              // (x): its elements from Offset on

	// Elementwise. Operands have the result's shape, or one of two is a scalar,
	// which for Add, Mul and ChainMul is the second.
	Add
	Sub
	Mul
	ChainMul // see ChainProduct
	Div
	Pow
	Min
	Max
	Atan2
	Neg
	Square
	Sqrt
	Exp
	Log
	Log1p
	Abs
	Sign
	Sin
	Cos
	Tan
	Asin
	Acos
	Atan
	Sinh
	Cosh
	Tanh
	TanhGrad // (dy, y)
	Erf
	Sigmoid
	Softplus
	ReLU
	ReLUGrad // (dy, y)
	GELU
	GELUGrad // (dy, x)

	Columns   // (x): its columns from Offset on
	Assemble  // (parts...): zeros, plus each part from its column in Node.Starts
	Transpose // (x)

	Sum        // (x)
	Dot        // (a, b); with ChainProduct if Chained
	RowSums    // (x): one sum for each run of adjacent elements
	ColumnSums // (x): as [outer, n, Count], summed over n
	Broadcast  // (x): the inverse of ColumnSums' layout, [outer, Count] to [outer, n, Count]
	BatchSize  // (): the number of rows of the batch

	MatMul           // (a, b, bias or gate): TransA, TransB, Bias, ReLU, Gated
	SparseMatMul     // (sparse, w)
	SparseMatMulGrad // (sparse, dy)
	Lookup           // (indices, table)
	LookupGrad       // (indices, dy)

	Softmax            // (x)
	SoftmaxGrad        // (dy, y)
	CrossEntropy       // (labels, logits)
	CrossEntropyGrad   // (labels, y, dy), where dy may be a scalar
	LayerNorm          // (x, gain, bias)
	LayerNormGrad      // (dy, x, gain, y)
	LayerNormParamGrad // (LayerNormGrad): of the gain if Offset is 0, else of the bias
	Dropout            // (x): Rate, with mask number Offset
	Attention          // (qkv, rotary table): Count heads, sequences of Length rows
	AttentionGrad      // (qkv, rotary table, y, dy)
	CachedAttention    // as Attention, continuing one sequence from run to run

	// OpCount is the number of ops.
	OpCount
)

// Attr holds the fixed settings of a node.
type Attr struct {
	Offset, Count, Length int
	Rate                  float64
	TransA, TransB        bool
	Bias, ReLU            bool
	Gated                 bool // the product is zero wherever its third operand is not positive
	Chained               bool
}

// A definition is what is known of an op apart from any back end.
type definition struct {
	name string // in error messages
	// scalar computes one element of an elementwise op.
	scalar func(a, b float64) float64
	// derivative builds the gradient for operand i from the result y and its
	// gradient dy. Nil means zero. An op that occurs only in gradients has none.
	derivative func(y, dy *Node, i int) *Node

	indexed    bool // the first operand is an Indices or Sparse input
	saves      bool // a back end may store residuals for the derivative after the result
	sequential bool // a row of the result depends on the other rows of its sequence
}

// definitions is completed by init functions, because derivatives refer back to it.
var definitions = [OpCount]definition{
	Const: {name: "Const"}, Param: {name: "Param"}, Input: {name: "Input"},
	Indices: {name: "Indices"}, Sparse: {name: "Sparse"}, View: {name: "Reshape"},
}

func (o Op) String() string { return definitions[o].name }

// Computes reports whether o needs a kernel. Sources and views do not.
func (o Op) Computes() bool { return o > View }

// ScalarFunc returns the function of one element, or nil if o is not elementwise.
// A unary op ignores the second argument.
func (o Op) ScalarFunc() func(a, b float64) float64 { return definitions[o].scalar }
