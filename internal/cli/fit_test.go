package cli

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// csvOf builds a table from a header and a function of the row's number and two normal draws.
func csvOf(header string, rows int, row func(i int, a, b float64) string) string {
	random := rand.New(rand.NewPCG(1, 2))
	lines := []string{header}
	for i := range rows {
		lines = append(lines, row(i, random.NormFloat64(), random.NormFloat64()))
	}
	return strings.Join(lines, "\n") + "\n"
}

func wobble(i int) float64 { return math.Sin(float64(i * i)) }

func fitText(t *testing.T, csv string, flags ...string) *resultJSON {
	t.Helper()
	inTempDir(t, "data.csv", csv)
	return runJSON(t, append([]string{"fit", "data.csv", "--target", "y"}, flags...)...)
}

// predictText predicts for a table with the last model, and returns the output's lines and the notes.
func predictText(t *testing.T, csv string) (lines []string, notes string) {
	t.Helper()
	if err := os.WriteFile("new.csv", []byte(csv), 0o644); err != nil {
		t.Fatal(err)
	}
	got := runCommand(t, "predict", "model.safetensors", "new.csv")
	if got.code != exitOK {
		t.Fatal(got.stderr)
	}
	return strings.Fields(got.stdout), got.stderr
}

func parse(t *testing.T, text string) float64 {
	t.Helper()
	v, err := strconv.ParseFloat(text, 64)
	if err != nil {
		t.Fatal(err)
	}
	return v
}

func TestFitIsInvariantToUnits(t *testing.T) {
	for _, flags := range [][]string{{}, {"--l2", "0.1"}, {"--l1", "0.05"}, {"--method", "gd"}, {"--loss", "huber"}} {
		var losses, predictions []float64
		for _, units := range [][2]float64{{1, 0}, {1e4, 1e4}, {1e-150, 1e6}} {
			csv := csvOf("a,b,y", 200, func(i int, a, b float64) string { return fmt.Sprint(a*units[0], ",", b+units[1], ",", a-b+wobble(i)) })
			losses = append(losses, fitText(t, csv, flags...).Loss)
			lines, _ := predictText(t, csv)
			predictions = append(predictions, parse(t, lines[1]))
			expectClose(t, fmt.Sprint(flags, units, ": the loss"), losses[len(losses)-1], losses[0], 1e-8)
			expectClose(t, fmt.Sprint(flags, units, ": a prediction"), predictions[len(losses)-1], predictions[0], 1e-6)
		}
	}
}

func TestPoissonWithAFeatureInTheThousands(t *testing.T) {
	got := fitText(t, csvOf("x,y", 100, func(i int, _, _ float64) string {
		return fmt.Sprint(2000+50*i, ",", math.Exp(0.002*float64(2000+50*i)-3))
	}), "--loss", "poisson")
	expectClose(t, "the slope", got.Params["x"], 0.002, 1e-8)
}

func TestConstantColumnIsDroppedAndTinyColumnKept(t *testing.T) {
	got := fitText(t, csvOf("c,tiny,y", 1000, func(_ int, a, _ float64) string { return fmt.Sprint("14.62,", a*1e-12, ",", 3*a) }))
	if _, kept := got.Params["c"]; kept || !got.hasNote(`"c": it is constant`) {
		t.Errorf("params %v, notes %q", got.Params, got.Notes)
	}
	expectClose(t, "the coefficient", got.Params["tiny"], 3e12, 1e-9)
}

func TestWeightEqualsRepeatedRows(t *testing.T) {
	base := csvOf("x,g,w,y", 30, func(i int, a, b float64) string { return fmt.Sprint(a, ",", "uv"[i%2:][:1], ",1,", a+b) }) + ",u,1,0\n"
	for _, flags := range [][]string{{}, {"--l2", "0.1"}, {"--loss", "huber"}} {
		weighted := fitText(t, base+"2,u,1000,1\n", append(flags, "--weights", "w")...)
		copied := fitText(t, base+strings.Repeat("2,u,1,1\n", 1000), flags...)
		expectClose(t, fmt.Sprint(flags, " the loss"), weighted.Loss, copied.Loss, 1e-6)
		expectClose(t, fmt.Sprint(flags, " the slope"), weighted.Params["x"], copied.Params["x"], 1e-6)
	}
}

