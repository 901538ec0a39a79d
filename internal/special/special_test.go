package special

import (
	"math"
	"testing"
)

func checkRelative(t *testing.T, arguments any, actual, expected, tolerance float64) {
	t.Helper()
	if !(math.Abs(actual/expected-1) <= tolerance) {
		t.Errorf("at %v the value is %v, expected %v", arguments, actual, expected)
	}
}

func TestIncompleteFunctionsMatchSciPy(t *testing.T) {
	for _, c := range [][3]float64{
		{0.1, 0.01, 0.6626212599544796}, {0.5, 3, 0.9856941215645704}, {7, 2, 0.004533805526248865},
		{7, 30, 0.9999998826805799}, {1000, 1020, 0.7385271844801109}, {3e7, 30005000, 0.8193474544000452},
	} {
		checkRelative(t, c, GammaP(c[0], c[1]), c[2], 1e-9)
	}
	for _, c := range [][4]float64{
		{0.5, 0.5, 0.2, 0.2951672353008665}, {2, 30, 0.01, 0.03838951459523544}, {2, 30, 0.3, 0.999774606597093},
		{5000, 0.5, 0.99, 1.1849636488949144e-23}, {1e6, 3, 0.999999, 0.9196983270134521},
	} {
		checkRelative(t, c, BetaI(c[0], c[1], c[2]), c[3], 1e-9)
	}
}

func TestStirlingDerivativesMatchFiniteDifferences(t *testing.T) {
	for _, x := range []float64{0.01, 1, 7.5, minAsymptotic, 400} {
		step := 1e-3 * x
		first, second := StirlingDerivatives(x)
		checkRelative(t, x, first, (Stirling(x+step)-Stirling(x-step))/(2*step), 1e-5)
		checkRelative(t, x, second, (Stirling(x+step)-2*Stirling(x)+Stirling(x-step))/(step*step), 1e-4)
	}
}
