package store

import (
	"math/rand/v2"

	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/num"
)

const (
	maxSegmentRows = 256  // consecutive rows that are read together
	sweepStrata    = 24   // each gives one segment to a window
	maxPermutation = 4096 // the length of a stratum's permutation
)

// A segmentOrder is a random order of a stratum's segments, in bounded memory.
// It permutes runs of consecutive segments, and takes one segment of each run in turn.
type segmentOrder struct {
	first, count, runLength int
	runs                    []int
}

func newSegmentOrder(first, end int, random *rand.Rand) segmentOrder {
	runLength := num.CeilDiv(end-first, maxPermutation)
	return segmentOrder{first, end - first, runLength, random.Perm(num.CeilDiv(end-first, runLength))}
}

func (o *segmentOrder) windowCount() int { return len(o.runs) * o.runLength }

// segmentAt returns the stratum's segment in a window, if it has one there.
func (o *segmentOrder) segmentAt(window int) (segment int, ok bool) {
	index := o.runs[window%len(o.runs)]*o.runLength + window/len(o.runs)
	return o.first + index, window < o.windowCount() && index < o.count
}

// Shuffled visits every row once, a window at a time, in an order that depends on the
// seed and epoch. A window is a shuffle of segments from evenly spaced strata, so a sorted
// file trains like a shuffled one, at the cost of a sweep rather than of random access.
// Unlike a [WindowReader], it prepares the next window during a visit, and cannot seek.
func (r *Reader[T]) Shuffled(seed uint64, epoch int, visit func(rows *block.Block[T])) error {
	d := r.data
	if d.comm != nil {
		return errDistributed
	}
	random := rand.New(rand.NewPCG(seed, uint64(epoch)<<8|shuffleStream))
	segmentRows := min(maxSegmentRows, d.rowsIn(windowBytes/sweepStrata))
	segments := num.CeilDiv(d.rows, segmentRows)
	strata, windowCount := make([]segmentOrder, min(sweepStrata, segments)), 0
	for i := range strata {
		strata[i] = newSegmentOrder(i*segments/len(strata), (i+1)*segments/len(strata), random)
		windowCount = max(windowCount, strata[i].windowCount())
	}
	var gathered block.Block[T]
	var windows [2]block.Block[T]
	for _, b := range []*block.Block[T]{&gathered, &windows[0], &windows[1]} {
		rows := min(d.rows, segmentRows*sweepStrata)
		b.Reset(d.dense)
		b.Reserve(rows, rows*(d.entries/d.rows+1)*9/8)
	}
	r.tileRows, r.visit = segmentRows, func(_, _ int, tile *block.Block[T]) { gathered.Append(tile, 0, tile.Rows) }
	fill := func(worker, window int) {
		gathered.Reset(d.dense)
		for i := range strata {
			if segment, ok := strata[i].segmentAt(window); ok {
				r.sweepRows(worker, 0, segment*segmentRows, min((segment+1)*segmentRows, d.rows))
			}
		}
		windows[window%2].Select(&gathered, random.Perm(gathered.Rows))
	}
	fill(0, 0)
	for window := 0; window < windowCount && r.err() == nil; window++ {
		r.workers.Run(2, func(worker, task int) {
			if task == 1 {
				fill(worker, window+1)
			} else if rows := &windows[window%2]; rows.Rows > 0 {
				visit(rows)
			}
		})
	}
	return r.err()
}
