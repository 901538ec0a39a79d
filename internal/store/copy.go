package store

import (
	"cmp"
	"slices"

	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/schema"
)

// maxCopyBlocks is the number of blocks of a copy that are filled in parallel.
const maxCopyBlocks = 4

// A rowConverter appends a tile, whose first row has the given local index, to dst.
type rowConverter[T kernel.Float] func(dst, tile *block.Block[T], firstRow int)

// Copy packs the reader's rows contiguously, which makes a view faster to sweep.
// Past the memory budget, the copy is spilled.
func (r *Reader[T]) Copy() (*Data[T], error) {
	return r.copyRows(r.data.schema, r.data.transform, func(dst, tile *block.Block[T], _ int) { dst.Append(tile, 0, tile.Rows) })
}

// WithFeatures returns a copy of the reader's rows with count other dense features
// and no sparse ones. fill gets a row's local index and its dense features, maybe twice.
func (r *Reader[T]) WithFeatures(count int, fill func(dst []T, row int, features []T)) (*Data[T], error) {
	s := &schema.Schema{Inputs: slices.Repeat([]schema.Input{{Kind: schema.Number, Fill: []float64{0}}}, count)}
	s.Classes, s.Format1 = r.data.schema.Classes, r.data.schema.Format1 // so that its splits are the same
	return r.copyRows(s, IdentityTransform(count), func(dst, tile *block.Block[T], firstRow int) {
		start := dst.Rows
		dst.Append(&block.Block[T]{Y: tile.Y, Weights: tile.Weights, Offsets: tile.Offsets, Keys: tile.Keys}, 0, tile.Rows)
		dst.Dense = slices.Grow(dst.Dense, tile.Rows*count)[:dst.Rows*count]
		for row := range tile.Rows {
			fill(dst.Row(start+row), firstRow+row, tile.Row(row))
		}
	})
}

func (d *Data[T]) withTransform(transform ColumnTransform) (*Data[T], error) {
	return d.Reader(nil).copyRows(d.schema, transform, func(dst, tile *block.Block[T], _ int) {
		start := len(dst.Dense)
		dst.Append(tile, 0, tile.Rows)
		for i, stored := range tile.Dense {
			j := i % d.dense
			dst.Dense[start+i] = T((d.transform.Raw(j, float64(stored)) - transform.Shift[j]) * transform.Scale[j])
		}
	})
}

func (r *Reader[T]) copyRows(s *schema.Schema, transform ColumnTransform, convert rowConverter[T]) (*Data[T], error) {
	d := r.data.LocalData()
	c := copier[T]{d.Reader(r.workers), convert, s.DenseCount(), min(d.GroupCount(0), maxCopyBlocks)}
	copyBlocks := c.copyToDisk
	if d.storage.tryAllocate(int64(d.estimateBytes(0) + d.rows*c.columns*sizeOf[T]())) {
		copyBlocks = c.copyToMemory
	}
	blocks, err := copyBlocks()
	if err != nil {
		r.data.comm.FailIfError(err)
		return nil, err
	}
	d.storage.register(blocks...)
	return newData(s, transform, wholeParts(blocks), d.storage).Distribute(r.data.comm), nil
}

// A copier makes one block of each group of local rows.
type copier[T kernel.Float] struct {
	reader          *Reader[T]
	convert         rowConverter[T]
	columns, groups int
}

// convertTiles appends each tile to its group's buffer, and then calls done.
func (c *copier[T]) convertTiles(buffers []*block.Block[T], done func(group int)) error {
	const maxTileRows = 256
	d, converted := c.reader.data, make([]int, c.groups)
	return c.reader.Each(c.groups, min(maxTileRows, d.rowsIn(loadBytes)), func(_, group int, tile *block.Block[T]) {
		c.convert(buffers[group], tile, d.GroupStart(group, c.groups)+converted[group])
		converted[group] += tile.Rows
		done(group)
	})
}

func (c *copier[T]) newBuffers(rows int) []*block.Block[T] {
	buffers := make([]*block.Block[T], c.groups)
	for i := range buffers {
		buffers[i] = &block.Block[T]{Columns: c.columns, Y: make([]float64, 0, rows)}
		buffers[i].Reserve(rows, 0)
	}
	return buffers
}

func (c *copier[T]) copyToMemory() ([]*storedBlock[T], error) {
	buffers := c.newBuffers(c.reader.data.rows/c.groups + 1)
	err := c.convertTiles(buffers, func(int) {})
	return wrapBlocks(buffers), err
}

// copyToDisk makes the blocks of copyToMemory in two passes, of which the first finds their sizes.
func (c *copier[T]) copyToDisk() ([]*storedBlock[T], error) {
	buffers := c.newBuffers(0)
	blocks := wrapBlocks(buffers)
	err := c.convertTiles(buffers, func(group int) {
		total, tile := &blocks[group].record, describeBlock(buffers[group])
		tile.rows, tile.entries, tile.hasValues = total.rows+tile.rows, total.entries+tile.entries, total.hasValues || tile.hasValues
		*total = tile
		buffers[group].Reset(c.columns)
	})
	if err != nil {
		return nil, err
	}
	for _, b := range blocks {
		b.resident = nil
		if b.extent, err = c.reader.data.storage.spill.allocate(b.byteSize()); err != nil {
			return nil, err
		}
	}
	rows, entries, errs := make([]int, c.groups), make([]int, c.groups), make([]error, c.groups)
	err = c.convertTiles(buffers, func(group int) {
		tile := buffers[group]
		shiftRowStarts(tile.RowStart, int32(entries[group]))
		errs[group] = cmp.Or(errs[group], writeRows(&blocks[group].record, rows[group], entries[group], tile))
		rows[group] += tile.Rows
		entries[group] += tile.Entries()
		tile.Reset(c.columns)
	})
	return blocks, cmp.Or(err, cmp.Or(errs...))
}

// CopyIfSmall is [Reader.Copy] if the copy takes at most half of the remaining memory budget on every rank.
// Otherwise it returns the reader's data.
func (r *Reader[T]) CopyIfSmall() (*Data[T], error) {
	const maxUnbudgetedBytes = 256 << 20
	local, maxBytes := r.data.LocalData(), int64(maxUnbudgetedBytes)
	if s := local.storage; s != nil {
		maxBytes = (s.budget - s.used) / 2
	}
	if r.data.comm.Any(int64(local.estimateBytes(sizeOf[T]())) > maxBytes) {
		return r.data, nil
	}
	return r.Copy()
}
