package mlp

import (
	"slices"

	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/fitted"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/store"
)

// minKnotSpacing, in scaled units, keeps the slope of a basis function far from float32's rounding error.
const minKnotSpacing = 1e-3

// chooseKnots puts up to count knots at quantiles of each scaled dense feature.
// It returns nil if no feature has more than two values.
func chooseKnots[T kernel.Float](data *store.Data[T], scaling *fitted.Scaling, count int) (knots *fitted.Knots, err error) {
	const sampleCells, minSampleRows, maxSampleRows = 1 << 19, 256, 16384
	if data.Dense() == 0 {
		return knots, nil
	}
	var sample block.Block[float32]
	sample.Reset(data.Dense())
	buffer := make([]float64, max(data.Dense(), fitted.ScalingChunkSize))
	var row block.Block[T]
	err = visitWeightedRows(data.Sample(min(max(sampleCells/data.Dense(), minSampleRows), maxSampleRows), 0), func(tile *block.Block[T], r, _ int) {
		row.Rows, row.Columns, row.Dense = 1, tile.Columns, tile.Row(r)
		fitted.AppendScaled(&sample, &row, scaling, buffer)
	})
	var positions []float32
	counts, values := make([]int32, data.Dense()), make([]float32, sample.Rows)
	for j := range counts {
		for r := range values {
			values[r] = sample.Row(r)[j]
		}
		if quantiles := findDistinctQuantiles(values, count); len(quantiles) > 2 {
			positions, counts[j] = append(positions, quantiles...), int32(len(quantiles))
		}
	}
	if err != nil || positions == nil {
		return knots, err
	}
	return fitted.NewKnots(positions, counts)
}

// findDistinctQuantiles sorts values, and returns up to count of them that include the extremes.
// A frequent value takes one knot, and leaves the others to the remaining values.
func findDistinctQuantiles(values []float32, count int) (quantiles []float32) {
	const capIterations = 8
	slices.Sort(values)
	var distinct []float32
	var masses []float64
	for _, v := range values {
		if len(distinct) == 0 || v-distinct[len(distinct)-1] >= minKnotSpacing {
			distinct, masses = append(distinct, v), append(masses, 0)
		}
		masses[len(masses)-1]++
	}
	if len(distinct) <= count {
		return distinct
	}
	var spacing float64
	for range capIterations {
		spacing = kernel.Sum(masses) / float64(count-1)
		for i := range masses {
			masses[i] = min(masses[i], spacing)
		}
	}
	var cumulative float64
	for i, v := range distinct[:len(distinct)-1] {
		cumulative += masses[i]
		if cumulative >= spacing*float64(len(quantiles)) && len(quantiles) < count-1 {
			quantiles = append(quantiles, v)
		}
	}
	return append(quantiles, distinct[len(distinct)-1])
}
