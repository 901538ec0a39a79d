package descent

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/descent/descent/internal/converge"
	"github.com/descent/descent/internal/device"
	"github.com/descent/descent/internal/device/cpu"
	"github.com/descent/descent/internal/optim"
	"github.com/descent/descent/internal/problem"
	"github.com/descent/descent/internal/vector"
)

// activeMethod is the running form of the method option. Exactly one of optimizer, stepper and sweeper is set.
type activeMethod[T Float] struct {
	state     *runState[T]
	optimizer *optim.Optimizer[T]
	stepper   optim.Stepper[T]
	sweeper   Sweeper[T]

	planner     optim.Planner // the stepper, if it is one
	refresher   Refresher[T]
	customState Stateful[T]
	automatic   bool // no method was named

	info     converge.MethodInfo
	baseRate float64 // the learning rate before its schedule; 0 until it is measured
	rateCut  float64 // what recoveries have left of it
}

// hasLearningRate reports whether the loop sets the length of the method's steps.
func (m *activeMethod[T]) hasLearningRate() bool { return m.stepper == nil }

func (m *activeMethod[T]) init(s *runState[T], preconditioner Preconditioner[T]) error {
	m.state, m.rateCut, m.automatic = s, 1, s.method == nil
	if m.automatic {
		s.method = defaultMethod(s)
	}
	rule, err := m.selectMethod(preconditioner)
	switch {
	case err != nil:
		return err
	case rule != nil:
		return m.initOptimizer(rule)
	case m.stepper != nil && (s.schedule != nil || s.clip > 0):
		return optionError("%s chooses its own steps, so it takes no schedule or clipping; give a method and a rate", methodName(s.method))
	}
	m.planner, _ = m.stepper.(optim.Planner)
	if s.weightDecay.Rate > 0 {
		return s.eval.AddWeightDecay(s.weightDecay.Rate, s.cutSegments(nil))
	}
	return nil
}

func defaultMethod[T Float](s *runState[T]) Option {
	_, canSweep := s.objective.(Sweeper[T])
	_, isLeastSquares := s.objective.(LeastSquares[T])
	switch {
	case s.eval.Stochastic && canSweep:
		return Sweep{}
	case s.eval.Stochastic:
		return Adam{}
	case isLeastSquares && s.l1.Strength == 0 && s.weightDecay.Rate == 0:
		return LevenbergMarquardt{}
	}
	return LBFGS{}
}

func methodName(method Option) string {
	return strings.TrimPrefix(fmt.Sprintf("%T", method), "descent.")
}

// selectMethod returns the update rule of a first-order method, or else sets the stepper or the sweeper.
func (m *activeMethod[T]) selectMethod(preconditioner Preconditioner[T]) (optim.Rule, error) {
	s := m.state
	eval, it := &s.eval, &s.it
	switch method := s.method.(type) {
	case GD:
		if method.Rate > 0 || eval.Stochastic || s.schedule != nil || s.clip > 0 {
			return method.newRule(), nil
		}
		m.stepper = optim.NewSteepestDescent(eval, it)
	case firstOrderMethod:
		return method.newRule(), nil
	case AdaptiveGD:
		m.stepper = optim.NewAdaptiveGD(eval, it)
	case FISTA:
		m.stepper = optim.NewFISTA(eval, it, method.Rate)
		if method.Rate > 0 {
			m.info.StabilityLimit = optim.FISTAStabilityLimit
		}
	case LBFGS:
		m.refresher, _ = preconditioner.(Refresher[T])
		if model, ok := preconditioner.(ProximalPreconditioner[T]); ok && eval.Constraints != nil {
			m.stepper = optim.NewProximalNewton(eval, it, model)
		} else {
			m.stepper = optim.NewLBFGS(eval, it, cmp.Or(method.Memory, optim.DefaultMemory), preconditioner)
		}
	case LevenbergMarquardt:
		return nil, m.selectLevenbergMarquardt()
	case Sweep:
		return nil, m.selectSweep()
	case Custom[T]:
		return m.selectCustom(method)
	default:
		return nil, typeMismatch[T](method)
	}
	return nil, nil
}

