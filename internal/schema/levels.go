package schema

import (
	"strings"
	"unicode"
)

// LevelMatching decides which spellings are one level.
type LevelMatching string

// The rules for levels.
const (
	// MatchAuto merges capitalizations of the same words, and keeps codes and numerals distinct.
	MatchAuto LevelMatching = ""
	// MatchExact ignores only outer spaces.
	MatchExact LevelMatching = "exact"
	// MatchFold merges all spellings with one LevelKey.
	MatchFold LevelMatching = "fold"
)

// Valid reports whether m is one of the constants.
func (m LevelMatching) Valid() bool { return m == MatchAuto || m == MatchExact || m == MatchFold }

// Group partitions distinct spellings that have one LevelKey. Two are the same
// level if the returned function gives the same text for them.
func (m LevelMatching) Group(spellings []string) func(spelling string) string {
	switch {
	case m == MatchExact:
		return strings.TrimSpace
	case m == MatchFold || areCaseVariants(spellings...):
		return LevelKey
	default:
		return normalizeLevel
	}
}

// Canonical returns one spelling for all that m takes for the same identifier. Unlike
// [LevelMatching.Group], it needs no knowledge of the column's other spellings.
func (m LevelMatching) Canonical(spelling string) string {
	if m == MatchExact {
		return strings.TrimSpace(spelling)
	}
	key := LevelKey(spelling)
	if m == MatchFold || key == spelling || !strings.ContainsFunc(spelling, unicode.IsUpper) || areCaseVariants(spelling) {
		return key
	}
	return normalizeLevel(spelling)
}

// Unseen is the index of a level that training did not see.
const Unseen = -1

// A LevelIndex finds the level of a cell at prediction. Many goroutines may use one.
type LevelIndex struct {
	levels   []string
	matching LevelMatching
	key      func(string) string
	byKey    map[string]int // sharedKey if several levels have the key
	// bySpelling holds the levels that share a key. If there is any, spelling is significant in the column.
	bySpelling map[string]int
	byBoolean  map[bool]int // nil unless the levels are true and false
}

const sharedKey = -2

// NewLevelIndex returns the index of an input's levels or of the classes.
func (s *Schema) NewLevelIndex(levels []string) *LevelIndex {
	x := &LevelIndex{levels: levels, matching: s.LevelMatching, key: LevelKey, byKey: make(map[string]int, len(levels)), bySpelling: map[string]int{}}
	if x.matching == MatchExact {
		x.key = strings.TrimSpace
	} else if !s.Format1 {
		x.byBoolean = indexBooleans(levels)
	}
	for i, level := range levels {
		key := x.key(level)
		other, found := x.byKey[key]
		if !found {
			x.byKey[key] = i
			continue
		}
		if other != sharedKey {
			x.bySpelling[normalizeLevel(levels[other])] = other
		}
		x.byKey[key], x.bySpelling[normalizeLevel(level)] = sharedKey, i
	}
	return x
}

// Find returns the index of the level that text matches, or Unseen.
func (x *LevelIndex) Find(text string) int {
	key := x.key(text)
	i, found := x.byKey[key]
	switch {
	case !found:
		if value, isBoolean := booleanKeys[key]; isBoolean {
			i, found = x.byBoolean[value]
		}
	case i == sharedKey:
		i, found = x.bySpelling[normalizeLevel(text)]
	case x.matching == MatchAuto:
		found = text == x.levels[i] || x.isVariant(text, x.levels[i])
	}
	if !found {
		return Unseen
	}
	return i
}

// isVariant reports whether training would have merged text into level. In a column
// where spelling is not significant, m also matches M, and 2.0 matches 2.
func (x *LevelIndex) isVariant(text, level string) bool {
	text, level = normalizeLevel(text), normalizeLevel(level)
	if text == level || areCaseVariants(text, level) {
		return true
	}
	bothDecimals := strings.Contains(text, ".") && strings.Contains(level, ".") && !strings.EqualFold(text, level)
	return len(x.bySpelling) == 0 && hasUniformCase(text) && hasUniformCase(level) && !bothDecimals
}

var booleanKeys = map[string]bool{"true": true, "t": true, "1": true, "false": false, "f": false, "0": false}

// indexBooleans returns nil unless the levels, apart from the missing one, are one true and one false.
func indexBooleans(levels []string) map[bool]int {
	byBoolean := map[bool]int{}
	for i, level := range levels {
		if level == "" {
			continue
		}
		value, isBoolean := booleanKeys[LevelKey(level)]
		if _, repeated := byBoolean[value]; repeated || !isBoolean {
			return nil
		}
		byBoolean[value] = i
	}
	return byBoolean
}
