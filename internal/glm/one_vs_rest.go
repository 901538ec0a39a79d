package glm

import (
	"slices"

	"github.com/descent/descent"
	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/kernel"
)

// solveEachClass returns a start for independent outputs under a weak penalty, by solving each class against
// the rest with its own full Hessian. Nearly separated classes need step lengths too different to share a line search.
func (f *fitter[T]) solveEachClass(start []float64) []float64 {
	const weakPenalty, tolerance, maxRuns = 1e-4, 1e-14, 5
	p := f.all
	if p.outputs == 1 || f.family.Coupled || p.width > maxFullWidth || p.l1+p.l2 >= weakPenalty || f.usesRowSpace() {
		return start
	}
	theta := slices.Clone(start)
	for class := range p.outputs {
		all := againstRest(p, class)
		sample := all
		if f.sample != p {
			sample = againstRest(f.sample, class)
		}
		for range maxRuns {
			res, _ := f.presolve(all, sample, p.output(theta, class), tolerance, false)
			copy(p.output(theta, class), res.X)
			if res.Status != descent.OutOfSteps {
				break
			}
		}
	}
	return theta
}

// againstRest returns the binary problem of one class against the others.
func againstRest[T kernel.Float](p *problem[T], class int) *problem[T] {
	binary := withOneOutput(p, p.loss)
	binary.setPenalties(p.l1, p.l2)
	binary.relabel = func(s *scratch[T], tile *block.Block[T]) *block.Block[T] {
		labels := block.Resize(s.relabelled.Y, tile.Rows)
		for r, y := range tile.Y {
			labels[r] = 0
			if y == float64(class) {
				labels[r] = 1
			}
		}
		s.relabelled = *tile
		s.relabelled.Y = labels
		return &s.relabelled
	}
	return binary
}
