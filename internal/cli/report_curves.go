package cli

import (
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/descent/descent/explain"
	"github.com/descent/descent/internal/report"
)

func buildPercentAxis(label string) report.Axis {
	return report.Axis{Label: label, Unit: report.Percent, Range: []float64{0, 1}}
}

// buildReference returns the line from (0, y0) to (x1, y1).
func buildReference(name string, y0, x1, y1 float64) report.Series {
	return report.Series{Name: name, Style: report.Reference, X: []float64{0, x1}, Y: []float64{y0, y1}}
}

// buildCutoffSeries returns a series for each curve. A point that is NaN is not drawn.
func (v *modelView) buildCutoffSeries(getPoint func(explain.Cutoff) (x, y float64)) (all []report.Series) {
	for i, curves := range v.Curves {
		series := report.Series{Name: v.nameCurve(i), Style: report.Curve}
		for _, cutoff := range curves.Cutoffs {
			series.Add(getPoint(cutoff))
		}
		all = append(all, series)
	}
	return all
}

// describeClass names the rows that the curves are about.
func (v *modelView) describeClass() string {
	if len(v.Curves) > 1 {
		return "a class's rows"
	}
	return "the " + quote(v.Curves[0].Class) + " rows"
}

func (v *modelView) buildROCChart() report.Chart {
	series := v.buildCutoffSeries(func(c explain.Cutoff) (float64, float64) { return c.FalsePositiveRate, c.Recall })
	for i := range series {
		series[i].X, series[i].Y = slices.Insert(series[i].X, 0, 0), slices.Insert(series[i].Y, 0, 0)
	}
	return report.Chart{
		Title: "ROC curve", Caption: "As the threshold falls: the share of " + v.describeClass() + " found, against the share of other rows wrongly flagged. Nearer the top left is better.",
		X: buildPercentAxis("false positive rate"), Y: buildPercentAxis("true positive rate"), Series: append(series, buildReference("baseline", 0, 1, 1)),
	}
}

func (v *modelView) buildPrecisionRecallChart() report.Chart {
	series := v.buildCutoffSeries(func(c explain.Cutoff) (float64, float64) { return c.Recall, c.Precision })
	if mean := v.Curves[0].Mean; len(series) == 1 {
		series = append(series, buildReference("baseline", mean, 1, mean))
	}
	return report.Chart{
		Title: "Precision and recall", Caption: "As the threshold falls: the share of flagged rows that are right, against the share of " + v.describeClass() + " found. Higher is better.",
		X: buildPercentAxis("recall"), Y: buildPercentAxis("precision"), Series: series,
	}
}

func (v *modelView) buildLiftChart() report.Chart {
	const minFraction, minRows = 0.01, 25 // below which single rows dominate
	series := v.buildCutoffSeries(func(c explain.Cutoff) (float64, float64) {
		if c.Selected < max(minFraction, minRows/float64(v.CurveSample.Rows)) {
			return math.NaN(), math.NaN()
		}
		return c.Selected, c.Lift()
	})
	caption := "The actual " + v.describeTarget() + " of the rows with the highest predictions, as a multiple of the average."
	if v.Confusion != nil {
		caption = "The share of " + v.describeClass() + " among those with the highest probabilities, as a multiple of their share of all rows."
	}
	return report.Chart{
		Title: "Lift", Caption: caption, X: buildPercentAxis("top share of " + v.describeWeight()), Y: report.Axis{Label: "lift"},
		Series: append(series, buildReference("baseline", 1, 1, 1)),
	}
}

func (v *modelView) buildCalibrationChart() report.Chart {
	chart := report.Chart{
		Title: "Calibration", Caption: "Rows in groups of similar probability. On the dashed line, a predicted 30% comes true 30% of the time.",
		X: v.buildValueAxis(v.describePrediction()), Y: v.buildValueAxis("actual frequency"),
	}
	highest := 0.0
	for i, curves := range v.Curves {
		series := report.Series{Name: v.nameCurve(i), Style: report.Line}
		for _, bin := range curves.Bins {
			series.Add(bin.Expected, bin.Actual)
			highest = max(highest, bin.Expected)
		}
		chart.Series = append(chart.Series, series)
	}
	chart.Series = append(chart.Series, buildReference("perfect calibration", 0, highest, highest))
	return chart
}

