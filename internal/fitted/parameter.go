package fitted

import (
	"cmp"
	"math"
	"slices"

	"github.com/descent/descent/internal/special"
)

// ConfidenceLevel is that of a parameter's interval.
const ConfidenceLevel = 0.95

// A Parameter is a named, fitted value in the user's units.
type Parameter struct {
	Name     string
	Term     string // the column or model term that it belongs to
	Class    string // the output that it belongs to, if there are several
	Value    float64
	StdError float64 // NaN if there is none
	// PValue tests a value of 0, and Lower and Upper bound the confidence interval. They are NaN without a standard error.
	PValue, Lower, Upper float64
	// Effect is the change in output for one standard deviation of its feature, or 0 if it has none.
	// A level's is measured from the mean level, and so does not depend on the reference.
	Effect float64
	// Separating marks a coefficient that has no finite maximum-likelihood estimate, and no standard error.
	Separating bool
	// Aliased marks a coefficient that is fixed at 0, since its feature is a linear combination of earlier ones.
	Aliased bool
}

// Parameters lists the body's named parameters.
func (m *Model) Parameters() []Parameter {
	parameters, degrees := m.body.Parameters(m.description.Schema), m.description.Training.TestDegrees
	critical := special.CriticalValue(ConfidenceLevel, degrees)
	for i := range parameters {
		p := &parameters[i]
		p.Term = cmp.Or(p.Term, p.Name)
		p.PValue = special.TwoSidedPValue(p.Value/p.StdError, degrees)
		p.Lower, p.Upper = p.Value-critical*p.StdError, p.Value+critical*p.StdError
	}
	return parameters
}

// A Term is the parameters of one column or model term, in every output.
type Term struct {
	Name string
	// Importance is the standard deviation, over the training rows, of its contribution to the linear predictor.
	Importance float64
	Reference  string // the name of the feature of its reference level, if it has one
	Parameters []Parameter
}

// Terms groups the parameters: first the intercept, and then by descending importance.
// The parameters of a formula are a term each, in their own order.
func (m *Model) Terms() []Term {
	var terms []Term
	indexByName := map[string]int{}
	for _, p := range m.Parameters() {
		index, found := indexByName[p.Term]
		if !found {
			index, indexByName[p.Term] = len(terms), len(terms)
			terms = append(terms, Term{Name: p.Term})
		}
		term := &terms[index]
		term.Parameters = append(term.Parameters, p)
		term.Importance = math.Hypot(term.Importance, p.Effect) // exact for one feature and one output
	}
	linear, isLinear := m.body.(*Linear)
	if !isLinear {
		return terms
	}
	linear.describeTerms(m.description.Schema, func(name string) *Term {
		if index, found := indexByName[name]; found {
			return &terms[index]
		}
		return &Term{}
	})
	ranked := terms
	if linear.StdDevs[0] >= 0 {
		ranked = terms[1:]
	}
	slices.SortStableFunc(ranked, func(a, b Term) int { return cmp.Compare(b.Importance, a.Importance) })
	return terms
}
