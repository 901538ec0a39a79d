// Package fitted holds a fitted model of a table: its schema, its loss, and the
// function from features to outputs.
package fitted

import (
	"math"
	"slices"
	"sync"

	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/formula"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/loss"
	"github.com/descent/descent/internal/num"
	"github.com/descent/descent/internal/schema"
	"github.com/descent/descent/internal/tensorfile"
)

// Description is the part of a model that is stored as JSON.
type Description struct {
	Schema   *schema.Schema `json:"schema"`
	Loss     loss.Function  `json:"loss"`
	Training Training       `json:"training"`
	Network  *NetworkSpec   `json:"network,omitempty"`
	Formula  *formula.Model `json:"formula,omitempty"`
}

// OutputCount returns the number of outputs of the body.
func (d *Description) OutputCount() int { return d.Loss.Kind.Outputs(len(d.Schema.Classes)) }

// Training records how a model was fitted. It holds no times, so the same fit gives the same file.
type Training struct {
	Method string   `json:"method"`
	Status string   `json:"status"`
	Reason string   `json:"reason"`
	Loss   float64  `json:"loss"`
	Steps  int      `json:"steps"`
	Rows   int      `json:"rows"`
	L1     float64  `json:"l1,omitempty"`
	L2     float64  `json:"l2,omitempty"`
	Notes  []string `json:"notes,omitempty"`

	Inference
}

// A Body is the function from features, in the user's units, to outputs.
type Body interface {
	// Kind is the key of its loader.
	Kind() string
	// NewEvaluator returns the function for one goroutine.
	NewEvaluator() Evaluator
	// Store puts its tensors in a file.
	Store(f *tensorfile.File)
	// ParameterCount counts its parameters.
	ParameterCount() int
	// Parameters lists the parameters that have names.
	Parameters(s *schema.Schema) []Parameter
}

// An Evaluator sets z[c*Rows+r] to output c of row r, the row's offset included.
type Evaluator func(z []float64, rows *block.Block[float64])

// A Model is immutable, and safe for concurrent use.
type Model struct {
	description      Description
	body             Body
	cellsAreFeatures bool // a row of finite cells needs no encoding
	encoder          func() *schema.Encoder
	predictors       sync.Pool
	intervals        *intervals // nil unless they were requested
}

// New joins a description and a body.
func New(description Description, body Body) *Model {
	s := description.Schema
	hasNonNumeric := slices.ContainsFunc(s.Inputs, func(in schema.Input) bool { return in.Kind != schema.Number })
	m := &Model{description: description, body: body, cellsAreFeatures: !hasNonNumeric && !s.HasOffset() && s.Design == nil && len(s.Inputs) == s.DenseCount()}
	m.encoder = sync.OnceValue(func() *schema.Encoder { return schema.NewEncoder(description.Schema) })
	m.predictors.New = func() any { return &Predictor{Encoder: m.encoder(), model: m, evaluate: body.NewEvaluator()} }
	return m
}

// Description describes the model. The caller must not change it.
func (m *Model) Description() *Description { return &m.description }

// WithNotes returns the same model with other notes on its training.
func (m *Model) WithNotes(notes []string) *Model {
	description := m.description
	description.Training.Notes = notes
	return New(description, m.body)
}

// Body is the model's function.
func (m *Model) Body() Body { return m.body }

// Encoder turns cells into the model's features.
func (m *Model) Encoder() *schema.Encoder { return m.encoder() }

// SupportedRanges returns, for each dense or indexed feature of [schema.Schema.Source], the values that are not far
// outside the training data. It returns nil if the model does not record them.
func (m *Model) SupportedRanges() []schema.Range {
	if network, ok := m.body.(*Network); ok && m.description.Schema.Design == nil {
		return network.inputs.unclampedRanges()
	}
	var ranges []schema.Range
	for _, in := range m.description.Schema.Inputs {
		first := len(ranges)
		for range in.DenseCount() {
			ranges = append(ranges, schema.Range{Min: math.Inf(-1), Max: math.Inf(1)})
		}
		if in.Range != nil { // twice as wide, as a network's is
			margin := (in.Range.Max - in.Range.Min) / 2
			ranges[first] = schema.Range{Min: in.Range.Min - margin, Max: in.Range.Max + margin}
		}
	}
	return ranges
}

// A Predictor applies a model on one goroutine: encode rows into
// Rows, then call Outputs.
type Predictor struct {
	*schema.Encoder
	Rows block.Block[float64]

	model    *Model
	evaluate Evaluator
	bound    boundsEvaluator // nil until it is needed
	outputs  []float64
	view     block.Block[float64] // of rows in the caller's memory
}

// AcquirePredictor takes a predictor with no rows from the pool.
func (m *Model) AcquirePredictor() *Predictor {
	p := m.predictors.Get().(*Predictor)
	p.Reset(&p.Rows)
	return p
}

// Release returns the predictor to the pool.
func (p *Predictor) Release() { p.model.predictors.Put(p) }

// Outputs evaluates the rows. The result is valid until the next call.
func (p *Predictor) Outputs() []float64 { return p.computeOutputs(&p.Rows) }

// OutputsOfCells is Outputs for rows of cells that it does not copy. It returns
// nil unless they are all finite numbers that need no encoding.
func (p *Predictor) OutputsOfCells(cells []float64, rowCount int) []float64 {
	// A linear body propagates a non-finite cell to its outputs, which saves a pass over the cells.
	_, isLinear := p.model.body.(*Linear)
	if !p.model.cellsAreFeatures || !isLinear && !num.Finite(kernel.MaxAbs(cells)) {
		return nil
	}
	p.view.Rows, p.view.Columns, p.view.Dense = rowCount, p.Rows.Columns, cells
	z := p.computeOutputs(&p.view)
	p.view.Dense = nil
	if isLinear && !num.Finite(kernel.MaxAbs(z)) {
		return nil
	}
	return z
}

func (p *Predictor) computeOutputs(rows *block.Block[float64]) []float64 {
	p.outputs = block.Resize(p.outputs, rows.Rows*p.model.description.OutputCount())
	if rows.Rows > 0 {
		p.evaluate(p.outputs, rows)
	}
	return p.outputs
}
