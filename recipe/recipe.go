// Package recipe holds the optimizer's settings for a trainer.
// The trainers take a [Recipe], and choose whatever it leaves unset.
package recipe

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/descent/descent"
	"github.com/descent/descent/dynamics"
	"github.com/descent/descent/internal/advice"
)

// Method names an optimizer. The empty name is Auto.
type Method string

// The methods.
const (
	Auto               Method = "auto"
	GD                 Method = "gd"
	Momentum           Method = "momentum"
	Nesterov           Method = "nesterov"
	AdaptiveGD         Method = "adaptive-gd"
	LBFGS              Method = "lbfgs"
	FISTA              Method = "fista"
	AdaGrad            Method = "adagrad"
	RMSProp            Method = "rmsprop"
	Adam               Method = "adam"
	AdamW              Method = "adamw"
	Muon               Method = "muon"
	Prodigy            Method = "prodigy"
	LevenbergMarquardt Method = "levenberg-marquardt" // for formula fits
	Exact              Method = "exact"               // for linear least squares
)

// Methods lists every method.
func Methods() []Method {
	return []Method{Auto, GD, Momentum, Nesterov, AdaptiveGD, LBFGS, FISTA, AdaGrad, RMSProp, Adam, AdamW, Muon, Prodigy, LevenbergMarquardt, Exact}
}

// FullBatch is the batch size that means every row.
const FullBatch = -1

// A Recipe configures the optimizer. The zero value leaves every choice to the trainer.
type Recipe struct {
	Method Method
	// Rate is the learning rate. Given a Rate and no Schedule, it is constant.
	Rate float64
	// Momentum is the decay of the velocity, or of an adaptive method's running mean.
	Momentum    float64
	Schedule    descent.Schedule
	WeightDecay float64
	Clip        float64

	Batch   int // rows in a step, or FullBatch
	Epochs  int
	Seed    uint64
	Threads int // the result does not depend on it

	// Rules, such as descent.TolGrad(1e-6), replace the default test of convergence.
	Rules    []descent.Option
	MaxSteps int
	// MaxTime counts from Started, or from the call of the trainer if that is zero.
	MaxTime time.Duration
	Started time.Time

	// Checkpoint is a file that the run's state is saved to, periodically and
	// when it is interrupted. With Resume the run continues from there, if it exists.
	Checkpoint string
	Resume     bool
	// ProtectCheckpoint makes it an error to replace the checkpoint of another job.
	ProtectCheckpoint bool
	// OnCheckpoint, if set, receives the result of each save, and a failed one does not end the run.
	OnCheckpoint func(error)

	// Watch is called after every step. Extra options, such as descent.Trace,
	// go to the main run after all others.
	Watch func(Progress)
	Extra []descent.Option
	// Monitor observes the main run, and explains a failure.
	Monitor *dynamics.Monitor
}

// Progress is what Watch sees of a run.
type Progress struct {
	Step, Planned        int // Planned is 0 if the length is not known
	Loss, GradNorm, Rate float64
	ValidationLoss       float64 // NaN unless it was measured at this step
}

// Check reports a setting that is out of range. The error matches [descent.ErrOption].
func (r *Recipe) Check() error {
	if err := r.checkSettings(); err != nil {
		return fmt.Errorf("%s: %w", descent.ErrOption.Error(), err)
	}
	return nil
}

func (r *Recipe) checkSettings() error {
	for _, field := range []struct {
		setting advice.Setting
		name    string
		value   float64
	}{
		{advice.Rate, "learning rate", r.Rate}, {advice.WeightDecay, "weight decay", r.WeightDecay},
		{advice.Clip, "clipping norm", r.Clip}, {advice.Momentum, "momentum", r.Momentum},
		{advice.Epochs, "number of epochs", float64(r.Epochs)}, {advice.Threads, "number of threads", float64(r.Threads)},
		{advice.MaxSteps, "step limit", float64(r.MaxSteps)}, {advice.MaxTime, "time limit", r.MaxTime.Seconds()},
	} {
		if !(field.value >= 0) || math.IsInf(field.value, 0) {
			return advice.Invalid(field.setting, "the %s (%v) is %v, and must be finite and not negative", field.name, field.setting, field.value)
		}
	}
	method := cmp.Or(r.Method, Auto)
	switch {
	case strings.EqualFold(string(method), "sgd"):
		return advice.Invalid(advice.Method, "unknown method %q; stochastic descent is %v with %v, such as %v", method, advice.Method.To(GD), advice.Batch, advice.Batch.To(32))
	case !slices.Contains(Methods(), method):
		var names []string
		for _, m := range Methods() {
			names = append(names, string(m))
		}
		return advice.Invalid(advice.Method, "unknown method %q; choose from %s", method, strings.Join(names, ", "))
	case r.Momentum >= 1:
		return advice.Invalid(advice.Momentum, "the momentum is %v, and must be below 1", r.Momentum)
	case r.Batch < FullBatch:
		return advice.Invalid(advice.Batch, "the batch size is %d, and must be positive", r.Batch)
	case r.Rate > 0 && slices.Contains([]Method{AdaptiveGD, LBFGS, LevenbergMarquardt, Exact}, method):
		return advice.Invalid(advice.Rate, "%s takes no rate, since it chooses its own steps", method)
	case r.Momentum > 0 && !slices.Contains([]Method{Auto, GD, Momentum, Nesterov, Adam, AdamW, Muon}, method):
		return advice.Invalid(advice.Momentum, "%s takes no momentum", method)
	case r.Resume && r.Checkpoint == "":
		return advice.Invalid(advice.Resume, "%v needs the checkpoint's file; name it with %v", advice.Resume, advice.Checkpoint)
	}
	return nil
}
