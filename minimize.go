package descent

import (
	"cmp"
	"context"
	"errors"
	"math"

	"github.com/descent/descent/internal/num"
	"github.com/descent/descent/internal/termination"
)

// Minimize looks for a minimum of f from x0, which it leaves unchanged. The
// function returns the loss at x and overwrites grad with its gradient.
//
// The error is nil only if the run ended [Converged] or [Completed]. If it ended [Failed],
// it wraps the cause; after any other ending it matches [ErrNotConverged]. The result is valid in both cases.
func Minimize[T Float](ctx context.Context, f func(x, grad []T) float64, x0 []T, opts ...Option) (Result[T], error) {
	if f == nil {
		return Result[T]{}, optionError("the objective is nil")
	}
	return MinimizeObjective(ctx, Func[T](f), x0, opts...)
}

// MinimizeObjective is [Minimize] for an [Objective].
func MinimizeObjective[T Float](ctx context.Context, objective Objective[T], x0 []T, opts ...Option) (Result[T], error) {
	r := &run[T]{}
	defer r.close()
	if err := r.configure(ctx, objective, x0, opts); err != nil {
		return Result[T]{}, err
	}
	res, err := r.finish(r.loop())
	r.review(opts, &res)
	return res, err
}

func (r *run[T]) configure(ctx context.Context, objective Objective[T], x0 []T, opts []Option) (err error) {
	s := &r.runState
	if err := s.init(ctx, objective, x0, opts); err != nil {
		return err
	}
	r.sampler, err = newSampler(s)
	if err != nil {
		return err
	}
	if err := r.callbacks.init(s); err != nil {
		return err
	}
	if err := r.active.init(s, r.callbacks.preconditioner); err != nil {
		return err
	}
	r.resolveLength()
	if err := r.sampler.enableAccumulation(); err != nil {
		return err
	}
	r.average, err = newAverage(s)
	if err != nil {
		return err
	}
	r.validator = newValidator(s, r.callbacks.validation, r.sampler.stepsPerEpoch(), r.average)
	r.monitor.init(s, &r.active, r.sampler, r.average)
	r.terminator.init(s, &r.active, &r.monitor, &r.callbacks)
	if s.maxEvaluations >= 0 {
		s.eval.Limit = s.maxEvaluations
	}
	if r.callbacks.checkpoint.Save == nil { // a search may be long, but only whole steps can be resumed
		s.eval.Deadline = r
	}
	return r.restore(r.callbacks.resumeFrom)
}

// resolveLength settles how long the run may last, and the schedule that goes with that.
func (r *run[T]) resolveLength() {
	const (
		minDefaultEpochs, minDefaultSteps              = 10, 20_000
		plannerMaxSteps, defaultMaxSteps, minMaxEpochs = 10_000, 100_000, 100
	)
	perEpoch := r.sampler.stepsPerEpoch()
	r.planned = max(r.steps, r.epochs*perEpoch)
	if r.sampler != nil && r.planned == 0 && r.maxSteps < 0 && r.maxTime == 0 && len(r.callbacks.rules) == 0 {
		r.planned = max(minDefaultEpochs, num.CeilDiv(minDefaultSteps, perEpoch)) * perEpoch
	}
	switch {
	case r.maxSteps >= 0:
	case r.planned > 0 || r.maxTime > 0:
		r.maxSteps = math.MaxInt
	case r.active.planner != nil:
		r.maxSteps = plannerMaxSteps
	default:
		r.maxSteps = max(defaultMaxSteps, minMaxEpochs*perEpoch)
	}
	r.horizon = cmp.Or(r.planned, r.maxSteps)
	if r.active.hasLearningRate() && r.rate == 0 {
		r.recovers = true
		if r.schedule == nil && r.sampler != nil {
			r.schedule = Linear{}
		}
	}
	r.active.info.Scheduled = r.schedule != nil
}

