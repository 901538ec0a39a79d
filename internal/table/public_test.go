package table

import (
	"encoding/csv"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/descent/descent/internal/testenv"
)

func TestPublicTables(t *testing.T) {
	// Kinds are the initials of number, text, date, clock and empty.
	for name, expected := range map[string]struct {
		rows, missing int
		kinds         string
	}{
		"AirQualityUCI.csv":        {9357, 16701 + 2*9357, "dcnnnnnnnnnnnnnee"},
		"SingaporeAuto.csv":        {7483, 0, "tntnnnnnnnnnnnn"},
		"Telco-Customer-Churn.csv": {7043, 11, "ttnttnttttttttttttnnt"},
		"adult.data":               {32561, 0, "ntntntttttnnntt"},
		"adult.test":               {16281, 0, "ntntntttttnnntt"},
		"auto-mpg.data":            {398, 6, "nnnnnnnnt"},
		"bank.csv":                 {4521, 0, "nttttntttntnnnntt"},
		"bike-day.csv":             {731, 0, "ndnnnnnnnnnnnnnn"},
		"bike-hour.csv":            {17379, 0, "ndnnnnnnnnnnnnnnn"},
		"diamonds.csv":             {53940, 0, "ntttnnnnnn"},
		"housing.csv":              {20640, 207, "nnnnnnnnnt"},
		"mpg.csv":                  {398, 6, "nnnnnnntt"},
		"penguins.csv":             {344, 8, "ttnnnntn"},
		"penguins_raw.csv":         {344, 35, "tnttttttdnnnntnnt"},
		"titanic.csv":              {891, 177 + 687 + 2, "nnnttnnntntt"},
		"winequality-red.csv":      {1599, 0, "nnnnnnnnnnnn"},
		"winequality-white.csv":    {4898, 0, "nnnnnnnnnnnn"},
	} {
		var opts Options
		if name == "AirQualityUCI.csv" {
			opts.NA = []string{"-200"}
		}
		s := mustOpen(t, testenv.Data(t, "tables/"+name), opts)
		got, err := scanAll(t, s, Empty, 0)
		kinds, missing := "", strings.Count(strings.Join(got.rows, "|"), "_")
		for _, c := range s.Columns() {
			kinds += string("entdc"[c.Kind])
		}
		if err != nil || len(got.rows) != expected.rows || missing != expected.missing || kinds != expected.kinds || s.HasHeader() != strings.HasSuffix(name, ".csv") {
			t.Errorf("%s: %d rows, %d missing, kinds %s, %v", name, len(got.rows), missing, kinds, err)
		}
		if estimate := s.EstimatedRows(); 10*estimate < 9*expected.rows || 10*estimate > 11*expected.rows {
			t.Errorf("%s: estimated %d rows", name, estimate)
		}
	}
}

func TestPublicLIBSVM(t *testing.T) {
	// The entries were counted as the colons in each file.
	for name, expected := range map[string][2]int{
		"a9a":                {32561, 451592},
		"a9a.t":              {16281, 225732},
		"agaricus.txt.test":  {1611, 35442},
		"agaricus.txt.train": {6513, 143286},
		"heart_scale":        {270, 3378},
		"reuters.trn.bz2":    {7770, 339837},
		"reuters.tst.bz2":    {3299, 136821},
	} {
		s := mustOpen(t, testenv.Data(t, "libsvm/"+name), Options{})
		var got [2]int
		err := s.Scan(t.Context(), allFields(s, Empty), 0, Sink{Commit: func(_ int, b *Block) error {
			got[0], got[1] = got[0]+b.Rows, got[1]+len(b.Entries)
			return nil
		}})
		if err != nil || got != expected || !s.Sparse() {
			t.Errorf("%s: got %v, %v", name, got, err)
		}
	}
}

func formatRow(cells []string) string {
	for i, c := range cells {
		if cells[i] = strings.TrimSpace(c); cells[i] == "" {
			cells[i] = "_"
		}
	}
	return strings.Join(cells, "|")
}

