package table

import (
	"bytes"
	"slices"

	"github.com/descent/descent/internal/table/cell"
	"github.com/descent/descent/internal/table/lex"
)

// A record is one of a file's first rows, split into cells for layout inference.
type record struct {
	line, lineCount int // its first line, from 0, and how many it spans
	raw             []byte
	cells           [][]byte
}

func (r record) countFilled() int {
	n := 0
	for _, c := range r.cells {
		if len(c) > 0 {
			n++
		}
	}
	return n
}

// isComment reports whether the record is a comment or a Markdown code fence.
func (r record) isComment() bool {
	isErrorCell := bytes.HasPrefix(r.cells[0], []byte{'#'}) && cell.IsMissing(r.cells[0]) // such as #N/A
	return isCommentLine(r.raw) && !isErrorCell
}

func isCommentLine(line []byte) bool {
	return len(line) > 0 && line[0] == '#' || bytes.HasPrefix(line, []byte("```"))
}

// isRule reports whether a line only underlines a header or borders a table: ---+--- or |:---|---:|.
func isRule(line []byte) bool {
	return len(bytes.Trim(line, "-=+|:,; \t")) == 0 && (bytes.Contains(line, []byte("---")) || bytes.Contains(line, []byte("===")))
}

// maskStrayQuotes returns text without the quotes of those among its first lines, which
// are comments up to offset end, that would leave a quote open.
func maskStrayQuotes(text []byte, end int) []byte {
	if bytes.IndexByte(text[:end], '"') < 0 {
		return text
	}
	text = bytes.Clone(text)
	for comments := text[:end]; len(comments) > 0; {
		line := comments[:skipLines(comments, 1)]
		if bytes.Count(line, []byte{'"'})%2 == 1 {
			copy(line, bytes.ReplaceAll(line, []byte{'"'}, []byte{'\''}))
		}
		comments = comments[len(line):]
	}
	return text
}

func newSyntax(delimiter byte) lex.Syntax {
	return lex.Syntax{Delimiters: [2]byte{delimiter, delimiter}, Quotes: true}
}

// A span is a record in an index: the cells from first up to end, and the
// first cell of the next record.
type span struct{ first, end, next int }

func spanAt(text []byte, bounds []uint32, first int) (s span, ok bool) {
	for end := first + 1; end < len(bounds); end++ {
		if at := bounds[end]; lex.IsLineEnd(text[at-1]) {
			if isCRLF(text, at) {
				return span{first, end, end + 1}, true
			}
			return span{first, end, end}, true
		}
	}
	return s, false
}

// isCRLF reports whether the line end before bound goes on with a line feed.
func isCRLF(text []byte, bound uint32) bool {
	return text[bound-1] == '\r' && int(bound) < len(text) && text[bound] == '\n'
}

// readRecords returns the records of text that are not blank, numbering lines from line.
func readRecords(text []byte, line int, delimiter byte) []record {
	if delimiter == whitespaceDelimiter {
		text = lex.CollapseSpaces(bytes.Clone(text))
	}
	var index lex.Index
	index.Build(text, newSyntax(delimiter))
	bounds := index.Bounds
	var records []record
	cells := make([][]byte, 0, min(len(bounds), maxColumns))
	for s, ok := spanAt(text, bounds, 0); ok; s, ok = spanAt(text, bounds, s.next) {
		width := min(s.end-s.first, maxColumns+1)
		for i := s.first; i < s.first+width; i++ {
			cells = append(cells, cell.Unquote(text[bounds[i]:bounds[i+1]-1]))
		}
		r := record{line: line, raw: text[bounds[s.first] : bounds[s.end]-1], cells: slices.Clip(cells[len(cells)-width:])}
		r.lineCount = 1 + lex.CountLines(r.raw)
		line += r.lineCount
		if r.countFilled() > 0 {
			records = append(records, r)
		} else {
			cells = cells[:len(cells)-width]
		}
		if width > maxColumns || len(records) > sniffLines && !r.isComment() && !records[len(records)-sniffLines].isComment() {
			break
		}
	}
	return records
}

// skipLines returns the offset past the first n lines of text.
func skipLines(text []byte, n int) int {
	offset := 0
	for ; n > 0 && offset < len(text); n-- {
		end := bytes.IndexAny(text[offset:], "\r\n")
		if end < 0 {
			return len(text)
		}
		offset += end + 1
		if isCRLF(text, uint32(offset)) {
			offset++
		}
	}
	return offset
}

// skipComments returns how many comments and blank lines begin text, and the rest.
func skipComments(text []byte) (lines int, rest []byte) {
	for ; isCommentLine(text) || len(text) > 0 && lex.IsLineEnd(text[0]); lines++ {
		text = text[skipLines(text, 1):]
	}
	return lines, text
}

// countLeadingComments counts the comments that come first, unless there is nothing else.
func countLeadingComments(records []record) int {
	return max(0, slices.IndexFunc(records, func(r record) bool { return !r.isComment() }))
}

// findCommonWidth returns the number of cells that most records have, how many
// have it, and how many records there are, comments aside.
func findCommonWidth(records []record) (width, agree, total int) {
	counts := map[int]int{}
	for _, r := range records[countLeadingComments(records):] {
		if r.isComment() && len(r.cells) == 1 || isRule(r.raw) {
			continue
		}
		total++
		n := len(r.cells)
		counts[n]++
		if counts[n] > agree || counts[n] == agree && n > width {
			width, agree = n, counts[n]
		}
	}
	return width, agree, total
}
