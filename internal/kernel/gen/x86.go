package main

import (
	"bytes"
	"fmt"
	"reflect"
	"strings"

	"github.com/mmcloughlin/avo/attr"
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/ir"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/pass"
	"github.com/mmcloughlin/avo/printer"
	"github.com/mmcloughlin/avo/reg"
)

// x86 is the isa of AVX2 and AVX-512. avo checks the instructions and allocates the registers.
type x86 struct {
	ctx       *build.Context
	avx512    bool
	regs      []reg.Register // by gpr or vreg
	table     operand.Mem
	constants constantPool
}

func newX86(t target) isa {
	x := &x86{ctx: build.NewContext(), avx512: t.bytes == 64, regs: []reg.Register{nil}}
	x.table = x.ctx.StaticGlobal("constants")
	x.ctx.DataAttributes(attr.RODATA | attr.NOPTR)
	return x
}

func (x *x86) begin(f function) {
	x.ctx.Function(f.name)
	x.ctx.Attributes(attr.NOSPLIT)
	x.ctx.SignatureExpr("func" + strings.ReplaceAll(f.signature(), "unsafe.Pointer", "*byte"))
}

func (x *x86) end() {
	x.ctx.VZEROUPPER()
	x.ctx.RET()
}

func (x *x86) file() ([]byte, error) {
	for _, word := range x.constants.words {
		x.ctx.AppendDatum(operand.U64(word))
	}
	file, err := x.ctx.Result()
	if err != nil {
		return nil, err
	}
	if err := pass.Concat(pass.Compile, pass.FunctionPass(x.checkRegisters)).Execute(file); err != nil {
		return nil, err
	}
	text, err := printer.NewGoAsm(printer.Config{}).Print(file)
	return text[max(0, bytes.Index(text, []byte("#include"))):], err
}

// checkRegisters refuses registers that avo allocates freely but AVX2 lacks, and
// R15, which the linker uses to reach constants in a shared library.
func (x *x86) checkRegisters(f *ir.Function) error {
	for _, instruction := range f.Instructions() {
		for _, r := range instruction.Registers() {
			p := reg.ToPhysical(r)
			if p != nil && !x.avx512 && p.Kind() == reg.KindVector && p.PhysicalIndex() >= 16 {
				return fmt.Errorf("%s needs more than 16 vector registers", f.Name)
			}
			if r.ID() == reg.R15.ID() || r.ID() == reg.RBP.ID() {
				return fmt.Errorf("%s needs too many integer registers", f.Name)
			}
		}
	}
	return nil
}

// emit adds an instruction by name, so that one line serves both precisions.
func (x *x86) emit(name string, operands ...operand.Op) {
	args := make([]reflect.Value, len(operands))
	for i, op := range operands {
		args[i] = reflect.ValueOf(op)
	}
	method := reflect.ValueOf(x.ctx).MethodByName(name)
	if !method.IsValid() {
		panic("no instruction " + name)
	}
	method.Call(args)
}

func (x *x86) add(r reg.Register) int {
	x.regs = append(x.regs, r)
	return len(x.regs) - 1
}

func (x *x86) newInt() gpr { return gpr(x.add(x.ctx.GP64())) }

func (x *x86) mem(a address) operand.Mem {
	if a.param != "" {
		return operand.NewParamAddr(a.param, a.offset)
	}
	return operand.Mem{Base: x.regs[a.base], Index: x.regs[a.index], Scale: uint8(a.scale), Disp: a.offset}
}

func (x *x86) integer(n integer) operand.Op {
	switch n := n.(type) {
	case gpr:
		return x.regs[n]
	case imm:
		return operand.I32(n)
	}
	return x.mem(n.(address))
}

func (x *x86) intOp(op intOp, dst gpr, src integer) {
	if _, constant := src.(imm); constant && op == intMul {
		x.ctx.IMUL3Q(x.integer(src), x.regs[dst], x.regs[dst])
		return
	}
	x.emit([]string{intSet: "MOVQ", intAdd: "ADDQ", intSub: "SUBQ", intMul: "IMULQ"}[op], x.integer(src), x.regs[dst])
}

func (x *x86) label(l label) { x.ctx.Label(string(l)) }

func (x *x86) jump(l label) { x.ctx.JMP(operand.LabelRef(l)) }

func (x *x86) jumpIf(a integer, c condition, b integer, l label) {
	x.ctx.CMPQ(x.integer(a), x.integer(b))
	x.emit([]string{less: "JL", lessEqual: "JLE", equal: "JE", greaterEqual: "JGE", greater: "JG"}[c], operand.LabelRef(l))
}

func (x *x86) jumpUnless(flag address, l label) {
	x.ctx.CMPB(x.mem(flag), operand.U8(0))
	x.ctx.JE(operand.LabelRef(l))
}

func (x *x86) prefetch(a address) { x.ctx.PREFETCHT0(x.mem(a)) }
