package table

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/descent/descent/internal/table/cell"
	"github.com/descent/descent/internal/table/lex"
)

// libsvmFile is a file of lines such as "+1 3:0.5 17:2".
type libsvmFile struct {
	*Source
	file *textFile
}

var libsvmSyntax = lex.Syntax{Delimiters: [2]byte{' ', ':'}}

// splitTokens returns the tokens of a line, without any comment.
func splitTokens(line []byte) [][]byte {
	line, _, _ = bytes.Cut(line, []byte{'#'})
	return bytes.Fields(line)
}

// isLIBSVM reports whether the first line with more than a label has INDEX:VALUE next.
func isLIBSVM(head []byte) bool {
	const maxSniffedBytes = 256 // of a line
	for ; len(head) > 0; head = head[skipLines(head, 1):] {
		tokens := splitTokens(head[:min(skipLines(head, 1), maxSniffedBytes)])
		if len(tokens) == 0 {
			continue
		}
		hasLabel := len(bytes.Trim(tokens[0], "0123456789+-.,eE")) == 0 && tokens[0][len(tokens[0])-1] != ','
		if cell.IsDate(tokens[0]) || !hasLabel && (len(tokens) == 1 || !isFeature(tokens[0])) {
			return false
		}
		if len(tokens) > 1 {
			return isFeature(tokens[1]) || bytes.HasPrefix(tokens[1], []byte("qid:"))
		}
	}
	return false
}

func isFeature(token []byte) bool {
	index, value, ok := bytes.Cut(token, []byte{':'})
	return ok && len(index) > 0 && len(bytes.Trim(index, "-0123456789")) == 0 && !bytes.ContainsAny(value, ":,;|")
}

func openLIBSVM(text *textFile) *libsvmFile {
	s := text.source
	text.syntax = libsvmSyntax
	s.columns, s.sparse, s.estimatedRows = []Column{{Name: "label", Kind: Number}}, true, text.estimateRows()
	if bytes.Contains(text.head, []byte(" qid:")) {
		s.addNote("left out the query numbers (qid)")
	}
	return &libsvmFile{s, text}
}

func (l *libsvmFile) scan(ctx context.Context, fields []Field, threads int, sink Sink) error {
	newParser := func(space *workspace) chunkParser {
		p := &libsvmParser{workspace: space, file: l, fields: fields, labels: newDictionary(&l.settings.missing, cell.Trim, 1)}
		p.block.Levels = make([][]string, len(fields))
		return p
	}
	return l.file.scanShare(ctx, threads, newParser, sink)
}

// A libsvmParser converts chunks of a LIBSVM file.
type libsvmParser struct {
	*workspace
	file       *libsvmFile
	fields     []Field
	labels     *dictionary
	hasQuote   bool     // the text has a quote, which lex.Decimals would ignore
	rowOffsets []uint32 // of each row in the text
}

func (p *libsvmParser) position(row, _ int) (offset, column int) {
	if row < 0 || row >= len(p.rowOffsets) {
		return 0, noColumn
	}
	return int(p.rowOffsets[row]), noColumn
}

func (p *libsvmParser) parse(k *chunk) {
	p.text, p.failure, p.lineCount = k.text, nil, 0
	p.index.Build(p.text, libsvmSyntax)
	bounds := p.index.Bounds
	cells := len(bounds) - 1
	p.hasQuote = bytes.IndexByte(p.text, '"') >= 0

	b := &p.block
	b.Values, b.RowStart, p.rowOffsets = b.Values[:0], append(b.RowStart[:0], 0), p.rowOffsets[:0]
	b.Indices, b.Entries = resize(b.Indices, cells)[:0], resize(b.Entries, cells)[:0]
	p.labels.startBlock()
	for first := 0; first < cells; p.lineCount++ {
		next, err := p.parseLine(first)
		if err != nil {
			p.failure = &chunkError{int(bounds[first]), noColumn, err}
			break
		}
		first = next
	}
	b.Rows = len(p.rowOffsets)
	b.Values, b.Indices, b.Entries = b.Values[:b.Rows*len(p.fields)], b.Indices[:b.RowStart[b.Rows]], b.Entries[:b.RowStart[b.Rows]]
}

