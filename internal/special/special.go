// Package special holds the special functions of the response distributions. It needs only the standard library.
package special

import "math"

const (
	tolerance = 0x1p-52
	// maxTerms bounds a series or continued fraction, which needs about the square root of its parameters.
	maxTerms = 100_000
	// minAsymptotic is the argument from which Stirling's series is accurate to rounding.
	minAsymptotic = 16
)

// LogGamma is log Γ(x) for x > 0.
func LogGamma(x float64) float64 {
	value, _ := math.Lgamma(x)
	return value
}

// Stirling is the remainder of Stirling's formula, log Γ(x) − (x − ½)·log x + x − ½·log 2π.
// Differences of log Γ that are written with it do not cancel at large x.
func Stirling(x float64) float64 {
	if x < minAsymptotic {
		return LogGamma(x) - (x-0.5)*math.Log(x) + x - math.Log(2*math.Pi)/2
	}
	u := 1 / (x * x)
	return (1.0/12 - u*(1.0/360-u*(1.0/1260-u*(1.0/1680-u/1188)))) / x
}

// StirlingDerivatives returns the first and second derivative of [Stirling].
func StirlingDerivatives(x float64) (first, second float64) {
	if x < minAsymptotic {
		shifted := x
		for ; shifted < minAsymptotic; shifted++ { // ψ(x) = ψ(x + 1) − 1/x
			first -= 1 / shifted
			second += 1 / (shifted * shifted)
		}
		shiftedFirst, shiftedSecond := StirlingDerivatives(shifted)
		first += shiftedFirst + math.Log(shifted/x) + (1/x-1/shifted)/2
		second += shiftedSecond + (1/shifted - 1/x) + (1/(shifted*shifted)-1/(x*x))/2
		return first, second
	}
	u := 1 / (x * x)
	first = -u * (1.0/12 - u*(1.0/120-u*(1.0/252-u*(1.0/240-u/132))))
	second = u / x * (1.0/6 - u*(1.0/30-u*(1.0/42-u*(1.0/30-u*5/66))))
	return first, second
}

// logKernel is a·log(x/a) − (x − a), without cancellation near x = a.
func logKernel(a, x float64) float64 {
	if x < a/2 {
		return a*math.Log(x/a) - (x - a)
	}
	return a*math.Log1p((x-a)/a) - (x - a)
}

// LogPoisson is the logarithm of the Poisson probability of count, which may be fractional.
func LogPoisson(count, mean float64) float64 {
	if count == 0 {
		return -mean
	}
	return logKernel(count, mean) - math.Log(2*math.Pi*count)/2 - Stirling(count)
}

// GammaP is the regularised lower incomplete gamma function: the distribution function at x of a gamma variable of shape a and scale 1.
func GammaP(a, x float64) float64 {
	const minNormalShape = 1e7 // from which the approximation of Wilson and Hilferty is within 1e-9
	switch {
	case x <= 0:
		return 0
	case math.IsInf(x, 1):
		return 1
	case a > minNormalShape:
		return math.Erfc((1-1/(9*a)-math.Cbrt(x/a))*math.Sqrt(4.5*a)) / 2
	}
	factor := math.Exp(LogPoisson(a, x))
	if x >= a+1 {
		return 1 - a*factor/continuedFraction(x+1-a, func(n float64) (float64, float64) { return n * (a - n), x + 1 - a + 2*n })
	}
	sum := 1.0
	for n, term := 1.0, 1.0; term > tolerance*sum; n++ {
		term *= x / (a + n)
		sum += term
	}
	return factor * sum
}

// BetaI is the regularised incomplete beta function: the distribution function at x of a beta variable with the shapes a and b.
func BetaI(a, b, x float64) float64 {
	switch {
	case x <= 0:
		return 0
	case x >= 1:
		return 1
	case x > (a+1)/(a+b+2):
		return 1 - betaTail(b, a, 1-x, x)
	}
	return betaTail(a, b, x, 1-x)
}

// betaTail is BetaI for an x below the mean, where its continued fraction converges quickly.
func betaTail(a, b, x, complement float64) float64 {
	total := a + b
	logFactor := logKernel(a, total*x) + logKernel(b, total*complement) + Stirling(total) - Stirling(a) - Stirling(b)
	fraction := continuedFraction(1, func(n float64) (float64, float64) {
		m := math.Floor(n / 2)
		if n == 2*m {
			return m * (b - m) * x / ((a + n - 1) * (a + n)), 1
		}
		return -(a + m) * (total + m) * x / ((a + n - 1) * (a + n)), 1
	})
	return math.Exp(logFactor) * math.Sqrt(b/(2*math.Pi*a*total)) / fraction
}

// continuedFraction evaluates b₀ + a₁/(b₁ + a₂/(b₂ + …)) by Lentz's method.
func continuedFraction(leading float64, terms func(n float64) (a, b float64)) float64 {
	const tiny = 1e-300 // stands in for a denominator of 0
	value, c, d := leading, leading, 0.0
	for n := 1.0; n < maxTerms; n++ {
		a, b := terms(n)
		c, d = b+a/c+tiny, 1/(b+a*d+tiny)
		value *= c * d
		if !(math.Abs(c*d-1) > tolerance) {
			break
		}
	}
	return value
}
