package table

import (
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"
)

const spoolMemory = 4 << 20 // bytes kept before a temporary file is made

// A spool keeps what it has read from a pipe, so that it can be read again.
// Reads must not start past what has been read before.
type spool struct {
	source     io.Reader
	singlePass bool // keep nothing more once sampled
	sampled    atomic.Bool

	mu            sync.Mutex
	memory        []byte
	retainedBytes int64
	consumedBytes int64
	err           error // sticky, so that a terminal is not read again after EOF

	file     atomic.Pointer[os.File] // what follows memory; Close must not wait for mu
	unlinked atomic.Bool
}

func (s *spool) ReadAt(p []byte, offset int64) (n int, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for n < len(p) && err == nil {
		var got int
		got, err = s.readSome(p[n:], offset+int64(n))
		n += got
	}
	return n, err
}

func (s *spool) readSome(p []byte, offset int64) (int, error) {
	switch inMemory := int64(len(s.memory)); {
	case offset < inMemory:
		return copy(p, s.memory[offset:]), nil
	case offset < s.retainedBytes:
		return s.file.Load().ReadAt(p[:min(int64(len(p)), s.retainedBytes-offset)], offset-inMemory)
	case offset != s.consumedBytes:
		return 0, errors.New("a pipe cannot be read a second time: save it to a file")
	case s.err != nil:
		return 0, s.err
	}
	var n int
	n, s.err = s.source.Read(p)
	s.consumedBytes += int64(n)
	if err := s.retain(p[:n]); err != nil {
		s.err = fmt.Errorf("keeping a temporary copy (TMPDIR sets its directory): %w", err)
	}
	return n, nil
}

func (s *spool) retain(p []byte) error {
	if s.singlePass && s.sampled.Load() {
		return nil
	}
	if s.retainedBytes < spoolMemory {
		s.memory = append(s.memory, p...)
		s.retainedBytes += int64(len(p))
		return nil
	}
	if s.file.Load() == nil {
		file, err := os.CreateTemp("", "descent-*")
		if err != nil {
			return err
		}
		s.unlinked.Store(os.Remove(file.Name()) == nil) // Windows removes no open file
		s.file.Store(file)
	}
	n, err := s.file.Load().Write(p)
	s.retainedBytes += int64(n)
	return err
}

func (s *spool) Close() error {
	file := s.file.Load()
	if file == nil {
		return nil
	}
	err := file.Close()
	if !s.unlinked.Load() {
		err = errors.Join(err, os.Remove(file.Name()))
	}
	return err
}
