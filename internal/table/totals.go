package table

import (
	"bytes"
	"context"
	"math"
	"slices"
	"sync"

	"github.com/descent/descent/internal/table/cell"
)

// A label or a size only makes a row a candidate. It is skipped if a pass over the
// whole file shows that its numbers are the sums of other rows.

const (
	labelColumns    = 3 // the first so many may hold the label of a total
	maxLabelBytes   = 100
	sumTolerance    = 1e-3 // relative; a sheet displays rounded numbers
	maxChanceTerms  = 8    // may add up by chance, as in the rows 1,2 2,4 3,6 4,8 10,20
	maxNestedGroups = 64   // that a subtotal may span, unless it spans all
)

var (
	totalLabels     = []string{"total", "totals", "grand total", "sum", "summe", "gesamt", "totale", "totaal", "total général", "итого", "合計", "合计", "总计"}
	statisticLabels = []string{"average", "avg", "mean", "median", "min", "minimum", "max", "maximum", "count", "std", "stdev", "std dev", "sd"}
)

func containsLabel(labels []string, label []byte) bool {
	return len(label) <= 16 && len(label) > 0 && label[0] > '9' && slices.ContainsFunc(labels, func(l string) bool {
		return bytes.EqualFold(bytes.TrimRight(label, ": "), []byte(l))
	})
}

// subtotalLabel returns the record's cell that begins or ends with "total", or nil.
func (g *grid) subtotalLabel(s span) []byte {
	const word = "total"
	isWord := func(b []byte) bool {
		return b[0]|0x20 == 't' && b[4]|0x20 == 'l' && bytes.EqualFold(b[:len(word)], []byte(word))
	}
	bounds := g.index.Bounds[s.first : min(s.end, s.first+labelColumns)+1]
	for i := 1; i < len(bounds); i++ {
		start, end := bounds[i-1], bounds[i]-1
		if end-start < uint32(len(word)) || g.text[start+2] < 'A' && g.text[end-3] < 'A' {
			continue // as every number does
		}
		for start < end && g.text[start] <= '"' {
			start++
		}
		for start < end && (g.text[end-1] <= '"' || g.text[end-1] == ':') {
			end--
		}
		label := g.text[start:end]
		if n := len(label); n >= len(word) && n <= maxLabelBytes && (isWord(label[n-len(word):]) || isWord(label) && label[len(word)] == ' ') {
			return label
		}
	}
	return nil
}

func (g *grid) hasTotalLabel(s span) bool {
	label, _, _ := g.firstValue(s)
	return containsLabel(totalLabels, label) || g.subtotalLabel(s) != nil
}

// isSubtotal reports whether every record with the label of s sums a group of rows above it.
func (g *grid) isSubtotal(s span) bool {
	label := g.subtotalLabel(s)
	return label != nil && g.findTotals().labels[string(label)]
}

// mayBeLeadingTotal reports whether s, the first record, has a total's label or none.
func (g *grid) mayBeLeadingTotal(s span) bool {
	return len(g.value(s, 0)) == 0 || g.hasTotalLabel(s)
}

// exceedsOthers reports whether most numbers of s are over factor times those of the other records, and of an early row.
func (g *grid) exceedsOthers(s span, others []span, factor float64) bool {
	larger, numbers := 0, 0
	for c := range g.requiredCells {
		v, isNumber := parseBothMarks(g.value(s, c))
		if !isNumber || v[0] == 0 {
			continue
		}
		numbers++
		bound := max(math.Abs(v[0]), math.Abs(v[1])) / factor
		if (g.holdsWholeTable || g.magnitudes[c] < bound) && !slices.ContainsFunc(others, func(other span) bool {
			w, _ := parseBothMarks(g.value(other, c))
			return magnitude(w) >= bound
		}) {
			larger++
		}
	}
	return 2*larger > numbers
}

// provenTotals identifies the rows of a file that sum others.
type provenTotals struct {
	labels      map[string]bool // of subtotals
	footerLines map[string]bool // totals, and statistics beside them
	leading     bool            // the first row
}

// A totalsCache holds the result of the pass, which any worker may start.
type totalsCache struct {
	mu     sync.Mutex
	totals *provenTotals
}

