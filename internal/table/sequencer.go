package table

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

// A ticketLock admits the holders of tickets 0, 1, 2, … one at a time.
type ticketLock struct {
	spinDuration time.Duration // how long to poll before sleeping
	serving      atomic.Int64
	closed       atomic.Bool
	mu           sync.Mutex
	changed      sync.Cond
}

// The lock is usually free sooner than a sleeping thread would wake.
const defaultSpinDuration = 150 * time.Microsecond

func newTicketLock(spin time.Duration) *ticketLock {
	t := &ticketLock{spinDuration: spin}
	t.changed.L = &t.mu
	return t
}

// acquire waits until the ticket is served, and returns false if the lock is closed.
func (t *ticketLock) acquire(ticket int) bool {
	const pollsPerYield = 1000
	ready := func() bool { return t.serving.Load() == int64(ticket) || t.closed.Load() }
	for start, polls := time.Now(), 1; !ready(); polls++ {
		if polls%pollsPerYield != 0 {
			continue
		}
		if time.Since(start) < t.spinDuration {
			runtime.Gosched()
			continue
		}
		t.mu.Lock()
		for !ready() {
			t.changed.Wait()
		}
		t.mu.Unlock()
	}
	return !t.closed.Load()
}

func (t *ticketLock) release() {
	t.serving.Add(1)
	t.broadcast()
}

func (t *ticketLock) close() {
	t.closed.Store(true)
	t.broadcast()
}

func (t *ticketLock) broadcast() {
	t.mu.Lock()
	t.changed.Broadcast()
	t.mu.Unlock()
}

// A blockSequencer takes blocks from many workers to a sink, and keeps the first error
// in file order.
type blockSequencer struct {
	sink Sink
	lock *ticketLock
	err  error
}

// A blockOrigin maps a block to its position in the file.
type blockOrigin interface {
	// locate adds the file position to a cell's error. It runs in file order.
	locate(*CellError) error
	// finish runs in file order once the sink has the block, and returns the
	// error that truncated the block, if any.
	finish() error
}

// deliver passes b to the sink, unless it is nil, and reports whether the scan continues.
func (r *blockSequencer) deliver(ctx context.Context, worker, ticket int, b *Block, d blockOrigin) bool {
	var err error
	if b != nil && r.sink.Process != nil {
		err = r.sink.Process(worker, b)
	}
	if !r.lock.acquire(ticket) {
		return false
	}
	if err == nil {
		err = ctx.Err()
	}
	if err == nil && b != nil && r.sink.Commit != nil {
		err = r.sink.Commit(worker, b)
	}
	if err == nil {
		err = d.finish()
	} else if bad, ok := errors.AsType[*CellError](err); ok {
		err = d.locate(bad)
	}
	if err != nil {
		r.err = err
		r.lock.close()
		return false
	}
	r.lock.release()
	return true
}

// resize returns s with length n, and any contents.
func resize[T any](s []T, n int) []T {
	if n <= cap(s) {
		return s[:n]
	}
	return make([]T, n, n+n/16)
}
