package mlp

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/descent/descent/internal/fitted"
)

func newTestObjective(t *testing.T) (objective factoredObjective[float32], start []float32) {
	t.Helper()
	f := newTestRun(t, 200, 3, Config{Spec: fitted.NetworkSpec{Hidden: []int{4, 3}}}).fitter
	var err error
	if f.knots, err = chooseKnots(f.data, f.inputScaling, 5); err != nil {
		t.Fatal(err)
	}
	f.Spec.Splines = true
	r, err := f.newRun()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(r.close)
	layer := r.newFactoredLayer(r.initialParams(), 2)
	return factoredObjective[float32]{layer, stochasticObjective[float32]{r.training}}, layer.initialFactors(1, 3)
}

func TestTheFactoredGradientMatchesFiniteDifferences(t *testing.T) {
	objective, x := newTestObjective(t)
	random := rand.New(rand.NewPCG(1, 2))
	for i := range x {
		x[i] += float32(0.03 * random.NormFloat64())
	}
	grad, unused := make([]float32, len(x)), make([]float32, len(x))
	objective.Evaluate(x, grad)
	for i, original := range x {
		const h = 1.0 / 512
		x[i] = original + h
		above := objective.Evaluate(x, unused)
		x[i] = original - h
		expected := (above - objective.Evaluate(x, unused)) / (2 * h)
		x[i] = original
		if math.Abs(float64(grad[i])-expected) > 5e-5+1e-3*math.Abs(expected) {
			t.Errorf("derivative %d of %d is %v, expected %v", i, len(x), grad[i], expected)
		}
	}
	if allocations := testing.AllocsPerRun(3, func() { objective.Evaluate(x, grad) }); allocations > 0 {
		t.Errorf("an evaluation allocates %v times", allocations)
	}
}

func TestKnotsAscendAndSpanTheValues(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		values := rapid.SliceOfN(rapid.Map(rapid.IntRange(-50, 50), func(i int) float32 { return float32(max(i, 0)) }), 1, 200).Draw(t, "values")
		count := rapid.IntRange(minKnots, maxKnots).Draw(t, "count")
		knots := findDistinctQuantiles(values, count)
		ascending := slices.IsSorted(knots) && len(slices.Compact(slices.Clone(knots))) == len(knots)
		if len(knots) > count || !ascending || knots[0] != values[0] || knots[len(knots)-1] != values[len(values)-1] {
			t.Fatalf("got %v from %v", knots, values)
		}
	})
}
