package kernel

import "math"

// ReLU sets dst = max(src, 0).
func ReLU[T Float](dst, src []T) { relu(len(dst), dst, prefixOf(src, len(dst))) }

func reluGo[T Float](n int, dst, src []T) {
	for i := range n {
		dst[i] = max(src[i], 0)
	}
}

// ReLUBackward sets dx = dy, but zero where the input or output y is at most zero.
func ReLUBackward[T Float](dx, dy, y []T) {
	reluBackward(len(dx), dx, prefixOf(dy, len(dx)), prefixOf(y, len(dx)))
}

func reluBackwardGo[T Float](n int, dx, dy, y []T) {
	for i := range n {
		if y[i] <= 0 {
			dx[i] = 0
		} else {
			dx[i] = dy[i]
		}
	}
}

// Sigmoid sets dst = 1/(1 + exp(−src)).
func Sigmoid[T Float](dst, src []T) { sigmoid(len(dst), dst, prefixOf(src, len(dst))) }

func sigmoidGo[T Float](n int, dst, src []T) {
	for i := range n {
		s, _ := sigmoidAndDerivative(float64(src[i]))
		dst[i] = T(s)
	}
}

func sigmoidAndDerivative(x float64) (s, slope float64) {
	e := math.Exp(-math.Abs(x))
	s = 1 / (1 + e)
	slope = e * s * s
	if x < 0 {
		s *= e
	}
	return s, slope
}

// Tanh sets dst = tanh(src).
func Tanh[T Float](dst, src []T) { tanh(len(dst), dst, prefixOf(src, len(dst))) }

func tanhGo[T Float](n int, dst, src []T) {
	for i := range n {
		dst[i] = T(math.Tanh(float64(src[i])))
	}
}

// TanhBackward sets dx = dy·(1 − y²), where y is the output of [Tanh].
func TanhBackward[T Float](dx, dy, y []T) {
	tanhBackward(len(dx), dx, prefixOf(dy, len(dx)), prefixOf(y, len(dx)))
}

func tanhBackwardGo[T Float](n int, dx, dy, y []T) {
	for i := range n {
		dx[i] = dy[i] * (1 - y[i]*y[i])
	}
}

// GELU(x) is x·sigmoid(geluLinear·x + geluCubic·x³).
const (
	geluLinear = 2 * math.Sqrt2 / math.SqrtPi
	geluCubic  = 0.044715 * geluLinear
)

// GELU sets dst to the tanh form of the Gaussian error linear unit, which
// PyTorch calls approximate="tanh".
func GELU[T Float](dst, src []T) { gelu(len(dst), dst, prefixOf(src, len(dst)), geluLinear, geluCubic) }

func geluGo[T Float](n int, dst, src []T, linear, cubic float64) {
	for i := range n {
		x := float64(src[i])
		s, _ := sigmoidAndDerivative(x * (linear + cubic*x*x))
		dst[i] = T(x * s)
	}
}

// GELUBackward sets dx = dy·GELU′(x), where x is the input of [GELU].
func GELUBackward[T Float](dx, dy, x []T) {
	geluBackward(len(dx), dx, prefixOf(dy, len(dx)), prefixOf(x, len(dx)), geluLinear, geluCubic)
}

func geluBackwardGo[T Float](n int, dx, dy, x []T, linear, cubic float64) {
	for i := range n {
		v := float64(x[i])
		s, slope := sigmoidAndDerivative(v * (linear + cubic*v*v))
		dx[i] = dy[i] * T(s+v*slope*(linear+3*cubic*v*v))
	}
}
