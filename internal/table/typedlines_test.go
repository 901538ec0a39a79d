package table

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
)

const arffHeader = "% A comment\n@RELATION 'a b'\n\n@attribute 'the x' REAL\n@attribute class{1, 2,'it\\'s', '?'} % levels\n@data\n"

var lineFormatTests = []struct {
	text, expected string
	err            error
}{
	{text: `{"x": 6.105, "dose": "1,5", "ok": true}` + "\r\n\r\n" + `{"ok": false, "late": "a\n\u00e9", "x": null, "dose": "2,25"}` + "\n{}",
		expected: "x:number dose:number ok:text late:text / 6.105|1.5|true|_ / _|2.25|false|a\né / _|_|_|_"},
	{text: "\ufeff" + `{"x": NaN, "s": "NaN \" NaN", "day": "2024-01-01", "tags": [1], "o": null}` + "\n" + `{"\u0078": 1e3, "o": {"x": 2}}`,
		expected: `x:number s:text day:time / _|NaN " NaN|1704067200 / 1000|_|_`},
	{text: `{"id": "a"}` + "\n" + `{"id": 12345678901234567891}` + "\n" + `{"id": "b"}` + "\n" + `{"id": "c"}` + "\n" + `{"id": 2.0}`,
		expected: "id:text / a / 12345678901234567891 / b / c / 2"},
	{text: `{"x": 1, "x": 2}`, err: errDuplicateKey},
	{text: `{"x": 1} {"x": 2}`, err: errNotJSONLines},
	{text: `{"x": 1}` + "\n" + `{"x": `, err: errNotJSONLines},
	{text: `[{"x": 1}]`, err: errNotJSONLines},
	{text: "{\n  \"x\": 1\n}", err: errNotJSONLines},
	{text: `{"x": {"0": 1}}`, err: errOnlyNested},

	{text: arffHeader + "1.5,1\n% skipped\n? , 'it\\'s' % why\n-2\t'?'\n3,?\n{1 2}\n{0 7}\n{}",
		expected: "the x:number class:text / 1.5|1 / _|it's / -2|? / 3|_ / 0|2 / 7|1 / 0|1"},
	{text: "@relation r\n@attribute a date \"dd/MM/yyyy 'at' HH:mm Z\"\n@attribute b date\n@attribute c string\n@attribute d integer [0, 9]\n@data\n'02/01/1970 at 00:01 +0100',1970-01-01T00:00:05,\"a, b\",3\n",
		expected: "a:time b:time c:text d:number / 86460|5|a, b|3"},
	{text: arffHeader + "1,3\n", err: errARFFRecord},
	{text: arffHeader + "1\n", err: errARFFRecord},
	{text: arffHeader + "1,1,1\n", err: errARFFRecord},
	{text: arffHeader + "1,1,{5}\n", err: errARFFRecord},
	{text: arffHeader + "1,'1\n", err: errARFFRecord},
	{text: arffHeader + "{1 1, 0 2}\n", err: errARFFRecord},
	{text: arffHeader + "{2 1}\n", err: errARFFRecord},
	{text: "@relation r\n@attribute bag relational\n@data\n", err: errARFFHeader},
	{text: "@relation r\n@attribute x {a, b\n@data\n", err: errARFFHeader},
	{text: "@relation r\n@attribute x real\n", err: errARFFHeader},
}

func TestJSONLinesAndARFF(t *testing.T) {
	for _, test := range lineFormatTests {
		got, err := readFile(t, writeTempFile(t, test.text), Options{})
		if !errors.Is(err, test.err) || err == nil && got.String() != test.expected {
			t.Errorf("%q: got %q and %v, expected %q and %v", test.text, got, err, test.expected, test.err)
		}
	}
}

func TestLargeJSONLines(t *testing.T) {
	const rowCount = 20_000
	var expected []string
	text := joinLines(rowCount, func(i int) string {
		record, last := map[string]any{"city": fmt.Sprint("c\t", i%7), "x": float64(i) / 8}, "_"
		if i == rowCount-1 {
			record["z"], last = 1, "1"
		}
		expected = append(expected, fmt.Sprintf("%s|%v|%s", record["city"], record["x"], last))
		line, _ := json.Marshal(record)
		return string(line)
	})
	path := writeTempFile(t, text)
	if got := mustRead(t, writeTempFile(t, compress(t, "gzip", text)), Options{Threads: 3}); !slices.Equal(got.rows, expected) {
		t.Errorf("got %d rows of %s", len(got.rows), got.columns)
	}
	if !slices.Equal(readParts(t, path, 3), expected) {
		t.Error("the shares differ from the whole")
	}
	feedStdin(t, text, false)
	if got := mustRead(t, "-", Options{OnePass: true, KeepRecords: true}); !slices.Equal(got.rows, expected) {
		t.Errorf("got %d rows from standard input", len(got.rows))
	}
	got, err := readFile(t, writeTempFile(t, text+`{"x": -Infinity}`), Options{})
	if !strings.Contains(fmt.Sprint(err), "line 20001, column 2") || len(got.rows) != rowCount {
		t.Errorf("got %d rows and %v", len(got.rows), err)
	}
}

func TestWideSparseARFF(t *testing.T) {
	const width, rowCount = 4000, 600 // the header is longer than headBytes
	header := "@relation r\n" + joinLines(width, func(i int) string { return fmt.Sprintf("@attribute word%d numeric", i) }) + "@data\n"
	s := mustOpen(t, writeTempFile(t, header+joinLines(rowCount, func(i int) string { return fmt.Sprintf("{%d 2}", i) })), Options{})
	rows, total := 0, 0.0
	requireNoError(t, s.Scan(t.Context(), allFields(s, Empty), 2, Sink{Commit: func(_ int, b *Block) error {
		rows, total = rows+b.Rows, total+sumValues(b.Values)
		return nil
	}}))
	if len(s.Columns()) != width || rows != rowCount || total != 2*rowCount {
		t.Errorf("got %d columns, %d rows and a total of %v", len(s.Columns()), rows, total)
	}
}

// FuzzLineFormats checks that no input panics, and that JSON Lines yields one row for each line that is not blank,
// with the members that encoding/json finds.
func FuzzLineFormats(f *testing.F) {
	for _, test := range lineFormatTests {
		f.Add(test.text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, err := readFile(t, writeTempFile(t, text), Options{})
		if err != nil || !strings.HasPrefix(text, `{"`) {
			return
		}
		records := slices.DeleteFunc(strings.FieldsFunc(text, func(r rune) bool { return r == '\n' || r == '\r' }), func(line string) bool { return !strings.Contains(line, "{") })
		if len(got.rows) != len(records) {
			t.Fatalf("got %d rows for %d records", len(got.rows), len(records))
		}
		for _, record := range records {
			var expected map[string]json.RawMessage
			if json.Unmarshal([]byte(record), &expected) != nil {
				continue // NaN, or padding that is not JSON whitespace
			}
			rest := []byte(strings.TrimSpace(record))[1:]
			for range expected {
				var name, value []byte
				name, rest = cutJSONValue(rest)
				value, rest = cutJSONValue(rest)
				if string(value) != string(expected[string(unquoteJSON(name))]) {
					t.Errorf("%s: got %s for %s", record, value, name)
				}
			}
		}
	})
}
