package kernel

// dropoutBits is the width of the uniform number that decides an element's fate.
const dropoutBits = 23

// Dropout zeroes each element with probability rate, which is in [0, 1), and
// divides the rest by 1 − rate. Element i's fate depends on key and first+i
// alone, so the backward pass is the same call on the gradient, and a buffer
// may be processed in pieces. The key should be well mixed.
func Dropout[T Float](dst, src []T, rate float64, key uint64, first int) {
	start := uint32(key) + uint32(first)
	dropout(len(dst), dst, prefixOf(src, len(dst)), uint64(start), key>>32, uint64(rate*(1<<dropoutBits)), 1/(1-rate))
}

func dropoutGo[T Float](n int, dst, src []T, start, salt, threshold uint64, scale float64) {
	for i := range n {
		// The multipliers are those of MurmurHash3's finaliser.
		h := (uint32(start) + uint32(i)) * 0x9e3779b1
		h = (h ^ h>>16 ^ uint32(salt)) * 0x85ebca6b
		h = (h ^ h>>13) * 0xc2b2ae35
		if h>>(32-dropoutBits) < uint32(threshold) {
			dst[i] = 0
		} else {
			dst[i] = src[i] * T(scale)
		}
	}
}
