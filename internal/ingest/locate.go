package ingest

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/descent/descent/internal/schema"
	"github.com/descent/descent/internal/table"
)

// ErrColumnMismatch reports a file in which the columns of a schema cannot be found.
var ErrColumnMismatch = errors.New("its columns do not match the model's")

// A columnLocator finds a schema's columns in a file: by name, or by position if either file has no header.
type columnLocator struct {
	source    *table.Source
	schema    *schema.Schema
	positions map[string]int // by exact name
}

func newColumnLocator(source *table.Source, s *schema.Schema) *columnLocator {
	l := &columnLocator{source, s, map[string]int{}}
	for position, column := range source.Columns() {
		l.positions[column.Name] = position
	}
	return l
}

// findField returns the field that reads column as training did.
func (l *columnLocator) findField(column schema.Column, kind table.Kind) (field table.Field, err error) {
	switch {
	case l.schema.Indexed:
	case l.source.HasHeader() && !l.schema.Headerless:
		field.Column, err = l.findByName(column.Name)
	default:
		field.Column, err = l.findByPosition(column.Position)
	}
	if err != nil {
		return field, fmt.Errorf("%w: %w", ErrColumnMismatch, err)
	}
	field.Kind = kind
	if !l.schema.Format1 {
		field.Notation = new(table.Notation(column.Notation))
	}
	return field, nil
}

func (l *columnLocator) findByName(name string) (int, error) {
	if position, found := l.positions[name]; found {
		return position, nil
	}
	columns := l.source.Columns()
	position, err := table.Find(columns, name)
	// Find also takes a number for a position, which a stored name never is.
	if err == nil && schema.Fold(columns[position].Name) != schema.Fold(name) {
		err = fmt.Errorf("no column %q", name)
	}
	if err != nil {
		return 0, fmt.Errorf("the model needs the column %q: %w", name, err)
	}
	return position, nil
}

func (l *columnLocator) findByPosition(position int) (int, error) {
	s, columns := l.schema, l.source.Columns()
	switch width := len(columns); {
	case width != s.Width && width != s.Width-1:
		return 0, fmt.Errorf("without a header, columns match by position, and the file has %d where training had %d (%d without the target)", width, s.Width, s.Width-1)
	case width < s.Width && position == s.Target.Position:
		return 0, fmt.Errorf("the file has %d columns, so it lacks the target, which was column %d of %d", width, position+1, s.Width)
	case width < s.Width && position > s.Target.Position:
		position--
	}
	// An added identifier makes up for an absent target in the width, and shifts the features.
	if column := columns[position]; l.source.HasHeader() && (column.Unnamed || isIdentifierName(column.Name)) {
		return 0, fmt.Errorf("the training file had no header, so columns match by position, and column %d (%q) looks like a row identifier; "+
			"give the %d columns of training, or %d without the target, and no others (remove the header if these are they)", position+1, column.Name, s.Width, s.Width-1)
	}
	return position, nil
}

// numericClasses maps the value of each class to its index. It returns nil unless all classes are numbers.
func numericClasses(s *schema.Schema) map[float64]int {
	classByValue := map[float64]int{}
	for class, label := range s.Classes {
		value, err := strconv.ParseFloat(label, 64)
		if err != nil || schema.NumberLabel(value) != label {
			return nil
		}
		classByValue[value] = class
	}
	return classByValue
}

// ReaderOptions adds to a reader's options what a schema knows about files of its kind.
func ReaderOptions(s *schema.Schema, opts table.Options) table.Options {
	opts.NA, opts.Format1 = slices.Concat(s.NA, opts.NA), s.Format1
	for _, in := range s.Inputs {
		opts.Expect = append(opts.Expect, table.Column{Name: in.Name, Kind: tableKinds[in.Kind]})
	}
	target := table.Column{Name: s.Target.Name, Kind: table.Number}
	if numericClasses(s) == nil {
		target.Kind = table.Text
	}
	opts.Expect = append(opts.Expect, target)
	for _, column := range []*schema.Column{s.Weights, s.Offset, s.Exposure} {
		if column != nil {
			opts.Expect = append(opts.Expect, table.Column{Name: column.Name, Kind: table.Number})
		}
	}
	for i := 0; s.Response != nil && i < len(s.Response.Columns); i++ {
		opts.Expect = append(opts.Expect, table.Column{Name: s.Response.Columns[i].Name, Kind: table.Number})
	}
	return opts
}
