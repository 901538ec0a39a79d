package cluster

import (
	"context"
	"errors"

	"github.com/descent/descent/internal/deadline"
)

// An ExitStatus is how a job ended. Its zero value is success.
type ExitStatus struct {
	Code    int
	Message string
}

const failureCode = 1

// An exitReport is what a rank tells the others at its end.
type exitReport struct {
	ExitStatus
	Abandoned bool // another rank exited first, so this one has no status of its own
}

// Run runs one rank's part of a job, and gives every rank the status of the lowest rank that
// failed. The job's context ends on all ranks in the first exchange after ctx has ended
// on any. The error is a [TransportError].
func Run(ctx context.Context, transport Transport, job func(context.Context) ExitStatus) (ExitStatus, error) {
	if transport.Size() == 1 {
		return job(ctx), nil
	}
	c := &Communicator{transport: transport, rank: transport.Rank(), size: transport.Size(), parentContext: ctx, timer: &sharedTimer{fire: func() {}}}
	c.localContext, c.cancelLocal = context.WithCancelCause(ctx)
	defer c.cancelLocal(nil)
	ctx, c.cancelJob = context.WithCancelCause(context.WithoutCancel(ctx))
	defer c.cancelJob(nil)
	report := exitReport{ExitStatus: c.runJob(deadline.WithRelay(context.WithValue(ctx, communicatorKey{}, c), c.relayTimer), job)}
	failure := c.Err()
	if _, broken := errors.AsType[*TransportError](failure); broken {
		return ExitStatus{}, failure
	}
	if errors.Is(failure, ErrPeerExited) {
		return c.agreeOnStatus(exitReport{Abandoned: true})
	}
	if failure != nil { // whatever the job went on to return
		report.ExitStatus = ExitStatus{failureCode, failure.Error()}
	}
	clear(c.frame[:])
	c.frame[slotExited] = 1
	if err := c.sum64(c.frame[:]); err != nil {
		return ExitStatus{}, err
	}
	return c.agreeOnStatus(report)
}

// runJob contains a panic that follows a failure. The job then returns from its calls with
// local values for global ones, which may break their invariants, and its result is discarded.
func (c *Communicator) runJob(ctx context.Context, job func(context.Context) ExitStatus) ExitStatus {
	defer func() {
		if c.Err() != nil {
			_ = recover()
		}
	}()
	return job(ctx)
}

func (c *Communicator) agreeOnStatus(local exitReport) (status ExitStatus, err error) {
	abandoned := false
	err = c.allGather(local, func(_ int, report exitReport) {
		abandoned = abandoned || report.Abandoned
		if status.Code == 0 {
			status = report.ExitStatus
		}
	})
	if status.Code == 0 && abandoned {
		status = ExitStatus{failureCode, ErrOutOfSync.Error()}
	}
	return status, err
}
