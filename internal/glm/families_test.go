package glm

import (
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/descent/descent"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/loss"
	"github.com/descent/descent/recipe"
)

// blockLevelCount is enough levels for a level block.
const blockLevelCount = 220

func TestEveryFamilyFitsTheMeanOfEachLevel(t *testing.T) {
	for _, function := range []loss.Function{{Kind: loss.Gamma}, {Kind: loss.Tweedie, Power: 1.8}, {Kind: loss.NegativeBinomial}, {Kind: loss.Binomial}} {
		for _, shape := range []struct{ levels, rows int }{{5, 1}, {5, 6}, {blockLevelCount, 4}} {
			random, link := newRandom(1), function.Family().Link
			var table testTable
			outputs := make([]float64, shape.levels)
			for level := range outputs {
				var sum, total float64
				for range shape.rows {
					y, weight := random.Float64(), 1+random.Float64()
					if link == loss.LogLink {
						y = math.Ceil(math.Exp(12 * y))
					}
					table.addRow(y, nil, level)
					table.weights, sum, total = append(table.weights, weight), sum+weight*y, total+weight
				}
				outputs[level] = link.Output(sum / total)
			}
			config := newConfig(function.Kind)
			config.Loss, config.L2.Given = function, true
			fit := fitToConvergence[float64](t, &table, config)
			for level := 1; level < shape.levels; level++ {
				checkClose(t, string(function.Kind), fit.parameters["g0="+strconv.Itoa(level)].Value, outputs[level]-outputs[0], 1e-6)
			}
		}
	}
}

// Far from its mean a level's loss is linear, and a Hessian that vanished there would hide its gradient.
func TestLevelsOfVeryDifferentSizesReachTheirMeans(t *testing.T) {
	for seed := range uint64(8) {
		kind, random := []loss.Kind{loss.Gamma, loss.NegativeBinomial}[seed%2], newRandom(seed)
		var table testTable
		sums := make([]float64, 60)
		for level := range sums {
			mean := math.Exp(20 * random.Float64() * float64(min(level, 1)))
			for range 3 {
				y := math.Ceil(mean * random.ExpFloat64())
				table.addRow(y, nil, level)
				sums[level] += y
			}
		}
		fit := fitToConvergence[float64](t, &table, newConfig(kind))
		for level := 1; level < len(sums); level++ {
			checkClose(t, string(kind), fit.parameters["g0="+strconv.Itoa(level)].Value, math.Log(sums[level]/sums[0]), 1e-6)
		}
	}
}

func newOverdispersedTable(random *rand.Rand) *testTable {
	var table testTable
	for i := range 300 {
		x := random.NormFloat64()
		table.addRow(drawPoisson(random, math.Exp(2.5+x)*random.ExpFloat64()), []float64{x}, i%3)
	}
	return &table
}

func TestTheDispersionMaximisesTheLikelihood(t *testing.T) {
	table := newOverdispersedTable(newRandom(2))
	for _, method := range []recipe.Method{recipe.Auto, recipe.LBFGS} {
		config := newConfig(loss.NegativeBinomial)
		config.Recipe.Method = method
		fit := fitToConvergence[float64](t, table, config)
		logLikelihood := func(theta float64) (sum float64) {
			for r, y := range table.y {
				m := fit.Body.Map
				mean := math.Exp(m.Bias[0] + m.Dense[0]*table.numbers[r][0] + m.Sparse[table.levels[r][0]])
				upper, _ := math.Lgamma(y + theta)
				lower, _ := math.Lgamma(theta)
				sum += upper - lower - theta*math.Log1p(mean/theta) - y*math.Log1p(theta/mean)
			}
			return sum
		}
		const step = 1e-4
		theta := 1 / fit.Function.Alpha
		checkClose(t, "theta", theta, 1, 0.3)
		checkClose(t, "the score", (logLikelihood(theta+step)-logLikelihood(theta-step))/(2*step), 0, 1e-4)
	}
}

func TestUnderdispersedCountsGiveThePoissonFit(t *testing.T) {
	var table testTable
	for i := range 50 {
		table.addRow(float64(5+i/10+i%2), []float64{float64(i)})
	}
	fit, expected := fitToConvergence[float64](t, &table, newConfig(loss.NegativeBinomial)), fitToConvergence[float64](t, &table, newConfig(loss.Poisson))
	checkClose(t, "alpha", fit.Function.Alpha, 0, 0)
	checkClose(t, "the slope", fit.parameters["x0"].Value, expected.parameters["x0"].Value, 1e-10)
}

