package table

import (
	"bytes"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/descent/descent/internal/table/cell"
	"github.com/descent/descent/internal/table/lex"
)

var (
	errNotJSONLines = errors.New(`expected one JSON object on each line; convert a JSON array with jq -c '.[]'`)
	errDuplicateKey = errors.New("duplicate key")
)

// isJSON reports whether text begins with a JSON object, or with an array.
func isJSON(text []byte) bool {
	text = bytes.TrimSpace(text)
	if len(text) < 2 {
		return false
	}
	next := bytes.TrimSpace(text[1:])[0]
	return text[0] == '{' && (next == '"' || next == '}') || text[0] == '[' && (next == '{' || lex.IsLineEnd(text[1]))
}

// A keyTable numbers the keys of JSON objects in order of first appearance.
type keyTable struct {
	keys    []string
	indices map[string]int
}

func (t *keyTable) add(key string) int {
	if t.indices == nil {
		t.indices = map[string]int{}
	}
	t.indices[key], t.keys = len(t.keys), append(t.keys, key)
	return len(t.keys) - 1
}

// openJSONLines reads the whole file once, since any record may bring a new key.
func openJSONLines(text *textFile) (format, error) {
	text.syntax = lineSyntax
	file := &lineFile{Source: text.source, text: text, omitsNulls: true, newDecoder: func() recordDecoder { return new(jsonDecoder) }}
	schema := typedSchema{missing: &file.settings.missing}
	var keys keyTable
	err := file.survey(func(decoder recordDecoder, cells []typedCell) error {
		d := decoder.(*jsonDecoder)
		for _, key := range d.keys[len(d.columns):] {
			index, ok := keys.indices[key]
			if !ok {
				index = keys.add(key)
				schema.addColumn(typedColumn{name: key})
			}
			d.columns = append(d.columns, index)
		}
		if len(keys.keys) > maxColumns {
			return errTooWide
		}
		for i := range cells {
			c := &cells[i]
			index := d.columns[c.column]
			if c.kind == nestedKind {
				schema.columns[index].omitted = true
			} else {
				schema.addCell(index, c)
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	columnOfKey := map[string]int{}
	for _, c := range schema.columns {
		if !c.omitted {
			columnOfKey[c.name] = len(columnOfKey)
		}
	}
	file.parsers, err = schema.applyTo(file.Source)
	if err != nil {
		return nil, err
	}
	file.limitChunkSize(len(file.columns))
	file.newDecoder = func() recordDecoder { return &jsonDecoder{columnOfKey: columnOfKey} }
	return file, nil
}

// nestedKind marks an array or object in a survey's cells.
const nestedKind = Clock + 1

// A jsonDecoder parses lines that each hold one object.
type jsonDecoder struct {
	// columnOfKey numbers the cells, and omits other keys. If it is nil, cells are numbered by the keyTable.
	columnOfKey map[string]int

	keyTable
	columns    []int // of each key, or noColumn
	lastRecord []int // in which each key appeared
	record     int
	input      bytes.Buffer
	tokens     jsontext.Decoder
}

func (d *jsonDecoder) appendCells(cells []typedCell, line []byte) ([]typedCell, bool, error) {
	if d.columnOfKey == nil {
		if err := d.validate(line); err != nil {
			return nil, false, err
		}
	}
	d.record++
	for key, rest := -1, line[1:]; ; {
		var name, value []byte
		name, rest = cutJSONValue(rest)
		value, rest = cutJSONValue(rest)
		if len(value) == 0 {
			return cells, true, nil
		}
		var err error
		key, err = d.findKey(unquoteJSON(name), key+1)
		if err != nil {
			return nil, false, err
		}
		column := key
		if d.columnOfKey != nil {
			column = d.columns[key]
		}
		if column != noColumn {
			cells = append(cells, typedCell{column: int32(column)})
			decodeJSONValue(&cells[len(cells)-1], value)
		}
	}
}

// validate checks that line is one object. Only the survey does, since a scan reads the same lines.
func (d *jsonDecoder) validate(line []byte) error {
	if line[0] != '{' {
		return errNotJSONLines
	}
	if d.checkSyntax(line) == nil {
		return nil
	}
	return d.checkSyntax(replaceNonFinite(line))
}

func (d *jsonDecoder) checkSyntax(line []byte) error {
	d.input = *bytes.NewBuffer(line)
	d.tokens.Reset(&d.input, jsontext.AllowDuplicateNames(true)) // findKey detects them faster
	object, err := d.tokens.ReadValue()
	if err != nil {
		return fmt.Errorf("%w (%w)", errNotJSONLines, err)
	}
	if len(object) != len(line) {
		return errNotJSONLines
	}
	return nil
}

// cutJSONValue returns the next name or value among the members of a valid object, or nothing at its end.
// It is several times faster than reading tokens from a jsontext.Decoder.
func cutJSONValue(text []byte) (value, rest []byte) {
	start := 0
	for start < len(text) && (text[start] <= ' ' || text[start] == ',' || text[start] == ':') {
		start++
	}
	end, depth := start, 0
	for ; end < len(text); end++ {
		switch c := text[end]; {
		case c >= '-' && c <= '9':
		case c == '"':
			for end++; end < len(text) && text[end] != '"'; end++ {
				if text[end] == '\\' {
					end++
				}
			}
		case c == '{' || c == '[':
			depth++
		case depth > 0 && (c == '}' || c == ']'):
			depth--
		case depth == 0 && (c == ',' || c == ':' || c == '}' || c <= ' '):
			return text[start:end], text[end:]
		}
	}
	return nil, nil
}

// findKey returns the index of a key. Records usually repeat one order, so it tries the likely index first.
func (d *jsonDecoder) findKey(key []byte, likely int) (int, error) {
	index, ok := likely, likely < len(d.keys) && d.keys[likely] == string(key)
	if !ok {
		index, ok = d.indices[string(key)]
	}
	if !ok {
		index = d.addKey(string(key))
	}
	if d.lastRecord[index] == d.record {
		return 0, fmt.Errorf("%w %s: keep one value", errDuplicateKey, quoteCell(key))
	}
	d.lastRecord[index] = d.record
	return index, nil
}

func (d *jsonDecoder) addKey(key string) int {
	d.lastRecord = append(d.lastRecord, 0)
	if column, ok := d.columnOfKey[key]; ok {
		d.columns = append(d.columns, column)
	} else if d.columnOfKey != nil {
		d.columns = append(d.columns, noColumn)
	}
	return d.add(key)
}

// decodeJSONValue sets c to a valid JSON value.
func decodeJSONValue(c *typedCell, value []byte) {
	switch value[0] {
	case 'n', 'N': // null and NaN
	case '"':
		c.kind, c.text = Text, unquoteJSON(value)
	case 't', 'f':
		c.kind, c.boolean, c.text = Text, true, value
	case '{', '[':
		c.kind = nestedKind
	default:
		number, finite := cell.ParseFloat(value, '.')
		if !finite && value[0] == '-' {
			number = math.Inf(-1)
		} else if !finite {
			number = math.Inf(1)
		}
		c.kind, c.value = Number, number
		if finite && math.Abs(number) >= maxExactInteger && !bytes.ContainsAny(value, ".eE") {
			c.text = value // as a label, a long ID keeps all its digits
		}
	}
}

const maxExactInteger = 1 << 53

// unquoteJSON returns the content of a valid JSON string.
func unquoteJSON(quoted []byte) []byte {
	if len(quoted) >= 2 && !slices.Contains(quoted, '\\') {
		return quoted[1 : len(quoted)-1]
	}
	text, _ := jsontext.AppendUnquote(nil, quoted)
	return text
}

// replaceNonFinite turns the NaN and Infinity that Python's json module writes into valid JSON.
func replaceNonFinite(line []byte) []byte {
	result := make([]byte, 0, len(line))
	for inString := false; len(line) > 0; {
		length, replacement := 1, line[:1]
		switch {
		case line[0] == '"':
			inString = !inString
		case inString && line[0] == '\\' && len(line) > 1:
			length, replacement = 2, line[:2]
		case inString:
		case bytes.HasPrefix(line, []byte("NaN")):
			length, replacement = len("NaN"), []byte("null")
		case bytes.HasPrefix(line, []byte("Infinity")):
			length, replacement = len("Infinity"), []byte("1e999")
		}
		result, line = append(result, replacement...), line[length:]
	}
	return result
}
