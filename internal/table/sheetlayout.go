package table

import (
	"bytes"

	"github.com/descent/descent/internal/table/lex"
)

// findDataLines names the source's columns from a sheet, given as comma-separated
// text, and returns the line of each data row, from 0.
func findDataLines(s *Source, csv []byte) ([]int, error) {
	content := bytes.NewReader(csv)
	text, err := openText(s, &input{stored: content, peeked: content, size: int64(len(csv))}, nil)
	if err != nil {
		return nil, err
	}
	text.lineNoun = "row"
	d, err := inferLayout(text, ',')
	if err != nil {
		return nil, err
	}
	finder := &lineFinder{line: text.linesBeforeData}
	notes, err := text.scan(s.openCtx, wholeFile, 1, func(space *workspace) chunkParser {
		finder.grid = d.newGrid(s.openCtx, space)
		return finder
	}, Sink{})
	s.notes = append(s.notes, notes...)
	return finder.dataLines, err
}

// A lineFinder is a parser that lists the line of each row.
type lineFinder struct {
	grid
	line      int // at which the next chunk starts
	dataLines []int
}

func (f *lineFinder) parse(k *chunk) {
	f.split(k.text, k.first, k.last)
	line, counted := f.line, 0
	for r := range f.rows {
		line += lex.CountLines(f.text[counted:f.offset(r, 0)])
		counted = f.offset(r, 0)
		f.dataLines = append(f.dataLines, line)
	}
	f.line += f.lineCount
}

func (*lineFinder) position(int, int) (offset, column int) { return 0, noColumn }