func (v *modelView) buildActualExpectedChart() report.Chart {
	actual, expected := report.Series{Name: "actual", Style: report.Line}, report.Series{Name: "expected", Style: report.Line}
	for i, bin := range v.Curves[0].Bins {
		actual.Add(float64(i+1), bin.Actual)
		expected.Add(float64(i+1), bin.Expected)
	}
	statistic := "mean"
	if quantile := v.model.Description().Loss.Quantile; quantile > 0 {
		statistic = fmt.Sprintf("%v quantile", quantile)
	}
	return report.Chart{
		Title: "Actual against expected", Caption: "Each group's actual " + statistic + " beside its mean prediction. The lines should rise together.",
		X: report.Axis{Label: "group, from the lowest predictions to the highest", Integer: true}, Y: v.buildValueAxis(v.describeTarget()),
		Series: []report.Series{actual, expected},
	}
}

func (v *modelView) buildActualExpectedTable() report.Table {
	table := report.Table{
		Title: "Actual against expected, by group", Rows: [][]string{{"group", "rows", "actual", "expected", "ratio"}},
		Caption: "Groups with about equal shares of the " + v.describeWeight() + ", from the lowest " + v.describePrediction() + " to the highest. A ratio of 1 is exact.",
	}
	for i, bin := range v.Curves[0].Bins {
		ratio := "-"
		if bin.Expected > 0 && bin.Actual >= 0 {
			ratio = strconv.FormatFloat(bin.Actual/bin.Expected, 'f', 2, 64)
		}
		table.Rows = append(table.Rows, []string{strconv.Itoa(i + 1), formatCount(bin.Rows), v.formatValue(bin.Actual), v.formatValue(bin.Expected), ratio})
	}
	return table
}

func (v *modelView) buildThresholdTable() report.Table {
	curves := &v.Curves[0]
	table := report.Table{
		Title: "Choosing a threshold", Rows: [][]string{{"threshold", "flagged", "precision", "recall", "lift"}},
		Caption: "The result of flagging each row whose probability of " + quote(curves.Class) + " is at least the threshold.",
	}
	for _, fraction := range []float64{0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.75} {
		c := curves.FindCutoff(fraction)
		table.Rows = append(table.Rows, []string{
			formatEstimate(c.Threshold), formatPercent(c.Selected), formatPercent(c.Precision), formatPercent(c.Recall), strconv.FormatFloat(c.Lift(), 'f', 2, 64),
		})
	}
	table.Rows = slices.CompactFunc(table.Rows, slices.Equal)
	return table
}

func (v *modelView) buildConfusionTable() report.Table {
	names := slices.Clone(v.Confusion.Classes)
	if v.Confusion.Pooled {
		names = append(names, "(others)")
	}
	table := report.Table{
		Title: "Confusion matrix", Caption: "Rows are the actual class, and columns the predicted one. Shading is the share of the actual class.",
		Rows: [][]string{slices.Concat([]string{"actual \\ predicted"}, names)}, Shades: [][]float64{nil},
	}
	if v.model.Description().Schema.Weights != nil {
		table.Caption += " Cells are sums of weights."
	}
	if len(names) == 2 {
		table.Caption += fmt.Sprintf(" A row is predicted %s if that has a probability over %v.", quote(names[1]), v.Confusion.Threshold)
	}
	for actual, weights := range v.Confusion.Weights {
		row, shades := []string{names[actual]}, []float64{0}
		for _, weight := range weights {
			row, shades = append(row, formatQuantity(weight)), append(shades, weight/max(v.Confusion.Total(actual), math.SmallestNonzeroFloat64))
		}
		table.Rows, table.Shades = append(table.Rows, row), append(table.Shades, shades)
	}
	return table
}
