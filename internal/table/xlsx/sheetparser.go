package xlsx

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/descent/descent/internal/table/cell"
)

const (
	maxColumns    = 26 * 27 * 27 // more than three letters can name
	maxCodeDigits = 20           // that a format may pad a number to
)

// A sheetParser builds a Sheet from the XML of a worksheet.
type sheetParser struct {
	book    *Book
	sheet   *Sheet
	rows    []rowState
	merged  []cellRange
	content []byte // of the current cell

	row, column  int // of the current cell, from 1
	rowCellCount int // cells of the current row that are not blank
	wideRowCount int // rows with several such cells
}

// ReadSheet reads all cells of a sheet into memory.
func (b *Book) ReadSheet(ctx context.Context, info SheetInfo) (*Sheet, error) {
	p := &sheetParser{book: b, sheet: &Sheet{strings: &b.strings}}
	if err := b.scanPart(ctx, info.part, p.parseWorksheet); err != nil {
		return nil, wrapReadError(err)
	}
	const xmlBytesPerCSVByte = 4
	if err := p.finishSheet(int(b.parts[info.part].UncompressedSize64 / xmlBytesPerCSVByte)); err != nil {
		return nil, wrapReadError(err)
	}
	return p.sheet, nil
}

func (p *sheetParser) parseWorksheet(s *scanner) error {
	for s.next() {
		switch {
		case s.isStart("row"):
			if err := p.parseRow(s); err != nil {
				return err
			}
		case s.isStart("mergeCell"):
			first, last, _ := bytes.Cut(s.findAttribute("ref"), []byte{':'})
			p.merged = append(p.merged, cellRange{parseRowNumber(first) - 1, parseColumnNumber(first) - 1, parseRowNumber(last) - 1, parseColumnNumber(last) - 1})
		}
	}
	return nil
}

func (p *sheetParser) parseRow(s *scanner) error {
	row := p.row + 1
	if number := s.findAttribute("r"); number != nil {
		row = parseCount(number)
	}
	if row <= p.row {
		return fmt.Errorf("the row after row %d is out of order", p.row)
	}
	p.row, p.column, p.rowCellCount = row, 0, 0
	for s.nextInside("row") {
		if !s.isStart("c") {
			continue
		}
		if err := p.parseCell(s); err != nil {
			return fmt.Errorf("row %d: %w", p.row, err)
		}
	}
	if p.rowCellCount > 1 {
		p.wideRowCount++
	}
	return nil
}

// Values of a cell's t attribute. Any other, such as an error value or an ISO date, is read as inlineText.
const (
	storedNumber  = 'n'
	sharedString  = 's'
	storedBoolean = 'b'
	inlineText    = 't'
)

func (p *sheetParser) parseCell(s *scanner) error {
	column, style, storage := p.column+1, 0, byte(storedNumber)
	for name, value := s.nextAttribute(); len(name) > 0; name, value = s.nextAttribute() {
		switch {
		case len(name) > 1 || len(value) == 0:
		case name[0] == 'r':
			column = parseColumnNumber(value)
		case name[0] == 's':
			style = parseCount(value)
		case name[0] == 't' && len(value) == 1:
			storage = value[0]
		case name[0] == 't':
			storage = inlineText
		}
	}
	if column <= p.column || column > maxColumns {
		return fmt.Errorf("the cell after column %d is out of order", p.column)
	}
	p.column, p.content = column, p.content[:0]
	for s.nextInside("c") {
		if s.isStart("v") {
			p.content = s.appendContent(p.content[:0])
		} else if s.isStart("is") {
			p.content, storage = s.appendRichText(p.content[:0], "is"), inlineText
		}
	}
	switch {
	case len(p.content) == 0 && storage == inlineText:
		return p.addCell(Blank, 0) // an empty string, as exporters write a missing value
	case len(p.content) == 0:
		return nil
	case storage == storedNumber:
		return p.addNumber(style)
	case storage == sharedString:
		return p.addSharedString()
	case storage == storedBoolean && (p.content[0] == '1' || p.content[0] == 't'):
		return p.addCell(Boolean, 1)
	case storage == storedBoolean:
		return p.addCell(Boolean, 0)
	}
	return p.addString(p.content)
}

