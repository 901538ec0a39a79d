package vector

import (
	"math"
	"testing"
)

func TestArithmeticMatchesPlainLoops(t *testing.T) {
	for _, n := range []int{1, maxScalarLen + 1, BlockLen + 5, MinParallelLen + BlockLen + 7} {
		var s Space[float64]
		s.Init(n, nil, 2)
		x, y, z := s.New(), s.NewPrefaulted(), s.New()
		var dot, squares, distance float64
		for i := range n {
			x[i], y[i] = float64(i%7-2), float64(i%5+1) // small integers make every sum exact
			dot, squares, distance = dot+x[i]*y[i], squares+x[i]*x[i], distance+(x[i]-y[i])*(x[i]-y[i])
		}
		pairDot, pairSquares := s.DotAndSquares(x, y)
		_, differenceDot := s.DifferenceProducts(Difference[float64]{x, z}, Difference[float64]{y, z})
		got := [...]float64{s.Dot(x, y), pairDot, differenceDot, pairSquares, s.Norm(x), s.Distance(x, y)}
		if expected := [...]float64{dot, dot, dot, squares, math.Sqrt(squares), math.Sqrt(distance)}; got != expected {
			t.Errorf("n = %d: got %v, expected %v", n, got, expected)
		}
		s.AxpyTo(z, 2, x, y)
		s.Axpby(-3, y, 3, z)
		s.Copy(y, z)
		for i, v := range y {
			if v != 6*x[i] {
				t.Fatalf("n = %d: element %d is %v, expected %v", n, i, v, 6*x[i])
			}
		}
		s.Close()
	}
}

func TestNormNeitherOverflowsNorUnderflows(t *testing.T) {
	var s Space[float64]
	s.Init(2, nil, 1)
	for _, scale := range []float64{0x1p-1000, 0x1p1000} {
		if norm := s.Norm([]float64{3 * scale, 4 * scale}); norm != 5*scale {
			t.Errorf("got %v, expected %v", norm, 5*scale)
		}
	}
}
