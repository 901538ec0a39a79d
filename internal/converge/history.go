package converge

import (
	"math"

	"github.com/descent/descent/internal/problem"
	"github.com/descent/descent/internal/slots"
)

// A History summarises the losses of a run, to detect divergence and stalls.
type History struct {
	CanDiverge bool // steps grow with the gradient, at a learning rate that nothing checks
	Recovers   bool // the run restarts at a lower learning rate rather than diverge

	FirstLoss, FirstNorm float64 // FirstLoss is NaN if the next loss is to take its place
	IdleSteps            int     // since a new minimum of the loss or of the gradient norm
	RecoveryCount        int

	minLoss, minNorm        float64
	lastLoss                float64
	steepLoss               float64 // when the gradient last grew to steepGradientGrowth times the first
	steepSteps              int     // since then
	risingSteps, fallSteps  int     // in a row
	windowSum               float64
	windowLen, outlierCount int // batches in the current window, and those above the ceiling
}

// Slots visits the state.
func (h *History) Slots(s *slots.Scalars) {
	s.Float("first_loss", &h.FirstLoss)
	s.Float("first_norm", &h.FirstNorm)
	s.Float("low_loss", &h.minLoss)
	s.Float("low_norm", &h.minNorm)
	s.Float("last_loss", &h.lastLoss)
	s.Float("steep_loss", &h.steepLoss)
	s.Int("steep", &h.steepSteps)
	s.Int("rising", &h.risingSteps)
	s.Int("falling", &h.fallSteps)
	s.Int("idle", &h.IdleSteps)
	s.Int("recoveries", &h.RecoveryCount)
	s.Float("window_sum", &h.windowSum)
	s.Int("window", &h.windowLen)
	s.Int("outside", &h.outlierCount)
}

// Start takes the first loss and gradient norm.
func (h *History) Start(loss, norm float64) {
	*h = History{
		CanDiverge: h.CanDiverge, Recovers: h.Recovers, RecoveryCount: h.RecoveryCount,
		FirstLoss: loss, FirstNorm: norm, minLoss: loss, minNorm: norm, lastLoss: loss,
	}
}

// RecordRecovery discards the evidence of divergence.
func (h *History) RecordRecovery() {
	h.RecoveryCount++
	h.risingSteps, h.IdleSteps, h.windowLen, h.outlierCount, h.windowSum = 0, 0, 0, 0, 0
}

// ceiling is the first loss plus a multiple of the range of the losses.
func (h *History) ceiling(factor float64) float64 {
	lossRange := max(math.Abs(h.FirstLoss), h.FirstLoss-h.minLoss)
	if lossRange == 0 {
		return math.Inf(1)
	}
	return h.FirstLoss + factor*lossRange
}

// IsUnbounded reports whether a loss counts as −∞.
func (h *History) IsUnbounded(loss float64, p *problem.Precision) bool {
	return loss < p.MinLoss && loss < unboundedLossGrowth*h.FirstLoss
}

// IsFalling reports whether the last two steps lowered the loss.
func (h *History) IsFalling() bool { return h.fallSteps >= 2 }

// Record takes a loss of the whole objective, and reports whether the run is stable.
func (h *History) Record(loss, norm float64) (stable bool) {
	h.fallSteps, h.risingSteps = countWhile(loss < h.lastLoss, h.fallSteps), countWhile(loss > h.lastLoss, h.risingSteps)
	h.steepSteps = countWhile(norm >= steepGradientGrowth*h.FirstNorm, h.steepSteps)
	if h.steepSteps == 1 {
		h.steepLoss = loss
	}
	// A long fall is progress even above an earlier minimum, unless a recovery is quicker. A slow divergence is no stall.
	longFall := h.fallSteps > longFallSteps && (!h.Recovers || loss < h.FirstLoss)
	longRise := h.risingSteps > longRiseSteps && h.CanDiverge && !h.Recovers
	h.IdleSteps = countWhile(!(loss < h.minLoss || norm < h.minNorm || longFall || longRise), h.IdleSteps)
	h.minLoss, h.minNorm, h.lastLoss = min(h.minLoss, loss), min(h.minNorm, norm), loss
	return h.risingSteps < divergedSteps || loss <= h.ceiling(divergedFactor) || !h.CanDiverge
}

func countWhile(condition bool, count int) int {
	if condition {
		return count + 1
	}
	return 0
}

func (h *History) batchFactor() float64 {
	if h.Recovers {
		return batchRecoveryFactor
	}
	return batchDivergedFactor
}

// RecordBatch takes the loss of a batch. One batch may be an outlier, so it takes most of a window to make a run
// unstable. At the end of a window that is better than the start, it returns the mean loss, and otherwise +Inf.
func (h *History) RecordBatch(loss float64, windowSteps int) (meanLoss float64, stable bool) {
	isOutlier := loss > h.FirstLoss && loss > h.ceiling(h.batchFactor())
	if isOutlier {
		h.outlierCount++
	}
	h.windowSum += loss
	h.windowLen++
	if h.windowLen < windowSteps {
		return math.Inf(1), true
	}
	meanLoss, stable = h.windowSum/float64(h.windowLen), !h.hasMostlyOutliers()
	h.windowLen, h.outlierCount, h.windowSum = 0, 0, 0
	if isOutlier || !(meanLoss < h.FirstLoss) {
		return math.Inf(1), stable
	}
	h.minLoss = min(h.minLoss, meanLoss)
	return meanLoss, stable
}

func (h *History) hasMostlyOutliers() bool {
	return float64(h.outlierCount) > maxOutlierFraction*float64(h.windowLen)
}

// RaiseBaseline takes the losses of the iterate and of the best point on one batch. If they are
// alike, the first batches merely missed the outlying rows: it raises FirstLoss, and reports so.
func (h *History) RaiseBaseline(loss, bestLoss float64) bool {
	if !(loss <= bestLoss+h.batchFactor()*math.Abs(bestLoss)) {
		return false
	}
	h.FirstLoss = max(h.FirstLoss, bestLoss)
	return true
}

// IsDiverging reports whether a run that has used up its steps was on its way to diverging.
func (h *History) IsDiverging(loss float64, stochastic bool) bool {
	if stochastic {
		return h.outlierCount >= minOutliers && h.hasMostlyOutliers() && loss > h.ceiling(batchDivergedFactor)
	}
	return h.risingSteps >= risingSteps && loss > h.ceiling(risingFactor) && h.CanDiverge
}

// StallSteps is the number of steps without progress at which a first-order method has stalled.
// oscillationDecay is 1 − momentum, since the loss of a heavy ball falls only as its oscillations decay, or +Inf.
func StallSteps(step int, oscillationDecay float64) int {
	return max(minStallSteps, min(step/stallStepDivisor, maxStallSteps), int(min(oscillationPeriods/oscillationDecay, maxOscillationSteps)))
}

func (h *History) isAtPole(loss, norm float64) bool {
	return norm > poleGradientGrowth*h.FirstNorm && h.steepLoss-loss > poleFallRatio*(h.FirstLoss-h.steepLoss) && loss < h.FirstLoss
}
