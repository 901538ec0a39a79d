package xlsx

import (
	"bytes"
	"math"
	"slices"
	"strconv"

	"github.com/descent/descent/internal/table/cell"
)

// Type is the type of a cell: what it stores and, for a number, what its format makes of it.
type Type uint8

// The types of cell.
const (
	Blank    Type = iota
	String        // also an error value, such as #N/A
	Boolean       // 0 or 1
	Number        // with every stored digit, however few the format shows
	Percent       // a fraction
	Time          // seconds since 1970
	Clock         // seconds since midnight
	Duration      // seconds
)

// A Cell is the value of one cell.
type Cell struct {
	Type  Type
	Value float64
	Text  []byte // of a String
}

// AppendText formats the cell as a label. Numbers get the 15 digits that a spreadsheet shows at most.
func (c Cell) AppendText(dst []byte) []byte {
	const displayDigits, maxExactInteger = 15, 1 << 53
	switch {
	case c.Type == Blank || c.Type == String:
		return append(dst, c.Text...)
	case c.Type == Boolean && c.Value == 0:
		return append(dst, "FALSE"...)
	case c.Type == Boolean:
		return append(dst, "TRUE"...)
	case c.Type == Time:
		return cell.AppendTime(dst, c.Value)
	case c.Type == Clock:
		return cell.AppendClock(dst, c.Value)
	case math.Abs(c.Value) <= maxExactInteger && c.Value == math.Trunc(c.Value):
		return strconv.AppendInt(dst, int64(c.Value), 10)
	}
	return strconv.AppendFloat(dst, c.Value, 'G', displayDigits, 64)
}

// A column holds cells down to its last that is not blank. The value of a String is its index in the stringTable.
type column struct {
	types  []Type
	values []float64
}

// A Sheet holds the cells of a worksheet, without the blank columns on either side. Indices start at 0.
type Sheet struct {
	// CSV has one line for each row, from which to infer the table's layout. The line
	// is empty for a row that only continues merged cells of the row above.
	CSV []byte
	// IsTable reports whether at least two rows have several cells.
	IsTable bool

	strings   *stringTable
	columns   []column
	cellCount int // allocated in columns
}

// Cell returns the value that the sheet shows at a position. Each cell of a merged range has the range's value.
func (s *Sheet) Cell(row, column int) Cell {
	if column >= len(s.columns) || row >= len(s.columns[column].types) {
		return Cell{}
	}
	c := &s.columns[column]
	if c.types[row] == String {
		return Cell{Type: String, Text: s.strings.get(int(c.values[row]))}
	}
	return Cell{Type: c.types[row], Value: c.values[row]}
}

func (s *Sheet) setCell(row, column int, cellType Type, value float64) error {
	if column >= len(s.columns) {
		s.columns = extendSlice(s.columns, column+1)
	}
	c := &s.columns[column]
	if row >= len(c.types) {
		s.cellCount += row + 1 - len(c.types)
		if s.cellCount > maxCells {
			return ErrTooLarge
		}
		c.types, c.values = extendSlice(c.types, row+1), extendSlice(c.values, row+1)
	}
	c.types[row], c.values[row] = cellType, value
	return nil
}

// extendSlice lengthens s with zero values. It doubles the capacity, which copies less than append would.
func extendSlice[T any](s []T, length int) []T {
	if length > cap(s) {
		s = slices.Grow(s, length)
	}
	return s[:length]
}

// A cellRange is a rectangle of cells. Its bounds are inclusive.
type cellRange struct{ top, left, bottom, right int }

// fillRange copies the first cell of r to the others.
func (s *Sheet) fillRange(r cellRange) error {
	cellType, value := s.columns[r.left].types[r.top], s.columns[r.left].values[r.top]
	for column := r.left; column <= r.right; column++ {
		for row := r.top; row <= r.bottom; row++ {
			if err := s.setCell(row, column, cellType, value); err != nil {
				return err
			}
		}
	}
	return nil
}

// A rowState says whether a row has cells of its own.
type rowState uint8

const (
	blankRow rowState = iota
	filledRow
	continuationRow // has no cell, and is part of a merged range that starts above it
)

// formatCSV writes the columns from margin on.
func (s *Sheet) formatCSV(rows []rowState, margin, sizeHint int) ([]byte, error) {
	csv := make([]byte, 0, sizeHint)
	for row, state := range rows {
		start := len(csv)
		for column := margin; column < len(s.columns) && state != continuationRow; column++ {
			if column > margin {
				csv = append(csv, ',')
			}
			if c := s.Cell(row, column); c.Type == String {
				csv = appendQuoted(csv, c.Text)
			} else {
				csv = c.AppendText(csv)
			}
			if len(csv) > MaxBytes {
				return nil, ErrTooLarge
			}
		}
		if len(csv) == start && state != continuationRow {
			csv = append(csv, `""`...)
		}
		csv = append(csv, '\n')
	}
	return csv, nil
}

// appendQuoted writes text as a CSV cell on one line, so that line numbers are row numbers.
func appendQuoted(dst, text []byte) []byte {
	if !bytes.ContainsAny(text, ",\"\r\n") {
		return append(dst, text...)
	}
	dst = append(dst, '"')
	for i, c := range text {
		switch {
		case c == '"':
			dst = append(dst, `""`...)
		case c == '\n' && i > 0 && text[i-1] == '\r':
		case c == '\n' || c == '\r':
			dst = append(dst, ' ')
		default:
			dst = append(dst, c)
		}
	}
	return append(dst, '"')
}
