package ingest

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/cluster"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/num"
	"github.com/descent/descent/internal/pool"
	"github.com/descent/descent/internal/schema"
	"github.com/descent/descent/internal/store"
	"github.com/descent/descent/internal/table"
)

// MatchOptions set what a Matcher reads and reports.
type MatchOptions struct {
	// WithTarget also reads the target and weights, and skips rows without them. Otherwise no row is skipped.
	WithTarget bool
	// CompleteRows, with WithTarget, skips rows with a missing cell instead of filling it in.
	CompleteRows bool
	// Ranges, unless nil, has for each dense or indexed feature of [schema.Schema.Source] the values that count as no extrapolation.
	Ranges  []schema.Range
	Threads int
	// Extra fields are read but not encoded. VisitExtra, unless nil, gets each block before it is processed.
	Extra      []table.Field
	VisitExtra func(worker int, b *table.Block, firstField int) error
}

// A Matcher encodes a file by a stored schema.
type Matcher struct {
	source  *table.Source
	schema  *schema.Schema
	encoder *schema.Encoder
	opts    MatchOptions
	fields  []table.Field
	workers []matchWorker
	notes   []string

	// At most one of these is set, by whether the target's field is read as text or as numbers.
	classIndex   *schema.LevelIndex
	classByValue map[float64]int
}

type matchWorker struct {
	filter    rowFilter
	cells     []float64
	documents []string             // by input; empty if none is free text
	source    block.Block[float64] // the last block before its terms are expanded
	levels    [][]float64          // for each text input, the cell of each of the block's spellings
	// Counts for each input, or one for indexed data.
	missingCounts, unseenCounts, outsideCounts []int
}

// Match finds a schema's columns in a file that was opened with the options of [Expect].
func Match(source *table.Source, s *schema.Schema, encoder *schema.Encoder, opts MatchOptions) (*Matcher, error) {
	if source.Sparse() != s.Indexed {
		return nil, fmt.Errorf("%w: a model of LIBSVM data reads only LIBSVM, and a model of a table only tables", ErrColumnMismatch)
	}
	m := &Matcher{source: source, schema: s, encoder: encoder, opts: opts}
	locator := newColumnLocator(source, s)
	for _, in := range s.Inputs {
		if err := m.addField(locator, in.Column, tableKinds[in.Kind]); err != nil {
			return nil, err
		}
	}
	if s.Headerless && source.HasHeader() && !s.Indexed {
		m.notes = append(m.notes, "matched the columns by position and ignored their names, since the training file had no header")
	}
	hasWeights := false
	if opts.WithTarget {
		if err := m.addTargetField(locator); err != nil {
			return nil, err
		}
	}
	if opts.WithTarget && s.Weights != nil {
		err := m.addField(locator, *s.Weights, table.Number)
		hasWeights = err == nil // the column is optional
	}
	if hasWeights {
		m.notes = append(m.notes, fmt.Sprintf("weighted the rows by %q, as in training", s.Weights.Name))
	}
	for _, column := range s.OffsetColumns() {
		if s.Indexed { // such a file has no columns, so its offsets are 0
			break
		}
		if err := m.addField(locator, *column, table.Number); err != nil {
			return nil, err
		}
	}
	inputCount := len(s.Inputs)
	filter := newRowFilter(inputCount, opts.WithTarget, hasWeights, s.Offset != nil && !s.Indexed, s.Exposure != nil && !s.Indexed)
	if opts.WithTarget && (opts.CompleteRows || s.RawInputs) {
		filter.requireFirstFields(inputCount)
	}
	filter.offsetInputFields = s.OffsetInputs()
	if opts.WithTarget && s.Response != nil {
		filter.response = newResponseEvaluator(s.Response, filter.targetField, filter.nextField)
		for _, column := range s.Response.Columns {
			if err := m.addField(locator, column, table.Number); err != nil {
				return nil, err
			}
		}
	}
	m.fields = append(m.fields, opts.Extra...)
	documentCount := 0
	if s.HasDocuments() {
		documentCount = inputCount
	}
	for range pool.Threads(opts.Threads) {
		m.workers = append(m.workers, matchWorker{
			filter: filter, documents: make([]string, documentCount), cells: make([]float64, inputCount), levels: make([][]float64, inputCount),
			missingCounts: make([]int, inputCount), unseenCounts: make([]int, max(1, inputCount)), outsideCounts: make([]int, max(1, inputCount)),
		})
	}
	return m, nil
}

func (m *Matcher) addField(locator *columnLocator, column schema.Column, kind table.Kind) error {
	field, err := locator.findField(column, kind)
	if err == nil {
		m.fields = append(m.fields, field)
	}
	return err
}

