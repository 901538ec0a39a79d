package cpu

import "github.com/descent/descent/internal/kernel"

func matMul[T kernel.Float](s *instruction[T], r taskRange) {
	e, attr, a, b, w := s.executor, &s.node.Attr, &s.in[0], &s.in[1], s.workspace(r)
	p := &e.product
	p.M, p.N, p.K = s.out.rowCount(e.rowCount), s.out.cols, a.cols
	if attr.TransA {
		p.K = a.rowCount(e.rowCount)
	}
	p.A.Data, p.A.Stride, p.A.Trans = s.arg(0), a.cols, attr.TransA
	p.B.Data, p.B.Stride, p.B.Trans = s.arg(1), b.cols, attr.TransB
	p.C.Data, p.C.Stride = s.result(), p.N
	p.Bias, p.Gate, p.ReLU = nil, nil, attr.ReLU
	if attr.Bias {
		p.Bias = s.arg(2)
	}
	if attr.Gated {
		p.Gate = s.arg(2)
	}
	kernel.Gemm(p, &w.packing, e.workers)
}

func lookup[T kernel.Float](s *instruction[T], r taskRange) {
	y, table, indices, cols := s.result(), s.arg(1), s.indices(), s.out.cols
	for i := r.lo; i < r.hi; i++ {
		copy(y[i*cols:][:cols], table[int(indices[i])*cols:])
	}
}

func lookupGrad[T kernel.Float](s *instruction[T], _ taskRange) {
	table, dy, cols := s.result(), s.arg(1), s.out.cols
	clear(table)
	for i, index := range s.indices() {
		row := table[int(index)*cols:][:cols]
		kernel.Add(row, row, dy[i*cols:][:cols])
	}
}

// sparseRow returns the entries of row i of the instruction's sparse input.
func (s *instruction[T]) sparseRow(i int, r taskRange) (columns []int, values []T) {
	x := s.indexedInput()
	row := s.executor.firstRow + i
	from, to := x.Starts[row], x.Starts[row+1]
	if x.Values != nil {
		values = x.Values[from:to]
	}
	return s.workspace(r).sparse.Entries(x.Indices[from:to], values)
}

func sparseMatMul[T kernel.Float](s *instruction[T], r taskRange) {
	y, w, cols := s.result(), s.arg(1), s.out.cols
	for i := r.lo; i < r.hi; i++ {
		columns, values := s.sparseRow(i, r)
		kernel.SumRows(y[i*cols:][:cols], w, columns, values)
	}
}

func sparseMatMulGrad[T kernel.Float](s *instruction[T], r taskRange) {
	dw, dy, cols := s.result(), s.arg(1), s.out.cols
	clear(dw)
	for i := range s.executor.rowCount {
		columns, values := s.sparseRow(i, r)
		kernel.AddToRows(dw, dy[i*cols:][:cols], columns, values)
	}
}
