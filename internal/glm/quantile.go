package glm

import (
	"fmt"
	"math"
	"slices"

	"github.com/descent/descent"
	"github.com/descent/descent/internal/advice"
	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/kernel"
)

// A certificate is the outcome of a stage that has decided convergence at a point by itself.
type certificate struct {
	theta  []float64
	loss   float64
	steps  int
	status descent.Status
	reason string
}

// A smoothedAbs is √(r² + smoothing²), with the damped second derivative that a Newton step assumes.
type smoothedAbs struct {
	smoothing float64
	// previous is the smoothing at which the iterate was last centred. Linearising about its
	// dual variable, as a primal-dual method does, keeps the first step at a new smoothing in range.
	previous float64
	damping  float64 // 0 is Newton's method, and 1 iteratively reweighted least squares, which always descends
}

func (a smoothedAbs) derivatives(r float64) (first, second float64) {
	value := math.Sqrt(r*r + a.smoothing*a.smoothing)
	first = r / value
	if a.previous == a.smoothing {
		return first, (a.smoothing*a.smoothing + a.damping*r*r) / (value * value * value)
	}
	return first, (1 - (1-a.damping)*first*r/math.Sqrt(r*r+a.previous*a.previous)) / value
}

// The indices of a gap's [scalarSums].
const (
	sumObjective     = iota // without smoothing
	sumGap                  // between that and the dual objective
	sumInfeasibility        // of the dual variables
	sumSmoothingGap         // the gap at the smoothed optimum
)

// addGap adds the terms of weight·|r| to sums, for a Newton step that changes r by −change.
func (a smoothedAbs) addGap(sums *scalarSums, weight, r, change float64) {
	first, second := a.derivatives(r)
	dual, magnitude := first-second*change, math.Abs(r)
	sums[sumObjective] += weight * magnitude
	sums[sumGap] += weight * (magnitude - min(max(dual, -1), 1)*r)
	sums[sumInfeasibility] += weight * max(math.Abs(dual)-1, 0)
	sums[sumSmoothingGap] += weight * (magnitude - first*r)
}

// A quantileSolver minimises the quantile loss where the Hessian is too large to form. It is a path-following
// method: damped Newton steps by conjugate gradients on the smoothed loss and L1 penalty, as the smoothing falls.
// The linearised derivatives after a step solve the dual's equations, which bounds the distance to the optimum.
type quantileSolver[T kernel.Float] struct {
	*designOperator[T]
	abs       smoothedAbs
	asymmetry float64   // the loss is asymmetry·r + |r|/2
	l1Weights []float64 // of the scaled coordinates sizes·θ, which are in the units of the residuals
	sizes     []float64

	theta, grad, step, l1Diagonal, inverseDiagonal []float64
	byRows                                         *rowPreconditioner // nil unless the rows are few
}

// solveQuantile minimises from start until the duality gap is at most relativeTolerance times the
// loss plus absoluteTolerance. It also returns the last smoothing. If the fit must stop, the status is Running.
func solveQuantile[T kernel.Float](p *problem[T], start []float64, relativeTolerance, absoluteTolerance float64) (*certificate, float64) {
	const (
		maxSteps, maxStepsPerSmoothing = 1000, 100
		solveShare                     = 0.1 // of the threshold, below which the error of a solve does not matter
		centredRatio                   = 2   // of the duality gap to that of the smoothed optimum, below which the smoothing falls
		smoothingShrink                = 3
		dampingShrink                  = 5
	)
	s := newQuantileSolver(p, start)
	c := &certificate{theta: s.theta}
	sums := scalarSums{sumObjective: s.abs.smoothing, sumSmoothingGap: s.abs.smoothing}
	var threshold float64
	for lastShrink := 0; ; c.steps++ {
		value := s.linearize()
		solveError := s.solveNewton(sums[sumObjective], max(sums[sumSmoothingGap], solveShare*threshold))
		sums = s.measureGap()
		theta, objective := s.roundToZeros(sums[sumObjective])
		if p.shouldStop() {
			return c, s.abs.smoothing
		}
		dualGap := sums[sumGap] + sums[sumInfeasibility]*sums[sumObjective]
		gap := dualGap + solveError + objective - sums[sumObjective]
		threshold = relativeTolerance*objective + absoluteTolerance
		if gap <= threshold {
			return &certificate{theta, objective, c.steps, descent.Converged, convergedReason(max(gap, 0), threshold)}, s.abs.smoothing
		}
		if c.steps-lastShrink == maxStepsPerSmoothing || c.steps == maxSteps {
			reason := fmt.Sprintf("the duality gap of the quantile loss stays at %.2g, above the tolerance of %.2g; a larger %v makes the problem easier", gap, threshold, advice.L2)
			return &certificate{theta, objective, c.steps, descent.Stalled, reason}, s.abs.smoothing
		}
		length := s.backtrack(value)
		s.abs.previous = s.abs.smoothing
		if length == 1 {
			s.abs.damping /= dampingShrink
		} else if length < 0.5 {
			s.abs.damping = min(1, s.abs.damping/length)
		}
		if dualGap < centredRatio*sums[sumSmoothingGap] {
			s.abs.smoothing, lastShrink = s.abs.smoothing/smoothingShrink, c.steps
		}
	}
}

