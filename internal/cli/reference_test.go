package cli

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/descent/descent/internal/testenv"
)

const (
	wineLoss = 0.208383583611
	bankLoss = 0.240394972889
)

// fitPublic fits a public data set with flags given as one string.
func fitPublic(t *testing.T, file, flags string) *resultJSON {
	t.Helper()
	return runJSON(t, append([]string{"fit", testenv.Data(t, file)}, strings.Fields(flags)...)...)
}

// The answers are those of statsmodels and scikit-learn.
func TestReferenceAnswers(t *testing.T) {
	type values = map[string]float64
	for _, c := range []struct {
		file, flags       string
		loss              float64
		params, stdErrors values
	}{
		{"tables/winequality-red.csv", "--target quality", wineLoss,
			values{"intercept": 21.96520845, "alcohol": 0.2761976992, "density": -17.88116383}, values{"alcohol": 0.02648358618}},
		{"tables/winequality-red.csv", "--target quality --method exact", wineLoss, values{"density": -17.88116383}, values{"alcohol": 0.02648358618}},
		{"tables/winequality-red.csv", "--target quality --l1 0.05", 0.246339586427, values{"density": 0, "pH": 0, "citric acid": 0}, nil},
		{"tables/diamonds.csv", "--target price", 638272.587154, values{"carat": 11256.97831}, nil},
		{"tables/bank.csv", "--target y", bankLoss, values{"duration": 0.004225223058}, values{"duration": 0.0002020490073}},
		{"tables/SingaporeAuto.csv", "--target Clm_Count --loss poisson --features Female,NCD,AgeCat,VAgeCat --offset LNWEIGHT", 0,
			values{"intercept": -1.435167258, "Female": -0.1715104561, "NCD": -0.01463119174, "AgeCat": 0.004166832714, "VAgeCat": -0.1627168260}, nil},
		{"libsvm/a9a", "--l2 1e-4 --intercept=false", 0.324506924714, nil, nil},
		{"libsvm/reuters.trn.bz2", "--l2 1e-4 --intercept=false", 0.123050709701, nil, nil},
	} {
		t.Run(filepath.Base(c.file)+" "+c.flags, func(t *testing.T) {
			inTempDir(t)
			got := fitPublic(t, c.file, c.flags)
			if got.Status != "converged" {
				t.Errorf("ended %s: %s", got.Status, got.Reason)
			}
			if c.loss != 0 {
				expectClose(t, "the loss", got.Loss, c.loss, 1e-8)
			}
			for name, expected := range c.params {
				expectClose(t, name, got.Params[name], expected, 1e-6)
			}
			for name, expected := range c.stdErrors {
				expectClose(t, "the standard error of "+name, got.StdErrors[name], expected, 1e-6)
			}
		})
	}
}

func TestLassoKeepsTheReferenceColumns(t *testing.T) {
	inTempDir(t)
	var kept []string
	for name, value := range fitPublic(t, "tables/winequality-red.csv", "--target quality --l1 0.05").Params {
		if value != 0 {
			kept = append(kept, name)
		}
	}
	slices.Sort(kept)
	if expected := []string{"alcohol", "chlorides", "fixed acidity", "intercept", "sulphates", "total sulfur dioxide", "volatile acidity"}; !slices.Equal(kept, expected) {
		t.Errorf("kept %q", kept)
	}
}

func TestHeldOutAccuracy(t *testing.T) {
	inTempDir(t)
	fitPublic(t, "libsvm/a9a", "--l2 1e-4 --intercept=false")
	expectClose(t, "accuracy on a9a", runJSON(t, "eval", "model.safetensors", testenv.Data(t, "libsvm/a9a.t")).Accuracy, 0.84995, 1e-5)
	fitPublic(t, "libsvm/reuters.trn.bz2", "--l2 1e-4 --intercept=false")
	expectClose(t, "accuracy on reuters", runJSON(t, "eval", "model.safetensors", testenv.Data(t, "libsvm/reuters.tst.bz2")).Accuracy, 0.97151, 1e-5)

	fitPublic(t, "tables/adult.data", "--target 15")
	test := testenv.Data(t, "tables/adult.test")
	expectFailure(t, exitBadData, []string{"eval", "model.safetensors", test}, `unknown label "<=50K."`, "line 2")
	text, err := os.ReadFile(test)
	if err == nil {
		err = os.WriteFile("adult.test", []byte(strings.ReplaceAll(string(text), "50K.", "50K")), 0o644)
	}
	if err != nil {
		t.Fatal(err)
	}
	scores := runJSON(t, "eval", "model.safetensors", "adult.test")
	expectClose(t, "accuracy on adult", scores.Accuracy, 0.853, 2e-3)
	expectClose(t, "log loss on adult", scores.LogLoss, 0.320, 1e-2)
}

func TestEveryMethodAndBatchSizeNeedsNoTuning(t *testing.T) {
	for _, table := range []struct {
		file, target string
		loss         float64
	}{{"tables/winequality-red.csv", "quality", wineLoss}, {"tables/bank.csv", "y", bankLoss}} {
		for _, flags := range []string{
			"--batch full", "--batch 1", "--batch 32", "--batch 512",
			"--method gd", "--method gd --batch 32", "--method gd --batch 1",
			"--method momentum", "--method nesterov", "--method adaptive-gd", "--method lbfgs", "--method fista",
			"--method adam", "--method adam --batch 64",
		} {
			t.Run(table.target+" "+flags, func(t *testing.T) {
				t.Parallel()
				got := fitPublic(t, table.file, "--target "+table.target+" -o "+os.DevNull+" "+flags)
				expectClose(t, "the loss", got.Loss, table.loss, 1e-3)
			})
		}
	}
}

