package cli

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/parquet-go/parquet-go"
	"github.com/xuri/excelize/v2"
)

// A formatTestRow has typed columns, and strings that hold numbers, dates and codes as exports do.
type formatTestRow struct {
	Mass    float64   `parquet:"mass" json:"mass"`
	Gaps    *float64  `parquet:"gaps,optional" json:"gaps,omitempty"`
	Dose    string    `parquet:"dose" json:"dose"`
	City    string    `parquet:"city,dict" json:"city"`
	Zip     string    `parquet:"zip" json:"zip"`
	Member  bool      `parquet:"member" json:"member"`
	Seen    time.Time `parquet:"seen,timestamp(millisecond)" json:"seen"`
	Shipped string    `parquet:"shipped" json:"shipped"`
	Y       float64   `parquet:"y" json:"y"`
}

var formatTestHeader = []string{"mass", "gaps", "dose", "city", "zip", "member", "seen", "shipped", "y"}

func generateFormatTestRows(seed uint64) []formatTestRow {
	roundDecimals := func(v float64) float64 { return math.Round(v*1e10) / 1e10 } // excelize writes only 15 digits
	random := rand.New(rand.NewPCG(seed, 0))
	rows := make([]formatTestRow, 150+random.IntN(100))
	for i := range rows {
		r := formatTestRow{
			Mass: float64(1000+random.IntN(9000)) / 1000, Dose: fmt.Sprintf("%d,%02d", random.IntN(5), random.IntN(100)),
			City: []string{"Oslo", "São Paulo", `a, "b"`, "NA"}[random.IntN(4)], Zip: []string{"02134", "10001", "00501"}[random.IntN(3)],
			Member: random.IntN(2) == 0, Seen: time.Unix(1.7e9+random.Int64N(3e7), 0).UTC(),
			Shipped: time.Unix(1.6e9+random.Int64N(3e7), 0).UTC().Format("02/01/2006"),
		}
		if i == 0 || random.IntN(10) > 0 {
			r.Gaps = new(roundDecimals(random.NormFloat64()))
		}
		r.Y = roundDecimals(3*r.Mass + float64(len(r.City)) + random.NormFloat64())
		rows[i] = r
	}
	return rows
}

func (r *formatTestRow) cells() []any {
	var gaps any = ""
	if r.Gaps != nil {
		gaps = *r.Gaps
	}
	return []any{r.Mass, gaps, r.Dose, r.City, r.Zip, r.Member, r.Seen, r.Shipped, r.Y}
}

// writeAllFormats saves the rows as table.csv, table.xlsx, table.parquet and table.jsonl.
func writeAllFormats(directory string, rows []formatTestRow) error {
	var csvText, jsonText bytes.Buffer
	csvWriter, book := csv.NewWriter(&csvText), excelize.NewFile()
	errs := []error{csvWriter.Write(formatTestHeader), book.SetSheetRow("Sheet1", "A1", &formatTestHeader)}
	for i, r := range rows {
		cells := r.cells()
		record := make([]string, len(cells))
		for c, value := range cells {
			record[c] = strings.TrimSuffix(fmt.Sprint(value), " +0000 UTC")
		}
		errs = append(errs, csvWriter.Write(record), book.SetSheetRow("Sheet1", "A"+strconv.Itoa(i+2), &cells), json.NewEncoder(&jsonText).Encode(r))
	}
	csvWriter.Flush()
	base := filepath.Join(directory, "table.")
	return errors.Join(append(errs, os.WriteFile(base+"csv", csvText.Bytes(), 0o600), book.SaveAs(base+"xlsx"),
		parquet.WriteFile(base+"parquet", rows), os.WriteFile(base+"jsonl", jsonText.Bytes(), 0o600))...)
}

func TestOneTableGivesOneModelInEveryFormat(t *testing.T) {
	execute := func(args ...string) string {
		t.Helper()
		var stdout, stderr bytes.Buffer
		if code := Run(t.Context(), args, &stdout, &stderr); code != 0 {
			t.Fatalf("%q exited with %d: %s", args, code, &stderr)
		}
		return stdout.String()
	}
	for seed := range uint64(3) {
		directory, rows := t.TempDir(), generateFormatTestRows(seed)
		if err := writeAllFormats(directory, rows); err != nil {
			t.Fatal(err)
		}
		var expectedParams map[string]float64
		var expectedPredictions string
		for _, extension := range []string{"csv", "xlsx", "parquet", "jsonl"} {
			path := filepath.Join(directory, "table."+extension)
			var fit struct{ Params map[string]float64 }
			output := execute("fit", path, "--target", "y", "--json", "-o", path+".safetensors")
			if err := json.Unmarshal([]byte(strings.ToLower(output)), &fit); err != nil { // a workbook shows TRUE
				t.Fatal(err)
			}
			predictions := execute("predict", filepath.Join(directory, "table.csv.safetensors"), path)
			if expectedParams == nil {
				expectedParams, expectedPredictions = fit.Params, predictions
			}
			if mass := fit.Params["mass"]; mass < 2.8 || mass > 3.2 || !maps.Equal(fit.Params, expectedParams) {
				t.Errorf("seed %d: %s gives %v, and CSV %v", seed, extension, fit.Params, expectedParams)
			}
			if predictions != expectedPredictions || strings.Count(predictions, "\n") != len(rows)+1 {
				t.Errorf("seed %d: the predictions for %s differ from those for CSV, or are not one for each row", seed, extension)
			}
		}
	}
}