func newQuantileSolver[T kernel.Float](p *problem[T], start []float64) *quantileSolver[T] {
	vector := func() []float64 { return make([]float64, p.width) }
	scale := residualScale(p, start)
	s := &quantileSolver[T]{
		designOperator: newDesignOperator(p), abs: smoothedAbs{scale, scale, 1}, asymmetry: 0.5 - p.loss.Quantile,
		l1Weights: p.l1Weights(), sizes: vector(),
		theta: slices.Clone(start), grad: vector(), step: vector(), l1Diagonal: vector(), inverseDiagonal: vector(),
	}
	if rowPreconditionerValues(p) > 0 && p.isPenalised() {
		s.byRows = newRowPreconditioner(p.data.Rows(), p.width)
	}
	s.rowHessian = func(h, z, y []float64) {
		for r := range h {
			_, second := s.abs.derivatives(z[r] - y[r])
			h[r] = second / 2
		}
	}
	for j := range s.sizes {
		s.sizes[j] = 1
		if p.scale[j] != 0 {
			s.sizes[j] = p.entrySize(j)
		}
		s.l1Weights[j] /= s.sizes[j]
	}
	return s
}

// objective moves the operator's point to θ, and returns the loss and penalties under the given smoothing.
func (s *quantileSolver[T]) objective(theta []float64, smoothing float64) float64 {
	function := s.loss
	function.Smoothing = smoothing
	s.setPoint(theta)
	value := s.sweep(nil, func(t *operatorTile, _ *block.Linear[float64]) {
		t.sums[0] += function.Evaluate(t.dz, t.z, t.Y, t.Weights)
	})[0]
	for j, v := range theta {
		value += s.ridge[j]*v*v/2 + s.l1Weights[j]*math.Hypot(s.sizes[j]*v, smoothing)
	}
	return value
}

// linearize sets the gradient and the diagonal preconditioner at θ, and returns the smoothed objective.
func (s *quantileSolver[T]) linearize() float64 {
	value := s.objective(s.theta, s.abs.smoothing)
	s.multiply(s.grad, nil, func(t *operatorTile) {
		for r, y := range t.Y {
			first, _ := s.abs.derivatives(t.z[r] - y)
			t.dz[r] = s.asymmetry + first/2
		}
	})
	s.sweep(nil, s.addSquares)
	squares := s.totalTransposed()
	// With few rows, the Hessian is the penalty's diagonal plus a matrix of low rank, which that diagonal alone preserves.
	isUnderdetermined := s.data.Rows() < s.freeCount() || s.byRows != nil
	for j, sum := range slices.Concat(squares.Bias, squares.Dense, squares.Sparse) {
		first, second := s.abs.derivatives(s.sizes[j] * s.theta[j])
		s.grad[j] += s.ridge[j]*s.theta[j] + s.l1Weights[j]*s.sizes[j]*first
		s.l1Diagonal[j] = s.l1Weights[j] * s.sizes[j] * s.sizes[j] * second
		if isUnderdetermined && s.ridge[j]+s.l1Diagonal[j] > 0 {
			sum = 0
		}
		if s.scale[j] != 0 {
			s.inverseDiagonal[j] = 1 / (sum*s.scale[j]*s.scale[j]/s.weight + s.ridge[j] + s.l1Diagonal[j])
		}
	}
	if s.byRows != nil {
		s.factorizeRows(s.byRows, s.inverseDiagonal)
	}
	return value
}

