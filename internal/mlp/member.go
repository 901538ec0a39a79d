package mlp

import (
	"cmp"
	"context"
	"fmt"
	"math"

	"github.com/descent/descent"
	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/fitted"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/loss"
	"github.com/descent/descent/internal/pool"
	"github.com/descent/descent/internal/store"
	"github.com/descent/descent/internal/trainer"
	"github.com/descent/descent/recipe"
)

const (
	memberRate     = 0.05 // of Muon
	memberChecks   = 20   // of the validation loss, in a whole run
	memberPatience = 5
	// The knots and curves of one feature, and of all features.
	maxKnots, maxTotalKnots = 48, 1536
	maxRank, maxTotalRank   = 8, 256
	minKnots                = 4
)

// A MemberTrainer trains networks that share the scalings and knots of one data set, so that their outputs can be added.
type MemberTrainer[T kernel.Float] struct {
	base   fitter[T]
	target *targetScaling
	rank   int
}

// A Fold divides the data for one member. Summary is that of Training.
type Fold[T kernel.Float] struct {
	Training, Validation *store.Data[T]
	Summary              *store.Summary
}

// MemberConfig describes a member and the length of its run.
type MemberConfig struct {
	Spec         fitted.NetworkSpec
	Batch, Steps int // the steps are rounded to whole epochs
	Seed         uint64
}

// NewMemberTrainer measures the data. The loss must have all its constants.
func NewMemberTrainer[T kernel.Float](ctx context.Context, workers *pool.Pool, data *store.Data[T], summary *store.Summary, function loss.Function) (t *MemberTrainer[T], err error) {
	t = &MemberTrainer[T]{base: fitter[T]{Config: Config{Loss: function}, data: data, summary: summary, deadline: trainer.DeadlineFrom(ctx)}}
	if t.base.inputScaling, err = chooseScaling(workers, data, summary); err != nil {
		return nil, err
	}
	if t.target, err = newTargetScaling(function, data, summary); err != nil {
		return nil, err
	}
	features := max(data.Dense(), 1)
	if count := min(maxKnots, maxTotalKnots/features); count >= minKnots {
		t.rank = min(max(maxTotalRank/features, 1), maxRank)
		t.base.knots, err = chooseKnots(data, t.base.inputScaling, count)
	}
	return t, err
}

// HasKnots reports whether a member may have splines.
func (t *MemberTrainer[T]) HasKnots() bool { return t.base.knots != nil }

func (t *MemberTrainer[T]) newFitter(fold Fold[T], c MemberConfig) *fitter[T] {
	f := t.base
	f.Spec, f.data, f.heldOut, f.summary = c.Spec, fold.Training, fold.Validation, fold.Summary
	epochs := max(1, int(math.Round(float64(c.Steps)*float64(c.Batch)/float64(fold.Training.Rows()))))
	f.Recipe = recipe.Recipe{Batch: c.Batch, Epochs: epochs, Seed: c.Seed, Threads: 1}
	f.plan = newPlan(&f.Config, f.measureProblem(), currentDefaults)
	return &f
}

// EstimateMemory returns the bytes of a member's training, and of its parameters.
func (t *MemberTrainer[T]) EstimateMemory(fold Fold[T], c MemberConfig, checkpointed bool) (training, params int64) {
	const splineCopies = 8 // the parameters, the gradient and its shards
	f := t.newFitter(fold, c)
	splines, basis := 0, 0
	if c.Spec.Splines {
		splines, basis = f.knots.Count()*c.Spec.Hidden[0], 4*f.data.Dense()*f.plan.chunkRows()
		f.plan.params += float64(t.rank * (f.data.Dense()*c.Spec.Hidden[0] + f.knots.Count()))
	}
	count, training := f.estimateMemory(checkpointed)
	return training + 4*int64(splineCopies*splines+basis), 4 * (int64(count) + int64(splines))
}

