package ingest

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/descent/descent/internal/advice"
	"github.com/descent/descent/internal/schema"
)

func TestLevelMatching(t *testing.T) {
	rows := strings.Split("aa,male,1|Aa,MALE ,2|AA,Male,3|AA,Male,4|aa,Female,5", "|")
	for matching, expected := range map[schema.LevelMatching]string{
		schema.MatchAuto:  "g=AA g=Aa g=aa sex=Female sex=Male",
		schema.MatchExact: "g=AA g=Aa g=aa sex=Female sex=MALE sex=Male sex=male",
		schema.MatchFold:  "sex=Female sex=Male",
	} {
		got := mustRead(t, "g,sex,y", rows, Options{Levels: matching})
		got.assertShape(t, 5, expected)
		if advice.Mentions(advice.Levels, got.notes...) == (matching == schema.MatchExact) {
			t.Errorf("%q: the notes are %q", matching, got.notes)
		}
	}
	assertRows(t, mustRead(t, "g,sex,y", rows, Options{}).rows, [][]float64{{2, 5, 1, 1}, {1, 5, 2, 1}, {0, 5, 3, 1}, {0, 5, 4, 1}, {2, 4, 5, 1}}, 0)
}

func TestClassesOfATextTarget(t *testing.T) {
	for labels, expected := range map[string]string{
		"a B A b": "A B a b", "Yes no yes yes": "no yes", "None Apnea NA Insomnia": "Apnea Insomnia None", "+ - +": "+ -",
		"cat dog ? NULL N/A #N/A": "cat dog", "NA US FR": "FR NA US", "K Na Ca": "Ca K Na",
	} {
		list := strings.Fields(labels)
		rows := generateRows(3*len(list), func(i int, _ *rand.Rand) string { return fmt.Sprint(i*i, ",", list[i%len(list)]) })
		if got := mustRead(t, "x,y", rows, Options{}).schema.Classes; strings.Join(got, " ") != expected {
			t.Errorf("%q gives the classes %q, expected %q", labels, got, expected)
		}
	}
}

func TestDroppingRowsEqualsReadingTheCleanFile(t *testing.T) {
	const header = "x,g,flag,day,w,y"
	rows := generateRows(30_000, func(i int, random *rand.Rand) string {
		x, g, flag, day := fmt.Sprintf("%.3f", random.NormFloat64()), []string{"u", "v"}[i%2], 0, 1+i%5
		if i%7 == 0 || i > 10_000 && i < 20_000 { // these rows alone have a level, a varying flag and a weekly cycle
			x, g, flag, day = "", "only", 1, 28
		}
		return fmt.Sprintf("%s,%s,%d,2024-01-%02d,%d,%s", x, g, flag, day, 1+i%3, []string{"no", "yes"}[random.IntN(2)])
	})
	clean := slices.DeleteFunc(slices.Clone(rows), func(row string) bool { return strings.Contains(","+row, ",,") })
	expected := mustRead(t, header, clean, Options{Weights: "w"})
	expected.assertShape(t, len(clean), "x day:days g=u g=v")
	for _, opts := range []Options{{Weights: "w", PreferCompleteRows: true}, {Weights: "w", Missing: MissingDrop, MemoryBudget: 1}} {
		got := mustRead(t, header, rows, opts)
		got.assertEqual(t, expected, 1e-12)
		if *got.schema.Inputs[0].Range != *expected.schema.Inputs[0].Range || got.schema.Imputed || !advice.Mentions(advice.Missing, got.notes...) {
			t.Errorf("range %v, notes %q", got.schema.Inputs[0].Range, got.notes)
		}
	}
}

func TestImputationAddsAnIndicator(t *testing.T) {
	rows := strings.Split("1,5,3,10|,6,1,20|5,7,1,30", "|")
	for _, opts := range []Options{{Weights: "w"}, {Weights: "w", Missing: MissingImpute, PreferCompleteRows: true, MemoryBudget: 1}} {
		got := mustRead(t, "x,z,w,y", rows, opts)
		got.assertShape(t, 3, "x x=(missing) z")
		assertRows(t, got.rows, [][]float64{{1, 0, 5, 10, 3}, {2, 1, 6, 20, 1}, {5, 0, 7, 30, 1}}, 1e-15)
		if !got.schema.Imputed {
			t.Error("the schema does not record the imputation")
		}
	}
}

func TestMissingPolicies(t *testing.T) {
	for _, c := range []struct {
		name, rows, features string
		rowCount             int
	}{
		{"half are complete", "1,u,1|2,v,2|,u,3|,v,4", "x g=u g=v", 2},
		{"blank text is a level", "1,u,1|2,v,2|,u,3|4,,4|5,u,5", "x g=u g=v g=(missing)", 4},
		{"missing numbers are common", "1,u,1|2,v,2|,u,3|,v,4|,v,5", "x x=(missing) g=u g=v", 5},
		{"an unused column has gaps", "1,u,1|1,v,2|1,u,3|,v,4", "g=u g=v", 4},
		{"a class has no complete row", "1,u,cat|2,v,dog|3,u,cat|,v,fox", "x x=(missing) g=u g=v", 4},
	} {
		t.Run(c.name, func(t *testing.T) {
			mustRead(t, "x,g,y", strings.Split(c.rows, "|"), Options{PreferCompleteRows: true}).assertShape(t, c.rowCount, c.features)
		})
	}
	rows := strings.Split("1,u,x,1|2,v,,2|3,,x,3|4,u,,4|,v,x,5", "|")
	mustRead(t, "x,g,flag,y", rows, Options{Missing: MissingDrop}).assertShape(t, 3, "x g=u g=v flag=x flag=(missing)")
	_, err := readFile[float64](t.Context(), writeTable(t, "a,b,y", strings.Split("1,,1|2,,2|,3,3|,4,4", "|")), Options{Missing: MissingDrop})
	if !errors.Is(err, ErrNoRows) {
		t.Errorf("without a complete row: %v", err)
	}
}

