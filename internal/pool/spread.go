package pool

import "sync/atomic"

// A Spreader runs tasks so that each worker gets the same range of them in
// every call, and so finds their data in its own cache. A worker that is done
// steals tasks from the end of another's range. The zero value is ready,
// and must not be copied after use.
type Spreader struct {
	ranges     []taskRange
	task       func(worker, index int)
	workerTask func(worker, index int)
}

type taskRange struct {
	unclaimed atomic.Uint64 // the end of the unclaimed tasks in the high half, their start in the low
	_         [120]byte
}

// Run is [Pool.Run], except that tasks start in no particular order.
func (s *Spreader) Run(p *Pool, n int, task func(worker, index int)) {
	workers := min(p.Size(), n)
	if workers <= 1 {
		p.Run(n, task)
		return
	}
	if cap(s.ranges) < workers {
		s.ranges, s.workerTask = make([]taskRange, p.Size()), s.runAndSteal
	}
	s.ranges, s.task = s.ranges[:workers], task
	for w := range workers {
		s.ranges[w].unclaimed.Store(uint64((w+1)*n/workers)<<32 | uint64(w*n/workers))
	}
	p.Run(workers, s.workerTask)
}

func (s *Spreader) runAndSteal(worker, _ int) {
	for i := range s.ranges {
		from := &s.ranges[(worker+i)%len(s.ranges)]
		for index, ok := from.claim(i == 0); ok; index, ok = from.claim(i == 0) {
			s.task(worker, index)
		}
	}
}

func (s *taskRange) claim(fromStart bool) (index int, ok bool) {
	for {
		word := s.unclaimed.Load()
		switch start, end := int(uint32(word)), int(word>>32); {
		case start >= end:
			return 0, false
		case fromStart && s.unclaimed.CompareAndSwap(word, word+1):
			return start, true
		case !fromStart && s.unclaimed.CompareAndSwap(word, word-1<<32):
			return end - 1, true
		}
	}
}
