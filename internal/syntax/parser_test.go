package syntax

import (
	"cmp"
	"fmt"
	"testing"
)

func printTree(n *Node) string {
	text := cmp.Or(n.Text, fmt.Sprint(n.Value))
	for _, operand := range n.Operands {
		text += " " + printTree(operand)
	}
	if n.Operands == nil {
		return text
	}
	return "(" + text + ")"
}

func TestParseFollowsPrecedence(t *testing.T) {
	for _, c := range []struct {
		terms           bool
		right, expected string
	}{
		{false, "0 + a×b*spline(age, 6) − -x²", "(- (+ 0 (* (* a b) (spline age 6))) (- (^ x 2)))"},
		{true, "a*b:c^2 + d %in% e:f - .", "(- (+ (* a (: b (^ c 2))) (%in% d (: e f))) .)"},
		{true, "bs(x, knots=[1, .5], df=6) + C(g, 'a b') + I(x+1 >= 2)", "(+ (+ (bs x (knots (c 1 0.5)) (df 6)) (C g a b)) (I (>= (+ x 1) 2)))"},
	} {
		r, err := Grammar{Terms: c.terms}.Parse(" log[y] ~ " + c.right)
		if err != nil {
			t.Fatal(err)
		}
		if actual := printTree(r.Right.Root); actual != c.expected || r.Left.Text != "log[y]" || r.Operator.Text != "~" {
			t.Errorf("got %s %s %s, expected the right side %s", r.Left.Text, r.Operator.Text, actual, c.expected)
		}
	}
}
