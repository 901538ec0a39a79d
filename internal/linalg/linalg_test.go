package linalg

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/descent/descent/internal/kernel"
)

const rowCount = 100

var sizes = []int{2, 9, 40, 70}

// newColumns returns, as rows, n columns of very unequal scales and a target. Column n−1 is the first plus noise.
func newColumns(n int, noise float64) *mat.Dense {
	random, columns := rand.New(rand.NewPCG(1, uint64(n))), mat.NewDense(n+1, rowCount, nil)
	columns.Apply(func(j, _ int, _ float64) float64 { return random.NormFloat64() * math.Pow10(j%7) }, columns)
	for r := range rowCount {
		columns.Set(n-1, r, columns.At(0, r)+noise*random.NormFloat64())
	}
	return columns
}

func newEquations(columns *mat.Dense) *NormalEquations {
	equations := NewNormalEquations(columns.RawMatrix().Rows - 1)
	var workspace kernel.Workspace[float64]
	equations.AddRows(columns.RawMatrix().Data, 7, rowCount, &workspace)
	equations.AddRows(columns.RawMatrix().Data[7:], rowCount-7, rowCount, &workspace)
	return equations
}

func newMergedQR(columns *mat.Dense) *QR {
	data, n := slices.Clone(columns.RawMatrix().Data), columns.RawMatrix().Rows
	first, second := NewQR(n), NewQR(n)
	first.AddRows(data, 7, rowCount)
	second.AddRows(data[7:], rowCount-7, rowCount)
	first.MergeRanks(slices.All([][]float64{first.Entries(), second.Entries()}))
	return first
}

// newPositiveDefinite returns a well-conditioned symmetric matrix and its eigenvalues, ascending.
func newPositiveDefinite(t *testing.T, n int) (*mat.Dense, []float64) {
	random, x := rand.New(rand.NewPCG(2, uint64(n))), mat.NewDense(n, 3*n, nil)
	x.Apply(func(int, int, float64) float64 { return 1 + random.NormFloat64() }, x)
	var gram mat.SymDense
	gram.SymOuterK(1, x)
	var eigen mat.EigenSym
	if !eigen.Factorize(&gram, false) {
		t.Fatal("no reference eigenvalues")
	}
	return mat.DenseCopyOf(&gram), eigen.Values(nil)
}

func solve(t *testing.T, a mat.Matrix, b mat.Vector) []float64 {
	t.Helper()
	var x mat.VecDense
	if err := x.SolveVec(a, b); err != nil {
		t.Fatal(err)
	}
	return x.RawVector().Data
}

func assertApprox(t *testing.T, quantity string, actual, expected []float64) {
	t.Helper()
	if !floats.EqualApprox(actual, expected, 1e-8) {
		t.Errorf("%s: got %v, expected %v", quantity, actual, expected)
	}
}

func TestLeastSquaresSolutionsMatchGonum(t *testing.T) {
	for _, n := range sizes {
		columns := newColumns(n, 0.1)
		expected := solve(t, columns.Slice(0, n, 0, rowCount).T(), columns.RowView(n))
		a, b := mat.NewDense(n, n, nil), mat.NewVecDense(n, nil)
		if !newEquations(columns).TriangularSystem(a.RawMatrix().Data, b.RawVector().Data, NewCholesky(n)) {
			t.Fatalf("%d columns count as ill-conditioned", n)
		}
		assertApprox(t, "normal equations", solve(t, a, b), expected)
		qr := newMergedQR(columns)
		qr.TriangularSystem(a.RawMatrix().Data, b.RawVector().Data)
		assertApprox(t, "QR system", solve(t, a, b), expected)
		_, solution := qr.SolveLeastSquares(1e-11)
		assertApprox(t, "QR solution", solution, expected)
	}
}

func TestNearlyDependentColumnsAreIllConditioned(t *testing.T) {
	for n := 2; n < 50; n++ {
		for _, noise := range []float64{0, 1e-8, 1e-5, math.NaN()} {
			if NewCholesky(n).FactorizeWellConditioned(newEquations(newColumns(n, noise)).Gram, n+1) {
				t.Errorf("%d columns with noise %v count as well-conditioned", n, noise)
			}
		}
	}
}

