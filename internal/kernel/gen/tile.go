package main

// These mirror the kernel package's constants of the same names.
const (
	tileRows   = 6
	tallRows   = 12
	rowVectors = 8
)

// tileVectors is the width of the widest tile, whose sums fill three quarters of the registers.
func (t target) tileVectors() int { return t.registers / 8 }

// tallVectors is the greatest width at which a tile can have tallRows rows.
func (t target) tallVectors() int { return t.tileVectors() / 2 }

var tileKernels = []kernel{
	{name: "tiles", variants: tileVariants},
	{name: "rowTiles", variants: rowTileVariants},
}

// Where masks are free, they serve every width but the widest whole one.
// Elsewhere a partial vector gets a tile of its own.
func tileVariants(t target) (all []variant) {
	for _, height := range []int{1, 2, 3, 4, 5, tileRows, tallRows} {
		for vectors := 1; vectors <= pick(height == tallRows, t.tallVectors(), t.tileVectors()); vectors++ {
			shape := tileShape{height: height, vectors: vectors, chains: 1, lines: 1}
			if !t.freeMasks || vectors == t.tileVectors() {
				all = append(all, variant{[]int{height, vectors, 0}, shape.emit})
			}
			if shape.masked = true; t.freeMasks || vectors == 1 {
				all = append(all, variant{[]int{height, vectors, 1}, shape.emit})
			}
		}
	}
	return all
}

// A single row has few sums, so narrow tiles split each into chains to hide their latency.
func rowTileVariants(t target) (all []variant) {
	for vectors := 1; vectors <= rowVectors; vectors++ {
		shape := tileShape{height: 1, vectors: vectors, masked: true, chains: min(4, rowVectors/vectors), lines: prefetchLines(vectors * t.bytes)}
		all = append(all, variant{[]int{vectors}, shape.emit})
	}
	return all
}

// prefetchLines is how many cache lines a step that reads so many bytes can fetch ahead: half as much.
func prefetchLines(bytes int) int { return roundUp(bytes, 2*lineBytes) / (2 * lineBytes) }

// A tileShape is one microkernel of the matrix product. See tileArgs in the kernel package.
type tileShape struct {
	height, vectors int
	masked          bool // the last vector may be partial
	chains          int  // independent sums for each element
	lines           int  // prefetches in each step
}

// A tiler emits one tileShape.
type tiler struct {
	tileShape
	span
	arg func(name string) address
}

func (shape tileShape) emit(m *machine) {
	t := tiler{shape, span{machine: m, vectors: shape.vectors}, m.members("t", "tileArgs")}
	if shape.masked {
		t.tail = new(m.firstLanes(m.size, m.copyInt(t.arg("lastLanes"))))
	}
	ahead := m.copyInt(t.arg("b"))
	m.advance(ahead, t.arg("stream.offset"))
	m.count(t.arg("row"), t.arg("rowEnd"), shape.height, func(i gpr) {
		m.count(imm(0), t.arg("across"), 1, func(j gpr) {
			t.finish(t.multiply(i, j, ahead), i, j)
		})
	})
}

// multiply returns the tile of A·B that starts at row i and is jth across.
func (t tiler) multiply(i, j, ahead gpr) []vec {
	a := t.product(i, t.arg("aRow"), imm(t.size))
	t.advance(a, t.arg("a"))
	b := t.product(j, t.arg("bPanel"))
	t.advance(b, t.arg("bStart"))
	t.intOp(intMul, b, imm(t.size))
	t.advance(b, t.arg("b"))
	rows := newRowSet(t.machine, a, t.arg("aRow"), t.height)
	aStep, bStep := t.inBytes(t.arg("aCol")), t.inBytes(t.arg("bRow"))
	sums := make([]vec, t.chains*t.height)
	for r := range sums {
		sums[r] = t.zeros(t.span.vectors)
	}
	step := func(sums []vec) {
		t.rankOne(sums, rows, b)
		rows.advance(aStep)
		t.advance(b, bStep)
		prefetchAndAdvance(t.machine, ahead, t.lines, t.arg("stream.step"))
	}
	left := t.copyInt(t.arg("depth"))
	if t.chains > 1 {
		t.loopWhileAtLeast(left, t.chains, func() {
			for chain := range t.chains {
				step(sums[chain*t.height:])
			}
		})
	}
	t.loopWhileAtLeast(left, 1, func() { step(sums) })
	for r := t.height; r < len(sums); r++ {
		t.update(sums[r%t.height], opAdd, sums[r])
	}
	return sums[:t.height]
}

