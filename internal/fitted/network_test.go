package fitted

import (
	"bytes"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/descent/descent/autodiff"
	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/loss"
	"github.com/descent/descent/internal/schema"
	"github.com/descent/descent/internal/tensorfile"
)

// newRandomNetwork takes numbers, all with heavy tails, and one text input of two levels.
func newRandomNetwork(t *testing.T, numericCount int) *Model {
	t.Helper()
	s, inputs := &schema.Schema{Classes: []string{"a", "b", "c"}}, NewScaling(numericCount)
	for j := range numericCount {
		s.Inputs = append(s.Inputs, schema.Input{Name: strconv.Itoa(j), Kind: schema.Number, Fill: []float64{0}})
		inputs.Centre[j], inputs.Scale[j], inputs.Low[j], inputs.High[j], inputs.Knee[j] = float64(j%3), 2, -5, 9, 1.5
	}
	inputs.Prepare(s)
	s.Inputs = append(s.Inputs, schema.Input{Name: "text", Kind: schema.Text, Levels: []string{"u", "v"}})
	spec := &NetworkSpec{Hidden: []int{5, 4}, Activation: "tanh", Dropout: 0.5}
	g, err := spec.Trace(numericCount, 3, 3, nil)
	if err != nil {
		t.Fatal(err)
	}
	params := autodiff.Start[float32](g.Graph, 1)
	for i := range params {
		params[i] += 0.01 * float32(i%7)
	}
	body, err := NewNetwork(g, params, inputs, 3, 2)
	if err != nil {
		t.Fatal(err)
	}
	return New(Description{Schema: s, Loss: loss.Function{Kind: loss.Softmax}, Network: spec}, body)
}

// referenceOutputs computes a row of newRandomNetwork from its file's tensors, as a reader in another language would.
func referenceOutputs(t *testing.T, f *tensorfile.File, row []float64, level int) []float64 {
	tensor := func(name string) []float32 {
		values, err := tensorfile.Get[float32](f, name, -1)
		if err != nil {
			t.Fatal(err)
		}
		return values
	}
	var h []float64
	for j, v := range row {
		z := min(max((v-float64(j%3))*2, -5), 9)
		if math.Abs(z) > 1.5 {
			z = math.Copysign(1.5*(1+math.Log(math.Abs(z)/1.5)), z)
		}
		h = append(h, z)
	}
	for layer := range 3 {
		var next []float64
		weight := tensor(new(Member).layerName(layer, "weight"))
		for unit, bias := range tensor(new(Member).layerName(layer, "bias")) {
			sum := float64(bias)
			for j, v := range h {
				sum += float64(weight[unit*len(h)+j]) * v
			}
			if layer == 0 {
				sum += float64(tensor("embedding.weight")[level*5+unit])
			}
			next = append(next, []float64{math.Tanh(sum), math.Tanh(sum), 3 + 2*sum}[layer])
		}
		h = next
	}
	return h
}

func TestSavedNetworkMatchesReferenceForwardPass(t *testing.T) {
	for _, numericCount := range []int{0, 2, 150} {
		f, err := newRandomNetwork(t, numericCount).File()
		var saved bytes.Buffer
		if err != nil || f.Encode(&saved) != nil {
			t.Fatal(err)
		}
		m, err := Decode(saved.Bytes())
		if err != nil {
			t.Fatal(err)
		}
		random, rows := rand.New(rand.NewPCG(1, 2)), block.Block[float64]{Columns: numericCount, Rows: networkTileRows + 3}
		for r := range rows.Rows {
			for range numericCount {
				rows.Dense = append(rows.Dense, 3*random.NormFloat64())
			}
			rows.Indices, rows.Offsets = append(rows.Indices, int32(r%3)), append(rows.Offsets, float64(r))
			rows.EndSparseRow()
		}
		z := make([]float64, 3*rows.Rows)
		m.Body().NewEvaluator()(z, &rows)
		for r := range rows.Rows {
			for c, expected := range referenceOutputs(t, f, rows.Row(r), r%3) {
				if got := z[c*rows.Rows+r] - float64(r); math.Abs(got-expected) > 1e-4 {
					t.Fatalf("%d numbers: output %d of row %d is %v, expected %v", numericCount, c, r, got, expected)
				}
			}
		}
	}
}

func TestSpecThatMismatchesTensorsIsRejected(t *testing.T) {
	valid := newRandomNetwork(t, 2)
	for _, spec := range []*NetworkSpec{
		nil, {Activation: "tanh"}, {Hidden: []int{5, 4}, Activation: "swish"}, {Hidden: []int{5, 0}, Activation: "tanh"},
		{Hidden: []int{5, 3}, Activation: "tanh"}, {Hidden: slices.Repeat([]int{maxWidth}, maxLayers), Activation: "tanh"},
	} {
		description := *valid.Description()
		description.Network = spec
		f, err := New(description, valid.Body()).File()
		if err != nil {
			t.Fatal(err)
		}
		if _, err := loadModel(f); err == nil {
			t.Errorf("%v was accepted", spec)
		}
	}
}
