package table

import (
	"context"
	"math"
	"slices"

	"github.com/descent/descent/internal/advice"
	"github.com/descent/descent/internal/pool"
	"github.com/descent/descent/internal/table/cell"
	"github.com/descent/descent/internal/table/xlsx"
)

// A workbook is the table in one sheet. Its header and totals are found as in
// delimited text, and its values come from the typed cells.
type workbook struct {
	*Source
	sheet    *xlsx.Sheet
	dataRows []int    // indices in the sheet
	units    []string // of each column's numbers
	parsers  []cellParser
}

func openWorkbook(s *Source) (format, error) {
	archive, err := s.input.readAll(xlsx.MaxBytes)
	if err != nil {
		return nil, err
	}
	book, err := xlsx.Open(s.openCtx, archive)
	if err != nil {
		return nil, err
	}
	sheet, err := selectSheet(s, book)
	if err != nil {
		return nil, err
	}
	dataRows, err := findDataLines(s, sheet.CSV)
	if err != nil {
		return nil, err
	}
	sheet.CSV, s.estimatedRows = nil, len(dataRows)
	w := &workbook{Source: s, sheet: sheet, dataRows: dataRows, units: make([]string, len(s.columns))}
	w.inferKinds()
	return w, nil
}

// selectSheet reads the sheet that the options name, or else the first visible one with a table.
func selectSheet(s *Source, book *xlsx.Book) (*xlsx.Sheet, error) {
	var names []Column
	for _, info := range book.Sheets {
		names = append(names, Column{Name: info.Name})
	}
	if s.settings.Sheet != "" {
		index, err := Find(names, s.settings.Sheet)
		if err != nil {
			return nil, advice.Invalid(advice.Sheet, "%v: expected one of %s", advice.Sheet.To(s.settings.Sheet), ListNames(names))
		}
		return book.ReadSheet(s.openCtx, book.Sheets[index])
	}
	var selected *xlsx.Sheet
	var selectedIndex int
	for i, info := range book.Sheets {
		if info.Hidden {
			continue
		}
		sheet, err := book.ReadSheet(s.openCtx, info)
		if err != nil {
			return nil, err
		}
		if sheet.IsTable || selected == nil && len(sheet.CSV) > 0 {
			selected, selectedIndex = sheet, i
		}
		if sheet.IsTable {
			break
		}
	}
	if selected == nil {
		return nil, errEmpty
	}
	if len(names) > 1 {
		others := slices.Delete(names, selectedIndex, selectedIndex+1)
		s.addNote("read the sheet %q, and not %s (%v selects another)", book.Sheets[selectedIndex].Name, ListNames(others), advice.Sheet)
	}
	return selected, nil
}

func (w *workbook) inferKinds() {
	schema := typedSchema{missing: &w.settings.missing}
	var c typedCell
	for column := range w.columns {
		w.units[column] = w.inferUnit(column)
		schema.addColumn(typedColumn{unit: w.units[column]})
		for _, row := range w.dataRows {
			w.readCell(&c, row, column, nil)
			schema.addCell(column, &c)
		}
	}
	w.parsers = schema.resolveKinds(w.Source)
}

// inferUnit returns the unit in which a column displays most of its numbers.
func (w *workbook) inferUnit(column int) string {
	var counts [xlsx.Duration + 1]int
	for _, row := range w.dataRows {
		counts[w.sheet.Cell(row, column).Type]++
	}
	switch {
	case w.settings.Format1:
	case counts[xlsx.Duration] > counts[xlsx.Number]:
		return UnitDuration
	case counts[xlsx.Percent] > counts[xlsx.Number]:
		return "%"
	}
	return ""
}

var booleanLabels = [2][]byte{[]byte("FALSE"), []byte("TRUE")}

