package cli

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/descent/descent/dynamics"
)

type findingsJSON struct {
	Status   string
	Point    *string
	Loss     float64
	Findings []string
	Advice   []struct {
		Cause     dynamics.Cause
		Drop, Use []string
	}
}

func runForFindings(t *testing.T, args []string) (e findingsJSON, got commandResult) {
	t.Helper()
	got = runCommand(t, append(slices.Clone(args), "--json")...)
	if err := json.Unmarshal([]byte(got.stdout), &e); err != nil {
		t.Fatalf("%q: %v: %s", args, err, got.stderr)
	}
	return e, got
}

// randomTable has columns x1, x2, ... of normal numbers, and then those that more makes of them.
func randomTable(rows, columns int, names string, more func(x []float64, noise float64) string) string {
	random, x := rand.New(rand.NewPCG(1, 1)), make([]float64, columns)
	var text strings.Builder
	for j := range x {
		fmt.Fprintf(&text, "x%d,", j+1)
	}
	text.WriteString(names + "\n")
	for range rows {
		for j := range x {
			x[j] = math.Round(1000*random.NormFloat64()) / 1000
			fmt.Fprint(&text, x[j], ",")
		}
		text.WriteString(more(x, random.NormFloat64()) + "\n")
	}
	return text.String()
}

func setUpProblemFiles(t *testing.T) {
	inTempDir(t,
		"houses.csv", expectSuccess(t, "example"),
		"wide.csv", randomTable(150, 60, "y", func(x []float64, noise float64) string { return fmt.Sprint(x[0] + noise) }),
		"wavy.csv", randomTable(2000, 4, "y", func(x []float64, noise float64) string { return fmt.Sprint(math.Sin(2*x[0]) + x[1]*x[2] + noise/10) }),
		"taxed.csv", randomTable(200, 3, "gross,net", func(x []float64, noise float64) string {
			return fmt.Sprintf("%.2f,%.2f", 1.2*(9+x[0]+noise), 9+x[0]+noise)
		}),
		"summed.csv", randomTable(200, 6, "y", func(x []float64, _ float64) string { return fmt.Sprint(x[1] + x[4]) }),
		"churn.csv", randomTable(200, 3, "letter,left", func(x []float64, noise float64) string {
			return map[bool]string{true: "farewell,yes", false: "greeting,no"}[x[0] > noise]
		}),
		"parted.csv", "x,y\n1,0\n2,0\n3,1\n4,1\n",
	)
}

const (
	workedExample      = "minimize 0.5*(w-3)^2 --start w=0 "
	minimizeRosenbrock = "minimize (1-x)^2+100*(y-x^2)^2 --start x=-1.2,y=1 "
	fitHousePrices     = "fit houses.csv --target price "
	trainTinyLM        = "lm train houses.csv --layers 1 --width 16 --context 16 --steps 100 "
)

