package table

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/descent/descent/internal/advice"
	"github.com/descent/descent/internal/table/cell"
)

// A typedCell is a cell of a format that stores types. Only its strings are
// parsed, and only they are evidence for a decimal mark, a date order or a unit.
type typedCell struct {
	kind    Kind // Empty for a null, Text for a string or a boolean
	boolean bool
	column  int32
	value   float64 // of a Number, Time or Clock
	unit    string  // of a Number
	text    []byte  // of a Text cell; of any other, its label or nil
}

// appendLabel formats a number, date or time as delimited text would have it.
func appendLabel(dst []byte, kind Kind, value float64) []byte {
	switch kind {
	case Time:
		return cell.AppendTime(dst, value)
	case Clock:
		return cell.AppendClock(dst, value)
	}
	return strconv.AppendFloat(dst, value, 'f', -1, 64)
}

// isMissing reports whether a number, date or time is NaN or one of the user's missing values.
func (c *typedCell) isMissing(missing *missingSet) bool {
	switch {
	case math.IsNaN(c.value):
		return true
	case c.kind == Number:
		return slices.Contains(missing.numbers, c.value)
	}
	return len(missing.words) > 0 && missing.hasText(appendLabel(nil, c.kind, c.value))
}

// A typedSchema collects what a typed source declares about its columns, and what their cells show.
type typedSchema struct {
	missing  *missingSet
	columns  []typedColumn
	profiles []columnProfile // of the columns that declare no kind
}

type typedColumn struct {
	name        string
	kind        Kind   // Empty unless the file declares it
	unit        string // of its typed numbers
	categorical bool
	omitted     bool // it is nested or binary

	hasBooleans, hasOthers bool
}

func (t *typedSchema) addColumn(c typedColumn) {
	t.columns, t.profiles = append(t.columns, c), append(t.profiles, columnProfile{})
}

// addCell counts a cell as evidence for the kind of a column.
func (t *typedSchema) addCell(index int, c *typedCell) {
	column, profile := &t.columns[index], &t.profiles[index]
	if c.kind == Empty || column.kind != Empty {
		return
	}
	column.hasBooleans, column.hasOthers = column.hasBooleans || c.boolean, column.hasOthers || !c.boolean
	switch {
	case profile.provesText():
	case c.kind == Text:
		profile.addText(cell.Trim(c.text), t.missing)
	case !c.isMissing(t.missing):
		profile.addTyped(c.kind, c.value)
	}
}

// applyTo gives s the columns that are not omitted, and returns the parsers of their strings.
func (t *typedSchema) applyTo(s *Source) ([]cellParser, error) {
	kept := typedSchema{missing: t.missing}
	var names []string
	var omitted []Column
	for i, c := range t.columns {
		if c.omitted {
			omitted = append(omitted, Column{Name: c.name})
			continue
		}
		names, kept.columns, kept.profiles = append(names, c.name), append(kept.columns, c), append(kept.profiles, t.profiles[i])
	}
	switch {
	case len(t.columns) == 0:
		return nil, errEmpty
	case len(names) == 0:
		return nil, fmt.Errorf("%w: flatten the nested or binary columns %s", errOnlyNested, ListNames(omitted))
	case len(omitted) > 0:
		s.addNote("left out the nested or binary columns %s", ListNames(omitted))
	}
	columns, notes := nameColumns(names)
	s.columns, s.notes, s.hasHeader = columns, append(s.notes, notes...), true
	return kept.resolveKinds(s), nil
}

// resolveKinds completes the columns of s, and returns the parsers of their strings.
func (t *typedSchema) resolveKinds(s *Source) []cellParser {
	parsers := s.resolveColumns(t.profiles)
	for i, typed := range t.columns {
		c := &s.columns[i]
		if typed.kind != Empty {
			c.Kind, c.manyValues = typed.kind, typed.kind != Text
		}
		c.Categorical, c.Boolean = typed.categorical, typed.hasBooleans && !typed.hasOthers
		if c.Kind == Number && typed.unit != "" {
			c.Notation.Unit, parsers[i].unit, parsers[i].allowsBare = typed.unit, typed.unit, false
		}
		// A model must not learn a decimal mark or date order from the strings of other columns.
		if t.profiles[i].marks == (votes{}) {
			c.Notation.Decimal = ""
		}
		if t.profiles[i].orders == (votes{}) && !t.profiles[i].years.hasShortYears() {
			c.Notation.DateOrder = ""
		}
	}
	return parsers
}

