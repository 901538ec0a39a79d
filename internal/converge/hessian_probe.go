package converge

import (
	"cmp"
	"math"
	"slices"

	"github.com/descent/descent/internal/constraint"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/linalg"
	"github.com/descent/descent/internal/num"
	"github.com/descent/descent/internal/problem"
	"github.com/descent/descent/internal/vector"
)

// A HessianProbe measures the curvature at an iterate, for reports rather than for a decision.
type HessianProbe[T Float] struct {
	prober[T]
	history History
	model   quadraticModel[T]
}

// NewHessianProbe returns a probe of an iterate, which has been evaluated at the given start.
func NewHessianProbe[T Float](eval *problem.Evaluator[T], it *problem.Iterate[T], start []T) *HessianProbe[T] {
	p := &HessianProbe[T]{prober: prober[T]{eval: eval, it: it}}
	p.model.init(&p.prober, &p.history, start)
	p.model.updateScales()
	return p
}

// Multiply overwrites dst with the Hessian of the free parameters times v, by a central
// difference of the given relative width. It reports whether the objective was defined.
func (p *HessianProbe[T]) Multiply(dst, v []T, relativeStep float64) bool {
	const attempts, stepDivisor = 3, 30
	direction := p.model.scratchVector()
	copy(direction, v)
	p.zeroActive(direction)
	h := p.chooseStep(direction, relativeStep)
	if math.IsInf(h, 1) {
		clear(dst)
		return true
	}
	for range attempts {
		if defined := p.differentiateGradient(dst, p.it.X, direction, h); defined {
			p.zeroActive(dst)
			return true
		}
		h /= stepDivisor
	}
	return false
}

func (p *HessianProbe[T]) zeroActive(v []T) {
	for i := 0; p.it.Subgradient != nil && i < len(v); i++ {
		if p.it.IsActive(i) {
			v[i] = 0
		}
	}
}

// chooseStep returns the multiple of v that moves no parameter by more than relativeStep times its size.
func (p *HessianProbe[T]) chooseStep(v []T, relativeStep float64) float64 {
	const minSizeRatio, sizeRatioPerStep, originRadius = 1e-2, 30, 1e-12
	it := p.it
	largest, distance := max(kernel.MaxAbs(it.X), kernel.MaxAbs(p.model.scale)), math.Abs(it.Loss)/it.GradNorm
	if !(distance > 0 && num.Finite(distance)) || it.GradNorm*largest < it.LossNoise() && largest > 0 {
		distance = 1
	}
	// The coarser the arithmetic, the less can small parameters be given steps of their own size.
	minSize, h := largest*min(1, max(minSizeRatio, sizeRatioPerStep*relativeStep)), math.Inf(1)
	if largest < originRadius*min(1, distance) {
		minSize = distance
	}
	for i, e := range v {
		if e != 0 {
			lower, upper := p.eval.Constraints.Interval(i)
			h = min(h, min(relativeStep*max(vector.Abs(it.X[i]), minSize), float64(upper-lower)/2)/vector.Abs(e))
		}
	}
	return h
}

// differentiateGradient sets dst to the change in gradient from centre − h·v to centre + h·v, over 2h.
// Near a bound it shifts both points inwards. It reports whether the objective was defined.
func (p *HessianProbe[T]) differentiateGradient(dst, centre, v []T, h float64) bool {
	x, set := p.eval.TrialX(), p.eval.Constraints
	p.eval.Space.AxpyTo(x, -h, v, centre)
	if set != nil {
		for i, lower := range set.Lower {
			width := T(2*h) * v[i]
			x[i] = constraint.Clamp(x[i], lower-min(width, 0), set.Upper[i]-max(width, 0))
		}
	}
	if defined := p.evaluateTrial(); !defined {
		return false
	}
	copy(dst, p.eval.Trial.Grad)
	p.eval.Space.AxpyTo(x, 2*h, v, x)
	if defined := p.evaluateTrial(); !defined {
		return false
	}
	kernel.Axpby(T(0.5/h), p.eval.Trial.Grad, T(-0.5/h), dst)
	return num.Finite(kernel.Dot(dst, v))
}

