package kernel

import (
	"math"
	"math/rand/v2"
	"testing"
)

// edgeCaseValues covers every exponent, the neighbourhood of one and the ends of exp's range.
func edgeCaseValues[T Float]() (x []T) {
	rng := rand.New(rand.NewPCG(3, 4))
	for _, v := range append([]float64{1, -1, math.MaxFloat32, math.MaxFloat64, math.SmallestNonzeroFloat32, math.SmallestNonzeroFloat64}, specials...) {
		x = append(x, T(v), T(-v))
	}
	for range 10000 {
		x = append(x, T(math.Float64frombits(rng.Uint64())), T(math.Float32frombits(rng.Uint32())), T(rng.NormFloat64()),
			T(1+math.Ldexp(rng.NormFloat64(), -rng.IntN(50))), T(220*rng.Float64()-110), T(1500*rng.Float64()-750), T(7e4*rng.Float64()))
	}
	return x
}

// ulps is the error in units of the last place of want, or of floor if that is larger.
func ulps[T Float](got T, want, floor float64) float64 {
	if rounded := float64(T(want)); math.IsNaN(rounded) || math.IsInf(rounded, 0) || math.IsNaN(float64(got)) {
		if near(float64(got), rounded, 0) {
			return 0
		}
		return math.Inf(1)
	}
	_, exponent := math.Frexp(max(math.Abs(want), floor))
	return math.Abs(float64(got)-want) / math.Ldexp(epsilon[T](), exponent-1)
}

// The standard library's assembly overflows early in Exp and mishandles denormals in Log.
func referenceExp(x float64) float64 {
	if x > 700 {
		return math.Expm1(x)
	}
	return math.Exp(x)
}

func referenceLog(x float64) float64 {
	if x < 0x1p-1022 {
		return math.Log(x*0x1p60) - 60*math.Ln2
	}
	return math.Log(x)
}

func TestAccuracy(t *testing.T) { forEachLevelAndType(t, testAccuracy[float32], testAccuracy[float64]) }

func testAccuracy[T Float](t *testing.T) {
	x := edgeCaseValues[T]()
	got := make([]T, len(x))
	gradual, flushed := smallestNormal[T](), smallestNormal[T]()/epsilon[T]()
	for _, c := range []struct {
		name         string
		kernel       func(dst, src []T)
		want         func(float64) float64
		limit, floor float64
	}{
		{"Exp", Exp[T], referenceExp, 2, gradual},
		{"Log", Log[T], referenceLog, 2, gradual},
		{"Log1p", Log1p[T], math.Log1p, 2, gradual},
		{"Sin", Sin[T], math.Sin, 3, 1e-6}, // near a root, the reference is no better
		{"Cos", Cos[T], math.Cos, 3, 1e-6},
		{"Tanh", Tanh[T], math.Tanh, 4, gradual},
		{"Sigmoid", Sigmoid[T], func(x float64) float64 { return 1 / (1 + referenceExp(-x)) }, 4, flushed},
	} {
		c.kernel(got, x)
		worst, where := 0.0, 0
		for i, v := range x {
			if e := ulps(got[i], c.want(float64(v)), c.floor); e > worst {
				worst, where = e, i
			}
		}
		if t.Logf("%s is within %.2f ulp", c.name, worst); worst > c.limit {
			t.Errorf("%s(%v) = %v, want %v", c.name, x[where], got[where], c.want(float64(x[where])))
		}
	}
}

func TestLogisticKeepsRelativeAccuracy(t *testing.T) {
	forEachLevelAndType(t, testLogisticAccuracy[float32], testLogisticAccuracy[float64])
}

func testLogisticAccuracy[T Float](t *testing.T) {
	for z := -80.0; z <= 80; z += 0.125 {
		for _, y := range []float64{0, 1} {
			against := z * (1 - 2*y) // the margin for the wrong class
			d := make([]T, 1)
			loss := Logistic(d, []T{T(z)}, []T{T(y)}, nil)
			wantLoss, wantSlope := math.Log1p(math.Exp(against)), (1-2*y)/(1+math.Exp(-against))
			if ulps(T(loss), wantLoss, 0) > 4 || ulps(d[0], wantSlope, 0) > 4 {
				t.Fatalf("z %v, y %v: loss %v and slope %v, want %v and %v", z, y, loss, d[0], wantLoss, wantSlope)
			}
		}
	}
}

func TestSoftmaxExtremes(t *testing.T) {
	forEachLevelAndType(t, testSoftmaxExtremes[float32], testSoftmaxExtremes[float64])
}

func testSoftmaxExtremes[T Float](t *testing.T) {
	z := []T{-431, 279, 427}
	if loss := Softmax(z, z, []T{0}, nil, 1, 3); loss != 858 {
		t.Errorf("loss %v, want 858", loss)
	}
	requireNear(t, "gradient", z, []T{-1, 0, 1}, 1e-60)

	z = []T{-20, 30, -20}
	tiny := 2 * math.Exp(-50)
	if loss := Softmax(z, z, []T{1}, nil, 1, 3); ulps(T(loss), tiny, 0) > 4 || ulps(z[1], -tiny, 0) > 4 {
		t.Errorf("loss %v and slope %v, want ±%v", loss, z[1], tiny)
	}
}

func TestSinglePrecisionSumsDoNotOverflow(t *testing.T) {
	forEachLevel(t, func(t *testing.T) {
		for _, v := range []float32{0x1p100, 0x1p-100} {
			x := make([]float32, 64)
			Affine(x, x, 0, v)
			if got, want := Dot(x, x), 64*float64(v)*float64(v); got != want {
				t.Errorf("got %v, want %v", got, want)
			}
		}
	})
}
