package main

import "math"

var lossKernels = []kernel{
	{name: "logistic", body: logistic},
	{name: "softmax", body: softmax},
}

// weights loads a span of the optional parameter weight. Past the span's end they are zero.
func (s span) weights() vec {
	w, pointer := s.zeroPadded(mutableConstant(s.machine, 1, s.vectors)), s.int("weight")
	s.ifPresent(pointer, func() { s.assign(w, s.read(pointer)) })
	return w
}

// logistic reflects rows with z > 0, so that nothing cancels when a row is confidently right.
func logistic(m *machine) {
	d, logits, targets, total := m.int("d"), m.int("z"), m.int("y"), m.zeros(2)
	forEachSpan(m, m.arg("n"), 2*heavyUnroll(m), func(s span) {
		e := expNonPositive(m, m.minusAbs(s.read(logits)))
		loss := log1pOnUnitInterval(m, e)
		lesser := m.div(e, m.add(e, m.number(1)))
		z, y := s.read(logits), s.read(targets)
		y = m.where(z, greater, m.zeros(1), m.sub(m.number(1), y), y)
		m.addMul(loss, y, m.abs(z))
		slope := m.where(z, greater, m.zeros(1), m.sub(y, lesser), m.sub(lesser, y))
		w := s.weights()
		s.write(d, m.mul(w, slope))
		accumulateWide(m, total, m.mul(w, loss))
	})
	m.returnSum(total)
}

// accumulateWide adds all of v into total, which is two registers of float64.
func accumulateWide(m *machine, total, v vec) {
	for len(v) > 1 {
		v = m.add(v[:len(v)/2], v[len(v)/2:])
	}
	m.wide().update(total, opAdd, m.widened(v))
}

// softmax gives each lane a row. It sums the wrong classes apart from the right
// one, so that a small loss keeps its digits.
func softmax(m *machine) {
	stride, total := m.inBytes(m.arg("rows")), m.zeros(2)
	forEachSpan(m, m.arg("rows"), heavyUnroll(m), func(s span) {
		// eachClass passes body how far the class is from each row's own.
		eachClass := func(body func(d, z gpr, distance vec)) {
			d, z, distance := m.int("d"), m.int("z"), s.read(m.int("y"))
			m.repeat(m.arg("k"), func() {
				body(d, z, distance)
				m.advance(d, stride)
				m.advance(z, stride)
				m.update(distance, opAdd, mutableConstant(m, -1, s.vectors))
			})
		}
		top, right, wrong := mutableConstant(m, math.Inf(-1), s.vectors), m.zeros(s.vectors), m.zeros(s.vectors)
		eachClass(func(_, z gpr, distance vec) {
			logit := s.read(z)
			m.update(top, opMax, logit)
			m.assign(right, m.where(distance, equal, m.zeros(1), logit, right))
		})
		eachClass(func(d, z gpr, distance vec) {
			e := expNonPositive(m, m.sub(s.read(z), top))
			s.write(d, e)
			m.update(wrong, opAdd, m.where(distance, equal, m.zeros(1), m.zeros(1), e))
		})
		behind := m.sub(right, top)
		e := expNonPositive(m, behind)
		loss := m.sub(vectorLog1p(m, m.add(wrong, m.sub(e, m.number(1)))), behind)
		w := s.weights()
		accumulateWide(m, total, m.mul(w, loss))
		share := m.div(w, m.add(wrong, e))
		wrong = m.sub(m.zeros(1), wrong)
		eachClass(func(d, _ gpr, distance vec) {
			s.write(d, m.mul(share, m.where(distance, equal, m.zeros(1), wrong, s.read(d))))
		})
	})
	m.returnSum(total)
}
