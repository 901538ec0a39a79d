package inference

import (
	"math"

	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/fitted"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/loss"
	"github.com/descent/descent/internal/num"
)

// A NullModel describes the model that has only the offset and, unless NoIntercept is set, an intercept.
type NullModel struct {
	NoIntercept bool
	Start       float64 // for the intercept
	// ClassWeights has the total weight of each class, if no offset affects the loss. It spares a sweep.
	ClassWeights []float64
}

// Summarize returns what a model stores of the fit, apart from its covariance. All ranks must call it together.
func (e *Estimator) Summarize() fitted.Inference {
	fit, family := &e.fit, e.fit.Loss.Family()
	result := fitted.Inference{StdErrorType: e.Type, Dispersion: e.dispersion, Clusters: len(fit.Clusters)}
	result.ResidualDegrees = e.countObservations() - float64(fit.Parameters)
	if family.Quadratic && e.Type == Classical {
		result.TestDegrees = result.ResidualDegrees
	}
	if family.Dispersion == loss.NoLikelihood {
		return result
	}
	if fit.Weighted && hasDispersion(family) && !e.hasFrequencyWeights() {
		result.MeanWeight = fit.Weight / e.statistics.Rows
	}
	deviance, parameters := 2*fit.MeanLoss*fit.Weight, float64(fit.Parameters)
	if family.Overdispersed {
		result.Dispersion = fit.Loss.Alpha
		parameters++
	}
	logLikelihood := e.computeLogLikelihood(deviance)
	result.Deviance, result.NullDeviance = keepFinite(deviance), keepFinite(2*minimizeNullLoss(fit))
	result.LogLikelihood, result.AIC = keepFinite(logLikelihood), keepFinite(2*(parameters-logLikelihood))
	return result
}

func keepFinite(v float64) *float64 {
	if !num.Finite(v) {
		return nil
	}
	return &v
}

// needsDispersionForSaturated reports whether the saturated log-likelihood must wait for the sweep that gives the dispersion.
func needsDispersionForSaturated(family *loss.Family) bool {
	return family.Dispersion == loss.FreeDispersion && !family.Quadratic
}

// computeLogLikelihood follows statsmodels: least squares takes the maximum-likelihood variance, and other free dispersions are Pearson's.
func (e *Estimator) computeLogLikelihood(deviance float64) float64 {
	fit, s := &e.fit, &e.statistics
	switch family := fit.Loss.Family(); {
	case family.Quadratic:
		return s.Saturated - s.Rows/2*(math.Log(deviance/s.Rows)+1)
	case !needsDispersionForSaturated(family):
		return s.Saturated - deviance/2
	case e.dispersion == 0:
		return math.Inf(1)
	}
	sums := make([]float64, fit.GroupCount)
	fit.VisitTargets(func(group int, y, weights, _ []float64) {
		sums[group] += fit.Loss.SaturatedLogLikelihood(y, weights, e.dispersion)
	})
	return fit.Communicator.SumScalar(kernel.Sum(sums)) - deviance/(2*e.dispersion)
}

// minimizeNullLoss returns the least total loss of the null model, by Newton's method. From an exact start that takes one sweep.
func minimizeNullLoss(fit *Fit) float64 {
	const (
		maxSweeps = 100
		maxStep   = 1    // of a logit or a logarithm, over which the curvature changes by at most e
		tolerance = 1e-8 // on the predicted decrease, relative to the loss; the prediction's own error is far smaller
	)
	if fit.Null.ClassWeights != nil {
		return sumNullCrossEntropy(&fit.Null)
	}
	intercept := fit.Null.Start
	for range maxSweeps {
		value, gradient, hessian := evaluateNullLoss(fit, intercept)
		step := gradient / hessian
		if fit.Null.NoIntercept || gradient == 0 || !num.Finite(value) {
			return value
		}
		if decrease := gradient * step / 2; decrease <= tolerance*value {
			return value - decrease
		}
		if fit.Loss.Family().Link != loss.IdentityLink {
			step = min(max(step, -maxStep), maxStep)
		}
		intercept -= step
	}
	return math.NaN()
}

func sumNullCrossEntropy(null *NullModel) (sum float64) {
	total := kernel.Sum(null.ClassWeights)
	if null.NoIntercept {
		return total * math.Log(float64(len(null.ClassWeights)))
	}
	for _, weight := range null.ClassWeights {
		if weight > 0 {
			sum += weight * math.Log(total/weight)
		}
	}
	return sum
}

// evaluateNullLoss returns the total loss at an intercept, and its two derivatives.
func evaluateNullLoss(fit *Fit, intercept float64) (value, gradient, hessian float64) {
	groups := make([]struct {
		sums      [3]float64
		z, perRow []float64
	}, fit.GroupCount)
	fit.VisitTargets(func(group int, y, weights, offsets []float64) {
		g := &groups[group]
		g.z, g.perRow = block.Resize(g.z, len(y)), block.Resize(g.perRow, len(y))
		clear(g.z)
		copy(g.z, offsets)
		kernel.Affine(g.z, g.z, 1, intercept)
		g.sums[0] += fit.Loss.Evaluate(g.perRow, g.z, y, weights)
		g.sums[1] += kernel.Sum(g.perRow)
		fit.Loss.Hessian(g.perRow, g.z, y)
		if len(weights) > 0 {
			kernel.MulZ(g.perRow, weights, g.perRow)
		}
		g.sums[2] += kernel.Sum(g.perRow)
	})
	var total [3]float64
	for i := range groups {
		kernel.Add(total[:], total[:], groups[i].sums[:])
	}
	fit.Communicator.Sum(total[:])
	return total[0], total[1], total[2]
}
