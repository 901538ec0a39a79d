package ingest

import (
	"fmt"
	"math"
	"slices"

	"github.com/descent/descent/internal/advice"
	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/schema"
	"github.com/descent/descent/internal/table"
)

// maxLevels is the maximum number of levels of a text column.
const maxLevels = 10_000_000

// A textColumn encodes one column of text. While the column looks like an identifier,
// a sketch replaces its dictionary, which keeps a large file's identifiers out of memory.
type textColumn struct {
	inputColumn
	dictionary                 *dictionary     // nil once replaced by the sketch
	sketch                     distinctCounter // of level keys
	sketchedWords              wordCounts      // of the cells that are not in the dictionary
	minSketchRows              int             // present cells before the dictionary may be replaced
	format1                    bool
	presentCount, missingCount int
	blockCodes                 []int32
}

func newTextColumn(in inputColumn, opts *Options, plan *readPlan) *textColumn {
	const minSketchRows, maxSketchRows, budgetPerRow = 1000, 200_000, 1024
	t := &textColumn{inputColumn: in, dictionary: newDictionary(), sketch: newDistinctCounter(sketchCapacity), format1: opts.Format1}
	switch {
	case in.requested || slices.Contains(plan.keepLevels, in.Position):
		t.minSketchRows = math.MaxInt
	case opts.Format1:
		t.minSketchRows = maxSketchRows
	default:
		t.minSketchRows = int(min(max(opts.MemoryBudget/budgetPerRow, minSketchRows), maxSketchRows))
	}
	return t
}

// isIdentifier reports whether the text differs in most rows.
func (t *textColumn) isIdentifier() bool {
	switch {
	case t.requested:
		return false
	case t.dictionary == nil && t.format1:
		return true
	case t.dictionary != nil && !t.mayBeIdentifier():
		return false
	}
	t.addDictionaryToSketch()
	distinctCount, _ := t.sketch.count()
	return isMostlyDistinct(distinctCount, t.presentCount)
}

// mayBeIdentifier bounds the number of level keys by that of spellings.
func (t *textColumn) mayBeIdentifier() bool {
	return isMostlyDistinct(len(t.dictionary.Spellings)-min(t.missingCount, 1), t.presentCount)
}

func (t *textColumn) addDictionaryToSketch() {
	if t.dictionary != nil {
		for _, spelling := range t.dictionary.Spellings {
			t.addToSketch(spelling)
		}
	}
}

func (t *textColumn) addToSketch(spelling string) {
	if spelling != "" {
		t.sketch.add(schema.HashText(schema.LevelKey(spelling)))
	}
}

func (t *textColumn) replaceDictionary() {
	t.addDictionaryToSketch()
	t.sketchedWords.addDictionary(t.dictionary)
	t.dictionary = nil
}

// limitDictionary replaces the dictionary if the rows so far suggest an identifier.
func (t *textColumn) limitDictionary() error {
	const format1Percent = 95
	if t.dictionary == nil {
		return nil
	}
	spellingCount := len(t.dictionary.Spellings)
	suspect := t.mayBeIdentifier() && (!t.format1 || 100*spellingCount > format1Percent*t.presentCount)
	if t.presentCount >= t.minSketchRows && (suspect || spellingCount > maxLevels) {
		t.replaceDictionary()
	} else if spellingCount > maxLevels {
		return fmt.Errorf("over %d different values; leave the column out with %v", maxLevels, advice.Ignore.To(t.Name))
	}
	return nil
}

// encodeTexts gives each row one entry for each text column: its code there.
func (c *collector[T]) encodeTexts(out *block.Block[T], b *table.Block, kept []int) error {
	stride := len(c.texts)
	if stride == 0 {
		return nil
	}
	out.Indices = block.Resize(out.Indices, len(kept)*stride)
	for i := range len(kept) + 1 {
		out.RowStart = append(out.RowStart, int32(i*stride))
	}
	for i, t := range c.texts {
		field := len(c.numeric.columns) + i
		t.encode(out.Indices[i:], stride, b, kept, field)
		if err := t.limitDictionary(); err != nil {
			return &table.CellError{Field: field, Problem: err.Error()}
		}
	}
	return nil
}

func (t *textColumn) encode(codes []int32, stride int, b *table.Block, kept []int, field int) {
	const unassigned = -1
	spellings := b.Levels[field]
	// Codes are assigned on first use, so that a spelling only of skipped rows gets none.
	t.blockCodes = block.Resize(t.blockCodes, len(spellings)+1)
	for i := range t.blockCodes {
		t.blockCodes[i] = unassigned
	}
	cells, width, missingCount := b.Values[field:], len(b.Values)/b.Rows, 0
	for i, r := range kept {
		local, spelling := len(spellings), ""
		if cell := cells[r*width]; math.IsNaN(cell) {
			missingCount++
		} else {
			local, spelling = int(cell), spellings[int(cell)]
		}
		if t.dictionary == nil {
			t.addToSketch(spelling)
			t.sketchedWords.add(spelling, 1)
			continue
		}
		if t.blockCodes[local] == unassigned {
			t.blockCodes[local] = t.dictionary.intern(spelling)
		}
		codes[i*stride] = t.blockCodes[local]
		t.dictionary.RowCounts[t.blockCodes[local]]++
	}
	t.missingCount += missingCount
	t.presentCount += len(kept) - missingCount
}
