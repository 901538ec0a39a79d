package cell

import (
	"cmp"
	"strings"
)

// An Order says how to read a date such as 01/02/03.
type Order uint8

// The orders of day, month and year.
const (
	AnyOrder Order = iota // unknown
	DayFirst
	MonthFirst
	YearFirst
)

const maxDateBytes = 64 // bytes

// A Date is a date, with any time of day, taken apart before the order of its
// numbers is known.
type Date struct {
	parts        [3]int
	order        Order   // what the spelling itself shows
	seconds      float64 // since local midnight
	Offset       float64 // seconds ahead of UTC
	HasShortYear bool    // the year has two digits
	Dotted       bool    // written 01.02.2003
}

// Parse takes the trimmed cell b apart, and reports whether it has the shape of a date.
func (d *Date) Parse(b []byte) bool {
	return d.parsePadded(b) || len(b) >= 6 && len(b) <= maxDateBytes && d.parseGeneral(b)
}

// parsePadded reads what programs write most, whose numbers have fixed offsets:
// 2024-01-31 or 31/01/2024, and perhaps 18:30, 18:30:15 or 18:30:15Z.
func (d *Date) parsePadded(b []byte) bool {
	if len(b) != 10 && len(b) != 16 && len(b) != 19 && (len(b) != 20 || b[19] != 'Z') {
		return false
	}
	var excess byte // above 15 once a character is no digit
	two := func(i int) int {
		tens, ones := b[i]-'0', b[i+1]-'0'
		excess |= tens | ones | (tens + 6) | (ones + 6)
		return int(tens)*10 + int(ones)
	}
	mark := b[2]
	switch {
	case b[4] == b[7] && isDateMark(b[4]):
		mark, d.order, d.parts = b[4], YearFirst, [3]int{100*two(0) + two(2), two(5), two(8)}
	case b[2] == b[5] && isDateMark(b[2]):
		d.order, d.parts = AnyOrder, [3]int{two(0), two(3), 100*two(6) + two(8)}
	default:
		return false
	}
	d.Dotted, d.HasShortYear, d.seconds, d.Offset = mark == '.', false, 0, 0
	if len(b) == 10 {
		return excess < 16
	}
	hour, minute, second, shaped := two(11), two(14), 0, (b[10] == ' ' || b[10] == 'T') && b[13] == ':'
	if len(b) > 16 {
		second, shaped = two(17), shaped && b[16] == ':'
	}
	d.seconds = float64(hour*3600 + minute*60 + second)
	return shaped && excess < 16 && hour < 24 && minute < 60 && second < 60
}

func isDateMark(c byte) bool { return c == '-' || c == '.' || c == '/' }

func (d *Date) parseGeneral(b []byte) (ok bool) {
	c := cursor{rest: b}
	restart := func() *cursor {
		*d, c.rest = Date{}, b
		return &c
	}
	if restart().readCompactDate(d) {
		return true
	}
	if !restart().readNumericDate(d) && !restart().readNamedDate(d) {
		return restart().readPeriod(d)
	}
	if len(c.rest) == 0 {
		return true
	}
	if !c.consume('T') && !c.skip(", _") {
		return false
	}
	d.seconds, ok = c.readClock()
	d.Offset = c.readZone()
	return ok && len(c.rest) == 0
}

// POSIXFirstYear starts the century of two-digit years in POSIX: 69 is 1969, and 68 is 2068.
const POSIXFirstYear = 1969

// HasOrder reports whether the spelling itself shows the order of day and month.
func (d *Date) HasOrder() bool { return d.order != AnyOrder }

// Year returns the year as written, if the date has the given order.
func (d *Date) Year(order Order) int {
	if cmp.Or(d.order, order) == YearFirst && (d.HasShortYear || d.HasOrder()) {
		return d.parts[0]
	}
	return d.parts[2]
}

// Seconds is the local time since 1970, if the date exists in the given order,
// which is ignored if the date is Ordered. A two-digit year lies in the 100 years from firstYear.
func (d *Date) Seconds(order Order, firstYear int) (float64, bool) {
	if d.order != AnyOrder {
		order = d.order
	}
	day, month, year := d.parts[0], d.parts[1], d.parts[2]
	switch {
	case order == MonthFirst:
		day, month = month, day
	case order == YearFirst && (d.HasShortYear || d.order == YearFirst):
		day, year = year, day
	case order != DayFirst:
		return 0, false
	}
	if d.HasShortYear {
		year = firstYear + (year+100-firstYear%100)%100
	}
	if month < 1 || month > 12 || day < 1 {
		return 0, false
	}
	days := daysSinceEpoch(year, month) + int64(day) - 1
	return float64(days*SecondsPerDay) + d.seconds, day <= 28 || days < daysSinceEpoch(year, month+1)
}

