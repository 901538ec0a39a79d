package formula

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/descent/descent/autodiff"
	"github.com/descent/descent/internal/loss"
	"github.com/descent/descent/internal/syntax"
)

// evaluate gives every name that is no constant the value x.
func evaluate(text string, x float64) (v float64, grad []float64, err error) {
	e, err := Parse(text)
	if err != nil {
		return 0, nil, err
	}
	g, values := autodiff.New(), map[string]value{}
	var point []float64
	for _, name := range e.Names() {
		if !name.Constant {
			values[name.Text], point = g.Param(name.Text), append(point, x)
		}
	}
	objective, err := autodiff.NewObjective[float64](0, e.Build(g, values))
	if err != nil {
		return 0, nil, err
	}
	grad = make([]float64, len(point))
	return objective.Evaluate(point, grad), grad, objective.Err()
}

var valueCases = map[string]float64{ // at x = 3
	"-x^2": -9, "(-x)^2": 9, "2^-1": 0.5, "2^3^2": 512, "2**3**2": 512, "2^-1*4": 2, "2^-x^2": 1.0 / 512, "-2^2": -4,
	"x-1-1": 1, "x/3/2": 0.5, "1/2": 0.5, "--x": 3, "+x*-2": -6, "1+2*x^2": 19, "(-2)^x": -8,
	"1e-3": 0.001, ".5": 0.5, "5.": 5, "5.E+1": 50, "010": 10, "123456789012345678901234567890": 123456789012345678901234567890,
	"in + and + not + let + if + true + nil + matches": 24, "e + 1": 4, "e^x": math.Exp(3), "e^2 + e": 12, "pi": math.Pi, "2*π": 2 * math.Pi,
	"θ₁ + 温度 + µ": 9, "`a b` * Sepal.Length": 9, "`(`+1": 4, "max + max(1, x, 2)": 6, "x²": 9, "x⁻¹": 1.0 / 3, "2·x − 1": 5,
	"exp[-x]": math.Exp(-3), "{x\n+ 1}": 4, "arctan(x)": math.Atan(3), "LN(x)": math.Log(3), "log10(1000)": 3, "log2(8)": 3,
	"hypot(x, 4)": 5, "min(x, 2)": 2, "pow(x, 2)": 9, "atan2(x, -1)": math.Atan2(3, -1), "abs(-x)": 3, "sqrt(x)": math.Sqrt(3),
	"sin(x)": math.Sin(3), "cos(x)": math.Cos(3), "tan(x)": math.Tan(3), "asin(1/x)": math.Asin(1.0 / 3), "acos(1/x)": math.Acos(1.0 / 3),
	"sinh(x)": math.Sinh(3), "cosh(x)": math.Cosh(3), "tanh(x)": math.Tanh(3), "erf(x)": math.Erf(3), "log1p(x)": math.Log(4),
	"sigmoid(x)": 1 / (1 + math.Exp(-3)), "softplus(x)": math.Log(1 + math.Exp(3)),
}

func TestValues(t *testing.T) {
	for text, expected := range valueCases {
		if got, _, err := evaluate(text, 3); err != nil || math.Abs(got-expected) > 1e-15*math.Abs(expected) {
			t.Errorf("%s is %v (%v), expected %v", text, got, err, expected)
		}
	}
}

var errorCases = []struct {
	text      string
	character int
	hint      string
}{
	{"2x", 2, "write 2*x"}, {"2(x+1)", 2, "write 2*("}, {"(x)(y)", 4, "operator is missing"}, {"a b", 3, "`a b`"}, {"1.2.3", 4, "operator is missing"},
	{"sin x", 5, "sin(x)"}, {"a(x+1)", 1, "a*(...)"}, {"x + sine(x)", 5, `unknown function "sine"`}, {"exp(x, 2)", 1, "1 argument"}, {"max(x)", 1, "2 arguments"},
	{"", 1, "missing"}, {"x +", 4, "missing"}, {"x * / 2", 5, "before this /"}, {"x // 2", 4, "before this /"}, {"sin()", 5, "missing"},
	{"(x + (1)", 1, "never closed"}, {"x)", 2, "closes no"}, {"exp[x)", 6, "does not match"}, {"`x", 1, "backquote"},
	{"θ + $", 5, "unexpected '$'"}, {"|x|", 1, "abs"}, {"x > 1", 3, "comparisons"}, {"1,5*x", 2, "decimal mark"}, {"1e999", 1, "too large"},
	{"f = x", 3, "not an equation"}, {"(y ~ x)", 1, "not closed"}, {"y ~ x = 1", 7, "one ~"}, {"(1, 2)", 3, "comma"}, {"min(1,)", 7, "missing"},
	{strings.Repeat("(", syntax.MaxNesting+1) + "x" + strings.Repeat(")", syntax.MaxNesting+1), syntax.MaxNesting + 1, "1000 deep"},
	{strings.Repeat("-", 20_000) + "x", 10_001, "10000 deep"},
	{strings.Repeat("x+", syntax.MaxLength/2) + "x", 1, "limit is 100000"},
}

