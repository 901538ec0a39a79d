package main

var trainingKernels = []kernel{
	{name: "adamW", body: adamW},
	{name: "dropout", body: dropout},
	{name: "fetchLines", body: fetchLines},
}

func adamW(m *machine) {
	step, wide := m.members("s", "AdamStep"), m.wide()
	get := func(name string) vec { return m.splatWide(step(name)) }
	rest := func(beta string) vec { return m.narrowed(wide.sub(wide.number(1), wide.splat(step(beta)))) }
	gradScale, beta1, rest1, beta2, rest2 := get("GradScale"), get("Beta1"), rest("Beta1"), get("Beta2"), rest("Beta2")
	shrink, rate, rootScale, epsilon, floor := get("Shrink"), get("Rate"), get("RootScale"), get("Epsilon"), m.scalar("floor")
	weights, grads, means, squares := m.int("w"), m.int("grad"), m.int("m"), m.int("v")
	forEachSpan(m, m.arg("n"), heavyUnroll(m), func(s span) {
		g := m.mul(gradScale, s.read(grads))
		mean := m.addMul(m.mul(rest1, g), beta1, s.read(means))
		square := m.addMul(m.mul(m.mul(rest2, g), g), beta2, s.read(squares))
		s.write(means, m.where(m.abs(mean), less, floor, m.zeros(1), mean))
		s.write(squares, m.where(square, less, floor, m.zeros(1), square))
		direction := m.div(mean, m.fma(rootScale, m.sqrt(square), epsilon))
		s.write(weights, m.opInto(m.mul(shrink, s.read(weights)), opSubMul, rate, direction))
	})
}

func fetchLines(m *machine) {
	x := m.int("x")
	m.repeat(m.arg("lines"), func() { prefetchAndAdvance(m, x, 1, imm(lineBytes)) })
}

// dropout hashes in 32-bit arithmetic in either precision. In float64 the upper
// half of each lane stays zero.
func dropout(m *machine) {
	const uniformBits = 23
	word := m.as(4)
	integer := func(name string) vec { return splatUint32(m, m.arg(name)) }
	asFloat := func(v vec) vec { return m.op(opOr, v, m.number(1)) } // keeps the order of small integers
	salt, threshold, scale := integer("salt"), asFloat(integer("threshold")), m.scalar("scale")
	counter := word.op(opIntAdd, integer("start"), vec{m.laneNumbers(m.size)})
	mix := func(h vec, bits int) vec { return m.op(opXor, h, word.shifted(h, opShiftRight, bits)) }
	mapSpans(m, 1, "dst", []string{"src"}, func(in []vec) vec {
		h := word.op(opIntMul, counter, m.bits(0x9e3779b1))
		h = word.op(opIntMul, m.op(opXor, mix(h, 16), salt), m.bits(0x85ebca6b))
		h = word.op(opIntMul, mix(h, 13), m.bits(0xc2b2ae35))
		word.update(counter, opIntAdd, m.bits(uint64(m.lanes())))
		uniform := asFloat(word.shifted(h, opShiftRight, 32-uniformBits))
		return m.where(uniform, less, threshold, m.zeros(1), m.mul(in[0], scale))
	})
}

// splatUint32 broadcasts a uint64 that fits in 32 bits.
func splatUint32(m *machine, a address) vec {
	v := m.wide().splat(a)
	if m.size == 4 {
		return m.op(opOr, v, m.wide().shifted(v, opShiftLeft, 32))
	}
	return v
}
