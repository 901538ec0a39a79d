// Package loss defines the loss families. Each is one file that registers a
// [Family]; all other code reads the family's properties and never its name.
//
// Outputs z are laid out by output and then by row. Classes are numbered from 0.
package loss

import (
	"fmt"
	"math"
	"slices"

	"github.com/descent/descent/autodiff"
)

// Kind is the name of a family, as flags and model files spell it.
type Kind string

// Domain is the set of valid targets.
type Domain uint8

// The target domains.
const (
	Reals            Domain = iota
	NonNegativeReals        // of which at least one is positive
	PositiveReals
	Proportions // from 0 to 1, and not all at one end
	TwoClasses
	Classes
)

// Dispersion says how a family's variance function relates to the variance of the target.
type Dispersion uint8

// The dispersion models.
const (
	NoLikelihood   Dispersion = iota // an M-estimator, which has no variance function
	UnitDispersion                   // the variance function is the variance
	FreeDispersion                   // it is the variance up to a factor, which is estimated
)

// A Family is a loss with its derivatives and the properties that solvers depend on.
// Its functions take the constants from f. Optional ones get their defaults at registration.
type Family struct {
	Kind       Kind
	Domain     Domain
	Link       Link
	Dispersion Dispersion

	Quadratic       bool // the Hessian is constant
	Canonical       bool // the Hessian does not depend on the target
	Separable       bool // without a penalty, the infimum may be approached and not attained
	Margin          bool // the loss is zero beyond a margin, so separated classes leave the minimiser undetermined
	Coupled         bool // the outputs are logits of one distribution, so adding a constant to all changes nothing
	Thresholded     bool // the loss takes Function.Delta, which defaults to a multiple of the residual scale
	Nonsmooth       bool // the loss takes Function.Quantile, and is twice differentiable only under Function.Smoothing
	UnitInformation bool // the expectation of the Hessian is 1, though the Hessian varies
	Powered         bool // the loss takes Function.Power
	Overdispersed   bool // the loss takes Function.Alpha, which is estimated by maximum likelihood
	Discrete        bool // the target is a count

	// Evaluate returns the weighted sum of the rows' losses, and sets gradient to
	// its derivative in z. Empty weights are ones.
	Evaluate func(f Function, gradient, z, y, weights []float64) float64
	// Hessian sets h to each row's unweighted second derivative in each output, or
	// to about minHessian where the loss is linear or nearly so. A Coupled family sets h to
	// the probabilities p instead; its Hessian is diag(p) − ppᵀ.
	Hessian func(f Function, h, z, y []float64)
	// Graph traces each row's loss, for targets that were divided by scale. A Coupled
	// family takes y as class indices, and the others as one column for each output.
	Graph func(f Function, z, y autodiff.Value, scale float64) autodiff.Value
	// Unit is the factor by which the loss grows when targets and means are multiplied by scale.
	Unit func(f Function, scale float64) float64
	// HessianBound is the largest second derivative of a row's loss or, if that
	// is unbounded, a typical one for the given mean target and intercept-only loss.
	HessianBound func(f Function, meanTarget, nullLoss float64) float64
	// Variance is the variance function of the mean. It is nil for NoLikelihood and Coupled families.
	Variance func(f Function, mean float64) float64

	// Information sets h to the expectation of Hessian over the target. It is nil for a Canonical family, and without a likelihood.
	Information func(f Function, h, z []float64)
	// Saturated is the rows' log-likelihood at means equal to their targets. It is nil where that is 0, as for classes.
	// The loss of every family with a likelihood is half its unit deviance.
	Saturated func(f Function, y, weights []float64, dispersion float64) float64
	// CDF is the distribution function of a target that is not negative. It is nil for the other domains.
	CDF func(f Function, y, mean, dispersion float64) float64

	// RowGradient is Evaluate for the gradient of one row. Optional.
	RowGradient func(f Function, gradient, z, y []float64)
	// StepHessian is the second derivative that an implicit step on one row assumes, given that row's
	// gradient. It exceeds the true one where the loss is nearly linear. Optional: the default is bound.
	StepHessian func(gradient, y, bound float64) float64

	// Probabilities sets p from one output for each class. Classifiers only.
	Probabilities func(p, z []float64, rows int)
	// ProbabilitiesGraph traces Probabilities, for a column of z for each class. Classifiers only.
	ProbabilitiesGraph func(z autodiff.Value) autodiff.Value
	// PriorOutput is the output for a class that minimises the loss at the given class frequencies. Classifiers only.
	PriorOutput func(frequencies []float64, class int) float64
}

// minHessian keeps a Hessian positive definite where the loss is linear.
const minHessian = 1e-6

