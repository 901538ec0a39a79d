package cell

import (
	"bytes"
	"math"
	"strconv"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/width"
)

const (
	maxAmountBytes = 400 // bytes; the largest float64 written out in full fits
	maxUnitBytes   = 12
)

// An Amount is a number as people write it, such as ($1,234.50), 12,5 % or
// 3 kg, taken apart before its decimal mark is known.
type Amount struct {
	Unit     []byte // a currency or percent sign or a short word, if any
	Power    int    // of ten, from a suffix after a currency amount, as in $1.2M
	digits   []byte // with their marks and exponent
	negative bool
}

// ParseAmount takes the trimmed cell b apart, if it has the shape of an amount.
func ParseAmount(b []byte) (a Amount, ok bool) {
	if len(b) > maxAmountBytes {
		return a, false
	}
	if bytes.IndexByte(b, 0xef) >= 0 { // the first byte of full-width forms
		b = width.Fold.Bytes(b)
	}
	start, end := 0, len(b)
	for start < end && !isDigit(b[start]) {
		start++
	}
	for start < end && !isDigit(b[end-1]) {
		end--
	}
	if start == end {
		return a, false
	}
	if start > 0 && isDecimalMark(b[start-1]) {
		start--
	} else if end < len(b) && b[end] == '.' {
		end++
	}
	a.digits = b[start:end]
	before, after := a.cutSign(Trim(b[:start]), Trim(b[end:]))
	if len(before) > 0 {
		a.Unit, a.Power = before, MagnitudePower(after)
		return a, len(after) == 0 && a.IsPercent() || IsCurrency(before) && (len(after) == 0 || a.Power > 0)
	}
	a.Unit = after
	return a, len(after) == 0 || isUnit(after)
}

// cutSign removes the one sign that the text round the digits may hold.
func (a *Amount) cutSign(before, after []byte) ([]byte, []byte) {
	if len(before)+len(after) == 0 {
		return nil, nil
	}
	if opened, ok := cutAffix(before, "("); ok {
		if closed, ok := cutAffix(after, ")"); ok {
			a.negative = true
			return opened, closed
		}
	}
	for _, minus := range [...]string{"-", "−", "–"} {
		if rest, ok := cutAffix(before, minus); ok {
			a.negative = true
			return rest, after
		}
		if rest, ok := cutAffix(after, minus); ok {
			a.negative = true
			return before, rest
		}
	}
	before, _ = cutAffix(before, "+")
	return before, after
}

func cutAffix(b []byte, affix string) ([]byte, bool) {
	rest, ok := bytes.CutPrefix(b, []byte(affix))
	if !ok {
		rest, ok = bytes.CutSuffix(b, []byte(affix))
	}
	return Trim(rest), ok
}

// IsCurrency reports whether unit is a currency sign, such as € or R$, or a common code.
func IsCurrency(unit []byte) bool {
	switch string(unit) {
	case "USD", "EUR", "GBP", "CHF", "JPY", "CNY", "INR", "CAD", "AUD", "kr", "zł", "Kč", "Rs", "円", "元":
		return true
	}
	r, size := utf8.DecodeLastRune(unit)
	return unicode.Is(unicode.Sc, r) && len(unit)-size <= 2 && (len(unit) == size || isLetter(unit[0]))
}

func isUnit(b []byte) bool {
	return len(b) <= maxUnitBytes && utf8.Valid(b) && !bytes.ContainsFunc(b, func(r rune) bool {
		return !unicode.In(r, unicode.L, unicode.Sc, unicode.So, unicode.No) && r != '%' && r != '/'
	})
}

func isDecimalMark(c byte) bool { return c == '.' || c == ',' }

// IsPercent reports whether the amount is in hundredths.
func (a Amount) IsPercent() bool { return string(a.Unit) == "%" }