// Inertia counts the positive, negative and zero eigenvalues. A parameter that a constraint holds counts as
// positive. All three are 0 if the objective is undefined nearby, or the Hessian is too large to measure whole.
func (p *HessianProbe[T]) Inertia() (positive, negative, zero int) {
	direction := p.eval.Space.New()
	for _, pair := range p.measureEigenpairs() {
		clear(direction)
		p.model.addEigenvector(direction, 1, pair)
		reliable := pair.value != 0 && p.confirmCurvature(direction, pair.value)
		isPositive := kernel.MaxAbs(direction) == 0 || reliable && pair.value > 0 || !reliable && p.detectKink(direction)
		switch {
		case isPositive:
			positive++
		case reliable:
			negative++
		default:
			zero++
		}
	}
	return positive, negative, zero
}

// Eigenvalues returns the nonzero ones in the parameters' own units, in ascending order.
func (p *HessianProbe[T]) Eigenvalues() []float64 {
	n, rank := min(len(p.it.X), maxDenseLen), 0
	h := make([]float64, n*n)
	for _, pair := range p.measureEigenpairs() {
		if pair.value == 0 {
			continue
		}
		rank++
		units := p.model.hessian.units
		for i, a := range pair.vector {
			for j, b := range pair.vector {
				h[i*n+j] += vector.Ratio(pair.value*a*b, units[i]*units[j])
			}
		}
	}
	linalg.Diagonalize(h, make([]float64, n*n), n)
	values := make([]float64, n)
	for i := range values {
		values[i] = h[i*n+i]
	}
	slices.SortFunc(values, func(a, b float64) int { return cmp.Compare(math.Abs(b), math.Abs(a)) })
	slices.Sort(values[:rank])
	return values[:rank]
}

// measureEigenpairs gives an eigenvalue that cannot be told from zero as zero.
func (p *HessianProbe[T]) measureEigenpairs() (pairs []eigenpair) {
	m := &p.model
	if len(p.it.X) > maxDenseLen {
		return nil
	}
	m.measure(true)
	if math.IsNaN(m.gain) {
		return nil
	}
	for k := range p.it.X {
		pair := m.hessian.eigenpair(k)
		if math.Abs(pair.value) <= safetyFactor*m.tol.minEigenvalue*pair.uncancelled {
			pair.value = 0
		}
		pairs = append(pairs, pair)
	}
	return pairs
}

// confirmCurvature reports whether a curvature is the same at the stationary
// point itself, and over a wider step. That of x⁴ close to 0 is not.
func (p *HessianProbe[T]) confirmCurvature(direction []T, curvature float64) bool {
	const widening, maxNewtonStep, minRatio = 3, 1e-2, 0.6
	m, centre, product := &p.model, p.it.X, p.eval.Space.New()
	h, nearStationary := math.Inf(1), true
	for i, size := range m.size {
		if size > 0 {
			h = min(h, widening*p.eval.Precision.CentralStep*float64(size)/vector.Abs(direction[i]))
			nearStationary = nearStationary && vector.Abs(m.newtonStep[i]) <= maxNewtonStep*m.hessian.units[i]
		}
	}
	if nearStationary {
		centre = p.eval.Space.New()
		kernel.Add(centre, p.it.X, m.newtonStep)
	}
	if defined := p.differentiateGradient(product, centre, direction, h); !defined {
		return true
	}
	ratio := kernel.Dot(product, direction) / curvature
	return ratio > minRatio && ratio < 1/minRatio
}

// detectKink reports whether the loss rises linearly on both sides.
func (p *HessianProbe[T]) detectKink(direction []T) bool {
	const lengthRatio, maxRiseRatio = 10, 15
	for _, t := range [...]float64{p.eval.Precision.CentralStep, -p.eval.Precision.CentralStep} {
		near := p.probeLoss(t, direction) - p.it.Loss
		far := p.probeLoss(lengthRatio*t, direction) - p.it.Loss
		if !(near > significanceFactor*p.it.LossNoise() && far < maxRiseRatio*near && far > near) {
			return false
		}
	}
	return true
}
