package unpack

import (
	"context"
	"io"
	"sync"
)

const (
	segmentBytes       = 256 << 10
	prefetchedSegments = 4
)

var segmentPool = sync.Pool{New: func() any { return new([segmentBytes]byte) }}

type segment struct {
	buffer *[segmentBytes]byte
	rest   []byte
	offset int64 // of the source, after it
	err    error // that follows it
}

// An Prefetcher reads a stream on a goroutine of its own, so that a decompressor
// keeps its core's cache and never waits for a worker.
type Prefetcher struct {
	ctx     context.Context
	cancel  func()
	ready   chan segment
	current segment
}

// NewPrefetcher starts to read r, and closes it at its end or when ctx ends. It
// calls sourceOffset, which may be nil, after each segment that it reads.
func NewPrefetcher(ctx context.Context, r io.ReadCloser, sourceOffset func() int64) *Prefetcher {
	ctx, cancel := context.WithCancel(ctx)
	a := &Prefetcher{ctx: ctx, cancel: cancel, ready: make(chan segment, prefetchedSegments)}
	go func() {
		defer close(a.ready)
		defer r.Close()
		for p := (segment{}); p.err == nil && ctx.Err() == nil; {
			p.buffer = segmentPool.Get().(*[segmentBytes]byte)
			var n int
			n, p.err = Fill(r, p.buffer[:])
			p.rest = p.buffer[:n]
			if sourceOffset != nil {
				p.offset = sourceOffset()
			}
			select {
			case a.ready <- p:
			case <-ctx.Done():
			}
		}
	}()
	return a
}

// Read does not wait for a blocked stream once the context has ended.
func (a *Prefetcher) Read(p []byte) (int, error) {
	for c := &a.current; len(c.rest) == 0; {
		if c.buffer != nil {
			segmentPool.Put(c.buffer)
			c.buffer = nil
		}
		if c.err != nil {
			return 0, c.err
		}
		select {
		case *c = <-a.ready:
		case <-a.ctx.Done():
		}
		if c.buffer == nil {
			c.err = a.ctx.Err()
		}
	}
	n := copy(p, a.current.rest)
	a.current.rest = a.current.rest[n:]
	return n, nil
}

// SourceOffset is what sourceOffset returned after the segment that Read has reached.
func (a *Prefetcher) SourceOffset() int64 { return a.current.offset }

// Close stops the reading, and waits until the stream is closed.
func (a *Prefetcher) Close() error {
	a.cancel()
	for open := true; open; {
		_, open = <-a.ready
	}
	return nil
}

// Fill reads until p is full. Unlike io.ReadFull it gives io.EOF for a short
// last read, which distinguishes that from a truncated stream's error.
func Fill(r io.Reader, p []byte) (n int, err error) {
	for n < len(p) && err == nil {
		var count int
		count, err = r.Read(p[n:])
		n += count
	}
	if err == io.EOF && n == len(p) {
		return n, nil
	}
	return n, err
}
