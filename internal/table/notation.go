package table

import (
	"fmt"

	"github.com/descent/descent/internal/advice"
	"github.com/descent/descent/internal/table/cell"
)

// Notation is how a column writes its numbers or dates. A model stores it, and
// passes it back in [Field].
type Notation struct {
	// Unit is "%" (values are fractions), a currency, a word such as "kg",
	// UnitDuration, UnitHoursMinutes, or "" for bare numbers.
	Unit string `json:"unit,omitempty"`
	// Magnitudes is set if the suffixes K, M and B multiply numbers.
	Magnitudes bool `json:"magnitudes,omitempty"`
	// Decimal is "." or ",", or "" if unknown.
	Decimal string `json:"decimal,omitempty"`
	// DateOrder is "dmy", "mdy" or "ymd", or "" if unknown.
	DateOrder string `json:"date_order,omitempty"`
	// FirstYear starts the 100 years that two-digit years stand for. It is 0 if the column has none.
	FirstYear int `json:"first_year,omitempty"`
}

// The units of Number columns that hold durations. Values are in seconds.
const (
	UnitDuration     = "h:mm:ss" // any unambiguous spelling, or a typed duration
	UnitHoursMinutes = "h:mm"    // two fields only, as in 37:30
)

// IsDuration reports whether the column's numbers are durations in seconds.
func (n Notation) IsDuration() bool { return n.Unit == UnitDuration || n.Unit == UnitHoursMinutes }

// AcceptsUnit reports whether numbers in the given unit may stand in a column of
// this notation. A bare number may, unless the column's unit implies a scale factor.
func (n Notation) AcceptsUnit(unit string) bool {
	scaled := n.Unit == "%" || n.IsDuration() || cell.MagnitudePower([]byte(n.Unit)) > 0
	return unit == n.Unit || unit == "" && !scaled
}

// describeNotations returns notes on how the given fields were interpreted, apart from those that a model dictates.
func (s *Source) describeNotations(fields []Field) (notes []string) {
	describe := func(matches func(Column) bool, format string, args ...any) {
		var columns []Column
		for _, f := range fields {
			if c := s.columns[f.Column]; f.Notation == nil && !f.Verbatim && s.resolveKind(f) == Number && matches(c) {
				columns = append(columns, c)
			}
		}
		if len(columns) > 0 {
			notes = append(notes, fmt.Sprintf(format, append([]any{ListNames(columns)}, args...)...))
		}
	}
	hasUnit := func(unit string) func(Column) bool { return func(c Column) bool { return c.Notation.Unit == unit } }
	describe(hasUnit("%"), "read the percentages in %s as fractions: 50%% is 0.5")
	describe(hasUnit(UnitDuration), "read the durations in %s as seconds")
	describe(hasUnit(UnitHoursMinutes), "read the durations in %s as seconds, taking 1:30 for hours and minutes")
	describe(func(c Column) bool {
		return c.Notation.Unit != "" && c.Notation.Unit != "%" && !c.Notation.IsDuration()
	},
		"read the numbers in %s without their unit")
	describe(func(c Column) bool { return c.Notation.Magnitudes }, "read K, M and B in %s as thousands, millions and billions")
	describe(func(c Column) bool { return c.Notation.Decimal == "," && s.settings.decimal == 0 },
		"read commas as decimal marks in %s (%v overrides this)", advice.Decimal.To("."))
	describe(func(c Column) bool { return c.shortPadded },
		"read %s as numbers, despite leading zeros (give %v for codes)", advice.Categorical)
	for _, f := range fields {
		if c := s.columns[f.Column]; f.Notation == nil && !f.Verbatim && s.resolveKind(f) == Time && c.Notation.FirstYear != 0 && !s.settings.Format1 {
			notes = append(notes, fmt.Sprintf("read the two-digit years in %q as %d to %d", c.Name, c.Notation.FirstYear, c.Notation.FirstYear+99))
		}
	}
	return notes
}
