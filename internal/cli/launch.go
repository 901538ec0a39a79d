package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/descent/descent/internal/mpi"
)

const (
	timeoutVariable = "DESCENT_MPI_TIMEOUT"
	defaultTimeout  = "30m"
	finalizeTimeout = 5 * time.Second
)

// runProcess runs a command line, as one rank of an MPI job if a launcher started this process.
func runProcess(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	launched := mpi.DetectLaunch()
	if launched.Variable == "" {
		return Run(ctx, args, stdout, stderr)
	}
	world, code := joinWorld(launched, stderr)
	switch {
	case code != exitOK:
		return code
	case world == nil:
		return Run(ctx, args, stdout, stderr)
	case !isDistributedCommand(args) && world.Rank() == 0:
		return finalizeDuring(world, func() int { return Run(ctx, args, stdout, stderr) }, os.Exit)
	case !isDistributedCommand(args):
		return finalizeDuring(world, func() int { return exitOK }, os.Exit)
	}
	code, err := runRank(ctx, world, args, stdout, stderr, true)
	if errors.Is(err, mpi.ErrTimedOut) {
		err = fmt.Errorf("%w; if it is only slow, raise %s", err, timeoutVariable)
	}
	if err != nil {
		fmt.Fprintf(stderr, "descent: rank %d: %v\n", world.Rank(), err)
		world.Abort(exitBadData)
		return exitBadData
	}
	return finalizeDuring(world, func() int { return code }, os.Exit)
}

// finalizeDuring finalizes MPI concurrently with the remaining work, and returns its exit code.
// MPI libraries are known to hang in MPI_Finalize, so it calls exit finalizeTimeout after the work.
func finalizeDuring(world mpi.World, work func() int, exit func(code int)) int {
	finalized, codes := make(chan struct{}), make(chan int, 1)
	go func() {
		code := work()
		select {
		case <-finalized:
		case <-time.After(finalizeTimeout):
			exit(code)
		}
		codes <- code
	}()
	world.Finalize() // on the goroutine that joined
	close(finalized)
	return <-codes
}

// isDistributedCommand reports whether a command line trains, which is what ranks do together.
func isDistributedCommand(args []string) bool {
	command, _, err := newRoot().Find(args)
	return err == nil && (command.Name() == "fit" || command.Name() == "train")
}

// joinWorld returns no world if this process is on its own, or on failure.
func joinWorld(launched mpi.Launch, stderr io.Writer) (world mpi.World, code int) {
	text := cmp.Or(os.Getenv(timeoutVariable), defaultTimeout)
	timeout, err := time.ParseDuration(text)
	if err != nil || timeout <= 0 {
		err = fmt.Errorf("%s takes a time such as 90s or 2h, not %q", timeoutVariable, text)
	} else if world, err = mpi.Join(launched, timeout); err == nil {
		return world, exitOK
	}
	if launched.Rank > 0 {
		time.Sleep(time.Second) // a launcher kills all ranks once one fails, and rank 0 has yet to say why
	} else {
		fmt.Fprintln(stderr, "descent:", err)
	}
	return nil, exitBadUsage
}
