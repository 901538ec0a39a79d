package main

import (
	"math"
	"math/big"
)

var functionKernels = []kernel{
	unaryKernel("exp", heavyUnroll, vectorExp),
	unaryKernel("log", heavyUnroll, vectorLog),
	unaryKernel("log1p", heavyUnroll, vectorLog1p),
}

// A floatFormat holds what exp and log need to know of a precision.
type floatFormat struct {
	fractionBits, bias int
	// log 2 in two parts. The first is short, so its product with an exponent is exact.
	ln2High, ln2Low float64
	// Polynomials for exp, for log on [√½, √2] and for log on [1, 2].
	exp, log, logToTwo []float64
}

const (
	ln2High32 = 0x1.62e4p-1
	ln2High64 = 0x1.62e42feep-1
)

var (
	single = floatFormat{23, 127, ln2High32, math.Ln2 - ln2High32,
		expSeries(4), atanhSeries(big.NewRat(172, 1000), 2), atanhSeries(big.NewRat(1, 3), 3)}
	double = floatFormat{52, 1023, ln2High64, math.Ln2 - ln2High64,
		expSeries(9), atanhSeries(big.NewRat(172, 1000), 6), atanhSeries(big.NewRat(1, 3), 9)}
)

func floatFormatOf(m *machine) floatFormat { return pick(m.size == 4, single, double) }

// integerThreshold is the power of two from which on the last bit of a float counts ones.
func integerThreshold(m *machine) float64 { return math.Ldexp(1, floatFormatOf(m).fractionBits) }

// roundedPower rounds x·factor to an integer n in [−bias, bias]. It returns n
// and 2ⁿ, except that the power is zero for n = −bias.
func roundedPower(m *machine, x vec, factor float64) (n, power vec) {
	// The sum's last bits are n + bias, which a shift turns into an exponent.
	magic := m.number(1.5*integerThreshold(m) + float64(floatFormatOf(m).bias))
	t := m.fma(x, m.number(factor), magic)
	return m.sub(t, magic), m.shifted(t, opShiftLeft, floatFormatOf(m).fractionBits)
}

// expParts writes eˣ as 2ⁿ·(1 + excess).
func expParts(m *machine, x vec) (n, power, excess vec) {
	f := floatFormatOf(m)
	n, power = roundedPower(m, x, math.Log2E)
	r := m.fms(n, m.number(f.ln2High), x)
	m.opInto(r, opSubMul, n, m.number(f.ln2Low))
	return n, power, m.addMul(r, m.mul(r, r), evaluateHorner(m, r, f.exp))
}

// expNonPositiveParts writes eˣ as power·(1 + excess) for x ≤ 0. Results in the denormal
// range, which would slow whatever uses them, come out as zero.
func expNonPositiveParts(m *machine, x vec) (power, excess vec) {
	_, power, excess = expParts(m, m.atLeast(x, m.number(-float64(floatFormatOf(m).bias)*math.Ln2)))
	return power, excess
}

// expNonPositive is eˣ for x ≤ 0.
func expNonPositive(m *machine, x vec) vec {
	power, excess := expNonPositiveParts(m, x)
	return m.addMul(power, power, excess)
}

// vectorExp applies 2ⁿ in two halves, to overflow and underflow as the true value does.
func vectorExp(m *machine, x vec) vec {
	limit := float64(floatFormatOf(m).bias + floatFormatOf(m).fractionBits)
	n, _, excess := expParts(m, m.atMost(m.atLeast(x, m.number(-limit)), m.number(limit)))
	half, first := roundedPower(m, n, 0.5)
	_, second := roundedPower(m, m.sub(n, half), 1)
	return m.mul(m.addMul(first, first, excess), second)
}

// logOfNormal is log x + exponent·log 2 + small, for a positive normal x.
func logOfNormal(m *machine, x, exponent, small vec) vec {
	f := floatFormatOf(m)
	// Write x as 2ᵉ·(1 + y), with 1 + y in [√½, √2).
	rootHalf := m.pattern(math.Sqrt2 / 2)
	moved := m.op(opIntAdd, x, m.bits(m.pattern(1)-rootHalf))
	e := m.op(opOr, m.shifted(moved, opShiftRight, f.fractionBits), m.number(integerThreshold(m)))
	e = m.add(m.sub(e, m.number(integerThreshold(m)+float64(f.bias))), exponent)
	y := m.op(opIntAdd, m.op(opAnd, moved, m.bits(1<<f.fractionBits-1)), m.bits(rootHalf))
	y = m.sub(y, m.number(1))
	// log(1 + y) = 2 atanh s, and 2s = y − s·y, so the leading term y is exact.
	s := m.div(y, m.add(y, m.number(2)))
	square := m.mul(s, s)
	rest := m.fms(s, m.fms(square, evaluateHorner(m, square, f.log), y), m.fma(e, m.number(f.ln2Low), small))
	return m.addMul(m.add(y, rest), e, m.number(f.ln2High))
}

// fixLogSpecialCases corrects a logarithm of x where x is not positive and finite.
func fixLogSpecialCases(m *machine, x, log vec) vec {
	log = m.where(x, less, m.number(math.Inf(1)), log, x)
	log = m.where(x, equal, m.zeros(1), m.number(math.Inf(-1)), log)
	return m.where(x, less, m.zeros(1), m.number(math.NaN()), log)
}

func vectorLog(m *machine, x vec) vec {
	f := floatFormatOf(m)
	smallestNormal := m.bits(1 << f.fractionBits)
	normal := m.where(x, less, smallestNormal, m.mul(x, m.number(integerThreshold(m))), x)
	exponent := m.where(x, less, smallestNormal, m.number(-float64(f.fractionBits)), m.zeros(1))
	return fixLogSpecialCases(m, x, logOfNormal(m, normal, exponent, m.zeros(1)))
}

// vectorLog1p corrects the logarithm of 1 + x for what that sum rounds away.
func vectorLog1p(m *machine, x vec) vec {
	u := m.add(x, m.number(1))
	lost := m.div(m.sub(x, m.sub(u, m.number(1))), u)
	return m.where(x, equal, m.zeros(1), x, fixLogSpecialCases(m, u, logOfNormal(m, u, m.zeros(1), lost)))
}

// log1pOnUnitInterval is log(1 + x) for x in [0, 1].
func log1pOnUnitInterval(m *machine, x vec) vec {
	s := m.div(x, m.add(x, m.number(2)))
	square := m.mul(s, s)
	return m.mul(s, evaluateHorner(m, square, append([]float64{2}, floatFormatOf(m).logToTwo...)))
}
