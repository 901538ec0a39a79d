package cli

import (
	_ "embed"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/descent/descent/internal/fitted"
	"github.com/descent/descent/internal/testenv"
)

// inferenceJSON is the part of fit's JSON that inference adds.
type inferenceJSON struct {
	Params              map[string]float64
	StdErrors           map[string]float64    `json:"std_errors"`
	PValues             map[string]float64    `json:"p_values"`
	ConfidenceIntervals map[string][2]float64 `json:"confidence_intervals"`

	ClassParams              map[string]map[string]float64    `json:"class_params"`
	ClassStdErrors           map[string]map[string]float64    `json:"class_std_errors"`
	ClassPValues             map[string]map[string]float64    `json:"class_p_values"`
	ClassConfidenceIntervals map[string]map[string][2]float64 `json:"class_confidence_intervals"`

	Aliased, References []string
	fitted.Inference
}

func decodeInference(t *testing.T, text string) (result inferenceJSON) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &result); err != nil {
		t.Fatalf("%v in %q", err, text)
	}
	return result
}

// getParameter returns the value, standard error, p-value and bounds of "NAME" or "CLASS: NAME".
func (r *inferenceJSON) getParameter(name string) [5]float64 {
	if class, name, found := strings.Cut(name, ": "); found {
		interval := r.ClassConfidenceIntervals[class][name]
		return [5]float64{r.ClassParams[class][name], r.ClassStdErrors[class][name], r.ClassPValues[class][name], interval[0], interval[1]}
	}
	return [5]float64{r.Params[name], r.StdErrors[name], r.PValues[name], r.ConfidenceIntervals[name][0], r.ConfidenceIntervals[name][1]}
}

//go:embed testdata/inference.json
var inferenceReferences []byte

func TestInferenceMatchesStatsmodelsAndR(t *testing.T) {
	const tolerance = 1e-6
	var cases []struct {
		File, Flags string
		Statistics  map[string]float64
		Parameters  map[string][5]float64
	}
	if err := json.Unmarshal(inferenceReferences, &cases); err != nil || len(cases) == 0 {
		t.Fatalf("%d cases: %v", len(cases), err)
	}
	output := filepath.Join(t.TempDir(), "model")
	for _, c := range cases {
		result := decodeInference(t, expectSuccess(t, append([]string{"fit", testenv.Data(t, "tables/"+c.File), "--json", "-o", output}, strings.Fields(c.Flags)...)...))
		for name, expected := range c.Parameters {
			for i, actual := range result.getParameter(name) {
				what := [...]string{"value", "standard error", "p-value", "lower bound", "upper bound"}[i]
				expectClose(t, fmt.Sprintf("%s %s: the %s of %s", c.File, c.Flags, what, name), actual, expected[i], tolerance)
			}
		}
		statistics := map[string]*float64{
			"deviance": result.Deviance, "null_deviance": result.NullDeviance, "dispersion": &result.Dispersion, "log_likelihood": result.LogLikelihood, "aic": result.AIC,
		}
		for name, expected := range c.Statistics {
			expectClose(t, fmt.Sprintf("%s %s: %s", c.File, c.Flags, name), *statistics[name], expected, tolerance)
		}
	}
}

// generatePanel returns rows in firms of about three, in which "twice" is aliased and the first level of "size" is rare.
func generatePanel(rowCount int) string {
	random := rand.New(rand.NewPCG(5, 6))
	var text strings.Builder
	text.WriteString("firm,x,twice,size,city,one,w,y,count,kind\n")
	for r := range rowCount {
		firm, x, size, city := random.IntN(rowCount/3), random.NormFloat64(), min(r/3, 1+r%2), random.IntN(12)
		x = math.Round(100*x) / 100
		y := x + []float64{-5, 0, 0.1}[size] + float64(city)/2 + math.Sin(float64(firm)) + random.NormFloat64()
		fmt.Fprintf(&text, "f%d,%v,%v,s%d,c%d,1,%d,%.3f,%d,k%d\n", firm, x, 2*x, size, city, 1+r%3, y, int(math.Exp(y/4)*2*random.Float64()), (firm+random.IntN(2))%3)
	}
	return text.String()
}