func (m *activeMethod[T]) selectLevenbergMarquardt() error {
	s := m.state
	objective, ok := s.objective.(LeastSquares[T])
	switch {
	case !ok:
		return optionError("Levenberg-Marquardt needs a least-squares objective; use another method")
	case s.l1.Strength > 0 || s.weightDecay.Rate > 0 || s.eval.Stochastic:
		return optionError("Levenberg-Marquardt takes no L1 penalty, weight decay or batches; use another method")
	}
	method := optim.NewLevenbergMarquardt(&s.eval, &s.it, objective)
	m.stepper, s.eval.Host.Function = method, method
	return nil
}

func (m *activeMethod[T]) selectSweep() error {
	s := m.state
	m.sweeper, _ = s.objective.(Sweeper[T])
	switch {
	case m.sweeper == nil:
		return optionError("the method Sweep needs an objective with a Sweep method")
	case s.isConstrained() || s.weightDecay.Rate > 0 || s.clip > 0 || s.accumulate > 1:
		return optionError("a sweep applies its own penalties, so it takes no bounds, L1, weight decay, clipping or accumulation")
	}
	m.baseRate = cmp.Or(s.rate, defaultSweepRate)
	return nil
}

func (m *activeMethod[T]) selectCustom(custom Custom[T]) (optim.Rule, error) {
	s := m.state
	if custom.Method == nil {
		return nil, optionError("the custom method is nil")
	}
	m.customState, _ = custom.Method.(Stateful[T])
	fillDirection := func(dst []T) { custom.Method.Direction(dst, s.publicState(1)) }
	if custom.Rate > 0 {
		return &optim.Directed{FillDirection: func() { fillDirection(cpu.Data(m.optimizer.State(optim.DirectionOperand))) }}, nil
	}
	m.stepper = optim.NewDirectionSearch(&s.eval, &s.it, fillDirection)
	return nil, nil
}

func (m *activeMethod[T]) initOptimizer(rule optim.Rule) error {
	s, traits := m.state, rule.Traits()
	if traits.Proximal == nil && s.isConstrained() {
		return optionError("%s takes neither bounds nor an L1 penalty; use another method", methodName(s.method))
	}
	m.info.StabilityLimit, m.info.Momentum, m.baseRate = traits.StabilityLimit, traits.Momentum, cmp.Or(s.rate, traits.DefaultRate)
	if s.eval.Stochastic {
		m.baseRate = cmp.Or(s.rate, traits.DefaultBatchRate)
	}
	segments, matrices, err := m.layOutParameters(traits)
	// Optimality tests, constraints and custom directions read the iterate on the host at every step.
	if _, isBuiltIn := s.method.(firstOrderMethod); err == nil && isBuiltIn && s.eval.Stochastic && !s.isConstrained() {
		err = s.moveToDevice()
	}
	if err == nil && s.weightDecay.Rate > 0 && !traits.DecoupledDecay {
		err = s.eval.AddWeightDecay(s.weightDecay.Rate, segments)
	}
	if err != nil {
		return err
	}
	m.optimizer, err = optim.NewOptimizer(rule, optim.Config[T]{
		Vectors: s.eval.Vectors, Segments: segments, Matrices: matrices, Constraints: s.eval.Constraints, Clip: s.clip, Decay: s.eval.Decay,
	})
	return err
}

// layOutParameters returns the segments of a rule's update, and the matrices that it orthogonalizes.
func (m *activeMethod[T]) layOutParameters(traits optim.Traits) (segments []device.Segment, orthogonalized []device.Matrix, err error) {
	s, n := m.state, len(m.state.start)
	interleave := traits.Interleave && n >= vector.MinParallelLen
	var matrices []device.Matrix
	named, hasMatrices := s.objective.(Matrices)
	if hasMatrices && (interleave || traits.Orthogonalization != nil) {
		for _, matrix := range named.Matrices() {
			matrices = append(matrices, device.Matrix(matrix))
		}
	}
	if traits.Orthogonalization != nil {
		orthogonalized, err = matrices, sortAndValidateMatrices(matrices, n)
		if len(matrices) == 0 {
			s.addNote("there are no weight matrices, so %s updates every parameter by AdamW", methodName(s.method))
		}
	}
	if err != nil {
		return nil, nil, err
	}
	segments = s.cutSegments(orthogonalized)
	if interleave && hasMatrices {
		problem.InterleaveSegments(segments, n, matrices)
	}
	return segments, orthogonalized, nil
}

