package table

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/descent/descent/internal/advice"
	"github.com/descent/descent/internal/table/cell"
)

// A cellFormat determines the value of each cell of a column.
type cellFormat struct {
	kind    Kind
	missing *missingSet
	// provisional is set if a sample gave the format. A cell that the sample does not predict is then errStaleSample.
	provisional bool
	trained     bool // the unit is the training file's

	decimal      byte // 0 if neither mark can be assumed
	decimalKnown bool // the file, the model or the user has shown it
	unit         string
	allowsBare   bool // a number may lack the unit
	magnitudes   bool

	order     cell.Order
	firstYear int // 0 if no two-digit year is expected
	utc       bool
	// mayBeYearFirst is set if 24-01-31 could be in 2024 as well as in 2031.
	mayBeYearFirst bool
}

// A cellParser converts the text of a column's cells to any kind but Text.
type cellParser struct {
	cellFormat
	profile *columnProfile
}

var (
	errStaleSample = errors.New("the sampled rows do not represent the column")
	errLateValue   = errors.New("the column is blank in all the rows sampled, but not here: save the input to a file, so that it can be read twice")
)

// notation returns the parts of the format that apply to the cells of profile.
func (p *cellParser) notation(profile *columnProfile) (n Notation) {
	if p.kind == Time {
		n.FirstYear = p.firstYear
		for name, order := range orderNames {
			if order == p.order {
				n.DateOrder = name
			}
		}
	} else if p.kind == Number || p.kind == Text && profile.numbers+profile.measures == profile.values {
		n.Unit, n.Magnitudes = p.unit, p.magnitudes
		if p.decimal != 0 {
			n.Decimal = string(p.decimal)
		}
	}
	return n
}

// plainDecimal is the decimal mark of the numbers that can be converted in bulk.
func (p *cellParser) plainDecimal() byte {
	return cmp.Or(p.decimal, '\n') // which is in no number
}

// parse converts a trimmed cell.
func (p *cellParser) parse(b []byte) (v float64, err error) {
	if p.kind == Number && p.missing.words == nil && (p.decimalKnown || !bytes.ContainsAny(b, ".,")) && p.hasCommonUnit(b) {
		if v, ok := cell.ParseCommonAmount(b, cmp.Or(p.decimal, '.'), p.unit); ok {
			return v, nil
		}
	}
	if p.missing.hasValue(b) {
		return math.NaN(), nil
	}
	switch {
	case p.kind == Number && p.isDuration():
		v, err = p.parseDuration(b)
	case p.kind == Number:
		v, err = p.parseNumber(b)
		if err == nil && slices.Contains(p.missing.numbers, v) {
			v = math.NaN()
		}
	case p.kind == Time:
		v, err = p.parseDate(b)
	case p.kind == Clock:
		v, err = p.parseClock(b)
	default:
		err = errLateValue
	}
	switch {
	case err == nil:
		return v, nil
	case p.missing.hasText(b):
		return math.NaN(), nil
	case p.provisional:
		return 0, errStaleSample
	}
	return 0, err
}

func (p *cellParser) isDuration() bool { return Notation{Unit: p.unit}.IsDuration() }

// hasCommonUnit reports whether b needs no check that its unit is present.
func (p *cellParser) hasCommonUnit(b []byte) bool {
	return p.unit == "" || p.allowsBare && !p.expectsWordUnit() || !p.isDuration() && bytes.HasSuffix(b, []byte(p.unit))
}

// expectsWordUnit reports whether a sample gave a unit such as kg, which most of the column must have.
func (p *cellParser) expectsWordUnit() bool {
	return p.provisional && p.unit != "" && p.unit == p.profile.unit
}

func (p *cellParser) newKindError(b []byte, expected string) error {
	if !utf8.Valid(b) {
		return newEncodingError(b)
	}
	var others []string
	for _, example := range p.profile.examples {
		if example != string(b) {
			others = append(others, quoteCell([]byte(example)))
		}
	}
	if len(others) > 0 {
		expected += " (the column also has " + strings.Join(others, ", ") + ")"
	}
	return fmt.Errorf("%s is not %s: correct it, or give %v if it means missing, %v if the column holds labels, or %v",
		quoteCell(b), expected, advice.NA.To(truncateCell(b)), advice.Categorical, advice.Ignore)
}

func newEncodingError(b []byte) error {
	return fmt.Errorf("%s is not UTF-8 text: give the file's encoding, such as %v", quoteCell(b), advice.Encoding.To("windows-1252"))
}

// A UnitError reports a number in another unit than its column has. The empty unit is a bare number's.
type UnitError struct {
	Cell           string
	Unit, Expected string
	Trained        bool // Expected is the unit in the training file
}

func (e *UnitError) Error() string {
	describe := func(unit string) string {
		if unit == "" {
			return "no unit"
		}
		return fmt.Sprintf("the unit %q", unit)
	}
	if e.Trained {
		return fmt.Sprintf("%s has %s, but the column had %s in training: convert it", quoteCell([]byte(e.Cell)), describe(e.Unit), describe(e.Expected))
	}
	return fmt.Sprintf("%s has %s, but the rest of its column has %s: write them all one way, or give %v if the column holds labels, or %v",
		quoteCell([]byte(e.Cell)), describe(e.Unit), describe(e.Expected), advice.Categorical, advice.Ignore)
}

