package store

import (
	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/kernel"
)

// InUserUnits returns a visitor, for one goroutine, that undoes the transform of each stored tile.
func InUserUnits[T kernel.Float](transform ColumnTransform, visit func(*block.Block[float64])) Visitor[T] {
	var inverseScale []float64
	for _, scale := range transform.Scale {
		inverseScale = append(inverseScale, 1/scale)
	}
	var rows block.Block[float64]
	return func(_, _ int, tile *block.Block[T]) {
		rows = block.Block[float64]{
			Rows: tile.Rows, Columns: tile.Columns, Dense: block.Resize(rows.Dense, len(tile.Dense)),
			RowStart: rows.RowStart[:0], Values: rows.Values[:0], Y: tile.Y, Weights: tile.Weights, Offsets: tile.Offsets,
		}
		kernel.Convert(rows.Dense, tile.Dense)
		for r := range rows.Rows {
			kernel.Mul(rows.Row(r), rows.Row(r), inverseScale)
			kernel.Add(rows.Row(r), rows.Row(r), transform.Shift)
		}
		if len(tile.RowStart) > 0 { // a tile's entries are a part of those of a block of any size
			first, end := tile.RowStart[0], tile.RowStart[tile.Rows]
			for _, start := range tile.RowStart {
				rows.RowStart = append(rows.RowStart, start-first)
			}
			rows.Indices = tile.Indices[first:end]
			if len(tile.Values) > 0 {
				rows.Values = block.Resize(rows.Values, len(rows.Indices))
				kernel.Convert(rows.Values, tile.Values[first:end])
			}
		}
		visit(&rows)
	}
}
