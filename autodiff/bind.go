package autodiff

import (
	"cmp"
	"fmt"

	"github.com/descent/descent/internal/device"
	"github.com/descent/descent/internal/ir"
)

// Inputs returns the inputs that must be bound before a run.
func (p *Program[T]) Inputs() []Value {
	var inputs []Value
	for i, input := range p.plan.Inputs {
		if p.plan.Reads[i] {
			inputs = append(inputs, p.graph.wrap(input))
		}
	}
	return inputs
}

// Bind makes later runs read a [Graph.Input] from data, row by row, without
// copying it. The length of data sets the rows of the batch. An error here or
// in the other Bind methods is reported by the next run.
func (p *Program[T]) Bind(input Value, data []T) {
	n := input.node()
	binding := p.unbind(n, ir.Input)
	if binding == nil {
		return
	}
	rowSize := n.Shape.Size(1)
	rows := len(data) / rowSize
	if rows == 0 || len(data) != rows*rowSize || rows > 1 && !n.Shape.IsBatched() {
		p.bindErr = fmt.Errorf("autodiff: %d numbers do not fill input %q of shape %v", len(data), n.Name, n.Shape)
		return
	}
	binding.Rows, binding.Values = rows, data
}

// BindIndices is [Program.Bind] for a [Graph.Indices] input. Bind them again
// after changing them, since this is where their range is checked.
func (p *Program[T]) BindIndices(input Value, indices []int32) {
	binding := p.unbind(input.node(), ir.Indices)
	if binding != nil && p.checkIndices(input.node(), indices) {
		binding.Rows, binding.Indices = len(indices), indices
	}
}

// BindSparse is [Program.BindIndices] for a [Graph.Sparse] input. Row i has the
// entries from starts[i] up to starts[i+1] of cols and values, so a slice of
// starts selects a run of rows. Nil values are all ones.
func (p *Program[T]) BindSparse(input Value, starts []int, cols []int32, values []T) {
	binding := p.unbind(input.node(), ir.Sparse)
	if binding == nil || len(starts) == 0 {
		return
	}
	end := 0
	for _, start := range starts {
		if start < end || start > len(cols) || (values != nil && start > len(values)) {
			p.bindErr = fmt.Errorf("autodiff: the row starts of input %q must rise from 0 to at most its number of entries", input.Name())
			return
		}
		end = start
	}
	if p.checkIndices(input.node(), cols[starts[0]:end]) {
		*binding = device.Input[T]{Rows: len(starts) - 1, Values: values, Indices: cols, Starts: starts}
	}
}

// unbind returns the emptied binding of an input, or nil if the plan has no such input.
func (p *Program[T]) unbind(input *ir.Node, kind ir.Op) *device.Input[T] {
	if input.Graph != p.plan.Graph || input.Op != kind || input.Attr.Offset >= len(p.plan.Inputs) {
		p.bindErr = fmt.Errorf("autodiff: data was bound to a value that the graph did not declare with %s", kind)
		return nil
	}
	binding := &p.arguments.Inputs[input.Attr.Offset]
	binding.Rows = 0
	return binding
}

func (p *Program[T]) checkIndices(input *ir.Node, indices []int32) bool {
	limit := input.Attr.Count
	for _, index := range indices {
		if index < 0 || int(index) >= limit {
			p.bindErr = fmt.Errorf("autodiff: input %q holds index %d, outside [0, %d)", input.Name, index, limit)
			return false
		}
	}
	return true
}

// setBatchSize takes the rows of the batch from the bound inputs, if they agree.
func (p *Program[T]) setBatchSize() error {
	if err := p.bindErr; err != nil {
		p.bindErr = nil
		return err
	}
	plan, rows := p.plan, 0
	unreadRows := 0 // a result that does not vary by row still has the batch's rows
	for i, input := range plan.Inputs {
		switch bound := p.arguments.Inputs[i].Rows; {
		case !plan.Reads[i]:
			if input.Shape.IsBatched() && bound <= plan.MaxRows {
				unreadRows = max(unreadRows, bound)
			}
		case bound == 0:
			return fmt.Errorf("autodiff: no rows are bound to input %q", input.Name)
		case !input.Shape.IsBatched():
		case bound > plan.MaxRows:
			return fmt.Errorf("autodiff: input %q has %d rows and the program was planned for at most %d", input.Name, bound, plan.MaxRows)
		case rows != 0 && bound != rows:
			return fmt.Errorf("autodiff: input %q has %d rows and the inputs before it have %d", input.Name, bound, rows)
		default:
			rows = bound
		}
	}
	p.arguments.BatchSize = cmp.Or(rows, unreadRows)
	if p.arguments.BatchSize == 0 && plan.Batched {
		return fmt.Errorf("autodiff: no input is bound to a batch of 1 to %d rows", plan.MaxRows)
	}
	return nil
}
