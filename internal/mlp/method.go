package mlp

import (
	"cmp"
	"math"
	"slices"

	"github.com/descent/descent"
	"github.com/descent/descent/internal/fitted"
	"github.com/descent/descent/internal/trainer"
	"github.com/descent/descent/recipe"
)

const (
	defaultClipNorm = 5
	warmupDivisor   = 50 // the warm-up is the run's steps divided by this
	averageDivisor  = 20 // likewise the window of the moving average
)

// usesAdaptiveDecay reports whether the weight decay is the default one, and there is validation data to adapt it by.
func (p *plan) usesAdaptiveDecay() bool {
	return p.defaults.adaptiveDecay && p.heldOutRows > 0 && p.rows < maxAdaptiveDecayRows && p.Rate == 0 && p.WeightDecay == 0 && p.defaultDecay() > 0
}

// options returns the optimizer's options, apart from validation and checkpoints. The decay's schedule may be nil.
func (p *plan) options(g *fitted.NetworkGraph, decaySchedule descent.Schedule) []descent.Option {
	opts := []descent.Option{descent.EpochSteps(p.epochSteps), descent.Accumulate(p.accumulate)}
	if p.Epochs > 0 || len(p.Rules) == 0 {
		opts = append(opts, descent.Epochs(p.epochs))
	}
	method, decay := trainer.MethodOption(p.Method, p.Rate, p.Momentum), descent.WeightDecay{Rate: p.WeightDecay, Schedule: decaySchedule}
	if p.Rate == 0 && !p.fullBatch {
		method, decay.Rate = trainer.MethodOption(p.Method, p.defaultRate(), p.Momentum), cmp.Or(decay.Rate, p.defaultDecay())
		opts = append(opts, descent.Recover(), descent.Clip(defaultClipNorm), descent.Warmup{Steps: p.totalSteps()/warmupDivisor + 1, Then: descent.Linear{}})
		if p.Method == recipe.Muon {
			method = p.muonOption()
		}
		// An average shows what a decayed rate would reach, long before it has decayed.
		// It has no exact zeros, though, and is not the iterate that stopping rules test.
		if p.heldOutRows > 0 && p.l1 == 0 && len(p.Rules) == 0 && p.epochs > 1 {
			opts = append(opts, descent.MovingAverage(1-1/max(1, float64(p.totalSteps())/averageDivisor)))
		}
	}
	for _, layer := range g.Layers {
		decay.Exempt = append(decay.Exempt, descent.Span{Start: layer.Bias.Offset, End: layer.Bias.Offset + layer.Bias.Len})
	}
	if p.l1 > 0 {
		penalized := slices.Repeat([]float64{1}, g.NumParams())
		for _, bias := range decay.Exempt {
			clear(penalized[bias.Start:bias.End])
		}
		opts = append(opts, descent.L1{Strength: p.l1, Weights: penalized})
	}
	return append(opts, method, decay)
}

// muonOption drops one Newton-Schulz iteration where they are expensive, and raises the rate to compensate.
func (p *plan) muonOption() descent.Muon {
	if p.defaults.fewerMuonIterations && p.muonCost > 5*negligibleMuonCost {
		return descent.Muon{Rate: 0.04, Decay: cmp.Or(p.Momentum, 0.7), Iterations: 3}
	}
	return descent.Muon{Rate: 0.02, Decay: cmp.Or(p.Momentum, 0.85), Iterations: 4}
}

// embeddingRate makes the update of a row's sum about independent of its number of entries.
func (p *plan) embeddingRate() float64 {
	return 0.1 / math.Sqrt(float64(max(1, p.entriesPerRow)))
}

// defaultRate is 0 for a method that finds its own.
func (p *plan) defaultRate() float64 {
	switch adaptive := min(0.01, 3/float64(p.fanIn)); p.Method {
	case recipe.Muon:
		return p.muonOption().Rate
	case recipe.Adam, recipe.AdamW:
		return adaptive
	case recipe.RMSProp:
		return adaptive / 3
	case recipe.AdaGrad:
		return adaptive * 5
	case recipe.GD:
		return 0.2
	case recipe.Momentum, recipe.Nesterov:
		return 0.5 * (1 - cmp.Or(p.Momentum, 0.9))
	default:
		return 0
	}
}

// defaultDecay shrinks the weights by about as much in a long run as in a short
// one. It is 0 under a penalty, and for a method whose decay would be coupled.
func (p *plan) defaultDecay() float64 {
	if p.l1+p.l2 > 0 || len(p.Rules) > 0 || p.Method != recipe.Muon && p.Method != recipe.AdamW {
		return 0
	}
	return min(0.1, 400/float64(p.totalSteps()))
}
