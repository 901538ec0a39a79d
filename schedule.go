package descent

import (
	"cmp"
	"math"

	"github.com/descent/descent/internal/num"
)

// A Schedule varies the rate over a run. Make one of your own with [ScheduleFunc].
type Schedule interface {
	Option
	// Factor multiplies the rate of the given step, counted from 0. The length
	// is that of the plan, or else the step limit.
	Factor(step, length int) float64
}

// ScheduleFunc makes a [Schedule] of a function.
type ScheduleFunc func(step, length int) float64

// Factor calls f.
func (f ScheduleFunc) Factor(step, length int) float64 { return f(step, length) }

func (f ScheduleFunc) apply(s *settings) { s.schedule = f }

// Constant keeps the rate as it is.
type Constant struct{}

// Factor implements [Schedule].
func (Constant) Factor(_, _ int) float64 { return 1 }

func (c Constant) apply(s *settings) { s.schedule = c }

// StepDecay multiplies the rate by By at regular intervals.
type StepDecay struct {
	Every int     // default: a quarter of the run
	By    float64 // default 0.1
}

// Factor implements [Schedule].
func (d StepDecay) Factor(step, length int) float64 {
	every := cmp.Or(d.Every, max(1, num.CeilDiv(length, 4)))
	return math.Pow(orDefault(d.By, 0.1), float64(step/every))
}

func (d StepDecay) apply(s *settings) {
	s.requireCount("the interval of the schedule", d.Every, 0)
	s.requireFraction("the factor of the schedule", d.By)
	s.schedule = d
}

// InverseTime divides the rate by 1 + step/Steps.
type InverseTime struct {
	Steps int // default: a hundredth of the run
}

// Factor implements [Schedule].
func (d InverseTime) Factor(step, length int) float64 {
	return 1 / (1 + float64(step)/float64(cmp.Or(d.Steps, max(1, length/100))))
}

func (d InverseTime) apply(s *settings) {
	s.requireCount("the time scale of the schedule", d.Steps, 0)
	s.schedule = d
}

// Cosine lowers the rate along half a cosine wave, to the fraction Floor of it.
type Cosine struct{ Floor float64 }

// Factor implements [Schedule].
func (c Cosine) Factor(step, length int) float64 {
	return c.Floor + (1-c.Floor)*(1+math.Cos(math.Pi*elapsedFraction(step, length)))/2
}

func (c Cosine) apply(s *settings) {
	s.requireFraction("the floor of the schedule", c.Floor)
	s.schedule = c
}

// Linear keeps the rate for the fraction Hold of the run, and then lowers it in
// a straight line to the fraction Floor of it.
type Linear struct{ Floor, Hold float64 }

// Factor implements [Schedule].
func (l Linear) Factor(step, length int) float64 {
	left := 1 - elapsedFraction(step, length)
	if left >= 1-l.Hold {
		return 1
	}
	return l.Floor + (1-l.Floor)*left/(1-l.Hold)
}

func (l Linear) apply(s *settings) {
	s.requireFraction("the floor of the schedule", l.Floor)
	s.requireFraction("the held part of the schedule", l.Hold)
	s.schedule = l
}

// Warmup raises the rate in a straight line, and then follows another schedule
// over the rest of the run.
type Warmup struct {
	Steps int      // default: a twentieth of the run
	Then  Schedule // default Constant
}

// Factor implements [Schedule].
func (w Warmup) Factor(step, length int) float64 {
	steps := cmp.Or(w.Steps, length/20)
	switch {
	case step < steps:
		return float64(step+1) / float64(steps)
	case w.Then == nil:
		return 1
	}
	return w.Then.Factor(step-steps, length-steps)
}

func (w Warmup) apply(s *settings) {
	s.requireCount("the length of the warm-up", w.Steps, 0)
	if w.Then != nil {
		w.Then.apply(s)
	}
	s.schedule = w
}

func elapsedFraction(step, length int) float64 {
	if step >= length {
		return 1
	}
	return float64(step) / float64(length)
}
