// Package ensemble chooses a model of a table by validation: a weighted sum of networks that
// train on different folds and of a linear model, or the linear model alone.
package ensemble

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/descent/descent"
	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/fitted"
	"github.com/descent/descent/internal/glm"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/loss"
	"github.com/descent/descent/internal/mlp"
	"github.com/descent/descent/internal/num"
	"github.com/descent/descent/internal/pool"
	"github.com/descent/descent/internal/store"
	"github.com/descent/descent/internal/trainer"
	"github.com/descent/descent/recipe"
)

// overtimeRows is the sample that a model is calibrated and measured on after the deadline.
const overtimeRows = 20_000

// A Solution is the outcome of a search. Body is nil only if the linear model has diverged.
// Without held-out data, the validation loss is that of OutOfFold.
type Solution struct {
	descent.Result[float32]
	Body     fitted.Body
	Function loss.Function
	Method   string
	L2       float64 // of a linear body
	// OutOfFold has predictions of rows by the members that were not trained on them. It may be empty.
	OutOfFold mlp.Predictions
}

type search[T kernel.Float] struct {
	ctx           context.Context
	workers       *pool.Pool
	data, heldOut *store.Data[T] // heldOut may be nil
	summary       *store.Summary
	loss          loss.Function
	recipe        recipe.Recipe
	state         *checkpointState
	progress      progress

	linear   *glm.Solution // of all rows
	ridge    bool          // the linear models have a penalty
	networks *mlp.MemberTrainer[T]
	folds    []*fold[T]
	members  []*member
	stopped  bool // by an interrupt or the deadline
}

// Fit searches for a model. Held-out rows only measure it. Of the recipe it takes the seed,
// threads, time limit, checkpoint and Watch. It returns an error only if it could not run.
func Fit[T kernel.Float](ctx context.Context, workers *pool.Pool, data, heldOut *store.Data[T], summary *store.Summary, function loss.Function, r recipe.Recipe) (*Solution, error) {
	s := &search[T]{ctx: ctx, workers: workers, data: data, heldOut: heldOut, summary: summary, loss: function, recipe: r}
	var err error
	if s.state, err = s.openCheckpoint(); err != nil {
		return nil, err
	}
	if s.linear, err = s.fitLinearToAllRows(); err != nil {
		return nil, err
	}
	if s.linear.Body == nil || s.shouldStop() {
		return s.linearSolution("no network was trained"), nil
	}
	s.loss = s.linear.Function // with the Huber threshold or the dispersion
	if err := s.trainNetworks(); err != nil {
		return nil, err
	}
	return s.selectModel()
}

func (s *search[T]) shouldStop() bool {
	s.stopped = s.stopped || trainer.ShouldStop(s.ctx)
	return s.stopped
}

func (s *search[T]) outputCount() int { return s.loss.Kind.Outputs(len(s.data.Schema().Classes)) }

func (s *search[T]) linearConfig(rows int, ridge bool) glm.Config {
	config := glm.Config{Loss: s.loss, Intercept: true, Standardize: true, Recipe: recipe.Recipe{Seed: s.recipe.Seed, Threads: s.recipe.Threads}}
	if ridge {
		config.L2 = glm.Penalty{Strength: 1 / float64(rows), Given: true}
	}
	return config
}

func (s *search[T]) fitLinearToAllRows() (*glm.Solution, error) {
	return glm.Fit(s.ctx, s.workers, s.data, s.heldOut, s.summary, s.linearConfig(s.data.Rows(), s.ridge))
}

// selectModel weighs the networks against the linear model, on the folds that have predictions of both.
func (s *search[T]) selectModel() (*Solution, error) {
	networks, linear := s.predictOutOfFold()
	if len(networks.Y) == 0 || s.ctx.Err() != nil {
		if s.stopped {
			return s.linearSolution("no network was trained in time"), nil
		}
		return s.linearSolution(fmt.Sprintf("%s are too few to validate a network on", num.FormatCount(s.data.Rows(), "row"))), nil
	}
	weights := selectWeights(s.loss, []mlp.Predictions{networks, linear})
	linearLoss := meanLoss(s.loss, linear)
	if !isSignificantlyBetter(s.loss, matchTotal(s.loss, blend([]mlp.Predictions{networks, linear}, weights)), linear) {
		solution := s.linearSolution(fmt.Sprintf("networks did not improve significantly on its out-of-fold loss of %.6g", linearLoss))
		solution.setOutOfFold(linear)
		return solution, nil
	}
	// A row's out-of-fold prediction is that of one member, which overstates the variance of their sum.
	linearWeight := weights[1] * weights[1]
	outOfFold := matchTotal(s.loss, blend([]mlp.Predictions{networks, linear}, []float64{1 - linearWeight, linearWeight}))
	gain := 1.0
	if s.loss.Kind.Classifies() && s.loss.Family().Dispersion != loss.NoLikelihood && !s.data.HasOffsets() {
		gain = calibrateLogits(s.loss, outOfFold)
	}
	solution, err := s.combine(gain*(1-linearWeight), gain*linearWeight, outOfFold)
	if err != nil {
		return nil, err
	}
	solution.Reason = fmt.Sprintf("the out-of-fold loss is %.6g, against %.6g for the linear model", meanLoss(s.loss, outOfFold), linearLoss)
	solution.Steps, solution.Evaluations = s.countMemberSteps(), s.countMemberSteps()
	solution.Notes = []string{s.describeMembers(linearWeight)}
	s.setStopStatus(solution)
	return solution, nil
}

