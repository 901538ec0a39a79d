package inference

import (
	"math"

	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/cluster"
	"github.com/descent/descent/internal/loss"
)

// Statistics are sums over the rows of positive weight. The fields are exported so that ranks can exchange them.
type Statistics struct {
	Rows    float64
	Pearson float64 // Σ w·(y − μ)²/V(μ)
	// Saturated is the log-likelihood of the saturated model at a dispersion of 1, unless the fit's needs another.
	Saturated float64
	// Correction and WeightedCorrection sum (μ − y)·V′(μ)/V(μ), which frees the variance of a count's Pearson term from μ (Farrington, 1996).
	Correction, WeightedCorrection float64
	// These count the rows in which w, y and w·y are not integers.
	FractionalWeights, FractionalTargets, FractionalProducts float64
}

// gatherStatistics sweeps the rows only if the mean loss does not determine the sums.
func gatherStatistics(fit *Fit) (total Statistics) {
	family, rows := fit.Loss.Family(), float64(fit.Rows)
	if !fit.Weighted && (!hasDispersion(family) || family.Quadratic) {
		return Statistics{Rows: rows, Pearson: 2 * fit.MeanLoss * rows, Saturated: rows * fit.Loss.SaturatedLogLikelihood([]float64{0}, nil, 1)}
	}
	groups := make([]Statistics, fit.GroupCount)
	buffers := make([][]float64, fit.GroupCount)
	fit.VisitOutputs(func(group int, z, y, weights []float64) {
		var tile Statistics // on the stack, against false sharing
		tile.add(fit.Loss, z, y, weights)
		if family.Dispersion == loss.FreeDispersion { // which needs no other sum over the means
			buffers[group] = block.Resize(buffers[group], 2*len(z))
			tile.Pearson = fit.Loss.PearsonSum(buffers[group], z, y, weights)
		}
		groups[group].merge(tile)
	})
	var local Statistics
	for _, group := range groups {
		local.merge(group)
	}
	for _, part := range cluster.Gather(fit.Communicator, local) {
		total.merge(part)
	}
	return total
}

// add takes outputs z and targets y. Empty weights are ones.
func (s *Statistics) add(function loss.Function, z, y, weights []float64) {
	const productTolerance = 1e-4 // a rate times its exposure is a count only to the digits written
	family := function.Family()
	dispersed := hasDispersion(family) && family.Dispersion != loss.FreeDispersion
	if !needsDispersionForSaturated(family) {
		s.Saturated += function.SaturatedLogLikelihood(y, weights, 1)
	}
	for r, target := range y {
		weight := 1.0
		if len(weights) > 0 {
			weight = weights[r]
		}
		if weight == 0 {
			continue
		}
		s.Rows++
		s.FractionalWeights += countFractional(weight, 0)
		if !dispersed {
			continue
		}
		s.FractionalTargets += countFractional(target, 0)
		s.FractionalProducts += countFractional(weight*target, productTolerance)
		mean := family.Link.Mean(z[r])
		if variance := family.Variance(function, mean); variance > 0 {
			ratio := (mean - target) / variance
			s.Pearson += weight * ratio * (mean - target)
			if family.Link == loss.LogitLink {
				ratio *= 1 - 2*mean
			}
			s.Correction += ratio
			s.WeightedCorrection += weight * ratio
		}
	}
}

func countFractional(v, relativeTolerance float64) float64 {
	if math.Abs(v-math.Round(v)) > relativeTolerance*math.Abs(v) {
		return 1
	}
	return 0
}

// merge adds the sums of other rows.
func (s *Statistics) merge(other Statistics) {
	s.Rows += other.Rows
	s.Pearson += other.Pearson
	s.Saturated += other.Saturated
	s.Correction += other.Correction
	s.WeightedCorrection += other.WeightedCorrection
	s.FractionalWeights += other.FractionalWeights
	s.FractionalTargets += other.FractionalTargets
	s.FractionalProducts += other.FractionalProducts
}

func (s *Statistics) areAllIntegers() bool { return s.FractionalWeights+s.FractionalTargets == 0 }

// testUnitDispersion returns the Pearson dispersion of a count target, and whether the data refute a dispersion of 1.
// Integer weights of integer targets are frequencies. Other weights are exposures, so w·y must be a count.
func (s *Statistics) testUnitDispersion(fit *Fit) (dispersion float64, refuted bool) {
	const criticalValue = 3.29 // two-sided, at the level 0.001
	observations, correction := s.Rows, s.Correction
	if s.areAllIntegers() {
		observations, correction = fit.Weight, s.WeightedCorrection
	}
	degrees := observations - float64(fit.Parameters)
	// The cube root of a chi-squared variable is nearly normal (Wilson and Hilferty, 1931).
	variance := 2 / (9 * degrees)
	z := (math.Cbrt((s.Pearson+correction)/degrees) - (1 - variance)) / math.Sqrt(variance)
	return s.Pearson / degrees, s.FractionalProducts > 0 || math.Abs(z) > criticalValue
}
