package syntax

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/width"
)

// A Source is the text of a formula.
type Source string

// An Error is a syntax or name error at one character of a formula.
type Error struct {
	Message string
	source  Source
	offset  int // in bytes
}

// ErrorAt returns an error that points at a byte offset.
func (s Source) ErrorAt(offset int, format string, args ...any) *Error {
	return &Error{fmt.Sprintf(format, args...), s, offset}
}

// Character is the position of the error in the formula, counted in code points from 1.
func (e *Error) Character() int { return utf8.RuneCountInString(string(e.source[:e.offset])) + 1 }

// Error shows the formula around the error, with a caret below it.
func (e *Error) Error() string {
	const contextLength = 50
	before, after := []rune(e.source[:e.offset]), []rune(e.source[e.offset:])
	if len(before) > contextLength {
		before = append([]rune("..."), before[len(before)-contextLength:]...)
	}
	if len(after) > contextLength {
		after = append(after[:contextLength], []rune("...")...)
	}
	line := strings.Map(func(r rune) rune {
		if unicode.IsSpace(r) {
			return ' '
		}
		return r
	}, string(before)+string(after))
	return fmt.Sprintf("in the formula, at character %d: %s\n  %s\n  %s^", e.Character(), e.Message, line, strings.Repeat(" ", displayWidth(before)))
}

// displayWidth is the width of text on a terminal.
func displayWidth(text []rune) int {
	n := 0
	for _, r := range text {
		switch kind := width.LookupRune(r).Kind(); {
		case unicode.Is(unicode.Mn, r):
		case kind == width.EastAsianWide || kind == width.EastAsianFullwidth:
			n += 2
		default:
			n++
		}
	}
	return n
}
