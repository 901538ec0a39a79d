package cli

import (
	"encoding/csv"
	"encoding/json"
	"math"
	"slices"
	"strings"
	"testing"
)

const rosenbrock = "(1-x)^2 + 100*(y-x^2)^2"

func minimizeLine(formula, flags string) []string {
	return append([]string{"minimize", formula}, strings.Fields(flags)...)
}

// traceColumn returns a column of a trace as it was printed.
func traceColumn(t *testing.T, trace, name string) []string {
	t.Helper()
	rows, err := csv.NewReader(strings.NewReader(trace)).ReadAll()
	if err != nil || len(rows) == 0 || !slices.Contains(rows[0], name) {
		t.Fatalf("no column %q (%v) in %.200q", name, err, trace)
	}
	var column []string
	for _, row := range rows[1:] {
		column = append(column, row[slices.Index(rows[0], name)])
	}
	return column
}

func TestMinimizeTracesTheWorkedExample(t *testing.T) {
	trace := expectSuccess(t, minimizeLine("0.5*(w-3)^2", "--start w=0 --method gd --lr 0.5 --trace -")...)
	if expected := "step,loss,grad_norm,lr,w\n0,4.5,3,0.5,0\n1,1.125,1.5,0.5,1.5\n2,0.28125,0.75,0.5,2.25\n3,0.0703125,0.375,0.5,2.625\n"; !strings.HasPrefix(trace, expected) {
		t.Errorf("the trace starts\n%.200s\nwant\n%s", trace, expected)
	}
	trace = expectSuccess(t, minimizeLine("0.5*(w-3)^2", "--start w=0 --method momentum --lr 0.1 --momentum 0.9 --trace -")...)
	for step, expected := range []float64{0, 0.3, 0.84, 1.542} {
		got, _ := parseNumber(traceColumn(t, trace, "w")[step], 0)
		expectClose(t, "w under momentum", got, expected, 1e-15)
	}
}

func TestMinimizeStatuses(t *testing.T) {
	type point = map[string]float64
	for _, c := range []struct {
		formula, flags, status, reason string
		expected                       point
	}{
		{"x - log(x)", "--start x=10", "converged", "", point{"x": 1}},
		{rosenbrock, "--start x=-1.2,y=1", "converged", "", point{"x": 1, "y": 1}},
		{"1e-15*(" + rosenbrock + ")", "--start x=-1.2,y=1", "converged", "", point{"x": 1, "y": 1}},
		{"1e6 + " + rosenbrock, "--start x=-1.2,y=1", "converged", "", point{"x": 1, "y": 1}},
		{rosenbrock, "--start x=-1.2 --start y=1 --bounds x=:0.5", "converged", "", point{"x": 0.5, "y": 0.25}},
		{"x + sqrt(x)^3", "--start x=-5 --bounds x=1:inf --method adam", "converged", "", point{"x": 1}},
		{"x - 2*sqrt(x)", "--start x=30 --bounds x=0:", "converged", "", point{"x": 1}},
		{"x - 2*sqrt(x)", "--start x=0 --bounds x=0:", "converged", "", point{"x": 1}},
		{"sqrt(1-x)", "--start x=0 --bounds x=:1", "converged", "", point{"x": 1}},
		{"-x*exp(-x)", "--start x=pi/8", "converged", "", point{"x": 1}},
		{"abs(x-2) + (y-1)^2", "--start x=0,y=0", "converged", "", point{"x": 2, "y": 1}},
		{"(in-1)^2 + (e-2)^2 + (and-3)^2 + (θ-4)^2", "--start in=0,e=0,and=0,θ=0", "converged", "", point{"in": 1, "e": 2, "and": 3, "θ": 4}},
		{"0.5*(w-3)^2", "--start w=0 --weight-decay 1", "converged", "", point{"w": 1.5}},
		{"0.5*(w-3)^2", "--start w=0 --lr 0.5 --epochs 2", "completed", "", point{"w": 2.25}},
		{"0.5*(w-3)^2", "--start w=0 --lr 0.5 --tol-grad 0.5", "converged", "", point{"w": 2.625}},
		{"0.5*(w-3)^2", "--start w=0 --lr 1", "converged", "", point{"w": 3}},
		{"0.5*(w-3)^2", "--start w=0 --lr 1.5", "converged", "", point{"w": 3}},
		{"0.5*(w-3)^2", "--start w=0 --lr 2", "stalled", "rate", nil},
		{"0.5*(w-3)^2", "--start w=0 --lr 2.5", "diverged", "rate", nil},
		{"0.5*(w-3)^2", "--start w=0 --lr 1e-9", "max_steps", "too small", nil},
		{"x^4", "--start x=3 --lr 0.1", "diverged", "try a rate", nil},
		{"log(x)", "--start x=-1", "diverged", "NaN at the start", nil},
		{"x^2 - y^2", "--start x=1,y=0", "unbounded", "", nil},
		{"x^2 - y^2", "--start x=1,y=0 --lr 0.1", "stalled", "saddle", nil},
		{"-x^2", "--start x=1", "unbounded", "unbounded below", nil},
		{"x", "--start x=0", "unbounded", "unbounded below", nil},
		{"x^3", "--start x=-1", "unbounded", "unbounded below", nil},
		{"log(x)", "--start x=1", "unbounded", "unbounded below", nil},
		{"exp(-x)", "--start x=0", "unbounded", "", nil},
	} {
		ran := runCommand(t, minimizeLine(c.formula, c.flags+" --json")...)
		got, code := decodeResult(t, ran.stdout), exitNotConverged
		if c.expected != nil {
			code = exitOK
		}
		if got.Status != c.status || ran.code != code || !strings.Contains(got.Reason, c.reason) {
			t.Errorf("%s %s exited with %d as %s: %s; expected %s: %s", c.formula, c.flags, ran.code, got.Status, got.Reason, c.status, c.reason)
		}
		for name, expected := range c.expected {
			expectClose(t, name+" of "+c.formula, got.Params[name], expected, 1e-5)
		}
	}
	if got := runJSON(t, "minimize", "x^2", "--start", "x=0"); got.Status != "converged" || got.Steps != 0 {
		t.Errorf("from the minimum it ended %s after %d steps", got.Status, got.Steps)
	}
}

