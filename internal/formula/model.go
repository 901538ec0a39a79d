package formula

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/descent/descent/autodiff"
	"github.com/descent/descent/internal/loss"
	"github.com/descent/descent/internal/syntax"
)

// TileRows limits the rows of one run of a [Program], so that they stay in the L1 cache.
const TileRows = 512

// A Model is a formula whose names are resolved to parameters and columns.
type Model struct {
	Text       string         `json:"text"`
	Parameters []string       `json:"parameters"`
	Columns    map[string]int `json:"columns"` // the dense feature that each name stands for
}

// A Curve is a compiled model. Its programs are for cloning.
type Curve struct {
	// Features lists the dense features that Outputs and Jacobian take as columns.
	Features []int
	// Outputs gives what the loss compares with the target. Jacobian gives that,
	// and then its derivative in each parameter.
	Outputs, Jacobian *Program
	// Target gives the left side from the target's column. It is nil if that is the column itself.
	Target *Program
	// TargetText is the left side as it was typed, if Target is set.
	TargetText string
}

// Compile builds the model for a loss. Its right side is the target's mean,
// and the output is the loss's link of that.
func (m *Model) Compile(kind loss.Kind, withJacobian bool) (*Curve, error) {
	key := fmt.Sprintf("%q %q %#v %s %t", m.Text, m.Parameters, m.Columns, kind, withJacobian)
	return curveCache.get(key, func() (*Curve, error) { return m.compile(kind, withJacobian) })
}

var curveCache lastValueCache[*Curve]

func (m *Model) compile(kind loss.Kind, withJacobian bool) (*Curve, error) {
	left, right, err := ParseModel(m.Text)
	if err != nil {
		return nil, err
	}
	c, g, values := &Curve{}, autodiff.New(), map[string]value{}
	var parameters, inputs []value
	for _, name := range m.Parameters {
		values[name] = g.Param(name)
		parameters = append(parameters, values[name])
	}
	for _, name := range slices.Sorted(maps.Keys(m.Columns)) {
		values[name] = g.Input(name, autodiff.Batch)
		inputs, c.Features = append(inputs, values[name]), append(c.Features, m.Columns[name])
	}
	z := kind.Family().Link.Graph(right.Build(g, values))
	if len(z.Shape()) == 0 { // it is the same in every row
		inputs = append(inputs, g.Input("", autodiff.Batch))
		z = z.Add(inputs[len(inputs)-1])
	}
	c.Outputs, err = newProgram(inputs, z)
	if err == nil && withJacobian {
		c.Jacobian, err = newProgram(inputs, slices.Insert(z.Jacobian(parameters...), 0, z)...)
	}
	if err == nil && left != nil && left.Root.Kind != syntax.NameNode {
		c.TargetText = left.String()
		c.Target, err = compileTarget(left, kind)
	}
	return c, err
}

// TargetName returns the one column that the left side of a model names.
func TargetName(left *Expression) (Name, error) {
	names := left.Names()
	if len(names) > 1 {
		names = slices.DeleteFunc(names, func(n Name) bool { return n.Constant })
	}
	switch len(names) {
	case 0:
		return Name{}, left.source.ErrorAt(0, "the left side must name the column to predict")
	case 1:
		return names[0], nil
	}
	return Name{}, names[1].Errorf("the left side may name only the column to predict; move %q to the right", names[1].Text)
}

func compileTarget(left *Expression, kind loss.Kind) (*Program, error) {
	if kind.Family().Link != loss.IdentityLink {
		return nil, left.source.ErrorAt(0, "the %s loss takes a column as it is on the left side", kind)
	}
	name, err := TargetName(left)
	if err != nil {
		return nil, err
	}
	g := autodiff.New()
	y := g.Input(name.Text, autodiff.Batch)
	return newProgram([]value{y}, left.Build(g, map[string]value{name.Text: y}))
}

// Check reports whether a model read from a file suits rows with the given number of features.
func (m *Model) Check(features int) error {
	if m == nil {
		return errors.New("the formula is missing")
	}
	for name, feature := range m.Columns {
		if feature < 0 || feature >= features {
			return fmt.Errorf("the formula's %q is none of the inputs", name)
		}
	}
	return nil
}

// A Program computes a tile of rows, for one goroutine.
type Program struct {
	program *autodiff.Program[float64]
	inputs  []value
	columns []float64
	clones  *sync.Pool // of released clones
}

func newProgram(inputs []value, outputs ...value) (*Program, error) {
	program, err := autodiff.NewProgram[float64](TileRows, outputs...)
	return &Program{program: program, inputs: inputs, clones: &sync.Pool{}}, err
}

// Clone returns a program that can run, or nil for nil.
func (p *Program) Clone() *Program {
	if p == nil {
		return nil
	}
	if clone, ok := p.clones.Get().(*Program); ok {
		return clone
	}
	return &Program{p.program.Clone(), p.inputs, make([]float64, len(p.inputs)*TileRows), p.clones}
}

// Bytes is the memory of one clone.
func (p *Program) Bytes() int64 { return p.program.Bytes() + int64(8*len(p.inputs)*TileRows) }

// Release offers a clone that is no longer needed, or nil, to the next caller of Clone.
func (p *Program) Release() {
	if p != nil {
		p.clones.Put(p)
	}
}

// Column is where the caller puts input i before a run.
func (p *Program) Column(i, rows int) []float64 { return p.columns[i*TileRows:][:rows] }

// Run computes from 1 to TileRows rows, and returns the first output.
func (p *Program) Run(parameters []float64, rows int) []float64 {
	for i, input := range p.inputs {
		p.program.Bind(input, p.Column(i, rows))
	}
	if err := p.program.Run(parameters); err != nil {
		panic(err) // Compile fixed every size
	}
	return p.Output(0)
}

// Output returns an output of the last run. The caller must not change it.
func (p *Program) Output(i int) []float64 { return p.program.Output(i) }

// TransformTargets applies a [Curve.Target] to a tile of targets. A nil program leaves them as they are.
func (p *Program) TransformTargets(y []float64) []float64 {
	if p == nil {
		return y
	}
	copy(p.Column(0, len(y)), y)
	return p.Run(nil, len(y))
}
