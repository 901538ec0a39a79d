// Package frame turns named columns of numbers, text and times into training data, by
// the rules that descent fit applies to a file: levels, missing values, free text and model terms.
package frame

import (
	"context"
	"math"
	"time"

	"github.com/descent/descent/dataset"
	"github.com/descent/descent/internal/ingest"
	"github.com/descent/descent/internal/schema"
	"github.com/descent/descent/internal/store"
	"github.com/descent/descent/internal/table"
)

// A Column is a name and one value for each row.
type Column struct{ column table.MemoryColumn }

// Numbers returns a numeric column. NaN is a missing value.
func Numbers(name string, values []float64) Column {
	return Column{table.MemoryColumn{Name: name, Kind: table.Number, Numbers: values}}
}

// Strings returns a column of levels or of free text. "" is a missing value.
func Strings(name string, values []string) Column {
	return Column{table.MemoryColumn{Name: name, Kind: table.Text, Strings: values}}
}

// Times returns a column of dates, each by the clock in its own location. The zero time is a missing value.
func Times(name string, values []time.Time) Column {
	seconds := make([]float64, len(values))
	for i, t := range values {
		seconds[i] = schema.LocalSeconds(t)
		if t.IsZero() {
			seconds[i] = math.NaN()
		}
	}
	return Column{table.MemoryColumn{Name: name, Kind: table.Time, Numbers: seconds}}
}

// MissingPolicy decides what happens to a row with a missing feature.
type MissingPolicy string

// The policies. If none is set, the rules are those of an unpenalised linear fit of a file.
const (
	Drop   = MissingPolicy(ingest.MissingDrop)
	Impute = MissingPolicy(ingest.MissingImpute)
)

// Options give columns their roles, by name, as the flags of descent fit do.
type Options struct {
	// Formula holds model terms, such as "log(wage) ~ education + gender*union + bs(age, df=6)".
	Formula string
	// Target is required unless Formula has a left side. Without a formula, the columns that have no role are the features.
	Target string

	Weights, Offset, Exposure string
	Cluster, SplitBy, Time    string
	Categorical               []string // numbers to read as levels
	Text                      []string // free text; default: the columns that hold sentences
	Missing                   MissingPolicy
}

// Read encodes columns of one length. Its notes say what it left out, merged or filled in.
// If an option is at fault, the error matches [descent.ErrOption].
func Read[T dataset.Float](ctx context.Context, columns []Column, opts Options) (data *dataset.Data[T], notes []string, err error) {
	source, err := openColumns(columns)
	if err != nil {
		return nil, nil, err
	}
	rows, notes, err := ingest.Read[T](ctx, source, ingest.Options{
		Formula: opts.Formula, Target: opts.Target, Weights: opts.Weights, Offset: opts.Offset, Exposure: opts.Exposure,
		Cluster: opts.Cluster, SplitBy: opts.SplitBy, Time: opts.Time, Categorical: opts.Categorical, Text: opts.Text,
		Missing: ingest.MissingPolicy(opts.Missing), PreferCompleteRows: true, KeepSource: true, MemoryBudget: math.MaxInt64,
	})
	if err != nil {
		return nil, nil, err
	}
	return store.NewHandle[dataset.Data[T]](rows), notes, nil
}

// ReadHeldOut encodes validation rows with the levels, knots and vocabulary of training data from [Read].
func ReadHeldOut[T dataset.Float](ctx context.Context, columns []Column, training *dataset.Data[T]) (data *dataset.Data[T], notes []string, err error) {
	source, err := openColumns(columns)
	if err != nil {
		return nil, nil, err
	}
	reference := store.FromHandle[T](training)
	rows, notes, err := ingest.ReadHeldOut[T](ctx, source, reference.Schema(), reference.Transform(), ingest.Options{KeepSource: true, MemoryBudget: math.MaxInt64})
	if err != nil {
		return nil, nil, err
	}
	return store.NewHandle[dataset.Data[T]](rows), notes, nil
}

func openColumns(columns []Column) (*table.Source, error) {
	memoryColumns := make([]table.MemoryColumn, len(columns))
	for i, c := range columns {
		memoryColumns[i] = c.column
	}
	return table.FromColumns(memoryColumns)
}
