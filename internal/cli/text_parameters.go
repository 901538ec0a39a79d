package cli

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/descent/descent/internal/fitted"
	"github.com/descent/descent/internal/inference"
	"github.com/descent/descent/internal/loss"
	"github.com/descent/descent/internal/num"
)

// printParameters writes the statistics of the fit, and then its most important terms, with about maxParameters parameters.
func (p *textBuilder) printParameters(m *fitted.Model, maxParameters int) {
	if lines := describeLikelihood(m); lines != nil {
		p.printLine("\n  %s", strings.Join(lines, "\n  "))
	}
	t := newParameterTable(m, maxParameters)
	if t.total == 0 {
		return
	}
	p.printTable(t.rows)
	if omitted := t.total - t.listed; omitted > 0 {
		p.printLine("  and %s, which descent inspect --all lists", num.FormatCount(omitted, "more parameter"))
	}
	p.printLine("")
	for _, line := range t.listFootnotes() {
		p.printLine("  %s", line)
	}
}

// describeLikelihood returns the lines that give the deviance, the dispersion, the log-likelihood and the AIC.
func describeLikelihood(m *fitted.Model) (lines []string) {
	t, family := &m.Description().Training, m.Description().Loss.Family()
	if t.Deviance == nil {
		return nil
	}
	line := fmt.Sprintf("deviance %s on %s degrees of freedom", formatNumber(*t.Deviance), formatNumber(t.ResidualDegrees))
	if t.NullDeviance != nil {
		line += ", null deviance " + formatNumber(*t.NullDeviance)
	}
	var parts []string
	if t.AIC != nil && t.LogLikelihood != nil {
		parts = append(parts, fmt.Sprintf("log-likelihood %.2f, AIC %.2f", *t.LogLikelihood, *t.AIC))
	}
	switch {
	case family.Overdispersed:
		parts = append(parts, fmt.Sprintf("dispersion %s (theta %s)", formatNumber(t.Dispersion), formatNumber(1/t.Dispersion)))
	case family.Quadratic:
		parts = append(parts, "residual standard deviation "+formatNumber(math.Sqrt(t.Dispersion)))
	case t.Dispersion != 1:
		parts = append(parts, "dispersion "+formatNumber(t.Dispersion))
	}
	return []string{line, strings.Join(parts, ", ")}
}

func describeStdErrors(m *fitted.Model) string {
	training := &m.Description().Training
	if training.StdErrorType == "" {
		return ""
	}
	return "standard errors: " + inference.Describe(&training.Inference)
}

// qualifyName puts the class, if any, before a name.
func qualifyName(class, name string) string {
	if class == "" {
		return name
	}
	return class + ": " + name
}

// parameterRows returns the cells of a [parameterTable], and the number of parameters that it could list.
func parameterRows(m *fitted.Model, maxParameters int) (rows [][]string, total int) {
	t := newParameterTable(m, maxParameters)
	return t.rows, t.total
}

// A parameterTable lists terms by importance. One with several parameters has a row of its own above theirs.
type parameterTable struct {
	rows          [][]string
	total, listed int

	model                  *fitted.Model
	isLinear, hasStdErrors bool
	listsAliased           bool
	referenceClass         string // whose coefficients are all 0, and are not listed
	ratioName              string // empty if the exponential of a coefficient means nothing
}

func newParameterTable(m *fitted.Model, maxParameters int) *parameterTable {
	const maxNamedParameters, minTermsListed = 200_000, 4
	t := &parameterTable{model: m}
	if count := m.Body().ParameterCount(); count > maxNamedParameters && count > maxParameters {
		return t
	}
	terms := m.Terms()
	t.chooseColumns(terms)
	for i := range terms {
		terms[i].Parameters = slices.DeleteFunc(terms[i].Parameters, func(p fitted.Parameter) bool { return p.Class != "" && p.Class == t.referenceClass })
		t.total += len(terms[i].Parameters)
	}
	perTerm := maxParameters
	if t.total > maxParameters && len(terms) > 2 { // the intercept and one other term need no sharing
		perTerm = max(1, maxParameters/minTermsListed)
	}
	for _, term := range terms {
		// Separating coefficients get as many rows again, so that they are not cut off unseen.
		if t.listed < maxParameters || t.listed-maxParameters < maxParameters && slices.ContainsFunc(term.Parameters, isSeparating) {
			t.addTerm(term, perTerm)
		}
	}
	return t
}

func isSeparating(p fitted.Parameter) bool { return p.Separating }

// chooseColumns adds the header.
func (t *parameterTable) chooseColumns(terms []fitted.Term) {
	d := t.model.Description()
	_, t.isLinear = t.model.Body().(*fitted.Linear)
	anyParameter := func(test func(fitted.Parameter) bool) bool {
		return slices.ContainsFunc(terms, func(term fitted.Term) bool { return slices.ContainsFunc(term.Parameters, test) })
	}
	t.hasStdErrors = anyParameter(func(p fitted.Parameter) bool { return p.Separating || !math.IsNaN(p.StdError) })
	family := d.Loss.Family()
	if family.Coupled && !anyParameter(func(p fitted.Parameter) bool { return p.Class == d.Schema.Classes[0] && p.Value != 0 }) {
		t.referenceClass = d.Schema.Classes[0]
	}
	switch {
	case !t.isLinear:
	case family.Link == loss.LogitLink || t.referenceClass != "":
		t.ratioName = "odds ratio"
	case family.Link == loss.LogLink && family.Discrete:
		t.ratioName = "rate ratio"
	case family.Link == loss.LogLink:
		t.ratioName = "mean ratio"
	}
	header := parameterCells{"parameter", "importance", "value", "std. error", "p-value", t.ratioName, "95% interval"}
	if t.isLinear {
		header.name = "term"
	}
	if t.ratioName != "" {
		header.interval = "its " + header.interval
	}
	t.addRow(header)
}

