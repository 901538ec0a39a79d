package table

import (
	"context"
	"math"
	"sync"

	"github.com/descent/descent/internal/pool"
	"github.com/descent/descent/internal/table/cell"
	"github.com/descent/descent/internal/table/lex"
)

// A recordDecoder parses the lines of a format that has one typed record on each.
type recordDecoder interface {
	// appendCells appends the cells of a line that is not blank. Columns without a cell are missing.
	// It reports false for a line that is no record.
	appendCells(cells []typedCell, line []byte) ([]typedCell, bool, error)
}

// A lineFile is a JSON Lines or ARFF file.
type lineFile struct {
	*Source
	text       *textFile
	newDecoder func() recordDecoder
	parsers    []cellParser
	// omitsNulls is set if a column that no record mentions is missing in every row.
	omitsNulls bool
}

// lineSyntax splits text at line ends only.
var lineSyntax = lex.Syntax{Delimiters: [2]byte{'\n', '\n'}}

// limitChunkSize bounds the cells of a block where short records stand for wide rows.
func (f *lineFile) limitChunkSize(width int) {
	const maxBlockCells, minChunkBytes = 1 << 20, 256
	sample := f.text.head[f.text.dataOffset:]
	lineBytes := len(sample) / max(1, lex.CountLines(sample))
	f.text.chunkLength = int(min(int64(f.text.chunkLength), max(minChunkBytes, int64(lineBytes)*maxBlockCells/int64(width))))
}

// A lineReader decodes the records of a chunk.
type lineReader struct {
	*workspace
	decoder recordDecoder
	cells   []typedCell
	offsets []int // of each record in the text
}

// readRecords appends each record's cells to r.cells and then calls visit, until either fails.
func (r *lineReader) readRecords(k *chunk, visit func() (column int, err error)) {
	r.text, r.failure, r.lineCount = k.text, nil, lex.CountLines(k.text)
	r.cells, r.offsets = r.cells[:0], r.offsets[:0]
	r.index.Build(k.text, lineSyntax)
	for i, end := range r.index.Bounds[1:] {
		offset := int(r.index.Bounds[i])
		line := cell.Trim(k.text[offset:end])
		if len(line) == 0 {
			continue
		}
		cells, isRecord, err := r.decoder.appendCells(r.cells, line)
		column := noColumn
		if err == nil && isRecord {
			r.cells = cells
			column, err = visit()
		}
		if err != nil {
			r.failure = &chunkError{offset, column, err}
			return
		}
		if isRecord {
			r.offsets = append(r.offsets, offset)
		}
	}
}

// A surveyParser keeps the cells of a chunk, and converts none.
type surveyParser struct{ lineReader }

func (p *surveyParser) parse(k *chunk) {
	p.readRecords(k, func() (int, error) { return noColumn, nil })
}

func (p *surveyParser) position(int, int) (offset, column int) { return 0, noColumn }

// survey decodes the whole file on all workers, and passes each chunk's cells to visit in file order.
// All ranks thus find the same columns, whatever the order of the records.
func (f *lineFile) survey(visit func(recordDecoder, []typedCell) error) error {
	f.estimatedRows = 0
	var parserOfBlock sync.Map
	newParser := func(space *workspace) chunkParser {
		p := &surveyParser{lineReader{workspace: space, decoder: f.newDecoder()}}
		parserOfBlock.Store(&space.block, p)
		return p
	}
	_, err := f.text.scan(f.openCtx, wholeFile, pool.Threads(f.settings.Threads), newParser, Sink{Commit: func(_ int, b *Block) error {
		found, _ := parserOfBlock.Load(b)
		p := found.(*surveyParser)
		f.estimatedRows += len(p.offsets)
		return visit(p.decoder, p.cells)
	}})
	return err
}

func (f *lineFile) scan(ctx context.Context, fields []Field, threads int, sink Sink) error {
	fieldsOfColumn := make([][]int, len(f.columns))
	for i, field := range fields {
		fieldsOfColumn[field.Column] = append(fieldsOfColumn[field.Column], i)
	}
	return f.text.scanShare(ctx, threads, func(space *workspace) chunkParser {
		return &lineParser{
			workspace: space, decoder: f.newDecoder(),
			fields: fields, fieldsOfColumn: fieldsOfColumn, decoders: newFieldDecoders(f.Source, f.parsers, fields),
		}
	}, sink)
}

// A lineParser converts chunks of a lineFile.
type lineParser struct {
	lineReader
	fields         []Field
	fieldsOfColumn [][]int
	decoders       []*fieldDecoder
}

func (p *lineParser) position(row, field int) (offset, column int) {
	if row < 0 || row >= len(p.offsets) {
		return 0, noColumn
	}
	return p.offsets[row], getFieldColumn(p.fields, field)
}

func (p *lineParser) parse(k *chunk) {
	b := &p.block
	for _, d := range p.decoders {
		d.beginBlock()
	}
	b.Values = b.Values[:0]
	p.readRecords(k, p.appendRow)
	b.Rows = len(p.offsets)
	b.Values, b.Levels = b.Values[:b.Rows*len(p.fields)], resize(b.Levels, len(p.fields))
	for i, d := range p.decoders {
		b.Levels[i] = d.blockLevels()
	}
}

// appendRow moves the decoded cells of one record to the block.
func (p *lineParser) appendRow() (column int, err error) {
	start := len(p.block.Values)
	for range p.fields {
		p.block.Values = append(p.block.Values, math.NaN())
	}
	row := p.block.Values[start:]
	for i := range p.cells {
		c := &p.cells[i]
		for _, field := range p.fieldsOfColumn[c.column] {
			row[field], err = p.decoders[field].decode(c)
			if err != nil {
				return int(c.column), err
			}
		}
	}
	p.cells = p.cells[:0]
	return noColumn, nil
}
