package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/descent/descent"
	"github.com/descent/descent/internal/ingest"
	"github.com/descent/descent/internal/machine"
	"github.com/descent/descent/internal/schema"
	"github.com/descent/descent/internal/table"
	"github.com/descent/descent/internal/terms"
)

// formatFlags override what the reader infers.
type formatFlags struct{ table.Options }

func (o *formatFlags) register(cmd *cobra.Command) {
	f := cmd.Flags()
	f.StringArrayVar(&o.NA, "na", nil, "a further `token` that means missing; may be repeated")
	f.StringVar(&o.Delimiter, "delimiter", "", "one `character`, tab or space (default: inferred)")
	f.StringVar(&o.Decimal, "decimal", "", "decimal `mark`: . or , (default: inferred)")
	f.StringVar(&o.Header, "header", "", "yes, no, or the `line` that holds the names (default: inferred)")
	f.StringVar(&o.Encoding, "encoding", "", "`name` of the text's encoding, such as windows-1252 (default: UTF-8)")
	f.StringVar(&o.Sheet, "sheet", "", "a workbook's sheet, by `name` or number from 1")
	registerChoiceFlag(cmd, &o.DateOrder, "date-order", "", "order of a date's parts", []string{"dmy", "mdy", "ymd"})
}

// dataFlags describe how to turn a file into training data.
type dataFlags struct {
	format    formatFlags
	columns   ingest.Options
	maxMemory string
}

func (d *dataFlags) register(cmd *cobra.Command) {
	f, c := cmd.Flags(), &d.columns
	f.StringVar(&c.Target, "target", "", "the `column` to predict, by name or by number from 1")
	f.StringArrayVar(&c.Features, "features", nil, "use only these `columns`, with commas between")
	f.StringArrayVar(&c.Ignore, "ignore", nil, "leave out these `columns`")
	f.StringArrayVar(&c.Categorical, "categorical", nil, "read these `columns` as levels, even if they hold numbers")
	f.StringArrayVar(&c.Numeric, "numeric", nil, "read these `columns` as numbers, even if they look like codes")
	f.StringArrayVar(&c.Text, "text", nil, "read these `columns` as free text, by the TF-IDF of words and bigrams (default: those that hold sentences)")
	registerChoiceFlag(cmd, (*string)(&c.Levels), "levels", "", "whether spellings such as Aa and AA are one level (default: only words are)", []string{string(schema.MatchExact), string(schema.MatchFold)})
	missingFlag(cmd, &c.Missing, "what to do with rows that lack a feature (default: drop for an unpenalised linear fit)")
	f.StringVar(&c.Weights, "weights", "", "the `column` of row weights")
	f.StringVar(&c.Offset, "offset", "", "a `column` that is added to the model's output")
	f.StringVar(&c.Exposure, "exposure", "", "a `column`, such as years insured, whose logarithm is added to the model's output")
	f.StringVar(&c.Cluster, "cluster", "", "compute standard errors that allow for correlation among the rows with one value of this `column`")
	f.StringVar(&c.SplitBy, "split-by", "", "hold out whole groups of the rows with one value of this `column`")
	f.StringVar(&c.Time, "time", "", "hold out the rows that are latest by this `column`")
	f.StringVar(&d.maxMemory, "max-memory", "", "stay under this `size`, such as 512MiB, by keeping rows in a temporary file")
	d.format.register(cmd)
}

func missingFlag(cmd *cobra.Command, policy *ingest.MissingPolicy, usage string) {
	registerChoiceFlag(cmd, (*string)(policy), "missing", "", usage, []string{string(ingest.MissingDrop), string(ingest.MissingImpute)})
}

// open opens the training files, with the columns that flags name as evidence of its header.
func (d *dataFlags) open(ctx context.Context, paths []string) (*table.Source, error) {
	opts, c := d.format.Options, &d.columns
	names := slices.Concat(c.RoleColumns(), terms.ColumnNames(c.Formula))
	for _, list := range c.ColumnLists() {
		names = append(names, strings.Split(list, ",")...)
	}
	for _, name := range names {
		if _, err := strconv.Atoi(name); name != "" && err != nil {
			opts.Expect = append(opts.Expect, table.Column{Name: name})
		}
	}
	return table.OpenAll(ctx, paths, opts)
}

// useFormat1Rules reads the data as format 1 did, to resume one of its checkpoints. It must precede ingestOptions and open.
func (d *dataFlags) useFormat1Rules(enabled bool) {
	d.columns.Format1, d.format.Format1 = enabled, enabled
}

// ingestOptions applies the memory limit to the process, and sets the budget for rows.
func (d *dataFlags) ingestOptions(threads int) (ingest.Options, error) {
	opts := d.columns
	var limit int64 // 0 if unset
	if d.maxMemory != "" {
		var ok bool
		limit, ok = parseSize(d.maxMemory)
		if !ok || limit < machine.MinLimit {
			return opts, usagef("--max-memory takes a size of at least %dMiB, such as 512MiB or 4GB, not %q", machine.MinLimit>>20, d.maxMemory)
		}
	}
	budget := machine.SetLimit(limit)
	opts.NA, opts.Threads, opts.MemoryBudget = d.format.NA, min(threads, budget.Threads), budget.RowBytes
	return opts, opts.Check()
}

func parseSize(text string) (bytes int64, ok bool) {
	digits := strings.TrimRightFunc(text, unicode.IsLetter)
	unit, known := map[string]float64{
		"": 1, "b": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12,
		"k": 1 << 10, "m": 1 << 20, "g": 1 << 30, "t": 1 << 40, "kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30, "tib": 1 << 40,
	}[strings.ToLower(text[len(digits):])]
	number, err := strconv.ParseFloat(strings.TrimSpace(digits), 64)
	return int64(number * unit), known && err == nil && number > 0 && number*unit < 1<<62
}

// inFile names the file in an error that does not yet.
func inFile(path string, err error) error {
	if path == "-" {
		path = "standard input"
	}
	if err == nil || strings.Contains(err.Error(), path) || table.HasLocation(err) || errors.Is(err, descent.ErrOption) {
		return err
	}
	return fmt.Errorf("%s: %w", path, err)
}
