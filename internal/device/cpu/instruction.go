package cpu

import (
	"github.com/descent/descent/internal/device"
	"github.com/descent/descent/internal/ir"
	"github.com/descent/descent/internal/num"
)

// taskElements is about how many elements one task of a split op covers: enough
// to outweigh handing it to another core.
const taskElements = 8192

// An instruction is one op ready to run, or a sequence of ops on scalars.
type instruction[T device.Float] struct {
	executor *executor[T]
	node     *ir.Node
	out      operand
	in       []operand
	run      func(*instruction[T], taskRange)
	split    split
	grain    int // units in a task
	scalars  []scalarInstruction
}

// An operand is a slot in matrix form.
type operand struct {
	address
	rows, cols int // rows for each row of the batch, if batched
	batched    bool
}

type address struct{ space, offset int }

// A taskRange is the units of an instruction that one worker computes.
type taskRange struct{ worker, lo, hi int }

func newOperand(s ir.Slot) operand {
	return operand{address{s.Space, s.Offset}, s.Shape.Rows(1), s.Shape.Cols(), s.Shape.IsBatched()}
}

func (o *operand) rowCount(batchSize int) int {
	if o.batched {
		return o.rows * batchSize
	}
	return o.rows
}

// lower binds each instruction to its kernel, and merges adjacent ops on scalars.
func (e *executor[T]) lower(planned []ir.Instruction) []instruction[T] {
	var lowered []instruction[T]
	for i := range planned {
		p := &planned[i]
		if scalar, ok := newScalarInstruction(p); ok {
			if len(lowered) == 0 || lowered[len(lowered)-1].scalars == nil {
				lowered = append(lowered, instruction[T]{executor: e, run: runScalars[T]})
			}
			last := &lowered[len(lowered)-1]
			last.scalars = append(last.scalars, scalar)
			continue
		}
		k, in := kernelOf[T](p.Node.Op), make([]operand, len(p.In))
		for j, slot := range p.In {
			in[j] = newOperand(slot)
		}
		lowered = append(lowered, instruction[T]{
			executor: e, node: p.Node, out: newOperand(p.Out), in: in, run: k.run, split: k.split, grain: grainOf(p.Node, k.split),
		})
	}
	return lowered
}

// grainOf depends on shapes alone, so results do not depend on the workers.
func grainOf(n *ir.Node, s split) int {
	switch s {
	case byElement:
		return taskElements
	case byRow:
		widest := n.Shape.Cols()
		for _, x := range n.In {
			if x.Op != ir.Sparse {
				widest = max(widest, x.Shape.Cols())
			}
		}
		return max(1, taskElements/widest)
	case byHead:
		return 1
	}
	return 0
}

func (s *instruction[T]) unitCount() int {
	rows := s.out.rowCount(s.executor.rowCount)
	switch s.split {
	case byElement:
		return rows * s.out.cols
	case byHead:
		return num.CeilDiv(rows, s.node.Attr.Length) * s.node.Attr.Count
	}
	return rows
}

func (s *instruction[T]) data(o *operand) []T {
	return s.executor.spaces[o.space][o.offset:][:o.rowCount(s.executor.rowCount)*o.cols]
}

func (s *instruction[T]) result() []T   { return s.data(&s.out) }
func (s *instruction[T]) arg(i int) []T { return s.data(&s.in[i]) }
func (s *instruction[T]) workspace(r taskRange) *workspace[T] {
	return &s.executor.workspaces[r.worker]
}

// saved returns the extra [ir.Storage] of the node whose result is o.
func (s *instruction[T]) saved(o *operand) []T {
	return s.executor.spaces[o.space][o.offset+ir.Align(o.rowCount(s.executor.Rows)*o.cols):]
}

// indexedInput returns the first operand of an op on ir.Indices or ir.Sparse, for the whole batch.
func (s *instruction[T]) indexedInput() *device.Input[T] {
	return &s.executor.arguments.Inputs[s.in[0].space-ir.InputSpace]
}

// indices returns the executor's rows of an ir.Indices operand.
func (s *instruction[T]) indices() []int32 {
	return s.indexedInput().Indices[s.executor.firstRow:][:s.executor.rowCount]
}

// sliceRows returns the rows in r of a matrix of the given width.
func sliceRows[T device.Float](x []T, r taskRange, cols int) []T { return x[r.lo*cols : r.hi*cols] }
