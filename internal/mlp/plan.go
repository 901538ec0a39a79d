package mlp

import (
	"cmp"
	"slices"

	"github.com/descent/descent/internal/num"
	"github.com/descent/descent/internal/trainer"
	"github.com/descent/descent/recipe"
)

// DefaultValidationFraction is a tenth, but up to a fifth of few rows, whose
// loss would be too noisy to select by, and at most 20,000 rows.
func DefaultValidationFraction(rows int) float64 {
	const fraction, maxFraction, minRows, maxRows = 0.1, 0.2, 50, 20_000
	n := float64(max(rows, 1))
	return min(max(fraction, min(maxFraction, minRows/n)), maxRows/n)
}

// A plan holds the training settings: the user's choices, and defaults for the rest.
type plan struct {
	recipe.Recipe
	problemSize
	defaults           defaultsVersion
	l1, l2             float64
	fullBatch          bool // every step sees all rows and no dropout, as a line search needs
	sparseUpdates      bool // the sparse features' weights are an embedding, outside the optimizer
	accumulate         int
	epochSteps         int
	epochs             int
	validationInterval int // in steps
	patience           int
}

func usesLineSearch(method recipe.Method) bool {
	return slices.Contains([]recipe.Method{recipe.LBFGS, recipe.FISTA, recipe.AdaptiveGD}, method)
}

func newPlan(c *Config, s problemSize, t defaultsVersion) *plan {
	p := &plan{Recipe: c.Recipe, problemSize: s, defaults: t, l1: c.L1, l2: c.L2, fullBatch: usesLineSearch(c.Recipe.Method), patience: c.Patience}
	p.accumulate = min(max(c.Accumulate, 1), s.rows)
	if p.fullBatch || p.Batch == recipe.FullBatch {
		p.Batch = s.rows
	}
	p.sparseUpdates = p.prefersSparseUpdates()
	if p.sparseUpdates {
		p.params -= p.sparseParams
	}
	p.Method = p.chooseMethod()
	p.Batch = min(cmp.Or(p.Batch, p.defaultBatch(p.Method == recipe.Muon)), s.rows)
	p.epochSteps = num.CeilDiv(num.CeilDiv(s.rows, p.Batch), p.accumulate)
	p.epochs = cmp.Or(p.Epochs, p.defaultEpochs())
	// A check costs about a thirtieth of the steps before it, and may also copy an embedding.
	rowsBetweenChecks := 10 * s.heldOutRows
	if p.sparseUpdates {
		rowsBetweenChecks = max(rowsBetweenChecks, int(updateCost*p.sparseParams/p.rowCost))
	}
	p.validationInterval = num.CeilDiv(rowsBetweenChecks, p.Batch*p.accumulate)
	if p.validationInterval == 0 || 2*p.validationInterval > p.epochSteps {
		p.validationInterval = p.epochSteps
	}
	if p.patience == 0 && p.Epochs == 0 && len(p.Rules) == 0 {
		p.patience = p.defaultPatience()
	}
	return p
}

// prefersSparseUpdates reports whether updating every sparse weight would outweigh a
// batch's gradient, and no setting asks for an update or a norm of all weights.
func (p *plan) prefersSparseUpdates() bool {
	configured := cmp.Or(p.Method, recipe.Auto) != recipe.Auto || p.Rate+p.Momentum+p.WeightDecay+p.Clip+p.l1+p.l2 > 0
	monitored := len(p.Rules) > 0 || p.Monitor != nil && p.Monitor.Diagnosis != nil
	return p.defaults.sparseUpdates && !configured && !monitored && p.accumulate == 1 && p.Batch < p.rows && updateCost*p.sparseParams > baseBatchSize*p.rowCost
}

// defaultPatience is a fraction of the run, except with more sparse weights than
// the rows determine: there overfitting is fast and irreversible.
func (p *plan) defaultPatience() int {
	const minPatience = 4
	switch {
	case p.sparseUpdates && p.sparseParams > float64(p.rows):
		return minPatience / 2
	case p.params > max(1e6, p.rowCost, 10*float64(p.rows)):
		return minPatience
	}
	return max(minPatience, p.totalSteps()/p.validationInterval/p.defaults.patienceDivisor)
}

// parallelizesEmbedding reports whether a batch touches enough of an embedding to repay a second thread.
func (p *plan) parallelizesEmbedding() bool {
	return p.sparseUpdates && float64(p.Batch*p.entriesPerRow)*p.sparseParams >= 1<<17*float64(p.sparseFeatures)
}

// chunkRows is the maximum number of rows in one evaluation of the graph.
func (p *plan) chunkRows() int {
	maxRows := 1024
	if p.sparseParams > 0 && !p.sparseUpdates { // each pass writes the gradient of every sparse feature
		maxRows = max(maxRows, p.defaultBatch(false))
	}
	return min(max(p.Batch, baseBatchSize), maxRows)
}

func (p *plan) totalSteps() int { return p.epochs * p.epochSteps }

func (p *plan) chooseMethod() recipe.Method {
	switch {
	case cmp.Or(p.Method, recipe.Auto) != recipe.Auto || p.Momentum > 0:
		return trainer.NamedMethod(&p.Recipe)
	case p.Rate == 0 && p.l1 == 0 && p.prefersMuon(cmp.Or(p.Batch, p.defaultBatch(true))*p.accumulate):
		return recipe.Muon
	default:
		return recipe.AdamW // also what a rate alone is usually meant for
	}
}

func (p *plan) defaultEpochs() int {
	const sparseSteps, standardSteps, longSteps = 200, 1500, 20_000
	minSteps := standardSteps
	switch {
	case p.fullBatch:
		return 500
	case p.sparseUpdates && p.sparseFeatures > p.rows: // later epochs overfit, which only validation can undo
		return max(1+min(p.heldOutRows, 1), num.CeilDiv(sparseSteps, p.epochSteps))
	case p.Method == recipe.Muon:
		minSteps = min(max(40*p.epochSteps, p.defaults.minMuonSteps), standardSteps)
	}
	return max(num.CeilDiv(minSteps, p.epochSteps), min(20, max(3, longSteps/p.epochSteps)))
}
