package main

// A span is the same stretch of vectors in any array.
type span struct {
	*machine
	index   gpr // of the first element; none means zero
	vectors int
	tail    *mask // of the last vector, if that may be partial
}

func (s span) address(base address, i int) address {
	if s.index != 0 {
		base.index, base.scale = s.index, s.size
	}
	return base.plus(i * s.bytes)
}

func (s span) maskOf(i int) *mask { return pick(i == s.vectors-1, s.tail, nil) }

// read loads the span from the array at p, with zeros past its end.
func (s span) read(p gpr) vec { return s.readAt(at(p)) }

func (s span) readAt(base address) vec {
	return newVecOf(s.vectors, func(i int) vreg { return s.load(s.size, s.address(base, i), s.maskOf(i)) })
}

func (s span) write(p gpr, v vec) { s.writeAt(at(p), v) }

func (s span) writeAt(base address, v vec) {
	for i := range s.vectors {
		s.store(s.size, s.address(base, i), v.part(i), s.maskOf(i))
	}
}

// padded replaces the lanes of v that lie past the span's end.
func (s span) padded(v vec, filler func() vec) vec {
	if s.tail == nil {
		return v
	}
	last := len(v) - 1
	return append(v[:last:last], s.choose(s.size, *s.tail, v[last], filler()[0]))
}

func (s span) zeroPadded(v vec) vec { return s.padded(v, func() vec { return s.zeros(1) }) }

// readWide loads the same elements from an array of float64.
func (s span) readWide(p gpr) vec {
	w := s.wide()
	return newVecOf(s.vectors*8/s.size, func(i int) vreg {
		return s.load(8, span{machine: w, index: s.index}.address(at(p), i), s.wideMask(i))
	})
}

func (s span) writeWide(p gpr, v vec) {
	for i, r := range v {
		s.store(8, span{machine: s.wide(), index: s.index}.address(at(p), i), r, s.wideMask(i))
	}
}

// wideMask serves the spans of each, in which a tail is the only vector.
func (s span) wideMask(i int) *mask {
	if s.tail == nil || s.size == 8 {
		return s.tail
	}
	count := s.copyInt(s.tail.count)
	s.intOp(intSub, count, imm(i*s.wide().lanes()))
	return new(s.firstLanes(8, count))
}

// forEachSpan covers n elements with spans: of unroll vectors, then of one, then a partial one.
func forEachSpan(m *machine, n integer, unroll int, body func(s span)) {
	index, left := m.copyInt(imm(0)), m.copyInt(n)
	whole := func(vectors int) {
		m.loopWhileAtLeast(left, vectors*m.lanes(), func() {
			body(span{m, index, vectors, nil})
			m.advance(index, imm(vectors*m.lanes()))
		})
	}
	if unroll > 1 {
		whole(unroll)
	}
	whole(1)
	m.unless(left, lessEqual, imm(0), func() { body(span{m, index, 1, new(m.firstLanes(m.size, left))}) })
}

// lightUnroll and heavyUnroll are the unrolling for short formulas and for those that need many registers.
func lightUnroll(m *machine) int { return m.registers / 8 }
func heavyUnroll(m *machine) int { return m.registers / 16 }

// mapSpans sets the parameter dst, of length n, to a function of the named sources.
func mapSpans(m *machine, unroll int, dst string, sources []string, f func(in []vec) vec) {
	out := m.int(dst)
	var pointers []gpr
	for _, name := range sources {
		pointers = append(pointers, m.int(name))
	}
	forEachSpan(m, m.arg("n"), unroll, func(s span) {
		var in []vec
		for _, p := range pointers {
			in = append(in, s.read(p))
		}
		s.write(out, f(in))
	})
}

// unaryKernel is the kernel dst = f(src).
func unaryKernel(name string, unroll func(*machine) int, f func(m *machine, x vec) vec) kernel {
	return kernel{name: name, body: func(m *machine) {
		mapSpans(m, unroll(m), "dst", []string{"src"}, func(in []vec) vec { return f(m, in[0]) })
	}}
}

// binaryKernel is the kernel dst = f(x, y), for a short f.
func binaryKernel(name, dst, x string, f func(m *machine, x, y vec) vec) kernel {
	return kernel{name: name, body: func(m *machine) {
		mapSpans(m, lightUnroll(m), dst, []string{x, "y"}, func(in []vec) vec { return f(m, in[0], in[1]) })
	}}
}
