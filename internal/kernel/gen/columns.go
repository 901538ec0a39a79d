package main

var columnKernels = []kernel{
	{name: "columnSums", body: columnSums},
	{name: "moments", body: moments},
	{name: "centreRows", body: centreRows},
}

// downColumns passes body the span's part of every row of x.
func (s span) downColumns(body func(v vec)) {
	x, stride := s.int("x"), s.inBytes(s.arg("cols"))
	s.repeat(s.arg("rows"), func() {
		body(s.read(x))
		s.advance(x, stride)
	})
}

func columnSums(m *machine) {
	sums := m.int("sum")
	forEachSpan(m, m.arg("cols"), 4, func(s span) {
		total := m.zeros(s.vectors)
		s.downColumns(func(v vec) { m.update(total, opAdd, v) })
		s.write(sums, m.add(total, s.read(sums)))
	})
}

func moments(m *machine) {
	sums, sumSq := m.int("sum"), m.int("sumSq")
	forEachSpan(m, m.arg("cols"), 4, func(s span) {
		total, squares := m.zeros(s.vectors), m.zeros(s.vectors)
		s.downColumns(func(v vec) {
			m.update(total, opAdd, v)
			m.addMul(squares, v, v)
		})
		s.write(sums, m.add(total, s.read(sums)))
		s.write(sumSq, m.add(squares, s.read(sumSq)))
	})
}

func centreRows(m *machine) {
	dst, src, shift, scale := m.int("dst"), m.int("src"), m.int("shift"), m.int("scale")
	wide, magnitudes := m.wide(), m.zeros(1)
	srcStride := wide.inBytes(m.arg("cols"))
	forEachRow(m, []gpr{dst}, func() {
		forEachSpan(m, m.arg("cols"), 1, func(s span) {
			v := m.narrowed(wide.mul(wide.sub(s.readWide(src), s.readWide(shift)), s.readWide(scale)))
			s.write(dst, v)
			m.update(magnitudes, opAdd, m.abs(v))
		})
		m.advance(src, srcStride)
	})
	m.returnSum(m.widened(magnitudes))
}
