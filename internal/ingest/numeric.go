package ingest

import (
	"math"
	"slices"

	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/schema"
	"github.com/descent/descent/internal/store"
	"github.com/descent/descent/internal/table"
)

// A numericEncoder turns numbers, dates and times into dense features.
type numericEncoder struct {
	columns   []*numericColumn
	features  []denseFeature
	transform store.ColumnTransform
	expanded  []float64 // a block's features, if any column gives several
}

// A numericColumn gives one feature, or one for each part of its kind.
type numericColumn struct {
	inputColumn
	firstFeature int
	parts        []schema.Part
	uniqueness   *uniquenessTest // nil unless the name suggests an identifier
}

func (c *numericColumn) isIdentifier() bool { return c.uniqueness != nil && c.uniqueness.isUnique() }

// A denseFeature holds statistics of the stored rows. Its fields are exported for exchange between ranks.
type denseFeature struct {
	HasShift, HasScale bool         // whether that part of its transform has been chosen
	Range              schema.Range // in the user's units; emptyRange if it has no value
	MissingCount       int
}

var emptyRange = schema.Range{Min: math.Inf(1), Max: math.Inf(-1)}

func (f *denseFeature) isEmpty() bool { return f.Range.Min > f.Range.Max }

func (f *denseFeature) varies() bool { return f.Range.Min < f.Range.Max }

func (f *denseFeature) widenRange(r schema.Range) {
	f.Range = schema.Range{Min: min(f.Range.Min, r.Min), Max: max(f.Range.Max, r.Max)}
}

func newNumericEncoder(inputs []inputColumn, opts *Options, plan *readPlan) numericEncoder {
	var n numericEncoder
	featureCount := 0
	for _, in := range inputs {
		c := &numericColumn{inputColumn: in, firstFeature: featureCount, parts: schema.PartsOf(schemaKinds[in.kind])}
		if !in.requested && c.parts == nil && (in.unnamed || isIdentifierName(in.Name)) {
			c.uniqueness = newUniquenessTest(opts.Format1)
		}
		n.columns = append(n.columns, c)
		featureCount += max(1, len(c.parts))
	}
	n.transform = store.IdentityTransform(featureCount)
	if plan.transform != nil {
		n.transform = *plan.transform
	}
	fixed := opts.keepsRawUnits() || plan.transform != nil
	n.features = slices.Repeat([]denseFeature{{HasShift: fixed, HasScale: fixed, Range: emptyRange}}, featureCount)
	return n
}

// encode sets the dense features of out from the kept rows of b.
func (n *numericEncoder) encode[T kernel.Float](out *block.Block[T], b *table.Block, kept []int) (hasMissing bool) {
	width := len(n.features)
	if width == 0 {
		return false
	}
	for field, c := range n.columns {
		if c.uniqueness != nil && c.uniqueness.isUndecided() {
			for _, r := range kept {
				c.uniqueness.add(rowCells(b, r)[field])
			}
		}
	}
	row := func(i int) []float64 { return n.getRawRow(b, kept, i) }
	if width > len(n.columns) {
		n.expand(b, kept)
	}
	for j := range n.features {
		if !n.features[j].HasScale {
			n.chooseTransform[T](j, len(kept), row)
		}
	}
	out.Dense = block.Resize(out.Dense, len(kept)*width)
	for i := range kept {
		hasNaN := kernel.CentreRows(out.Row(i), row(i), n.transform.Shift, n.transform.Scale, 1, width)
		if hasNaN {
			hasMissing = true
			n.countMissing(row(i)[:width])
		}
	}
	return hasMissing
}

// getRawRow returns a slice that starts with the features of kept row i, before their transform.
func (n *numericEncoder) getRawRow(b *table.Block, kept []int, i int) []float64 {
	if width := len(n.features); width > len(n.columns) {
		return n.expanded[i*width:]
	}
	return rowCells(b, kept[i])
}

func (n *numericEncoder) countMissing(values []float64) {
	for j, v := range values {
		if math.IsNaN(v) {
			n.features[j].MissingCount++
		}
	}
}

func (n *numericEncoder) expand(b *table.Block, kept []int) {
	values := n.expanded[:0]
	for _, r := range kept {
		for field, cell := range rowCells(b, r)[:len(n.columns)] {
			c := n.columns[field]
			if c.parts == nil {
				values = append(values, cell)
			} else {
				values = schema.AppendParts(values, c.parts, cell)
			}
		}
	}
	n.expanded = values
}

// chooseTransform sets feature j's shift and scale from the first block in which it varies.
// Until then it is shifted by its one value, and so is stored as zero whatever its scale.
func (n *numericEncoder) chooseTransform[T kernel.Float](j, rowCount int, row func(int) []float64) {
	const sampleSize = 256
	low, high := math.Inf(1), math.Inf(-1)
	var buffer [sampleSize + 2]float64
	sample := buffer[:0]
	for i := range rowCount {
		if v := row(i)[j]; !math.IsNaN(v) {
			low, high = min(low, v), max(high, v)
			if len(sample) < sampleSize {
				sample = append(sample, v)
			}
		}
	}
	f, shift, scale := &n.features[j], &n.transform.Shift[j], &n.transform.Scale[j]
	switch {
	case len(sample) == 0:
	case !f.HasShift && low == high:
		f.HasShift, *shift = true, low
	case !f.HasShift:
		f.HasShift, f.HasScale = true, true
		*shift, *scale = store.ChooseShiftScale[T](append(sample, low, high))
	case low != *shift || high != *shift:
		f.HasScale, *scale = true, store.ScaleFor(max(*shift-low, high-*shift))
	}
}

// rescaleOverflows reduces the scale of each feature that later rows made too
// large to square in float32, and reports whether there was any.
func (n *numericEncoder) rescaleOverflows() (changed bool) {
	const maxMagnitude, minScale = 0x1p50, 0x1p-890
	for j, f := range n.features {
		shift, scale := n.transform.Shift[j], n.transform.Scale[j]
		if magnitude := max(shift-f.Range.Min, f.Range.Max-shift) * scale; magnitude > maxMagnitude && scale > minScale {
			n.transform.Scale[j] *= store.ScaleFor(min(magnitude, math.MaxFloat32))
			changed = true
		}
	}
	return changed
}

// extrema accumulates the minimum and maximum of each stored feature. It keeps
// them for several rows side by side, so that one kernel call covers all of those.
type extrema[T kernel.Float] struct{ low, high []T }

func (e *extrema[T]) add(values []T, columnCount int, hasMissing bool) {
	const minLength = 512
	if len(values) == 0 {
		return
	}
	if e.low == nil {
		length := columnCount * max(1, minLength/columnCount)
		e.low, e.high = slices.Repeat([]T{T(math.Inf(1))}, length), slices.Repeat([]T{T(math.Inf(-1))}, length)
	}
	for chunk := range slices.Chunk(values, len(e.low)) {
		low, high := e.low[:len(chunk)], e.high[:len(chunk)]
		if !hasMissing {
			kernel.Min(low, low, chunk)
			kernel.Max(high, high, chunk)
			continue
		}
		for i, v := range chunk { // the kernels would propagate NaN
			if v < low[i] {
				low[i] = v
			}
			if v > high[i] {
				high[i] = v
			}
		}
	}
}

// widenRanges includes the extrema in the ranges of n's features.
func (e *extrema[T]) widenRanges(n *numericEncoder) {
	for i := range e.low {
		j := i % len(n.features)
		n.features[j].widenRange(schema.Range{Min: n.transform.Raw(j, float64(e.low[i])), Max: n.transform.Raw(j, float64(e.high[i]))})
	}
}
