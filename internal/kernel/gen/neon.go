package main

import (
	"bytes"
	"fmt"
	"strings"
)

// neon is the isa of arm64, which avo does not know. It collects each function
// as text in which virtual registers are marks, for allocate to replace.
type neon struct {
	text      bytes.Buffer
	lines     []string
	regs      int
	table     gpr // points at the constants
	constants constantPool
	err       error
}

func newNEON(target) isa { return &neon{} }

func (r gpr) String() string  { return fmt.Sprintf("R{r%d}", int(r)) }
func (r vreg) String() string { return fmt.Sprintf("{v%d}", int(r)) }

func (n *neon) emit(format string, args ...any) {
	n.lines = append(n.lines, "\t"+fmt.Sprintf(format, args...))
}

func (n *neon) begin(f function) {
	n.table = n.newInt()
	n.lines = []string{fmt.Sprintf("\nTEXT ·%s(SB), NOSPLIT, $0-%d", f.name, f.frameBytes())}
	n.emit("MOVD $constants<>(SB), %v", n.table)
}

func (n *neon) end() {
	n.emit("RET")
	lines, err := allocate(n.lines)
	if err != nil {
		n.err = fmt.Errorf("%s: %w", strings.TrimSpace(n.lines[0]), err)
	}
	n.text.WriteString(strings.Join(lines, "\n") + "\n")
}

func (n *neon) file() ([]byte, error) {
	var out bytes.Buffer
	out.WriteString("#include \"textflag.h\"\n#include \"neon_arm64.h\"\n\n")
	for i, word := range n.constants.words {
		fmt.Fprintf(&out, "DATA constants<>+%d(SB)/8, $%#016x\n", 8*i, word)
	}
	fmt.Fprintf(&out, "GLOBL constants<>(SB), RODATA|NOPTR, $%d\n", 8*len(n.constants.words))
	out.Write(n.text.Bytes())
	return out.Bytes(), n.err
}

func (n *neon) newInt() gpr {
	n.regs++
	return gpr(n.regs)
}

// mem is an operand of the form offset(base).
func (n *neon) mem(a address) string {
	if a.param != "" {
		return fmt.Sprintf("%s+%d(FP)", a.param, a.offset)
	}
	return fmt.Sprintf("%d(%v)", a.offset, n.pointer(a.plus(-a.offset)))
}

// pointer returns a register that holds the address, and must not be changed.
func (n *neon) pointer(a address) gpr {
	p := a.base
	if a.index != 0 {
		p = n.newInt()
		n.emit("ADD %v<<%d, %v, %v", a.index, map[int]int{1: 0, 2: 1, 4: 2, 8: 3}[a.scale], a.base, p)
	}
	if a.offset != 0 {
		from := p
		p = n.newInt()
		n.emit("ADD $%d, %v, %v", a.offset, from, p)
	}
	return p
}

func (n *neon) inRegister(value integer) gpr {
	r, ok := value.(gpr)
	if !ok {
		r = n.newInt()
		n.intOp(intSet, r, value)
	}
	return r
}

// operand is an immediate or a register.
func (n *neon) operand(value integer) string {
	if constant, ok := value.(imm); ok {
		return fmt.Sprintf("$%d", constant)
	}
	return n.inRegister(value).String()
}

func (n *neon) intOp(op intOp, dst gpr, src integer) {
	switch a, inMemory := src.(address); {
	case op == intSet && inMemory:
		n.emit("MOVD %s, %v", n.mem(a), dst)
	case op == intMul:
		n.emit("MUL %v, %v", n.inRegister(src), dst)
	default:
		n.emit("%s %s, %v", []string{intSet: "MOVD", intAdd: "ADD", intSub: "SUB"}[op], n.operand(src), dst)
	}
}

func (n *neon) label(l label) { n.lines = append(n.lines, string(l)+":") }

func (n *neon) jump(l label) { n.emit("B %s", l) }

func (n *neon) jumpIf(a integer, c condition, b integer, l label) {
	n.emit("CMP %s, %v", n.operand(b), n.inRegister(a))
	n.emit("%s %s", []string{less: "BLT", lessEqual: "BLE", equal: "BEQ", greaterEqual: "BGE", greater: "BGT"}[c], l)
}

func (n *neon) jumpUnless(flag address, l label) {
	r := n.newInt()
	n.emit("MOVBU %s, %v", n.mem(flag), r)
	n.emit("CBZ %v, %s", r, l)
}

func (n *neon) prefetch(a address) { n.emit("PRFM (%v), PLDL1KEEP", n.pointer(a)) }
