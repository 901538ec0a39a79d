package lex

const indexDigits = 8 // at most

// ParseIndices converts the indices of " INDEX:VALUE" pairs, the first of which begins
// at bounds[0], for as long as they ascend and their values are not blank. It
// returns how many there are, and may write past those.
func ParseIndices(indices []int32, text []byte, bounds []uint32) int {
	indices = indices[:min(len(indices), (len(bounds)-1)/2)]
	return parseIndicesFrom(parseIndicesVector(indices, text, bounds), indices, text, bounds)
}

func parseIndicesFrom(n int, indices []int32, text []byte, bounds []uint32) int {
	for ; n < len(indices); n++ {
		pair := bounds[2*n : 2*n+3]
		digits := text[pair[0] : pair[1]-1]
		if len(digits) == 0 || len(digits) > indexDigits || text[pair[0]-1] != ' ' || text[pair[1]-1] != ':' || pair[2]-pair[1] == 1 {
			return n
		}
		var index int32
		for _, c := range digits {
			c -= '0'
			if c > 9 {
				return n
			}
			index = 10*index + int32(c)
		}
		if n > 0 && index <= indices[n-1] {
			return n
		}
		indices[n] = index
	}
	return n
}
