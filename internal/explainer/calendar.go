package explainer

import (
	"math"
	"slices"
	"time"

	"github.com/descent/descent/explain"
	"github.com/descent/descent/internal/schema"
)

const (
	daysPerWeek, hoursPerDay, minutesPerHour, secondsPerDay = 7, 24, 60, 86400
	// dayTolerance exceeds the rounding error of a date in float32, which could move midnight to the day before.
	dayTolerance = 0.01
)

// findParts returns the features of some parts of a date, or nil if the column lacks one.
func (c *column) findParts(parts ...schema.Part) *featureSet {
	var features featureSet
	for _, part := range parts {
		i := slices.Index(c.input.Parts, part)
		if i < 0 {
			return nil
		}
		features.dense = append(features.dense, c.dense[i])
	}
	return &features
}

// measureCalendar varies a date's trend and each of its cycles separately, since a grid of whole dates would alias the cycles.
func (e *evaluator) measureCalendar(c *column) (dependence []explain.Dependence) {
	listFeature := func(features *featureSet, convert func(float64) float64) []gridPoint {
		return e.listValues(c, func(row int) float64 { return convert(e.Rows.Row(row)[features.dense[0]]) })
	}
	// listPhase gives each row the nearest of a cycle's steps, divided by unit.
	listPhase := func(features *featureSet, steps, unit float64) []gridPoint {
		return e.listValues(c, func(row int) float64 {
			turns := math.Atan2(e.Rows.Row(row)[features.dense[0]], e.Rows.Row(row)[features.dense[1]]) / (2 * math.Pi)
			return math.Mod(math.Round(steps*(1+turns)), steps) / unit
		})
	}
	add := func(axis explain.Axis, grid []gridPoint, features *featureSet) {
		dependence = append(dependence, e.evaluateGrid(axis, grid, features)...)
	}
	identity := func(v float64) float64 { return v }
	if hours := c.findParts(schema.Hours); hours != nil {
		add(explain.Hour, chooseNumberGrid(listFeature(hours, identity)), &c.featureSet)
		return dependence
	}
	if days := c.findParts(schema.Days); days != nil {
		add(explain.Date, chooseNumberGrid(listFeature(days, identity)), days)
		if year := c.findParts(schema.YearSin, schema.YearCos); year != nil {
			add(explain.Month, e.groupRows(listFeature(days, convertToMonths), func(month int) string { return time.Month(month).String() }), year)
		}
	}
	if week := c.findParts(schema.WeekSin, schema.WeekCos); week != nil {
		add(explain.Weekday, e.groupRows(listPhase(week, daysPerWeek, 1), func(day int) string { return time.Weekday((day + 1) % daysPerWeek).String() }), week)
	}
	if day := c.findParts(schema.DaySin, schema.DayCos); day != nil {
		add(explain.Hour, chooseNumberGrid(listPhase(day, hoursPerDay*minutesPerHour, minutesPerHour)), day)
	}
	return dependence
}

// convertToMonths returns a date's month, from 1, plus a fraction that orders its days.
func convertToMonths(days float64) float64 {
	const dayLimit = 32
	_, month, day := time.Unix(int64((days+dayTolerance)*secondsPerDay), 0).UTC().Date()
	return float64(month) + float64(day)/dayLimit
}
