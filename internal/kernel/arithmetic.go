package kernel

// Add sets dst = x + y.
func Add[T Float](dst, x, y []T) { add(len(dst), dst, prefixOf(x, len(dst)), prefixOf(y, len(dst))) }

func addGo[T Float](n int, dst, x, y []T) {
	for i := range n {
		dst[i] = x[i] + y[i]
	}
}

// Sub sets dst = x − y.
func Sub[T Float](dst, x, y []T) { sub(len(dst), dst, prefixOf(x, len(dst)), prefixOf(y, len(dst))) }

func subGo[T Float](n int, dst, x, y []T) {
	for i := range n {
		dst[i] = x[i] - y[i]
	}
}

// Mul sets dst = x·y.
func Mul[T Float](dst, x, y []T) { mul(len(dst), dst, prefixOf(x, len(dst)), prefixOf(y, len(dst))) }

func mulGo[T Float](n int, dst, x, y []T) {
	for i := range n {
		dst[i] = x[i] * y[i]
	}
}

// Div sets dst = x/y.
func Div[T Float](dst, x, y []T) { div(len(dst), dst, prefixOf(x, len(dst)), prefixOf(y, len(dst))) }

func divGo[T Float](n int, dst, x, y []T) {
	for i := range n {
		dst[i] = x[i] / y[i]
	}
}

// Min sets dst = min(x, y), or NaN if either is.
func Min[T Float](dst, x, y []T) {
	minimum(len(dst), dst, prefixOf(x, len(dst)), prefixOf(y, len(dst)))
}

func minimumGo[T Float](n int, dst, x, y []T) {
	for i := range n {
		dst[i] = min(x[i], y[i])
	}
}

// Max sets dst = max(x, y), or NaN if either is.
func Max[T Float](dst, x, y []T) {
	maximum(len(dst), dst, prefixOf(x, len(dst)), prefixOf(y, len(dst)))
}

func maximumGo[T Float](n int, dst, x, y []T) {
	for i := range n {
		dst[i] = max(x[i], y[i])
	}
}

// MulZ sets dst = x·y, but zero where either is zero, even if the other is not finite.
func MulZ[T Float](dst, x, y []T) { mulZ(len(dst), dst, prefixOf(x, len(dst)), prefixOf(y, len(dst))) }

func mulZGo[T Float](n int, dst, x, y []T) {
	for i := range n {
		if x[i] == 0 || y[i] == 0 {
			dst[i] = 0
		} else {
			dst[i] = x[i] * y[i]
		}
	}
}
