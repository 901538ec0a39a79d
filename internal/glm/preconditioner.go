package glm

import (
	"math"

	"github.com/descent/descent"
	"github.com/descent/descent/internal/kernel"
)

// A hessianLevel is an approximation of the Hessian. Checkpoints store its value.
type hessianLevel int

const (
	diagonalLevel hessianLevel = iota
	blockLevel                 // see blockDiagonal
	sampledLevel               // the full Hessian of a sample
	exactLevel                 // the full Hessian of all rows
)

const (
	// negligibleCost is work, in nanoseconds, that is not worth avoiding.
	negligibleCost = 2e7
	// staleDecrease is the relative decrease of the loss after which a measurement is out of date.
	staleDecrease = 0.05
)

// A hessianPreconditioner approximates a problem's inverse Hessian. It starts at a cheap
// level, and moves to the next once the passes so far have cost as much as that would.
type hessianPreconditioner[T kernel.Float] struct {
	problem, sample *problem[T] // the same, for small data

	// A checkpoint holds these; the measurement is recomputed from them.
	level                  int
	measuredAt             []float64 // nil before the first measurement
	measuredLoss, lastGain float64
	measuredEvaluations    int
	changed                int // 1 if L-BFGS has not been told of the latest measurement

	full        *fullHessian // one of these two is set
	approximate *blockDiagonal[T]
	condition   float64 // of the measurement; 0 until it is needed

	afterRefresh func(*descent.State[float64]) // called when Refresh has measured again
}

func newHessianPreconditioner[T kernel.Float](p, sample *problem[T]) *hessianPreconditioner[T] {
	const cheapPasses = 30
	h := &hessianPreconditioner[T]{problem: p, sample: sample}
	next := h.nextLevel()
	// Unpenalised problems are too often ill-conditioned for a diagonal.
	if h.measurementCost(next) < cheapPasses*p.passCost()+negligibleCost || !p.isPenalised() || p.l1 > 0 && next >= sampledLevel {
		h.level = int(next)
	}
	return h
}

func (h *hessianPreconditioner[T]) nextLevel() hessianLevel {
	p, current := h.problem, hessianLevel(h.level)
	// Under little smoothing, the few rows with small residuals hold all the curvature.
	// A sample has too few rows of each of many levels.
	sampled := h.sample != p && !p.family.Nonsmooth && !p.hasLevelBlock()
	switch {
	case p.hasFullHessian() && current < sampledLevel && sampled:
		return sampledLevel
	case p.hasFullHessian():
		return exactLevel
	case blockWidth(p) > 1:
		return blockLevel
	default:
		return current
	}
}

// passCost is roughly the nanoseconds that an evaluation takes. Costs depend on
// the problem alone, never on a clock, so that a fit always takes the same steps.
func (p *problem[T]) passCost() float64 {
	k := float64(p.outputs)
	return float64(p.data.Rows())*(float64(p.dense)*(0.15+0.02*k)+3*k) + 1.5*k*float64(p.data.Entries()) + 10*float64(p.size())
}

// measurementCost is in the units of [problem.passCost].
func (h *hessianPreconditioner[T]) measurementCost(level hessianLevel) float64 {
	p := h.problem
	choleskyCost := func(n float64) float64 { return n * n * (n/150 + 8) }
	k, rows := float64(p.outputs), float64(p.data.Rows())
	switch level {
	case diagonalLevel:
		return p.passCost()
	case blockLevel:
		width := float64(blockWidth(p))
		return k * (min(rows, rowsPerBlockColumn*width+minBlockRows)*width*(width/150+1) + choleskyCost(width))
	case sampledLevel:
		rows = float64(h.sample.data.Rows())
	}
	packed := float64(packedWidth(p.coordinates, p.data, p.width))
	perRow := packed*(packed/100+1) + 10
	if entries := float64(p.data.Entries()) / float64(p.data.Rows()); int(packed) < p.width {
		perRow += entries * (entries/2 + packed)
	}
	border := float64(p.borderWidth())
	return max(1, k*(k-1)/2)*rows*perRow + choleskyCost(border) + (float64(p.size())-border)*border*(border/25+8)
}