// combine builds the ensemble, matches its predicted total and measures it.
func (s *search[T]) combine(networkWeight, linearWeight float64, outOfFold mlp.Predictions) (*Solution, error) {
	var members []mlp.Member
	for _, m := range s.members {
		if m.weight > 0 {
			members = append(members, mlp.Member{Spec: m.Spec, Params: m.params, Weight: networkWeight * m.weight})
		}
	}
	network, err := s.networks.Combine(members, scaleLinear(&s.linear.Body.Map, linearWeight))
	if err != nil {
		return nil, err
	}
	solution := &Solution{Body: network, Function: s.loss, Method: string(recipe.Muon)}
	if s.loss.Family().Overdispersed {
		solution.Function.Alpha = outOfFold.EstimateAlpha()
	}
	matcher := mlp.TotalMatcher[T]{Workers: s.workers, Loss: solution.Function, Deadline: trainer.DeadlineFrom(s.ctx), Data: s.data, HeldOut: s.heldOut}
	match, err := matcher.Match(network)
	if err == nil && !match.Measured {
		s.stopped, matcher.Deadline, matcher.Data = true, trainer.Deadline{}, s.data.Sample(overtimeRows, 0)
		if s.heldOut != nil {
			matcher.HeldOut = s.heldOut.Sample(overtimeRows, 0)
		}
		match, err = matcher.Match(network)
	}
	solution.Status, solution.Loss, solution.ValidationLoss, solution.GradNorm = descent.Completed, match.Loss, match.HeldOutLoss, math.NaN()
	solution.setOutOfFold(outOfFold)
	return solution, err
}

func (s *Solution) setOutOfFold(p mlp.Predictions) {
	s.OutOfFold = p
	if math.IsNaN(s.ValidationLoss) {
		s.ValidationLoss = meanLoss(s.Function, p)
	}
}

// scaleLinear returns nil for a weight of 0.
func scaleLinear(l *block.Linear[float64], weight float64) *block.Linear[float64] {
	if weight == 0 {
		return nil
	}
	scaled := &block.Linear[float64]{Bias: slices.Clone(l.Bias), Dense: slices.Clone(l.Dense), Sparse: slices.Clone(l.Sparse)}
	for _, values := range [][]float64{scaled.Bias, scaled.Dense, scaled.Sparse} {
		kernel.Scale(weight, values)
	}
	return scaled
}

func (s *search[T]) linearSolution(cause string) *Solution {
	l := s.linear
	solution := &Solution{Function: l.Function, Method: l.Method, L2: l.L2, Result: descent.Result[float32]{
		Status: l.Status, Reason: l.Reason, Loss: l.Loss, ValidationLoss: l.ValidationLoss, GradNorm: l.GradNorm,
		Steps: l.Steps, Evaluations: l.Evaluations, Notes: l.Notes,
	}}
	if l.Body != nil {
		solution.Body, solution.Notes = l.Body, append(solution.Notes, "chose the linear model, since "+cause)
		s.setStopStatus(solution)
	}
	return solution
}

func (s *search[T]) countMemberSteps() (steps int) {
	for _, m := range s.members {
		steps += m.stepsDone
	}
	return steps
}

// setStopStatus marks a search that was cut short.
func (s *search[T]) setStopStatus(solution *Solution) {
	steps := s.linear.Steps + s.countMemberSteps()
	switch {
	case s.ctx.Err() != nil:
		solution.Status, solution.Reason = descent.Interrupted, "the search was interrupted after "+num.FormatCount(steps, "step")
	case s.stopped:
		solution.Status, solution.Reason = descent.OutOfTime, trainer.DeadlineFrom(s.ctx).Reason(steps)
	}
}

func (s *search[T]) describeMembers(linearWeight float64) string {
	counts := map[string]int{}
	var layers []string
	for _, m := range s.members {
		if description := m.Spec.String(); m.weight > 0 {
			layers = append(layers, description)
			counts[description]++
		}
	}
	slices.SortFunc(layers, func(a, b string) int { return cmp.Or(counts[b]-counts[a], cmp.Compare(a, b)) })
	layers = slices.Compact(layers)
	for i, description := range layers {
		layers[i] = num.FormatCount(counts[description], "network") + " of " + description
	}
	if linearWeight > 0 {
		layers = append(layers, fmt.Sprintf("the linear model at a weight of %.2g", linearWeight))
	}
	return "chose an ensemble by validation: " + strings.Join(layers, "; ")
}