func sortAndValidateMatrices(matrices []device.Matrix, n int) error {
	slices.SortFunc(matrices, func(a, b device.Matrix) int { return cmp.Compare(a.Offset, b.Offset) })
	end := 0
	for _, m := range matrices {
		if m.Offset < end || m.Rows < 1 || m.Cols < 1 || m.Rows > (n-m.Offset)/m.Cols {
			return optionError("the matrix %+v overlaps another or lies outside the %d parameters", m, n)
		}
		end = m.Offset + m.Rows*m.Cols
	}
	return nil
}

// prepareStep sets the iterate's learning rate, or plans the step and sets its gain.
func (m *activeMethod[T]) prepareStep(tester *converge.Tester[T]) (err error) {
	if m.planner != nil {
		m.planStep()
	} else if m.hasLearningRate() {
		if m.baseRate == 0 {
			m.baseRate, err = m.measureRate(tester)
		}
		m.scheduleRate()
	}
	return err
}

func (m *activeMethod[T]) planStep() {
	s := m.state
	if m.refresher != nil {
		if changed := m.refresher.Refresh(s.publicState(1)); changed {
			m.planner.Reset()
		}
	}
	s.it.Gain, s.it.NoiseFloor = m.planner.Plan()
}

func (m *activeMethod[T]) scheduleRate() {
	s := m.state
	s.it.Rate = m.baseRate * m.rateCut
	if s.schedule != nil {
		s.it.Rate *= s.schedule.Factor(s.it.Step, s.horizon)
	}
}

// measureRate derives a learning rate from the largest Hessian eigenvalue.
func (m *activeMethod[T]) measureRate(tester *converge.Tester[T]) (float64, error) {
	s := m.state
	err := s.download()
	if err == nil && !s.eval.Stochastic && s.planned > 0 {
		err = tester.DetectNoise()
	}
	if err != nil {
		return optim.InitialRate(&s.eval, &s.it), err
	}
	diagnoser := tester.Diagnoser(m.info)
	switch eigenvalue := diagnoser.LargestEigenvalue(converge.Coarse); {
	case !(eigenvalue > 0):
		return optim.InitialRate(&s.eval, &s.it), diagnoser.Err()
	case s.eval.Stochastic || tester.IsNoisy():
		// Other batches may have a higher curvature, and momentum amplifies their noise.
		return (1 - m.info.Momentum) / (2 * eigenvalue), nil
	default:
		return 1 / eigenvalue, nil
	}
}

// runSweep takes the step of [Sweep], since only that reveals the loss.
func (m *activeMethod[T]) runSweep() (err error) {
	s := m.state
	if err := s.eval.CheckBudget(); err != nil {
		return err
	}
	if s.eval.Best() == nil {
		s.eval.StoreBest(s.x)
	}
	m.scheduleRate()
	s.eval.Count++
	s.it.Loss, err = s.eval.Host.CheckLoss(m.sweeper.Sweep(s.it.X, s.it.Rate))
	return err
}

// step moves the iterate, and reports whether it could.
func (m *activeMethod[T]) step() (moved bool, err error) {
	s := m.state
	if o := m.optimizer; o != nil {
		o.Step, o.Rate, o.GradNorm = s.it.Step, s.it.Rate, s.it.GradNorm
		if s.weightDecay.Rate > 0 {
			o.WeightDecay = m.decoupledDecay()
		}
		s.gradientValid = false
		return true, o.Update(s.x, s.grad)
	}
	if m.stepper == nil {
		return true, nil
	}
	damping := 1.0
	if s.eval.Stochastic { // so that the noise of batches dies away over the run
		damping = Linear{}.Factor(s.it.Step, s.horizon) / 2
	}
	outcome, err := m.stepper.Step(damping)
	s.it.Rate = outcome.Rate
	if outcome.Accepted {
		s.eval.AcceptTrial(&s.it)
	}
	return outcome.Accepted, err
}

func (m *activeMethod[T]) decoupledDecay() float64 {
	s := m.state
	switch {
	case s.eval.Decay != nil:
		return 0
	case s.weightDecay.Schedule != nil:
		return s.weightDecay.Rate * s.weightDecay.Schedule.Factor(s.it.Step, s.horizon)
	}
	return s.weightDecay.Rate
}

// Slots visits all of the method's state but its learning rate.
func (m *activeMethod[T]) Slots(s *Slots[T]) {
	if m.optimizer != nil {
		m.optimizer.Slots(&s.visitor)
	}
	if m.stepper != nil {
		m.stepper.Slots(&s.visitor)
	}
	if m.customState != nil {
		m.customState.Slots(s)
	}
}
