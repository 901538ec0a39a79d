// Package store holds encoded training data, in memory or in temporary files,
// and sweeps it in parallel. No result depends on which rows are spilled.
package store

import (
	"slices"
	"sync"

	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/cluster"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/schema"
)

// Data is a fixed set of rows. Many goroutines may read it, each through a
// [Reader] of its own.
type Data[T kernel.Float] struct {
	schema                 *schema.Schema
	transform              ColumnTransform
	dense, sparse          int
	rows, entries          int
	hasWeights, hasOffsets bool
	hasKeys                block.KeySet
	parts                  []part[T]
	partStarts             []int // the index of each part's first row
	storage                *storage[T]
	labels                 []float64 // if set, a target is read as its index in these

	// Distributed data has no parts.
	comm          *cluster.Communicator
	local         *Data[T]
	firstLocalRow int
	parentComm    *cluster.Communicator // of the distributed data whose local rows these are

	summaryMutex sync.Mutex
	summary      *Summary
}

// A part is a stored block, or some of its rows.
type part[T kernel.Float] struct {
	*storedBlock[T]
	selection *selection // nil for every row
}

func (p part[T]) rowCount() int {
	if p.selection != nil {
		return p.selection.count
	}
	return p.rows
}

// inMemory reports whether the part can be read without I/O.
func (p part[T]) inMemory() bool {
	return p.resident != nil && (p.selection == nil || p.selection.indices != nil)
}

func wholeParts[T kernel.Float](blocks []*storedBlock[T]) []part[T] {
	parts := make([]part[T], len(blocks))
	for i, b := range blocks {
		parts[i].storedBlock = b
	}
	return parts
}

func newData[T kernel.Float](s *schema.Schema, transform ColumnTransform, parts []part[T], storage *storage[T]) *Data[T] {
	d := &Data[T]{schema: s, transform: transform, dense: s.DenseCount(), sparse: s.SparseCount(), storage: storage}
	for _, p := range parts {
		if p.rowCount() == 0 {
			continue
		}
		d.parts, d.partStarts = append(d.parts, p), append(d.partStarts, d.rows)
		d.hasWeights, d.hasOffsets, d.hasKeys = p.hasWeights, p.hasOffsets, p.hasKeys
		d.rows += p.rowCount()
		d.entries += p.entries * p.rowCount() / p.rows
	}
	return d
}

// Wrap presents blocks as data without copying them.
func Wrap[T kernel.Float](s *schema.Schema, transform ColumnTransform, blocks ...*block.Block[T]) *Data[T] {
	return newData(s, transform, wholeParts(wrapBlocks(blocks)), nil)
}

func wrapBlocks[T kernel.Float](blocks []*block.Block[T]) []*storedBlock[T] {
	stored := make([]*storedBlock[T], len(blocks))
	for i, b := range blocks {
		stored[i] = &storedBlock[T]{b, describeBlock(b)}
	}
	return stored
}

// Schema describes the features and the target.
func (d *Data[T]) Schema() *schema.Schema { return d.schema }

// Transform relates the stored dense features to the user's units.
func (d *Data[T]) Transform() ColumnTransform { return d.transform }

// Rows returns the number of rows.
func (d *Data[T]) Rows() int { return d.rows }

// Dense returns the number of dense features.
func (d *Data[T]) Dense() int { return d.dense }

// Sparse returns the number of sparse features.
func (d *Data[T]) Sparse() int { return d.sparse }

// Entries returns the number of sparse entries. For a subset it is an estimate.
func (d *Data[T]) Entries() int { return d.entries }

// Cells estimates the number of values that a sweep reads.
func (d *Data[T]) Cells() int { return d.rows*(d.dense+1) + d.entries }

// Weighted reports whether the rows have weights.
func (d *Data[T]) Weighted() bool { return d.hasWeights }

// HasOffsets reports whether the rows have offsets.
func (d *Data[T]) HasOffsets() bool { return d.hasOffsets }

// HasKey reports whether the rows have the given key. The tiles of a [Reader] then hold its values.
func (d *Data[T]) HasKey(key block.Key) bool { return d.hasKeys[key] }

// Close frees the temporary files, which all views and copies of the data share.
func (d *Data[T]) Close() error { return d.storage.close() }

// findPart returns the index of the part that holds a row.
func (d *Data[T]) findPart(row int) int {
	i, found := slices.BinarySearch(d.partStarts, row)
	if !found {
		i--
	}
	return i
}

// estimateBytes returns the approximate size of the rows as a block with dense features of the given size.
func (d *Data[T]) estimateBytes(valueBytes int) int {
	const rowOverheadBytes, entryBytes = 32, 8 // they define the batch order, and so must not change
	return d.rows*(rowOverheadBytes+valueBytes*d.dense) + entryBytes*d.entries
}

// rowsIn returns about how many rows fit in the given bytes, and at least 1.
func (d *Data[T]) rowsIn(bytes int) int {
	return max(1, bytes*d.rows/max(1, d.estimateBytes(sizeOf[T]())))
}
