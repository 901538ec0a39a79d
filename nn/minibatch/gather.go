package minibatch

import (
	"github.com/descent/descent/autodiff"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/num"
)

const (
	taskElements     = 1 << 14 // about how many one thread gathers at a time
	prefetchElements = 1 << 11 // how far prefetching runs ahead in a large batch
)

// A gatherer copies examples next to one another. They come from all over
// memory, so a second thread doubles the speed of a large batch.
type gatherer[T autodiff.Float] struct {
	data, buffer []T
	size         int // elements in an example
	parallel     func(n int, task func(worker, index int))
	task         func(worker, index int)

	examples  []int
	taskCount int
}

func newGatherer[T autodiff.Float](data []T, size, maxExamples int, parallel func(int, func(int, int))) *gatherer[T] {
	g := &gatherer[T]{data: data, buffer: make([]T, maxExamples*size), size: size, parallel: parallel}
	g.task = g.copyRange
	return g
}

// gather returns the examples, of which the last may be the data's short one.
func (g *gatherer[T]) gather(examples, next []int) []T {
	fullCount := len(examples)
	if (examples[fullCount-1]+1)*g.size > len(g.data) {
		fullCount--
	}
	if cells := fullCount * g.size; cells <= taskElements {
		kernel.Gather(g.buffer, g.data, g.size, examples[:fullCount], next)
	} else {
		g.examples, g.taskCount = examples[:fullCount], 2*num.CeilDiv(cells, 2*taskElements)
		g.parallel(g.taskCount, g.task)
	}
	return appendExamples(g.buffer[:fullCount*g.size], g.data, examples[fullCount:], g.size)
}

func (g *gatherer[T]) copyRange(_, task int) {
	n := len(g.examples)
	from, to := task*n/g.taskCount, (task+1)*n/g.taskCount
	ahead := g.examples[min(from+num.CeilDiv(prefetchElements, g.size), n):]
	kernel.Gather(g.buffer[from*g.size:], g.data, g.size, g.examples[from:to], ahead)
}

func appendExamples[E autodiff.Float | int32](dst, data []E, examples []int, size int) []E {
	for _, example := range examples {
		if size == 1 {
			dst = append(dst, data[example])
		} else {
			dst = append(dst, data[example*size:min((example+1)*size, len(data))]...)
		}
	}
	return dst
}

type sparseRows[T autodiff.Float] struct {
	starts []int
	cols   []int32
	values []T
}

// gather replaces the rows of s, whose buffers grow to the fullest batch.
func (s *sparseRows[T]) gather(all sparseRows[T], examples []int, length int) {
	s.starts, s.cols, s.values = s.starts[:1], s.cols[:0], s.values[:0]
	for _, example := range examples {
		for row := example * length; row < min((example+1)*length, len(all.starts)-1); row++ {
			lo, hi := all.starts[row], all.starts[row+1]
			s.cols = append(s.cols, all.cols[lo:hi]...)
			if all.values != nil {
				s.values = append(s.values, all.values[lo:hi]...)
			}
			s.starts = append(s.starts, len(s.cols))
		}
	}
}
