package main

// Reductions other than sumSquares accumulate in float64, where squares of float32 neither overflow nor vanish.
var reductionKernels = []kernel{
	{name: "dot", body: dot},
	{name: "sum", body: sum},
	{name: "maxAbs", body: maxAbs},
	{name: "sumSquares", body: sumSquares},
}

// sumSpans returns the total that body gathers, in enough registers to hide the latency of addition.
func sumSpans(m *machine, body func(s span, total vec)) {
	total := m.zeros(m.registers / 4)
	forEachSpan(m, m.arg("n"), len(total)*m.size/8, func(s span) { body(s, total) })
	m.returnSum(total)
}

func dot(m *machine) {
	x, y := m.int("x"), m.int("y")
	sumSpans(m, func(s span, total vec) { m.wide().addMul(total, m.widened(s.read(x)), m.widened(s.read(y))) })
}

func sum(m *machine) {
	x := m.int("x")
	sumSpans(m, func(s span, total vec) { m.wide().update(total, opAdd, m.widened(s.read(x))) })
}

func sumSquares(m *machine) {
	x, total := m.int("x"), m.zeros(2*lightUnroll(m))
	forEachSpan(m, m.arg("n"), len(total), func(s span) {
		v := s.read(x)
		m.addMul(total, v, v)
	})
	m.result(m.widened(reduceAllLanes(m, opAdd, total)))
}

// The maximum may forget a NaN; a sum of magnitudes is NaN exactly when one of them is.
func maxAbs(m *machine) {
	x, largest, total := m.int("x"), m.zeros(4), m.zeros(4)
	forEachSpan(m, m.arg("n"), 4, func(s span) {
		v := m.abs(s.read(x))
		m.update(largest, opMax, v)
		m.update(total, opAdd, v)
	})
	total = reduceAllLanes(m, opAdd, total)
	m.result(m.widened(m.where(total, equal, total, reduceAllLanes(m, opMax, largest), total)))
}