func (p *cellParser) newUnitError(b []byte, unit string) error {
	return &UnitError{Cell: string(b), Unit: unit, Expected: p.unit, Trained: p.trained}
}

func (p *cellParser) parseNumber(b []byte) (float64, error) {
	a, ok := cell.ParseAmount(b)
	if !ok && cell.IsInfinite(b) {
		return 0, fmt.Errorf("%s is infinite: correct it, or give %v to treat it as missing", quoteCell(b), advice.NA.To(string(b)))
	}
	if !ok || a.Power > 0 && !p.magnitudes {
		return 0, p.newKindError(b, "a number")
	}
	if power := cell.MagnitudePower(a.Unit); power > 0 && p.magnitudes {
		a.Unit, a.Power = nil, power
	}
	v, err := p.parseAmount(b, a)
	switch {
	case err != nil:
		return 0, err
	case len(a.Unit) == 0 && p.expectsWordUnit():
		return 0, errStaleSample
	case string(a.Unit) != p.unit && (len(a.Unit) > 0 || !p.allowsBare && v != 0):
		return 0, p.newUnitError(b, string(a.Unit))
	}
	return v, nil
}

func (p *cellParser) parseAmount(b []byte, a cell.Amount) (float64, error) {
	if p.decimalKnown {
		if v, ok := a.Value(p.decimal); ok {
			return v, nil
		}
	}
	point, pointOK := a.Value('.')
	comma, commaOK := a.Value(',')
	switch {
	case !pointOK && !commaOK:
		return 0, p.newKindError(b, "a number")
	case p.decimalKnown || p.decimal != 0 && !pointOK:
		return 0, fmt.Errorf("%s does not have the decimal mark %q of the rest of its column: correct it, or give %v", quoteCell(b), p.decimal, advice.Decimal)
	case p.provisional && p.decimal == 0 && pointOK != commaOK:
		return 0, errStaleSample
	case !pointOK:
		return comma, nil
	case !commaOK || point == comma || p.decimal != 0 && bytes.IndexByte(b, ',') < 0:
		return point, nil
	}
	return 0, fmt.Errorf("%s could be %v or %v: give %v for the first, or %v for the second", quoteCell(b), point, comma, advice.Decimal.To("."), advice.Decimal.To(","))
}

func (p *cellParser) parseDuration(b []byte) (float64, error) {
	v, twoFields, ok := cell.ParseDuration(b)
	unit := UnitDuration
	if twoFields {
		unit = UnitHoursMinutes
	}
	number, isNumber := parsePlainNumber(b)
	switch {
	case isNumber && number == 0:
		return 0, nil
	case isNumber:
		return 0, p.newUnitError(b, "")
	case !ok:
		return p.parseClock(b)
	case unit != p.unit:
		return 0, p.newUnitError(b, unit)
	}
	return v, nil
}

func (p *cellParser) parseClock(b []byte) (float64, error) {
	v, ok := cell.ParseClock(b)
	switch {
	case ok:
		return v, nil
	case p.kind == Number:
		return 0, p.newKindError(b, "a duration")
	}
	return 0, p.newKindError(b, "a time of day")
}

func (p *cellParser) parseDate(b []byte) (float64, error) {
	var d cell.Date
	if !d.Parse(b) {
		if _, isSerial := parsePlainNumber(b); isSerial {
			return 0, fmt.Errorf("%s is a number where a date belongs: if it is a spreadsheet's count of days, format the column as dates and save it again", quoteCell(b))
		}
		return 0, p.newKindError(b, "a date")
	}
	if p.provisional && d.HasShortYear {
		return 0, errStaleSample
	}
	if p.mayBeYearFirst && !d.HasOrder() {
		return 0, fmt.Errorf("%s could have its year first: give %v, or else dmy or mdy", quoteCell(b), advice.DateOrder.To("ymd"))
	}
	v, ok := d.Seconds(p.order, cmp.Or(p.firstYear, cell.POSIXFirstYear))
	if !ok {
		var err error
		v, err = p.parseUnorderedDate(b, &d)
		if err != nil {
			return 0, err
		}
	}
	if p.utc {
		v -= d.Offset
	}
	return v, nil
}

// parseUnorderedDate converts a date that does not exist in the column's order, which may be unknown.
func (p *cellParser) parseUnorderedDate(b []byte, d *cell.Date) (float64, error) {
	firstYear := cmp.Or(p.firstYear, cell.POSIXFirstYear)
	dayFirst, dayOK := d.Seconds(cell.DayFirst, firstYear)
	monthFirst, monthOK := d.Seconds(cell.MonthFirst, firstYear)
	switch {
	case !dayOK && !monthOK:
		return 0, p.newKindError(b, "a date")
	case p.order != cell.AnyOrder:
		return 0, fmt.Errorf("%s has its day and month in another order than the rest of its column: correct it, or give %v", quoteCell(b), advice.DateOrder)
	case p.provisional && dayOK != monthOK:
		return 0, errStaleSample
	case !dayOK:
		return monthFirst, nil
	case !monthOK || dayFirst == monthFirst:
		return dayFirst, nil
	}
	return 0, fmt.Errorf("%s could have its day or its month first: give %v or %v", quoteCell(b), advice.DateOrder.To("dmy"), advice.DateOrder.To("mdy"))
}
