package kernel

import "math"

// Logistic returns Σ weight·(softplus(z) − y·z), for y in [0, 1], and sets
// d = weight·(sigmoid(z) − y). Both keep their relative accuracy for large |z|.
// A nil weight means ones. d may be z.
func Logistic[T Float](d, z, y, weight []T) float64 {
	n := len(d)
	if n == 1 { // a whole vector's polynomials take twice as long
		return logisticGo(n, d, z, y, weight)
	}
	return logistic(n, d, prefixOf(z, n), prefixOf(y, n), optionalPrefixOf(weight, n))
}

func logisticGo[T Float](n int, d, z, y, weight []T) (loss float64) {
	for i := range n {
		margin, target, sign := float64(z[i]), float64(y[i]), 1.0
		if margin > 0 {
			margin, target, sign = -margin, 1-target, -1
		}
		e, w := math.Exp(margin), weightAt(weight, i)
		loss += w * (math.Log1p(e) - target*margin)
		d[i] = T(sign * w * (e/(1+e) - target))
	}
	return loss
}

func weightAt[T Float](weight []T, i int) float64 {
	if weight == nil {
		return 1
	}
	return float64(weight[i])
}

// Softmax returns the weighted cross-entropy of the logits z[c*rows+r] against
// the class numbers y[r], and sets d to its gradient. A nil weight means ones.
// d may be z.
func Softmax[T Float](d, z, y, weight []T, rows, k int) float64 {
	require(k > 0)
	return softmax(matrixPrefixOf(d, k, rows), matrixPrefixOf(z, k, rows), prefixOf(y, rows), optionalPrefixOf(weight, rows), rows, k)
}

func softmaxGo[T Float](d, z, y, weight []T, rows, k int) (loss float64) {
	for r := range rows {
		top, own := z[r], int(y[r])*rows+r
		for i := r; i < k*rows; i += rows {
			top = max(top, z[i])
		}
		behind, wrong := float64(z[own]-top), 0.0
		for i := r; i < k*rows; i += rows {
			if d[i] = T(math.Exp(float64(z[i] - top))); i != own {
				wrong += float64(d[i])
			}
		}
		right, w := float64(d[own]), weightAt(weight, r)
		loss += w * (math.Log1p(wrong+(right-1)) - behind)
		d[own] = T(-wrong)
		for i := r; i < k*rows; i += rows {
			d[i] *= T(w / (wrong + right))
		}
	}
	return loss
}
