package kernel

import (
	"math"
	"slices"
	"testing"
)

// checkGradient compares grad with central differences of Σ dy·forward(), over the input x.
func checkGradient(t *testing.T, what string, grad, x, dy []float64, forward func(y []float64)) {
	t.Helper()
	const h = 1e-6
	y, want := make([]float64, len(dy)), make([]float64, len(x))
	for i, v := range x {
		for _, side := range []float64{1, -1} {
			x[i] = v + side*h
			forward(y)
			want[i] += side * Dot(y, dy) / (2 * h)
		}
		x[i] = v
	}
	requireNear(t, what, grad, want, 1e-7)
}

func TestBackwardPasses(t *testing.T) {
	const rows, cols = 3, 10
	forEachLevel(t, func(t *testing.T) {
		a := newArena[float64](1)
		x, y, dy, dx := a.normal(rows*cols), a.normal(rows*cols), a.normal(rows*cols), a.normal(rows*cols)
		check := func(what string, forward func(y, x []float64), backward func(dx, dy, saved []float64), saved []float64) {
			forward(y, x)
			backward(dx, dy, saved)
			checkGradient(t, what, dx, x, dy, func(y []float64) { forward(y, x) })
		}
		check("ReLU", ReLU, ReLUBackward, y)
		check("Tanh", Tanh, TanhBackward, y)
		check("GELU", GELU, GELUBackward, x)
		check("SoftmaxRows", func(y, x []float64) { SoftmaxRows(y, nil, x, rows, cols, 4) },
			func(dx, dy, y []float64) { SoftmaxRowsBackward(dx, dy, y, rows, cols) }, y)

		cos, sin := a.unit(rows*cols/2), a.unit(rows*cols/2)
		check("Rotary", func(y, x []float64) { Rotary(y, cols, x, cols, cos, sin, rows, cols/2, 1) },
			func(dx, dy, _ []float64) { Rotary(dx, cols, dy, cols, cos, sin, rows, cols/2, -1) }, nil)

		mean, invStd, gain, bias := a.unit(rows), a.unit(rows), a.normal(cols), a.normal(cols)
		dGain, dBias := make([]float64, cols), make([]float64, cols)
		norm := func(y []float64) { LayerNorm(y, mean, invStd, x, gain, bias, rows, cols, 1e-5) }
		norm(y)
		LayerNormBackward(dx, dGain, dBias, dy, x, mean, invStd, gain, rows, cols)
		checkGradient(t, "LayerNorm", dx, x, dy, norm)
		checkGradient(t, "gain", dGain, gain, dy, norm)
		checkGradient(t, "bias", dBias, bias, dy, norm)
	})
}

func TestForwardValues(t *testing.T) {
	forEachLevel(t, func(t *testing.T) {
		y := make([]float64, 4)
		GELU(y[:1], []float64{1.5})
		requireNear(t, "GELU", y, []float64{0.75 * (1 + math.Tanh(math.Sqrt(2/math.Pi)*(1.5+0.044715*1.5*1.5*1.5)))}, 1e-15)

		logSum := make([]float64, 2)
		SoftmaxRows(y, logSum, []float64{5, math.NaN(), 0, math.Log(3)}, 2, 2, 1)
		requireNear(t, "causal softmax", append(y, logSum...), []float64{1, 0, 0.25, 0.75, 5, math.Log(4)}, 1e-15)

		LayerNorm(y, logSum[:1], logSum[1:], []float64{1e9 + 1, 1e9 + 5}, []float64{2, 3}, []float64{10, 20}, 1, 2, 0)
		requireNear(t, "LayerNorm", y, []float64{8, 23}, 1e-15)
	})
}

func TestAdamW(t *testing.T) { forEachLevelAndType(t, testAdamW[float32], testAdamW[float64]) }

func testAdamW[T Float](t *testing.T) {
	// The first step moves each weight by the rate, against its gradient.
	w, m, v := []T{1, 1}, make([]T, 2), make([]T, 2)
	step := AdamStep{GradScale: 1, Beta1: 0.6, Beta2: 0.75, Shrink: 0.5, Rate: 0.1 / 0.4, RootScale: 2, Epsilon: 1e-30}
	AdamW(w, []T{3, -1e-4}, m, v, &step)
	requireNear(t, "first step", w, []T{0.4, 0.6}, 4*epsilon[T]())
	for range 3000 {
		AdamW(w, []T{0, 0}, m, v, &step)
		for _, moment := range slices.Concat(m, v) {
			if moment != 0 && math.Abs(float64(moment)) < smallestNormal[T]() {
				t.Fatalf("a moment decayed to the denormal %v", moment)
			}
		}
	}
}

func TestDropout(t *testing.T) { forEachLevelAndType(t, testDropout[float32], testDropout[float64]) }

func testDropout[T Float](t *testing.T) {
	const n, key = 100000, 0x9e3779b97f4a7c15
	ones, whole, pieces, other := slices.Repeat([]T{1}, n), make([]T, n), make([]T, n), make([]T, n)
	Dropout(whole, ones, 0.2, key, 0)
	Dropout(pieces[:37], ones, 0.2, key, 0)
	Dropout(pieces[37:], ones, 0.2, key, 37)
	Dropout(other, ones, 0.2, key+1<<32, 0)
	if !slices.Equal(whole, pieces) {
		t.Error("pieces differ from the whole")
	}
	// Each of these has mean one, if the masks are independent.
	requireNear(t, "means", []float64{Sum(whole) / n, Dot(whole[1:], whole) / n, Dot(whole[64:], whole) / n, Dot(whole, other) / n}, []float64{1, 1, 1, 1}, 0.005)
}
