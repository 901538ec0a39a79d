package curve

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/descent/descent"
	"github.com/descent/descent/internal/advice"
	"github.com/descent/descent/internal/checkpoint"
	"github.com/descent/descent/internal/fitted"
	"github.com/descent/descent/internal/formula"
	"github.com/descent/descent/internal/inference"
	"github.com/descent/descent/internal/loss"
	"github.com/descent/descent/internal/num"
	"github.com/descent/descent/internal/pool"
	"github.com/descent/descent/internal/schema"
	"github.com/descent/descent/internal/store"
	"github.com/descent/descent/internal/trainer"
	"github.com/descent/descent/recipe"
)

// Config describes a fit.
type Config struct {
	Search
	Formula  string
	Loss     loss.Function
	Patience int

	StdErrorType inference.Type
	ScoresOnly   bool // only the predictions matter, so StdErrorType and the clusters are ignored
}

// A Solution is the result of a fit.
type Solution struct {
	Outcome
	Function loss.Function
	Target   string          // the name on the left side, if there is one
	Body     *fitted.Formula // nil if the fit diverged or is unbounded
	fitted.Inference
}

const (
	maxSampleRows = 20_000 // enough to estimate the residual scale and the Hessian
	defaultBatch  = 32
)

type fitter struct {
	Config
	ctx          context.Context
	workers      *pool.Pool
	model        formula.Model
	all, heldOut *problem // heldOut may be nil
	sample       *problem // all, unless the data is large and the loss or the method needs a sample
	method       recipe.Method
	request      inference.Request
	notes        trainer.Notes

	gapTooLarge         bool // the stages of a quantile loss did not reach their tolerance
	dispersionUnsettled bool // its estimate did not converge
}

// Fit fits a formula to rows. A run that does not converge is no error.
func Fit(ctx context.Context, workers *pool.Pool, data, heldOut *store.Data[float64], config Config) (*Solution, error) {
	f := &fitter{Config: config, ctx: trainer.WithDeadline(ctx, &config.Recipe), workers: workers}
	names, err := ParseNames(f.Formula, f.Variables)
	if err := cmp.Or(err, f.Check(), CheckLoss(f.Loss.Kind)); err != nil {
		return nil, err
	}
	c, err := f.compile(names, data.Schema())
	if err != nil {
		return nil, err
	}
	if err := f.prepareInference(data); err != nil {
		return nil, err
	}
	if err := f.prepareProblems(c, data, heldOut); err != nil {
		return nil, err
	}
	defer f.all.release()
	outcome, err := f.descend()
	if outcome == nil {
		return nil, cmp.Or(f.readError(), err)
	}
	solution := f.newSolution(outcome)
	f.request.AddNotes(&f.notes, solution.StdErrorType != "")
	solution.Notes = slices.Concat(f.notes, solution.Notes)
	if names.Target != nil {
		solution.Target = names.Target.Text
	}
	return solution, f.readError()
}

func (f *fitter) readError() error {
	return cmp.Or(f.all.err, f.sample.err, cmp.Or(f.heldOut, f.all).err)
}

// CheckLoss refuses a loss whose outputs are not a function of the target's mean.
func CheckLoss(kind loss.Kind) error {
	if !kind.Valid() || kind.Family().Link != loss.NoLink {
		return nil
	}
	supported := slices.DeleteFunc(loss.Names(), func(name string) bool { return loss.Kind(name).Family().Link == loss.NoLink })
	return advice.Invalid(advice.Loss, "a formula takes one of the losses %s, not %s", strings.Join(supported, ", "), kind)
}

