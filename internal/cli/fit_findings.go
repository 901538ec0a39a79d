package cli

import (
	"fmt"

	"github.com/descent/descent"
	"github.com/descent/descent/dynamics"
	"github.com/descent/descent/internal/advice"
	"github.com/descent/descent/internal/report"
	"github.com/descent/descent/train"
)

// analyzeResult adds the findings on the model to those on its run, and writes the report.
func (job *fitJob) analyzeResult(run *runReport, result *train.Result) error {
	findings, err := job.modelFindings(result)
	if err != nil {
		return err
	}
	job.out.collectFindings(run, result.Status, findings...)
	job.out.writeReport(run, job.title(result), func(p *report.Page) error { return job.addFitToPage(p, result, findings) })
	return nil
}

func (job *fitJob) modelFindings(result *train.Result) ([]dynamics.Finding, error) {
	switch {
	case result.Status == descent.Unbounded && !job.model.formula.isNonlinear() && !job.model.network.requested():
		job.out.monitor.Findings = nil
		return []dynamics.Finding{{
			Cause: dynamics.NoMinimum, Use: []dynamics.Assignment{advice.L2.To(fmt.Sprintf("%.2g", 1/float64(result.Rows)))},
			Text: "The loss has no finite minimum because of separation: without regularization, larger coefficients always fit better",
		}}, nil
	case result.Status == descent.Interrupted || result.Status == descent.OutOfTime:
		return nil, nil
	}
	findings, err := result.Findings()
	return append(findings, job.checkRandomSplit(result)...), err
}
