package schema

import (
	"math"
	"slices"
	"time"
)

// A Part is one feature of a date or time: elapsed time, or the phase of a cycle.
type Part string

// The parts of a date or time. Weeks start on Monday.
const (
	Days    Part = "days"  // since 1970
	Hours   Part = "hours" // since midnight
	YearSin Part = "year_sin"
	YearCos Part = "year_cos"
	WeekSin Part = "week_sin"
	WeekCos Part = "week_cos"
	DaySin  Part = "day_sin"
	DayCos  Part = "day_cos"
)

const (
	secondsPerHour = 3600
	secondsPerDay  = 86400
	daysPerYear    = 365.2425
	epochWeekday   = 3 // 1970 began on a Thursday
)

var (
	timeParts  = []Part{Days, YearSin, YearCos, WeekSin, WeekCos, DaySin, DayCos}
	clockParts = []Part{Hours, DaySin, DayCos}
)

// PartsOf lists the parts that an input of the given kind can have. Only the first is not periodic.
func PartsOf(kind Kind) []Part {
	switch kind {
	case Time:
		return timeParts
	case Clock:
		return clockParts
	default:
		return nil
	}
}

// weekCycle holds the sine and cosine of each day of the week.
var weekCycle = func() (cycle [7][2]float64) {
	for day := range cycle {
		cycle[day][0], cycle[day][1] = math.Sincos(2 * math.Pi * (float64(day) / 7))
	}
	return cycle
}()

// AppendParts appends the given parts of a Time or Clock cell. NaN gives NaN.
func AppendParts(dst []float64, parts []Part, seconds float64) []float64 {
	days := math.Floor(seconds / secondsPerDay)
	week := [2]float64{math.NaN(), math.NaN()}
	if weekday := days + epochWeekday; math.Abs(weekday) < 1<<50 {
		week = weekCycle[int(weekday-7*math.Floor(weekday/7))]
	}
	yearSin, yearCos := math.Sincos(2 * math.Pi * (days / daysPerYear))
	daySin, dayCos := math.Sincos(2 * math.Pi * ((seconds - days*secondsPerDay) / secondsPerDay))
	values := [...]float64{seconds / secondsPerDay, yearSin, yearCos, week[0], week[1], daySin, dayCos}
	if slices.Equal(parts, timeParts) {
		return append(dst, values[:]...)
	}
	for _, part := range parts {
		if part == Hours {
			dst = append(dst, seconds/secondsPerHour)
		} else {
			dst = append(dst, values[slices.Index(timeParts, part)])
		}
	}
	return dst
}

// IsIdentifiable reports whether data whose first part has the given range
// covers enough of this part's cycle to tell it from a trend.
func (p Part) IsIdentifiable(kind Kind, covered Range) bool {
	unit := float64(secondsPerDay)
	if kind == Clock {
		unit = secondsPerHour
	}
	seconds := math.Round((covered.Max - covered.Min) * unit)
	switch p {
	case YearSin, YearCos:
		return seconds >= 360*secondsPerDay
	case WeekSin, WeekCos:
		return seconds >= 13*secondsPerDay
	case DaySin, DayCos:
		return seconds >= 6*secondsPerHour
	default:
		return true
	}
}

// LocalSeconds returns the cell of a Time input: seconds since 1970 on the clock of t's location.
func LocalSeconds(t time.Time) float64 {
	_, zoneOffset := t.Zone()
	return float64(t.Unix()+int64(zoneOffset)) + float64(t.Nanosecond())/1e9
}
