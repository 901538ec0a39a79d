package schema

import (
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
	"golang.org/x/text/width"
)

// Fold returns the key under which column names match. It ignores case, runs of
// spaces, curly quotes, and forms such as no-break spaces and full-width letters.
func Fold(text string) string { return strings.ToLower(normalize(text)) }

// normalize is Fold without the change of case.
func normalize(text string) string {
	if !isASCII(text) {
		text = quoteReplacer.Replace(norm.NFC.String(width.Fold.String(text)))
	} else if !strings.Contains(text, "  ") {
		return strings.TrimSpace(text)
	}
	return strings.Join(strings.Fields(text), " ")
}

var quoteReplacer = strings.NewReplacer("‘", "'", "’", "'", "“", `"`, "”", `"`)

func isASCII(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r > unicode.MaxASCII })
}

// NumberLabel formats a number that is used as a label.
func NumberLabel(v float64) string { return strconv.FormatFloat(v+0, 'f', -1, 64) }

// LevelKey is equal for all spellings that any [LevelMatching] may take for one level.
// It is Fold without a final full stop, and 2.0 gives 2, since programs differ in how they save a code.
func LevelKey(text string) string {
	key := Fold(text)
	whole, fraction, found := strings.Cut(key, ".")
	if found && fraction != "" && strings.Trim(fraction, "0") == "" && whole != "" && strings.Trim(whole, "+-0123456789") == "" {
		return whole
	}
	return trimFullStop(key)
}

// normalizeLevel removes only what never distinguishes two levels.
func normalizeLevel(text string) string { return trimFullStop(normalize(text)) }

// trimFullStop removes a final full stop that follows a letter.
func trimFullStop(text string) string {
	if word, found := strings.CutSuffix(text, "."); found {
		if last, _ := utf8.DecodeLastRuneInString(word); unicode.IsLetter(last) {
			return word
		}
	}
	return text
}

// areCaseVariants reports whether spellings with one LevelKey are capitalizations of
// the same words. They are not if one has no word, as AA and 250.0 have none, or
// has mixed case within a token, or if two differ only in a code, as Type A and Type a do.
func areCaseVariants(spellings ...string) bool {
	codesByWords := map[string]string{}
	for _, spelling := range spellings {
		var words, codes string
		for token := range strings.FieldsFuncSeq(normalize(spelling), isSeparator) {
			switch {
			case hasMixedCase(token):
				return false
			case isWord(strings.ToLower(token)):
				words += token
			default:
				codes += token
			}
		}
		if other, found := codesByWords[words]; words == "" || found && other != codes {
			return false
		}
		codesByWords[words] = codes
	}
	return true
}

func isSeparator(r rune) bool { return !unicode.In(r, unicode.Letter, unicode.Mark, unicode.Digit) }

func hasUniformCase(text string) bool {
	return !strings.ContainsFunc(text, unicode.IsUpper) || !strings.ContainsFunc(text, unicode.IsLower)
}

// hasMixedCase reports whether token is neither lower case, upper case nor capitalized.
func hasMixedCase(token string) bool {
	_, size := utf8.DecodeRuneInString(token)
	return !hasUniformCase(token) && strings.ContainsFunc(token[size:], unicode.IsUpper)
}

// shortWords are common levels that the rules of isWord would take for codes.
var shortWords = strings.Fields("no on off ok all any old one two dry usa ja si sí да")

// isWord tells a lower-case word from a code such as aa, baa, abc, aabbcc or brca1.
func isWord(token string) bool {
	const minDistinctLetters, vowels = 3, "aeiouy"
	letters := []rune(token)
	switch distinct := slices.Compact(slices.Sorted(slices.Values(letters))); {
	case slices.Contains(shortWords, token):
		return true
	case len(distinct) < minDistinctLetters || isDoubled(letters) || strings.ContainsFunc(token, unicode.IsDigit):
		return false
	case !isASCII(token):
		return true
	case len(token) == minDistinctLetters:
		return strings.ContainsAny(token[1:2], vowels)
	default:
		return strings.ContainsAny(token, vowels)
	}
}

func isDoubled(letters []rune) bool {
	for pair := range slices.Chunk(letters, 2) {
		if len(pair) < 2 || pair[0] != pair[1] {
			return false
		}
	}
	return true
}