func TestSeparatedClasses(t *testing.T) {
	got := fitText(t, "x,y\n1,0\n2,0\n3,1\n4,1\n")
	if got.L2 != 0.25 || !got.hasNote("no finite optimum") {
		t.Errorf("l2 = %v, notes %q", got.L2, got.Notes)
	}
	for _, method := range []string{"auto", "gd", "adam"} {
		out := runCommand(t, "fit", "data.csv", "--target", "y", "--l2", "0", "--method", method, "-o", "other", "--json")
		if _, err := os.Stat("other"); out.code != exitNotConverged || decodeResult(t, out.stdout).Status != "unbounded" || err == nil {
			t.Errorf("%s: exit %d, %s", method, out.code, out.stdout)
		}
	}
}

func TestCollinearFitPredictsEquallyUnderEveryMethod(t *testing.T) {
	csv := csvOf("a,b,sum,y", 100, func(i int, a, b float64) string { return fmt.Sprint(a, ",", b, ",", a+b, ",", a+wobble(i)) })
	var first float64
	for i, method := range []string{"exact", "auto", "gd", "lbfgs", "adam"} {
		got := fitText(t, csv, "--method", method)
		lines, _ := predictText(t, "a,b,sum\n1,1,5\n")
		if i == 0 {
			first = parse(t, lines[1])
		}
		if expectClose(t, method, parse(t, lines[1]), first, 1e-4); !got.hasNote("collinear") || got.Rank != 3 {
			t.Errorf("%s: rank %d, notes %q", method, got.Rank, got.Notes)
		}
	}
}

func TestGradientDescentIsTheTextbookUpdate(t *testing.T) {
	// The loss is ½(w − 3)², since x² is 1 in every row.
	inTempDir(t, "data.csv", "x,y\n1,3\n-1,-3\n")
	out := runCommand(t, "fit", "data.csv", "--target", "y", "--intercept=false", "--method", "gd", "--lr", "0.5", "--max-steps", "2", "--trace", "-")
	if expected := "step,loss,grad_norm,lr\n0,4.5,3,0.5\n1,1.125,1.5,0.5\n2,0.28125,0.75,0.5\n"; out.stdout != expected || out.code != exitNotConverged {
		t.Errorf("exit %d with the trace %q", out.code, out.stdout)
	}
	for rate, status := range map[string]string{"2.5": "diverged", "1e-9": "max_steps"} {
		out = runCommand(t, "fit", "data.csv", "--target", "y", "--intercept=false", "--lr", rate, "--max-steps", "2000", "-o", status, "--json")
		if _, err := os.Stat(status); decodeResult(t, out.stdout).Status != status || out.code != exitNotConverged || (err == nil) == (status == "diverged") {
			t.Errorf("rate %s: exit %d, %s", rate, out.code, out.stdout)
		}
	}
}

func TestColumnsMatchByNameAndUnseenLevelsAreNeutral(t *testing.T) {
	fitText(t, "a,b,y\n1,u,1\n2,u,2\n3,u,3\n1,v,9\n")
	lines, notes := predictText(t, "B ,extra,a\nU,0,2\nv.,0,2\nw,0,2\nu,0,\n")
	for i, expected := range []float64{2, 10, 4, 1.75} {
		expectClose(t, "a prediction", parse(t, lines[1+i]), expected, 1e-9)
	}
	if !strings.Contains(notes, `1 row of "b" had a level unseen`) || !strings.Contains(notes, `1 missing cell of "a"`) {
		t.Errorf("the notes are %q", notes)
	}
	if err := os.WriteFile("short.csv", []byte("a,extra\n1,2\n"), 0o644); err != nil {
		t.Fatal(err)
	}
	expectFailure(t, exitBadData, []string{"predict", "model.safetensors", "short.csv"}, `"b"`, "short.csv")
}

