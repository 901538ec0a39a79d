package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

const indexSpans = 11 // as in package lex

// generatePairs emits a routine that converts the indices of four INDEX:VALUE pairs at a time. An index's
// length chooses a shuffle that lines up its digits, and the bytes on both sides of them.
func generatePairs() {
	build.TEXT("pairsAVX2", build.NOSPLIT, "func(text *byte, bounds *uint32, indices *int32, most int, shuffles *[11][16]byte) (n int)")
	text, bounds, indices, most, shuffles := load64("text"), load64("bounds"), load64("indices"), load64("most"), load64("shuffles")
	zeros, nines, ones, none := broadcastByte('0'), broadcastByte(9), broadcast(1<<32|1), broadcast(0)
	sides, weights := broadcast((':'-'0')<<8|(' '-'0')&0xff), newWeights()
	previous, n, longest := broadcast(1<<64-1).AsX(), zero(), build.GP32()
	build.MOVL(operand.U32(indexSpans-1), longest)

	build.Label("four")
	var cells [4]reg.VecVirtual
	for i := range cells {
		start, span := build.GP64(), build.GP64()
		build.MOVL(indexed(bounds, n, 8, 8*i), start.As32())
		build.MOVL(indexed(bounds, n, 8, 8*i+4), span.As32())
		build.SUBL(start.As32(), span.As32())
		build.CMPL(span.As32(), longest)
		build.CMOVLHI(longest, span.As32())
		build.ADDL(span.As32(), span.As32())
		cells[i] = build.YMM()
		build.VMOVDQU(indexed(text, start, 1, -1), cells[i].AsX())
		build.VPSUBB(zeros.AsX(), cells[i].AsX(), cells[i].AsX())
		build.VPSHUFB(indexed(shuffles, span, 8, 0), cells[i].AsX(), cells[i].AsX())
	}
	digits, good, test := build.YMM(), build.YMM(), build.YMM()
	build.VINSERTI128(operand.U8(1), cells[2].AsX(), cells[0], cells[0])
	build.VINSERTI128(operand.U8(1), cells[3].AsX(), cells[1], cells[1])
	build.VPUNPCKLQDQ(cells[1], cells[0], digits)
	build.VPUNPCKHQDQ(cells[1], cells[0], good)

	// A good pair has its space and colon, only digits between them, and a value.
	build.VPXOR(sides, good, good)
	build.VPSUBUSB(nines, digits, test)
	build.VPOR(test, good, good)
	build.VPCMPEQQ(none, good, good)
	build.VMOVDQU(indexed(bounds, n, 8, 4), test)
	build.VPSUBD(indexed(bounds, n, 8, 0), test, test)
	build.VPCMPEQD(ones, test, test)
	build.VPANDN(good, test, good)

	weights.combineDigits(digits, digits)
	build.VPERMQ(operand.U8(0b1000), digits, digits)
	build.VMOVDQU(digits.AsX(), indexed(indices, n, 4, 0))
	build.VPALIGNR(operand.U8(12), previous, digits.AsX(), test.AsX())
	build.VPCMPGTD(test.AsX(), digits.AsX(), test.AsX())
	build.VMOVDQA(digits.AsX(), previous)

	mask, ascending := build.GP64(), build.GP32()
	build.VMOVMSKPD(good, mask.As32())
	build.VMOVMSKPS(test.AsX(), ascending)
	build.ANDL(ascending, mask.As32())
	build.CMPL(mask.As32(), operand.U8(0b1111))
	build.JNE(operand.LabelRef("short"))
	build.ADDQ(operand.U8(4), n)
	build.CMPQ(n, most)
	build.JL(operand.LabelRef("four"))
	build.XORL(mask.As32(), mask.As32())

	build.Label("short")
	build.NOTL(mask.As32())
	build.TZCNTL(mask.As32(), mask.As32())
	build.ADDQ(mask, n)
	build.Store(n, build.Return("n"))
	build.VZEROUPPER()
	build.RET()
}