// measure approximates the Hessian at the iterate.
func (h *hessianPreconditioner[T]) measure(s *descent.State[float64]) {
	h.measuredAt = append(h.measuredAt[:0], s.X...)
	h.measuredLoss, h.measuredEvaluations, h.changed = s.Loss, s.Evaluations, 1
	h.build()
}

func (h *hessianPreconditioner[T]) build() {
	p := h.problem
	h.full, h.approximate, h.condition = nil, nil, 0
	switch hessianLevel(h.level) {
	case diagonalLevel:
		h.approximate = newBlockDiagonal(p, h.measuredAt, 1, h.sample)
	case blockLevel:
		h.approximate = newBlockDiagonal(p, h.measuredAt, blockWidth(p), h.sample)
	case sampledLevel:
		h.sample.setPenalties(p.l1, p.l2)
		h.full = newFullHessian(h.sample, h.measuredAt, h.minSampledDiagonal())
	default:
		h.full = newFullHessian(p, h.measuredAt, nil)
	}
}

// minSampledDiagonal is a lower bound for the diagonal of a sampled Hessian, since the sample may lack a rare feature.
func (h *hessianPreconditioner[T]) minSampledDiagonal() []float64 {
	const denseShare = 0.02 // the diagonal of dense features is only an estimate
	p, source := h.problem, h.sample
	if p.sparse > 0 {
		source = p
	}
	diagonal := diagonalMomentsAt(source, h.measuredAt).diagonal
	for c := range p.outputs {
		entries := p.output(diagonal, c)
		kernel.Scale(denseShare, entries[:1+p.dense])
		for j, scale := range p.scale {
			if scale == 0 {
				entries[j] = 0
			}
		}
	}
	return diagonal
}

func (h *hessianPreconditioner[T]) ensureMeasured(s *descent.State[float64]) {
	if h.measuredAt == nil {
		h.measure(s)
	} else if h.full == nil && h.approximate == nil { // just resumed
		h.build()
	}
}

func (h *hessianPreconditioner[T]) isStale(s *descent.State[float64]) bool {
	return h.measuredLoss-s.Loss > staleDecrease*math.Abs(s.Loss)
}

// Refresh implements [descent.Refresher].
func (h *hessianPreconditioner[T]) Refresh(s *descent.State[float64]) bool {
	const (
		minContraction  = 30 // of the predicted decrease in one step, below which an exact Hessian is measured again
		minEvaluations  = 6  // before the level may rise
		maxMeasureRatio = 3  // of the cost of a measurement to that of the passes since the last
	)
	h.ensureMeasured(s)
	p, level, next := h.problem, hessianLevel(h.level), h.nextLevel()
	spent := float64(s.Evaluations-h.measuredEvaluations) * p.passCost()
	slow := !(s.Gain < h.lastGain/minContraction)
	h.lastGain = s.Gain
	stale := h.isStale(s) || level == exactLevel && slow
	switch {
	case next != level && s.Evaluations > minEvaluations && float64(s.Evaluations)*p.passCost() >= h.measurementCost(next):
		h.level = int(next)
		h.measure(s)
	case stale && !p.family.Quadratic && (maxMeasureRatio*spent >= h.measurementCost(level) || spent > 0 && p.family.Nonsmooth):
		h.measure(s)
		h.afterRefresh(s)
	}
	changed := h.changed > 0
	h.changed = 0
	return changed && h.full != nil // the L-BFGS history holds what a block-diagonal measurement lacks
}

// Precondition implements [descent.Preconditioner].
func (h *hessianPreconditioner[T]) Precondition(dst, v []float64) {
	if h.full != nil {
		h.full.Precondition(dst, v)
	} else {
		h.approximate.Precondition(dst, v)
	}
}
