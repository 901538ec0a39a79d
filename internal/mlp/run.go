package mlp

import (
	"cmp"
	"context"
	"fmt"

	"github.com/descent/descent"
	"github.com/descent/descent/internal/advice"
	"github.com/descent/descent/internal/fitted"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/num"
	"github.com/descent/descent/internal/store"
	"github.com/descent/descent/internal/trainer"
)

// A run is one minimization of a network's loss. It must be closed.
type run[T kernel.Float] struct {
	*fitter[T]
	target               *targetScaling
	graph                *lossGraph
	embedding            *embedding     // nil unless the plan has one
	training, validation *objective[T]  // validation may be nil
	decay                *adaptiveDecay // likewise
	validationParams     []float32
}

func (f *fitter[T]) newRun() (*run[T], error) {
	target, err := newTargetScaling(f.Loss, f.data, f.summary)
	if err != nil {
		return nil, err
	}
	return f.newRunFor(target)
}

func (f *fitter[T]) newRunFor(target *targetScaling) (*run[T], error) {
	r, p, sparse := &run[T]{fitter: f, target: target}, f.plan, f.data.Sparse()
	if p.sparseUpdates {
		sparse = p.chunkRows()
	}
	network, err := f.Spec.Trace(f.data.Dense(), sparse, f.outputCount(), f.knots)
	if err != nil {
		return nil, err
	}
	weighted := f.data.Weighted() || f.heldOut != nil && f.heldOut.Weighted()
	if r.graph, err = newLossGraph(network, r.target, p.chunkRows(), weighted, f.data.HasOffsets()); err != nil {
		return nil, err
	}
	r.graph.program.SetThreads(r.threadCount())
	if p.sparseUpdates {
		r.embedding = newEmbedding(r.graph, p, f.data.Communicator())
	}
	r.training = r.newObjective(f.data)
	if f.heldOut != nil {
		r.validation = r.newObjective(f.heldOut)
	}
	r.training.interruptible = !p.fullBatch
	r.training.batchesPerEpoch, r.training.l2 = p.epochSteps*p.accumulate, f.L2
	return r, nil
}

// threadCount is 1 for small steps on small data, where moving a product to another core costs more than it saves.
func (r *run[T]) threadCount() int {
	const smallStepCost, smallParams, smallCells = 1e7, 1e5, 1 << 20
	p := r.plan
	smallSteps := p.rowCost*float64(p.Batch) < smallStepCost && p.params < smallParams && !p.parallelizesEmbedding()
	if smallSteps && (p.sparseUpdates || r.data.Cells() < smallCells) {
		return 1
	}
	return r.Recipe.Threads
}

func (r *run[T]) newObjective(data *store.Data[T]) *objective[T] {
	const overtimeCost, minOvertimeRows, maxOvertimeRows = 2e10, 1024, 200_000 // about a tenth of a second
	overtimeRows := int(min(max(overtimeCost/r.plan.rowCost, minOvertimeRows), maxOvertimeRows))
	return &objective[T]{
		lossGraph: r.graph, embedding: r.embedding, data: data, windows: r.newWindowReader(data), seed: r.Recipe.Seed,
		draw: descent.Whole, deadline: r.deadline, overtimeRows: overtimeRows,
	}
}

func (r *run[T]) close() { r.graph.program.Close() }

// minimize returns an error only if it could not run.
func (r *run[T]) minimize(ctx context.Context, extra ...descent.Option) (descent.Result[float32], error) {
	var objective descent.Objective[float32] = stochasticObjective[T]{r.training}
	if r.plan.fullBatch {
		objective = r.training
	}
	start := r.initialParams()
	result, err := trainer.Minimize(ctx, objective, start, &r.Recipe, r.checkpointJob, append(r.options(start), extra...)...)
	if err != nil {
		return result, err
	}
	if result.X != nil {
		r.finalizeParams(result.X)
	}
	if result.Status == descent.Completed && r.plan.Rate > 0 {
		r.detectDivergence(&result, start)
	}
	return result, r.training.err
}

