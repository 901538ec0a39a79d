package glm

import (
	"math"
	"slices"

	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/linalg"
	"github.com/descent/descent/internal/store"
)

const (
	maxFullWidth   = 2500 // coordinates of one output for which the full Hessian is formed
	maxFullSize    = 1200 // the same for all the outputs of a softmax together
	maxFullOutputs = 16

	pivotTolerance = 1e-13
	// collinearTolerance is the share of its mean square that a feature must have outside the span of earlier ones.
	collinearTolerance = 1e-11
	// Below these pivots, a Hessian formed in float32 or float64 has too few digits left.
	minPivot32, minPivot64 = 1e-3, 1e-9
)

// hasFullHessian reports whether the full Hessian is small enough to form and factor.
func (p *problem[T]) hasFullHessian() bool {
	if p.outputs == 1 {
		return p.width <= maxFullWidth
	}
	return p.family.Coupled && p.outputs <= maxFullOutputs && p.size() <= maxFullSize
}

// A fullHessian is the Cholesky factorisation of the Hessian.
type fullHessian struct {
	*linalg.ArrowheadFactor
	matrix        linalg.Arrowhead // kept only under an L1 penalty, which has no use for the factor
	meanCurvature float64          // the mean second derivative of the rows' losses
}

// Precondition applies the inverse.
func (h *fullHessian) Precondition(dst, v []float64) {
	copy(dst, v)
	h.Solve(dst)
}

// hessianWeights sets h to the factors of u·uᵀ in the Hessian: the loss's second
// derivative or, for softmax, the product of probabilities of each pair of classes.
func (p *problem[T]) hessianWeights(s *scratch[T], tile *block.Block[T], h []float64) {
	z := p.margins(s, tile)
	if p.outputs == 1 {
		p.loss.Hessian(h, z, tile.Y)
		return
	}
	p.loss.Hessian(s.gradients, z, tile.Y)
	for a := range p.outputs {
		for b := range a {
			kernel.Mul(h[:tile.Rows], s.gradients[a*tile.Rows:], s.gradients[b*tile.Rows:])
			h = h[tile.Rows:]
		}
	}
}

// hessianAt forms the Hessian of the data's loss at θ, in float32 if the data is and native is set.
func hessianAt[T kernel.Float](p *problem[T], theta []float64, native bool) linalg.Arrowhead {
	p.setModel(theta)
	if p.outputs == 1 {
		return singleOutputHessianAt(p, theta, native)
	}
	pairs := p.gramMatrices(native, p.outputs*(p.outputs-1)/2, p.hessianWeights)
	// Built from pairs, the matrix needs no subtraction of nearly equal numbers.
	n, w := p.size(), p.width
	matrix := block.Zeros[float64](n * n)
	for a := range p.outputs {
		for b := range a {
			for i := range w {
				row, ofA, ofB := pairs[i*w:][:w], matrix[(a*w+i)*n:], matrix[(b*w+i)*n:]
				kernel.Axpy(1, row, ofA[a*w:])
				kernel.Axpy(1, row, ofB[b*w:])
				kernel.Axpy(-1, row, ofA[b*w:])
				kernel.Axpy(-1, row, ofB[a*w:])
			}
			pairs = pairs[w*w:]
		}
	}
	return linalg.AsArrowhead(matrix, n)
}

func singleOutputHessianAt[T kernel.Float](p *problem[T], theta []float64, native bool) linalg.Arrowhead {
	// At a start without features the expected Hessian serves as well, and other stages need that too.
	if p.family.Quadratic || p.family.UnitInformation && kernel.MaxAbs(theta[1:]) == 0 {
		return p.secondMoments(native)
	}
	if p.family.Canonical && !p.data.HasOffsets() && kernel.MaxAbs(theta[1:]) == 0 { // every row has the same curvature
		matrix, h := p.secondMoments(native), []float64{0}
		p.loss.Hessian(h, p.model.Bias, h)
		kernel.Scale(h[0], matrix.Values)
		return matrix
	}
	return p.hessianCache.get(p.scale, slices.Concat(theta, []float64{p.loss.Delta, p.loss.Smoothing, p.loss.Alpha}), native, func() linalg.Arrowhead { return p.gramMatrix(native, p.hessianWeights) })
}

// secondMoments is the mean of u·uᵀ.
func (p *problem[T]) secondMoments(native bool) linalg.Arrowhead {
	return p.secondMomentCache.get(p.scale, nil, native, func() linalg.Arrowhead { return p.gramMatrix(native, unitWeights[T]) })
}

// A matrixCache keeps the last matrix of a kind, since one stage of a fit often starts where another ended.
type matrixCache struct {
	scale, key []float64
	matrix     linalg.Arrowhead
	native     bool
}

