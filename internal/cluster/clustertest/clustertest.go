// Package clustertest connects ranks that are goroutines of one process.
package clustertest

import (
	"errors"
	"sync"

	"github.com/descent/descent/internal/cluster"
	"github.com/descent/descent/internal/kernel"
)

// Launch calls run concurrently for each rank, and waits for all.
func Launch(ranks int, run func(cluster.Transport)) {
	b := &barrier{float64s: make([][]float64, ranks), float32s: make([][]float32, ranks), bytes: make([][]byte, ranks)}
	b.released = sync.NewCond(&b.mutex)
	var all sync.WaitGroup
	for rank := range ranks {
		all.Go(func() { run(transport{b, rank}) })
	}
	all.Wait()
}

type barrier struct {
	mutex               sync.Mutex
	released            *sync.Cond
	waiting, generation int
	err                 error

	// Each rank's values in the current exchange.
	float64s [][]float64
	float32s [][]float32
	bytes    [][]byte
}

type transport struct {
	*barrier
	rank int
}

func (t transport) Rank() int { return t.rank }
func (t transport) Size() int { return len(t.bytes) }

// allReduce waits for all ranks to post their values. The last to arrive combines them, and copies the result to all.
func (t transport) allReduce[E any](posted [][]E, values []E, combine func(rank int, total, other []E)) error {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	posted[t.rank] = values
	t.waiting++
	if t.waiting < t.Size() {
		for generation := t.generation; generation == t.generation; {
			t.released.Wait()
		}
		return t.err
	}
	for rank := 1; rank < t.Size() && t.err == nil; rank++ {
		if len(posted[rank]) != len(posted[0]) {
			t.err = errors.New("the ranks made different exchanges")
		} else {
			combine(rank, posted[0], posted[rank])
		}
	}
	for _, other := range posted[1:] {
		copy(other, posted[0])
	}
	clear(posted)
	t.waiting, t.generation = 0, t.generation+1
	t.released.Broadcast()
	return t.err
}

func add[T kernel.Float](_ int, total, other []T) { kernel.Add(total, total, other) }

func (t transport) Sum64(values []float64) error { return t.allReduce(t.float64s, values, add) }
func (t transport) Sum32(values []float32) error { return t.allReduce(t.float32s, values, add) }

func (t transport) Gather(all []byte, sizes []int) error {
	start := 0
	return t.allReduce(t.bytes, all, func(rank int, total, other []byte) {
		start += sizes[rank-1]
		copy(total[start:], other[start:][:sizes[rank]])
	})
}
