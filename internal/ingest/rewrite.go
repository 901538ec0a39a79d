package ingest

import (
	"math"

	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/kernel"
)

// A rewrite brings stored blocks into the form that the schema describes.
type rewrite struct {
	required          *requiredCells // nil to keep every row
	features          []outputFeature
	hasIndicators     bool
	imputedFeatures   []int     // stored ones
	means             []float64 // by stored feature
	featureByCode     [][]int32 // for each text column; nil to leave it out
	levelFeatureCount int32
	hasDocuments      bool
	classByCode       []int32
}

// An outputFeature is a stored dense feature, or the indicator of whether that is missing.
type outputFeature struct {
	source      int
	isIndicator bool
}

func (r *rewrite) apply[T kernel.Float](b *block.Block[T]) {
	dense, width, hasEntries := b.Dense, len(r.features), r.featureByCode != nil || r.hasDocuments
	if r.hasIndicators { // a row cannot grow in place
		dense = make([]T, b.Rows*width)
	}
	rowCount, entryCount := 0, 0
	for row := range b.Rows {
		if r.required != nil && !r.required.isComplete(b, row) {
			continue
		}
		r.moveDense(dense[rowCount*width:], b.Row(row))
		if hasEntries {
			start := entryCount
			entryCount = r.moveEntries(b, row, start)
			b.RowStart[rowCount] = int32(start)
		}
		for _, column := range [...][]float64{b.Y, b.Weights, b.Offsets, b.Keys[block.ClusterKey], b.Keys[block.GroupKey], b.Keys[block.TimeKey]} {
			if len(column) > 0 {
				column[rowCount] = column[row]
			}
		}
		if r.classByCode != nil {
			b.Y[rowCount] = float64(r.classByCode[int(b.Y[rowCount])])
		}
		rowCount++
	}
	b.Rows, b.Columns, b.Dense = rowCount, width, dense[:rowCount*width]
	b.Y, b.Weights, b.Offsets = b.Y[:rowCount], b.Weights[:min(rowCount, len(b.Weights))], b.Offsets[:min(rowCount, len(b.Offsets))]
	b.Keys.Truncate(rowCount)
	if !hasEntries {
		return
	}
	b.RowStart, b.Indices, b.Values = append(b.RowStart[:rowCount], int32(entryCount)), b.Indices[:entryCount], b.Values[:min(entryCount, len(b.Values))]
	if r.levelFeatureCount == 0 && !r.hasDocuments {
		b.RowStart = nil
	}
}

// moveEntries writes one row's output entries from the index next on, and returns the index after them.
func (r *rewrite) moveEntries[T kernel.Float](b *block.Block[T], row, next int) int {
	indices, values := b.SparseRow(row)
	for i, index := range indices {
		switch {
		case i >= len(r.featureByCode):
			b.Indices[next] = r.levelFeatureCount + index
		case r.featureByCode[i] != nil:
			b.Indices[next] = r.featureByCode[i][index]
		default:
			continue
		}
		if values != nil {
			b.Values[next] = values[i]
		}
		next++
	}
	return next
}

// moveDense writes one row's output features to dst, which may overlap values from below.
func (r *rewrite) moveDense[T kernel.Float](dst, values []T) {
	if len(r.features) == len(values) && r.imputedFeatures == nil {
		if r.required != nil {
			copy(dst, values)
		}
		return
	}
	for i, f := range r.features {
		v := values[f.source]
		switch missing := math.IsNaN(float64(v)); {
		case f.isIndicator && missing:
			v = 1
		case f.isIndicator:
			v = 0
		case missing:
			v = T(r.means[f.source])
		}
		dst[i] = v
	}
}