func TestCSVSpectrum(t *testing.T) {
	paths, _ := filepath.Glob(testenv.Data(t, "csv-spectrum/csvs/*.csv"))
	if len(paths) != 12 {
		t.Fatalf("found %d cases", len(paths))
	}
	for _, path := range paths {
		s := mustOpen(t, path, Options{})
		got, err := scanAll(t, s, Text, 0)
		name := strings.TrimSuffix(filepath.Base(path), ".csv")
		if name == "location_coordinates" { // its JSON disagrees with it
			if err != nil || len(got.rows) != 1 || !strings.HasSuffix(got.rows[0], `17.9"W|Modesto|Stanislaus`) {
				t.Errorf("%s: got %s, %v", name, got, err)
			}
			continue
		}
		var records []map[string]string
		content, _ := os.ReadFile(testenv.Data(t, "csv-spectrum/json/"+name+".json"))
		if err := json.Unmarshal(content, &records); err != nil {
			t.Fatal(err)
		}
		var expected []string
		for _, record := range records {
			var cells []string
			for _, c := range s.Columns() {
				cells = append(cells, record[c.Name])
			}
			expected = append(expected, formatRow(cells))
		}
		if err != nil || !slices.Equal(got.rows, expected) {
			t.Errorf("%s: got %q, %v, expected %q", name, got.rows, err, expected)
		}
	}
}

func TestPublicParquetAgainstItsCSV(t *testing.T) {
	for _, name := range []string{"delta_binary_packed", "delta_encoding_optional_column", "delta_encoding_required_column"} {
		content, _ := os.ReadFile(testenv.Data(t, "parquet/"+name+"_expect.csv"))
		r := csv.NewReader(strings.NewReader(string(content)))
		r.LazyQuotes = true
		records, err := r.ReadAll()
		if err != nil {
			t.Fatal(err)
		}
		var expected []string
		for _, record := range records[1:] {
			expected = append(expected, formatRow(record))
		}
		got, err := scanAll(t, mustOpen(t, testenv.Data(t, "parquet/"+name+".parquet"), Options{}), Text, 0)
		if err != nil || !slices.Equal(got.rows, expected) {
			t.Errorf("%s: %d rows, %v", name, len(got.rows), err)
		}
	}
}

func TestPublicParquet(t *testing.T) {
	// The row counts and last rows are as pyarrow reads them.
	for name, expected := range map[string]struct {
		rows int
		last string
	}{
		"alltypes_dictionary":             {2, "1|false|1|1|1|10|1.100000023841858|10.1|1230768000|1|1230768060"},
		"alltypes_plain":                  {8, "1|false|1|1|1|10|1.100000023841858|10.1|1230768000|1|1230768060"},
		"alltypes_plain.snappy":           {2, "7|false|1|1|1|10|1.100000023841858|10.1|1238544000|1|1238544060"},
		"alltypes_tiny_pages":             {7300, "6174|true|4|4|4|40|4.400000095367432|40.4|1284076800|4|1284075244.11|2010|9"},
		"byte_stream_split.zstd":          {300, "0.3700558841228485|-0.17858909208732915"},
		"byte_stream_split_extended.gzip": {200, "9.8359375|9.8359375|9.295327186584473|9.295327186584473|8.225037940357872|8.225037940357872|10300|10300|836245000000|836245000000|03306|03306|1079.493|1079.493"},
		"concatenated_gzip_members":       {513, "513"},
		"datapage_v2.snappy":              {5, "abc|5|2|true"},
		"fixed_length_decimal":            {24, "24"},
		"float16_nonzeros_and_nans":       {8, "2"},
		"int32_decimal":                   {24, "24"},
		"int32_with_null_pages":           {1000, "303403251"},
		"int64_decimal":                   {24, "24"},
		"lz4_raw_compressed":              {4, "1593604801|def|7.7"},
		"nested_lists.snappy":             {3, "1"},
		"rle_boolean_encoding":            {68, "true"},
		"sort_columns":                    {6, "1|c"},
	} {
		got := mustRead(t, testenv.Data(t, "parquet/"+name+".parquet"), Options{DateOrder: "mdy"})
		if len(got.rows) != expected.rows || got.rows[len(got.rows)-1] != expected.last {
			t.Errorf("%s: %d rows, ending in %s", name, len(got.rows), got.rows[len(got.rows)-1])
		}
	}
}
