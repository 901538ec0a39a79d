package glm

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"testing"

	"github.com/descent/descent"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/loss"
)

func TestOtherCoefficientsKeepTheirClosedFormsBesideASeparatingLevel(t *testing.T) {
	for zeroLevel := range 3 { // the first would be the reference
		var table testTable
		first, second := min(1, 1-min(zeroLevel, 1)), 2-zeroLevel/2
		for i := range 15 {
			table.addRow(float64(i%3), nil, first)
			table.addRow(float64(1+i%3), nil, second)
		}
		for range 1 + 200*zeroLevel {
			table.addRow(0, nil, zeroLevel)
		}
		fit := fitToConvergence[float64](t, &table, newConfig(loss.Poisson))
		separating := fit.parameters["g0="+strconv.Itoa(zeroLevel)]
		if !slices.Equal(fit.separatingNames(), []string{separating.Name}) || !math.IsNaN(separating.StdError) {
			t.Fatalf("level %d: marked %v, with standard error %v", zeroLevel, fit.separatingNames(), separating.StdError)
		}
		intercept, other := fit.parameters["intercept"], fit.parameters["g0="+strconv.Itoa(second)]
		checkClose(t, "the intercept", intercept.Value, 0, 1e-6)
		checkClose(t, "its standard error", intercept.StdError, math.Sqrt(1.0/15), 1e-6)
		checkClose(t, "the other level", other.Value, math.Ln2, 1e-6)
		checkClose(t, "its standard error", other.StdError, math.Sqrt(1.0/15+1.0/30), 1e-6)
		// Under l2 = 1/N, the level's expected count equals minus its coefficient.
		checkClose(t, "the separating level", float64(1+200*zeroLevel)*math.Exp(separating.Value), -separating.Value, 1e-4)
	}
}

// newSeparatedTable returns a table in which x0 − x1 separates every tenth row, and the table of the other rows.
func newSeparatedTable(levelCount, classCount int, separated bool) (all, rest *testTable) {
	random := newRandom(1)
	all, rest = &testTable{classCount: classCount}, &testTable{classCount: classCount}
	for i := range max(600, 4*classCount*levelCount) {
		shared, x, level := float64(random.IntN(5)), random.NormFloat64(), i/classCount%levelCount
		y := float64(i % classCount)
		if i >= 2*classCount*levelCount && drawBernoulli(random, x) == 1 {
			y = float64(classCount - 1)
		}
		all.addRow(y, []float64{shared, shared, x}, level)
		rest.addRow(y, []float64{shared, x}, level)
		if i%10 == 0 {
			all.addRow(float64(classCount-1), []float64{shared + 1, shared, x}, level)
		}
	}
	for class := 0; !separated && class < classCount; class++ {
		all.addRow(float64(class), []float64{1, 0, 0}, 0)
	}
	return all, rest
}

func testSeparationVerdict[T kernel.Float](t *testing.T, levelCount, classCount int) {
	config := newConfig(loss.Logistic)
	if classCount > 2 {
		config.Loss.Kind = loss.Softmax
	}
	all, rest := newSeparatedTable(levelCount, classCount, true)
	fit, limit := fitToConvergence[T](t, all, config), fitToConvergence[float64](t, rest, config)
	if names := fit.separatingNames(); !slices.Equal(names, []string{"x0", "x1"}) || limit.L2 != 0 {
		t.Fatalf("marked %v; the rows that are not separated got l2 = %v", names, limit.L2)
	}
	checkClose(t, "x2", fit.parameters["x2"].Value, limit.parameters["x1"].Value, 1e-4)
	checkClose(t, "the intercept", fit.parameters["intercept"].Value, limit.parameters["intercept"].Value, 1e-2)
	if limit.StdErrorType != "" {
		checkClose(t, "the standard error of x2", fit.parameters["x2"].StdError, limit.parameters["x1"].StdError, 1e-5)
	}
	config.L2.Given = true
	if fit := fitTable[T](t, all, config); fit.Status != descent.Unbounded || fit.Body != nil {
		t.Errorf("without a penalty: status %v", fit.Status)
	}
	overlapping, _ := newSeparatedTable(levelCount, classCount, false)
	fitToConvergence[T](t, overlapping, config)
}

func TestSeparationGetsTheSameVerdictAtAnySize(t *testing.T) {
	for _, size := range [][2]int{{3, 2}, {3, 3}, {3, maxFullOutputs + 4}, {wideLevelCount, 2}} {
		t.Run(fmt.Sprint(size), func(t *testing.T) {
			testSeparationVerdict[float64](t, size[0], size[1])
			testSeparationVerdict[float32](t, size[0], size[1])
		})
	}
}

func TestALevelThatSeparatesOnlyTheRemainingRowsIsMarked(t *testing.T) {
	table := testTable{classCount: 2}
	for i := range 40 {
		table.addRow(float64(i%2), nil, 0, 0)
	}
	for range 5 {
		table.addRow(0, nil, 1, 1)
		table.addRow(1, nil, 0, 1)
	}
	fit := fitToConvergence[float64](t, &table, newConfig(loss.Logistic))
	if names := fit.separatingNames(); !slices.Equal(names, []string{"g0=1", "g1=1"}) {
		t.Errorf("marked %v", names)
	}
	checkClose(t, "the intercept", fit.parameters["intercept"].Value, 0, 1e-6)
}

func TestSeparationByLevelsOutsideTheSampleIsFound(t *testing.T) {
	random := newRandom(2)
	table := testTable{classCount: 2}
	for range 200_000 {
		table.addRow(drawBernoulli(random, 0), nil, 0, 0)
	}
	// Each rare level has both classes, and g1=1 less g0=1 separates.
	table.addRow(0, nil, 1, 1)
	table.addRow(1, nil, 1, 1)
	table.addRow(1, nil, 0, 1)
	config := newConfig(loss.Logistic)
	config.L2.Given = true
	if fit := fitTable[float64](t, &table, config); fit.Status != descent.Unbounded {
		t.Errorf("status %v", fit.Status)
	}
}

func TestCompleteSeparationPenalisesEveryCoefficient(t *testing.T) {
	for _, levelCount := range []int{3, wideLevelCount} {
		random := newRandom(3)
		table := testTable{classCount: 2}
		for i := range max(200, 4*levelCount) {
			y, x := float64(i%2), random.NormFloat64()
			table.addRow(y, []float64{x, x + y - 0.5}, i/2%levelCount)
		}
		fit := fitToConvergence[float64](t, &table, newConfig(loss.Logistic))
		if fit.L2 != 1/float64(len(table.y)) || fit.separatingNames() != nil || fit.StdErrorType != "" {
			t.Errorf("%d levels: l2 = %v, marked %v", levelCount, fit.L2, fit.separatingNames())
		}
	}
}
