package main

var normKernels = []kernel{
	{name: "layerNorm", body: layerNorm},
	{name: "layerNormBackward", body: layerNormBackward},
}

func layerNorm(m *machine) {
	y, x, means, invStds := m.int("y"), m.int("x"), m.int("mean"), m.int("invStd")
	gain, bias, cols := m.int("gain"), m.int("bias"), m.arg("cols")
	perCol, epsilon := m.scalar("perCol"), m.scalar("epsilon")
	forEachRow(m, []gpr{y, x}, func() {
		mean := m.mul(perCol, sumRow(m, cols, func(s span, total vec) { m.update(total, opAdd, s.read(x)) }))
		squares := sumRow(m, cols, func(s span, total vec) {
			d := s.zeroPadded(m.sub(s.read(x), mean))
			m.addMul(total, d, d)
		})
		invStd := m.div(m.number(1), m.sqrt(m.fma(squares, perCol, epsilon)))
		storeAndAdvance(m, means, mean)
		storeAndAdvance(m, invStds, invStd)
		forEachSpan(m, cols, 2, func(s span) {
			s.write(y, m.addMul(s.read(bias), s.read(gain), m.mul(m.sub(s.read(x), mean), invStd)))
		})
	})
}

func layerNormBackward(m *machine) {
	dx, dy, x, gain := m.int("dx"), m.int("dy"), m.int("x"), m.int("gain")
	means, invStds, cols, perCol := m.int("mean"), m.int("invStd"), m.arg("cols"), m.scalar("perCol")
	forEachRow(m, []gpr{dx, dy, x}, func() {
		mean, invStd := loadAndAdvance(m, means), loadAndAdvance(m, invStds)
		unitOf := func(s span) vec { return m.mul(m.sub(s.read(x), mean), invStd) }
		dGain, dBias, along := m.int("dGain"), m.int("dBias"), m.zeros(2)
		total := sumRow(m, cols, func(s span, total vec) {
			g, unit := s.read(dy), unitOf(s)
			s.write(dGain, m.addMul(s.read(dGain), g, unit))
			s.write(dBias, m.add(s.read(dBias), g))
			g = m.mul(g, s.read(gain))
			m.update(total, opAdd, g)
			m.addMul(along, g, unit)
		})
		total, along = m.mul(total, perCol), m.mul(reduceAllLanes(m, opAdd, along), perCol)
		forEachSpan(m, cols, 2, func(s span) {
			v := m.sub(m.mul(s.read(dy), s.read(gain)), total)
			s.write(dx, m.mul(m.opInto(v, opSubMul, unitOf(s), along), invStd))
		})
	})
}
