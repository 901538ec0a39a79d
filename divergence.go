package descent

import (
	"math"

	"github.com/descent/descent/internal/converge"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/num"
	"github.com/descent/descent/internal/termination"
)

// Recover lets a run whose loss explodes restart from its best point at a third of
// the learning rate, with a note, rather than end [Diverged]. A run on the whole
// objective also lowers its rate when it stops making progress. It is on for a
// method that was given no rate.
func Recover() Option { return optionFunc(func(s *settings) { s.recovers = true }) }

const (
	maxRecoveries   = 12
	rateDivisor     = 3
	minBaselineRows = 16 // needed to know the loss at the start
	// A vector longer than this costs as much to copy as to update, so a steady fall stores only some of its points.
	maxCheapCopyLen, bestPointInterval = 256, 16
)

// A divergenceMonitor records each loss, keeps the best point, and restarts from that.
type divergenceMonitor[T Float] struct {
	state       *runState[T]
	method      *activeMethod[T]
	sampler     *sampler[T]
	average     *average[T]
	history     converge.History
	windowSteps int
}

func (m *divergenceMonitor[T]) init(s *runState[T], method *activeMethod[T], sampler *sampler[T], average *average[T]) {
	m.state, m.method, m.sampler, m.average, m.windowSteps = s, method, sampler, average, converge.WindowSteps
	m.history.CanDiverge, m.history.Recovers = method.info.StabilityLimit > 0, s.recovers
	if method.sweeper != nil {
		m.windowSteps = min(m.windowSteps, sampler.stepsPerEpoch())
	}
}

func (m *divergenceMonitor[T]) isAtStart() bool {
	return m.state.it.Step == 0 || math.IsNaN(m.history.FirstLoss)
}

// recordLoss takes the loss of the iterate, and reports whether the run can go on from there.
func (m *divergenceMonitor[T]) recordLoss() (stable bool, err error) {
	s, it, sweeps := m.state, &m.state.it, m.method.sweeper != nil
	defined := num.Finite(it.Loss) && (num.Finite(it.GradNorm) || sweeps)
	if m.isAtStart() {
		if !defined && !sweeps { // a sweep has moved before it gives a loss
			return false, nil
		}
		m.history.Start(it.Loss, it.GradNorm)
	}
	switch {
	case m.history.IsUnbounded(it.Loss, s.eval.Precision):
		if err := s.download(); err != nil {
			return false, err
		}
		return false, termination.Unbounded(it.Loss, kernel.MaxAbs(it.X))
	case !defined:
		return false, nil
	case m.sampler != nil:
		return m.recordBatchLoss()
	}
	stable = m.history.Record(it.Loss, it.GradNorm)
	if m.method.hasLearningRate() && (len(it.X) <= maxCheapCopyLen || !m.history.IsFalling() || it.Step%bestPointInterval == 0) {
		s.eval.KeepIfBest(s.x, it.Loss)
	}
	return stable, nil
}

func (m *divergenceMonitor[T]) recordBatchLoss() (stable bool, err error) {
	s, it := m.state, &m.state.it
	if it.Step == 0 && s.eval.Best() == nil {
		s.eval.StoreBest(s.x)
	}
	if s.batch > 0 && it.Step*s.batch < minBaselineRows {
		m.history.FirstLoss = max(m.history.FirstLoss, it.Loss)
	}
	meanLoss, stable := m.history.RecordBatch(it.Loss, m.windowSteps)
	if meanLoss < s.eval.BestLoss {
		s.eval.KeepIfBest(s.x, meanLoss)
	}
	if stable || m.method.sweeper != nil {
		return stable, nil
	}
	if err := s.eval.Best().Download(s.eval.TrialX()); err != nil {
		return false, err
	}
	defined, err := s.eval.EvaluateCandidate(&s.eval.Trial)
	if !defined {
		return false, err
	}
	return m.history.RaiseBaseline(it.Loss, s.eval.Trial.Loss), nil
}

func (m *divergenceMonitor[T]) mayRecover() bool {
	return m.state.recovers && m.method.hasLearningRate() && m.history.RecoveryCount < maxRecoveries
}

// recoverFromBest restarts from the best point, with a lower learning rate and no momentum.
func (m *divergenceMonitor[T]) recoverFromBest() {
	s, method := m.state, m.method
	m.history.RecordRecovery()
	method.rateCut /= rateDivisor
	s.addNote("the loss reached %.3g at step %d, so the run went back to its best point and lowered the learning rate to %.3g",
		s.it.Loss, s.it.Step, method.baseRate*method.rateCut)
	s.restoreBestIterate()
	if method.sweeper != nil && math.IsInf(s.eval.BestLoss, 1) {
		m.history.FirstLoss = math.NaN() // the first sweep was part of the divergence
	}
	clearing := &Slots[T]{}
	method.Slots(clearing)
	if m.average != nil {
		m.average.Slots(clearing)
	}
	if m.sampler != nil {
		m.sampler.lossSum, m.sampler.weightSum = 0, 0
	}
}
