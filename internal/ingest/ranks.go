package ingest

import (
	"context"
	"fmt"
	"math"

	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/cluster"
	"github.com/descent/descent/internal/pool"
	"github.com/descent/descent/internal/schema"
	"github.com/descent/descent/internal/store"
	"github.com/descent/descent/internal/table"
)

// Ranks read their shares independently. Each then merges the statistics of all, in
// the order of the rows, and so arrives at the schema that one process would have.

// adoptFirstBlockTransform chooses the transform from the table's first block, as a
// single process would. Most values are then stored the same at any number of ranks.
func (c *collector[T]) adoptFirstBlockTransform(ctx context.Context, source *table.Source, r *roles) {
	source.ScanFirstBlock(ctx, r.fields(), func(b *table.Block) {
		trial, out := newCollector[T](r, c.opts, c.plan), &block.Block[T]{}
		kept, _ := trial.filter.apply(out, b, trial.labels.decoder(b, trial.filter.targetField)) // the scan reports errors
		out.Reset(len(trial.numeric.features))
		trial.numeric.encode(out, b, kept)
		c.numeric.transform = trial.numeric.transform
		for j, f := range trial.numeric.features {
			c.numeric.features[j].HasShift, c.numeric.features[j].HasScale = f.HasShift, f.HasScale
		}
		if c.labels != nil {
			c.labels.naIsClass = trial.labels.naIsClass
		}
	})
}

// mergeRanks gives the collector the statistics and codes of all ranks, and converts its blocks to them.
func (c *collector[T]) mergeRanks(workers *pool.Pool) error {
	if c.comm == nil {
		return nil
	}
	sumOverRanks(c.comm, c.filter.skipped[:])
	c.comm.SumCounts(&c.rowCount)
	conversions := c.numeric.mergeTransforms(c.comm)
	c.numeric.mergeStatistics(c.comm)
	c.numeric.mergeUniquenessTests(c.comm)
	textCodes := make([][]int32, len(c.texts))
	for i, t := range c.texts {
		var err error
		textCodes[i], err = t.mergeRanks(c.comm)
		if err != nil {
			return fmt.Errorf("the column %q has %w", t.Name, err)
		}
	}
	features := c.mergeIndices()
	var labelCodes []int32
	if l := c.labels; l != nil {
		l.hasCodes, l.droppedNA = c.comm.Any(l.hasCodes), c.comm.Any(l.droppedNA)
		l.dictionary, labelCodes = mergeDictionaries(c.comm, l.dictionary)
		if len(l.Spellings) > store.MaxClasses {
			return errTooManyLabels
		}
	}
	if err := c.comm.Err(); err != nil { // the merged codes may be incomplete
		return err
	}
	if c.comm.IsRoot() && conversions == nil { // its codes come first, so they are unchanged
		return nil
	}
	return c.builder.Visit(workers, true, func(_ int, b *block.Block[T]) {
		for _, m := range conversions {
			for i := m.feature; i < len(b.Dense); i += b.Columns {
				b.Dense[i] = T(float64(b.Dense[i])*m.factor + m.offset)
			}
		}
		for column, codes := range textCodes {
			for r := 0; codes != nil && r < b.Rows; r++ {
				i := int(b.RowStart[r]) + column
				b.Indices[i] = codes[b.Indices[i]]
			}
		}
		for i := 0; features != nil && i < len(b.Indices); i++ {
			b.Indices[i] = features[b.Indices[i]]
		}
		for r := 0; labelCodes != nil && r < b.Rows; r++ {
			b.Y[r] = float64(labelCodes[int(b.Y[r])])
		}
	})
}

// A conversion takes a stored feature from this rank's transform to the merged one.
type conversion struct {
	feature        int
	factor, offset float64
}

type featureTransform struct {
	HasShift, HasScale bool
	Shift, Scale       float64
}

