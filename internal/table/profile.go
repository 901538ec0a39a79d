package table

import (
	"bytes"
	"cmp"
	"hash/maphash"
	"math"
	"math/bits"
	"slices"

	"github.com/descent/descent/internal/table/cell"
)

const (
	maxLabelValues        = 12   // distinct numbers that might be labels
	maxPlaceholderWords   = 3    // distinct words that might mean missing
	maxNumericColumnWords = 1000 // distinct words that make a column text, whatever else it holds
	maxExamples           = 5    // cells that an error lists
	minCodeDigits         = 3    // of a zero-padded code; months and hours are padded to 2
)

var hashSeed = maphash.MakeSeed()

// A smallSet counts distinct hashes, up to one more than maxLabelValues.
type smallSet []uint64

func (s *smallSet) add(hash uint64) {
	if len(*s) <= maxLabelValues && !slices.Contains(*s, hash) {
		*s = append(*s, hash)
	}
}

// votes counts the cells that admit only one of two interpretations: point or
// comma, day first or month first.
type votes struct{ first, second, ambiguous int }

func (v *votes) add(firstValid, secondValid, valuesDiffer bool, count int) {
	switch {
	case firstValid && !secondValid:
		v.first += count
	case secondValid && !firstValid:
		v.second += count
	case firstValid && valuesDiffer:
		v.ambiguous += count
	}
}

func (v votes) total() int { return v.first + v.second }

// A valueRange is the least and greatest of some positive integers, or zero if there are none.
type valueRange struct{ low, high int }

func (r *valueRange) add(v int) { r.low, r.high = min(cmp.Or(r.low, v), v), max(r.high, v) }

// A columnProfile summarises a column's cells. No field that inference reads depends on their order.
type columnProfile struct {
	values   int // cells that are not missing; the counts below are among them
	numbers  int // bare, or with a currency or a percent sign
	measures int // numbers followed by a word, such as 12 kg or 2.3K
	dates    int
	clocks   int
	// durations excludes times of day, and measures such as 45m, which are timeMeasures.
	durations, timeMeasures int
	twoFieldTimes           int // such as 37:30
	percents, dottedDates   int
	suffixed                int // measures such as 2.3K
	wordCells               int // cells of no type, apart from censored ones
	codeCells               int // those such as C536384
	censored                int // bounds such as <0.5

	hasComma, hasFraction bool
	hasNonDigit           bool       // some number is more than a run of digits
	digitCounts           valueRange // of the others
	paddedDigits          int        // the longest with a leading zero
	powers                valueRange // of ten, from suffixes
	scaledCurrency        bool       // such as $1.2M
	currency, unit        string
	marks, orders         votes
	years                 yearProfile

	distinct, units smallSet        // of typed cells, and of measures
	words           map[uint64]bool // by hash: whether the word is a code
	examples        []string        // of cells of no type
}

// addText adds a trimmed cell.
func (p *columnProfile) addText(b []byte, missing *missingSet) { p.addRepeated(b, 1, missing) }

// addRepeated adds count copies of a trimmed cell.
func (p *columnProfile) addRepeated(b []byte, count int, missing *missingSet) {
	if count == 0 || p.provesText() {
		return
	}
	if _, ok := cell.ParseFloat(b, '.'); ok {
		if missing.words == nil || !missing.hasText(b) {
			p.addPlainNumber(b, count)
		}
		return
	}
	hash := maphash.Bytes(hashSeed, b)
	_, isWord := p.words[hash]
	if !isWord && (missing.hasValue(b) || missing.hasText(b)) {
		return
	}
	isTyped := !isWord && (p.addAmount(b, count) || p.addTime(b, count))
	if isTyped {
		p.distinct.add(hash)
	} else {
		p.addWord(b, hash, count)
	}
	p.values += count
}

