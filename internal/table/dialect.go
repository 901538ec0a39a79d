package table

import (
	"bytes"

	"github.com/descent/descent/internal/table/cell"
	"github.com/descent/descent/internal/table/lex"
)

const (
	whitespaceDelimiter = ' '      // as a delimiter: runs of spaces and tabs
	noDelimiter         = '\n'     // a file of one column
	sniffLines          = 100      // how many lines decide the delimiter and the header
	sniffBytes          = 16 << 10 // unless they are long
)

// A dialectCandidate is the sample split by one delimiter.
type dialectCandidate struct {
	delimiter         byte
	records           []record
	expectedNames     int     // the most expected names in one record
	consistentRecords int     // records of the common width, if that is above 1 and they are many
	longestRun        int     // the most of those in a row
	typedFraction     float64 // fraction of cells that are numbers or dates
}

func newDialectCandidate(text []byte, line int, delimiter byte, expected expectedColumns) dialectCandidate {
	r := dialectCandidate{delimiter: delimiter, records: readRecords(text, line, delimiter)}
	width, agree, total := findCommonWidth(r.records)
	body := r.records[countLeadingComments(r.records):]
	for _, rec := range body[:min(len(body), 10)] {
		// A lone name suits one column, or two where the first holds R's quoted row names.
		if len(rec.cells) > 1 || delimiter == noDelimiter || width == 2 && body[len(body)-1].raw[0] == '"' {
			r.expectedNames = max(r.expectedNames, expected.countNames(rec))
		}
	}
	if width < 2 {
		return r
	}
	if 2*agree > total || delimiter != whitespaceDelimiter && (len(body[0].cells) > 1 || 3*agree >= total && agree > 1) {
		r.consistentRecords = agree
	}
	run := 0
	for _, rec := range body {
		run++
		if len(rec.cells) != width {
			run = 0
		}
		r.longestRun = max(r.longestRun, run)
	}
	r.typedFraction = measureTypedFraction(r.records[max(0, len(r.records)-5):])
	if delimiter == whitespaceDelimiter && r.typedFraction == 0 && r.expectedNames < 2 {
		r.consistentRecords = 0 // a column of phrases
	}
	return r
}

func measureTypedFraction(records []record) float64 {
	typed, cells := 0, 0
	for _, rec := range records {
		for _, c := range rec.cells {
			cells++
			if cell.IsTyped(c) {
				typed++
			}
		}
	}
	return float64(typed) / float64(cells)
}

func (r dialectCandidate) endsInDate() bool {
	return len(r.records) > 0 && cell.IsDate(cell.Trim(r.records[len(r.records)-1].raw))
}

// isLikelierThan reports whether r is likelier than a candidate whose delimiter comes earlier in the order of preference.
func (r dialectCandidate) isLikelierThan(other dialectCandidate) bool {
	switch {
	case r.delimiter == whitespaceDelimiter && other.consistentRecords > 0:
		// Names and phrases have spaces too.
		return r.expectedNames >= other.expectedNames && r.typedFraction > max(0.5, other.typedFraction) &&
			(r.consistentRecords > other.consistentRecords || r.consistentRecords == other.consistentRecords && other.typedFraction == 0)
	case r.delimiter == whitespaceDelimiter && other.expectedNames > 0:
		return r.expectedNames > other.expectedNames && r.consistentRecords > 0
	case r.expectedNames != other.expectedNames && (r.consistentRecords > 0 || other.consistentRecords == 0):
		return r.expectedNames > other.expectedNames
	case r.consistentRecords != other.consistentRecords:
		return r.consistentRecords > other.consistentRecords
	case r.consistentRecords > 0 && r.longestRun != other.longestRun:
		return r.longestRun > other.longestRun
	}
	return r.consistentRecords > 0 && r.typedFraction > other.typedFraction
}

// sniffDelimiter returns the likeliest split of text.
func sniffDelimiter(text []byte, line int, expected expectedColumns) dialectCandidate {
	best := newDialectCandidate(text, line, noDelimiter, expected)
	for _, delimiter := range []byte{'\t', ';', '|', ',', whitespaceDelimiter} {
		if bytes.IndexByte(text, delimiter) < 0 {
			continue
		}
		if delimiter == whitespaceDelimiter && (best.consistentRecords == len(best.records) && best.typedFraction > 0 || best.endsInDate()) {
			break
		}
		if r := newDialectCandidate(text, line, delimiter, expected); r.isLikelierThan(best) {
			best = r
		}
	}
	return best
}

// parseDeclaredDelimiter reads the line "sep=;" that Excel honours, and returns 0 if text has none.
func parseDeclaredDelimiter(text []byte) byte {
	line := bytes.TrimPrefix(text[:skipLines(text, 1)], []byte{'"'})
	if len(line) < 6 || !bytes.EqualFold(line[:4], []byte("sep=")) || lex.IsLineEnd(line[4]) || line[4] == '"' {
		return 0
	}
	if len(bytes.Trim(line[5:], "\",;\r\n")) > 0 {
		return 0
	}
	return line[4]
}
