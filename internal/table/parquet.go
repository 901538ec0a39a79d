package table

import (
	"errors"
	"fmt"
	"io"
	"math"
	"strings"
	"unicode/utf8"

	"github.com/parquet-go/parquet-go"
	parquetformat "github.com/parquet-go/parquet-go/format"

	"github.com/descent/descent/internal/table/cell"
)

// parquetFile is the flat columns of a Parquet file.
type parquetFile struct {
	*Source
	groups  []rowGroup
	stored  []parquetColumn
	parsers []cellParser
}

var errCorruptParquet = errors.New("the Parquet file is corrupt or truncated")

func wrapParquetError(err error) error { return fmt.Errorf("%w: %w", errCorruptParquet, err) }

func openParquet(s *Source) (_ format, err error) {
	defer recoverParquetPanic(&err)
	content, err := s.input.readAll(math.MaxInt64)
	if err != nil {
		return nil, err
	}
	file, err := parquet.OpenFile(content, content.Size(), parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true))
	if err != nil {
		return nil, wrapParquetError(err)
	}
	if len(file.Root().Columns()) > maxColumns {
		return nil, errTooWide
	}
	for _, element := range file.Metadata().Schema {
		if element.Type.V < 0 || element.Type.V > parquetformat.FixedLenByteArray { // parquet-go would read it as nulls
			return nil, wrapParquetError(fmt.Errorf("column %q has the unknown physical type %d", element.Name, element.Type.V))
		}
	}
	p := &parquetFile{Source: s}
	for i, group := range file.RowGroups() {
		p.groups = append(p.groups, rowGroup{group, file.Metadata().RowGroups[i].Columns, content})
	}
	// Callers allocate by the row count, which a corrupt file may overstate.
	const maxRowsPerByte = 64
	s.estimatedRows = int(max(0, min(file.NumRows(), maxRowsPerByte*content.Size())))
	return p, p.readColumns(file)
}

func (p *parquetFile) readColumns(file *parquet.File) error {
	arrowTypes, err := readArrowTypes(file)
	if err != nil {
		return wrapParquetError(err)
	}
	var stored []parquetColumn
	schema := typedSchema{missing: &p.settings.missing}
	for _, c := range file.Root().Columns() {
		column := newParquetColumn(c)
		if !p.settings.Format1 {
			column.applyArrowType(arrowTypes[c.Name()])
		}
		column.kind = column.declaredKind()
		stored = append(stored, column)
		schema.addColumn(column.typedColumn)
	}
	errs := make([]error, len(stored))
	runParallel(p.settings.Threads, len(stored), func(_, i int) { errs[i] = p.profileStrings(&stored[i], &schema.profiles[i]) })
	for i, err := range errs {
		switch {
		case stored[i].omitted || errors.Is(err, errBinaryColumn):
			schema.columns[i].omitted = true
		case err != nil:
			return err
		default:
			p.stored = append(p.stored, stored[i])
		}
	}
	p.parsers, err = schema.applyTo(p.Source)
	for i := range p.columns {
		c := &p.columns[i]
		c.Unnamed = c.Unnamed || strings.HasPrefix(c.Name, "__index_level_") // as pandas saves its index
	}
	return err
}

var errBinaryColumn = errors.New("the column is not UTF-8 text")

// profileStrings reads a column whose kind is not declared, until further strings cannot change the kind.
func (p *parquetFile) profileStrings(column *parquetColumn, profile *columnProfile) (err error) {
	if !column.isString || column.categorical {
		return nil
	}
	defer recoverParquetPanic(&err)
	r := &pageReader{column: column, groups: p.groups}
	defer r.close()
	var counts []int // of the dictionary's entries in one page
	for !profile.provesText() {
		if err := p.openCtx.Err(); err != nil {
			return err
		}
		err := r.nextPage()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return wrapParquetError(err)
		}
		indices := r.indices
		if r.dictionary != nil {
			counts = resize(counts, r.dictionary.Len()) // all zero between pages
			for _, index := range indices {
				counts[index]++
			}
		}
		for i := 0; i < r.presentCount && !profile.provesText(); i++ {
			index, count := i, 1
			if r.dictionary != nil {
				index = int(indices[i])
				count, counts[index] = counts[index], 0
			}
			if count == 0 {
				continue
			}
			text := cell.Trim(getBytes(&r.data, index))
			if !utf8.Valid(text) {
				return errBinaryColumn
			}
			profile.addRepeated(text, count, &p.settings.missing)
		}
	}
	return nil
}

// recoverParquetPanic turns the library's panic over a malformed file into an error.
func recoverParquetPanic(err *error) {
	if r := recover(); r != nil {
		*err = wrapParquetError(fmt.Errorf("%v", r))
	}
}
