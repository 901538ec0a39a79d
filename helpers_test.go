package descent

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/descent/descent/internal/termination"
)

type function = func(x, grad []float64) float64

// solve runs an objective, and checks that the error agrees with the status.
func solve[T Float](t testing.TB, objective Objective[T], x0 []T, opts ...Option) Result[T] {
	t.Helper()
	res, err := MinimizeObjective(t.Context(), objective, x0, opts...)
	if err != nil && !errors.Is(err, ErrNotConverged) || res.Status.OK() != (err == nil) {
		t.Fatalf("status %v with error %v", res.Status, err)
	}
	return res
}

func minimize(t testing.TB, f function, x0 []float64, opts ...Option) Result[float64] {
	t.Helper()
	return solve(t, Func[float64](f), x0, opts...)
}

func expectStatus[T Float](t testing.TB, res Result[T], status Status) {
	t.Helper()
	if res.Status != status {
		t.Errorf("ended %v after %d steps at %.6g: %s\nexpected %v", res.Status, res.Steps, res.X[:min(len(res.X), 6)], res.Reason, status)
	}
}

func expectCause[T Float](t testing.TB, res Result[T], status Status, cause termination.Cause) {
	t.Helper()
	expectStatus(t, res, status)
	if res.cause != cause {
		t.Errorf("cause %d, expected %d: %s", res.cause, cause, res.Reason)
	}
}

// expectReported checks that the reason quotes each of the numbers, to the digits that it prints.
func expectReported[T Float](t testing.TB, res Result[T], numbers ...float64) {
	t.Helper()
	for _, number := range numbers {
		if !slices.ContainsFunc(reportedNumbers(res.Reason), func(v float64) bool { return math.Abs(v-number) <= 5e-3*math.Abs(number) }) {
			t.Errorf("%v is missing from: %s", number, res.Reason)
		}
	}
}

func reportedNumbers(text string) (numbers []float64) {
	for word := range strings.FieldsSeq(text) {
		if v, err := strconv.ParseFloat(strings.Trim(word, ",;:()"), 64); err == nil {
			numbers = append(numbers, v)
		}
	}
	return numbers
}

// suggestedRate is the learning rate that a reason ends with.
func suggestedRate[T Float](res Result[T]) float64 {
	numbers := reportedNumbers(res.Reason)
	return numbers[len(numbers)-1]
}

func expectNear[T Float](t testing.TB, got []T, expected []float64, tol float64) {
	t.Helper()
	if len(got) != len(expected) {
		t.Fatalf("got %d values, expected %d", len(got), len(expected))
	}
	for i, v := range got {
		if !(math.Abs(float64(v)-expected[i]) <= tol) {
			t.Errorf("value %d is %v, expected %v within %g", i, v, expected[i], tol)
			return
		}
	}
}

func vec(v ...float64) []float64 { return v }

func convertSlice[T Float](x []float64) []T {
	out := make([]T, len(x))
	for i, v := range x {
		out[i] = T(v)
	}
	return out
}

// univariate makes an objective of a function of one variable and its derivative.
func univariate(f func(x float64) (value, slope float64)) function {
	return func(x, grad []float64) (value float64) {
		value, grad[0] = f(x[0])
		return value
	}
}

var workedExample = univariate(func(w float64) (float64, float64) { return (w - 3) * (w - 3) / 2, w - 3 })

// quadratic is ½ Σ curvature·(x − 1)².
func quadratic[T Float](curvatures ...float64) Func[T] {
	return func(x, grad []T) (loss float64) {
		for i, c := range curvatures {
			d := float64(x[i]) - 1
			grad[i] = T(c * d)
			loss += c * d * d / 2
		}
		return loss
	}
}

// recordPath returns an observer that appends a copy of each point to path.
func recordPath[T Float](path *[][]T) Option {
	return Observe(func(s *State[T]) { *path = append(*path, slices.Clone(s.X)) })
}

