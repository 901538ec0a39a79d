package cli

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
)

// messyRecords has a header and rows in which each column can be read in more than one way, unless the whole file is known.
func messyRecords(rowCount int) [][]string {
	random := rand.New(rand.NewPCG(5, 6))
	records := [][]string{{"name", "amount", "rate", "born", "sex", "gene", "member", "x", "y"}}
	for i := range rowCount {
		x := fmt.Sprint(random.IntN(100))
		if i%9 == 4 {
			x = ""
		}
		records = append(records, []string{
			[]string{"Total", "Sum", "Shell", "Max"}[random.IntN(4)],
			fmt.Sprintf("%d.%03d%s", 1+random.IntN(9), random.IntN(1000), []string{"", ",5"}[i%2]),
			fmt.Sprint(random.IntN(100), "%"),
			fmt.Sprintf("%d/%d/%02d", 1+random.IntN(20), 1+random.IntN(12), 45+random.IntN(50)),
			[]string{"Male", "Male", "male", "Female"}[random.IntN(4)],
			[]string{"AA", "Aa", "aa"}[random.IntN(3)],
			[]string{"True", "False"}[random.IntN(2)],
			x, fmt.Sprint(random.IntN(50)),
		})
	}
	return records
}

func joinRecords(records ...[]string) string {
	var text strings.Builder
	for _, record := range records {
		text.WriteString(strings.Join(record, ";") + "\n")
	}
	return text.String()
}

func TestPermutingRowsAndColumnsLeavesAConvexFitUnchanged(t *testing.T) {
	records, random := messyRecords(150), rand.New(rand.NewPCG(7, 8))
	for _, flags := range []string{"", "--l2 0.1", "--loss poisson", "--missing impute"} {
		expected := fitText(t, joinRecords(records...), strings.Fields(flags)...)
		columnOrder := random.Perm(len(records[0]))
		var permuted [][]string
		for _, r := range slices.Insert(random.Perm(len(records)-1), 0, -1) {
			var record []string
			for _, column := range columnOrder {
				record = append(record, records[r+1][column])
			}
			permuted = append(permuted, record)
		}
		got := fitText(t, joinRecords(permuted...), strings.Fields(flags)...)
		if got.Rows != expected.Rows || len(got.Params) != len(expected.Params) {
			t.Fatalf("%q: %d rows and params %v, expected %d and %v", flags, got.Rows, got.Params, expected.Rows, expected.Params)
		}
		for name, value := range expected.Params {
			expectClose(t, flags+" "+name, got.Params[name], value, 1e-6)
		}
	}
}

func TestARowAlonePredictsAsInItsFile(t *testing.T) {
	records := messyRecords(60)
	for _, flags := range []string{"", "--hidden 4 --epochs 2"} {
		fitText(t, joinRecords(records...), strings.Fields(flags)...)
		all, _ := predictText(t, joinRecords(records...))
		if len(all) != len(records) {
			t.Fatalf("%q: %d lines for %d", flags, len(all), len(records))
		}
		for r := 1; r < len(records); r++ {
			alone, _ := predictText(t, joinRecords(records[0], records[r]))
			if len(alone) != 2 {
				t.Fatalf("%q: %q gives %q", flags, records[r], alone)
			}
			expectClose(t, fmt.Sprint(flags, records[r]), parse(t, alone[1]), parse(t, all[r]), 1e-5)
		}
	}
}

