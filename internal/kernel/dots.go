package kernel

import "github.com/descent/descent/internal/num"

const (
	dotRows       = 4 // rows that dots takes at once,
	singleDotRows = 8 // or this many for a single output
)

// dotArgs describes z[c*zRow+r] += x[r,:]·w[c,:] for r in [row, rowEnd). It suits
// products with few outputs, whose operands both run along the summed index.
type dotArgs[T Float] struct {
	z, x, w          []T
	cols, xRow, zRow int
	row, rowEnd      int
	stream           prefetch
}

// dotSteps is about how many steps the kernels take in all.
func dotSteps[T Float](rows, cols, k int) int {
	height := dotRows
	if k == 1 {
		height = singleDotRows
	}
	return rows / height * num.CeilDiv(cols, lanes[T]()) * num.CeilDiv(k, geometries[active].dotOutputs)
}

// multiply computes rows of k outputs, in groups of outputs of even size.
func (t *dotArgs[T]) multiply(rows, k int) {
	for groups := num.CeilDiv(k, geometries[active].dotOutputs); groups > 0; groups-- {
		outputs := k / groups
		height := dotRows
		if outputs == 1 {
			height = singleDotRows
		}
		whole := rows &^ (height - 1)
		if t.row, t.rowEnd = 0, whole; whole > 0 {
			dots(height, outputs, t)
			t.stream.skip(divideByPowerOfTwo(whole, height) * divideByPowerOfTwo(t.cols+lanes[T]()-1, lanes[T]()))
		}
		for range outputs {
			if t.row, t.rowEnd = whole, rows; whole < rows {
				dots(1, 1, t)
			}
			t.z, t.w = t.z[t.zRow:], t.w[t.cols:]
		}
		k -= outputs
	}
}

func dotsGo[T Float](height, outputs int, t *dotArgs[T]) {
	require((t.rowEnd-t.row)%height == 0)
	for r := t.row; r < t.rowEnd; r++ {
		for c := range outputs {
			t.z[c*t.zRow+r] += T(dotGo(t.cols, t.x[r*t.xRow:], t.w[c*t.cols:]))
		}
	}
}
