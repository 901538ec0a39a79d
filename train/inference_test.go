package train_test

import (
	"bytes"
	"errors"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/descent/descent"
	"github.com/descent/descent/dataset"
	"github.com/descent/descent/internal/inference"
	"github.com/descent/descent/model"
	"github.com/descent/descent/recipe"
	"github.com/descent/descent/train"
)

// A simulation draws rows whose features all have the true coefficient simulatedSlope.
type simulation struct {
	loss                   train.Loss
	stdErrorType           train.StdErrorType
	rowCount, featureCount int
	clusterRows            int // 0 for independent rows
	drawTarget             func(random *rand.Rand, featureSum, clusterEffect float64) float64
}

const simulatedSlope = 0.5

func (s *simulation) drawRows(random *rand.Rand) (x, y []float64, clusters []int) {
	shared := make([]float64, 1+s.featureCount) // by a cluster: a part of each feature, and then an effect on the target
	for r := range s.rowCount {
		if s.clusterRows > 0 {
			for j := 0; r%s.clusterRows == 0 && j < len(shared); j++ {
				shared[j] = random.NormFloat64()
			}
			clusters = append(clusters, r/s.clusterRows)
		}
		var sum float64
		for _, part := range shared[:s.featureCount] {
			x = append(x, part+2*random.Float64()-1)
			sum += x[len(x)-1]
		}
		y = append(y, s.drawTarget(random, sum, shared[s.featureCount]))
	}
	return x, y, clusters
}

func (s *simulation) fit(t *testing.T, random *rand.Rand) *model.Model {
	t.Helper()
	x, y, clusters := s.drawRows(random)
	var opts []dataset.Option
	if clusters != nil {
		opts = append(opts, dataset.Clusters(clusters))
	}
	return fitWithStdErrors(t, newDenseData(t, x, s.featureCount, y, opts...), s.loss, s.stdErrorType)
}

