package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

const (
	window   = 32 // the longest cell
	maxPower = 80 // as in package cell
)

// generateFloats emits a routine that converts, one at a time, the cells that decimals left as NaN: those
// with up to 19 significant digits and any exponent. It is cell.Float without
// the branches that depend on the digits.
func generateFloats() {
	build.TEXT("floatsAVX2", build.NOSPLIT,
		"func(text *byte, bounds *uint32, boundStep int, values *float64, valueStep, n int, point byte, ramp *[64]byte, powers *uint64) (failed int)")
	text, bounds, values := load64("text"), load64("bounds"), load64("values")
	left, failed := build.AllocLocal(8), build.AllocLocal(8)
	build.MOVQ(load64("n"), left)
	build.MOVQ(operand.U32(0), failed)
	k := floatConstants{
		point: broadcastParam("point"), zeros: broadcastByte('0'), nines: broadcastByte(9), lower: broadcastByte(0x20), e: broadcastByte('e'),
		weights: newWeights(),
	}

	build.Label("cell")
	value := build.XMM()
	build.VMOVSD(at(values, 0), value)
	build.VUCOMISD(value, value)
	build.JPC(operand.LabelRef("next"))
	start, length, sign := locate(text, bounds)
	mantissa, power := k.readNumber(start, length)
	build.SHLQ(operand.U8(63), sign)
	build.TESTQ(mantissa, mantissa)
	build.JZ(operand.LabelRef("store"))
	build.ORQ(round(mantissa, power), sign)
	build.Label("store")
	build.MOVQ(sign, at(values, 0))

	build.Label("next")
	build.LEAQ(indexed(bounds, load64("boundStep"), 4, 0), bounds)
	build.LEAQ(indexed(values, load64("valueStep"), 8, 0), values)
	build.DECQ(left)
	build.JNZ(operand.LabelRef("cell"))
	count := build.GP64()
	build.MOVQ(failed, count)
	build.Store(count, build.Return("failed"))
	build.VZEROUPPER()
	build.RET()

	build.Label("fail")
	build.INCQ(failed)
	build.JMP(operand.LabelRef("next"))
}

var fail = operand.LabelRef("fail")

// locate returns the address and length of the cell's digits, and 1 if a minus came before them.
func locate(text, bounds reg.GPVirtual) (start, length, negative reg.GPVirtual) {
	start, length = build.GP64(), build.GP64()
	build.MOVL(at(bounds, 0), start.As32())
	build.MOVL(at(bounds, 4), length.As32())
	build.SUBQ(start, length)
	build.DECQ(length)
	build.JLE(operand.LabelRef("next")) // blank
	build.CMPQ(start, operand.U8(window+1))
	build.JB(fail) // loads reach back this far
	build.ADDQ(text, start)

	build.CMPB(at(start, 0), operand.U8('"'))
	build.JA(operand.LabelRef("bare"))
	build.JE(operand.LabelRef("quoted"))
	build.CMPB(at(start, 0), operand.U8(' '))
	build.JNE(fail)
	build.JMP(operand.LabelRef("spaced"))
	build.Label("quoted")
	build.CMPB(indexed(start, length, 1, -1), operand.U8('"'))
	build.JNE(fail)
	build.DECQ(length)
	build.Label("spaced")
	build.INCQ(start)
	build.DECQ(length)
	build.Label("bare")

	negative = zero()
	build.CMPB(at(start, 0), operand.U8('-'))
	build.SETEQ(negative.As8())
	build.ADDQ(negative, start)
	build.SUBQ(negative, length)
	build.CMPQ(length, operand.U8(window))
	build.JA(fail)
	return start, length, negative
}

type floatConstants struct {
	point, zeros, nines, lower, e reg.VecVirtual
	weights
}

// readNumber returns the digits as a whole number, and the power of ten that scales it.
func (k floatConstants) readNumber(start, length reg.GPVirtual) (mantissa, power reg.GPVirtual) {
	chars, test := build.YMM(), build.YMM()
	end, point := build.GP64(), build.GP64()
	build.VMOVDQU(at(start, 0), chars)
	build.VPOR(k.lower, chars, test)
	build.VPCMPEQB(k.e, test, test)
	build.VPMOVMSKB(test, end.As32())
	build.BTSQ(length, end)
	build.TZCNTQ(end, end)
	power = readExponent(start, end, length)

	// Without a point, all the digits count as coming after one.
	build.VPCMPEQB(k.point, chars, test)
	build.VPMOVMSKB(test, point.As32())
	build.TZCNTL(point.As32(), point.As32())
	digits, after := length, build.GP64()
	build.LEAQ(at(end, -1), after)
	build.SUBQ(point, after)
	build.MOVQ(power, digits)
	build.SUBQ(after, digits)
	build.CMPQ(point, end)
	build.CMOVQCS(digits, power)
	build.CMOVQCC(end, after)
	build.MOVQ(end, digits)
	build.SBBQ(operand.U8(0), digits)
	build.JZ(fail)

	// Right-aligned, the digits before the point come from one byte earlier.
	ramp := load64("ramp")
	build.VMOVDQU(indexed(start, end, 1, -window-1), chars)
	build.VMOVDQU(indexed(ramp, after, 1, 0), test)
	build.VPBLENDVB(test, indexed(start, end, 1, -window), chars, chars)
	build.VPSUBB(k.zeros, chars, chars)
	build.VPAND(indexed(ramp, digits, 1, 0), chars, chars)
	build.VPSUBUSB(k.nines, chars, test)
	build.VPTEST(test, test)
	build.JNZ(fail)
	return k.combine(chars), power
}