func (f *fitter) compile(names Names, s *schema.Schema) (*formula.Curve, error) {
	var columns []schema.Column
	for _, input := range s.Inputs {
		columns = append(columns, input.Column)
	}
	if s.Indexed || s.DenseCount() != len(columns) || s.SparseCount() > 0 {
		return nil, errors.New("a formula needs named columns of numbers")
	}
	indices, err := names.ResolveColumns(columns)
	if err != nil {
		return nil, err
	}
	if len(f.Variables) == 0 {
		return nil, f.Variables.Check(nil)
	}
	f.model = formula.Model{Text: f.Formula, Parameters: f.Variables.Names(), Columns: indices}
	c, err := f.model.Compile(f.Loss.Kind, true)
	return c, asOptionError(err)
}

func (f *fitter) prepareProblems(c *formula.Curve, data, heldOut *store.Data[float64]) error {
	if data.Communicator() != nil {
		f.Recipe.Threads = 1 // starts must run in sequence, for their exchanges to pair up
	}
	f.chooseMethod(data.Rows())
	if err := store.ReserveMemory(f.estimateBytes(c, data, heldOut), data, heldOut); err != nil {
		return fmt.Errorf("a formula of %s is too large: %w; raise %v, or lower %v or %v",
			num.FormatCount(len(f.Variables), "parameter"), err, advice.MaxMemory, advice.Threads, advice.Starts)
	}
	f.all = newProblem(c, f.Variables, f.Loss, data, f.workers)
	f.sample = f.all
	if f.Loss.Family().Robust() || f.method == preconditionedDescent {
		f.sample = f.drawSample(maxSampleRows)
	}
	if heldOut == nil {
		return f.all.checkTargets()
	}
	f.heldOut = newProblem(c, f.Variables, f.Loss, heldOut, f.workers)
	return cmp.Or(f.all.checkTargets(), f.heldOut.checkTargets())
}

func (f *fitter) drawSample(rows int) *problem {
	if rows >= f.all.Rows() {
		return f.all
	}
	return newProblem(f.all.curve, f.Variables, f.Loss, f.all.data.Sample(rows, f.Recipe.Seed), f.workers)
}

// estimateBytes is the peak memory of the fit, apart from its rows.
func (f *fitter) estimateBytes(c *formula.Curve, data, heldOut *store.Data[float64]) int64 {
	const resultBytes = 512 // of one start, beside its first and last points
	n, threads := len(f.Variables), f.workers.Size()
	bytes := problemBytes(c, n, data, threads)
	if data.Rows() > maxRestartRows {
		bytes += problemBytes(c, n, data, 1) // bounds that of a sample
	}
	if heldOut != nil {
		bytes += problemBytes(c, n, heldOut, threads)
	}
	var windowBytes int64
	if f.Recipe.Batch > 0 {
		windowBytes = store.WindowBytes(data)
	}
	if f.Starts <= 1 {
		return bytes + windowBytes
	}
	return bytes + int64(min(threads, f.Starts))*(problemBytes(c, n, data, 1)+windowBytes) + int64(f.Starts*(16*n+resultBytes))
}

func (f *fitter) chooseMethod(rows int) {
	r := &f.Recipe
	f.method = trainer.NamedMethod(r)
	if f.method == recipe.Auto && r.Epochs > 0 && r.Batch == 0 {
		r.Batch = defaultBatch
	}
	if r.Batch >= rows || r.Batch == recipe.FullBatch {
		r.Batch = 0
	}
	switch {
	case f.method != recipe.Auto:
	case r.WeightDecay > 0 || r.Batch > 0 && f.Starts > 1:
		f.method = recipe.LBFGS
	case r.Batch > 0:
		f.method = preconditionedDescent
	default:
		f.method = recipe.LevenbergMarquardt
	}
}

// objectiveFactory returns p for one start, and a copy for each thread of several.
func objectiveFactory(p *problem, starts int) func() descent.Objective[float64] {
	return func() descent.Objective[float64] {
		if starts > 1 {
			return newProblem(p.curve, p.variables, p.loss, p.data, nil)
		}
		return p
	}
}

