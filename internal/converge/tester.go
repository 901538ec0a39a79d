// Package converge decides whether an iterate is a local minimum, and finds the cause if a run fails.
//
// A small step or gradient proves nothing by itself, so it only prompts a measurement of the
// curvature. The decision rests on the Newton step, which does not depend on units, learning rate
// or momentum, and is checked against the loss itself. The package reads the iterate and
// evaluates trial points; it never changes the iterate or the method.
package converge

import (
	"math"

	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/problem"
	"github.com/descent/descent/internal/slots"
	"github.com/descent/descent/internal/termination"
	"github.com/descent/descent/internal/vector"
)

// Float is the element type of a parameter vector.
type Float = problem.Float

// An Action is what the loop should do next.
type Action int

// The actions.
const (
	Continue Action = iota
	Stop
	Restart // at the evaluator's trial point
)

// A Decision is the result of a test.
type Decision struct {
	Action      Action
	ResetMethod bool              // the method's history does not apply at the restart point
	Stop        *termination.Stop // for the action Stop
	Note        string            // for the user, or empty
}

func stopFor(cause termination.Cause, format string, args ...any) Decision {
	return Decision{Action: Stop, Stop: termination.Stopf(cause, format, args...)}
}

func restartIf(found bool) Decision {
	if found {
		return Decision{Action: Restart}
	}
	return Decision{}
}

// A GainSource says how reliable the iterate's Gain is.
type GainSource int

// The sources.
const (
	NoGain          GainSource = iota
	QuasiNewtonGain            // too low along directions that the method has not taken lately
	ModelGain                  // from a preconditioner or a Jacobian
)

// A Tolerance bounds the gain by Relative·|loss| + Absolute.
type Tolerance struct{ Relative, Absolute float64 }

// A GaussNewtonModel is the curvature that the Jacobian of a least-squares objective gives at the iterate.
type GaussNewtonModel[T Float] interface {
	NewtonStep(dst []T) (fullRank bool)
	ExpectsGain() bool
	MatchesCurvature() (bool, error)
	LostRank(start []T, negligibleLoss float64) bool
}

// Config describes a run to its [Tester].
type Config[T Float] struct {
	Start       []T
	Convex      *Tolerance // if not nil, the objective is convex, and this is the whole test
	Gain        GainSource
	GaussNewton GaussNewtonModel[T]        // may be nil
	Differences interface{ Refine() bool } // makes an approximate gradient more accurate; may be nil

	SecondOrder  bool // the method plans steps from a model of the curvature
	LeavesSaddle bool // restart below a saddle point, rather than stop there
	NewtonSteps  bool // restart at the Newton point now and then
	Planned      bool // the run has a planned length
	AllowsNoise  bool // so a noisy objective is no reason to stop
}

// A prober evaluates trial points. After the first error, which the exported
// functions return, it takes the objective as undefined everywhere.
type prober[T Float] struct {
	eval *problem.Evaluator[T]
	it   *problem.Iterate[T]
	err  error
}

// probe evaluates the iterate plus t·direction as the trial point, and reports whether the objective is defined there.
func (p *prober[T]) probe(t float64, direction []T) bool {
	p.eval.Space.AxpyTo(p.eval.TrialX(), t, direction, p.it.X)
	return p.evaluateTrial()
}

// evaluateTrial projects the trial point onto the bounds, and evaluates it.
func (p *prober[T]) evaluateTrial() bool {
	p.eval.Constraints.Project(p.eval.Trial.X)
	return p.evaluate(&p.eval.Trial)
}

func (p *prober[T]) evaluate(point *problem.Point[T]) (defined bool) {
	point.Loss = math.NaN()
	p.eval.Space.Ensure(&point.Grad)
	if p.err == nil {
		defined, p.err = p.eval.EvaluateCandidate(point)
	}
	return defined
}

// probeLoss is probe that returns the loss, which is NaN where the objective is undefined.
func (p *prober[T]) probeLoss(t float64, direction []T) float64 {
	if defined := p.probe(t, direction); !defined {
		return math.NaN()
	}
	return p.eval.Trial.Loss
}

// A Tester is the default optimality test of one run.
type Tester[T Float] struct {
	prober[T]
	config  Config[T]
	history *History
	tol     *tolerances
	model   quadraticModel[T]

	trigger     float64 // the gradient norm at which to test next
	anchor      []T     // the iterate at the last power of two of steps
	passCount   int     // steps in a row whose Gain met the convex tolerance
	notedSaddle bool
	noisy       bool
}

// Init binds the tester to a run. It must not be copied afterwards.
func (t *Tester[T]) Init(eval *problem.Evaluator[T], it *problem.Iterate[T], history *History, config Config[T]) {
	t.prober, t.history, t.config, t.tol = prober[T]{eval: eval, it: it}, history, config, tolerancesOf(eval.Precision)
	t.model.init(&t.prober, history, config.Start)
}