var (
	families      []*Family
	unknownFamily Family
)

func register(family Family) {
	if family.RowGradient == nil {
		family.RowGradient = func(f Function, gradient, z, y []float64) { family.Evaluate(f, gradient, z, y, nil) }
	}
	if family.StepHessian == nil {
		family.StepHessian = func(_, _, bound float64) float64 { return bound }
	}
	families = append(families, &family)
}

// Names lists the kinds of all families, sorted.
func Names() []string {
	var names []string
	for _, family := range families {
		names = append(names, string(family.Kind))
	}
	slices.Sort(names)
	return names
}

// Family looks up the family, which is the zero Family for an unknown kind. Call it outside loops over rows.
func (k Kind) Family() *Family {
	for _, family := range families {
		if family.Kind == k {
			return family
		}
	}
	return &unknownFamily
}

// Valid reports whether a family has this kind.
func (k Kind) Valid() bool { return k.Family() != &unknownFamily }

// Robust reports whether the loss has constants that depend on the residual scale.
func (f *Family) Robust() bool { return f.Thresholded || f.Nonsmooth }

// TargetRange returns the least and the greatest valid numeric target, and a phrase for a message about one outside them.
func (f *Family) TargetRange() (lowest, highest float64, requirement string) {
	switch f.Domain {
	case NonNegativeReals:
		return 0, math.Inf(1), fmt.Sprintf("the %s loss needs targets that are not negative", f.Kind)
	case PositiveReals:
		return math.SmallestNonzeroFloat64, math.Inf(1), fmt.Sprintf("the %s loss needs positive targets", f.Kind)
	case Proportions:
		return 0, 1, fmt.Sprintf("the %s loss needs proportions from 0 to 1", f.Kind)
	}
	return math.Inf(-1), math.Inf(1), ""
}

// CheckTarget reports a numeric target, with the given name and range, that is outside the domain.
func (f *Family) CheckTarget(name string, lowest, highest float64) error {
	const maxMagnitude, minMagnitude = 1e100, 1e-100 // whose squares are representable
	magnitude := max(-lowest, highest)
	lowerBound, upperBound, requirement := f.TargetRange()
	switch {
	case lowest < lowerBound || highest > upperBound:
		return fmt.Errorf("%s, and %q runs from %v to %v", requirement, name, lowest, highest)
	case f.Separable && (highest == lowerBound || lowest == upperBound):
		return fmt.Errorf("the target %q is %v in every row, where the %s loss has no minimum", name, lowest, f.Kind)
	case magnitude > maxMagnitude || magnitude < minMagnitude && magnitude > 0:
		return fmt.Errorf("the target %q is of size %.0e, which is too extreme to square; rescale it", name, magnitude)
	}
	return nil
}

// Function is a loss with its constants.
type Function struct {
	Kind     Kind    `json:"kind"`
	Quantile float64 `json:"quantile,omitempty"`
	Delta    float64 `json:"delta,omitempty"` // the residual at which the Huber loss turns linear
	Power    float64 `json:"power,omitempty"` // of the Tweedie variance function
	Alpha    float64 `json:"alpha,omitempty"` // the negative binomial variance is μ + Alpha·μ²
	// Smoothing replaces |r| in the quantile loss by √(r² + Smoothing²).
	Smoothing float64 `json:"-"`
}

// Family is [Kind.Family].
func (f Function) Family() *Family { return f.Kind.Family() }

// Check reports constants that the family cannot evaluate, as a damaged model file may hold.
func (f Function) Check() error {
	if f.Family().Powered && !(f.Power > 1 && f.Power < 2) || !(f.Alpha >= 0) {
		return fmt.Errorf("the %s loss has the power %v and the dispersion %v, which are out of range", f.Kind, f.Power, f.Alpha)
	}
	return nil
}

// Evaluate calls [Family.Evaluate].
func (f Function) Evaluate(gradient, z, y, weights []float64) float64 {
	if len(weights) == 0 {
		weights = nil
	}
	return f.Family().Evaluate(f, gradient[:len(z)], z, y, weights)
}

// Hessian calls [Family.Hessian].
func (f Function) Hessian(h, z, y []float64) { f.Family().Hessian(f, h[:len(z)], z, y) }

func constantBound(bound float64) func(Function, float64, float64) float64 {
	return func(Function, float64, float64) float64 { return bound }
}

// homogeneous is the Unit of a loss that is homogeneous of the given degree in targets and means.
func homogeneous(degree float64) func(Function, float64) float64 {
	return func(_ Function, scale float64) float64 { return math.Pow(scale, degree) }
}
