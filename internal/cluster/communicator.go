// Package cluster keeps several processes, the ranks, in lockstep. Each runs the
// same program on its own rows, and sums over rows are reduced across ranks, so
// all take the same decisions from the same numbers.
//
// Every exchange begins with a frame of fixed size. It holds a short sum outright,
// and says whether a rank was interrupted, is out of time, or has exited. So a rank
// that fails, wherever that happens, is detected by the others in their next exchange.
package cluster

import (
	"context"
	"errors"
	"sync/atomic"
)

// A Transport carries the exchanges. Every rank must get bitwise the same sum.
type Transport interface {
	Rank() int
	Size() int
	Sum64(values []float64) error
	Sum32(values []float32) error
	// Gather fills all, in which each rank has set its own segment of the given size.
	Gather(all []byte, sizes []int) error
}

// A TransportError is an exchange that could not be completed. The ranks must then be killed.
type TransportError struct{ Err error }

func (e *TransportError) Error() string { return e.Err.Error() }
func (e *TransportError) Unwrap() error { return e.Err }

var (
	// ErrOutOfSync reports ranks that made different exchanges, or computed different values.
	ErrOutOfSync = errors.New("the ranks are out of sync; they must all run the same build with the same arguments and files")
	// ErrPeerExited reports that another rank has ended its job.
	ErrPeerExited = errors.New("another rank has exited")
)

// A Communicator is one rank's connection to all. A nil Communicator is a single process.
//
// Every rank must make the same exchanges in the same order, on the goroutine that
// called [Run]. After a failure, [Communicator.Err] is set, the job's context is
// cancelled with it as the cause, and exchanges return at once with the local values.
type Communicator struct {
	transport  Transport
	rank, size int

	parentContext          context.Context // ends when this rank is interrupted
	localContext           context.Context // ends with that, or on a failure
	cancelLocal, cancelJob context.CancelCauseFunc
	failure                atomic.Pointer[error]
	timer                  *sharedTimer

	frame   [frameSize]float64
	buffer  []float64
	traffic Traffic
}

// A sharedTimer is the time limit of the current run. It fires on all ranks in the exchange after it expires on any.
type sharedTimer struct {
	expired atomic.Bool
	fire    func()
}

// Traffic counts a rank's exchanges and the bytes in them.
type Traffic struct{ Exchanges, Bytes int }

// The frame's header. A frame fits in one Ethernet packet.
const (
	slotInterrupted = iota
	slotOutOfTime
	slotExited
	slotTag
	slotTagSquared
	headerSize
	frameSize = 128
)

type communicatorKey struct{}

// From returns the communicator of a job's context, or nil.
func From(ctx context.Context) *Communicator {
	c, _ := ctx.Value(communicatorKey{}).(*Communicator)
	return c
}

// WithoutSync returns a context that ends as soon as this rank is interrupted, for
// long work that makes no exchanges. Its error must end the job.
func WithoutSync(ctx context.Context) context.Context {
	if c := From(ctx); c != nil {
		return c.localContext
	}
	return ctx
}

// relayTimer is a [deadline.Relay].
func (c *Communicator) relayTimer(fire func()) (expire func()) {
	timer := &sharedTimer{fire: fire}
	c.timer = timer
	return func() { timer.expired.Store(true) }
}

// exchangeFrame reduces the frame, whose body the caller has set. The tag stands for
// the shape of the exchange: all tags are equal if and only if their variance is zero.
func (c *Communicator) exchangeFrame(tag int) {
	const tagCount = 262_139 // few enough for sums of squares to be exact
	frame, localTag := c.frame[:], float64(tag%tagCount)
	clear(frame[:headerSize])
	frame[slotTag], frame[slotTagSquared] = localTag, localTag*localTag
	if c.parentContext.Err() != nil {
		frame[slotInterrupted] = 1
	}
	if c.timer.expired.Load() {
		frame[slotOutOfTime] = 1
	}
	c.FailIfError(c.sum64(frame))
	switch ranks := float64(c.size); {
	case c.Err() != nil:
	case frame[slotExited] > 0:
		c.FailIfError(ErrPeerExited)
	case frame[slotTag] != ranks*localTag || frame[slotTagSquared] != ranks*localTag*localTag:
		c.FailIfError(ErrOutOfSync)
	case frame[slotInterrupted] > 0:
		c.cancelJob(context.Canceled)
	case frame[slotOutOfTime] > 0:
		c.timer.fire()
	}
}

func (c *Communicator) sum64(values []float64) error {
	return c.recordTransfer(8*len(values), c.transport.Sum64(values))
}

// recordTransfer counts a call of the transport, and wraps its error.
func (c *Communicator) recordTransfer(bytes int, err error) error {
	if err != nil {
		return &TransportError{err}
	}
	c.traffic.Exchanges++
	c.traffic.Bytes += bytes
	return nil
}

// FailIfError fails the job if err is not nil, for an error that would otherwise make this rank's
// exchanges differ from the others'. The caller must still return err. Only the first failure counts.
func (c *Communicator) FailIfError(err error) {
	if c != nil && err != nil && c.failure.CompareAndSwap(nil, new(err)) {
		c.cancelJob(err)
		c.cancelLocal(err)
	}
}

// Err returns the job's failure, or nil. Nothing that is computed after a failure may be written.
func (c *Communicator) Err() error {
	if c == nil || c.failure.Load() == nil {
		return nil
	}
	return *c.failure.Load()
}

// connected reports whether an exchange involves other ranks.
func (c *Communicator) connected() bool { return c != nil && c.failure.Load() == nil }

// Rank returns this process's index.
func (c *Communicator) Rank() int {
	if c == nil {
		return 0
	}
	return c.rank
}

// Size returns the number of ranks.
func (c *Communicator) Size() int {
	if c == nil {
		return 1
	}
	return c.size
}

// IsRoot reports whether this is the rank that writes output.
func (c *Communicator) IsRoot() bool { return c.Rank() == 0 }

// Traffic returns the counts so far.
func (c *Communicator) Traffic() Traffic {
	if c == nil {
		return Traffic{}
	}
	return c.traffic
}
