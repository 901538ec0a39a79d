package store

import (
	"errors"
	"math"
	"unsafe"

	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/pool"
	"github.com/descent/descent/internal/schema"
)

// A Builder collects blocks. It keeps them in memory up to a budget, and spills
// the rest to temporary files.
type Builder[T kernel.Float] struct {
	storage *storage[T]
	// slabs hold the unused rest of the allocations that blocks are carved from.
	// Using them round-robin keeps workers from faulting on the same new page.
	slabs [4][]float64
}

// NewBuilder returns a builder with a budget in bytes. Views and copies of the
// finished data may use a quarter as much again before they spill too.
func NewBuilder[T kernel.Float](budget int64) *Builder[T] {
	return &Builder[T]{storage: &storage[T]{budget: min(budget, math.MaxInt64/2)}}
}

// Append stores a copy of a block whose sparse entries start at 0.
func (b *Builder[T]) Append(rows *block.Block[T]) error {
	slot, err := b.Reserve(rows)
	if err != nil {
		return err
	}
	return slot.Fill(rows)
}

// A Slot is the space for one block. Page faults are most of the cost of
// storing, and slots can be filled in parallel.
type Slot[T kernel.Float] storedBlock[T]

// Reserve allocates the space for the next block.
func (b *Builder[T]) Reserve(rows *block.Block[T]) (_ *Slot[T], err error) {
	stored := &storedBlock[T]{record: describeBlock(rows)}
	if b.storage.tryAllocate(stored.byteSize()) {
		stored.resident = &block.Block[T]{
			Rows: rows.Rows, Columns: rows.Columns, Dense: b.allocateLike(rows.Dense),
			RowStart: b.allocateLike(rows.RowStart), Indices: b.allocateLike(rows.Indices), Values: b.allocateLike(rows.Values),
			Y: b.allocateLike(rows.Y), Weights: b.allocateLike(rows.Weights), Offsets: b.allocateLike(rows.Offsets),
		}
		for key, values := range rows.Keys {
			stored.resident.Keys[key] = b.allocateLike(values)
		}
	} else if stored.extent, err = b.storage.spill.allocate(stored.byteSize()); err != nil {
		return nil, err
	}
	b.storage.register(stored)
	return (*Slot[T])(stored), nil
}

// Fill copies in the block that the slot was reserved for.
func (s *Slot[T]) Fill(rows *block.Block[T]) error {
	if s.resident == nil {
		return writeRows(&s.record, 0, 0, rows)
	}
	source := arrayBytes(rows)
	for i, array := range arrayBytes(s.resident) {
		copy(array, source[i])
	}
	return nil
}

// allocateLike returns a slice of the length of values from the current slab.
func (b *Builder[T]) allocateLike[E int32 | float32 | float64](values []E) []E {
	const maxSlabBytes = 32 << 20
	if len(values) == 0 {
		return nil
	}
	slab := &b.slabs[b.BlockCount()%len(b.slabs)]
	words := (len(asBytes(values)) + 7) / 8
	if words > len(*slab) {
		slabBytes := min(b.storage.used, (b.storage.budget-b.storage.used)/int64(len(b.slabs)), maxSlabBytes)
		*slab = make([]float64, max(words, int(slabBytes/8)))
	}
	space := unsafe.Slice((*E)(unsafe.Pointer(&(*slab)[0])), len(values))
	*slab = (*slab)[words:]
	return space
}

// Visit calls visit for every block, in parallel, with its index. If modifies is set, visit may
// change the block. An array that grows must be replaced by one that nothing else refers to.
func (b *Builder[T]) Visit(workers *pool.Pool, modifies bool, visit func(index int, rows *block.Block[T])) error {
	buffers := make([]block.Block[T], workers.Size())
	errs := make([]error, workers.Size())
	workers.Run(b.BlockCount(), func(worker, i int) {
		stored := b.storage.blocks[i]
		rows := stored.resident
		if rows == nil && errs[worker] == nil {
			rows = &buffers[worker]
			errs[worker] = readRows(&stored.record, 0, stored.rows, rows)
		}
		if errs[worker] != nil {
			return
		}
		visit(i, rows)
		if modifies {
			errs[worker] = b.update(stored, rows)
		}
	})
	return errors.Join(errs...)
}

// update makes stored hold the modified rows, which may have grown.
func (b *Builder[T]) update(stored *storedBlock[T], rows *block.Block[T]) error {
	previous := stored.record
	stored.record = describeBlock(rows)
	grew := stored.byteSize() > previous.byteSize()
	switch {
	case stored.resident != nil && (!grew || b.storage.tryAllocate(stored.byteSize())):
		return nil
	case grew:
		stored.resident = rows
		return b.storage.evict(stored)
	default:
		stored.extent = previous.extent
		return writeRows(&stored.record, 0, 0, rows)
	}
}

// BlockCount returns the number of blocks so far.
func (b *Builder[T]) BlockCount() int { return len(b.storage.blocks) }

// Finish transfers the blocks to the data that it returns, which must be closed.
func (b *Builder[T]) Finish(s *schema.Schema, transform ColumnTransform) *Data[T] {
	b.storage.budget += b.storage.budget / 4
	d := newData(s, transform, wholeParts(b.storage.blocks), b.storage)
	*b = Builder[T]{}
	return d
}

// Close frees the temporary files of a builder that did not finish.
func (b *Builder[T]) Close() error { return b.storage.close() }
