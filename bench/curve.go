package main

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"

	"github.com/descent/descent/dataset"
	"github.com/descent/descent/train"
)

func init() { register("curve", 13, curves) }

// A curveCase has a function of the same name in curve.py.
type curveCase struct {
	name, title, formula string
	rows                 int
	target               float64
	start                []float64 // of a, b, c and so on
	truth                func(t float64) float64
	variant              string // "huber", "bounded" or nothing
}

func peakOnSlope(t float64) float64 { return 3*math.Exp(-(t-4)*(t-4)/(2*0.49)) + 0.2*t + 1 }

func saturation(t float64) float64 { return 5 * t / (2 + t) }

const peakFormula = "y ~ a*exp(-(t-b)^2/(2*c^2)) + d*t + e"

var curveCases = []curveCase{
	{
		"decays", "Curve of 5 parameters, two decays, 1M rows in memory", "y ~ a*exp(-b*t) + c*exp(-d*t) + e", 1_000_000, 3,
		[]float64{1, 1, 1, 0.1, 0}, func(t float64) float64 { return 3*math.Exp(-2*t) + 2*math.Exp(-0.3*t) + 0.5 }, "",
	},
	{"peak", "The same for a peak on a slope", peakFormula, 1_000_000, 3, []float64{2, 4.5, 1, 0, 0}, peakOnSlope, ""},
	{"peak", "The peak on 1,000 rows", peakFormula, 1000, 0, []float64{2, 4.5, 1, 0, 0}, peakOnSlope, ""},
	{"peak", "The peak on 100 rows", peakFormula, 100, 0, []float64{2, 4.5, 1, 0, 0}, peakOnSlope, ""},
	{"peak", "The peak on 1,000 rows, under the Huber loss", peakFormula, 1000, 0, []float64{2, 4.5, 1, 0, 0}, peakOnSlope, "huber"},
	{"peak", "The peak on 1,000 rows, against a bound", peakFormula, 1000, 0, []float64{2, 4.5, 1, 0, 0}, peakOnSlope, "bounded"},
	{"saturation", "Michaelis-Menten, 12 rows", "y ~ a*t/(b+t)", 12, 0, []float64{1, 1}, saturation, ""},
	spectrum(),
}

func spectrum() curveCase {
	c := curveCase{name: "spectrum", title: "Ten peaks, 30 parameters, 2,000 rows", rows: 2000}
	var terms []string
	for k := range 10 {
		terms = append(terms, fmt.Sprintf("%s*exp(-((t-%s)/%s)^2)", parameterName(3*k), parameterName(3*k+1), parameterName(3*k+2)))
		c.start = append(c.start, 2, float64(k)+0.6, 0.35)
	}
	c.formula, c.truth = "y ~ "+strings.Join(terms, " + "), func(t float64) (y float64) {
		for k := range 10 {
			y += float64(1+k%3) * math.Exp(-math.Pow((t-float64(k)-0.5)/0.3, 2))
		}
		return y
	}
	return c
}

func parameterName(i int) string {
	if i < 5 {
		return string(rune('a' + i))
	}
	return "p" + strconv.Itoa(i)
}

func curves(s *suite) ([]comparison, error) {
	var comparisons []comparison
	for _, c := range curveCases {
		row, err := s.raceCurve(c)
		if err != nil {
			return nil, err
		}
		comparisons = append(comparisons, row)
	}
	return comparisons, nil
}

// raceCurve counts everything from slices to estimates with standard errors. Small fits are repeated, so they compile their formula once.
func (s *suite) raceCurve(c curveCase) (comparison, error) {
	random := rand.New(rand.NewPCG(1, 2))
	shared, t, y := make([]float32, c.rows), make([]float64, c.rows), make([]float64, c.rows)
	for i := range t {
		shared[i] = 10 * random.Float32()
		t[i] = float64(shared[i])
		y[i] = c.truth(t[i]) + 0.1*random.NormFloat64()
	}
	path, err := s.share(fmt.Sprintf("curve-%s-%d", c.name, c.rows), shared, y)
	if err != nil {
		return comparison{}, err
	}
	opts := train.FormulaOptions{Formula: c.formula}
	var start []string
	for i, v := range c.start {
		opts.Parameters = append(opts.Parameters, train.Parameter{Name: parameterName(i), Start: v})
		start = append(start, strconv.FormatFloat(v, 'g', -1, 64))
	}
	switch c.variant { // curve.py has the same figures
	case "huber":
		opts.Loss, opts.HuberDelta = train.Huber, 0.15
	case "bounded":
		opts.Parameters[0].Bounds = &train.Interval{Lower: 0, Upper: 2.5}
	}
	ours := repeated("descent", max(1, 20_000/(c.rows+200)), func() (float64, error) {
		data, err := dataset.Dense(t, 1, y, dataset.Names("t"))
		if err != nil {
			return 0, err
		}
		fit, err := train.Formula(context.Background(), data, opts)
		if err != nil {
			return 0, err
		}
		return fit.Loss, nil
	})
	peer := s.peer("curve.py", path, strings.Join(start, ",")).call("SciPy curve_fit", c.name, c.variant)
	return s.race(comparison{title: c.title, target: c.target, quality: "loss"}, ours, peer)
}
