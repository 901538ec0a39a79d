package kernel

import "math"

// Abs sets dst = |src|.
func Abs[T Float](dst, src []T) { abs(len(dst), dst, prefixOf(src, len(dst))) }

func absGo[T Float](n int, dst, src []T) {
	for i := range n {
		dst[i] = T(math.Abs(float64(src[i])))
	}
}

// Sqrt sets dst = √src.
func Sqrt[T Float](dst, src []T) { sqrt(len(dst), dst, prefixOf(src, len(dst))) }

func sqrtGo[T Float](n int, dst, src []T) {
	for i := range n {
		dst[i] = T(math.Sqrt(float64(src[i])))
	}
}

// Exp sets dst = exp(src).
func Exp[T Float](dst, src []T) { exp(len(dst), dst, prefixOf(src, len(dst))) }

func expGo[T Float](n int, dst, src []T) {
	for i := range n {
		if x := float64(src[i]); x > 700 {
			dst[i] = T(math.Expm1(x)) // on amd64, math.Exp overflows a little early
		} else {
			dst[i] = T(math.Exp(x))
		}
	}
}

// Log sets dst = log(src).
func Log[T Float](dst, src []T) { log(len(dst), dst, prefixOf(src, len(dst))) }

func logGo[T Float](n int, dst, src []T) {
	for i := range n {
		if x := float64(src[i]); x < 0x1p-1022 {
			dst[i] = T(math.Log(x*0x1p52) - 52*math.Ln2) // on amd64, math.Log misreads denormals
		} else {
			dst[i] = T(math.Log(x))
		}
	}
}

// Log1p sets dst = log(1 + src).
func Log1p[T Float](dst, src []T) { log1p(len(dst), dst, prefixOf(src, len(dst))) }

func log1pGo[T Float](n int, dst, src []T) {
	for i := range n {
		dst[i] = T(math.Log1p(float64(src[i])))
	}
}

// Sign sets dst to −1 where src is negative and 1 where it is positive, and keeps zeros and NaN.
func Sign[T Float](dst, src []T) { sign(len(dst), dst, prefixOf(src, len(dst))) }

func signGo[T Float](n int, dst, src []T) {
	for i, v := range src[:n] {
		if v > 0 {
			v = 1
		} else if v < 0 {
			v = -1
		}
		dst[i] = v
	}
}
