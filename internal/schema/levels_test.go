package schema

import (
	"slices"
	"strings"
	"testing"
)

func countGroups(m LevelMatching, spellings []string) int {
	groupOf, groups := m.Group(spellings), map[string]bool{}
	for _, spelling := range spellings {
		groups[groupOf(spelling)] = true
	}
	return len(groups)
}

func TestAutoMatchingMergesWordsOnly(t *testing.T) {
	for list, expected := range map[string]int{
		"Male|male|MALE": 1, "yes|Yes|YES": 1, "no|No|NO": 1, "Red|red": 1, "Jan.|JAN": 1, "Zürich|ZÜRICH": 1, "Москва|москва": 1,
		"New York, NY|new  york, ny": 1, "Don't know|DON’T KNOW": 1, "A  B|A B": 1,
		"AA|Aa|aa": 3, "A|a": 2, "AAA|Aaa": 2, "Baa|BAA": 2, "ABC|abc": 2, "AABBCC|aabbcc": 2, "mW|MW": 2, "CO|Co": 2,
		"250.0|250.00|250": 3, "BRCA1|Brca1": 2, "eBay|Ebay|ebay": 3, "Type A|Type a": 2, "Genotype AA|Genotype Aa|Genotype aa": 3,
	} {
		spellings := strings.Split(list, "|")
		for _, spelling := range spellings {
			if LevelKey(spelling) != LevelKey(spellings[0]) {
				t.Errorf("%q has the keys %q and %q", list, LevelKey(spelling), LevelKey(spellings[0]))
			}
		}
		auto, exact, fold := countGroups(MatchAuto, spellings), countGroups(MatchExact, spellings), countGroups(MatchFold, spellings)
		if auto != expected || exact != len(spellings) || fold != 1 {
			t.Errorf("%q gives %d levels, expected %d; %d if exact and %d if folded", list, auto, expected, exact, fold)
		}
	}
}

func TestLevelIndexFind(t *testing.T) {
	format1 := Schema{LevelMatching: MatchFold, Format1: true}
	for _, c := range []struct {
		schema       Schema
		levels, text string
		expected     int
	}{
		{Schema{}, "Female|Male", " MALE", 1}, {Schema{}, "F|M", "m", 1}, {Schema{}, "1|2|3+", "2.0", 1},
		{Schema{}, "AA|Aa|aa", "Aa", 1}, {Schema{}, "AA|Aa|BB", "aa", Unseen}, {Schema{}, "AA|Aa|BB", "bb", Unseen},
		{Schema{}, "AA|Aa|Other", "OTHER", 2}, {Schema{}, "kW|mW", "MW", Unseen}, {Schema{}, "250.0|V45", "250.00", Unseen},
		{Schema{}, "False|True", "1", 1}, {Schema{}, "False|True|", "0.0", 0}, {Schema{}, "0|1", "TRUE", 1},
		{Schema{}, "F|M", "0", Unseen}, {Schema{}, "0|1|2", "true", Unseen}, {Schema{}, "a|b|", "", 2}, {Schema{}, "a|b", "", Unseen},
		{Schema{LevelMatching: MatchExact}, "Female|Male", "male", Unseen}, {Schema{LevelMatching: MatchExact}, "Female|Male", "Male ", 1},
		{Schema{LevelMatching: MatchFold}, "kW|mW", "MW", 1},
		{format1, "AA|BB", "Aa", 0}, {format1, "250.0|V45", "250.00", 0}, {format1, "False|True", "1", Unseen},
	} {
		if got := c.schema.NewLevelIndex(strings.Split(c.levels, "|")).Find(c.text); got != c.expected {
			t.Errorf("%q among %q under %q: got %d, expected %d", c.text, c.levels, c.schema.LevelMatching, got, c.expected)
		}
	}
}

func FuzzEveryLevelFindsItself(f *testing.F) {
	f.Add("Male|male|AA|Aa|2|2.0|St.|st")
	f.Fuzz(func(t *testing.T, list string) {
		spellings := strings.Split(list, "|")
		slices.SortFunc(spellings, func(a, b string) int { return strings.Compare(normalizeLevel(a), normalizeLevel(b)) })
		levels := slices.CompactFunc(spellings, func(a, b string) bool { return normalizeLevel(a) == normalizeLevel(b) })
		index := new(Schema).NewLevelIndex(levels)
		for i, level := range levels {
			if got := index.Find(level); got != i {
				t.Errorf("%q is level %d of %q, and is found at %d", level, i, levels, got)
			}
		}
	})
}
