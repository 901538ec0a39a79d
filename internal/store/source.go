package store

import (
	"errors"

	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/schema"
)

// A sourceLink holds the rows from which model terms were expanded.
type sourceLink[T kernel.Float] struct {
	data   *Data[float64]
	blocks map[*storedBlock[T]]*storedBlock[float64] // each pair has the same rows
}

func (l *sourceLink[T]) close() error {
	if l == nil {
		return nil
	}
	return l.data.Close()
}

// Source returns the same rows with the features of [schema.Schema.Source]. It returns nil unless
// those were kept. A split has them, and a copy or a sample may not.
func (d *Data[T]) Source() *Data[float64] {
	if d.storage == nil || d.storage.source == nil {
		return nil
	}
	link, isComplete := d.storage.source, true
	var parts []part[float64]
	for _, p := range d.LocalData().parts {
		stored, found := link.blocks[p.storedBlock]
		parts, isComplete = append(parts, part[float64]{stored, p.selection}), isComplete && found
	}
	if d.comm.Any(!isComplete) {
		return nil
	}
	view := newData(link.data.schema, link.data.transform, parts, link.data.storage)
	view.labels = d.LocalData().labels
	return view.Distribute(d.comm)
}

// An ExpansionBuilder is a [Builder] that can also keep the source of each block.
type ExpansionBuilder[T kernel.Float] struct {
	rows   *Builder[T]
	source *Builder[float64] // nil unless the source is kept
}

// NewExpansionBuilder returns a builder with a budget in bytes.
func NewExpansionBuilder[T kernel.Float](budget int64, keepSource bool) *ExpansionBuilder[T] {
	if !keepSource {
		return &ExpansionBuilder[T]{rows: NewBuilder[T](budget)}
	}
	sourceBudget := budget / 4
	return &ExpansionBuilder[T]{NewBuilder[T](budget - sourceBudget), NewBuilder[float64](sourceBudget)}
}

// Reserve is [Builder.Reserve] for a block. It stores the source of the block at once.
func (b *ExpansionBuilder[T]) Reserve(rows *block.Block[T], source *block.Block[float64]) (*Slot[T], error) {
	if b.source != nil {
		if err := b.source.Append(source); err != nil {
			return nil, err
		}
	}
	return b.rows.Reserve(rows)
}

// Finish is [Builder.Finish].
func (b *ExpansionBuilder[T]) Finish(s *schema.Schema, transform ColumnTransform) *Data[T] {
	d := b.rows.Finish(s, transform)
	if b.source == nil {
		return d
	}
	sourceSchema := s.Source()
	link := &sourceLink[T]{b.source.Finish(sourceSchema, IdentityTransform(sourceSchema.DenseCount())), map[*storedBlock[T]]*storedBlock[float64]{}}
	for i, stored := range d.storage.blocks {
		link.blocks[stored] = link.data.storage.blocks[i]
	}
	d.storage.source = link
	return d
}

// Close frees the temporary files of a builder that did not finish.
func (b *ExpansionBuilder[T]) Close() error {
	if b.source == nil {
		return b.rows.Close()
	}
	return errors.Join(b.rows.Close(), b.source.Close())
}

// ApplyTransform makes dst the stored form of rows. It shares all of their arrays but the features' values.
func ApplyTransform[T kernel.Float](dst *block.Block[T], rows *block.Block[float64], transform ColumnTransform) {
	dense, values := block.Resize(dst.Dense, len(rows.Dense)), block.Resize(dst.Values, len(rows.Values))
	kernel.CentreRows(dense, rows.Dense, transform.Shift, transform.Scale, rows.Rows, rows.Columns)
	kernel.Convert(values, rows.Values)
	*dst = block.Block[T]{
		Rows: rows.Rows, Columns: rows.Columns, Dense: dense, RowStart: rows.RowStart, Indices: rows.Indices, Values: values,
		Y: rows.Y, Weights: rows.Weights, Offsets: rows.Offsets, Keys: rows.Keys,
	}
}
