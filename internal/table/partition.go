package table

import (
	"errors"
	"math"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"github.com/descent/descent/internal/schema"
)

// hiveNull is the directory value with which Hive, Spark and Arrow write a missing key.
const hiveNull = "__HIVE_DEFAULT_PARTITION__"

// parsePartitions returns the key=value directories of a path, outermost first.
func parsePartitions(path string) (keys []string, values map[string]string) {
	values = map[string]string{}
	for part := range strings.SplitSeq(filepath.ToSlash(filepath.Dir(path)), "/") {
		key, value, ok := strings.Cut(part, "=")
		if !ok || key == "" {
			continue
		}
		key, value = unescapePathPart(key), unescapePathPart(value)
		if value == hiveNull {
			value = ""
		}
		if _, repeated := values[key]; !repeated {
			keys = append(keys, key)
		}
		values[key] = value
	}
	return keys, values
}

func unescapePathPart(part string) string {
	if unescaped, err := url.PathUnescape(part); err == nil {
		return unescaped
	}
	return part
}

// findPartitionKeys returns the keys that become columns, and those that only some paths have.
// A key with one value may name an unrelated parent directory, so it counts only if the caller expects it.
func findPartitionKeys(paths []string, expected []Column) (keys, partial []string) {
	var all []string
	counts, firstValues, varies := map[string]int{}, map[string]string{}, map[string]bool{}
	for _, path := range paths {
		pathKeys, values := parsePartitions(path)
		for _, key := range pathKeys {
			if counts[key] == 0 {
				all, firstValues[key] = append(all, key), values[key]
			}
			counts[key]++
			varies[key] = varies[key] || values[key] != firstValues[key]
		}
	}
	for _, key := range all {
		if counts[key] < len(paths) {
			partial = append(partial, key)
		} else if varies[key] || containsName(expected, key) {
			keys = append(keys, key)
		}
	}
	return keys, partial
}

func containsName(columns []Column, name string) bool {
	folded := schema.Fold(name)
	return slices.ContainsFunc(columns, func(c Column) bool { return schema.Fold(c.Name) == folded })
}

// A partitionTable has a column for each partition key, and a row for each file.
type partitionTable struct {
	*Source
	keys    []string
	parsers []cellParser
}

// newPartitionTable infers the kind of each key from its values, as for the strings of a typed file.
func newPartitionTable(paths, keys []string, settings *settings) *partitionTable {
	t := &partitionTable{Source: &Source{settings: settings}, keys: keys}
	columns := typedSchema{missing: &settings.missing}
	for _, key := range keys {
		columns.addColumn(typedColumn{name: key})
	}
	for _, path := range paths {
		_, values := parsePartitions(path)
		for i, key := range keys {
			columns.addCell(i, &typedCell{kind: Text, text: []byte(values[key])})
		}
	}
	t.parsers, _ = columns.applyTo(t.Source) // fails only if there is no key
	return t
}

// A constantField has one value in all rows of a file.
type constantField struct {
	value  float64
	levels []string // of a Text field that is not missing
}

var missingField = constantField{value: math.NaN()}

// readField returns the value of one of the table's columns for the file at path.
func (t *partitionTable) readField(path string, f Field) (constantField, error) {
	_, values := parsePartitions(path)
	d := newFieldDecoder(t.Source, t.parsers, f, 1)
	d.beginBlock()
	value, err := d.decode(&typedCell{kind: Text, text: []byte(values[t.keys[f.Column]])})
	return constantField{value, d.blockLevels()}, err
}

// A blockWidener inserts constant fields among those that a file's scan yields.
type blockWidener struct {
	sink       Sink
	fileFields []int // for each field, its index in the file's blocks, or noColumn
	constants  []constantField
	blocks     []Block // of each worker
}

func (w *blockWidener) process(worker int, narrow *Block) error {
	wide, width := &w.blocks[worker], len(w.fileFields)
	wide.Index, wide.Rows = narrow.Index, narrow.Rows
	wide.Values, wide.Levels = resize(wide.Values, wide.Rows*width), resize(wide.Levels, width)
	narrowWidth := len(narrow.Values) / max(1, narrow.Rows)
	for field, fileField := range w.fileFields {
		if fileField == noColumn {
			wide.Levels[field] = w.constants[field].levels[:min(wide.Rows, len(w.constants[field].levels))]
		} else {
			wide.Levels[field] = narrow.Levels[fileField]
		}
	}
	for row := range wide.Rows {
		in, out := narrow.Values[row*narrowWidth:], wide.Values[row*width:]
		for field, fileField := range w.fileFields {
			if fileField == noColumn {
				out[field] = w.constants[field].value
			} else {
				out[field] = in[fileField]
			}
		}
	}
	return w.forward(w.sink.Process, worker)
}

func (w *blockWidener) commit(worker int, _ *Block) error { return w.forward(w.sink.Commit, worker) }

// forward passes a worker's block to one stage of the sink, and renumbers the field of a CellError.
func (w *blockWidener) forward(stage func(int, *Block) error, worker int) error {
	if stage == nil {
		return nil
	}
	err := stage(worker, &w.blocks[worker])
	if e, ok := errors.AsType[*CellError](err); ok && e.Field >= 0 && e.Field < len(w.fileFields) {
		e.Field = w.fileFields[e.Field]
	}
	return err
}
