package train

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/descent/descent"
	"github.com/descent/descent/dataset"
	"github.com/descent/descent/internal/advice"
	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/fitted"
	"github.com/descent/descent/internal/metric"
	"github.com/descent/descent/internal/num"
	"github.com/descent/descent/internal/pool"
	"github.com/descent/descent/internal/store"
	"github.com/descent/descent/internal/trainer"
	"github.com/descent/descent/recipe"
)

// foldsSetting names [Validation.Folds] in messages.
const foldsSetting advice.Setting = "CV"

// CrossValidation returns the scores over all out-of-fold predictions.
// It returns nil unless [Validation.Folds] was set and every fit converged.
func (r *Result) CrossValidation() *Scores { return r.outOfFold.scores }

// outOfFold is what cross-validation measured.
type outOfFold struct {
	scores *Scores
	sample []scoredRows
}

// scoredRows are rows with a model's outputs, laid out by output and then by row. Weights and Offsets may be empty.
type scoredRows struct{ Z, Y, Weights, Offsets []float64 }

// outOfFoldSample returns a sample of each fold's held-out rows, or nil without cross-validation.
func (r *Result) outOfFoldSample() []scoredRows { return r.outOfFold.sample }

// A fitFunc fits one kind of model, without cross-validation. For a fold, final is the fit of all rows; for that fit it is nil.
type fitFunc[T dataset.Float] func(ctx context.Context, data *dataset.Data[T], r recipe.Recipe, final *Result) (*Result, error)

func crossValidateLinear[T dataset.Float](ctx context.Context, data *dataset.Data[T], opts LinearOptions[T]) (*Result, error) {
	if err := opts.Validation.checkAllRowsFitted(); err != nil {
		return nil, err
	}
	return crossValidate(ctx, data, opts.Validation.Folds, opts.Recipe, func(ctx context.Context, data *dataset.Data[T], r recipe.Recipe, final *Result) (*Result, error) {
		opts := opts
		opts.Validation, opts.Recipe = opts.Validation.forOneFit(final), r
		if final != nil {
			opts.Loss, opts.StdErrors, opts.scoresOnly = final.LossName, false, true
			if runsToOptimum(&r, opts.Validation.Patience) {
				opts.start = &fitted.FromHandle(final.Model).Body().(*fitted.Linear).Map
			}
		}
		return Linear(ctx, data, opts)
	})
}

func crossValidateFormula(ctx context.Context, data *dataset.Data[float64], opts FormulaOptions) (*Result, error) {
	if err := opts.Validation.checkAllRowsFitted(); err != nil {
		return nil, err
	}
	return crossValidate(ctx, data, opts.Validation.Folds, opts.Recipe, func(ctx context.Context, data *dataset.Data[float64], r recipe.Recipe, final *Result) (*Result, error) {
		opts := opts
		opts.Validation, opts.Recipe = opts.Validation.forOneFit(final), r
		if final != nil {
			opts.Loss, opts.scoresOnly = final.LossName, true
			if runsToOptimum(&r, opts.Validation.Patience) && opts.Starts <= 1 { // the choice among several minima must not see the held-out rows
				opts.Init = final.Model
			}
		}
		return Formula(ctx, data, opts)
	})
}

// crossValidateNetwork never starts a fold from the final network, which would retain the held-out rows.
func crossValidateNetwork[T dataset.Float](ctx context.Context, data *dataset.Data[T], opts NetworkOptions[T]) (*Result, error) {
	return crossValidate(ctx, data, opts.Validation.Folds, opts.Recipe, func(ctx context.Context, data *dataset.Data[T], r recipe.Recipe, final *Result) (*Result, error) {
		opts := opts
		opts.Validation, opts.Recipe, opts.Refit = opts.Validation.forOneFit(final), r, opts.Refit || final == nil
		if final != nil {
			opts.Loss = final.LossName
		}
		return Network(ctx, data, opts)
	})
}

// runsToOptimum reports whether a fit's result is independent of its start, so that a fold may start from the fit of all rows.
func runsToOptimum(r *recipe.Recipe, patience int) bool {
	return trainer.NamedMethod(r) == recipe.Auto && r.Batch <= 0 && r.Epochs+len(r.Rules)+patience == 0
}

// forOneFit returns the validation of the fit of all rows if final is nil, and otherwise of a fold.
func (v Validation[T]) forOneFit(final *Result) Validation[T] {
	v.Folds, v.inFold = 0, final != nil
	return v
}

func (v Validation[T]) checkAllRowsFitted() error {
	if v.Fraction == 0 {
		return nil
	}
	return advice.Invalid(advice.Validation, "%v fits the model on all rows, which conflicts with a %v fraction; give one of them", foldsSetting, advice.Validation)
}

func checkFolds[T dataset.Float](data *store.Data[T], folds int) error {
	const minFolds = 2
	if data == nil {
		return errNilData
	}
	if err := checkSplittable(data); err != nil {
		return err
	}
	maxFolds, err := data.MaxFolds()
	switch {
	case err != nil:
		return err
	case folds < minFolds:
		return advice.Invalid(foldsSetting, "the number of folds (%v) is %d, and must be at least %d", foldsSetting, folds, minFolds)
	case folds <= maxFolds:
		return nil
	case data.HasKey(block.TimeKey):
		return advice.Invalid(foldsSetting, "%d folds forward in time need %d distinct times, and %s has %d", folds, folds+1, describeKey(data, block.TimeKey), maxFolds+1)
	case data.HasKey(block.GroupKey):
		return advice.Invalid(foldsSetting, "%d folds need as many groups, and %s has %d", folds, describeKey(data, block.GroupKey), maxFolds)
	}
	return advice.Invalid(foldsSetting, "%d folds need as many rows, and the data has %d", folds, maxFolds)
}

