// Package syntax parses formulas into trees. It gives operators a precedence and
// no meaning: that belongs to the packages formula and terms.
package syntax

import "strings"

// NodeKind is the kind of a [Node].
type NodeKind uint8

// The kinds of node. Only the [Terms] grammar has those from StringNode on.
const (
	NumberNode NodeKind = iota
	NameNode
	UnaryNode
	BinaryNode
	CallNode
	StringNode
	DotNode
	KeywordNode // an argument such as df=6, with its value as the operand
)

// A Node is a syntax tree.
type Node struct {
	Kind     NodeKind
	Text     string // the name, string, keyword, function, or operator in its ASCII spelling
	Value    float64
	Operands []*Node
	Offset   int // of its token in the source, in bytes
	End      int // of a call, the offset after its closing bracket
}

// Walk visits the tree in pre-order, which reaches the leaves from left to right.
func (n *Node) Walk(parent *Node, visit func(node, parent *Node)) {
	visit(n, parent)
	for _, operand := range n.Operands {
		operand.Walk(n, visit)
	}
}

// A Side is one side of a relation.
type Side struct {
	Root *Node
	Text string // as it was typed
}

// A Relation is two expressions joined by ~ or =, or only a right side.
type Relation struct {
	Source      Source
	Left, Right *Side
	Operator    *Node // nil if there is only a right side
}

var functionAliases = map[string]string{
	"ln": "log", "arcsin": "asin", "arccos": "acos", "arctan": "atan", "arctan2": "atan2",
	"pmin": "min", "pmax": "max", "minimum": "min", "maximum": "max",
}

// CanonicalFunction returns the standard name of a mathematical function, which may be spelled as in R or NumPy.
func CanonicalFunction(name string) string {
	name = strings.TrimPrefix(strings.ToLower(name), "np.")
	if canonical, ok := functionAliases[name]; ok {
		return canonical
	}
	return name
}
