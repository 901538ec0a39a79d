package export

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"

	"github.com/descent/descent/internal/ir"
	"github.com/descent/descent/internal/onnx"
	"github.com/descent/descent/internal/schema"
)

// An onnxWriter translates a pipeline.
type onnxWriter struct {
	*onnx.Translator[float64]
	cells    *onnxCellReader
	pipeline *pipeline
	levels   map[*column]onnx.Value
}

func encodeONNX(p *pipeline) ([]byte, error) {
	b := new(onnx.Builder)
	w := &onnxWriter{pipeline: p, cells: &onnxCellReader{Builder: b, missing: &p.missing, toUTC: p.description.Schema.Format1, isString: map[string]bool{}}}
	w.Translator = onnx.NewTranslator[float64](b, nil, w.translatePrimitive)
	w.declareInputs()
	w.levels = w.cells.readLevels(p.columns)
	w.declareOutputs()
	w.AddMetadata("target", p.description.Schema.Target.Name)
	w.AddMetadata("status", p.description.Training.Status)
	encoded, err := b.Encode()
	if err != nil {
		return nil, fmt.Errorf("%w the model: %w", ErrUnsupported, err)
	}
	return encoded, nil
}

// declareInputs declares one input for each name. It is a string if any use of the column needs one.
func (w *onnxWriter) declareInputs() {
	isString, declared := w.cells.isString, map[string]bool{}
	for _, c := range w.pipeline.columns {
		isString[c.Name] = isString[c.Name] || c.Kind != schema.Number
	}
	for _, c := range w.pipeline.columns {
		element, missing := onnx.Double, "NaN"
		if isString[c.Name] {
			element, missing = onnx.String, "the empty string"
		}
		if !declared[c.Name] {
			w.Input(c.Name, cmp.Or(c.describeForm(), string(c.Kind))+"; "+missing+" is missing", element, ir.Batch)
		}
		declared[c.Name] = true
	}
}

func (w *onnxWriter) declareOutputs() {
	p := w.pipeline
	classes := p.description.Schema.Classes
	if len(classes) == 0 {
		w.Output(w.Translate(ir.NodeOf(p.prediction)), "prediction", "NaN if there is none", onnx.Double, ir.Batch)
		return
	}
	scores := w.Translate(ir.NodeOf(p.scores))
	class := w.ApplyWith("ArgMax", onnx.Attributes{}.Int("axis", 1).Int("keepdims", 0), scores)
	hasNoClass := w.Apply("IsNaN", w.ApplyWith("Gather", onnx.Attributes{}.Int("axis", 1), scores, w.Int(0)))
	label := w.Apply("Where", hasNoClass, w.Text(""), w.Apply("Gather", w.Texts(classes, len(classes)), class))
	probabilities := w.Apply("Where", w.Reshape(hasNoClass, -1, 1), w.Number(math.NaN()), w.Translate(ir.NodeOf(p.probabilities)))
	w.Output(label, "prediction", "the most probable class; the empty string if there is none", onnx.String, ir.Batch)
	w.Output(probabilities, "probabilities", "in the order of the metadata's classes", onnx.Double, ir.Batch, len(classes))
	listed, _ := json.Marshal(classes) // strings always encode
	w.AddMetadata("classes", string(listed))
}

func (w *onnxWriter) translatePrimitive(n *ir.Node) onnx.Value {
	definition := w.pipeline.primitives[n]
	x := make([]onnx.Value, len(definition.operands))
	for i, operand := range definition.operands {
		if operand != nil {
			x[i] = w.Translate(operand)
		}
	}
	switch definition.kind {
	case readCell:
		return w.cells.readCell(definition.column)
	case readLevel:
		return w.levels[definition.column]
	case ifMissing:
		return w.Apply("Where", w.cells.isMissing(definition.column), x[0], x[1])
	case ifLess:
		otherwise := w.Apply("Where", w.Apply("GreaterOrEqual", x[0], x[1]), x[3], w.Number(math.NaN()))
		return w.Apply("Where", w.Apply("Less", x[0], x[1]), x[2], otherwise)
	case floor:
		return w.Apply("Floor", x[0])
	case findCode:
		codes, indices := listEntries(definition.codes.indices)
		attributes := onnx.Attributes{}.Ints("keys_int64s", codes).Ints("values_int64s", indices).Int("default_int64", definition.codes.fallback)
		return w.ApplyWith("LabelEncoder", attributes, w.Cast(x[0], onnx.Int64))
	case zeroColumn:
		return w.Expand(w.Number(0), ir.Batch)
	default:
		return w.translateNetwork(x[0], x[1], x[2])
	}
}

// translateNetwork runs the network in float32, as a prediction does.
func (w *onnxWriter) translateNetwork(dense, indices, values onnx.Value) onnx.Value {
	var network *onnx.Translator[float32]
	network = onnx.NewTranslator(w.Builder, w.pipeline.network.Params, func(input *ir.Node) onnx.Value {
		if input.Op != ir.Sparse {
			return w.Cast(dense, onnx.Float)
		}
		network.EntryValues[input] = w.Cast(values, onnx.Float)
		return w.Cast(indices, onnx.Int64)
	})
	return w.Cast(network.Translate(ir.NodeOf(w.pipeline.network.Graph.Output)), onnx.Double)
}
