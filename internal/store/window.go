package store

import (
	"iter"
	"math/rand/v2"
	"slices"

	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/num"
)

// The first three define the batch order, which a resumed run must reproduce.
const (
	windowBytes  = 4 << 20
	windowStrata = 256 // each gives one segment of consecutive rows to a window
	shardCount   = 4   // parts of a window that are filled in parallel

	windowTileRows   = 16
	cellsPerCopyTask = 1 << 15
)

// A WindowReader gives the rows of each epoch, converted from T to U, in an order that
// is a function of the seed and the epoch, so a run can start at any step.
//
// It holds one window of rows at a time: a segment from every stratum of the data,
// shuffled together. A sorted file thus trains like a shuffled one, spilled rows are
// read sequentially, and data that fits one window is converted only once. All ranks
// draw the same order, and each gets the rows of it that are local.
type WindowReader[T, U kernel.Float] struct {
	data        *Data[T]
	seed        uint64
	windowCount int
	parallel    func(n int, task func(worker, index int))
	shards      [shardCount]shard[T, U]

	source       rand.PCG
	random       *rand.Rand
	epoch        int
	rotations    [windowStrata]int // the segment of each stratum in the epoch's first window
	windowStarts []int             // each window's position in the epoch, then the epoch's end
	window       int               // the one in order, or -1
	filled       bool
	order        []rowIndex
	localOrder   []rowIndex
	view         block.Block[U]

	copySource         []rowIndex
	copyDestination    []U
	fillTask, copyTask func(worker, index int)
}

// A rowIndex locates a row in the current window.
type rowIndex struct{ shard, row int32 }

// remoteRow stands for a row of another rank.
var remoteRow = rowIndex{shard: -1}

type shard[T, U kernel.Float] struct {
	reader     *Reader[T]
	rows       block.Block[U]
	appendTile Visitor[T]
	err        error
}

// NewWindowReader returns a reader for one goroutine, which runs tasks through parallel.
// newConverter returns a function, for one goroutine at a time, that appends a tile to dst.
func NewWindowReader[T, U kernel.Float](data *Data[T], seed uint64, parallel func(n int, task func(worker, index int)),
	newConverter func() func(dst *block.Block[U], tile *block.Block[T]),
) *WindowReader[T, U] {
	w := &WindowReader[T, U]{data: data, seed: seed, parallel: parallel, epoch: -1}
	w.windowCount = num.CeilDiv(data.estimateBytes(sizeOf[U]()), windowBytes)
	w.random, w.windowStarts = rand.New(&w.source), make([]int, w.windowCount+1)
	w.fillTask, w.copyTask = w.fillShard, w.copyDensePart
	for i := range w.shards {
		s, convert := &w.shards[i], newConverter()
		s.reader = data.LocalData().Reader(nil)
		s.appendTile = func(_, _ int, tile *block.Block[T]) { convert(&s.rows, tile) }
	}
	return w
}

// WindowBytes estimates the peak memory of a [WindowReader] or [BatchReader] of the data, which may be nil.
func WindowBytes[T kernel.Float](d *Data[T]) int64 {
	if d == nil {
		return 0
	}
	return int64(min(d.estimateBytes(sizeOf[T]()), windowBytes)) * 5 / 4 // append over-allocates
}

// Gather makes dst the local rows at the positions [from, to) of an epoch.
func (w *WindowReader[T, U]) Gather(dst *block.Block[U], epoch, from, to int) error {
	dst.Reset(w.data.dense)
	for from < to {
		rows, end, err := w.seek(epoch, from, to)
		if err != nil {
			return err
		}
		w.copySource, w.copyDestination = rows, w.extend(dst, rows)
		w.parallel(num.CeilDiv(len(w.copyDestination), cellsPerCopyTask), w.copyTask)
		from = end
	}
	return nil
}

// GatherSample makes dst the given rows of the first window, modulo its length, for data that is not
// distributed. That window is a stratified sample, so it substitutes for rows that would each cost a read.
func (w *WindowReader[T, U]) GatherSample(dst *block.Block[U], rows []int) error {
	if _, _, err := w.seek(0, 0, 1); err != nil {
		return err
	}
	dst.Reset(w.data.dense)
	for _, row := range rows {
		index := w.order[row%len(w.order)]
		dst.Append(&w.shards[index.shard].rows, int(index.row), int(index.row)+1)
	}
	return nil
}

// WindowCount returns the number of windows in an epoch.
func (w *WindowReader[T, U]) WindowCount() int { return w.windowCount }

// VisitWindow visits the local rows of one window of the first epoch, unshuffled, in tiles of at most tileRows.
func (w *WindowReader[T, U]) VisitWindow(window, tileRows int, visit func(*block.Block[U])) error {
	w.startEpoch(0)
	err := w.load(window)
	w.window = -1 // it has no order
	if err != nil {
		return err
	}
	for i := range w.shards {
		rows := &w.shards[i].rows
		for from := 0; from < rows.Rows; from += tileRows {
			w.view.View(rows, from, min(from+tileRows, rows.Rows))
			visit(&w.view)
		}
	}
	return nil
}

