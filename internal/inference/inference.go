// Package inference chooses the covariance estimator of an unpenalised fit, for
// linear models and formulas alike. The trainer forms the matrices.
//
// Let u be the gradient of a row's output in the parameters. H is the weighted mean
// of h·u·uᵀ, for the h of [Estimator.Hessian], and B that of g²·u·uᵀ, for the g of
// [Estimator.Scores]. For the type [Clustered], B is instead Σ s·sᵀ over the clusters' sums s of g·u.
// The covariance is Scale·H⁻¹·B·H⁻¹ if [Estimator.IsSandwich], and otherwise Scale·H⁻¹.
package inference

import (
	"fmt"
	"math"

	"github.com/descent/descent/internal/advice"
	"github.com/descent/descent/internal/cluster"
	"github.com/descent/descent/internal/fitted"
	"github.com/descent/descent/internal/loss"
	"github.com/descent/descent/internal/trainer"
)

// Type is a kind of standard error, as model files and JSON spell it.
type Type = fitted.StdErrorType

// The kinds of standard error.
const (
	Auto            Type = "auto"             // as a request, like the empty Type: the loss and the data decide
	Classical       Type = "classical"        // the inverse of the information matrix
	QuasiLikelihood Type = "quasi-likelihood" // the same, times a Pearson dispersion that the family fixes at 1
	Robust          Type = "robust"           // the sandwich of the rows' scores
	Clustered       Type = "clustered"        // the sandwich of the clusters' scores
)

// The settings that request standard errors.
const (
	TypeSetting    advice.Setting = "StdErrorType"
	ClusterSetting advice.Setting = "Cluster"
)

// Describe returns the phrase that follows "standard errors: " in a summary.
func Describe(result *fitted.Inference) string {
	switch result.StdErrorType {
	case QuasiLikelihood:
		return fmt.Sprintf("quasi-likelihood, scaled by the Pearson dispersion of %.4g, since the data refute a dispersion of 1", result.Dispersion)
	case Robust:
		return "robust (sandwich)"
	case Clustered:
		return fmt.Sprintf("clustered, in %d clusters", result.Clusters)
	}
	return string(result.StdErrorType)
}

// A Fit describes a model at its optimum. Its functions are called only if they are needed, on all ranks together.
type Fit struct {
	Request
	Loss             loss.Function
	Rows, Parameters int
	Weight, MeanLoss float64
	Weighted         bool
	Null             NullModel

	Communicator *cluster.Communicator
	// VisitOutputs and VisitTargets sweep this rank's rows in GroupCount groups, which may run in parallel.
	GroupCount   int
	VisitOutputs func(visit func(group int, z, y, weights []float64))
	VisitTargets func(visit func(group int, y, weights, offsets []float64))
	Residuals    func() *trainer.Residuals // of a sample
}

// An Estimator defines the covariance of the parameters.
type Estimator struct {
	Type  Type
	Scale float64

	fit        Fit
	statistics Statistics
	dispersion float64  // 0 without a likelihood
	density    *density // of a nonsmooth loss
}

// NewEstimator returns nil if the fit has no residual degrees of freedom. All ranks must call it together.
func NewEstimator(fit Fit) *Estimator {
	family := fit.Loss.Family()
	e := &Estimator{fit: fit, statistics: gatherStatistics(&fit)}
	if e.statistics.Rows <= float64(fit.Parameters) {
		return nil
	}
	e.chooseType()
	n, parameters := e.countObservations(), float64(fit.Parameters)
	switch clusters := float64(len(fit.Clusters)); {
	case e.Type == Clustered:
		e.Scale = clusters / (clusters - 1) * (n - 1) / (n - parameters) / (n * n)
	case e.Type != Robust:
		e.Scale = e.dispersion / fit.Weight
	case family.Quadratic || e.needsSandwich():
		e.Scale = 1 / (n - parameters)
	default: // statsmodels applies no correction to a generalised linear model
		e.Scale = 1 / n
	}
	if family.Nonsmooth {
		e.density = estimateDensity(fit)
	}
	return e
}