// A fieldDecoder converts the cells of one field of a typed source.
type fieldDecoder struct {
	kind     Kind
	notation Notation
	anyUnit  bool // models of format 1 record no unit
	parser   cellParser
	missing  *missingSet
	levels   *dictionary // of a Text field
	label    [64]byte
}

func newFieldDecoder(s *Source, parsers []cellParser, f Field, fieldCount int) *fieldDecoder {
	d := &fieldDecoder{
		kind: s.resolveKind(f), notation: s.columns[f.Column].Notation, anyUnit: s.settings.Format1,
		parser: s.fieldParser(parsers, f), missing: &s.settings.missing,
	}
	if f.Notation != nil {
		d.notation = *f.Notation
	}
	if f.Verbatim {
		d.levels = newVerbatimDictionary(func(text []byte) []byte { return text }, fieldCount)
		d.missing = d.levels.missing
	} else if d.kind == Text {
		d.levels = newDictionary(d.missing, cell.Trim, fieldCount)
	}
	return d
}

func newFieldDecoders(s *Source, parsers []cellParser, fields []Field) []*fieldDecoder {
	decoders := make([]*fieldDecoder, len(fields))
	for i, f := range fields {
		decoders[i] = newFieldDecoder(s, parsers, f, len(fields))
	}
	return decoders
}

// beginBlock restarts the numbering of levels.
func (d *fieldDecoder) beginBlock() {
	if d.levels != nil {
		d.levels.startBlock()
	}
}

// blockLevels returns the levels that were decoded since beginBlock.
func (d *fieldDecoder) blockLevels() []string {
	if d.levels == nil {
		return nil
	}
	return d.levels.levels
}

// accepts reports whether the field takes typed values of the given kind and unit as they are.
// Durations and times of day are both in seconds, and text cannot always tell them apart.
func (d *fieldDecoder) accepts(kind Kind, unit string) bool {
	switch {
	case d.kind == Number && d.notation.IsDuration():
		return kind == Clock || unit == UnitDuration
	case d.kind == Number:
		return kind == Number && (d.anyUnit || d.notation.AcceptsUnit(unit))
	}
	return kind == d.kind || d.kind == Clock && unit == UnitDuration
}

// decode returns the cell's value in a Block.
func (d *fieldDecoder) decode(c *typedCell) (float64, error) {
	switch {
	case c.kind == Text && d.kind != Text:
		return d.parser.parse(cell.Trim(c.text))
	case c.kind == Empty || c.kind != Text && c.isMissing(d.missing):
		return math.NaN(), nil
	case d.kind == Text:
		return d.levels.encodeCell(d.formatCell(c))
	case !math.IsInf(c.value, 0) && d.accepts(c.kind, c.unit):
		return c.value, nil
	}
	label := d.formatCell(c)
	switch {
	case math.IsInf(c.value, 0):
		return d.parser.parse(bytes.TrimPrefix(label, []byte("+"))) // an error, unless it is one of the user's missing values
	case d.missing.hasText(label):
		return math.NaN(), nil
	}
	return 0, fmt.Errorf("%w: %s is %s, expected %s; correct it, or set %v or %v", errCellType,
		label, describeType(c.kind, c.unit), describeType(d.kind, d.notation.Unit), advice.NA.To(string(label)), advice.Ignore)
}

var (
	errCellType   = errors.New("type mismatch")
	errOnlyNested = errors.New("it has no column of numbers or text")
)

func (d *fieldDecoder) formatCell(c *typedCell) []byte {
	if c.kind == Text || c.text != nil {
		return c.text
	}
	return appendLabel(d.label[:0], c.kind, c.value)
}

func describeType(kind Kind, unit string) string {
	switch {
	case kind == Time:
		return "a date"
	case kind == Clock:
		return "a time of day"
	case Notation{Unit: unit}.IsDuration():
		return "a duration"
	case unit != "":
		return "a number in " + unit
	}
	return "a number without a unit"
}

// getBlockRows is the height of the blocks of a source that is not divided by bytes.
func getBlockRows(fieldCount int) int {
	const cellsPerBlock, minRows = 32 << 10, 8
	return max(minRows, cellsPerBlock/max(1, fieldCount))
}

// getFieldColumn returns the column that a CellError refers to, or noColumn.
func getFieldColumn(fields []Field, field int) int {
	if field < 0 || field >= len(fields) {
		return noColumn
	}
	return fields[field].Column
}
