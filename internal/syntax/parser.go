package syntax

import (
	"strings"
	"unicode/utf8"
)

// The limits of a formula.
const (
	MaxLength  = 100_000 // characters
	MaxNesting = 1000    // brackets within brackets
	MaxDepth   = 10_000  // brackets, signs and powers within each other
)

// Precedences, from the lowest.
const (
	comparisonPrecedence = iota + 1
	sumPrecedence
	productPrecedence
	nestingPrecedence
	interactionPrecedence
	signPrecedence
	powerPrecedence
)

// binaryOperators gives each operator's precedence, and the least precedence within its right operand.
var binaryOperators = map[string]struct{ precedence, right int }{
	"+": {sumPrecedence, sumPrecedence + 1}, "-": {sumPrecedence, sumPrecedence + 1},
	"*": {productPrecedence, productPrecedence + 1}, "/": {productPrecedence, productPrecedence + 1},
	"^":    {powerPrecedence, powerPrecedence},
	"%in%": {nestingPrecedence, nestingPrecedence + 1}, ":": {interactionPrecedence, interactionPrecedence + 1},
	"<": {comparisonPrecedence, sumPrecedence}, "<=": {comparisonPrecedence, sumPrecedence}, "==": {comparisonPrecedence, sumPrecedence},
	">": {comparisonPrecedence, sumPrecedence}, ">=": {comparisonPrecedence, sumPrecedence}, "!=": {comparisonPrecedence, sumPrecedence},
}

// A Grammar selects the syntax of a formula.
type Grammar struct {
	// Terms adds the syntax of model terms: the dot, :, %in%, comparisons, strings, lists and keyword arguments.
	Terms bool
	// IsFunction reports whether a name is that of a function, for error messages.
	IsFunction func(name string) bool
}

// A parser is a Pratt parser.
type parser struct {
	grammar         Grammar
	source          Source
	tokens          []token // those not yet read, of which the last is the end
	previous        token
	depth, brackets int
}

// Parse reads a relation. The error is an [*Error].
func (g Grammar) Parse(text string) (r Relation, err error) {
	r.Source = Source(strings.TrimSpace(text))
	p := &parser{grammar: g, source: r.Source}
	if length := utf8.RuneCountInString(string(p.source)); length > MaxLength {
		return r, p.source.ErrorAt(0, "it has %d characters, and the limit is %d", length, MaxLength)
	}
	p.tokens, err = p.source.tokenize(g)
	if err == nil && p.peek().kind != relationToken {
		r.Right, err = p.parseSide()
	}
	if err == nil && p.peek().kind == relationToken {
		operator := p.next()
		r.Left, r.Operator = r.Right, &Node{Kind: BinaryNode, Text: operator.text, Offset: operator.start}
		r.Right, err = p.parseSide()
	}
	if err == nil && p.peek().kind != endToken {
		err = p.errorAfterOperand(nil)
	}
	return r, err
}

func (p *parser) peek() token { return p.tokens[0] }

func (p *parser) next() token {
	p.previous, p.tokens = p.tokens[0], p.tokens[1:]
	return p.previous
}

func (p *parser) parseSide() (*Side, error) {
	start := p.peek().start
	root, err := p.parseExpression(comparisonPrecedence)
	if err != nil {
		return nil, err
	}
	return &Side{root, string(p.source[start:p.previous.end])}, nil
}

// parseExpression reads operands that are joined by operators of at least minPrecedence.
func (p *parser) parseExpression(minPrecedence int) (*Node, error) {
	if p.depth == MaxDepth {
		return nil, p.source.ErrorAt(p.peek().start, "signs and powers may nest at most %d deep", MaxDepth)
	}
	p.depth++
	left, err := p.parseOperand()
	for err == nil && p.peek().kind == operatorToken && binaryOperators[p.peek().text].precedence >= minPrecedence {
		operator := p.next()
		left = &Node{Kind: BinaryNode, Text: operator.text, Operands: []*Node{left, nil}, Offset: operator.start}
		left.Operands[1], err = p.parseExpression(binaryOperators[operator.text].right)
	}
	p.depth--
	return left, err
}

