package formula

import "github.com/descent/descent/autodiff"

// BuildOperation applies an arithmetic operator, "neg" or a function, by its canonical name,
// to one or two arguments. It reports false if there is no such operation of that many arguments.
func BuildOperation(name string, args ...autodiff.Value) (result autodiff.Value, ok bool) {
	f := functions[name]
	if operator := arithmetic[name]; operator != nil {
		f.binary = operator
	} else if name == "neg" {
		f.unary = value.Neg
	}
	switch {
	case len(args) == 1 && f.unary != nil:
		return f.unary(args[0]), true
	case len(args) == 2 && f.binary != nil:
		return f.binary(args[0], args[1]), true
	}
	return result, false
}