func TestEverySpellingOfTwoLabelsGivesTheSameFit(t *testing.T) {
	var first *resultJSON
	for _, labels := range [][2]string{{"0", "1"}, {"-1", "1"}, {"no", "yes"}, {"FALSE", "True"}} {
		got := fitText(t, csvOf("x,y", 60, func(_ int, a, b float64) string {
			return fmt.Sprint(a, ",", labels[int(max(0, math.Copysign(1, a+b)))])
		}))
		if first == nil {
			first = got
		}
		expectClose(t, "the slope", got.Params["x"], first.Params["x"], 1e-12)
		lines, _ := predictText(t, "x\n5\n")
		if lines[0] != "prediction,p_"+labels[0]+",p_"+labels[1] || !strings.HasPrefix(lines[1], labels[1]+",") {
			t.Errorf("predicted %q", lines)
		}
	}
}

func TestRowsWithMissingCellsAreLeftOutOrImputed(t *testing.T) {
	// x2 has no effect, and is correlated with x1, of which a fifth is missing.
	header, complete, all := "x1,x2,country,y\n", "", ""
	random := rand.New(rand.NewPCG(1, 2))
	for i := range 1000 {
		x1 := random.NormFloat64()
		rest := fmt.Sprint(",", x1+0.5*random.NormFloat64(), ",", []string{"NA", "NC", "NE"}[i%3], ",", 2*x1+random.NormFloat64(), "\n")
		if i%5 == 0 {
			all += []string{"", "NA", "?", " "}[i%4] + rest
			continue
		}
		complete += fmt.Sprint(x1, rest)
		all += fmt.Sprint(x1, rest)
	}
	expected := fitText(t, header+complete)
	got := fitText(t, header+all)
	if got.Rows != 800 || len(got.Params) != 5 || math.Abs(got.Params["x2"]) > 3*got.StdErrors["x2"] {
		t.Errorf("%d rows, params %v, standard errors %v", got.Rows, got.Params, got.StdErrors)
	}
	for name, value := range expected.Params {
		expectClose(t, name, got.Params[name], value, 1e-9)
		expectClose(t, "the standard error of "+name, got.StdErrors[name], expected.StdErrors[name], 1e-9)
	}
	expectClose(t, "the loss on complete rows", runJSON(t, "eval", "model.safetensors", "data.csv", "--missing", "drop").Loss, got.Loss, 1e-9)
	for _, flags := range []string{"--missing impute", "--l2 0.01"} {
		got = fitText(t, header+all, strings.Fields(flags)...)
		if _, hasIndicator := got.Params["x1=(missing)"]; !hasIndicator || got.Rows != 1000 || got.StdErrors != nil {
			t.Errorf("%s: %d rows, params %v, standard errors %v", flags, got.Rows, got.Params, got.StdErrors)
		}
	}
	got = fitText(t, header+all, "--missing", "impute")
	expectClose(t, "the loss at prediction", runJSON(t, "eval", "model.safetensors", "data.csv").Loss, got.Loss, 1e-9)
	for flags, rowCount := range map[string]int{"--l2 0.01 --missing drop": 800, "--hidden 4 --epochs 1 --validation 0": 1000} {
		if got = fitText(t, header+all, strings.Fields(flags)...); got.Rows != rowCount {
			t.Errorf("%s: fitted %d rows", flags, got.Rows)
		}
	}
}

func TestIdentifiersAreLeftOutUnlessNamed(t *testing.T) {
	csv := csvOf(",CUSTOMERID,name,year,paid,y", 40, func(i int, a, _ float64) string {
		return fmt.Sprint(i, ",", 7*i*i, ",n", i, ",", 1980+i, ",", i*i*i, ",", 3+max(0, math.Copysign(1, a)))
	})
	if got := fitText(t, csv); len(got.Params) != 3 || got.LossName != "squared" || !got.hasNote(`"name"`) || !got.hasNote(`"CUSTOMERID"`) {
		t.Errorf("a %s fit of %v, with notes %q", got.LossName, got.Params, got.Notes)
	}
	if got := fitText(t, csv, "--features", "customerid,name"); len(got.Params) != 42 {
		t.Errorf("%d params", len(got.Params))
	}
}

