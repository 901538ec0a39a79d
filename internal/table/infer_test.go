package table

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

// The sample covers the first 64 KiB, and the padding keeps the rows that exceed it few.
const (
	longFileRows = 1500
	padding      = "xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx"
)

func TestColumnsDoNotDependOnRowOrder(t *testing.T) {
	format := func(layout string, modulus int) func(int) string {
		return func(i int) string { return fmt.Sprintf(layout, 1+i%modulus) }
	}
	constant := func(s string) func(int) string { return func(int) string { return s } }
	const fails = Empty
	for name, test := range map[string]struct {
		common, rare func(i int) string
		rareCount    int
		kind         Kind
		notation     Notation
	}{
		"zero-padded code":     {format("1%04d", 50), constant("02134"), 1, Text, Notation{}},
		"quoted code":          {format(`"1%04d"`, 50), constant(`"02134"`), 1, Text, Notation{}},
		"padded measurement":   {format("%04d", 50), constant("12.5"), 1, Number, Notation{Decimal: "."}},
		"invoice":              {format("5%05d", 900), constant("C536384"), 1, Text, Notation{}},
		"recurring label":      {format("%d", 3), constant("3+"), 100, Text, Notation{}},
		"one typing error":     {format("%d", 3), constant("l"), 1, fails, Notation{}},
		"word in measurements": {constant("pending"), format("%d.5", 99), 20, fails, Notation{}},
		"numbers among words":  {format("level %d", 30), format("%d", 99), 20, Text, Notation{}},
		"decimal comma":        {format("%d.000", 99), constant("2,5"), 1, Number, Notation{Decimal: ","}},
		"first decimal mark":   {format("%d", 99), constant("2,5"), 1, Number, Notation{Decimal: ","}},
		"currency":             {format("%d", 99), constant("$5"), 1, Number, Notation{Unit: "$"}},
		"magnitudes":           {format("%dK", 99), constant("755"), 1, Number, Notation{Magnitudes: true}},
		"minority unit":        {format("%d", 99), format("%d kg", 99), 700, fails, Notation{}},
		"duration":             {format("%d:00:00", 9), constant("25:00:00"), 1, Number, Notation{Unit: UnitDuration}},
		"date order":           {format("%d/1/2024", 12), constant("1/13/2024"), 1, Time, Notation{DateOrder: "mdy"}},
		"first date order":     {format("2024-01-%02d", 28), constant("13/1/2024"), 1, Time, Notation{DateOrder: "dmy"}},
		"century":              {format("1/13/%02d", 20), constant("1/13/40"), 1, Time, Notation{DateOrder: "mdy", FirstYear: 1971}},
		"blank at first":       {constant(""), constant("7"), 1, Number, Notation{}},
	} {
		t.Run(name, func(t *testing.T) {
			var rows []string
			for i := range longFileRows {
				value := test.common(i)
				if i < test.rareCount {
					value = test.rare(i)
				}
				rows = append(rows, fmt.Sprint(value, ";", i, ";", padding))
			}
			var expectedRows []string
			for _, reorder := range []func([]string){
				func([]string) {}, slices.Reverse[[]string],
				func(s []string) {
					rand.New(rand.NewPCG(1, 2)).Shuffle(len(s), func(i, j int) { s[i], s[j] = s[j], s[i] })
				},
			} {
				reorder(rows)
				s := mustOpen(t, writeTempFile(t, "v;i;pad\n"+strings.Join(rows, "\n")), Options{})
				got, err := scanAll(t, s, Empty, 0)
				if (err != nil) != (test.kind == fails) || errors.Is(err, errStaleSample) {
					t.Fatalf("got error %v", err)
				}
				if err != nil {
					continue
				}
				slices.Sort(got.rows)
				if expectedRows == nil {
					expectedRows = got.rows
				}
				if c := s.Columns()[0]; c.Kind != test.kind || c.Notation != test.notation || len(got.rows) != longFileRows || !slices.Equal(got.rows, expectedRows) {
					t.Errorf("got %+v and %d rows", c, len(got.rows))
				}
			}
		})
	}
}

func TestCenturyKeepsYearsCompact(t *testing.T) {
	for _, years := range [][2]int{{1959, 1999}, {1930, 2005}, {1945, 1960}, {1998, 2024}, {2025, 2055}, {2024, 2024}} {
		text := "d,year\n" + joinLines(years[1]-years[0]+1, func(i int) string { return fmt.Sprintf("7/13/%02d,%d", (years[0]+i)%100, years[0]+i) })
		for _, row := range mustRead(t, writeTempFile(t, text), Options{}).rows {
			var seconds, year float64
			if _, err := fmt.Sscanf(row, "%f|%f", &seconds, &year); err != nil || math.Floor(1970+seconds/(365.25*86400)) != year {
				t.Errorf("years %v: got %s", years, row)
			}
		}
	}
}

