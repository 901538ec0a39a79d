// Package pool runs numbered tasks on workers that stay alive between calls.
//
// Which worker runs which task varies; callers get bitwise reproducible results
// at any thread count by making tasks depend on the problem's size alone and combining their
// results in task order.
package pool

import (
	"runtime"
	"sync"
	"sync/atomic"
)

// A Pool serves one calling goroutine at a time. A nil Pool runs every task on
// the caller.
type Pool struct {
	caller       waiter
	workers      []waiter                                  // other than the caller
	borrowedRun  func(n int, task func(worker, index int)) // if set, it runs the workers
	borrowedTask func(_, worker int)
	started      bool
	exited       sync.WaitGroup
	closed       atomic.Bool

	_         [64]byte
	unclaimed atomic.Int64 // the task count in the high half, the next index in the low
	task      func(worker, index int)
	_         [64]byte
	pending   atomic.Int64
	_         [64]byte
}

// Threads resolves a requested thread count: zero or less means as many as the
// process may use, which is also the most it returns. That can change at any
// moment, so whatever is sized by the result must pass it on, not ask again.
func Threads(requested int) int {
	if limit := runtime.GOMAXPROCS(0); requested <= 0 || requested > limit {
		return limit
	}
	return requested
}

// New returns a pool of [Threads](threads) workers, the caller among them. Its
// goroutines start on first use and end with [Pool.Close].
func New(threads int) *Pool {
	return &Pool{workers: make([]waiter, Threads(threads)-1)}
}

// Borrow returns a pool that works on another's threads, however that one numbers them.
func Borrow(run func(n int, task func(worker, index int))) *Pool {
	p := New(0)
	p.borrowedRun, p.borrowedTask = run, func(_, worker int) { p.runTasks(worker) }
	return p
}

// Size is the number of workers.
func (p *Pool) Size() int {
	if p == nil {
		return 1
	}
	return len(p.workers) + 1
}

// Run calls task for every index in [0, n), starting them in order, and
// returns when all have finished. No two concurrent calls share a worker
// number, which is below [Pool.Size]. Run allocates nothing if task was bound
// beforehand. A task must not call Run on the same pool.
func (p *Pool) Run(n int, task func(worker, index int)) {
	if n <= 1 || p.Size() == 1 {
		for i := range n {
			task(0, i)
		}
		return
	}
	p.task = task
	p.pending.Store(int64(n))
	p.unclaimed.Store(int64(n) << 32)
	if p.borrowedRun != nil {
		p.borrowedRun(min(n, p.Size()), p.borrowedTask)
		return
	}
	if !p.started {
		p.start()
	}
	p.wakeWorkers(n - 1)
	p.runTasks(0)
	var spin spinState
	for polls := 1; !p.finished(); polls++ {
		if polls%pollsPerPause == 0 {
			p.caller.pause(&spin, p.finished)
		}
	}
}

func (p *Pool) finished() bool { return p.pending.Load() == 0 }

// Close ends the pool's goroutines and waits for them.
func (p *Pool) Close() {
	if p == nil || !p.started {
		return
	}
	p.closed.Store(true)
	p.wakeWorkers(len(p.workers))
	p.exited.Wait()
}

func (p *Pool) start() {
	p.started = true
	p.caller.init()
	for i := range p.workers {
		p.workers[i].init()
		p.exited.Go(func() {
			for p.waitForWork(&p.workers[i]) {
				p.runTasks(i + 1)
			}
		})
	}
}

func (p *Pool) wakeWorkers(most int) {
	for i := range min(most, len(p.workers)) {
		p.workers[i].wake()
	}
}

// runTasks runs tasks until none is unclaimed. The count travels with the index,
// so a worker that arrives late cannot claim a task of a finished call.
func (p *Pool) runTasks(worker int) {
	var done int64
	for {
		word := p.unclaimed.Load()
		if !hasTask(word) {
			break
		}
		if p.unclaimed.CompareAndSwap(word, word+1) {
			p.task(worker, int(uint32(word)))
			done++
		}
	}
	if done > 0 && p.pending.Add(-done) == 0 {
		p.caller.wake()
	}
}

func hasTask(word int64) bool { return uint32(word) < uint32(word>>32) }

func (p *Pool) hasWorkOrClosed() bool { return hasTask(p.unclaimed.Load()) || p.closed.Load() }

// waitForWork returns true when there may be work, and false once the pool is closed.
func (p *Pool) waitForWork(worker *waiter) bool {
	var spin spinState
	for polls := 1; !p.hasWorkOrClosed(); polls++ {
		if polls%pollsPerPause == 0 {
			worker.pause(&spin, p.hasWorkOrClosed)
		}
	}
	return !p.closed.Load()
}
