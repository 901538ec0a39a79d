package store

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"unsafe"

	"github.com/descent/descent/internal/advice"
	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/kernel"
)

// A spill is a set of temporary files. Extents are allocated from them
// round-robin, since the operating system serializes the writes to one file.
type spill struct {
	mutex sync.Mutex
	files [4]*spillFile
	next  int
}

type spillFile struct {
	*os.File
	unlinked bool
	size     int64
}

// An extent is the start of an allocation in a spill file.
type extent struct {
	file   *spillFile
	offset int64
}

func (s *spill) allocate(bytes int64) (extent, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	index := s.next % len(s.files)
	s.next++
	if s.files[index] == nil {
		file, err := os.CreateTemp("", "descent-*.blocks")
		if err != nil {
			return extent{}, wrapSpillError(err)
		}
		// An unlinked file is deleted however the process ends. Windows does not allow this.
		s.files[index] = &spillFile{File: file, unlinked: os.Remove(file.Name()) == nil}
	}
	f := s.files[index]
	f.size += bytes
	return extent{f, f.size - bytes}, nil
}

// close closes the files concurrently, since dropping their cached pages is slow.
func (s *spill) close() error {
	var closing sync.WaitGroup
	var errs [len(s.files)]error
	for i, f := range s.files {
		if f == nil {
			continue
		}
		closing.Go(func() {
			errs[i] = f.Close()
			if !f.unlinked {
				errs[i] = errors.Join(errs[i], os.Remove(f.Name()))
			}
		})
	}
	closing.Wait()
	return errors.Join(errs[:]...)
}

func (e extent) readAt(buffer []byte, offset int64) error {
	_, err := e.file.ReadAt(buffer, e.offset+offset)
	return wrapSpillError(err)
}

func (e extent) writeAt(buffer []byte, offset int64) error {
	_, err := e.file.WriteAt(buffer, e.offset+offset)
	return wrapSpillError(err)
}

func wrapSpillError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("the data does not fit in memory, and its temporary file failed: %w; raise %v, or set TMPDIR to a disk with free space", err, advice.MaxMemory)
}

// A record describes a block's arrays and, if it is spilled, their location.
// On disk the arrays are contiguous, in the order of [arrayBytes].
type record struct {
	extent
	rows, columns, entries                                      int
	valueBytes                                                  uint8 // the size of T
	hasRowStarts, hasValues, hasTargets, hasWeights, hasOffsets bool
	hasKeys                                                     block.KeySet
}

const (
	arrayCount = 7 + int(block.KeyCount)
	indexBytes = 4
)

func describeBlock[T kernel.Float](b *block.Block[T]) record {
	return record{
		rows: b.Rows, columns: b.Columns, entries: b.Entries(), valueBytes: uint8(sizeOf[T]()),
		hasRowStarts: len(b.RowStart) > 0, hasValues: len(b.Values) > 0,
		hasTargets: len(b.Y) > 0, hasWeights: len(b.Weights) > 0, hasOffsets: len(b.Offsets) > 0, hasKeys: b.Keys.Present(),
	}
}

func asBytes[E int32 | float32 | float64](values []E) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), len(values)*int(unsafe.Sizeof(values[0])))
}

func arrayBytes[T kernel.Float](b *block.Block[T]) [arrayCount][]byte {
	return [...][]byte{
		asBytes(b.RowStart), asBytes(b.Dense), asBytes(b.Y), asBytes(b.Weights), asBytes(b.Offsets),
		asBytes(b.Keys[block.ClusterKey]), asBytes(b.Keys[block.GroupKey]), asBytes(b.Keys[block.TimeKey]),
		asBytes(b.Indices), asBytes(b.Values),
	}
}

func countIf(present bool, n int) int {
	if present {
		return n
	}
	return 0
}

// arraySizes returns the bytes that the given numbers of rows and sparse entries take in each array.
func (r *record) arraySizes(rows, entries int) [arrayCount]int {
	return [...]int{
		countIf(r.hasRowStarts, rows*indexBytes), rows * r.columns * int(r.valueBytes),
		countIf(r.hasTargets, 8*rows), countIf(r.hasWeights, 8*rows), countIf(r.hasOffsets, 8*rows),
		countIf(r.hasKeys[block.ClusterKey], 8*rows), countIf(r.hasKeys[block.GroupKey], 8*rows), countIf(r.hasKeys[block.TimeKey], 8*rows),
		entries * indexBytes, countIf(r.hasValues, entries*int(r.valueBytes)),
	}
}

// arrayOffsets returns the byte offset of a row, whose first sparse entry is given, in each array.
func (r *record) arrayOffsets(row, entry int) (offsets [arrayCount]int64) {
	sizes, skipped := r.arraySizes(r.rows, r.entries), r.arraySizes(row, entry)
	sizes[0] += countIf(r.hasRowStarts, indexBytes) // the end of the last row
	var start int64
	for i, size := range sizes {
		offsets[i] = start + int64(skipped[i])
		start += int64(size)
	}
	return offsets
}

func (r *record) byteSize() int64 { return r.arrayOffsets(r.rows, r.entries)[arrayCount-1] }

// writeRows writes b at the given row and sparse entry of a record. b.RowStart must begin with firstEntry.
func writeRows[T kernel.Float](r *record, firstRow, firstEntry int, b *block.Block[T]) error {
	offsets := r.arrayOffsets(firstRow, firstEntry)
	for i, array := range arrayBytes(b) {
		if err := r.writeAt(array, offsets[i]); err != nil {
			return err
		}
	}
	return nil
}

// readRows makes b the rows [from, to) of a record.
func readRows[T kernel.Float](r *record, from, to int, b *block.Block[T]) error {
	b.Rows, b.Columns = to-from, r.columns
	b.RowStart = block.Resize(b.RowStart, countIf(r.hasRowStarts, b.Rows+1))
	if err := r.readAt(asBytes(b.RowStart), int64(from*indexBytes)); err != nil {
		return err
	}
	var firstEntry int32
	if r.hasRowStarts {
		firstEntry = b.RowStart[0]
		shiftRowStarts(b.RowStart, -firstEntry)
	}
	b.Dense = block.Resize(b.Dense, b.Rows*r.columns)
	b.Y = block.Resize(b.Y, countIf(r.hasTargets, b.Rows))
	b.Weights = block.Resize(b.Weights, countIf(r.hasWeights, b.Rows))
	b.Offsets = block.Resize(b.Offsets, countIf(r.hasOffsets, b.Rows))
	for key, present := range r.hasKeys {
		b.Keys[key] = block.Resize(b.Keys[key], countIf(present, b.Rows))
	}
	b.Indices = block.Resize(b.Indices, b.Entries())
	b.Values = block.Resize(b.Values, countIf(r.hasValues, b.Entries()))
	arrays, offsets := arrayBytes(b), r.arrayOffsets(from, int(firstEntry))
	for i := 1; i < arrayCount; i++ {
		if err := r.readAt(arrays[i], offsets[i]); err != nil {
			return err
		}
	}
	return nil
}

func shiftRowStarts(starts []int32, shift int32) {
	for i := range starts {
		starts[i] += shift
	}
}
