package store

import (
	"math/rand/v2"
	"slices"

	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/kernel"
)

// The random streams of one seed.
const (
	sampleStream = iota + 0x5a
	splitStream
	shuffleStream
)

// A selection lists rows of a block in ascending order. Past the memory budget it is spilled, as blocks are.
type selection struct {
	count   int
	indices []int32 // nil if spilled
	extent
	err error // of creating it, which every read returns
}

// read returns the indices [from, to). It may use the buffer.
func (s *selection) read(from, to int, buffer *[]int32) ([]int32, error) {
	switch {
	case s.err != nil:
		return nil, s.err
	case s.indices != nil:
		return s.indices[from:to], nil
	}
	*buffer = block.Resize(*buffer, to-from)
	return *buffer, s.readAt(asBytes(*buffer), int64(from*indexBytes))
}

// A subsetBuilder makes a view of local data, and buffers the indices of one part at a time.
type subsetBuilder[T kernel.Float] struct {
	data               *Data[T]
	parts              []part[T]
	partIndex          int
	partStart, partEnd int
	indices, buffer    []int32
}

// add includes a row. Rows must ascend.
func (b *subsetBuilder[T]) add(row int) {
	if row >= b.partEnd {
		b.flush()
		b.partIndex = b.data.findPart(row)
		b.partStart = b.data.partStarts[b.partIndex]
		b.partEnd = b.partStart + b.data.parts[b.partIndex].rowCount()
	}
	b.indices = append(b.indices, int32(row-b.partStart))
}

func (b *subsetBuilder[T]) flush() {
	if len(b.indices) == 0 {
		return
	}
	p, s := b.data.parts[b.partIndex], &selection{count: len(b.indices)}
	s.err = b.storeIndices(s, p.selection)
	b.parts = append(b.parts, part[T]{p.storedBlock, s})
	b.indices = b.indices[:0]
}

// storeIndices moves the buffered indices, which refer to parent unless that is nil, into s.
func (b *subsetBuilder[T]) storeIndices(s, parent *selection) (err error) {
	if parent != nil {
		parentIndices, err := parent.read(0, parent.count, &b.buffer)
		if err != nil {
			return err
		}
		for i, index := range b.indices {
			b.indices[i] = parentIndices[index]
		}
	}
	bytes := int64(s.count * indexBytes)
	if b.data.storage.tryAllocate(bytes) {
		s.indices = slices.Clone(b.indices)
		return nil
	}
	if s.extent, err = b.data.storage.spill.allocate(bytes); err != nil {
		return err
	}
	return s.writeAt(asBytes(b.indices), 0)
}

func (b *subsetBuilder[T]) finish() *Data[T] {
	b.flush()
	view := newData(b.data.schema, b.data.transform, b.parts, b.data.storage)
	view.labels = b.data.labels
	return view
}

// Sample returns a view of n random rows, one from each of n equal strata,
// so that a sorted file is sampled evenly.
func (d *Data[T]) Sample(n int, seed uint64) *Data[T] {
	if n >= d.rows {
		return d
	}
	random := rand.New(rand.NewPCG(seed, sampleStream))
	sample := subsetBuilder[T]{data: d.LocalData()}
	for i := range n {
		from, to := i*d.rows/n, (i+1)*d.rows/n
		row := from + random.IntN(to-from) - d.firstLocalRow
		if uint(row) < uint(sample.data.rows) {
			sample.add(row)
		}
	}
	view := sample.finish()
	view.compactSpilledParts()
	return view.Distribute(d.comm)
}

// compactSpilledParts gives each spilled part a block of its selected rows alone, so that a sweep
// of a sample does not read all the data. Rows that fit one window stay in memory whatever the budget.
// After an I/O error, the remaining parts stay as they are.
func (d *Data[T]) compactSpilledParts() {
	var c cursor[T]
	for i, p := range d.parts {
		if p.inMemory() {
			continue
		}
		if c.load(p, 0, p.rowCount()) != nil {
			return
		}
		rows := &block.Block[T]{Columns: d.dense}
		rows.Append(c.makeTile(0, 0, p.rowCount()), 0, p.rowCount())
		compact := &storedBlock[T]{rows, describeBlock(rows)}
		fits := d.estimateBytes(sizeOf[T]()) <= windowBytes || d.storage.tryAllocate(compact.byteSize())
		if !fits && d.storage.evict(compact) != nil {
			return
		}
		d.parts[i] = part[T]{storedBlock: compact}
	}
}
