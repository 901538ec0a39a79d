package cli

import (
	"bytes"
	"fmt"
	"math"
	"os"
	"runtime/debug"
	"strings"
	"testing"

	"github.com/descent/descent/internal/tensorfile"
	"github.com/descent/descent/internal/testenv"
)

// interactionTable has a target that no linear model can predict: the level picks the sign of a slope.
func interactionTable(rows int) string {
	return csvOf("a,kind,y", rows, func(i int, a, b float64) string {
		return fmt.Sprintf("%.4f,%s,%.4f", a, []string{"up", "up", "up", "down"}[i%4], 1000+100*[]float64{a, a, a, -a}[i%4]+5*b)
	})
}

func readSavedTensor(t *testing.T, name string) []float32 {
	t.Helper()
	f, err := tensorfile.Load("model.safetensors")
	if err != nil {
		t.Fatal(err)
	}
	values, err := tensorfile.Get[float32](f, name, -1)
	if err != nil {
		t.Fatal(err)
	}
	return values
}

func TestANetworkIsFittedSavedAndApplied(t *testing.T) {
	fit := fitText(t, interactionTable(2000), "--hidden", "16,16")
	if fit.Status != "completed" || fit.Rows != 1800 || fit.Params != nil {
		t.Errorf("got %+v", fit)
	}
	expectClose(t, "the loss", fit.Loss, 12.5, 0.15)
	expectClose(t, "the loss of all rows", runJSON(t, "eval", "model.safetensors", "data.csv").Loss, 0.9*fit.Loss+0.1*fit.ValidationLoss, 1e-4)
	lines, notes := predictText(t, "kind,a\nup,1\ndown,1\nsideways,1\nup,\n")
	expectClose(t, "up", parse(t, lines[1]), 1100, 0.005)
	expectClose(t, "down", parse(t, lines[2]), 900, 0.005)
	expectClose(t, "a missing number", parse(t, lines[4]), 1000, 0.01)
	if unseen := parse(t, lines[3]); unseen < 910 || unseen > 1150 || !strings.Contains(notes, "kind") {
		t.Errorf("an unseen level predicts %v, with the notes %q", unseen, notes)
	}
	embedding := readSavedTensor(t, "embedding.weight")
	for unit, unseen := range embedding[32:] {
		if expected := 0.25*embedding[unit] + 0.75*embedding[16+unit]; math.Abs(float64(unseen-expected)) > 0.01 {
			t.Errorf("unit %d of the unseen level is %v, expected the rows' mean %v", unit, unseen, expected)
		}
	}
	if text := expectSuccess(t, "inspect", "model.safetensors"); !strings.Contains(text, "369 parameters") || !strings.Contains(text, "16,16 with relu") {
		t.Errorf("inspect does not describe the layers: %s", text)
	}
}

func TestANetworksPenaltiesAreInItsLoss(t *testing.T) {
	fit := fitText(t, interactionTable(1000), "--hidden", "8", "--l1", "0.01", "--l2", "0.002", "--validation", "0")
	var penalty float64
	zeros := 0
	for _, name := range []string{"layers.0.weight", "embedding.weight", "layers.1.weight"} {
		weights := readSavedTensor(t, name)
		if name == "embedding.weight" {
			weights = weights[:16] // the unseen level is not fitted
		}
		for _, w := range weights {
			penalty += 0.01*math.Abs(float64(w)) + 0.001*float64(w*w)
			if w == 0 {
				zeros++
			}
		}
	}
	scores := runJSON(t, "eval", "model.safetensors", "data.csv")
	variance := scores.RMSE * scores.RMSE / (1 - scores.R2)
	expectClose(t, "the loss", fit.Loss, scores.Loss+variance*penalty, 1e-4)
	if fit.Rows != 1000 || zeros == 0 || scores.R2 < 0.9 {
		t.Errorf("%d rows, %d weights of zero, and an R² of %v", fit.Rows, zeros, scores.R2)
	}
}

func TestANetworkIsTracedAndStoppedInTheTargetsUnits(t *testing.T) {
	inTempDir(t, "data.csv", interactionTable(1000), "other.csv", interactionTable(60))
	line := strings.Fields("fit data.csv --target y --hidden 16 --validation 0 --target-loss 100")
	if fit := runJSON(t, line...); fit.Status != "converged" || fit.Loss > 100 || fit.Loss < 10 {
		t.Errorf("got %+v", fit)
	}
	trace := expectSuccess(t, strings.Fields("fit data.csv --target y --hidden 16 --batch full --epochs 1 --trace -")...)
	expectClose(t, "the first loss", parse(t, traceColumn(t, trace, "loss")[0]), 5000, 0.2)
	fit := runJSON(t, strings.Fields("fit data.csv --target y --hidden 16 --validation other.csv --epochs 3")...)
	expectClose(t, "the validation loss", fit.ValidationLoss, runJSON(t, "eval", "model.safetensors", "other.csv").Loss, 1e-4)
}

