package descent

import (
	"math"
	"time"

	"github.com/descent/descent/internal/converge"
	"github.com/descent/descent/internal/num"
)

// An Option configures a run. Of two options for the same thing the later
// wins, except that rules and observers add up. A nil Option is ignored.
type Option interface{ apply(*settings) }

// Zero asks for exactly 0 in a field whose zero value selects a default, as in Adam{Beta1: Zero}.
const Zero = math.SmallestNonzeroFloat64

// orDefault resolves a field that may be unset or [Zero].
func orDefault(field, fallback float64) float64 {
	switch field {
	case 0:
		return fallback
	case Zero:
		return 0
	}
	return field
}

type optionFunc func(*settings)

func (f optionFunc) apply(s *settings) { f(s) }

// settings is what the options of a run asked for.
type settings struct {
	method   Option
	rate     float64 // the method's, or 0
	schedule Schedule
	typed    []Option // options that depend on the element type
	err      error

	maxSteps, maxEvaluations int // negative if unset
	maxTime                  time.Duration
	startTime                time.Time // that maxTime counts from; zero for the start of the run
	steps, epochs            int
	tolerance                *converge.Tolerance
	noise, lossUnit          float64

	batch, accumulate, epochSteps int
	seed                          uint64
	skipFinalLoss                 bool

	clip                       float64
	weightDecay                WeightDecay
	l1                         L1
	bounds                     Bounds
	tailFraction, averageDecay float64
	recovers                   bool
	threads                    int
}

func (s *settings) applyOptions(opts []Option) error {
	s.maxSteps, s.maxEvaluations, s.accumulate, s.lossUnit = -1, -1, 1, 1
	for _, o := range opts {
		if o != nil {
			o.apply(s)
		}
	}
	return s.err
}

// require records the first condition that an option fails.
func (s *settings) require(ok bool, name string, value float64, requirement string) {
	if !ok && s.err == nil {
		s.err = optionError("%s is %v; it must be %s", name, value, requirement)
	}
}

func (s *settings) requireNonNegative(name string, v float64) float64 {
	s.require(v >= 0 && !math.IsInf(v, 1), name, v, "a finite number, zero or more")
	return v
}

func (s *settings) requireFraction(name string, v float64) float64 {
	s.require(v >= 0 && v < 1, name, v, "at least 0 and below 1")
	return v
}

func (s *settings) requireCount(name string, n, minimum int) int {
	requirement := "zero or more"
	if minimum > 0 {
		requirement = "at least 1"
	}
	s.require(n >= minimum, name, float64(n), requirement)
	return n
}

func (s *settings) setMethod(m Option, rate float64) {
	s.requireNonNegative("the learning rate", rate)
	s.method, s.rate = m, rate
}

// MaxSteps is a budget of steps. Without it, a run that has no plan may take
// 10,000 steps of [LBFGS] or [LevenbergMarquardt], or 100,000 of another method.
func MaxSteps(n int) Option {
	return optionFunc(func(s *settings) { s.maxSteps = s.requireCount("the step limit", n, 0) })
}

// MaxEvaluations is a budget of calls to the objective, for any purpose.
func MaxEvaluations(n int) Option {
	return optionFunc(func(s *settings) { s.maxEvaluations = s.requireCount("the evaluation limit", n, 1) })
}

// MaxTime is a budget of wall-clock time. Zero means none.
func MaxTime(d time.Duration) Option { return MaxTimeSince(time.Time{}, d) }

// MaxTimeSince is [MaxTime] counted from start, so that several runs can share one
// budget. The zero time means the start of the run.
func MaxTimeSince(start time.Time, d time.Duration) Option {
	return optionFunc(func(s *settings) {
		s.requireNonNegative("the time limit", d.Seconds())
		s.startTime, s.maxTime = start, d
	})
}

// Steps plans a run of n steps, which then ends [Completed].
func Steps(n int) Option {
	return optionFunc(func(s *settings) { s.steps, s.epochs = s.requireCount("the number of steps", n, 1), 0 })
}

// Epochs plans a run of n passes over the data, which then ends [Completed].
func Epochs(n int) Option {
	return optionFunc(func(s *settings) { s.steps, s.epochs = 0, s.requireCount("the number of epochs", n, 1) })
}

// Seed selects the order of the rows in each epoch and the points of
// [MultiStart]. The default is 0.
func Seed(seed uint64) Option {
	return optionFunc(func(s *settings) { s.seed = seed })
}

// Threads limits the threads that update long vectors when the objective is
// not [Parallel]. Zero means all.
func Threads(n int) Option {
	return optionFunc(func(s *settings) { s.threads = s.requireCount("the number of threads", n, 0) })
}

// Noise states the relative rounding error of the loss, where it exceeds that
// of the element type: about 1e-6 for a float64 objective that computes in
// float32. Changes in loss below it are judged by the gradient instead.
func Noise(relative float64) Option {
	return optionFunc(func(s *settings) { s.noise = s.requireFraction("the noise", relative) })
}

// LossUnit says that the objective gives its loss in multiples of unit, as it
// does when it fits a scaled target. Observers, rules and the result get the
// loss times unit. Steps, gradients and the validation loss do not change.
func LossUnit(unit float64) Option {
	return optionFunc(func(s *settings) {
		s.require(unit > 0 && num.Finite(unit), "the unit of the loss", unit, "finite and above zero")
		s.lossUnit = unit
	})
}