func TestALevelOfZerosLeavesTheOtherEstimatesUnchanged(t *testing.T) {
	for _, function := range []loss.Function{{Kind: loss.NegativeBinomial}, {Kind: loss.Tweedie, Power: 1.5}} {
		random, config := newRandom(3), newConfig(function.Kind)
		table := newOverdispersedTable(random)
		config.Loss = function
		expected := fitToConvergence[float64](t, table, config)
		for range 10 {
			table.addRow(0, []float64{random.NormFloat64()}, 3)
		}
		fit := fitToConvergence[float64](t, table, config)
		if names := fit.separatingNames(); !slices.Equal(names, []string{"g0=3"}) {
			t.Errorf("%s: the separating coefficients are %v", function.Kind, names)
		}
		checkClose(t, "alpha", fit.Function.Alpha, expected.Function.Alpha, 1e-7)
		checkClose(t, "the slope", fit.parameters["x0"].Value, expected.parameters["x0"].Value, 1e-7)
	}
}

func TestProportionsFitAsTheirTrials(t *testing.T) {
	random := newRandom(4)
	proportions, trials := testTable{}, testTable{classCount: 2}
	for i := range 40 {
		x, level, count, successes := []float64{random.NormFloat64()}, i%4, 1+random.IntN(9), 0.0
		for range count {
			y := max(drawBernoulli(random, x[0]), float64(level/3)) // level 3 separates
			trials.addRow(y, x, level)
			successes += y
		}
		proportions.addRow(successes/float64(count), x, level)
		proportions.weights = append(proportions.weights, float64(count))
	}
	fit, expected := fitToConvergence[float64](t, &proportions, newConfig(loss.Binomial)), fitToConvergence[float64](t, &trials, newConfig(loss.Logistic))
	if names := fit.separatingNames(); !slices.Equal(names, []string{"g0=3"}) {
		t.Errorf("the separating coefficients are %v", names)
	}
	for name, p := range expected.parameters {
		checkClose(t, name, fit.parameters[name].Value, p.Value, 1e-6)
	}
	checkClose(t, "the standard error", fit.parameters["x0"].StdError, expected.parameters["x0"].StdError, 1e-6)
}

func TestAStartAtTheOptimumNeedsNoStep(t *testing.T) {
	table := newOverdispersedTable(newRandom(5))
	for r := range table.numbers {
		table.numbers[r][0] = 1000 + 30*table.numbers[r][0]
	}
	for _, method := range []recipe.Method{recipe.Auto, recipe.GD} {
		config := newConfig(loss.Poisson)
		start := fitToConvergence[float64](t, table, config).Body.Map
		kernel.Affine(start.Sparse, start.Sparse, 1, 2) // the same outputs without a reference level
		start.Bias[0] -= 2
		config.Start, config.Recipe.Method = &start, method
		if fit := fitToConvergence[float64](t, table, config); fit.Steps > 0 {
			t.Errorf("%s took %d steps", method, fit.Steps)
		}
		start.Dense[0] = 1e3 // its loss overflows
		fitToConvergence[float64](t, table, config)
	}
}

func TestAWideRunInBatchesFindsJointSeparation(t *testing.T) {
	random, table := newRandom(6), testTable{classCount: 2}
	for i := range 2 * wideLevelCount {
		y, common := float64(i%2), 3*random.NormFloat64()
		table.addRow(y, []float64{common + 2*y - 1, common}, i/2) // only the difference separates
	}
	config := newConfig(loss.Logistic)
	config.Recipe.Epochs, config.L2.Given = 1, true
	if fit := fitTable[float64](t, &table, config); fit.Status != descent.Unbounded {
		t.Errorf("status %v: %s", fit.Status, fit.Reason)
	}
}

func TestALevelBlockGivesTheDenseHessianAndOptimum(t *testing.T) {
	random := newRandom(7)
	var table testTable
	for i := range 6 * blockLevelCount {
		x := random.NormFloat64()
		table.addRow(math.Exp(x/2+float64(i%5)/4)*random.ExpFloat64(), []float64{x}, random.IntN(3), i%blockLevelCount, random.IntN(4))
		table.weights = append(table.weights, random.Float64())
	}
	data := newTestData[float64](&table)
	summary, err := data.Reader(nil).Summary()
	if err != nil {
		t.Fatal(err)
	}
	config := newConfig(loss.Gamma)
	config.L1.Strength = 1e-3
	fit := fitToConvergence[float64](t, &table, config)
	p := newProblem(newCoordinates(nil, data, summary, &config, false), newWorkspace[float64](t.Context(), nil), data, config.Loss)
	p.setPenalties(config.L1.Strength, 0)
	grad := make([]float64, p.width)
	p.Evaluate(fit.X, grad)
	minNormSubgradient(grad, fit.X, grad, p.l1Weights())
	checkClose(t, "the subgradient", kernel.MaxAbs(grad), 0, 1e-8)

	p.scale[2], p.scale[10] = 0, 0
	arrowhead, difference := p.gramMatrix(false, p.hessianWeights), p.gramMatrices(false, 1, p.hessianWeights)
	kernel.Sub(difference, difference, arrowhead.Dense())
	checkClose(t, "the size of the block", float64(arrowhead.End-arrowhead.First), blockLevelCount, 0)
	checkClose(t, "the Hessian's error", kernel.MaxAbs(difference), 0, 1e-13)
}
