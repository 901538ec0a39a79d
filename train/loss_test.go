package train_test

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/descent/descent"
	"github.com/descent/descent/dataset"
	"github.com/descent/descent/dynamics"
	"github.com/descent/descent/train"
)

func TestAFormulaOfTheInverseLinkGivesTheLinearModel(t *testing.T) {
	for loss, formula := range map[train.Loss]string{
		train.Gamma: "exp(a + b*x1)", train.Tweedie: "exp(a + b*x1)", train.NegativeBinomial: "exp(a + b*x1)", train.Binomial: "1/(1 + exp(-a - b*x1))",
	} {
		table := generate(3, 400, 1, loss, 1)
		table.weigh(1)
		expected := table.fit(t)
		fit, err := train.Formula(t.Context(), dataOf[float64](t, table), train.FormulaOptions{
			Formula: formula, Parameters: []train.Parameter{{Name: "a"}, {Name: "b"}}, Loss: loss,
		})
		if err != nil {
			t.Fatal(err)
		}
		slope, expectedSlope := fit.Model.Parameters()[1].Value, expected.Model.Parameters()[1].Value
		if math.Abs(fit.Loss/expected.Loss-1) > 1e-6 || math.Abs(slope/expectedSlope-1) > 1e-6 {
			t.Errorf("%s: loss %v and slope %v, expected %v and %v", loss, fit.Loss, slope, expected.Loss, expectedSlope)
		}
	}
}

func TestLogisticOfProportionsIsBinomial(t *testing.T) {
	table := generate(1, 50, 1, train.Binomial, 1)
	table.opts.Loss = train.Logistic
	if fit := table.fit(t); fit.LossName != train.Binomial {
		t.Errorf("the loss is %s", fit.LossName)
	}
}

func TestInvalidTweediePowersAreOptionErrors(t *testing.T) {
	data := dataOf[float64](t, generate(1, 50, 1, train.Tweedie, 1))
	for _, opts := range []train.LinearOptions[float64]{{TweediePower: 1}, {TweediePower: 2}, {TweediePower: math.NaN()}, {Loss: train.Poisson, TweediePower: 1.5}} {
		if _, err := train.Linear(t.Context(), data, opts); !errors.Is(err, descent.ErrOption) {
			t.Errorf("%s with the power %v: %v", opts.Loss, opts.TweediePower, err)
		}
	}
}

func TestAnOffsetOfRawExposuresGetsAFinding(t *testing.T) {
	for _, c := range []struct {
		lowest, highest float64
		isRaw           bool
	}{{0.01, 1, true}, {1, 10, true}, {3, 3000, true}, {0.01, 1, false}, {1, 10, false}, {3, 3000, false}} {
		random := rand.New(rand.NewPCG(1, 1))
		var x, y, offsets []float64
		for range 200 {
			exposure := c.lowest + (c.highest-c.lowest)*random.Float64()
			offset := math.Log(exposure)
			if c.isRaw {
				offset = exposure
			}
			x, y, offsets = append(x, random.NormFloat64()), append(y, math.Round(4*exposure*random.Float64())), append(offsets, offset)
		}
		data, err := dataset.Dense(x, 1, y, dataset.Offsets(offsets))
		if err != nil {
			t.Fatal(err)
		}
		fit, _ := train.Linear(t.Context(), data, train.LinearOptions[float64]{Loss: train.Poisson})
		findings, err := fit.Findings()
		if found := slices.ContainsFunc(findings, func(f dynamics.Finding) bool { return f.Cause == dynamics.RawExposure }); err != nil || found != c.isRaw {
			t.Errorf("%+v: findings %v, error %v", c, findings, err)
		}
	}
}
