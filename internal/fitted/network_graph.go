package fitted

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/descent/descent/autodiff"
	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/num"
	"github.com/descent/descent/nn"
)

const maxLayers, maxWidth, maxMembers = 100, 1 << 20, 256

var activations = map[string]func(autodiff.Value) autodiff.Value{
	"relu": autodiff.Value.ReLU, "gelu": autodiff.Value.GELU, "tanh": autodiff.Value.Tanh, "sigmoid": autodiff.Value.Sigmoid,
}

// Activations lists the names of the activations.
func Activations() []string { return slices.Sorted(maps.Keys(activations)) }

// NetworkSpec describes the body of a network model: one multilayer perceptron, or the sum of its Members.
type NetworkSpec struct {
	Hidden     []int   `json:"hidden,omitempty"`
	Activation string  `json:"activation,omitempty"`
	Dropout    float64 `json:"dropout,omitempty"`
	// Splines adds a piecewise-linear function of each dense feature to the first layer.
	Splines bool          `json:"splines,omitempty"`
	Members []NetworkSpec `json:"members,omitempty"`
}

// Check reports a setting that is out of range.
func (s *NetworkSpec) Check() error {
	if len(s.Members) > maxMembers {
		return fmt.Errorf("an ensemble takes up to %d members, not %d", maxMembers, len(s.Members))
	}
	for _, member := range s.members() {
		if err := member.checkLayers(); err != nil {
			return err
		}
	}
	return nil
}

// members returns the perceptrons whose outputs are added.
func (s *NetworkSpec) members() []NetworkSpec {
	if len(s.Members) > 0 {
		return s.Members
	}
	return []NetworkSpec{*s}
}

func (s *NetworkSpec) hasSplines() bool {
	return slices.ContainsFunc(s.members(), func(member NetworkSpec) bool { return member.Splines })
}

func (s *NetworkSpec) checkLayers() error {
	switch {
	case len(s.Hidden) == 0 || len(s.Hidden) > maxLayers:
		return fmt.Errorf("a network takes from 1 to %d hidden layers, not %d", maxLayers, len(s.Hidden))
	case slices.Min(s.Hidden) < 1 || slices.Max(s.Hidden) > maxWidth:
		return fmt.Errorf("the hidden layers have the widths %v, and each must be from 1 to %d", s.Hidden, maxWidth)
	case activations[s.Activation] == nil:
		return fmt.Errorf("unknown activation %q; choose from %v", s.Activation, Activations())
	case !(s.Dropout >= 0 && s.Dropout < 1):
		return fmt.Errorf("the dropout is %v, and must be from 0 up to 1", s.Dropout)
	}
	return nil
}

// String describes the layers.
func (s *NetworkSpec) String() string {
	if len(s.Members) > 0 {
		return "an ensemble of " + num.FormatCount(len(s.Members), "network")
	}
	text := fmt.Sprintf("hidden layers %s with %s", strings.ReplaceAll(strings.Trim(fmt.Sprint(s.Hidden), "[]"), " ", ","), s.Activation)
	if s.Dropout > 0 {
		text += fmt.Sprintf(" and dropout %v", s.Dropout)
	}
	if s.Splines {
		text += ", on piecewise-linear embeddings"
	}
	return text
}

// A NetworkGraph is a traced network, from scaled features to scaled outputs.
type NetworkGraph struct {
	*autodiff.Graph
	Output autodiff.Value
	Member        // the first one
	Knots  *Knots // nil without splines

	spec                 NetworkSpec
	members              []Member
	dense, sparse, basis autodiff.Value
}

// A Member locates one perceptron in the parameters, which are those of all members in order.
type Member struct {
	Layers []Layer
	// The first layer's weights for the sparse features, and its value at each knot. Either may be empty.
	Embedding, Splines autodiff.Param

	prefix string // of its tensors' names
}

// A Layer locates one layer in the parameters. Its Weight is inputs × outputs; the first layer's may be empty.
type Layer struct{ Weight, Bias autodiff.Param }

// Trace builds the graph for the given numbers of features and outputs. It allocates no parameters.
// Only splines need knots.
func (s *NetworkSpec) Trace(dense, sparse, outputs int, knots *Knots) (*NetworkGraph, error) {
	return s.trace(dense, sparse, outputs, knots, func(g *NetworkGraph) autodiff.Value { return g.Sparse("basis", knots.Count()) })
}

