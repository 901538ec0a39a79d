// Package cli is the descent command line.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/descent/descent"
	"github.com/descent/descent/internal/cluster"
)

// The exit codes.
const (
	exitOK           = 0
	exitBadData      = 1
	exitBadUsage     = 2
	exitNotConverged = 3
	exitInterrupted  = 130
)

// Main runs the process's command line, and returns its exit code.
func Main() int {
	delayFirstGC()
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		signals = append(signals, syscall.SIGHUP)
	}
	ctx, stop := signal.NotifyContext(context.Background(), signals...)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	return runProcess(ctx, os.Args[1:], os.Stdout, os.Stderr)
}

// delayFirstGC avoids a collection that would take a fifth of a small job's time.
func delayFirstGC() {
	const percent = 400 // of the 4 MB at which it first runs
	if os.Getenv("GOGC") == "" {
		previous := debug.SetGCPercent(percent)
		runtime.AddCleanup(new(*int), func(percent int) { debug.SetGCPercent(percent) }, previous)
	}
}

// Run runs a command line, and returns its exit code.
func Run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	return printExitMessage(execute(ctx, args, stdout, stderr), stderr)
}

func printExitMessage(status cluster.ExitStatus, stderr io.Writer) int {
	if status.Code != exitOK {
		fmt.Fprintln(stderr, "descent:", sanitize(status.Message))
	}
	return status.Code
}

func execute(ctx context.Context, args []string, stdout, stderr io.Writer) cluster.ExitStatus {
	root := newRoot()
	root.SetArgs(escapeLeadingMinus(root, args))
	root.SetOut(stdout)
	root.SetErr(stderr)
	parsed := false
	root.PersistentPreRun = func(*cobra.Command, []string) { parsed = true }
	command, err := root.ExecuteContextC(ctx)
	if err == nil {
		return cluster.ExitStatus{}
	}
	code := exitCode(err)
	message := strings.TrimPrefix(err.Error(), descent.ErrOption.Error()+": ")
	switch {
	case !parsed:
		code, message = exitBadUsage, fmt.Sprintf("%s\nRun '%s --help' for usage.", strings.TrimSpace(message), command.CommandPath())
	case code == exitInterrupted && !errors.Is(err, descent.ErrNotConverged):
		message = "interrupted"
	}
	return cluster.ExitStatus{Code: code, Message: message}
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:   "descent",
		Short: "Find the parameters of a model or a formula by gradient descent",
		Long: `descent finds the parameters of a model or a formula by gradient descent.
It needs no tuning, and it says whether it converged and why not.`,
		Example: `  descent example > houses.csv
  descent fit houses.csv --target price -o houses.safetensors
  descent predict houses.safetensors houses.csv`,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetVersionTemplate(versionLine())
	root.SetFlagErrorFunc(explainFlagError)
	root.AddCommand(
		newFitCommand(),
		newPredictCommand(),
		newEvalCommand(),
		newInspectCommand(),
		newExportCommand(),
		newMinimizeCommand(),
		newDiagnoseCommand(),
		newLMCommand(),
		newExampleCommand(),
		newVersionCommand(),
	)
	return root
}

func exitCode(err error) int {
	_, usage := errors.AsType[usageError](err)
	switch {
	case errors.Is(err, context.Canceled):
		return exitInterrupted
	case usage || errors.Is(err, descent.ErrOption):
		return exitBadUsage
	case errors.Is(err, descent.ErrNotConverged):
		return exitNotConverged
	default:
		return exitBadData
	}
}
