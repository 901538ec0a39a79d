package model

import (
	"math"

	"github.com/descent/descent/internal/fitted"
)

// A Parameter is a coefficient of a linear model or a variable of a formula, in
// the units of the data.
type Parameter struct {
	Name     string // "intercept", "COLUMN", "COLUMN=LEVEL", or the variable
	Class    string // set if the model has coefficients for each class
	Value    float64
	StdError float64 // NaN unless it was computed
	// Separating marks a coefficient that has no finite maximum-likelihood estimate, and so was regularised.
	Separating bool
	// Aliased marks a coefficient that is fixed at 0, since its feature is a linear combination of earlier ones.
	Aliased bool
	// PValue is two-sided, for a value of 0. Lower and Upper bound the 95% confidence interval. All are NaN where StdError is.
	PValue, Lower, Upper float64
}

func convertParameters(inner []fitted.Parameter) []Parameter {
	var parameters []Parameter
	for _, p := range inner {
		parameters = append(parameters, Parameter{p.Name, p.Class, p.Value, p.StdError, p.Separating, p.Aliased, p.PValue, p.Lower, p.Upper})
	}
	return parameters
}

// Parameters lists the fitted values that have names. A network has none.
func (m *Model) Parameters() []Parameter { return convertParameters(m.inner().Parameters()) }

// A Term is the parameters of one column or model term.
type Term struct {
	Name string
	// Importance is the standard deviation, over the training rows, of its contribution to the linear predictor.
	Importance float64
	Reference  string // "COLUMN=LEVEL" for the level that the others are compared with, if there is one
	Parameters []Parameter
}

// Terms groups [Model.Parameters]: first the intercept, and then by descending importance.
func (m *Model) Terms() []Term {
	var terms []Term
	for _, term := range m.inner().Terms() {
		terms = append(terms, Term{term.Name, term.Importance, term.Reference, convertParameters(term.Parameters)})
	}
	return terms
}

// Statistics describe an unpenalised fit that was asked for standard errors. One that is not defined is NaN.
type Statistics struct {
	Deviance, NullDeviance float64
	Dispersion             float64 // the target's variance over the variance function of its loss
	LogLikelihood, AIC     float64
}

// Statistics returns the statistics of the model's fit.
func (m *Model) Statistics() Statistics {
	t := &m.inner().Description().Training
	s := Statistics{valueOrNaN(t.Deviance), valueOrNaN(t.NullDeviance), math.NaN(), valueOrNaN(t.LogLikelihood), valueOrNaN(t.AIC)}
	if t.Dispersion > 0 {
		s.Dispersion = t.Dispersion
	}
	return s
}

func valueOrNaN(v *float64) float64 {
	if v == nil {
		return math.NaN()
	}
	return *v
}
