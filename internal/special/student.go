package special

import "math"

// TwoSidedPValue returns P(|T| > |t|) for Student's T with the given degrees of freedom, or for the standard normal if they are 0.
// It is 0 below the normal floating-point numbers, where it would have few digits.
func TwoSidedPValue(t, degrees float64) (p float64) {
	const minNormal = 0x1p-1022
	switch square := t * t; {
	case math.IsNaN(t):
		return t
	case degrees == 0:
		p = math.Erfc(math.Abs(t) / math.Sqrt2)
	case square < 1: // where degrees/(degrees + t²) would round to 1
		p = 1 - BetaI(0.5, degrees/2, square/(degrees+square))
	default:
		p = BetaI(degrees/2, 0.5, degrees/(degrees+square))
	}
	if p < minNormal {
		return 0
	}
	return p
}

// CriticalValue returns the t whose [TwoSidedPValue] is 1 − level, for a level strictly between 0 and 1.
func CriticalValue(level, degrees float64) float64 {
	const bisections = 52
	low := math.Sqrt2 * math.Erfinv(level)
	if degrees == 0 {
		return low
	}
	high := 2 * low
	for TwoSidedPValue(high, degrees) > 1-level {
		low, high = high, 2*high
	}
	for range bisections {
		if middle := (low + high) / 2; TwoSidedPValue(middle, degrees) > 1-level {
			low = middle
		} else {
			high = middle
		}
	}
	return high
}