func TestMinimizeTakesALeadingMinus(t *testing.T) {
	for _, args := range [][]string{
		{"minimize", "--start", "q=1", "--target-loss", "-0.5", "-q", "-q*exp(-q^2/8)"},
		{"minimize", "--start=q=1", "--", "-q*exp(-q^2/8)"},
		{"minimise", "-q", "--start=q=1", "--bounds=q=:2", "-1*q"},
	} {
		if got := expectSuccess(t, args...); !strings.Contains(got, "converged") {
			t.Errorf("%q printed %s", args, got)
		}
	}
}

func TestMinimizeRefusesBadUsage(t *testing.T) {
	for _, c := range []struct{ formula, flags, words string }{
		{"2x", "--start x=1", "2*x for a product\n  2x\n   ^"},
		{"x+y*z", "--start x=1", `"y" has no start`},
		{"(x-e)^2", "--start x=1", "exp(1)"},
		{"x^2", "--start x=1,X=2", `"X" has a start, but`},
		{"x^2", "--start x=1,x=2", "two starts"},
		{"x^2", "--start 1", "such as a=1"},
		{"x^2", "--start x=1,5", "such as a=1"},
		{"x^2", "--start x=inf", "finite"},
		{"2", "", "nothing to find"},
		{"x^2", "--start x=1 --bounds x=1", "k=0:"},
		{"x^2", "--start x=1 --bounds x=2:1", "no value"},
		{"x^2", "--start x=1 --bounds y=0:", `"y" has bounds`},
		{"x^2", "--start x=1 --starts 0", "positive"},
		{"x^2", "--start x=1 --starts 3 --trace -", "one run"},
		{"x^2", "--start x=1 --batch 4", "no rows"},
		{"x^2", "--start x=1 --method exact", "closed form"},
		{"x^2", "--start x=1 --method levenberg-marquardt", "table"},
		{"x^2", "--start x=1 --strat", "unknown flag"},
	} {
		expectFailure(t, exitBadUsage, minimizeLine(c.formula, c.flags), c.words)
	}
}

type minimaJSON struct {
	Minima []struct {
		Loss   float64
		Starts int
		Params map[string]float64
	}
}

func decodeMinima(t *testing.T, args ...string) (p minimaJSON) {
	t.Helper()
	if err := json.Unmarshal([]byte(expectSuccess(t, append(args, "--json")...)), &p); err != nil {
		t.Fatal(err)
	}
	return p
}

func TestMinimizeListsDistinctMinima(t *testing.T) {
	line := minimizeLine("(x^2+y-11)^2 + (x+y^2-7)^2", "--start x=0,y=0 --bounds x=-5:5,y=-5:5 --starts 40")
	var xs []float64
	for _, m := range decodeMinima(t, line...).Minima {
		xs = append(xs, math.Round(m.Params["x"]*1e5)/1e5)
	}
	slices.Sort(xs)
	if !slices.Equal(xs, []float64{-3.77931, -2.80512, 3, 3.58443}) {
		t.Errorf("Himmelblau's minima are at x = %v", xs)
	}
}

func TestMinimizeResumes(t *testing.T) {
	inTempDir(t)
	line := minimizeLine(rosenbrock, "--start x=-1.2,y=1 --checkpoint run.checkpoint")
	expected := runJSON(t, line...)
	expectFailure(t, exitNotConverged, append(line, "--max-steps", "10"))
	if got := runJSON(t, append(line, "--resume")...); got.Loss != expected.Loss || got.Steps != expected.Steps {
		t.Errorf("resumed, it ended at %v after %d steps; unbroken, at %v after %d", got.Loss, got.Steps, expected.Loss, expected.Steps)
	}
	line[1] += "+1"
	expectFailure(t, exitBadData, append(line, "--resume"), "another job")
}
