package glm

import (
	"slices"

	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/linalg"
)

// maxQuadraticWidth keeps the matrices of all the folds, and a factorisation for each penalty, cheap.
const maxQuadraticWidth = 1000

// A quadratic is the summed squared loss of some rows, expanded about a point. It
// lets least squares cross-validate a whole path from one sweep of the rows.
type quadratic struct {
	weight, value float64
	grad, matrix  []float64
}

func expandQuadratic[T kernel.Float](p *problem[T], theta []float64) quadratic {
	p.setPenalties(0, 0)
	q := quadratic{weight: p.weight, grad: make([]float64, p.width), matrix: p.gramMatrices(false, 1, unitWeights[T])}
	q.value = p.weight * p.Evaluate(theta, q.grad)
	kernel.Scale(p.weight, q.grad)
	kernel.Scale(p.weight, q.matrix)
	return q
}

// evaluate returns the value and gradient at a displacement from the point of expansion.
func (q *quadratic) evaluate(displacement []float64) (value float64, grad []float64) {
	grad = slices.Clone(q.grad)
	kernel.Margins(grad, q.matrix, displacement, len(displacement), len(displacement), 1)
	return q.value + (kernel.Dot(displacement, q.grad)+kernel.Dot(displacement, grad))/2, grad
}

// A quadraticFold is a fold of least squares. It runs on one goroutine.
type quadraticFold struct {
	penalty           []float64
	training, heldOut quadratic // training is a mean, not a sum
	origin, theta     []float64
	matrix            []float64 // a buffer
}

// newQuadraticFold holds out one of the parts.
func newQuadraticFold(s *coordinates, parts []quadratic, heldOut int) *quadraticFold {
	f := &quadraticFold{penalty: s.penaltyScale, heldOut: parts[heldOut]}
	q := &f.training
	q.grad, q.matrix = make([]float64, s.width), block.Zeros[float64](s.width*s.width)
	others := slices.Concat(parts[:heldOut], parts[heldOut+1:])
	for _, part := range others {
		q.weight += part.weight
	}
	for _, part := range others {
		kernel.Axpy(1/q.weight, part.grad, q.grad)
		kernel.Axpy(1/q.weight, part.matrix, q.matrix)
	}
	return f
}

func (f *quadraticFold) reset(start []float64) { f.origin, f.theta = start, slices.Clone(start) }

func (f *quadraticFold) score(l1, l2 float64) (sum, weight float64) {
	n := len(f.theta)
	displacement, step, l1Weights := make([]float64, n), make([]float64, n), make([]float64, n)
	kernel.Sub(displacement, f.theta, f.origin)
	_, grad := f.training.evaluate(displacement)
	matrix := f.training.matrix
	if l1 == 0 || l2 > 0 {
		f.matrix = append(f.matrix[:0], matrix...)
		matrix = f.matrix
	}
	for j, penalty := range f.penalty {
		ridge := l2 * penalty * penalty
		grad[j] += ridge * f.theta[j]
		matrix[j*(n+1)] += ridge
		l1Weights[j] = l1 * penalty
	}
	if l1 > 0 {
		proximalStep(new(linalg.AsArrowhead(matrix, n)), step, displacement, f.theta, grad, l1Weights, presolveTolerance)
	} else {
		kernel.ScaleTo(step, -1, grad)
		linalg.FactorizeInPlace(matrix, n, pivotTolerance, nil).Solve(step)
	}
	kernel.Add(f.theta, f.theta, step)
	kernel.Sub(displacement, f.theta, f.origin)
	sum, _ = f.heldOut.evaluate(displacement)
	return sum, f.heldOut.weight
}
