package main

import (
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

func pick[V any](first bool, a, b V) V {
	if first {
		return a
	}
	return b
}

func packedFloat(name string, size int) string { return name + pick(size == 4, "PS", "PD") }
func packedInt(name string, size int) string   { return name + pick(size == 4, "D", "Q") }

func (x *x86) newVec() vreg { return vreg(x.add(pick(x.avx512, x.ctx.ZMM, x.ctx.YMM)())) }

// define emits an instruction whose last operand is a new vector.
func (x *x86) define(name string, operands ...operand.Op) vreg {
	v := x.newVec()
	x.emit(name, append(operands, x.regs[v])...)
	return v
}

// low names the first bytes of a vector.
func (x *x86) low(bytes int, v vreg) reg.Register {
	r := x.regs[v].(reg.VecVirtual)
	switch {
	case bytes <= 16:
		return r.AsX()
	case bytes == 32:
		return r.AsY()
	}
	return r
}

func (x *x86) bytes() int { return pick(x.avx512, 64, 32) }

func (x *x86) load(size int, a address, only *mask) vreg {
	switch {
	case only == nil:
		return x.define("VMOVUPS", x.mem(a))
	case x.avx512:
		return x.define(packedFloat("VMOVU", size)+"_Z", x.mem(a), x.regs[only.lanes])
	}
	return x.define(packedFloat("VMASKMOV", size), x.mem(a), x.regs[only.lanes])
}

func (x *x86) store(size int, a address, v vreg, only *mask) {
	if only == nil {
		x.ctx.VMOVUPS(x.regs[v], x.mem(a))
		return
	}
	x.emit(packedFloat(pick(x.avx512, "VMOVU", "VMASKMOV"), size), x.regs[v], x.regs[only.lanes], x.mem(a))
}

func (x *x86) broadcast(bytes int, a address) vreg { return x.broadcastFrom(bytes, x.mem(a)) }

func (x *x86) broadcastFrom(bytes int, from operand.Mem) vreg {
	if bytes == x.bytes() {
		return x.define("VMOVUPS", from)
	}
	return x.define("VBROADCAST"+map[int]string{4: "SS", 8: "SD", 16: pick(x.avx512, "F32X4", "F128"), 32: "F32X8"}[bytes], from)
}

func (x *x86) storeLow(bytes int, a address, v vreg) {
	x.emit(pick(bytes >= 16, "VMOVUPS", pick(bytes == 4, "VMOVSS", "VMOVSD")), x.low(bytes, v), x.mem(a))
}

func (x *x86) constant(size int, bits uint64) vreg {
	return x.broadcastFrom(size, x.table.Offset(x.constants.repeated(size, bits, 8)))
}

func (x *x86) laneNumbers(size int) vreg {
	return x.define("VMOVUPS", x.table.Offset(x.constants.counting(size, x.bytes())))
}

func (x *x86) unary(op vecOp, size int, dst, a vreg) {
	switch op {
	case opZero:
		x.ctx.VXORPS(x.regs[dst], x.regs[dst], x.regs[dst])
	case opMove:
		x.ctx.VMOVAPS(x.regs[a], x.regs[dst])
	default:
		x.emit(packedFloat("VSQRT", size), x.regs[a], x.regs[dst])
	}
}

var x86FloatOps = map[vecOp]string{
	opAdd: "VADD", opSub: "VSUB", opMul: "VMUL", opDiv: "VDIV", opMax: "VMAX", opMin: "VMIN",
	opAddMul: "VFMADD231", opSubMul: "VFNMADD231", opAnd: "VAND", opOr: "VOR", opXor: "VXOR",
}

func (x *x86) binary(op vecOp, size int, dst, a, b vreg) {
	name := packedFloat(x86FloatOps[op], size)
	if op == opIntAdd || op == opIntMul {
		name = packedInt(pick(op == opIntAdd, "VPADD", "VPMULL"), size)
	}
	x.emit(name, x.regs[b], x.regs[a], x.regs[dst])
}

func (x *x86) shift(op vecOp, size int, a vreg, bits int) vreg {
	return x.define(packedInt(pick(op == opShiftLeft, "VPSLL", "VPSRL"), size), operand.U8(bits), x.regs[a])
}

// defineMask emits a comparison, whose result AVX-512 keeps in a mask register.
func (x *x86) defineMask(name string, operands ...operand.Op) vreg {
	if !x.avx512 {
		return x.define(name, operands...)
	}
	k := x.ctx.K()
	x.emit(name, append(operands, k)...)
	return vreg(x.add(k))
}

func (x *x86) compare(size int, a vreg, c condition, b vreg) mask {
	predicate := []operand.U8{less: 0x11, lessEqual: 0x12, equal: 0x00, greaterEqual: 0x1d, greater: 0x1e}[c]
	return mask{lanes: x.defineMask(packedFloat("VCMP", size), predicate, x.regs[b], x.regs[a])}
}

func (x *x86) firstLanes(size int, count gpr) mask {
	scalar := x.ctx.XMM()
	x.ctx.VMOVQ(x.regs[count], scalar)
	limit := x.define(packedInt("VPBROADCAST", size), scalar)
	return mask{x.defineMask(packedInt("VPCMPGT", size), x.regs[x.laneNumbers(size)], x.regs[limit]), count}
}

func (x *x86) choose(size int, where mask, yes, no vreg) vreg {
	if x.avx512 {
		v := x.define("VMOVAPS", x.regs[no])
		x.emit(packedFloat("VMOVA", size), x.regs[yes], x.regs[where.lanes], x.regs[v])
		return v
	}
	return x.define(packedFloat("VBLENDV", size), x.regs[where.lanes], x.regs[yes], x.regs[no])
}

func (x *x86) unzip(piece int, a, b vreg) (even, odd vreg) {
	name, evens, odds := "VSHUFPS", operand.U8(0x88), operand.U8(0xdd)
	switch {
	case piece == 8:
		return x.define("VUNPCKLPD", x.regs[b], x.regs[a]), x.define("VUNPCKHPD", x.regs[b], x.regs[a])
	case piece == blockBytes && x.avx512:
		name = "VSHUFF32X4"
	case piece == blockBytes:
		name, evens, odds = "VPERM2F128", 0x20, 0x31
	}
	return x.define(name, evens, x.regs[b], x.regs[a]), x.define(name, odds, x.regs[b], x.regs[a])
}

func (x *x86) newHalf() reg.Register { return pick(x.avx512, x.ctx.YMM, x.ctx.XMM)() }

func (x *x86) widen(v vreg) (low, high vreg) {
	upper := x.newHalf()
	x.emit(pick(x.avx512, "VEXTRACTF32X8", "VEXTRACTF128"), operand.U8(1), x.regs[v], upper)
	return x.define("VCVTPS2PD", x.low(x.bytes()/2, v)), x.define("VCVTPS2PD", upper)
}

func (x *x86) narrow(low, high vreg) vreg {
	// Clearing dst first tells avo that its upper half is not live before this point.
	dst, upper, convert := x.newVec(), x.newHalf(), pick(x.avx512, "VCVTPD2PS", "VCVTPD2PSY")
	x.unary(opZero, 4, dst, dst)
	x.emit(convert, x.regs[low], x.low(x.bytes()/2, dst))
	x.emit(convert, x.regs[high], upper)
	return x.define(pick(x.avx512, "VINSERTF32X8", "VINSERTF128"), operand.U8(1), upper, x.regs[dst])
}
