package train

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/descent/descent/dataset"
	"github.com/descent/descent/explain"
	"github.com/descent/descent/internal/advice"
	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/explainer"
	"github.com/descent/descent/internal/fitted"
	"github.com/descent/descent/internal/num"
	"github.com/descent/descent/internal/pool"
	"github.com/descent/descent/internal/store"
)

// ErrNoModel reports a result that has no model, since its fit diverged or is unbounded.
var ErrNoModel = errors.New("train: the fit has no model")

// ExplainOptions configure [Result.Explain]. The zero value suits any model.
type ExplainOptions struct {
	// Class is the label of the one class that the curves describe. [explain.Explanation.Curves] has the default.
	Class string
	Seed  uint64 // of the samples and permutations
}

// Explain measures the model's curves, and the permutation importance and partial dependence of its
// columns. It uses held-out rows if there are any and, for the curves, out-of-fold ones. It samples the
// rows, so its time and memory do not grow with their number. The data must not have changed since the fit.
//
// If ctx ends first, it returns the curves without any columns, together with the context's cause.
func (r *Result) Explain(ctx context.Context, opts ExplainOptions) (*explain.Explanation, error) {
	if r.Model == nil {
		return nil, ErrNoModel
	}
	labels := fitted.FromHandle(r.Model).Description().Schema.Classes
	class := slices.Index(labels, opts.Class)
	if class < 0 && opts.Class != "" {
		return nil, advice.Invalid("Class", "the class %q is not among the target's %s", opts.Class, num.FormatCount(len(labels), "label"))
	}
	return r.rows.(explainable).explain(ctx, r, class, opts.Seed)
}

type explainable interface {
	explain(ctx context.Context, r *Result, class int, seed uint64) (*explain.Explanation, error)
}

func (t *task[T]) explain(ctx context.Context, r *Result, class int, seed uint64) (*explain.Explanation, error) {
	m, data, sample := fitted.FromHandle(r.Model), cmp.Or(t.heldOut, t.data), explain.Sample{Source: explain.Training}
	if t.heldOut != nil {
		sample.Source = explain.HeldOut
	}
	sample.Total = data.Rows()
	result := &explain.Explanation{CurveSample: sample, ColumnSample: sample}
	plan := explainer.NewPlan(m, data.Rows(), data.Cells()/max(1, data.Rows()))
	if err := store.ReserveMemory(explainer.PeakBytes, t.data, t.heldOut); err != nil {
		data.Communicator().FailIfError(err)
		return nil, err
	}
	rows, err := sampleSourceRows(m, data, plan.ColumnRows, seed)
	if err != nil {
		return nil, err
	}
	response := explainer.NewResponse(m.Description(), rows, class)
	collector, predict := explainer.NewCollector(response, t.threshold), newPredictor(m)
	if scores := r.CrossValidation(); scores != nil {
		result.CurveSample = explain.Sample{Source: explain.OutOfFold, Total: scores.Rows}
		for _, fold := range r.outOfFoldSample() {
			collector.Add(fold.Z, &block.Block[float64]{Rows: len(fold.Y), Y: fold.Y, Weights: fold.Weights, Offsets: fold.Offsets})
		}
	} else if err := visitSample(m, data, plan.CurveRows, seed, func(tile *block.Block[float64]) { collector.Add(predict(tile), tile) }); err != nil {
		return nil, err
	}
	if err := collector.Finish(result); err != nil {
		return nil, err
	}
	workers := pool.New(t.workers.Size())
	defer workers.Close()
	x := explainer.Explainer{Model: m, Response: response, Rows: rows, Plan: plan, Seed: seed}
	return result, x.MeasureColumns(ctx, workers, result)
}

// visitSample visits a sample in the user's units, with the targets that the model was fitted to. Every rank visits all of it.
func visitSample[T dataset.Float](m *fitted.Model, data *store.Data[T], rowCount int, seed uint64, visit func(*block.Block[float64])) error {
	return data.Sample(rowCount, seed).Reader(nil).Each(1, scoreTileRows, store.InUserUnits[T](data.Transform(), func(tile *block.Block[float64]) {
		tile.Y = m.TransformTargets(tile.Y)
		visit(tile)
	}))
}

func copySample[T dataset.Float](m *fitted.Model, data *store.Data[T], rowCount int, seed uint64) (*block.Block[float64], error) {
	rows := &block.Block[float64]{Columns: data.Dense(), Dense: make([]float64, 0, rowCount*data.Dense())}
	return rows, visitSample(m, data, rowCount, seed, func(tile *block.Block[float64]) { rows.Append(tile, 0, tile.Rows) })
}

// sampleSourceRows returns a sample as [explainer.Explainer] takes it.
func sampleSourceRows[T dataset.Float](m *fitted.Model, data *store.Data[T], rowCount int, seed uint64) (*block.Block[float64], error) {
	rows, err := copySample(m, data, rowCount, seed)
	if err != nil {
		return nil, err
	}
	if m.Description().Schema.Design == nil {
		return explainer.SelectWeighted(rows), nil
	}
	source := data.Source()
	if source == nil {
		return nil, errors.New("train: the data has model terms, and was read without keeping their source columns")
	}
	sourceRows, err := copySample(m, source, rowCount, seed) // the same rows, since it has as many
	if err != nil {
		return nil, err
	}
	sourceRows.Y, sourceRows.Offsets = rows.Y, rows.Offsets
	return explainer.SelectWeighted(sourceRows), nil
}