// finish makes the result of a run that the given stop or failure has ended.
func (r *run[T]) finish(stop error) (Result[T], error) {
	res := Result[T]{ValidationLoss: math.NaN()}
	failure := res.setEnding(stop)
	failure = cmp.Or(failure, r.selectPoint(&res))
	if err := r.evaluateResult(failure != nil || res.Status == Interrupted && r.sampler != nil); isFailure(err) {
		failure = cmp.Or(failure, err)
	}
	if r.sampler != nil && r.callbacks.observedSteps <= r.it.Step && r.eval.Count > 0 {
		failure = cmp.Or(failure, r.callbacks.notifyObservers())
	}
	failure = cmp.Or(failure, r.download())
	switch {
	case failure != nil:
		res.Status, res.Reason, res.cause = Failed, failure.Error(), termination.Other
	case res.Status.OK() && !num.Finite(r.it.Loss):
		res.Status, res.Reason, res.cause = Diverged, "the loss at the final point is not finite; lower the learning rate", termination.Divergence
	}
	res.X, res.Loss, res.GradNorm = r.it.X, r.it.Loss*r.lossUnit, r.it.GradNorm
	res.Steps, res.Evaluations, res.Notes = r.it.Step, r.eval.Count, r.notes
	if err := errors.Join(failure, r.callbacks.flushTraces()); err != nil || res.Status.OK() {
		return res, err
	}
	notConverged := &notConvergedError{status: res.Status, reason: res.Reason}
	if res.Status == Interrupted {
		notConverged.cause = context.Cause(r.ctx)
	}
	return res, notConverged
}

// selectPoint moves the iterate to the point that the run returns.
func (r *run[T]) selectPoint(res *Result[T]) error {
	it, v := &r.it, r.validator
	invalid := res.Status == Diverged || (res.Status == Unbounded || res.Status == Failed) && !num.Finite(it.Loss)
	searchFailed := !r.active.hasLearningRate() && r.sampler == nil && !res.Status.OK()
	if v != nil && (res.Status == Converged || res.Status == Stalled) && math.IsNaN(r.validationLoss) {
		if err := v.validate(res.Status); isFailure(err) {
			return err
		}
	}
	switch {
	case v != nil && v.bestX != nil:
		res.ValidationLoss, res.BestStep = v.bestLoss, v.bestStep
		if res.Status == Converged && v.bestStep != it.Step {
			res.Status, res.cause = Completed, termination.EarlyStopping
			res.Reason += "; an earlier point, with the best validation loss, is returned"
		}
		r.gradientValid = false
		return r.x.Upload(v.bestX)
	case r.eval.Best() != nil && (invalid || searchFailed && r.eval.BestLoss < it.Loss-it.LossNoise()):
		r.restoreBestIterate()
		it.GradNorm, r.gradientValid = math.NaN(), !invalid
	case r.average != nil && r.average.count > 0 && res.Status != Converged:
		r.eval.Vectors.Copy(r.x, r.average.mean)
		r.gradientValid = false
	}
	return nil
}

// evaluateResult evaluates the whole objective at the returned point, unless skip is set or the budget is spent.
func (r *run[T]) evaluateResult(skip bool) error {
	if r.sampler != nil {
		r.sampler.finish()
		skip = skip || r.skipFinalLoss
	}
	r.eval.Reserved = 0
	if skip || r.sampler == nil && r.gradientValid || r.eval.Count == 0 || r.eval.Count == r.eval.Limit {
		return nil
	}
	valuer, ok := r.objective.(Valuer[T])
	if !ok || r.sampler == nil || r.onDevice {
		return r.evaluateIterate()
	}
	r.eval.Host.Function = Func[T](func(x, _ []T) float64 { return valuer.Value(x) })
	_, err := r.eval.Evaluate(&r.it.Point)
	return err
}

func (r *run[T]) close() {
	r.eval.Space.Close()
	r.timeLimit.stop()
	r.checkpointTimer.stop()
}
