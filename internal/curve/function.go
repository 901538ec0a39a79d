package curve

import (
	"context"
	"slices"

	"github.com/descent/descent"
	"github.com/descent/descent/autodiff"
	"github.com/descent/descent/internal/advice"
	"github.com/descent/descent/internal/checkpoint"
	"github.com/descent/descent/internal/formula"
	"github.com/descent/descent/internal/trainer"
	"github.com/descent/descent/recipe"
)

// A Function is a formula of its variables alone.
type Function struct {
	text      string
	variables Variables
	objective *autodiff.Objective[float64]
}

// Compile reads a formula whose every name must be a variable or a constant.
func Compile(text string, variables Variables) (*Function, error) {
	expression, err := formula.Parse(text)
	if err != nil {
		return nil, asOptionError(err)
	}
	names := expression.Names()
	if unknown := slices.DeleteFunc(variables.excludeFrom(names), func(n formula.Name) bool { return n.Constant }); len(unknown) > 0 {
		return nil, newMissingStartError(unknown, "has no start")
	}
	if err := variables.Check(names); err != nil {
		return nil, err
	}
	g, values := autodiff.New(), map[string]autodiff.Value{}
	for _, v := range variables {
		values[v.Name] = g.Param(v.Name)
	}
	objective, err := autodiff.NewObjective[float64](0, expression.Build(g, values))
	return &Function{expression.String(), variables, objective}, err
}

// Objective returns the function for one goroutine.
func (f *Function) Objective() descent.Objective[float64] {
	return boundedFunction{f.objective.Clone(), f.variables}
}

// Minimize minimises the function. The outcome is nil if nothing
// ran; otherwise the error is that of [descent.Minimize].
func (f *Function) Minimize(ctx context.Context, s Search) (*Outcome, error) {
	if err := s.Check(); err != nil {
		return nil, err
	}
	method := trainer.NamedMethod(&s.Recipe)
	switch {
	case method == recipe.LevenbergMarquardt:
		return nil, advice.Invalid(advice.Method, "%s fits a formula to the rows of a table; choose another method", method)
	case s.Recipe.Batch > 0:
		return nil, advice.Invalid(advice.Batch, "a formula by itself has no rows to draw batches from")
	case method == recipe.Auto:
		method = recipe.LBFGS
	}
	job := func() (checkpoint.Job, error) { return checkpoint.Job{"formula": f.text}, nil }
	return s.run(trainer.WithDeadline(ctx, &s.Recipe), f.Objective, s.Variables.Start(), method, job)
}
