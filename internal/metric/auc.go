package metric

import (
	"cmp"
	"math"
	"slices"

	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/machine"
	"github.com/descent/descent/internal/num"
)

// Up to a limit between these, rows are ranked exactly. Past it, neighbouring
// scores are merged, which moves the AUC by less than the reciprocal of the limit.
const (
	minEntryLimit = 1 << 16
	maxEntryLimit = 1 << 21
	// heapBytesPerEntry keeps a ranking, with its sort buffer, to an eighth of the heap limit.
	heapBytesPerEntry = 256
)

// An entry's weight is negative for the negative class. Its fields are exported for gob.
type entry struct{ Score, Weight float64 }

type aucRanking struct {
	entries, sortBuffer []entry
	limit               int // 0 until there are minEntryLimit entries
}

func (r *aucRanking) add(e entry) {
	if r.limit == 0 && len(r.entries) == minEntryLimit {
		r.limit = int(min(max(machine.HeapLimit()/heapBytesPerEntry, minEntryLimit), maxEntryLimit))
	}
	limit := cmp.Or(r.limit, minEntryLimit)
	if len(r.entries) == limit {
		r.compress()
	}
	if len(r.entries) == cap(r.entries) {
		r.entries = slices.Grow(r.entries, min(3*len(r.entries)+64, limit-len(r.entries)))
	}
	r.entries = append(r.entries, e)
}

// compress merges neighbours until at most about half of the limit is left.
func (r *aucRanking) compress() {
	var total float64
	for _, e := range r.entries {
		total += math.Abs(e.Weight)
	}
	merged := r.entries[:0]
	r.visitTies(total/float64(r.limit/8), func(score, positive, negative float64) {
		if positive > 0 {
			merged = append(merged, entry{score, positive})
		}
		if negative > 0 {
			merged = append(merged, entry{score, -negative})
		}
	})
	r.entries = merged
}

// visitTies visits the scores in order, with the weight of each class there.
// Neighbours that together weigh no more than limit count as one score.
func (r *aucRanking) visitTies(limit float64, visit func(score, positive, negative float64)) {
	r.sortBuffer = block.Resize(r.sortBuffer, len(r.entries))
	sortByScore(r.entries, r.sortBuffer, 0)
	for rest := r.entries; len(rest) > 0; {
		var total, signedTotal float64
		n := 0
		for ; n < len(rest) && (n == 0 || rest[n].Score == rest[n-1].Score || total+math.Abs(rest[n].Weight) <= limit); n++ {
			total, signedTotal = total+math.Abs(rest[n].Weight), signedTotal+rest[n].Weight
		}
		score := rest[n/2].Score
		rest = rest[n:]
		visit(score, (total+signedTotal)/2, (total-signedTotal)/2)
	}
}

// areas returns the probability that a positive row outscores a negative one, ties counting
// half, and the mean over the positive rows of the precision at their score. It empties the ranking.
func (r *aucRanking) areas() (auc, averagePrecision float64) {
	for i := range r.entries {
		r.entries[i].Score *= -1 // so that the highest comes first
	}
	var wins, precisions, positives, negatives float64
	r.visitTies(0, func(_, positive, negative float64) {
		wins += negative * (positives + positive/2)
		positives, negatives = positives+positive, negatives+negative
		if positive > 0 {
			precisions += positive * positives / (positives + negatives)
		}
	})
	r.entries = r.entries[:0]
	return wins / (positives * negatives), precisions / positives
}

// sortByScore is a recursive bucket sort,
// which for smoothly spread scores takes a fraction of a comparison sort's time.
func sortByScore(entries, buffer []entry, depth int) {
	const maxBuckets, maxInsertionSort, maxDepth = 2048, 12, 5
	if len(entries) <= maxInsertionSort {
		for i := 1; i < len(entries); i++ {
			for j := i; j > 0 && entries[j].Score < entries[j-1].Score; j-- {
				entries[j], entries[j-1] = entries[j-1], entries[j]
			}
		}
		return
	}
	low, high := entries[0].Score, entries[0].Score
	for _, e := range entries {
		low, high = min(low, e.Score), max(high, e.Score)
	}
	buckets := min(len(entries), maxBuckets)
	scale := float64(buckets-1) / (high - low)
	if depth == maxDepth || !num.Finite(scale) || scale == 0 {
		slices.SortFunc(entries, func(a, b entry) int { return cmp.Compare(a.Score, b.Score) })
		return
	}
	next := make([]int32, buckets+1)
	for _, e := range entries {
		next[1+int((e.Score-low)*scale)]++
	}
	for b := range buckets {
		next[b+1] += next[b]
	}
	for _, e := range entries {
		b := int((e.Score - low) * scale)
		buffer[next[b]] = e
		next[b]++
	}
	copy(entries, buffer)
	from := int32(0)
	for _, to := range next[:buckets] {
		sortByScore(entries[from:to], buffer[from:to], depth+1)
		from = to
	}
}
