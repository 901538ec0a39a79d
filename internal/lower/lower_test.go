package lower

import (
	"math"
	"testing"

	"github.com/descent/descent/internal/ir"
)

// evaluate applies every rewrite below n, as a format that has none of the rewritten ops does.
func evaluate(n *ir.Node, operands []float64) float64 {
	values := map[*ir.Node]float64{}
	for _, node := range n.Graph.Ancestors(n) {
		var in [2]float64
		for i, operand := range node.In {
			in[i] = values[operand]
		}
		switch rewritten := Elementwise(node.Op); {
		case node.Op == ir.Const:
			values[node] = node.Data[0]
		case node.Op == ir.Input:
			values[node] = operands[node.Attr.Offset]
		case rewritten != nil:
			values[node] = evaluate(rewritten, in[:])
		default:
			values[node] = node.Op.ScalarFunc()(in[0], in[1])
		}
	}
	return values[n]
}

func TestRewritesMatchTheOps(t *testing.T) {
	const relativeTolerance = 1e-13
	arguments := []float64{0, math.NaN()}
	for _, magnitude := range []float64{1e-30, 1e-9, 0.01, 0.3, 0.99, 1, 1.2, 2.5, 4, 5.9, 7, 30, 600} {
		arguments = append(arguments, magnitude, -magnitude)
	}
	for op := range ir.OpCount {
		rewritten := Elementwise(op)
		if rewritten == nil {
			continue
		}
		secondArguments := []float64{0}
		if len(rewritten.Graph.Inputs) == 2 {
			secondArguments = arguments
		}
		for _, a := range arguments {
			for _, b := range secondArguments {
				actual, expected := evaluate(rewritten, []float64{a, b}), op.ScalarFunc()(a, b)
				tolerance := relativeTolerance * math.Abs(expected)
				if op == ir.GELU { // its definition cancels for a negative argument
					tolerance = relativeTolerance * math.Abs(a)
				}
				if actual != expected && !(math.Abs(actual-expected) <= tolerance) && (!math.IsNaN(actual) || !math.IsNaN(expected)) {
					t.Errorf("%v(%v, %v) is %v, expected %v", op, a, b, actual, expected)
				}
			}
		}
	}
}
