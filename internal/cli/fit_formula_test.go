package cli

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/descent/descent/recipe"
)

// newDecayCSV has a noisy decay y, the same with outliers, counts about it, and labels that turn to yes with t.
func newDecayCSV(rows int) string {
	random := rand.New(rand.NewPCG(3, 4))
	var text strings.Builder
	text.WriteString("name,t,y,contaminated,count,label,w,Room Temp\n")
	for i := range rows {
		t := 10 * float64(i) / float64(rows)
		mean := 50*math.Exp(-0.4*t) + 3
		y, outlier, label := mean+random.NormFloat64(), 0.0, "no"
		if i%15 == 0 {
			outlier = 40
		}
		if random.Float64() < 1/(1+math.Exp(4-t)) {
			label = "yes"
		}
		fmt.Fprintf(&text, "row %d,%v,%v,%v,%v,%s,%d,20\n", i, t, y, y+outlier, math.Round(mean*2*random.Float64()), label, 1+i%3)
	}
	return text.String()
}

const decayFormula, decayStart = "y ~ a*exp(-k*t) + c", "--start a=1,k=0.1,c=0 "

func formulaArgs(formula, flags string) []string {
	return append([]string{"fit", "decay.csv", "--formula", formula}, strings.Fields(flags)...)
}

// A formula that is linear must agree with the linear solver.
func TestFormulaAgreesWithLinearModels(t *testing.T) {
	inTempDir(t, "decay.csv", newDecayCSV(300))
	for _, c := range []struct {
		target, formula, flags string
		tolerance              float64
	}{
		{"y", "a + b*t", "", 1e-7},
		{"y", "a + b*t", "--weights w", 1e-7},
		{"y", "a + b*t", "--offset contaminated", 1e-7},
		{"contaminated", "a + b*t", "--loss huber", 1e-3},
		{"contaminated", "a + b*t", "--huber-delta 2 --weights w", 1e-5},
		{"contaminated", "a + b*t", "--quantile 0.33", 1e-3},
		{"count", "exp(a + b*t)", "--loss poisson --weights w", 1e-5},
		{"label", "1/(1 + exp(-a - b*t))", "--loss logistic", 1e-5},
	} {
		expected := runJSON(t, strings.Fields("fit decay.csv --features t --target "+c.target+" "+c.flags)...)
		got := runJSON(t, formulaArgs(c.formula, "--start a=0,b=0 --target "+c.target+" "+c.flags)...)
		expectClose(t, "the loss with "+c.flags, got.Loss, expected.Loss, c.tolerance)
		expectClose(t, "eval's loss with "+c.flags, runJSON(t, "eval", "model.safetensors", "decay.csv").Loss, got.Loss, 1e-12)
		for parameter, coefficient := range map[string]string{"a": "intercept", "b": "t"} {
			expectClose(t, parameter+" with "+c.flags, got.Params[parameter], expected.Params[coefficient], c.tolerance)
			expectClose(t, "the standard error of "+parameter+" with "+c.flags, got.StdErrors[parameter], expected.StdErrors[coefficient], 10*c.tolerance)
		}
	}
}

// This many parameters use the normal equations, unless two columns are nearly collinear.
func TestFormulaOfManyParametersAgreesWithLinearModel(t *testing.T) {
	formula, start := "y ~ c + b0*collinear", "c=0,b0=0"
	for j := 1; j <= 14; j++ {
		formula, start = fmt.Sprintf("%s + b%d*x%[2]d", formula, j), fmt.Sprintf("%s,b%d=0", start, j)
	}
	for _, perturbation := range []float64{1, 1e-5} {
		inTempDir(t, "wide.csv", randomTable(1500, 14, "collinear,y", func(x []float64, noise float64) string {
			return fmt.Sprint(x[0]+perturbation*math.Sin(9*x[1]), ",", x[0]-2*x[13]+noise)
		}))
		expected := runJSON(t, "fit", "wide.csv", "--target", "y", "--method", "exact")
		got := runJSON(t, "fit", "wide.csv", "--formula", formula, "--start", start)
		for parameter, coefficient := range map[string]string{"c": "intercept", "b0": "collinear", "b14": "x14"} {
			expectClose(t, parameter, got.Params[parameter], expected.Params[coefficient], 1e-6)
			expectClose(t, "the standard error of "+parameter, got.StdErrors[parameter], expected.StdErrors[coefficient], 1e-6)
		}
	}
}

