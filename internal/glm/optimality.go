package glm

import (
	"fmt"
	"math"
	"slices"

	"github.com/descent/descent"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/store"
)

// An optimalityTest stops a run when the decrease that its preconditioner predicts is within a tolerance.
type optimalityTest[T kernel.Float] struct {
	*hessianPreconditioner[T]
	tolerance float64 // on the predicted decrease, relative to the loss
	nullLoss  float64 // of the model without features

	existenceUnproven int              // 1 until the problem is known to have a finite optimum
	existence         existenceVerdict // set if the test ends a run as unbounded
	certificate       *certificate     // optional

	l1           []float64
	step, buffer []float64
}

// newOptimalityTest returns a test that, if unproven is set, also decides whether there is a finite optimum.
func newOptimalityTest[T kernel.Float](p, sample *problem[T], tolerance, nullLoss float64, unproven bool) *optimalityTest[T] {
	t := &optimalityTest[T]{hessianPreconditioner: newHessianPreconditioner(p, sample), tolerance: tolerance, nullLoss: nullLoss, step: make([]float64, p.size())}
	if unproven {
		t.existenceUnproven = 1
	}
	t.afterRefresh = t.tryExistenceProof
	if p.l1 > 0 {
		t.l1, t.buffer = p.l1Weights(), make([]float64, p.size())
	}
	return t
}

// Slots implements [descent.Stateful].
func (t *optimalityTest[T]) Slots(s *descent.Slots[float64]) {
	s.Int("level", &t.level)
	s.Int("doubt", &t.existenceUnproven)
	s.Vector("at", &t.measuredAt)
	s.Float("loss", &t.measuredLoss)
	s.Float("gain", &t.lastGain)
	s.Int("evaluations", &t.measuredEvaluations)
	s.Int("pending", &t.changed)
}

// solveProximal sets step to the minimiser of the lasso's quadratic model, and returns the decrease. It needs a full Hessian.
func (t *optimalityTest[T]) solveProximal(step, theta, grad []float64) float64 {
	const minTolerance, maxTolerance = 1e-8, 1e-2
	return proximalStep(&t.full.matrix, step, t.buffer, theta, grad, t.l1, min(max(100*t.tolerance, minTolerance), maxTolerance))
}

// A proximalPreconditioner turns L-BFGS into the proximal Newton method.
type proximalPreconditioner[T kernel.Float] struct{ *optimalityTest[T] }

// ProximalStep implements [descent.ProximalPreconditioner].
func (t proximalPreconditioner[T]) ProximalStep(dst, theta, grad []float64) {
	t.solveProximal(dst, theta, grad)
}

// lbfgsMemory is the longest history that is cheap beside a pass.
func (p *problem[T]) lbfgsMemory() int {
	const minMemory, maxMemory, cellsPerValue = 5, 20, 8
	return min(max(minMemory, p.data.Cells()/(cellsPerValue*p.size())), maxMemory)
}

// lbfgsOptions configure L-BFGS with the test's preconditioner.
func (t *optimalityTest[T]) lbfgsOptions() []descent.Option {
	p := t.problem
	var preconditioner descent.Preconditioner[float64] = t.hessianPreconditioner
	if t.l1 != nil && hessianLevel(t.level) >= sampledLevel {
		preconditioner = proximalPreconditioner[T]{t}
	}
	return append(penaltyOptions(p), descent.LBFGS{Memory: p.lbfgsMemory()}, descent.Precondition(preconditioner))
}

// predictDecrease estimates how far the loss is above its minimum, and sets t.step to the corresponding step, up to sign.
func (t *optimalityTest[T]) predictDecrease(theta, grad []float64) float64 {
	if t.l1 != nil && t.full != nil {
		return t.solveProximal(t.step, theta, grad)
	}
	if t.l1 != nil {
		minNormSubgradient(t.buffer, theta, grad, t.l1)
		grad = t.buffer
	}
	t.Precondition(t.step, grad)
	return kernel.Dot(t.step, grad) / 2
}

// remeasure evaluates the gradient and Hessian where a run ended, and returns that state and its predicted decrease.
func (t *optimalityTest[T]) remeasure(res *result) (*descent.State[float64], float64) {
	s := &descent.State[float64]{X: res.X, Grad: make([]float64, len(res.X)), Loss: res.Loss}
	t.problem.Evaluate(s.X, s.Grad)
	t.measure(s)
	return s, t.predictDecrease(s.X, s.Grad)
}

