package terms

import (
	"fmt"
	"math"
	"slices"

	"github.com/descent/descent/internal/schema"
	"github.com/descent/descent/internal/syntax"
)

// A term is the indices of its variables, ascending.
type term []int

func (t term) key() string { return fmt.Sprint([]int(t)) }

func multiplyTerms(terms ...term) term {
	product := slices.Concat(terms...)
	slices.Sort(product)
	return slices.Compact(product)
}

// A termSet holds distinct terms in order of insertion.
type termSet struct {
	list []term
	keys map[string]bool
}

func newTermSet(terms ...term) *termSet {
	s := &termSet{keys: map[string]bool{}}
	s.add(terms...)
	return s
}

func (s *termSet) add(terms ...term) {
	for _, t := range terms {
		if key := t.key(); !s.keys[key] {
			s.keys[key], s.list = true, append(s.list, t)
		}
	}
}

func (s *termSet) subtract(other *termSet) {
	s.list = slices.DeleteFunc(s.list, func(t term) bool { return other.keys[t.key()] })
	for key := range other.keys {
		delete(s.keys, key)
	}
}

// addProducts adds each term of left times each of right. It stops once the set is past its limit.
func (s *termSet) addProducts(left, right []term) {
	for _, l := range left {
		for _, r := range right {
			if s.isTooLarge() {
				return
			}
			s.add(multiplyTerms(l, r))
		}
	}
}

func (s *termSet) isTooLarge() bool { return len(s.list) > schema.MaxRowValues }

// A termContext says how an expression enters the model. Only a summand can be the intercept or an offset.
type termContext int

const (
	multiplied termContext = 0
	added      termContext = 1
	subtracted termContext = -1
)

// evaluateTerms returns the terms of an expression, and records its effect on the intercept and the offset.
func (p *parser) evaluateTerms(n *syntax.Node, context termContext) (*termSet, error) {
	switch {
	case n.Kind == syntax.NumberNode && context != multiplied && (n.Value == 0 || n.Value == 1):
		p.noIntercept = (n.Value == 0) == (context == added)
		return newTermSet(), nil
	case n.Kind == syntax.NumberNode:
		return nil, p.source.ErrorAt(n.Offset, "a number is no term, except 0 or 1 added for the intercept; put arithmetic inside I(), as in I(2*x)")
	case n.Kind == syntax.DotNode:
		return p.expandDot(n), nil
	case n.Kind == syntax.UnaryNode && n.Text == "+":
		return p.evaluateTerms(n.Operands[0], context)
	case n.Kind == syntax.UnaryNode && context != multiplied:
		_, err := p.evaluateTerms(n.Operands[0], -context)
		return newTermSet(), err
	case n.Kind == syntax.UnaryNode:
		return nil, p.source.ErrorAt(n.Offset, "a minus sign removes terms; put arithmetic inside I(), as in I(-x)")
	case n.Kind == syntax.BinaryNode:
		terms, err := p.evaluateOperator(n, context)
		if err == nil && terms.isTooLarge() {
			err = p.source.ErrorAt(n.Offset, "this expands to over %d terms, which is the limit", schema.MaxRowValues)
		}
		return terms, err
	case isCallOf(n, "offset"):
		return newTermSet(), p.addOffset(n, context)
	}
	index, err := p.addVariable(n)
	return newTermSet(term{index}), err
}

