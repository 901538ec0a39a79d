// Package splitmix gives the loop its random numbers, as a function of a seed, a
// stream and a position. A checkpoint therefore holds no generator state.
package splitmix

import (
	"math"
	"math/bits"
	"slices"

	"github.com/descent/descent/internal/num"
)

// A Stream is one of the independent sequences that a seed gives.
type Stream int

// The streams.
const (
	ShuffleStream Stream = iota + 1
	ProbeStream
	StartStream
)

// A Generator is the state of SplitMix64.
type Generator uint64

// New returns the generator for one position of a stream.
func New(seed uint64, stream Stream, position int) Generator {
	g := Generator(seed)
	g = Generator(g.next() + uint64(stream))
	g = Generator(g.next() + uint64(position))
	return Generator(g.next())
}

func (g *Generator) next() uint64 {
	drawn := num.Mix(uint64(*g))
	*g += num.Golden
	return drawn
}

// Uniform returns a number in [0, 1).
func (g *Generator) Uniform() float64 { return float64(int64(g.next()>>11)) * 0x1p-53 }

// Signed returns a number of either sign whose magnitude is between 0.75 and 1.25.
func (g *Generator) Signed() float64 {
	u := g.Uniform() - 0.5
	return u + math.Copysign(0.75, u)
}

// Permute fills order with a random permutation of its indices.
func (g *Generator) Permute(order []int) {
	for i := range order {
		j, _ := bits.Mul64(g.next(), uint64(i+1))
		order[i] = order[j]
		order[j] = i
	}
}

const (
	maxStoredRows = 1 << 18 // up to which a whole permutation is stored
	minWindowRows = 4096    // that are computed at a time past that
	windowBatches = 4
)

// A Shuffle is the order of the rows in each epoch, in memory that does not grow with their number.
type Shuffle struct {
	Seed     uint64
	RowCount int

	epoch, start int // of the window
	window       []int
}

// Rows returns the rows at the positions [lo, hi) of an epoch. The slice is valid until the next call.
func (s *Shuffle) Rows(epoch, lo, hi int) []int {
	if epoch != s.epoch || lo < s.start || hi > s.start+len(s.window) {
		s.fillWindow(epoch, lo, hi)
	}
	return s.window[lo-s.start : hi-s.start]
}

func (s *Shuffle) fillWindow(epoch, lo, hi int) {
	g := New(s.Seed, ShuffleStream, epoch)
	s.epoch = epoch
	if s.RowCount <= maxStoredRows {
		s.window = slices.Grow(s.window[:0], s.RowCount)[:s.RowCount]
		g.Permute(s.window)
		return
	}
	length := min(max(minWindowRows, windowBatches*(hi-lo)), s.RowCount-lo)
	s.start, s.window = lo, slices.Grow(s.window[:0], length)[:length]
	keys := [...]uint64{g.next(), g.next(), g.next(), g.next()}
	width := bits.Len(uint(s.RowCount - 1))
	for i := range s.window {
		// Cycle walking restricts a bijection of width-bit numbers to those below RowCount.
		row := scramble(uint64(lo+i), &keys, width)
		for row >= uint64(s.RowCount) {
			row = scramble(row, &keys, width)
		}
		s.window[i] = int(row)
	}
}

// scramble is a keyed bijection of the numbers of the given width in bits.
func scramble(x uint64, keys *[4]uint64, width int) uint64 {
	mask, shift := uint64(1)<<width-1, width/2
	for _, key := range keys {
		x = ((x + key) * num.Golden) & mask
		x ^= x >> shift
	}
	return x
}