func TestAdaptiveMethodsAreInvariantToTargetUnits(t *testing.T) {
	inTempDir(t)
	best := fitPublic(t, "tables/housing.csv", "--target median_house_value").Loss
	for _, method := range []string{"adam", "adamw --batch 64", "rmsprop --batch 64", "adagrad --batch 64", "muon --batch 64"} {
		expectClose(t, method, fitPublic(t, "tables/housing.csv", "--target median_house_value --method "+method).Loss, best, 1e-3)
	}
}

func TestEveryPublicFileFitsAndPredicts(t *testing.T) {
	for file, flags := range map[string]string{
		"tables/housing.csv": "--target median_house_value", "tables/titanic.csv": "--target survived",
		"tables/penguins.csv": "--target species", "tables/penguins_raw.csv": "--target Species",
		"tables/Telco-Customer-Churn.csv": "--target Churn", "tables/winequality-white.csv": "--target quality",
		"tables/bike-hour.csv": "--target cnt", "tables/bike-day.csv": "--target cnt", "tables/adult.test": "--target 15",
		"tables/mpg.csv": "--target mpg", "tables/auto-mpg.data": "--target 1", "tables/SingaporeAuto.csv": "--target Clm_Count",
		"tables/AirQualityUCI.csv": "--target C6H6(GT) --na -200",
		"libsvm/heart_scale":       "", "libsvm/a9a": "", "libsvm/a9a.t": "", "libsvm/agaricus.txt.train": "", "libsvm/agaricus.txt.test": "",
		"libsvm/reuters.trn.bz2": "", "libsvm/reuters.tst.bz2": "",
	} {
		t.Run(file, func(t *testing.T) {
			inTempDir(t)
			fit := fitPublic(t, file, flags)
			scores := runJSON(t, "eval", "model.safetensors", testenv.Data(t, file))
			if scores.Rows > fit.Rows { // eval filled in the rows that the fit left out
				fit = fitPublic(t, file, flags+" --missing drop")
				scores = runJSON(t, "eval", "model.safetensors", testenv.Data(t, file), "--missing", "drop")
			}
			if scores.Rows != fit.Rows || scores.Loss > fit.Loss*(1+1e-9)+1e-18 || fit.L2 == 0 && scores.Loss < fit.Loss*(1-1e-9)-1e-18 {
				t.Errorf("fit had loss %v on %d rows, and eval %v on %d", fit.Loss, fit.Rows, scores.Loss, scores.Rows)
			}
			if lines := strings.Count(expectSuccess(t, "predict", "model.safetensors", testenv.Data(t, file)), "\n"); lines <= fit.Rows {
				t.Errorf("%d lines of predictions for %d rows", lines, fit.Rows)
			}
		})
	}
}

// writeNISTLinear writes a certified problem as nist.csv, with powers as columns, and returns its estimates and deviations.
func writeNISTLinear(t *testing.T, name string) (estimates, deviations map[string]float64) {
	t.Helper()
	text, err := os.ReadFile(testenv.Data(t, "nist/linear/"+name+".dat"))
	if err != nil {
		t.Fatal(err)
	}
	lines := strings.Split(string(text), "\n")
	estimates, deviations = map[string]float64{}, map[string]float64{}
	csv := "y"
	for _, line := range lines[:60] {
		var index int
		var estimate, deviation float64
		if n, _ := fmt.Sscanf(strings.TrimSpace(line), "B%d %g %g", &index, &estimate, &deviation); n == 3 {
			column := "intercept"
			if index > 0 {
				column = "x" + strconv.Itoa(index)
				csv += "," + column
			}
			estimates[column], deviations[column] = estimate, deviation
		}
	}
	columns := strings.Count(csv, ",") + 1
	for _, line := range lines[60:] {
		cells := strings.Fields(line)
		for len(cells) > 0 && len(cells) < columns {
			x, _ := strconv.ParseFloat(cells[1], 64)
			cells = append(cells, strconv.FormatFloat(math.Pow(x, float64(len(cells))), 'g', -1, 64))
		}
		csv += "\n" + strings.Join(cells, ",")
	}
	inTempDir(t, "nist.csv", csv)
	return estimates, deviations
}

func TestNISTLinear(t *testing.T) {
	// Filip and Wampler are asked for about what a QR factorisation in float64 gives.
	for name, digits := range map[string]float64{
		"Norris": 9, "Pontius": 9, "NoInt1": 9, "NoInt2": 9, "Longley": 9,
		"Filip": 7, "Wampler1": 9, "Wampler2": 12, "Wampler3": 9, "Wampler4": 7, "Wampler5": 5,
	} {
		for _, method := range []string{"exact", "auto"} {
			t.Run(name+" "+method, func(t *testing.T) {
				estimates, deviations := writeNISTLinear(t, name)
				got := runJSON(t, "fit", "nist.csv", "--target", "y", "--method", method, "--intercept="+strconv.FormatBool(!strings.HasPrefix(name, "NoInt")))
				tolerance := math.Pow(10, -digits)
				if method == "auto" {
					tolerance = max(tolerance, 1e-6)
				}
				for column, expected := range estimates {
					expectClose(t, column, got.Params[column], expected, tolerance)
					if deviations[column] > 0 {
						expectClose(t, "the standard error of "+column, got.StdErrors[column], deviations[column], 1e-6)
					}
				}
				if got.hasNote("ill-conditioned") != (name == "Filip") {
					t.Errorf("the notes are %q", got.Notes)
				}
			})
		}
	}
}
