package ingest

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/descent/descent/internal/schema"
)

// A dictionary gives each distinct spelling a code, in order of first appearance.
// Its fields are exported for exchange between ranks.
type dictionary struct {
	Spellings []string // "" stands for a missing cell
	RowCounts []int
	codes     map[string]int32
}

func newDictionary() *dictionary { return &dictionary{codes: map[string]int32{}} }

// intern returns the code of spelling, adding it if it is new.
func (d *dictionary) intern(spelling string) int32 {
	code, found := d.codes[spelling]
	if !found {
		code = int32(len(d.Spellings))
		d.codes[spelling] = code
		d.Spellings, d.RowCounts = append(d.Spellings, spelling), append(d.RowCounts, 0)
	}
	return code
}

// A levelSet is a dictionary's spellings, merged into sorted levels. It does not depend on the order of the rows.
type levelSet struct {
	levels      []string
	indexByCode []int32
	// mergedPair and distinctPair are examples of similar spellings that were, and were not, merged. Either may be nil.
	mergedPair, distinctPair []string
}

// A sortEntry is a spelling with what orders it.
type sortEntry struct {
	key    string
	number float64 // 0 unless every key is a number
	code   int32
}

// buildLevels merges the spellings that have at least minRows rows. Each level takes its most frequent spelling.
func (d *dictionary) buildLevels(matching schema.LevelMatching, minRows int) *levelSet {
	entries, numeric := d.sortEntries(minRows)
	set := &levelSet{indexByCode: make([]int32, len(d.Spellings))}
	for len(entries) > 0 {
		n := 1
		for n < len(entries) && entries[n].key == entries[0].key {
			n++
		}
		set.addLevels(d, entries[:n], matching)
		entries = entries[n:]
	}
	if set.distinctPair != nil && !numeric {
		set.sortBySpelling()
	}
	return set
}

// sortEntries orders spellings by number or by key, and those with one key by descending frequency.
func (d *dictionary) sortEntries(minRows int) (entries []sortEntry, numeric bool) {
	entries, numeric = make([]sortEntry, 0, len(d.Spellings)), true
	for code, spelling := range d.Spellings {
		if d.RowCounts[code] < minRows {
			continue
		}
		e := sortEntry{key: schema.LevelKey(spelling), code: int32(code)}
		if numeric && e.key != "" {
			var err error
			e.number, err = strconv.ParseFloat(e.key, 64)
			numeric = err == nil
		}
		entries = append(entries, e)
	}
	slices.SortFunc(entries, func(a, b sortEntry) int {
		switch {
		case a.key == b.key:
			return cmp.Or(d.RowCounts[b.code]-d.RowCounts[a.code], strings.Compare(d.Spellings[a.code], d.Spellings[b.code]))
		case numeric && a.key != "" && b.key != "" && cmp.Compare(a.number, b.number) != 0:
			return cmp.Compare(a.number, b.number)
		default:
			return compareMissingLast(a.key, b.key)
		}
	})
	return entries, numeric
}

// compareMissingLast keeps the missing level from being the reference, which is the first.
func compareMissingLast(a, b string) int {
	if a == "" || b == "" {
		return len(b) - len(a)
	}
	return strings.Compare(a, b)
}

// addLevels appends the levels of entries that have one key.
func (s *levelSet) addLevels(d *dictionary, entries []sortEntry, matching schema.LevelMatching) {
	first := len(s.levels)
	if len(entries) == 1 {
		s.indexByCode[entries[0].code], s.levels = int32(first), append(s.levels, d.Spellings[entries[0].code])
		return
	}
	var spellings []string
	for _, e := range entries {
		spellings = append(spellings, d.Spellings[e.code])
	}
	groupOf, levelByGroup := matching.Group(spellings), map[string]string{}
	for _, spelling := range spellings {
		if level, found := levelByGroup[groupOf(spelling)]; !found {
			levelByGroup[groupOf(spelling)], s.levels = spelling, append(s.levels, spelling)
		} else if s.mergedPair == nil {
			s.mergedPair = []string{level, spelling}
		}
	}
	added := s.levels[first:]
	slices.Sort(added)
	if len(added) > 1 && s.distinctPair == nil {
		s.distinctPair = slices.Clone(added[:2])
	}
	for i, spelling := range spellings {
		offset, _ := slices.BinarySearch(added, levelByGroup[groupOf(spelling)])
		s.indexByCode[entries[i].code] = int32(first + offset)
	}
}

// sortBySpelling orders the levels of a column in which case is significant.
func (s *levelSet) sortBySpelling() {
	sorted := slices.SortedFunc(slices.Values(s.levels), compareMissingLast)
	for code, index := range s.indexByCode {
		sortedIndex, _ := slices.BinarySearchFunc(sorted, s.levels[index], compareMissingLast)
		s.indexByCode[code] = int32(sortedIndex)
	}
	s.levels = sorted
}
