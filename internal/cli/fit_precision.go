package cli

import (
	"context"
	"errors"
	"runtime"

	"github.com/descent/descent/internal/checkpoint"
	"github.com/descent/descent/internal/ingest"
	"github.com/descent/descent/internal/store"
	"github.com/descent/descent/recipe"
)

// prefersFloat32 is replaced by tests, which cannot afford a large file.
var prefersFloat32 = ingest.IsLarge

// choosePrecisionAndFit stores a network's rows, and a large file's, as float32.
func (job *fitJob) choosePrecisionAndFit(ctx context.Context) error {
	switch {
	case job.model.network.requested():
		return fitAs[float32](ctx, *job)
	case job.model.formula.text != "" || job.recipe.Method == recipe.Exact || !prefersFloat32(job.source):
		return fitAs[float64](ctx, *job)
	case job.diagnosing:
		return fitAs[float32](ctx, *job)
	}
	return job.fitWithFloat64Fallback(ctx)
}

// fitWithFloat64Fallback starts again in float64 if the trainer needs more precision,
// or if the checkpoint may be from a float64 run.
func (job *fitJob) fitWithFloat64Fallback(ctx context.Context) error {
	single, double := *job, *job
	single.ingestOptions.CanRereadAsFloat64 = true
	// Once the first run has stepped, the checkpoint is its own.
	if job.recipe.Checkpoint != "" {
		single.recipe.Watch = func(recipe.Progress) { double.recipe.Resume, double.recipe.ProtectCheckpoint = false, false }
	}
	singleErr := fitAs[float32](ctx, single)
	singleMismatch, refused := errors.AsType[*checkpoint.MismatchError](singleErr)
	if !refused && !errors.Is(singleErr, store.ErrRounded) {
		return singleErr
	}
	runtime.GC() // of the float32 rows
	doubleErr := fitAs[float64](ctx, double, "read the rows again and started afresh in float64, since float32 was too coarse for this fit")
	doubleMismatch, refusedAgain := errors.AsType[*checkpoint.MismatchError](doubleErr)
	if refused && refusedAgain && len(singleMismatch.Differences) < len(doubleMismatch.Differences) {
		return singleErr // the checkpoint is of a float32 run
	}
	return doubleErr
}
