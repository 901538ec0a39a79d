package cpu

import (
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/num"
)

func dropout[T kernel.Float](s *instruction[T], r taskRange) {
	y, x, attr, arguments := s.result()[r.lo:r.hi], s.arg(0)[r.lo:r.hi], &s.node.Attr, s.executor.arguments
	if arguments.Step < 0 {
		copy(y, x)
		return
	}
	key := num.Mix(num.Mix(num.Mix(arguments.Seed)+uint64(arguments.Step)) + uint64(attr.Offset))
	first := r.lo
	if s.out.batched {
		first += s.out.rowCount(s.executor.firstRow) * s.out.cols
	}
	kernel.Dropout(y, x, attr.Rate, key, first)
}
