package export

import (
	"math"
	"slices"

	"github.com/descent/descent/internal/schema"
)

// features are what [schema.Encoder] makes of a row, as values of a pipeline.
type features struct {
	dense  []value
	sparse []entry
	offset value
}

// An entry is a sparse feature of each row: features[index], with the given value.
type entry struct {
	index    value
	features []int
	value    value
}

// noFeature stands in an entry for a row that has none.
const noFeature = -1

func listRange(first, count int) []int {
	numbers := make([]int, count)
	for i := range numbers {
		numbers[i] = first + i
	}
	return numbers
}

// shiftFeatures adds first to each index of a feature.
func shiftFeatures(features []int, first int) []int {
	shifted := slices.Clone(features)
	for i, feature := range features {
		if feature != noFeature {
			shifted[i] += first
		}
	}
	return shifted
}

func (p *pipeline) traceFeatures() (*features, error) {
	s := p.description.Schema
	inputs, err := p.traceInputs()
	if err != nil {
		return nil, err
	}
	f := &features{offset: p.Const(0)}
	for _, input := range inputs {
		f.dense, f.sparse = append(f.dense, input.dense...), append(f.sparse, input.sparse...)
	}
	if s.Design != nil {
		f, err = p.traceDesign(inputs)
	}
	if err != nil {
		return nil, err
	}
	if s.Offset != nil {
		f.offset = f.offset.Add(p.traceRequired(p.columns[len(s.Inputs)]))
	}
	if s.Exposure != nil {
		f.offset = f.offset.Add(p.requireFinite(p.traceRequired(p.columns[len(p.columns)-1]).Log()))
	}
	return f, nil
}

// traceInputs returns the features of each input, before any design.
func (p *pipeline) traceInputs() ([]features, error) {
	s := p.description.Schema
	inputs, sparseCount := make([]features, len(s.Inputs)), 0
	for i, c := range p.columns[:len(inputs)] {
		switch c.Kind {
		case schema.Number, schema.Time, schema.Clock:
			inputs[i].dense = p.traceDense(c)
		case schema.Text:
			count := len(c.Levels) + 1
			c.levels = newLevelTable(s, c.Levels, &p.missing)
			index := p.addPrimitive(p.Indices("", count), primitive{kind: readLevel, column: c})
			inputs[i].sparse = []entry{{index, listRange(sparseCount, count), p.Const(1)}}
			sparseCount += count
		default:
			return nil, unsupportedf("the free text of the column %q, since neither format can split it into the same words", c.Name)
		}
	}
	return inputs, nil
}

// requireFinite turns an infinite x, which is an error in a prediction, into NaN.
func (p *pipeline) requireFinite(x value) value {
	return p.apply(ifLess, nil, x.Abs(), p.Const(math.Inf(1)), x, p.Const(math.NaN()))
}

// traceRequired returns a number that is never filled in.
func (p *pipeline) traceRequired(c *column) value {
	cell := p.apply(readCell, c)
	if len(p.missing.numbers) == 0 {
		return cell
	}
	return p.apply(ifMissing, c, p.Const(math.NaN()), cell)
}

// traceDense returns the features of a number, date or time.
func (p *pipeline) traceDense(c *column) []value {
	var dense []value
	if c.Kind == schema.Number && p.description.Schema.RawInputs {
		dense = []value{p.traceRequired(c)}
	} else {
		for i, feature := range p.traceParts(p.apply(readCell, c), c.Parts) {
			dense = append(dense, p.apply(ifMissing, c, p.Const(c.Fill[i]), feature))
		}
	}
	if c.Indicator {
		dense = append(dense, p.apply(ifMissing, c, p.Const(1), p.Const(0)))
	}
	return dense
}

// traceParts is [schema.AppendParts]. Without parts it returns the cell.
func (p *pipeline) traceParts(cell value, parts []schema.Part) []value {
	const secondsPerHour, secondsPerDay, daysPerWeek, daysPerYear, epochWeekday = 3600, 86400, 7, 365.2425, 3
	if len(parts) == 0 {
		return []value{cell}
	}
	elapsedDays := cell.Div(p.Const(secondsPerDay))
	days := p.apply(floor, nil, elapsedDays)
	weeks := days.Shift(epochWeekday).Div(p.Const(daysPerWeek))
	year := days.Scale(2 * math.Pi / daysPerYear)
	week := weeks.Sub(p.apply(floor, nil, weeks)).Scale(2 * math.Pi)
	day := cell.Sub(days.Scale(secondsPerDay)).Scale(2 * math.Pi / secondsPerDay)
	byPart := map[schema.Part]value{
		schema.Days: elapsedDays, schema.Hours: cell.Div(p.Const(secondsPerHour)),
		schema.YearSin: year.Sin(), schema.YearCos: year.Cos(),
		schema.WeekSin: week.Sin(), schema.WeekCos: week.Cos(),
		schema.DaySin: day.Sin(), schema.DayCos: day.Cos(),
	}
	values := make([]value, len(parts))
	for i, part := range parts {
		values[i] = byPart[part]
	}
	return values
}
