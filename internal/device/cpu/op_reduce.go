package cpu

import (
	"math"

	"github.com/descent/descent/internal/ir"
	"github.com/descent/descent/internal/kernel"
)

func sumElements[T kernel.Float](s *instruction[T], _ taskRange) {
	s.result()[0] = T(kernel.Sum(s.arg(0)))
}
func storeBatchSize[T kernel.Float](s *instruction[T], _ taskRange) {
	s.result()[0] = T(s.executor.arguments.BatchSize)
}

func dotElements[T kernel.Float](s *instruction[T], _ taskRange) {
	a, b := s.arg(0), s.arg(1)
	total := kernel.Dot(a, b)
	if math.IsNaN(total) && s.node.Attr.Chained {
		total = 0
		for i := range a {
			total += float64(ir.ChainProduct(a[i], b[i]))
		}
	}
	s.result()[0] = T(total)
}

func sumRows[T kernel.Float](s *instruction[T], r taskRange) {
	y, x := s.result(), s.arg(0)
	cols := len(x) / len(y)
	for i := r.lo; i < r.hi; i++ {
		y[i] = T(kernel.Sum(x[i*cols:][:cols]))
	}
}

func sumColumns[T kernel.Float](s *instruction[T], _ taskRange) {
	y, x, cols := s.result(), s.arg(0), s.node.Attr.Count
	rows := len(x) / len(y)
	clear(y)
	for start := 0; start < len(y); start += cols {
		kernel.ColumnSums(y[start:][:cols], x[start*rows:][:rows*cols], rows, cols)
	}
}

func broadcast[T kernel.Float](s *instruction[T], _ taskRange) {
	y, x, cols := s.result(), s.arg(0), s.node.Attr.Count
	copies := len(y) / len(x)
	for start := 0; start < len(x); start += cols {
		block := y[start*copies:][:copies*cols]
		if cols == 1 {
			fillElements(block, x[start])
			continue
		}
		for i := range copies {
			copy(block[i*cols:][:cols], x[start:])
		}
	}
}
