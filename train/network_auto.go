package train

import (
	"cmp"
	"context"

	"github.com/descent/descent/internal/advice"
	"github.com/descent/descent/internal/ensemble"
	"github.com/descent/descent/internal/fitted"
	"github.com/descent/descent/internal/metric"
	"github.com/descent/descent/recipe"
)

// checkAuto reports a setting that describes one network or one run.
func (o *NetworkOptions[T]) checkAuto() error {
	r := &o.Recipe
	for _, conflict := range []struct {
		setting advice.Setting
		given   bool
	}{
		{advice.Hidden, len(o.Hidden) > 0}, {"Activation", o.Activation != ""}, {advice.Dropout, o.Dropout != 0},
		{advice.L1, o.L1 != 0}, {advice.L2, o.L2 != 0}, {"Accumulate", o.Accumulate > 1}, {advice.Patience, o.Validation.Patience != 0},
		{advice.Method, cmp.Or(r.Method, recipe.Auto) != recipe.Auto}, {advice.Rate, r.Rate != 0}, {advice.Momentum, r.Momentum != 0},
		{advice.Schedule, r.Schedule != nil}, {advice.WeightDecay, r.WeightDecay != 0}, {advice.Clip, r.Clip != 0},
		{advice.Batch, r.Batch != 0}, {advice.Epochs, r.Epochs != 0}, {advice.MaxSteps, r.MaxSteps != 0},
		{initSetting, o.Init != nil}, {"Rules", len(r.Rules) > 0}, {"Extra", len(r.Extra) > 0},
	} {
		if conflict.given {
			return advice.Invalid(conflict.setting, "an automatic ensemble chooses its networks and their training itself; leave out %v", conflict.setting)
		}
	}
	return r.Check()
}

func (t *task[T]) fitEnsemble(ctx context.Context, r recipe.Recipe) (*Result, error) {
	if err := checkSplittable(t.data); err != nil {
		return nil, err
	}
	solution, err := ensemble.Fit(ctx, t.workers, t.data, t.heldOut, t.summary, t.loss, r)
	if err != nil {
		return nil, err
	}
	result := newResult(t, &solution.Result, solution.Method)
	result.L2, result.crossValidated = solution.L2, true
	if solution.Body == nil {
		return result, result.err(ctx)
	}
	description := t.description(solution.Function)
	if network, ok := solution.Body.(*fitted.Network); ok {
		description.Network = network.Spec()
	}
	result.attach(description, solution.Body)
	if p := solution.OutOfFold; len(p.Y) > 0 && t.heldOut == nil {
		tally := metric.New(t.metricConfig(fitted.FromHandle(result.Model)))
		defer tally.Close()
		tally.Add(p.Z, p.Y, p.Weights, p.Offsets)
		scores, err := tally.Finish(nil) // every rank has all these rows
		if err != nil {
			return nil, err
		}
		result.outOfFold = outOfFold{&scores, []scoredRows{scoredRows(p)}}
	}
	return result, result.err(ctx)
}
