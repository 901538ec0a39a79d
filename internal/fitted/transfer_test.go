package fitted

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/loss"
	"github.com/descent/descent/internal/schema"
)

func TestTransferKeepsTheOutputs(t *testing.T) {
	number := func(name string, mean float64) schema.Input {
		return schema.Input{Name: name, Kind: schema.Number, Fill: []float64{mean}}
	}
	text := func(name string, levels ...string) schema.Input {
		return schema.Input{Name: name, Kind: schema.Text, Levels: levels}
	}
	from := &schema.Schema{Inputs: []schema.Input{number("a", 0), number("gone", 0.7), text("city", "Bern", "Oslo"), text("old", "x")}, Classes: []string{"no", "yes"}}
	to := &schema.Schema{Inputs: []schema.Input{number("new", 0), number("A", 0), text("fresh", "y"), text("city", "Lima", "Oslo")}, Classes: []string{"yes", "no"}}
	// The rows have a kept level and a new one. To the model, a vanished column is missing, and a new level is unseen.
	fromRows := &block.Block[float64]{Rows: 2, Columns: 2, Dense: []float64{1, 0.7, -2, 0.7}, RowStart: []int32{0, 2, 4}, Indices: []int32{1, 4, 2, 4}}
	toRows := &block.Block[float64]{Rows: 2, Columns: 2, Dense: []float64{5, 1, 6, -2}, RowStart: []int32{0, 2, 4}, Indices: []int32{0, 3, 0, 2}}
	transfer, err := NewTransfer(&Description{Schema: from, Loss: loss.Function{Kind: loss.Logistic}}, to, loss.Logistic)
	if err != nil {
		t.Fatal(err)
	}
	if !slices.Equal(transfer.Added, []string{"new", "fresh=y", "city=Lima"}) || !slices.Equal(transfer.Removed, []string{"gone", "city=Bern", "old=x"}) {
		t.Errorf("added %q and removed %q", transfer.Added, transfer.Removed)
	}

	linear := &Linear{Map: block.Linear[float64]{Bias: []float64{1}, Dense: []float64{2, 3}, Sparse: []float64{4, 5, 6, 7, 8}}}
	spec := &NetworkSpec{Hidden: []int{3, 2}, Activation: "tanh"}
	g, err := spec.Trace(2, 5, 1, nil)
	if err != nil {
		t.Fatal(err)
	}
	params, random := make([]float32, g.NumParams()), rand.New(rand.NewPCG(1, 1))
	for i := range params {
		params[i] = random.Float32() - 0.5
	}
	scaling := &Scaling{Centre: []float64{0.1, 0.2}, Scale: []float64{0.5, 2}, Low: []float32{-9, -9}, High: []float32{9, 9}, Knee: []float32{9, 9}}
	scaling.Prepare(from)
	network, err := NewNetwork(g, params, scaling, 0.3, 1.5)
	if err != nil {
		t.Fatal(err)
	}
	transferred, err := transfer.Network(network, spec)
	if err != nil {
		t.Fatal(err)
	}
	for _, bodies := range [][2]Body{{linear, &Linear{Map: *transfer.Linear(linear)}}, {network, transferred}} {
		var before, after [2]float64
		bodies[0].NewEvaluator()(before[:], fromRows)
		bodies[1].NewEvaluator()(after[:], toRows)
		if !(math.Abs(before[0]+after[0])+math.Abs(before[1]+after[1]) < 1e-5) { // negated, since the classes are swapped
			t.Errorf("the %s model's outputs were %v, and are %v", bodies[0].Kind(), before, after)
		}
	}
}
