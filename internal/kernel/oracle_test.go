package kernel

import (
	"fmt"
	"math"
	"slices"
	"testing"
)

// A call runs one kernel on operands from the arena, with sizes of its choice.
type call[T Float] func(a *arena[T], rows, n, k int)

func vectorCalls[T Float]() map[string]call[T] {
	calls := map[string]call[T]{
		"Dot":        func(a *arena[T], _, n, _ int) { a.keep(Dot(a.normal(n), a.normal(n))) },
		"Prefetch":   func(a *arena[T], _, n, _ int) { Prefetch(a.normal(n)) },
		"SumSquares": func(a *arena[T], _, n, _ int) { a.keep(SumSquares(a.normal(n))) },
		"Sum":        func(a *arena[T], _, n, _ int) { a.keep(Sum(a.normal(n))) },
		"MaxAbs":     func(a *arena[T], _, n, _ int) { a.keep(MaxAbs(a.normal(n))) },
		"Axpy":       func(a *arena[T], _, n, _ int) { Axpy(0.3, a.normal(n), a.normal(n)) },
		"AxpyTo":     func(a *arena[T], _, n, _ int) { AxpyTo(a.normal(n), 0.3, a.normal(n), a.normal(n)) },
		"Axpby":      func(a *arena[T], _, n, _ int) { Axpby(0.3, a.normal(n), -1.7, a.normal(n)) },
		"Scale":      func(a *arena[T], _, n, _ int) { Scale(0.3, a.normal(n)) },
		"ScaleTo":    func(a *arena[T], _, n, _ int) { ScaleTo(a.normal(n), 0.3, a.normal(n)) },
		"Affine":     func(a *arena[T], _, n, _ int) { Affine(a.normal(n), a.normal(n), 0.3, -1.7) },
		"DivScalar":  func(a *arena[T], _, n, _ int) { DivScalar(a.normal(n), a.normal(n), 0.3) },
		"Recip":      func(a *arena[T], _, n, _ int) { Recip(a.normal(n), a.normal(n), 0.3) },
		"Convert": func(a *arena[T], _, n, _ int) {
			wide, thin := make([]float64, n+1), make([]float32, n+1)
			Convert(wide[:n], a.normal(n))
			Convert(thin[:n], wide)
			Convert(a.normal(n+1), wide)
			Convert(a.normal(n+1), thin)
		},
		"Logistic": func(a *arena[T], _, n, _ int) {
			a.keep(Logistic(a.normal(n), a.normal(n), a.unit(n), a.maybe(a.unit(n))))
		},
		"Dropout": func(a *arena[T], rows, n, _ int) { Dropout(a.normal(n), a.normal(n), 0.3, a.rng.Uint64(), rows) },
		"RowStep": func(a *arena[T], _, n, _ int) {
			RowStep(a.normal(n), a.unit(n), a.unit(n), a.normal(n), a.normal(n), &RowScalars{0.5, 0.25, 0.9, 7})
		},
		"SumRows": func(a *arena[T], rows, n, _ int) {
			SumRows(a.normal(n), a.normal(2*rows*n), a.rng.Perm(2 * rows)[:rows], a.normal(rows))
		},
		"AddToRows": func(a *arena[T], rows, n, _ int) {
			AddToRows(a.normal(2*rows*n), a.normal(n), a.rng.Perm(2 * rows)[:rows], a.normal(rows))
		},
		"AdamW": func(a *arena[T], _, n, _ int) {
			AdamW(a.normal(n), a.normal(n), a.normal(n), a.unit(n), &AdamStep{0.5, 0.9, 0.999, 0.99, 0.1, 1.5, 1e-3})
		},
	}
	for name, f := range map[string]func(dst, src []T){
		"Abs": Abs[T], "Sign": Sign[T], "Sqrt": Sqrt[T], "Exp": Exp[T], "Log": Log[T], "Log1p": Log1p[T], "Sin": Sin[T], "Cos": Cos[T],
		"ReLU": ReLU[T], "Sigmoid": Sigmoid[T], "Tanh": Tanh[T], "GELU": GELU[T],
	} {
		calls[name] = func(a *arena[T], _, n, _ int) {
			x := a.normal(n)
			f(a.normal(n), x)
			f(x, x)
		}
	}
	for name, f := range map[string]func(dst, x, y []T){
		"Add": Add[T], "Sub": Sub[T], "Mul": Mul[T], "Div": Div[T], "Min": Min[T], "Max": Max[T], "MulZ": MulZ[T],
		"ReLUBackward": ReLUBackward[T], "GELUBackward": GELUBackward[T], "TanhBackward": TanhBackward[T],
	} {
		calls[name] = func(a *arena[T], _, n, _ int) {
			x, y := a.normal(n), a.normal(n)
			f(a.normal(n), x, y)
			f(x, x, y)
		}
	}
	return calls
}

