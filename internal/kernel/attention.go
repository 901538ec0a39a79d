package kernel

import (
	"math"
	"slices"
)

// SoftmaxRows sets each row of dst to the softmax of that row of src. Row r sees
// only its first visible+r columns, and gets zeros in the rest: visible is 1
// for causal attention and cols for none. Unless it is nil, logSum receives the
// logarithm of each row's sum of exponentials. dst may be src.
func SoftmaxRows[T Float](dst, logSum, src []T, rows, cols, visible int) {
	require(cols > 0 && visible > 0)
	softmaxRows(matrixPrefixOf(dst, rows, cols), optionalPrefixOf(logSum, rows), matrixPrefixOf(src, rows, cols), rows, cols, min(visible, cols))
}

func softmaxRowsGo[T Float](dst, logSum, src []T, rows, cols, visible int) {
	for r := range rows {
		in, out := row(src, r, cols)[:min(visible+r, cols)], row(dst, r, cols)
		top, total := slices.Max(in), 0.0
		for j, v := range in {
			out[j] = T(math.Exp(float64(v - top)))
			total += float64(out[j])
		}
		for j := range in {
			out[j] *= T(1 / total)
		}
		clear(out[len(in):])
		if logSum != nil {
			logSum[r] = top + T(math.Log(total))
		}
	}
}

// SoftmaxRowsBackward sets dx = y·(dy − Σ y·dy) in each row, where y is the
// output of [SoftmaxRows]. dx may be dy.
func SoftmaxRowsBackward[T Float](dx, dy, y []T, rows, cols int) {
	softmaxRowsBackward(matrixPrefixOf(dx, rows, cols), matrixPrefixOf(dy, rows, cols), matrixPrefixOf(y, rows, cols), rows, cols)
}

func softmaxRowsBackwardGo[T Float](dx, dy, y []T, rows, cols int) {
	for r := range rows {
		mean := T(dotGo(cols, y[r*cols:], dy[r*cols:]))
		for i := r * cols; i < (r+1)*cols; i++ {
			dx[i] = y[i] * (dy[i] - mean)
		}
	}
}

// Rotary applies rotary positions to one attention head, whose rows start
// dstStride and srcStride apart and hold 2·half elements. In row r, the pair
// (j, half+j) turns by sign (1, or −1 for the backward pass) times the angle
// whose cosine and sine are at r·half+j. dst may be src.
func Rotary[T Float](dst []T, dstStride int, src []T, srcStride int, cos, sin []T, rows, half int, sign float64) {
	rotary(strided(dst, rows, 2*half, dstStride), dstStride, strided(src, rows, 2*half, srcStride), srcStride,
		matrixPrefixOf(cos, rows, half), matrixPrefixOf(sin, rows, half), rows, half, sign)
}

// RotaryAngles fills the tables that [Rotary] reads, with half angles for each position.
func RotaryAngles[T Float](cos, sin []T, half int) {
	const base = 10000
	for j := range half {
		frequency := math.Pow(base, -float64(j)/float64(half))
		for position := range len(cos) / half {
			s, c := math.Sincos(float64(position) * frequency)
			cos[position*half+j], sin[position*half+j] = T(c), T(s)
		}
	}
}

func rotaryGo[T Float](dst []T, dstStride int, src []T, srcStride int, cos, sin []T, rows, half int, sign float64) {
	for r := range rows {
		for j := range half {
			c, s := cos[r*half+j], T(sign)*sin[r*half+j]
			a, b := src[r*srcStride+j], src[r*srcStride+half+j]
			dst[r*dstStride+j], dst[r*dstStride+half+j] = a*c-b*s, b*c+a*s
		}
	}
}
