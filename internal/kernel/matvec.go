package kernel

// computeVector fills part of a C that is one row or one column.
func (p *Product[T]) computeVector(r region, s *scratch[T]) {
	var t tileArgs[T]
	p.start(&t, r.left, 0, p.K)
	switch n := r.right - r.left; {
	case p.N == 1:
		t.finishColumn(multiplyVector(p.A.from(r.top, 0), p.B, r.bottom-r.top, p.K, s), r.top, s)
	case p.B.Trans:
		t.finishRow(multiplyVector(p.B.from(0, r.left).T(), p.A.T(), n, p.K, s), s)
	default:
		t.singleRow(n)
	}
}

// finishRow applies the fused steps to finished sums, as their product with one.
func (t *tileArgs[T]) finishRow(sums []T, s *scratch[T]) {
	t.a, t.b, t.depth = s.one[:], sums, 1
	s.one[0] = 1
	t.singleRow(len(sums))
}

// finishColumn stores sums from row top on. A contiguous column is handled as a row.
func (t *tileArgs[T]) finishColumn(sums []T, top int, s *scratch[T]) {
	if t.cRow != 1 {
		for i, sum := range sums {
			t.applyEpilogue((top+i)*t.cRow, 0, sum)
		}
		return
	}
	if t.c = t.c[top:]; t.gate != nil {
		t.gate = t.gate[top:]
	}
	if t.bias != nil {
		bias, repeated := t.bias[0], s.b.get(len(sums))
		for i := range repeated {
			repeated[i] = bias
		}
		t.bias = repeated
	}
	t.finishRow(sums, s)
}

// multiplyVector returns m·v, for m of rows×depth and a column v.
func multiplyVector[T Float](m, v Matrix[T], rows, depth int, s *scratch[T]) []T {
	out := s.a.get(rows)
	step, _ := v.strides()
	if m.Trans {
		t := tileArgs[T]{a: v.Data, b: m.Data, c: out, depth: depth, aCol: step, bRow: m.Stride}
		t.singleRow(rows)
		return out
	}
	t := dotArgs[T]{z: out, x: m.Data, w: v.Data, cols: depth, xRow: m.Stride}
	if step != 1 {
		t.w = s.b.get(depth)
		for k := range t.w {
			t.w[k] = v.Data[k*step]
		}
	}
	if clear(out); depth > 0 {
		t.multiply(rows, 1)
	}
	return out
}
