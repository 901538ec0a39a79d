package main

var sparseRowKernels = []kernel{{name: "sumRows", body: sumRows}, {name: "addToRows", body: addToRows}}

// eachListedRow passes body the start of each listed row of the table, and its factor.
func (s span) eachListedRow(body func(row gpr, factor vec)) {
	rows, factors, stride := s.int("rows"), s.int("factors"), s.inBytes(s.arg("cols"))
	s.repeat(s.arg("n"), func() {
		row := s.product(at(rows), stride)
		s.advance(row, s.arg("table"))
		body(row, s.splat(at(factors)))
		s.advance(rows, imm(8))
		s.advance(factors, imm(s.size))
	})
}

func sumRows(m *machine) {
	sum := m.int("sum")
	forEachSpan(m, m.arg("cols"), 4, func(s span) {
		total := m.zeros(s.vectors)
		s.eachListedRow(func(row gpr, factor vec) { m.addMul(total, factor, s.read(row)) })
		s.write(sum, total)
	})
}

func addToRows(m *machine) {
	x := m.int("x")
	forEachSpan(m, m.arg("cols"), 4, func(s span) {
		v := s.read(x)
		s.eachListedRow(func(row gpr, factor vec) { s.write(row, m.addMul(s.read(row), factor, v)) })
	})
}
