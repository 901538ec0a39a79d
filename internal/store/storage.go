package store

import (
	"errors"
	"sync"

	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/machine"
)

// A storedBlock is a block in memory or in a spill file.
type storedBlock[T kernel.Float] struct {
	resident *block.Block[T] // nil if the block is spilled
	record
}

// A storage accounts for the memory of a data set and of all its views and copies,
// and spills whatever exceeds the budget. A nil storage has no budget and never spills.
type storage[T kernel.Float] struct {
	mutex        sync.Mutex
	budget, used int64 // bytes
	blocks       []*storedBlock[T]
	spill        spill
	source       *sourceLink[T] // nil unless the rows were expanded from others that are kept
}

// tryAllocate charges bytes to the budget, and reports whether they fit.
func (s *storage[T]) tryAllocate(bytes int64) bool {
	if s == nil {
		return true
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if bytes > s.budget-s.used {
		return false
	}
	s.used += bytes
	return true
}

// register makes blocks subject to eviction.
func (s *storage[T]) register(blocks ...*storedBlock[T]) {
	if s == nil {
		return
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.blocks = append(s.blocks, blocks...)
}

// evict moves a resident block to a spill file.
func (s *storage[T]) evict(b *storedBlock[T]) (err error) {
	if b.extent, err = s.spill.allocate(b.byteSize()); err != nil {
		return err
	}
	if err := writeRows(&b.record, 0, 0, b.resident); err != nil {
		return err
	}
	b.resident = nil
	return nil
}

// shrink lowers the budget. If it is then exceeded, all blocks are evicted, since they share slabs.
func (s *storage[T]) shrink(budget int64) error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.budget = min(s.budget, budget)
	if s.used <= s.budget {
		return nil
	}
	for _, b := range s.blocks {
		if b.resident == nil {
			continue
		}
		if err := s.evict(b); err != nil {
			return err
		}
		s.used -= b.byteSize()
	}
	return nil
}

func (s *storage[T]) close() error {
	if s == nil {
		return nil
	}
	return errors.Join(s.spill.close(), s.source.close())
}

// ReserveMemory makes the given bytes available to a model and its solver, by spilling
// rows if necessary. It returns a [machine.MemoryError] if they exceed the memory limit
// on their own. Nil data is ignored, and no sweep of the data may be in progress.
func ReserveMemory[T kernel.Float](bytes int64, dataSets ...*Data[T]) error {
	limit := machine.HeapLimit()
	if err := machine.CheckMemory(bytes, limit); err != nil {
		return err
	}
	available := limit - bytes
	var previous *storage[T] // the two sides of a split have the same storage
	for _, d := range dataSets {
		if d == nil || d.storage == nil || d.storage == previous {
			continue
		}
		if err := d.storage.shrink(available); err != nil {
			return err
		}
		available, previous = max(0, available-d.storage.budget), d.storage
	}
	return nil
}

// Scoped returns a view of all the rows whose own views and copies use what remains of the
// budget, and are freed by closing it. The data must gain no other views or copies until then.
func (d *Data[T]) Scoped() *Data[T] {
	var scope *storage[T]
	if d.storage != nil {
		scope = &storage[T]{budget: max(0, d.storage.budget-d.storage.used)}
	}
	local := d.LocalData()
	view := newData(d.schema, d.transform, local.parts, scope)
	view.labels = local.labels
	return view.Distribute(d.comm)
}
