package main

import "math"

var attentionKernels = []kernel{
	{name: "softmaxRows", body: softmaxRows},
	{name: "softmaxRowsBackward", body: softmaxRowsBackward},
	{name: "rotary", body: rotary},
}

// forEachRow runs body for every row of a rows×cols problem, moving the pointers down a row each time.
func forEachRow(m *machine, pointers []gpr, body func()) {
	rowBytes := m.inBytes(m.arg("cols"))
	m.repeat(m.arg("rows"), func() {
		body()
		for _, p := range pointers {
			m.advance(p, rowBytes)
		}
	})
}

// sumRow adds up what body gathers along a row.
func sumRow(m *machine, n integer, body func(s span, total vec)) vec {
	total := m.zeros(2)
	forEachSpan(m, n, len(total), func(s span) { body(s, total) })
	return reduceAllLanes(m, opAdd, total)
}

// storeAndAdvance stores the first lane of v at p, and moves p on.
func storeAndAdvance(m *machine, p gpr, v vec) {
	m.storeLow(m.size, at(p), v[0])
	m.advance(p, imm(m.size))
}

// loadAndAdvance broadcasts the element at p, and moves p on.
func loadAndAdvance(m *machine, p gpr) vec {
	v := m.splat(at(p))
	m.advance(p, imm(m.size))
	return v
}

func softmaxRows(m *machine) {
	dst, src, logSum, visible := m.int("dst"), m.int("src"), m.int("logSum"), m.int("visible")
	lowest := func() vec { return m.number(math.Inf(-1)) }
	forEachRow(m, []gpr{dst, src}, func() {
		top := m.clone(lowest(), 2)
		forEachSpan(m, visible, len(top), func(s span) { m.update(top, opMax, s.padded(s.read(src), lowest)) })
		top = reduceAllLanes(m, opMax, top)
		total := sumRow(m, visible, func(s span, total vec) {
			e := s.zeroPadded(expNonPositive(m, m.sub(s.read(src), top)))
			s.write(dst, e)
			m.update(total, opAdd, e)
		})
		share := m.div(m.number(1), total)
		forEachSpan(m, visible, 2, func(s span) { s.write(dst, m.mul(s.read(dst), share)) })
		m.ifPresent(logSum, func() { storeAndAdvance(m, logSum, m.add(top, vectorLog(m, total))) })
		m.unless(visible, greaterEqual, m.arg("cols"), func() {
			hidden, count := m.inBytes(visible), m.int("cols")
			m.advance(hidden, dst)
			m.intOp(intSub, count, visible)
			forEachSpan(m, count, 1, func(s span) { s.write(hidden, m.zeros(1)) })
			m.advance(visible, imm(1))
		})
	})
}

func softmaxRowsBackward(m *machine) {
	dx, dy, y := m.int("dx"), m.int("dy"), m.int("y")
	forEachRow(m, []gpr{dx, dy, y}, func() {
		mean := sumRow(m, m.arg("cols"), func(s span, total vec) { m.addMul(total, s.read(y), s.read(dy)) })
		forEachSpan(m, m.arg("cols"), 2, func(s span) { s.write(dx, m.mul(s.read(y), m.sub(s.read(dy), mean))) })
	})
}

func rotary(m *machine) {
	dst, src, cos, sin := m.int("dst"), m.int("src"), m.int("cos"), m.int("sin")
	half, dstStride, srcStride := m.inBytes(m.arg("half")), m.inBytes(m.arg("dstStride")), m.inBytes(m.arg("srcStride"))
	sign := m.scalar("sign")
	m.repeat(m.arg("rows"), func() {
		dstUpper, srcUpper := m.copyInt(dst), m.copyInt(src)
		m.advance(dstUpper, half)
		m.advance(srcUpper, half)
		forEachSpan(m, m.arg("half"), 1, func(s span) {
			a, b, c, turn := s.read(src), s.read(srcUpper), s.read(cos), m.mul(sign, s.read(sin))
			s.write(dst, m.opInto(m.mul(a, c), opSubMul, b, turn))
			s.write(dstUpper, m.addMul(m.mul(b, c), a, turn))
		})
		m.advance(dst, dstStride)
		m.advance(src, srcStride)
		m.advance(cos, half)
		m.advance(sin, half)
	})
}