func TestDatesGiveATrendAndCycles(t *testing.T) {
	got := fitText(t, csvOf("day,y", 28, func(i int, _, _ float64) string {
		return fmt.Sprintf("2024-01-%02d,%v", i+1, 2*float64(i)+3*math.Sin(2*math.Pi*float64(i)/7))
	}))
	expectClose(t, "the trend", got.Params["day:days"], 2, 1e-9)
	expectClose(t, "the weekly cycle", got.Params["day:week_sin"], 3, 1e-9)
	lines, _ := predictText(t, "day\n29/01/2024\n")
	expectClose(t, "the next Monday", parse(t, lines[1]), 56, 1e-9)
}

func TestLIBSVMIndicesComeFromTheModel(t *testing.T) {
	inTempDir(t, "train.svm", "0.5 0:1\n2.5 1:1\n4.5 60000000:1\n7.5 0:1 1:1 60000000:1\n")
	expectSuccess(t, "fit", "train.svm", "--intercept=false")
	lines, notes := predictText(t, "0 1:2 5:1\n0 60000000:1 60000001:3\n")
	expectClose(t, "the first", parse(t, lines[1]), 5, 1e-9)
	if expectClose(t, "the second", parse(t, lines[2]), 4.5, 1e-9); !strings.Contains(notes, "2 values") {
		t.Errorf("the notes are %q", notes)
	}
}

func TestLabelsAreEscapedForSpreadsheets(t *testing.T) {
	fitText(t, "x,y\n1,=1+1\n2,=1+1\n3,\"@a,b\"\n4,\"@a,b\"\n")
	lines, _ := predictText(t, "x\n0\n9\n")
	if lines[0] != `prediction,p_=1+1,"p_@a,b"` || !strings.HasPrefix(lines[1], "'=1+1,") || !strings.HasPrefix(lines[2], `"'@a,b",`) {
		t.Errorf("predicted %q", lines)
	}
}

func TestInvalidInputFailsWithoutModifyingTheModel(t *testing.T) {
	kilos := csvOf("x,y", 1000, func(i int, a, _ float64) string {
		return fmt.Sprint(map[bool]string{false: fmt.Sprint(a), true: "12.5kg"}[i == 700], ",", a)
	})
	inTempDir(t, "good.csv", "x,w,y\n1,1,2\n2,-1,-3\n3,1,7\n", "empty.csv", "", "header.csv", "x,y\n", "ragged.csv", "x,y\n1,2\n2,3\n3,4,5\n4,5\n",
		"one.csv", "x,y\n1,a\n2,a\n", "kilos.csv", kilos, "blank.csv", "x,y\n1,\n2,\n")
	expectSuccess(t, "fit", "good.csv", "--target", "y")
	model, _ := os.ReadFile("model.safetensors")
	if err := os.WriteFile("cut", model[:len(model)-5], 0o644); err != nil {
		t.Fatal(err)
	}
	for line, expected := range map[string]struct {
		code  int
		words string
	}{
		"fit empty.csv --target y":                          {exitBadData, "empty.csv"},
		"fit header.csv --target y":                         {exitBadData, "header.csv"},
		"fit blank.csv --target y":                          {exitBadData, "no target"},
		"fit absent.csv --target y":                         {exitBadData, "absent.csv"},
		"fit ragged.csv --target y":                         {exitBadData, "line 4"},
		"fit one.csv --target y":                            {exitBadData, "one class"},
		"fit kilos.csv --target y":                          {exitBadData, "line 702"},
		"fit good.csv --target y --weights w":               {exitBadData, "line 3"},
		"fit good.csv --target y --loss poisson":            {exitBadData, "line 3"},
		"fit good.csv --target y -o absent/model":           {exitBadData, "cannot write"},
		"predict cut good.csv":                              {exitBadData, "truncated"},
		"inspect good.csv":                                  {exitBadData, "safetensors"},
		"fit good.csv --target z":                           {exitBadUsage, `"z"`},
		"fit good.csv":                                      {exitBadUsage, "--target"},
		"fit good.csv --target y -o good.csv":               {exitBadUsage, "would replace"},
		"fit good.csv --target y --loss cubic":              {exitBadUsage, "huber"},
		"fit good.csv --target y --method newtonian":        {exitBadUsage, "lbfgs"},
		"fit good.csv --target y --l2 -1":                   {exitBadUsage, "--l2"},
		"fit good.csv --target y --lr NaN":                  {exitBadUsage, "rate"},
		"fit good.csv --target y --batch 0":                 {exitBadUsage, "--batch"},
		"fit good.csv --target y --validation 2":            {exitBadUsage, "fraction"},
		"fit good.csv --target y --method exact --l1 1":     {exitBadUsage, "exact"},
		"fit good.csv --target y --quantile 1":              {exitBadUsage, "quantile"},
		"fit good.csv --target y --max-memory 3":            {exitBadUsage, "48MiB"},
		"fit good.csv --target y --missing mean":            {exitBadUsage, "--missing"},
		"fit good.csv --target y --levels loose":            {exitBadUsage, "--levels"},
		"fit good.csv --target y --wrong":                   {exitBadUsage, "--wrong"},
		"fit good.csv --target y --trace model.safetensors": {exitBadUsage, "would replace"},
		"fit":     {exitBadUsage, "DATA"},
		"descend": {exitBadUsage, "unknown command"},
	} {
		expectFailure(t, expected.code, strings.Fields(line), expected.words)
	}
	if _, err := os.Stat("/dev/full"); err == nil {
		expectFailure(t, exitBadData, strings.Fields("fit good.csv --target y -o /dev/full"), "no space")
	}
	if after, _ := os.ReadFile("model.safetensors"); string(after) != string(model) {
		t.Error("the model changed")
	}
}

