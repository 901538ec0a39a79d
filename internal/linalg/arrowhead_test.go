package linalg

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/descent/descent/internal/kernel"
)

// newTestArrowhead returns the Gram matrix of rows with one entry in the block. If collinear is set, the block sums to coordinate 0.
func newTestArrowhead(n, first, end int, collinear bool) Arrowhead {
	random, a := rand.New(rand.NewPCG(1, 2)), NewArrowhead(n, first, end)
	for r := range 5 * n {
		border, level := make([]float64, a.Border), r%(end-first)
		for j := range border {
			border[j] = random.NormFloat64()
		}
		if collinear {
			border[0] = 1
		}
		for j, v := range border {
			kernel.Axpy(v, border, a.borderRow(j))
		}
		kernel.Axpy(1, border, a.borderRow(a.Border+level))
		a.BlockDiagonal()[level]++
	}
	return a
}

func TestArrowheadSolvesAsItsDenseForm(t *testing.T) {
	for _, shape := range [][3]int{{9, 1, 9}, {12, 2, 7}, {90, 20, 60}} {
		a := newTestArrowhead(shape[0], shape[1], shape[2], false)
		for _, matrix := range []Arrowhead{a.Submatrix([]int{0, 3, 4, 8}), a.Submatrix([]int{3, 4}), a.Submatrix([]int{0}), a} {
			n, dense := matrix.Size(), slices.Clone(matrix.Dense())
			f := matrix.FactorizeInPlace(1e-13, nil)
			root := f.InverseRoot(nil)
			for i := range n {
				unit, column := slices.Clone(dense[i*n:][:n]), make([]float64, n)
				f.Solve(unit)
				unit[i]--
				column[i] = 1
				f.Solve(column)
				for j := range column {
					column[j] -= kernel.Dot(root[i*n:][:n], root[j*n:])
				}
				if worst := max(kernel.MaxAbs(unit), kernel.MaxAbs(column)); !(worst < 1e-11) {
					t.Fatalf("shape %v, size %d: column %d has an error of %v", shape, n, i, worst)
				}
			}
			if expected := FactorizeInPlace(dense, n, 1e-13, nil).Condition(); math.Abs(f.Condition()/expected-1) > 1e-9 {
				t.Errorf("shape %v: condition %v, expected %v", shape, f.Condition(), expected)
			}
		}
	}
}

func TestArrowheadDropsACoordinateThatTheBlockSpans(t *testing.T) {
	a := newTestArrowhead(40, 3, 33, true)
	if f := a.FactorizeInPlace(1e-13, nil); !f.Singular || f.Kept(0) || !f.Kept(1) || !f.Kept(3) {
		t.Errorf("singular %v, and coordinate 0 kept %v", f.Singular, f.Kept(0))
	}
}
