package cell

import (
	"bytes"
	"slices"
)

// IsTyped reports whether the trimmed cell b is a number, a date or a time in any style.
func IsTyped(b []byte) bool { return IsNumber(b) || IsTime(b) }

// IsNumber allows a currency or a percent sign, but no other unit.
func IsNumber(b []byte) bool {
	if _, ok := ParseFloat(b, '.'); ok {
		return true
	}
	a, ok := ParseAmount(b)
	if !ok || len(a.Unit) > 0 && !a.IsPercent() && !IsCurrency(a.Unit) {
		return false
	}
	_, _, ok = a.Values()
	return ok
}

// IsDate reports whether b has the shape of a date.
func IsDate(b []byte) bool { return new(Date).Parse(b) }

// IsTime reports whether b is a date, a time of day or a duration with colons.
func IsTime(b []byte) bool {
	_, isClock := ParseClock(b)
	if isClock || IsDate(b) {
		return true
	}
	_, _, isDuration := ParseDuration(b)
	return isDuration && bytes.IndexByte(b, ':') >= 0
}

// IsDigits reports whether b is one or more digits and nothing else.
func IsDigits(b []byte) bool {
	return len(b) > 0 && !slices.ContainsFunc(b, func(c byte) bool { return !isDigit(c) })
}

// IsCensored reports whether b is a bound in place of a measurement, such as <0.5.
func IsCensored(b []byte) bool {
	bound := bytes.TrimLeft(b, "<>≤≥= ")
	return len(bound) < len(b) && IsNumber(bound)
}

// IsCode reports whether b is capital letters and then a number, such as C536384 or V45.1.
func IsCode(b []byte) bool {
	number := bytes.TrimLeft(b, "ABCDEFGHIJKLMNOPQRSTUVWXYZ")
	if len(number) == len(b) {
		return false
	}
	whole, _, _ := bytes.Cut(bytes.TrimPrefix(number, []byte("-")), []byte("."))
	return len(whole) >= 2 && IsDigits(whole)
}