func TestFormat1FoldsLevelsAndFillsWithTheMean(t *testing.T) {
	rows := strings.Split("1,AA,05:00,cat|,Aa,05:10,dog|5,BB,05:20,CAT|3,BB,05:30,None", "|")
	got := mustRead(t, "x,g,at,y", rows, Options{Format1: true, PreferCompleteRows: true})
	got.assertShape(t, 3, "x at:day_sin g=AA g=BB")
	if got.rows[1][0] != 3 || len(got.schema.Classes) != 2 || !got.schema.Format1 {
		t.Errorf("rows %v, classes %q", got.rows, got.schema.Classes)
	}
}

func TestTimeOfDayIsATrendInANarrowWindow(t *testing.T) {
	for step, expected := range map[int]string{3: "at:hours", 25: "at:day_sin at:day_cos"} {
		rows := generateRows(40, func(i int, _ *rand.Rand) string { return fmt.Sprintf("%02d:%02d:00,%d", 5+i*step/60, i*step%60, i%3) })
		mustRead(t, "at,y", rows, Options{}).assertShape(t, 40, expected)
	}
}

func TestTimeTargets(t *testing.T) {
	got := mustRead(t, "x,y", strings.Split("1,3:22:00|2,2:58:30|4,3:04:00", "|"), Options{})
	assertRows(t, got.rows, [][]float64{{1, 12120, 1}, {2, 10710, 1}, {4, 11040, 1}}, 0)
	_, err := readFile[float64](t.Context(), writeTable(t, "x,y", []string{"1,2024-01-31", "2,2024-02-29"}), Options{})
	if invalid, ok := errors.AsType[*advice.OptionError](err); !ok || invalid.Setting != advice.Target {
		t.Errorf("a date as the target: %v", err)
	}
}

// panelRows lists 8,000 customers in each of 3 months. In the first month, every column looks
// like an identifier, NA like a missing label, and size like a tiny number.
func panelRows() (header string, rows []string) {
	const customers = 8000
	return "customer,customer_id,ticket,row_id,size,sex,y", generateRows(3*customers, func(i int, random *rand.Rand) string {
		month, customer := i/customers, i%customers
		size, sex, label := 1e-30*float64(1+i%9), "male", []string{"NA", "other"}[i%2]
		if month > 0 {
			size, sex, label = 1e10*float64(1+i%9), []string{"Male", "Male", "Female"}[i%3], []string{"US", "other"}[i%2]
		}
		if month == 2 && random.IntN(50) == 0 {
			size = math.NaN()
		}
		return fmt.Sprintf("c%d,%d,t%d,%d,%g,%s,%s", customer, customer, i, i, size, sex, label)
	})
}

func TestNoDecisionDependsOnRowOrder(t *testing.T) {
	header, rows := panelRows()
	order := rand.New(rand.NewPCG(3, 4)).Perm(len(rows))
	var shuffled []string
	for _, i := range order {
		shuffled = append(shuffled, rows[i])
	}
	var results []*readResult
	for _, rows := range [][]string{rows, shuffled} {
		result, err := readFile[float32](t.Context(), writeTable(t, header, rows), Options{MemoryBudget: 1 << 20})
		if err != nil {
			t.Fatal(err)
		}
		results = append(results, result)
	}
	sorted := results[0]
	var names []string
	for _, in := range sorted.schema.Inputs {
		names = append(names, in.Name)
	}
	if !slices.Equal(names, []string{"customer", "customer_id", "size", "sex"}) || !slices.Equal(sorted.schema.Classes, []string{"NA", "other", "US"}) {
		t.Fatalf("inputs %q, classes %q", names, sorted.schema.Classes)
	}
	permuted := &readResult{schema: sorted.schema}
	for _, i := range order {
		permuted.rows = append(permuted.rows, sorted.rows[i])
	}
	results[1].assertEqual(t, permuted, 1e-6)
}

func TestRanksReadWhatOneProcessReads(t *testing.T) {
	header, rows := panelRows()
	path := writeTable(t, header, rows)
	for _, opts := range []Options{{MemoryBudget: 1 << 20}, {PreferCompleteRows: true, Ignore: []string{"customer"}}} {
		expected, err := readFile[float64](t.Context(), path, opts)
		if err != nil {
			t.Fatal(err)
		}
		joined := readOnRanks(t, path, opts)
		if !slices.Equal(joined.notes, expected.notes) {
			t.Errorf("the notes are %q, expected %q", joined.notes, expected.notes)
		}
		joined.assertEqual(t, expected, 1e-12)
	}
}

func TestDistinctCounterIsAccurateInAnyOrder(t *testing.T) {
	for _, distinctCount := range []int{100, sketchCapacity - 1, 200_000} {
		forward, backward := newDistinctCounter(sketchCapacity), newDistinctCounter(sketchCapacity)
		for i := range 2 * distinctCount {
			forward.add(schema.HashText(fmt.Sprint("c", i%distinctCount)))
			backward.add(schema.HashText(fmt.Sprint("c", distinctCount-1-i/2)))
		}
		got, exact := forward.count()
		reversed, _ := backward.count()
		if got != reversed || exact != (distinctCount < sketchCapacity) || exact && got != distinctCount || math.Abs(float64(got)/float64(distinctCount)-1) > 0.03 {
			t.Errorf("counted %d and %d of %d", got, reversed, distinctCount)
		}
	}
}
