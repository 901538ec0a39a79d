package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"strings"

	"github.com/descent/descent/internal/cluster"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/machine"
)

type ranksKey struct{}

// runRank runs one rank's part of a command line. Only rank 0 prints. The error is a [cluster.TransportError].
func runRank(ctx context.Context, transport cluster.Transport, args []string, stdout, stderr io.Writer, ownsProcess bool) (int, error) {
	if transport.Rank() > 0 {
		stdout, stderr = io.Discard, io.Discard
	}
	status, err := cluster.Run(context.WithValue(ctx, ranksKey{}, transport.Size()), transport, func(ctx context.Context) cluster.ExitStatus {
		comm := cluster.From(ctx)
		colocated, err := checkRanksMatch(comm, args)
		if err != nil {
			return cluster.ExitStatus{Code: exitBadUsage, Message: err.Error()}
		}
		if ownsProcess {
			machine.DivideAmong(colocated.cores, colocated.memory)
		}
		if comm == nil { // a single rank keeps its streams, which may be terminals
			return execute(ctx, args, stdout, stderr)
		}
		return execute(ctx, args, rankWriter{stdout, comm}, rankWriter{stderr, comm})
	})
	return printExitMessage(status, stderr), err
}

// A rankWriter discards what a job prints after a failure, which would come from this rank's rows alone.
type rankWriter struct {
	io.Writer
	comm *cluster.Communicator
}

func (w rankWriter) Write(p []byte) (int, error) {
	if w.comm.Err() != nil {
		return len(p), nil //nolint:nilerr // the output of a failed job is discarded
	}
	return w.Writer.Write(p)
}

// colocatedRanks counts the ranks, this one among them, that have the same cores and the same memory.
type colocatedRanks struct{ cores, memory int }

// checkRanksMatch makes sure that the ranks will compute bitwise the same values, which keeps them in lockstep.
func checkRanksMatch(comm *cluster.Communicator, args []string) (n colocatedRanks, err error) {
	type rankInfo struct {
		Args               []string
		Build, Host, Cores string
	}
	host, _ := os.Hostname()
	local := rankInfo{args, fmt.Sprintf("descent %s for %s with %s kernels", version(), runtime.GOARCH, kernel.Level()), host, machine.AllowedCores()}
	var root rankInfo
	for rank, other := range cluster.Gather(comm, local) {
		switch {
		case rank == 0:
			root = other
		case other.Build != root.Build:
			err = cmp.Or(err, fmt.Errorf("rank 0 runs %s, and rank %d on %s runs %s; use one build, and one kind of CPU or GODEBUG=cpu.avx512f=off", root.Build, rank, other.Host, other.Build))
		case !slices.Equal(other.Args, root.Args):
			err = cmp.Or(err, fmt.Errorf("rank %d has other arguments than rank 0 (%s); give all the same ones, and each will read its share", rank, strings.Join(other.Args, " ")))
		}
		if other.Host == local.Host {
			n.memory++
			if other.Cores == local.Cores {
				n.cores++
			}
		}
	}
	return n, err
}

func (o *output) communicator() *cluster.Communicator { return cluster.From(o.cmd.Context()) }

// ranksReport is empty without MPI.
type ranksReport struct {
	Ranks          int `json:"ranks,omitempty"`
	Exchanges      int `json:"exchanges,omitempty"`
	ExchangedBytes int `json:"exchanged_bytes,omitempty"`
}

func (o *output) reportRanks() ranksReport {
	ranks, _ := o.cmd.Context().Value(ranksKey{}).(int)
	traffic := o.communicator().Traffic()
	return ranksReport{ranks, traffic.Exchanges, traffic.Bytes}
}