func TestFormulaIsRobustToOutliers(t *testing.T) {
	inTempDir(t, "decay.csv", newDecayCSV(300))
	for _, flags := range []string{"--loss huber", "--loss quantile", "--loss huber --starts 4", "--loss quantile --batch 8", "--loss quantile --method lbfgs"} {
		got := runJSON(t, formulaArgs("contaminated ~ a*exp(-k*t) + c", decayStart+flags)...)
		expectClose(t, "k with "+flags, got.Params["k"], 0.4, 0.04)
		expectClose(t, "c with "+flags, got.Params["c"], 3, 0.15)
	}
}

func TestFormulaTakesEveryMethod(t *testing.T) {
	inTempDir(t, "decay.csv", newDecayCSV(60))
	const formula, start = "y/50 ~ a*exp(-k*t) + c", "--start a=0.5,k=0.5,c=0 "
	expected := runJSON(t, formulaArgs(formula, start)...).Loss
	for _, method := range recipe.Methods() {
		if method == recipe.Exact {
			continue
		}
		expectClose(t, "the loss of "+string(method), runJSON(t, formulaArgs(formula, start+"--method "+string(method))...).Loss, expected, 1e-9)
	}
	for _, flags := range []string{"--batch 1", "--batch 8", "--epochs 20", "--batch 8 --method gd", "--batch 8 --method momentum", "--batch 8 --method adam"} {
		expectClose(t, "the loss with "+flags, runJSON(t, formulaArgs(formula, start+flags)...).Loss, expected, 2e-3)
	}
	expectFailure(t, exitNotConverged, formulaArgs(formula, start+"--batch 8 --lr 1e-6"), "above a minimum")
}

func TestFormulaDropsIncompleteRows(t *testing.T) {
	inTempDir(t, "decay.csv", "t,y,other\n1,2,\n,100,1\n2,4,x\nNA,7,1\n3,,1\n4,8,1\n", "new.csv", "other,T\n1,5\n1,\n")
	got := runJSON(t, formulaArgs("y ~ a*t", "--start a=1")...)
	if expectClose(t, "a", got.Params["a"], 2, 1e-12); got.Rows != 3 || !got.hasNote("2 rows with a missing input") || got.hasNote("other") {
		t.Errorf("fitted %d rows, with the notes %q", got.Rows, got.Notes)
	}
	if got := runJSON(t, "eval", "model.safetensors", "decay.csv"); got.Rows != 3 {
		t.Errorf("scored %d rows, expected 3", got.Rows)
	}
	expectSuccess(t, formulaArgs("y ~ a*t^0", "--start a=1")...)
	if got := runCommand(t, "predict", "model.safetensors", "new.csv"); !strings.HasSuffix(got.stdout, "\nNaN\n") || !strings.Contains(got.stderr, `1 row without "t"`) {
		t.Errorf("predict printed %+v", got)
	}
}

func TestFormulaInputsAreNotCentered(t *testing.T) {
	// Centring on the usual value would round the first row's away.
	inTempDir(t, "decay.csv", "x,y\n1e-30,-60\n"+strings.Repeat("1e9,18\n", 99))
	got := runJSON(t, formulaArgs("y ~ a*log10(x) + b", "--start a=1,b=1")...)
	expectClose(t, "a", got.Params["a"], 2, 1e-12)
}

func TestFormulaNames(t *testing.T) {
	table := newDecayCSV(100)
	_, bare, _ := strings.Cut(table, "\n")
	inTempDir(t, "decay.csv", table, "bare.csv", bare)
	expected := runJSON(t, formulaArgs(decayFormula, decayStart)...)
	for _, line := range [][]string{
		formulaArgs("Y = a*e^(-k*T) + c*`room temp`/20", decayStart),
		formulaArgs("`3` ~ a*exp[-k*`2`] + c", decayStart),
		formulaArgs("y ~ a*exp(-k*t) + w", "--start a=1,k=0.1,w=0"),
		{"fit", "bare.csv", "--formula", "`3` ~ a*exp(-k*`2`) + c", "--start", "a = 1, k = 0.1, c = 0"},
	} {
		expectClose(t, fmt.Sprint("k of ", line), runJSON(t, line...).Params["k"], expected.Params["k"], 1e-7)
	}
}

func TestFormulaWithAFunctionOnTheLeft(t *testing.T) {
	inTempDir(t, "decay.csv", "t,y\n0,1\n1,10\n2,1000\n", "zero.csv", "t,y\n0,1\n1,0\n")
	got := runJSON(t, formulaArgs("log10[y] ~ a*t", "--start a=0")...)
	expectClose(t, "a", got.Params["a"], 1.4, 1e-12)
	expectClose(t, "eval's loss", runJSON(t, "eval", "model.safetensors", "decay.csv").Loss, got.Loss, 1e-12)
	if got := runCommand(t, "predict", "model.safetensors", "decay.csv"); !strings.Contains(got.stderr, "predicts log10[y]") {
		t.Errorf("predict printed %+v", got)
	}
	if got := expectSuccess(t, "inspect", "model.safetensors"); !strings.Contains(got, "log10[y] ~ a*t") {
		t.Errorf("inspect printed %s", got)
	}
	expectFailure(t, exitBadData, []string{"fit", "zero.csv", "--formula", "log(y) ~ a*t", "--start", "a=1"}, "log(y) is undefined where the target is 0")
}