// parseLine adds the row that begins at cell first, and returns the cell after it.
func (p *libsvmParser) parseLine(first int) (int, error) {
	bounds := p.index.Bounds
	last, isRegular := p.parseRegularFeatures(first)
	s, _ := spanAt(p.text, bounds, last)
	label := p.text[bounds[first] : bounds[first+1]-1]
	if !isRegular {
		tokens := splitTokens(p.text[bounds[first] : bounds[s.end]-1])
		if len(tokens) == 0 {
			return s.next, nil
		}
		label = nil
		if bytes.IndexByte(tokens[0], ':') < 0 {
			label, tokens = tokens[0], tokens[1:]
		}
		if err := p.parseFeatureTokens(tokens); err != nil {
			return 0, err
		}
	}
	for i := range p.fields {
		if err := p.appendLabel(i, label); err != nil {
			return 0, err
		}
	}
	p.rowOffsets = append(p.rowOffsets, bounds[first])
	p.block.RowStart = append(p.block.RowStart, int32(len(p.block.Indices)))
	return s.next, nil
}

// parseRegularFeatures is the fast path. It adds the features of a line that has single spaces and
// ascending indices, or else nothing. It returns the last cell that it reached.
func (p *libsvmParser) parseRegularFeatures(label int) (last int, ok bool) {
	text, bounds, b := p.text, p.index.Bounds, &p.block
	if _, ok := cell.ParseFloat(text[bounds[label]:bounds[label+1]-1], '.'); !ok || p.hasQuote {
		return label, false
	}
	start := len(b.Indices)
	n := lex.ParseIndices(b.Indices[start:cap(b.Indices)], text, bounds[label+1:])
	last = label + 2*n
	if text[bounds[last+1]-1] == ' ' && bounds[last+2] == bounds[last+1]+1 {
		last++ // a space ends the line
	}
	if !lex.IsLineEnd(text[bounds[last+1]-1]) {
		return last, false
	}
	if n > 0 {
		values := lex.Run{N: n, Bounds: bounds[label+2:], BoundStep: 2, Values: b.Entries[start : start+n], ValueStep: 1}
		if b.Indices[:start+n][start+n-1] > maxFeatureIndex || !lex.ParseDecimals(text, &values, '.') {
			return last, false
		}
	}
	b.Indices, b.Entries = b.Indices[:start+n], b.Entries[:start+n]
	return last, true
}

// parseFeatureTokens accepts any spacing and index order, and reports errors.
func (p *libsvmParser) parseFeatureTokens(tokens [][]byte) error {
	type feature struct {
		index int32
		value float64
	}
	features := make([]feature, 0, len(tokens))
	for _, token := range tokens {
		name, number, hasColon := bytes.Cut(token, []byte{':'})
		if string(name) == "qid" {
			continue
		}
		index, numeric := cell.ParseFloat(name, '.') // R writes 100000 as 1e+05
		value, finite := cell.ParseFloat(number, '.')
		switch {
		case hasColon && index > maxFeatureIndex:
			return fmt.Errorf("the index of %s is above the limit of %d: renumber the features, or hash them into fewer", quoteCell(token), maxFeatureIndex)
		case !hasColon || !numeric || index < 0 || index != math.Trunc(index):
			return fmt.Errorf("%s is not INDEX:VALUE with a whole index from 0: correct it, or remove it", quoteCell(token))
		case !finite:
			return fmt.Errorf("the value of %s is not a finite number: correct it, or remove it to mean 0", quoteCell(token))
		}
		features = append(features, feature{int32(index), value})
	}
	slices.SortFunc(features, func(a, b feature) int { return cmp.Compare(a.index, b.index) })
	for i, f := range features {
		if i > 0 && f.index == features[i-1].index {
			return fmt.Errorf("feature %d appears twice: keep one", f.index)
		}
		p.block.Indices, p.block.Entries = append(p.block.Indices, f.index), append(p.block.Entries, f.value)
	}
	return nil
}

func (p *libsvmParser) appendLabel(field int, label []byte) (err error) {
	missing := &p.file.settings.missing
	v, ok := cell.ParseFloat(label, '.')
	switch {
	case p.fields[field].Kind == Text:
		v, err = p.labels.encodeCell(label)
		p.block.Levels[field] = p.labels.levels
	case !ok && missing.hasValue(label) || ok && slices.Contains(missing.numbers, v):
		v = math.NaN()
	case !ok:
		err = fmt.Errorf("the label %s is not a number: a LIBSVM line is one number and then INDEX:VALUE pairs", quoteCell(label))
	}
	p.block.Values = append(p.block.Values, v)
	return err
}
