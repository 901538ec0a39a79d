package mlp

import (
	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/fitted"
	"github.com/descent/descent/internal/store"
)

// newWindowReader returns a reader of scaled features and encoded targets.
func (r *run[T]) newWindowReader(data *store.Data[T]) *store.WindowReader[T, float32] {
	return store.NewWindowReader(data, r.Recipe.Seed, r.graph.program.Parallel, func() func(*block.Block[float32], *block.Block[T]) {
		buffer := make([]float64, max(data.Dense(), fitted.ScalingChunkSize))
		return func(dst *block.Block[float32], tile *block.Block[T]) {
			fitted.AppendScaled(dst, tile, r.inputScaling, buffer)
			for row, y := range tile.Y {
				y, weight, offset := r.target.encode(y, tile.Weight(row), offsetAt(tile, row))
				dst.Y = append(dst.Y, y)
				if len(tile.Weights) > 0 {
					dst.Weights = append(dst.Weights, weight)
				}
				if len(tile.Offsets) > 0 {
					dst.Offsets = append(dst.Offsets, offset)
				}
			}
		}
	})
}
