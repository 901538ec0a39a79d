package ingest

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/table"
)

// assertInvariant checks that the thread count, the memory budget and the number of ranks do not change what is read.
func assertInvariant(t *testing.T, header string, rows []string, opts Options) *readResult {
	t.Helper()
	opts.Threads = 1
	expected := mustRead(t, header, rows, opts)
	readOnRanks(t, writeTable(t, header, rows), opts).assertEqual(t, expected, 1e-12)
	opts.Threads, opts.MemoryBudget = 3, 1
	mustRead(t, header, rows, opts).assertEqual(t, expected, 0)
	return expected
}

func TestTermsDoNotDependOnHowRowsAreRead(t *testing.T) {
	const header, rowCount = "x,g,h,y", 9001
	var values []float64
	rows := generateRows(rowCount, func(i int, random *rand.Rand) string {
		values = append(values, math.Exp(3*random.NormFloat64())-1)
		return fmt.Sprintf("%v,g%d,h%d,%d", values[i], i/30, i/1000+random.IntN(2), i)
	})
	opts := Options{Formula: "y ~ bs(x, df=6) + g*h + h:poly(log1p(x), 2)"}
	s := assertInvariant(t, header, rows, opts).schema
	slices.Sort(values)
	expectedKnots := []float64{values[0], values[2250], values[4500], values[6750], values[9000]}
	slices.Reverse(rows)
	for _, result := range []*readResult{{schema: s}, mustRead(t, header, rows, opts)} {
		if knots := result.schema.Design.Variables[0].Basis.Knots; !slices.Equal(knots, expectedKnots) {
			t.Errorf("the knots are %v, expected %v", knots, expectedKnots)
		}
	}
	if s.DenseCount() != 6 || s.SparseCount() > 1000 { // of over 3000 combinations
		t.Errorf("got %d dense and %d sparse features", s.DenseCount(), s.SparseCount())
	}
}

func TestDotLeavesOutWhatAPlainFitDoes(t *testing.T) {
	rows := generateRows(40, func(i int, _ *rand.Rand) string {
		return fmt.Sprintf("%d,7,%d,f%d,%d,%d,%d", i, i%5, i%4, 1+i%2, i%3, i)
	})
	opts := Options{Formula: "y ~ .^2", Cluster: "firm", Exposure: "years"}
	mustRead(t, "id,constant,x,firm,years,z,y", rows, opts).assertShape(t, 40, "x z x:z")
}

func TestFreeTextGivesTFIDF(t *testing.T) {
	rows := []string{"a,1,\"Don’t go, don't!\",1", "b,,go 好吃,2", "a,3,,3", "b,4,\"DONT go; 好吃\",4", "a,5,unique unique,"}
	result := mustRead(t, "g,x,note,y", rows, Options{Text: []string{"note"}, Missing: MissingDrop})
	result.assertShape(t, 3, "x g=a g=b note=dont note=dont go note=go note=go 好 note=吃 note=好 note=好 吃")
	twice, thrice := 1+math.Log(4.0/3), 1.0 // the IDF of tokens in 2 and in 3 of the 3 documents
	repeated := (1 + math.Ln2) * twice
	norm := math.Sqrt(repeated*repeated + twice*twice + thrice*thrice)
	assertRows(t, result.rows, [][]float64{{1, 0, 3, 4, 5, 1, repeated / norm, twice / norm, thrice / norm, 1, 1}, {3, 0, 1, 3, 1}}, 1e-6)
}

func TestOnlySentencesAreFreeTextByDefault(t *testing.T) {
	words := strings.Fields("the tea is very good not bad and too sweet")
	rows := generateRows(3000, func(i int, random *rand.Rand) string {
		random.Shuffle(len(words), func(a, b int) { words[a], words[b] = words[b], words[a] })
		return fmt.Sprintf("Mr. John A%d Smith,%s,works in the office on floor %d,%d", i, strings.Join(words[:6], " "), i%3, i)
	})
	var kinds []string
	for _, in := range assertInvariant(t, "name,review,job,y", rows, Options{}).schema.Inputs {
		kinds = append(kinds, in.Name+" "+string(in.Kind))
	}
	if expected := []string{"review document", "job text"}; !slices.Equal(kinds, expected) {
		t.Errorf("the inputs are %q, expected %q", kinds, expected)
	}
}

func TestPruningKeepsFrequentTokens(t *testing.T) {
	c := &tokenCounter{indices: map[string]int32{}}
	for i := range 1000 {
		c.addDocument(fmt.Sprint("w", i%10, " r", i))
		if i%50 == 49 {
			c.prune()
		}
	}
	for i := range 10 {
		index, found := c.indices[fmt.Sprint("w", i)]
		if !found || c.entries[index].count+c.undercount != 100 || len(c.entries) != 10 {
			t.Fatalf("the tokens are %v, with the counts %v and an undercount of %d", c.indices, c.entries, c.undercount)
		}
	}
}

func TestExposureIsALogOffset(t *testing.T) {
	const header = "x,years,shift,y"
	opts := Options{Exposure: "years", Offset: "shift"}
	result := mustRead(t, header, []string{"1,2,0.5,1", "2,0,0,0", "3,,0,1", "4,1,3,0"}, opts)
	result.assertShape(t, 2, "x")
	assertRows(t, [][]float64{result.extras.Offsets}, [][]float64{{math.Ln2 + 0.5, 3}}, 1e-15)
	for _, row := range []string{"2,0,0,1", "2,-1,0,0"} {
		if _, err := readFile[float64](t.Context(), writeTable(t, header, []string{"1,2,0,1", row}), opts); !table.HasLocation(err) || errors.Is(err, ErrNoRows) {
			t.Errorf("the row %s gave the error %v", row, err)
		}
	}
}

func TestKeysIdentifyGroups(t *testing.T) {
	rows := []string{
		"North,9007199254740992,2024-01-02,1,1", "north,9007199254740993,2024-01-01,2,2", "aB,9007199254740992,2024-01-03,,3",
		"aB,NA,2024-01-03,3,4", "Ab,7.0,2024-01-04,4,5", "aB,7,2024-01-05,5,6",
	}
	result := mustRead(t, "firm,customer,date,x,y", rows, Options{Cluster: "firm", SplitBy: "customer", Time: "date", Missing: MissingDrop})
	result.assertShape(t, 4, "date:days x")
	for key, expected := range map[block.Key][]int{block.ClusterKey: {0, 0, 2, 3}, block.GroupKey: {0, 1, 2, 2}} {
		keys := result.extras.Keys[key]
		for r, first := range expected {
			if slices.Index(keys, keys[r]) != first {
				t.Errorf("key %d is %v, expected the groups %v", key, keys, expected)
			}
		}
	}
	if times := result.extras.Keys[block.TimeKey]; times[0]-times[1] != 86400 {
		t.Errorf("the times are %v", times)
	}
}
