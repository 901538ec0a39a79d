package export

import (
	"slices"
	"strings"
	"testing"
	"unicode"

	"pgregory.net/rapid"

	"github.com/descent/descent/internal/schema"
)

// findLevel applies a table as both formats do.
func findLevel(table *levelTable, text string) int {
	text = strings.Trim(text, " ")
	if table.maxWords > 1 {
		text = collapseSpaces(text)
	}
	if level, found := table.exact[text]; found {
		return level
	}
	return table.findFolded(text)
}

func TestLevelTableMatchesThePredictor(t *testing.T) {
	words := rapid.SampledFrom([]string{"New", "york", "de", "AA", "Aa", "b1c", "M", "eBay", "O'Neil", "12", "2.0", "2.50", "True", "false", "NO", "St."})
	phrases := rapid.Map(rapid.SliceOfN(words, 0, 2), func(words []string) string { return strings.Join(words, " ") })
	rapid.Check(t, func(t *rapid.T) {
		s := &schema.Schema{LevelMatching: rapid.SampledFrom([]schema.LevelMatching{schema.MatchAuto, schema.MatchExact, schema.MatchFold}).Draw(t, "matching")}
		levels := rapid.SliceOfNDistinct(phrases, 1, 4, rapid.ID).Draw(t, "levels")
		table, index := newLevelTable(s, levels, &missingTokens{}), s.NewLevelIndex(levels)
		for _, level := range slices.Concat(levels, levels, levels, []string{"1", "f"}) {
			var cell strings.Builder
			for _, r := range " " + level {
				cell.WriteString(rapid.SampledFrom([]string{string(r), string(unicode.ToUpper(r)), string(unicode.ToLower(r))}).Draw(t, "letter"))
				if r == ' ' && rapid.Bool().Draw(t, "doubled") {
					cell.WriteByte(' ')
				}
			}
			cell.WriteString(rapid.SampledFrom([]string{"", "", " ", "."}).Draw(t, "ending"))
			expected := index.Find(cell.String())
			if expected == schema.Unseen {
				expected = len(levels)
			}
			if actual := findLevel(table, cell.String()); actual != expected {
				t.Fatalf("%q has level %d among %q, expected %d", cell.String(), actual, levels, expected)
			}
		}
	})
}