func newDenseData(t *testing.T, x []float64, columns int, y []float64, opts ...dataset.Option) *dataset.Data[float64] {
	t.Helper()
	data, err := dataset.Dense(x, columns, y, opts...)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func fitWithStdErrors(t *testing.T, data *dataset.Data[float64], loss train.Loss, stdErrorType train.StdErrorType) *model.Model {
	t.Helper()
	fit, err := train.Linear(t.Context(), data, train.LinearOptions[float64]{Loss: loss, StdErrors: true, StdErrorType: stdErrorType, Recipe: recipe.Recipe{Threads: 1}})
	if err != nil {
		t.Fatal(err)
	}
	return fit.Model
}

func withInterval(t *testing.T, m *model.Model) *model.Model {
	t.Helper()
	bounded, err := m.WithInterval(0.95)
	if err != nil {
		t.Fatal(err)
	}
	return bounded
}

func drawNormalTarget(random *rand.Rand, x, effect float64) float64 {
	return simulatedSlope*x + effect + random.NormFloat64()
}

func drawBinaryTarget(random *rand.Rand, x, _ float64) float64 {
	return math.Floor(random.Float64() + 1/(1+math.Exp(-simulatedSlope*x)))
}

// drawGammaTarget has the shape 2.
func drawGammaTarget(random *rand.Rand, x, _ float64) float64 {
	return math.Exp(simulatedSlope*x) * (random.ExpFloat64() + random.ExpFloat64())
}

func drawCount(random *rand.Rand, mean float64) (count float64) {
	for elapsed := random.ExpFloat64(); elapsed < mean; elapsed += random.ExpFloat64() {
		count++
	}
	return count
}

func drawOverdispersedCount(random *rand.Rand, x, _ float64) float64 {
	return drawCount(random, 10*drawGammaTarget(random, x, 0))
}

func checkCoverage(t *testing.T, covered, total int) {
	t.Helper()
	coverage := float64(covered) / float64(total)
	t.Logf("coverage %.4f of %d", coverage, total)
	if coverage < 0.93 || coverage > 0.97 {
		t.Errorf("%d of %d intervals cover", covered, total)
	}
}

func TestConfidenceIntervalsCoverTheTrueSlopes(t *testing.T) {
	const draws, featureCount = 150, 8
	for name, s := range map[string]simulation{
		"classical, few rows": {train.Squared, "", 16, featureCount, 0, drawNormalTarget},
		"classical logistic":  {train.Logistic, "", 400, featureCount, 0, drawBinaryTarget},
		"classical gamma":     {train.Gamma, "", 400, featureCount, 0, drawGammaTarget},
		"robust": {train.Squared, train.Robust, 400, featureCount, 0, func(random *rand.Rand, x, _ float64) float64 {
			return simulatedSlope*x + x*x*random.NormFloat64()
		}},
		"robust poisson": {train.Poisson, train.Robust, 1000, featureCount, 0, func(random *rand.Rand, x, _ float64) float64 {
			return drawCount(random, drawGammaTarget(random, x, 0))
		}},
		"clustered": {train.Squared, "", 900, featureCount, 3, drawNormalTarget},
	} {
		t.Run(name, func(t *testing.T) {
			random, covered := rand.New(rand.NewPCG(1, 1)), 0
			for range draws {
				for _, slope := range s.fit(t, random).Parameters()[1:] {
					if slope.Lower <= simulatedSlope && simulatedSlope <= slope.Upper {
						covered++
					}
				}
			}
			checkCoverage(t, covered, draws*featureCount)
		})
	}
}

func TestPredictionIntervalsCoverNewTargets(t *testing.T) {
	const newRows = 2400
	for name, s := range map[string]simulation{
		"squared, few rows": {train.Squared, "", 12, 4, 0, drawNormalTarget},
		"gamma":             {train.Gamma, "", 200, 1, 0, drawGammaTarget},
		"negative binomial": {train.NegativeBinomial, "", 200, 1, 0, drawOverdispersedCount},
		"poisson": {train.Poisson, "", 40, 2, 0, func(random *rand.Rand, x, _ float64) float64 {
			return drawCount(random, 200*math.Exp(simulatedSlope*x))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			random, covered := rand.New(rand.NewPCG(2, 1)), 0
			for range newRows / s.rowCount {
				m := withInterval(t, s.fit(t, random))
				x, y, _ := s.drawRows(random)
				predictions, err := m.PredictRows(x)
				if err != nil {
					t.Fatal(err)
				}
				for r, target := range y {
					if predictions.Lower[r] <= target && target <= predictions.Upper[r] {
						covered++
					}
				}
			}
			checkCoverage(t, covered, newRows)
		})
	}
}

func checkRelative(t *testing.T, name string, actual, expected float64) {
	t.Helper()
	if !(math.Abs(actual/expected-1) < 1e-7) {
		t.Errorf("%s is %.10g, expected %.10g", name, actual, expected)
	}
}

func TestAStoredPredictionIntervalMatchesItsClosedForm(t *testing.T) {
	const offset, critical = 1e6, 3.182446305284263 // of Student's t with 3 degrees of freedom
	x, y := []float64{offset - 2, offset - 1, offset, offset + 1, offset + 2}, []float64{1, 3, 2, 5, 4}
	var file bytes.Buffer
	if err := fitWithStdErrors(t, newDenseData(t, x, 1, y), train.Squared, "").Encode(&file); err != nil {
		t.Fatal(err)
	}
	m, err := model.Decode(file.Bytes())
	if err != nil {
		t.Fatal(err)
	}
	prediction, err := withInterval(t, m).Predict([]float64{offset + 5})
	if err != nil {
		t.Fatal(err)
	}
	halfWidth := critical * math.Sqrt(3.6/3*(1+1.0/5+25.0/10))
	checkRelative(t, "the lower bound", prediction.Lower, 7-halfWidth)
	checkRelative(t, "the upper bound", prediction.Upper, 7+halfWidth)
	checkRelative(t, "the deviance", m.Statistics().Deviance, 3.6)
	checkRelative(t, "the null deviance", m.Statistics().NullDeviance, 10)
}

func TestSparseDataAndFormulasHaveTheInferenceOfDenseData(t *testing.T) {
	s := simulation{rowCount: 120, featureCount: 1, clusterRows: 3, drawTarget: drawGammaTarget}
	x, y, clusters := s.drawRows(rand.New(rand.NewPCG(3, 1)))
	rowStarts, indices, values := []int32{0}, []int32{}, []float64{}
	for r := range x {
		x[r] = max(x[r], 0)
		if x[r] > 0 {
			indices, values = append(indices, 0), append(values, x[r])
		}
		rowStarts = append(rowStarts, int32(len(values)))
	}
	dense := newDenseData(t, x, 1, y, dataset.Clusters(clusters), dataset.Names("x"))
	sparse, err := dataset.Sparse(dataset.CSR[float64]{Columns: 1, RowStart: rowStarts, Indices: indices, Values: values}, y, dataset.Clusters(clusters))
	if err != nil {
		t.Fatal(err)
	}
	formula, err := train.Formula(t.Context(), dense, train.FormulaOptions{
		Formula: "exp(a + b*x)", Parameters: []train.Parameter{{Name: "a", Start: 1}, {Name: "b", Start: 1}}, Loss: train.Gamma,
	})
	if err != nil {
		t.Fatal(err)
	}
	expected := withInterval(t, fitWithStdErrors(t, dense, train.Gamma, ""))
	expectedPrediction, _ := expected.Predict([]float64{3})
	sparseModel := fitWithStdErrors(t, sparse, train.Gamma, "")
	sparsePrediction, _ := withInterval(t, sparseModel).PredictSparse([]int32{0}, []float64{3})
	formulaPrediction, _ := withInterval(t, formula.Model).Predict([]float64{3})
	for m, prediction := range map[*model.Model]model.Prediction{sparseModel: sparsePrediction, formula.Model: formulaPrediction} {
		checkRelative(t, "the standard error", m.Parameters()[1].StdError, expected.Parameters()[1].StdError)
		checkRelative(t, "the null deviance", m.Statistics().NullDeviance, expected.Statistics().NullDeviance)
		checkRelative(t, "the AIC", m.Statistics().AIC, expected.Statistics().AIC)
		checkRelative(t, "the upper bound", prediction.Upper, expectedPrediction.Upper)
	}
}

func TestRobustErrorsOfFrequencyWeightsAreThoseOfCopies(t *testing.T) {
	s := simulation{rowCount: 90, featureCount: 1, clusterRows: 3, drawTarget: drawBinaryTarget}
	x, y, clusters := s.drawRows(rand.New(rand.NewPCG(4, 1)))
	var weights, copiedX, copiedY []float64
	var copiedClusters []int
	for r := range x {
		weights = append(weights, float64(r%4))
		for range r % 4 {
			copiedX, copiedY, copiedClusters = append(copiedX, x[r]), append(copiedY, y[r]), append(copiedClusters, clusters[r])
		}
	}
	for name, pair := range map[string][2]*dataset.Data[float64]{
		"robust":    {newDenseData(t, x, 1, y, dataset.Weights(weights)), newDenseData(t, copiedX, 1, copiedY)},
		"clustered": {newDenseData(t, x, 1, y, dataset.Weights(weights), dataset.Clusters(clusters)), newDenseData(t, copiedX, 1, copiedY, dataset.Clusters(copiedClusters))},
	} {
		weighted, copied := fitWithStdErrors(t, pair[0], train.Logistic, train.Robust), fitWithStdErrors(t, pair[1], train.Logistic, train.Robust)
		checkRelative(t, name, weighted.Parameters()[1].StdError, copied.Parameters()[1].StdError)
		checkRelative(t, name+" AIC", weighted.Statistics().AIC, copied.Statistics().AIC)
	}
}

func TestRequestsThatCannotBeMetAreRefused(t *testing.T) {
	x, y := []float64{1, 2, 3, 4}, []float64{2, 1, 4, 3}
	plain, clustered := newDenseData(t, x, 1, y), newDenseData(t, x, 1, y, dataset.Clusters([]int{1, 1, 2, 2}))
	type options = train.LinearOptions[float64]
	for name, c := range map[string]struct {
		data     *dataset.Data[float64]
		opts     options
		expected error
	}{
		"one cluster":            {newDenseData(t, x, 1, y, dataset.Clusters([]int{7, 7, 7, 7})), options{StdErrors: true}, inference.ErrOneCluster},
		"an unknown type":        {plain, options{StdErrorType: "HC3"}, descent.ErrOption},
		"classical Huber":        {plain, options{StdErrorType: train.Classical, Loss: train.Huber}, descent.ErrOption},
		"classical clusters":     {clustered, options{StdErrorType: train.Classical}, descent.ErrOption},
		"robust with a penalty":  {plain, options{StdErrorType: train.Robust, L2: train.Strength(1)}, descent.ErrOption},
		"clusters and a penalty": {clustered, options{StdErrors: true, L1: train.Strength(1)}, descent.ErrOption},
	} {
		if _, err := train.Linear(t.Context(), c.data, c.opts); !errors.Is(err, c.expected) {
			t.Errorf("%s: got %v", name, err)
		}
	}
	for _, opts := range []options{{StdErrors: true, L2: train.Strength(1)}, {StdErrors: true, Loss: train.Quantile}, {}} {
		fit, err := train.Linear(t.Context(), plain, opts)
		if err != nil {
			t.Fatal(err)
		}
		if _, err := fit.Model.WithInterval(0.95); !errors.Is(err, model.ErrNoIntervals) {
			t.Errorf("%+v: got %v", opts, err)
		}
	}
}
