package store

import (
	"errors"

	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/cluster"
)

// Data may be distributed over ranks. Its counts and row indices are then those of
// all ranks' rows, in rank order, so samples, folds and batches do not depend on the
// number of ranks. Making a view of it is a collective operation.
//
// [Reader.Each] still visits every row, by gathering them on all ranks, which suits a
// sample. A sum over many rows sweeps [Data.LocalData], and reduces with [Data.Communicator].

var errDistributed = errors.New("this needs all the rows in one process, and cannot run across ranks")

// Distribute joins each rank's rows into one distributed set. Closing that closes the local rows.
func (d *Data[T]) Distribute(comm *cluster.Communicator) *Data[T] {
	if comm == nil {
		return d
	}
	rowCounts := make([]float64, comm.Size())
	rowCounts[comm.Rank()] = float64(d.rows)
	totals := []float64{float64(d.entries), float64(countIf(d.hasWeights, 1)), float64(countIf(d.hasOffsets, 1))}
	var keyCounts [block.KeyCount]float64
	for key, present := range d.hasKeys {
		keyCounts[key] = float64(countIf(present, 1))
	}
	comm.Sum(rowCounts, totals, keyCounts[:])
	all := &Data[T]{
		schema: d.schema, transform: d.transform, dense: d.dense, sparse: d.sparse, storage: d.storage,
		entries: int(totals[0]), hasWeights: totals[1] > 0, hasOffsets: totals[2] > 0, comm: comm, local: d,
	}
	for key, count := range keyCounts {
		all.hasKeys[key] = count > 0
	}
	for rank, count := range rowCounts {
		if rank == comm.Rank() {
			all.firstLocalRow = all.rows
		}
		all.rows += int(count)
	}
	d.parentComm = comm
	return all
}

// Communicator returns the ranks over which the data is distributed, or nil.
func (d *Data[T]) Communicator() *cluster.Communicator { return d.comm }

// LocalData returns this rank's rows, of which there may be none. Data that is not distributed is all local.
func (d *Data[T]) LocalData() *Data[T] {
	if d.local == nil {
		return d
	}
	return d.local
}

// localRange returns this rank's part of the rows [from, to), as indices of [Data.LocalData].
func (d *Data[T]) localRange(from, to int) (localFrom, localTo int) {
	rows := d.LocalData().rows
	return min(max(from-d.firstLocalRow, 0), rows), min(max(to-d.firstLocalRow, 0), rows)
}

// FirstLocalRow returns the index of this rank's first row.
func (d *Data[T]) FirstLocalRow() int { return d.firstLocalRow }

// localRows returns this rank's part of the given rows, as indices of [Data.LocalData]. It may use the buffer.
func (d *Data[T]) localRows(buffer *[]int, rows []int) []int {
	if d.local == nil {
		return rows
	}
	*buffer = (*buffer)[:0]
	for _, row := range rows {
		if index := row - d.firstLocalRow; uint(index) < uint(d.local.rows) {
			*buffer = append(*buffer, index)
		}
	}
	return *buffer
}

// visitAllRanks is [Reader.Each] for distributed data. Every rank visits every row, on the calling goroutine.
func (d *Data[T]) visitAllRanks(groups, tileRows int, visit Visitor[T]) error {
	const cellsPerExchange = 1 << 21
	type message struct {
		Dense []byte // which gob would encode slowly, value by value
		Rest  block.Block[T]
	}
	var local, tile block.Block[T]
	reader, step := d.local.Reader(nil), max(1, cellsPerExchange/(d.Cells()/max(d.rows, 1)+1))
	for row, group := 0, 0; row < d.rows && d.comm.Err() == nil; {
		local.Reset(d.dense)
		from, to := d.localRange(row, row+step)
		d.comm.FailIfError(reader.Range(from, to, tileRows, func(_, _ int, b *block.Block[T]) { local.Append(b, 0, b.Rows) }))
		sent := message{asBytes(local.Dense), local}
		sent.Rest.Dense = nil
		for _, received := range cluster.Gather(d.comm, sent) {
			rows := &received.Rest
			rows.Dense = make([]T, rows.Rows*d.dense)
			copy(asBytes(rows.Dense), received.Dense)
			for first := 0; first < rows.Rows; first, row = first+tile.Rows, row+tile.Rows {
				for row >= d.GroupStart(group+1, groups) {
					group++
				}
				tile.View(rows, first, first+min(tileRows, rows.Rows-first, d.GroupStart(group+1, groups)-row))
				visit(0, group, &tile)
			}
		}
	}
	return d.comm.Err()
}
