package export

import (
	"maps"
	"math/bits"
	"slices"
	"strconv"

	"github.com/descent/descent/internal/onnx"
)

// noLevel is the result of a lookup that finds no entry.
const noLevel = -1

// readLevels returns the level of each text column. Columns of similar word counts share their
// string operations, since ONNX Runtime's time to load grows faster than the square of their number.
func (r *onnxCellReader) readLevels(columns []*column) map[*column]onnx.Value {
	groups, levels := map[int][]*column{}, map[*column]onnx.Value{}
	for _, c := range columns {
		if c.levels != nil {
			size := bits.Len(uint(c.levels.maxWords - 1))
			groups[size] = append(groups[size], c)
		}
	}
	for _, size := range slices.Sorted(maps.Keys(groups)) {
		matrix := r.readLevelMatrix(groups[size])
		for i, c := range groups[size] {
			levels[c] = r.Apply("Gather", matrix, r.Int(i))
		}
	}
	return levels
}

// readLevelMatrix applies the columns' tables, and returns the levels as columns × rows.
func (r *onnxCellReader) readLevelMatrix(columns []*column) onnx.Value {
	count, maxWords := len(columns), 1
	inputs, unseen := make([]onnx.Value, count), make([]int, count)
	exact, folded := make([]map[string]int, count), make([]map[string]int, count)
	for i, c := range columns {
		inputs[i], unseen[i], exact[i], folded[i] = onnx.Value(c.Name), c.levels.unseen, c.levels.exact, c.levels.folded
		maxWords = max(maxWords, c.levels.maxWords)
	}
	text := r.trim(r.collapseSpaces(r.Concat(0, inputs...), maxWords))
	level := r.lookUp(r.lowerASCII(text), folded)
	if columns[0].levels.skipsMixedCase {
		level = r.Apply("Where", r.Reshape(r.matches(text, `(?s).*(`+mixedCase.String()+`).*`), count, -1), r.Int(noLevel), level)
	}
	orElse := func(level, fallback onnx.Value) onnx.Value {
		return r.Apply("Where", r.Apply("Equal", level, r.Int(noLevel)), fallback, level)
	}
	return orElse(r.lookUp(text, exact), orElse(level, r.Reshape(r.Ints(unseen...), count, 1)))
}

// collapseSpaces leaves one space between each of the first wordCount words. It may add final spaces.
func (r *onnxCellReader) collapseSpaces(text onnx.Value, wordCount int) onnx.Value {
	if wordCount == 1 {
		return text
	}
	words := r.split(text, "", wordCount)
	text = words[0]
	for _, word := range words[1:] {
		text = r.Apply("StringConcat", r.Apply("StringConcat", text, r.Text(" ")), word)
	}
	return text
}

func (r *onnxCellReader) lowerASCII(text onnx.Value) onnx.Value {
	// The op's default locale, en_US, is not installed everywhere. It rejects an empty vector, and so gets one more element.
	attributes := onnx.Attributes{}.Text("case_change_action", "LOWER").Int("is_case_sensitive", 1).Text("locale", "C")
	lowered := r.ApplyWith("StringNormalizer", attributes, r.Concat(0, text, r.Texts([]string{"x"}, 1)))
	return r.Apply("Slice", lowered, r.Ints(0), r.Ints(-1))
}

// paddings are the usual forms of outer white space that StringSplit does not remove.
var paddings = []struct{ before, after string }{{"", ""}, {"", "\t"}, {"", "\r"}, {"", "\n"}, {"", "\u00a0"}, {"\t", ""}, {"\u00a0", ""}}

// lookUp finds the cells of several columns, which text holds one after another, each in its own table.
func (r *onnxCellReader) lookUp(text onnx.Value, tables []map[string]int) onnx.Value {
	prefixes, merged := make([]string, len(tables)), map[string]int{}
	for i, table := range tables {
		prefixes[i] = strconv.Itoa(i) + " "
		for _, padding := range paddings {
			for key, level := range table {
				merged[prefixes[i]+padding.before+key+padding.after] = level
			}
		}
	}
	if len(merged) == 0 {
		return r.Expand(r.Int(noLevel), len(tables), 1)
	}
	keys, levels := listEntries(merged)
	prefixed := r.Apply("StringConcat", r.Texts(prefixes, len(tables), 1), r.Reshape(text, len(tables), -1))
	return r.ApplyWith("LabelEncoder", onnx.Attributes{}.Texts("keys_strings", keys).Ints("values_int64s", levels).Int("default_int64", noLevel), prefixed)
}
