package table

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/xuri/excelize/v2"

	"github.com/descent/descent/internal/advice"
	"github.com/descent/descent/internal/table/xlsx"
)

func requireNoError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A formattedNumber is a cell with a number format.
type formattedNumber struct {
	value float64
	code  string
}

// writeWorkbook saves rows from cell B1 of the sheet "Data", which follows a cover sheet.
func writeWorkbook(t *testing.T, rows [][]any, merged ...string) string {
	t.Helper()
	book := excelize.NewFile()
	requireNoError(t, book.SetCellValue("Sheet1", "A1", "A cover page"))
	_, err := book.NewSheet("Data")
	requireNoError(t, err)
	for r, row := range rows {
		for c, value := range row {
			name, _ := excelize.CoordinatesToCellName(c+2, r+1)
			if number, ok := value.(formattedNumber); ok {
				style, err := book.NewStyle(&excelize.Style{CustomNumFmt: &number.code})
				requireNoError(t, err)
				requireNoError(t, book.SetCellStyle("Data", name, name, style))
				value = number.value
			}
			requireNoError(t, book.SetCellValue("Data", name, value))
		}
	}
	for _, reference := range merged {
		first, last, _ := strings.Cut(reference, ":")
		requireNoError(t, book.MergeCell("Data", first, last))
	}
	path := filepath.Join(t.TempDir(), "book.xlsx")
	requireNoError(t, book.SaveAs(path))
	return path
}

func TestWorkbook(t *testing.T) {
	path := writeWorkbook(t, [][]any{
		{"Sales report"},
		{},
		{"day", "price", "ok", "note", "at"},
		{formattedNumber{25570, "d-mmm"}, formattedNumber{1234.56789012345, `#,##0 "days"`}, true, "a,\n\"b\"", formattedNumber{0.75, "h:mm"}},
		{},
		{time.Date(1970, 1, 3, 0, 1, 0, 25e7, time.UTC), 1e-7, false},
	}, "B1:F1")
	got := mustRead(t, path, Options{})
	expected := "day:time price:number ok:text note:text at:clock / 86400|1234.56789012345|TRUE|a,\n\"b\"|64800 / 172860.25|0.0000001|FALSE|_|_"
	if got.String() != expected || !advice.Mentions(advice.Sheet, got.notes) {
		t.Errorf("got %s\nwith notes %q", got, got.notes)
	}
	if columns := mustOpen(t, path, Options{}).Columns(); !columns[2].Boolean || columns[3].Boolean {
		t.Errorf("got columns %+v", columns)
	}
	if got := mustRead(t, path, Options{KeepRecords: true}); len(got.rows) != 3 || got.rows[1] != "_|_|_|_|_" {
		t.Errorf("with KeepRecords, got %s", got)
	}
	if got := mustRead(t, path, Options{Sheet: "1"}); got.columns != "A cover page:empty" {
		t.Errorf("got %s", got)
	}
	_, err := openSource(t.Context(), path, Options{Sheet: "Other"})
	if option, ok := errors.AsType[*advice.OptionError](err); !ok || option.Setting != advice.Sheet {
		t.Errorf("got %v", err)
	}
}

func TestWorkbookNumbersIgnoreTheDecimalMark(t *testing.T) {
	path := writeWorkbook(t, [][]any{{"mass", "dose", "mixed"}, {6.105, "1,5", 2.125}, {3.164, "2,25", "0,5"}, {1.338, "1.000", "n/a"}})
	for _, decimal := range []string{"", ","} {
		got := mustRead(t, path, Options{Decimal: decimal})
		if got.String() != "mass:number dose:number mixed:number / 6.105|1.5|2.125 / 3.164|2.25|0.5 / 1.338|1000|_" {
			t.Errorf("Decimal %q: got %s", decimal, got)
		}
		if columns := mustOpen(t, path, Options{Decimal: decimal}).Columns(); columns[0].Notation.Decimal != "" || columns[1].Notation.Decimal != "," {
			t.Errorf("Decimal %q: got columns %+v", decimal, columns)
		}
	}
}

func TestWorkbookUnitsAndMergedCells(t *testing.T) {
	row := func(region any, seconds, rate, zip float64) []any {
		return []any{region, formattedNumber{seconds / 86400, "mm:ss"}, formattedNumber{rate, "0%"}, formattedNumber{zip, "00000"}}
	}
	path := writeWorkbook(t, [][]any{{"region", "lap", "rate", "zip"}, row("North", 864, 0.125, 2134), row(nil, 61.5, 0.5, 10001), row("South", 7, 1, 2134)}, "B2:B3")
	s := mustOpen(t, path, Options{})
	got, err := scanAll(t, s, Empty, 0)
	requireNoError(t, err)
	if got.String() != "region:text lap:number rate:number zip:text / North|864|0.125|02134 / North|61.5|0.5|10001 / South|7|1|02134" {
		t.Errorf("got %s", got)
	}
	if columns := s.Columns(); columns[1].Notation.Unit != UnitDuration || columns[2].Notation.Unit != "%" {
		t.Errorf("got columns %+v", columns)
	}
	err = s.Scan(t.Context(), []Field{{Column: 1, Kind: Number, Notation: &Notation{}}}, 1, Sink{})
	if !errors.Is(err, errCellType) {
		t.Errorf("durations as bare numbers: got %v", err)
	}
	if got := mustRead(t, path, Options{Format1: true}); !strings.HasPrefix(got.rows[0], "North|0.01|") {
		t.Errorf("format 1 read mm:ss in days, got %s", got)
	}
}

func TestWorkbookBlocksAndErrors(t *testing.T) {
	const width, rowCount, invalidRow = 60, 1200, 1100
	rows := [][]any{make([]any, width)}
	for c := range width {
		rows[0][c] = fmt.Sprint("x", c)
	}
	for r := range rowCount {
		rows = append(rows, []any{r, float64(r%97) + 0.5})
	}
	path := writeWorkbook(t, rows)
	expected := mustRead(t, path, Options{}).rows
	if len(expected) != rowCount || !slices.Equal(readParts(t, path, 3), expected) {
		t.Errorf("the shares of %d rows differ from the whole", len(expected))
	}
	rows[invalidRow][1], rows[invalidRow+1][0] = time.Unix(0, 0).UTC(), "oops"
	got, err := readFile(t, writeWorkbook(t, rows), Options{})
	if !errors.Is(err, errCellType) || !strings.Contains(err.Error(), "row 1101, column 2") || !slices.Equal(got.rows, expected[:invalidRow-1]) {
		t.Errorf("got %d rows and %v", len(got.rows), err)
	}
}

func TestOtherArchivesAreRefused(t *testing.T) {
	for name, expected := range map[string]error{"data.csv": xlsx.ErrUnsupported, "[Content_Types].xml": xlsx.ErrTooLarge} {
		var out bytes.Buffer
		w := zip.NewWriter(&out)
		_, err := w.CreateRaw(&zip.FileHeader{Name: name, UncompressedSize64: xlsx.MaxBytes + 1})
		requireNoError(t, errors.Join(err, w.Close()))
		if _, err := openSource(t.Context(), writeTempFile(t, out.String()), Options{}); !errors.Is(err, expected) {
			t.Errorf("%s: got %v, expected %v", name, err, expected)
		}
	}
}