func (p *sheetParser) addNumber(style int) error {
	stored, ok := cell.ParseFloat(cell.Trim(p.content), '.')
	if !ok {
		return p.addString(p.content)
	}
	if style < 0 || style >= len(p.book.formats) {
		return p.addCell(Number, stored)
	}
	format := p.book.formats[style]
	if format.minDigits > 0 && stored >= 0 && stored == math.Trunc(stored) {
		return p.addString(fmt.Appendf(p.content[:0], "%0*.0f", min(format.minDigits, maxCodeDigits), stored))
	}
	return p.addCell(p.book.convertNumber(stored, format))
}

func (p *sheetParser) addSharedString() error {
	index := parseCount(p.content)
	if index < 0 || index >= p.book.sharedCount {
		return fmt.Errorf("the shared string %.20q is missing", p.content)
	}
	if len(p.book.strings.get(index)) == 0 {
		return p.addCell(Blank, 0)
	}
	return p.addCell(String, float64(index))
}

func (p *sheetParser) addString(text []byte) error {
	return p.addCell(String, float64(p.book.strings.add(text)))
}

func (p *sheetParser) addCell(cellType Type, value float64) error {
	if p.row > maxCells {
		return ErrTooLarge
	}
	p.rows = extendSlice(p.rows, p.row)
	if cellType == Blank {
		return nil
	}
	p.rows[p.row-1] = filledRow
	p.rowCellCount++
	return p.sheet.setCell(p.row-1, p.column-1, cellType, value)
}

// finishSheet expands the merged ranges. In the CSV only labels are repeated, and only
// downward, so that a title does not look like a header and totals still match their columns.
func (p *sheetParser) finishSheet(csvSizeHint int) error {
	sheet := p.sheet
	margin := slices.IndexFunc(sheet.columns, func(c column) bool { return len(c.types) > 0 })
	if margin < 0 {
		return nil
	}
	if err := p.clipMergedRanges(); err != nil {
		return err
	}
	for _, r := range p.merged {
		for row := r.top + 1; row <= r.bottom; row++ {
			if p.rows[row] == blankRow {
				p.rows[row] = continuationRow
			}
		}
		if sheet.Cell(r.top, r.left).Type != String {
			continue
		}
		if err := sheet.fillRange(cellRange{r.top, r.left, r.bottom, r.left}); err != nil {
			return err
		}
	}
	csv, err := sheet.formatCSV(p.rows, margin, csvSizeHint)
	if err != nil {
		return err
	}
	for _, r := range p.merged {
		if err := sheet.fillRange(r); err != nil {
			return err
		}
	}
	sheet.CSV, sheet.IsTable, sheet.columns = csv, p.wideRowCount > 1, sheet.columns[margin:]
	return nil
}

// clipMergedRanges limits the ranges to the used part of the sheet, and drops those without a value.
func (p *sheetParser) clipMergedRanges() error {
	p.merged = slices.DeleteFunc(p.merged, func(r cellRange) bool {
		return r.top < 0 || r.left < 0 || r.bottom < r.top || r.right < r.left || p.sheet.Cell(r.top, r.left).Type == Blank
	})
	var area int64
	for i := range p.merged {
		r := &p.merged[i]
		r.bottom, r.right = min(r.bottom, len(p.rows)-1), min(r.right, len(p.sheet.columns)-1)
		area += int64(r.bottom-r.top+1) * int64(r.right-r.left+1)
		if area > maxCells {
			return ErrTooLarge
		}
	}
	return nil
}

// parseCount parses up to nine digits, or returns -1.
func parseCount(digits []byte) (n int) {
	const maxDigits = 9
	for i, c := range bytes.TrimSpace(digits) {
		if c < '0' || c > '9' || i == maxDigits {
			return -1
		}
		n = 10*n + int(c-'0')
	}
	return n
}

// parseRowNumber returns the row, from 1, of a reference such as AB12.
func parseRowNumber(reference []byte) int {
	return parseCount(bytes.TrimLeftFunc(reference, func(r rune) bool { return r > '9' }))
}

// parseColumnNumber returns the column, from 1, of a reference such as AB12.
func parseColumnNumber(reference []byte) (column int) {
	for _, c := range reference[:min(len(reference), 4)] {
		letter := (c | 0x20) - 'a'
		if letter >= 26 {
			break
		}
		column = 26*column + int(letter) + 1
	}
	return column
}
