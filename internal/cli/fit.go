package cli

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/descent/descent/dataset"
	"github.com/descent/descent/internal/checkpoint"
	"github.com/descent/descent/internal/ingest"
	"github.com/descent/descent/internal/pool"
	"github.com/descent/descent/internal/store"
	"github.com/descent/descent/internal/table"
	"github.com/descent/descent/recipe"
	"github.com/descent/descent/train"
)

type fitCommand struct {
	data    dataFlags
	model   modelFlags
	descent descentFlags
	classes classFlags
	out     output

	folds      int
	initPath   string
	setupNotes []string // on flags that were given defaults

	validation string
	patience   int
	diagnosing bool
}

func newFitCommand() *cobra.Command {
	c := &fitCommand{}
	cmd := &cobra.Command{
		Use:   "fit DATA... --target COLUMN",
		Short: "Fit a model to a file",
		Long: `Fit a model to a file, or to standard input if DATA is -.

DATA may be delimited text, a workbook, Parquet, JSON Lines, ARFF or LIBSVM,
compressed or not. Several files, a directory, or a pattern such as 'part-*.csv'
are read as one table. The target decides the loss, rows with missing values are
left out or filled in, text becomes levels, and a note reports each such choice.
The model stores them all.`,
		Example: `  descent fit houses.csv --target price -o houses.safetensors
  descent fit houses.csv --target sold --l1 auto
  descent fit houses.csv --target viewings --loss poisson --json
  descent fit houses.csv --formula 'log(price) ~ district*log(area) + ns(age, 3)'
  descent fit houses.csv --formula 'price ~ a*area^b' --start a=1000,b=1
  descent fit houses.csv --target price --method gd --lr 0.3 --trace steps.csv`,
		Args: requireArgs("DATA..."),
		RunE: func(cmd *cobra.Command, args []string) error { return c.run(cmd.Context(), args) },
	}
	c.register(cmd)
	cmd.Flags().IntVar(&c.folds, "cv", 0, "also score the model by cross-validation in this many `folds`")
	cmd.Flags().StringVar(&c.initPath, "init", "", "start from this `model`, and take from it the flags that describe it")
	c.out.registerModel(cmd)
	c.out.registerTrace(cmd)
	return cmd
}

// register adds the flags that fit shares with diagnose.
func (c *fitCommand) register(cmd *cobra.Command) {
	f := cmd.Flags()
	f.SortFlags = false
	c.data.register(cmd)
	c.model.register(cmd)
	c.descent.register(cmd)
	c.descent.registerBatches(cmd)
	f.StringVar(&c.validation, "validation", "", "held-out data: a `fraction` of the rows or a file; 0 for none")
	f.IntVar(&c.patience, "patience", 0, "stop after this many `checks` without a lower validation loss")
	c.classes.register(cmd)
	c.out.register(cmd)
}

// A fitJob is a fit whose flags have been checked.
type fitJob struct {
	*fitCommand
	path           string // names the files in messages
	paths          []string
	heldOut        validationSource
	source         *table.Source
	ingestOptions  ingest.Options
	recipe         recipe.Recipe
	timeoutContext context.Context // for reading, which the time limit cancels
}

// prepare finds what mistakes it can before any file is read.
func (c *fitCommand) prepare(ctx context.Context, names []string) (job *fitJob, err error) {
	job = &fitJob{fitCommand: c}
	if job.paths, err = dataPaths(names); err != nil {
		return nil, err
	}
	job.path = table.Name(job.paths)
	if err := c.loadInitialModel(); err != nil {
		return nil, err
	}
	if job.recipe, err = c.descent.recipe(); err != nil {
		return nil, err
	}
	if c.diagnosing {
		job.recipe.Checkpoint, job.recipe.Resume = "", false
	}
	c.data.useFormat1Rules(checkpoint.UsesFormat1Rules(ctx, &job.recipe))
	c.data.columns.Formula = c.model.formula.termsText()
	if job.ingestOptions, err = c.data.ingestOptions(pool.Threads(job.recipe.Threads)); err != nil {
		return nil, err
	}
	c.data.format.Threads = job.ingestOptions.Threads
	if job.heldOut, err = parseValidation(c.validation); err != nil {
		return nil, err
	}
	inputs := slices.Concat(job.paths, job.heldOut.paths)
	return job, cmp.Or(c.model.check(), c.classes.check(), job.checkSplits(), c.out.validateRunOutputs(inputs, &job.recipe))
}

func (c *fitCommand) run(ctx context.Context, names []string) error {
	job, err := c.prepare(ctx, names)
	if err != nil {
		return err
	}
	limited, stop := withTimeout(ctx, &job.recipe)
	defer stop()
	job.timeoutContext = limited
	return c.out.reportTimeout(limited, &job.recipe, "reading the data", job.run(ctx))
}

func (job *fitJob) run(ctx context.Context) (err error) {
	if job.source, err = job.data.open(job.timeoutContext, job.paths); err != nil {
		return err
	}
	defer job.source.Close()
	job.inheritColumns()
	if err := job.model.configureIngest(job); err != nil {
		return err
	}
	if job.source.Sparse() && job.recipe.Epochs == 1 {
		job.ingestOptions.MemoryBudget = min(job.ingestOptions.MemoryBudget, 16<<20) // rows that are used once need not stay in memory
	}
	return job.choosePrecisionAndFit(ctx)
}

// fitAs reads the rows as T, and goes on to the end of the command. Notes are the first to be reported.
func fitAs[T dataset.Float](ctx context.Context, job fitJob, notes ...string) error {
	if err := job.out.attach(&job.recipe, job.model.formula.parameters.Names()...); err != nil {
		return err
	}
	defer job.out.trace.discard()
	removeBar := job.out.startReadingBar(job.source.Progress)
	data, readingNotes, err := ingest.Read[T](job.timeoutContext, job.source, job.ingestOptions)
	removeBar()
	if err != nil {
		return inFile(job.path, err)
	}
	release := sync.OnceFunc(func() { _ = data.Close() })
	defer release()
	notes = slices.Concat(job.setupNotes, notes, readingNotes)
	if positive := job.positiveClass(data.Schema()); positive != "" {
		view, err := store.NewHandle[dataset.Data[T]](data).WithPositive(positive)
		if err != nil {
			return err
		}
		data = store.FromHandle[T](view)
	}
	validation := train.Validation[T]{Fraction: job.heldOut.fraction, Patience: job.patience, Folds: job.folds, Threshold: job.classes.threshold}
	if job.heldOut.paths != nil {
		rows, more, err := readValidation(job.timeoutContext, &job, data)
		if err != nil {
			return inFile(job.validation, err)
		}
		defer rows.Close()
		validation.Data, notes = store.NewHandle[dataset.Data[T]](rows), append(notes, more...)
	}
	readEnd := time.Now()
	if job.diagnosing {
		err := diagnose(job.timeoutContext, &job, store.NewHandle[dataset.Data[T]](data), validation, notes)
		return job.out.reportTimeout(job.timeoutContext, &job.recipe, "measuring", err)
	}
	removeBar = job.out.startDescentBar(&job.recipe)
	result, runErr := fitModel(ctx, &job.model, store.NewHandle[dataset.Data[T]](data), validation, job.recipe)
	removeBar()
	if result == nil {
		return inFile(job.path, runErr)
	}
	result.Notes = slices.Concat(notes, result.Notes)
	if err := job.saveAndReport(result, measureTimings(&job.recipe, readEnd), release); err != nil {
		return err
	}
	return job.out.finish(runErr)
}
