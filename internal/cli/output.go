package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/descent/descent/dynamics"
)

// output holds the flags that say where results go, and sends them there.
type output struct {
	keptColumns []string // the names that predict --keep gives, which a file that it replaces may have

	cmd         *cobra.Command
	json, quiet bool
	streaming   bool // standard output carries rows, which a progress bar or summary would corrupt
	force       bool
	modelPath   string
	saved       savedModel
	trace       traceWriter
	reportPath  string
	monitor     dynamics.Monitor
	findings    []dynamics.Finding

	// Failed writes that finish returns, so that they do not cost the result.
	checkpointErr, reportErr error
}

func (o *output) register(cmd *cobra.Command) {
	o.cmd = cmd
	cmd.Flags().BoolVar(&o.json, "json", false, "print one JSON object")
	o.registerQuiet(cmd)
}

func (o *output) registerQuiet(cmd *cobra.Command) {
	o.cmd = cmd
	cmd.Flags().BoolVarP(&o.quiet, "quiet", "q", false, "print no progress or notes")
}

// printNotes prints notes, unless they are in the JSON or --quiet is set.
func (o *output) printNotes(notes []string) {
	const maxNotes = 40
	if o.quiet || o.json {
		return
	}
	for _, note := range notes[:min(len(notes), maxNotes)] {
		fmt.Fprintln(o.cmd.ErrOrStderr(), "note:", sanitize(note))
	}
	if len(notes) > maxNotes {
		fmt.Fprintf(o.cmd.ErrOrStderr(), "note: and %d more, which --json lists\n", len(notes)-maxNotes)
	}
}

// warnf prints a warning, even under --quiet and --json.
func (o *output) warnf(format string, args ...any) {
	fmt.Fprintln(o.cmd.ErrOrStderr(), "warning:", sanitize(fmt.Sprintf(format, args...)))
}

// finish ends a command whose run returned runErr and whose result has been printed. A failed write takes precedence.
func (o *output) finish(runErr error) error {
	if err := o.communicator().Err(); err != nil {
		return err
	}
	o.reportSaved()
	writeErr := errors.Join(o.trace.commit(), o.reportErr, o.checkpointErr)
	if writeErr != nil && runErr != nil {
		writeErr = fmt.Errorf("%w\n%s", writeErr, runErr.Error())
	}
	return o.appendFindings(cmp.Or(writeErr, runErr))
}

// printText prints a result as text, on standard error if standard output carries rows.
func (o *output) printText(p *textBuilder) error {
	w := o.cmd.OutOrStdout()
	if o.streaming {
		w = o.cmd.ErrOrStderr()
	}
	_, err := io.WriteString(w, p.String())
	return err
}

func writeJSON[V any](o *output, value V) error {
	encoder := json.NewEncoder(o.cmd.OutOrStdout())
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}