func TestDependentColumnIsDropped(t *testing.T) {
	for _, n := range sizes {
		columns := newColumns(n, 0)
		design := columns.Slice(0, n, 0, rowCount)
		expected := append(solve(t, columns.Slice(0, n-1, 0, rowCount).T(), columns.RowView(n)), 0)
		var gram mat.Dense
		var moments mat.VecDense
		gram.Mul(design, design.T())
		moments.MulVec(design, columns.RowView(n))
		cholesky := FactorizeInPlace(gram.RawMatrix().Data, n, 1e-11, nil)
		cholesky.Solve(moments.RawVector().Data)
		assertApprox(t, "Cholesky", moments.RawVector().Data, expected)
		fromQR, solution := newMergedQR(columns).SolveLeastSquares(1e-11)
		assertApprox(t, "QR", solution, expected)
		for _, factor := range []*Cholesky{cholesky, fromQR} {
			if !slices.Equal(factor.Dependent, []int{n - 1}) || factor.Kept(n-1) {
				t.Errorf("%d columns: dropped %v", n, factor.Dependent)
			}
		}
	}
}

func TestRefactorizingAllocatesNothing(t *testing.T) {
	for _, n := range sizes {
		a, _ := newPositiveDefinite(t, n)
		factor := NewCholesky(n)
		if count := testing.AllocsPerRun(3, func() { factor.FactorizeWellConditioned(a.RawMatrix().Data, n) }); count != 0 {
			t.Errorf("%d rows: %v allocations", n, count)
		}
	}
}

func TestEigenvaluesMatchGonum(t *testing.T) {
	for _, n := range sizes[:3] {
		a, expected := newPositiveDefinite(t, n)
		diagonalized, rows, vectors := mat.DenseCopyOf(a), mat.DenseCopyOf(a), make([]float64, n*n)
		Diagonalize(diagonalized.RawMatrix().Data, vectors, n)
		OrthogonalizeRows(rows.RawMatrix().Data, vectors, n)
		var eigenvalues, singularValues []float64
		for i := range n {
			eigenvalues, singularValues = append(eigenvalues, diagonalized.At(i, i)), append(singularValues, Norm(rows.RawRowView(i)))
		}
		assertApprox(t, "eigenvalues", slices.Sorted(slices.Values(eigenvalues)), expected)
		assertApprox(t, "singular values", slices.Sorted(slices.Values(singularValues)), expected)
		v := mat.NewVecDense(n, slices.Repeat([]float64{1}, n))
		largest := PowerIteration(v.RawVector().Data, 500, 1e-13, Norm, func(norm float64) float64 {
			v.MulVec(a, mat.VecDenseCopyOf(v))
			v.ScaleVec(3/norm, v)
			return 3
		})
		assertApprox(t, "power iteration", []float64{largest}, expected[n-1:])
	}
}

func TestConjugateGradientSolves(t *testing.T) {
	const n = 20
	a, _ := newPositiveDefinite(t, n)
	expected := solve(t, a, mat.NewVecDense(n, slices.Repeat([]float64{-1}, n)))
	exact := FactorizeInPlace(slices.Clone(a.RawMatrix().Data), n, 0, nil)
	inverse := func(dst, v []float64) {
		copy(dst, v)
		exact.Solve(dst)
	}
	for maxIterations, precondition := range map[int]func(dst, v []float64){2 * n: nil, 1: inverse} {
		cg := ConjugateGradient[float64]{Space: SerialSpace[float64]{}, Residual: slices.Repeat([]float64{1}, n), Direction: make([]float64, n), Precondition: precondition}
		cg.Start()
		x := make([]float64, n)
		multiply := func(dst, v []float64) { mat.NewVecDense(n, dst).MulVec(a, mat.NewVecDense(n, v)) }
		cg.Solve(x, multiply, func(iteration int, squaredResidual float64) bool {
			return iteration == maxIterations || squaredResidual < 1e-24
		})
		assertApprox(t, "solution", x, expected)
	}
}
