package table

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/parquet-go/parquet-go"
	parquetcompress "github.com/parquet-go/parquet-go/compress"
)

type parquetRow struct {
	X      *float64  `parquet:"x,optional"`
	Small  float32   `parquet:"small,dict"`
	N      uint64    `parquet:"n"`
	City   string    `parquet:"city,dict"`
	ID     string    `parquet:"id,plain"`
	Digits string    `parquet:"digits"`
	OK     bool      `parquet:"ok"`
	When   time.Time `parquet:"when,timestamp(millisecond)"`
	Day    int32     `parquet:"day,date"`
	Tags   []string  `parquet:"tags"`
}

func encodeParquet(t *testing.T, rows []parquetRow) string {
	var out bytes.Buffer
	if err := parquet.Write(&out, rows, parquet.MaxRowsPerRowGroup(25000), parquet.PageBufferSize(9000), parquet.Compression(&parquet.Snappy)); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestParquet(t *testing.T) {
	rows := make([]parquetRow, 70000)
	var expected []string
	for i := range rows {
		r := parquetRow{
			Small: float32(i%4) / 4, N: uint64(i), City: []string{"Oslo", " Oslo", "Rome"}[i%3], ID: fmt.Sprint("u", i),
			Digits: fmt.Sprint(i % 7), OK: i%5 == 0, When: time.UnixMilli(int64(i) * 1000), Day: int32(i % 2),
		}
		x := "_"
		if i%3 > 0 {
			r.X, x = new(float64(i)+0.5), fmt.Sprint(i, ".5")
		}
		rows[i], expected = r, append(expected, fmt.Sprintf("%s|%v|%d|%s|%s|%s|%v|%d|%d", x, r.Small, i, strings.TrimSpace(r.City), r.ID, r.Digits, r.OK, i, r.Day*86400))
	}
	content := encodeParquet(t, rows)
	path := writeTempFile(t, content)
	got := mustRead(t, path, Options{})
	if got.columns != "x:number small:number n:number city:text id:text digits:number ok:text when:time day:time" ||
		!slices.Equal(got.rows, expected) || !strings.Contains(got.notes, `"tags"`) {
		t.Errorf("got %s, %v, with notes %q", got.columns, got.rows[:3], got.notes)
	}
	if !slices.Equal(readParts(t, path, 4), expected) {
		t.Error("the shares differ from the whole")
	}
	feedStdin(t, content, false)
	if got := mustRead(t, "-", Options{OnePass: true}); !slices.Equal(got.rows, expected) {
		t.Error("standard input differs")
	}

	rows[60001].X, rows[60002].Digits = new(math.Inf(1)), "many"
	got, err := readFile(t, writeTempFile(t, encodeParquet(t, rows)), Options{})
	if !strings.Contains(fmt.Sprint(err), `row 60002, column 1 ("x")`) || !slices.Equal(got.rows, expected[:60001]) {
		t.Errorf("got %d rows before the error", len(got.rows))
	}
}

func TestParquetAsTextAndWithMissingValues(t *testing.T) {
	path := writeTempFile(t, encodeParquet(t, []parquetRow{{X: new(3.0), Small: 0.1, N: math.MaxUint64, City: "NA", Digits: "-9", When: time.UnixMilli(1500), Day: 1}}))
	got, err := scanAll(t, mustOpen(t, path, Options{}), Text, 0)
	if expected := "3|0.1|18446744073709551615|NA|_|-9|false|1970-01-01 00:00:01.5|1970-01-02"; err != nil || got.rows[0] != expected {
		t.Errorf("got %s, %v", got, err)
	}
	if got := mustRead(t, path, Options{NA: []string{"3", "0.1", "-9"}}); !strings.HasPrefix(got.rows[0], "_|_|1844") || !strings.Contains(got.rows[0], "_|_|_|false") {
		t.Errorf("got %s", got)
	}
}

func TestCorruptParquetNeverPanics(t *testing.T) {
	content := encodeParquet(t, []parquetRow{{X: new(1.0), City: "a", ID: "b", Digits: "1"}, {City: "c"}})
	failures := 0
	for i := 5; i < len(content)-8; i += 7 {
		corrupt := []byte(content)
		corrupt[i] ^= 0x15
		if _, err := readFile(t, writeTempFile(t, string(corrupt)), Options{}); err != nil {
			failures++
		}
	}
	if failures == 0 {
		t.Error("no corruption was detected")
	}
}

// arrowSchemaSample is pyarrow's serialization of wait: duration[us], lag: duration[ms], zip: dictionary<string>,
// code: dictionary<int64>, at: timestamp[ms, America/New_York] and fixed: timestamp[ms, +05:30].
const arrowSchemaSample = "/////+gBAAAQAAAAAAAKAAwABgAFAAgACgAAAAABBAAEAAAAxP7//wQAAAAGAAAAkAEAAFQBAAAEAQAAlAAAAEQAAAAEAAAAmP7//wAAAQoQAAAAGAAAAAQA" +
	"AAAAAAAABQAAAGZpeGVkAAAAyP///wAAAQAEAAAABgAAACswNTozMAAA1P7//wAAAQoQAAAAHAAAAAQAAAAAAAAAAgAAAGF0AAAIAAwABgAIAAgAAAAAAAEA" +
	"BAAAABAAAABBbWVyaWNhL05ld19Zb3JrAAAAAKT///8AAAECFAAAAEQAAAAgAAAABAAAAAAAAAAEAAAAY29kZQAAAAAIABQACAAEAAgAAAAQAAAAAQAAAAAA" +
	"AAAAAAAApP///wAAAAEIAAAAsP///wAAAAFAAAAAEAAYAAgABgAHAAwAEAAUABAAAAAAAAEFFAAAADwAAAAcAAAABAAAAAAAAAADAAAAemlwAAgACAAAAAQA" +
	"CAAAAAwAAAAIAAwACAAHAAgAAAAAAAABCAAAANz////Y////AAABEhAAAAAYAAAABAAAAAAAAAADAAAAbGFnAAQABAAEAAAAEAAUAAgABgAHAAwAAAAQABAA" +
	"AAAAAAESEAAAABwAAAAEAAAAAAAAAAQAAAB3YWl0AAAGAAgABgAGAAAAAAACAA=="

func TestParquetArrowTypes(t *testing.T) {
	type row struct {
		Wait  int64     `parquet:"wait"`
		Lag   int64     `parquet:"lag,dict"`
		Zip   string    `parquet:"zip,dict"`
		Code  int64     `parquet:"code"`
		At    time.Time `parquet:"at,timestamp(millisecond)"`
		Fixed time.Time `parquet:"fixed,timestamp(millisecond)"`
	}
	const hour, winter, summer = 3600, 1704110400, 1719835200
	rows := []row{
		{1_500_000, 250, "10001", 7, time.Unix(winter, 0), time.Unix(0, 0)},
		{-60_000_000, 1000, "94105", 8, time.Unix(summer, 0), time.Unix(hour, 0)},
	}
	const pandasSchema = `{"columns": [{"name": 0, "field_name": "zip", "pandas_type": "categorical", "metadata": {"fill": NaN}},
		{"field_name": "at", "pandas_type": "datetimetz", "metadata": {"timezone": "Asia/Tokyo"}}]}`
	for _, test := range []struct {
		key, value string
		format1    bool
		expected   string
	}{
		{"ARROW:schema", arrowSchemaSample, false, fmt.Sprintf("wait:number lag:number zip:text code:text at:time fixed:time / 1.5|0.25|10001|7|%d|19800 / -60|1|94105|8|%d|23400", winter-5*hour, summer-4*hour)},
		{"ARROW:schema", arrowSchemaSample, true, fmt.Sprintf("wait:number lag:number zip:number code:number at:time fixed:time / 1500000|250|10001|7|%d|0 / -60000000|1000|94105|8|%d|3600", winter, summer)},
		{"pandas", pandasSchema, false, fmt.Sprintf("wait:number lag:number zip:text code:number at:time fixed:time / 1500000|250|10001|7|%d|0 / -60000000|1000|94105|8|%d|3600", winter+9*hour, summer+9*hour)},
	} {
		var out bytes.Buffer
		requireNoError(t, parquet.Write(&out, rows, parquet.KeyValueMetadata(test.key, test.value)))
		s := mustOpen(t, writeTempFile(t, out.String()), Options{Format1: test.format1})
		got, err := scanAll(t, s, Empty, 0)
		if err != nil || got.String() != test.expected || s.Columns()[2].Categorical == test.format1 {
			t.Errorf("%s, Format1 %v: got %s, %v", test.key, test.format1, got, err)
		}
		if test.key == "pandas" || test.format1 {
			continue
		}
		for unit, expected := range map[string]error{UnitDuration: nil, UnitHoursMinutes: nil, "": errCellType, "kg": errCellType} {
			if err := s.Scan(t.Context(), []Field{{Kind: Number, Notation: &Notation{Unit: unit}}}, 1, Sink{}); !errors.Is(err, expected) {
				t.Errorf("durations as numbers in %q: got %v, expected %v", unit, err, expected)
			}
		}
	}
}

func FuzzArrowSchema(f *testing.F) {
	message, err := base64.StdEncoding.DecodeString(arrowSchemaSample)
	requireNoError(f, err)
	f.Add(message)
	f.Add(message[:len(message)/2])
	f.Fuzz(func(t *testing.T, message []byte) {
		types, err := parseArrowSchema(message)
		if err != nil && !errors.Is(err, errArrowSchema) || len(types) > len(message)/offsetSize {
			t.Errorf("got %d columns and %v", len(types), err)
		}
	})
}

func TestParquetStringKindIgnoresRowOrder(t *testing.T) {
	type row struct {
		Plain      string `parquet:"plain,plain"`
		Dictionary string `parquet:"dictionary,dict"`
	}
	rows := make([]row, 6000)
	for i := range rows {
		text := fmt.Sprint(i % 5)
		if i >= 3000 {
			text = fmt.Sprint("code-", i%40)
		}
		rows[i] = row{text, text}
	}
	for range 2 {
		var out bytes.Buffer
		requireNoError(t, parquet.Write(&out, rows, parquet.MaxRowsPerRowGroup(2000)))
		if got := mustRead(t, writeTempFile(t, out.String()), Options{}); got.columns != "plain:text dictionary:text" {
			t.Errorf("got %s", got.columns)
		}
		slices.Reverse(rows)
	}
}

// withDefinitionLevels replaces the definition levels of a page.
type withDefinitionLevels struct {
	parquet.Page
	levels []byte
}

func (p withDefinitionLevels) DefinitionLevels() []byte { return p.levels }

func TestParquetDefinitionLevelsAreValidated(t *testing.T) {
	for levels, valid := range map[string]bool{"\x01\x01\x01": true, "\x01\x00\x01": true, "\x01\x41\x01": false, "\x00\x02\x01": false, "\x00\x01": false} {
		r := pageReader{column: &parquetColumn{valueKind: Number}, page: withDefinitionLevels{levels: []byte(levels)}, rowCount: 3}
		if err := r.readDefinitionLevels(); (err == nil) != valid {
			t.Errorf("levels %v: got %v", []byte(levels), err)
		}
	}
}

// An emptyPreservingCodec leaves empty data empty, as Parquet's Java writer may.
type emptyPreservingCodec struct{ parquetcompress.Codec }

func (c emptyPreservingCodec) Encode(dst, src []byte) ([]byte, error) {
	if len(src) == 0 {
		return dst[:0], nil
	}
	return c.Codec.Encode(dst, src)
}

func TestParquetPagesOfNulls(t *testing.T) {
	type row struct {
		X *float64 `parquet:"x,optional"`
	}
	var out bytes.Buffer
	w := parquet.NewGenericWriter[row](&out, parquet.DataPageVersion(2), parquet.Compression(emptyPreservingCodec{&parquet.Snappy}))
	for _, page := range [][]row{{{}, {}}, {{new(1.0)}, {}}, {{}}, {{new(2.0)}}} {
		_, err := w.Write(page)
		requireNoError(t, errors.Join(err, w.ColumnWriters()[0].Flush()))
	}
	requireNoError(t, w.Close())
	if got := mustRead(t, writeTempFile(t, out.String()), Options{}); got.String() != "x:number / _ / _ / 1 / _ / _ / 2" {
		t.Errorf("got %s", got)
	}
}
