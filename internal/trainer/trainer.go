// Package trainer holds what the trainers of linear models, networks, formulas
// and language models share: the deadline, notes, the main run with its checkpoint,
// reductions over ranks, and the stages of the robust losses.
package trainer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/descent/descent"
	"github.com/descent/descent/internal/checkpoint"
	"github.com/descent/descent/internal/cluster"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/loss"
	"github.com/descent/descent/recipe"
)

// Notes tell the user what a fit dropped, guessed or changed.
type Notes []string

// Addf appends a formatted note.
func (n *Notes) Addf(format string, args ...any) { *n = append(*n, fmt.Sprintf(format, args...)) }

// A Fingerprinter identifies data by its contents, as a store's reader does.
type Fingerprinter interface {
	Fingerprint() (string, error)
}

// NewJob returns the identity that a checkpoint must share with a fit: the data, the loss and the trainer's own settings.
func NewJob(data Fingerprinter, function loss.Function, settings checkpoint.Job) (checkpoint.Job, error) {
	fingerprint, err := data.Fingerprint()
	// The format is stored in checkpoints, so it must not follow the fields of loss.Function.
	printed := fmt.Sprintf("{%s %v %v %v}", function.Kind, function.Quantile, function.Delta, function.Smoothing)
	job := checkpoint.Job{"the data": fingerprint, checkpoint.LossKey: printed}
	if function.Power != 0 {
		job["the Tweedie power"] = fmt.Sprint(function.Power)
	}
	maps.Copy(job, settings)
	return job, err
}

// Minimize is the main run of a fit: the one to which the recipe's checkpoint, rules, budgets and observers apply.
// They override opts. It calls job only if there is a checkpoint. A run that does not converge is no error.
func Minimize[T descent.Float](ctx context.Context, objective descent.Objective[T], start []T, r *recipe.Recipe, job func() (checkpoint.Job, error), opts ...descent.Option) (descent.Result[T], error) {
	saving, err := checkpoint.Options[T](ctx, r, job)
	if err != nil {
		return descent.Result[T]{}, err
	}
	deadline := DeadlineFrom(WithDeadline(ctx, r))
	result, err := descent.MinimizeObjective(ctx, objective, start, slices.Concat(opts, saving, Options[T](deadline, r))...)
	if errors.Is(err, descent.ErrNotConverged) {
		err = nil
	}
	return result, err
}

// AllReduceMean turns each rank's mean gradient over sums[0] units of weight into the mean over
// all ranks, and sums into its total over all ranks. gradient may be nil. A nil communicator changes nothing.
func AllReduceMean[T float32 | float64](communicator *cluster.Communicator, gradient []T, sums []float64) {
	if communicator == nil {
		return
	}
	if sums[0] == 0 {
		clear(gradient)
	}
	kernel.Scale(T(sums[0]), gradient)
	cluster.SumVector(communicator, gradient, sums)
	kernel.Scale(T(1/sums[0]), gradient)
}
