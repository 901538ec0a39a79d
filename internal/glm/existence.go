package glm

import (
	"math"
	"slices"

	"github.com/descent/descent"
	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/kernel"
)

// A finite optimum is proved, not assumed. If a Newton step moves no output by as much as 1, the
// linearised residuals keep their signs and sum to zero against every unpenalised feature,
// so no direction improves every row at once (Stiemke's lemma).
const (
	maxProvingShift = 0.5
	// These are relative to the loss of the model without features.
	separatedLoss     = 1e-9  // below which every row is classified with certainty
	vanishingDecrease = 1e-12 // below which a long Newton step shows separation

	completeSeparation = "a linear rule separates the classes, so there is no finite optimum"
	partialSeparation  = "a linear rule separates some of the rows, so there is no finite optimum"
	undecidedExistence = "the Hessian is too ill-conditioned to establish that there is a finite optimum"
)

// An existenceVerdict is the outcome of a test for a finite optimum. The zero value says that there is one.
type existenceVerdict struct {
	reason    string
	direction []float64 // under partial separation, one along which the loss does not increase
}

func (p *problem[T]) isSeparated(value, nullLoss float64) bool {
	return value < separatedLoss*nullLoss && p.loss.Kind.Classifies()
}

// testExistence decides whether there is a finite optimum once a run with a full Hessian is near its end.
func (t *optimalityTest[T]) testExistence(s *descent.State[float64]) existenceVerdict {
	const minTolerance, maxProducts = 1e-8, 50
	p := t.problem
	if p.isSeparated(s.Loss, t.nullLoss) {
		return existenceVerdict{reason: completeSeparation}
	}
	near := max(t.tolerance, minTolerance)*math.Abs(s.Loss) + vanishingDecrease*t.nullLoss + t.roundingDecrease(s)
	if t.full == nil || s.Gain > near {
		return existenceVerdict{}
	}
	if hessianLevel(t.level) != exactLevel || !slices.Equal(t.measuredAt, s.X) {
		t.level = int(exactLevel)
		t.measure(s)
	}
	decrease, singular := t.predictDecrease(s.X, s.Grad), t.isSingular()
	switch {
	case p.family.Margin || !singular && largestShift(p, t.step) < maxProvingShift:
		t.existenceUnproven = 0
	case singular || decrease <= vanishingDecrease*t.nullLoss+t.roundingDecrease(s):
		o, grad := newDesignOperator(p), make([]float64, p.size())
		o.evaluate(s.X, grad)
		direction, _ := o.probeNewtonStep(grad, t.Precondition, maxProducts)
		return existenceVerdict{partialSeparation, direction}
	}
	return existenceVerdict{}
}

func (t *optimalityTest[T]) isSingular() bool {
	return t.full.Singular || !keepsAllFree(t.problem, t.full.ArrowheadFactor)
}

// tryExistenceProof uses a Hessian that was just measured for a step. The proof holds at any point, and this spares it one of its own.
func (t *optimalityTest[T]) tryExistenceProof(s *descent.State[float64]) {
	p := t.problem
	if t.existenceUnproven == 0 || p.family.Margin || hessianLevel(t.level) != exactLevel || t.measurementCost(exactLevel) < negligibleCost || t.isSingular() {
		return
	}
	t.predictDecrease(s.X, s.Grad)
	if largestShift(p, t.step) < maxProvingShift && !t.isUnreliable() {
		t.existenceUnproven = 0
	}
}

// probeNewtonStep solves for the Newton step from a large random start. Along a direction whose curvature
// has vanished the start remains, so separation shows even where the gradient has underflowed.
func (o *designOperator[T]) probeNewtonStep(grad []float64, precondition func(dst, v []float64), maxProducts int) (step []float64, converged bool) {
	const magnitude, tolerance = 1e3, 1e-13
	step = o.randomDirection(magnitude)
	if o.family.Coupled {
		o.subtractClassMean(step, make([]float64, o.width))
	}
	converged = o.solve(linearSystem{o.multiplyHessian, precondition, tolerance, maxProducts, nil}, step, grad)
	return step, converged
}

// testExistenceMatrixFree moves θ to the optimum, or far towards the infimum, and decides which it is.
// It also returns the number of steps.
func testExistenceMatrixFree[T kernel.Float](p, sample *problem[T], theta []float64, nullLoss float64) (existenceVerdict, int) {
	n := newNewtonCG(p, sample, nullLoss)
	converged := n.minimize(theta)
	if p.isSeparated(n.value, nullLoss) {
		return existenceVerdict{reason: completeSeparation}, n.steps
	}
	if !converged {
		return existenceVerdict{reason: undecidedExistence}, n.steps
	}
	direction, solved := n.probeNewtonStep(n.grad, n.precondition, productBudget(p))
	switch {
	case p.shouldStop():
	case largestShift(p, direction) < maxProvingShift:
		return existenceVerdict{}, n.steps
	case solved || n.hasVanishingCurvature(direction, nullLoss):
		return existenceVerdict{partialSeparation, direction}, n.steps
	}
	return existenceVerdict{reason: undecidedExistence}, n.steps
}

// hasVanishingCurvature reports whether moving outputs by up to 1 along direction changes the loss by next to nothing.
func (o *designOperator[T]) hasVanishingCurvature(direction []float64, nullLoss float64) bool {
	image, shift := make([]float64, len(direction)), largestShift(o.problem, direction)
	o.multiplyHessian(image, direction)
	return kernel.Dot(direction, image) <= vanishingDecrease*nullLoss*shift*shift
}

// largestShift is the most that step moves an output of any row. Coupled outputs are measured from the first.
func largestShift[T kernel.Float](p *problem[T], step []float64) float64 {
	p.setModel(step)
	return p.reduceTiles(math.Max, func(s *scratch[T], tile *block.Block[T]) float64 {
		withoutOffsets := *tile
		withoutOffsets.Offsets = nil
		z := p.margins(s, &withoutOffsets)
		for c := p.outputs - 1; p.family.Coupled && c >= 0; c-- {
			output := z[c*tile.Rows:][:tile.Rows]
			kernel.Sub(output, output, z)
		}
		for i := 0; len(tile.Weights) > 0 && i < len(z); i++ {
			if tile.Weights[i%tile.Rows] == 0 {
				z[i] = 0
			}
		}
		return kernel.MaxAbs(z)
	})
}
