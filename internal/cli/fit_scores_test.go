package cli

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/descent/descent/dynamics"
)

type scoresJSON struct {
	Rows                         int
	Loss, AUC, Precision, Recall float64
	Baseline                     map[string]float64
	CV                           *scoresJSON
	Advice                       []adviceReport
}

func (s *scoresJSON) hasFinding(cause dynamics.Cause) bool {
	return slices.ContainsFunc(s.Advice, func(a adviceReport) bool { return a.Cause == cause })
}

func decodeScores(t *testing.T, text string) (scores scoresJSON) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &scores); err != nil {
		t.Fatalf("%v in %q", err, text)
	}
	return scores
}

func runForScores(t *testing.T, line string) scoresJSON {
	t.Helper()
	return decodeScores(t, expectSuccess(t, strings.Fields(line+" --json")...))
}

func TestCrossValidationIsTheSameOnAnyNumberOfRanks(t *testing.T) {
	const rowCount = 400
	inTempDir(t, "whole.csv", shardHeader+strings.Join(shardRows(rowCount), ""), "narrow.svm", sparseShardRows(rowCount, 30))
	for _, flags := range []string{
		"whole.csv --target sold --features a,city", "whole.csv --target y --features a --split-by step --l2 auto",
		"whole.csv --target count --features a --loss poisson --exposure w --time day", "whole.csv --target y --features a --loss quantile",
		"whole.csv --formula decay~c*exp(-k*a) --start c=1,k=1", "narrow.svm", "whole.csv --target y --features a --hidden 4 --epochs 3",
	} {
		line := "fit --cv 3 " + flags
		expected, got := runForScores(t, line), decodeScores(t, runOnRanks(t, 3, strings.Fields(line+" --json")...).stdout)
		if expected.Rows != rowCount || got.CV == nil || got.CV.Rows != expected.CV.Rows || (got.CV.Rows == rowCount) == strings.Contains(flags, "--time") {
			t.Fatalf("%s: got %+v, expected %+v", line, got, expected)
		}
		expectClose(t, line+": the loss", got.CV.Loss, expected.CV.Loss, 1e-4)
		expectClose(t, line+": the baseline", got.CV.Baseline["loss"], expected.CV.Baseline["loss"], 1e-9)
		isRandom := strings.HasPrefix(flags, "whole") && !strings.Contains(flags, "--time") && !strings.Contains(flags, "--split-by")
		if expected.hasFinding(dynamics.RandomSplit) != isRandom {
			t.Errorf("%s: got the findings %+v", line, expected.Advice)
		}
	}
}

func TestPositiveClassIsStoredAndScored(t *testing.T) {
	inTempDir(t, "customers.csv", expectSuccess(t, "example", "--kind", "customers"))
	usual := runJSON(t, "fit", "customers.csv", "--target", "churn", "-o", "yes.safetensors")
	swapped := runJSON(t, "fit", "customers.csv", "--target", "churn", "--positive", "NO", "-o", "no.safetensors")
	refreshed := runJSON(t, "fit", "customers.csv", "--init", "no.safetensors")
	expectClose(t, "the coefficient", swapped.Params["months"], -usual.Params["months"], 1e-7)
	expectClose(t, "the coefficient after --init", refreshed.Params["months"], swapped.Params["months"], 1e-7)
	stored, overridden := runForScores(t, "eval no.safetensors customers.csv --threshold 0.8"), runForScores(t, "eval yes.safetensors customers.csv --positive no --threshold 0.8")
	expectClose(t, "the precision", stored.Precision, overridden.Precision, 1e-9)
	expectClose(t, "the recall", stored.Recall, overridden.Recall, 1e-9)
	if lenient := runForScores(t, "eval no.safetensors customers.csv"); !(lenient.Recall > stored.Recall && lenient.Precision < stored.Precision) || lenient.AUC != stored.AUC {
		t.Errorf("got %+v at 0.5 and %+v at 0.8", lenient, stored)
	}
}

func TestEvalReportsAModelThatIsNoBetterThanItsBaseline(t *testing.T) {
	customers := expectSuccess(t, "example", "--kind", "customers")
	inTempDir(t, "customers.csv", customers, "inverted.csv", strings.NewReplacer(",yes", ",no", ",no", ",yes").Replace(customers))
	expectSuccess(t, "fit", "customers.csv", "--target", "churn")
	for file, expected := range map[string]bool{"customers.csv": false, "inverted.csv": true} {
		if got := runForScores(t, "eval model.safetensors "+file); got.hasFinding(dynamics.NoBetterThanBaseline) != expected || got.Baseline["auc"] != 0.5 {
			t.Errorf("%s: got %+v", file, got)
		}
	}
}

func TestInitTakesTheModelsFlagsAndWeights(t *testing.T) {
	renamed := strings.ReplaceAll(expectSuccess(t, "example", "--seed", "1"), "harbour", "docks")
	inTempDir(t, "old.csv", expectSuccess(t, "example"), "new.csv", renamed)
	for _, flags := range []string{
		"--target viewings --loss poisson --ignore sold --l2 0.01", "--target sold --categorical rooms --intercept=false",
		"--formula log(price)~bs(area,df=4)+district*age", "--formula price~a*area^b --start a=1000,b=1",
	} {
		expectSuccess(t, strings.Fields("fit old.csv -o old.safetensors "+flags)...)
		cold, warm := runJSON(t, strings.Fields("fit new.csv "+flags)...), runJSON(t, "fit", "new.csv", "--init", "old.safetensors")
		expectClose(t, flags+": the loss", warm.Loss, cold.Loss, 1e-9)
		if len(warm.Params) != len(cold.Params) {
			t.Errorf("%s: got %v, expected %v", flags, warm.Params, cold.Params)
		}
	}
	expectSuccess(t, strings.Fields("fit old.csv --target price --hidden 8 -o old.safetensors")...)
	expectSuccess(t, strings.Fields("fit new.csv --init old.safetensors --epochs 1 --lr 1e-9 --validation 0")...)
	expectClose(t, "the network's loss", runJSON(t, "eval", "model.safetensors", "new.csv").Loss, runJSON(t, "eval", "old.safetensors", "new.csv").Loss, 0.05)
	expectFailure(t, exitBadUsage, strings.Fields("fit new.csv --init old.safetensors --hidden 4"), "--init")
}

func TestBadScoringFlagsAreUsageErrors(t *testing.T) {
	inTempDir(t, "houses.csv", expectSuccess(t, "example", "--rows", "60"))
	for _, flags := range []string{
		"price --cv 1", "price --cv 0", "price --cv 61", "price --cv 5 --split-by district", "price --cv 3 --validation 0.2", "price --time age --split-by district",
		"price --time age --validation 0", "price --threshold 0.3", "sold --threshold 1", "sold --threshold 0", "sold --positive maybe", "district --positive hills",
	} {
		expectFailure(t, exitBadUsage, strings.Fields("fit houses.csv --target "+flags))
	}
}
