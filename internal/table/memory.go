package table

import (
	"context"
	"errors"
	"fmt"
)

// A MemoryColumn is a column that is given as a slice.
type MemoryColumn struct {
	Name    string
	Kind    Kind      // Number, Time or Text
	Numbers []float64 // unless it is Text; NaN is missing
	Strings []string  // if it is Text
}

func (c *MemoryColumn) rowCount() int { return len(c.Numbers) + len(c.Strings) }

// A memoryTable scans columns in memory, on one worker.
type memoryTable struct {
	source  *Source
	columns []MemoryColumn
	parsers []cellParser
}

// FromColumns returns a source over columns of one length, which it does not copy. Errors number its rows from 0.
func FromColumns(columns []MemoryColumn) (*Source, error) {
	set, err := newSettings(Options{})
	if err != nil {
		return nil, err
	}
	s := &Source{name: "frame", settings: set, share: wholeFile, input: &input{}}
	declared := typedSchema{missing: &set.missing}
	for i := range columns {
		c := &columns[i]
		if c.rowCount() != columns[0].rowCount() {
			return nil, fmt.Errorf("the column %q has %d rows, and %q has %d", c.Name, c.rowCount(), columns[0].Name, columns[0].rowCount())
		}
		declared.addColumn(typedColumn{name: c.Name, kind: c.Kind})
		s.estimatedRows = c.rowCount()
	}
	parsers, err := declared.applyTo(s)
	s.format = &memoryTable{s, columns, parsers}
	return s, err
}

func (m *memoryTable) scan(ctx context.Context, fields []Field, _ int, sink Sink) error {
	decoders, blockRows := newFieldDecoders(m.source, m.parsers, fields), getBlockRows(len(fields))
	b := &Block{Levels: make([][]string, len(fields))}
	for first := 0; first < m.source.estimatedRows; first, b.Index = first+blockRows, b.Index+1 {
		b.Rows = min(blockRows, m.source.estimatedRows-first)
		err := m.decodeBlock(b, first, fields, decoders)
		for _, visit := range [...]func(int, *Block) error{sink.Process, sink.Commit} {
			if err == nil && visit != nil {
				err = visit(0, b)
			}
		}
		if cellErr, ok := errors.AsType[*CellError](err); ok {
			return m.source.wrapWithLocation("row index", first+cellErr.Row, getFieldColumn(fields, cellErr.Field), cellErr)
		}
		if err := errors.Join(err, ctx.Err()); err != nil {
			return err
		}
	}
	return nil
}

func (m *memoryTable) decodeBlock(b *Block, first int, fields []Field, decoders []*fieldDecoder) error {
	b.Values = resize(b.Values, b.Rows*len(fields))
	for field, decoder := range decoders {
		column := &m.columns[fields[field].Column]
		c := typedCell{kind: column.Kind}
		decoder.beginBlock()
		for r := range b.Rows {
			if column.Kind == Text {
				c.text = append(c.text[:0], column.Strings[first+r]...)
			} else {
				c.value = column.Numbers[first+r]
			}
			value, err := decoder.decode(&c)
			if err != nil {
				return &CellError{Row: r, Field: field, Problem: err.Error()}
			}
			b.Values[r*len(fields)+field] = value
		}
		b.Levels[field] = decoder.blockLevels()
	}
	return nil
}
