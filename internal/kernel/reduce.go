package kernel

import "math"

// Dot returns Σ x·y, computed in float64.
func Dot[T Float](x, y []T) float64 { return dot(len(x), x, y[:len(x):len(y)]) }

func dotGo[T Float](n int, x, y []T) (total float64) {
	for i := range n {
		total += float64(x[i]) * float64(y[i])
	}
	return total
}

// Sum returns Σ x, computed in float64.
func Sum[T Float](x []T) float64 { return sum(len(x), x) }

func sumGo[T Float](n int, x []T) (total float64) {
	for _, v := range x[:n] {
		total += float64(v)
	}
	return total
}

// MaxAbs returns the largest magnitude in x, or NaN if x holds one.
func MaxAbs[T Float](x []T) float64 { return maxAbs(len(x), x) }

func maxAbsGo[T Float](n int, x []T) (largest float64) {
	for _, v := range x[:n] {
		largest = max(largest, math.Abs(float64(v)))
	}
	return largest
}

// SumSquares returns Σ x². Unlike [Dot] it adds in T, which is quicker, and safe where nothing cancels.
func SumSquares[T Float](x []T) float64 { return sumSquares(len(x), x) }

func sumSquaresGo[T Float](n int, x []T) float64 { return dotGo(n, x, x) }
