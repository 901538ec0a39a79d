package table

import (
	"bytes"
	"errors"
	"io"
	"math"
	"slices"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/encoding"

	"github.com/descent/descent/internal/table/lex"
)

// A pageReader iterates over the pages of one column, across row groups.
type pageReader struct {
	column        *parquetColumn
	groups        []rowGroup // not yet started
	pages         parquet.Pages
	remainingRows int64 // of this group, in later pages
	page          parquet.Page
	pageCount     int // of this group, read so far
	headers       pageHeaderReader

	rowCount, presentCount int    // in the page; present rows are not null
	definitionLevels       []byte // 1 for each present row; may be nil if all or none are
	dictionary             parquet.Dictionary
	data                   encoding.Values // of the dictionary, if the page has one
	indices                []int32         // into the dictionary
}

func (r *pageReader) close() {
	parquet.Release(r.page)
	if r.pages != nil {
		r.pages.Close()
	}
	r.page, r.pages = nil, nil
}

func (r *pageReader) nextPage() error {
	for r.remainingRows <= 0 {
		r.close()
		if len(r.groups) == 0 {
			return io.EOF
		}
		group := r.groups[0]
		r.pages, r.remainingRows, r.groups = group.ColumnChunks()[r.column.index].Pages(), group.NumRows(), r.groups[1:]
		r.pageCount, r.headers = 0, group.newPageHeaderReader(r.column.index)
	}
	parquet.Release(r.page)
	var err error
	r.page, err = r.pages.ReadPage()
	r.pageCount++
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	isNull := r.column.valueKind == Empty
	if err == nil {
		r.rowCount = int(r.page.NumValues())
	} else {
		r.rowCount, isNull = r.headers.findNullPage(r.pageCount - 1)
	}
	if err != nil && !isNull {
		return err
	}
	r.remainingRows -= int64(r.rowCount)
	if r.remainingRows < 0 {
		return errors.New("a column has more values than its row group has rows")
	}
	if isNull {
		r.presentCount, r.definitionLevels, r.dictionary, r.indices = 0, nil, nil, nil
		return nil
	}
	if err := r.readDefinitionLevels(); err != nil {
		return err
	}
	r.data, r.dictionary, r.indices = r.page.Data(), r.page.Dictionary(), nil
	if countValues(&r.data) < r.presentCount {
		return errors.New("a page has fewer values than its definition levels declare")
	}
	if r.dictionary != nil {
		r.indices = r.data.Int32()[:r.presentCount]
		r.data = r.dictionary.Page().Data()
	}
	return nil
}

// readDefinitionLevels validates what the library does not: in a flat column each level is 0 or 1.
func (r *pageReader) readDefinitionLevels() error {
	levels := r.page.DefinitionLevels()
	presentCount := bytes.Count(levels, []byte{1})
	switch {
	case presentCount == len(levels):
		r.presentCount, r.definitionLevels = r.rowCount, nil
	case presentCount+bytes.Count(levels, []byte{0}) == r.rowCount && len(levels) == r.rowCount:
		r.presentCount, r.definitionLevels = presentCount, levels
	default:
		return errors.New("a definition level exceeds the column's maximum of 1")
	}
	return nil
}

// A columnDecoder converts one field, a stripe at a time.
type columnDecoder struct {
	pageReader
	field *fieldDecoder
	bulk  bool // the field takes the stored numbers as they are

	nextRow, nextValue int // in the page
	// The dictionary's entries are converted once each, or once a block for a Text field.
	entries           []float64
	entriesDictionary parquet.Dictionary
	blockEntries      []int32 // indices of the entries that have a level code in this block

	values       []float64
	stripeLevels [blocksPerStripe][]string
	validRows    int // before err
	err          error
}

// unconverted marks a value that still has to go through the fieldDecoder. No converted value is infinite.
var unconverted = math.Inf(-1)

func newColumnDecoder(p *parquetFile, f Field, groups []rowGroup, fieldCount int) *columnDecoder {
	column, field := &p.stored[f.Column], newFieldDecoder(p.Source, p.parsers, f, fieldCount)
	isNumeric := column.valueKind != Text && column.valueKind != Empty
	needsLabels := column.valueKind != Number && len(field.missing.words) > 0 // to match missing values
	return &columnDecoder{
		column: column, groups: groups, field: field, err: column.err,
		bulk: isNumeric && !needsLabels && field.accepts(column.valueKind, column.unit),
	}
}

// decodeStripe converts rows, up to the first invalid cell.
func (d *columnDecoder) decodeStripe(rows, blockRows int) {
	defer recoverParquetPanic(&d.err)
	d.values, d.validRows = resize(d.values, rows), 0
	if d.field.levels == nil {
		d.decodeUpTo(rows)
		return
	}
	for i := 0; d.validRows < rows && d.err == nil; i++ {
		for _, index := range d.blockEntries {
			d.entries[index] = unconverted
		}
		d.blockEntries = d.blockEntries[:0]
		d.field.beginBlock()
		d.decodeUpTo(min(rows, d.validRows+blockRows))
		d.stripeLevels[i] = append(d.stripeLevels[i][:0], d.field.blockLevels()...)
	}
}

func (d *columnDecoder) decodeUpTo(rows int) {
	for d.validRows < rows && d.err == nil {
		if d.nextRow == d.rowCount {
			if err := d.nextPage(); err != nil {
				d.err = wrapParquetError(err)
				return
			}
			d.nextRow, d.nextValue = 0, 0
		}
		n := min(rows-d.validRows, d.rowCount-d.nextRow)
		d.decodeRows(d.values[d.validRows:][:n])
	}
}

