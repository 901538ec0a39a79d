package cpu

import "github.com/descent/descent/internal/kernel"

func copyColumns[T kernel.Float](s *instruction[T], r taskRange) {
	y, x, cols, stride := s.result(), s.arg(0)[s.node.Attr.Offset:], s.out.cols, s.in[0].cols
	for i := r.lo; i < r.hi; i++ {
		if cols == 1 {
			y[i] = x[i*stride]
		} else {
			copy(y[i*cols:][:cols], x[i*stride:])
		}
	}
}

func assemble[T kernel.Float](s *instruction[T], r taskRange) {
	y, stride := s.result(), s.out.cols
	clear(y[r.lo*stride : r.hi*stride])
	for part, start := range s.node.Starts {
		x, cols := s.arg(part), s.in[part].cols
		for i := r.lo; i < r.hi; i++ {
			if row := y[i*stride+start:][:cols]; cols == 1 {
				row[0] += x[i]
			} else {
				kernel.Add(row, row, x[i*cols:][:cols])
			}
		}
	}
}

func transpose[T kernel.Float](s *instruction[T], r taskRange) {
	y, x, rows, cols := s.result(), s.arg(0), s.out.rows, s.out.cols
	for i := r.lo; i < r.hi; i++ {
		for j := range cols {
			y[i*cols+j] = x[j*rows+i]
		}
	}
}
