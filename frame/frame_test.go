package frame_test

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/descent/descent"
	"github.com/descent/descent/frame"
	"github.com/descent/descent/internal/syntax"
	"github.com/descent/descent/internal/table"
	"github.com/descent/descent/model"
	"github.com/descent/descent/train"
)

const rowCount = 120

// A sample is the data that R was given for the reference values.
type sample struct {
	x, z, k, y []float64
	g, h       []string
}

func generateSample() *sample {
	s := &sample{}
	for i := range rowCount {
		x := float64(i*37%101)/10 + 0.5
		s.x, s.z, s.k = append(s.x, x), append(s.z, float64(max(0, i*53%17-8))), append(s.k, []float64{2, 10, 30}[i%3])
		s.g, s.h = append(s.g, []string{"a", "b", "c"}[(i*i+i/7)%3]), append(s.h, []string{"u", "v"}[i/2%2])
		s.y = append(s.y, float64(1+i*29%23)+x)
	}
	return s
}

func (s *sample) columns() []frame.Column {
	return []frame.Column{frame.Numbers("x", s.x), frame.Numbers("z", s.z), frame.Strings("g", s.g), frame.Strings("h", s.h), frame.Numbers("k", s.k), frame.Numbers("y", s.y)}
}

func newRecord(x, z float64, g, h string, k float64) model.Record {
	return model.Record{"x": model.Number(x), "z": model.Number(z), "g": model.Text(g), "h": model.Text(h), "k": model.Number(k)}
}

