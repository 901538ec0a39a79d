package cli

import (
	"cmp"
	"sync"

	"github.com/descent/descent"
	"github.com/descent/descent/internal/fitted"
	"github.com/descent/descent/internal/trainer"
	"github.com/descent/descent/recipe"
	"github.com/descent/descent/train"
)

const maxSummaryParameters = 40

type fitReport struct {
	runReport
	LossName string  `json:"loss_name"`
	L1       float64 `json:"l1"`
	L2       float64 `json:"l2"`
	Rank     int     `json:"rank,omitempty"`
	parameterReport
	CV     *scoreReport    `json:"cv,omitempty"`
	Minima []minimumReport `json:"minima,omitempty"`
}

// saveAndReport saves the model and reports on the fit. It calls release once it is done with the rows.
func (job *fitJob) saveAndReport(result *train.Result, elapsed timings, release func()) error {
	m, saved := fitted.FromHandle(result.Model), func() error { return nil }
	if m == nil || result.Status == descent.Interrupted {
		m = nil // the checkpoint, not a model, holds an interrupted fit
	} else {
		m = m.WithNotes(result.Notes)
		// Writing a wide model takes as long as all that follows.
		saved = sync.OnceValue(func() error { return job.out.saveModel(m.Save, result.Status) })
		go saved()    //nolint:errcheck // its result is read below
		defer saved() //nolint:errcheck // after an earlier error
	}
	run := runReport{
		Status: result.Status.String(), Reason: result.Reason, Loss: jsonNumber(result.Loss), Steps: result.Steps, Evaluations: result.Evaluations,
		GradNorm: jsonNumber(result.GradNorm), Rows: result.Rows, Seconds: elapsed, ranksReport: job.out.reportRanks(), Method: result.Method,
		ValidationLoss: omitIfNaN(result.ValidationLoss), Notes: result.Notes,
	}
	var summary textBuilder // which stays empty without a model, since the error has the reason
	err := job.analyzeResult(&run, result)
	if err == nil && m != nil && !job.out.json {
		err = job.printSummary(&summary, m, result, &run)
	}
	release()
	if err := cmp.Or(saved(), err); err != nil {
		return err
	}
	if job.out.json {
		run.savedModel = job.out.saved
		return writeJSON(&job.out, fitReport{
			run, string(result.LossName), result.L1, result.L2, result.Rank, reportParameters(m), newScoreReport(result.CrossValidation()), job.model.formula.minima(result),
		})
	}
	if m != nil {
		summary.printLine("saved %s", job.out.saved.Path)
	}
	job.out.printNotes(result.Notes)
	return job.out.printText(&summary)
}

func (job *fitJob) printSummary(p *textBuilder, m *fitted.Model, result *train.Result, run *runReport) error {
	p.printLine("%s", describeModel(m))
	if !result.Status.OK() { // all that follows is then in doubt
		p.printStatus(run)
		job.out.addLossCurve(p)
	}
	if err := p.printQuality(result); err != nil {
		return err
	}
	p.printParameters(m, max(maxSummaryParameters, len(job.model.formula.parameters)))
	p.printMinima(job.model.formula.minima(result))
	if result.Status.OK() {
		job.printConvergence(p, result.Status, run)
	} else {
		p.printLine("")
	}
	return nil
}

// printConvergence gives a fit that converged one line, unless its user chose how it descends or stops.
func (job *fitJob) printConvergence(p *textBuilder, status descent.Status, run *runReport) {
	if status == descent.Converged && trainer.NamedMethod(&job.recipe) == recipe.Auto && len(job.recipe.Rules) == 0 {
		p.printLine("\n%s: %s", run.Status, describeRun(run))
		return
	}
	p.printLine("")
	p.printStatus(run)
	job.out.addLossCurve(p)
}

func tooLateToScore(result *train.Result) bool {
	const maxMultiplications, maxOutputs = 1e9, 1e7 // each about a fifth of a second
	m, rows := fitted.FromHandle(result.Model), float64(result.Rows)
	return result.Status == descent.OutOfTime &&
		(rows*float64(m.Body().ParameterCount()) > maxMultiplications || rows*float64(m.Description().OutputCount()) > maxOutputs)
}
