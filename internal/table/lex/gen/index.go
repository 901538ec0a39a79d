package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// The offsets of the fields of indexState.
const (
	stateBounds = 8 * iota
	stateOffset
	stateLineEnds
	stateQuoteMask
	stateInside
	stateMayOpen
	stateMultiline
	stateStray
)

// generateIndex emits a routine that marks 64 bytes at a time in bit masks, as simdjson does (Langdale and
// Lemire, "Parsing gigabytes of JSON per second", 2019).
func generateIndex() {
	build.TEXT("indexAVX2", build.NOSPLIT, "func(text *byte, blocks int, first, second byte, state *[8]uint64, places *[256]uint64, bounds *uint32)")
	text, blocks, state, places, bounds := load64("text"), load64("blocks"), load64("state"), load64("places"), load64("bounds")
	first, second := broadcastParam("first"), broadcastParam("second")
	feed, carriage, quote := broadcastByte('\n'), broadcastByte('\r'), broadcastByte('"')
	eight, offset := broadcast(8<<32|8), build.YMM()
	build.VPBROADCASTD(at(state, stateOffset), offset)
	count := build.GP64()
	build.MOVQ(at(state, stateBounds), count)

	build.Label("block")
	halves := [2]reg.VecVirtual{build.YMM(), build.YMM()}
	build.VMOVDQU(at(text, 0), halves[0])
	build.VMOVDQU(at(text, 32), halves[1])
	ends, separators, quotes := match(halves, feed, carriage), match(halves, first, second), match(halves, quote)
	build.ORQ(ends, separators)
	build.ANDQ(at(state, stateQuoteMask), quotes)
	maskQuoted(state, quotes, separators, ends)
	build.POPCNTQ(ends, ends)
	build.ADDQ(ends, at(state, stateLineEnds))

	// A table turns each byte of the mask into offsets, without a branch.
	for range 8 {
		bits, found := build.GP64(), build.YMM()
		build.MOVBLZX(separators.As8(), bits.As32())
		build.SHRQ(operand.U8(8), separators)
		build.VPMOVZXBD(indexed(places, bits, 8, 0), found)
		build.VPADDD(offset, found, found)
		build.VPADDD(eight, offset, offset)
		build.VMOVDQU(found, indexed(bounds, count, 4, 0))
		build.POPCNTL(bits.As32(), bits.As32())
		build.ADDQ(bits, count)
	}
	build.ADDQ(operand.U8(64), text)
	build.DECQ(blocks)
	build.JNZ(operand.LabelRef("block"))

	build.MOVQ(count, at(state, stateBounds))
	build.VMOVD(offset.AsX(), at(state, stateOffset))
	build.VZEROUPPER()
	build.RET()
}

// match returns a bit for each of 64 bytes that equals one of chars.
func match(halves [2]reg.VecVirtual, chars ...reg.VecVirtual) reg.GPVirtual {
	masks := [2]reg.GPVirtual{build.GP64(), build.GP64()}
	for i, half := range halves {
		equal := build.YMM()
		build.VPCMPEQB(half, chars[0], equal)
		for _, c := range chars[1:] {
			also := build.YMM()
			build.VPCMPEQB(half, c, also)
			build.VPOR(also, equal, equal)
		}
		build.VPMOVMSKB(equal, masks[i].As32())
	}
	build.SHLQ(operand.U8(32), masks[1])
	build.ORQ(masks[1], masks[0])
	return masks[0]
}

// maskQuoted clears the separators and ends that lie between quotes. It takes
// quotes to open and close in turn, and records any that opens in mid-cell.
func maskQuoted(state, quotes, separators, ends reg.GPVirtual) {
	mayOpen, carried, inside := build.GP64(), build.GP64(), build.GP64()
	build.MOVQ(at(state, stateMayOpen), carried)
	build.MOVQ(separators, mayOpen)
	build.ORQ(quotes, mayOpen)
	build.MOVQ(mayOpen, at(state, stateMayOpen))
	build.MOVQ(quotes, inside)
	build.ORQ(at(state, stateInside), inside)
	build.JZ(operand.LabelRef("unquoted"))

	// A carry-less product with all ones is a running parity.
	parity, ones := build.XMM(), build.XMM()
	build.VMOVQ(quotes, parity)
	build.VPCMPEQB(parity, parity, ones)
	build.VPCLMULQDQ(operand.U8(0), ones, parity, parity)
	build.VMOVQ(parity, inside)
	build.XORQ(at(state, stateInside), inside)
	build.ANDNQ(separators, inside, separators)
	within := build.GP64()
	build.MOVQ(ends, within)
	build.ANDQ(inside, within)
	build.XORQ(within, ends)
	build.ORQ(within, at(state, stateMultiline))

	build.SHRQ(operand.U8(63), carried)
	build.LEAQ(indexed(carried, mayOpen, 2, 0), mayOpen)
	build.ANDQ(inside, quotes)
	build.ANDNQ(quotes, mayOpen, quotes)
	build.ORQ(quotes, at(state, stateStray))
	build.SARQ(operand.U8(63), inside)
	build.MOVQ(inside, at(state, stateInside))
	build.Label("unquoted")
}
