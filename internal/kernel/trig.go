package kernel

import "math"

// Sin sets dst = sin(src).
func Sin[T Float](dst, src []T) { computeSinusoid(dst, src, 0, math.Sin) }

// Cos sets dst = cos(src).
func Cos[T Float](dst, src []T) { computeSinusoid(dst, src, 1, math.Cos) }

// computeSinusoid leaves to exact the arguments that are too large for the kernel to reduce.
func computeSinusoid[T Float](dst, src []T, quarters float64, exact func(float64) float64) {
	const limit = 1 << 16
	if sine(len(dst), dst, prefixOf(src, len(dst)), quarters, limit); MaxAbs(dst) <= 1 {
		return
	}
	for i, v := range dst {
		if v > limit || v < -limit {
			dst[i] = T(exact(float64(v)))
		}
	}
}

// sineGo sets dst = sin(src + quarters·π/2), for quarters of 0 or 1, but copies a src beyond ±limit.
func sineGo[T Float](n int, dst, src []T, quarters, limit float64) {
	for i := range n {
		switch x := float64(src[i]); {
		case math.Abs(x) > limit:
			dst[i] = src[i]
		case quarters == 0:
			dst[i] = T(math.Sin(x))
		default:
			dst[i] = T(math.Cos(x))
		}
	}
}
