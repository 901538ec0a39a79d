package curve

import (
	"cmp"
	"fmt"
	"iter"
	"math"
	"slices"
	"strings"

	"github.com/descent/descent"
	"github.com/descent/descent/internal/advice"
	"github.com/descent/descent/internal/trainer"
	"github.com/descent/descent/recipe"
)

// A plateau is a region where the gradient vanishes only because a term of the formula
// does, as exp(-k*t) for a large k, or a peak that is narrower than the spacing of the rows.

const (
	maxRestartRows = 4096
	maxDecades     = 12 // by which a restart scales a parameter, up and down
)

// rejectPlateau ends the fit as stalled if restarts from other magnitudes of the parameters
// that the data do not determine find a lower loss, or if a parameter has no effect at s.X but has one elsewhere.
func (f *fitter) rejectPlateau(s *Solution, c covariance) {
	const (
		minDecrease            = 1e-4 // of the loss, beside a singular Hessian
		minSignificantDecrease = 0.05 // of the loss, beside a minimum of the noise
		minDeviance            = 30   // the same as a likelihood-ratio statistic
	)
	decrease, suspects := minDecrease, f.findSingularParameters(s.X, s.Loss, c.inverseHessian)
	if suspects == nil || s.Status != descent.Converged {
		decrease = max(minSignificantDecrease, -math.Expm1(-minDeviance/float64(f.all.Rows())))
	}
	suspects = append(suspects, f.findUnsupportedParameters(s.X, c.stdErrors)...)
	if suspects == nil {
		return
	}
	slices.Sort(suspects)
	suspects = slices.Compact(suspects)
	sample := f.drawSample(maxRestartRows)
	best := f.restart(sample, s.X, suspects)
	bestLoss := f.all.meanLoss(f.Loss, best)
	if bestLoss < (1-decrease)*s.Loss-f.lossResolution(sample, s.X) {
		var names, assignments []string
		for _, j := range suspects {
			names = append(names, f.Variables[j].Name)
		}
		for j, v := range f.Variables {
			assignments = append(assignments, fmt.Sprintf("%s=%.10g", v.Name, best[j]))
		}
		f.reject(s, fmt.Sprintf("the fit is on a plateau, where the data do not determine %s; the loss falls from %.6g to %.6g at %v, so start there",
			quoteNames(names), s.Loss, bestLoss, advice.Start.To(strings.Join(assignments, ","))))
	} else if reason := f.describePlateau(s.X, s.Loss, c.inverseHessian); reason != "" || trainer.ShouldStop(f.ctx) {
		f.reject(s, reason)
	}
	f.all.err = cmp.Or(f.all.err, sample.err)
}

// lossResolution is the least difference of losses that cannot come from rounding.
func (f *fitter) lossResolution(p *problem, x []float64) float64 {
	const resolution = 1e-10 // of a target
	unit, scale := f.Loss.Family().Unit, p.meanAbsTarget(x)
	return min(unit(f.Loss, resolution*scale), resolution*unit(f.Loss, scale))
}

// removePlateauMinima drops the ends of further starts that lie on a plateau, or that there is no time to check.
func (f *fitter) removePlateauMinima(s *Solution) {
	s.Minima = slices.DeleteFunc(s.Minima, func(m descent.Minimum[float64]) bool {
		return !slices.Equal(m.X, s.X) && trainer.ShouldStop(f.ctx) || f.describePlateau(m.X, m.Loss, f.invertHessianOfLoss(m.X)) != ""
	})
}

// hasNoEffect reports whether a change of parameter j by its own magnitude hardly changes the outputs, to first order.
func (f *fitter) hasNoEffect(j int, x []float64, meanLoss float64, h *inverseHessian) bool {
	const minEffect = 1e-5 // of the root mean loss
	scale := f.Variables[j].magnitude(x[j])
	return h.columnNorms[j] == 0 || scale > 0 && h.columnNorms[j]*scale < minEffect*math.Sqrt(meanLoss)
}

func (f *fitter) findSingularParameters(x []float64, meanLoss float64, h *inverseHessian) (indices []int) {
	for j, v := range f.Variables {
		if !v.atBound(x[j]) && (h.undetermined[j] || f.hasNoEffect(j, x, meanLoss, h)) {
			indices = append(indices, j)
		}
	}
	return indices
}

