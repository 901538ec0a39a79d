package descent

import (
	"cmp"
	"math"

	"github.com/descent/descent/internal/device"
	"github.com/descent/descent/internal/device/cpu"
	"github.com/descent/descent/internal/num"
	"github.com/descent/descent/internal/termination"
)

// The options here make a run return another point than its last iterate.

// TailAverage makes a run return the mean of its iterates over the given final
// fraction of its plan (Polyak-Ruppert averaging). Zero turns it off.
func TailAverage(fraction float64) Option {
	return optionFunc(func(s *settings) {
		s.require(fraction >= 0 && fraction <= 1, "the averaged fraction", fraction, "between 0 and 1")
		s.tailFraction, s.averageDecay = fraction, 0
	})
}

// MovingAverage makes a run return an exponential moving average of its iterates,
// which keeps the fraction decay of itself at each step. Zero turns it off.
func MovingAverage(decay float64) Option {
	return optionFunc(func(s *settings) {
		s.tailFraction, s.averageDecay = 0, s.requireFraction("the decay of the average", decay)
	})
}

type average[T Float] struct {
	state     *runState[T]
	firstStep int
	minWeight float64
	mean      device.Buffer[T]
	count     int
}

// newAverage returns nil if no average was asked for.
func newAverage[T Float](s *runState[T]) (*average[T], error) {
	if s.tailFraction == 0 && s.averageDecay == 0 {
		return nil, nil
	}
	a := &average[T]{state: s}
	switch {
	case s.averageDecay > 0:
		a.minWeight = 1 - s.averageDecay
	case s.planned == 0:
		return nil, optionError("a tail average needs a planned number of steps or epochs")
	default:
		a.firstStep = int((1 - s.tailFraction) * float64(s.planned))
	}
	return a, s.eval.Allocate(&a.mean)
}

// addIterate includes the point that the current step has just reached.
func (a *average[T]) addIterate() {
	s := a.state
	if s.it.Step < a.firstStep {
		return
	}
	a.count++
	weight := T(max(1/float64(a.count), a.minWeight))
	s.eval.Vectors.Axpby(weight, s.x, 1-weight, a.mean)
	if s.eval.Constraints != nil {
		s.eval.Constraints.Project(cpu.Data(a.mean)) // rounding can carry a mean past its bound
	}
}

func (a *average[T]) Slots(s *Slots[T]) {
	s.visitor.Buffer("mean", a.state.eval.Vectors, a.mean)
	s.Int("count", &a.count)
}

// Validation measures a held-out loss at intervals and at the end, and makes
// the run return the point where that was lowest. Under averaging it measures
// the average.
type Validation[T Float] struct {
	Loss     func(x []T) float64
	Every    int // steps between checks; default: an epoch
	Patience int // checks without a new low that complete the run; default: no limit
}

func (v Validation[T]) apply(s *settings) {
	s.requireCount("the validation interval", v.Every, 0)
	s.requireCount("the patience", v.Patience, 0)
	if v.Loss != nil {
		typedOption[T](func(s *typedSettings[T]) { s.validation = v }).apply(s)
	}
}

type validator[T Float] struct {
	Validation[T]
	state   *runState[T]
	average *average[T]
	hostX   []T // where a point on a device is downloaded to

	bestX     []T
	bestLoss  float64
	bestStep  int
	missCount int
}

// newValidator returns nil if there is no validation.
func newValidator[T Float](s *runState[T], v Validation[T], epochSteps int, average *average[T]) *validator[T] {
	if v.Loss == nil {
		return nil
	}
	v.Every = cmp.Or(v.Every, epochSteps)
	return &validator[T]{Validation: v, state: s, average: average, bestLoss: math.Inf(1)}
}

// validate measures the held-out loss if it is due, or if the run is about to end in the given status.
func (v *validator[T]) validate(ending Status) error {
	s := v.state
	if s.it.Step == 0 || ending == Interrupted || ending == Running && s.it.Step%v.Every != 0 {
		return nil
	}
	x, err := v.currentPoint()
	if err != nil {
		return err
	}
	s.validationLoss = v.Loss(x)
	if s.validationLoss < v.bestLoss {
		copy(s.eval.Space.Ensure(&v.bestX), x)
		v.bestLoss, v.bestStep, v.missCount = s.validationLoss, s.it.Step, 0
		return nil
	}
	v.missCount++
	switch {
	case v.missCount != v.Patience:
		return nil
	case v.bestX == nil:
		return termination.Stopf(termination.Divergence, "the validation loss was not finite at any of %d checks; check the held-out data", v.missCount)
	}
	return termination.Stopf(termination.EarlyStopping, "the validation loss has not fallen below %.6g, from step %d, for %s",
		v.bestLoss, v.bestStep, num.FormatCount(v.missCount, "check"))
}

func (v *validator[T]) currentPoint() ([]T, error) {
	s, point := v.state, v.state.x
	if v.average != nil && v.average.count > 0 {
		point = v.average.mean
	}
	if !s.onDevice {
		return cpu.Data(point), nil
	}
	s.eval.Space.Ensure(&v.hostX)
	return v.hostX, point.Download(v.hostX)
}

func (v *validator[T]) Slots(s *Slots[T]) {
	s.Vector("x", &v.bestX)
	s.Float("loss", &v.bestLoss)
	s.Int("step", &v.bestStep)
	s.Int("misses", &v.missCount)
}
