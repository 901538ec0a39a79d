package ensemble

import (
	"math"
	"slices"

	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/loss"
	"github.com/descent/descent/internal/mlp"
	"github.com/descent/descent/internal/num"
)

// selectionRounds is the denominator of the weights that greedy selection can give.
const selectionRounds = 12

// concat joins the predictions of different rows.
func concat(parts []mlp.Predictions) (all mlp.Predictions) {
	if len(parts) == 0 {
		return all
	}
	for output := range len(parts[0].Z) / len(parts[0].Y) {
		for _, p := range parts {
			all.Z = append(all.Z, p.Z[output*len(p.Y):][:len(p.Y)]...)
		}
	}
	for _, p := range parts {
		all.Y, all.Weights, all.Offsets = append(all.Y, p.Y...), append(all.Weights, p.Weights...), append(all.Offsets, p.Offsets...)
	}
	return all
}

// blend returns the weighted sum of predictions of the same rows.
func blend(parts []mlp.Predictions, weights []float64) mlp.Predictions {
	sum := parts[0]
	sum.Z = make([]float64, len(sum.Z))
	for i, p := range parts {
		if weights[i] > 0 {
			kernel.Axpy(weights[i], p.Z, sum.Z)
		}
	}
	return sum
}

// matchTotal shifts p in place as the finished ensemble will be shifted, where that moves it off the
// optimum of the loss: under a log link that is not canonical. It returns p.
func matchTotal(f loss.Function, p mlp.Predictions) mlp.Predictions {
	if family := f.Family(); family.Link != loss.LogLink || family.Canonical {
		return p
	}
	means := make([]float64, len(p.Z))
	kernel.Exp(means, p.Z)
	if shift := math.Log(kernel.Dot(p.Y, p.Weights) / kernel.Dot(means, p.Weights)); num.Finite(shift) {
		kernel.Affine(p.Z, p.Z, 1, shift)
	}
	return p
}

// meanLoss is +Inf in place of NaN, so that losses compare.
func meanLoss(f loss.Function, p mlp.Predictions) float64 {
	mean := f.Evaluate(make([]float64, len(p.Z)), p.Z, p.Y, p.Weights) / kernel.Sum(p.Weights)
	if math.IsNaN(mean) {
		return math.Inf(1)
	}
	return mean
}

// selectWeights is forward selection with replacement (Caruana et al., 2004). The weights sum to 1.
func selectWeights(f loss.Function, candidates []mlp.Predictions) (best []float64) {
	counts, bestLoss := make([]float64, len(candidates)), math.Inf(1)
	for round := 1.0; round <= selectionRounds && len(candidates) > 0; round++ {
		chosen, chosenLoss := 0, math.Inf(1)
		for i := range candidates {
			weights := slices.Clone(counts)
			weights[i]++
			kernel.DivScalar(weights, weights, round)
			trial := meanLoss(f, blend(candidates, weights))
			if trial < chosenLoss {
				chosen, chosenLoss = i, trial
			}
			if trial < bestLoss || best == nil {
				best, bestLoss = weights, trial
			}
		}
		counts[chosen]++
	}
	return best
}

// isSignificantlyBetter reports whether the mean loss of a is below that of b by more than the
// standard error of their difference. Early stopping and selection on the same rows favour a.
func isSignificantlyBetter(f loss.Function, a, b mlp.Predictions) bool {
	if math.IsInf(meanLoss(f, b), 1) {
		return meanLoss(f, a) < math.Inf(1)
	}
	rows := len(a.Y)
	z, gradient := make([]float64, len(a.Z)/rows), make([]float64, len(a.Z)/rows)
	rowLoss := func(p mlp.Predictions, r int) float64 {
		for output := range z {
			z[output] = p.Z[output*rows+r]
		}
		return f.Evaluate(gradient, z, p.Y[r:r+1], nil)
	}
	gains := make([]float64, rows)
	for r := range gains {
		gains[r] = rowLoss(b, r) - rowLoss(a, r)
	}
	// Gains above this quantile are clipped: where b fails on a few rows, they would inflate the standard error as much as the mean.
	const clippedQuantile = 0.99
	sorted := slices.Sorted(slices.Values(gains))
	ceiling := max(sorted[int(clippedQuantile*float64(rows-1))], -sorted[0])
	for r := range gains {
		gains[r] = min(gains[r], ceiling)
	}
	total := kernel.Dot(gains, a.Weights)
	mean := total / kernel.Sum(a.Weights)
	var variance float64
	for r, gain := range gains {
		deviation := a.Weights[r] * (gain - mean)
		variance += deviation * deviation
	}
	return total > math.Sqrt(variance)
}

// calibrateLogits scales the logits about their means by the inverse temperature with the
// least loss, shrunk towards 1 where the evidence is weak. It returns that factor.
func calibrateLogits(f loss.Function, p mlp.Predictions) float64 {
	const gridStep, gridSteps, priorNats = 1.03, 12, 2
	scaled := mlp.Predictions{Z: make([]float64, len(p.Z)), Y: p.Y, Weights: p.Weights}
	scale := func(factor float64) {
		for first, rows := 0, len(p.Y); first < len(p.Z); first += rows {
			logits := p.Z[first:][:rows]
			kernel.Affine(scaled.Z[first:][:rows], logits, factor, (1-factor)*weightedCentre(logits, p.Weights))
		}
	}
	initialLoss := meanLoss(f, p)
	best, bestLoss := 1.0, initialLoss
	for i := -gridSteps; i <= gridSteps; i++ {
		factor := math.Pow(gridStep, float64(i))
		scale(factor)
		if trial := meanLoss(f, scaled); trial < bestLoss {
			best, bestLoss = factor, trial
		}
	}
	evidence := (initialLoss - bestLoss) * float64(len(p.Y))
	best = 1 + (best-1)*evidence/(evidence+priorNats)
	scale(best)
	copy(p.Z, scaled.Z)
	return best
}

// weightedCentre is the mean of logits under the weights times p(1 − p): scaling about it leaves the mean probability unchanged, to first order.
func weightedCentre(logits, weights []float64) float64 {
	var sum, total float64
	for r, z := range logits {
		weight := weights[r] / (1 + math.Cosh(z))
		sum, total = sum+weight*z, total+weight
	}
	return sum / max(total, math.SmallestNonzeroFloat64)
}
