package table

import (
	"slices"
	"strings"

	"github.com/descent/descent/internal/table/cell"
)

// A missingSet holds the user's own tokens for a missing value. One that is a
// number matches that number however it is spelled.
type missingSet struct {
	words   []string
	numbers []float64
}

func newMissingSet(tokens []string) missingSet {
	var m missingSet
	for _, token := range tokens {
		word := cell.Trim([]byte(token))
		m.words = append(m.words, string(word))
		if v, ok := parsePlainNumber(word); ok {
			m.numbers = append(m.numbers, v)
		}
	}
	return m
}

func parsePlainNumber(b []byte) (float64, bool) {
	if v, ok := cell.ParseFloat(b, '.'); ok {
		return v, true
	}
	return cell.ParseFloat(b, ',')
}

func (m *missingSet) hasWord(b []byte) bool {
	return slices.ContainsFunc(m.words, func(w string) bool { return strings.EqualFold(w, string(b)) })
}

// hasValue reports whether a cell of a numeric, date or time column is missing.
func (m *missingSet) hasValue(b []byte) bool { return cell.IsMissing(b) || m.hasWord(b) }

// hasText reports whether a cell of a text column is missing.
func (m *missingSet) hasText(b []byte) bool {
	if len(b) == 0 || m.hasWord(b) {
		return true
	}
	if len(m.numbers) == 0 {
		return false
	}
	v, ok := parsePlainNumber(b)
	return ok && slices.Contains(m.numbers, v)
}

// LooksMissing reports whether a level is one of the words, such as NA or ?,
// that would be a missing value in a numeric column.
func LooksMissing(level string) bool { return cell.IsMissing(cell.Trim([]byte(level))) }