type parameterCells struct{ name, importance, value, stdError, pValue, ratio, interval string }

func (t *parameterTable) addRow(cells parameterCells) {
	row := []string{cells.name}
	add := func(isShown bool, more ...string) {
		if isShown {
			row = append(row, more...)
		}
	}
	add(t.isLinear, cells.importance)
	add(true, cells.value)
	add(t.hasStdErrors, cells.stdError, cells.pValue)
	add(t.ratioName != "", cells.ratio)
	add(t.hasStdErrors, cells.interval)
	t.rows = append(t.rows, row)
}

// addTerm lists at most maxParameters of a term's parameters.
func (t *parameterTable) addTerm(term fitted.Term, maxParameters int) {
	const importanceDigits = 3
	importance := ""
	if term.Importance > 0 {
		importance = formatDigits(term.Importance, importanceDigits)
	}
	if first := term.Parameters[0]; len(term.Parameters) == 1 && term.Reference == "" {
		t.addParameter(parameterCells{name: qualifyName(first.Class, first.Name), importance: importance}, first)
		return
	}
	t.addRow(parameterCells{name: term.Name, importance: importance})
	if term.Reference != "" {
		t.addRow(parameterCells{name: cellIndent + term.Reference, value: "reference"})
	}
	for _, p := range selectLargestEffects(term.Parameters, maxParameters) {
		t.addParameter(parameterCells{name: cellIndent + qualifyName(p.Class, p.Name)}, p)
	}
	if omitted := len(term.Parameters) - maxParameters; omitted > 0 {
		t.addRow(parameterCells{name: fmt.Sprintf("%s(%d more)", cellIndent, omitted)})
	}
}

// selectLargestEffects keeps the order of the parameters. Those that separate come before all others.
func selectLargestEffects(parameters []fitted.Parameter, count int) (selected []fitted.Parameter) {
	order, priorities := make([]int, len(parameters)), make([]float64, len(parameters))
	for i, p := range parameters {
		order[i], priorities[i] = i, math.Abs(p.Effect)
		if p.Separating {
			priorities[i] = math.Inf(1)
		}
	}
	slices.SortFunc(order, func(a, b int) int { return cmp.Or(cmp.Compare(priorities[b], priorities[a]), a-b) })
	order = order[:min(count, len(order))]
	slices.Sort(order)
	for _, i := range order {
		selected = append(selected, parameters[i])
	}
	return selected
}

func (t *parameterTable) addParameter(cells parameterCells, p fitted.Parameter) {
	t.listed++
	cells.value = formatNumber(p.Value)
	switch {
	case p.Aliased:
		cells.value, t.listsAliased = "aliased", true
	case p.Separating:
		cells.stdError = "separates"
	case math.IsNaN(p.StdError):
		cells.stdError, cells.ratio = formatNumber(p.StdError), formatResolved(math.Exp(p.Value), math.Expm1(p.Value))
	default:
		lower, upper := p.Lower, p.Upper
		if t.ratioName != "" {
			lower, upper = math.Exp(lower), math.Exp(upper)
		}
		cells.stdError, cells.pValue = formatNumber(p.StdError), formatPValue(p.PValue)
		cells.ratio, cells.interval = formatResolved(math.Exp(p.Value), upper-lower), formatResolved(lower, upper-lower)+" to "+formatResolved(upper, upper-lower)
	}
	t.addRow(cells)
}

// listFootnotes explains the table's columns and marks.
func (t *parameterTable) listFootnotes() (lines []string) {
	if t.isLinear {
		lines = append(lines, "importance: the standard deviation of a term's contribution to the linear predictor")
	}
	if t.referenceClass != "" {
		lines = append(lines, fmt.Sprintf("each class is compared with %q", t.referenceClass))
	}
	if t.listsAliased {
		lines = append(lines, "aliased: a linear combination of earlier features, whose coefficients include its effect")
	}
	if description := describeStdErrors(t.model); description != "" {
		lines = append(lines, description)
	}
	return lines
}

func formatPValue(p float64) string {
	const smallest, digits = 1e-300, 3
	if p < smallest {
		return "<" + formatNumber(smallest)
	}
	return formatDigits(p, digits)
}

// formatResolved shows v to the second digit of a difference that matters.
func formatResolved(v, difference float64) string {
	const minDigits, maxDigits = 3, 12
	digits := 2 + math.Ceil(math.Log10(math.Abs(v/difference)))
	if !num.Finite(digits) {
		digits = minDigits
	}
	return formatDigits(v, int(min(max(digits, minDigits), maxDigits)))
}

// formatDigits rounds v to significant digits, and writes it without an exponent at moderate magnitudes.
func formatDigits(v float64, digits int) string {
	const minFixed, maxFixed = 1e-4, 1e12
	if math.IsNaN(v) {
		return formatNumber(v)
	}
	text := strconv.FormatFloat(v+0, 'g', digits, 64)
	if rounded, _ := strconv.ParseFloat(text, 64); math.Abs(rounded) >= minFixed && math.Abs(rounded) < maxFixed {
		return strconv.FormatFloat(rounded, 'f', -1, 64)
	}
	return text
}
