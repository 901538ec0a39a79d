package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/descent/descent"
	"github.com/descent/descent/dynamics"
	"github.com/descent/descent/internal/advice"
)

// findingsReport gives each finding as a sentence and, in the same order, for programs.
type findingsReport struct {
	Findings noteList       `json:"findings"`
	Advice   []adviceReport `json:"advice,omitempty"`
}

type adviceReport struct {
	Cause dynamics.Cause `json:"cause"`
	Drop  []string       `json:"drop"`
	Use   []string       `json:"use"`
}

// collectFindings gathers the findings of a run: the monitor's, and then the others.
func (o *output) collectFindings(run *runReport, status descent.Status, others ...dynamics.Finding) {
	run.Reason, run.Notes = withFlags(run.Reason), allWithFlags(run.Notes)
	var findings []dynamics.Finding
	if o.monitor.Status == status { // otherwise the trainer has overridden the run that the monitor saw
		findings = o.monitor.Findings
	}
	findings = slices.Concat(findings, others)
	if len(findings) == 0 && !status.OK() {
		findings = append(findings, dynamics.FromReason(run.Reason))
		if status == descent.OutOfTime { // before the monitored run began
			findings[0].Cause = dynamics.Budget
		}
	}
	run.findingsReport = o.recordFindings(findings)
}

// recordFindings keeps the findings for the command's end, without advice to leave out flags that were never given.
func (o *output) recordFindings(findings []dynamics.Finding) (r findingsReport) {
	for _, f := range findings {
		f.Drop = slices.DeleteFunc(slices.Clone(f.Drop), func(s advice.Setting) bool { return !o.cmd.Flags().Changed(strings.TrimPrefix(flagFor(s), "--")) })
		arguments := adviceReport{Cause: f.Cause, Drop: []string{}, Use: []string{}}
		for _, setting := range f.Drop {
			arguments.Drop = append(arguments.Drop, flagFor(setting))
		}
		for _, a := range f.Use {
			arguments.Use = append(arguments.Use, flagFor(a.Setting), a.Value)
		}
		o.findings = append(o.findings, f)
		r.Findings, r.Advice = append(r.Findings, withFlags(f.String())), append(r.Advice, arguments)
	}
	return r
}

// appendFindings makes the findings the last thing that a command prints.
func (o *output) appendFindings(runErr error) error {
	var lines strings.Builder
	for _, f := range o.findings {
		lines.WriteString("\nfinding: " + sanitize(f.String()))
	}
	if runErr != nil {
		return fmt.Errorf("%w%s", runErr, &lines)
	}
	if lines.Len() > 0 && !o.quiet && !o.json {
		fmt.Fprintln(o.cmd.ErrOrStderr(), lines.String())
	}
	return nil
}
