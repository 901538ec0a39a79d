package loss

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/descent/descent/autodiff"
)

// A sample is one row's outputs and target.
type sample struct {
	z []float64
	y float64
}

// forEachSample runs a check on random rows of every registered family, so a new family is tested without a change here.
func forEachSample(t *testing.T, count int, check func(*testing.T, Function, sample)) {
	for _, family := range families {
		t.Run(string(family.Kind), func(t *testing.T) {
			f := Function{Kind: family.Kind}
			if family.Thresholded {
				f.Delta = 0.7
			}
			if family.Nonsmooth {
				f.Quantile = 0.2
			}
			if family.Powered {
				f.Power = 1.3
			}
			if family.Overdispersed {
				f.Alpha = 0.6
			}
			random := rand.New(rand.NewPCG(1, 1))
			for trial := range count {
				classes := 2
				if family.Domain == Classes {
					classes += 2 * (trial % 2)
				}
				s := sample{make([]float64, f.Kind.Outputs(classes)), float64(random.IntN(classes))}
				if family.Domain == PositiveReals {
					s.y++
				}
				if family.Domain == Proportions && trial%4 < 2 {
					s.y = random.Float64()
				}
				for i := range s.z {
					s.z[i] = random.NormFloat64() * math.Pow(0.01, float64(trial%3/2))
				}
				check(t, f, s)
			}
		})
	}
}

func (s sample) evaluate(f Function, shift float64) (value, derivative float64) {
	const weight = 3
	z, gradient := slices.Clone(s.z), make([]float64, len(s.z))
	z[0] += shift
	value = f.Evaluate(gradient, z, []float64{s.y}, []float64{weight})
	return value / weight, gradient[0] / weight
}

func assertNear(t *testing.T, quantity string, s sample, actual, expected, tolerance float64) {
	t.Helper()
	if !(math.Abs(actual-expected) <= tolerance) {
		t.Fatalf("%s at %v is %v, expected %v", quantity, s, actual, expected)
	}
}

func TestDerivativesMatchFiniteDifferences(t *testing.T) {
	const step = 1e-6
	forEachSample(t, 200, func(t *testing.T, f Function, s sample) {
		f.Smoothing = 0.3
		_, derivative := s.evaluate(f, 0)
		above, derivativeAbove := s.evaluate(f, step)
		below, derivativeBelow := s.evaluate(f, -step)
		assertNear(t, "the gradient", s, derivative, (above-below)/(2*step), 1e-7)
		result := make([]float64, len(s.z))
		f.Family().RowGradient(f, result, s.z, []float64{s.y})
		assertNear(t, "the row gradient", s, result[0], derivative, 1e-13)
		f.Hessian(result, s.z, []float64{s.y})
		if f.Family().Coupled {
			result[0] *= 1 - result[0]
		}
		assertNear(t, "the Hessian", s, result[0], (derivativeAbove-derivativeBelow)/(2*step), 1e-5)
	})
}

func TestScaledGraphMatchesEvaluate(t *testing.T) {
	forEachSample(t, 20, func(t *testing.T, f Function, s sample) {
		family, scale, z := f.Family(), 1.0, slices.Clone(s.z)
		if !f.Kind.Classifies() && family.Domain != Proportions {
			scale = 4
			z[0] = family.Link.Output(family.Link.Mean(z[0]) / scale)
		}
		g := autodiff.New()
		outputs, target := g.Input("z", autodiff.Batch, len(z)), g.Input("y", autodiff.Batch, len(z))
		if family.Coupled {
			target = g.Indices("class", len(z))
		}
		program, err := autodiff.NewProgram[float64](1, family.Graph(f, outputs, target, scale))
		if err != nil {
			t.Fatal(err)
		}
		defer program.Close()
		program.Bind(outputs, z)
		switch {
		case family.Coupled:
			program.BindIndices(target, []int32{int32(s.y)})
		case len(z) == 1:
			program.Bind(target, []float64{s.y / scale})
		default:
			oneHot := make([]float64, len(z))
			oneHot[int(s.y)] = 1
			program.Bind(target, oneHot)
		}
		if err := program.Run(nil); err != nil {
			t.Fatal(err)
		}
		expected, _ := s.evaluate(f, 0)
		assertNear(t, "the graph's loss", s, family.Unit(f, scale)*program.Output(0)[0], expected, 1e-12)
	})
}

// In an exponential family the gradient is (μ − y)/V(μ) · dμ/dz.
func TestVarianceAndLinkGiveTheGradient(t *testing.T) {
	const step = 1e-6
	forEachSample(t, 20, func(t *testing.T, f Function, s sample) {
		family := f.Family()
		if (family.Variance == nil) != (family.Dispersion == NoLikelihood || family.Coupled) {
			t.Fatal("exactly the likelihoods of a scalar mean have a variance function")
		}
		if family.Variance == nil {
			return
		}
		mean := family.Link.Mean(s.z[0])
		meanDerivative := (family.Link.Mean(s.z[0]+step) - family.Link.Mean(s.z[0]-step)) / (2 * step)
		_, derivative := s.evaluate(f, 0)
		assertNear(t, "the gradient", s, derivative, (mean-s.y)/family.Variance(f, mean)*meanDerivative, 1e-7)
	})
}

func TestPriorOutputsPredictTheFrequencies(t *testing.T) {
	for _, family := range families {
		if !family.Kind.Classifies() {
			continue
		}
		frequencies := []float64{0.2, 0.8}
		if family.Domain == Classes {
			frequencies = []float64{0.2, 0.3, 0.5}
		}
		z, p := make([]float64, family.Kind.Outputs(len(frequencies))), make([]float64, len(frequencies))
		for i := range z {
			z[i] = family.PriorOutput(frequencies, len(frequencies)-len(z)+i)
		}
		family.Kind.Probabilities(p, z, 1)
		for class := range p {
			assertNear(t, string(family.Kind), sample{z: z}, p[class], frequencies[class], 1e-12)
		}
	}
}

func TestCheckTargetEnforcesTheDomain(t *testing.T) {
	for _, c := range []struct {
		domain          Domain
		lowest, highest float64
		valid           bool
	}{
		{Reals, -1, 0, true}, {Reals, 0, 1e101, false}, {Reals, 0, 1e-101, false},
		{NonNegativeReals, 0, 1, true}, {NonNegativeReals, -1, 1, false}, {NonNegativeReals, 0, 0, false},
		{PositiveReals, 1, 2, true}, {PositiveReals, 0, 2, false},
		{Proportions, 0, 1, true}, {Proportions, 0, 1.5, false}, {Proportions, 1, 1, false},
	} {
		family := Family{Domain: c.domain, Separable: c.domain != Reals}
		if err := family.CheckTarget("y", c.lowest, c.highest); (err == nil) != c.valid {
			t.Errorf("%+v: %v", c, err)
		}
	}
}

func TestExtremeLogits(t *testing.T) {
	f, gradient, z := Function{Kind: Softmax}, make([]float64, 3), []float64{-431, 279, 427}
	value := f.Evaluate(gradient, z, []float64{0}, nil)
	if value != 858 || gradient[0] != -1 || gradient[1] > 1e-60 || gradient[2] != 1 {
		t.Errorf("loss %v, gradient %v", value, gradient)
	}
	probabilities := make([]float64, 3)
	Softmax.Probabilities(probabilities, []float64{-431, 279, 4270}, 1)
	if !slices.Equal(probabilities, []float64{0, 0, 1}) {
		t.Errorf("probabilities %v", probabilities)
	}
}
