package explainer

import (
	"cmp"
	"math"
	"slices"

	"github.com/descent/descent/explain"
	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/schema"
)

const (
	maxPoints = 32
	maxLevels = 15
	// tailFraction of the rows at each end of a column of many values are outside its grid.
	tailFraction = 0.01
)

// A gridPoint is a value of a column, and a row of the sample that has it. Copying that
// row's features needs no encoder, and gives no term a value outside its domain.
type gridPoint struct {
	explain.Point
	donor int
}

// measureDependence returns the partial dependence of a column on each of its axes.
func (e *evaluator) measureDependence(c *column) []explain.Dependence {
	switch {
	case c.input == nil:
		grid := chooseNumberGrid(e.listValues(c, func(row int) float64 { return getSparseValue(e.Rows, row, c.firstSparse) }))
		return e.evaluateGrid(explain.Number, grid, &c.featureSet)
	case c.input.Kind == schema.Text:
		grid := e.listLevels(c)
		frequent := slices.SortedFunc(slices.Values(grid[:min(len(grid), maxLevels)]), compareValues)
		dependence := e.evaluateGrid(explain.Level, frequent, &c.featureSet)
		if dependence != nil {
			dependence[0].SkippedLevels = max(0, len(grid)-maxLevels)
		}
		return dependence
	case c.input.Kind == schema.Number:
		grid := chooseNumberGrid(e.listValues(c, func(row int) float64 { return e.Rows.Row(row)[c.dense[0]] }))
		return e.addMissing(c, e.evaluateGrid(explain.Number, grid, &c.featureSet))
	case c.input.Kind == schema.Document:
		return e.measureWords(c)
	}
	return e.addMissing(c, e.measureCalendar(c))
}

// measureWords replaces free text by each of the words that correlate most with the outputs.
func (e *evaluator) measureWords(c *column) []explain.Dependence {
	words := listSparseFeatures(e.Rows, &c.featureSet, func(feature int32) string { return c.input.Levels[feature-c.firstSparse] })
	encoder, inputCount := e.Model.Encoder(), len(e.Model.Description().Schema.Inputs)
	cells, wordEvaluator := slices.Repeat([]float64{math.NaN()}, inputCount), e.newEvaluator()
	wordEvaluator.donorRows = &block.Block[float64]{Columns: e.Rows.Columns}
	var grid []gridPoint
	for i, word := range screenColumns(words, maxLevels, e.Rows, e.computeSampleOutputs()) {
		_ = encoder.Append(wordEvaluator.donorRows, cells, slices.Repeat([]string{word.name}, inputCount)...) // only model terms fail
		point := explain.Point{Label: word.name}
		for _, feature := range e.Rows.Indices {
			if word.hasSparse(feature) {
				point.Fraction += 1 / float64(e.Rows.Rows)
			}
		}
		grid = append(grid, gridPoint{point, i})
	}
	dependence := wordEvaluator.evaluateGrid(explain.Word, grid, &c.featureSet)
	for _, d := range dependence {
		slices.SortStableFunc(d.Points, func(a, b explain.Point) int { return cmp.Compare(b.Predicted[0], a.Predicted[0]) })
	}
	return dependence
}

// evaluateGrid returns one dependence, or none if the grid has under two points.
func (e *evaluator) evaluateGrid(axis explain.Axis, grid []gridPoint, features *featureSet) []explain.Dependence {
	if len(grid) < 2 {
		return nil
	}
	dependence := explain.Dependence{Axis: axis}
	for _, point := range grid {
		point.Predicted = e.predictMeans(point.donor, features)
		dependence.Points = append(dependence.Points, point.Point)
	}
	return []explain.Dependence{dependence}
}

// predictMeans returns each curve's weighted mean prediction when all rows have the donor's features.
func (e *evaluator) predictMeans(donor int, features *featureSet) []float64 {
	means, totalWeight := make([]float64, e.Response.curveCount()), 0.0
	donors := slices.Repeat([]int{donor}, tileRows)
	for rows := range slices.Chunk(selectEvenly(e.Rows.Rows, e.Plan.DependenceRows), tileRows) {
		z := e.computeOutputs(rows, donors, features)
		curves := e.Response.predict(&e.buffer, z, &e.tile)
		for i, row := range rows {
			weight := e.Rows.Weight(row) * e.Response.getExposure(e.Rows, row)
			totalWeight += weight
			for k, curve := range curves {
				means[k] += weight * curve[i]
			}
		}
	}
	for k := range means {
		means[k] /= totalWeight
	}
	return means
}

