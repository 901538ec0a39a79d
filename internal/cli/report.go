package cli

import (
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/descent/descent"
	"github.com/descent/descent/dynamics"
	"github.com/descent/descent/internal/report"
	"github.com/descent/descent/internal/safefile"
)

func (o *output) registerReport(cmd *cobra.Command) {
	cmd.Flags().StringVar(&o.reportPath, "report", "", "write a page of HTML with the result and its charts to this `file`")
}

// writeReport writes the page of a run, if one was asked for. addDetails, which may be
// nil, adds what is particular to the command to a page whose one section is about the run.
func (o *output) writeReport(run *runReport, title string, addDetails func(*report.Page) error) {
	if o.reportPath == "" {
		return
	}
	p := &report.Page{Title: title, Reason: dynamics.FromReason(run.Reason).String(), Findings: run.Findings, Metrics: runMetrics(run), Notes: run.Notes}
	p.Headline, p.Severity = describeStatus(run.Status)
	if p.Severity == report.Good && len(run.Findings) > 0 {
		p.Severity = report.Warning
	}
	p.Sections = []report.Section{{Cards: runCards(&o.monitor)}}
	if o.communicator() != nil {
		p.Notes = append(slices.Clone(p.Notes), "left out the charts of the optimizer, which are not recorded across ranks")
	}
	if addDetails != nil {
		o.reportErr = addDetails(p)
	}
	if o.reportErr == nil && o.communicator().Err() == nil && o.communicator().IsRoot() {
		o.reportErr = safefile.Write(o.reportPath, p.Write)
	}
}

func describeStatus(status string) (string, report.Severity) {
	switch status {
	case descent.Converged.String(), descent.Completed.String():
		return dynamics.FromReason(status).Text, report.Good
	case descent.OutOfSteps.String():
		return "Not converged: out of steps", report.Bad
	case descent.OutOfTime.String():
		return "Not converged: out of time", report.Bad
	}
	return dynamics.FromReason(status).Text, report.Bad
}

func runMetrics(run *runReport) []report.Metric {
	facts := []report.Metric{{Name: "loss", Value: formatNumber(float64(run.Loss))}}
	if run.ValidationLoss != nil {
		facts = append(facts, report.Metric{Name: "validation loss", Value: formatNumber(float64(*run.ValidationLoss))})
	}
	facts = append(facts, report.Metric{Name: "method", Value: run.Method}, report.Metric{Name: "steps", Value: strconv.Itoa(run.Steps)})
	if run.Rows > 0 {
		facts = append(facts, report.Metric{Name: "rows", Value: strconv.Itoa(run.Rows)})
	}
	return append(facts, report.Metric{Name: "seconds", Value: formatEstimate(run.Seconds.Read + run.Seconds.Fit)})
}

// formatEstimate shows an estimate to three digits.
func formatEstimate(v float64) string {
	v, _ = strconv.ParseFloat(strconv.FormatFloat(v, 'g', 3, 64), 64)
	return strconv.FormatFloat(v+0, 'g', 7, 64)
}

func (r *minimizeReport) addToPage(p *report.Page) error {
	const maxVariables = 50
	if r.Point != "" {
		p.Metrics = slices.Insert(p.Metrics, 1, report.Metric{Name: "point", Value: string(r.Point)})
	}
	if len(r.Minima) > 0 {
		p.Notes = append(slices.Clone(p.Notes), "the charts follow the first of the starts")
	}
	rows := [][]string{{"variable", "value"}}
	for _, v := range r.Params[:min(len(r.Params), maxVariables)] {
		rows = append(rows, []string{v.name, formatNumber(v.value)})
	}
	p.Sections[0].Cards = append(p.Sections[0].Cards, report.Table{Title: "Variables", Caption: "The point that the run returned.", Rows: rows})
	return nil
}
