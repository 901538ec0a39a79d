package main

import (
	"math"
	"slices"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// The layout of decimalTable.
const (
	spans       = 19
	points      = 17
	shapeShift  = 5 // a shape is 32 bytes
	shapesStart = 512
	divisorAt   = 16
)

// generateDecimals emits a routine that converts four cells at a time. A cell's first byte, its length and
// the offset of its point choose a shuffle that lines its digits up, and a
// signed power of ten to divide by. The one rounding is that of the division.
func generateDecimals() {
	build.TEXT("decimalsAVX2", build.NOSPLIT,
		"func(text *byte, bounds *uint32, boundStep int, values *float64, valueStep, n int, point byte, table *uint16) (failed int)")
	text, bounds, boundStep := load64("text"), load64("bounds"), load64("boundStep")
	values, valueStep, left, table := load64("values"), load64("valueStep"), load64("n"), load64("table")
	point, zeros, nines := broadcastParam("point"), broadcastByte('0'), broadcastByte(9)
	weights := newWeights()
	magic, shift, failed := broadcast(math.Float64bits(1<<52)), broadcast(math.Float64bits(1e8)), broadcast(0)
	longest := build.GP32()
	build.MOVL(operand.U32(spans-1), longest)

	// cell loads the next cell's digits, right-aligned, and returns where its shape is.
	cell := func(digits reg.Register) operand.Mem {
		start, span, place := build.GP64(), build.GP64(), build.GP64()
		build.MOVL(at(bounds, 0), start.As32())
		build.MOVL(at(bounds, 4), span.As32())
		build.LEAQ(indexed(bounds, boundStep, 4, 0), bounds)
		build.SUBL(start.As32(), span.As32())
		build.CMPL(span.As32(), longest)
		build.CMOVLHI(longest, span.As32())
		build.VMOVDQU(indexed(text, start, 1, 0), digits)
		isPoint := build.XMM()
		build.VPCMPEQB(digits, point.AsX(), isPoint)
		build.VPMOVMSKB(isPoint, place.As32())
		build.ORL(operand.U32(1<<(points-1)), place.As32())
		build.TZCNTL(place.As32(), place.As32())
		build.MOVBLZX(indexed(text, start, 1, 0), start.As32())
		build.MOVWLZX(indexed(table, start, 2, 0), start.As32())
		build.IMUL3L(operand.U32(points), span.As32(), span.As32())
		build.ADDL(start.As32(), span.As32())
		build.ADDL(place.As32(), span.As32())
		build.SHLL(operand.U8(shapeShift), span.As32())
		shape := indexed(table, span, 1, shapesStart)
		build.VPSUBB(zeros.AsX(), digits, digits)
		build.VPSHUFB(shape, digits, digits)
		return shape
	}
	pair := func(even, odd, divisors reg.VecVirtual) {
		build.VMOVSD(cell(even.AsX()).Offset(divisorAt), divisors.AsX())
		build.VMOVHPD(cell(odd.AsX()).Offset(divisorAt), divisors.AsX(), divisors.AsX())
	}

	build.Label("four")
	even, odd, divisors := build.YMM(), build.YMM(), build.YMM()
	pair(even, odd, divisors)
	high := [3]reg.VecVirtual{build.YMM(), build.YMM(), build.YMM()}
	pair(high[0], high[1], high[2])
	for i, low := range []reg.VecVirtual{even, odd, divisors} {
		build.VINSERTI128(operand.U8(1), high[i].AsX(), low, low)
	}

	// A cell with anything but digits left gets a divisor of NaN.
	excess, other := build.YMM(), build.YMM()
	build.VPSUBUSB(nines, even, excess)
	build.VPSUBUSB(nines, odd, other)
	build.VPACKSSWB(other, excess, excess)
	build.VPXOR(other, other, other)
	build.VPCMPEQQ(other, excess, excess)
	build.VPCMPEQQ(other, excess, excess)
	build.VPOR(excess, divisors, divisors)

	weights.combineDigits(even, odd) // the first and the last eight digits of each cell
	build.VPSRLQ(operand.U8(32), even, odd)
	build.VPBLENDD(operand.U8(0xaa), magic, even, even)
	build.VPOR(magic, odd, odd)
	build.VSUBPD(magic, even, even)
	build.VSUBPD(magic, odd, odd)
	build.VMULPD(shift, even, even)
	build.VADDPD(odd, even, even)
	build.VDIVPD(divisors, even, even)
	build.VPOR(divisors, failed, failed)

	build.VEXTRACTF128(operand.U8(1), even, odd.AsX())
	for _, two := range []reg.VecVirtual{even, odd} {
		build.VMOVLPD(two.AsX(), at(values, 0))
		build.VMOVHPD(two.AsX(), indexed(values, valueStep, 8, 0))
		build.LEAQ(indexed(values, valueStep, 8, 0), values)
		build.LEAQ(indexed(values, valueStep, 8, 0), values)
	}
	build.SUBQ(operand.U8(4), left)
	build.JZ(operand.LabelRef("done"))
	build.CMPQ(left, operand.U8(4))
	build.JGE(operand.LabelRef("four"))

	// The last four overlap those before.
	build.SUBQ(operand.U8(4), left)
	back := build.GP64()
	build.MOVQ(left, back)
	build.IMULQ(boundStep, back)
	build.LEAQ(indexed(bounds, back, 4, 0), bounds)
	build.IMULQ(valueStep, left)
	build.LEAQ(indexed(values, left, 8, 0), values)
	build.MOVQ(operand.U32(4), left)
	build.JMP(operand.LabelRef("four"))

	build.Label("done")
	mask := zero()
	build.VPSLLQ(operand.U8(63), failed, failed) // only the divisor of a failure is odd
	build.VMOVMSKPD(failed, mask.As32())
	build.Store(mask, build.Return("failed"))
	build.VZEROUPPER()
	build.RET()
}

type weights struct{ tens, hundreds, tenThousands reg.VecVirtual }

func newWeights() weights {
	return weights{broadcast(0x010a010a010a010a), broadcast(0x0001006400010064), broadcast(0x0001271000012710)}
}

// combineDigits leaves in each half of a the values of its two groups of eight digits, and then those of b's.
func (w weights) combineDigits(a, b reg.VecVirtual) {
	for _, digits := range slices.Compact([]reg.VecVirtual{a, b}) {
		build.VPMADDUBSW(w.tens, digits, digits)
		build.VPMADDWD(w.hundreds, digits, digits)
	}
	build.VPACKUSDW(b, a, a)
	build.VPMADDWD(w.tenThousands, a, a)
}
