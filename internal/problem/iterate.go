// Package problem is what optimizers and optimality tests see of a run: the
// iterate, and an evaluator of the objective with its penalties and budget.
package problem

import (
	"math"

	"github.com/descent/descent/internal/constraint"
	"github.com/descent/descent/internal/device"
)

// Float is the element type of a parameter vector.
type Float = device.Float

// A Point is a parameter vector with what is known of the objective there.
type Point[T Float] struct {
	X, Grad     []T
	Loss        float64 // penalties included
	GradSquares float64 // Grad·Grad if a line search has summed it, or else 0
}

// An Iterate is the current point of a run. Only the loop changes it.
type Iterate[T Float] struct {
	Point[T]
	Subgradient *constraint.Subgradient[T] // nil without bounds or L1
	GradNorm    float64                    // of ProjectedGrad

	Step int
	Rate float64 // the scheduled learning rate, or the last step length that a search chose
	Gain float64 // the fall in loss that the method still expects, or NaN

	RelativeNoise float64 // rounding error of the loss, as a fraction of it
	NoiseFloor    float64 // further rounding error that the method knows of
}

// LossNoise is the change in loss that rounding alone can cause.
func (it *Iterate[T]) LossNoise() float64 { return it.RelativeNoise*math.Abs(it.Loss) + it.NoiseFloor }

// ProjectedGrad is the gradient, less what bounds and L1 cancel of it.
func (it *Iterate[T]) ProjectedGrad() []T {
	if it.Subgradient != nil {
		return it.Subgradient.Values
	}
	return it.Grad
}

// IsActive reports whether a bound or the L1 penalty holds parameter i.
func (it *Iterate[T]) IsActive(i int) bool {
	return it.Subgradient != nil && it.Subgradient.IsActive(i, it.Grad[i])
}

// Precision holds the numerical limits of an element type. All but MinLoss are relative.
type Precision struct {
	Bits        int
	Noise       float64 // rounding error of a loss
	ForwardStep float64 // for forward differences of gradients
	CentralStep float64 // for central differences
	MaxGrowth   float64 // of the parameters, past which they count as infinite
	MinLoss     float64 // below which a loss counts as −∞
}

var (
	precision64 = Precision{Bits: 64, Noise: 1e-14, ForwardStep: 1e-7, CentralStep: 6e-6, MaxGrowth: 1e80, MinLoss: -1e200}
	precision32 = Precision{Bits: 32, Noise: 1e-6, ForwardStep: 5e-4, CentralStep: 5e-3, MaxGrowth: 1e14, MinLoss: -1e30}
)

// PrecisionOf returns the limits of T.
func PrecisionOf[T Float]() *Precision {
	if _, ok := any(T(0)).(float32); ok {
		return &precision32
	}
	return &precision64
}
