package store

import (
	"cmp"
	"slices"

	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/num"
	"github.com/descent/descent/internal/pool"
)

// maxPrefetchCells bounds the batches that are prefetched. A larger one saturates the memory bus by itself.
const maxPrefetchCells = 1 << 12

// A BatchReader reads mini-batches in bounded memory. An objective that embeds it implements
// descent.Batched, descent.Prefetcher and descent.Shuffler. The optimizer permutes the rows
// of data that fits one window; larger data is read through a [WindowReader].
type BatchReader[T kernel.Float] struct {
	data    *Data[T]
	workers *pool.Pool
	reader  *Reader[T]          // of the local rows; nil until it is needed
	windows *WindowReader[T, T] // likewise

	size            int   // of the batch over all ranks, or -1 for no batch
	rows, rowBuffer []int // the local rows from SetBatch
	isRange         bool  // the batch is from SetBatchRange
	epoch, from     int

	groups, tileRows     int
	visit                Visitor[T]
	windowRows           []rowIndex
	tiles                []batchTile[T] // one for each worker
	gatherTask, copyTask func(worker, group int)
}

type batchTile[T kernel.Float] struct {
	block.Block[T]
	view block.Block[T] // of a single row, which needs no copy
	err  error
	_    [64]byte // against false sharing
}

// BatchReader returns a reader of mini-batches for one goroutine.
func (d *Data[T]) BatchReader(workers *pool.Pool) *BatchReader[T] {
	b := &BatchReader[T]{data: d, workers: workers, size: -1, tiles: make([]batchTile[T], workers.Size())}
	b.gatherTask, b.copyTask = b.gatherGroup, b.copyGroup
	return b
}

// Rows returns the number of rows over all ranks.
func (b *BatchReader[T]) Rows() int { return b.data.rows }

// Shuffles reports whether the data is too large for a permutation of all its rows.
func (b *BatchReader[T]) Shuffles() bool { return b.data.estimateBytes(sizeOf[T]()) > windowBytes }

// SetBatch selects the given rows, or no batch if rows is nil. If the reader Shuffles, only
// diagnostic probes do so; each spilled row is then replaced by a nearby one from a sample.
func (b *BatchReader[T]) SetBatch(rows []int) {
	b.size, b.rows, b.isRange = -1, nil, false
	if rows == nil {
		return
	}
	if b.reader == nil {
		b.reader = b.randomAccessData().Reader(b.workers)
	}
	b.size, b.rows = len(rows), b.data.localRows(&b.rowBuffer, rows)
	if sampled, all := b.reader.data.rows, b.data.LocalData().rows; sampled < all {
		b.rowBuffer = append(b.rowBuffer[:0], b.rows...)
		for i, row := range b.rowBuffer {
			b.rowBuffer[i] = row * sampled / all
		}
		b.rows = b.rowBuffer
	}
}

// randomAccessData returns the local rows, or if they are spilled, at most one window of them in memory.
func (b *BatchReader[T]) randomAccessData() *Data[T] {
	local := b.data.LocalData()
	if !slices.ContainsFunc(local.parts, func(p part[T]) bool { return !p.inMemory() }) {
		return local
	}
	if b.Shuffles() {
		return local.Sample(local.rowsIn(windowBytes), 0)
	}
	view := local.withLabels(local.schema, local.labels)
	view.compactSpilledParts()
	return view
}

// SetBatchRange selects the positions [from, to) of an epoch's order.
func (b *BatchReader[T]) SetBatchRange(seed uint64, epoch, from, to int) {
	if b.windows == nil || b.windows.seed != seed {
		b.windows = NewWindowReader(b.data, seed, b.workers.Run, func() func(dst, tile *block.Block[T]) {
			return func(dst, tile *block.Block[T]) { dst.Append(tile, 0, tile.Rows) }
		})
	}
	b.size, b.epoch, b.from, b.isRange = to-from, epoch, from, true
}

// Prefetch starts loading the rows of a coming batch into the CPU cache.
func (b *BatchReader[T]) Prefetch(rows []int) {
	if b.reader != nil && b.data.comm == nil && len(rows)*b.data.dense <= maxPrefetchCells {
		b.reader.Prefetch(rows)
	}
}

// BatchSize returns the number of rows in the batch over all ranks, or -1 if there is no batch.
func (b *BatchReader[T]) BatchSize() int { return b.size }

// LocalBatchSize returns this rank's number of rows in the batch, or for a range its expected value.
func (b *BatchReader[T]) LocalBatchSize() int {
	if b.isRange {
		return num.CeilDiv(b.size*b.data.LocalData().rows, b.data.rows)
	}
	return len(b.rows)
}

// EachBatchTile is [Reader.Each] for the local rows of the batch. A group may get no tile.
func (b *BatchReader[T]) EachBatchTile(groups, tileRows int, visit Visitor[T]) (err error) {
	b.groups, b.tileRows, b.visit = groups, tileRows, visit
	if b.isRange {
		err = b.visitRange()
	} else {
		err = b.visitRows()
	}
	b.data.comm.FailIfError(err)
	return err
}

func (b *BatchReader[T]) visitRange() (err error) {
	for from, to := b.from, b.from+b.size; from < to; {
		if b.windowRows, from, err = b.windows.seek(b.epoch, from, to); err != nil {
			return err
		}
		b.workers.Run(b.groups, b.copyTask)
	}
	return nil
}

func (b *BatchReader[T]) copyGroup(worker, group int) {
	for rows := range slices.Chunk(groupOf(b.windowRows, group, b.groups), b.tileRows) {
		tile := &b.tiles[worker].Block
		if len(rows) == 1 {
			tile = &b.tiles[worker].view
			tile.View(&b.windows.shards[rows[0].shard].rows, int(rows[0].row), int(rows[0].row)+1)
		} else {
			tile.Reset(b.data.dense)
			b.windows.copyDense(b.windows.extend(tile, rows), rows)
		}
		b.visit(worker, group, tile)
	}
}

func (b *BatchReader[T]) visitRows() (err error) {
	if len(b.rows) == 1 && b.groups == 1 {
		return b.reader.Range(b.rows[0], b.rows[0]+1, 1, b.visit)
	}
	b.workers.Run(b.groups, b.gatherTask)
	for i := range b.tiles {
		err = cmp.Or(err, b.tiles[i].err)
	}
	return err
}

func (b *BatchReader[T]) gatherGroup(worker, group int) {
	tile := &b.tiles[worker]
	for rows := range slices.Chunk(groupOf(b.rows, group, b.groups), b.tileRows) {
		if err := b.reader.Gather(worker, &tile.Block, rows); err != nil {
			tile.err = err
			return
		}
		b.visit(worker, group, &tile.Block)
	}
}

func groupOf[E any](all []E, group, groups int) []E {
	return all[group*len(all)/groups : (group+1)*len(all)/groups]
}
