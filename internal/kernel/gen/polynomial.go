package main

import "math/big"

// economizePolynomial returns the coefficients, lowest first, of a polynomial of the given
// degree that is close to the best on [−radius, radius] for the power series
// whose nth term is term(n). It removes the higher terms one by one by
// subtracting Chebyshev polynomials, in exact arithmetic.
func economizePolynomial(term func(n int) *big.Rat, radius *big.Rat, degree int) []float64 {
	const terms = 48
	series := make([]*big.Rat, terms)
	for n := range series {
		series[n] = term(n)
	}
	basis := chebyshev(terms, radius)
	for n := terms - 1; n > degree; n-- {
		share := new(big.Rat).Quo(series[n], basis[n][n])
		for i, c := range basis[n] {
			series[i].Sub(series[i], new(big.Rat).Mul(share, c))
		}
	}
	coefficients := make([]float64, degree+1)
	for i := range coefficients {
		coefficients[i], _ = series[i].Float64()
	}
	return coefficients
}

// chebyshev returns the coefficients of Tₙ(x/radius) for each n below count.
func chebyshev(count int, radius *big.Rat) [][]*big.Rat {
	slope := new(big.Rat).Inv(radius)
	twice := new(big.Rat).Add(slope, slope)
	basis := [][]*big.Rat{{big.NewRat(1, 1)}, {new(big.Rat), slope}}
	for n := 2; n < count; n++ {
		next := []*big.Rat{new(big.Rat)}
		for _, c := range basis[n-1] {
			next = append(next, new(big.Rat).Mul(twice, c))
		}
		for i, c := range basis[n-2] {
			next[i].Sub(next[i], c)
		}
		basis = append(basis, next)
	}
	return basis
}

// expSeries approximates (eʳ − 1 − r)/r² for |r| ≤ ½ log 2.
func expSeries(degree int) []float64 {
	return economizePolynomial(func(n int) *big.Rat {
		return new(big.Rat).SetFrac(big.NewInt(1), new(big.Int).MulRange(1, int64(n+2)))
	}, big.NewRat(347, 1000), degree)
}

// atanhSeries approximates (2 atanh s − 2s)/s³ for |s| ≤ radius, as a polynomial in s².
func atanhSeries(radius *big.Rat, degree int) []float64 {
	return evenSeries(func(n int) *big.Rat { return big.NewRat(2, int64(2*n+3)) }, radius, degree)
}

// evenSeries is economised for a series in x², and returns a polynomial in x².
func evenSeries(term func(n int) *big.Rat, radius *big.Rat, degree int) (coefficients []float64) {
	inX := economizePolynomial(func(n int) *big.Rat { return pick(n%2 == 0, term(n/2), new(big.Rat)) }, radius, 2*degree)
	for n := range degree + 1 {
		coefficients = append(coefficients, inX[2*n])
	}
	return coefficients
}

// evaluateHorner evaluates a polynomial, whose lowest coefficient comes first.
func evaluateHorner(m *machine, x vec, coefficients []float64) vec {
	p := m.number(coefficients[len(coefficients)-1])
	for i := len(coefficients) - 2; i >= 0; i-- {
		p = m.addMul(mutableConstant(m, coefficients[i], len(x)), p, x)
	}
	return p
}

// mutableConstant is a constant in n registers that the caller may overwrite.
func mutableConstant(m *machine, x float64, n int) vec {
	first := m.number(x)
	return append(first, m.clone(first, n-1)...)
}