// decodeRows converts the page's next rows, up to the first that is invalid.
func (d *columnDecoder) decodeRows(dst []float64) {
	if d.presentCount == 0 {
		for i := range dst {
			dst[i] = math.NaN()
		}
		d.nextRow, d.validRows = d.nextRow+len(dst), d.validRows+len(dst)
		return
	}
	if d.definitionLevels == nil {
		n, err := d.convertValues(dst)
		d.nextRow, d.nextValue, d.validRows, d.err = d.nextRow+n, d.nextValue+n, d.validRows+n, err
		return
	}
	// Present values are converted into the end of dst, and then scattered forward.
	defined := d.definitionLevels[d.nextRow:][:len(dst)]
	packed := dst[len(dst)-bytes.Count(defined, []byte{1}):]
	n, err := d.convertValues(packed)
	if err != nil {
		defined = defined[:findPresentRow(defined, n)]
	}
	scatterPresent(dst, packed, defined)
	d.nextRow, d.nextValue, d.validRows, d.err = d.nextRow+len(defined), d.nextValue+n, d.validRows+len(defined), err
}

// findPresentRow returns the row of present value n, from 0.
func findPresentRow(defined []byte, n int) (row int) {
	for ; n > 0 || defined[row] != 1; row++ {
		if defined[row] == 1 {
			n--
		}
	}
	return row
}

// scatterPresent puts NaN between the packed values. Nulls are unpredictable, so it does not branch on them.
func scatterPresent(dst, packed []float64, defined []byte) {
	const nan = 0x7ff8000000000001
	next := 0
	for row, present := range defined {
		v := uint64(nan)
		if next < len(packed) {
			v = math.Float64bits(packed[next])
		}
		if present != 1 {
			v = nan
		}
		dst[row], next = math.Float64frombits(v), next+int(present&1)
	}
}

// convertValues converts the next present values, and returns how many were valid.
func (d *columnDecoder) convertValues(dst []float64) (int, error) {
	switch {
	case len(dst) == 0:
		return 0, nil
	case d.dictionary != nil:
		return d.convertIndices(dst)
	case d.field.levels != nil && d.column.isString && d.data.Kind() == encoding.ByteArray:
		text, bounds := d.data.ByteArray()
		run := lex.Run{N: len(dst), Bounds: bounds[d.nextValue:], BoundStep: 1, Values: dst, ValueStep: 1}
		if invalid, err := d.field.levels.encode(text, &run, 0); err != nil {
			return invalid, err
		}
		return len(dst), nil
	}
	if d.convertInBulk(dst, d.nextValue) {
		return len(dst), nil
	}
	for i, v := range dst {
		if v != unconverted {
			continue
		}
		var err error
		dst[i], err = d.convertValue(d.nextValue + i)
		if err != nil {
			return i, err
		}
	}
	return len(dst), nil
}

// convertInBulk converts the stored values from first on, and marks as unconverted
// those that need a fieldDecoder. It reports whether there are none.
func (d *columnDecoder) convertInBulk(dst []float64, first int) (complete bool) {
	if !d.bulk {
		for i := range dst {
			dst[i] = unconverted
		}
		return false
	}
	d.column.readNumbers(dst, &d.data, first)
	if missing := d.field.missing.numbers; len(missing) > 0 && d.column.valueKind == Number {
		isFloat32 := d.data.Kind() == encoding.Float
		for i, v := range dst {
			if slices.ContainsFunc(missing, func(m float64) bool { return m == v || isFloat32 && float32(m) == float32(v) }) {
				dst[i] = math.NaN()
			}
		}
	}
	if math.Abs(sumValues(dst)) <= math.MaxFloat64 {
		return true
	}
	complete = true
	for i, v := range dst {
		if math.Abs(v) > math.MaxFloat64 {
			dst[i], complete = unconverted, false
		}
	}
	return complete
}

// sumValues uses four accumulators, which is faster than testing each value for finiteness.
func sumValues(values []float64) float64 {
	var a, b, c, d float64
	for ; len(values) >= 4; values = values[4:] {
		a, b, c, d = a+values[0], b+values[1], c+values[2], d+values[3]
	}
	for _, v := range values {
		a += v
	}
	return a + b + c + d
}

func (d *columnDecoder) convertIndices(dst []float64) (int, error) {
	if d.entriesDictionary != d.dictionary {
		d.entries, d.entriesDictionary, d.blockEntries = resize(d.entries, d.dictionary.Len()), d.dictionary, d.blockEntries[:0]
		d.convertInBulk(d.entries, 0)
	}
	entries := d.entries
	for i, index := range d.indices[d.nextValue:][:len(dst)] {
		v := entries[index]
		if v < -math.MaxFloat64 { // unconverted
			var err error
			v, err = d.convertValue(int(index))
			if err != nil {
				return i, err
			}
			entries[index] = v
			if d.field.levels != nil {
				d.blockEntries = append(d.blockEntries, index)
			}
		}
		dst[i] = v
	}
	return len(dst), nil
}

func (d *columnDecoder) convertValue(index int) (float64, error) {
	var c typedCell
	d.column.readCell(&c, &d.data, index, d.field.label[:0])
	return d.field.decode(&c)
}