func TestClusteredInferenceDoesNotDependOnRanksThreadsOrMemory(t *testing.T) {
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(-1))
	inTempDir(t, "data.csv", generatePanel(3000))
	for flags, name := range map[string]string{
		"--target y --features x,city --weights w":                     "city=c3",
		"--target count --features x,city --loss tweedie --exposure w": "city=c3",
		"--target kind --features x,city":                              "k2: x",
		"--formula count~a*exp(b*x) --start a=1,b=0.1 --loss poisson":  "b",
	} {
		args := strings.Fields("fit data.csv --cluster firm --json " + flags)
		expected := decodeInference(t, expectSuccess(t, append(args, "-o", "whole")...))
		onRanks := decodeInference(t, runOnRanks(t, 3, args...).stdout)
		if onRanks.StdErrorType != "clustered" || onRanks.Clusters != expected.Clusters {
			t.Fatalf("%s: %q errors in %d clusters, expected %d", flags, onRanks.StdErrorType, onRanks.Clusters, expected.Clusters)
		}
		expectClose(t, flags+": the standard error", onRanks.getParameter(name)[1], expected.getParameter(name)[1], 1e-7)
		expectClose(t, flags+": the null deviance", *onRanks.NullDeviance, *expected.NullDeviance, 1e-9)
		expectClose(t, flags+": the AIC", *onRanks.AIC, *expected.AIC, 1e-7)
		expectSuccess(t, append(args, "-o", "limited", "--threads", "1", "--max-memory", "48MiB")...)
		debug.SetMemoryLimit(math.MaxInt64)
		if !slices.Equal(readFile(t, "whole"), readFile(t, "limited")) {
			t.Errorf("%s: the models differ", flags)
		}
	}
}

func TestInferenceFlagsAreRefusedWhereTheyDoNotApply(t *testing.T) {
	inTempDir(t, "data.csv", generatePanel(300))
	const fit = "fit data.csv --target y --features x "
	expectFailure(t, exitBadData, strings.Fields(fit+"--cluster one"), `"one"`)
	for _, flags := range []string{"--se hc3", "--se robust --l2 1", "--se robust --hidden 4", "--se classical --cluster firm", "--se classical --loss huber"} {
		expectFailure(t, exitBadUsage, strings.Fields(fit+flags), "--se")
	}
	if files, _ := filepath.Glob("*"); len(files) != 1 {
		t.Errorf("the refused fits left %v", files)
	}
	expectSuccess(t, strings.Fields(fit+"--l2 1")...)
	for _, flags := range []string{"--interval 0.95", "--interval 95", "--interval 0", "--threshold 0.3", "--keep absent", "--keep x,x"} {
		expectFailure(t, exitBadUsage, strings.Fields("predict model.safetensors data.csv "+flags), strings.Fields(flags)[0])
	}
}

func TestTheSummaryRanksColumnsAndMarksReferencesAndAliases(t *testing.T) {
	inTempDir(t, "data.csv", generatePanel(900))
	result := decodeInference(t, expectSuccess(t, strings.Fields("fit data.csv --target y --features x,twice,size,city --json")...))
	if !slices.Equal(result.Aliased, []string{"twice"}) || !slices.Equal(result.References, []string{"city=c0", "size=s0"}) {
		t.Errorf("aliased %v, references %v", result.Aliased, result.References)
	}
	m, err := fitted.Load("model.safetensors")
	if err != nil {
		t.Fatal(err)
	}
	rows, _ := parameterRows(m, maxSummaryParameters)
	var terms []string
	valueByName := map[string]string{}
	for _, row := range rows[1:] {
		valueByName[strings.TrimSpace(row[0])] = row[2]
		if !strings.HasPrefix(row[0], cellIndent) {
			terms = append(terms, row[0])
		}
	}
	// The levels of size have the largest coefficients, but only because their reference is rare.
	if !slices.Equal(terms, []string{"intercept", "city", "x", "size", "twice"}) || valueByName["twice"] != "aliased" || valueByName["size=s0"] != "reference" {
		t.Errorf("terms %v, values %v", terms, valueByName)
	}
	expectClose(t, "the importance of city", m.Terms()[1].Importance, math.Sqrt(143.0/12)/2, 0.05)
}

// predictCells runs predict, and returns its cells below the header that it must have.
func predictCells(t *testing.T, header string, args ...string) [][]string {
	t.Helper()
	records, err := csv.NewReader(strings.NewReader(expectSuccess(t, append([]string{"predict", "model.safetensors"}, args...)...))).ReadAll()
	if err != nil || strings.Join(records[0], ",") != header {
		t.Fatalf("the header is %q: %v", records[:min(len(records), 1)], err)
	}
	return records[1:]
}

func parseCell(t *testing.T, cell string) float64 {
	t.Helper()
	v, err := strconv.ParseFloat(cell, 64)
	if err != nil {
		t.Fatal(err)
	}
	return v
}