func TestAccumulatedBatchesTrainAsOneLargeBatch(t *testing.T) {
	flags := strings.Fields("--hidden 8 --activation tanh --validation 0 --epochs 3 --lr 0.01")
	large := fitText(t, interactionTable(1001), append(flags, "--batch", "120")...)
	small := fitText(t, interactionTable(1001), append(flags, "--batch", "30", "--accumulate", "4")...)
	expectClose(t, "the loss", small.Loss, large.Loss, 1e-5)
	if small.Steps != large.Steps {
		t.Errorf("%d steps against %d", small.Steps, large.Steps)
	}
}

func TestANetworkOnSpilledRowsOfManyLevelsIsBitwiseTheSame(t *testing.T) {
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(-1))
	table := csvOf("a,b,shop,y", 300_000, func(i int, a, b float64) string {
		return fmt.Sprintf("%.2f,%.2f,s%d,%.2f", a, b, i%3000, a*b+wobble(i%3000))
	})
	var files [2][]byte
	for i, limit := range []string{"4GiB", "48MiB"} {
		if fit := fitText(t, table, "--hidden", "16", "--epochs", "1", "--max-memory", limit); fit.ValidationLoss > 0.1 {
			t.Errorf("under %s the validation loss is %v", limit, fit.ValidationLoss)
		}
		files[i], _ = os.ReadFile("model.safetensors")
	}
	if !bytes.Equal(files[0], files[1]) {
		t.Error("spilling changed the model")
	}
}

func TestTheLossesOfAnEmbeddingAreThoseOfItsModel(t *testing.T) {
	table := csvOf("a,shop,y", 6000, func(i int, a, b float64) string {
		return fmt.Sprintf("%.2f,s%d,%.2f", a, i%1500, a+wobble(i%1500)+b/2)
	})
	fit := fitText(t, table, "--hidden", "16")
	expectClose(t, "the loss of all rows", runJSON(t, "eval", "model.safetensors", "data.csv").Loss, 0.9*fit.Loss+0.1*fit.ValidationLoss, 1e-4)
	if probed := fitText(t, table, "--hidden", "16", "--report", "report.html"); probed.Loss != fit.Loss {
		t.Errorf("a report changes the loss from %v to %v", fit.Loss, probed.Loss)
	}
}

func TestNetworksOnPublicData(t *testing.T) {
	wine, mushrooms := testenv.Data(t, "tables/winequality-white.csv"), testenv.Data(t, "libsvm/agaricus.txt.train")
	mushroomTest := testenv.Data(t, "libsvm/agaricus.txt.test")
	inTempDir(t)
	linear := runJSON(t, "fit", wine, "--target", "quality", "--validation", "0.1")
	if network := runJSON(t, "fit", wine, "--target", "quality", "--hidden", "128,64"); network.ValidationLoss > 0.9*linear.ValidationLoss {
		t.Errorf("on wine the network's validation loss is %v, and the linear model's %v", network.ValidationLoss, linear.ValidationLoss)
	}
	expectSuccess(t, "fit", mushrooms, "--hidden", "16")
	expectClose(t, "the accuracy on mushrooms", runJSON(t, "eval", "model.safetensors", mushroomTest).Accuracy, 1, 0.002)
}

func TestNetworkFlagsAreChecked(t *testing.T) {
	inTempDir(t, "data.csv", interactionTable(100))
	for flags, word := range map[string]string{
		"--hidden 0": "width", "--hidden wide": "hidden", "--hidden 8 --activation swish": "gelu", "--hidden 8 --dropout 1": "dropout",
		"--dropout 0.1": "--hidden", "--hidden 8 --accumulate 0": "accumulate", "--hidden 8 --l2 auto": "number",
		"--hidden 8 --intercept=false": "biases", "--hidden 8 --method exact": "exact", "--hidden 8 --validation 0 --patience 3": "validation",
	} {
		expectFailure(t, exitBadUsage, strings.Fields("fit data.csv --target y "+flags), word)
	}
	expectFailure(t, exitBadData, strings.Fields("fit data.csv --target y --hidden 1000000,1000000"), "too large", "MiB")
	expectFailure(t, exitNotConverged, strings.Fields("fit data.csv --target y --hidden 8,8 --lr 1e4"), "diverged")
	if _, err := os.Stat("model.safetensors"); err == nil {
		t.Error("a model was written")
	}
}

func TestAutoFitsAnEnsembleAloneAndOnRanks(t *testing.T) {
	alone := fitText(t, interactionTable(200), "--hidden", "auto")
	lines, _ := predictText(t, "kind,a\nup,1\ndown,1\n")
	expectClose(t, "up", parse(t, lines[1]), 1100, 0.015)
	expectClose(t, "down", parse(t, lines[2]), 900, 0.015)
	expectClose(t, "the loss", runJSON(t, "eval", "model.safetensors", "data.csv").Loss, alone.Loss, 1e-4)
	shared := jsonOnRanks(t, 2, "fit", "data.csv", "--target", "y", "--hidden", "auto", "-o", "shared.safetensors")
	expectClose(t, "the loss on ranks", runJSON(t, "eval", "shared.safetensors", "data.csv").Loss, shared.Loss, 1e-4)
	if alone.Status != "completed" || alone.Rows != 200 || shared.Loss > 25 { // the noise alone gives 12.5
		t.Errorf("got %+v, and on ranks %+v", alone, shared)
	}
}