// scanFirstColumn reads the first column as prediction does.
func scanFirstColumn(t *testing.T, text string, opts Options, field Field) (values []float64, err error) {
	opts.KeepRecords = true
	err = mustOpen(t, writeTempFile(t, text), opts).Scan(t.Context(), []Field{field}, 0, Sink{Commit: func(_ int, b *Block) error {
		values = append(values, b.Values...)
		return nil
	}})
	return values, err
}

func TestTrainingNotationGovernsPrediction(t *testing.T) {
	const unitError, otherError = -1, -2
	for _, test := range []struct {
		training, row string
		expected      float64
	}{
		{"10%;1\n20%;1", "15%;1", 0.15},
		{"10%;1\n20%;1", "15;1", unitError},
		{"10;1\n20;1", "15%;1", unitError},
		{"10 kg;1\n20 kg;1\n30 kg;1", "15kg;1", 15},
		{"10 kg;1\n20 kg;1\n30 kg;1", "15;1", 15},
		{"10 kg;1\n20 kg;1\n30 kg;1", "15000 g;1", unitError},
		{"$10;1\n$20;1", "€15;1", unitError},
		{"1K;1\n2K;1\n3K;1", "755;1", unitError},
		{"1K;1\n755;1", "2M;1", 2e6},
		{"25:00:00;1", "0:01:30;1", 90},
		{"25:00:00;1", "90;1", unitError},
		{"1.000;2,5", "2.000;1", 2000},
		{"1.000;2,5", "2.5;1", 2.5},
		{"1.000;2,5", "2.000;1.5", otherError},
		{"13/01/1970;1", "02/01/1970;1", 86400},
		{"01/13/1970;1", "01/02/1970;1", 86400},
		{"1/13/59;1\n1/13/99;1", "12/31/68;1", -366 * 86400},
	} {
		training := mustOpen(t, writeTempFile(t, "v;y\n"+test.training), Options{}).Columns()[0]
		values, err := scanFirstColumn(t, "v;y\n"+test.row, Options{}, Field{Kind: training.Kind, Notation: &training.Notation})
		if _, isUnitError := errors.AsType[*UnitError](err); isUnitError {
			values = []float64{unitError}
		} else if err != nil {
			values = []float64{otherError}
		}
		if !slices.Equal(values, []float64{test.expected}) {
			t.Errorf("%q after %q: got %v, %v, expected %v", test.row, test.training, values, err, test.expected)
		}
	}
}

func TestFormat1DropsAnyUnit(t *testing.T) {
	values, err := scanFirstColumn(t, "v,y\n2.3K,1\n3K,1\n755,1\n", Options{Format1: true}, Field{Kind: Number})
	if err != nil || !slices.Equal(values, []float64{2.3, 3, 755}) {
		t.Errorf("got %v, %v", values, err)
	}
}

func TestKeepRecordsYieldsEveryRecord(t *testing.T) {
	for text, expected := range map[string]int{
		"a,b\n1,2\n,\n\n3,4\n,\n\n":                        4,
		"a,b\n,\n":                                         1,
		"a,b\n-,-\n1,2\n":                                  2,
		"a,b\n--,--\n1,2\n":                                2,
		"k,a,b\nTotal,4,6\nx,1,2\ny,3,4\n":                 3,
		"k,a,b\nx,1,2\ny,3,4\nSubtotal,4,6\nTotal,4,6\n":   4,
		"k,a,b\nx,1,2\n# y,3,4\nNew York,,\n":              3,
		"a\n" + strings.Repeat("10\n", 10) + "100\n":       11,
		",\n1,2\n3,4\n":                                    3,
		"Ann,,\nBo,1,2\nCy,3,4\n":                          3,
		" a | b\n---+---\n 1 | 2\n   |\n(2 rows)\n":        2,
		"a,b\n" + strings.Repeat("1,2\n,\n", 100_000):      200_000,
		"k,a\n" + strings.Repeat("x,2\nTotal,2\n", 50_000): 100_000,
	} {
		opts := expectColumns("a", "b")
		opts.KeepRecords, opts.OnePass = true, true
		feedStdin(t, text, false)
		for _, path := range []string{writeTempFile(t, text), "-"} {
			if got, err := readFile(t, path, opts); err != nil || len(got.rows) != expected {
				t.Errorf("%.60q from %s: got %d rows, %v, expected %d", text, path, len(got.rows), err, expected)
			}
		}
	}
}