// rankOne adds a column of A times a row of B.
func (t tiler) rankOne(sums []vec, a rowSet, b gpr) {
	if t.height == 1 {
		factor := t.splat(a.row(0))
		t.eachVector(func(v int, s span, offset int) { t.addMul(sums[0][v:], factor, s.readAt(at(b).plus(offset))) })
		return
	}
	row := t.read(b)
	for r := range t.height {
		t.addMul(sums[r], t.splat(a.row(r)), row)
	}
}

// prefetchAndAdvance prefetches lines at p and moves p on.
func prefetchAndAdvance(m *machine, p gpr, lines int, step integer) {
	for line := range lines {
		m.prefetch(at(p).plus(line * lineBytes))
	}
	m.advance(p, step)
}

// eachVector splits the tile's width, for when there are no registers to load all of it.
func (t tiler) eachVector(body func(v int, s span, offset int)) {
	for v := range t.span.vectors {
		body(v, span{machine: t.machine, vectors: 1, tail: t.maskOf(v)}, v*t.bytes)
	}
}

// columnOf points at column tile j of the named array.
func (t tiler) columnOf(name string, j gpr) gpr {
	p := t.product(j, imm(t.span.vectors*t.bytes))
	t.advance(p, t.inBytes(t.arg("col")))
	t.advance(p, t.arg(name))
	return p
}

// eachRowOf walks down tile (i, j) of an array that is laid out as C.
func (t tiler) eachRowOf(name string, i, j gpr, body func(r int, p gpr)) {
	p, stride := t.columnOf(name, j), t.inBytes(t.arg("cRow"))
	t.advance(p, t.product(i, stride))
	for r := range t.height {
		if r > 0 {
			t.advance(p, stride)
		}
		body(r, p)
	}
}

// finish applies the fused steps and stores the tile.
func (t tiler) finish(sums []vec, i, j gpr) {
	combine := func(name string, f func(sum, v vec)) {
		t.eachRowOf(name, i, j, func(r int, p gpr) {
			t.eachVector(func(v int, s span, offset int) { f(sums[r][v:v+1], s.readAt(at(p).plus(offset))) })
		})
	}
	everyRow := func(op vecOp, operand vec) {
		for _, sum := range sums {
			t.opInto(sum, op, operand, sum)
		}
	}
	t.ifSet(t.arg("scaled"), func() { everyRow(opMul, t.splatWide(t.arg("alpha"))) })
	t.ifSet(t.arg("add"), func() { combine("c", func(sum, old vec) { t.update(sum, opAdd, old) }) })
	t.ifPresent(t.arg("bias"), func() {
		p := t.columnOf("bias", j)
		t.eachVector(func(v int, s span, offset int) {
			bias := s.readAt(at(p).plus(offset))
			for _, sum := range sums {
				t.update(sum[v:], opAdd, bias)
			}
		})
	})
	t.ifSet(t.arg("relu"), func() { everyRow(opMax, t.zeros(1)) })
	t.ifPresent(t.arg("gate"), func() { combine("gate", func(sum, gate vec) { t.assign(sum, applyGate(t.machine, sum, gate)) }) })
	t.eachRowOf("c", i, j, func(r int, p gpr) { t.write(p, sums[r]) })
}