// Slots visits the state.
func (t *Tester[T]) Slots(s *slots.Visitor[T]) {
	s.Vector("reach", &t.model.scale)
	s.Vector("anchor", &t.anchor)
	s.Float("trigger", &t.trigger)
	s.Int("passes", &t.passCount)
}

// IsNoisy reports whether the objective has been found to make random draws, which [Config.AllowsNoise] permits.
func (t *Tester[T]) IsNoisy() bool { return t.noisy }

// IsGradientSmall reports whether the gradient has shrunk enough to prompt a test.
func (t *Tester[T]) IsGradientSmall() bool { return t.it.GradNorm <= t.trigger }

// TrackGrowth must be called at step 0 and at each power of two. It records
// the scales of the parameters, and follows any steady growth to its end.
func (t *Tester[T]) TrackGrowth() (Decision, error) {
	step, space := t.it.Step, &t.eval.Space
	if step == 0 {
		t.trigger = t.initialTrigger()
	}
	// A long planned run is seldom tested, and then the scales of the start must do.
	longPlan := t.config.Planned && space.Len() >= vector.MinParallelLen
	if t.config.Convex != nil && step == 0 || t.config.Convex == nil && !longPlan && (step <= 1 || step >= firstScaleUpdateStep) {
		t.model.updateScales()
	}
	var decision Decision
	if t.config.Convex != nil || t.config.Planned || step < firstGrowthCheckStep {
		return decision, nil
	}
	if t.anchor != nil && space.Norm(t.it.X) > minSteadyGrowth*space.Norm(t.anchor) {
		kernel.Sub(t.anchor, t.it.X, t.anchor)
		t.model.span = math.Abs(t.model.fall())
		_, decision = t.followRay(t.anchor, false)
	}
	copy(space.Ensure(&t.anchor), t.it.X)
	return decision, t.err
}

func (t *Tester[T]) initialTrigger() float64 {
	switch {
	case t.config.SecondOrder:
		return math.Inf(1)
	case t.config.Convex != nil:
		return convexTriggerRatio * t.it.GradNorm
	}
	return math.Sqrt(t.tol.gainOfFall) * t.it.GradNorm
}

// Check tests an iterate of a run that is making progress. At most steps it evaluates nothing.
func (t *Tester[T]) Check() (decision Decision, err error) {
	switch {
	case t.config.Convex != nil && t.config.Gain != NoGain:
		decision = t.checkEstimatedGain()
	case t.IsGradientSmall() && t.isGainEstimateSmall():
		decision = t.testOptimality(false)
	case t.needsNewtonStep():
		t.model.measure(true)
		decision = restartIf(t.tryZeroingParameters() || t.tryNewtonStep())
	}
	return decision, t.err
}

// CheckStalled tests an iterate from which the method makes no progress.
func (t *Tester[T]) CheckStalled() (Decision, error) {
	decision := t.testOptimality(true)
	return decision, t.err
}

// needsNewtonStep reports whether a Newton step is due. On a small problem
// that L-BFGS has not solved quickly, a few are worth hundreds of its own.
func (t *Tester[T]) needsNewtonStep() bool {
	n, step := len(t.it.X), t.it.Step
	return t.config.NewtonSteps && step >= firstNewtonStep && n <= maxDenseLen && step%max(minNewtonInterval, 2*n) == 0
}

// isGainEstimateSmall reports whether the method's own estimate leaves a measurement worth its cost.
func (t *Tester[T]) isGainEstimateSmall() bool {
	if !t.config.SecondOrder {
		return true
	}
	gain, limit := t.it.Gain, t.tol.gainOfFall*t.model.fall()
	return gain <= limit && (t.config.GaussNewton != nil || gain <= max(limit/gainUnderestimate, t.tol.gainOfLoss*math.Abs(t.it.Loss)))
}

func (t *Tester[T]) convexLimit() float64 {
	return t.config.Convex.Relative*math.Abs(t.it.Loss) + t.config.Convex.Absolute
}

func (t *Tester[T]) checkEstimatedGain() Decision {
	t.passCount++
	if !(t.it.Gain <= t.convexLimit()) {
		t.passCount = 0
	}
	if t.passCount >= requiredPasses || t.passCount > 0 && t.config.Gain == ModelGain {
		return stopFor(termination.Minimum, "%s", gainReason(t.it.Gain, t.convexLimit()))
	}
	return Decision{}
}

// postpone sets the next test for when the gradient has shrunk by about the factor that this one missed by.
func (t *Tester[T]) postpone(factor float64) {
	if math.IsNaN(factor) {
		factor = 0
	}
	t.trigger = t.it.GradNorm * min(max(factor/2, minTriggerRatio), maxTriggerRatio)
}
