// Command gen writes the AVX2 routines of package lex.
package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

func main() {
	build.ConstraintExpr("!purego")
	generateIndex()
	generateDecimals()
	generateFloats()
	generatePairs()
	build.Generate()
}

func load64(name string) reg.GPVirtual {
	r := build.GP64()
	build.Load(build.Param(name), r)
	return r
}

func zero() reg.GPVirtual {
	r := build.GP64()
	build.XORL(r.As32(), r.As32())
	return r
}

// broadcast repeats eight bytes across a vector.
func broadcast(pattern uint64) reg.VecVirtual {
	r, v := build.GP64(), build.YMM()
	build.MOVQ(operand.U64(pattern), r)
	build.VMOVQ(r, v.AsX())
	build.VPBROADCASTQ(v.AsX(), v)
	return v
}

func broadcastByte(c byte) reg.VecVirtual { return broadcast(uint64(c) * 0x0101010101010101) }

// broadcastParam repeats a byte parameter across a vector.
func broadcastParam(name string) reg.VecVirtual {
	r, v := build.GP32(), build.YMM()
	build.Load(build.Param(name), r)
	build.VMOVD(r, v.AsX())
	build.VPBROADCASTB(v.AsX(), v)
	return v
}

func at(base reg.Register, offset int) operand.Mem { return operand.Mem{Base: base, Disp: offset} }

func indexed(base, index reg.Register, scale uint8, offset int) operand.Mem {
	return operand.Mem{Base: base, Index: index, Scale: scale, Disp: offset}
}
