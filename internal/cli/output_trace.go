package cli

import (
	"bytes"
	"errors"
	"io"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/descent/descent"
	"github.com/descent/descent/dynamics"
	"github.com/descent/descent/internal/safefile"
	"github.com/descent/descent/recipe"
)

func (o *output) registerTrace(cmd *cobra.Command) {
	cmd.Flags().StringVar(&o.trace.path, "trace", "", "write each step as CSV to this `file`, or - for standard output")
	o.registerReport(cmd)
	o.registerForce(cmd)
}

// validateRunOutputs is validateOutputs for a command that runs the optimizer.
func (o *output) validateRunOutputs(inputs []string, r *recipe.Recipe) error {
	switch {
	case o.cmd.Flags().Changed("output") && (o.modelPath == "-" || o.modelPath == ""):
		return usagef("-o takes the name of the model's file")
	case o.reportPath == "-":
		return usagef("--report takes the name of a file, such as why.html")
	case o.trace.path == "-" && o.json:
		return usagef("--json and --trace - both need standard output; give --trace a file")
	case r.Checkpoint == "-":
		return usagef("--checkpoint takes the name of a file")
	}
	return o.validateOutputs(inputs,
		outputFile{modelFile, o.modelPath}, outputFile{traceFile, o.trace.path}, outputFile{reportFile, o.reportPath}, outputFile{checkpointFile, r.Checkpoint})
}

// attach adds the trace, the monitor and the checkpoint's error handler to a recipe.
// The caller must defer o.trace.discard, and call o.finish after the run.
func (o *output) attach(r *recipe.Recipe, variables ...string) error {
	o.monitor = dynamics.Monitor{Names: variables, Record: o.reportPath != ""}
	if r.MaxTime > 0 {
		o.monitor.Deadline = r.Started.Add(r.MaxTime)
	}
	// The monitor's trials use this rank's rows alone, which would desynchronize the ranks.
	if o.communicator() == nil {
		r.Monitor = &o.monitor
	}
	r.OnCheckpoint = func(err error) {
		if err != nil && o.checkpointErr == nil {
			o.warnf("%v; the run continues", err)
		}
		o.checkpointErr = err
	}
	t := &o.trace
	switch {
	case t.path == "":
		return nil
	case t.path == "-" || !o.communicator().IsRoot(): // a trace affects the trainer's choices, so other ranks have one too, which is discarded
		o.streaming, t.writer = true, o.cmd.OutOrStdout()
	default:
		file, err := safefile.Create(t.path)
		if err != nil {
			return err
		}
		*t = traceWriter{path: t.path, writer: file, file: file}
	}
	r.Extra = append(r.Extra, descent.Trace(t, variables...))
	return nil
}

// A traceWriter defers its first error to commit, so that a failed write does not abort the run.
type traceWriter struct {
	path   string
	writer io.Writer
	file   *safefile.File // nil for standard output
	header []byte         // a fit that restarts in float64 must not repeat it
	err    error
}

func (t *traceWriter) Write(p []byte) (int, error) {
	if t.err != nil || bytes.Equal(p, t.header) {
		return len(p), nil //nolint:nilerr // a failed trace must not end the run, and is reported after it
	}
	if t.header == nil {
		t.header = bytes.Clone(p)
	}
	if _, t.err = t.writer.Write(p); t.err != nil {
		t.discard() // the model may need the disk space
	}
	return len(p), nil
}

func (t *traceWriter) commit() error {
	if t.err != nil || t.file == nil {
		return t.err
	}
	return t.file.Commit()
}

func (t *traceWriter) discard() {
	if t.file != nil {
		t.file.Discard()
	}
}

// freeSpace discards the trace if cause is a full disk, and reports whether it did.
func (t *traceWriter) freeSpace(cause error) bool {
	if t.file == nil || t.err != nil || !errors.Is(cause, syscall.ENOSPC) && !errors.Is(cause, syscall.EDQUOT) {
		return false
	}
	t.discard()
	t.err = errors.New("cannot write " + t.path + ": the model needed the remaining disk space")
	return true
}
