package cli

import (
	"cmp"
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/descent/descent/dynamics"
	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/fitted"
	"github.com/descent/descent/internal/ingest"
	"github.com/descent/descent/internal/metric"
	"github.com/descent/descent/internal/table"
)

type evalCommand struct {
	applyFlags
	classes classFlags
	missing ingest.MissingPolicy
}

func newEvalCommand() *cobra.Command {
	c := &evalCommand{}
	cmd := &cobra.Command{
		Use:     "eval MODEL DATA...",
		Short:   "Score a model on a file that holds the target",
		Example: "  descent eval houses.safetensors houses.csv --json",
		Args:    requireArgs("MODEL", "DATA..."),
		RunE:    func(cmd *cobra.Command, args []string) error { return c.run(cmd.Context(), args[0], args[1:]) },
	}
	c.register(cmd)
	c.classes.register(cmd)
	missingFlag(cmd, &c.missing, "what to do with rows that lack a feature (default: impute, as predict does)")
	c.out.register(cmd)
	return cmd
}

// A scoreAccumulator adds rows to a tally that all threads share.
type scoreAccumulator struct {
	model *fitted.Model
	tally *metric.Tally
}

func (scoreAccumulator) process(*block.Block[float64], []float64) {}

func (s scoreAccumulator) commit(rows *block.Block[float64], z []float64) error {
	s.tally.Add(z, s.model.TransformTargets(rows.Y), rows.Weights, rows.Offsets)
	return nil
}

func (c *evalCommand) run(ctx context.Context, modelPath string, patterns []string) error {
	if err := cmp.Or(c.missing.Check(), c.classes.check()); err != nil {
		return err
	}
	paths, err := dataPaths(patterns)
	if err != nil {
		return err
	}
	m, err := fitted.Load(modelPath)
	if err != nil {
		return err
	}
	config, err := c.classes.metricConfig(m.Description())
	if err != nil {
		return err
	}
	c.out.warnIfUnconverged(modelPath)
	tally := metric.New(config)
	defer tally.Close()
	match := ingest.MatchOptions{WithTarget: true, CompleteRows: c.missing == ingest.MissingDrop}
	notes, err := c.apply(ctx, m, paths, match, func() outputConsumer { return scoreAccumulator{m, tally} })
	if err != nil {
		return err
	}
	scores, err := tally.Finish(nil)
	switch {
	case err != nil:
		return err
	case scores.Rows == 0:
		return inFile(table.Name(paths), errors.New("no row has a target to score against"))
	}
	return c.report(m.Description(), &scores, notes)
}

func (c *evalCommand) report(d *fitted.Description, scores *metric.Scores, notes noteList) error {
	var findings []dynamics.Finding
	if scores.NoBetterThanBaseline(0) {
		findings = append(findings, dynamics.Finding{Cause: dynamics.NoBetterThanBaseline, Text: "On these rows, " + scores.DescribeBaselineGap()})
	}
	recorded := c.out.recordFindings(findings)
	if c.out.json {
		report := newScoreReport(scores)
		report.extra.Notes, report.extra.findingsReport = &notes, &recorded
		return writeJSON(&c.out, report)
	}
	c.out.printNotes(notes)
	var p textBuilder
	p.printLine("mean %s loss %.10g", d.Loss.Kind, scores.Loss)
	p.printTable(formatScores(labelledScores{"scores", scores}))
	return cmp.Or(c.out.printText(&p), c.out.appendFindings(nil))
}
