package cluster_test

import (
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/descent/descent/internal/cluster"
	"github.com/descent/descent/internal/cluster/clustertest"
	"github.com/descent/descent/internal/deadline"
)

const ranks = 3

// runOnRanks returns a job's status, which must be the same on every rank.
func runOnRanks(t *testing.T, job func(context.Context, *cluster.Communicator) cluster.ExitStatus) cluster.ExitStatus {
	t.Helper()
	statuses := make([]cluster.ExitStatus, ranks)
	clustertest.Launch(ranks, func(transport cluster.Transport) {
		var err error
		statuses[transport.Rank()], err = cluster.Run(t.Context(), transport, func(ctx context.Context) cluster.ExitStatus { return job(ctx, cluster.From(ctx)) })
		if err != nil {
			t.Error(err)
		}
	})
	if len(slices.Compact(slices.Clone(statuses))) != 1 {
		t.Errorf("the ranks ended differently: %v", statuses)
	}
	return statuses[0]
}

func TestSumsOfEveryLength(t *testing.T) {
	runOnRanks(t, func(_ context.Context, comm *cluster.Communicator) (ok cluster.ExitStatus) {
		local := float64(comm.Rank() + 1)
		for n := range 200 {
			first, second, vector := slices.Repeat([]float64{local}, n), []float64{10 * local}, slices.Repeat([]float32{float32(local)}, n)
			cluster.SumVector(comm, vector, first, second)
			if !slices.Equal(first, slices.Repeat([]float64{6}, n)) || second[0] != 60 || !slices.Equal(vector, slices.Repeat([]float32{6}, n)) {
				t.Errorf("%d values: got %v, %v and %v", n, first, second, vector)
			}
		}
		if got := comm.Reduce(local, func(a, b float64) float64 { return 10*a + b }); got != 123 {
			t.Errorf("folded to %v", got)
		}
		return ok
	})
}

func TestGatherTakesLargeValuesInRounds(t *testing.T) {
	sizes := []int{33 << 20, 0, 5}
	value := func(rank int) string { return strings.Repeat(string(rune('a'+rank)), sizes[rank]) }
	runOnRanks(t, func(_ context.Context, comm *cluster.Communicator) (ok cluster.ExitStatus) {
		next := 0
		for rank, got := range cluster.Gather(comm, value(comm.Rank())) {
			if rank != next || got != value(rank) {
				t.Errorf("got %d bytes from rank %d, in turn %d", len(got), rank, next)
			}
			next++
		}
		return ok
	})
}

func TestTheFirstFailureEndsAllRanks(t *testing.T) {
	second := errors.New("second")
	got := runOnRanks(t, func(ctx context.Context, comm *cluster.Communicator) (ok cluster.ExitStatus) {
		for step := 0; ctx.Err() == nil; step++ {
			comm.Sum(make([]float64, 1000))
			switch {
			case step == 5 && comm.Rank() == 1:
				return cluster.ExitStatus{Code: 7, Message: "first"}
			case step == 5 && comm.Rank() == 2:
				comm.FailIfError(second)
			}
		}
		expected := []error{cluster.ErrPeerExited, nil, second}[comm.Rank()]
		if !errors.Is(comm.Err(), expected) || !errors.Is(context.Cause(ctx), expected) || cluster.WithoutSync(ctx).Err() == nil {
			t.Errorf("rank %d has error %v and cause %v", comm.Rank(), comm.Err(), context.Cause(ctx))
		}
		return ok
	})
	if got != (cluster.ExitStatus{Code: 7, Message: "first"}) {
		t.Errorf("ended with %v", got)
	}
}

func TestRanksOutOfSyncFail(t *testing.T) {
	for name, job := range map[string]func(*cluster.Communicator){
		"other lengths": func(comm *cluster.Communicator) { comm.Sum(make([]float64, 500+comm.Rank())) },
		"other values":  func(comm *cluster.Communicator) { cluster.AssertEqual(comm, []float32{1, float32(comm.Rank() / 2)}) },
		"one sum more": func(comm *cluster.Communicator) {
			if comm.Rank() == 1 {
				comm.SumScalar(1)
			}
		},
	} {
		got := runOnRanks(t, func(_ context.Context, comm *cluster.Communicator) (ok cluster.ExitStatus) {
			job(comm)
			return ok
		})
		if got.Code == 0 || got.Message != cluster.ErrOutOfSync.Error() {
			t.Errorf("%s: ended with %v", name, got)
		}
	}
}

func TestATimerFiresOnAllRanksInOneExchange(t *testing.T) {
	steps := make([]int, ranks)
	runOnRanks(t, func(ctx context.Context, comm *cluster.Communicator) (ok cluster.ExitStatus) {
		fired := false
		defer deadline.After(ctx, []time.Duration{time.Hour, time.Millisecond, time.Hour}[comm.Rank()], func() { fired = true }).Stop()
		for ; !fired; steps[comm.Rank()]++ {
			comm.Sum()
		}
		return ok
	})
	if slices.Min(steps) != slices.Max(steps) {
		t.Errorf("it fired after %v exchanges", steps)
	}
}

func TestAJobThatIgnoresAFailureNeitherBlocksNorSucceeds(t *testing.T) {
	failure := errors.New("disk failure")
	got := runOnRanks(t, func(_ context.Context, comm *cluster.Communicator) (ok cluster.ExitStatus) {
		if comm.Rank() == 1 {
			comm.FailIfError(failure)
		}
		local, vector := float64(comm.Rank()+1), []float32{1}
		cluster.SumVector(comm, vector)
		gathered := maps.Collect(cluster.Gather(comm, local))
		if vector[0] != 1 || comm.SumScalar(local) != local || comm.Reduce(local, math.Min) != local ||
			cluster.Broadcast(comm, local) != local || len(gathered) != 1 || gathered[comm.Rank()] != local {
			t.Errorf("rank %d did not get its local values", comm.Rank())
		}
		if comm.IsRoot() {
			panic("an invariant is broken")
		}
		return ok
	})
	if got.Code == 0 || got.Message != failure.Error() {
		t.Errorf("ended with %v", got)
	}
}

func TestALoopOverGatherMayEndEarly(t *testing.T) {
	got := runOnRanks(t, func(_ context.Context, comm *cluster.Communicator) (ok cluster.ExitStatus) {
		for rank := range cluster.Gather(comm, 0) {
			if rank == comm.Rank() {
				break
			}
		}
		if sum := comm.SumScalar(1); sum != ranks {
			t.Errorf("the next sum is %v", sum)
		}
		return ok
	})
	if got.Code != 0 {
		t.Errorf("ended with %v", got)
	}
}

// A failingTransport returns err from every sum, and counts them.
type failingTransport struct {
	cluster.Transport
	err   error
	calls int
}

func (*failingTransport) Rank() int { return 0 }
func (*failingTransport) Size() int { return 2 }

func (f *failingTransport) Sum64([]float64) error {
	f.calls++
	return f.err
}

func TestATransportErrorIsReturnedWithoutFurtherExchanges(t *testing.T) {
	transport := &failingTransport{err: errors.New("connection lost")}
	_, err := cluster.Run(t.Context(), transport, func(ctx context.Context) (ok cluster.ExitStatus) {
		cluster.From(ctx).Sum(make([]float64, 1000))
		cluster.From(ctx).SumScalar(1)
		return ok
	})
	if _, typed := errors.AsType[*cluster.TransportError](err); !typed || !errors.Is(err, transport.err) || transport.calls != 1 {
		t.Errorf("got %v after %d calls", err, transport.calls)
	}
}
