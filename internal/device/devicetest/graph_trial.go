package devicetest

import (
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/descent/descent/autodiff"
	"github.com/descent/descent/internal/device"
	"github.com/descent/descent/internal/ir"
)

const batch = autodiff.Batch

// A Trial traces one case on random shapes. Every operand depends on parameters,
// so that finite differences of the parameters test each operand's derivative.
type Trial struct {
	*autodiff.Graph
	random     *rand.Rand
	rows, m, n int
	inputs     []*device.Input[float64] // in order of declaration
}

// NewTrial returns an empty graph whose sizes and data follow from the seed.
func NewTrial(seed uint64) *Trial {
	random := rand.New(rand.NewPCG(seed, 0))
	return &Trial{Graph: autodiff.New(), random: random, rows: 1 + random.IntN(7), m: 1 + random.IntN(5), n: 1 + random.IntN(19)}
}

func (c *Trial) addInput() *device.Input[float64] {
	c.inputs = append(c.inputs, &device.Input[float64]{Rows: c.rows})
	return c.inputs[len(c.inputs)-1]
}

// uniform returns an operand with elements in (lo, hi).
func (c *Trial) uniform(lo, hi float64, dims ...int) autodiff.Value {
	if len(dims) > 0 && dims[0] == batch {
		rows := c.uniform(lo, hi, append([]int{c.rows}, dims[1:]...)...)
		index, input := c.Indices("row", c.rows), c.addInput()
		for i := range c.rows {
			input.Indices = append(input.Indices, int32(i))
		}
		return rows.Lookup(index)
	}
	name := strconv.Itoa(c.NumParams())
	return c.Param(name, dims...).Init(func(int, *rand.Rand) float64 { return float64(float32(lo + (hi-lo)*c.random.Float64())) })
}

// Operand returns a value of the given dimensions that depends on a new parameter.
func (c *Trial) Operand(dims ...int) autodiff.Value { return c.uniform(-1.5, 1.5, dims...) }

func (c *Trial) randomShape() []int {
	return [][]int{{}, {c.n}, {c.m, c.n}, {batch}, {batch, c.n}, {batch, c.m, c.n}, {2, c.m, 1, c.n}}[c.random.IntN(7)]
}

// broadcastPair returns two operands whose shapes broadcast in one of the allowed ways.
func (c *Trial) broadcastPair(lo, hi float64) (a, b autodiff.Value) {
	shapes := [][2][]int{
		{{}, {}}, {{c.n}, {c.n}}, {{c.n}, {}}, {{batch}, {}}, {{batch}, {batch, 1}}, {{c.m, c.n}, {c.n}}, {{c.m, c.n}, {c.m, 1}},
		{{batch, c.n}, {batch, c.n}}, {{batch, c.n}, {c.n}}, {{batch, c.n}, {batch}}, {{batch, c.n}, {}},
		{{batch, c.m, c.n}, {c.m, 1}}, {{batch, c.m, c.n}, {batch, 1, c.n}}, {{batch, c.m, c.n}, {batch}}, {{2, c.m, 3, c.n}, {c.m, 1, c.n}},
	}[c.random.IntN(15)]
	first := c.random.IntN(2)
	return c.uniform(lo, hi, shapes[first]...), c.uniform(lo, hi, shapes[1-first]...)
}

func (c *Trial) labels(classes int) autodiff.Value {
	v, input := c.Indices("labels", classes), c.addInput()
	for range c.rows {
		input.Indices = append(input.Indices, c.random.Int32N(int32(classes)))
	}
	return v
}

func (c *Trial) sparseRows(cols int) autodiff.Value {
	v, input := c.Sparse("sparse", cols), c.addInput()
	input.Starts = []int{0}
	for range c.rows {
		for range c.random.IntN(4) {
			input.Indices = append(input.Indices, c.random.Int32N(int32(cols)))
			input.Values = append(input.Values, float64(c.random.IntN(7)-3))
		}
		input.Starts = append(input.Starts, len(input.Indices))
	}
	return v
}

// Project reduces y to a loss with a different weight on every element.
func (c *Trial) Project(y autodiff.Value) autodiff.Value {
	weights, input := c.Input("weights", y.Shape()...), c.addInput()
	for range ir.NodeOf(y).Shape.Size(c.rows) {
		input.Values = append(input.Values, float64(c.random.IntN(17)-8)/8)
	}
	return y.Mul(weights).Sum()
}

// A Compiled is a trial's output, compiled for a back end and bound to the trial's inputs.
type Compiled[T device.Float] struct {
	device.Executable[T]
	Plan      *ir.Plan
	t         testing.TB
	backend   device.Backend[T]
	arguments device.Arguments[T]
}

// Compile plans y, with its gradient if training, for a capacity that may exceed the trial's rows.
func Compile[T device.Float](t testing.TB, backend device.Backend[T], c *Trial, y autodiff.Value, training bool) *Compiled[T] {
	t.Helper()
	plan, err := ir.NewPlan(c.rows+c.random.IntN(3), []*ir.Node{ir.NodeOf(y)}, training)
	if err != nil {
		t.Fatal(err)
	}
	executable, err := backend.Compile(plan)
	if err != nil {
		t.Fatal(err)
	}
	arguments := device.Arguments[T]{BatchSize: c.rows, Seed: 1, Step: 2}
	for _, input := range c.inputs {
		arguments.Inputs = append(arguments.Inputs, device.Input[T]{Rows: input.Rows, Values: convertSlice[T](input.Values), Indices: input.Indices, Starts: input.Starts})
	}
	return &Compiled[T]{executable, plan, t, backend, arguments}
}

// Evaluate returns the output and, if the plan has one, the gradient at x.
func (c *Compiled[T]) Evaluate(x []float64) (output, gradient []float64) {
	c.t.Helper()
	host := slices.Repeat([]T{T(math.NaN())}, len(x)) // so that an element which is not written shows
	c.arguments.Params = c.upload(convertSlice[T](x))
	if c.Plan.Training {
		c.arguments.Gradient = c.upload(host)
	}
	err := c.Run(&c.arguments)
	if err == nil && c.Plan.Training {
		err = c.arguments.Gradient.Download(host)
	}
	if err != nil {
		c.t.Fatal(err)
	}
	return convertSlice[float64](c.Output(0)), convertSlice[float64](host)
}

func (c *Compiled[T]) upload(host []T) device.Buffer[T] {
	buffer, err := c.backend.NewBuffer(len(host))
	if err == nil {
		err = buffer.Upload(host)
	}
	if err != nil {
		c.t.Fatal(err)
	}
	return buffer
}

func convertSlice[To, From device.Float](x []From) []To {
	var y []To
	for _, v := range x {
		y = append(y, To(v))
	}
	return y
}
