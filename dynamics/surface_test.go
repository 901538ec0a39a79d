package dynamics

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/mat"
	"pgregory.net/rapid"

	"github.com/descent/descent"
)

type function = descent.Func[float64]

// minSquares is half the mean squared residual of a linear model.
type minSquares struct {
	x     *mat.Dense
	y     []float64
	batch []int
}

// newLeastSquares draws correlated columns whose scales run from 1 to spread.
func newLeastSquares(rows, columns int, spread float64, seed uint64) *minSquares {
	random := rand.New(rand.NewPCG(seed, 0))
	l := &minSquares{x: mat.NewDense(rows, columns, nil), y: make([]float64, rows)}
	for r := range rows {
		shared := random.NormFloat64()
		for j := range columns {
			v := random.NormFloat64() + shared/2
			l.x.Set(r, j, v*math.Pow(spread, float64(j)/float64(max(columns-1, 1))))
			l.y[r] += v
		}
		l.y[r] += random.NormFloat64()
	}
	return l
}

func (l *minSquares) Rows() int           { return len(l.y) }
func (l *minSquares) SetBatch(rows []int) { l.batch = rows }
func (l *minSquares) zero() []float64     { return make([]float64, l.x.RawMatrix().Cols) }

func (l *minSquares) Evaluate(w, grad []float64) (loss float64) {
	clear(grad)
	n := len(l.batch)
	if l.batch == nil {
		n = len(l.y)
	}
	for r := range n {
		if l.batch != nil {
			r = l.batch[r]
		}
		row, residual := l.x.RawRowView(r), -l.y[r]
		for j, v := range row {
			residual += v * w[j]
		}
		for j, v := range row {
			grad[j] += residual * v / float64(n)
		}
		loss += residual * residual / 2 / float64(n)
	}
	return loss
}

func (l *minSquares) eigenvalues() []float64 {
	var gram mat.SymDense
	gram.SymOuterK(1/float64(len(l.y)), l.x.T())
	var eigen mat.EigenSym
	eigen.Factorize(&gram, false)
	return eigen.Values(nil)
}

func newTestSurface(t testing.TB, objective descent.Objective[float64], x []float64, opts ...descent.Option) *Surface[float64] {
	t.Helper()
	s, err := At(t.Context(), objective, x, opts...)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func expectClose(t interface{ Errorf(string, ...any) }, what string, got, expected, tolerance float64) {
	if !isClose(expected, got, tolerance) {
		t.Errorf("%s is %.9g, expected %.9g within %g", what, got, expected, tolerance)
	}
}

func TestCurvatureMatchesAnEigendecomposition(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		columns := rapid.IntRange(1, 40).Draw(r, "columns")
		l := newLeastSquares(2*columns+5, columns, rapid.Float64Range(1, 300).Draw(r, "spread"), rapid.Uint64().Draw(r, "seed"))
		expected, s := l.eigenvalues(), newTestSurface(t, l, l.zero())
		c := s.Curvature()
		expectClose(r, "the largest curvature", c.Max, expected[columns-1], 1e-6)
		expectClose(r, "the least curvature", c.Min, expected[0], 1e-3)
		expectClose(r, "the sharpness", s.Sharpness(), expected[columns-1], 1e-2)
	})
}

func diagonalQuadratic(curvatures ...float64) function {
	return func(x, grad []float64) (loss float64) {
		for i, c := range curvatures {
			grad[i] = c * x[i]
			loss += c * x[i] * x[i] / 2
		}
		return loss
	}
}

func TestCurvatureOfManyParameters(t *testing.T) {
	curvatures := make([]float64, 50_000)
	for i := range curvatures {
		curvatures[i] = 1 + 99*float64(i)/float64(len(curvatures)-1)
	}
	s := newTestSurface(t, diagonalQuadratic(curvatures...), slices.Repeat([]float64{1}, len(curvatures)))
	c := s.Curvature()
	expectClose(t, "the largest curvature", c.Max, 100, 0.01)
	expectClose(t, "the least curvature", c.Min, 1, 0.01)
}

func TestStableRateIsTight(t *testing.T) {
	l := newLeastSquares(200, 6, 3, 1)
	limit := newTestSurface(t, l, l.zero()).Curvature().StableRate()
	for share, expected := range map[float64]descent.Status{0.98: descent.Converged, 1.02: descent.Diverged} {
		if res, _ := descent.MinimizeObjective(t.Context(), l, l.zero(), descent.GD{Rate: share * limit}); res.Status != expected {
			t.Errorf("at %v of the limit the run ended %v: %s", share, res.Status, res.Reason)
		}
	}
}

