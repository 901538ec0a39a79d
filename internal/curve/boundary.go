package curve

import (
	"math"
	"slices"

	"github.com/descent/descent/autodiff"
)

// interiorPoint returns a point just within the bounds that x lies on, if a
// derivative at x is not finite, as that of sqrt is at 0. Otherwise it returns nil.
// The derivatives there replace those at x, so that a run may touch a bound and leave it again.
func (vs Variables) interiorPoint(x []float64, loss float64, derivatives []float64) (inside []float64) {
	const relativeOffset = 1e-14
	if notFinite(loss) || !slices.ContainsFunc(derivatives, notFinite) {
		return nil
	}
	for i, v := range vs {
		if !v.atBound(x[i]) {
			continue
		}
		if inside == nil {
			inside = slices.Clone(x)
		}
		step := min(relativeOffset*max(math.Abs(x[i]), min(1, v.Upper-v.Lower)), v.Upper-v.Lower)
		if x[i] == v.Upper {
			step = -step
		}
		inside[i] += step
	}
	return inside
}

// A boundedFunction is a [Function] for one goroutine.
type boundedFunction struct {
	objective *autodiff.Objective[float64]
	variables Variables
}

// Evaluate implements [descent.Objective].
func (f boundedFunction) Evaluate(x, grad []float64) float64 {
	loss := f.objective.Evaluate(x, grad)
	if inside := f.variables.interiorPoint(x, loss, grad); inside != nil {
		f.objective.Evaluate(inside, grad)
	}
	return loss
}

// Evaluate implements [descent.Objective].
func (p *problem) Evaluate(x, grad []float64) float64 {
	loss := p.computeGradient(x, grad)
	if inside := p.variables.interiorPoint(x, loss, grad); inside != nil {
		p.computeGradient(inside, grad)
	}
	return loss
}

// Linearize implements [descent.LeastSquares].
func (p *problem) Linearize(x, a, b []float64) float64 {
	loss := p.factorize(x, a, b)
	if inside := p.variables.interiorPoint(x, loss, a); inside != nil {
		p.factorize(inside, a, b)
	}
	return loss
}