func TestTheFirstFindingNamesTheCauseAndItsAdviceWorks(t *testing.T) {
	setUpProblemFiles(t)
	for line, cause := range map[string]dynamics.Cause{
		workedExample + "--lr 2.5":                                                dynamics.RateTooHigh,
		workedExample + "--lr 2":                                                  dynamics.RateTooHigh,
		workedExample + "--lr 1e-9":                                               dynamics.RateTooLow,
		workedExample + "--lr 1e-9 --tol-step 1e-6":                               dynamics.RuleTooLoose,
		workedExample + "--lr 0.5 --max-steps 5":                                  dynamics.Budget,
		workedExample + "--lr 0.5 --momentum 0.99999":                             dynamics.MomentumTooHigh,
		workedExample + "--lr 0.5 --clip 1e-7":                                    dynamics.ClipTooTight,
		workedExample + "--target-loss -1":                                        dynamics.RuleTooStrict,
		minimizeRosenbrock + "--lr 0.01":                                          dynamics.RateTooHigh,
		minimizeRosenbrock + "--lr 0.001 --max-steps 1000":                        dynamics.IllConditioned,
		minimizeRosenbrock + "--method adam --lr 1e-8":                            dynamics.RateTooLow,
		"minimize x^4 --start x=3 --lr 0.1":                                       dynamics.RateTooHigh,
		"minimize x^2+1e5*y^2 --start x=1,y=1 --lr 4e-6":                          dynamics.IllConditioned,
		"minimize x^2-y^2+y^4 --start x=1,y=0 --lr 0.1":                           dynamics.NotAMinimum,
		"minimize x^2-y^2+y^4 --start x=1,y=0 --lr .1 --tol-grad 1e-6":            dynamics.NotAMinimum,
		"minimize cos(x) --start x=0 --method gd":                                 dynamics.NotAMinimum,
		"minimize x-log(x) --start x=-1":                                          dynamics.UndefinedStart,
		"minimize -exp(-(x-1)^2*1000) --start x=-40":                              dynamics.Plateau,
		"minimize log(x) --start x=1":                                             dynamics.NoMinimum,
		"minimize x+y^2 --start x=1,y=1 --starts 3":                               dynamics.NoMinimum,
		"minimize abs(x-1) --start x=3.33 --lr 0.1":                               dynamics.WrongMethod,
		fitHousePrices + "--batch 8 --lr 0.02 --tol-grad 1e-9":                    dynamics.RuleTooStrict,
		workedExample + "--method adam --lr 0.1 --schedule cosine --max-steps 10": dynamics.Budget,
		fitHousePrices + "--lr 5":                                                 dynamics.RateTooHigh,
		fitHousePrices + "--lr 1e-7 --max-steps 300":                              dynamics.RateTooLow,
		fitHousePrices + "--lr 0.5 --batch 1 --epochs 20":                         dynamics.RateTooHigh,
		fitHousePrices + "--lr 0.05 --batch 1 --epochs 20":                        dynamics.NoiseFloor,
		fitHousePrices + "--lr 1e-7 --batch 8 --epochs 20":                        dynamics.RateTooLow,
		fitHousePrices + "--hidden 16 --lr 1e-7 --epochs 20":                      dynamics.RateTooLow,
		fitHousePrices + "--hidden 16 --method gd --lr 10 --epochs 20":            dynamics.RateTooHigh,
		"fit wavy.csv --target y --hidden 32,32 --lr 0.4 --epochs 20":             dynamics.DeadUnits,
		"fit wide.csv --target y --validation 0.4":                                dynamics.Overfitting,
		"fit taxed.csv --target net":                                              dynamics.Leak,
		"fit summed.csv --target y":                                               dynamics.Leak,
		"fit churn.csv --target left":                                             dynamics.Leak,
		"fit parted.csv --target y --l2 0":                                        dynamics.NoMinimum,
		"fit houses.csv --formula price~a*log(area/b) --start a=9,b=5":            dynamics.BadStart,
		"fit houses.csv --formula price~sqrt(a)*area --start a=-1":                dynamics.UndefinedStart,
		trainTinyLM + "--method gd --lr 1e6":                                      dynamics.RateTooHigh,
	} {
		args := strings.Fields(line)
		broken, got := runForFindings(t, args)
		if len(broken.Advice) == 0 || broken.Advice[0].Cause != cause {
			t.Errorf("%s: ended %s with the findings %q, expected %s first", line, broken.Status, broken.Findings, cause)
			continue
		}
		if got.code != exitOK && !strings.HasSuffix(got.stderr, "finding: "+broken.Findings[len(broken.Findings)-1]+"\n") {
			t.Errorf("%s: does not end with a finding: %s", line, got.stderr)
		}
		for _, flag := range broken.Advice[0].Drop {
			i := slices.Index(args, flag)
			args = slices.Delete(args, i, i+2)
		}
		cured, got := runForFindings(t, append(args, broken.Advice[0].Use...))
		// Without its leaking columns, a table may hold nothing else about the target.
		onlyNoiseRemains := cause == dynamics.Leak && len(cured.Advice) == 1 && cured.Advice[0].Cause == dynamics.NoBetterThanBaseline
		if got.code != exitOK || len(cured.Findings) > 0 && !onlyNoiseRemains {
			t.Errorf("%s: after %q it ended %s with the findings %q", line, broken.Findings[0], cured.Status, cured.Findings)
		}
	}
}

func TestOverfittingNetworkGetsAFinding(t *testing.T) {
	setUpProblemFiles(t)
	got := runCommand(t, strings.Fields("fit wide.csv --target y --validation 0.4 --hidden 64,64")...)
	if got.code != exitOK || !strings.Contains(got.stderr, "finding: The model overfits") {
		t.Errorf("got %+v", got)
	}
}

