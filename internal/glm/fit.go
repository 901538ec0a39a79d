// Package glm fits linear models under every loss.
//
// By default it solves a random sample first, and then runs L-BFGS on all rows
// with the sample's inverse Hessian as its initial matrix, which converges in a
// few passes. Small data is its own sample, and that is Newton's method.
package glm

import (
	"cmp"
	"context"

	"github.com/descent/descent"
	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/fitted"
	"github.com/descent/descent/internal/inference"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/loss"
	"github.com/descent/descent/internal/pool"
	"github.com/descent/descent/internal/store"
	"github.com/descent/descent/internal/trainer"
	"github.com/descent/descent/recipe"
)

// A Penalty is unset, a given strength, or chosen by cross-validation.
type Penalty struct {
	Strength    float64
	Given, Auto bool
}

// Config describes the objective and how to minimise it.
type Config struct {
	Loss                   loss.Function // a Huber loss without Delta gets one from the residuals; Alpha is only a start
	L1, L2                 Penalty
	Intercept, Standardize bool
	Tolerance              float64 // on the distance to the minimum loss, relative to the loss; 0 is the default
	StdErrors              bool
	StdErrorType           inference.Type
	Patience               int
	Recipe                 recipe.Recipe

	// Start holds coefficients to start from, in the user's units and with the data's shape. It may be nil.
	Start *block.Linear[float64]
	// ScoresOnly says that only the predictions matter, so large data is spared the analysis of the coefficients.
	ScoresOnly bool
}

// A Solution is the outcome of a fit. Body is nil if it diverged or is unbounded.
type Solution struct {
	descent.Result[float64]
	Body     *fitted.Linear
	Function loss.Function
	Method   string
	L1, L2   float64
	Rank     int // of one output's design; 0 if it was not computed

	fitted.Inference
}

// A fitter holds the state that the stages of one fit share.
type fitter[T kernel.Float] struct {
	Config
	ctx     context.Context
	summary *store.Summary
	method  recipe.Method
	family  *loss.Family

	all, sample, heldOut *problem[T]  // sample is all, for small data; heldOut may be nil
	rowSpace             *rowSpace[T] // nil until it is needed
	identification       identification[T]
	interceptSeparates   bool         // it has no finite estimate, though it is never penalised
	limit                []float64    // under partial separation, θ as the penalty vanishes
	certificate          *certificate // nil unless a stage has decided convergence
	nullTheta            []float64    // the model without features
	nullLoss             float64
	dispersionUnsettled  bool // its estimate did not converge
	request              inference.Request
	notes                trainer.Notes
}

// Fit fits a linear model. It returns an error only if it could not run;
// the solution's status says whether it converged.
func Fit[T kernel.Float](ctx context.Context, workers *pool.Pool, data, heldOut *store.Data[T], summary *store.Summary, config Config) (*Solution, error) {
	f := &fitter[T]{Config: config, ctx: trainer.WithDeadline(ctx, &config.Recipe), summary: summary, method: trainer.NamedMethod(&config.Recipe), family: config.Loss.Family()}
	if err := f.validate(data); err != nil {
		return nil, err
	}
	// A rate that the user chose applies to the coefficients that the user asked to penalise.
	space := newCoordinates(workers, data, summary, &config, !config.Standardize && config.Recipe.Rate > 0)
	f.all = newProblem(space, newWorkspace[T](f.ctx, workers), data, config.Loss)
	f.identification.problem = f.all
	if err := f.reserveMemory(f.isStochastic() && space.width > maxFullWidth, heldOut); err != nil {
		return nil, err
	}
	if err := f.prepareInference(); err != nil {
		return nil, err
	}
	if heldOut != nil {
		f.heldOut = f.all.withData(heldOut)
	} else if f.Patience > 0 {
		f.notes.Addf("ignored the patience, which needs rows held out for validation")
	}
	f.drawSample()
	res, err := f.solve()
	if err := cmp.Or(f.all.err, err); err != nil {
		return nil, err
	}
	f.reportDispersion(&res)
	solution := f.buildSolution(res)
	return solution, f.all.err
}

func (f *fitter[T]) drawSample() {
	const minRows, rowsPerCoordinate = 20_000, 12
	rows := max(minRows, rowsPerCoordinate*(1+f.all.dense))
	if f.all.hasFullHessian() {
		rows = max(rows, rowsPerCoordinate*f.all.size())
	} else {
		rows = max(rows/2, rowsPerCoordinate*(1+f.all.dense)) // it serves only for a start
	}
	f.sample = f.all
	if 3*rows > f.all.data.Rows() || f.method == recipe.Exact || !f.all.hasFullHessian() && f.all.sparse > rows/rowsPerCoordinate {
		return
	}
	sample, err := f.all.data.Sample(rows, f.Recipe.Seed).Reader(f.all.workers).Copy()
	f.all.recordError(err)
	if f.all.err == nil {
		if p := f.all.withData(sample); p.weight > 0 {
			f.sample = p
		}
	}
}

// solve determines the objective, and minimises it.
func (f *fitter[T]) solve() (result, error) {
	if err := f.choosePenalties(); err != nil {
		return result{}, err
	}
	if !f.all.isPenalised() {
		return f.solveUnpenalised()
	}
	res, _, err := f.minimize(false)
	return res, err
}
