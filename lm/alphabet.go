package lm

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"
)

// An alphabet numbers characters in the order of their code points.
type alphabet struct {
	runes  []rune
	tokens []int32 // by code point; −1 for a character outside the alphabet
}

func newAlphabet(texts ...string) *alphabet {
	var ascii [utf8.RuneSelf]bool // avoids the map for most characters
	seen := map[rune]bool{}
	for _, text := range texts {
		for _, r := range text {
			if r >= utf8.RuneSelf {
				seen[r] = true
			} else if !ascii[r] {
				seen[r], ascii[r] = true, true
			}
		}
	}
	a := &alphabet{runes: slices.Sorted(maps.Keys(seen))}
	for token, r := range a.runes {
		a.tokens = append(append(a.tokens, slices.Repeat([]int32{-1}, int(r)-len(a.tokens))...), int32(token))
	}
	return a
}

func (a *alphabet) String() string { return string(a.runes) }

func (a *alphabet) encode(text string) ([]int32, error) {
	tokens := make([]int32, 0, utf8.RuneCountInString(text))
	for _, r := range text {
		if int(r) >= len(a.tokens) || a.tokens[r] < 0 {
			return nil, fmt.Errorf("the character %q does not occur in the text that the model was trained on", r)
		}
		tokens = append(tokens, a.tokens[r])
	}
	return tokens, nil
}

// normalizeText checks that text is UTF-8, and converts CRLF to LF.
func normalizeText(text string) (string, error) {
	if !utf8.ValidString(text) {
		lineNumber := 0
		for line := range strings.Lines(text) {
			lineNumber++
			if !utf8.ValidString(line) {
				break
			}
		}
		return "", fmt.Errorf("line %d is not UTF-8; save the text as UTF-8", lineNumber)
	}
	return strings.ReplaceAll(text, "\r\n", "\n"), nil
}
