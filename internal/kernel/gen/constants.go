package main

import "slices"

// A constantPool is a file's read-only data. Its methods return byte offsets.
type constantPool struct{ words []uint64 }

// repeated holds one element, over and over for the given number of bytes.
func (p *constantPool) repeated(size int, bits uint64, bytes int) int {
	return p.add(size, bytes, func(int) uint64 { return bits })
}

// counting holds the integers 0, 1, 2, ….
func (p *constantPool) counting(size, bytes int) int {
	return p.add(size, bytes, func(lane int) uint64 { return uint64(lane) })
}

func (p *constantPool) add(size, bytes int, element func(lane int) uint64) int {
	words := make([]uint64, bytes/8)
	for lane := range bytes / size {
		words[lane*size/8] |= element(lane) << (lane * size % 8 * 8)
	}
	for i := 0; i+len(words) <= len(p.words); i += len(words) {
		if slices.Equal(p.words[i:i+len(words)], words) {
			return 8 * i
		}
	}
	start := roundUp(len(p.words), len(words))
	p.words = append(append(p.words, make([]uint64, start-len(p.words))...), words...)
	return 8 * start
}
