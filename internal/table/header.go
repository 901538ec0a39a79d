package table

import (
	"bytes"
	"slices"
	"strconv"
	"strings"

	"github.com/descent/descent/internal/schema"
	"github.com/descent/descent/internal/table/cell"
)

// A headerDetector separates a table's header from the titles above and the rows below.
type headerDetector struct {
	records  []record
	width    int
	typed    []bool // by column: its later cells are mostly numbers or dates
	temporal []bool // and most of those are dates or times
	expected expectedColumns
	missing  *missingSet

	keepRecords bool
}

func newHeaderDetector(records []record, expected expectedColumns, missing *missingSet) *headerDetector {
	const maxTypedRecords = 20 // the last of the sample, which are past any header
	h := &headerDetector{records: records, expected: expected, missing: missing}
	h.width, _, _ = findCommonWidth(records)
	h.width = max(h.width, 1)
	counts := make([]struct{ numbers, times, words int }, h.width)
	for _, r := range records[max(len(records)/3, len(records)-maxTypedRecords, min(1, len(records)-1)):] {
		for i, c := range r.cells[:min(len(r.cells), h.width)] {
			switch {
			case cell.IsNumber(c):
				counts[i].numbers++
			case cell.IsTime(c):
				counts[i].times++
			case !missing.hasValue(c) && !r.isComment() && !isRule(r.raw):
				counts[i].words++
			}
		}
	}
	for _, n := range counts {
		h.typed = append(h.typed, n.numbers+n.times >= max(1, n.words))
		h.temporal = append(h.temporal, n.times >= max(1, n.numbers))
	}
	return h
}

// countTypedCells returns how many values and words r has in typed columns.
func (h *headerDetector) countTypedCells(r record) (values, words int) {
	for i, c := range r.cells[:min(len(r.cells), h.width)] {
		switch {
		case !h.typed[i] || h.missing.hasValue(c):
		case cell.IsNumber(c) || h.temporal[i] && cell.IsTime(c) || cell.IsInfinite(c):
			values++
		default:
			words++
		}
	}
	return values, words
}

// isTitle reports whether r is too sparse to be the header or a row.
func (h *headerDetector) isTitle(r record) bool {
	if r.isComment() {
		return len(r.cells) != h.width || h.width == 1
	}
	if isRule(r.raw) {
		return true
	}
	if cell.IsTyped(r.cells[0]) || h.width == 1 {
		return false
	}
	if len(r.cells) < h.width {
		return len(r.cells) == 1 && !h.hasRowNames(r) || 2*len(r.cells) < h.width
	}
	return r.countFilled() == 1 && len(r.cells[0]) > 0 && len(r.cells) == h.width && (h.typed[0] || h.width > 2)
}

// findHeader returns the index of the header among the records, or -1, and that of the first row.
func (h *headerDetector) findHeader(mode headerMode) (header, first int) {
	top := slices.IndexFunc(h.records, func(r record) bool { return !h.isTitle(r) })
	top = max(top, 0)
	if mode == headerAbsent {
		return -1, h.findFirstRow(top)
	}
	data := h.findFirstData(top)
	header = h.findByNames(data)
	if header < 0 {
		header = h.findFullest(top, data)
	}
	if header < 0 && (mode == headerPresent || h.looksLikeNames(top)) {
		header = top
	}
	if header < 0 {
		return h.findHeader(headerAbsent)
	}
	return header, h.skipSubheaders(header + 1)
}

// findFirstRow returns the first record of a table without a header, given the first that is no title.
func (h *headerDetector) findFirstRow(top int) int {
	for top < len(h.records)-1 && h.records[top].isComment() && (h.typed[0] || len(h.records[top].cells) != h.width) {
		top++
	}
	for h.keepRecords && top > 0 && len(h.records[top-1].cells) == h.width && !h.records[top-1].isComment() {
		top--
	}
	return top
}

