package table

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/descent/descent/internal/advice"
	"github.com/descent/descent/internal/table/cell"
	"github.com/descent/descent/internal/table/lex"
)

// minRowWiseColumns is how many adjacent numeric columns are worth converting row by
// row, in the order of memory, and not column by column.
const minRowWiseColumns = 12

// A columnGroup is a run of fields that are adjacent columns and have one format.
type columnGroup struct {
	field, column, width int
	parser               cellParser
	levels               *dictionary // of a Text field, which is a group of its own
	checksLevels         bool        // only a sample says that it is Text
}

// A rowParser converts chunks of a delimited file.
type rowParser struct {
	grid
	file   *delimited
	fields []Field
	checks *sampleChecks
	groups []columnGroup
}

func newRowParser(ctx context.Context, d *delimited, fields []Field, checks *sampleChecks, space *workspace) *rowParser {
	p := &rowParser{grid: d.newGrid(ctx, space), file: d, fields: fields, checks: checks}
	p.block.Levels = make([][]string, len(fields))
	for i, f := range fields {
		b := columnGroup{field: i, column: f.Column, width: 1, parser: d.fieldParser(d.parsers, f)}
		if n := len(p.groups); n > 0 && p.groups[n-1].continuesWith(&b) {
			p.groups[n-1].width++
			continue
		}
		if b.parser.kind == Text {
			b.levels = newDictionary(&d.settings.missing, cell.Unquote, len(fields))
			if f.Verbatim {
				b.levels = newVerbatimDictionary(cell.UnquoteVerbatim, len(fields))
			}
			b.checksLevels = f.Kind == Empty && b.parser.provisional
		}
		p.groups = append(p.groups, b)
	}
	return p
}

func (b *columnGroup) continuesWith(next *columnGroup) bool {
	// An error lists examples from the first column's profile.
	return b.parser.kind == Number && b.column+b.width == next.column && b.parser.cellFormat == next.parser.cellFormat &&
		b.parser.unit == "" && b.parser.profile.examples == nil && next.parser.profile.examples == nil
}

func (p *rowParser) position(row, field int) (offset, column int) {
	if row < 0 || row >= p.rows {
		return 0, noColumn
	}
	if field < 0 || field >= len(p.fields) {
		return p.offset(row, 0), noColumn
	}
	column = p.fields[field].Column
	return p.offset(row, min(column, p.requiredCells-1)), column
}

func (p *rowParser) parse(k *chunk) {
	p.split(k.text, k.first, k.last)
	if p.checks.hasZeroPaddedCode(&p.grid) {
		p.rows, p.failure = 0, &chunkError{0, noColumn, errStaleSample}
	}
	// After a bad cell the rows above it are converted again, which finds any earlier one.
	for {
		row, f := p.convert()
		if f == nil {
			return
		}
		if row == 0 && k.first && !p.file.hasHeader {
			f.err = fmt.Errorf("%w; or give %v if this line holds names", f.err, advice.Header.To("yes"))
		}
		p.rows, p.failure = row, f
	}
}

// convert fills the block, or returns the first bad cell of some row.
func (p *rowParser) convert() (badRow int, bad *chunkError) {
	p.block.Rows = p.rows
	p.block.Values = resize(p.block.Values, p.rows*len(p.fields))
	if p.rows == 0 {
		clear(p.block.Levels)
		return 0, nil
	}
	reject := func(row, field int, err error) {
		offset, column := p.position(row, field)
		if bad == nil || row < badRow || row == badRow && column < bad.column {
			badRow, bad = row, &chunkError{offset, column, err}
		}
	}
	for i := range p.groups {
		b := &p.groups[i]
		p.convertGroup(b, reject)
		if b.checksLevels {
			p.checks.checkLevels(b.column, b.levels.levels)
		}
	}
	return badRow, bad
}

// convertGroup converts a group, along the rows or down the columns.
func (p *rowParser) convertGroup(b *columnGroup, reject func(row, field int, err error)) {
	var run lex.Run
	start := func(row, i int) *lex.Run {
		run.Bounds, run.Values = p.bounds[row*p.stride+b.column+i:], p.block.Values[row*len(p.fields)+b.field+i:]
		return &run
	}
	if b.width >= minRowWiseColumns || b.width > p.rows {
		run = lex.Run{N: b.width, BoundStep: 1, ValueStep: 1}
		for row := range p.rows {
			if i, err := p.convertRun(start(row, 0), b); err != nil {
				reject(row, b.field+i, err)
				return
			}
		}
		return
	}
	run = lex.Run{N: p.rows, BoundStep: p.stride, ValueStep: len(p.fields)}
	for i := range b.width {
		if row, err := p.convertRun(start(0, i), b); err != nil {
			reject(row, b.field+i, err)
		}
	}
}

// convertRun converts some cells of a group, and returns the first that is bad.
func (p *rowParser) convertRun(run *lex.Run, b *columnGroup) (int, error) {
	if b.parser.kind == Text {
		b.levels.startBlock()
		i, err := b.levels.encode(p.text, run, 1)
		p.block.Levels[b.field] = b.levels.levels
		return i, err
	}
	parser, missing := &b.parser, b.parser.missing
	plain := parser.kind == Number && parser.unit == ""
	if plain && lex.ParseDecimals(p.text, run, parser.plainDecimal()) && len(missing.numbers) == 0 {
		return 0, nil
	}
	for i := range run.N {
		value := &run.Values[i*run.ValueStep]
		if plain && !math.IsNaN(*value) {
			if slices.Contains(missing.numbers, *value) {
				*value = math.NaN()
			}
			continue
		}
		var err error
		*value, err = parser.parse(cell.Unquote(run.Cell(p.text, i)))
		if err != nil {
			return i, err
		}
	}
	return 0, nil
}
