package glm

import (
	"fmt"
	"math"

	"github.com/descent/descent/internal/advice"
	"github.com/descent/descent/internal/store"
	"github.com/descent/descent/recipe"
)

const (
	maxExactWidth = 5000
	// minVectorCount is about how many vectors of the coefficients' length every fit holds at once.
	minVectorCount = 10
)

// validate refuses settings that contradict each other, and models whose vectors alone exceed the memory limit.
func (f *fitter[T]) validate(data *store.Data[T]) error {
	r, width := &f.Recipe, 1+data.Dense()+data.Sparse()
	for i, penalty := range []Penalty{f.L1, f.L2} {
		if !(penalty.Strength >= 0) || math.IsInf(penalty.Strength, 0) {
			return advice.Invalid([]advice.Setting{advice.L1, advice.L2}[i], "a penalty is %v, and must be finite and not negative", penalty.Strength)
		}
	}
	switch {
	case !(f.Tolerance >= 0):
		return advice.Invalid("Tolerance", "the tolerance is %v, and must not be negative", f.Tolerance)
	case f.method == recipe.LevenbergMarquardt:
		return advice.Invalid(advice.Method, "levenberg-marquardt is for formula fits")
	case f.method != recipe.Exact:
	case !f.family.Quadratic || f.L1.Strength > 0 || f.L1.Auto:
		return advice.Invalid(advice.Method, "the exact method solves only the squared loss, with no L1 penalty")
	case r.Batch > 0 || r.Epochs > 0:
		return advice.Invalid(advice.Method, "the exact method takes no batches or epochs")
	case width > maxExactWidth:
		return advice.Invalid(advice.Method, "the exact method takes at most %d features, and the data has %d", maxExactWidth, width-1)
	}
	size := int64(width) * int64(f.Loss.Kind.Outputs(len(data.Schema().Classes)))
	if err := store.ReserveMemory(8*minVectorCount*size, data); err != nil {
		return fmt.Errorf("a model of %d coefficients is too large: %w", size, err)
	}
	return nil
}

// reserveMemory makes room for a run in batches alone, or for every stage.
func (f *fitter[T]) reserveMemory(batchesOnly bool, heldOut *store.Data[T]) error {
	if err := store.ReserveMemory(f.estimateMemory(batchesOnly), f.all.data, heldOut); err != nil {
		return fmt.Errorf("a model of %d coefficients is too large: %w", f.all.size(), err)
	}
	return nil
}

// estimateMemory returns about the peak bytes of everything but the rows.
func (f *fitter[T]) estimateMemory(batchesOnly bool) int64 {
	const (
		lbfgsVectors = 6 // beside its history
		fullMatrices = 4 // the cached Gram matrix and Hessian, and two factors
	)
	p := f.all
	size, square := int64(p.size()), int64(p.width)*int64(p.width)
	values := minVectorCount * size
	if batchesOnly {
		return 8*values + store.WindowBytes(p.data)
	}
	values += int64(lbfgsVectors+2*p.lbfgsMemory()+p.data.GroupCount(p.size())) * size
	gramWidth := int64(blockWidth(p))
	var matrices int64
	if p.hasFullHessian() || p.width <= maxFullWidth && (f.L1.Strength+f.L2.Strength == 0 || f.family.Margin) || f.method == recipe.Exact {
		count := max(1, p.outputs*(p.outputs-1)/2)
		if !p.hasFullHessian() { // only matrices of one output
			count, size = 1, int64(p.width)
		}
		gramWidth = int64(packedWidth(p.coordinates, p.data, p.width))
		matrices = int64(gramGroups(p.data, count*p.width*p.width)*count)*square + fullMatrices*size*size
		if p.hasLevelBlock() && f.method != recipe.Exact && (!f.family.Quadratic || !qrIsCheap(p)) {
			matrices = f.countArrowheadValues()
		}
	}
	if width := int64(blockWidth(p)); !p.hasFullHessian() {
		matrices += int64(p.outputs) * width * width
	}
	if rows := int64(p.data.Rows()); suitsRowSpace(p) {
		matrices += fullMatrices * rows * rows
	}
	if f.family.Nonsmooth {
		matrices += int64(rowPreconditionerValues(p))
	}
	if f.L1.Auto || f.L2.Auto {
		matrices += foldCount * matrices / 2 // each fold keeps its own matrices
	}
	buffers := gramWidth * (gramWidth + 2*int64(gramRows(int(gramWidth))))
	bytes := 8 * (values + matrices + int64(p.workers.Size())*buffers)
	if f.isStochastic() {
		bytes += store.WindowBytes(p.data)
	}
	return bytes
}
