package table

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"sync/atomic"

	"github.com/descent/descent/internal/table/unpack"
)

// An input is the bytes of a file or pipe, which can be read from the start
// repeatedly.
type input struct {
	stored  io.ReaderAt // as stored, perhaps compressed
	size    int64       // of stored, or -1 for a pipe
	pipe    *spool
	codec   unpack.Codec
	peeked  io.ReaderAt // the content, while the file is being opened
	closers []io.Closer
	opened  atomic.Bool // inference is over
}

func openInput(ctx context.Context, path string, singlePass bool) (*input, error) {
	in, file := new(input), os.Stdin
	if path != "-" {
		var err error
		file, err = os.Open(path)
		if err != nil {
			return nil, err
		}
		in.closers = append(in.closers, file)
	}
	info, err := file.Stat()
	if err == nil && info.IsDir() {
		err = fmt.Errorf("%s is a directory: name a file in it", path)
	}
	if err != nil {
		return nil, errors.Join(err, in.close())
	}
	if start, err := file.Seek(0, io.SeekCurrent); err == nil && info.Mode().IsRegular() && info.Size() > start {
		in.size = info.Size() - start
		in.stored = io.NewSectionReader(file, start, in.size)
		return in, nil
	}
	growPipeBuffer(file)
	in.pipe = &spool{source: &cancellableReader{ctx, file, &in.opened}, singlePass: singlePass}
	in.stored, in.size = in.pipe, -1
	in.closers = append(in.closers, in.pipe)
	return in, nil
}

// A cancellableReader stops waiting for a stalled pipe when ctx ends, until
// bypass is set: a scan reads ahead on a goroutine of its own.
type cancellableReader struct {
	ctx    context.Context
	source io.Reader
	bypass *atomic.Bool
}

func (r *cancellableReader) Read(p []byte) (int, error) {
	if r.bypass.Load() {
		return r.source.Read(p)
	}
	var n int
	buffer, done := make([]byte, min(len(p), headBytes)), make(chan error, 1) // the read may outlive p
	go func() {
		var err error
		n, err = r.source.Read(buffer)
		done <- err
	}()
	select {
	case err := <-done:
		return copy(p, buffer[:n]), err
	case <-r.ctx.Done():
		return 0, r.ctx.Err()
	}
}

func (in *input) close() error {
	var errs []error
	for _, c := range in.closers {
		errs = append(errs, c.Close())
	}
	in.closers = nil
	return errors.Join(errs...)
}

// peek detects compression, and lets the content's start be read repeatedly until done is called.
func (in *input) peek() (done func(), err error) {
	head, err := readUpTo(io.NewSectionReader(in.stored, 0, magicBytes), magicBytes)
	in.codec, in.peeked = unpack.Detect(head), in.stored
	if err != nil || in.codec == unpack.None {
		return func() {}, err
	}
	s, err := in.open()
	if err != nil {
		return nil, err
	}
	content := &spool{source: s}
	in.peeked = content
	return func() {
		in.peeked = nil
		_ = errors.Join(s.Close(), content.Close()) // nothing was written that is needed
	}, nil
}

// isPlainFile reports whether the content can be read at any offset.
func (in *input) isPlainFile() bool { return in.pipe == nil && in.codec == unpack.None }

// A stream is one pass over an input's content.
type stream struct {
	io.Closer
	content    io.Reader
	stored     countingReader
	compressed bool
}

func (in *input) open() (*stream, error) { return newStream(in.stored, in.codec) }

func newStream(stored io.ReaderAt, codec unpack.Codec) (*stream, error) {
	s := &stream{compressed: codec != unpack.None}
	s.stored.Reader = io.NewSectionReader(stored, 0, math.MaxInt64)
	r, err := codec.Open(&s.stored)
	if err != nil {
		return nil, newDecompressionError(err)
	}
	s.content, s.Closer = r, r
	return s, nil
}

func (s *stream) Read(p []byte) (int, error) {
	n, err := s.content.Read(p)
	if err != nil && err != io.EOF && s.compressed { //nolint:errorlint // a reader returns io.EOF itself
		err = newDecompressionError(err)
	}
	return n, err
}

func newDecompressionError(err error) error {
	return fmt.Errorf("cannot decompress it, so it may be damaged or cut short: %w", err)
}

type countingReader struct {
	io.Reader
	count atomic.Int64
}

func (c *countingReader) Read(p []byte) (int, error) {
	n, err := c.Reader.Read(p)
	c.count.Add(int64(n))
	return n, err
}

// readAll gives random access to all of the content, up to limit bytes.
func (in *input) readAll(limit int64) (*io.SectionReader, error) {
	if in.isPlainFile() {
		return io.NewSectionReader(in.stored, 0, in.size), nil
	}
	r, err := in.open()
	if err != nil {
		return nil, err
	}
	defer r.Close()
	in.startScan()
	copied := &spool{source: io.LimitReader(r, limit)}
	in.closers = append(in.closers, copied)
	size, err := io.Copy(io.Discard, io.NewSectionReader(copied, 0, limit))
	return io.NewSectionReader(copied, 0, size), err
}

// startScan tells a pipe that sampling is over.
func (in *input) startScan() {
	if in.pipe != nil {
		in.pipe.sampled.Store(true)
	}
}

// readFull reads until p is full, and reports whether the end came first.
func readFull(r io.Reader, p []byte) (n int, end bool, err error) {
	n, err = unpack.Fill(r, p)
	if err == io.EOF { //nolint:errorlint // a reader returns io.EOF itself
		return n, true, nil
	}
	return n, false, err
}

func readUpTo(r io.Reader, limit int) ([]byte, error) {
	b := make([]byte, limit)
	n, _, err := readFull(r, b)
	return b[:n], err
}

// isSinglePass reports whether what a scan reads is lost.
func (in *input) isSinglePass() bool { return in.pipe != nil && in.pipe.singlePass }
