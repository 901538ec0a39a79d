package descent

import (
	"math"

	"github.com/descent/descent/internal/device"
	"github.com/descent/descent/internal/num"
	"github.com/descent/descent/internal/splitmix"
)

// Batch makes each step use n rows of a [Batched] objective, in an order that
// is shuffled every epoch. Zero means all rows.
//
// A stochastic run has no default test of convergence. It follows its plan of
// [Steps] or [Epochs]; given no plan, budget or rule, that is 10 epochs or
// 20,000 steps, whichever is more. At a default rate it also decays the rate
// linearly to zero.
func Batch(n int) Option {
	return optionFunc(func(s *settings) { s.batch = s.requireCount("the batch size", n, 0) })
}

// Accumulate makes each step use the weighted mean of k batches.
func Accumulate(k int) Option {
	return optionFunc(func(s *settings) { s.accumulate = s.requireCount("the number of accumulated batches", k, 1) })
}

// EpochSteps is the length of an epoch for a [Stochastic] objective that is not
// given a [Batch]. The default is 1 for a [Sweeper] or [Batched] one, and otherwise 100.
func EpochSteps(n int) Option {
	return optionFunc(func(s *settings) { s.epochSteps = s.requireCount("the steps in an epoch", n, 1) })
}

// SkipFinalLoss spares a stochastic run every evaluation of the whole
// objective. The mean loss of recent batches takes its place.
func SkipFinalLoss() Option {
	return optionFunc(func(s *settings) { s.skipFinalLoss = true })
}

const (
	defaultEpochSteps = 100
	minPrefetchedRows = 16 // are named together, so that their cache misses overlap
)

// A sampler selects the batches of a stochastic run, and keeps its epochs.
type sampler[T Float] struct {
	state      *runState[T]
	batched    Batched  // nil if the loop selects no rows
	shuffler   Shuffler // nil if the loop orders them
	prefetcher Prefetcher
	stochastic Stochastic
	weighted   Weighted
	shuffle    splitmix.Shuffle

	epochSteps int
	position   int // of the current step in its epoch
	partCount  int // batches in the current step

	partObjective device.Objective[T] // under Accumulate
	partGrad      device.Buffer[T]

	weight             float64 // of the current step
	lossSum, weightSum float64 // over the current epoch
}

// newSampler returns nil unless the run is stochastic.
func newSampler[T Float](state *runState[T]) (*sampler[T], error) {
	objective := state.objective
	stochastic, _ := objective.(Stochastic)
	optional, isOptional := objective.(OptionallyStochastic)
	_, sweeps := state.method.(Sweep)
	if state.batch == 0 && !sweeps && (stochastic == nil || isOptional && optional.Deterministic()) {
		return nil, nil
	}
	s := &sampler[T]{state: state, stochastic: stochastic, epochSteps: state.epochSteps}
	s.weighted, _ = objective.(Weighted)
	batched, isBatched := objective.(Batched)
	_, canSweep := objective.(Sweeper[T])
	switch {
	case state.batch > 0 && !isBatched:
		return nil, optionError("a batch size needs an objective with the methods Rows and SetBatch")
	case state.batch > 0 && batched.Rows() < 1:
		return nil, optionError("the objective has no rows")
	case state.batch > 0:
		state.batch = min(state.batch, batched.Rows())
		s.batched, s.shuffle = batched, splitmix.Shuffle{Seed: state.seed, RowCount: batched.Rows()}
		s.epochSteps = num.CeilDiv(s.batchCount(), state.accumulate)
		s.prefetcher, _ = objective.(Prefetcher)
		if shuffler, ok := objective.(Shuffler); ok && shuffler.Shuffles() {
			s.shuffler = shuffler
		}
	case s.epochSteps > 0:
	case canSweep || isBatched:
		s.epochSteps = 1
	default:
		s.epochSteps = defaultEpochSteps
	}
	state.eval.Stochastic = true
	if !state.skipFinalLoss {
		state.eval.Reserved = 1
	}
	return s, nil
}

// enableAccumulation puts the sampler between the evaluator and the objective, if steps have several batches. s may be nil.
func (s *sampler[T]) enableAccumulation() error {
	if s == nil || s.state.accumulate == 1 {
		return nil
	}
	eval := &s.state.eval
	s.partObjective, eval.OnBuffers = eval.OnBuffers, s
	if s.partObjective == nil {
		s.partObjective = &eval.Host
	}
	return eval.Allocate(&s.partGrad)
}

// stepsPerEpoch is 1 for a nil sampler.
func (s *sampler[T]) stepsPerEpoch() int {
	if s == nil {
		return 1
	}
	return s.epochSteps
}