// combine returns the value of 32 digits, of which the first 13 must be 0.
func (k floatConstants) combine(digits reg.VecVirtual) reg.GPVirtual {
	k.combineDigits(digits, digits)
	high, low, part := build.GP64(), build.GP64(), build.GP64()
	build.VMOVQ(digits.AsX(), high)
	build.RORQ(operand.U8(32), high)
	build.CMPQ(high, operand.U32(1000))
	build.JAE(fail)
	build.VEXTRACTI128(operand.U8(1), digits, digits.AsX())
	build.VMOVQ(digits.AsX(), low)
	build.MOVL(low.As32(), part.As32())
	build.SHRQ(operand.U8(32), low)
	for _, next := range []reg.GPVirtual{part, low} {
		build.IMUL3Q(operand.U32(1e8), high, high)
		build.ADDQ(next, high)
	}
	return high
}

// readExponent returns the value of any exponent between end and length.
func readExponent(start, end, length reg.GPVirtual) reg.GPVirtual {
	power := zero()
	build.CMPQ(end, length)
	build.JE(operand.LabelRef("mantissa"))
	char, i := build.GP64(), build.GP64()
	build.LEAQ(at(end, 1), i)
	build.MOVBLZX(indexed(start, i, 1, 0), char.As32())
	build.SUBL(operand.U8('+'), char.As32())
	build.ANDL(operand.I8(^2), char.As32())
	build.CMPL(char.As32(), operand.U8(1))
	build.ADCQ(operand.U8(0), i) // past a plus or a minus
	build.CMPQ(i, length)
	build.JAE(fail)
	build.Label("exponent")
	build.MOVBLZX(indexed(start, i, 1, 0), char.As32())
	build.SUBL(operand.U8('0'), char.As32())
	build.CMPL(char.As32(), operand.U8(9))
	build.JA(fail)
	build.LEAQ(indexed(power, power, 4, 0), power)
	build.LEAQ(indexed(char, power, 2, 0), power)
	build.CMPQ(power, operand.U32(1000))
	build.JA(fail)
	build.INCQ(i)
	build.CMPQ(i, length)
	build.JB(operand.LabelRef("exponent"))
	build.MOVQ(power, char)
	build.NEGQ(char)
	build.CMPB(indexed(start, end, 1, 1), operand.U8('-'))
	build.CMOVQEQ(char, power)
	build.Label("mantissa")
	return power
}

// round returns the bits of mantissa × 10^power, unless it is next to a tie.
func round(mantissa, power reg.GPVirtual) reg.GPVirtual {
	build.ADDQ(operand.U8(maxPower), power)
	build.CMPQ(power, operand.U32(2*maxPower))
	build.JA(fail)
	build.SHLQ(operand.U8(4), power)
	build.ADDQ(load64("powers"), power)
	shift, high, exponent := build.GP64(), build.GP64(), build.GP64()
	build.LZCNTQ(mantissa, shift)
	build.SHLXQ(shift, mantissa, reg.RDX)
	build.MULXQ(at(power, 0), mantissa, high)
	build.MOVQ(at(power, 8), exponent)
	build.SUBQ(shift, exponent)

	// With its top bit set the product has 11 bits to drop, and is short by less than 4.
	build.LZCNTQ(high, shift)
	build.SHLXQ(shift, high, high)
	build.SUBQ(shift, exponent)
	rest := build.GP32()
	build.LEAL(at(high, 3-1<<10), rest)
	build.ANDL(operand.U32(1<<11-1), rest)
	build.CMPL(rest, operand.U8(3))
	build.JBE(fail)
	build.ADDQ(operand.U32(1074+11), exponent)
	build.SHLQ(operand.U8(52), exponent)
	build.SHRQ(operand.U8(11), high)
	build.ADCQ(high, exponent)
	return exponent
}
