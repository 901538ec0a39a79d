package main

import (
	"math"
	"math/big"
)

var trigKernels = []kernel{{name: "sine", body: sine}}

// splitHalfPi splits π/2 into three floats of the machine's precision.
func splitHalfPi(m *machine) (parts []float64) {
	rest, _ := new(big.Rat).SetString("1.5707963267948966192313216916397514420985846996875529104874722961539")
	for range 3 {
		part, _ := rest.Float64()
		part = pick(m.size == 4, float64(float32(part)), part)
		parts = append(parts, part)
		rest.Sub(rest, new(big.Rat).SetFloat64(part))
	}
	return parts
}

// trigSeries approximates (sin r − r)/r³, for a lowest power of 3, or (cos r − 1)/r²,
// for 2. It is a polynomial in r², for |r| up to a little over π/4.
func trigSeries(lowest, degree int) []float64 {
	return evenSeries(func(n int) *big.Rat {
		return new(big.Rat).SetFrac(big.NewInt(int64(n%2*2-1)), new(big.Int).MulRange(1, int64(2*n+lowest)))
	}, big.NewRat(79, 100), degree)
}

func sine(m *machine) {
	quarters, limit := m.scalar("quarters"), m.scalar("limit")
	sinSeries, cosSeries := trigSeries(3, pick(m.size == 4, 3, 6)), trigSeries(2, pick(m.size == 4, 3, 6))
	mapSpans(m, heavyUnroll(m), "dst", []string{"src"}, func(in []vec) vec {
		x, magic := in[0], m.number(1.5*integerThreshold(m))
		turns := m.fma(x, m.number(2/math.Pi), magic) // its last bits count quarter turns
		n, r := m.sub(turns, magic), m.clone(x, len(x))
		for _, part := range splitHalfPi(m) {
			m.opInto(r, opSubMul, n, m.number(part))
		}
		square := m.mul(r, r)
		sin := m.fma(m.mul(r, square), evaluateHorner(m, square, sinSeries), r)
		sin = m.where(r, equal, m.zeros(1), x, sin) // keeps the sign of zero
		cos := evaluateHorner(m, square, append([]float64{1}, cosSeries...))
		turns = m.add(turns, quarters)
		odd := m.flipSign(m.number(1), m.shifted(turns, opShiftLeft, 8*m.size-1))
		y := m.flipSign(m.where(odd, less, m.zeros(1), cos, sin), m.signOf(m.shifted(turns, opShiftLeft, 8*m.size-2)))
		return m.where(m.abs(x), greater, limit, x, y)
	})
}