// chooseType sets the type and the dispersion.
func (e *Estimator) chooseType() {
	family, s := e.fit.Loss.Family(), &e.statistics
	e.Type = Classical
	switch family.Dispersion {
	case loss.FreeDispersion:
		e.dispersion = s.Pearson / (s.Rows - float64(e.fit.Parameters))
	case loss.UnitDispersion:
		e.dispersion = 1
		if hasDispersion(family) && !family.Overdispersed && e.fit.Type != Classical {
			if dispersion, refuted := s.testUnitDispersion(&e.fit); refuted {
				e.Type, e.dispersion = QuasiLikelihood, dispersion
			}
		}
	case loss.NoLikelihood:
	}
	switch {
	case e.fit.Clusters != nil:
		e.Type = Clustered
	case e.fit.Type == Robust || e.fit.Type != Classical && e.needsSandwich():
		e.Type = Robust
	}
}

// needsSandwich reports a fit that maximises no likelihood: an M-estimator, or one of classes under weights that cannot be frequencies.
func (e *Estimator) needsSandwich() bool {
	family := e.fit.Loss.Family()
	return family.Dispersion == loss.NoLikelihood || !hasDispersion(family) && e.statistics.FractionalWeights > 0
}

// hasFrequencyWeights reports whether a row's weight counts its copies.
func (e *Estimator) hasFrequencyWeights() bool {
	return e.fit.Loss.Family().Dispersion == loss.UnitDispersion && e.statistics.areAllIntegers()
}

func (e *Estimator) countObservations() float64 {
	if e.hasFrequencyWeights() {
		return e.fit.Weight
	}
	return e.statistics.Rows
}

// hasDispersion reports whether the target's variance can differ from the variance function, which that of a class cannot.
func hasDispersion(family *loss.Family) bool {
	return family.Variance != nil && !family.Kind.Classifies()
}

// IsSandwich reports whether the covariance needs the matrix B.
func (e *Estimator) IsSandwich() bool { return e.Type == Robust || e.Type == Clustered }

// UsesLossHessian reports whether [Estimator.Hessian] is that of the loss, so that a solver's own matrix serves as H.
// As in statsmodels, a sandwich has the observed information, and any other covariance the expected one.
func (e *Estimator) UsesLossHessian() bool {
	return e.density == nil && (e.IsSandwich() || e.fit.Loss.Family().Canonical)
}

// Hessian sets h to each row's unweighted factor in H, laid out as by [loss.Family.Hessian].
func (e *Estimator) Hessian(h, z, y []float64) {
	switch {
	case e.UsesLossHessian():
		e.fit.Loss.Hessian(h, z, y)
	case e.density == nil:
		e.fit.Loss.Information(h, z, y)
	default:
		for r, target := range y {
			h[r] = e.density.at(target - z[r])
		}
	}
}

// Scores sets g to each row's gradient in each output, times the factor that its weight needs
// in B. Unless the weights are frequencies, B does not depend on their scale. Empty weights are ones.
func (e *Estimator) Scores(g, z, y, weights []float64) {
	g = g[:len(z)]
	if e.density == nil || e.Type == Clustered {
		e.fit.Loss.Evaluate(g, z, y, nil)
	} else { // the gradient's standard deviation is known, and few rows would show it in a tail
		for r := range g {
			g[r] = math.Sqrt(e.fit.Loss.Quantile * (1 - e.fit.Loss.Quantile))
		}
	}
	if e.Type == Robust && e.hasFrequencyWeights() {
		return
	}
	meanWeight := e.fit.Weight / e.countObservations()
	for r, weight := range weights {
		factor := weight / meanWeight
		if e.Type == Robust { // whose weighted mean supplies the other power
			factor = math.Sqrt(factor)
		}
		for i := r; i < len(g); i += len(y) {
			g[i] *= factor
		}
	}
}
