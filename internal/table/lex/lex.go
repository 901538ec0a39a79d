// Package lex finds the cells and records of delimited text, and converts
// short decimals in bulk.
//
// A line ends at a line feed or a carriage return. A quote opens a quoted part
// only at the start of a cell, after any spaces; elsewhere it is an ordinary
// character. Within a quoted part two quotes stand for one, and one ends it.
package lex

import (
	"bytes"
	"slices"
)

//go:generate go run -C gen . -out ../vector_amd64.s -pkg lex

// Padding is the spare capacity that a text needs for whole-vector loads.
const Padding = 64

// A Syntax says what separates cells.
type Syntax struct {
	Delimiters [2]byte // the same byte twice, if there is just one
	Quotes     bool
}

// An Index locates the cells of a text.
type Index struct {
	// Bounds holds 0 and then the offset past each delimiter and each line end
	// outside quotes: cell i is text[Bounds[i]:Bounds[i+1]-1].
	Bounds    []uint32
	LineEnds  int  // how many bounds follow a line end; a CR LF pair counts twice
	Multiline bool // a line ends within quotes
	Unclosed  bool // the text ends within them
	Paired    bool // if set, a cell that begins and ends with a quote has only doubled ones between
}

// IsLineEnd reports whether c ends a line.
func IsLineEnd(c byte) bool { return c == '\n' || c == '\r' }

// Build indexes text, which begins at the start of a record, reusing x's memory.
func (x *Index) Build(text []byte, s Syntax) {
	if need := len(text) + 2*Padding; cap(x.Bounds) < need {
		x.Bounds = make([]uint32, need+need/16)
	}
	*x = Index{Bounds: x.Bounds[:cap(x.Bounds)]}
	if !x.buildVector(text, s) {
		x.buildPortable(text, s)
	}
}

// HasBlank reports whether any cell has no bytes.
func (x *Index) HasBlank() bool {
	for i := 1; i < len(x.Bounds); i++ {
		if x.Bounds[i]-x.Bounds[i-1] == 1 {
			return true
		}
	}
	return false
}

func (x *Index) buildPortable(text []byte, s Syntax) {
	const separator, lineEnd, quote = 1, 2, 4
	var class [256]uint8
	class[s.Delimiters[0]], class[s.Delimiters[1]] = separator, separator
	class['\n'], class['\r'] = separator|lineEnd, separator|lineEnd
	if s.Quotes {
		class['"'] = quote
	}
	bounds, n, lineEnds := x.Bounds, 1, 0
	for i := 0; i < len(text) && !x.Unclosed; i++ {
		c := class[text[i]]
		bounds[n] = uint32(i + 1)
		n += int(c & separator)
		lineEnds += int(c & lineEnd)
		if c == quote && s.opensCell(text, i) {
			end := FindClosingQuote(text, i)
			x.Unclosed = end < 0
			if x.Unclosed {
				end = len(text)
			}
			x.Multiline = x.Multiline || slices.ContainsFunc(text[i:end], IsLineEnd)
			i = end
		}
	}
	x.Bounds, x.LineEnds = bounds[:n], lineEnds/lineEnd
}

func (s Syntax) isSeparator(c byte) bool {
	return c == s.Delimiters[0] || c == s.Delimiters[1] || IsLineEnd(c)
}

// opensCell reports whether the quote at i, which is outside quotes, begins a cell.
func (s Syntax) opensCell(text []byte, i int) bool {
	for i--; i >= 0 && !s.isSeparator(text[i]); i-- {
		if text[i] != ' ' {
			return false
		}
	}
	return true
}

// FindClosingQuote returns the offset of the quote that closes the one at open, or -1.
func FindClosingQuote(text []byte, open int) int {
	for i := open + 1; ; i += 2 {
		n := bytes.IndexByte(text[i:], '"')
		if n < 0 {
			return -1
		}
		i += n
		if i+1 == len(text) || text[i+1] != '"' {
			return i
		}
	}
}

// FindUnquotedOffset returns a late offset in text that lies outside quotes whatever came
// before the text, or -1. It is the offset past a lone quote in the middle or
// at the end of a cell, which either closes a quoted part or is ordinary.
func (s Syntax) FindUnquotedOffset(text []byte) int {
	for i := len(text) - 2; i > 0 && s.Quotes; i-- {
		if text[i] == '"' && text[i+1] != '"' && text[i-1] != '"' && text[i-1] != ' ' && !s.isSeparator(text[i-1]) {
			return i + 1
		}
	}
	return -1
}

// CompleteLength returns the length of the complete records of text, which
// begins at the start of one. It seldom looks closely at more than the last.
func (s Syntax) CompleteLength(text []byte) int {
	if n := len(text); n > 0 && text[n-1] == '\r' {
		text = text[:n-1] // a line feed may follow
	}
	s.Quotes = s.Quotes && bytes.IndexByte(text, '"') >= 0
	for {
		from := max(s.FindUnquotedOffset(text), 0)
		if end := s.lastLineEnd(text, from); end > 0 || from == 0 {
			return end
		}
		text = text[:from-1]
	}
}

// lastLineEnd returns the offset past the last line end outside quotes, or 0,
// given that from is outside quotes.
func (s Syntax) lastLineEnd(text []byte, from int) int {
	end := 0
	for from < len(text) {
		quote := len(text)
		if s.Quotes {
			if n := bytes.IndexByte(text[from:], '"'); n >= 0 {
				quote = from + n
			}
		}
		for i := quote; i > from; i-- {
			if IsLineEnd(text[i-1]) {
				end = i
				break
			}
		}
		if quote < len(text) && s.opensCell(text, quote) {
			quote = FindClosingQuote(text, quote)
			if quote < 0 {
				break
			}
		}
		from = quote + 1
	}
	return end
}

// CountLines counts the line ends in text, a CR LF pair as one.
func CountLines(text []byte) int {
	n := bytes.Count(text, []byte{'\n'})
	if returns := bytes.Count(text, []byte{'\r'}); returns > 0 {
		n += returns - bytes.Count(text, []byte("\r\n"))
	}
	return n
}

// CollapseSpaces rewrites text that is laid out with runs of spaces and tabs so that
// single spaces separate its cells, and returns the shortened text.
func CollapseSpaces(text []byte) []byte {
	n, inCell := 0, false
	for i := 0; i < len(text); i++ {
		c := text[i]
		switch {
		case c == '"' && !inCell:
			end := FindClosingQuote(text, i)
			if end < 0 {
				end = len(text) - 1
			}
			n += copy(text[n:], text[i:end+1])
			i, inCell = end, true
			continue
		case c > ' ':
			inCell = true
		case c == ' ' || c == '\t':
			if !inCell {
				continue
			}
			c, inCell = ' ', false
		case IsLineEnd(c):
			if !inCell && n > 0 && text[n-1] == ' ' {
				n--
			}
			inCell = false
		default:
			inCell = true
		}
		text[n] = c
		n++
	}
	return text[:n]
}
