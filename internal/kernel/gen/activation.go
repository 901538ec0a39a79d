package main

var activationKernels = []kernel{
	unaryKernel("relu", lightUnroll, func(m *machine, x vec) vec { return m.atLeast(x, m.zeros(1)) }),
	binaryKernel("reluBackward", "dx", "dy", applyGate),
	unaryKernel("sigmoid", heavyUnroll, func(m *machine, x vec) vec {
		e := expNonPositive(m, m.minusAbs(x))
		return m.div(sigmoidNumerator(m, x, e), m.add(e, m.number(1)))
	}),
	unaryKernel("tanh", heavyUnroll, tanh),
	binaryKernel("tanhBackward", "dx", "dy", func(m *machine, dy, y vec) vec { return m.mul(dy, m.fms(y, y, m.number(1))) }),
	{name: "gelu", body: gelu},
	{name: "geluBackward", body: geluBackward},
}

// applyGate is v, but zero where gate is at most zero.
func applyGate(m *machine, v, gate vec) vec {
	zero := m.zeros(1)
	return m.where(gate, lessEqual, zero, zero, v)
}

// sigmoidNumerator is sigmoid(x)·(1 + e), where e = exp(−|x|).
func sigmoidNumerator(m *machine, x, e vec) vec { return m.where(x, less, m.zeros(1), e, m.number(1)) }

// tanh works from 1 − exp(−2|x|), formed without cancellation.
func tanh(m *machine, x vec) vec {
	power, excess := expNonPositiveParts(m, m.minusAbs(m.add(x, x)))
	gap := m.fms(power, excess, m.sub(m.number(1), power))
	return m.flipSign(m.div(gap, m.sub(m.number(2), gap)), m.signOf(x))
}

func gelu(m *machine) {
	linear, cubic := m.scalar("linear"), m.scalar("cubic")
	mapSpans(m, 2*heavyUnroll(m), "dst", []string{"src"}, func(in []vec) vec {
		x := in[0]
		e := expNonPositive(m, m.minusAbs(m.mul(x, m.fma(m.mul(x, x), cubic, linear))))
		return m.div(m.mul(x, sigmoidNumerator(m, x, e)), m.add(e, m.number(1)))
	})
}

func geluBackward(m *machine) {
	linear, cubic := m.scalar("linear"), m.scalar("cubic")
	dx, dy, src := m.int("dx"), m.int("dy"), m.int("x")
	forEachSpan(m, m.arg("n"), 2*heavyUnroll(m), func(s span) {
		x := s.read(src)
		e := expNonPositive(m, m.minusAbs(m.mul(x, m.fma(m.mul(x, x), cubic, linear))))
		share := m.div(m.number(1), m.add(e, m.number(1)))
		x = s.read(src)
		inner := m.fma(m.mul(x, x), m.mul(cubic, m.number(3)), linear)
		slope := m.addMul(sigmoidNumerator(m, x, e), m.mul(m.mul(e, share), x), inner)
		s.write(dx, m.mul(m.mul(slope, share), s.read(dy)))
	})
}