// seek loads the window that holds position from of an epoch. It returns the
// local rows at the positions [from, end), where end is at most to.
func (w *WindowReader[T, U]) seek(epoch, from, to int) (rows []rowIndex, end int, err error) {
	w.startEpoch(epoch)
	if w.window < 0 || from < w.windowStarts[w.window] || from >= w.windowStarts[w.window+1] {
		next, _ := slices.BinarySearch(w.windowStarts, from+1)
		if err := w.load(next - 1); err != nil {
			return nil, 0, err
		}
		w.shuffle()
	}
	start, end := w.windowStarts[w.window], min(to, w.windowStarts[w.window+1])
	rows = w.order[from-start : end-start]
	if w.data.comm == nil {
		return rows, end, nil
	}
	w.localOrder = slices.DeleteFunc(append(w.localOrder[:0], rows...), func(row rowIndex) bool { return row == remoteRow })
	return w.localOrder, end, nil
}

// extend appends rows to dst, except for their dense features, for which it returns the space.
func (w *WindowReader[T, U]) extend(dst *block.Block[U], rows []rowIndex) []U {
	for _, index := range rows {
		src := &w.shards[index.shard].rows
		dst.Y = append(dst.Y, src.Y[index.row])
		if len(src.Weights) > 0 {
			dst.Weights = append(dst.Weights, src.Weights[index.row])
		}
		if len(src.Offsets) > 0 {
			dst.Offsets = append(dst.Offsets, src.Offsets[index.row])
		}
		if len(src.RowStart) > 0 {
			indices, values := src.SparseRow(int(index.row))
			dst.Indices, dst.Values = append(dst.Indices, indices...), append(dst.Values, values...)
			dst.EndSparseRow()
		}
	}
	start, cells := len(dst.Dense), len(rows)*dst.Columns
	dst.Rows, dst.Dense = dst.Rows+len(rows), slices.Grow(dst.Dense, cells)[:start+cells]
	return dst.Dense[start:]
}

func (w *WindowReader[T, U]) copyDense(dst []U, rows []rowIndex) {
	for r, index := range rows {
		copy(dst[r*w.data.dense:], w.shards[index.shard].rows.Row(int(index.row)))
	}
}

func (w *WindowReader[T, U]) copyDensePart(_, part int) {
	rows, parts := len(w.copySource), num.CeilDiv(len(w.copyDestination), cellsPerCopyTask)
	from, to := part*rows/parts, (part+1)*rows/parts
	w.copyDense(w.copyDestination[from*w.data.dense:], w.copySource[from:to])
}

func (w *WindowReader[T, U]) reseed(window int) {
	w.source.Seed(w.seed*num.Golden+uint64(w.epoch), uint64(window+2)*num.Golden)
}

func (w *WindowReader[T, U]) startEpoch(epoch int) {
	if epoch == w.epoch {
		return
	}
	w.epoch, w.window = epoch, -1
	w.reseed(-1)
	for stratum := range w.rotations {
		w.rotations[stratum] = w.random.IntN(w.windowCount)
	}
	for window := range w.windowCount {
		w.windowStarts[window+1] = w.windowStarts[window]
		for stratum := range windowStrata {
			from, to := w.segmentRange(window, stratum)
			w.windowStarts[window+1] += to - from
		}
	}
}

// segmentRange returns the rows that a stratum gives to a window.
func (w *WindowReader[T, U]) segmentRange(window, stratum int) (from, to int) {
	segment := stratum*w.windowCount + (window+w.rotations[stratum])%w.windowCount
	segments := windowStrata * w.windowCount
	return segment * w.data.rows / segments, (segment + 1) * w.data.rows / segments
}

// shardSegments yields the row ranges of a shard of the current window.
func (w *WindowReader[T, U]) shardSegments(shard int) iter.Seq2[int, int] {
	return func(yield func(from, to int) bool) {
		for stratum := shard; stratum < windowStrata; stratum += shardCount {
			if !yield(w.segmentRange(w.window, stratum)) {
				return
			}
		}
	}
}

func (w *WindowReader[T, U]) load(window int) error {
	w.window = window
	if w.windowCount > 1 || !w.filled {
		w.parallel(shardCount, w.fillTask)
		w.filled = true
	}
	for i := range w.shards {
		if err := w.shards[i].err; err != nil {
			w.window = -1
			w.data.comm.FailIfError(err)
			return err
		}
	}
	return nil
}

func (w *WindowReader[T, U]) fillShard(_, index int) {
	s := &w.shards[index]
	s.rows.Reset(w.data.dense)
	for from, to := range w.shardSegments(index) {
		if from, to := w.data.localRange(from, to); from < to && s.err == nil {
			s.err = s.reader.Range(from, to, windowTileRows, s.appendTile)
		}
	}
}

func (w *WindowReader[T, U]) shuffle() {
	w.reseed(w.window)
	w.order = slices.Grow(w.order[:0], w.windowStarts[w.window+1]-w.windowStarts[w.window])
	first, localRows := w.data.firstLocalRow, w.data.LocalData().rows
	for i := range w.shards {
		next := rowIndex{shard: int32(i)}
		for from, to := range w.shardSegments(i) {
			for row := from - first; row < to-first; row++ {
				if uint(row) >= uint(localRows) {
					w.order = append(w.order, remoteRow)
				} else {
					w.order = append(w.order, next)
					next.row++
				}
			}
		}
	}
	for last := range w.order {
		other := w.random.IntN(last + 1)
		w.order[last], w.order[other] = w.order[other], w.order[last]
	}
}
