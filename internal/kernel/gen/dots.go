package main

// These mirror the kernel package's constants of the same names.
const (
	dotRows       = 4
	singleDotRows = 8
)

// dotOutputs is the most vectors that are multiplied with dotRows rows at once.
func (t target) dotOutputs() int { return pick(t.registers == 32, 5, 3) }

var dotKernels = []kernel{{name: "dots", variants: func(t target) []variant {
	shapes := []dotShape{{1, 1}, {singleDotRows, 1}}
	for outputs := 2; outputs <= t.dotOutputs(); outputs++ {
		shapes = append(shapes, dotShape{dotRows, outputs})
	}
	var all []variant
	for _, shape := range shapes {
		all = append(all, variant{[]int{shape.height, shape.outputs}, shape.emit})
	}
	return all
}}}

// A dotShape multiplies height rows of x with outputs rows of w. See dotArgs in the kernel package.
type dotShape struct{ height, outputs int }

func (d dotShape) emit(m *machine) {
	arg := m.members("t", "dotArgs")
	ahead := m.copyInt(arg("x"))
	m.advance(ahead, arg("stream.offset"))
	m.count(arg("row"), arg("rowEnd"), d.height, func(i gpr) {
		first := m.product(i, arg("xRow"), imm(m.size))
		m.advance(first, arg("x"))
		x, w := newRowSet(m, first, arg("xRow"), d.height), newRowSet(m, m.copyInt(arg("w")), arg("cols"), d.outputs)
		sums := make([]vec, d.outputs)
		for c := range sums {
			sums[c] = m.zeros(d.height)
		}
		step := func(tail *mask) {
			d.step(span{machine: m, vectors: 1, tail: tail}, sums, x, w)
			prefetchAndAdvance(m, ahead, pick(d.outputs == 1, prefetchLines(d.height*m.bytes), 1), arg("stream.step"))
		}
		left := m.copyInt(arg("cols"))
		m.loopWhileAtLeast(left, m.lanes(), func() {
			step(nil)
			x.advance(imm(m.bytes))
			w.advance(imm(m.bytes))
		})
		m.unless(left, lessEqual, imm(0), func() { step(new(m.firstLanes(m.size, left))) })
		z, stride := m.product(i, imm(m.size)), m.inBytes(arg("zRow"))
		m.advance(z, arg("z"))
		for _, sum := range sums {
			bytes := min(m.bytes, d.height*m.size)
			for v, total := range reduceRegisters(m, opAdd, sum) {
				to := at(z).plus(v * bytes)
				m.storeLow(bytes, to, m.add(vec{total}, vec{m.broadcast(bytes, to)})[0])
			}
			m.advance(z, stride)
		}
	})
}

// step keeps w in registers, unless a mask needs one of them.
func (d dotShape) step(s span, sums []vec, x, w rowSet) {
	held := make([]vec, d.outputs)
	spare := s.tail == nil || (d.height+1)*d.outputs+2 <= s.registers
	for r := range d.height {
		row := s.readAt(x.row(r))
		for c, sum := range sums {
			if r == 0 || !spare {
				held[c] = s.readAt(w.row(c))
			}
			s.addMul(sum[r:], row, held[c])
		}
	}
}