func (f *fitter) descend() (*Outcome, error) {
	if f.heldOut != nil && f.Patience > 0 && f.Starts > 1 {
		return nil, advice.Invalid(advice.Patience, "%v stops one run, so it conflicts with %v", advice.Patience, advice.Starts)
	}
	start := f.resolveDispersion(f.runRobustStages(f.Variables.Start()))
	var opts []descent.Option
	switch f.method {
	case recipe.LevenbergMarquardt:
	case preconditionedDescent:
		start, opts = f.precondition(start)
	default: // a named method is to be observed from the user's start
		start, opts = f.Variables.Start(), []descent.Option{trainer.MethodOption(f.method, f.Recipe.Rate, f.Recipe.Momentum)}
	}
	if f.Recipe.Batch > 0 {
		opts = append(opts, f.batchOptions()...)
	}
	if f.heldOut != nil && f.Starts <= 1 && (f.Patience > 0 || f.Recipe.Batch > 0) {
		opts = append(opts, descent.Validation[float64]{Patience: f.Patience, Loss: func(x []float64) float64 { return f.heldOut.meanLoss(f.Loss, x) }})
	}
	job := func() (checkpoint.Job, error) {
		return trainer.NewJob(f.all.data.Reader(nil), f.Loss, checkpoint.Job{"the formula": f.Formula})
	}
	return f.run(f.ctx, objectiveFactory(f.all, f.Starts), start, f.method, job, opts...)
}

func (f *fitter) newSolution(o *Outcome) *Solution {
	p, s := f.all, &Solution{Outcome: *o, Function: f.Loss}
	p.SetBatch(nil)
	if s.Status == descent.Diverged && s.Steps == 0 {
		s.Reason = cmp.Or(f.describeNonFiniteRow(), s.Reason)
	}
	if s.Status == descent.Diverged || s.Status == descent.Unbounded {
		return s
	}
	f.reportDispersion(s)
	if p.loss.Smoothing > 0 {
		s.Loss += p.meanLoss(f.Loss, s.X) - p.meanLoss(p.loss, s.X)
		for i := range s.Minima {
			s.Minima[i].Loss = p.meanLoss(f.Loss, s.Minima[i].X)
		}
		if s.Status == descent.Stalled && len(f.Recipe.Rules) == 0 {
			f.acceptExactFit(s)
		}
	}
	if f.heldOut != nil {
		s.ValidationLoss = f.heldOut.meanLoss(f.Loss, s.X)
	}
	s.Body = &fitted.Formula{Spec: &f.model, Curve: p.curve, Values: s.X, StdErrors: slices.Repeat([]float64{math.NaN()}, len(s.X))}
	switch {
	case f.Recipe.WeightDecay > 0: // the point is not stationary for the loss
	case s.Status == descent.Converged:
		f.reviewConverged(s)
	case s.Status == descent.Completed:
		f.reviewCompleted(s)
	}
	return s
}

// reviewConverged withdraws the status from a point that is no minimum, and otherwise sets the standard errors.
func (f *fitter) reviewConverged(s *Solution) {
	c := f.estimateCovariance(s.X, s.Loss)
	if len(f.Recipe.Rules) == 0 { // a user who names a rule gets that rule
		f.removePlateauMinima(s)
		f.rejectPlateau(s, c)
		if f.gapTooLarge && s.Status == descent.Converged {
			f.reject(s, "the quantile loss was smoothed, and its duality gap did not fall to the tolerance; try another "+advice.Start.String())
		}
	}
	if s.Status == descent.Converged {
		f.reportStdErrors(s, c)
	}
}

// reject ends the fit as stalled for the given reason, or by the interrupt or the deadline that cut a check short.
func (f *fitter) reject(s *Solution, reason string) {
	switch deadline := trainer.DeadlineFrom(f.ctx); {
	case deadline.Exceeded():
		s.Status, s.Reason = descent.OutOfTime, deadline.Reason(s.Steps)
	case f.ctx.Err() != nil:
		s.Status, s.Reason = descent.Interrupted, "interrupted after "+num.FormatCount(s.Steps, "step")
	default:
		s.Status, s.Reason = descent.Stalled, reason
	}
}