// findTotals returns none if the file cannot be read again, or after an error, which the scan reports.
func (d *delimited) findTotals(ctx context.Context) *provenTotals {
	d.totals.mu.Lock()
	defer d.totals.mu.Unlock()
	if d.totals.totals == nil && (d.file.fitsInHead || !d.input.isSinglePass()) {
		d.totals.totals = d.verifyTotals(ctx)
	}
	if d.totals.totals == nil {
		return &provenTotals{}
	}
	return d.totals.totals
}

// verifyTotals repeats its pass if a row that it left out of the sums proves to be data.
func (d *delimited) verifyTotals(ctx context.Context) *provenTotals {
	const maxPasses = 4
	dataLabels, firstIsData := map[string]bool{}, false
	for range maxPasses {
		v := &totalsVerifier{dataLabels: dataLabels, firstIsData: firstIsData, sums: make(columnSums, d.width)}
		v.labels, v.footerLines, v.groupStarts = map[string]bool{}, map[string]bool{}, []columnSums{slices.Clone(v.sums)}
		if err := d.visitChunks(ctx, v.addChunk); err != nil {
			return nil
		}
		v.leading = v.firstRow != nil && v.sums.provesGrandTotal(v.firstRow, v.firstIsLabelled)
		if v.firstRow != nil && !v.leading {
			firstIsData = true
		} else if !v.refuted {
			return &v.provenTotals
		}
	}
	return &provenTotals{}
}

// A totalsVerifier is one pass that adds up a file.
type totalsVerifier struct {
	provenTotals
	dataLabels  map[string]bool // some row with the label is no sum
	refuted     bool            // and another was left out of the sums
	firstIsData bool

	sums            columnSums   // of the data rows so far
	groupStarts     []columnSums // sums at the start, and at each subtotal
	started         bool
	firstRow        [][]byte // if it may be a total
	firstIsLabelled bool
}

func (v *totalsVerifier) addChunk(g *grid, k *chunk) error {
	g.indexText(k.text)
	g.findSpans()
	tail := len(g.spans)
	if k.last {
		tail = g.findTail()
	}
	for _, s := range g.spans[:tail] {
		v.addRecord(g, s)
	}
	v.addTail(g, g.spans[tail:])
	return nil
}

func (v *totalsVerifier) addRecord(g *grid, s span) {
	if line := g.line(s); g.isBlank(line) || g.repeatsHeader(line) || g.isComment(s) {
		return
	}
	isFirst := !v.started
	v.started = true
	if isFirst && !v.firstIsData && g.mayBeLeadingTotal(s) {
		for _, value := range g.values(s) {
			v.firstRow = append(v.firstRow, bytes.Clone(value))
		}
		v.firstIsLabelled = g.hasTotalLabel(s)
		return
	}
	if label := g.subtotalLabel(s); label != nil && !v.dataLabels[string(label)] {
		if v.closeGroup(g.values(s)) {
			v.labels[string(label)] = true
			return
		}
		v.dataLabels[string(label)] = true
		v.refuted = v.refuted || v.labels[string(label)]
	}
	for c := range v.sums {
		v.sums[c].add(g.value(s, c))
	}
}

// closeGroup reports whether row sums the rows since an earlier subtotal or the start, and starts a new group if so.
func (v *totalsVerifier) closeGroup(row [][]byte) bool {
	for i, start := range slices.Backward(v.groupStarts) {
		if v.sums.since(start).match(row).provesLabelled() {
			v.groupStarts = append(v.groupStarts[:i+1], slices.Clone(v.sums))
			if len(v.groupStarts) > maxNestedGroups {
				v.groupStarts = slices.Delete(v.groupStarts, 1, 2)
			}
			return true
		}
	}
	return false
}

// addTail finds the grand total among the last records. Rows such as "Average"
// are no data if they follow it, or if it leaves them out.
func (v *totalsVerifier) addTail(g *grid, tail []span) {
	var statistics []span
	var withoutStatistics columnSums
	found := false
	for _, s := range tail {
		label, _, _ := g.firstValue(s)
		row, labelled, isStatistic := g.values(s), g.hasTotalLabel(s), containsLabel(statisticLabels, label)
		switch {
		case found && isStatistic, v.sums.provesGrandTotal(row, labelled):
		case withoutStatistics != nil && withoutStatistics.provesGrandTotal(row, labelled):
			v.sums = withoutStatistics
			for _, statistic := range statistics {
				v.footerLines[string(g.line(statistic))] = true
			}
		default:
			if isStatistic && statistics == nil {
				withoutStatistics = slices.Clone(v.sums)
			}
			if isStatistic {
				statistics = append(statistics, s)
			}
			v.addRecord(g, s)
			continue
		}
		found = true
		v.footerLines[string(g.line(s))] = true
	}
}

