package train

import (
	"cmp"
	"context"

	"github.com/descent/descent/dataset"
	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/glm"
	"github.com/descent/descent/internal/inference"
	"github.com/descent/descent/internal/pool"
	"github.com/descent/descent/internal/trainer"
	"github.com/descent/descent/model"
	"github.com/descent/descent/recipe"
)

// LinearOptions describe a linear model. The zero value is least squares or
// maximum likelihood with an intercept, solved to its optimum.
type LinearOptions[T dataset.Float] struct {
	Loss         Loss
	Quantile     float64 // for the Quantile loss; default 0.5
	HuberDelta   float64 // default: 1.345 robust standard deviations of the residuals
	TweediePower float64 // between 1 and 2; default 1.5

	// The objective is the weighted mean loss + (L2/2)·‖β‖² + L1·‖β‖₁, where β are the
	// coefficients of dense features scaled to unit variance, and of sparse ones as they are.
	// If neither is set and there is no finite optimum, or no more rows than
	// coefficients, L2 is 1/N and a note says why. Where only some coefficients
	// separate, it applies to those alone, and their parameters are marked.
	// With free text, the default is a cross-validated L2.
	L1, L2 Penalty
	// RawPenalty penalises the coefficients of dense features in their own units.
	RawPenalty  bool
	NoIntercept bool

	// Tolerance is the distance to the minimum loss that may remain, relative to the loss. The default is 1e-9 or less.
	Tolerance float64
	// StdErrors asks for the standard errors of an unpenalised fit, which cost one more Hessian.
	// So does a StdErrorType, and so does data with clusters, whose standard errors are clustered.
	StdErrors    bool
	StdErrorType StdErrorType

	// Init is a linear model to start from. Its coefficients are matched to the data's features by name.
	Init *model.Model

	Validation Validation[T]
	Recipe     recipe.Recipe

	start      *block.Linear[float64] // replaces Init in a fold, which has the schema of the final fit
	scoresOnly bool
}

// Linear fits a linear model. The error is nil only if the fit converged or
// completed. If it ran and did not, the error matches [descent.ErrNotConverged]
// and the result says why; if an option is at fault, it matches [descent.ErrOption].
func Linear[T dataset.Float](ctx context.Context, data *dataset.Data[T], opts LinearOptions[T]) (*Result, error) {
	if opts.Validation.Folds != 0 {
		return crossValidateLinear(ctx, data, opts)
	}
	function, err := newLossFunction(opts.Loss, opts.Quantile, opts.HuberDelta, opts.TweediePower)
	if err := cmp.Or(err, opts.Recipe.Check()); err != nil {
		return nil, err
	}
	ctx = trainer.WithDeadline(ctx, &opts.Recipe)
	workers := pool.New(opts.Recipe.Threads)
	defer workers.Close()
	t, err := newTask(workers, data, function, opts.Validation, opts.Recipe.Seed)
	if err != nil {
		return nil, err
	}
	if err := opts.adaptToSchema(t.data.Schema(), t.data.Rows()); err != nil {
		return nil, err
	}
	if opts.start == nil {
		if opts.start, err = t.initialCoefficients(opts.Init); err != nil {
			return nil, err
		}
	}
	solution, err := glm.Fit(ctx, workers, t.data, t.heldOut, t.summary, glm.Config{
		Loss: t.loss, L1: opts.L1.config(), L2: opts.L2.config(), Intercept: !opts.NoIntercept, Standardize: !opts.RawPenalty, Start: opts.start, ScoresOnly: opts.scoresOnly,
		Tolerance: opts.Tolerance, Patience: opts.Validation.Patience, Recipe: opts.Recipe,
		StdErrors: opts.StdErrors || opts.StdErrorType != "" || t.data.HasKey(block.ClusterKey), StdErrorType: inference.Type(opts.StdErrorType),
	})
	if err != nil {
		return nil, err
	}
	result := newResult(t, &solution.Result, solution.Method)
	result.L1, result.L2, result.Rank = solution.L1, solution.L2, solution.Rank
	result.setInference(solution.Inference)
	result.crossValidated = opts.L1.auto || opts.L2.auto
	if solution.Body != nil {
		result.attach(t.description(solution.Function), solution.Body)
	}
	return result, result.err(ctx)
}

func (p Penalty) config() glm.Penalty {
	return glm.Penalty{Strength: p.strength, Given: p.given, Auto: p.auto}
}