func (s *NetworkSpec) trace(dense, sparse, outputs int, knots *Knots, traceBasis func(*NetworkGraph) autodiff.Value) (*NetworkGraph, error) {
	g := &NetworkGraph{Graph: autodiff.New(), spec: *s}
	var inputs []autodiff.Value
	if dense > 0 {
		g.dense = g.Input("dense", autodiff.Batch, dense)
		inputs = append(inputs, g.dense)
	}
	if sparse > 0 {
		g.sparse = g.Sparse("sparse", sparse)
		inputs = append(inputs, g.sparse)
	}
	if inputs == nil {
		return nil, errors.New("a network needs at least one feature")
	}
	if s.hasSplines() {
		g.Knots = knots
		g.basis = traceBasis(g)
	}
	for i, member := range s.members() {
		prefix, more := "", inputs[1:]
		if len(s.Members) > 0 {
			prefix = "members." + strconv.Itoa(i) + "."
		}
		if member.Splines {
			more = append(slices.Clone(more), g.basis)
		}
		layers := nn.MLP{Hidden: member.Hidden, Outputs: outputs, Activation: activations[member.Activation], Dropout: member.Dropout}
		output := layers.Apply(prefix+"layers", inputs[0], more...)
		if i > 0 {
			output = g.Output.Add(output)
		}
		if g.Err() != nil {
			return nil, g.Err()
		}
		g.Output, g.members = output, append(g.members, g.locateMember(&member, prefix, dense, sparse))
	}
	g.Member = g.members[0]
	return g, nil
}

func (g *NetworkGraph) locateMember(s *NetworkSpec, prefix string, dense, sparse int) Member {
	paramsByName := map[string]autodiff.Param{}
	for _, p := range g.Params() {
		paramsByName[p.Name] = p
	}
	m := Member{prefix: prefix}
	for i := range len(s.Hidden) + 1 {
		m.Layers = append(m.Layers, Layer{paramsByName[m.layerName(i, "weight")], paramsByName[m.layerName(i, "bias")]})
	}
	m.Embedding, m.Splines = paramsByName[m.layerName(0, "weight1")], paramsByName[m.layerName(0, "weight2")]
	switch {
	case dense == 0:
		m.Embedding, m.Layers[0].Weight = m.Layers[0].Weight, autodiff.Param{}
	case sparse == 0:
		m.Embedding, m.Splines = autodiff.Param{}, m.Embedding
	}
	return m
}

func (m *Member) layerName(layer int, part string) string {
	return m.prefix + "layers." + strconv.Itoa(layer) + "." + part
}

// tables returns the first layer's weights other than its dense ones, by the names of their tensors.
func (m *Member) tables() map[string]autodiff.Param {
	tables := map[string]autodiff.Param{m.prefix + "embedding.weight": m.Embedding, m.prefix + "splines.weight": m.Splines}
	maps.DeleteFunc(tables, func(_ string, p autodiff.Param) bool { return p.Len == 0 })
	return tables
}

// BindBuffers hold the sparse inputs of one program. The zero value is ready.
type BindBuffers struct {
	rowStarts []int
	basis     basisRows
}

// Bind binds the features of scaled rows to p.
func (g *NetworkGraph) Bind(p *autodiff.Program[float32], rows *block.Block[float32], b *BindBuffers) {
	if rows.Columns > 0 {
		p.Bind(g.dense, rows.Dense)
	}
	if g.Knots != nil {
		g.Knots.evaluateBasis(&b.basis, rows)
		p.BindSparse(g.basis, b.basis.starts, b.basis.indices, b.basis.values)
	}
	if g.Embedding.Len == 0 {
		return
	}
	b.rowStarts = block.Resize(b.rowStarts, len(rows.RowStart))
	for r, start := range rows.RowStart {
		b.rowStarts[r] = int(start)
	}
	var values []float32
	if len(rows.Values) > 0 {
		values = rows.Values
	}
	p.BindSparse(g.sparse, b.rowStarts, rows.Indices, values)
}

// ParamValues returns the values of one parameter.
func ParamValues(params []float32, p autodiff.Param) []float32 { return params[p.Offset:][:p.Len] }
