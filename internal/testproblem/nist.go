package testproblem

import (
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// A Certified is a nonlinear regression of NIST's Statistical Reference
// Datasets, from one of its two starts.
type Certified struct {
	Problem
	Solution []float64
}

// NIST reads all 54 cases from a directory of NIST's .dat files.
func NIST(dir string) ([]Certified, error) {
	var cases []Certified
	for _, name := range slices.Sorted(maps.Keys(nistModels)) {
		text, err := os.ReadFile(filepath.Join(dir, name+".dat"))
		if err != nil {
			return nil, err
		}
		cases = append(cases, parseNIST(name, string(text))...)
	}
	return cases, nil
}

func parseNIST(name, text string) []Certified {
	const headerLines = 60
	var rows [][]float64
	var starts [2][]float64
	var solution []float64
	for i, line := range strings.Split(text, "\n") {
		switch fields := strings.Fields(line); {
		case i >= headerLines && len(fields) > 0:
			rows = append(rows, parseNumbers(fields))
		case len(fields) == 6 && fields[1] == "=" && fields[0] == fmt.Sprint("b", len(solution)+1):
			v := parseNumbers(fields[2:])
			starts[0], starts[1], solution = append(starts[0], v[0]), append(starts[1], v[1]), append(solution, v[2])
		}
	}
	model := nistModels[name]
	residual := func(i int, b vector) number {
		y, x := toComplex(rows[i][0]), toComplex(rows[i][1])
		if len(rows[i]) == 3 { // Nelson has a second predictor, and models log y
			return b[0] - b[1]*x*exp(-b[2]*toComplex(rows[i][2])) - toComplex(math.Log(real(y)))
		}
		return model(x, b) - y
	}
	cases := make([]Certified, len(starts))
	for k, start := range starts {
		cases[k] = Certified{Problem{Name: fmt.Sprint(name, "/", k+1), Start: start, Rows: len(rows), Residual: residual}, solution}
	}
	return cases
}

func parseNumbers(fields []string) []float64 {
	values := make([]float64, len(fields))
	for i, field := range fields {
		var err error
		if values[i], err = strconv.ParseFloat(field, 64); err != nil {
			values[i] = math.NaN()
		}
	}
	return values
}

var nistModels = map[string]func(x number, b vector) number{
	"Bennett5": func(x number, b vector) number { return b[0] * pow(b[1]+x, -1/b[2]) },
	"BoxBOD":   saturation,
	"Chwirut1": chwirut,
	"Chwirut2": chwirut,
	"DanWood":  func(x number, b vector) number { return b[0] * pow(x, b[1]) },
	"ENSO": func(x number, b vector) number {
		wave := func(period, c, s number) number { return c*cos(2*math.Pi*x/period) + s*sin(2*math.Pi*x/period) }
		return b[0] + wave(12, b[1], b[2]) + wave(b[3], b[4], b[5]) + wave(b[6], b[7], b[8])
	},
	"Eckerle4": func(x number, b vector) number { return b[0] / b[1] * exp(-square((x-b[2])/b[1])/2) },
	"Gauss1":   peaks,
	"Gauss2":   peaks,
	"Gauss3":   peaks,
	"Hahn1":    rational,
	"Kirby2":   rational,
	"Lanczos1": decays,
	"Lanczos2": decays,
	"Lanczos3": decays,
	"MGH09":    func(x number, b vector) number { return b[0] * (x*x + x*b[1]) / (x*x + x*b[2] + b[3]) },
	"MGH10":    func(x number, b vector) number { return b[0] * exp(b[1]/(x+b[2])) },
	"MGH17":    func(x number, b vector) number { return b[0] + b[1]*exp(-x*b[3]) + b[2]*exp(-x*b[4]) },
	"Misra1a":  saturation,
	"Misra1b":  func(x number, b vector) number { return b[0] * (1 - 1/square(1+b[1]*x/2)) },
	"Misra1c":  func(x number, b vector) number { return b[0] * (1 - pow(1+2*b[1]*x, -0.5)) },
	"Misra1d":  func(x number, b vector) number { return b[0] * b[1] * x / (1 + b[1]*x) },
	"Nelson":   nil,
	"Rat42":    func(x number, b vector) number { return b[0] / (1 + exp(b[1]-b[2]*x)) },
	"Rat43":    func(x number, b vector) number { return b[0] * pow(1+exp(b[1]-b[2]*x), -1/b[3]) },
	"Roszman1": func(x number, b vector) number { return b[0] - b[1]*x - atan(b[2]/(x-b[3]))/math.Pi },
	"Thurber":  rational,
}

func saturation(x number, b vector) number { return b[0] * (1 - exp(-b[1]*x)) }
func chwirut(x number, b vector) number    { return exp(-b[0]*x) / (b[1] + b[2]*x) }

func decays(x number, b vector) number {
	return sum(3, func(j int) number { return b[2*j] * exp(-b[2*j+1]*x) })
}

func peaks(x number, b vector) number {
	return b[0]*exp(-b[1]*x) + b[2]*exp(-square((x-b[3])/b[4])) + b[5]*exp(-square((x-b[6])/b[7]))
}

func rational(x number, b vector) number {
	degree := len(b) / 2
	above, below, power := b[0], number(1), number(1)
	for k := 1; k <= degree; k++ {
		power *= x
		above += b[k] * power
		below += b[degree+k] * power
	}
	return above / below
}
