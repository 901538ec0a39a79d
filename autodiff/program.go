package autodiff

import (
	"fmt"

	"github.com/descent/descent/internal/device"
	"github.com/descent/descent/internal/device/cpu"
	"github.com/descent/descent/internal/ir"
	"github.com/descent/descent/internal/pool"
)

// A Program computes chosen values of a graph. It serves one goroutine at a
// time; [Program.Clone] makes one for another.
type Program[T Float] struct {
	graph        *Graph
	plan         *ir.Plan
	executable   device.Executable[T]
	arguments    device.Arguments[T]
	params, grad []T // that the arguments view
	spreader     pool.Spreader
	bindErr      error
}

// NewProgram plans the outputs for batches of up to maxRows rows, which is
// ignored if nothing has a [Batch] dimension. Dropout is off in a Program.
// Buffers are allocated by the first run.
func NewProgram[T Float](maxRows int, outputs ...Value) (*Program[T], error) {
	return compile[T](maxRows, outputs, false)
}

func compile[T Float](maxRows int, outputs []Value, training bool) (*Program[T], error) {
	plan, err := ir.NewPlan(maxRows, unwrapAll(outputs), training)
	if err != nil {
		return nil, err
	}
	executable, err := cpu.Backend[T]().Compile(plan)
	if err != nil {
		return nil, err
	}
	return newProgram(outputs[0].graph, plan, executable), nil
}

func newProgram[T Float](g *Graph, plan *ir.Plan, executable device.Executable[T]) *Program[T] {
	arguments := device.Arguments[T]{Inputs: make([]device.Input[T], len(plan.Inputs)), Step: -1}
	return &Program[T]{graph: g, plan: plan, executable: executable, arguments: arguments}
}

// Clone returns a program with the same plan, buffers of its own and nothing
// bound. Any goroutine may call it.
func (p *Program[T]) Clone() *Program[T] { return newProgram(p.graph, p.plan, p.executable.Clone()) }

// Bytes returns the size of the buffers that the first run allocates.
// Parameters, gradients and inputs are the caller's and are not counted.
func (p *Program[T]) Bytes() int64 { return p.executable.Bytes(p.arguments.Workers.Size()) }

// SetThreads spreads large operations over n threads, or over all if n is zero.
// Results are bitwise equal at any count. A program starts with one thread; after
// asking for more, end them with [Program.Close].
func (p *Program[T]) SetThreads(n int) {
	p.Close()
	p.arguments.Workers = pool.New(n)
}

// Close returns the program to one thread.
func (p *Program[T]) Close() {
	p.arguments.Workers.Close()
	p.arguments.Workers = nil
}

// Parallel runs n tasks on the threads of [Program.SetThreads], so that an
// optimizer can share them.
func (p *Program[T]) Parallel(n int, task func(worker, index int)) {
	p.spreader.Run(p.arguments.Workers, n, task)
}

// SetPosition says how many rows of the sequence come before those of the next
// run, for [Value.CachedAttention]. Zero starts a new sequence.
func (p *Program[T]) SetPosition(position int) { p.arguments.Position = position }

// Run computes the outputs from the flat parameter buffer and the bound inputs.
func (p *Program[T]) Run(params []T) error { return p.run(params, nil) }

func (p *Program[T]) run(params, grad []T) error {
	a := &p.arguments
	if len(params) != p.plan.ParamCount {
		return fmt.Errorf("autodiff: %d parameters were given and the graph has %d", len(params), p.plan.ParamCount)
	}
	if grad != nil && len(grad) != len(params) {
		return fmt.Errorf("autodiff: the gradient has length %d and there are %d parameters", len(grad), len(params))
	}
	if err := p.setBatchSize(); err != nil {
		return err
	}
	if limit := p.plan.CacheLength; limit > 0 && (a.Position < 0 || a.Position > limit-a.BatchSize) {
		return fmt.Errorf("autodiff: CachedAttention: %d rows at position %d do not fit a sequence of %d", a.BatchSize, a.Position, limit)
	}
	p.params, p.grad = params, grad
	a.Params, a.Gradient = cpu.View(&p.params), nil
	if grad != nil {
		a.Gradient = cpu.View(&p.grad)
	}
	return p.executable.Run(a)
}

// Output returns output i of the last successful run, row by row. The caller
// must not change it, and the next run overwrites it.
func (p *Program[T]) Output(i int) []T { return p.executable.Output(i) }