func TestSubtotalsOfLongGroups(t *testing.T) {
	var text strings.Builder
	text.WriteString("region,n,pad\n")
	total := 0
	for _, region := range []string{"East", "West", "North"} {
		sum := 0
		for i := range longFileRows {
			fmt.Fprintf(&text, "%s,%d,%s\n", region, i%7, padding)
			sum += i % 7
		}
		fmt.Fprintf(&text, "Colgate Total,3,\n%s Total,%d,\n", region, sum+3)
		total += sum + 3
	}
	fmt.Fprintf(&text, "Grand Total,%d,\n", total)
	path := writeTempFile(t, text.String())
	feedStdin(t, text.String(), false)
	for _, rows := range [][]string{mustRead(t, path, Options{}).rows, mustRead(t, "-", Options{}).rows, readParts(t, path, 3)} {
		if len(rows) != 3*(longFileRows+1) {
			t.Errorf("got %d rows", len(rows))
		}
	}
}

func TestSecondTableAtAnyChunkBoundary(t *testing.T) {
	rows := joinLines(900, func(i int) string { return fmt.Sprint(i, ",", i%7, ",1") })
	path := writeTempFile(t, "period,x,y\n"+rows+"Annual figures,,\nperiod,x,y\n"+rows)
	for size := footerReserve + len(rows) - 10; size < footerReserve+len(rows)+30; size++ {
		s := mustOpen(t, path, Options{})
		file := s.format.(*delimited).file
		file.chunkLength, file.fitsInHead = size, false
		if err := s.Scan(t.Context(), []Field{{Column: 1}}, 1, Sink{}); !errors.Is(err, errSecondTable) {
			t.Fatalf("chunks of %d bytes: got %v", size, err)
		}
	}
}

func TestRandomTablesReadAlikeInAnyRowOrder(t *testing.T) {
	r := rand.New(rand.NewPCG(7, 8))
	spellings := []string{"%d", "%d.5", "%d,5", "1.%03d", "%03d", "$%d", "%d%%", "%dK", "%d kg", "<%d", "C%04d", "%d:30", "%d:00:00", "%d/1/24", "1/%d/1999", "word %d"}
	for range 40 {
		common, rare, modulus := r.IntN(len(spellings)), r.IntN(len(spellings)), 2+r.IntN(40)
		rows := make([]string, 60)
		for i := range rows {
			rows[i] = fmt.Sprintf(spellings[common]+";%d;%s", 1+r.IntN(modulus), i, strings.Repeat(padding, 30))
		}
		for i := range r.IntN(20) {
			rows[i] = fmt.Sprintf(spellings[rare]+";%d;x", 1+r.IntN(modulus), i)
		}
		var results [2]string
		for i := range results {
			s := mustOpen(t, writeTempFile(t, "v;i;pad\n"+strings.Join(rows, "\n")), Options{Header: "1"})
			if got, err := scanAll(t, s, Empty, 1); err == nil {
				slices.Sort(got.rows)
				results[i] = fmt.Sprint(s.Columns()[0].Kind, s.Columns()[0].Notation, got.rows)
			}
			s.Close()
			slices.Reverse(rows)
		}
		if results[0] != results[1] {
			t.Errorf("%q with some %q: got %.40s and %.40s", spellings[common], spellings[rare], results[0], results[1])
		}
	}
}

func TestRandomLayoutsDoNotPanic(t *testing.T) {
	r := rand.New(rand.NewPCG(9, 10))
	pieces := []string{",", ",", ",", "\n", "\n", "\n", "\r\n", " ", "|", `"`, "1", "2", "3", "007", "a", "b", "Total", "Average", "# ", "---", "kg", "1/2/03", "25:00", "(2 rows)"}
	for range 200 {
		var text strings.Builder
		for range r.IntN(40) {
			text.WriteString(pieces[r.IntN(len(pieces))])
		}
		if _, err := readFile(t, writeTempFile(t, text.String()), Options{KeepRecords: r.IntN(2) == 0}); err != nil && !HasLocation(err) || errors.Is(err, errStaleSample) {
			t.Errorf("%q: got %v", text.String(), err)
		}
	}
}
