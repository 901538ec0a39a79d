package kernel

// Axpy sets y += a·x.
func Axpy[T Float](a T, x, y []T) { axpy(len(x), y, a, x, y[:len(x):len(y)]) }

// AxpyTo sets dst = a·x + y.
func AxpyTo[T Float](dst []T, a T, x, y []T) {
	axpy(len(dst), dst, a, prefixOf(x, len(dst)), prefixOf(y, len(dst)))
}

func axpyGo[T Float](n int, dst []T, a T, x, y []T) {
	for i := range n {
		dst[i] = a*x[i] + y[i]
	}
}

// Axpby sets y = a·x + b·y.
func Axpby[T Float](a T, x []T, b T, y []T) { axpby(len(x), a, x, b, prefixOf(y, len(x))) }

func axpbyGo[T Float](n int, a T, x []T, b T, y []T) {
	for i := range n {
		y[i] = a*x[i] + b*y[i]
	}
}

// Scale sets x *= a.
func Scale[T Float](a T, x []T) { scale(len(x), x, a, x) }

// ScaleTo sets dst = a·x.
func ScaleTo[T Float](dst []T, a T, x []T) { scale(len(dst), dst, a, prefixOf(x, len(dst))) }

func scaleGo[T Float](n int, dst []T, a T, x []T) {
	for i := range n {
		dst[i] = a * x[i]
	}
}

// Affine sets dst = a·x + b.
func Affine[T Float](dst, x []T, a, b T) { affine(len(dst), dst, prefixOf(x, len(dst)), a, b) }

func affineGo[T Float](n int, dst, x []T, a, b T) {
	for i := range n {
		dst[i] = a*x[i] + b
	}
}

// DivScalar sets dst = x/a.
func DivScalar[T Float](dst, x []T, a T) { divScalar(len(dst), dst, prefixOf(x, len(dst)), a) }

func divScalarGo[T Float](n int, dst, x []T, a T) {
	for i := range n {
		dst[i] = x[i] / a
	}
}

// Recip sets dst = a/x.
func Recip[T Float](dst, x []T, a T) { recip(len(dst), dst, prefixOf(x, len(dst)), a) }

func recipGo[T Float](n int, dst, x []T, a T) {
	for i := range n {
		dst[i] = a / x[i]
	}
}

// Convert copies src to dst, rounding to nearest where dst is narrower.
func Convert[D, S Float](dst []D, src []S) {
	src = prefixOf(src, len(dst))
	if same, ok := any(src).([]D); ok {
		copy(dst, same)
	} else if wide, ok := any(src).([]float64); ok {
		narrow(len(dst), dst, wide)
	} else {
		widen(len(dst), any(dst).([]float64), src)
	}
}

func narrowGo[T Float](n int, dst []T, src []float64) {
	for i := range n {
		dst[i] = T(src[i])
	}
}

func widenGo[T Float](n int, dst []float64, src []T) {
	for i := range n {
		dst[i] = float64(src[i])
	}
}
