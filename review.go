package descent

import (
	"context"
	"slices"

	"github.com/descent/descent/internal/num"
)

// Review calls observe, if it is not nil, as [Observe] does, and review once the
// run has ended, while the objective can still be evaluated. It does not change
// the result, and a run that ends [Failed] is not reviewed. Package dynamics explains runs with it.
func Review[T Float](observe func(*State[T]), review func(*Ending[T])) Option {
	return typedOption[T](func(s *typedSettings[T]) {
		if observe != nil {
			s.observers = append(s.observers, observe)
		}
		if review != nil {
			s.reviews = append(s.reviews, review)
		}
	})
}

// An Ending is a finished run with the settings that it really used. None of it may be changed.
type Ending[T Float] struct {
	Result[T]
	Context   context.Context
	Objective Objective[T]
	Start     []T
	LastGrad  []T // the last that was computed, perhaps of a batch
	LossUnit  float64

	Method    Option
	Automatic bool    // no method was named
	Rate      float64 // before any schedule; 0 for a method that chooses its own steps
	RateGiven bool
	Momentum  float64 // of [Momentum] or [Nesterov]
	// Limit is the product of rate and curvature above which the method is
	// unstable. It is 0 if its steps are not in proportion to the gradient.
	Limit    float64
	Schedule Schedule // nil if the rate is constant
	Clip     float64
	Bounds   Bounds

	Stochastic bool
	Batch      int // rows in a step; 0 for all
	Planned    int
	MaxSteps   int
	Rules      int // how many of [TolStep], [TolGrad], [TolLoss] and [TargetLoss] were given

	// Problem is an option for what defines the objective: bounds, penalties and
	// noise. Settings repeats the run, apart from its time limit, its outputs and any
	// rule, preconditioner or validation of the caller's own.
	Problem, Settings Option
	Preconditioned    bool // so Settings takes other steps
}

func (r *run[T]) review(opts []Option, res *Result[T]) {
	for _, review := range r.callbacks.reviews {
		if res.Status != Failed {
			review(r.newEnding(opts, res))
		}
	}
}

func (r *run[T]) newEnding(opts []Option, res *Result[T]) *Ending[T] {
	method := &r.active
	e := &Ending[T]{
		Result: *res, Context: r.ctx, Objective: r.objective, Start: r.start, LastGrad: r.it.Grad, LossUnit: r.lossUnit,
		Method: r.method, Automatic: method.automatic, Rate: r.rate, RateGiven: r.rate > 0,
		Momentum: method.info.Momentum, Limit: method.info.StabilityLimit,
		Schedule: r.schedule, Clip: r.clip, Bounds: r.bounds, Preconditioned: r.callbacks.preconditioner != nil,
		Stochastic: r.sampler != nil, Batch: r.batch, Planned: r.planned, MaxSteps: r.maxSteps,
	}
	if batched, ok := r.objective.(Batched); ok && r.sampler != nil && r.batch == 0 && method.sweeper == nil { // it selects its own batches
		e.Batch = num.CeilDiv(batched.Rows(), r.sampler.epochSteps*r.accumulate)
	}
	if _, constant := r.schedule.(Constant); constant {
		e.Schedule = nil
	}
	if method.hasLearningRate() {
		e.Rate, e.RateGiven = method.baseRate*method.rateCut, !r.recovers
	}
	var given settings
	_ = given.applyOptions(opts) // the run has validated them
	given.typed = slices.DeleteFunc(given.typed, func(o Option) bool {
		_, isThreshold := o.(threshold)
		return !isThreshold
	})
	given.maxTime, e.Rules = 0, len(given.typed)
	e.Settings = optionFunc(func(s *settings) {
		*s = given
		s.typed = slices.Clone(given.typed)
	})
	coupledDecay := r.eval.Decay != nil
	e.Problem = optionFunc(func(s *settings) {
		s.bounds, s.l1, s.noise, s.lossUnit, s.threads = given.bounds, given.l1, given.noise, given.lossUnit, given.threads
		if coupledDecay {
			s.weightDecay = given.weightDecay
		}
	})
	return e
}
