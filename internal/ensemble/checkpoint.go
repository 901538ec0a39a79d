package ensemble

import (
	"fmt"
	"maps"
	"strconv"
	"strings"
	"sync"

	"github.com/descent/descent"
	"github.com/descent/descent/internal/checkpoint"
	"github.com/descent/descent/internal/trainer"
)

// planVersion changes with any default that changes a member, whose checkpoint is then of another job.
const planVersion = "1"

// A checkpointState keeps the members' snapshots in one. Member i has the prefix "i/" while it runs,
// and afterwards only the names "i.params" and "i.steps". All else is recomputed from them.
// A nil state saves nothing.
type checkpointState struct {
	saving   descent.Checkpoint[float32]
	mutex    sync.Mutex
	snapshot descent.Snapshot[float32]
}

func (s *search[T]) openCheckpoint() (state *checkpointState, err error) {
	if s.recipe.Checkpoint == "" {
		return state, nil
	}
	saving, resumed, err := checkpoint.Open[float32](s.ctx, &s.recipe, func() (checkpoint.Job, error) {
		job := checkpoint.Job{"the model": "an ensemble of version " + planVersion, "the seed": fmt.Sprint(s.recipe.Seed)}
		_, validation := s.data.Split(0, 1.0/foldCount, s.recipe.Seed) // which groups and times change
		fingerprint, err := validation.Reader(s.workers).Fingerprint()
		if err != nil {
			return nil, err
		}
		job["the first fold"] = fingerprint
		return trainer.NewJob(s.data.Reader(s.workers), s.loss, job)
	})
	if err != nil {
		return nil, err
	}
	if resumed == nil {
		resumed = &descent.Snapshot[float32]{}
	}
	state = &checkpointState{saving: saving, snapshot: descent.Snapshot[float32]{
		Vectors: withPrefix(resumed.Vectors, ""), Numbers: withPrefix(resumed.Numbers, ""), Settings: withPrefix(resumed.Settings, ""),
	}}
	return state, saving.Save(&state.snapshot)
}

// withPrefix returns the entries whose keys have the prefix, without it.
func withPrefix[V any](all map[string]V, prefix string) map[string]V {
	entries := map[string]V{}
	for key, value := range all {
		if name, ok := strings.CutPrefix(key, prefix); ok {
			entries[name] = value
		}
	}
	return entries
}

// replacePrefix makes entries the only ones of all under the prefix.
func replacePrefix[V any](all map[string]V, prefix string, entries map[string]V) {
	maps.DeleteFunc(all, func(key string, _ V) bool { return strings.HasPrefix(key, prefix) })
	for name, value := range entries {
		all[prefix+name] = value
	}
}

// save replaces a member's snapshot by run, and its outcome by o. The last has no params while the member runs.
func (c *checkpointState) save(member int, run *descent.Snapshot[float32], o outcome) error {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	all, name := &c.snapshot, strconv.Itoa(member)
	replacePrefix(all.Vectors, name+"/", run.Vectors)
	replacePrefix(all.Numbers, name+"/", run.Numbers)
	replacePrefix(all.Settings, name+"/", run.Settings)
	all.Numbers[name+".steps"] = []float64{float64(o.stepsDone), float64(o.bestStep)}
	if o.params != nil {
		all.Vectors[name+".params"] = o.params
	}
	return c.saving.Save(all)
}

func (c *checkpointState) saveOutcome(member int, o outcome) error {
	if c == nil {
		return nil
	}
	return c.save(member, &descent.Snapshot[float32]{}, o)
}

func (c *checkpointState) loadOutcome(member int) (o outcome) {
	if c == nil {
		return o
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	name := strconv.Itoa(member)
	if steps := c.snapshot.Numbers[name+".steps"]; len(steps) == 2 {
		o = outcome{params: c.snapshot.Vectors[name+".params"], stepsDone: int(steps[0]), bestStep: int(steps[1])}
	}
	return o
}

// memberOptions save a member's run, and resume it if it has begun.
func (c *checkpointState) memberOptions(member int) []descent.Option {
	if c == nil {
		return nil
	}
	step := c.loadOutcome(member).stepsDone
	c.mutex.Lock()
	defer c.mutex.Unlock()
	opts := []descent.Option{descent.Checkpoint[float32]{Interval: c.saving.Interval, Save: func(run *descent.Snapshot[float32]) error {
		return c.save(member, run, outcome{stepsDone: run.Step})
	}}}
	all, prefix := &c.snapshot, strconv.Itoa(member)+"/"
	run := &descent.Snapshot[float32]{Step: step, Vectors: withPrefix(all.Vectors, prefix), Numbers: withPrefix(all.Numbers, prefix), Settings: withPrefix(all.Settings, prefix)}
	if len(run.Vectors) > 0 {
		opts = append(opts, descent.Resume(run))
	}
	return opts
}
