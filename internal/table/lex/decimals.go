package lex

import (
	"math"

	"github.com/descent/descent/internal/table/cell"
)

// A Run is N cells at equal steps through an index, along a row or down a
// column, and the destinations of their values.
type Run struct {
	N         int
	Bounds    []uint32 // cell i lies between Bounds[i*BoundStep] and the next bound
	BoundStep int
	Values    []float64 // its value is Values[i*ValueStep]
	ValueStep int
}

// Cell returns cell i of the run. A bound that repeats marks an absent cell.
func (r *Run) Cell(text []byte, i int) []byte {
	start, next := r.Bounds[i*r.BoundStep], r.Bounds[i*r.BoundStep+1]
	return text[start : max(start+1, next)-1]
}

// ParseDecimals converts the cells that are plain numbers, as [cell.Float] would,
// and makes the others NaN. It reports whether all of those are blank.
func ParseDecimals(text []byte, r *Run, point byte) bool {
	ran, all := parseDecimalsVector(text, r, point)
	if all {
		return true
	}
	all = true
	for i := range r.N {
		value := &r.Values[i*r.ValueStep]
		if ran && !math.IsNaN(*value) {
			continue
		}
		b := r.Cell(text, i)
		if n := len(b); n > 2 && b[0] == '"' && b[n-1] == '"' {
			b = b[1 : n-1]
		} else if n > 1 && b[0] == ' ' {
			b = b[1:]
		}
		v, ok := cell.ParseFloat(b, point)
		if !ok {
			v, all = math.NaN(), all && len(b) == 0
		}
		*value = v
	}
	return all
}