// readCell sets c to a cell of the sheet. It formats a label in labelBuffer, unless that is nil.
func (w *workbook) readCell(c *typedCell, row, column int, labelBuffer []byte) {
	stored, unit := w.sheet.Cell(row, column), w.units[column]
	c.kind, c.boolean, c.value, c.unit, c.text = Number, false, stored.Value, "", stored.Text
	switch stored.Type {
	case xlsx.Blank:
		c.kind = Empty
	case xlsx.String:
		c.kind = Text
	case xlsx.Boolean:
		c.kind, c.boolean, c.text = Text, true, booleanLabels[int(stored.Value)]
	case xlsx.Number, xlsx.Percent:
		if unit == "%" {
			c.unit = unit
		}
	case xlsx.Time:
		c.kind = Time
	case xlsx.Clock:
		c.kind = Clock
		if unit == UnitDuration {
			c.kind, c.unit = Number, UnitDuration
		}
	case xlsx.Duration:
		c.unit = UnitDuration
	}
	if labelBuffer != nil && c.kind != Text {
		c.text = stored.AppendText(labelBuffer)
	}
}

// applyFormat1 converts a duration as format 1 did: mm:ss was a number of days, and [h]:mm a time of day.
func applyFormat1(c *typedCell, kind Kind) {
	switch {
	case c.unit != UnitDuration:
	case kind == Clock:
		c.value = math.Mod(c.value, cell.SecondsPerDay)
	default:
		c.value /= cell.SecondsPerDay
	}
}

func (w *workbook) scan(ctx context.Context, fields []Field, threads int, sink Sink) error {
	workers := pool.New(threads)
	defer workers.Close()
	from, to := w.share.indexRange(len(w.dataRows))
	rows, height := w.dataRows[from:to], getBlockRows(len(fields))
	blockCount := (len(rows) + height - 1) / height
	output := &blockSequencer{sink: sink, lock: newTicketLock(defaultSpinDuration)}
	states := make([]*sheetWorker, workers.Size())
	workers.Run(blockCount, func(worker, i int) {
		if output.lock.closed.Load() {
			return
		}
		if states[worker] == nil {
			states[worker] = &sheetWorker{file: w, fields: fields, decoders: newFieldDecoders(w.Source, w.parsers, fields)}
		}
		state := states[worker]
		state.block.Index, state.progress = i, float64(i+1)/float64(blockCount)
		state.decodeBlock(rows[i*height : min((i+1)*height, len(rows))])
		output.deliver(ctx, worker, i, &state.block, state)
	})
	return output.err
}

// A sheetWorker converts blocks of a sheet's rows.
type sheetWorker struct {
	file     *workbook
	fields   []Field
	decoders []*fieldDecoder

	block    Block
	rows     []int // of the block, as indices in the sheet
	err      error // that truncated the block
	progress float64
}

// decodeBlock converts rows, up to the first with an invalid cell.
func (w *sheetWorker) decodeBlock(rows []int) {
	b, width := &w.block, len(w.fields)
	b.Values, b.Levels = resize(b.Values, len(rows)*width), resize(b.Levels, width)
	var c typedCell
	for f, d := range w.decoders {
		var labelBuffer []byte
		if d.kind == Text {
			labelBuffer = d.label[:0]
		}
		d.beginBlock()
		for r, row := range rows {
			w.file.readCell(&c, row, w.fields[f].Column, labelBuffer)
			if w.file.settings.Format1 {
				applyFormat1(&c, d.kind)
			}
			value, err := d.decode(&c)
			if err != nil {
				w.err = w.file.wrapWithLocation("row", row+1, w.fields[f].Column, err)
				w.decodeBlock(rows[:r]) // finds any earlier error in a later field
				return
			}
			b.Values[r*width+f] = value
		}
		b.Levels[f] = d.blockLevels()
	}
	w.rows, b.Rows = rows, len(rows)
}

func (w *sheetWorker) locate(e *CellError) error {
	if e.Row < 0 || e.Row >= len(w.rows) {
		return w.file.wrapWithName(e)
	}
	return w.file.wrapWithLocation("row", w.rows[e.Row]+1, getFieldColumn(w.fields, e.Field), e)
}

func (w *sheetWorker) finish() error {
	w.file.setProgress(w.progress)
	return w.err
}