// addSquares adds each row's curvature times its squared features to sums.
func (s *quantileSolver[T]) addSquares(t *operatorTile, sums *block.Linear[float64]) {
	s.rowHessian(t.h, t.z, t.Y)
	for r, h := range t.h {
		h *= t.Weight(r)
		sums.Bias[0] += h
		for j, v := range t.Row(r) {
			centred := v - s.centre[j]
			sums.Dense[j] += h * centred * centred
		}
		indices, values := t.SparseRow(r)
		for i, j := range indices {
			sums.Sparse[j] += h * block.ValueAt(values, i) * block.ValueAt(values, i)
		}
	}
}

// solveNewton sets step to minus the Newton step, aiming at an error of maxError in the duality gap, and returns
// that error. distance is an estimate of how far the outputs may be from their optimum.
func (s *quantileSolver[T]) solveNewton(distance, maxError float64) (solveError float64) {
	const productsPerCoordinate, tolerance = 4, 1e-2
	multiply := func(dst, v []float64) {
		s.multiplyHessian(dst, v)
		for j, diagonal := range s.l1Diagonal {
			dst[j] += diagonal * v[j]
		}
	}
	precondition := func(dst, v []float64) { kernel.Mul(dst, v, s.inverseDiagonal) }
	if s.byRows != nil {
		precondition = s.byRows.Precondition
	}
	isSolved := func(residual []float64, relativeNorm float64) bool {
		solveError = 0
		for j, r := range residual {
			term := math.Abs(r) * distance / s.sizes[j]
			if s.ridge[j] > 0 {
				term = min(term, math.Abs(r*s.step[j])+r*r/(2*s.ridge[j]))
			}
			solveError += term
		}
		return relativeNorm <= tolerance && solveError <= maxError
	}
	clear(s.step)
	s.solve(linearSystem{multiply, precondition, 0, s.products + productsPerCoordinate*s.width, isSolved}, s.step, s.grad)
	return solveError
}

func (s *quantileSolver[T]) measureGap() scalarSums {
	sums := s.sweep(s.step, func(t *operatorTile, _ *block.Linear[float64]) {
		for r, y := range t.Y {
			s.abs.addGap(t.sums, t.Weight(r)/2, t.z[r]-y, t.dz[r])
			t.sums[sumObjective] += t.Weight(r) * s.asymmetry * (t.z[r] - y)
		}
	})
	for j, v := range s.theta {
		s.abs.addGap(&sums, s.l1Weights[j], s.sizes[j]*v, s.sizes[j]*s.step[j])
		sums[sumObjective] += s.ridge[j] * v * v / 2
		sums[sumGap] += s.ridge[j] * s.step[j] * s.step[j] / 2
	}
	return sums
}

// roundToZeros takes the objective at θ. It returns θ with exact zeros where only the smoothing
// of the L1 penalty keeps a coordinate from zero, and the objective there.
func (s *quantileSolver[T]) roundToZeros(objective float64) ([]float64, float64) {
	const maxSmoothings = 100
	if s.l1 == 0 {
		return s.theta, objective
	}
	rounded := slices.Clone(s.theta)
	for j, v := range rounded {
		if s.l1Weights[j] > 0 && math.Abs(s.sizes[j]*v) < maxSmoothings*s.abs.smoothing {
			rounded[j] = 0
		}
	}
	return rounded, s.objective(rounded, 0)
}

// backtrack moves θ by the longest halving of the step that satisfies the Armijo condition, and returns that length.
func (s *quantileSolver[T]) backtrack(value float64) (length float64) {
	const armijoConstant, minLength = 0.1, 0x1p-30
	trial, decrement := make([]float64, len(s.theta)), kernel.Dot(s.grad, s.step)
	for length = 1; length > minLength && !s.shouldStop(); length /= 2 {
		kernel.AxpyTo(trial, -length, s.step, s.theta)
		if s.objective(trial, s.abs.smoothing) <= value-armijoConstant*length*decrement && !s.shouldStop() {
			copy(s.theta, trial)
			break
		}
	}
	return length
}
