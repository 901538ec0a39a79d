package descent

import (
	"fmt"
	"math"

	"github.com/descent/descent/internal/num"
	"github.com/descent/descent/internal/vector"
)

// A Rule decides whether a run is over. One that remembers anything between
// calls should also be [Stateful].
type Rule[T Float] interface {
	// Check returns [Running] to continue.
	Check(*State[T]) (status Status, reason string)
}

// An OptimalityRule is a [Rule] that fires only at a minimum. Under no other rule
// does a run end early because its fixed learning rate is too small to reach one.
type OptimalityRule interface {
	SeeksMinimum()
}

func mayFireAnywhere[T Float](rule Rule[T]) bool {
	_, seeksMinimum := rule.(OptimalityRule)
	return !seeksMinimum
}

// RuleFunc makes a [Rule] of a function.
type RuleFunc[T Float] func(*State[T]) (Status, string)

// Check calls f.
func (f RuleFunc[T]) Check(s *State[T]) (Status, string) { return f(s) }

// StopWhen replaces the default test of convergence. Of several rules, the
// first to fire ends the run. A stochastic run checks them after each epoch, on
// the whole objective.
func StopWhen[T Float](rule Rule[T]) Option {
	return typedOption[T](func(s *typedSettings[T]) { s.rules = append(s.rules, rule) })
}

// Guard checks a rule at every step, and keeps the default test.
func Guard[T Float](rule Rule[T]) Option {
	state, _ := rule.(Stateful[T])
	return typedOption[T](func(s *typedSettings[T]) {
		s.guards, s.extraState = append(s.guards, rule), append(s.extraState, state)
	})
}

// TolStep is the rule that ‖x − previous x‖ < tol. See [StopWhen].
func TolStep(tol float64) Option { return threshold{stepLength, tol} }

// TolGrad is the rule that the gradient norm is below tol. See [StopWhen].
func TolGrad(tol float64) Option { return threshold{gradientNorm, tol} }

// TolLoss is the rule that the relative change in loss is below tol. See [StopWhen].
func TolLoss(tol float64) Option { return threshold{lossChange, tol} }

// TargetLoss is the rule that the loss is at most target. See [StopWhen].
func TargetLoss(target float64) Option { return threshold{lossValue, target} }

type quantity int

const (
	stepLength quantity = iota
	gradientNorm
	lossChange
	lossValue
)

var quantityNames = [...]string{"the step length", "the gradient norm", "the relative change in loss", "the loss"}

type threshold struct {
	quantity quantity
	limit    float64
}

func (t threshold) apply(s *settings) {
	if t.quantity == lossValue {
		s.require(num.Finite(t.limit), "the target loss", t.limit, "finite")
	} else {
		s.requireNonNegative("the tolerance", t.limit)
	}
	s.typed = append(s.typed, t)
}

type thresholdRule[T Float] struct {
	threshold
	space      *vector.Space[T]
	checkCount int
	lastX      []T
	lastLoss   float64
}

func (t *thresholdRule[T]) Check(s *State[T]) (Status, string) {
	value := t.measureQuantity(s)
	t.checkCount++
	switch {
	case t.quantity == lossValue && value <= t.limit:
		return Converged, fmt.Sprintf("the loss %.6g has reached the target %.6g", value, t.limit)
	case value < t.limit:
		return Converged, fmt.Sprintf("%s %.3g is below %.3g", quantityNames[t.quantity], value, t.limit)
	}
	return Running, ""
}

// measureQuantity returns the quantity, or +Inf if that needs an earlier check.
func (t *thresholdRule[T]) measureQuantity(s *State[T]) float64 {
	value := math.Inf(1)
	switch t.quantity {
	case gradientNorm:
		return s.GradNorm
	case lossValue:
		return s.Loss
	case stepLength:
		if t.checkCount > 0 {
			value = t.space.Distance(s.X, t.lastX)
		}
		t.lastX = append(t.lastX[:0], s.X...)
	case lossChange:
		if t.checkCount > 0 {
			value = vector.Ratio(math.Abs(s.Loss-t.lastLoss), max(math.Abs(s.Loss), math.Abs(t.lastLoss)))
		}
		t.lastLoss = s.Loss
	}
	return value
}

func (t *thresholdRule[T]) Slots(s *Slots[T]) {
	s.Int("checks", &t.checkCount)
	s.Vector("x", &t.lastX)
	s.Float("loss", &t.lastLoss)
}
