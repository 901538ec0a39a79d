// Package cpu is the back end that runs on the host, on the SIMD loops of package kernel.
package cpu

import (
	"unsafe"

	"github.com/descent/descent/internal/device"
	"github.com/descent/descent/internal/ir"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/num"
	"github.com/descent/descent/internal/pool"
)

type backend[T device.Float] struct{}

// Instantiating the back ends here spares each importing package from compiling them again.
var (
	backend32 device.Backend[float32] = backend[float32]{}
	backend64 device.Backend[float64] = backend[float64]{}
)

// Backend returns the CPU back end.
func Backend[T device.Float]() device.Backend[T] {
	if b, ok := backend32.(device.Backend[T]); ok {
		return b
	}
	return backend64.(device.Backend[T])
}

// A program is what the clones of an executor share.
type program struct {
	*ir.Allocation
	plan         *ir.Plan
	minShardRows int // see shardCount; zero if a batch is never sharded
	scratchSize  int // elements for each worker
}

// NewBuffer implements [device.Backend].
func (backend[T]) NewBuffer(n int) (device.Buffer[T], error) { return View(new(make([]T, n))), nil }

// Compile implements [device.Backend].
func (backend[T]) Compile(plan *ir.Plan) (device.Executable[T], error) {
	p, rows := &program{plan: plan, minShardRows: chooseMinShardRows(plan), scratchSize: tileSize}, plan.MaxRows
	if p.minShardRows > 0 {
		rows = min(rows, 2*p.minShardRows)
	}
	p.Allocation = plan.Allocate(rows, func(n *ir.Node) ir.Storage {
		k := kernelOf[T](n.Op)
		if k.memory == nil {
			return ir.Storage{InPlace: k.inPlace}
		}
		storage, scratchSize := k.memory(n, rows)
		p.scratchSize = max(p.scratchSize, ir.Align(scratchSize))
		return storage
	})
	return &executor[T]{program: p}, nil
}

// An executor runs a program on the host.
type executor[T device.Float] struct {
	*program
	arguments *device.Arguments[T]
	spaces    [][]T
	// The executor works on rowCount rows of the batch from firstRow on: all, or a shard.
	firstRow, rowCount int

	forward, backward []instruction[T]
	sharding          *sharding[T]
	workers           *pool.Pool
	spreader          pool.Spreader
	workspaces        []workspace[T]
	product           kernel.Product[T]
	current           *instruction[T]
	task              func(worker, index int)
}

// A workspace is one worker's private memory.
type workspace[T device.Float] struct {
	scratch []T
	sparse  kernel.SparseRow[T]
	packing kernel.Workspace[T]
	product kernel.Product[T]
}

// Clone implements [device.Executable].
func (e *executor[T]) Clone() device.Executable[T] { return &executor[T]{program: e.program} }

// Bytes implements [device.Executable].
func (e *executor[T]) Bytes(workerCount int) int64 {
	elements := e.ArenaSize + workerCount*e.scratchSize
	if shards := e.shardCount(e.plan.MaxRows); shards > 1 {
		elements += workerCount*(e.ArenaSize+e.scratchSize) + shards*ir.Align(e.plan.ParamCount)
	}
	return int64(elements) * int64(unsafe.Sizeof(T(0)))
}

// Output implements [device.Executable].
func (e *executor[T]) Output(index int) []T {
	slot := &e.Outputs[index]
	return e.spaces[slot.Space][slot.Offset:][:slot.Shape.Size(e.rowCount)]
}

// Run implements [device.Executable].
func (e *executor[T]) Run(arguments *device.Arguments[T]) error {
	e.workers = arguments.Workers
	e.allocate()
	e.bind(arguments, 0, arguments.BatchSize)
	var gradient []T
	if arguments.Gradient != nil {
		gradient = Data(arguments.Gradient)
	}
	shards := e.shardCount(e.rowCount)
	if shards == 1 {
		e.execute(gradient)
		return nil
	}
	if e.sharding == nil {
		e.sharding = newSharding(e)
	}
	e.Output(0)[0] = T(e.sharding.run(shards, gradient))
	return nil
}

// allocate creates whatever memory is still missing.
func (e *executor[T]) allocate() {
	for len(e.workspaces) < e.workers.Size() {
		e.workspaces = append(e.workspaces, workspace[T]{scratch: kernel.Aligned[T](e.scratchSize)})
	}
	if e.spaces != nil {
		return
	}
	e.task = e.runTask
	e.spaces = make([][]T, ir.InputSpace+len(e.plan.Inputs))
	arena := kernel.Aligned[T](e.ArenaSize)
	e.spaces[ir.ArenaSpace] = arena
	for _, constant := range e.Constants {
		kernel.Convert(arena[constant.Out.Offset:][:len(constant.Node.Data)], constant.Node.Data)
	}
	e.forward = e.lower(e.Instructions[:e.ForwardCount])
	e.backward = e.lower(e.Instructions[e.ForwardCount:])
}

// bind selects the rows in [from, to) of the arguments' batch.
func (e *executor[T]) bind(arguments *device.Arguments[T], from, to int) {
	e.arguments, e.firstRow, e.rowCount = arguments, from, to-from
	e.spaces[ir.ParamSpace] = Data(arguments.Params)
	for i, input := range e.plan.Inputs {
		values := arguments.Inputs[i].Values
		if from > 0 && e.plan.Reads[i] && input.Op == ir.Input && input.Shape.IsBatched() {
			values = values[input.Shape.Size(from):]
		}
		e.spaces[ir.InputSpace+i] = values
	}
}

func (e *executor[T]) execute(gradient []T) {
	e.spaces[ir.GradientSpace] = gradient
	e.runInstructions(e.forward)
	if gradient != nil {
		e.runInstructions(e.backward)
	}
}

func (e *executor[T]) runInstructions(instructions []instruction[T]) {
	for i := range instructions {
		s := &instructions[i]
		if s.grain == 0 {
			s.run(s, taskRange{})
		} else if units := s.unitCount(); units <= s.grain {
			s.run(s, taskRange{hi: units})
		} else {
			e.current = s
			e.spreader.Run(e.workers, num.CeilDiv(units, s.grain), e.task)
		}
	}
}

func (e *executor[T]) runTask(worker, index int) {
	s := e.current
	s.run(s, taskRange{worker, index * s.grain, min((index+1)*s.grain, s.unitCount())})
}
