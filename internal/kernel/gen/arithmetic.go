package main

var arithmeticKernels = []kernel{
	binaryKernel("add", "dst", "x", (*machine).add),
	binaryKernel("sub", "dst", "x", (*machine).sub),
	binaryKernel("mul", "dst", "x", (*machine).mul),
	binaryKernel("div", "dst", "x", (*machine).div),
	binaryKernel("minimum", "dst", "x", func(m *machine, x, y vec) vec { return m.where(x, equal, x, m.atMost(y, x), x) }),
	binaryKernel("maximum", "dst", "x", func(m *machine, x, y vec) vec { return m.where(x, equal, x, m.atLeast(y, x), x) }),
	binaryKernel("mulZ", "dst", "x", mulZ),
	unaryKernel("sqrt", lightUnroll, (*machine).sqrt),
	unaryKernel("abs", lightUnroll, (*machine).abs),
	unaryKernel("sign", lightUnroll, func(m *machine, x vec) vec {
		return m.where(m.abs(x), greater, m.zeros(1), m.flipSign(m.number(1), m.signOf(x)), x)
	}),
	withScalar("scale", func(m *machine, a, x vec) vec { return m.mul(a, x) }),
	withScalar("recip", func(m *machine, a, x vec) vec { return m.div(a, x) }),
	withScalar("divScalar", func(m *machine, a, x vec) vec { return m.div(x, a) }),
	{name: "affine", body: affine},
	{name: "axpy", body: axpy},
	{name: "axpby", body: axpby},
}

func mulZ(m *machine, x, y vec) vec {
	zero := m.zeros(1)
	return m.where(x, equal, zero, zero, m.where(y, equal, zero, zero, m.mul(x, y)))
}

func withScalar(name string, f func(m *machine, a, x vec) vec) kernel {
	return kernel{name: name, body: func(m *machine) {
		a := m.scalar("a")
		mapSpans(m, lightUnroll(m), "dst", []string{"x"}, func(in []vec) vec { return f(m, a, in[0]) })
	}}
}

func affine(m *machine) {
	a, b := m.scalar("a"), m.scalar("b")
	mapSpans(m, lightUnroll(m), "dst", []string{"x"}, func(in []vec) vec { return m.fma(a, in[0], b) })
}

func axpy(m *machine) {
	a := m.scalar("a")
	mapSpans(m, 4, "dst", []string{"x", "y"}, func(in []vec) vec { return m.addMul(in[1], a, in[0]) })
}

func axpby(m *machine) {
	a, b := m.scalar("a"), m.scalar("b")
	mapSpans(m, 4, "y", []string{"x", "y"}, func(in []vec) vec { return m.addMul(m.mul(b, in[1]), a, in[0]) })
}

var conversionKernels = []kernel{
	{name: "widen", body: func(m *machine) {
		dst, src := m.int("dst"), m.int("src")
		forEachSpan(m, m.arg("n"), 2, func(s span) { s.writeWide(dst, m.widened(s.read(src))) })
	}},
	{name: "narrow", body: func(m *machine) {
		dst, src := m.int("dst"), m.int("src")
		forEachSpan(m, m.arg("n"), 2, func(s span) { s.write(dst, m.narrowed(s.readWide(src))) })
	}},
}
