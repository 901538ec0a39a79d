package minibatch

import (
	"fmt"
	"math"

	"github.com/descent/descent/autodiff"
	"github.com/descent/descent/internal/ir"
)

// A Feed is the data of one input of a graph, for all examples. The data is not
// copied, and must not change during a run. [New] reports a mistake in it.
type Feed[T autodiff.Float] struct {
	input  autodiff.Value
	rows   int
	values []T // of a dense input
	err    error
	// newLoader prepares for examples of length rows, at most maxRows at a time.
	newLoader func(p *autodiff.Program[T], length, maxRows int) loader
}

// A loader binds the given examples to a program, and may start fetching the next.
type loader func(examples, next []int)

// Dense feeds an [autodiff.Graph.Input] from row-major data.
func Dense[T autodiff.Float](input autodiff.Value, data []T) Feed[T] {
	shape := ir.NodeOf(input).Shape
	width := shape.Size(1)
	f := Feed[T]{input: input, values: data, rows: len(data) / width}
	switch {
	case input.Classes() > 0:
		f.err = newKindError(input, "Input")
	case !shape.IsBatched():
		f.err = fmt.Errorf("input %q has no Batch dimension", input.Name())
	case len(data)%width != 0:
		f.err = fmt.Errorf("the %d numbers of input %q are not whole rows of %d", len(data), input.Name(), width)
	}
	f.newLoader = func(p *autodiff.Program[T], length, maxRows int) loader {
		g := newGatherer(data, length*width, maxRows/length, p.Parallel)
		return func(examples, next []int) { p.Bind(input, g.gather(examples, next)) }
	}
	return f
}

// Weights is [Dense] for the row weights of an nn.WeightedMean, which it checks.
func Weights[T autodiff.Float](input autodiff.Value, weights []T) Feed[T] {
	for i, weight := range weights {
		if w := float64(weight); w < 0 || math.IsNaN(w) || math.IsInf(w, 1) {
			return Feed[T]{err: fmt.Errorf("weight %d is %v; it must be a finite number, zero or more", i, weight)}
		}
	}
	return Dense(input, weights)
}

// Indices feeds an [autodiff.Graph.Indices] input.
func Indices[T autodiff.Float](input autodiff.Value, indices []int32) Feed[T] {
	f := Feed[T]{input: input, rows: len(indices), err: checkIndices(input, "Indices", 1, indices)}
	f.newLoader = func(p *autodiff.Program[T], length, maxRows int) loader {
		batch := make([]int32, 0, maxRows)
		return func(examples, _ []int) { p.BindIndices(input, appendExamples(batch, indices, examples, length)) }
	}
	return f
}

// Sparse feeds an [autodiff.Graph.Sparse] input from data in the layout of
// [autodiff.Program.BindSparse].
func Sparse[T autodiff.Float](input autodiff.Value, starts []int, cols []int32, values []T) Feed[T] {
	end := 0
	for i, start := range starts {
		if start < end || start > len(cols) || (values != nil && start > len(values)) {
			return Feed[T]{err: fmt.Errorf("row %d of input %q starts at %d, out of order or past the entries", i, input.Name(), start)}
		}
		end = start
	}
	f := Feed[T]{input: input, rows: max(len(starts)-1, 0), err: checkIndices(input, "Sparse", 2, cols[:end])}
	f.newLoader = func(p *autodiff.Program[T], length, maxRows int) loader {
		all, batch := sparseRows[T]{starts, cols, values}, &sparseRows[T]{starts: make([]int, 1, maxRows+1)}
		return func(examples, _ []int) {
			batch.gather(all, examples, length)
			p.BindSparse(input, batch.starts, batch.cols, batch.values)
		}
	}
	return f
}

func newKindError(input autodiff.Value, declaration string) error {
	return fmt.Errorf("the feed of %q is for an input that is declared with Graph.%s", input.Name(), declaration)
}

func checkIndices(input autodiff.Value, declaration string, rank int, indices []int32) error {
	limit := input.Classes()
	if limit == 0 || len(input.Shape()) != rank {
		return newKindError(input, declaration)
	}
	for i, index := range indices {
		if index < 0 || int(index) >= limit {
			return fmt.Errorf("entry %d of input %q is %d, outside [0, %d)", i, input.Name(), index, limit)
		}
	}
	return nil
}
