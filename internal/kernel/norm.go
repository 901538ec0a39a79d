package kernel

import "math"

// NormEpsilon is the epsilon of [LayerNorm] that models are trained with, and so must be run with.
const NormEpsilon = 1e-5

// LayerNorm sets y = gain·(x − mean)·invStd + bias in each row, where invStd is
// 1/√(variance + epsilon), and saves each row's mean and invStd.
func LayerNorm[T Float](y, mean, invStd, x, gain, bias []T, rows, cols int, epsilon float64) {
	layerNorm(matrixPrefixOf(y, rows, cols), prefixOf(mean, rows), prefixOf(invStd, rows), matrixPrefixOf(x, rows, cols),
		prefixOf(gain, cols), prefixOf(bias, cols), rows, cols, 1/float64(cols), epsilon)
}

func layerNormGo[T Float](y, mean, invStd, x, gain, bias []T, rows, cols int, perCol, epsilon float64) {
	for r := range rows {
		in := row(x, r, cols)
		centre, squares := T(sumGo(cols, in)*perCol), 0.0
		for _, v := range in {
			squares += float64((v - centre) * (v - centre))
		}
		mean[r], invStd[r] = centre, T(1/math.Sqrt(squares*perCol+epsilon))
		for j, v := range in {
			y[r*cols+j] = gain[j]*((v-centre)*invStd[r]) + bias[j]
		}
	}
}

// LayerNormBackward adds to dGain and dBias their gradients, and sets dx to
// x's.
func LayerNormBackward[T Float](dx, dGain, dBias, dy, x, mean, invStd, gain []T, rows, cols int) {
	layerNormBackward(matrixPrefixOf(dx, rows, cols), prefixOf(dGain, cols), prefixOf(dBias, cols), matrixPrefixOf(dy, rows, cols),
		matrixPrefixOf(x, rows, cols), prefixOf(mean, rows), prefixOf(invStd, rows), prefixOf(gain, cols), rows, cols, 1/float64(cols))
}

func layerNormBackwardGo[T Float](dx, dGain, dBias, dy, x, mean, invStd, gain []T, rows, cols int, perCol float64) {
	for r := range rows {
		in, grad := row(x, r, cols), row(dy, r, cols)
		var total, along float64
		for j, g := range grad {
			unit := (in[j] - mean[r]) * invStd[r]
			total += float64(g * gain[j])
			along += float64(g * gain[j] * unit)
			dGain[j] += g * unit
			dBias[j] += g
		}
		for j, g := range grad {
			unit := (in[j] - mean[r]) * invStd[r]
			dx[r*cols+j] = (g*gain[j] - T(total*perCol) - unit*T(along*perCol)) * invStd[r]
		}
	}
}
