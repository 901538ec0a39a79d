package ingest

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/cluster"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/pool"
	"github.com/descent/descent/internal/schema"
	"github.com/descent/descent/internal/store"
	"github.com/descent/descent/internal/table"
)

// A collector encodes and stores the blocks of one pass over a training file.
// Until finish, a stored row has every candidate dense feature, NaN where a cell
// is missing, and one sparse entry for each text column: the code of its spelling.
// The entries of free text follow those.
type collector[T kernel.Float] struct {
	opts      *Options
	plan      *readPlan
	comm      *cluster.Communicator
	builder   *store.Builder[T]
	filter    rowFilter
	numeric   numericEncoder
	texts     []*textColumn
	documents documentEncoder
	checker   domainChecker
	labels    *labelColumn // nil unless the target is text
	indices   schema.IndexMap

	rowCount int
	workers  []collectorWorker[T]
	notes    []string
}

// A collectorWorker holds its last block, encoded, until it is copied to its slot.
type collectorWorker[T kernel.Float] struct {
	rows       block.Block[T]
	hasMissing bool
	slot       *store.Slot[T] // nil once filled
	extrema    extrema[T]
	documents  documentWorker[T]
}

func newCollector[T kernel.Float](r *roles, opts *Options, plan *readPlan) *collector[T] {
	c := &collector[T]{
		opts: opts, plan: plan, builder: store.NewBuilder[T](opts.MemoryBudget),
		filter:  r.newRowFilter(opts),
		numeric: newNumericEncoder(r.numbers, opts, plan),
		workers: make([]collectorWorker[T], pool.Threads(opts.Threads)),
	}
	c.checker = newDomainChecker(r, &c.numeric)
	for _, in := range r.texts {
		c.texts = append(c.texts, newTextColumn(in, opts, plan))
	}
	if r.target.kind == table.Text {
		c.labels = &labelColumn{dictionary: newDictionary(), format1: opts.Format1, naIsClass: plan.naIsClass}
	}
	return c
}

func readPass[T kernel.Float](ctx context.Context, source *table.Source, opts *Options, plan *readPlan) (result passResult[T], err error) {
	roles, err := assignRoles(source, opts, plan)
	if err != nil {
		return result, err
	}
	c := newCollector[T](roles, opts, plan)
	defer c.builder.Close()
	c.comm = cluster.From(ctx)
	c.documents, err = newDocumentEncoder(ctx, source, roles, opts, plan)
	if err != nil {
		return result, err
	}
	c.adoptFirstBlockTransform(ctx, source, roles)
	if err := c.scan(ctx, source, roles.fields()); err != nil {
		return result, err
	}
	workers := pool.New(opts.Threads)
	defer workers.Close()
	if err := c.mergeRanks(workers); err != nil {
		return result, err
	}
	if c.updatePlan() {
		return result, errPlanChanged
	}
	skipped := c.filter.skipped.notes()
	if c.rowCount == 0 {
		return result, fmt.Errorf("%w: %s", ErrNoRows, cmp.Or(append(skipped, "the file has a header and nothing under it")...))
	}
	c.notes = slices.Concat(source.Notes(), roles.notes(), skipped)
	c.noteZeroPadding(&roles.target)
	s := roles.newSchema(source, opts)
	if source.Sparse() {
		s.Indexed, s.Indices = true, c.indices.Indices
	}
	transform, err := c.finish(workers, s)
	if err != nil {
		return result, err
	}
	for i := range s.Inputs {
		in := &s.Inputs[i]
		in.Notation = notationOf(source, in.Position, opts)
		if in.Kind == schema.Time && in.Range != nil && in.Notation.FirstYear == 0 && !opts.Format1 {
			in.Notation.FirstYear = centredFirstYear(*in.Range)
		}
	}
	return passResult[T]{c.builder.Finish(s, transform).Distribute(c.comm), c.notes, roles.formula}, nil
}

