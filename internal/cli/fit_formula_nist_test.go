package cli

import (
	"math"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/descent/descent/internal/testenv"
)

// A nistCurve is a nonlinear problem of NIST's Statistical Reference Datasets.
type nistCurve struct {
	name, formula, csv string
	starts             [2]string
	values, stdErrors  map[string]float64
	squares            float64 // the residual sum of squares
}

var (
	nistFormula   = regexp.MustCompile(`(?ms)^ +((?:y|log\[y\]) += .*?)\+ +e\s*$`)
	nistParameter = regexp.MustCompile(`(?m)^ +(b\d) = +(\S+) +(\S+) +(\S+) +(\S+)`)
	nistSquares   = regexp.MustCompile(`Residual Sum of Squares: +(\S+)`)
)

func readNISTCurves(t *testing.T) []nistCurve {
	t.Helper()
	paths, _ := filepath.Glob(filepath.Join(testenv.Data(t, "nist/nonlinear"), "*.dat"))
	if len(paths) != 27 {
		t.Fatalf("found %d problems, expected 27", len(paths))
	}
	number := func(text string) float64 {
		v, err := strconv.ParseFloat(text, 64)
		if err != nil {
			t.Fatal(err)
		}
		return v
	}
	var curves []nistCurve
	for _, path := range paths {
		contents, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		text := string(contents)
		c := nistCurve{
			name: strings.TrimSuffix(filepath.Base(path), ".dat"), formula: nistFormula.FindStringSubmatch(text)[1],
			values: map[string]float64{}, stdErrors: map[string]float64{}, squares: number(nistSquares.FindStringSubmatch(text)[1]),
		}
		for _, m := range nistParameter.FindAllStringSubmatch(text, -1) {
			c.starts[0], c.starts[1] = c.starts[0]+m[1]+"="+m[2]+",", c.starts[1]+m[1]+"="+m[3]+","
			c.values[m[1]], c.stdErrors[m[1]] = number(m[4]), number(m[5])
		}
		for line := range strings.Lines(text[strings.LastIndex(text, "Data:")+len("Data:"):]) {
			c.csv += strings.Join(strings.Fields(line), ",") + "\n"
		}
		curves = append(curves, c)
	}
	return curves
}

func TestFormulaMatchesNIST(t *testing.T) {
	for _, c := range readNISTCurves(t) {
		for k, start := range c.starts {
			t.Run(c.name+"/"+strconv.Itoa(k+1), func(t *testing.T) {
				inTempDir(t, "data.csv", c.csv)
				got := runJSON(t, "fit", "data.csv", "--formula", c.formula, "--start", start)
				for name, expected := range c.values {
					expectClose(t, name, got.Params[name], expected, 1e-6)
					if c.name != "Lanczos1" { // its residuals are rounding errors
						expectClose(t, "the standard error of "+name, got.StdErrors[name], c.stdErrors[name], 1e-4)
					}
				}
				if squares := 2 * got.Loss * float64(got.Rows); math.Abs(squares-c.squares) > 1e-8*c.squares+1e-20 {
					t.Errorf("the sum of squares is %v, expected %v", squares, c.squares)
				}
				if len(got.Notes) > 0 {
					t.Errorf("unexpected notes: %q", got.Notes)
				}
			})
		}
	}
}

// Other methods may fail on these, or find another minimum. Where they claim
// to have converged, Levenberg-Marquardt must find nothing more to gain.
func TestFormulaConvergesOnlyAtStationaryPoints(t *testing.T) {
	for _, c := range readNISTCurves(t) {
		inTempDir(t, "data.csv", c.csv)
		for k, method := range []string{"lbfgs", "lbfgs", "adam", "adaptive-gd"} {
			start := c.starts[k%2]
			fit := []string{"fit", "data.csv", "--formula", c.formula, "--json", "--max-steps"}
			got := decodeResult(t, runCommand(t, append(fit, "1000", "--start", start, "--method", method)...).stdout)
			if got.Status != "converged" {
				continue
			}
			var end string
			for name, v := range got.Params {
				end += name + "=" + strconv.FormatFloat(v, 'g', -1, 64) + ","
			}
			if refined := decodeResult(t, runCommand(t, append(fit, "3", "--start", end)...).stdout); refined.Loss < got.Loss*(1-1e-6)-1e-18 {
				t.Errorf("%s by %s from %s converged at the loss %v, and it falls to %v: %s", c.name, method, start, got.Loss, refined.Loss, got.Reason)
			}
		}
	}
}
