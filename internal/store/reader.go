package store

import (
	"math/bits"

	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/pool"
)

const (
	maxGroups        = 64
	minCellsPerGroup = 1 << 14 // less does not repay another core
	// maxPartialValues bounds the total size of the groups' partial results.
	maxPartialValues = 1 << 23
	// loadBytes is about the most that a worker reads from a spill file at once.
	loadBytes = 512 << 10
)

// GroupCount returns the number of row ranges to sweep separately, if each keeps a partial
// result of partialSize values. It depends on the problem alone, so sums combined in
// group order are bitwise reproducible at any thread count.
func (d *Data[T]) GroupCount(partialSize int) int {
	n := min(maxGroups, d.rows, d.Cells()/max(minCellsPerGroup, 16*partialSize), max(2, maxPartialValues/max(partialSize, 1)))
	if d.rows > 1 && d.Cells() > 2*max(minCellsPerGroup, 2*partialSize) {
		n = max(n, 2) // a second core repays its partial result sooner than a third
	}
	return 1 << (bits.Len(uint(max(n, 1))) - 1)
}

// GroupStart returns the first row of a group.
func (d *Data[T]) GroupStart(group, groups int) int { return group * d.rows / groups }

// A Visitor receives a tile of rows, which is valid only during the call and must not be changed.
type Visitor[T kernel.Float] = func(worker, group int, tile *block.Block[T])

// A Reader visits the rows of one data set on a pool's workers.
type Reader[T kernel.Float] struct {
	data    *Data[T]
	workers *pool.Pool
	cursors []cursor[T]

	groups, tileRows int
	visit            Visitor[T]
	sweepTask        func(worker, group int)
}

// A cursor is one worker's buffers.
type cursor[T kernel.Float] struct {
	// The latest load: source starts at row firstRow of its block, and selected is nil for every row.
	source   *block.Block[T]
	firstRow int
	selected []int32

	loaded, gathered, view block.Block[T]
	loadedIndices          []int32
	tileIndices            []int
	classes                []float64
	err                    error
	_                      [64]byte // against false sharing
}

// Reader returns a reader for one goroutine.
func (d *Data[T]) Reader(workers *pool.Pool) *Reader[T] {
	r := &Reader[T]{data: d, workers: workers, cursors: make([]cursor[T], workers.Size())}
	r.sweepTask = r.sweepGroup
	return r
}

// Each divides the rows into equal groups and visits each group's rows in
// order, in tiles of at most tileRows. Groups run in parallel.
func (r *Reader[T]) Each(groups, tileRows int, visit Visitor[T]) error {
	if r.data.comm != nil {
		return r.data.visitAllRanks(groups, tileRows, visit)
	}
	r.groups, r.tileRows, r.visit = groups, tileRows, visit
	r.workers.Run(groups, r.sweepTask)
	r.data.parentComm.FailIfError(r.err())
	return r.err()
}

// Range is [Reader.Each] for the rows [from, to), on the calling goroutine.
func (r *Reader[T]) Range(from, to, tileRows int, visit Visitor[T]) error {
	if r.data.comm != nil {
		return errDistributed
	}
	r.tileRows, r.visit = tileRows, visit
	r.sweepRows(0, 0, from, to)
	return r.err()
}

func (r *Reader[T]) err() error {
	for i := range r.cursors {
		if err := r.cursors[i].err; err != nil {
			return err
		}
	}
	return nil
}

func (r *Reader[T]) sweepGroup(worker, group int) {
	r.sweepRows(worker, group, r.data.GroupStart(group, r.groups), r.data.GroupStart(group+1, r.groups))
}

func (r *Reader[T]) sweepRows(worker, group, row, end int) {
	d, c := r.data, &r.cursors[worker]
	for row < end && c.err == nil {
		i := d.findPart(row)
		p, first := d.parts[i], row-d.partStarts[i]
		count := min(p.rowCount()-first, end-row)
		if !p.inMemory() { // whole tiles, so that they are those of a resident block
			count = min(count, max(1, loadBytes*p.rowCount()/int(p.byteSize()+1)/r.tileRows)*r.tileRows)
		}
		c.err = c.load(p, first, first+count)
		for from := 0; from < count && c.err == nil; from += r.tileRows {
			tile := c.makeTile(first, from, min(from+r.tileRows, count))
			if d.labels != nil {
				c.classes = block.Resize(c.classes, tile.Rows)
				encodeClasses(c.classes, tile.Y, d.labels)
				c.view = *tile
				c.view.Y, tile = c.classes, &c.view
			}
			r.visit(worker, group, tile)
		}
		row += count
	}
}

// load makes the rows [from, to) of a part available in c.source.
func (c *cursor[T]) load(p part[T], from, to int) (err error) {
	c.source, c.firstRow, c.selected = p.resident, 0, nil
	if p.selection != nil {
		if c.selected, err = p.selection.read(from, to, &c.loadedIndices); err != nil {
			return err
		}
		from, to = int(c.selected[0]), int(c.selected[len(c.selected)-1])+1
	}
	if p.resident != nil {
		return nil
	}
	c.source, c.firstRow = &c.loaded, from
	return readRows(&p.record, from, to, &c.loaded)
}

// makeTile returns the rows [from, to) of the latest load, which began at row first of its part.
func (c *cursor[T]) makeTile(first, from, to int) *block.Block[T] {
	if c.selected == nil {
		c.view.View(c.source, first+from-c.firstRow, first+to-c.firstRow)
		return &c.view
	}
	c.tileIndices = block.Resize(c.tileIndices, to-from)
	for i, row := range c.selected[from:to] {
		c.tileIndices[i] = int(row) - c.firstRow
	}
	c.gathered.Select(c.source, c.tileIndices)
	return &c.gathered
}

// Gather makes dst the given rows, in the given order, using one worker's buffers.
// Each spilled row costs a read, so use a [BatchReader] for whole epochs.
func (r *Reader[T]) Gather(worker int, dst *block.Block[T], rows []int) error {
	d, c := r.data, &r.cursors[worker]
	dst.Reset(d.dense)
	if d.comm != nil {
		return errDistributed
	}
	for _, row := range rows {
		i := d.findPart(row)
		p := d.parts[i]
		row -= d.partStarts[i]
		if p.resident != nil && p.selection == nil {
			dst.Append(p.resident, row, row+1)
			continue
		}
		if err := c.load(p, row, row+1); err != nil {
			return err
		}
		if c.selected != nil {
			row = int(c.selected[0])
		}
		dst.Append(c.source, row-c.firstRow, row-c.firstRow+1)
	}
	if d.labels != nil {
		encodeClasses(dst.Y, dst.Y, d.labels)
	}
	return nil
}

// Prefetch starts loading into the CPU cache rows that will soon be gathered.
func (r *Reader[T]) Prefetch(rows []int) {
	d := r.data
	for _, row := range rows {
		i := d.findPart(row)
		if p := d.parts[i]; p.resident != nil && p.selection == nil {
			row -= d.partStarts[i]
			kernel.Prefetch(p.resident.Row(row))
			kernel.Prefetch(p.resident.Y[row : row+1])
		}
	}
}
