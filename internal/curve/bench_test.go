package curve

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/descent/descent/internal/formula"
)

// BenchmarkGradient shows what a gradient adds to the cost of a formula's value.
func BenchmarkGradient(b *testing.B) {
	var chain []string
	for i := range 99 {
		chain = append(chain, fmt.Sprintf("(1-x%d)^2 + 100*(x%d-x%[1]d^2)^2", i, i+1))
	}
	for _, c := range []struct{ name, text string }{
		{"rosenbrock", "(1-x)^2 + 100*(y-x^2)^2"},
		{"rosenbrock-100", strings.Join(chain, " + ")},
		{"ackley", "-20*exp(-0.2*sqrt(0.5*(x^2+y^2))) - exp(0.5*(cos(2*pi*x)+cos(2*pi*y)))"},
		{"quotients", "a*b*c*d/(a+b/(c+d/(a*b)))"},
		{"powers", "x^y + y^z + atan2(x,z)*tanh(y)"},
	} {
		expression, err := formula.Parse(c.text)
		if err != nil {
			b.Fatal(err)
		}
		var variables Variables
		for i, name := range expression.Names() {
			if !name.Constant {
				variables = append(variables, Variable{name.Text, 0.7 + 0.01*float64(i), math.Inf(-1), math.Inf(1)})
			}
		}
		f, err := Compile(c.text, variables)
		if err != nil {
			b.Fatal(err)
		}
		x, grad := variables.Start(), make([]float64, len(variables))
		b.Run(c.name+"/value", func(b *testing.B) {
			for b.Loop() {
				f.objective.Value(x)
			}
		})
		b.Run(c.name+"/with-gradient", func(b *testing.B) {
			for b.Loop() {
				f.objective.Evaluate(x, grad)
			}
		})
	}
}
