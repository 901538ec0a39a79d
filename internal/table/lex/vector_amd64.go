//go:build !purego

package lex

import (
	"bytes"
	"math"
	"math/bits"
	"sync"

	"golang.org/x/sys/cpu"

	"github.com/descent/descent/internal/table/cell"
)

var useVectors = cpu.X86.HasAVX2 && cpu.X86.HasBMI1 && cpu.X86.HasBMI2 && cpu.X86.HasPCLMULQDQ && cpu.X86.HasPOPCNT

// indexState is what indexAVX2 carries from one block of 64 bytes to the next.
type indexState struct {
	bounds    uint64 // found so far
	_         uint64 // the offset of the next block
	lineEnds  uint64
	quoteMask uint64 // all ones if quotes count
	inside    uint64 // all ones within quotes
	mayOpen   uint64 // the top bit is set if the next byte may be an opening quote
	multiline uint64 // not 0 if a line ended within quotes
	stray     uint64 // not 0 if a quote opened anywhere else
}

//go:noescape
func indexAVX2(text *byte, blocks int, first, second byte, state *indexState, places *[256]uint64, bounds *uint32)

// setBitOffsets holds, for each byte, the offsets from 1 of its set bits, a byte each.
var setBitOffsets = func() (table [256]uint64) {
	for b := 1; b < len(table); b++ {
		table[b] = table[b&(b-1)]<<8 | uint64(bits.TrailingZeros(uint(b))+1)
	}
	return table
}()

// buildVector reports false if the text has a quote that only buildPortable can classify.
func (x *Index) buildVector(text []byte, s Syntax) bool {
	if !useVectors {
		return false
	}
	state := indexState{bounds: 1, mayOpen: 1 << 63}
	if s.Quotes {
		state.quoteMask = math.MaxUint64
	}
	var tail [64]byte
	blocks := len(text) / len(tail)
	if blocks > 0 {
		indexAVX2(&text[0], blocks, s.Delimiters[0], s.Delimiters[1], &state, &setBitOffsets, &x.Bounds[0])
	}
	copy(tail[:], text[blocks*len(tail):])
	indexAVX2(&tail[0], 1, s.Delimiters[0], s.Delimiters[1], &state, &setBitOffsets, &x.Bounds[0])
	if state.stray != 0 {
		return false
	}
	x.Bounds, x.LineEnds = x.Bounds[:state.bounds], int(state.lineEnds)
	x.Multiline, x.Unclosed, x.Paired = state.multiline != 0, state.inside != 0, true
	return true
}

// What may come before a cell's digits.
const (
	prefixNone = iota
	prefixMinus
	prefixBlank // a space or a plus
	prefixQuote // and another after them
	prefixCount
)

const (
	vectorBytes = 16
	spanCount   = vectorBytes + 3 // a cell's length plus one, from absent to too long
	pointCount  = vectorBytes + 1 // the offset of the first point, or none
)

// A shape says how to convert the cells of one prefix, length and point.
type shape struct {
	shuffle [vectorBytes]byte
	divisor float64 // NaN for a blank cell; an odd NaN if there are no digits, or too many
	_       [8]byte
}

type decimalTable struct {
	firstShape [256]uint16 // by a cell's first byte
	shapes     [prefixCount][spanCount][pointCount]shape
}

var decimalShapes = sync.OnceValue(func() *decimalTable {
	t := new(decimalTable)
	for c, prefix := range map[byte]uint16{'-': prefixMinus, '+': prefixBlank, ' ': prefixBlank, '"': prefixQuote} {
		t.firstShape[c] = prefix * spanCount * pointCount
	}
	for prefix := range prefixCount {
		for span := range spanCount {
			for point := range pointCount {
				t.shapes[prefix][span][point] = newShape(prefix, span-1, point)
			}
		}
	}
	return t
})

func newShape(prefix, length, point int) shape {
	s := shape{divisor: 1}
	start, end := min(prefix, 1), length
	switch prefix {
	case prefixMinus:
		s.divisor = -1
	case prefixQuote:
		end--
	}
	next := vectorBytes
	for i := min(end, vectorBytes) - 1; i >= start; i-- {
		if i > point {
			s.divisor *= 10
		}
		if i != point {
			next--
			s.shuffle[next] = byte(i)
		}
	}
	const quietNaN = 0x7ff8 << 48
	if length <= 0 {
		s.divisor = math.Float64frombits(quietNaN)
	} else if next == vectorBytes || length > vectorBytes {
		s.divisor = math.Float64frombits(quietNaN | 1)
	}
	for i := range next {
		s.shuffle[i] = 0x80 // gives a zero
	}
	return s
}

//go:noescape
func decimalsAVX2(text *byte, bounds *uint32, boundStep int, values *float64, valueStep, n int, point byte, table *decimalTable) (failed int)

//go:noescape
func floatsAVX2(text *byte, bounds *uint32, boundStep int, values *float64, valueStep, n int, point byte, ramp *[64]byte, powers *cell.WidePower) (failed int)

// ramp[n:n+32] is a mask of the last n of 32 bytes.
var ramp = [64]byte(append(make([]byte, 32), bytes.Repeat([]byte{0xff}, 32)...))

// parseDecimalsVector converts nearly all plain numbers, and leaves NaN for the other cells.
func parseDecimalsVector(text []byte, r *Run, point byte) (ran, all bool) {
	if !useVectors || r.N < 4 || cap(text)-len(text) < Padding {
		return false, false
	}
	_, _ = r.Bounds[(r.N-1)*r.BoundStep+1], r.Values[(r.N-1)*r.ValueStep]
	return true, decimalsAVX2(&text[0], &r.Bounds[0], r.BoundStep, &r.Values[0], r.ValueStep, r.N, point, decimalShapes()) == 0 ||
		floatsAVX2(&text[0], &r.Bounds[0], r.BoundStep, &r.Values[0], r.ValueStep, r.N, point, &ramp, &cell.WidePowers()[0]) == 0
}

//go:noescape
func pairsAVX2(text *byte, bounds *uint32, indices *int32, most int, shuffles *[indexSpans][vectorBytes]byte) (n int)

const indexSpans = indexDigits + 3 // an index's length plus one, from absent to too long

// indexShuffles take a vector that begins just before an index to its digits, right-aligned, and the bytes on both sides.
var indexShuffles = func() (table [indexSpans][vectorBytes]byte) {
	for span := range table {
		shuffle := table[span][:]
		copy(shuffle, bytes.Repeat([]byte{0x80}, vectorBytes))
		if digits := span - 1; digits >= 1 && digits <= indexDigits {
			for i := range digits {
				shuffle[indexDigits-digits+i] = byte(1 + i)
			}
			shuffle[indexDigits], shuffle[indexDigits+1] = 0, byte(span)
		}
	}
	return table
}()

// parseIndicesVector does as ParseIndices does, but leaves the last few pairs of a text.
func parseIndicesVector(indices []int32, text []byte, bounds []uint32) int {
	if !useVectors || len(indices) < 4 || cap(text)-len(text) < Padding {
		return 0
	}
	return pairsAVX2(&text[0], &bounds[0], &indices[0], len(indices)&^3, &indexShuffles)
}
