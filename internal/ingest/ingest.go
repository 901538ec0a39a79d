// Package ingest turns a table into features. [Read] learns a schema from a
// training file; a [Matcher] applies a stored one to any other.
package ingest

import (
	"context"
	"errors"
	"runtime"
	"slices"

	"github.com/descent/descent/internal/advice"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/schema"
	"github.com/descent/descent/internal/store"
	"github.com/descent/descent/internal/table"
	"github.com/descent/descent/internal/terms"
)

// Options assign roles to columns, each by name or by number from 1, and set how cells become features.
type Options struct {
	Target, Weights, Offset string
	Exposure                string // its logarithm is added to the offset
	Cluster, SplitBy, Time  string // the row keys; see [block.Key]
	Features, Ignore        []string
	Categorical, Numeric    []string // override the kind of these columns

	Text []string // free text; see [schema.Document]
	// Formula holds model terms; see [terms.Parse]. Features and Ignore then apply to its dot.
	Formula    string
	KeepSource bool // keep the inputs of the terms, for [store.Data.Source]

	Levels  schema.LevelMatching
	Missing MissingPolicy
	// PreferCompleteRows, which suits an unpenalised linear fit, makes MissingAuto
	// leave out rows with missing numbers unless that would lose over half of them.
	PreferCompleteRows bool

	TargetRange        TargetRange
	KeepConstants      bool // a constant column may serve as the intercept
	RawInputs          bool // only Features are read, untransformed, and a row that lacks one is left out
	CanRereadAsFloat64 bool // the caller answers [store.ErrRounded] by reading again in float64
	Format1            bool // apply the rules of format 1, to resume one of its checkpoints
	NA                 []string
	Threads            int
	MemoryBudget       int64 // bytes of rows to keep in memory
}

// RoleColumns lists the options that each name one column. Unset ones are empty.
func (o *Options) RoleColumns() []string {
	return []string{o.Target, o.Weights, o.Offset, o.Exposure, o.Cluster, o.SplitBy, o.Time}
}

// ColumnLists lists the options that each name columns, with commas between.
func (o *Options) ColumnLists() []string {
	return slices.Concat(o.Features, o.Ignore, o.Categorical, o.Numeric, o.Text)
}

// Check reports options that are out of range or conflict.
func (o *Options) Check() error {
	switch {
	case !o.Levels.Valid():
		return advice.Invalid(advice.Levels, "%v takes %s or %s, not %q", advice.Levels, schema.MatchExact, schema.MatchFold, o.Levels)
	case o.RawInputs && o.Missing == MissingImpute:
		return advice.Invalid(advice.Missing, "%v does not go with %v, which has no term for a missing value", advice.Missing.To(MissingImpute), advice.Formula)
	case o.Formula != "" && len(o.Text) > 0:
		return advice.Invalid(textSetting, "%v does not go with %v, which has no term for free text", textSetting, advice.Formula)
	case o.Format1 && (o.Formula != "" || len(o.Text) > 0):
		return advice.Invalid(advice.Resume, "a checkpoint of format 1 has no model terms or free text; start afresh without %v", advice.Resume)
	case o.Format1 && (o.Missing != MissingAuto || o.Levels == schema.MatchExact):
		return advice.Invalid(advice.Resume, "a checkpoint of format 1 keeps its own rules for %v and %v; leave them out, or start afresh without %v", advice.Missing, advice.Levels, advice.Resume)
	}
	return o.Missing.Check()
}

// keepsRawUnits reports whether numbers are stored without a shift or scale, since a formula reads them.
func (o *Options) keepsRawUnits() bool { return o.RawInputs || o.Formula != "" }

func (o *Options) levelMatching() schema.LevelMatching {
	if o.Format1 {
		return schema.MatchFold
	}
	return o.Levels
}

// ErrNoRows reports a file in which no row can be fitted.
var ErrNoRows = errors.New("no rows to fit")

// IsLarge reports whether a file has so many numbers that they are worth storing as float32.
func IsLarge(source *table.Source) bool {
	const minCells, minSparseRows = 16 << 20, 100_000
	if source.Sparse() {
		return source.EstimatedRows() > minSparseRows
	}
	numericCount := 0
	for _, column := range source.Columns() {
		if column.Kind != table.Text {
			numericCount++
		}
	}
	return source.EstimatedRows()*numericCount > minCells
}

// A readPlan holds the decisions that need all rows but affect how rows are stored.
// A pass that proves it wrong corrects it and returns errPlanChanged, on every rank.
// So no decision depends on which rows come first.
type readPlan struct {
	keepLevels   []int                  // positions of text columns that began like identifiers, and are none
	freeText     []int                  // positions of text columns that proved to hold sentences
	vocabularies map[int]*schema.Input  // of the free text, by position
	mustImpute   bool                   // leaving out incomplete rows would lose a class
	naIsClass    bool                   // the target's labels are two-letter codes
	transform    *store.ColumnTransform // replaces the one chosen from the first rows
}

func newReadPlan() *readPlan { return &readPlan{vocabularies: map[int]*schema.Input{}} }

var errPlanChanged = errors.New("ingest: the read plan changed")

// Read stores the rows of a training file, and returns notes on what it left out,
// merged or imputed. Under a communicator's context, each rank stores its share.
func Read[T kernel.Float](ctx context.Context, source *table.Source, opts Options) (*store.Data[T], []string, error) {
	if err := opts.Check(); err != nil {
		return nil, nil, err
	}
	if opts.Formula != "" {
		return readTerms[T](ctx, source, opts)
	}
	result, err := readColumns[T](ctx, source, &opts)
	return result.data, result.notes, err
}

// A passResult holds the features of the columns themselves, before any model terms.
type passResult[T kernel.Float] struct {
	data    *store.Data[T]
	notes   []string
	formula *terms.Formula // nil if the options have none
}

func readColumns[T kernel.Float](ctx context.Context, source *table.Source, opts *Options) (passResult[T], error) {
	plan := newReadPlan()
	for {
		result, err := readPass[T](ctx, source, opts, plan)
		if errors.Is(err, table.ErrRetyped) {
			plan = newReadPlan()
		} else if !errors.Is(err, errPlanChanged) {
			return result, err
		}
		runtime.GC() // frees the rows of that pass before the next allocates its own
	}
}
