package table

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/descent/descent/internal/advice"
	"github.com/descent/descent/internal/num"
	"github.com/descent/descent/internal/table/cell"
	"github.com/descent/descent/internal/table/lex"
)

// A layout is the structure of the rows of a delimited file.
type layout struct {
	delimiter     byte
	width         int
	requiredCells int       // cells that a row must have; the rest have no name
	header        []byte    // its line
	typed         []bool    // by column: the first rows have mostly numbers or dates
	magnitudes    []float64 // of the numbers in one of the first rows
	keepRecords   bool
}

// A grid is the cells of a chunk's rows. The cell in row r and column c lies
// between bounds[r*stride+c] and the next bound.
type grid struct {
	*layout
	*workspace
	rows   int
	bounds []uint32
	stride int

	holdsWholeTable bool // the text has all of the table
	findTotals      func() *provenTotals

	spans        []span
	copiedBounds []uint32
}

func (g *grid) column(c int) lex.Run {
	return lex.Run{N: g.rows, Bounds: g.bounds[min(c, len(g.bounds)):], BoundStep: g.stride}
}

func (g *grid) cell(row, column int) []byte {
	run := g.column(column)
	return cell.Unquote(run.Cell(g.text, row))
}

func (g *grid) offset(row, column int) int { return int(g.bounds[row*g.stride+column]) }

// split finds the rows of text, up to the first that is malformed. The text may begin the table, and end it.
func (g *grid) split(text []byte, first, last bool) {
	g.holdsWholeTable = first && last
	g.indexText(text)
	if first || last || !g.splitRegular() {
		g.lineCount = lex.CountLines(g.text)
		g.splitIrregular(first, last)
	}
}

func (g *grid) indexText(text []byte) {
	g.index.Build(text, newSyntax(g.delimiter))
	if g.delimiter == whitespaceDelimiter && (g.index.HasBlank() || bytes.IndexByte(text, '\t') >= 0) {
		text = lex.CollapseSpaces(text)
		g.index.Build(text, newSyntax(whitespaceDelimiter))
	}
	g.text, g.failure, g.skippedLines = text, nil, g.skippedLines[:0]
}

// splitRegular uses the index as it is, if every line is a row of the right width.
func (g *grid) splitRegular() bool {
	text, bounds := g.text, g.index.Bounds
	first, ok := spanAt(text, bounds, 0)
	if !ok || g.index.Unclosed || first.end != g.width {
		return false
	}
	stride, ends := first.next, 1+first.next-first.end
	rows := (len(bounds) - 1) / stride
	if rows*stride != len(bounds)-1 || rows*ends != g.index.LineEnds || g.index.Multiline {
		return false
	}
	for i := 0; i+stride < len(bounds); i += stride {
		end, next := bounds[i+g.width], bounds[i+stride]
		line := text[bounds[i] : end-1]
		if !lex.IsLineEnd(text[end-1]) || isCRLF(text, end) != (next != end) || len(line) > maxCellBytes {
			return false
		}
		if !g.keepRecords && (g.isBlank(line) || line[0] == '#' || g.repeatsHeader(line) || g.isSubtotal(span{first: i, end: i + g.width})) {
			return false
		}
	}
	g.rows, g.lineCount, g.bounds, g.stride = rows, rows, bounds, stride
	return true
}

func (l *layout) isBlank(line []byte) bool {
	for _, c := range line {
		if c > ' ' && c != l.delimiter && c != '"' {
			return false
		}
	}
	return !bytes.Contains(line, []byte(`"""`))
}

// repeatsHeader recognises the joins of files that were concatenated.
func (l *layout) repeatsHeader(line []byte) bool {
	if len(line) == len(l.header)+len(byteOrderMark) {
		line = bytes.TrimPrefix(line, []byte(byteOrderMark))
	}
	return l.width > 1 && bytes.Equal(line, l.header)
}

func (g *grid) line(s span) []byte { return g.text[g.index.Bounds[s.first] : g.index.Bounds[s.end]-1] }

func (g *grid) raw(i int) []byte { return g.text[g.index.Bounds[i] : g.index.Bounds[i+1]-1] }

func (g *grid) value(s span, column int) []byte {
	if s.first+column >= s.end {
		return nil
	}
	return cell.Unquote(g.raw(s.first + column))
}

// values returns a record's cell in each column.
func (g *grid) values(s span) [][]byte {
	values := make([][]byte, g.width)
	for c := range values {
		values[c] = g.value(s, c)
	}
	return values
}

func (g *grid) skipRecord(s span, reason skipReason) {
	g.skippedLines = append(g.skippedLines, skippedLine{int(g.index.Bounds[s.first]), reason})
}

func (g *grid) findSpans() {
	g.spans = g.spans[:0]
	for s, ok := spanAt(g.text, g.index.Bounds, 0); ok; s, ok = spanAt(g.text, g.index.Bounds, s.next) {
		g.spans = append(g.spans, s)
	}
}

// splitIrregular copies the bounds of each row, leaving other records out.
func (g *grid) splitIrregular(first, last bool) {
	bounds := g.index.Bounds
	g.findSpans()
	if last && !g.index.Unclosed {
		g.dropFooter()
	}
	if first && !g.keepRecords {
		g.dropLeadingTotal()
	}
	g.copiedBounds = slices.Grow(g.copiedBounds[:0], len(bounds)+len(g.spans))
	for i := 0; i < len(g.spans) && g.failure == nil; i++ {
		g.failure = g.addRecord(i)
	}
	if g.failure == nil && g.index.Unclosed {
		g.failure = &chunkError{int(bounds[len(bounds)-1]), noColumn, errUnclosedQuote}
	}
	slices.SortFunc(g.skippedLines, func(a, b skippedLine) int { return a.offset - b.offset })
	g.bounds, g.stride = g.copiedBounds, g.width+1
	g.rows = len(g.copiedBounds) / g.stride
}

