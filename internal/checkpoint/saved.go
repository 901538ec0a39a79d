package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/descent/descent/internal/cluster"
	"github.com/descent/descent/internal/tensorfile"
	"github.com/descent/descent/recipe"
)

// SavedJob returns the job that the recipe would resume, for a trainer that must
// take over its choices. It is empty if there is none; [Options] reports a bad file.
func SavedJob(ctx context.Context, r *recipe.Recipe) Job {
	if !r.Resume {
		return nil
	}
	return readDescription(ctx, r.Checkpoint).Job
}

// UsesFormat1Rules reports whether the recipe would resume a run that began under format 1.
func UsesFormat1Rules(ctx context.Context, r *recipe.Recipe) bool {
	return r.Resume && readDescription(ctx, r.Checkpoint).Format1Rules
}

// readDescription gives every rank the description of the checkpoint at path. It is empty if there is none.
func readDescription(ctx context.Context, path string) description {
	var saved description
	ranks := cluster.From(ctx)
	if ranks.IsRoot() && exists(path) {
		if f, err := tensorfile.ReadHeader(path); err == nil && f.Kind == Kind {
			saved, _ = tensorfile.Description[description](f)
			saved.Format1Rules = saved.Format1Rules || f.Version == 1 && saved.Recipe == nil
		}
	}
	return cluster.Broadcast(ranks, saved)
}

// exists is false for a missing or empty file, and for a device or pipe, which keeps nothing.
func exists(path string) bool {
	info, err := os.Stat(path)
	if err != nil {
		return !errors.Is(err, fs.ErrNotExist) // loading will report it
	}
	return info.Mode().IsRegular() && info.Size() > 0
}

// LossKey is where a job has its printed loss function.
const LossKey = "the loss"

// HuberThreshold returns that of the job's loss, or 0. One that is measured by
// a fit differs between releases and CPUs, so a resumed run takes it over.
func (j Job) HuberThreshold() (delta float64) {
	_, _ = fmt.Sscanf(j[LossKey], "{huber 0 %g", &delta)
	return delta
}
