package autodiff

import (
	"fmt"
	"math/rand/v2"

	"github.com/descent/descent/internal/ir"
	"github.com/descent/descent/internal/num"
)

// A Param is a named, row-major view of the flat buffer that holds all of a
// graph's parameters in the order of their declaration.
type Param struct {
	Name        string
	Shape       []int
	Offset, Len int
}

// An Init gives the starting value of element i of a parameter.
type Init func(i int, random *rand.Rand) float64

// Fill starts a parameter at the given values, repeated as often as needed.
func Fill(values ...float64) Init {
	if len(values) == 0 {
		return nil
	}
	return func(i int, _ *rand.Rand) float64 { return values[i%len(values)] }
}

// Normal draws starting values from a normal distribution about zero.
func Normal(stdDev float64) Init {
	return func(_ int, random *rand.Rand) float64 { return stdDev * random.NormFloat64() }
}

// Uniform draws starting values evenly from (−limit, limit).
func Uniform(limit float64) Init {
	return func(_ int, random *rand.Rand) float64 { return limit * (2*random.Float64() - 1) }
}

// Param declares a variable to descend on: a scalar, or a tensor of
// the given dimensions. Its name must be new to the graph.
func (g *Graph) Param(name string, dims ...int) Value {
	s, err := ir.NewShape(dims...)
	_, declared := g.inits[name]
	switch {
	case err != nil:
		return g.Fail("Param", "%q: %v", name, err)
	case s.IsBatched():
		return g.Fail("Param", "%q cannot have a Batch dimension", name)
	case declared:
		return g.Fail("Param", "%q is declared twice", name)
	}
	g.inits[name] = nil
	return g.wrap(g.ir.Param(name, s))
}

// Init sets where [Start] starts the parameter v, in place of zero, and returns v.
func (v Value) Init(init Init) Value {
	if op := v.node().Op; op != ir.Param {
		return v.Graph().Fail("Init", "the result of %s is not a parameter", op)
	}
	v.Graph().inits[v.Name()] = init
	return v
}

// NumParams returns the length of the flat parameter buffer.
func (g *Graph) NumParams() int { return g.ir.ParamCount }

// Params describes the flat parameter buffer.
func (g *Graph) Params() []Param {
	views := make([]Param, len(g.ir.Params))
	for i, p := range g.ir.Params {
		views[i] = Param{Name: p.Name, Shape: p.Shape.Dims(), Offset: p.Attr.Offset, Len: p.Shape.Size(0)}
	}
	return views
}

// Start returns a parameter buffer with the starting values that the seed gives.
func Start[T Float](g *Graph, seed uint64) []T {
	params := make([]T, g.ir.ParamCount)
	for stream, p := range g.ir.Params {
		init := g.inits[p.Name]
		if init == nil {
			continue
		}
		random := rand.New(rand.NewPCG(num.Mix(seed), num.Mix(uint64(stream))))
		for i := range p.Shape.Size(0) {
			params[p.Attr.Offset+i] = T(init(i, random))
		}
	}
	return params
}

// View returns the part of a parameter or gradient buffer that belongs to the
// named parameter.
func View[T Float](g *Graph, buffer []T, name string) ([]T, error) {
	if len(buffer) != g.ir.ParamCount {
		return nil, fmt.Errorf("autodiff: the buffer holds %d numbers and the graph has %d parameters", len(buffer), g.ir.ParamCount)
	}
	for _, p := range g.ir.Params {
		if p.Name == name {
			return buffer[p.Attr.Offset:][:p.Shape.Size(0)], nil
		}
	}
	return nil, fmt.Errorf("autodiff: no parameter is named %q", name)
}