func TestFormulaNotesUnidentifiableParameters(t *testing.T) {
	inTempDir(t, "decay.csv", newDecayCSV(100))
	expected := runJSON(t, formulaArgs(decayFormula, decayStart)...)
	for _, formula := range []string{"y ~ a*b*exp(-k*t) + c", "y ~ a*exp(b-k*t) + c"} {
		got := runJSON(t, formulaArgs(formula, decayStart+"--start b=2")...)
		if !got.hasNote(`cannot determine "a", "b":`) || got.StdErrors["a"] != 0 {
			t.Errorf("%s has the notes %q and the standard errors %v", formula, got.Notes, got.StdErrors)
		}
		expectClose(t, "the standard error of k", got.StdErrors["k"], expected.StdErrors["k"], 1e-6)
	}
}

func TestFormulaDistinguishesAPlateauFromAMinimum(t *testing.T) {
	inTempDir(t, "decay.csv", "t,zero,y\n100,0,10\n200,0,18\n400,0,29\n800,0,41\n")
	const saturation = "y ~ a*(1-exp(-k*t))"
	expectClose(t, "k, from a plateau", runJSON(t, formulaArgs(saturation, "--start a=1,k=100")...).Params["k"], runJSON(t, formulaArgs(saturation, "--start a=50,k=0.002")...).Params["k"], 1e-6)
	expectFailure(t, exitNotConverged, formulaArgs(saturation, "--start a=1,k=1e12"), "plateau", `"k"`)
	if got := runJSON(t, formulaArgs("y ~ a*t + b*zero", "--start a=1,b=1")...); !got.hasNote(`cannot determine "b"`) {
		t.Errorf("with a column of zeros the notes are %q", got.Notes)
	}
	expectClose(t, "a, where b² would be negative", runJSON(t, formulaArgs("y ~ a - b^2*t", "--start a=1,b=1")...).Params["a"], 24.5, 1e-8)
}

// From these starts the loss is huge, or decreases towards an infimum at infinity.
func TestFormulaReportsNoFalseConvergence(t *testing.T) {
	inTempDir(t, "decay.csv", newDecayCSV(100))
	minimum := runJSON(t, formulaArgs(decayFormula, decayStart)...).Loss
	for _, start := range []string{"a=1,k=-10,c=0", "a=1,k=-1,c=2", "a=1,k=1e4,c=0", "a=1,k=-20,c=0", "a=1e-160,k=0.1,c=0"} {
		if got := decodeResult(t, runCommand(t, formulaArgs(decayFormula, "--json --start "+start)...).stdout); got.Status == "converged" {
			expectClose(t, "the loss from "+start, got.Loss, minimum, 1e-9)
		}
	}
	if got := decodeResult(t, runCommand(t, formulaArgs("y ~ a*exp(b/(t+c))", "--json --start a=-0.01,b=2000,c=10")...).stdout); got.Status == "converged" && got.Loss > 1e3 {
		t.Errorf("converged at the loss %v", got.Loss)
	}
}

func TestFormulaRespectsBounds(t *testing.T) {
	inTempDir(t, "decay.csv", newDecayCSV(100))
	expected := runJSON(t, formulaArgs("y ~ a*exp(-0.3*t) + c", "--start a=1,c=0")...)
	for _, flags := range []string{"--bounds k=0:0.3", "--bounds k=0.3:0.3", "--bounds k=:0.3 --method lbfgs"} {
		got := runJSON(t, formulaArgs(decayFormula, decayStart+flags)...)
		expectClose(t, "k with "+flags, got.Params["k"], 0.3, 0)
		expectClose(t, "a with "+flags, got.Params["a"], expected.Params["a"], 1e-7)
		expectClose(t, "the standard error of a with "+flags, got.StdErrors["a"], expected.StdErrors["a"], 1e-7)
	}
}

func TestFormulaWithAnInfiniteDerivativeAtABound(t *testing.T) {
	inTempDir(t, "decay.csv", "t,y\n1,3\n4,6\n9,9\n")
	expectClose(t, "k from the bound", runJSON(t, formulaArgs("y ~ sqrt(k*t)", "--start k=0 --bounds k=0:")...).Params["k"], 9, 1e-8)
	expectClose(t, "k at the bound", runJSON(t, formulaArgs("y ~ -sqrt(k*t)", "--start k=1 --bounds k=0:")...).Params["k"], 0, 0)
}