func TestBestSettingsContractAsTheTheorySays(t *testing.T) {
	c := Curvature{Max: 100, Min: 1}
	rate, momentum := c.BestMomentum()
	expectClose(t, "the best rate", c.BestRate(), 2.0/101, 1e-15)
	expectClose(t, "its contraction", c.Contraction(c.BestRate(), 0), 99.0/101, 1e-15)
	expectClose(t, "the rate with momentum", rate, 4.0/121, 1e-15)
	expectClose(t, "the momentum", momentum, 81.0/121, 1e-15)
	expectClose(t, "their contraction", c.Contraction(rate, momentum), 9.0/11, 1e-7)
}

func TestKind(t *testing.T) {
	quartic := function(func(x, g []float64) float64 { g[0] = 4 * x[0] * x[0] * x[0]; return math.Pow(x[0], 4) })
	ring := function(func(x, g []float64) float64 {
		r := x[0]*x[0] + x[1]*x[1] - 1
		g[0], g[1] = 4*r*x[0], 4*r*x[1]
		return r * r
	})
	rosenbrock := function(func(x, g []float64) float64 {
		a, b := 1-x[0], x[1]-x[0]*x[0]
		g[0], g[1] = -2*a-400*b*x[0], 200*b
		return a*a + 100*b*b
	})
	kink := function(func(x, g []float64) float64 { g[0] = math.Copysign(1, x[0]-2); return math.Abs(x[0] - 2) })
	cubic := function(func(x, g []float64) float64 { g[0] = 3 * x[0] * x[0]; return x[0] * x[0] * x[0] })
	wide := append(slices.Repeat([]float64{2}, 99), -1)
	box := descent.Bounds{Lower: []float64{-1, -1}, Upper: []float64{1, 1}}
	for name, c := range map[string]struct {
		f        function
		start    []float64
		method   descent.Option
		bounds   descent.Option
		expected Kind
	}{
		"bowl":               {f: diagonalQuadratic(1, 5), start: []float64{1, 1}, expected: Minimum},
		"unequal units":      {f: diagonalQuadratic(1e-12, 1e12), start: []float64{1e6, 1e-6}, expected: Minimum},
		"rosenbrock":         {f: rosenbrock, start: []float64{-1.2, 1}, expected: Minimum},
		"kink":               {f: kink, start: []float64{5}, expected: Minimum},
		"saddle":             {f: diagonalQuadratic(2, -2), start: []float64{1, 0}, method: descent.GD{Rate: 0.1}, expected: Saddle},
		"wide saddle":        {f: diagonalQuadratic(wide...), start: make([]float64, 100), method: descent.GD{Rate: 0.1}, expected: Saddle},
		"wide bowl":          {f: diagonalQuadratic(wide[:99]...), start: make([]float64, 99), expected: Minimum},
		"summit":             {f: diagonalQuadratic(-1, -3), start: []float64{0, 0}, method: descent.GD{Rate: 0.1}, expected: Maximum},
		"quartic":            {f: quartic, start: []float64{3}, expected: Degenerate},
		"quartic from zero":  {f: quartic, start: []float64{0}, expected: Degenerate},
		"shelf":              {f: cubic, start: []float64{0}, method: descent.GD{Rate: 0.1}, expected: Degenerate},
		"ring":               {f: ring, start: []float64{2, 1}, expected: Degenerate},
		"ignored parameter":  {f: diagonalQuadratic(1, 0), start: []float64{1, 1}, expected: Degenerate},
		"saddle at a bound":  {f: diagonalQuadratic(2, -2), start: []float64{0.5, 0.5}, bounds: box, expected: Minimum},
		"summit in a corner": {f: diagonalQuadratic(-2, -2), start: []float64{0.5, 0.5}, bounds: box, expected: Minimum},
		"ridge along a bound": {
			f: diagonalQuadratic(-2, -2), start: []float64{0.5, 0}, method: descent.GD{Rate: 0.1}, bounds: box, expected: Saddle,
		},
	} {
		res, _ := descent.Minimize(t.Context(), c.f, c.start, c.method, c.bounds)
		s := newTestSurface(t, c.f, c.start, c.bounds)
		s.Move(res.X)
		if s.Kind() != c.expected {
			t.Errorf("%s: the point %v (%s) is a %s, expected a %s", name, res.X[:min(len(res.X), 2)], res.Status, s.Kind(), c.expected)
		}
	}
}

func TestProbesStayWithinBounds(t *testing.T) {
	f := function(func(x, g []float64) float64 {
		if x[0] < 0 || x[1] > 1 {
			t.Errorf("evaluated at %v", x)
		}
		return diagonalQuadratic(3, 7)([]float64{x[0] - 1, x[1]}, g)
	})
	c := newTestSurface(t, f, []float64{0, 1}, descent.Bounds{Lower: []float64{0, -5}, Upper: []float64{5, 1}}).Curvature()
	expectClose(t, "the largest curvature", c.Max, 7, 1e-6)
	expectClose(t, "the least curvature", c.Min, 3, 1e-6)
}
