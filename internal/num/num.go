// Package num holds the scalar helpers that the standard library lacks.
package num

import "strconv"

// Finite reports whether v is neither NaN nor infinite.
func Finite[T float32 | float64](v T) bool { return v*0 == 0 }

// CeilDiv divides n ≥ 0 by d > 0, rounding up. It is safe for a d near the largest int.
func CeilDiv(n, d int) int {
	if n == 0 {
		return 0
	}
	return (n-1)/d + 1
}

// RoundUp returns the least multiple of unit that is at least n.
func RoundUp(n, unit int) int { return (n + unit - 1) / unit * unit }

// FormatCount spells a count with its noun: "1 row", "2 rows".
func FormatCount(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}

// Golden is the step of the SplitMix64 generator.
const Golden = 0x9e3779b97f4a7c15

// Mix is what SplitMix64 draws next from the state x. Nearby states give unrelated results.
func Mix(x uint64) uint64 {
	x += Golden
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
