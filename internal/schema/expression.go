package schema

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"unicode"
)

// The operations of an [Expr] that have no arguments.
const (
	OpConst = "const"
	OpInput = "input"
)

// MaxDepth bounds the nesting of an [Expr].
const MaxDepth = 200

// OffsetName is what errors call the offset of a design.
const OffsetName = "the offset"

// NoInput is the index of no input.
const NoInput = -1

// An Expr is a function of a row's numeric inputs.
type Expr struct {
	// Op is OpConst, OpInput, or an operation that [Arity] knows.
	Op    string  `json:"op"`
	Value float64 `json:"value,omitempty"`
	// Input is the index of an input. It stands for the input's first dense feature.
	Input int     `json:"input,omitempty"`
	Args  []*Expr `json:"args,omitempty"`
}

var unaryOps = map[string]func(float64) float64{
	"neg": func(x float64) float64 { return -x }, "abs": math.Abs, "sqrt": math.Sqrt,
	"exp": math.Exp, "log": math.Log, "log1p": math.Log1p, "log2": math.Log2, "log10": math.Log10,
	"sin": math.Sin, "cos": math.Cos, "tan": math.Tan, "asin": math.Asin, "acos": math.Acos, "atan": math.Atan,
	"sinh": math.Sinh, "cosh": math.Cosh, "tanh": math.Tanh, "erf": math.Erf,
	"sigmoid":  func(x float64) float64 { return 1 / (1 + math.Exp(-x)) },
	"softplus": func(x float64) float64 { return max(x, 0) + math.Log1p(math.Exp(-math.Abs(x))) },
}

var binaryOps = map[string]func(a, b float64) float64{
	"+": func(a, b float64) float64 { return a + b }, "-": func(a, b float64) float64 { return a - b },
	"*": func(a, b float64) float64 { return a * b }, "/": func(a, b float64) float64 { return a / b },
	"^": math.Pow, "atan2": math.Atan2, "hypot": math.Hypot, "min": math.Min, "max": math.Max,
	"<": newComparison(1, 0, 0), "<=": newComparison(1, 1, 0), "==": newComparison(0, 1, 0),
	">": newComparison(0, 0, 1), ">=": newComparison(0, 1, 1), "!=": newComparison(1, 0, 1),
}

// newComparison returns the function with the given result for each order of its arguments. NaN propagates.
func newComparison(less, equal, greater float64) func(a, b float64) float64 {
	return func(a, b float64) float64 {
		switch {
		case a < b:
			return less
		case a == b:
			return equal
		case a > b:
			return greater
		}
		return math.NaN()
	}
}

// Arity returns the number of arguments of an operation, or 0 if it is unknown.
func Arity(op string) int {
	switch {
	case unaryOps[op] != nil:
		return 1
	case binaryOps[op] != nil:
		return 2
	}
	return 0
}

// ListFunctions lists the operations that a formula writes as calls, sorted.
func ListFunctions() []string {
	names := slices.AppendSeq(slices.Collect(maps.Keys(unaryOps)), maps.Keys(binaryOps))
	names = slices.DeleteFunc(names, func(name string) bool { return name == "neg" || !unicode.IsLetter(rune(name[0])) })
	slices.Sort(names)
	return names
}

// Depth returns the number of nodes on the longest path to a leaf.
func (e *Expr) Depth() (depth int) {
	for _, arg := range e.Args {
		depth = max(depth, arg.Depth())
	}
	return depth + 1
}

// VisitInputs calls visit with the address of each input index, from left to right. e may be nil.
func (e *Expr) VisitInputs(visit func(input *int)) {
	if e == nil {
		return
	}
	if e.Op == OpInput {
		visit(&e.Input)
	}
	for _, arg := range e.Args {
		arg.VisitInputs(visit)
	}
}

// Inputs lists the distinct inputs that e reads.
func (e *Expr) Inputs() (inputs []int) {
	e.VisitInputs(func(input *int) {
		if !slices.Contains(inputs, *input) {
			inputs = append(inputs, *input)
		}
	})
	return inputs
}

func (e *Expr) isValid(isNumeric func(input int) bool) bool {
	switch {
	case e == nil:
		return false
	case e.Op == OpConst || e.Op == OpInput:
		return len(e.Args) == 0 && (e.Op == OpConst || isNumeric(e.Input))
	}
	return len(e.Args) > 0 && len(e.Args) == Arity(e.Op) && !slices.ContainsFunc(e.Args, func(arg *Expr) bool { return !arg.isValid(isNumeric) })
}

// A Function is a compiled [Expr].
type Function struct {
	// Evaluate returns its value for a row.
	Evaluate func(row []float64) float64
	name     string
	expr     *Expr
	indices  []int
}

// Compile returns the function of rows that hold input i at indices[i]. Errors call it name.
func (e *Expr) Compile(name string, indices []int) *Function {
	return &Function{e.compile(indices), name, e, indices}
}

func (e *Expr) compile(indices []int) func(row []float64) float64 {
	switch len(e.Args) {
	case 1:
		op, arg := unaryOps[e.Op], e.Args[0].compile(indices)
		return func(row []float64) float64 { return op(arg(row)) }
	case 2:
		op, left, right := binaryOps[e.Op], e.Args[0].compile(indices), e.Args[1].compile(indices)
		return func(row []float64) float64 { return op(left(row), right(row)) }
	}
	if e.Op == OpConst {
		return func([]float64) float64 { return e.Value }
	}
	index := indices[e.Input]
	return func(row []float64) float64 { return row[index] }
}

// Inputs lists the distinct inputs that f reads.
func (f *Function) Inputs() []int { return f.expr.Inputs() }

// A DomainError reports a row for which a term has no finite value.
type DomainError struct {
	Row     int // within its block
	Input   int // an input of the operation that failed, or NoInput
	problem string
}

func (e *DomainError) Error() string { return e.problem }

// Explain returns the error for a row at which f is not finite. It names the innermost operation that failed.
func (f *Function) Explain(row []float64) *DomainError {
	failed, values := f.expr, []float64(nil)
	for len(values) < len(failed.Args) {
		arg := failed.Args[len(values)]
		value := arg.compile(f.indices)(row)
		values = append(values, value)
		if len(arg.Args) > 0 && (math.IsNaN(value) || math.IsInf(value, 0)) {
			failed, values = arg, nil
		}
	}
	var cause string
	switch {
	case len(values) == 1 && (failed.Op == "log" || failed.Op == "log2" || failed.Op == "log10"):
		cause = fmt.Sprintf("the logarithm needs a positive value, and got %v", values[0])
	case len(values) == 1:
		cause = fmt.Sprintf("%s(%v) is undefined or too large", failed.Op, values[0])
	case len(values) == 2 && len(failed.Op) == 1:
		cause = fmt.Sprintf("%v %s %v is undefined or too large", values[0], failed.Op, values[1])
	default:
		cause = "it is too large"
	}
	inputs := slices.Concat(failed.Inputs(), f.expr.Inputs(), []int{NoInput})
	return &DomainError{Input: inputs[0], problem: fmt.Sprintf("%s has no finite value: %s", f.name, cause)}
}