func (r *run[T]) options(start []float32) []descent.Option {
	opts := []descent.Option{descent.LossUnit(r.target.lossUnit)}
	if r.validation != nil {
		opts = append(opts, descent.Validation[float32]{Loss: r.validationLoss, Every: r.plan.validationInterval, Patience: r.plan.patience})
	}
	if r.embedding != nil {
		opts = append(opts, descent.Hook(r.embedding))
	}
	var decaySchedule descent.Schedule
	if r.plan.usesAdaptiveDecay() {
		r.decay = newAdaptiveDecay(r.plan, r.validation.Value(start), r.training.sampleLoss(start, gapSampleRows))
		decaySchedule, opts = descent.ScheduleFunc(r.decay.factor), append(opts, descent.SaveState[float32](r.decay))
	}
	return append(opts, r.plan.options(r.graph.NetworkGraph, decaySchedule)...)
}

// finalizeParams completes the weights that the optimizer returned.
func (r *run[T]) finalizeParams(x []float32) {
	r.training.probeRows, r.training.draw = nil, descent.Whole // a monitor may have probed it last
	if r.embedding != nil {
		r.embedding.restoreBest()
	}
	r.imputeUnseenEmbeddings(x)
}

// setFinalLoss makes the solution's losses those of its body. If deferred is set, the optimizer has not measured them.
func (r *run[T]) setFinalLoss(s *Solution, match Match, deferred bool) {
	switch {
	case s.Status == descent.Interrupted:
		return
	case match.Measured && deferred:
		s.Loss, s.ValidationLoss = match.Loss, match.HeldOutLoss
	case match.Measured: // the optimizer's loss includes the penalties
		s.Loss, s.ValidationLoss = s.Loss+match.Loss-match.InitialLoss, match.HeldOutLoss
	case deferred:
		s.Loss = r.target.lossUnit * r.training.Value(s.X)
	}
	if s.Status.OK() && !num.Finite(s.Loss) {
		s.Status, s.Reason, s.Body = descent.Diverged, "the loss at the final point is not finite", nil
	}
	if r.training.estimated || r.validation != nil && r.validation.estimated {
		s.Notes = append(s.Notes, fmt.Sprintf("estimated the final loss from %d rows, since a pass over all would exceed the time limit", r.training.overtimeRows))
	}
}

// buildNetwork returns the fitted network, which keeps x.
func (r *run[T]) buildNetwork(x []float32) (*fitted.Network, error) {
	g, err := r.Spec.Trace(r.data.Dense(), r.data.Sparse(), r.outputCount(), r.knots)
	if err != nil {
		return nil, err
	}
	if r.embedding != nil {
		x = r.embedding.mergeParams(x)
	}
	return fitted.NewNetwork(g, x, scalingInUserUnits(r.inputScaling, r.data.Transform()), r.target.shift, r.target.scale)
}

// detectDivergence marks a run as diverged if its loss has more than doubled.
// An adaptive method can stay at such a loss without ever overflowing.
func (r *run[T]) detectDivergence(result *descent.Result[float32], start []float32) {
	before, after := r.training.sampleLoss(start, medianSampleRows), r.training.sampleLoss(result.X, medianSampleRows)
	if after > 2*before {
		result.Status = descent.Diverged
		result.Reason = fmt.Sprintf("the loss went from %.3g to %.3g in %d steps; lower %v, or leave it out",
			r.target.lossUnit*before, r.target.lossUnit*after, result.Steps, advice.Rate)
	}
}

// validationLoss measures the held-out rows as the finished model would.
func (r *run[T]) validationLoss(x []float32) float64 {
	if r.data.Sparse() > 0 {
		r.validationParams = append(r.validationParams[:0], x...)
		x = r.validationParams
		r.imputeUnseenEmbeddings(x)
	}
	// A check that began before the deadline is finished, since a checkpoint will hold its result.
	r.validation.interruptible = r.deadline.ExceededLocally()
	loss := r.validation.Value(x)
	r.training.err = cmp.Or(r.training.err, r.validation.err) // which is the one that the optimizer checks
	if r.decay != nil {
		r.decay.updateGap(loss, r.training.sampleLoss(x, gapSampleRows))
	}
	loss *= r.target.lossUnit
	if r.embedding != nil {
		r.embedding.recordValidationLoss(loss)
	}
	return loss
}