// roundingDecrease is the predicted decrease that rounding error in a sweep can cause by itself.
func (t *optimalityTest[T]) roundingDecrease(s *descent.State[float64]) float64 {
	const minOfNullLoss = 1e-30
	p := t.problem
	var termSquares, curvature float64
	for c := range p.outputs {
		for j, square := range p.uncentredSquare {
			termSquares += square * s.X[c*p.width+j] * s.X[c*p.width+j]
		}
	}
	if t.full == nil {
		curvature, t.condition = t.approximate.meanCurvature, 1
	} else {
		curvature = t.full.meanCurvature
	}
	if t.condition == 0 {
		t.condition = t.full.Condition()
	}
	eps := epsilon[T]()
	gradientError := 64 * t.condition / float64(p.data.Rows()) * math.Abs(s.Loss)
	if store.IsFloat32[T]() {
		termSquares /= 16 // no safety factor: float32 needs all its precision to match float64
	}
	return eps*eps*(4*curvature*termSquares+gradientError) + minOfNullLoss*t.nullLoss
}

// SeeksMinimum tells the loop that the rule fires only at a minimum.
func (*optimalityTest[T]) SeeksMinimum() {}

// Check implements [descent.Rule].
func (t *optimalityTest[T]) Check(s *descent.State[float64]) (descent.Status, string) {
	if c := t.certificate; c != nil && slices.Equal(c.theta, s.X) {
		return c.status, c.reason
	}
	status, reason := t.decide(s)
	if !t.isUnreliable() {
		return status, reason
	}
	t.existence = existenceVerdict{}
	return t.problem.stopStatus(s.Step)
}

// isUnreliable reports whether the last measurement may have been truncated.
func (t *optimalityTest[T]) isUnreliable() bool { return t.problem.truncates && t.problem.shouldStop() }

func (t *optimalityTest[T]) decide(s *descent.State[float64]) (descent.Status, string) {
	const maxBoundRatio = 1000 // of ridgeDecreaseBound, which is loose, to the threshold
	t.ensureMeasured(s)
	if t.existenceUnproven != 0 {
		t.existence = t.testExistence(s)
		if t.existence.reason != "" {
			return descent.Unbounded, t.existence.reason
		}
	}
	threshold := t.tolerance*math.Abs(s.Loss) + t.roundingDecrease(s)
	if s.Gain > threshold || t.awaitsExistenceProof() {
		return descent.Running, ""
	}
	decrease := t.predictDecrease(s.X, s.Grad)
	if decrease <= threshold && !t.problem.family.Quadratic && t.isStale(s) {
		t.measure(s)
		decrease = t.predictDecrease(s.X, s.Grad)
	}
	if !(decrease <= threshold) || t.full == nil && t.ridgeDecreaseBound(s) > maxBoundRatio*threshold {
		return descent.Running, ""
	}
	return descent.Converged, convergedReason(decrease, threshold)
}

// awaitsExistenceProof is false without a full Hessian, since the proof is then a stage of its own.
func (t *optimalityTest[T]) awaitsExistenceProof() bool {
	return t.existenceUnproven != 0 && t.full != nil
}

// ridgeDecreaseBound is the largest decrease that strong convexity allows in the coordinates with an L2
// penalty. It guards against a block-diagonal Hessian that overestimates a small eigenvalue.
func (t *optimalityTest[T]) ridgeDecreaseBound(s *descent.State[float64]) (bound float64) {
	p, grad := t.problem, s.Grad
	if t.l1 != nil {
		grad = t.buffer // as predictDecrease left it
	}
	for c := range p.outputs {
		for j, g := range p.output(grad, c) {
			if ridge := p.ridge[j]; ridge > 0 {
				bound += g * g / (2 * ridge)
			}
		}
	}
	return bound
}

// acceptIfAtRounding reports a stalled run as converged if a new Hessian shows that only rounding error stopped it.
func (t *optimalityTest[T]) acceptIfAtRounding(res *result) {
	const tolerance, safetyFactor = 1e-9, 100
	s, decrease := t.remeasure(res)
	if threshold := tolerance*math.Abs(s.Loss) + safetyFactor*t.roundingDecrease(s); decrease <= threshold && !t.isUnreliable() {
		res.Status, res.Reason = descent.Converged, convergedReason(decrease, threshold)
	}
}

// needsFloat64 reports whether the rounding of features costs a significant share of the loss.
func (t *optimalityTest[T]) needsFloat64(res *result) bool {
	const maxRelativeError = 2e-8
	return t.roundingDecrease(&descent.State[float64]{X: res.X, Loss: res.Loss}) > maxRelativeError*math.Abs(res.Loss)
}

func convergedReason(decrease, threshold float64) string {
	return fmt.Sprintf("the loss is within about %.2g of its minimum, under the tolerance of %.2g", decrease, threshold)
}
