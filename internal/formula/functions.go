package formula

import (
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/descent/descent/autodiff"
	"github.com/descent/descent/internal/syntax"
)

type value = autodiff.Value

// A function is either unary or binary.
type function struct {
	unary    func(value) value
	binary   func(a, b value) value
	variadic bool // it takes more than two arguments too
}

var functions = map[string]function{
	"abs": {unary: value.Abs}, "sqrt": {unary: value.Sqrt}, "pow": {binary: value.Pow},
	"exp": {unary: value.Exp}, "log": {unary: value.Log}, "log1p": {unary: value.Log1p},
	"log2": {unary: newLogarithm(math.Ln2)}, "log10": {unary: newLogarithm(math.Ln10)},
	"sin": {unary: value.Sin}, "cos": {unary: value.Cos}, "tan": {unary: value.Tan},
	"asin": {unary: value.Asin}, "acos": {unary: value.Acos}, "atan": {unary: value.Atan}, "atan2": {binary: value.Atan2},
	"sinh": {unary: value.Sinh}, "cosh": {unary: value.Cosh}, "tanh": {unary: value.Tanh},
	"erf": {unary: value.Erf}, "sigmoid": {unary: value.Sigmoid}, "softplus": {unary: value.Softplus},
	"min": {binary: value.Min, variadic: true}, "max": {binary: value.Max, variadic: true},
	"hypot": {binary: func(a, b value) value { return a.Square().Add(b.Square()).Sqrt() }, variadic: true},
}

func newLogarithm(lnBase float64) func(value) value {
	return func(v value) value { return v.Log().Div(v.Graph().Const(lnBase)) }
}

func findFunction(name string) (function, bool) {
	f, ok := functions[syntax.CanonicalFunction(name)]
	return f, ok
}

func isFunction(name string) bool {
	_, ok := findFunction(name)
	return ok
}

// checkCalls finds the first call of an unknown function, or with the wrong number of arguments.
func (e *Expression) checkCalls() (err error) {
	e.Root.Walk(nil, func(call, _ *syntax.Node) {
		if call.Kind != syntax.CallNode || err != nil {
			return
		}
		count := len(call.Operands)
		switch f, known := findFunction(call.Text); {
		case !known:
			err = e.source.ErrorAt(call.Offset, "unknown function %q; write %[1]s*(...) for a product, or choose from %s", call.Text, strings.Join(slices.Sorted(maps.Keys(functions)), ", "))
		case f.unary != nil && count != 1:
			err = e.source.ErrorAt(call.Offset, "%s takes 1 argument, not %d", call.Text, count)
		case f.binary != nil && (count < 2 || count > 2 && !f.variadic):
			err = e.source.ErrorAt(call.Offset, "%s takes 2 arguments, not %d", call.Text, count)
		}
	})
	return err
}
