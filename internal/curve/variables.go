// Package curve minimises formulas: by themselves, or as models of a table's rows.
package curve

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/descent/descent"
	"github.com/descent/descent/internal/advice"
	"github.com/descent/descent/internal/formula"
	"github.com/descent/descent/internal/num"
)

// A Variable is a name in a formula that is optimised. Its bounds may be infinite.
type Variable struct {
	Name                string
	Start, Lower, Upper float64
}

// Variables are in the order of the parameter vector.
type Variables []Variable

// Names lists the variables' names.
func (vs Variables) Names() []string {
	names := make([]string, len(vs))
	for i, v := range vs {
		names[i] = v.Name
	}
	return names
}

// Check makes sure that each variable is valid, and among the names that a formula uses.
func (vs Variables) Check(used []formula.Name) error {
	unseen := map[string]bool{}
	for _, name := range used {
		unseen[name.Text] = true
	}
	for _, v := range vs {
		switch isUnseen, known := unseen[v.Name]; {
		case !known:
			return advice.Invalid(advice.Start, "%q has a start, but the formula does not use it; its names are %s", v.Name, quoteNames(nameTexts(used)))
		case !isUnseen:
			return advice.Invalid(advice.Start, "%q has two starts", v.Name)
		case !num.Finite(v.Start):
			return advice.Invalid(advice.Start, "the start of %q is %v, and must be finite", v.Name, v.Start)
		case !(v.Lower <= v.Upper) || math.IsInf(v.Lower, 1) || math.IsInf(v.Upper, -1):
			return advice.Invalid(advice.Bounds, "the bounds of %q, from %v to %v, leave it no value", v.Name, v.Lower, v.Upper)
		}
		unseen[v.Name] = false
	}
	if len(vs) == 0 {
		return advice.Invalid(advice.Start, "the formula has no variable with a start, so there is nothing to find")
	}
	return nil
}

// excludeFrom returns those of the names that are not variables.
func (vs Variables) excludeFrom(names []formula.Name) []formula.Name {
	isVariable := map[string]bool{}
	for _, v := range vs {
		isVariable[v.Name] = true
	}
	return slices.DeleteFunc(slices.Clone(names), func(name formula.Name) bool { return isVariable[name.Text] })
}

// newMissingStartError reports names that lack a value. The problem describes one name, as in "has no start".
func newMissingStartError(names []formula.Name, problem string) error {
	first := names[0]
	message := fmt.Sprintf("%q %s; give it one, as in %v", first.Text, problem, advice.Start.To(first.Text+"=1"))
	if first.Text == "e" {
		message += ", or write exp(1) for Euler's number; an error term is left out"
	}
	if len(names) > 1 {
		message += "; likewise " + quoteNames(nameTexts(names[1:]))
	}
	return asOptionError(first.Errorf("%s", message))
}

// asOptionError makes a formula's error match [descent.ErrOption].
func asOptionError(err error) error {
	if err == nil {
		return nil
	}
	return advice.Invalid(advice.Formula, "%w", err)
}

func nameTexts(names []formula.Name) []string {
	var texts []string
	for _, name := range names {
		texts = append(texts, name.Text)
	}
	return texts
}

func quoteNames(names []string) string {
	const maxListed = 20
	var texts []string
	for _, name := range names[:min(len(names), maxListed)] {
		texts = append(texts, fmt.Sprintf("%q", name))
	}
	if len(names) > maxListed {
		texts = append(texts, fmt.Sprintf("and %d more", len(names)-maxListed))
	}
	if len(texts) == 0 {
		return "none"
	}
	return strings.Join(texts, ", ")
}

// Start is the first point, which lies within the bounds.
func (vs Variables) Start() []float64 {
	x := make([]float64, len(vs))
	for i, v := range vs {
		x[i] = v.clamp(v.Start)
	}
	return x
}

// Bounds returns the variables' bounds, whose slices are nil if none is finite.
func (vs Variables) Bounds() descent.Bounds {
	var b descent.Bounds
	if slices.ContainsFunc(vs, func(v Variable) bool { return !math.IsInf(v.Lower, 0) || !math.IsInf(v.Upper, 0) }) {
		for _, v := range vs {
			b.Lower, b.Upper = append(b.Lower, v.Lower), append(b.Upper, v.Upper)
		}
	}
	return b
}

func (v Variable) atBound(x float64) bool { return x == v.Lower || x == v.Upper }

func (v Variable) clamp(x float64) float64 { return min(max(x, v.Lower), v.Upper) }

// magnitude is the variable's scale at x, which is 0 only if it also started at 0.
func (v Variable) magnitude(x float64) float64 { return max(math.Abs(x), math.Abs(v.Start)) }

// describeBounds says where the bounds acted on a run that ended at x.
func (vs Variables) describeBounds(x []float64) []string {
	var notes []string
	for i, start := range vs.Start() {
		v := vs[i]
		if start != v.Start {
			notes = append(notes, fmt.Sprintf("started %q at its bound %v, since %v lies outside", v.Name, start, v.Start))
		}
		if v.Lower < v.Upper && v.atBound(x[i]) {
			notes = append(notes, fmt.Sprintf("%q ended on its bound %v", v.Name, x[i]))
		}
	}
	return notes
}
