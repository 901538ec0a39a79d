package curve

import (
	"slices"
	"strconv"

	"golang.org/x/text/unicode/norm"

	"github.com/descent/descent/internal/advice"
	"github.com/descent/descent/internal/formula"
	"github.com/descent/descent/internal/schema"
)

// MaxParameters is the most parameters of a model, whose work per row grows with their square.
const MaxParameters = 300

// Names are the identifiers of a model that may refer to columns.
type Names struct {
	Target *formula.Name // nil if the formula has no left side
	Inputs []formula.Name
}

// ParseNames checks a model's formula against its parameters, and returns its other names.
func ParseNames(text string, parameters Variables) (Names, error) {
	left, right, err := formula.ParseModel(text)
	if err != nil {
		return Names{}, asOptionError(err)
	}
	if len(parameters) > MaxParameters {
		return Names{}, advice.Invalid(advice.Start, "the formula has %d parameters, and the limit is %d", len(parameters), MaxParameters)
	}
	names := Names{Inputs: parameters.excludeFrom(right.Names())}
	if left != nil {
		target, err := formula.TargetName(left)
		if err != nil {
			return names, asOptionError(err)
		}
		names.Target = &target
		if slices.Contains(parameters.Names(), target.Text) {
			return names, asOptionError(target.Errorf("%q is the column to predict, so it takes no start", target.Text))
		}
	}
	if len(parameters) == 0 {
		return names, nil // which of the names need a start shows once the columns are known
	}
	return names, parameters.Check(right.Names())
}

// ResolveColumns finds each name's index among the columns: by exact match, or case-insensitively
// if that is unambiguous, or by number. Only an exact match overrides a constant.
func (n Names) ResolveColumns(columns []schema.Column) (map[string]int, error) {
	fold := func(name string) string { return schema.Fold(norm.NFKC.String(name)) }
	byName, byFoldedName := map[string]int{}, map[string][]int{}
	for i, c := range columns {
		byName[strconv.Itoa(c.Position+1)] = i
	}
	for i, c := range columns {
		byName[c.Name], byFoldedName[fold(c.Name)] = i, append(byFoldedName[fold(c.Name)], i)
	}
	indices := map[string]int{}
	var unknown []formula.Name
	for _, name := range n.Inputs {
		index, exact := byName[name.Text]
		switch matches := byFoldedName[fold(name.Text)]; {
		case exact:
			indices[name.Text] = index
		case name.Constant:
		case len(matches) == 1:
			indices[name.Text] = matches[0]
		default:
			unknown = append(unknown, name)
		}
	}
	if len(unknown) == 0 {
		return indices, nil
	}
	all := make([]string, len(columns))
	for i, c := range columns {
		all[i] = c.Name
	}
	return nil, newMissingStartError(unknown, "is none of the columns ("+quoteNames(all)+"), and has no start")
}