// daysSinceEpoch counts the days from 1970 to a month from 1 to 13, in a third of the time of time.Date.
func daysSinceEpoch(year, month int) int64 {
	// Years that begin in March end with their leap day. One more cycle of 400 keeps them positive.
	months := uint(12*(year+400) + month - 3)
	years := months / 12
	return int64(365*years+years/4-years/100+years/400+(153*(months%12)+2)/5) - 865565
}

// ParseClock reads the trimmed cell b as a time of day, in seconds since midnight.
func ParseClock(b []byte) (float64, bool) {
	c := cursor{rest: b}
	seconds, ok := c.readClock()
	return seconds, ok && len(c.rest) == 0
}

type cursor struct{ rest []byte }

func (c *cursor) consume(char byte) bool {
	if len(c.rest) == 0 || c.rest[0] != char {
		return false
	}
	c.rest = c.rest[1:]
	return true
}

func (c *cursor) skip(chars string) bool {
	n := len(c.rest)
	for len(c.rest) > 0 && strings.IndexByte(chars, c.rest[0]) >= 0 {
		c.rest = c.rest[1:]
	}
	return len(c.rest) < n
}

func (c *cursor) readNumber() (value, digits int) {
	for ; digits < min(len(c.rest), 9) && isDigit(c.rest[digits]); digits++ {
		value = value*10 + int(c.rest[digits]-'0')
	}
	c.rest = c.rest[digits:]
	return value, digits
}

// readWord consumes the next run of letters if it is at least shortest long and
// begins one of words, and returns that word's index from 1.
func (c *cursor) readWord(shortest int, words ...string) int {
	n := 0
	for n < len(c.rest) && isLetter(c.rest[n]) {
		n++
	}
	var buf [9]byte
	if n < shortest || n > len(buf) {
		return 0
	}
	found := appendLower(buf[:0], c.rest[:n])
	for i, w := range words {
		if len(w) >= n && w[:n] == string(found) {
			c.rest = c.rest[n:]
			return i + 1
		}
	}
	return 0
}

func (c *cursor) readMonth() int {
	return c.readWord(3, "january", "february", "march", "april", "may", "june", "july",
		"august", "september", "october", "november", "december")
}

// readCompactDate reads the ISO 8601 basic format: 20240131T1830 or 20240131T183015.5Z.
func (c *cursor) readCompactDate(d *Date) bool {
	date, digits := c.readNumber()
	if digits != 8 || !c.consume('T') {
		return false
	}
	d.parts, d.order = [3]int{date / 10000, date / 100 % 100, date % 100}, YearFirst
	clock, digits := c.readNumber()
	if digits == 4 {
		clock *= 100
	} else if digits != 6 {
		return false
	}
	hour, minute, second := clock/10000, clock/100%100, clock%100
	d.seconds = float64(hour*3600+minute*60+second) + c.readFraction()
	d.Offset = c.readZone()
	return len(c.rest) == 0 && hour < 24 && minute < 60 && second <= 60
}

// readPeriod reads a month or a quarter as its first day: 2024 Jan, 2024M01, 01/2024, 2024-Q1 or Q1 2024.
func (c *cursor) readPeriod(d *Date) bool {
	const gaps = " -/"
	quarter := c.consume('Q')
	first, firstDigits := c.readNumber()
	c.skip(gaps)
	year, yearDigits := first, firstDigits
	var month, monthDigits int
	switch {
	case firstDigits != 4:
		month, monthDigits = first, firstDigits
		year, yearDigits = c.readNumber()
		if !quarter && (monthDigits != 2 || year < 1900 || year > 2099) { // 1/1000 is a ratio
			return false
		}
	case quarter:
		return false
	default:
		month, monthDigits = c.readMonth(), 1
		quarter = month == 0 && c.consume('Q')
		if quarter || month == 0 && c.consume('M') {
			month, monthDigits = c.readNumber()
		}
	}
	if quarter {
		month = 3*month - 2
	}
	d.parts, d.order = [3]int{year, month, 1}, YearFirst
	return len(c.rest) == 0 && yearDigits == 4 && monthDigits <= 2 && month >= 1 && month <= 12
}