// findUnsupportedParameters lists the parameters of each term whose amplitude does not differ significantly
// from zero: those that lose all effect when the amplitude is zero. Such a term may fit only noise.
func (f *fitter) findUnsupportedParameters(x, stdErrors []float64) (indices []int) {
	const minZScore = 4
	var sample *problem
	var gradient []float64
	for amplitude, stdError := range stdErrors {
		v := f.Variables[amplitude]
		if !(math.Abs(x[amplitude]) < minZScore*stdError) || trainer.ShouldStop(f.ctx) {
			continue
		}
		if sample == nil {
			sample, gradient = f.drawSample(maxRestartRows), make([]float64, len(x))
		}
		trial := slices.Clone(x)
		trial[amplitude] = v.clamp(0)
		sample.Evaluate(trial, gradient)
		for j, g := range gradient {
			if g == 0 && j != amplitude && f.Variables[j].Lower < f.Variables[j].Upper {
				indices = append(indices, j)
			}
		}
	}
	return indices
}

// restart runs briefly on p from other values of the suspects, and returns the point of the least loss, which may be x.
func (f *fitter) restart(p *problem, x []float64, suspects []int) (best []float64) {
	const (
		screeningSteps, refiningSteps = 40, 200
		tolerance                     = 1e-6
		maxWork                       = 2e10 // in floating-point operations
		workPerRow                    = 200  // beside that of the factorisation
	)
	original := p.loss
	defer func() { p.loss = original }()
	p.loss = f.smoothedLoss(p, x)
	best, bestLoss := x, p.meanLoss(f.Loss, x)
	runFrom := func(start []float64, steps int) {
		if trainer.ShouldStop(f.ctx) {
			return
		}
		search := Search{Variables: f.Variables, Recipe: recipe.Recipe{MaxSteps: steps, Rules: []descent.Option{descent.TolLoss(tolerance)}}}
		o, _ := search.run(f.ctx, objectiveFactory(p, 1), start, recipe.LevenbergMarquardt, nil)
		if o == nil {
			return
		}
		if meanLoss := p.meanLoss(f.Loss, o.X); meanLoss < bestLoss {
			best, bestLoss = o.X, meanLoss
		}
	}
	runs := int(maxWork / float64(screeningSteps*p.Rows()*(len(x)*len(x)+workPerRow)))
	for start := range f.generateRestarts(x, suspects) {
		runFrom(start, screeningSteps)
		runs--
		if runs <= 0 {
			break
		}
	}
	runFrom(best, refiningSteps)
	return best
}

// generateRestarts yields x with the suspects at their starts, scaled by powers of ten one at a time and together.
func (f *fitter) generateRestarts(x []float64, suspects []int) iter.Seq[[]float64] {
	base := slices.Clone(x)
	for _, j := range suspects {
		base[j] = f.Variables[j].clamp(f.Variables[j].Start)
	}
	return func(yield func([]float64) bool) {
		for _, factor := range listScaleFactors() {
			together := slices.Clone(base)
			for _, j := range suspects {
				alone := slices.Clone(base)
				alone[j], together[j] = f.Variables[j].clamp(cmp.Or(base[j], 1)*factor), f.Variables[j].clamp(base[j]*factor)
				if !yield(alone) {
					return
				}
			}
			if !yield(together) {
				return
			}
		}
	}
}

// listScaleFactors returns the powers of ten within maxDecades of 1, the nearest first, and then 0.
func listScaleFactors() (factors []float64) {
	for decade := 1; decade <= maxDecades; decade++ {
		factors = append(factors, math.Pow10(decade), math.Pow10(-decade))
	}
	return append(factors, 0)
}

// describePlateau names a parameter that has no effect near x and has one elsewhere, or returns "".
// One that has no effect anywhere is merely undetermined.
func (f *fitter) describePlateau(x []float64, meanLoss float64, h *inverseHessian) string {
	const minChange = 1e-9 // of the loss
	for j, v := range f.Variables {
		if v.atBound(x[j]) || !f.hasNoEffect(j, x, meanLoss, h) || trainer.ShouldStop(f.ctx) {
			continue
		}
		trial := slices.Clone(x)
		relativeChange := func(value float64) float64 {
			trial[j] = v.clamp(value)
			return f.all.meanLoss(f.Loss, trial)/meanLoss - 1
		}
		scale := cmp.Or(v.magnitude(x[j]), 1)
		if !(min(relativeChange(x[j]+scale/2), relativeChange(x[j]-scale/2)) < minChange) {
			continue // it has a second-order effect, as in b² at 0
		}
		for _, factor := range listScaleFactors() {
			if math.Abs(relativeChange(cmp.Or(x[j], 1)*factor)) > minChange || math.Abs(relativeChange(v.Start*factor)) > minChange {
				return fmt.Sprintf("the fit is on a plateau: %q hardly affects the loss at %.6g, so this is no minimum; set another %v, or %v", v.Name, x[j], advice.Start, advice.Bounds)
			}
		}
	}
	return ""
}
