package export

import (
	"slices"
	"strings"

	"github.com/descent/descent/internal/schema"
	"github.com/descent/descent/internal/table/cell"
)

// listColumns returns the schema's inputs, and then its offset and exposure as numeric inputs.
// One name may occur twice, with two kinds.
func listColumns(s *schema.Schema) []*column {
	var columns []*column
	for _, in := range s.Inputs {
		columns = append(columns, &column{Input: in})
	}
	for _, c := range s.OffsetColumns() {
		columns = append(columns, &column{Input: schema.Input{Column: *c, Kind: schema.Number}})
	}
	return columns
}

// A column is what an export reads.
type column struct {
	schema.Input
	levels *levelTable // of a Text input, once it is traced
}

// describeForm says how to write the column's values. It is empty for plain numbers and text.
func (c *column) describeForm() string {
	switch notation := c.Notation; {
	case c.Kind == schema.Time:
		return "ISO 8601 text, such as 2024-03-05 or 2024-03-05 14:30:00"
	case c.Kind == schema.Clock:
		return "text of a 24-hour time, such as 14:30 or 14:30:00"
	case c.Kind != schema.Number:
		return ""
	case notation.IsDuration():
		return "a number of seconds"
	case notation.Unit == "%":
		return "a fraction, so that 12% is 0.12"
	case notation.Magnitudes || cell.MagnitudePower([]byte(notation.Unit)) > 0:
		return "a plain number, so that 1.5K is 1500"
	case notation.Unit != "":
		return "a plain number, without the unit " + notation.Unit
	}
	return ""
}

// commonMissingWords are missing in a column of numbers, dates or times. A rarer word gives no prediction.
var commonMissingWords = []string{"", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "?", "-"}

// missingTokens are the extra tokens that meant a missing cell in training.
type missingTokens struct {
	words   []string
	numbers []float64 // the words that are numbers, which match however they are spelled
}

func parseMissingTokens(tokens []string) (m missingTokens) {
	for _, token := range tokens {
		word := string(cell.Trim([]byte(token)))
		m.words = append(m.words, word)
		if v, ok := parseNumber(word); ok {
			m.numbers = append(m.numbers, v)
		}
	}
	return m
}

func parseNumber(text string) (float64, bool) {
	if v, ok := cell.ParseFloat([]byte(text), '.'); ok {
		return v, true
	}
	return cell.ParseFloat([]byte(text), ',')
}

// matchesText reports whether a cell of a text column is one of the tokens.
func (m *missingTokens) matchesText(text string) bool {
	if slices.ContainsFunc(m.words, func(word string) bool { return strings.EqualFold(word, text) }) {
		return true
	}
	v, isNumber := parseNumber(text)
	return isNumber && slices.Contains(m.numbers, v)
}

// listValueWords returns, in ASCII lower case, what is missing in a column of numbers, dates or times.
func (m *missingTokens) listValueWords() []string {
	words := slices.Clone(commonMissingWords)
	for _, word := range m.words {
		words = append(words, lowerASCII(word), strings.ToLower(word), lowerASCII(strings.ToUpper(word)))
	}
	slices.Sort(words)
	return slices.Compact(words)
}

// lowerASCII is the case mapping that SQLite and ONNX Runtime share.
func lowerASCII(text string) string {
	return strings.Map(func(r rune) rune {
		if 'A' <= r && r <= 'Z' {
			return r - 'A' + 'a'
		}
		return r
	}, text)
}