func (s *sampler[T]) batchCount() int { return num.CeilDiv(s.shuffle.RowCount, s.state.batch) }

// updateEpoch finds the epoch of the current step, and closes the one that has just ended.
func (s *sampler[T]) updateEpoch() {
	state, step := s.state, s.state.it.Step
	s.position = step - state.epoch*s.epochSteps
	if s.position >= s.epochSteps { // a division at every step would be a large part of a small one
		state.epoch, s.position = step/s.epochSteps, step%s.epochSteps
	}
	state.epochEnd = step > 0 && s.position == 0
	if state.epochEnd && s.weightSum > 0 {
		state.epochLoss, s.lossSum, s.weightSum = s.lossSum/s.weightSum, 0, 0
	}
}

func (s *sampler[T]) selectAllRows() {
	s.partCount, s.state.eval.Cost = 1, 1
	if s.batched != nil {
		s.batched.SetBatch(nil)
	}
	if s.stochastic != nil {
		s.stochastic.SetStep(Whole)
	}
}

// selectBatches prepares the evaluations of the current step.
func (s *sampler[T]) selectBatches() {
	accumulate := s.state.accumulate
	s.partCount = accumulate
	if s.batched != nil && accumulate > 1 {
		s.partCount = min(accumulate, s.batchCount()-s.position*accumulate)
	}
	s.state.eval.Cost = s.partCount
	if s.partCount == 1 {
		s.weight = s.selectPart(0)
	}
}

// selectPart hands the objective one batch, and returns its number of rows.
func (s *sampler[T]) selectPart(part int) float64 {
	state, count := s.state, 1
	if s.batched != nil {
		lo := (s.position*state.accumulate + part) * state.batch
		count = min(state.batch, s.shuffle.RowCount-lo)
		s.selectRows(lo, count)
	}
	if s.stochastic != nil {
		s.stochastic.SetStep(state.it.Step*state.accumulate + part)
	}
	return float64(count)
}

func (s *sampler[T]) selectRows(lo, count int) {
	state := s.state
	if s.shuffler != nil {
		s.shuffler.SetBatchRange(state.seed, state.epoch, lo, lo+count)
		return
	}
	rows := s.shuffle.Rows(state.epoch, lo, min(lo+count+max(state.batch, minPrefetchedRows), s.shuffle.RowCount))
	s.batched.SetBatch(rows[:count])
	if s.prefetcher != nil && lo%minPrefetchedRows < state.batch {
		s.prefetcher.Prefetch(rows[count:])
	}
}

// EvaluateBuffers implements [device.Objective] as the weighted mean over the batches of the current step.
func (s *sampler[T]) EvaluateBuffers(x, grad device.Buffer[T]) (loss float64, err error) {
	if s.partCount == 1 {
		return s.partObjective.EvaluateBuffers(x, grad)
	}
	vectors := s.state.eval.Vectors
	vectors.Zero(grad)
	s.weight = 0
	for part := range s.partCount {
		weight := s.selectPart(part)
		partLoss, err := s.partObjective.EvaluateBuffers(x, s.partGrad)
		if err != nil {
			return partLoss, err
		}
		if s.weighted != nil {
			weight = s.weighted.BatchWeight()
		}
		if weight > 0 {
			loss += weight * partLoss
			s.weight += weight
			vectors.Axpy(T(weight), s.partGrad, grad)
		}
	}
	if s.weight == 0 {
		return 0, nil
	}
	vectors.Scale(T(1/s.weight), grad)
	return loss / s.weight, nil
}

// recordLoss adds the current step's loss to its epoch.
func (s *sampler[T]) recordLoss() {
	if s.weighted != nil && s.partCount == 1 {
		s.weight = s.weighted.BatchWeight()
	}
	s.lossSum += s.weight * s.state.it.Loss
	s.weightSum += s.weight
}

// finish gives the objective all its rows back, and the iterate the mean loss of recent batches.
func (s *sampler[T]) finish() {
	it, epochLoss := &s.state.it, s.state.epochLoss
	s.selectAllRows()
	it.GradNorm = math.NaN()
	if s.weightSum > 0 && (math.IsNaN(epochLoss) || 2*s.position >= s.epochSteps) {
		it.Loss = s.lossSum / s.weightSum
	} else if !math.IsNaN(epochLoss) {
		it.Loss = epochLoss
	}
}

func (s *sampler[T]) Slots(slots *Slots[T]) {
	slots.Float("loss_sum", &s.lossSum)
	slots.Float("weights", &s.weightSum)
	slots.Float("loss", &s.state.epochLoss)
}
