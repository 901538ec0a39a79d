package main

var packKernels = []kernel{
	{name: "copyRows", body: copyRows},
	{name: "gather", body: gather},
	{name: "transpose", body: transpose},
}

func copyRows(m *machine) {
	dst, src, dstStride, srcStride := m.int("dst"), m.int("src"), m.inBytes(m.arg("dstStride")), m.inBytes(m.arg("srcStride"))
	m.repeat(m.arg("rows"), func() {
		forEachSpan(m, m.arg("cols"), m.tileVectors(), func(s span) { s.write(dst, s.read(src)) })
		m.advance(dst, dstStride)
		m.advance(src, srcStride)
	})
}

func gather(m *machine) {
	dst, rows, ahead, stride := m.int("dst"), m.int("rows"), m.int("ahead"), m.inBytes(m.arg("cols"))
	next := func(list gpr) gpr {
		p := m.product(at(list), stride)
		m.advance(p, m.arg("src"))
		m.advance(list, imm(8))
		return p
	}
	m.repeat(m.arg("n"), func() {
		src, later := next(rows), next(ahead)
		forEachSpan(m, m.arg("cols"), lineBytes/m.bytes, func(s span) {
			m.prefetch(s.address(at(later), 0))
			s.write(dst, s.read(src))
		})
		m.advance(later, stride)
		m.prefetch(at(later).plus(-m.size)) // a row may reach into one more line
		m.advance(dst, stride)
	})
}

// transpose works in square blocks, a band of rows at a time.
func transpose(m *machine) {
	dst, src, dstStride, srcStride := m.int("dst"), m.int("src"), m.inBytes(m.arg("dstStride")), m.inBytes(m.arg("srcStride"))
	rows := m.int("rows")
	band := func(rowsLeft gpr) {
		to := m.copyInt(dst)
		forEachSpan(m, m.arg("cols"), 1, func(s span) {
			s.writeColumns(to, dstStride, transposeLanes(m, s.readBlock(src, srcStride, rowsLeft)))
		})
	}
	m.loopWhileAtLeast(rows, m.lanes(), func() {
		band(0)
		m.advance(dst, imm(m.bytes))
		m.advance(src, m.product(srcStride, imm(m.lanes())))
	})
	m.unless(rows, lessEqual, imm(0), func() { band(rows) })
}

// readBlock loads a vector from as many rows as it has lanes. Given a number of
// rows that falls short, it repeats the last.
func (s span) readBlock(first, stride, rows gpr) vec {
	p := s.copyInt(first)
	next := func() { s.advance(p, stride) }
	return newVecOf(s.lanes(), func(r int) vreg {
		if r > 0 && rows != 0 {
			s.unless(rows, lessEqual, imm(r), next)
		} else if r > 0 {
			next()
		}
		return s.read(p)[0]
	})
}

// writeColumns stores one register for each element of the span, moving p on after each.
func (s span) writeColumns(p, stride gpr, columns vec) {
	done := s.newLabel("done")
	for c, column := range columns {
		if s.tail != nil && c > 0 {
			s.jumpIf(s.tail.count, lessEqual, imm(c), done)
		}
		s.store(s.size, at(p), column, nil)
		s.advance(p, stride)
	}
	s.label(done)
}