func TestPredictWritesOneRowForEachRecord(t *testing.T) {
	fitText(t, "a,b,y\n1,2,5\n2,1,4\n3,5,13\n4,2,8\n")
	random := rand.New(rand.NewPCG(9, 10))
	for range 40 {
		text, sumA, sumB := "name,a,b\n", 0, 0
		var expected []float64
		for range 1 + random.IntN(8) {
			name, a, b := []string{"Ann", "Total", "Sum", "", "# 1"}[random.IntN(5)], 1+random.IntN(9), 1+random.IntN(9)
			switch random.IntN(4) {
			case 0:
				text += []string{",,\n", "-,-,-\n", "NA,NA,NA\n"}[random.IntN(3)]
				expected = append(expected, 2.5+2*2.5) // the training means
				continue
			case 1:
				a, b = max(1, sumA), max(1, sumB)
			}
			text += fmt.Sprintf("%s,%d,%d\n", name, a, b)
			sumA, sumB, expected = sumA+a, sumB+b, append(expected, float64(a+2*b))
		}
		lines, _ := predictText(t, text)
		if len(lines) != 1+len(expected) {
			t.Fatalf("%q gives %q", text, lines)
		}
		for i, value := range expected {
			expectClose(t, text, parse(t, lines[1+i]), value, 1e-9)
		}
	}
}

func TestPredictReadsCellsAsTrainingDid(t *testing.T) {
	for _, c := range []struct {
		training string // three cells, whose targets are 1, 2 and 3
		cell     string
		expected float64 // 0 for an error
	}{
		{"10%|20%|30%", "40%", 4}, {"10%|20%|30%", "40", 0},
		{"10 kg|20 kg|30 kg", "40 kg", 4}, {"10 kg|20 kg|30 kg", "40", 4}, {"10 kg|20 kg|30 kg", "40000 g", 0},
		{"1.000|2.000,0|3.000", "4.000", 4}, {"1,000|2,000.0|3,000", "4,000", 4},
		{"15/03/2024|16/03/2024|17/03/2024", "01/04/2024", 18}, {"03/15/2024|03/16/2024|03/17/2024", "04/01/2024", 18},
		{"1959-10-20|1959-10-21|1959-10-22", "10/23/59", 4},
		{"2024-01-01T01:00-05:00|2024-01-01T02:00-05:00|2024-01-01T03:00-05:00", "2024-01-01T04:00+09:00", 4},
		{"25:00:00|26:00:00|27:00:00", "23:00:00", -1}, {"False|True|False", "1", 2},
	} {
		cells := strings.Split(c.training, "|")
		fitText(t, joinRecords([]string{"v", "y"}, []string{cells[0], "1"}, []string{cells[1], "2"}, []string{cells[2], "3"}))
		if err := os.WriteFile("new.csv", []byte("note;v\nnew;"+c.cell+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
		got := runCommand(t, "predict", "model.safetensors", "new.csv")
		if (got.code == exitBadData) != (c.expected == 0) {
			t.Errorf("%q after %q: exit %d, %s%s", c.cell, c.training, got.code, got.stdout, got.stderr)
		} else if c.expected != 0 {
			expectClose(t, c.cell, parse(t, strings.Fields(got.stdout)[1]), c.expected, 1e-6)
		}
	}
}

func TestPredictCountsRowsFarOutsideTheTrainingRange(t *testing.T) {
	training := csvOf("x,y", 200, func(i int, a, _ float64) string { return fmt.Sprint(i, ",", 2*float64(i)+a) })
	for _, flags := range []string{"", "--hidden 4 --epochs 2"} {
		fitText(t, training, strings.Fields(flags)...)
		_, notesInside := predictText(t, training)
		_, notesOutside := predictText(t, "x\n150\n220\n600\n-6000\n")
		if notesInside != "" || !strings.Contains(notesOutside, "2 rows") {
			t.Errorf("%q: the notes are %q inside the range, and %q outside", flags, notesInside, notesOutside)
		}
	}
}

func TestADurationTargetIsFittedAndScoredInSeconds(t *testing.T) {
	got := fitText(t, "age,y\n20,3:00:00\n30,3:10:00\n50,3:30:00\n")
	expectClose(t, "the slope", got.Params["age"], 60, 1e-9)
	for _, text := range []string{"age,y\n40,3:20:05\n", "age,y\n1340,25:00:05\n"} {
		if err := os.WriteFile("test.csv", []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
		expectClose(t, text, runJSON(t, "eval", "model.safetensors", "test.csv").RMSE, 5, 1e-6)
	}
}