// With every combination of two balanced columns, a prediction has the variance s²·p/n.
func TestPredictionIntervalsOfLevelsMatchTheirClosedForm(t *testing.T) {
	const rowCount, parameterCount, critical = 12, 6, 2.4469118511449692 // of Student's t with 6 degrees of freedom
	text := "g,h,w,y\n"
	for r := range rowCount {
		text += fmt.Sprintf("g%d,h%d,5,%.3f\n", r%4, r/4, float64(r%4)+math.Sin(float64(r*r)))
	}
	inTempDir(t, "data.csv", text, "new.csv", "g,h,w\ng0,h0,5\ng3,h2,0.5\nunseen,h1,5\n")
	for flags, ownVariances := range map[string][]float64{"": {1, 1}, "--weights w": {1, 10}} {
		result := decodeInference(t, expectSuccess(t, strings.Fields("fit data.csv --target y --features g,h --json "+flags)...))
		residualVariance := result.Dispersion / map[bool]float64{true: 1, false: 5}[flags == ""]
		var halfWidths []float64
		for _, cells := range predictCells(t, "prediction,lower,upper", "new.csv", "--interval", "0.95") {
			halfWidths = append(halfWidths, parseCell(t, cells[2])-parseCell(t, cells[0]))
		}
		for r, own := range ownVariances {
			expectClose(t, flags+": the half-width", halfWidths[r], critical*math.Sqrt(residualVariance*(own+float64(parameterCount)/rowCount)), 1e-9)
		}
		if !(halfWidths[2] > 1.2*halfWidths[0]) {
			t.Errorf("%s: an unseen level has the half-width %v, and a known one %v", flags, halfWidths[2], halfWidths[0])
		}
	}
}

func TestKeptCellsAreWrittenAsTheyWereRead(t *testing.T) {
	ids := []string{"007", "1.50", "NA", "", " padded ", "a,\"b\"\nc", "e\u0301", "9007199254740993", "-5", "-1,5", "=1+1", "@name"}
	expected := slices.Concat(ids[:len(ids)-2], []string{"'=1+1", "'@name"})
	var delimited, lines strings.Builder
	delimited.WriteString("id,x\n")
	for _, id := range ids {
		fmt.Fprintf(&delimited, "\"%s\",1.10\n", strings.ReplaceAll(id, `"`, `""`))
		quoted, _ := json.Marshal(id)
		fmt.Fprintf(&lines, "{\"id\": %s, \"x\": 1.10}\n", quoted)
	}
	inTempDir(t, "data.csv", generatePanel(300), "new.csv", delimited.String(), "new.jsonl", lines.String())
	expectSuccess(t, strings.Fields("fit data.csv --target y --features x --na NA")...)
	for path, expectedX := range map[string]string{"new.csv": "1.10", "new.jsonl": "1.1"} { // JSON has a number, not text
		var actual []string
		for _, cells := range predictCells(t, "x,id,prediction", path, "--keep", "X,id") {
			actual = append(actual, cells[1])
			if cells[0] != expectedX {
				t.Errorf("%s: x is %q", path, cells[0])
			}
		}
		if !slices.Equal(actual, expected) {
			t.Errorf("%s: got %q", path, actual)
		}
	}
}

func TestKeptCellsStayWithTheirRowsUnderManyClasses(t *testing.T) {
	const classCount = 20
	text, header := []string{"id,g,y"}, "id,prediction"
	for r := range 4000 {
		text = append(text, fmt.Sprintf("k%02d-%d,g%d,k%02[1]d", r%classCount, r, r%classCount))
	}
	for class := range classCount {
		header += fmt.Sprintf(",p_k%02d", class)
	}
	inTempDir(t, "data.csv", strings.Join(text, "\n"))
	expectSuccess(t, strings.Fields("fit data.csv --target y --features g --l2 0.01")...)
	for r, cells := range predictCells(t, header, "data.csv", "--keep", "id") {
		if cells[0] != cells[1]+"-"+strconv.Itoa(r) {
			t.Fatalf("row %d is %q", r, cells[:2])
		}
	}
}

func TestAThresholdDecidesThePositiveClass(t *testing.T) {
	inTempDir(t, "houses.csv", expectSuccess(t, "example"))
	expectSuccess(t, "fit", "houses.csv", "--target", "sold")
	changedCount := 0
	for _, cells := range predictCells(t, "prediction,p_no,p_yes,lower,upper", "houses.csv", "--threshold", "0.2", "--interval", "0.9") {
		p := parseCell(t, cells[2])
		if (cells[0] == "yes") != (p > 0.2) || !(parseCell(t, cells[3]) < p && p < parseCell(t, cells[4])) {
			t.Fatalf("got %q", cells)
		}
		if p > 0.2 && p < 0.5 {
			changedCount++
		}
	}
	if changedCount == 0 {
		t.Error("the threshold changed no prediction")
	}
}

func TestPredictionsReplaceOnlyFilesWithoutOtherColumns(t *testing.T) {
	inTempDir(t, "data.csv", generatePanel(300))
	expectSuccess(t, strings.Fields("fit data.csv --target y --features x")...)
	const predict = "predict model.safetensors data.csv -o out.csv "
	for _, flags := range []string{"--interval 0.9", "--keep Firm", "--keep firm,x --interval 0.9", "--keep x,firm"} {
		expectSuccess(t, strings.Fields(predict+flags)...)
	}
	expectFailure(t, exitBadUsage, strings.Fields(predict+"--keep x"), "--force")
}