func (m *Matcher) addTargetField(locator *columnLocator) error {
	s := m.schema
	if err := m.addField(locator, s.Target, table.Number); err != nil {
		return err
	}
	field := &m.fields[len(m.fields)-1]
	fileKind, classByValue := m.source.Columns()[field.Column].Kind, numericClasses(s)
	switch {
	case len(s.Classes) == 0 && fileKind == table.Clock && s.Target.Notation.Unit == table.UnitDuration:
		field.Kind = table.Clock
	case len(s.Classes) == 0:
	case s.Indexed || classByValue != nil && fileKind == table.Number:
		m.classByValue = classByValue
	default:
		field.Kind, m.classIndex = table.Text, s.NewLevelIndex(s.Classes)
	}
	return nil
}

// newClassDecoder returns nil if the target is not read, or has no classes.
func (m *Matcher) newClassDecoder(b *table.Block, field int) classDecoder {
	const maxListed = 12
	classes := m.schema.Classes
	if field == noField || len(classes) == 0 {
		return nil
	}
	unknownLabel := func(label string) error {
		return fmt.Errorf("unknown label %q; the model's classes include %q", label, classes[:min(len(classes), maxListed)])
	}
	if m.classIndex == nil {
		return func(cell float64) (float64, error) {
			class, found := m.classByValue[cell]
			if !found {
				return 0, unknownLabel(schema.NumberLabel(cell))
			}
			return float64(class), nil
		}
	}
	labels := b.Levels[field]
	classByCell := make([]float64, len(labels))
	for i, label := range labels {
		classByCell[i] = m.findClass(label)
	}
	return func(cell float64) (float64, error) {
		if classByCell[int(cell)] == schema.Unseen {
			return 0, unknownLabel(labels[int(cell)])
		}
		return classByCell[int(cell)], nil
	}
}

// findClass returns the index of a label's class, NaN if the label means missing, or Unseen.
func (m *Matcher) findClass(label string) float64 {
	if class, isAlias := m.schema.ClassAliases[label]; isAlias {
		return float64(class)
	}
	class := m.classIndex.Find(label)
	// A label with a full stop that training never saw may be another class.
	if class != schema.Unseen && strings.HasSuffix(label, ".") && !strings.HasSuffix(m.schema.Classes[class], ".") {
		class = schema.Unseen
	}
	if class == schema.Unseen && table.LooksMissing(label) {
		return math.NaN()
	}
	return float64(class)
}

// Scan encodes each block into the buffer that rows returns for its worker, and
// then calls process there, in parallel, and commit, in file order. Either may be nil.
func (m *Matcher) Scan(ctx context.Context, rows func(worker int) *block.Block[float64], process func(worker int), commit func(worker int) error) error {
	sink := table.Sink{Process: func(worker int, b *table.Block) error {
		err := m.encode(&m.workers[worker], rows(worker), b)
		if err == nil && m.opts.VisitExtra != nil {
			err = m.opts.VisitExtra(worker, b, len(m.fields)-len(m.opts.Extra))
		}
		if err == nil && process != nil {
			process(worker)
		}
		return err
	}}
	if commit != nil {
		sink.Commit = func(worker int, _ *table.Block) error { return commit(worker) }
	}
	return m.source.Scan(ctx, m.fields, len(m.workers), sink)
}

func (m *Matcher) encode(w *matchWorker, out *block.Block[float64], b *table.Block) error {
	if m.schema.Design == nil {
		_, err := m.encodeSource(w, out, b)
		return err
	}
	kept, err := m.encodeSource(w, &w.source, b)
	if err != nil {
		return err
	}
	m.encoder.Reset(out)
	if err := m.encoder.Expand(out, &w.source); err != nil {
		return &table.CellError{Row: kept[err.Row], Field: err.Input, Problem: err.Error()}
	}
	return nil
}

// encodeSource sets out to the features of [schema.Schema.Source], and returns the rows of b that it has.
func (m *Matcher) encodeSource(w *matchWorker, out *block.Block[float64], b *table.Block) (kept []int, err error) {
	m.encoder.Source().Reset(out)
	kept, err = w.filter.apply(out, b, m.newClassDecoder(b, w.filter.targetField))
	if err != nil {
		return nil, err
	}
	if m.schema.Indexed {
		for _, r := range kept {
			from, to := b.RowStart[r], b.RowStart[r+1]
			w.unseenCounts[0] += m.encoder.AppendIndexed(out, b.Indices[from:to], b.Entries[from:to])
		}
	} else {
		m.encodeCells(w, out, b, kept)
	}
	if m.opts.Ranges != nil {
		m.countOutside(w.outsideCounts, out)
	}
	return kept, nil
}