// readFraction reads any decimal mark and the digits after it.
func (c *cursor) readFraction() float64 {
	if !c.consume('.') && !c.consume(',') {
		return 0
	}
	value, digits := c.readNumber()
	return float64(value) / exactPowers[digits]
}

// readNumericDate reads 2024-01-31, 2024-01, 31/1/2024 and 31.01.24.
func (c *cursor) readNumericDate(d *Date) bool {
	first, firstDigits := c.readNumber()
	if firstDigits == 0 || len(c.rest) == 0 || !isDateMark(c.rest[0]) {
		return false
	}
	mark := c.rest[0]
	c.consume(mark)
	second, secondDigits := c.readNumber()
	if !c.consume(mark) {
		d.parts, d.order = [3]int{first, second, 1}, YearFirst
		return firstDigits == 4 && secondDigits == 2 && mark == '-' && len(c.rest) == 0
	}
	third, thirdDigits := c.readNumber()
	d.parts, d.Dotted = [3]int{first, second, third}, mark == '.'
	if firstDigits == 4 {
		d.order = YearFirst
		return secondDigits <= 2 && thirdDigits <= 2
	}
	d.HasShortYear = thirdDigits == 2
	if d.HasShortYear && d.Dotted { // 1.2.10 is a version
		return firstDigits == 2 && secondDigits == 2
	}
	return firstDigits <= 2 && secondDigits <= 2 && (d.HasShortYear || thirdDigits == 4)
}

// readNamedDate reads 31 Jan 2024, 31-Jan-24, Wed, January 31st, 2024, 2024-Jan-31 and Jan 2024.
func (c *cursor) readNamedDate(d *Date) bool {
	const gaps = " ,-./"
	if c.readWord(3, "monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday") > 0 {
		c.skip(gaps)
	}
	month := c.readMonth()
	c.skip(gaps)
	day, dayDigits := c.readNumber()
	d.order = DayFirst
	if month > 0 && dayDigits == 4 {
		d.parts = [3]int{1, month, day}
		return len(c.rest) == 0
	}
	if dayDigits == 0 {
		return false
	}
	c.readWord(2, "st", "nd", "rd", "th")
	c.skip(gaps)
	if month == 0 {
		month = c.readMonth()
		c.skip(gaps)
	}
	year, yearDigits := c.readNumber()
	if dayDigits == 4 {
		day, dayDigits, year, yearDigits = year, yearDigits, day, dayDigits
	}
	d.parts, d.HasShortYear = [3]int{day, month, year}, yearDigits == 2
	return month > 0 && dayDigits > 0 && dayDigits <= 2 && (d.HasShortYear || yearDigits == 4)
}

// readClock reads 18:30, 6:30:15.25 pm and 18.30.00.
func (c *cursor) readClock() (float64, bool) {
	hour, hourDigits := c.readNumber()
	mark := byte(':')
	if !c.consume(mark) {
		mark = '.'
		if hourDigits != 2 || !c.consume(mark) {
			return 0, false
		}
	}
	minute, minuteDigits := c.readNumber()
	second, secondDigits, fraction := 0, 2, 0.0
	if c.consume(mark) {
		second, secondDigits = c.readNumber()
		if mark == ':' {
			fraction = c.readFraction()
		}
	} else if mark == '.' {
		return 0, false
	}
	c.skip(" \u202f")
	if half := c.readWord(2, "am", "pm"); half > 0 {
		if hour > 12 {
			return 0, false
		}
		hour = hour%12 + 12*(half-1)
	}
	seconds := float64(hour*3600+minute*60+second) + fraction
	shaped := (hourDigits == 1 || hourDigits == 2) && minuteDigits == 2 && secondDigits == 2
	return seconds, shaped && minute < 60 && second <= 60 && seconds <= SecondsPerDay
}

// readZone reads any Z, UTC or +01:00, as seconds ahead of UTC.
func (c *cursor) readZone() float64 {
	c.skip(" ")
	if !c.consume('Z') {
		c.readWord(3, "utc", "gmt")
	}
	start, sign := c.rest, 1
	if c.consume('-') {
		sign = -1
	} else if !c.consume('+') {
		return 0
	}
	hours, digits := c.readNumber()
	minutes := 0
	if digits == 4 {
		hours, minutes = hours/100, hours%100
	} else if c.consume(':') {
		minutes, _ = c.readNumber()
	}
	if digits == 0 || hours > 14 || minutes > 59 {
		c.rest = start
		return 0
	}
	c.skip(" ")
	c.readWord(3, "utc", "gmt")
	return float64(sign * (hours*3600 + minutes*60))
}
