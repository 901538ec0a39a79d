package cli

import (
	"cmp"
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/descent/descent"
	"github.com/descent/descent/dynamics"
	"github.com/descent/descent/internal/curve"
)

type minimizeCommand struct {
	variables variableFlags
	descent   descentFlags
	out       output
}

func newMinimizeCommand() *cobra.Command {
	c := &minimizeCommand{}
	cmd := &cobra.Command{
		Use:     "minimize FORMULA --start NAME=VALUE,...",
		Aliases: []string{"minimise"},
		Short:   "Find the least value of a formula",
		Long: `Find the least value of a formula, from a start for each of its variables.

A formula has + - * /, ^ or **, pi, and functions such as exp, log, sqrt, sin,
atan, abs and max. Its gradient is derived exactly.`,
		Example: `  descent minimize '(1-x)^2 + 100*(y-x^2)^2' --start x=-1.2,y=1
  descent minimize '0.5*(w-3)^2' --start w=0 --method gd --lr 0.5 --trace -
  descent minimize 'sin(3*x) + x^2/10' --start x=0 --bounds x=-4:4 --starts 20`,
		Args: requireArgs("FORMULA"),
		RunE: func(cmd *cobra.Command, args []string) error { return c.run(cmd.Context(), args[0]) },
	}
	cmd.Flags().SortFlags = false
	c.variables.register(cmd)
	c.descent.register(cmd)
	c.descent.registerBatches(cmd)
	c.out.register(cmd)
	c.out.registerTrace(cmd)
	return cmd
}

// A minimizeJob is a formula that has been compiled, with its flags checked.
type minimizeJob struct {
	*minimizeCommand
	text     string
	function *curve.Function
	search   curve.Search
}

func (c *minimizeCommand) prepare(text string) (job *minimizeJob, err error) {
	job = &minimizeJob{minimizeCommand: c, text: text, search: curve.Search{Starts: c.variables.starts}}
	s := &job.search
	if s.Recipe, err = c.descent.recipe(); err != nil {
		return nil, err
	}
	if s.Variables, err = c.variables.variables(); err != nil {
		return nil, err
	}
	if job.function, err = curve.Compile(text, s.Variables); err != nil {
		return nil, err
	}
	return job, cmp.Or(c.variables.check(&c.out), c.out.validateRunOutputs(nil, &s.Recipe))
}

func (c *minimizeCommand) run(ctx context.Context, text string) error {
	job, err := c.prepare(text)
	if err != nil {
		return err
	}
	if err := c.out.attach(&job.search.Recipe, job.search.Variables.Names()...); err != nil {
		return err
	}
	defer c.out.trace.discard()
	c.out.monitor.EvaluationCost = time.Duration(len(text)) // about a nanosecond for each character
	readEnd := time.Now()
	removeBar := c.out.startDescentBar(&job.search.Recipe)
	outcome, runErr := job.function.Minimize(ctx, job.search)
	removeBar()
	if outcome == nil {
		return runErr
	}
	if err := job.printResult(ctx, outcome, measureTimings(&job.search.Recipe, readEnd)); err != nil {
		return err
	}
	return c.out.finish(runErr)
}

type minimizeReport struct {
	runReport
	Point  pointKind       `json:"point"`
	Params namedNumbers    `json:"params,omitempty"`
	Minima []minimumReport `json:"minima,omitempty"`
}

func (job *minimizeJob) printResult(ctx context.Context, o *curve.Outcome, elapsed timings) error {
	names := job.search.Variables.Names()
	report := minimizeReport{
		Status: o.Status.String(), Reason: o.Reason, Loss: jsonNumber(o.Loss), Steps: o.Steps, Evaluations: o.Evaluations,
		GradNorm: jsonNumber(o.GradNorm), Seconds: elapsed, Method: string(o.Method), Notes: o.Notes,
		Params: nameValues(names, o.X), Point: job.classifyPoint(ctx, o),
	}
	for _, m := range o.Minima {
		report.Minima = append(report.Minima, minimumReport{jsonNumber(m.Loss), m.Count, nameValues(names, m.X)})
	}
	job.out.collectFindings(&report.runReport, o.Status, job.checkPointKind(o, report.Point)...)
	job.out.writeReport(&report.runReport, strings.TrimSpace(job.text), report.addToPage)
	if job.out.json {
		if len(names) > maxListedParameters {
			report.Params = nil
		}
		return writeJSON(&job.out, report)
	}
	job.out.printNotes(o.Notes)
	if o.Status == descent.Diverged || o.Status == descent.Unbounded {
		return nil // the error has the reason
	}
	var p textBuilder
	p.printStatus(&report.runReport)
	if dynamics.Kind(report.Point) == dynamics.Degenerate && o.Status == descent.Converged {
		p.printLine("the point is degenerate: the Hessian is singular, so the minimum may not be unique")
	}
	job.out.addLossCurve(&p)
	rows := [][]string{{"variable", "value"}}
	for _, v := range report.Params {
		rows = append(rows, []string{v.name, strconv.FormatFloat(v.value+0, 'g', 10, 64)})
	}
	p.printTable(rows)
	p.printMinima(report.Minima)
	return job.out.printText(&p)
}
