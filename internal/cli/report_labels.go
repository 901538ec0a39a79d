package cli

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/descent/descent/explain"
	"github.com/descent/descent/internal/fitted"
	"github.com/descent/descent/internal/num"
	"github.com/descent/descent/internal/report"
)

func quote(text string) string { return "“" + text + "”" }

// formatCount separates the thousands of a count.
func formatCount(count int) string {
	const groupDigits = 3
	digits := strconv.Itoa(count)
	for i := len(digits) - groupDigits; i > 0 && digits[i-1] != '-'; i -= groupDigits {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

// formatScore keeps four digits, since more are sampling noise.
func formatScore(value float64) string {
	const digits, maxPlainInteger = 4, 1e9
	if magnitude := math.Abs(value); magnitude >= 1000 && magnitude < maxPlainInteger {
		return strconv.FormatFloat(value, 'f', 0, 64)
	}
	if math.IsNaN(value) {
		return formatNumber(value)
	}
	return strconv.FormatFloat(value, 'g', digits, 64)
}

// formatQuantity is formatScore with separated thousands.
func formatQuantity(v float64) string {
	text := formatScore(v)
	if whole, err := strconv.Atoi(text); err == nil {
		return formatCount(whole)
	}
	return text
}

// formatPercent shows a fraction to one decimal place, or to two digits if it is under 1%.
func formatPercent(fraction float64) string {
	const minShown = 5e-6
	switch size := math.Abs(fraction); {
	case !num.Finite(fraction):
		return "-"
	case size < minShown:
		return "0%"
	case size < 0.01:
		return strconv.FormatFloat(100*fraction, 'g', 2, 64) + "%"
	case size >= 10:
		return formatQuantity(100*fraction) + "%"
	}
	return strings.TrimSuffix(strconv.FormatFloat(100*fraction, 'f', 1, 64), ".0") + "%"
}

func describeSample(s explain.Sample) string {
	if s.Rows < s.Total {
		return fmt.Sprintf("%s of the %s %s rows", formatCount(s.Rows), formatCount(s.Total), s.Source)
	}
	return fmt.Sprintf("the %s %s rows", formatCount(s.Rows), s.Source)
}

func nameTarget(m *fitted.Model) string {
	return cmp.Or(m.TargetExpression(), m.Description().Schema.Target.Name)
}

// describeWeight names what the bins and the lift curve divide.
func (v *modelView) describeWeight() string {
	switch {
	case v.PerExposure:
		return "exposure"
	case v.model.Description().Schema.Weights != nil:
		return "weight"
	}
	return "rows"
}

func (v *modelView) describeTarget() string {
	if v.PerExposure {
		return nameTarget(v.model) + " per exposure"
	}
	return nameTarget(v.model)
}

func (v *modelView) describePrediction() string {
	switch {
	case v.Confusion == nil:
		return "predicted " + v.describeTarget()
	case len(v.Curves) == 1:
		return "probability of " + quote(v.Curves[0].Class)
	}
	return "probability"
}

// nameCurve names the series of one of the curves.
func (v *modelView) nameCurve(index int) string {
	if len(v.Curves) == 1 {
		return "model"
	}
	return v.Curves[index].Class
}

// formatValue shows an actual or predicted value.
func (v *modelView) formatValue(value float64) string {
	if v.Confusion != nil {
		return formatPercent(value)
	}
	return formatQuantity(value)
}

func (v *modelView) buildValueAxis(label string) report.Axis {
	if v.Confusion != nil {
		return report.Axis{Label: label, Unit: report.Percent}
	}
	return report.Axis{Label: label}
}