func (g *grid) dropLeadingTotal() {
	i := slices.IndexFunc(g.spans, func(s span) bool { return !g.isBlank(g.line(s)) })
	if i < 0 || !g.mayBeLeadingTotal(g.spans[i]) {
		return
	}
	if s := g.spans[i]; (g.hasTotalLabel(s) || g.exceedsOthers(s, g.spans[i+1:], 1)) && g.findTotals().leading {
		g.skipRecord(s, skippedTotal)
		g.spans = slices.Delete(g.spans, i, i+1)
	}
}

var (
	errUnclosedQuote = errors.New(`a quote opens here and is never closed: close it, or remove it`)
	errSecondTable   = errors.New("a second table starts here: save each table in a file of its own")
)

// addRecord makes record i a row, unless it is none or is malformed.
func (g *grid) addRecord(i int) *chunkError {
	s, bounds := g.spans[i], g.index.Bounds
	line, cells := g.line(s), s.end-s.first
	switch {
	case g.width > 1 && g.isBlank(line) && (cells == 1 || !g.keepRecords): // in a single column, a blank line is a missing value
		return nil
	case g.keepRecords:
	case g.isComment(s):
		g.skipRecord(s, skippedComment)
		return nil
	case g.startsSecondTable(i):
		return &chunkError{int(bounds[s.first]), noColumn, errSecondTable}
	case g.repeatsHeader(line):
		g.skipRecord(s, skippedHeader)
		return nil
	case g.isSubtotal(s):
		g.skipRecord(s, skippedTotal)
		return nil
	}
	if f := g.checkCells(s); f != nil {
		return f
	}
	if cells < g.requiredCells || cells > g.width && !g.isBlank(g.line(span{first: s.first + g.width, end: s.end})) {
		return &chunkError{int(bounds[s.first]), noColumn, &WidthError{Line: truncateCell(line), Cells: cells, Expected: g.width}}
	}
	g.copiedBounds = append(g.copiedBounds, bounds[s.first:s.first+min(cells, g.width)+1]...)
	for ; cells < g.width; cells++ {
		g.copiedBounds = append(g.copiedBounds, bounds[s.end])
	}
	return nil
}

// isComment reports whether s is one line that begins with # and cannot be a row.
func (g *grid) isComment(s span) bool {
	line := g.line(s)
	if !isCommentLine(line) || g.repeatsHeader(line) || lex.CountLines(line) > 0 {
		return false
	}
	return s.end-s.first != g.width || g.typed[0] && (bytes.HasPrefix(line, []byte("# ")) || g.width == 1 && !cell.IsMissing(line))
}

// startsSecondTable reports whether record i is a title above a header, or a new header below a blank line.
func (g *grid) startsSecondTable(i int) bool {
	s := g.spans[i]
	afterBlank := i > 0 && g.isBlank(g.line(g.spans[i-1]))
	if g.width == 1 || s.end-s.first > 1 && g.index.Bounds[s.first+2]-g.index.Bounds[s.first+1] > 1 && !afterBlank {
		return false // the common case, without reading a cell
	}
	if !g.isPhrase(s) {
		return afterBlank && g.isNewHeader(s)
	}
	if !afterBlank && !g.typed[0] && s.end-s.first >= g.requiredCells {
		return false // a row whose other cells are missing
	}
	for _, next := range g.spans[i+1 : min(len(g.spans), i+maxFooterLines)] {
		if !g.isBlank(g.line(next)) && !g.isPhrase(next) {
			return g.repeatsHeader(g.line(next)) || g.isNewHeader(next)
		}
	}
	return false
}

// isNewHeader reports whether s has different words where the table has numbers or dates, and is not its header.
func (g *grid) isNewHeader(s span) bool {
	var words [][]byte
	for c := range g.width {
		switch value := g.value(s, c); {
		case !g.typed[c] || cell.IsMissing(value):
		case cell.IsTyped(value) || slices.ContainsFunc(words, func(w []byte) bool { return bytes.Equal(w, value) }):
			return false
		case len(words) < maxExamples:
			words = append(words, value)
		}
	}
	return len(words) > 1 && !g.repeatsHeader(g.line(s))
}

// A WidthError reports a record with too few or too many cells.
type WidthError struct {
	Line            string
	Cells, Expected int
}

func (e *WidthError) Error() string {
	remedy := "add the missing cells, even if blank, or remove the line"
	if e.Cells > e.Expected {
		remedy = "put quotes round a value that holds the delimiter"
	}
	return fmt.Sprintf("%q has %s where the table has %d: %s (%v and %v override the inferred layout)",
		e.Line, num.FormatCount(e.Cells, "cell"), e.Expected, remedy, advice.Delimiter, advice.Header)
}

// checkCells finds a cell that is too long, or in which a stray quote has enclosed rows.
func (g *grid) checkCells(s span) *chunkError {
	line := g.line(s)
	if len(line) <= maxCellBytes && !g.index.Multiline {
		return nil
	}
	for i := s.first; i < s.end; i++ {
		raw, offset := cell.Trim(g.raw(i)), int(g.index.Bounds[i])
		if len(raw) > maxCellBytes {
			return &chunkError{offset, noColumn, fmt.Errorf("cell %d is longer than the limit of %d MiB, or its quote is never closed", i-s.first+1, maxCellBytes>>20)}
		}
		if wellQuoted := g.index.Paired && bytes.HasSuffix(raw, []byte{'"'}); !wellQuoted && lex.CountLines(raw) > 0 && lex.FindClosingQuote(raw, 0) != len(raw)-1 {
			return &chunkError{offset, noColumn, errUnclosedQuote}
		}
	}
	return nil
}
