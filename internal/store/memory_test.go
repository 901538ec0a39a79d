package store

import (
	"errors"
	"math"
	"math/rand/v2"
	"runtime"
	"runtime/debug"
	"slices"
	"testing"

	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/machine"
	"github.com/descent/descent/internal/pool"
	"github.com/descent/descent/internal/schema"
)

const (
	unlimited = math.MaxInt64
	blockRows = 5000
)

// buildSorted returns rows whose feature and target are the row index.
func buildSorted(t *testing.T, rows int, budget int64) *Data[float32] {
	t.Helper()
	builder := NewBuilder[float32](budget)
	var b block.Block[float32]
	for first := 0; first < rows; first += blockRows {
		b.Reset(1)
		for row := first; row < min(first+blockRows, rows); row++ {
			b.Rows, b.Dense, b.Y = b.Rows+1, append(b.Dense, float32(row)), append(b.Y, float64(row))
		}
		if err := builder.Append(&b); err != nil {
			t.Fatal(err)
		}
	}
	data := builder.Finish(&schema.Schema{Inputs: []schema.Input{{Fill: []float64{0}}}}, IdentityTransform(1))
	t.Cleanup(func() { _ = data.Close() })
	return data
}

// readTiles returns the targets of each tile of a sweep.
func readTiles(t *testing.T, data *Data[float32]) (tiles [][]float64) {
	t.Helper()
	err := data.Reader(nil).Each(2, 300, func(_, _ int, tile *block.Block[float32]) { tiles = append(tiles, slices.Clone(tile.Y)) })
	if err != nil {
		t.Fatal(err)
	}
	return tiles
}

func liveHeapBytes() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestTilesDoNotDependOnSpilling(t *testing.T) {
	var expected [][]float64
	for _, budget := range []int64{unlimited, 1 << 20, 0} {
		training, heldOut := buildSorted(t, 300_000, budget).Split(0, 0.2, 1)
		copied, err := training.Reader(nil).Copy()
		if err != nil {
			t.Fatal(err)
		}
		tiles := slices.Concat(readTiles(t, training), readTiles(t, heldOut.Sample(999, 1)), readTiles(t, training.Sample(100_000, 1)), readTiles(t, copied))
		if expected == nil {
			expected = tiles
		}
		if !slices.EqualFunc(tiles, expected, slices.Equal) {
			t.Errorf("budget %d gives other tiles", budget)
		}
	}
}

func TestViewsOfSpilledRowsTakeNoMemoryPerRow(t *testing.T) {
	const rows = 1_000_000
	before := liveHeapBytes()
	training, heldOut := buildSorted(t, rows, 0).Split(0, 0.2, 1)
	fold, _ := training.Split(0.2, 0.4, 1)
	copied, err := fold.Reader(nil).Copy()
	if growth := liveHeapBytes() - before; err != nil || growth > rows/8 {
		t.Errorf("the views hold %d bytes; error %v", growth, err)
	}
	if heldOut.Rows() != rows/5 || copied.Rows() != rows*16/25 || training.Rows() != rows*4/5 {
		t.Errorf("the views have %d, %d and %d rows", heldOut.Rows(), copied.Rows(), training.Rows())
	}
}

func TestSplitStratifiesSortedRows(t *testing.T) {
	const rows, classRows = 2000, 40
	_, heldOut := buildSorted(t, rows, unlimited).Split(0, 0.1, 3)
	counts := make([]int, rows/classRows)
	for _, y := range slices.Concat(readTiles(t, heldOut)...) {
		counts[int(y)/classRows]++
	}
	if slices.Min(counts) != classRows/10 || slices.Max(counts) != classRows/10 {
		t.Errorf("held-out rows by class: %v", counts)
	}
}

// readBatch returns the targets of the selected batch.
func readBatch(t *testing.T, batches *BatchReader[float32]) []float64 {
	t.Helper()
	var groups [3][]float64
	err := batches.EachBatchTile(len(groups), 64, func(_, group int, tile *block.Block[float32]) {
		for r, y := range tile.Y {
			if float64(tile.Row(r)[0]) != y {
				t.Errorf("feature %v has target %v", tile.Row(r), y)
			}
		}
		groups[group] = append(groups[group], tile.Y...)
	})
	if err != nil {
		t.Fatal(err)
	}
	return slices.Concat(groups[:]...)
}

