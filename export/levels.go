package export

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"github.com/descent/descent/internal/schema"
)

// A levelTable is a [schema.LevelIndex] in the operations that both formats have. It looks a trimmed
// cell up in exact and then, in ASCII lower case, in folded. Its entries come from that index, and
// so follow every rule of level matching without repeating one.
type levelTable struct {
	exact, folded map[string]int
	unseen        int // the result for any other cell
	// maxWords is the most words in an entry if runs of spaces count as one, and otherwise 1.
	maxWords int
	// skipsMixedCase is set if a cell that matches one of mixedCasePatterns is not looked up in folded.
	skipsMixedCase bool
}

// mixedCasePatterns find a capital within a word. They are valid in a regular expression and in GLOB.
var (
	mixedCasePatterns = []string{"[a-z][A-Z]", "[A-Z][A-Z][a-z]"}
	mixedCase         = regexp.MustCompile(strings.Join(mixedCasePatterns, "|"))
)

func newLevelTable(s *schema.Schema, levels []string, missing *missingTokens) *levelTable {
	t := &levelTable{exact: map[string]int{}, folded: map[string]int{}, unseen: len(levels), maxWords: 1, skipsMixedCase: s.LevelMatching == schema.MatchAuto}
	index, decidedKeys := s.NewLevelIndex(levels), map[string]bool{}
	// A column of true and false also takes their other spellings.
	for _, seed := range slices.Concat(levels, missing.words, []string{"", "true", "false", "t", "f", "1", "0"}) {
		for _, respelled := range listRespellings(seed) {
			if s.LevelMatching != schema.MatchExact {
				respelled = collapseSpaces(respelled)
			}
			byKey := map[string]map[string]int{}
			for _, spelling := range combineCases(respelled, maxCasedWords) {
				key := lowerASCII(spelling)
				if byKey[key] == nil {
					byKey[key] = map[string]int{}
				}
				byKey[key][spelling] = t.resolve(spelling, index, missing)
			}
			for key, spellings := range byKey {
				if !decidedKeys[key] {
					t.addFolded(key, spellings)
				}
				decidedKeys[key] = true
				t.addExceptions(spellings)
			}
		}
	}
	for spelling := range t.exact {
		t.maxWords = max(t.maxWords, 1+strings.Count(spelling, " "))
	}
	for key := range t.folded {
		t.maxWords = max(t.maxWords, 1+strings.Count(key, " "))
	}
	if s.LevelMatching == schema.MatchExact {
		t.maxWords = 1
	}
	return t
}

// resolve returns the level that a prediction finds for a cell.
func (t *levelTable) resolve(cell string, index *schema.LevelIndex, missing *missingTokens) int {
	if len(missing.words) > 0 && missing.matchesText(cell) {
		cell = ""
	}
	if level := index.Find(cell); level != schema.Unseen {
		return level
	}
	return t.unseen
}

// addFolded gives key the level that most of its spellings have, if there is one.
func (t *levelTable) addFolded(key string, spellings map[string]int) {
	counts, total := map[int]int{}, 0
	for spelling, level := range spellings {
		if !t.isSkipped(spelling) {
			counts[level]++
			total++
		}
	}
	for level, count := range counts {
		if 2*count > total && level != t.unseen {
			t.folded[key] = level
		}
	}
}

// addExceptions lists the spellings for which folded gives another level.
func (t *levelTable) addExceptions(spellings map[string]int) {
	for spelling, level := range spellings {
		if t.findFolded(spelling) != level {
			t.exact[spelling] = level
		}
	}
}

func (t *levelTable) isSkipped(text string) bool {
	return t.skipsMixedCase && mixedCase.MatchString(text)
}

func (t *levelTable) findFolded(text string) int {
	if level, found := t.folded[lowerASCII(text)]; found && !t.isSkipped(text) {
		return level
	}
	return t.unseen
}

// listEntries returns a table in the order of its keys.
func listEntries[K cmp.Ordered](table map[K]int) (keys []K, values []int) {
	keys = slices.Sorted(maps.Keys(table))
	for _, key := range keys {
		values = append(values, table[key])
	}
	return keys, values
}

func collapseSpaces(text string) string {
	return strings.Join(strings.FieldsFunc(text, func(r rune) bool { return r == ' ' }), " ")
}

// respellings each give another way to write the same text. They combine.
var respellings = []func(string) string{
	func(text string) string { return strings.Join(strings.Fields(text), " ") },
	func(text string) string { return strings.ReplaceAll(text, " ", "\u00a0") },
	strings.NewReplacer("‘", "'", "’", "'", "“", `"`, "”", `"`).Replace,
	strings.NewReplacer("'", "’").Replace,
	norm.NFKC.String,
	norm.NFD.String,
	func(text string) string { return strings.TrimSuffix(text, ".") },
	func(text string) string {
		if last, _ := utf8.DecodeLastRuneInString(text); unicode.IsLetter(last) {
			return text + "."
		}
		return text
	},
}

// listRespellings returns a level, and other ways to write it in the same case.
func listRespellings(level string) []string {
	spellings := []string{level}
	if _, isNumber := parseNumber(level); isNumber {
		whole := schema.LevelKey(level)
		spellings = append(spellings, whole, whole+".0", whole+".00")
	}
	for _, respell := range respellings {
		for _, spelling := range spellings {
			if other := respell(spelling); !slices.Contains(spellings, other) {
				spellings = append(spellings, other)
			}
		}
	}
	return spellings
}

// maxCasedWords is the number of words whose cases vary independently. Later words vary with the last of them.
const maxCasedWords = 4

var firstWord = regexp.MustCompile(`^\PL*[\pL\pM]*`)

// combineCases returns text with each of its first wordCount words in each case.
func combineCases(text string, wordCount int) (combined []string) {
	word := firstWord.FindString(text)
	if wordCount == 1 || word == text {
		return listCases(text)
	}
	endings := combineCases(text[len(word):], wordCount-1)
	for _, start := range listCases(word) {
		for _, ending := range endings {
			combined = append(combined, start+ending)
		}
	}
	return combined
}

// listCases returns text as it is, in lower case, in upper case, and with each word capitalized.
func listCases(text string) []string {
	startsWord := true
	capitalized := strings.Map(func(r rune) rune {
		mapped := unicode.ToLower(r)
		if startsWord {
			mapped = unicode.ToUpper(r)
		}
		startsWord = !unicode.In(r, unicode.Letter, unicode.Mark)
		return mapped
	}, text)
	return slices.Compact(slices.Sorted(slices.Values([]string{text, strings.ToLower(text), strings.ToUpper(text), capitalized})))
}