// Value is the amount's value if point is its decimal mark. The other mark,
// a space or an apostrophe may then separate thousands. A percentage is a fraction.
func (a Amount) Value(point byte) (float64, bool) {
	var buf [48]byte
	plain, ok := removeGrouping(buf[:0], a.digits, point)
	if !ok {
		return 0, false
	}
	divisor, power := 1.0, a.Power
	if a.IsPercent() {
		power = -2
	}
	if power != 0 && bytes.ContainsAny(plain, "eE") {
		divisor = math.Pow10(-power)
	} else if power != 0 { // rounds once, where dividing would round twice
		plain = strconv.AppendInt(append(plain, 'e'), int64(power), 10)
	}
	if a.negative {
		divisor = -divisor
	}
	v, ok := ParseFloat(plain, point)
	return v / divisor, ok && !math.IsInf(v/divisor, 0)
}

// Values is the amount's value with a decimal point and with a decimal comma, or twice the one that it has.
func (a Amount) Values() (point, comma float64, ok bool) {
	point, pointOK := a.Value('.')
	comma, commaOK := a.Value(',')
	if !pointOK {
		point = comma
	} else if !commaOK {
		comma = point
	}
	return point, comma, pointOK || commaOK
}

// removeGrouping appends b to dst without its thousands separators, which must part
// groups of three digits (or, as in India, of two before the last).
func removeGrouping(dst, b []byte, point byte) ([]byte, bool) {
	var separator rune
	for first := true; ; first = false {
		n := 0
		for n < len(b) && isDigit(b[n]) {
			n++
		}
		r, size := utf8.DecodeRune(b[n:])
		switch {
		case r == rune(point) || !isGrouping(r):
			return append(dst, b...), first || n == 3
		case first && (n == 0 || n > 3 || b[0] == '0'):
			return nil, false
		case !first && (r != separator || n != 3 && (n != 2 || r != ',')):
			return nil, false
		}
		dst, b, separator = append(dst, b[:n]...), b[n+size:], r
	}
}

func isGrouping(r rune) bool {
	switch r {
	case ',', '.', ' ', '\'', '’', '\u00a0', '\u2009', '\u202f':
		return true
	}
	return false
}

// ParseCommonAmount reads the usual spellings of a column's amounts in one pass, as
// [ParseAmount] and [Amount.Value] would: -$1,234.50, 1.234,5 € and 12%. It
// reports false for the others, and for a percentage without its sign.
func ParseCommonAmount(b []byte, point byte, unit string) (float64, bool) {
	sign, power := 1.0, 0
	if len(b) > 0 && b[0] == '-' {
		sign, b = -1, b[1:]
	}
	if n := len(b) - len(unit); n > 0 && string(b[n:]) == unit {
		b = b[:n]
		if b[n-1] == ' ' {
			b = b[:n-1]
		}
	} else if unit == "%" {
		return 0, false
	} else if n > 0 && (unit == "$" || unit == "£" || unit == "€") && string(b[:len(unit)]) == unit {
		b = b[len(unit):]
	}
	if len(b) == 0 || len(b) > maxDigits || !isDigit(b[0]) {
		return 0, false
	}
	mantissa, i := appendDigits(0, b, 0)
	for grouped := i <= 3 && b[0] != '0'; grouped && i < len(b) && b[i] == point^'.'^','; {
		start := i + 1
		mantissa, i = appendDigits(mantissa, b, start)
		if i != start+3 {
			return 0, false
		}
	}
	if i+1 < len(b) && b[i] == point {
		power = i + 1 - len(b)
		mantissa, i = appendDigits(mantissa, b, i+1)
	}
	if unit == "%" {
		power -= 2
	}
	v, ok := scaleByPowerOfTen(mantissa, power)
	return sign * v, ok && i == len(b)
}

// MagnitudePower returns the power of ten that a suffix such as K stands for, or 0.
func MagnitudePower(suffix []byte) int {
	switch string(suffix) {
	case "k", "K":
		return 3
	case "M", "MM", "mn":
		return 6
	case "B", "bn":
		return 9
	case "T", "tn":
		return 12
	}
	return 0
}
