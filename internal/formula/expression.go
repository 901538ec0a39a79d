// Package formula compiles mathematical formulas to autodiff graphs.
package formula

import (
	"cmp"

	"github.com/descent/descent/internal/syntax"
)

// An Expression is a formula that has a value.
type Expression struct {
	Root   *syntax.Node
	source syntax.Source
	text   string
}

// String is the expression as it was typed.
func (e *Expression) String() string { return e.text }

// A relation is two expressions joined by an operator such as ~, or only a right side.
type relation struct {
	left, right *Expression
	operator    *syntax.Node
}

// Parse reads an expression. The error is an [*syntax.Error].
func Parse(text string) (*Expression, error) {
	r, err := parseArithmetic(text)
	if err != nil {
		return nil, err
	}
	if r.operator != nil {
		return nil, r.right.source.ErrorAt(r.operator.Offset, "this takes an expression, not an equation; give only what follows the %s", r.operator.Text)
	}
	return r.right, nil
}

var modelCache lastValueCache[relation]

// ParseModel reads "left ~ right" or "left = right". Left is nil if there is only one side.
func ParseModel(text string) (left, right *Expression, err error) {
	r, err := modelCache.get(text, func() (relation, error) { return parseArithmetic(text) })
	return r.left, r.right, err
}

// parseArithmetic parses a relation whose calls must be of the built-in functions.
func parseArithmetic(text string) (relation, error) {
	parsed, err := syntax.Grammar{IsFunction: isFunction}.Parse(text)
	if err != nil {
		return relation{}, err
	}
	r := relation{right: &Expression{parsed.Right.Root, parsed.Source, parsed.Right.Text}, operator: parsed.Operator}
	if parsed.Left != nil {
		r.left = &Expression{parsed.Left.Root, parsed.Source, parsed.Left.Text}
		err = r.left.checkCalls()
	}
	return r, cmp.Or(err, r.right.checkCalls())
}

// A Name is an identifier that an expression uses for a number.
type Name struct {
	Text string
	// Constant reports that it needs no value: it is pi, or e and only ever raised to a power.
	Constant bool
	source   syntax.Source
	offset   int
}

// Errorf returns an error that points at the name's first use.
func (n Name) Errorf(format string, args ...any) error {
	return n.source.ErrorAt(n.offset, format, args...)
}

// Names lists the distinct names, in the order of their first use.
func (e *Expression) Names() (names []Name) {
	indices := map[string]int{}
	e.Root.Walk(nil, func(node, parent *syntax.Node) {
		if node.Kind != syntax.NameNode {
			return
		}
		if _, seen := indices[node.Text]; !seen {
			indices[node.Text] = len(names)
			names = append(names, Name{node.Text, true, e.source, node.Offset})
		}
		// An e by itself is more often a parameter whose start was forgotten.
		isBase := parent != nil && parent.Kind == syntax.BinaryNode && parent.Text == "^" && parent.Operands[0] == node
		if _, known := constants[node.Text]; !known || node.Text == "e" && !isBase {
			names[indices[node.Text]].Constant = false
		}
	})
	return names
}
