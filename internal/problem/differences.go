package problem

import (
	"math"

	"github.com/descent/descent/internal/constraint"
	"github.com/descent/descent/internal/num"
	"github.com/descent/descent/internal/slots"
	"github.com/descent/descent/internal/vector"
)

// FiniteDifferences gives a function a gradient, by central differences that stay within the bounds.
type FiniteDifferences[T Float] struct {
	Function func(x []T) float64

	bounds      *constraint.Set[T]
	point       []T
	scales      []float64 // of the start, which is the only indication of the units
	refinements int
}

// ForRun returns a copy with its own state, so that runs can share the original. bounds may be nil.
func (d *FiniteDifferences[T]) ForRun(x0 []T, bounds *constraint.Set[T]) *FiniteDifferences[T] {
	own := &FiniteDifferences[T]{Function: d.Function, bounds: bounds, point: make([]T, len(x0)), scales: make([]float64, len(x0))}
	for i, v := range x0 {
		own.point[i], own.scales[i] = v, vector.Abs(v)
		if v == 0 {
			own.scales[i] = 1
		}
	}
	return own
}

// Evaluate returns the loss at x and overwrites grad with its gradient.
func (d *FiniteDifferences[T]) Evaluate(x, grad []T) float64 {
	const minScale = 0.1 // of the start's, for a parameter near zero
	if d.point == nil {
		return d.ForRun(x, nil).Evaluate(x, grad)
	}
	loss := d.Function(x)
	if !num.Finite(loss) {
		clear(grad)
		return loss
	}
	copy(d.point, x)
	for i, v := range x {
		h := PrecisionOf[T]().CentralStep * max(vector.Abs(v), minScale*min(d.scales[i], 1))
		slope := d.differentiate(i, loss, h)
		if d.refinements > 0 {
			slope += (slope - d.differentiate(i, loss, 2*h)) / 3 // Richardson extrapolation
		}
		grad[i] = T(slope)
	}
	return loss
}

// Refine makes later gradients more accurate, at twice the cost. It reports whether they were not already.
func (d *FiniteDifferences[T]) Refine() bool {
	wasCoarse := d.refinements == 0
	d.refinements = 1
	return wasCoarse
}

// Slots visits the state.
func (d *FiniteDifferences[T]) Slots(s *slots.Visitor[T]) { s.Int("refinements", &d.refinements) }

// differentiate returns the slope of the parabola through the point and two others: one
// on each side, or both on the side where the objective is defined.
func (d *FiniteDifferences[T]) differentiate(i int, loss, h float64) float64 {
	lower, upper := d.bounds.Interval(i)
	below, above := float64(d.point[i]-lower), float64(upper-d.point[i])
	h = min(h, max(below, above)/2)
	if h == 0 {
		return 0
	}
	for _, pair := range [...][2]float64{{h, -h}, {h, 2 * h}, {-h, -2 * h}} {
		if max(pair[0], pair[1]) > above || -min(pair[0], pair[1]) > below {
			continue
		}
		a, fa := d.evaluateShifted(i, pair[0])
		b, fb := d.evaluateShifted(i, pair[1])
		if slope := ((fa-loss)/a*b - (fb-loss)/b*a) / (b - a); num.Finite(slope) {
			return slope
		}
	}
	return math.NaN()
}

// evaluateShifted returns the step along parameter i as it was rounded, and the loss there.
func (d *FiniteDifferences[T]) evaluateShifted(i int, step float64) (roundedStep, loss float64) {
	v := d.point[i]
	lower, upper := d.bounds.Interval(i)
	d.point[i] = constraint.Clamp(v+T(step), lower, upper)
	roundedStep, loss = float64(d.point[i]-v), d.Function(d.point)
	d.point[i] = v
	return roundedStep, loss
}

// CheckDerivative compares derivative i at the start of the run, whose loss is given, with the most
// accurate of estimates at three scales. Each has its error from truncation and rounding.
func (d *FiniteDifferences[T]) CheckDerivative(i int, loss, given float64) (estimate float64, ok bool) {
	p := PrecisionOf[T]()
	minError := math.Inf(1)
	for _, scale := range [...]float64{d.scales[i], max(1, 10*d.scales[i]), d.scales[i] / 100} {
		h := p.CentralStep * scale
		coarse, fine := d.differentiate(i, loss, h), d.differentiate(i, loss, h/2)
		if bound := 2*math.Abs(coarse-fine) + p.Noise*math.Abs(loss)/h; bound < minError {
			minError, estimate = bound, fine
		}
		if math.Abs(given-fine) <= p.CentralStep*math.Abs(fine) {
			return fine, true
		}
	}
	return estimate, num.Finite(minError) && math.Abs(given-estimate) <= minError+p.CentralStep*math.Abs(estimate)
}