func (m *Matcher) encodeCells(w *matchWorker, out *block.Block[float64], b *table.Block, kept []int) {
	for i := range w.levels {
		if m.schema.Inputs[i].Kind == schema.Text {
			w.levels[i] = w.levels[i][:0]
			for _, spelling := range b.Levels[i] {
				w.levels[i] = append(w.levels[i], m.encoder.EncodeLevel(i, spelling))
			}
		}
	}
	for _, r := range kept {
		for i, cell := range rowCells(b, r)[:len(w.cells)] {
			if math.IsNaN(cell) {
				w.missingCounts[i]++
			} else if w.levels[i] != nil {
				cell = w.levels[i][int(cell)]
				if cell == schema.Unseen {
					w.unseenCounts[i]++
				}
			}
			w.cells[i] = cell
		}
		for i := range w.documents {
			w.documents[i] = ""
			if m.schema.Inputs[i].Kind == schema.Document && !math.IsNaN(w.cells[i]) {
				w.documents[i] = b.Levels[i][int(w.cells[i])]
			}
		}
		_ = m.encoder.Source().Append(out, w.cells, w.documents...) // only a design can fail
	}
}

// countOutside counts, for each input, the rows whose first feature is outside its range.
func (m *Matcher) countOutside(counts []int, rows *block.Block[float64]) {
	for r := 0; m.schema.Indexed && r < rows.Rows; r++ {
		features, values := rows.SparseRow(r)
		for i, j := range features {
			if m.opts.Ranges[j].Excludes(values[i]) {
				counts[0]++
				break
			}
		}
	}
	feature := 0
	for i := range m.schema.Inputs {
		denseCount := m.schema.Inputs[i].DenseCount()
		for k := feature; denseCount > 0 && k < len(rows.Dense); k += rows.Columns {
			if m.opts.Ranges[feature].Excludes(rows.Dense[k]) {
				counts[i]++
			}
		}
		feature += denseCount
	}
}

// Notes describes what a finished scan skipped, filled in, did not recognise or had to extrapolate, on all ranks.
func (m *Matcher) Notes(comm *cluster.Communicator) []string {
	total := func(countsOf func(*matchWorker) []int) []int {
		sums := make([]int, len(countsOf(&m.workers[0])))
		for worker := range m.workers {
			for i, count := range countsOf(&m.workers[worker]) {
				sums[i] += count
			}
		}
		sumOverRanks(comm, sums)
		return sums
	}
	skipped := skipCounts(total(func(w *matchWorker) []int { return w.filter.skipped[:] }))
	missing := total(func(w *matchWorker) []int { return w.missingCounts })
	unseen := total(func(w *matchWorker) []int { return w.unseenCounts })
	outside := total(func(w *matchWorker) []int { return w.outsideCounts })
	notes := slices.Concat(m.source.Notes(), m.notes, skipped.notes())
	addNote := func(count int, noun, format string, args ...any) {
		if count > 0 {
			notes = append(notes, fmt.Sprintf(format, slices.Insert(args, 0, any(num.FormatCount(count, noun)))...))
		}
	}
	for i, in := range m.schema.Inputs {
		if m.schema.RawInputs {
			addNote(missing[i], "row", "predicted NaN for %s without %q", in.Name)
		} else if in.Kind != schema.Document {
			addNote(missing[i], "missing cell", "filled in %s of %q from the training data", in.Name)
		}
		addNote(unseen[i], "row", "%s of %q had a level unseen in training, and got a neutral value", in.Name)
		addNote(outside[i], "row", "%s had a value of %q far outside the training range, where predictions are unreliable", in.Name)
	}
	if m.schema.Indexed {
		addNote(unseen[0], "value", "ignored %s with an index unseen in training")
		addNote(outside[0], "row", "%s had a value far outside the training range, where predictions are unreliable")
	}
	return notes
}

// ReadHeldOut stores a file of held-out rows with the schema and transform of the training data.
// Missing cells are filled in as at prediction, unless opts.Missing is MissingDrop.
func ReadHeldOut[T kernel.Float](ctx context.Context, source *table.Source, s *schema.Schema, transform store.ColumnTransform, opts Options) (*store.Data[T], []string, error) {
	m, err := Match(source, s, schema.NewEncoder(s), MatchOptions{WithTarget: true, CompleteRows: opts.Missing == MissingDrop, Threads: opts.Threads})
	if err != nil {
		return nil, nil, err
	}
	builder := store.NewExpansionBuilder[T](opts.MemoryBudget, opts.KeepSource && s.Design != nil)
	defer builder.Close()
	encoded := make([]block.Block[float64], len(m.workers))
	var stored block.Block[T]
	err = m.Scan(ctx, func(worker int) *block.Block[float64] { return &encoded[worker] }, nil, func(worker int) error {
		store.ApplyTransform(&stored, &encoded[worker], transform)
		slot, err := builder.Reserve(&stored, &m.workers[worker].source)
		if err != nil {
			return err
		}
		return slot.Fill(&stored)
	})
	if err != nil {
		return nil, nil, err
	}
	comm := cluster.From(ctx)
	return builder.Finish(s, transform).Distribute(comm), m.Notes(comm), nil
}
