package explainer

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/descent/descent/explain"
	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/fitted"
	"github.com/descent/descent/internal/pool"
)

const tileRows = 128

// An Explainer measures the source columns of a model on a sample.
type Explainer struct {
	Model    *fitted.Model
	Response *Response
	// Rows is the sample. Its features are those of the source schema, before any model terms;
	// its targets and offsets are those that the model was fitted to.
	Rows *block.Block[float64]
	Plan Plan
	Seed uint64
}

// SelectWeighted returns the rows that have weight. The values of the others must not become donors.
func SelectWeighted(rows *block.Block[float64]) *block.Block[float64] {
	indices := slices.DeleteFunc(selectEvenly(rows.Rows, rows.Rows), func(r int) bool { return rows.Weight(r) == 0 })
	if len(indices) == rows.Rows {
		return rows
	}
	var selected block.Block[float64]
	selected.Select(rows, indices)
	return &selected
}

// An evaluator applies the model to altered rows of the sample, on one goroutine.
type evaluator struct {
	*Explainer
	donorRows      *block.Block[float64] // the sample, unless donors are constructed
	evaluate       fitted.Evaluator
	tile, expanded block.Block[float64]
	z, buffer      []float64
}

func (x *Explainer) newEvaluator() *evaluator {
	return &evaluator{Explainer: x, donorRows: x.Rows, evaluate: x.Model.Body().NewEvaluator()}
}

// computeOutputs evaluates rows with features from their donors. The result is valid until the next call.
func (e *evaluator) computeOutputs(rows, donors []int, features *featureSet) []float64 {
	replaceFeatures(&e.tile, e.Rows, e.donorRows, rows, donors, features)
	e.z = block.Resize(e.z, len(rows)*e.Model.Description().OutputCount())
	if e.Model.Description().Schema.Design == nil {
		e.evaluate(e.z, &e.tile)
		return e.z
	}
	e.Model.Encoder().Reset(&e.expanded)
	if e.Model.Encoder().Expand(&e.expanded, &e.tile) != nil { // as log(a − b) can be
		for i := range e.z {
			e.z[i] = math.NaN()
		}
		return e.z
	}
	copy(e.expanded.Offsets, e.tile.Offsets) // which include those of the terms already
	e.evaluate(e.z, &e.expanded)
	return e.z
}

// computeSampleOutputs evaluates the unaltered sample.
func (x *Explainer) computeSampleOutputs() []float64 {
	allRows := selectEvenly(x.Rows.Rows, x.Rows.Rows)
	return x.newEvaluator().computeOutputs(allRows, allRows, &featureSet{})
}

// computeLoss returns the mean loss of the sample when row r has the features of row donors[r].
func (e *evaluator) computeLoss(allRows, donors []int, features *featureSet) float64 {
	var sum float64
	var targets block.Block[float64]
	for from := 0; from < len(allRows); from += tileRows {
		to := min(from+tileRows, len(allRows))
		targets.View(e.Rows, from, to)
		z := e.computeOutputs(allRows[from:to], donors[from:to], features)
		e.buffer = block.Resize(e.buffer, len(z))
		sum += e.Model.Description().Loss.Evaluate(e.buffer, z, targets.Y, targets.Weights)
	}
	return sum / e.Rows.TotalWeight()
}

// MeasureColumns sets the explanation's columns, and the fields that describe them. If ctx ends first, it sets none and returns the cause.
func (x *Explainer) MeasureColumns(ctx context.Context, workers *pool.Pool, result *explain.Explanation) error {
	if x.Rows.Rows == 0 {
		return nil
	}
	evaluators := make([]*evaluator, workers.Size())
	forEach := func(count int, task func(e *evaluator, index int)) {
		workers.Run(count, func(worker, index int) {
			if evaluators[worker] == nil {
				evaluators[worker] = x.newEvaluator()
			}
			if ctx.Err() == nil {
				task(evaluators[worker], index)
			}
		})
	}
	allRows := selectEvenly(x.Rows.Rows, x.Rows.Rows)
	evaluators[0] = x.newEvaluator()
	loss := evaluators[0].computeLoss(allRows, allRows, &featureSet{})
	columns := listColumns(x.Model.Description().Schema, x.Rows)
	columnCount := len(columns)
	if columnCount > x.Plan.MaxColumns {
		columns = screenColumns(columns, x.Plan.MaxColumns, x.Rows, x.computeSampleOutputs())
	}
	permutations, measured := x.drawPermutations(), make([]explain.Column, len(columns))
	forEach(len(columns), func(e *evaluator, i int) {
		var increases moments
		for _, donors := range permutations {
			increases.add(e.computeLoss(allRows, donors, &columns[i].featureSet)-loss, 0)
		}
		n := float64(len(permutations))
		measured[i] = explain.Column{Name: columns[i].name, Importance: increases.sum / n, StdDev: math.Sqrt(max(0, increases.centredSquares(n)) / (n - 1))}
	})
	order := selectEvenly(len(columns), len(columns))
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(measured[b].Importance, measured[a].Importance) })
	forEach(min(len(order), maxDependenceColumns), func(e *evaluator, rank int) {
		measured[order[rank]].Dependence = e.measureDependence(&columns[order[rank]])
	})
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	for _, i := range order {
		result.Columns = append(result.Columns, measured[i])
	}
	result.ColumnSample.Rows, result.Loss, result.Repeats, result.SkippedColumns = x.Rows.Rows, loss, len(permutations), columnCount-len(columns)
	return nil
}

// drawPermutations returns the permutations that all columns share, so that their differences have less variance.
func (x *Explainer) drawPermutations() [][]int {
	const permutationStream = 0x1e
	random, permutations := rand.New(rand.NewPCG(x.Seed, permutationStream)), make([][]int, x.Plan.Repeats)
	for i := range permutations {
		permutations[i] = random.Perm(x.Rows.Rows)
	}
	return permutations
}

// selectEvenly returns at most count evenly spaced indices of [0, total).
func selectEvenly(total, count int) []int {
	indices := make([]int, min(total, count))
	for i := range indices {
		indices[i] = i * total / len(indices)
	}
	return indices
}
