// Package mlp fits multilayer perceptrons to stored rows, under every loss.
package mlp

import (
	"cmp"
	"context"
	"fmt"
	"math"

	"github.com/descent/descent"
	"github.com/descent/descent/internal/advice"
	"github.com/descent/descent/internal/checkpoint"
	"github.com/descent/descent/internal/fitted"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/loss"
	"github.com/descent/descent/internal/num"
	"github.com/descent/descent/internal/pool"
	"github.com/descent/descent/internal/store"
	"github.com/descent/descent/internal/trainer"
	"github.com/descent/descent/recipe"
)

// Config describes the network and how to train it.
type Config struct {
	Spec                 fitted.NetworkSpec
	Loss                 loss.Function // a Huber loss without Delta gets one from the residuals
	L1, L2               float64
	Accumulate, Patience int
	Recipe               recipe.Recipe
	// Init, if set, gives the starting weights and the input scaling. It has the data's schema and the layers of Spec.
	Init *fitted.Network
	// MatchHeldOut includes the held-out rows in the total that the predictions match.
	MatchHeldOut bool
}

// Check reports a setting that is out of range, or that conflicts with another.
func (c *Config) Check() error {
	if err := c.Spec.Check(); err != nil {
		return advice.Invalid(advice.Hidden, "%w", err)
	}
	switch method := c.Recipe.Method; {
	case !(c.L1 >= 0 && c.L2 >= 0) || math.IsInf(c.L1+c.L2, 0):
		return advice.Invalid(advice.L2, "the penalties are %v and %v, and must be finite and not negative", c.L1, c.L2)
	case c.Accumulate < 0:
		return advice.Invalid(advice.Setting("Accumulate"), "the number of accumulated batches is %d, and must be positive", c.Accumulate)
	case method == recipe.Exact || method == recipe.LevenbergMarquardt:
		return advice.Invalid(advice.Method, "%s does not train networks; leave the method out", method)
	case usesLineSearch(method) && (c.Spec.Dropout > 0 || c.Recipe.Batch > 0 || c.Accumulate > 1):
		return advice.Invalid(advice.Method, "%s compares losses on all rows, so it takes no dropout or batches", method)
	}
	return c.Recipe.Check()
}

// A Solution is the outcome of a fit, with losses in the target's units. Body is nil if it diverged.
type Solution struct {
	descent.Result[float32]
	Body     *fitted.Network
	Function loss.Function
	Method   string
	// BestEpochs is the length, rounded up, of the run to the returned weights.
	BestEpochs int
}

type fitter[T kernel.Float] struct {
	Config
	workers       *pool.Pool
	data, heldOut *store.Data[T] // heldOut may be nil
	summary       *store.Summary
	plan          *plan
	inputScaling  *fitted.Scaling
	knots         *fitted.Knots // of Spec.Splines
	deadline      trainer.Deadline
}

// Fit trains a network. It returns an error only if it could not run; the
// solution's status says how the run ended.
func Fit[T kernel.Float](ctx context.Context, workers *pool.Pool, data, heldOut *store.Data[T], summary *store.Summary, config Config) (*Solution, error) {
	f := &fitter[T]{Config: config, workers: workers, data: data, heldOut: heldOut, summary: summary, deadline: trainer.DeadlineFrom(ctx)}
	resumed := checkpoint.SavedJob(ctx, &f.Recipe)
	f.plan = newPlan(&f.Config, f.measureProblem(), defaultsOfJob(resumed))
	err := f.reserveMemory()
	if err != nil {
		return nil, err
	}
	if f.inputScaling, err = chooseScaling(f.workers, f.data, f.summary); err != nil {
		return nil, err
	}
	f.adoptInitialScaling()
	notes, err := f.resolveHuberThreshold(ctx)
	if err != nil {
		return nil, err
	}
	solution, err := f.train(ctx)
	if err != nil {
		return nil, err
	}
	solution.Notes = append(notes, solution.Notes...)
	return solution, nil
}

func (f *fitter[T]) resolveHuberThreshold(ctx context.Context) (notes trainer.Notes, err error) {
	if f.Loss.Family().Thresholded && f.Loss.Delta == 0 {
		f.Loss.Delta = trainer.ResolveHuberThreshold(ctx, &f.Recipe, &notes, func() (delta float64) {
			delta, err = f.estimateHuberThreshold(ctx)
			return delta
		})
	}
	return notes, err
}

func (f *fitter[T]) outputCount() int { return f.Loss.Kind.Outputs(len(f.data.Schema().Classes)) }

// reserveMemory refuses a network that does not fit under the memory limit.
func (f *fitter[T]) reserveMemory() error {
	params, bytes := f.estimateMemory(f.Recipe.Checkpoint != "")
	if err := store.ReserveMemory(bytes, f.data, f.heldOut); err != nil {
		return fmt.Errorf("a network of %.0f parameters is too large: %w; use narrower layers, above all the first, or fewer features, or raise %v", params, err, advice.MaxMemory)
	}
	return nil
}

