package export

import (
	"fmt"
	"math"
	"slices"

	"github.com/descent/descent/autodiff"
	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/fitted"
	"github.com/descent/descent/internal/formula"
	"github.com/descent/descent/internal/ir"
)

type value = autodiff.Value

// A pipeline is a whole prediction, from cells to outputs, as one float64 graph that each format translates.
// Where ir has no op, the graph has an input that stands for a [primitive].
type pipeline struct {
	*autodiff.Graph
	description *fitted.Description
	columns     []*column
	missing     missingTokens
	primitives  map[*ir.Node]*primitive
	network     fitted.NetworkParts

	// A regression has a prediction for each row, and a classifier the two matrices of rows × classes.
	// Its prediction is the first class of the highest score.
	prediction, scores, probabilities value
}

// A primitive is an operation that each format implements by itself.
type primitive struct {
	kind     primitiveKind
	column   *column
	codes    *codeTable
	operands []*ir.Node
}

type primitiveKind uint8

const (
	readCell   primitiveKind = iota // the column's number or seconds; NaN if it is missing or malformed
	readLevel                       // the index of the column's level
	ifMissing                       // (a, b): a where the column's cell is missing, and b elsewhere
	ifLess                          // (x, y, a, b): a where x < y, b where x ≥ y, and otherwise NaN
	floor                           // (x)
	findCode                        // (x): the index that codes gives for a whole number
	zeroColumn                      // 0 for each row
	runNetwork                      // (dense, sparse indices, sparse values), each a matrix or nil
)

func (p *pipeline) addPrimitive(result value, definition primitive, operands ...value) value {
	for _, operand := range operands {
		var node *ir.Node
		if operand != (value{}) {
			node = ir.NodeOf(operand)
		}
		definition.operands = append(definition.operands, node)
	}
	p.primitives[ir.NodeOf(result)] = &definition
	return result
}

// apply adds a primitive that gives a number for each row. The column may be nil.
func (p *pipeline) apply(kind primitiveKind, c *column, operands ...value) value {
	return p.addPrimitive(p.Input("", autodiff.Batch), primitive{kind: kind, column: c}, operands...)
}

// toRows repeats a constant for each row.
func (p *pipeline) toRows(v value) value {
	if ir.NodeOf(v).Shape.IsBatched() {
		return v
	}
	return p.apply(zeroColumn, nil).Add(v)
}

// joinColumns returns a matrix of values that each have a number for each row.
func joinColumns(columns []value) value { return columns[0].Concat(columns[1:]...) }

func tracePipeline(m *fitted.Model) (*pipeline, error) {
	d := m.Description()
	if d.Schema.Indexed {
		return nil, unsupportedf("a model of LIBSVM or CSR data, which has no named columns")
	}
	p := &pipeline{
		Graph: autodiff.New(), description: d, columns: listColumns(d.Schema),
		missing: parseMissingTokens(d.Schema.NA), primitives: map[*ir.Node]*primitive{},
	}
	f, err := p.traceFeatures()
	if err != nil {
		return nil, err
	}
	z, err := p.traceBody(m.Body(), f)
	if err != nil {
		return nil, err
	}
	p.traceOutputs(z.Add(f.offset))
	return p, p.Err()
}

// traceBody returns the outputs without the offset: a matrix with a column for each, or a vector if there is one.
func (p *pipeline) traceBody(body fitted.Body, f *features) (value, error) {
	switch body := body.(type) {
	case *fitted.Linear:
		return p.traceLinear(&body.Map, f), nil
	case *fitted.Formula:
		return p.traceFormula(body, f)
	case *fitted.Network:
		return p.traceNetwork(body, f)
	}
	return value{}, unsupportedf("a model of the kind %s", body.Kind())
}

func (p *pipeline) traceOutputs(z value) {
	family := p.description.Loss.Family()
	if len(p.description.Schema.Classes) == 0 {
		p.prediction = family.Link.MeanGraph(z.Reshape(autodiff.Batch))
		return
	}
	p.scores = z
	if p.description.OutputCount() == 1 { // the first class has no output of its own
		p.scores = z.Neg().Concat(z)
	}
	p.probabilities = family.ProbabilitiesGraph(p.scores)
}