func TestErrorsPointAtTheirCharacter(t *testing.T) {
	for _, m := range errorCases {
		_, err := Parse(m.text)
		if located, ok := errors.AsType[*syntax.Error](err); !ok || located.Character() != m.character || !strings.Contains(located.Message, m.hint) {
			t.Errorf("%.30q gave %v, expected %q at character %d", m.text, err, m.hint, m.character)
		}
	}
}

func TestCaretAllowsForWideCharacters(t *testing.T) {
	_, err := Parse("温度 +\t2x")
	if expected := "\n  温度 + 2x\n          ^"; err == nil || !strings.HasSuffix(err.Error(), expected) {
		t.Errorf("got %v, expected it to end in%s", err, expected)
	}
}

func TestFormulasAtTheLimits(t *testing.T) {
	for text, expected := range map[string]float64{
		strings.Repeat("(1+", syntax.MaxNesting) + "x" + strings.Repeat(")", syntax.MaxNesting): 1,
		strings.Repeat("x+", syntax.MaxLength/2-1) + "x":                                        syntax.MaxLength / 2,
	} {
		if _, grad, err := evaluate(text, 1); err != nil || grad[0] != expected {
			t.Errorf("%.20q has the gradient %v (%v), expected %v", text, grad, err, expected)
		}
	}
}

// A term is text with only the brackets that mathematics needs, and its value and derivative at x = 1.25.
type term struct {
	text              string
	precedence        int // 1 for a sum, 2 for a product, 3 for a sign, 4 for a power, 5 for an atom
	value, derivative float64
}

func (a term) parenthesize(precedence int) string {
	if a.precedence < precedence {
		return "(" + a.text + ")"
	}
	return a.text
}

func drawTerm(t *rapid.T, depth int) term {
	kind := rapid.IntRange(0, min(8, 1+8*depth)).Draw(t, "kind")
	if kind == 0 {
		return term{"x", 5, 1.25, 1}
	}
	if kind == 1 {
		n := rapid.IntRange(1, 3).Draw(t, "number")
		return term{fmt.Sprint(n), 5, float64(n), 0}
	}
	a, b := drawTerm(t, depth-1), drawTerm(t, depth-1)
	switch {
	case kind == 2:
		return term{a.parenthesize(1) + "+" + b.parenthesize(2), 1, a.value + b.value, a.derivative + b.derivative}
	case kind == 3:
		return term{a.parenthesize(1) + "-" + b.parenthesize(2), 1, a.value - b.value, a.derivative - b.derivative}
	case kind == 4:
		return term{a.parenthesize(2) + "*" + b.parenthesize(3), 2, a.value * b.value, a.derivative*b.value + a.value*b.derivative}
	case kind == 5 && math.Abs(b.value) > 0.1:
		return term{a.parenthesize(2) + "/" + b.parenthesize(3), 2, a.value / b.value, (a.derivative - a.value/b.value*b.derivative) / b.value}
	case kind == 6 && a.value > 0.1 && math.Abs(b.value*math.Log(a.value)) < 4:
		power := math.Pow(a.value, b.value)
		return term{a.parenthesize(5) + "^" + b.parenthesize(3), 4, power, power * (b.derivative*math.Log(a.value) + b.value*a.derivative/a.value)}
	case kind == 7:
		return term{"sin(" + a.text + ")", 5, math.Sin(a.value), math.Cos(a.value) * a.derivative}
	}
	return term{"-" + a.parenthesize(3), 3, -a.value, -a.derivative}
}

func TestRandomFormulas(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		expected := drawTerm(t, 4)
		got, grad, err := evaluate("0*x+"+expected.parenthesize(2), 1.25)
		if err != nil || !(math.Abs(got-expected.value) <= 1e-8*(1+math.Abs(expected.value)) && math.Abs(grad[0]-expected.derivative) <= 1e-8*(1+math.Abs(expected.derivative))) {
			t.Fatalf("got %v with the gradient %v (%v), expected %+v", got, grad, err, expected)
		}
	})
}

func FuzzCompile(f *testing.F) {
	for text := range valueCases {
		f.Add(text)
		f.Add("log[y] ~ " + text)
	}
	for _, m := range errorCases {
		f.Add(m.text[:min(len(m.text), 50)])
	}
	f.Fuzz(func(t *testing.T, text string) {
		check := func(err error) {
			if located, ok := errors.AsType[*syntax.Error](err); err != nil && (!ok || !strings.HasSuffix(located.Error(), "^")) {
				t.Fatalf("%q failed without pointing at a character: %v", text, err)
			}
		}
		_, _, err := evaluate(text, 0.5)
		check(err)
		_, right, err := ParseModel(text)
		if check(err); err != nil {
			return
		}
		m := Model{Text: text, Columns: map[string]int{}}
		for i, name := range right.Names() {
			if i%2 == 0 {
				m.Parameters = append(m.Parameters, name.Text)
			} else {
				m.Columns[name.Text] = i
			}
		}
		c, err := m.Compile(loss.Squared, true)
		if check(err); err != nil {
			return
		}
		program := c.Jacobian.Clone()
		program.Run(make([]float64, len(m.Parameters)), 3)
		if len(program.Output(len(m.Parameters))) != 3 || len(c.Target.Clone().TransformTargets([]float64{1, 2, 3})) != 3 {
			t.Fatalf("%q does not give a value for each row", text)
		}
	})
}