// addTyped adds a cell whose kind a typed source declares.
func (p *columnProfile) addTyped(kind Kind, v float64) {
	p.values++
	p.distinct.add(math.Float64bits(v))
	switch kind {
	case Time:
		p.dates++
	case Clock:
		p.clocks++
	default:
		p.numbers++
		p.hasFraction = p.hasFraction || v != math.Trunc(v)
		if v < 0 || v != math.Trunc(v) {
			p.hasNonDigit = true
		} else {
			p.digitCounts.add(1 + int(math.Log10(max(v, 1))))
		}
	}
}

func (p *columnProfile) addPlainNumber(b []byte, count int) {
	p.values += count
	p.numbers += count
	if len(p.distinct) <= maxLabelValues {
		p.distinct.add(maphash.Bytes(hashSeed, b))
	}
	if cell.IsDigits(b) {
		p.digitCounts.add(len(b))
		if b[0] == '0' && len(b) > 1 {
			p.paddedDigits = max(p.paddedDigits, len(b))
		}
		return
	}
	p.hasNonDigit = true
	if whole, fraction, found := bytes.Cut(b, []byte{'.'}); found {
		if b[0] == '-' || b[0] == '+' {
			whole = whole[1:]
		}
		mayBeGrouped := len(fraction) == 3 && len(whole) >= 1 && len(whole) <= 3 && whole[0] != '0' && cell.IsDigits(fraction)
		p.marks.add(true, mayBeGrouped, true, count)
		p.hasFraction = true
	}
}

func (p *columnProfile) addAmount(b []byte, count int) bool {
	if cell.IsInfinite(b) {
		p.numbers += count
		return true
	}
	a, ok := cell.ParseAmount(b)
	if !ok {
		return false
	}
	point, pointOK := a.Value('.')
	comma, commaOK := a.Value(',')
	if !pointOK && !commaOK {
		return false
	}
	p.marks.add(pointOK, commaOK, point != comma, count)
	p.hasComma = p.hasComma || bytes.IndexByte(b, ',') >= 0
	p.hasFraction = p.hasFraction || bytes.ContainsAny(b, ".,")
	switch {
	case a.IsPercent():
		p.percents += count
	case cell.IsCurrency(a.Unit):
		p.currency = cmp.Or(p.currency, string(a.Unit))
		p.scaledCurrency = p.scaledCurrency || a.Power > 0
	case len(a.Unit) > 0:
		p.addMeasure(b, a.Unit, count)
		return true
	}
	p.numbers += count
	p.hasNonDigit = true
	return true
}

func (p *columnProfile) addMeasure(b, unit []byte, count int) {
	p.measures += count
	if p.unit == "" {
		p.unit = string(unit)
	}
	p.units.add(maphash.Bytes(hashSeed, unit))
	if power := cell.MagnitudePower(unit); power > 0 {
		p.suffixed += count
		p.powers.add(power)
	} else if _, _, ok := cell.ParseDuration(b); ok {
		p.timeMeasures += count
	}
}

func (p *columnProfile) addTime(b []byte, count int) bool {
	_, isClock := cell.ParseClock(b)
	_, twoFields, isDuration := cell.ParseDuration(b)
	if twoFields {
		p.twoFieldTimes += count
	}
	if isClock {
		p.clocks += count
	} else if isDuration {
		p.durations += count
	}
	return p.addDate(b, count) || isClock || isDuration
}

func (p *columnProfile) addDate(b []byte, count int) bool {
	var d cell.Date
	if !d.Parse(b) {
		return false
	}
	dayFirst, dayOK := d.Seconds(cell.DayFirst, cell.POSIXFirstYear)
	monthFirst, monthOK := d.Seconds(cell.MonthFirst, cell.POSIXFirstYear)
	if _, yearOK := d.Seconds(cell.YearFirst, cell.POSIXFirstYear); !dayOK && !monthOK && !yearOK {
		return false
	}
	p.dates += count
	if d.Dotted && !d.HasOrder() {
		p.dottedDates += count
	}
	p.orders.add(dayOK, monthOK, dayFirst != monthFirst, count)
	p.years.add(&d)
	return true
}