// regression is the mean of ½(row·x − y)², whole or in batches.
type regression[T Float] struct {
	rows  [][]float64
	y     []float64
	all   []int
	batch []int
}

// newRegression makes correlated rows, sorted by their target.
func newRegression[T Float](rows, cols int) *regression[T] {
	random := rand.New(rand.NewPCG(1, 2))
	r := &regression[T]{}
	for i := range rows {
		row, shared, y := make([]float64, cols+1), random.NormFloat64(), random.NormFloat64()
		for j := range cols {
			row[j] = random.NormFloat64() + shared/2
			y += row[j] * float64(j%3-1)
		}
		row[cols] = y
		r.rows, r.all = append(r.rows, row), append(r.all, i)
	}
	slices.SortFunc(r.rows, func(a, b []float64) int { return int(math.Copysign(1, a[cols]-b[cols])) })
	for i, row := range r.rows {
		r.rows[i], r.y = row[:cols], append(r.y, row[cols])
	}
	r.batch = r.all
	return r
}

func (r *regression[T]) Rows() int { return len(r.rows) }

func (r *regression[T]) SetBatch(rows []int) {
	r.batch = rows
	if rows == nil {
		r.batch = r.all
	}
}

func (r *regression[T]) Matrices() []Matrix { return []Matrix{{Offset: 1, Rows: 2, Cols: 2}} }

func (r *regression[T]) Evaluate(x, grad []T) (loss float64) {
	var sums [64]float64
	for _, i := range r.batch {
		residual := -r.y[i]
		for j, v := range r.rows[i] {
			residual += v * float64(x[j])
		}
		loss += residual * residual / 2
		for j, v := range r.rows[i] {
			sums[j] += residual * v
		}
	}
	for j := range grad {
		grad[j] = T(sums[j] / float64(len(r.batch)))
	}
	return loss / float64(len(r.batch))
}

// exact minimises the regression with a penalty and bounds, by coordinate descent.
func (r *regression[T]) exact(l1 []float64, lower, upper float64) []float64 {
	longObjective := &regression[float64]{rows: r.rows, y: r.y, batch: r.all}
	x, grad := make([]float64, len(r.rows[0])), make([]float64, len(r.rows[0]))
	for range 200 {
		for j := range x {
			var curvature, shrink float64
			for _, row := range r.rows {
				curvature += row[j] * row[j] / float64(len(r.rows))
			}
			if l1 != nil {
				shrink = l1[j] / curvature
			}
			longObjective.Evaluate(x, grad)
			v := x[j] - grad[j]/curvature
			x[j] = min(max(math.Copysign(max(math.Abs(v)-shrink, 0), v), lower), upper)
		}
	}
	return x
}

// negativeGradient is the simplest method that a user can write.
type negativeGradient[T Float] struct{}

func (negativeGradient[T]) Direction(dst []T, s *State[T]) {
	for i, g := range s.Grad {
		dst[i] = -g
	}
}

func allMethods[T Float]() map[string]Option {
	return map[string]Option{
		"default": nil, "gd": GD{}, "gd-rate": GD{Rate: 0.1}, "momentum": Momentum{}, "nesterov": Nesterov{},
		"adaptive-gd": AdaptiveGD{}, "lbfgs": LBFGS{Memory: 3}, "fista": FISTA{}, "fista-rate": FISTA{Rate: 0.1},
		"adagrad": AdaGrad{}, "rmsprop": RMSProp{}, "adam": Adam{}, "adamw": AdamW{}, "muon": Muon{}, "prodigy": Prodigy{},
		"custom-rate": Custom[T]{Method: negativeGradient[T]{}, Rate: 0.1}, "custom": Custom[T]{Method: negativeGradient[T]{}},
	}
}

func forEachMethod[T Float](t *testing.T, test func(t *testing.T, method Option), except ...string) {
	t.Helper()
	for name, method := range allMethods[T]() {
		if !slices.Contains(except, name) {
			t.Run(name, func(t *testing.T) { test(t, method) })
		}
	}
}
