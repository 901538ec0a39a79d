package table

import (
	"strconv"

	"github.com/descent/descent/internal/schema"
)

// expectedColumns holds the kinds of the columns that the caller knows of, by folded name.
type expectedColumns map[string]Kind

func newExpectedColumns(columns []Column) expectedColumns {
	e := make(expectedColumns, len(columns))
	for _, c := range columns {
		key := schema.Fold(c.Name)
		e[key] = max(e[key], c.Kind)
	}
	return e
}

// overrideKind corrects an inferred kind: a few rows of numbers may be labels that the caller knows as text.
func (e expectedColumns) overrideKind(name string, inferred Kind) Kind {
	if len(e) > 0 && inferred != Empty && e[schema.Fold(name)] == Text {
		return Text
	}
	return inferred
}

// countNames counts the cells of r that are expected names. A number that could
// be a column's position is no evidence.
func (e expectedColumns) countNames(r record) int {
	if len(e) == 0 {
		return 0
	}
	found := map[string]bool{}
	for _, c := range r.cells {
		name := schema.Fold(string(c))
		if _, ok := e[name]; ok && !isPosition(name, len(r.cells)+1) {
			found[name] = true
		}
	}
	return len(found)
}

// isPositional reports whether the caller knows all of a table by position
// alone, as a model of a file without a header does.
func (e expectedColumns) isPositional(width int) bool {
	for name, kind := range e {
		if kind == Empty || !isPosition(name, maxColumns) {
			return false
		}
	}
	return len(e) > 0 && len(e) >= width-1
}

func isPosition(name string, width int) bool {
	n, err := strconv.Atoi(name)
	return err == nil && n >= 1 && n <= width
}