func gridCalls[T Float]() map[string]call[T] {
	return map[string]call[T]{
		"Margins": func(a *arena[T], rows, n, k int) {
			Margins(a.normal(k*rows), a.normal(rows*n), a.normal(k*n), rows, n, k)
		},
		"Accumulate": func(a *arena[T], rows, n, k int) {
			Accumulate(a.normal(k*n), a.normal(rows*n), a.normal(k*rows), rows, n, k)
		},
		"Softmax": func(a *arena[T], _, n, k int) {
			a.keep(Softmax(a.normal(k*n), a.normal(k*n), a.classes(n, k), a.maybe(a.unit(n)), n, k))
		},
		"Gather": func(a *arena[T], rows, n, k int) {
			order := a.rng.Perm(rows + k)
			Gather(a.normal(rows*n), a.normal((rows+k)*n), n, order[:rows], order[a.rng.IntN(rows+k):])
		},
		"ColumnSums": func(a *arena[T], rows, n, _ int) { ColumnSums(a.normal(n), a.normal(rows*n), rows, n) },
		"Moments":    func(a *arena[T], rows, n, _ int) { Moments(a.normal(n), a.normal(n), a.normal(rows*n), rows, n) },
		"CentreRows": func(a *arena[T], rows, n, _ int) {
			wide := &arena[float64]{rng: a.rng, special: a.special, fences: a.fences}
			if CentreRows(a.normal(rows*n), wide.normal(rows*n), wide.normal(n), wide.normal(n), rows, n) {
				a.keep(1)
			}
		},
		"SoftmaxRows": func(a *arena[T], rows, n, k int) {
			SoftmaxRows(a.normal(rows*(n+1)), a.maybe(a.normal(rows)), a.normal(rows*(n+1)), rows, n+1, k*k)
		},
		"SoftmaxRowsBackward": func(a *arena[T], rows, n, _ int) {
			SoftmaxRowsBackward(a.normal(rows*n), a.normal(rows*n), a.unit(rows*n), rows, n)
		},
		"Rotary": func(a *arena[T], rows, n, k int) {
			Rotary(a.normal(rows*(2*n+k)), 2*n+k, a.normal(rows*2*n), 2*n, a.unit(rows*n), a.unit(rows*n), rows, n, float64(k%2*2-1))
		},
		"LayerNorm": func(a *arena[T], rows, n, _ int) {
			LayerNorm(a.normal(rows*n), a.normal(rows), a.normal(rows), a.normal(rows*n), a.normal(n), a.normal(n), rows, n, 1e-2)
		},
		"LayerNormBackward": func(a *arena[T], rows, n, _ int) {
			LayerNormBackward(a.normal(rows*n), a.normal(n), a.normal(n), a.normal(rows*n), a.normal(rows*n), a.unit(rows), a.unit(rows), a.unit(n), rows, n)
		},
	}
}

var (
	lengths   = []int{0, 1, 2, 3, 4, 5, 7, 8, 9, 13, 15, 16, 17, 20, 27, 31, 32, 33, 47, 50, 63, 64, 65, 90, 100, 127, 128, 129, 200, 301}
	rowCounts = []int{0, 1, 3, 4, 8, 13, 16, 23, 35, 70}
	outputs   = []int{1, 1, 1, 2, 3, 4, 5, 7, 10, 13, 27}
)

// eachCall runs test on every kernel with many shapes.
func eachCall[T Float](t *testing.T, test func(t *testing.T, seed uint64, shape string, run func(*arena[T]))) {
	for _, calls := range []map[string]call[T]{vectorCalls[T](), gridCalls[T]()} {
		for name, f := range calls {
			t.Run(name, func(t *testing.T) {
				for i := range len(lengths) * len(outputs) {
					rows, n, k := rowCounts[i/7%len(rowCounts)], lengths[i%len(lengths)], outputs[i%len(outputs)]
					test(t, uint64(i), fmt.Sprintf("rows %d, n %d, k %d", rows, n, k), func(a *arena[T]) { f(a, rows, n, k) })
				}
			})
		}
	}
}