func TestManyClassPredictionsAreIndependentOfThreadCount(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(3))
	const rows, classes = 4000, 40
	fit := fitText(t, csvOf("x,g,y", rows, func(i int, a, _ float64) string {
		return fmt.Sprintf("%.3f,g%d,c%d", a+float64(i%classes), i%3, i%classes)
	}), "--l2", "0.001", "--categorical", "y")
	var first string
	for _, threads := range []string{"1", "3"} {
		text := expectSuccess(t, "predict", "model.safetensors", "data.csv", "--threads", threads)
		if first = cmp.Or(first, text); text != first {
			t.Errorf("%s threads predict otherwise", threads)
		}
	}
	lines := strings.Fields(first)
	if len(lines) != 1+fit.Rows {
		t.Fatalf("%d lines for %d rows", len(lines), fit.Rows)
	}
	header, logLoss := strings.Split(lines[0], ","), 0.0
	for i, line := range lines[1:] {
		logLoss -= math.Log(parse(t, strings.Split(line, ",")[slices.Index(header, fmt.Sprint("p_c", i%classes))])) / rows
	}
	if expectClose(t, "the log loss", runJSON(t, "eval", "model.safetensors", "data.csv").LogLoss, logLoss, 1e-12); logLoss > fit.Loss {
		t.Errorf("the predictions lose %v, and the fit with its penalty %v", logLoss, fit.Loss)
	}
}

func TestSummaryAndInspect(t *testing.T) {
	inTempDir(t, "houses.csv", expectSuccess(t, "example"))
	summary := expectSuccess(t, "fit", "houses.csv", "--target", "price", "--validation", "0.2")
	inspected := expectSuccess(t, "inspect", "model.safetensors")
	for _, word := range []string{"converged", "district=hills", "std. error", "784 rows"} {
		if !strings.Contains(summary, word) || !strings.Contains(inspected, word) {
			t.Errorf("%q is not in both\n%s\n%s", word, summary, inspected)
		}
	}
	stored := runJSON(t, "inspect", "model.safetensors")
	if expectClose(t, "the price of a square metre", stored.Params["area"], 2100, 0.05); !stored.hasNote("identifier") {
		t.Errorf("the stored notes are %q", stored.Notes)
	}
}