func (p *pipeline) traceLinear(l *block.Linear[float64], f *features) value {
	outputCount := len(l.Bias)
	// gather returns the weights of the listed features, with a row for each.
	gather := func(weights []float64, features []int) value {
		table, stride := make([]float64, len(features)*outputCount), len(weights)/outputCount
		for i, feature := range features {
			for output := 0; output < outputCount && feature != noFeature; output++ {
				table[i*outputCount+output] = weights[output*stride+feature]
			}
		}
		return p.Data(table, len(features), outputCount)
	}
	var z value
	if len(f.dense) > 0 {
		z = joinColumns(f.dense).Affine(gather(l.Dense, listRange(0, len(f.dense))), p.Data(l.Bias))
	} else {
		z = joinColumns([]value{p.toRows(p.Const(0))}).Affine(p.Data(make([]float64, outputCount), 1, outputCount), p.Data(l.Bias))
	}
	for group := range slices.Chunk(f.sparse, maxListLength) { // one long sum would be too deep for SQLite
		sum := p.Const(0)
		for _, e := range group {
			sum = sum.Add(gather(l.Sparse, e.features).Lookup(e.index).Mul(e.value))
		}
		z = z.Add(sum)
	}
	return z
}

func (p *pipeline) traceFormula(body *fitted.Formula, f *features) (value, error) {
	_, right, err := formula.ParseModel(body.Spec.Text)
	if err != nil {
		return value{}, err
	}
	values := map[string]value{}
	for i, name := range body.Spec.Parameters {
		values[name] = p.Const(body.Values[i])
	}
	for name, feature := range body.Spec.Columns {
		values[name] = f.dense[feature]
	}
	return p.toRows(p.description.Loss.Family().Link.Graph(right.Build(p.Graph, values))), nil
}

func (p *pipeline) traceNetwork(body *fitted.Network, f *features) (value, error) {
	var err error
	p.network, err = body.Parts()
	if err != nil {
		return value{}, fmt.Errorf("tracing the network: %w", err)
	}
	var dense, indices, values value
	nanIfInvalid := p.Const(0)
	if len(f.dense) > 0 {
		unscaled := joinColumns(f.dense)
		dense = p.traceScaling(unscaled, p.network.Inputs)
		nanIfInvalid = unscaled.Scale(0).RowSums() // a runtime's Relu need not propagate NaN
	}
	if len(f.sparse) > 0 {
		indices, values = p.traceEntries(f.sparse)
	}
	z := p.addPrimitive(p.Input("", autodiff.Batch, p.description.OutputCount()), primitive{kind: runNetwork}, dense, indices, values)
	z = z.Scale(p.network.Scale).Shift(p.network.Shift).Add(nanIfInvalid)
	if p.network.Linear != nil {
		z = z.Add(p.traceLinear(p.network.Linear, f))
	}
	return z, nil
}

// traceScaling is [fitted.Scaling] on a matrix of dense features.
func (p *pipeline) traceScaling(x value, s *fitted.Scaling) value {
	count := len(s.Scale)
	low, high, knee, hasTails := make([]float64, count), make([]float64, count), make([]float64, count), false
	for j := range count {
		low[j], high[j], knee[j] = float64(s.Low[j]), float64(s.High[j]), math.MaxFloat32
		if max(-s.Low[j], s.High[j]) > s.Knee[j] {
			knee[j], hasTails = float64(s.Knee[j]), true
		}
	}
	z := x.Sub(p.Data(s.Centre)).Mul(p.Data(s.Scale)).Max(p.Data(low)).Min(p.Data(high))
	if !hasTails {
		return z
	}
	k := p.Data(knee)
	logTail := func(v value) value { return v.Max(k).Div(k).Log().Mul(k) }
	return z.Min(k).Max(k.Neg()).Add(logTail(z)).Sub(logTail(z.Neg()))
}

// traceEntries returns the sparse features as two matrices, with a column for each entry of a row.
func (p *pipeline) traceEntries(entries []entry) (indices, values value) {
	var indexColumns, valueColumns []value
	spans := p.description.Schema.CellSpans()
	for k, e := range entries {
		features, present := make([]float64, len(e.features)), make([]float64, len(e.features))
		for i, feature := range e.features {
			if feature != noFeature {
				features[i], present[i] = float64(feature), 1
			}
		}
		indexColumns = append(indexColumns, p.Data(features).Lookup(e.index))
		valueColumns = append(valueColumns, p.Data(present).Lookup(e.index).Mul(e.value.Shift(-spans[k].Mean).Div(p.Const(spans[k].Deviation))))
	}
	return joinColumns(indexColumns), joinColumns(valueColumns)
}