func TestBatchesOfLargeSortedDataAreRandomSamples(t *testing.T) {
	const rows, batchSize = 300_000, 1000
	workers := pool.New(2)
	defer workers.Close()
	resident, spilled := buildSorted(t, rows, unlimited).BatchReader(nil), buildSorted(t, rows, 0).BatchReader(workers)
	if !spilled.Shuffles() {
		t.Fatal("the data fits one window")
	}
	visits, squaredErrors := make([]int, rows), 0.0
	for from := 0; from < rows; from += batchSize {
		spilled.SetBatchRange(1, 2, from, from+batchSize)
		batch, mean := readBatch(t, spilled), 0.0
		for _, y := range batch {
			visits[int(y)]++
			mean += y / rows / batchSize
		}
		squaredErrors += (mean - 0.5) * (mean - 0.5) / (rows / batchSize)
		if from%(7*batchSize) == 0 { // seeking gives the same batch too
			resident.SetBatchRange(1, 2, from, from+batchSize)
			if !slices.Equal(batch, readBatch(t, resident)) {
				t.Fatalf("the batch at %d depends on spilling", from)
			}
		}
	}
	if slices.Min(visits) != 1 || slices.Max(visits) != 1 {
		t.Errorf("rows were visited %d to %d times", slices.Min(visits), slices.Max(visits))
	}
	// The mean of n uniform values has variance 1/(12n).
	if ratio := squaredErrors * 12 * batchSize; math.Abs(ratio-1) > 0.3 {
		t.Errorf("batch means have %v times the variance of independent draws", ratio)
	}
}

func TestBatchesOfSmallSpilledDataAreTheGivenRows(t *testing.T) {
	batches := buildSorted(t, 12_000, 0).BatchReader(nil)
	batches.SetBatch([]int{11_999, 0, 5000, 7})
	if got := readBatch(t, batches); batches.Shuffles() || !slices.Equal(got, []float64{11_999, 0, 5000, 7}) {
		t.Errorf("read %v", got)
	}
}

func TestSegmentOrderIsABoundedPermutation(t *testing.T) {
	for _, count := range []int{1, maxPermutation, 3*maxPermutation + 5} {
		order := newSegmentOrder(10, 10+count, rand.New(rand.NewPCG(1, 2)))
		var segments []int
		for window := range order.windowCount() + 9 {
			if segment, ok := order.segmentAt(window); ok {
				segments = append(segments, segment)
			}
		}
		slices.Sort(segments)
		if len(order.runs) > maxPermutation || len(segments) != count || len(slices.Compact(segments)) != count || segments[0] != 10 || segments[count-1] != 9+count {
			t.Errorf("%d segments are not permuted", count)
		}
	}
}

func TestReserveMemorySpillsRowsOrRefuses(t *testing.T) {
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(256 << 20))
	data := buildSorted(t, 100_000, unlimited)
	expected := readTiles(t, data)
	if err := ReserveMemory(1<<20, data, nil); err != nil || !data.parts[0].inMemory() {
		t.Errorf("a small model spilled the rows; error %v", err)
	}
	if err := ReserveMemory(machine.HeapLimit()-1000, data); err != nil || data.parts[0].inMemory() {
		t.Errorf("a large model left the rows in memory; error %v", err)
	}
	if !slices.EqualFunc(readTiles(t, data), expected, slices.Equal) {
		t.Error("eviction changed the rows")
	}
	if refusal, ok := errors.AsType[*machine.MemoryError](ReserveMemory(256<<20, data)); !ok || refusal.Required != 256<<20 {
		t.Errorf("a model over the limit gave %v", refusal)
	}
}

func TestVisitMayGrowBlocks(t *testing.T) {
	for _, budget := range []int64{unlimited, 30, 0} {
		builder := NewBuilder[float32](budget)
		b := &block.Block[float32]{Rows: 2, Columns: 1, Dense: []float32{1, 2}, Y: []float64{3, 4}}
		err := errors.Join(builder.Append(b), builder.Append(b))
		err = errors.Join(err, builder.Visit(nil, true, func(_ int, rows *block.Block[float32]) { rows.Weights = []float64{5, 6} }))
		data := builder.Finish(&schema.Schema{Inputs: []schema.Input{{Fill: []float64{0}}}}, IdentityTransform(1))
		var got block.Block[float32]
		err = errors.Join(err, data.Reader(nil).Gather(0, &got, []int{0, 3}), data.Close())
		if err != nil || !slices.Equal(got.Y, b.Y) || !slices.Equal(got.Dense, b.Dense) || !slices.Equal(got.Weights, []float64{5, 6}) {
			t.Errorf("budget %d: read %+v; error %v", budget, got, err)
		}
	}
}

func TestASmallSampleOfSpilledRowsIsReadOnce(t *testing.T) {
	data := buildSorted(t, 50_000, 0)
	sample := data.Sample(1000, 1)
	if err := data.Close(); err != nil {
		t.Fatal(err)
	}
	if rows := len(slices.Concat(readTiles(t, sample)...)); rows != 1000 {
		t.Errorf("read %d rows", rows)
	}
}

func TestProbesOfLargeSpilledDataReadNearbyRowsFromMemory(t *testing.T) {
	data, rows := buildSorted(t, 300_000, 0), []int{0, 299_999, 123_456}
	batches := data.BatchReader(nil)
	batches.SetBatch(rows)
	if err := data.Close(); err != nil {
		t.Fatal(err)
	}
	got := readBatch(t, batches)
	if !slices.EqualFunc(got, rows, func(y float64, row int) bool { return math.Abs(y-float64(row)) < 6 }) {
		t.Errorf("read %v for %v", got, rows)
	}
}