func (f *fitter[T]) estimateMemory(checkpointed bool) (params float64, bytes int64) {
	p := f.plan
	// The start, iterate, gradients, moments, average, best iterates and the model's file.
	copies, embeddingCopies := 12.0, 3.0
	if p.fullBatch {
		copies += 20
	}
	if checkpointed {
		copies, embeddingCopies = copies+12, embeddingCopies+4
	}
	units := f.data.Dense() + f.outputCount()
	for _, width := range f.Spec.Hidden {
		units += 4 * width
	}
	params, values := p.params, copies*p.params+float64(p.chunkRows()*units)
	if p.sparseUpdates {
		params, values = params+p.sparseParams, values+embeddingCopies*p.sparseParams+2*maxPartitions*float64(p.Batch*f.Spec.Hidden[0])
	}
	bytes = int64(min(4*values, 1<<62)) + store.WindowBytes(f.data) + store.WindowBytes(f.heldOut)
	return params, bytes
}

// estimateHuberThreshold measures the residuals of a pilot fit of the median.
func (f *fitter[T]) estimateHuberThreshold(ctx context.Context) (float64, error) {
	const pilotSteps, minRelativeScale = 1000, 0.01
	pilot := *f
	pilot.Config = Config{
		Spec: f.Spec, Loss: loss.Function{Kind: loss.Quantile, Quantile: 0.5}, L1: f.L1, L2: f.L2,
		Recipe: recipe.Recipe{Seed: f.Recipe.Seed, Threads: f.Recipe.Threads},
	}
	pilot.Recipe.Epochs = num.CeilDiv(pilotSteps, newPlan(&pilot.Config, f.measureProblem(), f.plan.defaults).epochSteps)
	pilot.plan = newPlan(&pilot.Config, f.measureProblem(), f.plan.defaults)
	r, err := pilot.newRun()
	if err != nil {
		return 0, err
	}
	defer r.close()
	result, err := r.minimize(ctx, descent.SkipFinalLoss())
	if err := cmp.Or(err, context.Cause(ctx)); err != nil {
		return 0, err
	}
	if result.Status == descent.OutOfTime { // a resumed run must not inherit the threshold of an unfinished fit
		f.Recipe.Checkpoint, f.Recipe.Resume = "", false
	}
	o := cmp.Or(r.validation, r.training) // the network fits its training rows better than it will fit others
	var residuals []float64
	for row := range min(o.data.Rows(), medianSampleRows) {
		weighted := 2 * o.batchLoss(result.X, nil, 0, row, row+1) // the median's loss is half the absolute residual
		if o.weight > 0 {
			residuals = append(residuals, weighted/o.weight)
		}
	}
	median, _ := medianAndMAD(residuals)
	return trainer.HuberTuning * r.target.scale * max(median/normalMAD, minRelativeScale), o.err
}

func (f *fitter[T]) train(ctx context.Context) (*Solution, error) {
	r, err := f.newRun()
	if err != nil {
		return nil, err
	}
	defer r.close()
	// The pass that matches the total measures the loss too, which spares the optimizer's own.
	matches := f.plan.defaults.matchesTotal && predictsMean(f.Loss, f.outputCount())
	defersLoss := r.embedding != nil || matches && f.Recipe.Rate+f.L1+f.L2 == 0 && len(f.Recipe.Rules) == 0 && !f.plan.fullBatch
	var opts []descent.Option
	if defersLoss {
		opts = append(opts, descent.SkipFinalLoss())
	}
	result, err := r.minimize(ctx, opts...)
	if err != nil {
		return nil, err
	}
	solution := &Solution{Result: result, Function: f.Loss, Method: string(r.plan.Method)}
	solution.BestEpochs = num.CeilDiv(cmp.Or(result.BestStep, result.Steps), f.plan.epochSteps)
	if result.Status == descent.Diverged || result.Status == descent.Unbounded {
		return solution, nil
	}
	if solution.Body, err = r.buildNetwork(result.X); err != nil {
		return nil, err
	}
	var match Match
	if matches && result.Status != descent.Interrupted {
		if match, err = f.matchTotal(solution); err != nil {
			return nil, err
		}
	}
	r.setFinalLoss(solution, match, defersLoss)
	return solution, r.training.err
}

// matchTotal also estimates a dispersion that the loss has, which the training takes as 0.
func (f *fitter[T]) matchTotal(solution *Solution) (Match, error) {
	const alphaSampleRows = 50_000
	matcher := TotalMatcher[T]{Workers: f.workers, Loss: f.Loss, Deadline: f.deadline, Data: f.data, HeldOut: f.heldOut, IncludeHeldOut: f.MatchHeldOut}
	match, err := matcher.Match(solution.Body)
	if err != nil || !f.Loss.Family().Overdispersed {
		return match, err
	}
	predictions, err := Predict(solution.Body, 1, cmp.Or(f.heldOut, f.data).Sample(alphaSampleRows, 0))
	if err != nil || !match.Measured {
		return match, err
	}
	solution.Function.Alpha = predictions.EstimateAlpha()
	matcher.Loss = solution.Function
	final, err := matcher.Match(solution.Body)
	if final.Measured {
		match.Loss, match.HeldOutLoss = final.Loss, final.HeldOutLoss
	}
	return match, err
}
