package explainer

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/descent/descent/explain"
	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/fitted"
	"github.com/descent/descent/internal/loss"
	"github.com/descent/descent/internal/schema"
)

// measureLinearModel explains a linear model whose targets are its own outputs.
func measureLinearModel(t *testing.T, s *schema.Schema, dense, sparse []float64, drawCells func(*rand.Rand) []float64) map[string]explain.Column {
	t.Helper()
	body := &fitted.Linear{Map: block.Linear[float64]{Bias: []float64{0}, Dense: dense, Sparse: sparse}}
	m := fitted.New(fitted.Description{Schema: s, Loss: loss.Function{Kind: loss.Squared}}, body)
	rows, random := &block.Block[float64]{Columns: len(dense)}, rand.New(rand.NewPCG(1, 2))
	for range 4000 {
		_ = m.Encoder().Append(rows, drawCells(random)) // only model terms fail
	}
	rows.Y = make([]float64, rows.Rows)
	body.NewEvaluator()(rows.Y, rows)
	x := Explainer{Model: m, Response: NewResponse(m.Description(), rows, -1), Rows: rows, Plan: NewPlan(m, rows.Rows, len(s.Inputs))}
	var result explain.Explanation
	if err := x.MeasureColumns(t.Context(), nil, &result); err != nil {
		t.Fatal(err)
	}
	columns := map[string]explain.Column{}
	for _, column := range result.Columns {
		columns[column.Name] = column
	}
	return columns
}

// expectShape checks a dependence against a function, up to a constant.
func expectShape(t *testing.T, d explain.Dependence, axis explain.Axis, minPoints int, tolerance float64, shape func(explain.Point) float64) {
	t.Helper()
	if d.Axis != axis || len(d.Points) < minPoints {
		t.Fatalf("got %d points on the axis %s, expected at least %d on %s", len(d.Points), d.Axis, minPoints, axis)
	}
	for _, p := range d.Points {
		if got, expected := p.Predicted[0]-d.Points[0].Predicted[0], shape(p)-shape(d.Points[0]); !(math.Abs(got-expected) <= tolerance) {
			t.Errorf("%s at %v %s: got %v, expected %v", axis, p.Value, p.Label, got, expected)
		}
	}
}

// Permuting an additive term raises the loss ½(z − y)² of an exact fit by the term's variance.
func TestLevelsAndMissingCellsMoveWithTheirColumn(t *testing.T) {
	s := &schema.Schema{Inputs: []schema.Input{
		{Name: "unused", Kind: schema.Text, Levels: []string{"x", "y"}},
		{Name: "size", Kind: schema.Number, Indicator: true, Fill: []float64{0, 0}},
		{Name: "city", Kind: schema.Text, Levels: []string{"", "a", "b"}},
	}}
	columns := measureLinearModel(t, s, []float64{2, 5}, []float64{0, 0, 0, 4, 0, 2, 0}, func(random *rand.Rand) []float64 {
		return []float64{float64(random.IntN(2)), []float64{-1, 1, -1, 1, math.NaN()}[random.IntN(5)], []float64{0, 1, 1, 2}[random.IntN(4)]}
	})
	for name, variance := range map[string]float64{"unused": 0, "size": 0.8*4 + 0.2*25 - 1, "city": 0.25*16 + 0.25*4 - 1.5*1.5} {
		if got := columns[name].Importance; math.Abs(got-variance) > 0.05*variance {
			t.Errorf("%s has importance %v, expected %v", name, got, variance)
		}
	}
	city, size := columns["city"].Dependence[0], columns["size"].Dependence[0]
	expectShape(t, city, explain.Level, 3, 1e-9, func(p explain.Point) float64 { return map[string]float64{"(missing)": 4, "a": 0, "b": 2}[p.Label] })
	if second := city.Points[1]; second.Label != "a" || math.Abs(second.Fraction-0.5) > 0.03 {
		t.Errorf("the second level is %+v", second)
	}
	expectShape(t, size, explain.Number, 2, 1e-9, func(p explain.Point) float64 { return 2 * p.Value })
	if len(size.Points) != 2 || math.Abs(size.Missing[0]-size.Points[1].Predicted[0]-3) > 1e-9 {
		t.Errorf("size has the dependence %+v", size)
	}
}

func TestDateHasATrendAndCycles(t *testing.T) {
	parts := schema.PartsOf(schema.Time)
	s := &schema.Schema{Inputs: []schema.Input{{Name: "when", Kind: schema.Time, Parts: parts, Fill: make([]float64, len(parts))}}}
	start := float64(time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC).Unix())
	dependence := measureLinearModel(t, s, []float64{0.01, 0, 1, 2, 0, 0, 3}, nil, func(random *rand.Rand) []float64 {
		return []float64{start + 3600*float64(random.IntN(4*365*24))}
	})["when"].Dependence
	if len(dependence) != 4 {
		t.Fatalf("got %d axes", len(dependence))
	}
	expectShape(t, dependence[0], explain.Date, 16, 1e-9, func(p explain.Point) float64 { return 0.01 * p.Value })
	expectShape(t, dependence[1], explain.Month, 12, 0.06, func(p explain.Point) float64 {
		month, err := time.Parse("January", p.Label)
		if err != nil {
			t.Fatal(err)
		}
		return math.Cos(2 * math.Pi * (float64(month.Month()) - 0.5) / 12)
	})
	daysAfterMonday := map[string]float64{"Tuesday": 1, "Wednesday": 2, "Thursday": 3, "Friday": 4, "Saturday": 5, "Sunday": 6}
	expectShape(t, dependence[2], explain.Weekday, 7, 1e-9, func(p explain.Point) float64 { return 2 * math.Sin(2*math.Pi*daysAfterMonday[p.Label]/7) })
	expectShape(t, dependence[3], explain.Hour, 24, 1e-9, func(p explain.Point) float64 { return 3 * math.Cos(2*math.Pi*p.Value/24) })
}

func TestPlanIsBoundedAtAnySize(t *testing.T) {
	for _, columnCount := range []int{1, 30, 1000, 2000} {
		s := &schema.Schema{Inputs: make([]schema.Input, columnCount)}
		m := fitted.New(fitted.Description{Schema: s, Loss: loss.Function{Kind: loss.Squared}}, &fitted.Linear{})
		p := NewPlan(m, math.MaxInt32, columnCount)
		cost := estimateRowCost(m, columnCount) * float64(p.ColumnRows*p.Repeats*min(columnCount, p.MaxColumns))
		if cost > importanceCost || p.ColumnRows*columnCount > maxSampleCells {
			t.Errorf("%d columns: %+v costs %g", columnCount, p, cost)
		}
	}
}