// skipSubheaders returns the first record from start on that does not describe the columns.
// Those that do have no value in a typed column, but units, or words that no row has there.
func (h *headerDetector) skipSubheaders(start int) int {
	const maxSubheaders = 20
	if start < len(h.records) && isRule(h.records[start].raw) {
		start++
	}
	if h.keepRecords {
		return start
	}
	end := start
	for end < min(len(h.records)-1, start+maxSubheaders) {
		if values, _ := h.countTypedCells(h.records[end]); values > 0 {
			break
		}
		end++
	}
	first, words := start, 0
	for i := start; i < end; i++ {
		r := h.records[i]
		_, n := h.countTypedCells(r)
		switch {
		case i == first && h.isUnitsRow(r), bytes.HasPrefix(r.cells[0], []byte(`{"ImportId"`)): // ends the header of a Qualtrics export
			first = i + 1
		case n > 0 && h.mayBeRow(r, h.records[end:]):
			return first
		case n > 0:
			words += n
			if words > 1 {
				first = i + 1
			}
		}
	}
	return first
}

// mayBeRow reports whether the words in r's typed columns may stand for missing values:
// one recurs among rows, or a labelled record has just one word, however often.
func (h *headerDetector) mayBeRow(r record, rows []record) bool {
	words, labelled := map[string]bool{}, false
	for i, c := range r.cells[:min(len(r.cells), h.width)] {
		switch {
		case h.missing.hasValue(c):
		case !h.typed[i]:
			labelled = true
		case recursInColumn(r, i, rows) || cell.IsCensored(c) || isMeasure(c):
			return true
		default:
			words[string(c)] = true
		}
	}
	return labelled && len(words) < 2
}

// isMeasure reports whether c is a number with a word for its unit.
func isMeasure(c []byte) bool {
	_, isAmount := cell.ParseAmount(c)
	return isAmount && !cell.IsTyped(c)
}

// recursInColumn reports whether a record other than a copy of r has r's cell in the given column.
func recursInColumn(r record, column int, others []record) bool {
	return slices.ContainsFunc(others, func(o record) bool {
		return column < len(o.cells) && bytes.Equal(o.cells[column], r.cells[column]) && !bytes.Equal(o.raw, r.raw)
	})
}

// findFirstData returns the first record from top on that has values where later
// rows do, or top in a table of text alone.
func (h *headerDetector) findFirstData(top int) int {
	for i, r := range h.records[top:] {
		values, words := h.countTypedCells(r)
		wide := len(r.cells) >= h.width && (2*r.countFilled() > h.width || h.width <= 2 || words == 0 && i > 0 && !h.isTitle(h.records[top+i-1]))
		if values > 0 && values >= words && (wide || cell.IsTyped(r.cells[0]) || len(r.cells[0]) == 0) && !r.isComment() {
			return top + i
		}
	}
	return top
}

// findByNames returns the record down to data that has the most expected names, or -1.
func (h *headerDetector) findByNames(data int) int {
	best, bestCount := -1, 0
	if !slices.Contains(h.typed, true) {
		data = min(data+3, len(h.records)-1)
	}
	for i, r := range h.records[:data+1] {
		n := h.expected.countNames(r)
		better := n > bestCount || n > 0 && n == bestCount && r.countFilled() > h.records[best].countFilled()
		if better && (2*r.countFilled() >= h.width || !h.isTitle(r) && i+1 >= data) {
			best, bestCount = i, n
		}
	}
	return best
}

// findFullest returns the likeliest header among the records from top up to data, or -1.
func (h *headerDetector) findFullest(top, data int) int {
	best, bestCount := -1, 0
	for i := top; i < data; i++ {
		r := h.records[i]
		_, words := h.countTypedCells(r)
		if words == 0 && len(r.cells) == h.width || r.isComment() && (i+1 < data || len(r.cells) != h.width) || isRule(r.raw) {
			continue
		}
		n := r.countFilled()
		if len(r.cells[0]) == 0 && n == len(r.cells)-1 {
			n++ // a saved index has no name
		}
		afterBlank := i > 0 && r.line > h.records[i-1].line+h.records[i-1].lineCount
		if n > bestCount || n == bestCount && afterBlank {
			best, bestCount = i, n
		}
	}
	return best
}

