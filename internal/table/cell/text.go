// Package cell reads one cell of a table: as a number, a date, a time of day,
// or a word that stands for a missing value.
package cell

import (
	"bytes"
	"unicode"
	"unicode/utf8"
)

// Trim removes the spaces and invisible padding round b.
func Trim(b []byte) []byte {
	for len(b) > 0 && b[0] <= ' ' {
		b = b[1:]
	}
	for len(b) > 0 && b[len(b)-1] <= ' ' {
		b = b[:len(b)-1]
	}
	if len(b) > 0 && b[0]|b[len(b)-1] >= utf8.RuneSelf {
		return bytes.TrimFunc(b, isInvisible)
	}
	return b
}

func isInvisible(r rune) bool {
	return r <= ' ' || unicode.IsSpace(r) || r == '\u200b' || r == '\ufeff' || r == '\u200e' || r == '\u200f'
}

// Unquote returns the trimmed value of a cell as delimited text spells it.
// Text after the closing quote is kept. The result may share raw's bytes.
func Unquote(raw []byte) []byte {
	b := Trim(raw)
	if !isQuoted(b) {
		return b
	}
	return Trim(removeQuotes(b))
}

// UnquoteVerbatim is [Unquote], but keeps all spaces other than those outside the quotes.
func UnquoteVerbatim(raw []byte) []byte {
	if b := Trim(raw); isQuoted(b) {
		return removeQuotes(b)
	}
	return raw
}

func isQuoted(b []byte) bool { return len(b) >= 2 && b[0] == '"' }

func removeQuotes(quoted []byte) []byte {
	b := quoted[1:]
	if bytes.IndexByte(b, '"') == len(b)-1 {
		return b[:len(b)-1]
	}
	value := make([]byte, 0, len(b))
	for {
		before, after, _ := bytes.Cut(b, []byte{'"'})
		value = append(value, before...)
		if len(after) == 0 || after[0] != '"' {
			return append(value, after...)
		}
		value, b = append(value, '"'), after[1:]
	}
}

// IsMissing reports whether the trimmed cell b is blank, or one of the words
// that programs and people write where they have no value.
func IsMissing(b []byte) bool {
	var buf [8]byte
	if len(b) > len(buf) {
		return false
	}
	switch string(appendLower(buf[:0], b)) {
	case "", "na", "n/a", "n.a.", "nan", "-nan", "nat", "<na>", "null", "(null)", "none", "nil", `\n`, "missing",
		"?", "-", "--", ".", "..", "–", "—",
		"#n/a", "#na", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!":
		return true
	}
	return false
}

// IsInfinite reports whether b spells an infinity.
func IsInfinite(b []byte) bool {
	var buf [9]byte
	if len(b) > len(buf) {
		return false
	}
	switch string(bytes.TrimLeft(appendLower(buf[:0], b), "+-")) {
	case "inf", "infinity", "∞":
		return true
	}
	return false
}

// appendLower appends b to dst with its ASCII letters in lower case.
func appendLower(dst, b []byte) []byte {
	for _, c := range b {
		if isLetter(c) {
			c |= 0x20
		}
		dst = append(dst, c)
	}
	return dst
}

func isDigit(c byte) bool  { return c-'0' <= 9 }
func isLetter(c byte) bool { return (c|0x20)-'a' < 26 }
