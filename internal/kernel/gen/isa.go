package main

// A target is one instruction set, with the facts that shape the kernels.
type target struct {
	name      string // as in the kernel package's level constants
	arch      string
	bytes     int  // in a vector
	registers int  // vector registers
	freeMasks bool // a masked load or store costs about as much as a whole one
	open      func(target) isa
}

var targets = []target{
	{name: "AVX2", arch: "amd64", bytes: 32, registers: 16, open: newX86},
	{name: "AVX512", arch: "amd64", bytes: 64, registers: 32, freeMasks: true, open: newX86},
	{name: "NEON", arch: "arm64", bytes: 16, registers: 32, open: newNEON},
}

// An isa writes one file of assembly. Registers are virtual, and size is the
// width in bytes of a vector's elements.
type isa interface {
	begin(f function)
	end()
	file() ([]byte, error)

	newInt() gpr
	intOp(op intOp, dst gpr, src integer)
	label(l label)
	jump(l label)
	jumpIf(a integer, c condition, b integer, l label)
	jumpUnless(flag address, l label)
	prefetch(a address)

	// load reads zeros, and store writes nothing, outside a non-nil mask.
	load(size int, a address, only *mask) vreg
	store(size int, a address, v vreg, only *mask)
	// broadcast repeats the bytes at a across a vector; storeLow writes a vector's first bytes.
	broadcast(bytes int, a address) vreg
	storeLow(bytes int, a address, v vreg)
	constant(size int, bits uint64) vreg
	laneNumbers(size int) vreg

	newVec() vreg
	unary(op vecOp, size int, dst, a vreg)
	binary(op vecOp, size int, dst, a, b vreg)
	shift(op vecOp, size int, a vreg, bits int) vreg
	compare(size int, a vreg, c condition, b vreg) mask
	firstLanes(size int, count gpr) mask
	choose(size int, where mask, yes, no vreg) vreg
	// unzip separates the even from the odd pieces of a followed by b. A piece is
	// an element, within each 16-byte block, or else a whole block.
	unzip(piece int, a, b vreg) (even, odd vreg)
	widen(v vreg) (low, high vreg)
	narrow(low, high vreg) vreg
}

const (
	blockBytes = 16
	lineBytes  = 64
)

type (
	gpr   int // an integer register; zero is none
	vreg  int // a vector register
	imm   int
	label string
)

// An integer is a gpr, an imm or the 64-bit word at an address.
type integer interface{ isInteger() }

func (gpr) isInteger()     {}
func (imm) isInteger()     {}
func (address) isInteger() {}

// An address is base + index·scale + offset, or the argument param at offset in the frame.
type address struct {
	base, index   gpr
	scale, offset int
	param         string
}

func at(base gpr) address { return address{base: base} }

func (a address) plus(bytes int) address {
	a.offset += bytes
	return a
}

// A mask picks lanes. One from firstLanes, the only kind for loads and stores,
// remembers its count, which may be negative or more than a vector holds.
type mask struct {
	lanes vreg
	count gpr
}

type intOp int

const (
	intSet intOp = iota
	intAdd
	intSub
	intMul
)

// Comparisons of floats are false when either is NaN.
type condition int

const (
	less condition = iota
	lessEqual
	equal
	greaterEqual
	greater
)

type vecOp int

const (
	opMove vecOp = iota
	opZero
	opSqrt
	opAdd
	opSub
	opMul
	opDiv
	opMax // NaN if the second operand is; unspecified if only the first is
	opMin
	opAddMul // dst += a·b, rounded once
	opSubMul
	opAnd
	opOr
	opXor
	opIntAdd
	opIntMul // of 32-bit lanes only
	opShiftLeft
	opShiftRight
)
