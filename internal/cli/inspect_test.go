package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/descent/descent/autodiff"
	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/exporttest"
	"github.com/descent/descent/internal/formula"
	"github.com/descent/descent/internal/schema"
)

// An inspectedModel predicts from the output of inspect --json, and uses no loader or body of a model.
type inspectedModel struct {
	Kind, Link, Formula string
	LossName            string         `json:"loss_name"`
	FormulaColumns      map[string]int `json:"formula_columns"`
	Params              map[string]float64
	Features            []string
	Inputs              []struct{ Levels []string }
	Schema              schema.Schema
	Network             inspectedNetwork
	Tensors             map[string]struct{ Values []float64 }
}

type inspectedNetwork struct {
	Hidden     []int
	Activation string
	Members    []inspectedNetwork
}

func (m *inspectedModel) getTensor(name string) []float64 { return m.Tensors[name].Values }

func decodeInspected(t *testing.T, text string) *inspectedModel {
	t.Helper()
	m := new(inspectedModel)
	if err := json.Unmarshal([]byte(text), m); err != nil {
		t.Fatal(err)
	}
	for i, in := range m.Inputs {
		m.Schema.Inputs[i].Levels = in.Levels
	}
	cells := m.getTensor("schema.cells")
	for i, size := range m.getTensor("schema.cell_sizes") {
		for _, level := range cells[:int(size)] {
			m.Schema.Design.Terms[i].Cells = append(m.Schema.Design.Terms[i].Cells, int32(level))
		}
		cells = cells[int(size):]
	}
	return m
}

func parseTestCell(kind schema.Kind, cell string) float64 {
	if kind == schema.Clock {
		cell = "1970-01-01 " + cell
	}
	for _, layout := range []string{time.DateOnly, time.DateTime, time.RFC3339, "2006-01-02T15:04:05", "2006-01-02 15:04"} {
		if moment, err := time.Parse(layout, cell); err == nil {
			_, zoneOffset := moment.Zone()
			return float64(moment.UnixMilli())/1000 + float64(zoneOffset)
		}
	}
	v, _ := strconv.ParseFloat(cmp.Or(strings.TrimPrefix(cell, "1970-01-01 "), "NaN"), 64)
	return v
}

// encodeRow returns all features of a row, dense and then sparse, and its offset.
func (m *inspectedModel) encodeRow(encoder *schema.Encoder, data exporttest.Columns, r int) (features []float64, offset float64) {
	s, cells := &m.Schema, make([]float64, len(m.Inputs))
	for i, in := range s.Inputs {
		cell := data[in.Name][r]
		if slices.Contains(s.NA, strings.ToLower(cell)) {
			cell = ""
		}
		cells[i] = parseTestCell(in.Kind, cell)
		if in.Kind == schema.Text {
			cells[i] = encoder.EncodeLevel(i, cell)
		}
	}
	var row block.Block[float64]
	encoder.Reset(&row)
	row.Offsets = []float64{0}
	_ = encoder.Append(&row, cells) // predict has accepted the row
	features, offset = slices.Concat(row.Dense, make([]float64, len(m.Features)-len(row.Dense))), row.Offsets[0]
	for k, index := range row.Indices {
		features[len(row.Dense)+int(index)] = 1
		if len(row.Values) > 0 {
			features[len(row.Dense)+int(index)] = row.Values[k]
		}
	}
	if s.Offset != nil {
		offset += parseTestCell(schema.Number, data[s.Offset.Name][r])
	}
	if s.Exposure != nil {
		offset += math.Log(parseTestCell(schema.Number, data[s.Exposure.Name][r]))
	}
	return features, offset
}

// addProduct adds W·x to z, where W is outputs × inputs or, if transposed, inputs × outputs. An absent W is zero.
func addProduct(z, weights, x []float64, transposed bool) {
	for k, weight := range weights {
		if transposed {
			z[k%len(z)] += weight * x[k/len(z)]
		} else {
			z[k/len(x)] += weight * x[k%len(x)]
		}
	}
}

func (m *inspectedModel) evaluateLinear(prefix string, dense, sparse []float64) []float64 {
	z := slices.Clone(m.getTensor(prefix + "bias"))
	addProduct(z, m.getTensor(prefix+"weight.dense"), dense, false)
	addProduct(z, m.getTensor(prefix+"weight.sparse"), sparse, false)
	return z
}

func computeSigmoid(x float64) float64 { return 1 / (1 + math.Exp(-x)) }

var testActivations = map[string]func(float64) float64{
	"relu": func(x float64) float64 { return max(x, 0) }, "tanh": math.Tanh, "sigmoid": computeSigmoid,
	"gelu": func(x float64) float64 { return x * computeSigmoid(math.Sqrt(8/math.Pi)*(x+0.044715*x*x*x)) },
}

