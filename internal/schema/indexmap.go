package schema

import (
	"slices"

	"github.com/descent/descent/internal/kernel"
)

const (
	maxFlatIndices = 1 << 22
	pageBits       = 10
)

// IndexMap numbers the feature indices that occur in sparse data. Past the first
// few million, its memory follows the indices in use, not the largest one. The
// zero value is empty.
type IndexMap struct {
	// Each entry is a feature's number plus one.
	flat  []int32
	pages []*[1 << pageBits]int32

	Indices []int32 // in order of first appearance
}

// newIndexMap numbers a complete list of indices, and reserves no spare capacity.
func newIndexMap(indices []int32) (m IndexMap) {
	if len(indices) > 0 {
		m.flat, m.Indices = make([]int32, min(int(slices.Max(indices))+1, maxFlatIndices)), indices
	}
	for i, index := range indices {
		*m.entry(int(index)) = int32(i + 1)
	}
	return m
}

// Find returns the number of an index, or -1.
func (m *IndexMap) Find(index int32) int32 {
	if uint(index) < uint(len(m.flat)) {
		return m.flat[index] - 1
	}
	if page := uint(uint32(index) >> pageBits); page < uint(len(m.pages)) && m.pages[page] != nil {
		return m.pages[page][index&(1<<pageBits-1)] - 1
	}
	return -1
}

// Prefetch loads into cache the entries of indices that will soon be looked up.
func (m *IndexMap) Prefetch(indices []int32) { kernel.PrefetchAt(m.flat, indices) }

// Add numbers an index that is new and not negative.
func (m *IndexMap) Add(index int32) int32 {
	m.Indices = append(ensureCapacity(m.Indices, len(m.Indices)+1), index)
	*m.entry(int(index)) = int32(len(m.Indices))
	return int32(len(m.Indices) - 1)
}

// ensureCapacity returns values with a capacity of at least n. Past maxSmallLength it reserves
// millions: pages cost nothing until they are touched, and long copies stall the collector.
func ensureCapacity(values []int32, n int) []int32 {
	const maxSmallLength = 1 << 16
	if n <= cap(values) {
		return values
	}
	if n > maxSmallLength {
		n = max(n, maxFlatIndices/2)
	}
	return append(make([]int32, 0, 2*n), values...)
}

func (m *IndexMap) entry(index int) *int32 {
	if index < maxFlatIndices {
		if index >= len(m.flat) {
			oldLength := len(m.flat)
			m.flat = ensureCapacity(m.flat, index+1)[:index+1]
			clear(m.flat[oldLength:]) // a page that is first read faults twice
		}
		return &m.flat[index]
	}
	page := index >> pageBits
	if page >= len(m.pages) {
		m.pages = append(m.pages, make([]*[1 << pageBits]int32, page+1-len(m.pages))...)
	}
	if m.pages[page] == nil {
		m.pages[page] = new([1 << pageBits]int32)
	}
	return &m.pages[page][index&(1<<pageBits-1)]
}