func (c *collector[T]) scan(ctx context.Context, source *table.Source, fields []table.Field) error {
	if err := source.Scan(ctx, fields, c.opts.Threads, table.Sink{Process: c.process, Commit: c.commit}); err != nil {
		return err
	}
	for i := range c.workers {
		w := &c.workers[i]
		if err := w.flush(); err != nil {
			return err
		}
		w.extrema.widenRanges(&c.numeric)
	}
	return nil
}

func (c *collector[T]) process(worker int, b *table.Block) error {
	w := &c.workers[worker]
	if c.documents.hasFeatures() {
		w.documents.encodeBlock(&c.documents, b)
	}
	return w.flush()
}

// flush stores the worker's previous block, outside the serial part of the scan.
func (w *collectorWorker[T]) flush() error {
	slot := w.slot
	if slot == nil {
		return nil
	}
	w.slot = nil
	w.extrema.add(w.rows.Dense, w.rows.Columns, w.hasMissing)
	return slot.Fill(&w.rows)
}

func (c *collector[T]) commit(worker int, b *table.Block) error {
	w := &c.workers[worker]
	out := &w.rows
	out.Reset(len(c.numeric.features))
	kept, err := c.filter.apply(out, b, c.labels.decoder(b, c.filter.targetField))
	if err != nil || len(kept) == 0 {
		return err
	}
	out.Rows = len(kept)
	if c.labels != nil {
		c.labels.count(out.Y...)
	}
	w.hasMissing = c.numeric.encode(out, b, kept)
	if err := cmp.Or(c.checker.checkRows(&c.numeric, b, kept), c.encodeTexts(out, b, kept)); err != nil {
		return err
	}
	if c.documents.hasFeatures() {
		w.documents.appendEntries(out, kept)
	}
	if b.RowStart != nil {
		c.encodeIndexed(out, b, kept)
	}
	c.rowCount += len(kept)
	w.slot, err = c.builder.Reserve(out)
	return err
}

// updatePlan corrects the plan by what all rows have shown, and reports whether it changed.
func (c *collector[T]) updatePlan() (changed bool) {
	for _, t := range c.texts {
		if !c.opts.Format1 && c.opts.Formula == "" && t.holdsSentences() {
			c.plan.freeText, changed = append(c.plan.freeText, t.Position), true
		} else if t.dictionary == nil && !t.isIdentifier() {
			c.plan.keepLevels, changed = append(c.plan.keepLevels, t.Position), true
		}
	}
	if l := c.labels; l != nil && l.hasCodes && l.droppedNA && !c.opts.Format1 {
		c.plan.naIsClass, changed = true, true
	}
	if c.opts.Format1 || c.opts.keepsRawUnits() {
		return changed
	}
	rescaled := c.numeric.rescaleOverflows()
	if rescaled {
		c.plan.transform = &c.numeric.transform
	}
	return changed || rescaled
}

// encodeIndexed numbers features in order of first appearance. That leaves no
// gaps however large the indices, and puts the common features side by side in cache.
func (c *collector[T]) encodeIndexed(out *block.Block[T], b *table.Block, kept []int) {
	out.Indices, out.Values = block.Resize(out.Indices, len(b.Indices)), block.Resize(out.Values, len(b.Indices))
	out.RowStart = append(out.RowStart, 0)
	end := 0
	for _, r := range kept {
		from, to := b.RowStart[r], b.RowStart[r+1]
		if r+2 < b.Rows {
			c.indices.Prefetch(b.Indices[b.RowStart[r+2]:b.RowStart[r+3]])
		}
		indices := b.Indices[from:to]
		features := out.Indices[end:][:len(indices)]
		for i, index := range indices {
			feature := c.indices.Find(index)
			if feature < 0 {
				feature = c.indices.Add(index)
			}
			features[i] = feature
		}
		kernel.Convert(out.Values[end:end+len(indices)], b.Entries[from:to])
		end += len(indices)
		out.RowStart = append(out.RowStart, int32(end))
	}
	out.Indices, out.Values = out.Indices[:end], out.Values[:end]
}

func (c *collector[T]) addNote(format string, args ...any) {
	c.notes = append(c.notes, fmt.Sprintf(format, args...))
}