// Train trains one member on the calling goroutine, and may run concurrently with itself. The result's X
// has the parameters of its network at the lowest validation loss, or is nil if the run has none.
func (t *MemberTrainer[T]) Train(ctx context.Context, fold Fold[T], c MemberConfig, extra ...descent.Option) (descent.Result[float32], error) {
	r, err := t.newFitter(fold, c).newRunFor(t.target)
	if err != nil {
		return descent.Result[float32]{}, err
	}
	defer r.close()
	layer := r.newFactoredLayer(r.initialParams(), t.rank)
	start := layer.initialFactors(c.Seed, r.data.Dense()+r.plan.entriesPerRow)
	objective := factoredObjective[T]{layer, stochasticObjective[T]{r.training}}
	result, err := trainer.Minimize(ctx, objective, start, &r.Recipe, nil, append(r.memberOptions(layer), extra...)...)
	if err != nil || result.BestStep == 0 {
		result.X = nil
		return result, cmp.Or(err, r.training.err)
	}
	result.X = layer.expand(result.X)
	r.finalizeParams(result.X)
	if r.embedding != nil {
		result.X = r.embedding.mergeParams(result.X)
	}
	return result, r.training.err
}

func (r *run[T]) memberOptions(layer *factoredLayer) []descent.Option {
	const totalDecay = 50 // the weight decay times the steps
	p, steps := r.plan, r.plan.totalSteps()
	decay := descent.WeightDecay{Rate: totalDecay / float64(steps)}
	for _, l := range r.graph.Layers {
		decay.Exempt = append(decay.Exempt, descent.Span{Start: layer.offsetOf(l.Bias.Offset), End: layer.offsetOf(l.Bias.Offset + l.Bias.Len)})
	}
	opts := []descent.Option{
		descent.EpochSteps(p.epochSteps), descent.Epochs(p.epochs), descent.LossUnit(r.target.lossUnit), descent.SkipFinalLoss(),
		descent.Muon{Rate: memberRate, Decay: 0.75, Iterations: 3, AdamW: descent.AdamW{Rate: 0.01, Beta2: 0.99}}, decay,
		descent.Recover(), descent.Clip(defaultClipNorm), descent.Warmup{Steps: steps/warmupDivisor + 1, Then: descent.Linear{}},
		descent.MovingAverage(1 - 1/max(1, float64(steps)/averageDivisor)),
		descent.Validation[float32]{
			Loss: func(x []float32) float64 { return r.validationLoss(layer.expand(x)) }, Every: max(1, steps/memberChecks), Patience: memberPatience,
		},
	}
	if r.embedding != nil {
		r.embedding.rateFactor = p.embeddingRate() / memberRate
		opts = append(opts, descent.Hook(r.embedding))
	}
	return opts
}

// A Member is a trained network with its weight in an ensemble.
type Member struct {
	Spec   fitted.NetworkSpec
	Params []float32
	Weight float64
}

// Combine returns the weighted sum of the members' outputs, plus a linear term that may be nil.
func (t *MemberTrainer[T]) Combine(members []Member, linear *block.Linear[float64]) (*fitted.Network, error) {
	var spec fitted.NetworkSpec
	var totalWeight float64
	paramCount := 0
	for _, m := range members {
		paramCount += len(m.Params)
	}
	params := make([]float32, 0, paramCount)
	f := &t.base
	for _, m := range members {
		g, err := m.Spec.Trace(f.data.Dense(), f.data.Sparse(), f.outputCount(), f.knots)
		if err != nil {
			return nil, err
		}
		if len(m.Params) != g.NumParams() {
			return nil, fmt.Errorf("a member of %v has %d parameters, expected %d", &m.Spec, len(m.Params), g.NumParams())
		}
		params = append(params, m.Params...)
		lastLayer := g.Layers[len(g.Layers)-1].Weight.Offset
		kernel.Scale(float32(m.Weight), params[len(params)-len(m.Params)+lastLayer:])
		spec.Members, totalWeight = append(spec.Members, m.Spec), totalWeight+m.Weight
	}
	g, err := spec.Trace(f.data.Dense(), f.data.Sparse(), f.outputCount(), f.knots)
	if err != nil {
		return nil, err
	}
	network, err := fitted.NewNetwork(g, params, scalingInUserUnits(f.inputScaling, f.data.Transform()), totalWeight*t.target.shift, t.target.scale)
	return network.WithLinear(linear), err
}
