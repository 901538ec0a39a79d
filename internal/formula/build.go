package formula

import (
	"math"

	"github.com/descent/descent/autodiff"
	"github.com/descent/descent/internal/syntax"
)

var constants = map[string]float64{"pi": math.Pi, "Pi": math.Pi, "PI": math.Pi, "π": math.Pi, "e": math.E}

// Build adds the expression to a graph. A name that has no value and is no constant fails the graph.
func (e *Expression) Build(g *autodiff.Graph, values map[string]autodiff.Value) autodiff.Value {
	return (&builder{g, values}).build(e.Root)
}

type builder struct {
	graph  *autodiff.Graph
	values map[string]value
}

var arithmetic = map[string]func(a, b value) value{"+": value.Add, "-": value.Sub, "*": value.Mul, "/": value.Div, "^": value.Pow}

func (b *builder) build(n *syntax.Node) value {
	switch n.Kind {
	case syntax.NumberNode:
		return b.graph.Const(n.Value)
	case syntax.NameNode:
		return b.resolveName(n.Text)
	case syntax.UnaryNode:
		if n.Text == "+" {
			return b.build(n.Operands[0])
		}
		return b.build(n.Operands[0]).Neg()
	case syntax.BinaryNode:
		left, right := b.build(n.Operands[0]), b.build(n.Operands[1])
		if n.Text == "^" && left == b.graph.Const(math.E) {
			return right.Exp()
		}
		return arithmetic[n.Text](left, right)
	}
	f, _ := findFunction(n.Text)
	result := b.build(n.Operands[0])
	if f.unary != nil {
		return f.unary(result)
	}
	for _, argument := range n.Operands[1:] {
		result = f.binary(result, b.build(argument))
	}
	return result
}

func (b *builder) resolveName(name string) value {
	if v, ok := b.values[name]; ok {
		return v
	}
	if c, ok := constants[name]; ok {
		return b.graph.Const(c)
	}
	return b.graph.Fail("formula", "%q has no value", name)
}

// EvaluateConstant evaluates a formula without variables, such as pi/2.
func EvaluateConstant(text string) (float64, error) {
	e, err := Parse(text)
	if err != nil {
		return 0, err
	}
	program, err := autodiff.NewProgram[float64](0, e.Build(autodiff.New(), nil))
	if err == nil {
		err = program.Run(nil)
	}
	if err != nil {
		return 0, err
	}
	return program.Output(0)[0], nil
}
