package pool

import (
	"runtime"
	"sync/atomic"
	"time"
)

const (
	spinTimeout    = 200 * time.Microsecond // how long a waiting goroutine polls before it parks
	pollsPerPause  = 2000                   // about a microsecond's worth
	pausesPerYield = 8                      // between offers of the core to others
)

// A waiter is a goroutine that waits for another to make something true. It
// polls at first, since waking a goroutine costs more than many optimizer steps.
type waiter struct {
	parked atomic.Bool
	wakeup chan struct{}
}

func (s *waiter) init() { s.wakeup = make(chan struct{}, 1) }

// A spinState tracks how long one wait has polled.
type spinState struct {
	pauses int
	since  time.Time
}

// pause is called between runs of polls. It offers the core to other goroutines
// and processes, one of which may be the awaited one, and after spinTimeout parks until woken.
func (s *waiter) pause(p *spinState, ready func() bool) {
	p.pauses++
	switch {
	case p.pauses%pausesPerYield != 0:
	case p.since.IsZero():
		p.since = time.Now()
		fallthrough
	case time.Since(p.since) < spinTimeout:
		Yield()
	default:
		s.parked.Store(true)
		// Whoever made it true just before the store saw this goroutine unparked.
		if !ready() || !s.parked.CompareAndSwap(true, false) {
			<-s.wakeup
		}
		*p = spinState{}
	}
}

// Yield offers the core to other goroutines and processes, for a task that polls.
func Yield() {
	runtime.Gosched()
	yieldThread()
}

// wake is called after making true what the sleeper waits for.
func (s *waiter) wake() {
	if s.parked.Load() && s.parked.CompareAndSwap(true, false) {
		s.wakeup <- struct{}{}
	}
}
