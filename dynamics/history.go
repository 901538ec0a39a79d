package dynamics

import (
	"math"
	"slices"

	"github.com/descent/descent/internal/num"
)

// A Segment summarizes consecutive steps of a run.
type Segment struct {
	Step, Steps int // the last of them, and how many
	// Loss is their mean, and GradNorm their root mean square. In a stochastic run both are of batches.
	Loss, GradNorm float64
	Rate           float64   // at the last step
	X              []float64 // at the last step; kept by Record for one or two parameters
	Reversed       bool      // the gradient reversed its direction at the last step; kept by Record
}

// History is a whole run in little memory. Its first 200 segments are single
// steps, and each later one is half a percent of the run so far.
type History []Segment

const singleStepSegments = 200

// A StepValue is a value at a step.
type StepValue struct {
	Step  int
	Value float64
}

// LastStep is the step at which the run ended.
func (h History) LastStep() int {
	if len(h) == 0 {
		return 0
	}
	return h[len(h)-1].Step
}

// slice returns the segments that end between two fractions of the run; at least one, if there are any.
func (h History) slice(from, to float64) History {
	if len(h) == 0 {
		return nil
	}
	index := func(fraction float64) int {
		step := h[0].Step + int(fraction*float64(h.LastStep()-h[0].Step))
		i, _ := slices.BinarySearchFunc(h, step, func(s Segment, step int) int { return s.Step - step })
		return i
	}
	return h[index(from) : index(to)+1]
}

func (h History) mean(of func(Segment) float64) float64 {
	var sum, steps float64
	for _, s := range h {
		sum, steps = sum+float64(s.Steps)*of(s), steps+float64(s.Steps)
	}
	return sum / steps
}

func (h History) meanLoss() float64 { return h.mean(func(s Segment) float64 { return s.Loss }) }

// lastQuarterLosses returns the mean losses of the third and the last quarter of the run.
func (h History) lastQuarterLosses() (third, last float64) {
	return h.slice(0.5, 0.75).meanLoss(), h.slice(0.75, 1).meanLoss()
}

// Contraction is the factor by which a step multiplied the gradient's norm over the second half of the run.
func (h History) Contraction() float64 {
	late := slices.DeleteFunc(slices.Clone(h.slice(0.5, 1)), func(s Segment) bool { return !num.Finite(s.GradNorm) })
	if len(late) < 2 {
		return math.NaN()
	}
	first, last := late[0], late[len(late)-1]
	stepCount := float64(last.Step-first.Step) - float64(last.Steps-first.Steps)/2
	return math.Pow(last.GradNorm/first.GradNorm, 1/stepCount)
}

// PolyakLojasiewicz estimates the largest m for which ½‖∇E‖² ≥ m(E − E*) held along
// a run on all rows, and from it a bound on the optimality gap at the
// end. Both are NaN if the loss did not decrease.
func (h History) PolyakLojasiewicz() (m, gap float64) {
	if len(h) < 2 {
		return math.NaN(), math.NaN()
	}
	// E* is unknown, and cancels from the difference between any point and the last.
	last := h[len(h)-1]
	m, lastSquare := math.Inf(1), last.GradNorm*last.GradNorm/2
	for _, s := range h {
		square, decrease := s.GradNorm*s.GradNorm/2, s.Loss-last.Loss
		if decrease > 1e-12*math.Abs(last.Loss) && square > lastSquare {
			m = min(m, (square-lastSquare)/decrease)
		}
	}
	if !num.Finite(m) {
		return math.NaN(), math.NaN()
	}
	return m, lastSquare / m
}
