package cluster

import (
	"bytes"
	"encoding/gob"
	"iter"
	"math"
	"math/bits"

	"github.com/descent/descent/internal/num"
)

// Sum replaces each value by its sum over the ranks.
func (c *Communicator) Sum(parts ...[]float64) { c.sumTagged(0, parts) }

func (c *Communicator) sumTagged(tag int, parts [][]float64) {
	if !c.connected() {
		return
	}
	c.buffer = c.buffer[:0]
	for _, part := range parts {
		c.buffer = append(c.buffer, part...)
	}
	sums, body := c.buffer, c.frame[headerSize:]
	clear(body)
	copy(body, sums)
	c.exchangeFrame(31*tag + len(sums))
	if len(sums) <= len(body) {
		sums = body
	} else if c.connected() {
		c.FailIfError(c.sum64(sums))
	}
	if !c.connected() {
		return
	}
	for _, part := range parts {
		copy(part, sums)
		sums = sums[len(part):]
	}
}

// SumScalar returns the sum of one number over the ranks.
func (c *Communicator) SumScalar(v float64) float64 {
	sum := [1]float64{v}
	c.Sum(sum[:])
	return sum[0]
}

// Any reports whether a condition holds on any rank.
func (c *Communicator) Any(condition bool) bool {
	if condition {
		return c.SumScalar(1) > 0
	}
	return c.SumScalar(0) > 0
}

// SumCounts sums counters over the ranks.
func (c *Communicator) SumCounts(counters ...*int) {
	sums := make([]float64, len(counters))
	for i, counter := range counters {
		sums[i] = float64(*counter)
	}
	c.Sum(sums)
	for i, counter := range counters {
		*counter = int(sums[i])
	}
}

// SumVector is [Communicator.Sum] with a long vector, which is sent in its own type and is not copied.
func SumVector[T float32 | float64](c *Communicator, vector []T, parts ...[]float64) {
	c.sumTagged(len(vector), parts)
	if !c.connected() || len(vector) == 0 {
		return
	}
	switch v := any(vector).(type) {
	case []float32:
		c.FailIfError(c.recordTransfer(4*len(v), c.transport.Sum32(v)))
	case []float64:
		c.FailIfError(c.sum64(v))
	}
}

// AssertEqual fails the job with [ErrOutOfSync] unless all ranks have the same values. Sums would hide a difference.
func AssertEqual[T float32 | float64](c *Communicator, values []T) {
	if c == nil {
		return
	}
	var hash uint64
	for _, v := range values {
		if !math.IsNaN(float64(v)) { // whose bits may vary
			hash = bits.RotateLeft64(hash^math.Float64bits(float64(v)), 29) * num.Golden
		}
	}
	c.sumTagged(int(hash>>40), nil)
}

// Reduce combines one number from each rank, in rank order.
func (c *Communicator) Reduce(v float64, combine func(a, b float64) float64) float64 {
	if !c.connected() {
		return v
	}
	all := make([]float64, c.size)
	all[c.rank] = v
	c.Sum(all)
	if !c.connected() {
		return v
	}
	for _, other := range all[1:] {
		all[0] = combine(all[0], other)
	}
	return all[0]
}

// Gather yields every rank's value in rank order, on every rank. Values are encoded
// by package gob, so only exported fields count. The loop's body must make no exchange.
func Gather[V any](c *Communicator, local V) iter.Seq2[int, V] {
	const gatherTag = 1 << 17
	return func(yield func(int, V) bool) {
		c.sumTagged(gatherTag, nil)
		if !c.connected() {
			yield(c.Rank(), local)
			return
		}
		more := true // the exchange is completed even if the loop ends early
		c.FailIfError(c.allGather(local, func(rank int, v V) { more = more && yield(rank, v) }))
	}
}

// Broadcast returns the value of rank 0.
func Broadcast[V any](c *Communicator, local V) V {
	var sent V
	if c.IsRoot() {
		sent = local
	}
	for rank, v := range Gather(c, sent) {
		if rank == 0 {
			return v
		}
	}
	return local
}

// A boxed value may be a nil pointer, which gob rejects on its own.
type boxed[V any] struct{ Value V }

// allGather works in rounds, so that it never holds the large values of many ranks.
func (c *Communicator) allGather[V any](local V, visit func(rank int, value V)) error {
	const roundBytes = 32 << 20
	var encoded bytes.Buffer
	if err := gob.NewEncoder(&encoded).Encode(boxed[V]{local}); err != nil {
		return &TransportError{err}
	}
	lengths := make([]float64, c.size)
	lengths[c.rank] = float64(encoded.Len())
	if err := c.sum64(lengths); err != nil {
		return err
	}
	for first, end := 0, 0; first < c.size; first = end {
		var all []byte
		sizes := make([]int, c.size)
		for ; end < c.size && len(all) < roundBytes; end++ {
			sizes[end] = int(lengths[end])
			if end == c.rank {
				all = append(all, encoded.Bytes()...)
			} else {
				all = append(all, make([]byte, sizes[end])...)
			}
		}
		if err := c.recordTransfer(len(all), c.transport.Gather(all, sizes)); err != nil {
			return err
		}
		for rank := first; rank < end; rank++ {
			var box boxed[V]
			if err := gob.NewDecoder(bytes.NewReader(all[:sizes[rank]])).Decode(&box); err != nil {
				return &TransportError{err}
			}
			all = all[sizes[rank]:]
			visit(rank, box.Value)
		}
	}
	return nil
}
