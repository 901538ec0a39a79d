package main

import (
	"fmt"
	"slices"
)

// A machine is what kernels are written against: an emitter with vector arithmetic.
type machine struct{ emitter }

// An emitter writes the integer operations and control flow of one function of one target in one precision.
type emitter struct {
	isa
	target
	size    int // of an element, in bytes
	fn      function
	structs map[string][]field
	labels  *int
}

func (m *emitter) lanes() int { return m.bytes / m.size }

// as returns the same machine with elements of another size.
func (m *machine) as(size int) *machine {
	other := *m
	other.size = size
	return &other
}

func (m *machine) wide() *machine { return m.as(8) }

func find(fields []field, name string) field {
	i := slices.IndexFunc(fields, func(f field) bool { return f.name == name })
	if i < 0 {
		panic("no parameter or field " + name)
	}
	return fields[i]
}

// arg locates a parameter.
func (m *emitter) arg(name string) address {
	return address{param: name, offset: find(m.fn.params, name).offset}
}

// members locates the fields of the struct that a parameter points at. A slice
// stands for the pointer to its data.
func (m *emitter) members(param, structName string) func(name string) address {
	base := m.int(param)
	placed, _ := layoutFields(flattened(m.structs, structName))
	return func(name string) address { return at(base).plus(find(placed, name).offset) }
}

// int loads an integer or pointer parameter.
func (m *emitter) int(name string) gpr { return m.copyInt(m.arg(name)) }

func (m *emitter) copyInt(n integer) gpr {
	r := m.newInt()
	m.intOp(intSet, r, n)
	return r
}

func (m *emitter) advance(p gpr, by integer) { m.intOp(intAdd, p, by) }

// product multiplies into a new register.
func (m *emitter) product(first integer, rest ...integer) gpr {
	r := m.copyInt(first)
	for _, n := range rest {
		m.intOp(intMul, r, n)
	}
	return r
}

// inBytes converts a number of elements.
func (m *emitter) inBytes(n integer) gpr { return m.product(n, imm(m.size)) }

// scalar broadcasts a parameter of type T or float64.
func (m *machine) scalar(name string) vec {
	if find(m.fn.params, name).kind == floatType(m.size) {
		return m.splat(m.arg(name))
	}
	return m.splatWide(m.arg(name))
}

// returnSum returns the sum of all lanes of a vec of float64.
func (m *machine) returnSum(total vec) { m.result(reduceAllLanes(m.wide(), opAdd, total)) }

// result returns the first lane of a vec of float64.
func (m *machine) result(v vec) {
	m.storeLow(8, address{param: m.fn.result.name, offset: m.fn.result.offset}, v[0])
}

func (m *emitter) newLabel(name string) label {
	*m.labels++
	return label(fmt.Sprint(name, *m.labels))
}

// emitSkippable emits body after a jump, of the caller's making, that goes round it.
func (m *emitter) emitSkippable(jump func(past label), body func()) {
	past := m.newLabel("skip")
	jump(past)
	body()
	m.label(past)
}

func (m *emitter) unless(a integer, c condition, b integer, body func()) {
	m.emitSkippable(func(past label) { m.jumpIf(a, c, b, past) }, body)
}

// ifPresent runs body if the pointer is not nil.
func (m *emitter) ifPresent(pointer integer, body func()) { m.unless(pointer, equal, imm(0), body) }

// ifSet runs body if the bool is true.
func (m *emitter) ifSet(flag address, body func()) {
	m.emitSkippable(func(past label) { m.jumpUnless(flag, past) }, body)
}

// loopWhileAtLeast runs body and takes step from left, for as long as left is at least step.
func (m *emitter) loopWhileAtLeast(left gpr, step int, body func()) {
	m.unless(left, less, imm(step), func() {
		top := m.newLabel("loop")
		m.label(top)
		body()
		m.intOp(intSub, left, imm(step))
		m.jumpIf(left, greaterEqual, imm(step), top)
	})
}

// repeat runs body n times.
func (m *emitter) repeat(n integer, body func()) { m.loopWhileAtLeast(m.copyInt(n), 1, body) }

// count runs body for i = from, from + step, … below n, and at least once.
func (m *emitter) count(from, n integer, step int, body func(i gpr)) {
	i, top := m.copyInt(from), m.newLabel("loop")
	m.label(top)
	body(i)
	m.advance(i, imm(step))
	m.jumpIf(i, less, n, top)
}
