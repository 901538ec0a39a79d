package export

import (
	"github.com/descent/descent/internal/schema"
)

// An sqlCellReader implements the primitives that read a column. An SQLite column may hold
// numbers, text or both, as it does after the import of a CSV file.
type sqlCellReader struct {
	qualifier    string
	missing      *missingTokens
	toUTC        bool
	missingTests map[*column]*expression
}

func (r *sqlCellReader) refer(c *column) *expression {
	return newLeaf(r.qualifier + "." + quoteIdentifier(c.Name))
}

// trim removes spaces, tabs, line ends and no-break spaces, and makes NULL the empty text.
func (r *sqlCellReader) trim(c *column) *expression {
	return newExpression("trim(coalesce($, ''), char(32, 9, 10, 13, 160))", r.refer(c))
}

func (r *sqlCellReader) isMissing(c *column) *expression {
	if test, found := r.missingTests[c]; found {
		return test
	}
	var words, numbers []*expression
	for _, word := range r.missing.listValueWords() {
		words = append(words, newText(word))
	}
	test := newExpression("lower(trim(coalesce($, ''))) IN $", r.refer(c), newList("(", ", ", ")", words))
	for _, number := range r.missing.numbers {
		numbers = append(numbers, newNumber(number))
	}
	if c.Kind == schema.Number && len(numbers) > 0 {
		test = newExpression("($ OR $ IN $)", test, r.readCell(c), newList("(", ", ", ")", numbers))
	}
	r.missingTests[c] = test
	return test
}

func (r *sqlCellReader) readCell(c *column) *expression {
	text := newExpression("trim($)", r.refer(c))
	switch c.Kind {
	case schema.Time:
		day := newExpression("substr($, 1, 10)", text)
		seconds := newExpression("strftime('%s', $) + $", day, parseClockInSQL(newExpression("substr($, 12)", text)))
		if r.toUTC {
			seconds = newExpression("strftime('%s', $) + (strftime('%f', $) - strftime('%S', $))", text, text, text)
		}
		// The comparison refuses 30 February, and a number, which SQLite would take for a Julian day.
		return newExpression("CASE WHEN date($, '+0 days') = $ AND substr($, 12) NOT GLOB '[ T]*' AND time($) IS NOT NULL THEN $ END", day, day, text, text, seconds)
	case schema.Clock:
		text = newExpression("CASE WHEN $ GLOB '?:*' THEN '0' || $ ELSE $ END", text, text, text)
		return newExpression("CASE WHEN $ GLOB '??:*' AND time($) IS NOT NULL THEN $ END", text, text, parseClockInSQL(text))
	}
	// The comparison converts text only if all of it is a number. A cast alone takes 12% for 12.
	cell := r.refer(c)
	return newExpression("CASE WHEN CAST($ AS NUMERIC) = $ THEN CAST($ AS REAL) END", cell, cell, cell)
}

// parseClockInSQL returns the seconds of hh:mm[:ss], or 0 for empty text. It ignores a time zone.
func parseClockInSQL(text *expression) *expression {
	return newExpression("3600 * CAST($ AS REAL) + 60 * CAST(substr($, 4) AS REAL) + (substr($, 6, 1) = ':') * CAST(substr($, 7) AS REAL)", text, text, text, text)
}

// readLevel returns the result for the level of a cell.
func (r *sqlCellReader) readLevel(c *column, result func(level int) *expression) *expression {
	text, t := r.trim(c), c.levels
	if t.maxWords > 1 { // marks each space, and deletes those that follow a mark
		text = newExpression("replace(replace(replace($, ' ', ' ' || char(1)), char(1) || ' ', ''), char(1), '')", text)
	}
	key := newExpression("lower($)", text)
	if t.skipsMixedCase {
		var tests []*expression
		for _, pattern := range mixedCasePatterns {
			tests = append(tests, newExpression("$ NOT GLOB '*"+pattern+"*'", r.refer(c)))
		}
		key = newExpression("CASE WHEN $ IS NOT 0 THEN $ END", newList("(", " AND ", ")", tests), key)
	}
	return newCase(text, t.exact, newText, result, newCase(key, t.folded, newText, result, result(t.unseen)))
}