func (e *evaluator) isMissing(c *column, row int) bool {
	return c.input != nil && c.input.Indicator && e.Rows.Row(row)[c.dense[len(c.dense)-1]] > 0.5
}

// addMissing gives a column's first dependence the prediction for a missing cell, if the sample has one.
func (e *evaluator) addMissing(c *column, dependence []explain.Dependence) []explain.Dependence {
	for row := range e.Rows.Rows {
		if len(dependence) > 0 && e.isMissing(c, row) {
			dependence[0].Missing = e.predictMeans(row, &c.featureSet)
			break
		}
	}
	return dependence
}

// listValues returns a point for each row in which the column is not missing, in ascending order of value.
func (e *evaluator) listValues(c *column, getValue func(row int) float64) (points []gridPoint) {
	for row := range e.Rows.Rows {
		if !e.isMissing(c, row) {
			points = append(points, gridPoint{explain.Point{Value: getValue(row)}, row})
		}
	}
	slices.SortStableFunc(points, compareValues)
	return points
}

func compareValues(a, b gridPoint) int { return cmp.Compare(a.Value, b.Value) }

func removeRepeats(sorted []gridPoint) []gridPoint {
	return slices.CompactFunc(slices.Clone(sorted), func(a, b gridPoint) bool { return a.Value == b.Value })
}

// chooseNumberGrid returns all of few distinct values. Of many, half are at even ranks and half at even distances.
func chooseNumberGrid(sorted []gridPoint) []gridPoint {
	const intervals = maxPoints/2 - 1
	distinct := removeRepeats(sorted)
	if len(distinct) <= maxPoints {
		return distinct
	}
	tailCount := int(tailFraction * float64(len(sorted)))
	inner := sorted[tailCount : len(sorted)-tailCount]
	if inner[0].Value == inner[len(inner)-1].Value { // the other values are all in the tails
		inner = distinct
	}
	low, high := inner[0].Value, inner[len(inner)-1].Value
	var grid []gridPoint
	for i := range intervals + 1 {
		index, _ := slices.BinarySearchFunc(inner, gridPoint{Point: explain.Point{Value: low + (high-low)*float64(i)/intervals}}, compareValues)
		grid = append(grid, inner[min(index, len(inner)-1)], inner[i*(len(inner)-1)/intervals])
	}
	slices.SortStableFunc(grid, compareValues)
	return removeRepeats(grid)
}

func getSparseValue(rows *block.Block[float64], row int, feature int32) float64 {
	indices, values := rows.SparseRow(row)
	if k := slices.Index(indices, feature); k >= 0 {
		return block.ValueAt(values, k)
	}
	return 0
}

// listLevels returns the levels of the sample, the most frequent first.
func (e *evaluator) listLevels(c *column) []gridPoint {
	grid := e.groupRows(e.listValues(c, func(row int) float64 {
		indices, _ := e.Rows.SparseRow(row)
		if k := slices.IndexFunc(indices, c.hasSparse); k >= 0 {
			return float64(indices[k] - c.firstSparse)
		}
		return float64(len(c.input.Levels))
	}), func(level int) string {
		if level == len(c.input.Levels) {
			return "(unseen)"
		}
		return c.input.LevelName(level)
	})
	slices.SortStableFunc(grid, func(a, b gridPoint) int { return cmp.Compare(b.Fraction, a.Fraction) })
	return grid
}

// groupRows merges sorted points whose values have the same integer part. The median point of a group is its donor.
func (e *evaluator) groupRows(sorted []gridPoint, getLabel func(group int) string) (grid []gridPoint) {
	for len(sorted) > 0 {
		group := int(sorted[0].Value)
		count, _ := slices.BinarySearchFunc(sorted, gridPoint{Point: explain.Point{Value: float64(group + 1)}}, compareValues)
		point := explain.Point{Value: float64(group), Label: getLabel(group), Fraction: float64(count) / float64(e.Rows.Rows)}
		grid, sorted = append(grid, gridPoint{point, sorted[count/2].donor}), sorted[count:]
	}
	return grid
}