// looksLikeNames classifies a first record whose cells have the kinds of the rows.
func (h *headerDetector) looksLikeNames(top int) bool {
	r, rest := h.records[top], h.records[top+1:]
	if slices.Contains(h.typed, true) {
		return len(rest) > 0 && h.hasNumericNames(r, rest[0])
	}
	if h.expected.isPositional(h.width) {
		return false
	}
	recurring := 0
	for i := range r.cells {
		if recursInColumn(r, i, rest) {
			recurring++
		}
	}
	return 2*recurring <= len(r.cells)
}

// hasNumericNames recognises headers such as "0,1,2", "country,2019,2020" and "id,400,410,420".
func (h *headerDetector) hasNumericNames(r, next record) bool {
	numbers := h.parseNumbers(r)
	if _, words := h.countTypedCells(r); words > 0 {
		return slices.IsSorted(numbers) && !slices.ContainsFunc(r.cells, isMeasure)
	}
	if len(numbers) < 2 || !isEvenlySpaced(numbers) || isEvenlySpaced(h.parseNumbers(next)) && len(numbers) > 2 || bytes.ContainsRune(r.raw, '.') {
		return false
	}
	step := numbers[1] - numbers[0]
	years := numbers[0] >= 1900 && numbers[0] <= 2100 && step == 1
	fractions := bytes.ContainsRune(next.raw, '.')
	return years && (len(numbers) > 2 || fractions) || len(numbers) >= 6 || numbers[0] == 0 && step == 1 && fractions && len(numbers) > 2
}

func (h *headerDetector) parseNumbers(r record) []float64 {
	var numbers []float64
	for i, c := range r.cells[:min(len(r.cells), h.width)] {
		if v, ok := cell.ParseFloat(c, '.'); ok && (h.typed[i] || len(numbers) > 0) {
			numbers = append(numbers, v)
		}
	}
	return numbers
}

func isEvenlySpaced(v []float64) bool {
	for i := 1; i < len(v); i++ {
		if v[i] <= v[i-1] || v[i]-v[i-1] != v[1]-v[0] {
			return false
		}
	}
	return true
}

// hasRowNames reports whether header is one cell short because the rows begin
// with names, as R writes them.
func (h *headerDetector) hasRowNames(header record) bool {
	if len(header.cells) != h.width-1 {
		return false
	}
	seen, last := map[string]bool{}, 0
	counts, quoted, ends := true, true, false
	for _, r := range h.records {
		if r.line <= header.line || len(r.cells) != h.width {
			continue
		}
		name := string(r.cells[0])
		if seen[name] {
			return false
		}
		n, err := strconv.Atoi(name)
		seen[name], counts, last = true, counts && err == nil && n == last+1, n
		quoted = quoted && r.raw[0] == '"'
		ends = ends || len(r.cells[h.width-1]) > 0
	}
	return ends && (quoted || len(seen) > 2 && h.width > 2 && (counts || !h.typed[0]))
}

const unitNames = " mm cm m km in ft mi mg g kg t lb lbs oz ml l s ms sec min h hr hrs hours days months years yr " +
	"c f k v mv a ma w kw kwh j n pa hpa kpa bar psi hz rpm mph ppm ppb db deg count pcs unit units "

// isUnitsRow reports whether r gives the units of the columns above it.
func (h *headerDetector) isUnitsRow(r record) bool {
	units, labels := 0, false
	for i, c := range r.cells[:min(len(r.cells), h.width)] {
		switch {
		case !h.typed[i]:
			labels = labels || !cell.IsMissing(c)
		case h.missing.hasValue(c):
		case c[0] >= '0' && c[0] <= '9' && !bytes.HasPrefix(c, []byte("1/")) || cell.IsTyped(c):
			return false
		case bytes.ContainsAny(c, "([/%°µ²³") || cell.IsCurrency(c) || strings.Contains(unitNames, " "+schema.Fold(string(c))+" "):
			units++
		default:
			return false
		}
	}
	return units > 1 || units == 1 && !labels
}
