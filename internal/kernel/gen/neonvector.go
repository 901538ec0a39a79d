package main

// arrangement is the assembler's name for a vector of such elements.
func arrangement(size int) string { return pick(size == 4, "S4", "D2") }

// scalarMove is the instruction that moves a vector's first bytes.
func scalarMove(bytes int) string { return map[int]string{4: "FMOVS", 8: "FMOVD", 16: "FMOVQ"}[bytes] }

func (n *neon) newVec() vreg { return vreg(n.newInt()) }

func (n *neon) load(size int, a address, only *mask) vreg {
	v := n.newVec()
	if only == nil {
		n.emit("FMOVQ %s, F%v", n.mem(a), v)
	} else {
		n.emit("LOAD_FIRST_%s(%v, %v, V%v)", arrangement(size), n.pointer(a), only.count, v)
	}
	return v
}

func (n *neon) store(size int, a address, v vreg, only *mask) {
	if only == nil {
		n.storeLow(blockBytes, a, v)
	} else {
		n.emit("STORE_FIRST_%s(%v, %v, V%v)", arrangement(size), n.pointer(a), only.count, v)
	}
}

func (n *neon) broadcast(bytes int, a address) vreg {
	v := n.newVec()
	switch {
	case bytes == blockBytes:
		return n.load(bytes, a, nil)
	case a.param == "":
		n.emit("VLD1R (%v), [V%v.%s]", n.pointer(a), v, arrangement(bytes))
	default:
		n.emit("%s %s, F%v", scalarMove(bytes), n.mem(a), v)
		n.emit("VDUP V%v.%s[0], V%[1]v.%[3]s", v, arrangement(bytes)[:1], arrangement(bytes))
	}
	return v
}

func (n *neon) storeLow(bytes int, a address, v vreg) {
	n.emit("%s F%v, %s", scalarMove(bytes), v, n.mem(a))
}

func (n *neon) constant(size int, bits uint64) vreg {
	return n.load(size, at(n.table).plus(n.constants.repeated(size, bits, blockBytes)), nil)
}

func (n *neon) laneNumbers(size int) vreg {
	return n.load(size, at(n.table).plus(n.constants.counting(size, blockBytes)), nil)
}

// emitBinary emits an instruction of three registers.
func (n *neon) emitBinary(name, shape string, dst, a, b vreg) vreg {
	n.emit("%s V%v.%s, V%v.%[3]s, V%[5]v.%[3]s", name, b, shape, a, dst)
	return dst
}

func (n *neon) unary(op vecOp, size int, dst, a vreg) {
	switch op {
	case opZero:
		n.emit("VMOVI $0, V%v.B16", dst)
	case opMove:
		n.emitBinary("VORR", "B16", dst, a, a)
	default:
		n.emit("VFSQRT V%v.%s, V%v.%[2]s", a, arrangement(size), dst)
	}
}

var neonOps = map[vecOp]string{
	opAdd: "VFADD", opSub: "VFSUB", opMul: "VFMUL", opDiv: "VFDIV",
	opMax: "VFMAX", opMin: "VFMIN", opIntMul: "VMUL",
	opAddMul: "VFMLA", opSubMul: "VFMLS", opIntAdd: "VADD", opAnd: "VAND", opOr: "VORR", opXor: "VEOR",
}

func (n *neon) binary(op vecOp, size int, dst, a, b vreg) {
	switch op {
	case opAnd, opOr, opXor:
		n.emitBinary(neonOps[op], "B16", dst, a, b)
	default:
		n.emitBinary(neonOps[op], arrangement(size), dst, a, b)
	}
}

func (n *neon) shift(op vecOp, size int, a vreg, bits int) vreg {
	v := n.newVec()
	n.emit("%s $%d, V%v.%s, V%v.%[4]s", pick(op == opShiftLeft, "VSHL", "VUSHR"), bits, a, arrangement(size), v)
	return v
}

func (n *neon) compare(size int, a vreg, c condition, b vreg) mask {
	if c < equal {
		a, b = b, a
	}
	name := []string{less: "GT", lessEqual: "GE", equal: "EQ", greaterEqual: "GE", greater: "GT"}[c]
	return mask{lanes: n.emitBinary("VFCM"+name, arrangement(size), n.newVec(), a, b)}
}

func (n *neon) firstLanes(size int, count gpr) mask {
	limit := n.newVec()
	n.emit("VDUP %v, V%v.%s", count, limit, arrangement(size))
	return mask{n.emitBinary("VCMGT", arrangement(size), limit, limit, n.laneNumbers(size)), count}
}

func (n *neon) choose(size int, where mask, yes, no vreg) vreg {
	v := n.newVec()
	n.unary(opMove, size, v, where.lanes)
	return n.emitBinary("VBSL", "B16", v, yes, no)
}

func (n *neon) unzip(piece int, a, b vreg) (even, odd vreg) {
	return n.emitBinary("VUZP1", arrangement(piece), n.newVec(), a, b), n.emitBinary("VUZP2", arrangement(piece), n.newVec(), a, b)
}

func (n *neon) widen(v vreg) (low, high vreg) {
	low, high = n.newVec(), n.newVec()
	n.emit("VFCVTL V%v.S2, V%v.D2", v, low)
	n.emit("VFCVTL2 V%v.S4, V%v.D2", v, high)
	return low, high
}

func (n *neon) narrow(low, high vreg) vreg {
	v := n.newVec()
	n.emit("VFCVTN V%v.D2, V%v.S2", low, v)
	n.emit("VFCVTN2 V%v.D2, V%v.S4", high, v)
	return v
}
