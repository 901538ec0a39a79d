package main

import "math"

// A vec is a run of vector registers that every operation handles together, so
// a formula is unrolled by giving it a longer vec. A vec of one register, such as
// a constant, combines with a vec of any length.
type vec []vreg

func (v vec) part(i int) vreg { return v[i%len(v)] }

func newVecOf(n int, part func(i int) vreg) vec {
	v := make(vec, n)
	for i := range v {
		v[i] = part(i)
	}
	return v
}

func (m *machine) newVectors(n int) vec { return newVecOf(n, func(int) vreg { return m.newVec() }) }

func (m *machine) zeros(n int) vec {
	v := m.newVectors(n)
	for _, r := range v {
		m.unary(opZero, m.size, r, r)
	}
	return v
}

func (m *machine) bits(pattern uint64) vec { return vec{m.constant(m.size, pattern)} }

func (m *machine) pattern(x float64) uint64 {
	return pick(m.size == 4, uint64(math.Float32bits(float32(x))), math.Float64bits(x))
}

func (m *machine) number(x float64) vec { return m.bits(m.pattern(x)) }

func (m *machine) splat(a address) vec { return vec{m.broadcast(m.size, a)} }

// splatWide broadcasts a float64 in memory, rounded to the machine's precision.
func (m *machine) splatWide(a address) vec { return m.narrowed(m.wide().splat(a)) }

// assign overwrites dst, as a value that a loop or a branch changes must be.
func (m *machine) assign(dst, src vec) {
	for i, r := range dst {
		m.unary(opMove, m.size, r, src.part(i))
	}
}

func (m *machine) clone(v vec, n int) vec {
	dst := m.newVectors(n)
	m.assign(dst, v)
	return dst
}

// opInto sets dst = a op b.
func (m *machine) opInto(dst vec, op vecOp, a, b vec) vec {
	for i, r := range dst {
		m.binary(op, m.size, r, a.part(i), b.part(i))
	}
	return dst
}

// update sets the first len(v) registers of acc to acc op v.
func (m *machine) update(acc vec, op vecOp, v vec) { m.opInto(acc[:len(v)], op, acc, v) }

// addMul adds a·b to as many registers of acc as the product has.
func (m *machine) addMul(acc, a, b vec) vec {
	return m.opInto(acc[:max(len(a), len(b))], opAddMul, a, b)
}

func (m *machine) op(op vecOp, a, b vec) vec {
	return m.opInto(m.newVectors(max(len(a), len(b))), op, a, b)
}

func (m *machine) add(a, b vec) vec { return m.op(opAdd, a, b) }
func (m *machine) sub(a, b vec) vec { return m.op(opSub, a, b) }
func (m *machine) mul(a, b vec) vec { return m.op(opMul, a, b) }
func (m *machine) div(a, b vec) vec { return m.op(opDiv, a, b) }

// atLeast and atMost clamp x, and keep a NaN in it.
func (m *machine) atLeast(x, floor vec) vec  { return m.op(opMax, floor, x) }
func (m *machine) atMost(x, ceiling vec) vec { return m.op(opMin, ceiling, x) }

// fma is c + a·b, and fms is c − a·b.
func (m *machine) fma(a, b, c vec) vec { return m.fused(opAddMul, a, b, c) }
func (m *machine) fms(a, b, c vec) vec { return m.fused(opSubMul, a, b, c) }

func (m *machine) fused(op vecOp, a, b, c vec) vec {
	return m.opInto(m.clone(c, max(len(a), len(b), len(c))), op, a, b)
}

func (m *machine) sqrt(v vec) vec {
	dst := m.newVectors(len(v))
	for i, r := range dst {
		m.unary(opSqrt, m.size, r, v[i])
	}
	return dst
}

func (m *machine) signBit() uint64          { return 1 << (8*m.size - 1) }
func (m *machine) abs(v vec) vec            { return m.op(opAnd, v, m.bits(m.signBit()-1)) }
func (m *machine) minusAbs(v vec) vec       { return m.op(opOr, v, m.bits(m.signBit())) }
func (m *machine) signOf(v vec) vec         { return m.op(opAnd, v, m.bits(m.signBit())) }
func (m *machine) flipSign(v, sign vec) vec { return m.op(opXor, v, sign) }

func (m *machine) shifted(v vec, op vecOp, bits int) vec {
	return newVecOf(len(v), func(i int) vreg { return m.shift(op, m.size, v[i], bits) })
}

// where is yes in the lanes in which a c b holds, and no in the others.
func (m *machine) where(a vec, c condition, b, yes, no vec) vec {
	return newVecOf(max(len(a), len(b), len(yes), len(no)), func(i int) vreg {
		return m.choose(m.size, m.compare(m.size, a.part(i), c, b.part(i)), yes.part(i), no.part(i))
	})
}

// widened is v as float64, which takes twice the registers of float32.
func (m *machine) widened(v vec) (wide vec) {
	if m.size == 8 {
		return v
	}
	for _, r := range v {
		low, high := m.widen(r)
		wide = append(wide, low, high)
	}
	return wide
}

// narrowed is the inverse of widened.
func (m *machine) narrowed(wide vec) vec {
	if m.size == 8 {
		return wide
	}
	return newVecOf((len(wide)+1)/2, func(i int) vreg { return m.narrow(wide[2*i], wide.part(2*i+1)) })
}
