package mlp

import (
	"fmt"

	"github.com/descent/descent/internal/checkpoint"
	"github.com/descent/descent/internal/trainer"
)

const defaultsVersionKey = "the version of the defaults"

// A defaultsVersion holds the defaults that have changed between releases. A run resumes under those that it began with.
type defaultsVersion struct {
	name                string // in a checkpoint
	minMuonSteps        int    // on a small table
	patienceDivisor     int    // the patience is the run's checks divided by this
	sparseUpdates       bool   // very many sparse features get an embedding
	fewerMuonIterations bool   // large matrices get fewer iterations
	adaptiveDecay       bool   // weight decay grows with overfitting
	matchesTotal        bool   // the output is shifted to match the target's total
}

var (
	firstDefaults   = defaultsVersion{minMuonSteps: 1500, patienceDivisor: 5}
	secondDefaults  = defaultsVersion{name: "2", minMuonSteps: 800, patienceDivisor: 6, sparseUpdates: true, fewerMuonIterations: true, adaptiveDecay: true}
	currentDefaults = defaultsVersion{name: "3", minMuonSteps: 800, patienceDivisor: 6, sparseUpdates: true, fewerMuonIterations: true, adaptiveDecay: true, matchesTotal: true}
)

// checkpointJob is what a checkpoint must share with this run, beyond the optimizer's settings.
func (f *fitter[T]) checkpointJob() (job checkpoint.Job, err error) {
	heldOut, p := "none", f.plan
	if f.heldOut != nil {
		if heldOut, err = f.heldOut.Reader(f.workers).Fingerprint(); err != nil {
			return nil, err
		}
	}
	return trainer.NewJob(f.data.Reader(f.workers), f.Loss, checkpoint.Job{
		"the model": "a network of " + f.Spec.String(), "the validation data": heldOut,
		"l1": fmt.Sprint(f.L1), "l2": fmt.Sprint(f.L2), "the seed": fmt.Sprint(p.Seed),
		"the batch": fmt.Sprint(p.Batch), "the patience": fmt.Sprint(p.patience), defaultsVersionKey: p.defaults.name,
	})
}

// defaultsOfJob returns the defaults that a job began with. A new job is empty.
func defaultsOfJob(job checkpoint.Job) defaultsVersion {
	for _, earlier := range []defaultsVersion{firstDefaults, secondDefaults} {
		if len(job) > 0 && job[defaultsVersionKey] == earlier.name {
			return earlier
		}
	}
	return currentDefaults
}