func TestFormulaFindsAFrequencyFromSeveralStarts(t *testing.T) {
	table := "t,y\n"
	for i := range 100 {
		table += fmt.Sprintf("%v,%v\n", float64(i)/10, 2*math.Sin(0.43*float64(i)))
	}
	inTempDir(t, "decay.csv", table)
	minima := decodeMinima(t, formulaArgs("y ~ a*sin(f*t)", "--start a=1,f=1 --bounds f=0.5:6,a=0.1:5 --starts 30")...).Minima
	if len(minima) < 3 {
		t.Fatalf("found only %v", minima)
	}
	expectClose(t, "the frequency", minima[0].Params["f"], 4.3, 1e-9)
}

func TestFormulaValidatesTracesAndResumes(t *testing.T) {
	inTempDir(t, "decay.csv", newDecayCSV(100), "other.csv", newDecayCSV(37))
	got := runJSON(t, formulaArgs(decayFormula, decayStart+"--validation other.csv")...)
	expectClose(t, "the validation loss", got.ValidationLoss, runJSON(t, "eval", "model.safetensors", "other.csv").Loss, 1e-12)
	if trace := expectSuccess(t, formulaArgs(decayFormula, decayStart+"--trace -")...); traceColumn(t, trace, "k")[0] != "0.1" {
		t.Errorf("the trace starts %.100s", trace)
	}
	for _, flags := range []string{"--checkpoint a", "--checkpoint b --batch 8 --epochs 5 --validation 0.2"} {
		line := formulaArgs(decayFormula, decayStart+flags)
		expected := runJSON(t, line...)
		expectFailure(t, exitNotConverged, append(line, "--max-steps", "3"))
		expectClose(t, "k, resumed with "+flags, runJSON(t, append(line, "--resume")...).Params["k"], expected.Params["k"], 0)
	}
}

func TestFormulaWritesNoModelWithoutAMinimum(t *testing.T) {
	inTempDir(t, "decay.csv", newDecayCSV(100))
	expectFailure(t, exitNotConverged, formulaArgs("y ~ a*log(t)", "--start a=1"), "at the start, in the row with t = 0")
	expectFailure(t, exitNotConverged, formulaArgs("count ~ a - t", "--start a=1 --loss poisson"), "not a positive mean")
	if _, err := os.Stat("model.safetensors"); err == nil {
		t.Error("a model was written")
	}
}

func TestFormulaRefusesBadUsage(t *testing.T) {
	inTempDir(t, "decay.csv", newDecayCSV(20))
	for _, c := range []struct{ formula, flags, message string }{
		{"y ~ 2t", "--start a=1", "2*t"},
		{"y ~ a*time", "--start a=1", `"time" is none of the columns`},
		{"y ~ a*t + e", "--start a=1", "error term"},
		{"y ~ a*exp(-k*t)", "", "--start a=1,k=1"},
		{"y ~ a*t", "--starts 1", `"a" is none of the columns`},
		{"y ~ t", "--starts 1", "nothing to find"},
		{"y ~ t", "--intercept=false", "0 +"},
		{"y ~ t", "--features t", "dot"},
		{"y ~ t", "--ignore t", "both name"},
		{"y ~ t", "--text label", "free text"},
		{"z ~ a*t", "--start a=1", `no column "z"`},
		{"a*t", "--start a=1", "on the left"},
		{"y/t ~ a", "--start a=1", `move "t" to the right`},
		{"y ~ a*y", "--start a=1", "stands for the target"},
		{"y ~ a ~ t", "--start a=1", "one ~ or ="},
		{"y ~ a*t", "--start a=1,b=2", `"b" has a start, but`},
		{"y ~ a*t", "--start a=1 --target w", "leave out --target"},
		{"y ~ a*t", "--start a=1 --l2 1", "whole model"},
		{"y ~ a*t", "--start a=1 --loss softmax", "not softmax"},
		{"log(count) ~ a*t", "--start a=1 --loss poisson", "as it is"},
		{"", "--start a=1 --target y", "need a --formula"},
	} {
		expectFailure(t, exitBadUsage, formulaArgs(c.formula, c.flags), c.message)
	}
	expectFailure(t, exitBadData, formulaArgs("y ~ a*label", "--start a=1"), `"label" holds text`)
}

func TestFormulaReadsZeroPaddedInputsAsNumbers(t *testing.T) {
	inTempDir(t, "decay.csv", "t,y\n007,14\n012,24\n030,60\n")
	expectClose(t, "a", runJSON(t, "fit", "decay.csv", "--formula", "y ~ a*t", "--start", "a=1").Params["a"], 2, 1e-12)
}
