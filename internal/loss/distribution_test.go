package loss

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func logLikelihood(f Function, z, y, weights []float64, dispersion float64) float64 {
	return f.SaturatedLogLikelihood(y, weights, dispersion) - f.Evaluate(make([]float64, len(z)), z, y, weights)/dispersion
}

func TestLogLikelihoodsMatchStatsmodels(t *testing.T) {
	z, weights := []float64{math.Log(1.5), math.Log(0.2), math.Log(40), math.Log(3)}, []float64{1, 2, 0.5, 3}
	counts := []float64{0, 1, 55, 3}
	for _, c := range []struct {
		function             Function
		y, weights           []float64
		dispersion, expected float64
	}{
		{Function{Kind: Poisson}, counts, weights, 1, -12.326181370619974},
		{Function{Kind: NegativeBinomial, Alpha: 0.6}, counts, weights, 1, -13.433159762447652},
		{Function{Kind: Gamma}, []float64{0.1, 1, 55, 3}, weights, 0.7, -14.839452481718157},
		{Function{Kind: Tweedie, Power: 1.3}, counts, weights, 0.7, -11.480794116888816},
		{Function{Kind: Tweedie, Power: 1.8}, counts, weights, 0.1, -96.26673736015438},
		{Function{Kind: Binomial}, []float64{0, 0.25, 1, 0.175}, []float64{5, 12, 10, 40}, 1, -37.47140174576029},
		{Function{Kind: Squared}, []float64{0.1, 1, 5, 3}, weights, 0.7, -20.568087814394644},
	} {
		assertNear(t, string(c.function.Kind), sample{}, logLikelihood(c.function, z, c.y, c.weights, c.dispersion), c.expected, 1e-11)
	}
}

func TestChunksMatchSingleRowsAndSkipZeroWeights(t *testing.T) {
	const rows = 2*chunkRows + 9
	forEachSample(t, 1, func(t *testing.T, f Function, _ sample) {
		if f.Kind.Classifies() || f.Family().Link == IdentityLink {
			return
		}
		random := rand.New(rand.NewPCG(2, 2))
		lowest, highest, _ := f.Family().TargetRange()
		if lowest > 0 {
			lowest = 0.1
		}
		z, y, weights, gradient, h := make([]float64, rows), make([]float64, rows), make([]float64, rows), make([]float64, rows), make([]float64, rows)
		for r := range z {
			z[r], y[r], weights[r] = random.NormFloat64(), min(max(random.NormFloat64(), lowest), highest), random.Float64()
		}
		z[7], weights[7] = 1e4, 0
		total := f.Evaluate(gradient, z, y, weights)
		f.Hessian(h, z, y)
		assertNear(t, "the gradient at weight 0", sample{}, gradient[7], 0, 0)
		for r := range z {
			if r == 7 {
				continue
			}
			s, single := sample{z[r : r+1], y[r]}, []float64{0}
			value, derivative := s.evaluate(f, 0)
			total -= weights[r] * value
			assertNear(t, "the gradient", s, gradient[r], weights[r]*derivative, 1e-12)
			f.Hessian(single, s.z, y[r:r+1])
			assertNear(t, "the Hessian", s, h[r], single[0], 1e-12)
		}
		assertNear(t, "the sum's error", sample{}, total, 0, 1e-10)
	})
}

func TestPearsonSumUsesTheVarianceFunction(t *testing.T) {
	forEachSample(t, 20, func(t *testing.T, f Function, s sample) {
		if family := f.Family(); family.Variance != nil {
			mean := family.Link.Mean(s.z[0])
			actual := f.PearsonSum(make([]float64, 2), s.z, []float64{s.y}, []float64{3})
			assertNear(t, "the Pearson term", s, actual, 3*(s.y-mean)*(s.y-mean)/family.Variance(f, mean), 1e-11)
		}
	})
}

// Near an exact fit the loss is ½·information·(Δz)², which a formula that cancels would lose.
func TestDeviancesKeepTheirDigitsNearAnExactFit(t *testing.T) {
	const shift = 1e-8
	forEachSample(t, 20, func(t *testing.T, f Function, s sample) {
		if family := f.Family(); family.Variance != nil && !f.Kind.Classifies() {
			s.y = family.Link.Mean(s.z[0])
			value, _ := s.evaluate(f, shift)
			information := []float64{0}
			f.Information(information, s.z, []float64{0.3})
			assertNear(t, "the loss over its quadratic model", s, value/(information[0]*shift*shift/2), 1, 1e-5)
		}
	})
}

func TestAlphaDerivativesMatchFiniteDifferences(t *testing.T) {
	const step = 1e-3
	z, y, weights := []float64{0.3, -2, 4, 1, 12}, []float64{0, 3, 70, 2.5, 1e5}, []float64{1, 2, 0.5, 1, 3}
	for _, alpha := range []float64{1e-3, 0.4, 30} {
		at := func(shift float64) float64 {
			return logLikelihood(Function{Kind: NegativeBinomial, Alpha: alpha * math.Exp(shift)}, z, y, weights, 1)
		}
		score, curvature := AlphaDerivatives(alpha, z, y, weights)
		assertNear(t, "the score", sample{y: alpha}, score*2*step/(at(step)-at(-step)), 1, 1e-5)
		assertNear(t, "the curvature", sample{y: alpha}, curvature*step*step/(at(step)-2*at(0)+at(-step)), 1, 1e-4)
	}
}

func TestPredictiveQuantilesMatchSciPy(t *testing.T) {
	for _, c := range []struct {
		function                       Function
		mean, dispersion, lower, upper float64
	}{
		{Function{Kind: Gamma}, 3, 0.7, 0.19449505, 9.53411271},
		{Function{Kind: NegativeBinomial, Alpha: 0.6}, 300, 1, 26, 898},
		{Function{Kind: Poisson}, 30, 1, 20, 41},
	} {
		assertNear(t, string(c.function.Kind), sample{}, c.function.PredictiveQuantile(0.025, math.Log(c.mean), 0, c.dispersion), c.lower, 1e-7)
		assertNear(t, string(c.function.Kind), sample{}, c.function.PredictiveQuantile(0.975, math.Log(c.mean), 0, c.dispersion), c.upper, 1e-7)
	}
}

// At the power 1.5 the amounts are exponential.
func TestTweedieQuantilesMatchSimulation(t *testing.T) {
	const draws, stdError = 4000, 0.2
	random, f := rand.New(rand.NewPCG(3, 3)), Function{Kind: Tweedie, Power: 1.5}
	for _, dispersion := range []float64{5, 0.3, 0.015} {
		targets := make([]float64, draws)
		for i := range targets {
			rate, _, scale := compoundPoisson(f.Power, math.Exp(1+stdError*random.NormFloat64()), dispersion)
			for elapsed := random.ExpFloat64(); elapsed < rate; elapsed += random.ExpFloat64() {
				targets[i] += scale * random.ExpFloat64()
			}
		}
		slices.Sort(targets)
		for _, p := range []float64{0.6, 0.975} {
			below, _ := slices.BinarySearch(targets, f.PredictiveQuantile(p, 1, stdError, dispersion))
			assertNear(t, "the coverage", sample{y: dispersion}, float64(below)/draws, p, 4*math.Sqrt(p*(1-p)/draws))
		}
	}
}
