package curve

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/descent/descent"
	"github.com/descent/descent/dynamics"
	"github.com/descent/descent/internal/advice"
	"github.com/descent/descent/internal/checkpoint"
	"github.com/descent/descent/internal/trainer"
	"github.com/descent/descent/recipe"
)

// MaxStarts limits the starts of one search.
const MaxStarts = 100_000

// A Search says where and how to look for a formula's minimum.
type Search struct {
	Variables Variables
	Starts    int // 0 and 1 mean the variables' own start alone
	Recipe    recipe.Recipe
}

// An Outcome is the result of a search.
type Outcome struct {
	descent.Result[float64] // of the best start
	Method                  recipe.Method
	Minima                  []descent.Minimum[float64] // the lowest first; only with several starts
}

// Check reports conflicting settings.
func (s *Search) Check() error {
	switch {
	case s.Starts < 0 || s.Starts > MaxStarts:
		return advice.Invalid(advice.Starts, "the number of starts is %d, and must be from 1 to %d", s.Starts, MaxStarts)
	case s.Starts > 1 && s.Recipe.Checkpoint != "":
		return advice.Invalid(advice.Checkpoint, "a checkpoint holds one run, so %v conflicts with %v", advice.Checkpoint, advice.Starts)
	case s.Recipe.Method == recipe.Exact:
		return advice.Invalid(advice.Method, "the exact method is for linear models; a formula has no closed form")
	}
	return s.Recipe.Check()
}

// options are those that every run of the search shares. They name no method
// unless the user did, which leaves the engine free to escape a saddle point.
func (s *Search) options() []descent.Option {
	r := &s.Recipe
	opts := []descent.Option{trainer.MethodOption(trainer.NamedMethod(r), r.Rate, r.Momentum)}
	if bounds := s.Variables.Bounds(); bounds.Lower != nil {
		opts = append(opts, bounds)
	}
	if r.WeightDecay > 0 {
		opts = append(opts, descent.WeightDecay{Rate: r.WeightDecay})
	}
	if r.Epochs > 0 {
		opts = append(opts, descent.Epochs(r.Epochs))
	}
	return opts
}

// run descends from x0, and from the other starts. The outcome is nil if nothing ran.
func (s *Search) run(ctx context.Context, newObjective func() descent.Objective[float64], x0 []float64, method recipe.Method, job func() (checkpoint.Job, error), extra ...descent.Option) (*Outcome, error) {
	saving, err := checkpoint.Options[float64](ctx, &s.Recipe, func() (checkpoint.Job, error) {
		identity, err := job()
		if err == nil {
			identity["variables, with starts and bounds"] = fmt.Sprint(s.Variables)
		}
		return identity, err
	})
	if err != nil {
		return nil, err
	}
	shared := s.Recipe
	if s.Starts > 1 {
		shared.Monitor = nil // it follows one run at a time
	}
	opts := slices.Concat(s.options(), extra, saving, trainer.Options[float64](trainer.DeadlineFrom(ctx), &shared))
	outcome := &Outcome{Method: method}
	if s.Starts > 1 {
		var survey descent.Survey[float64]
		survey, err = descent.MultiStart(ctx, newObjective, x0, descent.Starts{Count: s.Starts, Threads: s.Recipe.Threads}, opts...)
		outcome.summarizeStarts(survey)
		if err == nil && !outcome.Status.OK() {
			err = fmt.Errorf("%w: %s: %s", descent.ErrNotConverged, outcome.Status, outcome.Reason)
		}
		if m := s.Recipe.Monitor; m != nil && (m.Record || !outcome.Status.OK()) && ctx.Err() == nil && outcome.Status != descent.OutOfTime {
			_, _ = descent.MinimizeObjective(ctx, newObjective(), x0, append(opts, dynamics.Attach[float64](m))...) // the first start again, for the monitor
		}
	} else {
		outcome.Result, err = descent.MinimizeObjective(ctx, newObjective(), x0, opts...)
	}
	if err != nil && !errors.Is(err, descent.ErrNotConverged) {
		return nil, err
	}
	outcome.Notes = append(outcome.Notes, s.Variables.describeBounds(outcome.X)...)
	return outcome, err
}

func (o *Outcome) summarizeStarts(survey descent.Survey[float64]) {
	o.Result, o.Minima = survey.Best(), survey.Minima
	failed := 0
	o.Evaluations = 0
	for _, run := range survey.Runs {
		o.Evaluations += run.Evaluations
		if !run.Status.OK() {
			failed++
		}
		if run.Status == descent.Interrupted || run.Status == descent.OutOfTime && o.Status != descent.Interrupted {
			o.Status, o.Reason = run.Status, run.Reason
		}
	}
	if failed > 0 {
		o.Notes = append(o.Notes, fmt.Sprintf("%d of the %d starts reached no minimum", failed, len(survey.Runs)))
	}
}
