package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/fitted"
	"github.com/descent/descent/internal/ingest"
	"github.com/descent/descent/internal/num"
	"github.com/descent/descent/internal/pool"
	"github.com/descent/descent/internal/table"
)

// applyFlags are common to the commands that stream a file through a model.
type applyFlags struct {
	format  formatFlags
	threads int
	out     output
}

func (a *applyFlags) register(cmd *cobra.Command) {
	a.format.register(cmd)
	registerThreadsFlag(cmd.Flags(), &a.threads)
}

// An outputConsumer receives blocks of rows with the model's outputs for them. Each thread has one.
type outputConsumer interface {
	// process runs in parallel with other consumers'.
	process(rows *block.Block[float64], z []float64)
	// commit follows it, in the order of the file.
	commit(rows *block.Block[float64], z []float64) error
}

// An applyWorker evaluates one thread's rows and passes them to its consumer.
type applyWorker struct {
	*fitted.Predictor
	consumer outputConsumer
	outputs  []float64
	prefixes rowPrefixes // the kept cells of its rows
}

// An encodedBlock is a block of the file as the model's features, with its kept cells.
type encodedBlock struct {
	rows     block.Block[float64]
	prefixes rowPrefixes
}

// process evaluates the rows [from, to) of b.
func (w *applyWorker) process(b *encodedBlock, from, to int) {
	w.Rows.View(&b.rows, from, to)
	w.prefixes = b.prefixes.from(from)
	w.outputs = w.Outputs()
	w.consumer.process(&w.Rows, w.outputs)
}

func (w *applyWorker) commit() error { return w.consumer.commit(&w.Rows, w.outputs) }

// apply streams files through a model to consumers, and returns the notes on the files.
func (a *applyFlags) apply(ctx context.Context, m *fitted.Model, paths []string, match ingest.MatchOptions, newConsumer func() outputConsumer) ([]string, error) {
	source, err := a.open(ctx, m, paths, match.WithTarget)
	if err != nil {
		return nil, err
	}
	defer source.Close()
	job := applyJob{model: m, name: table.Name(paths), source: source, match: match}
	return a.stream(ctx, job, func(*applyWorker) outputConsumer { return newConsumer() })
}

func (a *applyFlags) open(ctx context.Context, m *fitted.Model, paths []string, withTarget bool) (*table.Source, error) {
	opts := ingest.ReaderOptions(m.Description().Schema, a.format.Options)
	// Without a target, every record gets a row. With one, totals are skipped as in training, which can take two passes.
	opts.KeepRecords, opts.OnePass, opts.Threads = !withTarget, !withTarget, a.threads
	return table.OpenAll(ctx, paths, opts)
}

// An applyJob is an open source to stream through a model.
type applyJob struct {
	model  *fitted.Model
	name   string // of the source, for messages
	source *table.Source
	match  ingest.MatchOptions
	extra  extraColumns // none if match skips rows
}

// stream is [applyFlags.apply] for an open source.
func (a *applyFlags) stream(ctx context.Context, job applyJob, newConsumer func(*applyWorker) outputConsumer) ([]string, error) {
	const maxUntiledOutputs = 16
	m, match, outputCount := job.model, job.match, job.model.Description().OutputCount()
	workers := make([]applyWorker, pool.Threads(a.threads))
	for i := range workers {
		workers[i].Predictor = m.AcquirePredictor()
		workers[i].consumer = newConsumer(&workers[i])
	}
	blocks := make([]encodedBlock, len(workers))
	match.Ranges, match.Threads, match.Extra = m.SupportedRanges(), len(workers), job.extra.fields
	if len(match.Extra) > 0 {
		match.VisitExtra = func(worker int, b *table.Block, firstField int) error {
			job.extra.read(&blocks[worker].prefixes, &blocks[worker].rows, b, firstField)
			return nil
		}
	}
	matcher, err := ingest.Match(job.source, m.Description().Schema, m.Encoder(), match)
	if err != nil {
		return nil, inFile(job.name, err)
	}
	defer a.out.startReadingBar(job.source.Progress)()
	if outputCount > maxUntiledOutputs {
		err = scanInTiles(ctx, matcher, blocks, workers, outputCount)
	} else {
		err = matcher.Scan(ctx,
			func(worker int) *block.Block[float64] { return &blocks[worker].rows },
			func(worker int) { workers[worker].process(&blocks[worker], 0, blocks[worker].rows.Rows) },
			func(worker int) error { return workers[worker].commit() })
	}
	notes := matcher.Notes(nil)
	if leftSide := m.TargetExpression(); leftSide != "" {
		notes = append(notes, "the model predicts "+leftSide+", the left side of its formula")
	}
	return notes, err
}

// scanInTiles divides each block of the file among the workers a few rows at a time.
// With many classes, the outputs for a whole block could take gigabytes.
func scanInTiles(ctx context.Context, matcher *ingest.Matcher, blocks []encodedBlock, workers []applyWorker, outputCount int) error {
	const tileOutputs, minTileRows = 32 << 10, 8
	threads := pool.New(len(workers))
	defer threads.Close()
	tileRows := max(minTileRows, tileOutputs/outputCount)
	return matcher.Scan(ctx, func(worker int) *block.Block[float64] { return &blocks[worker].rows }, nil, func(worker int) error {
		rows := &blocks[worker].rows
		for first := 0; first < rows.Rows && ctx.Err() == nil; first += tileRows * len(workers) {
			tileCount := min(len(workers), num.CeilDiv(rows.Rows-first, tileRows))
			threads.Run(tileCount, func(_, i int) {
				from := first + i*tileRows
				workers[i].process(&blocks[worker], from, min(from+tileRows, rows.Rows))
			})
			for i := range tileCount {
				if err := workers[i].commit(); err != nil {
					return err
				}
			}
		}
		return ctx.Err()
	})
}