// scaleInputs returns the scaled features, and the value of the hat function at each knot.
func (m *inspectedModel) scaleInputs(dense, sparse []float64) (scaled, entries, basis []float64) {
	for j, x := range dense {
		z := min(max((x-m.getTensor("input.centre")[j])*m.getTensor("input.scale")[j], m.getTensor("input.low")[j]), m.getTensor("input.high")[j])
		if knee := m.getTensor("input.knee")[j]; math.Abs(z) > knee {
			z = math.Copysign(knee*(1+math.Log(math.Abs(z)/knee)), z)
		}
		scaled = append(scaled, z)
	}
	entries = slices.Clone(sparse)
	for _, span := range m.Schema.CellSpans() {
		for j := span.First; j <= span.Unseen; j++ {
			if entries[j] != 0 {
				entries[j] = (entries[j] - span.Mean) / span.Deviation
			}
		}
	}
	basis = make([]float64, len(m.getTensor("input.knots")))
	first := 0
	for j, count := range m.getTensor("input.knot_counts") {
		if knots := m.getTensor("input.knots")[first:][:int(count)]; len(knots) > 0 {
			z := min(max(scaled[j], knots[0]), knots[len(knots)-1])
			i, _ := slices.BinarySearch(knots[1:], z)
			basis[first+i+1] = (z - knots[i]) / (knots[i+1] - knots[i])
			basis[first+i] = 1 - basis[first+i+1]
		}
		first += int(count)
	}
	return scaled, entries, basis
}

func (m *inspectedModel) evaluateNetwork(dense, sparse []float64) []float64 {
	scaled, entries, basis := m.scaleInputs(dense, sparse)
	members := map[string]inspectedNetwork{"": m.Network}
	for i, member := range m.Network.Members {
		delete(members, "")
		members[fmt.Sprintf("members.%d.", i)] = member
	}
	z := m.evaluateLinear("linear.", dense, sparse)
	for prefix, member := range members {
		x := scaled
		for layer := range len(member.Hidden) + 1 {
			name := fmt.Sprintf("%slayers.%d.", prefix, layer)
			h := slices.Clone(m.getTensor(name + "bias"))
			addProduct(h, m.getTensor(name+"weight"), x, false)
			if layer == 0 {
				addProduct(h, m.getTensor(prefix+"embedding.weight"), entries, true)
				addProduct(h, m.getTensor(prefix+"splines.weight"), basis, true)
			}
			for i := 0; layer < len(member.Hidden) && i < len(h); i++ {
				h[i] = testActivations[member.Activation](h[i])
			}
			x = h
		}
		z = append(z, make([]float64, len(x)-len(z))...)
		for i := range z {
			z[i] += m.getTensor("output.scale")[0]*x[i] + m.getTensor("output.shift")[0]/float64(len(members))
		}
	}
	return z
}

func (m *inspectedModel) evaluateFormula(t *testing.T, dense []float64) []float64 {
	_, right, err := formula.ParseModel(m.Formula)
	if err != nil {
		t.Fatal(err)
	}
	g, values := autodiff.New(), map[string]autodiff.Value{}
	for name, v := range m.Params {
		values[name] = g.Const(v)
	}
	for name, feature := range m.FormulaColumns {
		values[name] = g.Const(dense[feature])
	}
	program, err := autodiff.NewProgram[float64](0, right.Build(g, values))
	if err != nil || program.Run(nil) != nil {
		t.Fatalf("the formula does not run: %v", err)
	}
	mean := program.Output(0)[0]
	return []float64{map[string]float64{"identity": mean, "log": math.Log(mean), "logit": math.Log(mean / (1 - mean))}[m.Link]}
}

// appendPrediction appends the columns that predict writes for the outputs z.
func (m *inspectedModel) appendPrediction(result exporttest.Columns, z []float64) {
	appendCell := func(name, cell string) { result[name] = append(result[name], cell) }
	if m.Schema.Classes == nil {
		appendCell("prediction", fmt.Sprint(map[string]float64{"identity": z[0], "log": math.Exp(z[0]), "logit": computeSigmoid(z[0])}[m.Link]))
		return
	}
	if len(z) == 1 {
		z = []float64{-z[0], z[0]}
	}
	weights, total := make([]float64, len(z)), 0.0
	for i, v := range z {
		weights[i] = map[string]float64{"logistic": computeSigmoid(v), "softmax": math.Exp(v), "squared-hinge": min(max((1+v)/2, 0.001), 0.999)}[m.LossName]
		total += weights[i]
	}
	label := ""
	if class := slices.Index(z, slices.Max(z)); class >= 0 {
		label = m.Schema.Classes[class]
	}
	appendCell("prediction", label)
	for i, class := range m.Schema.Classes {
		appendCell("p_"+class, fmt.Sprint(weights[i]/total))
	}
}

func TestInspectJSONHoldsAllThatAPredictionNeeds(t *testing.T) {
	forEachExportCase(t, func(t *testing.T, data *exportTable, expected [][]string, tolerance float64) {
		m, result := decodeInspected(t, expectSuccess(t, "inspect", "model.safetensors", "--json")), exporttest.Columns{}
		encoder, denseCount := schema.NewEncoder(&m.Schema), m.Schema.DenseCount()
		for r := range len(expected) - 1 {
			features, offset := m.encodeRow(encoder, data.export, r)
			var z []float64
			switch dense, sparse := features[:denseCount], features[denseCount:]; m.Kind {
			case "linear":
				z = m.evaluateLinear("", dense, sparse)
			case "network":
				z = m.evaluateNetwork(dense, sparse)
			default:
				z = m.evaluateFormula(t, dense)
			}
			for i := range z {
				z[i] += offset
			}
			m.appendPrediction(result, z)
		}
		expectPredictions(t, "the JSON", result, expected, tolerance)
	})
}
