package splitmix

import (
	"math"
	"slices"
	"testing"
)

func TestGeneratorMatchesTheReference(t *testing.T) {
	var g Generator
	if got := [...]uint64{g.next(), g.next()}; got != [...]uint64{0xe220a8397b1dcdaf, 0x6e789e6aa1b965f4} {
		t.Errorf("got %x", got)
	}
}

func TestShuffleIsARandomPermutationInBoundedMemory(t *testing.T) {
	const batch = 100
	for _, rowCount := range []int{maxStoredRows, maxStoredRows + 12345} {
		shuffle, seen := Shuffle{RowCount: rowCount}, make([]bool, rowCount)
		var squares float64 // of the standardised batch means, which independent rows make about 1 each
		for lo := 0; lo < rowCount; lo += batch {
			var sum float64
			for _, row := range shuffle.Rows(0, lo, min(lo+batch, rowCount)) {
				seen[row] = true
				sum += float64(row)/float64(rowCount) - 0.5
			}
			squares += sum * sum * 12 / batch
		}
		if mean := squares * batch / float64(rowCount); math.Abs(mean-1) > 0.1 || slices.Contains(seen, false) {
			t.Errorf("%d rows: the batch means have variance %v, and row %d is missing", rowCount, mean, slices.Index(seen, false))
		}
		if rowCount > maxStoredRows && cap(shuffle.window) > 2*minWindowRows {
			t.Errorf("the window holds %d rows", cap(shuffle.window))
		}
		first, resumed := slices.Clone(shuffle.Rows(0, 5000, 5010)), Shuffle{RowCount: rowCount}
		if !slices.Equal(first, resumed.Rows(0, 5000, 5010)) || slices.Equal(first, resumed.Rows(1, 5000, 5010)) {
			t.Errorf("%d rows: the order must depend on the epoch, and not on earlier calls", rowCount)
		}
	}
}
