package glm

import (
	"strconv"
	"strings"
	"testing"

	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/loss"
)

func testCollinearity[T kernel.Float](t *testing.T, levelCount int) {
	const parentCount = 5
	random := newRandom(1)
	var full, reduced testTable
	for i := range max(100, 3*levelCount) {
		a, b, level := float64(random.IntN(20)), float64(random.IntN(20)), i%levelCount
		y := a - b + float64(level%7) + random.NormFloat64()
		// x2 is a sum, x3 is constant within levels, g1 groups the levels of g0, and g2 repeats them.
		full.addRow(y, []float64{a, b, a + b, float64(level % 4)}, level, level%parentCount, level)
		reduced.addRow(y, []float64{a, b}, level)
	}
	fit, expected := fitToConvergence[T](t, &full, newConfig(loss.Squared)), fitToConvergence[T](t, &reduced, newConfig(loss.Squared))
	if fit.Rank != levelCount+2 || expected.Rank != fit.Rank || len(fit.Notes) != 1 || len(expected.Notes) != 0 {
		t.Fatalf("ranks %d and %d, with notes %q and %q", fit.Rank, expected.Rank, fit.Notes, expected.Notes)
	}
	checkClose(t, "the loss", fit.Loss, expected.Loss, 1e-6)
	checkClose(t, "x0", fit.parameters["x0"].Value, expected.parameters["x0"].Value, 1e-4)
	for name, p := range fit.parameters {
		dependent := name == "x2" || name == "g0="+strconv.Itoa(levelCount-1) || strings.HasPrefix(name, "g1") || strings.HasPrefix(name, "g2")
		if dependent != (p.Value == 0) {
			t.Errorf("%s is %v", name, p.Value)
		}
	}
}

func TestCollinearFeaturesArePinnedAtAnySize(t *testing.T) {
	for _, levelCount := range []int{20, wideLevelCount} {
		testCollinearity[float64](t, levelCount)
		testCollinearity[float32](t, levelCount)
	}
}

func TestNearlyCollinearFeaturesAreKeptWithoutAFullHessian(t *testing.T) {
	random := newRandom(2)
	var table testTable
	for i := range 3 * wideLevelCount {
		x := random.NormFloat64()
		table.addRow(random.NormFloat64(), []float64{x, x + 1e-4*random.NormFloat64()}, i%wideLevelCount)
	}
	if fit := fitToConvergence[float64](t, &table, newConfig(loss.Squared)); fit.Rank != wideLevelCount+2 {
		t.Errorf("rank %d, with notes %q", fit.Rank, fit.Notes)
	}
}

func TestTheOperatorMatchesTheFormedHessian(t *testing.T) {
	table, _ := newSeparatedTable(4, 3, false)
	for r := range table.y {
		table.weights = append(table.weights, float64(r%3)/2)
	}
	data, config := newTestData[float32](table), newConfig(loss.Softmax)
	summary, err := data.Reader(nil).Summary()
	if err != nil {
		t.Fatal(err)
	}
	p := newProblem(newCoordinates(nil, data, summary, &config, false), newWorkspace[float32](t.Context(), nil), data, config.Loss)
	theta, v := p.randomDirection(0.3), p.randomDirection(1)
	expectedGrad, grad, product := make([]float64, p.size()), make([]float64, p.size()), make([]float64, p.size())
	o := newDesignOperator(p)
	checkClose(t, "the loss", o.evaluate(theta, grad), p.Evaluate(theta, expectedGrad), 1e-6)
	o.multiplyHessian(product, v)
	matrix := hessianAt(p, theta, false).Values
	for i := range product {
		checkClose(t, "a gradient entry", grad[i], expectedGrad[i], 1e-6)
		checkClose(t, "a product entry", product[i], kernel.Dot(v, matrix[i*p.size():]), 1e-6)
	}
}