func TestAgainstPortable(t *testing.T) {
	forEachLevelAndType(t, testAgainstPortable[float32], testAgainstPortable[float64])
}

func testAgainstPortable[T Float](t *testing.T) {
	eachCall(t, func(t *testing.T, seed uint64, shape string, run func(*arena[T])) {
		got, want := newArena[T](seed), newArena[T](seed)
		got.special, want.special = seed%7 < 2, seed%7 < 2
		run(got)
		at(levelGo, func() { run(want) })
		if len(got.buffers) != len(want.buffers) {
			t.Fatalf("%s: the results differ in number", shape)
		}
		for i, x := range got.buffers {
			requireNear(t, fmt.Sprintf("%s, operand %d", shape, i), x, want.buffers[i], 200*epsilon[T]())
			if len(x) > 1 && (x[guards-1] != guardValue || x[len(x)-guards] != guardValue) {
				t.Fatalf("%s: a guard of operand %d was overwritten", shape, i)
			}
		}
	})
}

// A read past the end of an operand crashes this test.
func TestNoReadPastTheEnd(t *testing.T) {
	forEachLevelAndType(t, testNoReadPastTheEnd[float32], testNoReadPastTheEnd[float64])
}

func testNoReadPastTheEnd[T Float](t *testing.T) {
	memory := newFences(t)
	eachCall(t, func(_ *testing.T, seed uint64, _ string, run func(*arena[T])) {
		if a := newArena[T](seed); seed%4 == 1 {
			a.fences = memory
			run(a)
		}
	})
	var ws Workspace[T]
	for seed := range uint64(300) {
		a := newArena[T](seed)
		a.fences = memory
		Gemm(randomProduct(a, 40), &ws, nil)
	}
}

func TestShortOperandsPanic(t *testing.T) {
	x, short := make([]float32, 12), make([]float32, 11, 12)
	matrix := func(data []float32) Matrix[float32] { return Matrix[float32]{Data: data, Stride: 4} }
	for name, f := range map[string]func(){
		"Dot":           func() { Dot(x, short) },
		"Exp":           func() { Exp(x, short) },
		"Margins":       func() { Margins(x, short, x, 3, 4, 1) },
		"Gather":        func() { Gather(x, short, 4, []int{2}, nil) },
		"negative size": func() { Accumulate(x, x, x, -3, -4, 0) },
		"overflow":      func() { Moments(x, x, x, math.MaxInt/2+1, 4) },
		"weight":        func() { Logistic(x, x, x, short) },
		"Gemm": func() {
			Gemm(&Product[float32]{M: 3, N: 4, K: 3, A: matrix(x), B: matrix(short), C: matrix(x)}, new(Workspace[float32]), nil)
		},
	} {
		t.Run(name, func(t *testing.T) {
			defer func() {
				if recover() == nil {
					t.Error("no panic")
				}
			}()
			f()
		})
	}
}

func TestOperandsStayOnTheStack(t *testing.T) {
	allocations := testing.AllocsPerRun(10, func() {
		var x, y, z [64]float32
		var wide [64]float64
		Dot(x[:], y[:])
		Convert(wide[:], x[:])
		Margins(z[:], x[:], y[:], 16, 4, 4)
		Accumulate(y[:], x[:], z[:], 16, 4, 4)
		Logistic(z[:], z[:], y[:], nil)
		AdamW(x[:16], x[16:], y[:], z[:], &AdamStep{})
	})
	if allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
}

func TestResultsAreIndependentOfAlignment(t *testing.T) {
	forEachLevel(t, func(t *testing.T) {
		a := newArena[float32](1)
		p := a.product(200, 112, 90)
		p.Add, p.B = false, Matrix[float32]{Data: aligned(a.normal(91 * 112)), Stride: 112}
		Gemm(p, new(Workspace[float32]), nil)
		want, wantSum := slices.Clone(p.C.Data), Sum(p.B.Data[:90*112])
		copy(p.B.Data[1:], p.B.Data)
		p.B.Data = p.B.Data[1:]
		Gemm(p, new(Workspace[float32]), nil)
		if !slices.Equal(p.C.Data, want) || Sum(p.B.Data[:90*112]) != wantSum {
			t.Error("the results differ")
		}
	})
}
