package table

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"github.com/descent/descent/internal/table/cell"
	"github.com/descent/descent/internal/table/lex"
)

// A column's kind and notation are a function of all its cells, so they do not
// depend on row order. To spare most files a second pass, the first rows give a
// provisional answer, which the scan checks: it stands only if every later cell
// is like those sampled. Otherwise the whole file is profiled.

const (
	sampleRows    = 1000
	maxPipeChunks = 256 // that are profiled of a pipe which can be read only once
)

// errStop ends a scan early, and is no failure.
var errStop = errors.New("scan stopped")

// inferColumns profiles the first rows, and then the rest of each column that those leave undecided.
func (d *delimited) inferColumns() error {
	d.profiles = make([]columnProfile, d.width)
	d.complete = slices.Repeat([]bool{d.file.fitsInHead}, d.width)
	space := acquireWorkspace()
	defer space.release()
	g := d.splitHead(space)
	if !d.file.fitsInHead {
		g.rows = min(g.rows, sampleRows)
	}
	for c := range d.width {
		d.profileColumn(g, c)
	}
	d.updateColumns()
	return d.profileFile(d.openCtx, d.isUndecided, d.isUndecided)
}

func (d *delimited) splitHead(space *workspace) *grid {
	text := d.file.head[d.file.dataOffset:]
	if !d.file.fitsInHead {
		text = text[:d.file.syntax.CompleteLength(text)]
	}
	if d.delimiter == whitespaceDelimiter {
		text = bytes.Clone(text)
	}
	g := d.newGrid(d.openCtx, space)
	g.split(text, true, d.file.fitsInHead)
	return &g
}

// profileColumn adds a column of g to its profile.
func (d *delimited) profileColumn(g *grid, column int) {
	p := &d.profiles[column]
	tryBulk := d.settings.missing.words == nil
	for r := 0; r < g.rows && !p.provesText(); r++ {
		if tryBulk && p.isSaturated() {
			tryBulk = false
			g.block.Values = resize(g.block.Values, g.rows)
			run := g.column(column)
			run.Values, run.ValueStep = g.block.Values, 1
			if lex.ParseDecimals(g.text, &run, '.') {
				p.addSaturated(run.Values[r:])
				return
			}
		}
		p.addText(g.cell(r, column), &d.settings.missing)
	}
}

// updateColumns updates the columns and their parsers from the profiles.
func (d *delimited) updateColumns() {
	d.parsers = d.resolveColumns(d.profiles)
	canRescan := !d.input.isSinglePass() && !d.settings.Format1 && !d.settings.KeepRecords
	for c := range d.parsers {
		d.parsers[c].provisional = canRescan && d.isIncomplete(c)
	}
}

// isIncomplete reports whether unread cells could change the column.
func (d *delimited) isIncomplete(column int) bool {
	return !d.complete[column] && !d.profiles[column].provesText()
}

// isUndecided reports whether the scan could not check what the column's profile suggests.
func (d *delimited) isUndecided(column int) bool {
	p, parser := &d.profiles[column], &d.parsers[column]
	switch {
	case !d.isIncomplete(column):
		return false
	case parser.kind == Time:
		return parser.order == cell.AnyOrder && p.orders.ambiguous > 0 || parser.provisional && p.years.hasShortYears()
	case parser.kind == Number && !parser.decimalKnown && p.marks.ambiguous > 0 && (p.hasComma || parser.decimal == 0):
		return true
	}
	mayBeLabels := parser.kind == Number && p.measures > 0 && !p.hasManyValues()
	return parser.provisional && (mayBeLabels || parser.kind == Text && p.hasTypedCells())
}

// profileFile profiles the selected columns from the first row, each while it needs
// more rows. It covers the whole file, so that all shares agree.
func (d *delimited) profileFile(ctx context.Context, selected, needsMore func(column int) bool) error {
	var columns []int
	for c := range d.width {
		if selected(c) {
			columns = append(columns, c)
			d.profiles[c] = columnProfile{}
		}
	}
	if len(columns) == 0 {
		return nil
	}
	err := d.visitChunks(ctx, func(g *grid, k *chunk) error {
		g.split(k.text, k.first, k.last)
		for _, c := range columns {
			d.profileColumn(g, c)
		}
		if g.failure != nil { // the scan reports it, in its turn among other errors
			return errMalformedRow
		}
		if k.last {
			return nil
		}
		if k.index&(k.index+1) == 0 { // at powers of two, since it takes time in proportion to the width
			d.updateColumns()
			columns = slices.DeleteFunc(columns, func(c int) bool { return !needsMore(c) })
		}
		if len(columns) == 0 || k.index >= maxPipeChunks && d.input.isSinglePass() {
			return errStop
		}
		return nil
	})
	if err == nil || errors.Is(err, errMalformedRow) {
		for _, c := range columns {
			d.complete[c] = true
		}
	} else if !errors.Is(err, errStop) {
		return err
	}
	d.updateColumns()
	return nil
}

var errMalformedRow = errors.New("malformed row")

func (d *delimited) scan(ctx context.Context, fields []Field, threads int, sink Sink) error {
	checks := newSampleChecks(d, fields)
	newParser := func(space *workspace) chunkParser { return newRowParser(ctx, d, fields, checks, space) }
	err := d.file.scanShare(ctx, threads, newParser, sink)
	if errors.Is(err, errStaleSample) {
		if err := d.profileFile(ctx, d.isIncomplete, d.isIncomplete); err != nil {
			return err
		}
		return ErrRetyped
	}
	if err != nil {
		return err
	}
	// Text is read alike whatever its cells, so the scan stands unless a column is no longer Text.
	before := d.columns
	isSuspect := func(column int) bool { return checks.suspects[column].Load() }
	if err := d.profileFile(ctx, isSuspect, d.isIncomplete); err != nil {
		return err
	}
	if !slices.EqualFunc(before, d.columns, func(a, b Column) bool { return a.Kind == b.Kind }) {
		return ErrRetyped
	}
	return nil
}

// visitChunks calls visit for each chunk of the whole file, in order, with a grid that may split it.
func (d *delimited) visitChunks(ctx context.Context, visit func(*grid, *chunk) error) error {
	var g grid
	newParser := func(space *workspace) chunkParser {
		g = d.newGrid(ctx, space)
		return lineCounter{space}
	}
	_, err := d.file.scan(ctx, wholeFile, 1, newParser, Sink{Commit: func(int, *Block) error { return visit(&g, &g.chunk) }})
	return err
}

// A lineCounter is a parser that leaves the chunk to the sink.
type lineCounter struct{ *workspace }

func (c lineCounter) parse(k *chunk) { c.lineCount = lex.CountLines(k.text) }

func (lineCounter) position(int, int) (offset, column int) { return 0, noColumn }
