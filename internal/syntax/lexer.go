package syntax

import (
	"cmp"
	"math"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

type tokenKind uint8

const (
	endToken tokenKind = iota
	numberToken
	nameToken
	operatorToken
	openToken
	closeToken
	commaToken
	stringToken
	dotToken
	relationToken // between the two sides of a model
)

// A token has its text in the canonical spelling, and its byte offsets in the source.
type token struct {
	kind       tokenKind
	text       string
	value      float64
	start, end int
}

func (s Source) textOf(t token) string { return string(s[t.start:t.end]) }

var symbolKinds = map[rune]tokenKind{
	'+': operatorToken, '-': operatorToken, '*': operatorToken, '/': operatorToken, '^': operatorToken,
	'(': openToken, '[': openToken, '{': openToken, ')': closeToken, ']': closeToken, '}': closeToken,
	',': commaToken, '~': relationToken, '=': relationToken,
}

// typographicSymbols come with a formula that is pasted from a paper.
var typographicSymbols = map[rune]rune{'−': '-', '–': '-', '×': '*', '·': '*', '⋅': '*', '÷': '/'}

var (
	numberPattern       = regexp.MustCompile(`^((\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|⁻?[⁰¹²³⁴⁵⁶⁷⁸⁹]+)`)
	termOperatorPattern = regexp.MustCompile(`^(:|%in%|[<>]=?|[=!]=)`)
	namePattern         = regexp.MustCompile(`^[\pL_][\pL\pM\p{Nd}_.₀-₉]*`)
	superscriptDigits   = strings.NewReplacer("⁻", "-", "⁰", "0", "¹", "1", "²", "2", "³", "3", "⁴", "4", "⁵", "5", "⁶", "6", "⁷", "7", "⁸", "8", "⁹", "9")
)

// tokenize returns the tokens, and last an endToken.
func (s Source) tokenize(g Grammar) (tokens []token, err error) {
	for offset := 0; offset < len(s); {
		r, size := utf8.DecodeRuneInString(string(s[offset:]))
		if unicode.IsSpace(r) {
			offset += size
			continue
		}
		t, err := s.scanToken(offset, g)
		if err != nil {
			return nil, err
		}
		if t.kind == numberToken && r > unicode.MaxASCII { // a superscript
			tokens = append(tokens, token{kind: operatorToken, text: "^", start: offset, end: t.end})
		}
		tokens, offset = append(tokens, t), t.end
	}
	return append(tokens, token{kind: endToken, start: len(s), end: len(s)}), nil
}

func (s Source) scanToken(start int, g Grammar) (token, error) {
	rest := string(s[start:])
	r, size := utf8.DecodeRuneInString(rest)
	r = cmp.Or(typographicSymbols[r], r)
	if strings.HasPrefix(rest, "**") {
		r, size = '^', len("**")
	}
	if operator := termOperatorPattern.FindString(rest); g.Terms && operator != "" {
		return token{kind: operatorToken, text: operator, start: start, end: start + len(operator)}, nil
	}
	if kind, ok := symbolKinds[r]; ok {
		return token{kind: kind, text: string(r), start: start, end: start + size}, nil
	}
	if name := namePattern.FindString(rest); name != "" {
		return token{kind: nameToken, text: name, start: start, end: start + len(name)}, nil
	}
	if digits := numberPattern.FindString(rest); digits != "" {
		value, _ := strconv.ParseFloat(superscriptDigits.Replace(digits), 64) // it can only overflow
		if math.IsInf(value, 0) {
			return token{}, s.ErrorAt(start, "this number is too large; the limit is about 1.8e308")
		}
		return token{kind: numberToken, value: value, start: start, end: start + len(digits)}, nil
	}
	switch {
	case g.Terms && r == '.':
		return token{kind: dotToken, text: ".", start: start, end: start + size}, nil
	case g.Terms && (r == '"' || r == '\''):
		text, _, closed := strings.Cut(rest[size:], string(r))
		if !closed {
			return token{}, s.ErrorAt(start, "this quote is never closed")
		}
		return token{kind: stringToken, text: text, start: start, end: start + len(text) + 2*size}, nil
	case g.Terms && r == '|':
		return token{}, s.ErrorAt(start, "model terms have no random effects and no | operator; add the column as a term for fixed effects")
	case r == '`':
		name, _, closed := strings.Cut(rest[1:], "`")
		if !closed || strings.TrimSpace(name) == "" {
			return token{}, s.ErrorAt(start, "a backquote needs a name and another backquote after it")
		}
		return token{kind: nameToken, text: strings.TrimSpace(name), start: start, end: start + len(name) + len("``")}, nil
	case r == '|':
		return token{}, s.ErrorAt(start, "write abs(x) for |x|")
	case r == '<' || r == '>':
		return token{}, s.ErrorAt(start, "a formula has no comparisons; use min, max or abs, or bounds")
	}
	return token{}, s.ErrorAt(start, "unexpected %q; a name with such a character goes in `backquotes`", r)
}
