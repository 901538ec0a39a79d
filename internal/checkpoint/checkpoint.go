// Package checkpoint keeps the engine's snapshots in a file, and refuses to
// resume from one of another job.
package checkpoint

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/descent/descent"
	"github.com/descent/descent/internal/advice"
	"github.com/descent/descent/internal/cluster"
	"github.com/descent/descent/internal/tensorfile"
	"github.com/descent/descent/recipe"
)

const (
	// Kind is the kind of a checkpoint's tensor file.
	Kind = "checkpoint"

	vectorPrefix = "vector."
	numberPrefix = "number."
	ranksKey     = "ranks" // which the first release put in a job, and need not match

	// Interval is the time between periodic checkpoints.
	Interval = 10 * time.Second
)

// A MismatchError reports a checkpoint of other data, another model or other settings. All ranks get it.
type MismatchError struct {
	Path        string
	Resuming    bool // otherwise the run would have replaced it
	Differences []string
}

func (e *MismatchError) Error() string {
	differences := strings.Join(e.Differences, "; ")
	if e.Resuming {
		return fmt.Sprintf("cannot resume from %s: it is of another job: %s; restore that, or start afresh with another %v", e.Path, differences, advice.Checkpoint)
	}
	return fmt.Sprintf("writing %s would replace the checkpoint of another job: %s; choose another %v, or add %v", e.Path, differences, advice.Checkpoint, advice.Force)
}

// Is makes a refusal to replace the file a usage error, like that of any other output.
func (e *MismatchError) Is(target error) bool { return !e.Resuming && target == advice.ErrOption }

// Job says what a run is about, in words for a user: "data" to a fingerprint, "l2" to its value, and so on.
type Job map[string]string

type description struct {
	Job      Job               `json:"job"`
	Step     int               `json:"step"`
	Settings map[string]string `json:"settings"`
	Notes    []string          `json:"notes,omitempty"`
	// Recipe identifies the optimizer's settings before a run starts. Settings does so more exactly once it has.
	Recipe Job `json:"recipe,omitempty"`
	// Format1Rules is set if the run began under format 1, whose rules for reading data it keeps.
	Format1Rules bool `json:"format1_rules,omitempty"`
}

// Options returns the engine's options to save to, and resume from, the recipe's
// checkpoint. It calls job only if there is one. Of several ranks, only the first touches the file.
func Options[T descent.Float](ctx context.Context, r *recipe.Recipe, job func() (Job, error)) ([]descent.Option, error) {
	if r.Checkpoint == "" {
		return nil, nil
	}
	saving, resumed, err := Open[T](ctx, r, job)
	return []descent.Option{saving, descent.Resume(resumed)}, err
}

// Open returns what saves to the recipe's checkpoint, which must be named, and the snapshot to resume from, if any.
func Open[T descent.Float](ctx context.Context, r *recipe.Recipe, job func() (Job, error)) (saving descent.Checkpoint[T], resumed *descent.Snapshot[T], err error) {
	current, err := job()
	if err != nil {
		return saving, nil, err
	}
	ranks := cluster.From(ctx)
	own := description{Job: current, Recipe: describeRecipe(r), Format1Rules: UsesFormat1Rules(ctx, r)}
	if r.ProtectCheckpoint && !r.Resume {
		if differences := own.compare(readDescription(ctx, r.Checkpoint)); differences != nil {
			return saving, nil, &MismatchError{Path: r.Checkpoint, Differences: differences}
		}
	}
	saving = descent.Checkpoint[T]{Interval: Interval, Save: func(s *descent.Snapshot[T]) error {
		if err := ranks.Err(); err != nil { // the state lacks other ranks' sums
			return err
		}
		err := save(r.Checkpoint, own, s)
		if r.OnCheckpoint != nil {
			r.OnCheckpoint(err)
			return nil
		}
		if err != nil {
			ranks.FailIfError(fmt.Errorf("saving a checkpoint: %w", err))
		}
		return err
	}}
	if !ranks.IsRoot() { // a run that saves stops only between steps, and so must this one
		saving = descent.Checkpoint[T]{Save: func(*descent.Snapshot[T]) error { return nil }}
	}
	if !r.Resume {
		return saving, nil, nil
	}
	var found contents[T]
	// A missing file is no error, so that one command serves for a job's first start and its restarts.
	if ranks.IsRoot() && exists(r.Checkpoint) {
		if found, err = load[T](r.Checkpoint, current); err != nil {
			return saving, nil, err
		}
	}
	found = cluster.Broadcast(ranks, found)
	if found.Differences != nil {
		return saving, nil, &MismatchError{Path: r.Checkpoint, Resuming: true, Differences: found.Differences}
	}
	return saving, found.Snapshot, nil
}