func (p *columnProfile) addWord(b []byte, hash uint64, count int) {
	isCode, known := p.words[hash]
	if !known && len(p.examples) < maxExamples && !slices.Contains(p.examples, string(b)) {
		p.examples = append(p.examples, string(b))
	}
	if !known && cell.IsCensored(b) {
		p.censored += count
		return
	}
	if !known {
		if p.words == nil {
			p.words = map[uint64]bool{}
		}
		isCode = cell.IsCode(b)
		p.words[hash] = isCode
	}
	p.wordCells += count
	if isCode {
		p.codeCells += count
	}
}

// provesText reports whether no further cells could make the column anything but Text.
func (p *columnProfile) provesText() bool { return len(p.words) > maxNumericColumnWords }

// hasTypedCells reports whether any cell is a number, a date or a time.
func (p *columnProfile) hasTypedCells() bool { return len(p.distinct) > 0 }

func (p *columnProfile) hasManyValues() bool { return len(p.distinct) > maxLabelValues }

// isSaturated reports whether more plain numbers with a decimal point would only add to the counts.
func (p *columnProfile) isSaturated() bool {
	return p.numbers == p.values && p.hasManyValues() && p.marks.first > 0 && p.marks.second == 0
}

// addSaturated counts further plain numbers of a saturated column. NaN is a blank cell.
func (p *columnProfile) addSaturated(values []float64) {
	for _, v := range values {
		if !math.IsNaN(v) {
			p.values++
			p.numbers++
			if v != math.Trunc(v) {
				p.marks.first++
			}
		}
	}
}

// A yearProfile holds the years of a column's dates.
type yearProfile struct {
	full valueRange // of four-digit years
	// Bit sets of two-digit years, for dates that end with the year and that begin with it.
	trailing, leading [2]uint64
}

func (y *yearProfile) add(d *cell.Date) {
	trailing, leading := d.Year(cell.DayFirst), d.Year(cell.YearFirst)
	if !d.HasShortYear {
		y.full.add(trailing)
		return
	}
	y.trailing[trailing/64] |= 1 << (trailing % 64)
	y.leading[leading/64] |= 1 << (leading % 64)
}

func (y *yearProfile) hasShortYears() bool { return y.trailing != [2]uint64{} }

// suggestsYearFirst reports whether dates such as 24-01-31 all exist with the year
// first, and then have far fewer years than with the year last.
func (y *yearProfile) suggestsYearFirst() bool {
	const days = 1<<32 - 2 // 1 to 31
	leadingCount := bits.OnesCount64(y.leading[0]) + bits.OnesCount64(y.leading[1])
	return y.full.high == 0 && y.trailing[0]&^days|y.trailing[1] == 0 && bits.OnesCount64(y.trailing[0]) > 2*leadingCount
}

// firstYear starts the 100 years that are centred on the column's years, or is 0
// if none has two digits. Those span the shortest arc that holds them all, and
// the arc's middle lies between 1950 and 2049.
func (y *yearProfile) firstYear(order cell.Order) int {
	const century, earliestMiddle = 100, 1950
	if !y.hasShortYears() {
		return 0
	}
	if y.full.high > 0 {
		return max(1, (y.full.low+y.full.high)/2-century/2)
	}
	set := y.trailing
	if order == cell.YearFirst {
		set = y.leading
	}
	var years []int
	for year := range century {
		if set[year/64]>>(year%64)&1 == 1 {
			years = append(years, year)
		}
	}
	start, span := years[0], years[len(years)-1]-years[0]
	for i := 1; i < len(years); i++ {
		if wrapped := century - (years[i] - years[i-1]); wrapped < span {
			start, span = years[i], wrapped
		}
	}
	middle := earliestMiddle + (start+span/2+century-earliestMiddle%century)%century
	return middle - (century/2 - 1)
}
