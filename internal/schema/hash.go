package schema

import "github.com/descent/descent/internal/num"

// HashText is FNV-1a. Unlike hash/maphash, it is the same in every process.
func HashText(text string) uint64 {
	const offsetBasis, prime = 14695981039346656037, 1099511628211
	hash := uint64(offsetBasis)
	for i := range len(text) {
		hash = (hash ^ uint64(text[i])) * prime
	}
	return num.Mix(hash)
}

// GroupID returns the row key of a cluster or group: a hash of its identifier that float64 holds exactly.
func GroupID(identifier string) float64 { return float64(HashText(identifier) >> 11) }
