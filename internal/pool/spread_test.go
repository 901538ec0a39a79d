package pool

import (
	"runtime"
	"slices"
	"testing"
)

func TestSpreaderRunsEveryTaskOnce(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(4))
	var s Spreader
	for threads := 1; threads <= 4; threads++ {
		p := New(threads)
		for n := range 70 {
			runs, byWorker := make([]int, n), make([]int, threads)
			s.Run(p, n, func(worker, index int) { runs[index]++; byWorker[worker]++ })
			if !slices.Equal(runs, slices.Repeat([]int{1}, n)) {
				t.Fatalf("%d threads ran the tasks %v times", threads, runs)
			}
		}
		p.Close()
	}
}
