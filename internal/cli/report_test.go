package cli

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/descent/descent/internal/report"
)

// writeReportRows writes rows in which y depends on x and g through a spline and an interaction, and on nothing else.
func writeReportRows(t *testing.T) {
	t.Helper()
	inTempDir(t)
	random, text := rand.New(rand.NewPCG(1, 2)), []byte("x,g,other,noise,y,loan\n")
	for range 2000 {
		x, g, loan := 2*random.Float64()-1, random.IntN(2), "good"
		if random.Float64() < 0.04*math.Exp(1.5*x) {
			loan = "bad"
		}
		y := 3*x*x + 2*x*float64(2*g-1) + 0.5*random.NormFloat64()
		text = fmt.Appendf(text, "%.4f,%c,%.4f,%.4f,%.4f,%s\n", x, 'a'+g, random.Float64(), random.NormFloat64(), y, loan)
	}
	if err := os.WriteFile("rows.csv", text, 0o600); err != nil {
		t.Fatal(err)
	}
}

func readReport(t *testing.T) string {
	t.Helper()
	return string(readFile(t, "page.html"))
}

func createReport(t *testing.T, flags string) string {
	t.Helper()
	expectSuccess(t, strings.Fields("fit rows.csv --report page.html "+flags)...)
	return readReport(t)
}

// findImportances returns the percentages of the importance table by column.
func findImportances(page string) map[string]float64 {
	_, table, _ := strings.Cut(page, "<h3>Permutation importance")
	table, _, _ = strings.Cut(table, "</table>")
	importances := map[string]float64{}
	for _, match := range regexp.MustCompile(`<tr><th>([^<]*)</th>.*?<td>([^<]*)%</td>`).FindAllStringSubmatch(table, -1) {
		importances[match[1]], _ = strconv.ParseFloat(strings.ReplaceAll(match[2], ",", ""), 64)
	}
	return importances
}

func TestReportIsGreenOnlyForAUsefulModelOnHeldOutRows(t *testing.T) {
	writeReportRows(t)
	for flags, expected := range map[string]report.Severity{
		"--target y --features x,g --hidden 16 --epochs 20":                 report.Good,
		"--target y --features x,g --hidden 16 --epochs 20 --validation 0":  report.Neutral,
		"--target noise --features x,g --cv 3":                              report.Bad,
		"--target loan --features x --cv 3":                                 report.Warning,
		"--target loan --features x --cv 3 --positive bad --threshold 0.08": report.Good,
	} {
		page := createReport(t, flags)
		if got := regexp.MustCompile(`<header class="(\w+)"`).FindStringSubmatch(page)[1]; got != string(expected) {
			t.Errorf("%s: the severity is %s, expected %s", flags, got, expected)
		}
	}
}

func TestReportMarksRestoredWeights(t *testing.T) {
	writeReportRows(t)
	const flags = "--target noise --features x,other --hidden 16 --lr 0.05 --epochs 10"
	if !strings.Contains(createReport(t, flags), `"marker":{`) || strings.Contains(createReport(t, flags+" --validation 0"), `"marker":{`) {
		t.Error("expected a marker with validation, and none without")
	}
}

func TestReportIsTheSameAcrossRanks(t *testing.T) {
	writeReportRows(t)
	const flags = "--target loan --features x,g,other --validation 0.3"
	expected := findImportances(createReport(t, flags))
	if err := os.Remove("page.html"); err != nil {
		t.Fatal(err)
	}
	jsonOnRanks(t, 3, strings.Fields("fit rows.csv --report page.html "+flags)...)
	got := findImportances(readReport(t))
	for _, name := range []string{"x", "g", "other"} {
		if value, found := got[name]; !found || math.Abs(value-expected[name]) > 0.1 {
			t.Errorf("got the importances %v, expected %v", got, expected)
		}
	}
}

func TestReportNumberFormats(t *testing.T) {
	for _, test := range [][2]string{
		{formatCount(-100), "-100"}, {formatCount(1234567), "1,234,567"}, {formatQuantity(-12345.6), "-12,346"},
		{formatPercent(0.5), "50%"}, {formatPercent(0.00123), "0.12%"}, {formatPercent(-1e-12), "0%"}, {formatPercent(math.NaN()), "-"},
	} {
		if test[0] != test[1] {
			t.Errorf("got %s, expected %s", test[0], test[1])
		}
	}
}

// With y = 3x² + 2x·s + noise of variance ¼, where s = ±1 and x is uniform on [−1, 1], shuffling g adds
// 8/3 to the mean squared error, and shuffling x adds 8/5 + 8/3.
func TestReportMeasuresTheSourceColumnsOfModelTerms(t *testing.T) {
	writeReportRows(t)
	got := findImportances(createReport(t, "--formula y~bs(x,df=5)+x:g+offset(0*other) --validation 0.5"))
	expected := map[string]float64{"x": 100 * (8.0/5 + 8.0/3) / 0.25, "g": 100 * (8.0 / 3) / 0.25}
	if len(got) != len(expected) || math.Abs(got["x"]/expected["x"]-1) > 0.15 || math.Abs(got["g"]/expected["g"]-1) > 0.15 {
		t.Errorf("got the importances %v, expected %v", got, expected)
	}
}