func (m *matrixCache) get(scale, key []float64, native bool, compute func() linalg.Arrowhead) linalg.Arrowhead {
	if m.matrix.Values == nil || m.native != native || !slices.Equal(m.key, key) || !slices.Equal(m.scale, scale) {
		*m = matrixCache{slices.Clone(scale), key, compute(), native}
	}
	return m.matrix.Clone()
}

// newFullHessian factors the Hessian at θ, raising its diagonal to minDiagonal where it is under half of that.
func newFullHessian[T kernel.Float](p *problem[T], theta, minDiagonal []float64) *fullHessian {
	if triesFloat32Hessian(p) && !p.family.Nonsmooth {
		if h := factorizeHessian(p, hessianAt(p, theta, true), minDiagonal); h.MinPivot > minPivot32 && !h.Singular {
			return h
		}
	}
	h := factorizeHessian(p, hessianAt(p, theta, false), minDiagonal)
	if p.family.Quadratic && p.l1 == 0 && minDiagonal == nil && (h.MinPivot < minPivot64 || h.Singular) && qrIsCheap(p) {
		factor, _ := factorizeQR(p, qrTolerance[T]())
		h.ArrowheadFactor = linalg.AsArrowheadFactor(factor)
	}
	return h
}

// triesFloat32Hessian reports whether a Hessian is worth trying in float32 first.
// Indicators sum to the intercept, so with them the pivots are always too small.
func triesFloat32Hessian[T kernel.Float](p *problem[T]) bool {
	return store.IsFloat32[T]() && !p.hasLevelBlock() && packedWidth(p.coordinates, p.data, p.width) == p.width
}

func qrIsCheap[T kernel.Float](p *problem[T]) bool {
	const maxOperations = 4e9
	return p.data.Rows()*p.width*p.width < maxOperations
}

func factorizeHessian[T kernel.Float](p *problem[T], matrix linalg.Arrowhead, minDiagonal []float64) *fullHessian {
	n := p.size()
	var trace float64
	for i := range n {
		diagonal := matrix.Diagonal(i)
		trace += *diagonal
		if minDiagonal != nil && *diagonal < minDiagonal[i]/2 {
			*diagonal = minDiagonal[i]
		}
		*diagonal += p.ridge[i%p.width]
	}
	h := &fullHessian{meanCurvature: trace / math.Max(float64(p.outputs)*kernel.Sum(p.meanSquare), math.SmallestNonzeroFloat64)}
	// Adding the same to every class changes nothing, so the first class is fixed in each unpenalised coordinate.
	for j := range p.width {
		if p.outputs > 1 && p.ridge[j] == 0 && p.l1*p.penaltyScale[j] == 0 {
			for i := range n {
				matrix.Values[i*n+j], matrix.Values[j*n+i] = 0, 0
			}
		}
	}
	if p.l1 > 0 {
		h.matrix = matrix.Clone()
	}
	h.ArrowheadFactor = matrix.FactorizeInPlace(pivotTolerance, p.workers)
	return h
}

// findDependents lists the coordinates of an output that are linear combinations of
// earlier ones, and estimates the condition number of the design without them.
func findDependents[T kernel.Float](p *problem[T]) (dependent []int, condition float64) {
	if triesFloat32Hessian(p) {
		matrix := p.secondMoments(true)
		f := matrix.FactorizeInPlace(pivotTolerance, p.workers)
		if f.MinPivot > minPivot32 && !f.Singular && keepsAllFree(p, f) {
			return nil, math.Sqrt(f.Condition())
		}
	}
	matrix := p.secondMoments(false)
	if p.hasLevelBlock() { // which of several coordinates is the dependent one takes a factorisation in their own order
		trial := matrix.Clone()
		if f := trial.FactorizeInPlace(collinearTolerance, p.workers); f.MinPivot > minPivot64 && !f.Singular && keepsAllFree(p, f) {
			return nil, math.Sqrt(f.Condition())
		}
	}
	f := linalg.FactorizeInPlace(matrix.Dense(), p.width, collinearTolerance, p.workers)
	// Only least squares can use the columns that QR resolves and Cholesky does not.
	if p.family.Quadratic && (f.MinPivot < minPivot64 || f.Dependent != nil) && qrIsCheap(p) {
		f, _ = factorizeQR(p, qrTolerance[T]())
	}
	for j, scale := range p.scale {
		if scale != 0 && !f.Kept(j) {
			dependent = append(dependent, j)
		}
	}
	return dependent, math.Sqrt(f.Condition())
}

// keepsAllFree reports whether f has every free coordinate of its last output. A sample may lack a rare feature.
func keepsAllFree[T kernel.Float](p *problem[T], f *linalg.ArrowheadFactor) bool {
	for j, scale := range p.scale {
		if scale != 0 && !f.Kept(f.Size()-p.width+j) {
			return false
		}
	}
	return true
}