// A columnSum adds up the cells of a column, whose decimal mark may be unknown.
type columnSum struct {
	sums    [2]float64 // with a decimal point, and with a comma
	largest float64    // magnitude, in the whole file
	numbers int
	terms   int // numbers other than 0
	filled  int
}

// parseBothMarks returns a number's value with a decimal point and with a comma, or twice the one that it has.
func parseBothMarks(b []byte) (v [2]float64, ok bool) {
	if plain, ok := cell.ParseFloat(b, '.'); ok && (len(b) < 4 || b[len(b)-4] != '.') {
		return [2]float64{plain, plain}, true
	}
	if a, isAmount := cell.ParseAmount(b); isAmount {
		if power := cell.MagnitudePower(a.Unit); power > 0 {
			a.Power = power
		}
		v[0], v[1], ok = a.Values()
	} else if seconds, _, isDuration := cell.ParseDuration(b); isDuration {
		return [2]float64{seconds, seconds}, true
	}
	return v, ok
}

func magnitude(v [2]float64) float64 { return min(math.Abs(v[0]), math.Abs(v[1])) }

func (t *columnSum) add(b []byte) {
	t.filled += min(1, len(b))
	v, isNumber := parseBothMarks(b)
	if !isNumber {
		return
	}
	t.sums = [2]float64{t.sums[0] + v[0], t.sums[1] + v[1]}
	t.largest = max(t.largest, magnitude(v))
	t.numbers++
	if v[0] != 0 {
		t.terms++
	}
}

// equals reports whether v is the sum divided by divisor.
func (t *columnSum) equals(v [2]float64, divisor int) bool {
	isClose := func(i int) bool {
		return math.Abs(v[i]-t.sums[i]/float64(divisor)) <= sumTolerance*max(math.Abs(v[i]), t.largest)
	}
	return isClose(0) || isClose(1)
}

type columnSums []columnSum

// since returns the sums of the rows that were added after start.
func (s columnSums) since(start columnSums) columnSums {
	group := make(columnSums, len(s))
	for c, t := range s {
		group[c] = columnSum{
			sums:    [2]float64{t.sums[0] - start[c].sums[0], t.sums[1] - start[c].sums[1]},
			numbers: t.numbers - start[c].numbers, terms: t.terms - start[c].terms,
		}
	}
	return group
}

// A sumMatch counts the numbers of a row by how they relate to their columns. A mean counts neither way.
type sumMatch struct {
	sums, others int
	// Of those sums that neither a single row nor a geometric series explains:
	strongSums, terms int
}

func (s columnSums) match(row [][]byte) (m sumMatch) {
	for c, text := range row {
		t := &s[c]
		v, isNumber := parseBothMarks(text)
		switch {
		case !isNumber || t.numbers == 0:
		case !t.equals(v, 1) && !t.equals(v, t.numbers):
			m.others++
		case t.equals(v, 1) && t.terms > 0:
			m.sums++
			doubles := t.terms > 5 && math.Abs(magnitude(v)-2*t.largest) < 0.01*t.largest // each of 1, 2, 4, 8 … nearly sums the rest
			if t.terms > 1 && !doubles && (magnitude(v) > t.largest || v[0] != math.Trunc(v[0])) {
				m.strongSums++
				m.terms += t.terms
			}
		}
	}
	return m
}

// provesLabelled allows as many other numbers as sums in a long table, since a total row also holds ratios.
func (m sumMatch) provesLabelled() bool {
	return m.sums > m.others || m.strongSums == m.others && m.terms > maxChanceTerms
}

// provesGrandTotal reports whether row holds these sums. Without a label, there must be too many terms for chance.
func (s columnSums) provesGrandTotal(row [][]byte, labelled bool) bool {
	m := s.match(row)
	if labelled {
		return m.provesLabelled()
	}
	blankLabel := len(row[0]) == 0 && s[0].filled > 1
	return m.strongSums > m.others && (m.terms > maxChanceTerms || blankLabel && m.others == 0 && m.terms > 2)
}