// crossValidate fits all rows and then each fold. If a fold does not converge, the result takes its status.
func crossValidate[T dataset.Float](ctx context.Context, data *dataset.Data[T], folds int, r recipe.Recipe, fit fitFunc[T]) (*Result, error) {
	if err := cmp.Or(r.Check(), checkFolds(store.FromHandle[T](data), folds)); err != nil {
		return nil, err
	}
	ctx = trainer.WithDeadline(ctx, &r)
	final, err := fit(ctx, data, r, nil)
	if err != nil {
		return final, err
	}
	// The checkpoint and the observers belong to the fit of all rows.
	r.Checkpoint, r.Resume, r.Watch, r.Extra, r.Monitor = "", false, nil, nil, nil
	final.outOfFold = outOfFold{} // an ensemble's own, which its choices have seen
	t := final.rows.(*task[T])
	v := &crossValidator[T]{data: t.all, folds: folds, recipe: r, fit: fit, final: final, tally: metric.New(t.metricConfig(fitted.FromHandle(final.Model)))}
	defer v.tally.Close()
	for fold := range folds {
		failed, err := v.runFold(ctx, fold)
		if failed != nil {
			final.Status, final.Reason = failed.Status, fmt.Sprintf("the fit of all rows succeeded, but in fold %d of %d %s", fold+1, folds, failed.Reason)
			if failed.Model == nil {
				final.Model = nil
			}
			return final, final.err(ctx)
		}
		if err != nil {
			return nil, fmt.Errorf("in fold %d of %d: %w", fold+1, folds, err)
		}
	}
	scores, err := v.tally.Finish(v.data.Communicator())
	if err != nil {
		return nil, err
	}
	final.outOfFold = outOfFold{&scores, v.sample}
	final.Notes = append(final.Notes, fmt.Sprintf("cross-validated in %d folds, %s", folds, describeSplit(v.data)))
	return final, nil
}

type crossValidator[T dataset.Float] struct {
	data   *store.Data[T]
	folds  int
	recipe recipe.Recipe
	fit    fitFunc[T]
	final  *Result

	tally  *metric.Tally
	sample []scoredRows
}

// runFold fits one fold and tallies its held-out rows. It returns the fold's result only if that did not converge.
func (v *crossValidator[T]) runFold(ctx context.Context, fold int) (failed *Result, err error) {
	if trainer.ShouldStop(ctx) {
		return v.stoppedResult(ctx), nil
	}
	scope := v.data.Scoped()
	defer scope.Close()
	training, heldOut := scope.Fold(fold, v.folds, v.recipe.Seed)
	workers := pool.New(v.recipe.Threads)
	training, err = training.Reader(workers).CopyIfSmall()
	workers.Close()
	if err != nil {
		return nil, err
	}
	result, err := v.fit(ctx, store.NewHandle[dataset.Data[T]](training), v.recipe, v.final)
	if err != nil {
		return result, err
	}
	m := fitted.FromHandle(result.Model)
	if err := tallyRows(v.tally, m, heldOut, pool.Threads(v.recipe.Threads)); err != nil {
		return nil, err
	}
	return nil, v.sampleRows(m, heldOut)
}

// stoppedResult stands for a fold that was not started, since the fit was interrupted or is out of time.
func (v *crossValidator[T]) stoppedResult(ctx context.Context) *Result {
	if ctx.Err() != nil {
		return &Result{Model: v.final.Model, Status: descent.Interrupted, Reason: "the run was interrupted"}
	}
	return &Result{Model: v.final.Model, Status: descent.OutOfTime, Reason: trainer.DeadlineFrom(ctx).Reason(0)}
}

func (v *crossValidator[T]) sampleRows(m *fitted.Model, heldOut *store.Data[T]) error {
	const maxRows, maxOutputs = 20_000, 1 << 20
	var rows block.Block[float64]
	n := num.CeilDiv(min(maxRows, maxOutputs/m.Description().OutputCount())*heldOut.Rows(), v.data.Rows())
	predict, outputs := newPredictor(m), make([][]float64, m.Description().OutputCount())
	err := heldOut.Sample(n, 0).Reader(nil).Each(1, scoreTileRows, store.InUserUnits[T](heldOut.Transform(), func(tile *block.Block[float64]) {
		rows.Append(&block.Block[float64]{Y: m.TransformTargets(tile.Y), Weights: tile.Weights, Offsets: tile.Offsets}, 0, tile.Rows)
		z := predict(tile)
		for c := range outputs {
			outputs[c] = append(outputs[c], z[c*tile.Rows:][:tile.Rows]...)
		}
	}))
	v.sample = append(v.sample, scoredRows{slices.Concat(outputs...), rows.Y, rows.Weights, rows.Offsets})
	return err
}
