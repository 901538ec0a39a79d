package kernel

import (
	"fmt"
	"runtime"
	"slices"
	"testing"

	"github.com/descent/descent/internal/pool"
)

func (a *arena[T]) matrix(rows, cols int, trans bool) Matrix[T] {
	if trans {
		return a.matrix(cols, rows, false).T()
	}
	stride := cols + a.rng.IntN(2)*a.rng.IntN(9)
	return Matrix[T]{Data: a.normal(max(0, (rows-1)*stride+cols)), Stride: stride}
}

func (a *arena[T]) product(m, n, k int) *Product[T] {
	coin := func() bool { return a.rng.IntN(2) == 0 }
	p := &Product[T]{M: m, N: n, K: k, A: a.matrix(m, k, coin()), B: a.matrix(k, n, coin()), C: a.matrix(m, n, false), Add: coin()}
	if p.Alpha = T(a.rng.IntN(3)) / 2; coin() {
		p.Bias, p.ReLU, p.Gate = a.maybe(a.normal(n)), coin(), a.maybe(a.normal(len(p.C.Data)))
	}
	return p
}

func randomProduct[T Float](a *arena[T], limit int) *Product[T] {
	size := func(limit int) int {
		if a.rng.IntN(5) == 0 {
			return a.rng.IntN(3)
		}
		return a.rng.IntN(limit)
	}
	return a.product(size(limit), size(4*limit), size(limit))
}

// definition computes C, padding included, straight from the description of a Product.
func definition[T Float](p *Product[T]) []T {
	c := slices.Clone(p.C.Data)
	aRow, aCol := p.A.strides()
	bRow, bCol := p.B.strides()
	for n := range p.M * p.N {
		i, j, sum := n/p.N, n%p.N, 0.0
		for k := range p.K {
			sum += float64(p.A.Data[i*aRow+k*aCol]) * float64(p.B.Data[k*bRow+j*bCol])
		}
		if p.Alpha != 0 {
			sum *= float64(p.Alpha)
		}
		if p.Add {
			sum += float64(c[i*p.C.Stride+j])
		}
		if p.Bias != nil {
			sum += float64(p.Bias[j])
		}
		if p.ReLU && sum < 0 || p.Gate != nil && p.Gate[i*p.C.Stride+j] <= 0 {
			sum = 0
		}
		c[i*p.C.Stride+j] = T(sum)
	}
	return c
}

type multiplier[T Float] func(*Product[T], *Workspace[T], *pool.Pool)

// checkProduct compares with the definition, and the bits of each pool with those of none.
func checkProduct[T Float](t *testing.T, multiply multiplier[T], a *arena[T], p *Product[T], ws *Workspace[T], pools ...*pool.Pool) {
	t.Helper()
	what := fmt.Sprintf("%d×%d×%d, transposed %t %t", p.M, p.N, p.K, p.A.Trans, p.B.Trans)
	before, want := slices.Clone(p.C.Data), definition(p)
	multiply(p, ws, nil)
	requireNear(t, what, p.C.Data, want, float64(4*p.K+8)*epsilon[T]())
	alone := slices.Clone(p.C.Data)
	for _, workers := range pools {
		copy(p.C.Data, before)
		multiply(p, ws, workers)
		requireNear(t, fmt.Sprintf("%s, %d workers", what, workers.Size()), p.C.Data, alone, 0)
	}
	for _, x := range a.buffers {
		if x[guards-1] != guardValue || x[len(x)-guards] != guardValue {
			t.Fatalf("%s: a guard was overwritten", what)
		}
	}
}

func testPools(t *testing.T) []*pool.Pool {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(5))
	pools := []*pool.Pool{pool.New(2), pool.New(5)}
	for _, p := range pools {
		t.Cleanup(p.Close)
	}
	return pools
}

func TestGemmSmall(t *testing.T) {
	forEachLevelAndType(t, testGemmSmall[float32], testGemmSmall[float64])
}

func testGemmSmall[T Float](t *testing.T) {
	var ws Workspace[T]
	for seed := range uint64(1000) {
		a := newArena[T](seed)
		a.special = seed%5 == 0
		checkProduct(t, Gemm, a, randomProduct(a, 30), &ws)
	}
}

func TestGemmLarge(t *testing.T) {
	forEachLevelAndType(t, testGemmLarge[float32], testGemmLarge[float64])
}

func testGemmLarge[T Float](t *testing.T) {
	var ws Workspace[T]
	pools := testPools(t)
	for _, s := range [][3]int{{61, 290, 130}, {530, 75, 70}, {30, 70, 1101}, {9, 21, 4500}, {1, 1100, 1001}, {1100, 1, 1001}, {1, 1, 9000}, {530, 530, 5}} {
		for seed := range uint64(4) {
			a := newArena[T](seed + uint64(s[0]))
			p := a.product(s[0], s[1], s[2])
			p.A, p.B = a.matrix(p.M, p.K, seed&1 != 0), a.matrix(p.K, p.N, seed&2 != 0)
			checkProduct(t, Gemm, a, p, &ws, pools...)
		}
	}
}

func TestGemmWideLayer(t *testing.T) {
	forEachLevelAndType(t, testGemmWideLayer[float32], testGemmWideLayer[float64])
}

func testGemmWideLayer[T Float](t *testing.T) {
	var ws Workspace[T]
	pools := testPools(t)
	for _, s := range [][3]int{{21, 250, 601}, {1, 401, 999}, {65, 30, 601}, {13, 2, 10001}} {
		for seed := range uint64(3) {
			a := newArena[T](seed + uint64(s[0]))
			p := a.product(s[0], s[1], s[2])
			p.A, p.B, p.Bias = a.matrix(p.M, p.K, false), a.matrix(p.K, p.N, false), a.normal(p.N)
			if !p.isWideLayer() {
				t.Fatalf("%v is not cut into halves", s)
			}
			checkProduct(t, Gemm, a, p, &ws, pools...)
		}
	}
}

func TestSyrk(t *testing.T) { forEachLevelAndType(t, testSyrk[float32], testSyrk[float64]) }

func testSyrk[T Float](t *testing.T) {
	var ws Workspace[T]
	pools := testPools(t)
	for _, s := range [][2]int{{0, 3}, {1, 5}, {2, 0}, {7, 9}, {16, 3}, {33, 20}, {100, 600}, {128, 128}, {21, 4300}, {541, 19}} {
		for _, trans := range []bool{false, true} {
			a, n := newArena[T](uint64(s[0])), s[0]
			p := &Product[T]{M: n, N: n, K: s[1], A: a.matrix(n, s[1], trans), C: a.matrix(n, n, false), Alpha: 0.5, Add: trans}
			p.B = p.A.T()
			for i := range n * n {
				p.C.Data[i/n*p.C.Stride+i%n] = T(i/n + i%n)
			}
			checkProduct(t, Syrk, a, p, &ws, pools...)
		}
	}
}

func TestGemmAllocatesOnce(t *testing.T) {
	var ws Workspace[float32]
	p := newArena[float32](1).product(100, 200, 100)
	if n := testing.AllocsPerRun(5, func() { Gemm(p, &ws, nil) }); n != 0 {
		t.Errorf("%v allocations in each call", n)
	}
}
