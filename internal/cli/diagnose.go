package cli

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/descent/descent"
	"github.com/descent/descent/dataset"
	"github.com/descent/descent/dynamics"
	"github.com/descent/descent/internal/safefile"
	"github.com/descent/descent/recipe"
	"github.com/descent/descent/train"
)

func newDiagnoseCommand() *cobra.Command {
	c := &fitCommand{diagnosing: true}
	cmd := &cobra.Command{
		Use:   "diagnose DATA... --target COLUMN",
		Short: "Measure what makes a fit easy or hard, and compare ways to descend",
		Long: `Measure a fit's curvature and gradient noise, in the coordinates that --method gd
descends in, and compare rates, momentum and batch sizes in short runs.

It takes the flags of fit and writes no model. Given a method or a rate, it also
tries that in a short run, and says what is wrong with it. --trace records that try.`,
		Example: `  descent diagnose houses.csv --target price --report why.html
  descent diagnose houses.csv --target price --lr 2`,
		Args: requireArgs("DATA..."),
		RunE: func(cmd *cobra.Command, args []string) error { return c.run(cmd.Context(), args) },
	}
	c.register(cmd)
	c.out.registerTrace(cmd)
	for _, name := range []string{"checkpoint", "resume"} {
		cmd.Flags().Lookup(name).Hidden = true // a fit's command line may have them, and they are ignored
	}
	return cmd
}

// The preview's length follows from a cost model, not from the clock, so that its findings are reproducible.
const (
	previewCost           = 500 * time.Millisecond
	minPreviewEvaluations = 30
	typicalBatch          = 64 // of a network that chooses its own
)

func diagnose[T dataset.Float](ctx context.Context, job *fitJob, data *dataset.Data[T], validation train.Validation[T], notes []string) error {
	readEnd := time.Now()
	removeBar := job.out.startProgressBar("measuring", func() (float64, string) { return 1 - math.Exp(-time.Since(readEnd).Seconds()), "" })
	var d dynamics.Diagnosis
	// One step of plain descent, too small to move, makes any trainer set up its objective, batches included.
	setupRecipe := recipe.Recipe{
		Method: recipe.GD, Rate: 1e-30, MaxSteps: 1, Batch: min(256, max(1, data.Rows()/8)),
		Seed: job.recipe.Seed, Threads: job.recipe.Threads, Monitor: &dynamics.Monitor{Diagnosis: &d},
	}
	model := job.model
	model.formula.starts = 1
	result, err := fitModel(ctx, &model, data, validation, setupRecipe)
	var findings []dynamics.Finding
	if result != nil {
		findings, err = runPreview(ctx, job, data, validation, &d)
	}
	removeBar()
	if err != nil || ctx.Err() != nil {
		return cmp.Or(ctx.Err(), inFile(job.path, err))
	}
	if d.Parameters == 0 { // the trainer refused to descend at all
		job.out.recordFindings(findings)
		return job.out.finish(inFile(job.path, fmt.Errorf("%w: %s: %s", descent.ErrNotConverged, result.Status, result.Reason)))
	}
	r := newDiagnosisReport(&d, result.Rows, slices.Concat(notes, result.Notes))
	r.findingsReport = job.out.recordFindings(uniqueByCause(slices.Concat(findings, d.Findings)))
	r.Seconds = measureTimings(&job.recipe, readEnd)
	if job.out.reportPath != "" {
		job.out.reportErr = safefile.Write(job.out.reportPath, r.toPage(job.title(result)).Write)
	}
	if job.out.json {
		err = writeJSON(&job.out, r)
	} else {
		job.out.printNotes(r.Notes)
		err = job.out.printText(r.toText(job.title(result)))
	}
	job.out.findings = nil // the result has listed them
	return cmp.Or(err, job.out.finish(nil))
}

// runPreview runs the user's own fit briefly, and returns its findings apart from the truncation.
func runPreview[T dataset.Float](ctx context.Context, job *fitJob, data *dataset.Data[T], validation train.Validation[T], d *dynamics.Diagnosis) ([]dynamics.Finding, error) {
	r, monitor := job.recipe, &job.out.monitor
	monitor.Record = false
	batch := max(r.Batch, 0)
	if r.Batch == 0 && job.model.network.requested() {
		batch = typicalBatch
	}
	maxEvaluations := max(minPreviewEvaluations, int(previewCost/max(d.Cost.Estimate(batch), 1)))
	r.Extra = append(r.Extra, descent.MaxEvaluations(maxEvaluations))
	result, err := fitModel(ctx, &job.model, data, validation, r)
	if result == nil {
		return nil, err
	}
	if result.Status == descent.OutOfSteps && monitor.Truncated {
		result.Status = descent.Completed // so that its model is checked
		monitor.Findings = slices.DeleteFunc(monitor.Findings, func(f dynamics.Finding) bool { return f.Cause == dynamics.Budget })
	} else if monitor.Status != result.Status {
		monitor.Findings = nil
	}
	modelFindings, err := job.modelFindings(result)
	return slices.Concat(monitor.Findings, modelFindings), err
}

// uniqueByCause keeps the first finding of each cause.
func uniqueByCause(findings []dynamics.Finding) (kept []dynamics.Finding) {
	for _, f := range findings {
		if !slices.ContainsFunc(kept, func(other dynamics.Finding) bool { return other.Cause == f.Cause }) {
			kept = append(kept, f)
		}
	}
	return kept
}
