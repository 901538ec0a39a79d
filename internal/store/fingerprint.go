package store

import (
	"fmt"
	"hash/crc32"
	"math"

	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/num"
)

// Fingerprint is a short string that changes if the stored rows do. It does not
// depend on how ranks share them, and so ignores the last digits of features,
// in which an imputed mean can differ.
func (r *Reader[T]) Fingerprint() (string, error) {
	d, local := r.data, r.data.LocalData()
	table := crc32.MakeTable(crc32.Castagnoli)
	groups := make([]struct {
		rows    int
		sum     uint32
		rounded []float32
	}, local.GroupCount(0))
	err := local.Reader(r.workers).Each(len(groups), 1024, func(_, group int, tile *block.Block[T]) {
		g := &groups[group]
		first, sum, rounded := d.firstLocalRow+local.GroupStart(group, len(groups))+g.rows, g.sum, g.rounded
		for row := range tile.Rows {
			indices, values := tile.SparseRow(row)
			rounded = block.Resize(rounded, tile.Columns+len(values))
			kernel.Convert(rounded[:tile.Columns], tile.Row(row))
			kernel.Convert(rounded[tile.Columns:], values)
			hash := crc32.Update(crc32.Update(uint32(first+row), table, asBytes(rounded)), table, asBytes(indices))
			for _, column := range [...][]float64{tile.Y, tile.Weights, tile.Offsets, tile.Keys[block.GroupKey], tile.Keys[block.TimeKey]} {
				if len(column) > 0 {
					hash = crc32.Update(hash, table, asBytes(column[row:row+1]))
				}
			}
			sum += uint32(uint64(hash) * num.Golden >> 24) // mixed, since a CRC is linear
		}
		g.rows, g.sum, g.rounded = g.rows+tile.Rows, sum, rounded
	})
	var sum uint32
	for _, g := range groups {
		sum += g.sum
	}
	sum = uint32(math.Mod(d.comm.SumScalar(float64(sum)), 1<<32))
	return fmt.Sprintf("%d rows of %d features, checksum %08x", d.rows, d.dense+d.sparse, sum), err
}
