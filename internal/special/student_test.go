package special

import (
	"math"
	"testing"
)

func TestPValuesAndCriticalValuesMatchSciPy(t *testing.T) {
	for _, c := range []struct{ degrees, t, pValue, critical float64 }{
		{0, -3, 0.00269979606326, 1.95996398454},
		{0, 30, 9.8134278543e-198, 1.95996398454},
		{1, 0.5, 0.704832764699, 12.7062047362},
		{2, 1e+06, 9.99999999999e-13, 4.30265272975},
		{7, 1e-09, 0.99999999923, 2.36462425159},
		{30, 2.5, 0.0181156490681, 2.0422724563},
		{5000, 35, 3.03181525676e-240, 1.96043855171},
		{1e+08, 1.7, 0.0891309286268, 1.95996400826},
	} {
		pValue, critical := TwoSidedPValue(c.t, c.degrees), CriticalValue(0.95, c.degrees)
		if !(math.Abs(pValue/c.pValue-1) < 1e-7 && math.Abs(critical/c.critical-1) < 1e-7) {
			t.Errorf("%+v: got the p-value %v and the critical value %v", c, pValue, critical)
		}
	}
	if pValue := TwoSidedPValue(math.Inf(1), 5); pValue != 0 {
		t.Errorf("an infinite statistic has the p-value %v", pValue)
	}
}
