package table

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"unicode/utf8"

	"github.com/descent/descent/internal/advice"
)

var errEmpty = errors.New("the file is empty")

// delimited is a file of rows and cells: CSV and its relatives.
type delimited struct {
	*Source
	file *textFile
	layout
	expected expectedColumns
	totals   totalsCache
	// By column:
	profiles []columnProfile
	complete []bool // the profile covers the whole file
	parsers  []cellParser
}

// openDelimited infers the layout and columns of text. A delimiter of 0 is inferred too.
func openDelimited(text *textFile, delimiter byte) (*delimited, error) {
	d, err := inferLayout(text, delimiter)
	if err != nil {
		return nil, err
	}
	return d, d.inferColumns()
}

func inferLayout(text *textFile, delimiter byte) (*delimited, error) {
	d := &delimited{Source: text.source, file: text, expected: newExpectedColumns(text.source.settings.Expect)}
	d.keepRecords = d.settings.KeepRecords
	records, err := d.sniffRecords(delimiter)
	if err != nil {
		return nil, err
	}
	if err := d.findTable(records); err != nil {
		return nil, err
	}
	text.syntax, text.header = newSyntax(d.delimiter), d.header
	if d.delimiter == whitespaceDelimiter {
		text.syntax.Delimiters[1] = '\t'
	}
	d.hasSemicolons, d.estimatedRows = d.delimiter == ';', text.estimateRows()
	return d, nil
}

func (d *delimited) newGrid(ctx context.Context, space *workspace) grid {
	return grid{layout: &d.layout, workspace: space, findTotals: func() *provenTotals { return d.findTotals(ctx) }}
}

// sniffRecords settles the delimiter, and returns the first records.
func (d *delimited) sniffRecords(delimiter byte) ([]record, error) {
	head := d.file.head
	line := max(0, d.settings.headerLine-1)
	if declared := parseDeclaredDelimiter(head); declared != 0 {
		delimiter, line = cmp.Or(delimiter, declared), max(line, 1)
	}
	rest := head[skipLines(head, line):]
	comments, table := skipComments(rest)
	rest = maskStrayQuotes(rest, len(rest)-len(table))
	length := max(min(skipLines(table, sniffLines), sniffBytes), skipLines(table, 8))
	sample := rest[:len(rest)-len(table)+length]
	r := dialectCandidate{delimiter: delimiter}
	if delimiter == 0 {
		r = sniffDelimiter(sample, line, d.expected)
	} else {
		r.records = readRecords(sample, line, delimiter)
	}
	if len(r.records) == 0 {
		r.records = readRecords(rest, line, r.delimiter)
	}
	d.delimiter = r.delimiter
	switch {
	case len(r.records) > 0:
		return r.records, nil
	case d.settings.headerLine > 0:
		return nil, fmt.Errorf("%v names %s %d, but nothing is there or below it", advice.Header, d.file.lineNoun, d.settings.headerLine)
	case bytes.Count(rest, []byte{'"'})%2 == 1:
		return nil, d.wrapWithLocation(d.file.lineNoun, line+comments+1, noColumn, errUnclosedQuote)
	}
	return nil, errEmpty
}

// findTable names the columns and finds where the rows begin.
func (d *delimited) findTable(records []record) error {
	if d.delimiter == whitespaceDelimiter { // "# x y" names two columns
		for i, r := range records {
			if len(r.cells) > 2 && string(r.cells[0]) == "#" {
				records[i].cells = r.cells[1:]
			}
		}
	}
	above := records[0]
	if d.settings.headerLine == 0 {
		records = records[max(0, countLeadingComments(records)-1):] // the last comment may be the header
	}
	h := newHeaderDetector(records, d.expected, &d.settings.missing)
	h.keepRecords = d.keepRecords
	header, first := 0, 1
	if d.settings.headerLine == 0 {
		header, first = h.findHeader(d.settings.header)
	} else if len(records) > 1 && isRule(records[1].raw) {
		first++
	}
	top := records[min(first, len(records)-1)]
	line := top.line
	d.hasHeader = header >= 0
	if d.hasHeader {
		top, line = records[header], records[first-1].line+records[first-1].lineCount
	}
	if !d.hasHeader && d.keepRecords {
		line = d.includeBlankRecords(line, h.width)
	}
	if top.line > above.line {
		d.addNote("skipped what is above %s %d, starting with %s", d.file.lineNoun, top.line+1, quoteCell(bytes.TrimRight(above.raw, string(d.delimiter))))
	}
	if d.hasHeader && first > header+1 && !isRule(records[first-1].raw) {
		span := fmt.Sprintf("%s %d, which holds", d.file.lineNoun, line)
		if first > header+2 {
			span = fmt.Sprintf("%ss %d to %d, which hold", d.file.lineNoun, records[header+1].line+1, line)
		}
		d.addNote("skipped %s units or descriptions and no data", span)
	}
	d.file.dataOffset, d.file.linesBeforeData = skipLines(d.file.head, line), line
	if max(len(top.cells), h.width) > maxColumns {
		return errTooWide
	}
	if !d.hasHeader {
		d.numberColumns(h.width)
	} else if err := d.readNames(top, h); err != nil {
		return err
	}
	d.typed, d.magnitudes = make([]bool, d.width), make([]float64, d.width)
	copy(d.typed, h.typed)
	early := records[min(first+1, len(records)-1)].cells // the first row may be a total
	for c, text := range early[:min(len(early), d.width)] {
		v, _ := parseBothMarks(text)
		d.magnitudes[c] = magnitude(v)
	}
	return nil
}

// includeBlankRecords returns the first of the records of blank cells, such as ",,", that directly precede line.
func (d *delimited) includeBlankRecords(line, width int) int {
	first, text := line, d.file.head
	for i := range line {
		end := skipLines(text, 1)
		switch isBlank := d.isBlank(text[:end]); {
		case !isBlank:
			first = line
		case bytes.Count(text[:end], []byte{d.delimiter}) == width-1 || width == 1:
			first = min(first, i)
		}
		text = text[end:]
	}
	return first
}

func (d *delimited) numberColumns(width int) {
	d.width, d.requiredCells = width, width
	for i := range width {
		d.columns = append(d.columns, Column{Name: strconv.Itoa(i + 1)})
	}
	if d.settings.header == headerAuto {
		d.addNote("found no header, so the columns are numbered from 1 (%v overrides this)", advice.Header.To("yes"))
	}
}

func (d *delimited) readNames(header record, h *headerDetector) error {
	var names []string
	if h.hasRowNames(header) {
		names = append(names, "")
		d.addNote("the header is one name short, so the first column is taken to hold row names")
	}
	for i, name := range header.cells {
		if !utf8.Valid(name) {
			return d.wrapWithLocation(d.file.lineNoun, header.line+1, noColumn, newEncodingError(name))
		}
		if i == 0 && bytes.HasPrefix(name, []byte("# ")) && !bytes.HasPrefix(name, []byte("# of ")) {
			name = name[2:] // as NumPy writes a header
		}
		names = append(names, string(name))
	}
	if d.settings.header == headerAuto && 2*len(h.parseNumbers(header)) > len(names) {
		d.addNote("took the numbers on %s %d for column names (%v overrides this)", d.file.lineNoun, header.line+1, advice.Header.To("no"))
	}
	var notes []string
	d.columns, notes = nameColumns(names)
	d.notes = append(d.notes, notes...)
	d.width, d.requiredCells, d.header = len(names), len(names), bytes.Clone(header.raw)
	for d.requiredCells > 1 && d.columns[d.requiredCells-1].Unnamed {
		d.requiredCells--
	}
	return nil
}
