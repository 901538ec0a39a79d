package explainer

import "github.com/descent/descent/internal/fitted"

// Limits on the work. A cost is an estimate in nanoseconds of one core.
const (
	curveCost, importanceCost, dependenceCost = 3e8, 1.5e9, 5e8

	minCurveRows, maxCurveRows           = 2000, 50_000
	minColumnRows, maxColumnRows         = 256, 20_000
	minDependenceRows, maxDependenceRows = 64, 2000
	minColumns, maxColumns               = 10, 200
	minRepeats, maxRepeats               = 3, 20
	maxDependenceColumns                 = 8

	maxSampleCells = 1 << 19
	// targetPermutedRows is the product of rows and repeats past which more repeats gain little.
	targetPermutedRows = 60_000
)

// PeakBytes is about the memory of the largest samples, with their copies.
const PeakBytes = 12 << 20

// A Plan sizes the measurements of a model so that they take about two seconds of one core at most,
// unless the model is so large that the minimum sizes take longer.
type Plan struct {
	CurveRows, ColumnRows, DependenceRows int
	MaxColumns, Repeats                   int
}

// NewPlan plans for data with the given number of rows, and mean number of stored values in a row.
func NewPlan(m *fitted.Model, rowCount, cellsPerRow int) Plan {
	s, rowCost := m.Description().Schema, estimateRowCost(m, cellsPerRow)
	columnCount := max(1, len(s.Inputs), len(s.Indices))
	affordableRows := func(cost float64, passes int) int { return int(cost / (rowCost * float64(passes))) }
	var p Plan
	p.CurveRows = clamp(affordableRows(curveCost, 1), minCurveRows, maxCurveRows)
	p.ColumnRows = min(affordableRows(importanceCost, minRepeats*min(columnCount, maxColumns)), maxSampleCells/max(1, cellsPerRow, m.Description().OutputCount()))
	p.ColumnRows = max(1, min(rowCount, clamp(p.ColumnRows, minColumnRows, maxColumnRows)))
	passes := affordableRows(importanceCost, p.ColumnRows)
	p.MaxColumns = clamp(passes/minRepeats, minColumns, maxColumns)
	p.Repeats = clamp(min(passes/min(columnCount, p.MaxColumns), targetPermutedRows/p.ColumnRows), minRepeats, maxRepeats)
	p.DependenceRows = clamp(affordableRows(dependenceCost, maxPoints*min(columnCount, maxDependenceColumns)), minDependenceRows, maxDependenceRows)
	return p
}

func clamp(v, low, high int) int { return min(max(v, low), high) }

// estimateRowCost estimates the nanoseconds to copy, evaluate and score one row.
func estimateRowCost(m *fitted.Model, cellsPerRow int) float64 {
	const (
		overhead, perCell, perOutput, perMultiplication = 30, 4, 10, 0.1
		maxHiddenParameters                             = 1 << 19 // that a row is assumed to use, when most belong to other rows' levels
	)
	d, parameters := m.Description(), float64(m.Body().ParameterCount())
	density := float64(cellsPerRow) / float64(max(1, cellsPerRow, d.Schema.DenseCount()+d.Schema.SparseCount()))
	multiplications := density * parameters
	if _, isLinear := m.Body().(*fitted.Linear); !isLinear {
		multiplications = max(multiplications, min(parameters, maxHiddenParameters))
	}
	return float64(overhead+perCell*cellsPerRow+perOutput*d.OutputCount()) + perMultiplication*multiplications
}
