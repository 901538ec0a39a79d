package cli

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/descent/descent/dataset"
	"github.com/descent/descent/dynamics"
	"github.com/descent/descent/internal/advice"
	"github.com/descent/descent/internal/ingest"
	"github.com/descent/descent/internal/store"
	"github.com/descent/descent/internal/table"
	"github.com/descent/descent/train"
)

// validationSource is what --validation names: a fraction of the rows, or files.
type validationSource struct {
	fraction float64
	paths    []string
}

func parseValidation(text string) (h validationSource, err error) {
	digits, percent := strings.CutSuffix(cmp.Or(text, "0"), "%")
	h.fraction, err = strconv.ParseFloat(digits, 64)
	switch {
	case err != nil:
		h.paths, err = table.Expand([]string{text})
	case percent || !(h.fraction >= 0 && h.fraction < 1):
		err = usagef("--validation takes a fraction from 0 up to 1, such as 0.2, or a file, not %s", text)
	}
	return h, err
}

// readValidation reads the validation files as the training data was read.
func readValidation[T dataset.Float](ctx context.Context, job *fitJob, data *store.Data[T]) (*store.Data[T], []string, error) {
	summary, err := data.Reader(nil).Summary()
	if err != nil {
		return nil, nil, err
	}
	schema := data.SchemaWithMeanFill(summary)
	source, err := table.OpenAll(ctx, job.heldOut.paths, ingest.ReaderOptions(schema, job.data.format.Options))
	if err != nil {
		return nil, nil, err
	}
	defer source.Close()
	opts := job.ingestOptions
	opts.MemoryBudget /= 4
	rows, notes, err := ingest.ReadHeldOut[T](ctx, source, schema, data.Transform(), opts)
	for i := range notes {
		notes[i] = "in the validation file, " + notes[i]
	}
	return rows, notes, err
}

// defaultKeyedFraction is held out if --time or --split-by is given, and nothing else would split the rows.
const defaultKeyedFraction = 0.2

// checkSplits finds conflicts among the flags that hold out rows.
func (job *fitJob) checkSplits() error {
	const minFolds = 2
	flags, columns := job.model.flagSet, &job.data.columns
	isKeyed := columns.Time != "" || columns.SplitBy != ""
	splitsRows := job.folds != 0 || job.heldOut.fraction > 0 || job.model.l1.text == "auto" || job.model.l2.text == "auto" ||
		job.model.network.requested() && !flags.Changed("validation")
	switch {
	case flags.Changed("cv") && job.folds < minFolds:
		return usagef("--cv takes a number of folds of at least %d, such as 5, not %d", minFolds, job.folds)
	case columns.Time != "" && columns.SplitBy != "":
		return usagef("--split-by and --time each decide which rows are held out; give one of them")
	case job.folds != 0 && job.heldOut.fraction > 0 && !job.model.network.requested():
		return usagef("--cv fits the model on all rows, which conflicts with a --validation fraction; give one of them")
	case isKeyed && !splitsRows && flags.Changed("validation"):
		return usagef("--split-by and --time decide which rows are held out, and --validation %s holds out none of them; add --cv 5", job.validation)
	case isKeyed && !splitsRows:
		job.heldOut.fraction = defaultKeyedFraction
	}
	return nil
}

// checkRandomSplit returns a finding if rows that have dates were held out at random.
func (job *fitJob) checkRandomSplit(result *train.Result) []dynamics.Finding {
	isSplit := result.CrossValidation() != nil || !math.IsNaN(result.ValidationLoss) && job.heldOut.paths == nil
	columns := job.source.Columns()
	i := slices.IndexFunc(columns, func(c table.Column) bool { return c.Kind == table.Time })
	if !isSplit || i < 0 || job.data.columns.Time != "" || job.data.columns.SplitBy != "" {
		return nil
	}
	return []dynamics.Finding{{
		Cause: dynamics.RandomSplit, Use: []dynamics.Assignment{advice.Setting("Time").To(columns[i].Name)},
		Text: fmt.Sprintf("The rows have dates (%q) and were held out at random, so the scores are optimistic if the model is to predict later rows", columns[i].Name),
	}}
}
