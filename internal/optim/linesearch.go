package optim

import (
	"math"

	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/num"
	"github.com/descent/descent/internal/problem"
	"github.com/descent/descent/internal/slots"
	"github.com/descent/descent/internal/termination"
)

const (
	armijoConstant         = 1e-4
	wolfeCurvatureConstant = 0.9

	initialGrowth       = 4    // of the step length while the search has no bracket; it doubles at each trial
	maxUnresolvedTrials = 6    // in a bracket, whose losses cannot be told apart
	minBracketWidth     = 1e-3 // relative to the step length
	noiseAllowance      = 10   // times the rounding error, by which a slope estimate may exceed it
)

// A lineSample is what one trial shows of the loss along a line.
type lineSample struct {
	t, change, slope float64
	lineFlags        // nested, which lets the compiler keep a sample in registers
}

type lineFlags struct {
	clamped    bool // a bound or a kink bent the path
	unresolved bool // the change in loss is within rounding error
}

// searchLine looks along a direction, from length 1, for a trial point that meets
// the weak Wolfe conditions. If it finds none, the sample has the length 0.
func (w workspace[T]) searchLine(direction []T, slope float64) (lineSample, error) {
	lo, hi := lineSample{slope: slope}, lineSample{t: math.Inf(1)}
	t, growth, unresolvedCount := 1.0, float64(initialGrowth), 0
	for trial := 0; trial < maxTrials && unresolvedCount < maxUnresolvedTrials && slope < 0; trial++ {
		s, err := w.sampleLine(direction, t, slope)
		if err != nil {
			return lineSample{}, err
		}
		switch decreases := s.change <= armijoConstant*t*slope && num.Finite(s.slope); {
		case decreases && (s.slope >= wolfeCurvatureConstant*slope || s.clamped) || w.eval.Trial.Loss < w.eval.Precision.MinLoss:
			return s, nil
		case decreases:
			lo = s
		default:
			hi = s
		}
		w.eval.RejectTrial(w.it)
		if math.IsInf(hi.t, 1) {
			if err := w.checkUnbounded(s); err != nil {
				return lineSample{}, err
			}
			t, growth = extrapolate(s, slope, growth), 2*growth
			continue
		}
		t = interpolate(lo, hi, trial)
		if s.unresolved || hi.t-lo.t < minBracketWidth*hi.t {
			unresolvedCount++
		}
	}
	return w.acceptDecrease(direction, lo, slope)
}

// acceptDecrease falls back on a step that lowered the loss without flattening the slope, as at the edge of the objective's domain.
func (w workspace[T]) acceptDecrease(direction []T, lo lineSample, slope float64) (lineSample, error) {
	if !(lo.t > 0) || lo.unresolved {
		return lineSample{}, nil
	}
	s, err := w.sampleLine(direction, lo.t, slope)
	if s.change < 0 {
		return s, nil
	}
	return lineSample{}, err
}

func (w workspace[T]) sampleLine(direction []T, t, initialSlope float64) (lineSample, error) {
	e, s := w.eval, lineSample{t: t}
	e.Space.AxpyTo(e.TrialX(), t, direction, w.it.X)
	if e.Constraints != nil {
		s.clamped = e.Constraints.StopAtKinks(e.Trial.X, w.it.X)
	}
	defined, err := e.EvaluateCandidate(&e.Trial)
	if !defined {
		s.change, s.slope = math.NaN(), math.NaN()
		return s, err
	}
	if e.Constraints != nil {
		s.slope = e.Constraints.PathSlope(e.Trial.X, e.Trial.Grad, direction)
	} else {
		s.slope, e.Trial.GradSquares = e.Space.DotAndSquares(e.Trial.Grad, direction)
	}
	s.change, s.unresolved = w.lossChange(t * (initialSlope + s.slope) / 2)
	return s, nil
}

// lossChange returns the change in loss at the trial point. Where rounding hides that, it returns
// the estimate from the slopes at both ends (the approximate Wolfe condition of Hager and Zhang, 2005).
func (w workspace[T]) lossChange(estimate float64) (change float64, unresolved bool) {
	change, noise := w.eval.Trial.Loss-w.it.Loss, w.it.LossNoise()
	unresolved = math.Abs(change) <= noise
	if unresolved && estimate >= -noiseAllowance*noise {
		return estimate, true
	}
	return change, unresolved
}

// checkUnbounded ends the run if the loss has kept falling out to a trial point that counts as infinite.
func (w workspace[T]) checkUnbounded(s lineSample) error {
	magnitude, maxGrowth := kernel.MaxAbs(w.eval.Trial.X), w.eval.Precision.MaxGrowth
	if !s.unresolved && magnitude > maxGrowth && magnitude > maxGrowth*kernel.MaxAbs(w.it.X) {
		return termination.Unbounded(w.eval.Trial.Loss, magnitude)
	}
	return nil
}

// extrapolate estimates where the slope vanishes, within a factor of growth.
func extrapolate(s lineSample, initialSlope, growth float64) float64 {
	if s.slope > initialSlope {
		growth = min(growth, initialSlope/(initialSlope-s.slope))
	}
	return s.t * growth
}

// interpolate chooses the next trial inside a bracket.
func interpolate(lo, hi lineSample, trial int) float64 {
	const (
		geometricRatio               = 1000 // of the ends, past which the bracket is bisected in logarithms
		minFraction, maxFraction     = 0.1, 0.8
		lateMinFraction, earlyTrials = 1e-3, 2 // a search that has only shrunk may jump further
	)
	width := hi.t - lo.t
	if lo.t > 0 && hi.t > geometricRatio*lo.t {
		return math.Sqrt(lo.t) * math.Sqrt(hi.t)
	}
	least := minFraction
	if lo.t == 0 && trial > earlyTrials {
		least = lateMinFraction
	}
	a, b := lo.slope*width, hi.slope*width
	chord := hi.change - lo.change
	z := a + b - 3*chord
	root := math.Sqrt(z*z - a*b)
	u := 1 - (b+root-z)/(b-a+2*root) // the minimum of the cubic
	if parabola := -a / (2 * (chord - a)); !(u > 0 && u < 1) {
		u = parabola
	} else if chord > 0 && parabola < u {
		u = (u + parabola) / 2 // the cubic shrinks the step too little where the loss rises steeply
	}
	switch {
	case !math.IsNaN(u):
	case lo.t > 0:
		u = 0.5
	default:
		u = 2 * least
	}
	return lo.t + width*min(max(u, least), maxFraction)
}

// directionSearch sizes a direction from outside by a line search.
type directionSearch[T Float] struct {
	workspace[T]
	fillDirection func(dst []T)
	direction     []T
}

// NewDirectionSearch returns the method that searches along the direction that fillDirection writes.
func NewDirectionSearch[T Float](eval *problem.Evaluator[T], it *problem.Iterate[T], fillDirection func(dst []T)) Stepper[T] {
	return &directionSearch[T]{workspace[T]{eval, it}, fillDirection, eval.Space.New()}
}

func (m *directionSearch[T]) Step(float64) (Outcome, error) {
	m.fillDirection(m.direction)
	if m.it.Subgradient != nil {
		m.it.Subgradient.Restrict(m.direction, 0, len(m.direction))
	}
	end, err := m.searchLine(m.direction, m.eval.Space.Dot(m.it.ProjectedGrad(), m.direction))
	return Outcome{end.t > 0, end.t}, err
}

func (m *directionSearch[T]) Slots(*slots.Visitor[T]) {}