func (n *numericEncoder) mergeTransforms(comm *cluster.Communicator) (conversions []conversion) {
	local, merged := make([]featureTransform, len(n.features)), make([]featureTransform, len(n.features))
	for j, f := range n.features {
		local[j] = featureTransform{f.HasShift, f.HasScale, n.transform.Shift[j], n.transform.Scale[j]}
		merged[j].Scale = 1
	}
	for _, others := range cluster.Gather(comm, local) {
		for j, other := range others {
			merged[j].merge(other)
		}
	}
	for j, to := range merged {
		n.transform.Shift[j], n.transform.Scale[j] = to.Shift, to.Scale
		if from := local[j]; from.HasShift && (to.Shift != from.Shift || to.Scale != from.Scale) {
			conversions = append(conversions, conversion{j, to.Scale / from.Scale, (from.Shift - to.Shift) * to.Scale})
		}
	}
	return conversions
}

// merge follows [numericEncoder.chooseTransform], with ranks in place of blocks.
func (t *featureTransform) merge(other featureTransform) {
	switch {
	case !other.HasShift || t.HasScale:
	case !t.HasShift:
		*t = other
	case other.HasScale && other.Shift == t.Shift:
		t.HasScale, t.Scale = true, other.Scale
	case other.HasScale:
		t.HasScale, t.Scale = true, min(other.Scale, store.ScaleFor(math.Abs(other.Shift-t.Shift)))
	case other.Shift != t.Shift:
		t.HasScale, t.Scale = true, store.ScaleFor(math.Abs(other.Shift-t.Shift))
	}
}

func (n *numericEncoder) mergeStatistics(comm *cluster.Communicator) {
	merged := make([]denseFeature, len(n.features))
	for j := range merged {
		merged[j].Range = emptyRange
	}
	for _, features := range cluster.Gather(comm, n.features) {
		for j, f := range features {
			merged[j].widenRange(f.Range)
			merged[j].MissingCount += f.MissingCount
		}
	}
	n.features = merged
}

func (n *numericEncoder) mergeUniquenessTests(comm *cluster.Communicator) {
	for _, column := range n.columns {
		if column.uniqueness == nil {
			continue
		}
		merged := &uniquenessTest{Distinct: newDistinctCounter(column.uniqueness.Distinct.capacity)}
		for _, other := range cluster.Gather(comm, column.uniqueness) {
			merged.merge(other)
		}
		column.uniqueness = merged
	}
}

// mergeRanks returns the merged code of each of this rank's, or nil if the column has no dictionary.
func (t *textColumn) mergeRanks(comm *cluster.Communicator) (codes []int32, err error) {
	comm.SumCounts(&t.presentCount, &t.missingCount)
	if comm.Any(t.dictionary == nil) {
		t.replaceDictionary()
		comm.SumCounts(&t.sketchedWords.all, &t.sketchedWords.lower)
		merged := newDistinctCounter(sketchCapacity)
		for _, hashes := range cluster.Gather(comm, t.sketch.Hashes) {
			merged.add(hashes...)
		}
		t.sketch = merged
		return nil, nil
	}
	t.dictionary, codes = mergeDictionaries(comm, t.dictionary)
	return codes, t.limitDictionary()
}

// mergeDictionaries returns the dictionary of all ranks, and its code for each of local's.
func mergeDictionaries(comm *cluster.Communicator, local *dictionary) (merged *dictionary, codes []int32) {
	merged = newDictionary()
	for rank, other := range cluster.Gather(comm, *local) {
		for i, spelling := range other.Spellings {
			code := merged.intern(spelling)
			merged.RowCounts[code] += other.RowCounts[i]
			if rank == comm.Rank() {
				codes = append(codes, code)
			}
		}
	}
	return merged, codes
}

// mergeIndices returns the merged number of each of this rank's indexed features.
func (c *collector[T]) mergeIndices() (features []int32) {
	var merged schema.IndexMap
	for _, indices := range cluster.Gather(c.comm, c.indices.Indices) {
		for _, index := range indices {
			if merged.Find(index) < 0 {
				merged.Add(index)
			}
		}
	}
	for _, index := range c.indices.Indices {
		features = append(features, merged.Find(index))
	}
	c.indices = merged
	return features
}
