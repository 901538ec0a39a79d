package terms

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/descent/descent/internal/advice"
	"github.com/descent/descent/internal/formula"
	"github.com/descent/descent/internal/schema"
	"github.com/descent/descent/internal/syntax"
)

func newTable(names ...string) Table {
	t := Table{Target: NoColumn, Find: func(name string) (int, error) {
		if position := slices.Index(names, name); position >= 0 {
			return position, nil
		}
		return 0, errors.New("no such column")
	}}
	for _, name := range names {
		t.Columns = append(t.Columns, Column{name, schema.Number, true})
	}
	return t
}

var testTable = newTable("y", "a", "b", "c", "d")

// formatTerms marks each variable that isMarked selects with an apostrophe.
func formatTerms(f *Formula, isMarked func(term, variable int) bool) string {
	var labels []string
	for i, t := range f.terms {
		var names []string
		for _, index := range t {
			names = append(names, f.variables[index].Name)
			if isMarked(i, index) {
				names[len(names)-1] += "'"
			}
		}
		labels = append(labels, strings.Join(names, ":"))
	}
	return strings.Join(labels, " ")
}

// The expected terms are the term.labels of R. If all variables are factors, an apostrophe marks those that R codes in full.
func TestTermsAndCodingMatchR(t *testing.T) {
	for text, expected := range map[string]string{
		"y~a*b*c":         "a b c a:b a:c b:c a:b:c",
		"y~(a+b+c)^2-a:b": "a b c a:c b:c",
		"y~a/(b+c*d)":     "a a':b a':c a':d a':c:d",
		"y~(a+b)/c":       "a b a':b':c'",
		"y~b%in%a+a":      "a b:a'",
		"y~.-a+a:d":       "b c d a:d'",
		"y~.^2":           "a b c d a:b a:c a:d b:c b:d c:d",
		"y~c:a+b+a-1":     "b' a c:a'",
		"y~(a+b):(c+d)":   "a':c' a':d b:c' b:d",
		"y~a*b-a*b+c":     "c",
		"y~-1+a+1":        "a",
		"y~0+a*b":         "a' b a:b",
		"y~(a+b)**1e9":    "a b a:b",
	} {
		f, err := Parse(text, testTable)
		if err != nil {
			t.Fatal(err)
		}
		full := chooseCoding(f.terms, func(int) bool { return true }, f.noIntercept)
		if actual := formatTerms(f, func(term, variable int) bool { return slices.Contains(full[term], variable) }); actual != expected {
			t.Errorf("%s gave %s, expected %s", text, actual, expected)
		}
	}
}

func TestSubtractedColumnIsNotRead(t *testing.T) {
	f, err := Parse("I(y/d) ~ . - a + log(c)", testTable)
	if expected := []Input{{2, schema.Number, false}, {3, schema.Number, true}}; err != nil || !slices.Equal(f.Inputs, expected) {
		t.Errorf("got %+v (%v), expected the inputs %v", f, err, expected)
	}
}

var malformedFormulas = map[string]int{ // the character of the error
	"y ~ a + e": 9, "y ~ 2*a": 5, "y ~ a^0.5": 6, "y ~ a + y": 9, "y ~ foo(a)": 5, "y ~ a:offset(b)": 7, "y ~ a > 1": 7, "y ~ log(bs(a))": 9,
	"y ~ bs(a, df=2)": 14, "y ~ bs(a, width=2)": 11, "y ~ ns(a, df=5, knots=1)": 14, "y ~ poly(a, b)": 13, "y ~ (1|a)": 7, "y ~ 0": 5,
	"y ~ C(a, 1) + C(a, 2)": 20, "y ~ factor(log(a))": 12, "y ~ I(a == 'x')": 12, "y ~ C(a, 'x)": 10, "cbind(y, a) ~ b": 1, "~ a": 1, "y ~ log(a, 2)": 5,
	"y ~ I(a" + strings.Repeat("+a", schema.MaxDepth) + ")": 6 + 2*schema.MaxDepth,
}

func TestErrorsPointAtTheirCharacter(t *testing.T) {
	for text, character := range malformedFormulas {
		_, err := Parse(text, testTable)
		if located, ok := errors.AsType[*syntax.Error](err); !ok || located.Character() != character || !errors.Is(err, advice.ErrOption) {
			t.Errorf("%.40s gave %v, expected an error at character %d", text, err, character)
		}
	}
}

func TestNonlinearFormulaSuggestsStarts(t *testing.T) {
	_, err := Parse("y ~ p*a^0.5*exp(-k*b)/2", testTable)
	if expected := advice.Start.To("p=1,k=1").String(); err == nil || !strings.Contains(err.Error(), expected) {
		t.Errorf("got %v, expected it to suggest %s", err, expected)
	}
}

func TestTooManyTermsAreRefused(t *testing.T) {
	names := []string{"y"}
	for i := range 200 {
		names = append(names, fmt.Sprint("x", i))
	}
	if _, err := Parse("y ~ .^9", newTable(names...)); !errors.Is(err, advice.ErrOption) {
		t.Errorf("got the error %v", err)
	}
}

func TestFunctionsAgreeWithNonlinearFormulas(t *testing.T) {
	texts := []string{"pow(2, 3)", "pmax(1, 3, 2)", "np.log(2)", "-2^2 + pi/3"}
	for _, name := range schema.ListFunctions() {
		texts = append(texts, name+[]string{"(0.3)", "(0.3, 0.7)"}[schema.Arity(name)-1])
	}
	for _, text := range texts {
		expected, expectedErr := formula.EvaluateConstant(text)
		f, err := Parse("y ~ offset("+text+")", testTable)
		if err := errors.Join(err, expectedErr); err != nil {
			t.Fatal(err)
		}
		if actual := f.Offset.Compile(text, nil).Evaluate(nil); math.Abs(actual-expected) > 1e-12 {
			t.Errorf("%s is %v, expected %v", text, actual, expected)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("log(y) ~ a*C(b, Treatment(reference='x')) + bs(c, knots=[1, 2]):. - 1 + offset(d) + poly(a, 2, raw=T) %in% relevel(factor(d), -1)")
	for text := range malformedFormulas {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		ColumnNames(text)
		parsed, err := Parse(text, testTable)
		if err == nil {
			parsed.CompileExpressions(make([]int, len(parsed.Inputs)))
		} else if !errors.Is(err, advice.ErrOption) || err.Error() == "" {
			t.Errorf("%q gave the error %v", text, err)
		}
	})
}
