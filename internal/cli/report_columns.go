package cli

import (
	"fmt"
	"math"
	"slices"

	"github.com/descent/descent/explain"
	"github.com/descent/descent/internal/num"
	"github.com/descent/descent/internal/report"
)

// buildColumnSection shows which columns the model depends on, and how.
func (v *modelView) buildColumnSection() report.Section {
	section := report.Section{
		Title: "Columns",
		Caption: fmt.Sprintf("What the model relies on, measured on %s. These are associations that it learned, not proof of cause.",
			describeSample(v.ColumnSample)),
		Cards: []report.Card{v.buildImportanceTable()},
	}
	// Charts precede tables, so that neighbouring cards have similar heights.
	var tables []report.Card
	valueAxis, span := v.buildDependenceAxis()
	for _, column := range v.Columns {
		for _, d := range column.Dependence {
			title, caption := v.describeDependence(column.Name, &d)
			if d.Points[0].Label != "" {
				tables = append(tables, v.buildLevelTable(title, caption, &d, span))
				continue
			}
			chart := report.Chart{Title: title, Caption: caption, X: report.Axis{Label: column.Name}, Y: valueAxis, Series: v.buildDependenceSeries(&d)}
			if d.Axis == explain.Date {
				chart.X.Unit = report.Date
			}
			section.Cards = append(section.Cards, chart)
		}
	}
	section.Cards = append(section.Cards, tables...)
	return section
}

// buildDependenceAxis returns the axis that all charts share, and its span for the bars, so that a small effect looks small.
func (v *modelView) buildDependenceAxis() (axis report.Axis, span float64) {
	const marginFraction = 0.06
	axis, low, high := v.buildValueAxis(v.describePrediction()), math.Inf(1), math.Inf(-1)
	for _, column := range v.Columns {
		for _, d := range column.Dependence {
			for _, point := range d.Points {
				if d.Axis != explain.Word && num.Finite(slices.Max(point.Predicted)) {
					low, high = min(low, slices.Min(point.Predicted)), max(high, slices.Max(point.Predicted))
				}
			}
		}
	}
	if margin := marginFraction * (high - low); margin > 0 && num.Finite(margin) {
		axis.Range, span = []float64{low - margin, high + margin}, high-low
	}
	return axis, span
}

func (v *modelView) buildImportanceTable() report.Table {
	const maxChartHeightRows = 10
	const maxRelativeIncrease = 1e4 // past which the fit is nearly exact, and a percentage of its loss means nothing
	format, heading := func(increase float64) string { return formatPercent(increase / v.Loss) }, "rise in loss"
	if !(v.Columns[0].Importance < maxRelativeIncrease*v.Loss) {
		format = formatEstimate
	}
	table := report.Table{
		Title: "Permutation importance", Rows: [][]string{{"column", heading, "± s.d."}}, FullWidth: len(v.Columns) > maxChartHeightRows,
		Caption: fmt.Sprintf("How much worse the model gets when one column is shuffled, over %d shuffles. Correlated columns can hide each other's importance.", v.Repeats),
	}
	if v.SkippedColumns > 0 {
		table.Caption += fmt.Sprintf(" Not measured: %s that correlate least with the prediction.", num.FormatCount(v.SkippedColumns, "column"))
	}
	for _, column := range v.Columns {
		table.Rows, table.Bars = append(table.Rows, []string{column.Name, format(column.Importance), format(column.StdDev)}), append(table.Bars, column.Importance)
	}
	return table
}

func (v *modelView) describeDependence(name string, d *explain.Dependence) (title, caption string) {
	title, caption = name, "Partial dependence: the mean prediction if every row had this value."
	switch d.Axis {
	case explain.Date:
		title += ": trend"
	case explain.Hour:
		title += ": hour of the day"
	case explain.Month, explain.Weekday:
		title += ": " + string(d.Axis)
	case explain.Word:
		caption = "The mean prediction if every row's text were only this, for the words that correlate most with it."
	case explain.Number, explain.Level:
	}
	if len(d.Missing) == 1 {
		caption += " If it is missing: " + v.formatValue(d.Missing[0]) + "."
	}
	if d.SkippedLevels > 0 {
		caption += " Not shown: " + num.FormatCount(d.SkippedLevels, "rarer level") + "."
	}
	return title, caption
}

func (v *modelView) buildDependenceSeries(d *explain.Dependence) (all []report.Series) {
	for i := range v.Curves {
		series := report.Series{Name: v.nameCurve(i), Style: report.Line}
		for _, point := range d.Points {
			series.Add(point.Value, point.Predicted[i])
		}
		all = append(all, series)
	}
	return all
}

// buildLevelTable has a column for each curve. With one curve, bars show each level's difference from the mean.
func (v *modelView) buildLevelTable(title, caption string, d *explain.Dependence, barSpan float64) report.Table {
	table := report.Table{Title: title, Caption: caption, MinBarSpan: barSpan, Rows: [][]string{{string(d.Axis), "rows"}}}
	for _, curves := range v.Curves {
		table.Rows[0] = append(table.Rows[0], curves.Class)
	}
	var sum, totalFraction float64
	for _, point := range d.Points {
		row := []string{point.Label, formatPercent(point.Fraction)}
		for _, predicted := range point.Predicted {
			row = append(row, v.formatValue(predicted))
		}
		table.Rows = append(table.Rows, row)
		sum, totalFraction = sum+point.Fraction*point.Predicted[0], totalFraction+point.Fraction
	}
	if len(v.Curves) > 1 {
		return table
	}
	table.Rows[0] = slices.Replace(table.Rows[0], 1, 3, v.describePrediction(), "rows")
	for i, point := range d.Points {
		slices.Reverse(table.Rows[1+i][1:]) // the prediction goes beside its bar
		table.Bars = append(table.Bars, point.Predicted[0]-sum/totalFraction)
	}
	table.Caption += " Bars start at their average."
	return table
}