func (p *parser) parseOperand() (node *Node, err error) {
	t := p.peek()
	node = &Node{Text: t.text, Value: t.value, Offset: t.start}
	switch {
	case t.kind == numberToken:
		p.next()
		node.Kind = NumberNode
	case t.kind == nameToken:
		p.next()
		node.Kind = NameNode
		if p.peek().kind == openToken {
			node.Kind = CallNode
			node.Operands, err = p.parseBrackets(true)
			node.End = p.previous.end
		} else if p.grammar.Terms && p.brackets > 0 && p.peek().kind == relationToken && p.peek().text == "=" {
			p.next()
			node.Kind, node.Operands = KeywordNode, make([]*Node, 1)
			node.Operands[0], err = p.parseExpression(comparisonPrecedence)
		}
	case t.kind == stringToken:
		p.next()
		node.Kind = StringNode
	case t.kind == dotToken:
		p.next()
		node.Kind = DotNode
	case t.kind == openToken:
		node.Operands, err = p.parseBrackets(p.grammar.Terms)
		if len(node.Operands) == 1 {
			return node.Operands[0], err
		}
		node.Kind, node.Text, node.End = CallNode, "c", p.previous.end // a list, as R writes it
	case t.text == "+" || t.text == "-":
		p.next()
		node.Kind, node.Operands = UnaryNode, make([]*Node, 1)
		node.Operands[0], err = p.parseExpression(signPrecedence)
	case t.kind == endToken:
		err = p.source.ErrorAt(t.start, "a number or a name is missing")
	default:
		err = p.source.ErrorAt(t.start, "a number or a name is missing before this %s", p.source.textOf(t))
	}
	return node, err
}

// parseBrackets reads a pair of brackets around one expression, or around a list of arguments.
func (p *parser) parseBrackets(allowsList bool) (contents []*Node, err error) {
	opening := p.next()
	if p.brackets == MaxNesting {
		return nil, p.source.ErrorAt(opening.start, "brackets may nest at most %d deep", MaxNesting)
	}
	p.brackets++
	for {
		node, err := p.parseExpression(comparisonPrecedence)
		if err != nil {
			return nil, err
		}
		contents = append(contents, node)
		if !allowsList || p.peek().kind != commaToken {
			break
		}
		p.next()
	}
	if t := p.peek(); t.kind != closeToken || t.text != closingBrackets[opening.text] {
		return nil, p.errorAfterOperand(&opening)
	}
	p.next()
	p.brackets--
	return contents, nil
}

var closingBrackets = map[string]string{"(": ")", "[": "]", "{": "}"}

// errorAfterOperand explains why the next token cannot follow an operand. opening is the innermost open bracket, or nil.
func (p *parser) errorAfterOperand(opening *token) error {
	s, t := p.source, p.peek()
	before, text := s.textOf(p.previous), s.textOf(t)
	switch {
	case t.kind == endToken:
		return s.ErrorAt(opening.start, "this %s is never closed", opening.text)
	case t.kind == relationToken && opening != nil:
		return s.ErrorAt(opening.start, "this %s is not closed before the %s", opening.text, text)
	case t.kind == relationToken:
		return s.ErrorAt(t.start, "a model has one ~ or = only")
	case t.kind == closeToken && opening != nil:
		return s.ErrorAt(t.start, "this %s does not match the %s before it", text, opening.text)
	case t.kind == closeToken:
		return s.ErrorAt(t.start, "this %s closes no bracket", text)
	case t.kind == commaToken:
		return s.ErrorAt(t.start, "a comma only separates the arguments of a function; the decimal mark is a point")
	case p.grammar.IsFunction(p.previous.text):
		return s.ErrorAt(t.start, "a function needs brackets, as in %s(x)", before)
	case p.grammar.Terms && p.previous.kind == nameToken && t.kind == nameToken:
		return s.ErrorAt(t.start, "an operator is missing; write %s + %s for two terms, or `%[1]s %[2]s` for a name with a space", before, text)
	case p.previous.kind == nameToken && t.kind == nameToken:
		return s.ErrorAt(t.start, "an operator is missing; write %s*%s for a product, or `%[1]s %[2]s` for a name with a space", before, text)
	}
	return s.ErrorAt(t.start, "an operator is missing; write %s*%s for a product", before, text)
}