func save[T descent.Float](path string, d description, s *descent.Snapshot[T]) error {
	d.Step, d.Settings, d.Notes = s.Step, s.Settings, s.Notes
	f, err := tensorfile.New(Kind, d)
	if err != nil {
		return err
	}
	for name, vector := range s.Vectors {
		tensorfile.Put(f, vectorPrefix+name, vector)
	}
	for name, numbers := range s.Numbers {
		tensorfile.Put(f, numberPrefix+name, numbers)
	}
	return f.Save(path)
}

// contents are a checkpoint's snapshot, or else how its job differs from the current one.
type contents[T descent.Float] struct {
	Snapshot    *descent.Snapshot[T]
	Differences []string
}

func load[T descent.Float](path string, job Job) (c contents[T], err error) {
	f, err := tensorfile.Load(path)
	if err != nil {
		return c, err
	}
	if c, err = decode[T](f, job); err != nil {
		return c, fmt.Errorf("cannot resume from %s: %w", path, err)
	}
	return c, nil
}

func decode[T descent.Float](f *tensorfile.File, job Job) (contents[T], error) {
	if f.Kind != Kind {
		return contents[T]{}, fmt.Errorf("it is a %q file, not a checkpoint", f.Kind)
	}
	d, err := tensorfile.Description[description](f)
	if err != nil {
		return contents[T]{}, err
	}
	if differences := compareJobs(d.Job, job); differences != nil {
		return contents[T]{Differences: differences}, nil
	}
	s := &descent.Snapshot[T]{Step: d.Step, Settings: d.Settings, Notes: d.Notes, Vectors: map[string][]T{}, Numbers: map[string][]float64{}}
	for _, tensor := range f.Names() {
		if name, ok := strings.CutPrefix(tensor, vectorPrefix); ok {
			s.Vectors[name], err = tensorfile.Get[T](f, tensor, -1)
		} else {
			s.Numbers[strings.TrimPrefix(tensor, numberPrefix)], err = tensorfile.Get[float64](f, tensor, -1)
		}
		if err != nil {
			return contents[T]{}, err
		}
	}
	return contents[T]{Snapshot: s}, nil
}

// describeRecipe leaves out the budgets, which may change between runs of one job.
func describeRecipe(r *recipe.Recipe) Job {
	return Job{
		"the method": string(r.Method), "the learning rate": fmt.Sprint(r.Rate), "the momentum": fmt.Sprint(r.Momentum),
		"the schedule": fmt.Sprintf("%T", r.Schedule), "the weight decay": fmt.Sprint(r.WeightDecay), "the clipping norm": fmt.Sprint(r.Clip),
		"the batch size": fmt.Sprint(r.Batch), "the number of epochs": fmt.Sprint(r.Epochs), "the seed": fmt.Sprint(r.Seed),
	}
}

// compare lists how d differs from a saved description, as far as that has been recorded.
func (d *description) compare(saved description) (differences []string) {
	if saved.Job != nil {
		differences = compareJobs(saved.Job, d.Job)
	}
	if saved.Recipe != nil {
		differences = append(differences, compareJobs(saved.Recipe, d.Recipe)...)
	}
	return differences
}

func compareJobs(saved, current Job) []string {
	var differences []string
	all := maps.Clone(current)
	maps.Copy(all, saved)
	for _, key := range slices.Sorted(maps.Keys(all)) {
		if key != ranksKey && !approximatelyEqual(saved[key], current[key]) {
			differences = append(differences, fmt.Sprintf("%s was %q and is now %q", key, saved[key], current[key]))
		}
	}
	return differences
}

// approximatelyEqual reports whether two values are equal, or numbers that differ only in their last digits,
// as what is measured from the data does between releases, CPUs and numbers of ranks.
func approximatelyEqual(a, b string) bool {
	const tolerance = 1e-4
	x, errX := strconv.ParseFloat(a, 64)
	y, errY := strconv.ParseFloat(b, 64)
	return a == b || errX == nil && errY == nil && strings.ContainsAny(a+b, ".e") && math.Abs(x-y) <= tolerance*x
}