func (p *parser) evaluateOperator(n *syntax.Node, context termContext) (*termSet, error) {
	leftContext, rightContext := multiplied, multiplied
	switch n.Text {
	case "+":
		leftContext, rightContext = context, context
	case "-":
		leftContext, rightContext = context, -context
	case "^":
		return p.evaluatePower(n)
	case ":", "*", "/", "%in%":
	default:
		return nil, p.source.ErrorAt(n.Offset, "put a comparison inside I(), as in I(x > 0)")
	}
	left, err := p.evaluateTerms(n.Operands[0], leftContext)
	if err != nil {
		return nil, err
	}
	right, err := p.evaluateTerms(n.Operands[1], rightContext)
	if err != nil {
		return nil, err
	}
	leftTerms := left.list
	switch n.Text {
	case "+":
		left.add(right.list...)
	case "-":
		left.subtract(right)
	case "*":
		left.add(right.list...)
		left.addProducts(leftTerms, right.list)
	case "/":
		left.addProducts([]term{multiplyTerms(leftTerms...)}, right.list)
	case ":":
		left = newTermSet()
		left.addProducts(leftTerms, right.list)
	default:
		left = newTermSet()
		left.addProducts(leftTerms, []term{multiplyTerms(right.list...)})
	}
	return left, nil
}

// evaluatePower crosses terms with themselves.
func (p *parser) evaluatePower(n *syntax.Node) (*termSet, error) {
	exponent := n.Operands[1]
	if exponent.Kind != syntax.NumberNode || exponent.Value < 1 || exponent.Value != math.Trunc(exponent.Value) {
		return nil, p.source.ErrorAt(n.Offset, "^ takes a whole number, the highest order of interaction; put a power inside I(), as in I(x^0.5)")
	}
	base, err := p.evaluateTerms(n.Operands[0], multiplied)
	if err != nil {
		return nil, err
	}
	if len(base.list) == 1 && len(base.list[0]) == 1 && exponent.Value > 1 {
		name := p.variables[base.list[0][0]].Name
		p.Notes = append(p.Notes, fmt.Sprintf("took %s^%v for %[1]s alone, as R does, since ^ crosses terms; write I(%[1]s^%[2]v) for a power", name, exponent.Value))
	}
	power := base
	for order := 1; float64(order) < exponent.Value && !power.isTooLarge(); order++ {
		previous := power
		power = newTermSet()
		power.addProducts(base.list, previous.list)
		if len(power.list) == len(previous.list) {
			break
		}
	}
	return power, nil
}

func (p *parser) expandDot(dot *syntax.Node) *termSet {
	p.HasDot = true
	terms := newTermSet()
	for position, column := range p.table.Columns {
		if column.InDot && !slices.Contains(p.responseColumns, position) {
			terms.add(term{p.addColumnVariable(position, column.Kind, dot.Offset)})
		}
	}
	return terms
}

func (p *parser) addOffset(call *syntax.Node, context termContext) error {
	if context != added || len(call.Operands) != 1 {
		return p.source.ErrorAt(call.Offset, "offset() takes one argument, and can only be added to the other terms")
	}
	expr, err := p.buildExpr(call.Operands[0], p.addNumericInput)
	if err != nil {
		return err
	}
	if p.Offset != nil {
		expr = &schema.Expr{Op: "+", Args: []*schema.Expr{p.Offset, expr}}
	}
	p.Offset = expr
	return p.checkDepth(call, expr)
}

// chooseCoding lists, for each term, the factors that get a feature for every level rather than contrasts.
// As in R, a factor gets contrasts if an earlier term contains the rest of its term, and without
// an intercept the first factor that would get them does not.
func chooseCoding(terms []term, isFactor func(variable int) bool, noIntercept bool) [][]int {
	full, containing := make([][]int, len(terms)), map[int][]term{} // the earlier terms that have each variable
	for i, t := range terms {
		for j, index := range t {
			if !isFactor(index) {
				continue
			}
			rest := slices.Delete(slices.Clone(t), j, j+1)
			hasMargin := len(rest) == 0 || slices.ContainsFunc(containing[rest[0]], func(earlier term) bool { return isSubset(rest, earlier) })
			if !hasMargin || noIntercept {
				full[i] = append(full[i], index)
			}
			noIntercept = noIntercept && !hasMargin
		}
		for _, index := range t {
			containing[index] = append(containing[index], t)
		}
	}
	return full
}

func isSubset(subset, set term) bool {
	return !slices.ContainsFunc(subset, func(index int) bool { return !slices.Contains(set, index) })
}
