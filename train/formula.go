package train

import (
	"cmp"
	"context"
	"math"

	"github.com/descent/descent/dataset"
	"github.com/descent/descent/internal/curve"
	"github.com/descent/descent/internal/inference"
	"github.com/descent/descent/internal/loss"
	"github.com/descent/descent/internal/pool"
	"github.com/descent/descent/internal/trainer"
	"github.com/descent/descent/model"
	"github.com/descent/descent/recipe"
)

// A Parameter is a name in a formula whose value is to be fitted.
type Parameter struct {
	Name   string
	Start  float64
	Bounds *Interval // nil for none
}

// An Interval includes its ends, which may be infinite.
type Interval struct{ Lower, Upper float64 }

// FormulaOptions describe a model that is written out.
type FormulaOptions struct {
	// Formula gives the target's mean, as in "y ~ a*exp(-k*t)". Each name on the
	// right is a parameter or a column. The left side stands for the target, and
	// may be a function of it or be left out.
	Formula    string
	Parameters []Parameter
	// Starts above 1 also descends from seeded points around the start, and fills in [Result.Minima].
	Starts int
	// Init is a fitted formula. Each of its values, moved within the bounds, replaces the start of the parameter of that name.
	Init *model.Model

	Loss         Loss    // any but Softmax and SquaredHinge; default Squared
	Quantile     float64 // for the Quantile loss; default 0.5
	HuberDelta   float64 // default: 1.345 robust standard deviations of the residuals
	TweediePower float64 // between 1 and 2; default 1.5

	StdErrorType StdErrorType // they are clustered if the data has clusters

	Validation Validation[float64]
	Recipe     recipe.Recipe // the default method is Levenberg-Marquardt

	scoresOnly bool
}

// A Minimum is a point that one or more of a formula's starts reached.
type Minimum struct {
	Values []float64 // in the order of the parameters
	Loss   float64
	Starts int
}

// Formula fits the parameters of a formula to dense data, with standard errors.
// The error is as for [Linear]; that for a mistake in the formula points at it.
func Formula(ctx context.Context, data *dataset.Data[float64], opts FormulaOptions) (*Result, error) {
	if opts.Validation.Folds != 0 {
		return crossValidateFormula(ctx, data, opts)
	}
	function, err := newLossFunction(opts.Loss, opts.Quantile, opts.HuberDelta, opts.TweediePower)
	if err := cmp.Or(err, opts.Recipe.Check(), curve.CheckLoss(function.Kind)); err != nil {
		return nil, err
	}
	variables, err := initialVariables(opts.Parameters, opts.Init)
	if err != nil {
		return nil, err
	}
	function.Kind = cmp.Or(function.Kind, loss.Squared)
	ctx = trainer.WithDeadline(ctx, &opts.Recipe)
	workers := pool.New(opts.Recipe.Threads)
	defer workers.Close()
	t, err := newTask(workers, data, function, opts.Validation, opts.Recipe.Seed)
	if err != nil {
		return nil, err
	}
	solution, err := curve.Fit(ctx, workers, t.data, t.heldOut, curve.Config{
		Variables: variables, Starts: opts.Starts, Recipe: opts.Recipe,
		Formula: opts.Formula, Loss: t.loss, Patience: opts.Validation.Patience, StdErrorType: inference.Type(opts.StdErrorType), ScoresOnly: opts.scoresOnly,
	})
	if err != nil {
		return nil, err
	}
	result := newResult(t, &solution.Result, string(solution.Method))
	result.setInference(solution.Inference)
	for _, m := range solution.Minima {
		result.Minima = append(result.Minima, Minimum{m.X, m.Loss, m.Count})
	}
	if solution.Body != nil {
		description := t.description(solution.Function)
		description.Formula, description.Schema.RawInputs = solution.Body.Spec, true
		if !t.data.Schema().RawInputs { // slices give the target no name
			description.Schema.Target.Name = cmp.Or(solution.Target, description.Schema.Target.Name)
		}
		result.attach(description, solution.Body)
	}
	return result, result.err(ctx)
}

func toVariables(parameters []Parameter) curve.Variables {
	var all curve.Variables
	for _, p := range parameters {
		bounds := cmp.Or(p.Bounds, &Interval{math.Inf(-1), math.Inf(1)})
		all = append(all, curve.Variable{Name: p.Name, Start: p.Start, Lower: bounds.Lower, Upper: bounds.Upper})
	}
	return all
}
