package checkpoint

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/descent/descent"
	"github.com/descent/descent/recipe"
)

// runJob takes steps on x², and returns how many iterates it visited.
func runJob(t *testing.T, r recipe.Recipe, job Job, maxSteps int) (iterates int, err error) {
	t.Helper()
	opts, err := Options[float64](t.Context(), &r, func() (Job, error) { return job, nil })
	if err != nil {
		return 0, err
	}
	_, err = descent.Minimize(t.Context(), func(x, grad []float64) float64 {
		grad[0] = 2 * x[0]
		return x[0] * x[0]
	}, []float64{1}, append(opts, descent.GD{Rate: 0.01}, descent.MaxSteps(maxSteps), descent.Observe(func(*descent.State[float64]) { iterates++ }))...)
	if errors.Is(err, descent.ErrNotConverged) {
		return iterates, nil
	}
	return iterates, err
}

func TestOptionsCompareJobs(t *testing.T) {
	path := filepath.Join(t.TempDir(), "checkpoint")
	if err := os.WriteFile(path, nil, 0o644); err != nil { // an empty file is a fresh start
		t.Fatal(err)
	}
	resume, protect := recipe.Recipe{Checkpoint: path, Resume: true}, recipe.Recipe{Checkpoint: path, ProtectCheckpoint: true}
	reseeded := protect
	reseeded.Seed = 1
	job, other := Job{"data": "a", "l2": "0.5"}, Job{"data": "b", "l2": "0.6"}
	for i, c := range []struct {
		recipe                          recipe.Recipe
		job                             Job
		maxSteps, iterates, differences int
	}{
		{resume, job, 10, 11, 0},
		{resume, Job{"data": "a", "l2": "0.5000001"}, 15, 6, 0},
		{resume, other, 20, 0, 2},
		{protect, other, 20, 0, 2},
		{reseeded, job, 20, 0, 1},
		{protect, job, 20, 21, 0},
		{recipe.Recipe{Checkpoint: path}, other, 20, 21, 0},
	} {
		iterates, err := runJob(t, c.recipe, c.job, c.maxSteps)
		differences := 0
		if mismatch, ok := errors.AsType[*MismatchError](err); ok {
			differences, err = len(mismatch.Differences), nil
		}
		if err != nil || iterates != c.iterates || differences != c.differences {
			t.Errorf("case %d: %d iterates and %d differences (%v), expected %d and %d", i, iterates, differences, err, c.iterates, c.differences)
		}
	}
}

func TestFailedSaveEndsTheRunUnlessHandled(t *testing.T) {
	r := recipe.Recipe{Checkpoint: filepath.Join(t.TempDir(), "absent", "checkpoint")}
	if _, err := runJob(t, r, Job{}, 3); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("without a handler: %v", err)
	}
	var handled error
	r.OnCheckpoint = func(err error) { handled = err }
	if _, err := runJob(t, r, Job{}, 3); err != nil || !errors.Is(handled, os.ErrNotExist) {
		t.Errorf("with a handler: %v, and it received %v", err, handled)
	}
}