func TestHealthyRunsHaveNoFindings(t *testing.T) {
	setUpProblemFiles(t)
	for _, line := range []string{
		workedExample, workedExample + "--lr 0.5", workedExample + "--lr 1.9", workedExample + "--lr 0.1 --momentum 0.9",
		workedExample + "--lr 0.5 --epochs 4", workedExample + "--lr 0.5 --tol-step 1e-6",
		minimizeRosenbrock, minimizeRosenbrock + "--method adam", minimizeRosenbrock + "--lr 0.001 --momentum 0.9", minimizeRosenbrock + "--starts 4",
		"minimize x^2+1e5*y^2 --start x=1,y=1 --lr 5e-6 --momentum 0.9937",
		"minimize x^2-y^2+y^4 --start x=1,y=0", "minimize abs(x-1) --start x=3", "minimize -x^2 --start x=0.5 --bounds x=-1:1",
		fitHousePrices, fitHousePrices + "--lr 0.5", fitHousePrices + "--l1 auto --validation 0.2", fitHousePrices + "--batch 32 --epochs 30",
		fitHousePrices + "--lr 0.05 --batch 32 --epochs 30", fitHousePrices + "--method adam --lr 1000 --batch 32 --epochs 100",
		fitHousePrices + "--hidden 16 --epochs 20", fitHousePrices + "--hidden 16 --lr 0.003 --epochs 40",
		"fit houses.csv --target sold", "fit houses.csv --target viewings --loss poisson", "fit houses.csv --target district",
		"fit houses.csv --formula price~a*area^b --start a=1000,b=1", "fit parted.csv --target y",
		"fit wavy.csv --target y", "fit wavy.csv --target y --hidden 32,32 --lr 0.01 --epochs 20",
		trainTinyLM, trainTinyLM + "--method adam --lr 0.01",
	} {
		if e, got := runForFindings(t, strings.Fields(line)); got.code != exitOK || e.Findings == nil || len(e.Findings) > 0 {
			t.Errorf("%s: ended %s with the findings %q", line, e.Status, e.Findings)
		}
	}
}

func TestMinimizeClassifiesItsPoint(t *testing.T) {
	for line, expected := range map[string]string{
		"x^2+y^2 --start x=1,y=1":                    "minimum",
		"x^2-y^2 --start x=1,y=0 --method gd":        "saddle",
		"x^2-y^2 --start x=1,y=0 --bounds y=-1:1":    "minimum",
		"cos(x) --start x=0 --method gd --lr 0.1":    "maximum",
		"(x+y)^2 --start x=1,y=2":                    "degenerate",
		"x^2 --start x=1 --lr 1e-9 --max-steps 1000": "",
	} {
		if e, _ := runForFindings(t, strings.Fields("minimize "+line)); (e.Point == nil) != (expected == "") || e.Point != nil && *e.Point != expected {
			t.Errorf("%s: got %+v, expected the point %q", line, e, expected)
		}
	}
}

func TestReportDoesNotChangeTheModel(t *testing.T) {
	setUpProblemFiles(t)
	for _, line := range []string{
		fitHousePrices, "fit houses.csv --target sold", fitHousePrices + "--batch 8 --epochs 3", fitHousePrices + "--hidden 16 --dropout 0.1 --epochs 5",
		"fit houses.csv --formula price~a*area^b --start a=1000,b=1", "fit houses.csv --formula price~a*area^b --start a=1000,b=1 --starts 3", trainTinyLM,
	} {
		expectSuccess(t, strings.Fields(line+" -o plain.model")...)
		expectSuccess(t, strings.Fields(line+" -o reported.model --report page.html")...)
		plain, _ := os.ReadFile("plain.model")
		reported, _ := os.ReadFile("reported.model")
		if len(plain) == 0 || !slices.Equal(plain, reported) {
			t.Errorf("%s: the report changed the model", line)
		}
	}
	expectFailure(t, exitBadUsage, strings.Fields(fitHousePrices+"--report houses.csv"), "replace")
	expectFailure(t, exitBadUsage, strings.Fields(workedExample+"--report -"), "--report")
}

func TestAReportStaysSmallAfterAMillionSteps(t *testing.T) {
	inTempDir(t)
	if got := runJSON(t, strings.Fields(minimizeRosenbrock+"--lr 1e-5 --epochs 1000000 --report page.html")...); got.Steps != 1_000_000 {
		t.Fatalf("got %+v", got)
	}
	if page, err := os.ReadFile("page.html"); err != nil || len(page) > 500_000 || !strings.Contains(string(page), "<h1>Completed</h1>") {
		t.Errorf("the page has %d bytes: %v", len(page), err)
	}
}

func TestTheLossCurve(t *testing.T) {
	var history dynamics.History
	for step := range 9 {
		history = append(history, dynamics.Segment{Step: step, Steps: 1, Loss: math.Pow(10, -float64(step))})
	}
	var p textBuilder
	p.printLossCurve(history)
	expected := `
      1 │█▄
        │███▄▁
        │█████▅▁
  1e-08 │███████▅▁
         loss over 8 steps, log scale
`
	if p.String() != expected {
		t.Errorf("drew%s", &p)
	}
	if text := expectSuccess(t, strings.Fields(minimizeRosenbrock)...); strings.Contains(text, "│") {
		t.Errorf("drew a curve with no terminal:\n%s", text)
	}
}
