package pool

import (
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

func TestRunCoversEachIndexOnceOnDistinctWorkers(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(4))
	for _, p := range []*Pool{nil, New(1), New(2), New(4)} {
		busy := make([]atomic.Bool, p.Size())
		for round := range 600 {
			if round%200 == 199 {
				time.Sleep(5 * spinTimeout) // let the workers park
			}
			calls := make([]int, round%17)
			p.Run(len(calls), func(worker, i int) {
				if busy[worker].Swap(true) {
					t.Errorf("worker %d runs two tasks at once", worker)
				}
				calls[i]++
				busy[worker].Store(false)
			})
			for i, n := range calls {
				if n != 1 {
					t.Fatalf("%d workers: task %d ran %d times", p.Size(), i, n)
				}
			}
		}
		p.Close()
	}
}

func TestRunAllocatesNothing(t *testing.T) {
	p := New(2)
	defer p.Close()
	task := func(int, int) {}
	if n := testing.AllocsPerRun(100, func() { p.Run(8, task) }); n != 0 {
		t.Errorf("%v allocations a call", n)
	}
}

// It fails by never ending.
func TestWaitersParkAfterTheSpinTimeout(*testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2))
	p := New(2)
	defer p.Close()
	waitUntil := func(condition *atomic.Bool) {
		for !condition.Load() {
			time.Sleep(spinTimeout)
		}
	}
	var workerStarted atomic.Bool
	p.Run(2, func(worker, _ int) {
		if worker == 0 {
			waitUntil(&workerStarted)
			return
		}
		workerStarted.Store(true)
		waitUntil(&p.caller.parked)
	})
	waitUntil(&p.workers[0].parked)
}

func TestABorrowedPoolNumbersItsOwnWorkers(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2))
	p := Borrow(func(n int, task func(worker, index int)) {
		var all sync.WaitGroup
		for i := range n {
			all.Go(func() { task(100+i, i) })
		}
		all.Wait()
	})
	done := make([]int, p.Size())
	p.Run(50, func(worker, _ int) { done[worker]++ })
	if done[0]+done[1] != 50 {
		t.Errorf("the workers ran %v tasks", done)
	}
}

// The tasks take about 20 µs each, like those of a small network's step.
func BenchmarkRun(b *testing.B) {
	p := New(2)
	defer p.Close()
	var sums [2][16]float64
	for name, work := range map[string]int{"empty": 0, "small": 20_000} {
		task := func(_, index int) {
			sum := 0.0
			for i := range work * (2 + index) / 2 {
				sum += float64(i)
			}
			sums[index][0] = sum
		}
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				p.Run(2, task)
			}
		})
	}
}