// reloadModel returns the model as a server would have it, from its file.
func reloadModel(t *testing.T, result *train.Result, err error) *model.Model {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
	var file bytes.Buffer
	if err := result.Model.Encode(&file); err != nil {
		t.Fatal(err)
	}
	m, err := model.Decode(file.Bytes())
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func fitLinear(t *testing.T, columns []frame.Column, opts frame.Options, linear train.LinearOptions[float64]) *model.Model {
	t.Helper()
	data, _, err := frame.Read[float64](t.Context(), columns, opts)
	if err != nil {
		t.Fatal(err)
	}
	result, err := train.Linear(t.Context(), data, linear)
	return reloadModel(t, result, err)
}

func fitFormula(t *testing.T, columns []frame.Column, formula string) *model.Model {
	t.Helper()
	return fitLinear(t, columns, frame.Options{Formula: formula}, train.LinearOptions[float64]{})
}

func predictValue(t *testing.T, m *model.Model, record model.Record) float64 {
	t.Helper()
	p, err := m.PredictRecord(record)
	if err != nil {
		t.Fatal(err)
	}
	return p.Value
}

func expectClose(t *testing.T, name string, actual, expected, tolerance float64) {
	t.Helper()
	if !(math.Abs(actual-expected) <= tolerance*math.Abs(expected)) {
		t.Errorf("%s is %.9g, expected %.9g", name, actual, expected)
	}
}

// The references are from R's lm and predict. The first and the last record lie outside the boundary knots.
func TestTermsMatchR(t *testing.T) {
	records := []model.Record{newRecord(-1, 1, "a", "v", 10), newRecord(3.3, 9, "b", "v", 2), newRecord(13, 2.5, "c", "u", 30)}
	for _, c := range []struct {
		formula      string
		coefficients map[string]float64
		predictions  []float64 // NaN where there is none
	}{
		{"log(y) ~ g*h + x:g + x", map[string]float64{
			"intercept": 2.08549858, "g=b": 0.235737265, "g=c": 0.0640115591, "h=v": 0.179129732, "x": 0.0968657558,
			"g=b:h=v": -0.091733162, "g=c:h=v": -0.00726231113, "g=b:x": -0.0289306285, "g=c:x": -0.00293867804,
		}, []float64{2.16776255, 2.63281833, 3.37056215}},
		{"y ~ 0 + x + g + h:z", map[string]float64{
			"x": 1.30782429, "g=a": 9.97808556, "g=b": 9.83979171, "g=c": 10.2015726, "h=u:z": -0.141800771, "h=v:z": 0.329460604,
		}, []float64{8.99972188, 17.1207573, 26.8487864}},
		{"y ~ bs(x, df=5) + ns(z, 4)", map[string]float64{
			"intercept": 12.2193963, "bs(x, df=5)1": -2.34258067, "bs(x, df=5)2": 6.48988684, "bs(x, df=5)3": 5.0744257, "bs(x, df=5)4": 7.42131436,
			"bs(x, df=5)5": 16.8786439, "ns(z, 4)1": 2.91844221, "ns(z, 4)2": 0.0461059967, "ns(z, 4)3": -5.66827717, "ns(z, 4)4": 4.84245909,
		}, []float64{18.2347703, 17.1494604, 67.6829916}},
		{"y ~ poly(x, 3)*h", map[string]float64{
			"intercept": 16.3505439, "poly(x, 3)1": 43.690785, "poly(x, 3)2": 3.93541694, "poly(x, 3)3": 12.137512, "h=v": 1.92410837,
			"poly(x, 3)1:h=v": -9.08627757, "poly(x, 3)2:h=v": 1.71615768, "poly(x, 3)3:h=v": -6.7807505,
		}, []float64{9.2893175, 16.2721108, 46.9125012}},
		{"y/x ~ g/h + bs(z,knots=c(2,5),degree=2)", map[string]float64{
			"intercept": 4.71382813, "g=b": -0.601666443, "g=c": -1.19752995, "g=a:h=v": -0.281468683, "g=b:h=v": -0.189032494, "g=c:h=v": 2.37548005,
			"bs(z,knots=c(2,5),degree=2)1": 0.132604905, "bs(z,knots=c(2,5),degree=2)2": -0.440184594,
			"bs(z,knots=c(2,5),degree=2)3": 1.05374395, "bs(z,knots=c(2,5),degree=2)4": 1.23031257,
		}, []float64{4.47453418, 5.20777689, 3.33552489}},
		{"y ~ C(g, Treatment('b'))*x + factor(k) + h:k + offset(2*z)", map[string]float64{
			"intercept": 5.4420616, "g=a": -0.24225497, "g=c": 4.60456309, "x": 1.51479812, "k=10": -0.711445708, "k=30": -0.354568392,
			"g=a:x": -0.00615525057, "g=c:x": -0.81807129, "h=u:k": -0.0321170685, "h=v:k": 0,
		}, []float64{4.97971805, 28.4408954, 22.785993}},
		{"y ~ ns(x, df=2, Boundary.knots=c(2, 9)) + ns(log(x), 1) + poly(z, 2, raw=TRUE) + I(z > 3)", map[string]float64{
			"intercept": 11.086291, "ns(x, df=2, Boundary.knots=c(2, 9))1": 5.46318896, "ns(x, df=2, Boundary.knots=c(2, 9))2": 5.44727206,
			"ns(log(x), 1)1": 6.10660011, "poly(z, 2, raw=TRUE)1": 0.0536808652, "poly(z, 2, raw=TRUE)2": 0.0350627447, "I(z > 3)": -1.51460289,
		}, []float64{math.NaN(), 16.4770356, 28.1045931}},
	} {
		t.Run(c.formula, func(t *testing.T) {
			m := fitFormula(t, generateSample().columns(), c.formula)
			if len(m.Parameters()) != len(c.coefficients) {
				t.Errorf("got the parameters %v", m.Parameters())
			}
			for _, p := range m.Parameters() {
				expectClose(t, p.Name, p.Value, c.coefficients[p.Name], 1e-7)
			}
			for i, expected := range c.predictions {
				if !math.IsNaN(expected) {
					expectClose(t, "the prediction", predictValue(t, m, records[i]), expected, 1e-7)
				} else if _, err := m.PredictRecord(records[i]); !errors.Is(err, model.ErrInput) {
					t.Errorf("record %d gave the error %v", i, err)
				}
			}
		})
	}
}

func TestUnseenLevelGetsTheMeanPrediction(t *testing.T) {
	s := generateSample()
	for _, formula := range []string{"y ~ g*x", "y ~ C(g, ref=c)*bs(x, df=4)", "y ~ 0 + g:x"} {
		m, mean := fitFormula(t, s.columns(), formula), 0.0
		for _, level := range s.g {
			mean += predictValue(t, m, newRecord(7, 0, level, "u", 2)) / rowCount
		}
		expectClose(t, formula, predictValue(t, m, newRecord(7, 0, "new", "u", 2)), mean, 1e-9)
	}
}

func TestUnobservedCombinationHasNoInteraction(t *testing.T) {
	s := generateSample()
	for i := range s.g {
		if s.g[i] == "c" {
			s.h[i] = "u"
		}
	}
	m := fitFormula(t, s.columns(), "y ~ g*h")
	predictCell := func(g, h string) float64 { return predictValue(t, m, newRecord(0, 0, g, h, 0)) }
	expectClose(t, "the prediction", predictCell("c", "v"), predictCell("c", "u")+predictCell("a", "v")-predictCell("a", "u"), 1e-9)
}

func TestLaterTermIsAliased(t *testing.T) {
	for formula, expected := range map[string]string{"y ~ factor(k) + log(k) + x": "log(k)", "y ~ log(k) + factor(k) + x": "k=30"} {
		for _, p := range fitFormula(t, generateSample().columns(), formula).Parameters() {
			if (p.Value == 0) != (p.Name == expected) {
				t.Errorf("in %s, %s is %v, expected only %s to be 0", formula, p.Name, p.Value, expected)
			}
		}
	}
}

func TestPenalisedTermsDoNotDependOnUnits(t *testing.T) {
	const factor = 1000
	s, scaled := generateSample(), generateSample()
	for i := range scaled.x {
		scaled.x[i] *= factor
	}
	penalised := train.LinearOptions[float64]{L2: train.Strength(0.3)}
	predict := func(s *sample, opts frame.Options, x float64) float64 {
		return predictValue(t, fitLinear(t, s.columns(), opts, penalised), newRecord(x, 1, "b", "u", 2))
	}
	opts := frame.Options{Formula: "y ~ g*x"}
	expectClose(t, "the prediction", predict(scaled, opts, 3*factor), predict(s, opts, 3), 1e-6)
	expectClose(t, "the prediction of the dot", predict(s, frame.Options{Formula: "y ~ ."}, 3), predict(s, frame.Options{Target: "y"}, 3), 1e-9)
}

func TestNetworkUsesProductsOfLevelsAndNumbers(t *testing.T) {
	s, slopes := generateSample(), map[string]float64{"a": 1, "b": -1, "c": 2}
	for i := range s.x {
		s.y[i], s.x[i] = slopes[s.g[i]]*s.x[i], 1e5*s.x[i]
	}
	data, _, err := frame.Read[float32](t.Context(), s.columns(), frame.Options{Formula: "y ~ g + g:x"})
	if err != nil {
		t.Fatal(err)
	}
	result, err := train.Network(t.Context(), data, train.NetworkOptions[float32]{Hidden: []int{16}})
	m := reloadModel(t, result, err)
	for level, slope := range slopes {
		expectClose(t, level, predictValue(t, m, newRecord(8e5, 0, level, "u", 0)), 8*slope, 0.1)
	}
}

func TestHeldOutRowsUseTheTrainingKnots(t *testing.T) {
	s, heldOut := generateSample(), generateSample()
	for i := range heldOut.x {
		heldOut.x[i] = 2 + heldOut.x[i]/3
	}
	data, _, err := frame.Read[float64](t.Context(), s.columns(), frame.Options{Formula: "log(y) ~ g*bs(x, df=4)"})
	if err != nil {
		t.Fatal(err)
	}
	validation, _, err := frame.ReadHeldOut(t.Context(), heldOut.columns(), data)
	if err != nil {
		t.Fatal(err)
	}
	result, err := train.Linear(t.Context(), data, train.LinearOptions[float64]{Validation: train.Validation[float64]{Data: validation}})
	m, expected := reloadModel(t, result, err), 0.0
	for i, y := range heldOut.y {
		expected += math.Pow(math.Log(y)-predictValue(t, m, newRecord(heldOut.x[i], 0, heldOut.g[i], "u", 0)), 2) / 2 / rowCount
	}
	expectClose(t, "the validation loss", result.ValidationLoss, expected, 1e-9)
}

func TestMissingValuesUnderTerms(t *testing.T) {
	s := generateSample()
	for i := range 2 * rowCount / 3 {
		s.x[i] = math.NaN()
	}
	s.k[rowCount-1] = math.NaN()
	for policy, expectedRows := range map[frame.MissingPolicy]int{"": rowCount/3 - 1, frame.Impute: rowCount - 1} {
		opts := frame.Options{Formula: "y ~ log(x) + offset(log(k))", Missing: policy}
		data, _, err := frame.Read[float64](t.Context(), s.columns(), opts)
		if err != nil || data.Rows() != expectedRows {
			t.Fatalf("the policy %q gave the error %v, or not %d rows", policy, err, expectedRows)
		}
		m := fitLinear(t, s.columns(), opts, train.LinearOptions[float64]{})
		hasIndicator := slices.ContainsFunc(m.Parameters(), func(p model.Parameter) bool { return p.Name == "x=(missing)" })
		if _, err := m.PredictRecord(newRecord(1, 0, "", "", math.NaN())); hasIndicator != (policy == frame.Impute) || !errors.Is(err, model.ErrInput) {
			t.Errorf("the policy %q gave the parameters %v, and without an offset the error %v", policy, m.Parameters(), err)
		}
	}
}

func TestDateIsItsDaysInAFunction(t *testing.T) {
	start := time.Date(2024, 1, 1, 0, 0, 0, 0, time.UTC)
	var dates []time.Time
	var y []float64
	for day := range 40 {
		dates, y = append(dates, start.AddDate(0, 0, day)), append(y, float64(day*day))
	}
	m := fitFormula(t, []frame.Column{frame.Times("sale date", dates), frame.Numbers("y", y)}, "y ~ poly(`sale date`, 2)")
	expectClose(t, "the prediction", predictValue(t, m, model.Record{"sale date": model.Time(start.AddDate(0, 0, 50))}), 2500, 1e-7)
}

func TestErrorsHaveALocation(t *testing.T) {
	columns := generateSample().columns()
	for _, formula := range []string{"y ~ log(z)", "log(z) ~ x", "y ~ bs(sqrt(x-1))", "y ~ x + offset(x/z)", "y ~ log(g)"} {
		if _, _, err := frame.Read[float64](t.Context(), columns, frame.Options{Formula: formula}); !table.HasLocation(err) {
			t.Errorf("%s gave the error %v, expected one at a cell", formula, err)
		}
	}
	for formula, character := range map[string]int{
		"y ~ x + C(g, ref='d')": 18, "y ~ x + poly(k, 3)": 9, "y ~ bs(x, knots=20)": 5, "y ~ ns(0*x)": 5, "y ~ bs(x, df=200):bs(z, df=200)": 19,
	} {
		_, _, err := frame.Read[float64](t.Context(), columns, frame.Options{Formula: formula})
		if located, ok := errors.AsType[*syntax.Error](err); !ok || located.Character() != character || !errors.Is(err, descent.ErrOption) {
			t.Errorf("%s gave the error %v, expected one at character %d", formula, err, character)
		}
	}
	if _, _, err := frame.Read[float64](t.Context(), append(columns, frame.Numbers("short", []float64{1})), frame.Options{Target: "y"}); err == nil {
		t.Error("columns of different lengths gave no error")
	}
}

func TestSentencesAreFreeTextByDefault(t *testing.T) {
	var reviews, labels []string
	for i := range 200 {
		// Both classes have the same words, so only bigrams tell them apart.
		phrase, label := "good and not bad", "yes"
		if i%2 == 0 {
			phrase, label = "bad and not good", "no"
		}
		reviews, labels = append(reviews, fmt.Sprintf("Order %d: the product is %s, I think.", i, phrase)), append(labels, label)
	}
	m := fitLinear(t, []frame.Column{frame.Strings("review", reviews), frame.Strings("liked", labels)}, frame.Options{Target: "liked"}, train.LinearOptions[float64]{})
	for review, expected := range map[string]string{"NOT BAD at all": "yes", "not good!": "no"} {
		if p, err := m.PredictRecord(model.Record{"review": model.Text(review)}); err != nil || p.Label != expected {
			t.Errorf("%q gave %v (%v), expected %s", review, p, err, expected)
		}
	}
	if _, err := m.Predict([]float64{0}); m.Inputs()[0].Kind != model.KindDocument || !errors.Is(err, model.ErrInput) {
		t.Errorf("the inputs are %v, and Predict gave the error %v", m.Inputs(), err)
	}
}
