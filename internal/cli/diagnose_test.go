package cli

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"strconv"
	"strings"
	"testing"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"
)

type diagnosisJSON struct {
	LambdaMax      float64 `json:"lambda_max"`
	LambdaMin      float64 `json:"lambda_min"`
	MaxStableLR    float64 `json:"max_stable_lr"`
	BestLR         float64 `json:"best_lr"`
	BestMomentum   float64 `json:"best_momentum"`
	BestMomentumLR float64 `json:"best_momentum_lr"`
	NoiseScale     float64 `json:"noise_scale"`
	Condition      float64
	Findings       []string
	Variance       []struct{ Measured, Predicted float64 } `json:"gradient_variance"`
	Trials         []struct{ Batch int }
}

func diagnoseJSON(t *testing.T, line string) (d diagnosisJSON) {
	t.Helper()
	if err := json.Unmarshal([]byte(expectSuccess(t, strings.Fields("diagnose --json "+line)...)), &d); err != nil {
		t.Fatal(err)
	}
	return d
}

// designEigenvalues are those of XᵀX/N, for an intercept and the first columns of a table.
func designEigenvalues(table string, columns int, standardize bool) []float64 {
	lines := strings.Fields(table)[1:]
	x := mat.NewDense(len(lines), 1+columns, nil)
	for r, line := range lines {
		for j, cell := range append([]string{"1"}, strings.Split(line, ",")[:columns]...) {
			v, _ := strconv.ParseFloat(cell, 64)
			x.Set(r, j, v)
		}
	}
	for j := 1; standardize && j <= columns; j++ {
		mean, deviation := stat.PopMeanStdDev(mat.Col(nil, j, x), nil)
		for r := range lines {
			x.Set(r, j, (x.At(r, j)-mean)/deviation)
		}
	}
	var gram mat.SymDense
	var eigen mat.EigenSym
	gram.SymOuterK(1/float64(len(lines)), x.T())
	eigen.Factorize(&gram, false)
	return eigen.Values(nil)
}

func TestDiagnoseLeastSquares(t *testing.T) {
	table := randomTable(400, 3, "near,far,y", func(x []float64, noise float64) string {
		return fmt.Sprint(x[0]+x[1]*x[2]/8, ",", 3+2*x[1]*x[1], ",", x[0]-x[1]+noise)
	})
	inTempDir(t, "t.csv", table)
	for _, standardize := range []bool{true, false} {
		problem := fmt.Sprint("t.csv --target y --standardize=", standardize)
		d, expected := diagnoseJSON(t, problem), designEigenvalues(table, 5, standardize)
		least, largest := expected[0], expected[5]
		root := math.Sqrt(largest / least)
		expectClose(t, "lambda_max", d.LambdaMax, largest, 1e-6)
		expectClose(t, "lambda_min", d.LambdaMin, least, 1e-6)
		expectClose(t, "condition", d.Condition, largest/least, 1e-6)
		expectClose(t, "best_lr", d.BestLR, 2/(largest+least), 1e-6)
		expectClose(t, "best_momentum", d.BestMomentum, (root-1)*(root-1)/((root+1)*(root+1)), 1e-6)
		for _, v := range d.Variance {
			expectClose(t, "the variance of a batch", v.Measured, v.Predicted, 0.1)
		}
		if len(d.Variance) < 5 || len(d.Findings) != 1 || !strings.Contains(d.Findings[0], "ill-conditioned") {
			t.Errorf("got %+v", d)
		}
		for settings, expected := range map[string]string{
			fmt.Sprint("--lr ", 0.98*d.MaxStableLR):                               "converged",
			fmt.Sprint("--lr ", 1.02*d.MaxStableLR):                               "diverged",
			fmt.Sprint("--lr ", d.BestMomentumLR, " --momentum ", d.BestMomentum): "converged",
		} {
			if e, _ := runForFindings(t, strings.Fields("fit "+problem+" "+settings)); e.Status != expected {
				t.Errorf("%s %s ended %s, expected %s", problem, settings, e.Status, expected)
			}
		}
	}
}

func TestDiagnoseEveryKindOfModel(t *testing.T) {
	setUpProblemFiles(t)
	for line, finding := range map[string]string{
		"houses.csv --target price":                              "",
		"houses.csv --target price --lr 2":                       "above the stable limit",
		"houses.csv --target district --l2 0.1":                  "",
		"houses.csv --target sold --hidden 8 --epochs 5":         "",
		"houses.csv --formula price~a*area^b --start a=1000,b=1": "ill-conditioned",
		"taxed.csv --target net":                                 `"gross" gives away`,
	} {
		d := diagnoseJSON(t, line)
		if (finding == "") != (len(d.Findings) == 0) || finding != "" && !strings.Contains(d.Findings[0], finding) {
			t.Errorf("%s: found %q, expected %q", line, d.Findings, finding)
		}
		if !(d.LambdaMax > 0 && d.NoiseScale > 0) || d.Trials[len(d.Trials)-1].Batch != 32 {
			t.Errorf("%s: got %+v", line, d)
		}
	}
	if _, err := os.Stat("model.safetensors"); err == nil {
		t.Error("diagnose wrote a model")
	}
	expectFailure(t, exitNotConverged, strings.Fields("diagnose parted.csv --target y --l2 0"), "unbounded", "finding:", "--l2")
	expectFailure(t, exitBadUsage, strings.Fields("diagnose houses.csv --target nothing"), "nothing")
}

func TestDiagnoseTracesTheUsersOwnRun(t *testing.T) {
	inTempDir(t, "data.csv", expectSuccess(t, "example"))
	flags := []string{"data.csv", "--target", "price", "--method", "gd", "--lr", "0.3", "--epochs", "5", "--trace", "-"}
	if got, expected := expectSuccess(t, append([]string{"diagnose"}, flags...)...), expectSuccess(t, append([]string{"fit"}, flags...)...); got != expected {
		t.Errorf("diagnose traced %q, and fit %q", got, expected)
	}
}
