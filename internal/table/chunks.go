package table

import (
	"bytes"
	"context"
	"errors"
	"io"

	"github.com/descent/descent/internal/table/lex"
	"github.com/descent/descent/internal/table/unpack"
)

const (
	// footerReserve is how much of each read waits for the next, so that the last
	// chunk of a file has all of a footer.
	footerReserve = 2 << 10
	headroom      = 8 << 10 // before the bytes read, for what the last chunk left over
)

// A chunk is a run of whole records, in one worker's buffer.
type chunk struct {
	buffer   []byte
	text     []byte
	index    int     // among the chunks of this share that have text
	inShare  bool    // it has text, and is in this share
	first    bool    // it begins the table
	last     bool    // it ends the file
	progress float64 // of the scan, with this chunk
	err      error
}

// A chunker cuts a text file into chunks. Workers read a seekable file at
// once, and synchronise only to pass on the unfinished record at each end.
type chunker struct {
	file     *textFile
	size     int
	from, to int64              // this share, of a seekable file
	stream   *unpack.Prefetcher // of any other
	part     share              // of a stream, whose chunks go by how much was read before them

	lock       *ticketLock
	remainder  []byte
	chunkCount int // of this share, so far
}

func newChunker(ctx context.Context, t *textFile, part share) (*chunker, error) {
	c := &chunker{file: t, size: t.chunkLength, lock: newTicketLock(t.spinDuration()), part: part}
	if t.isSeekable() {
		return c, c.setRange()
	}
	s, err := t.openStream(t.input.stored, t.input.codec)
	if err != nil {
		return nil, err
	}
	if _, err := readUpTo(s, t.dataOffset); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	c.stream = unpack.NewPrefetcher(ctx, s, s.stored.count.Load)
	return c, nil
}

// close waits for the reading to stop, unless it may be blocked on a pipe.
func (c *chunker) close() {
	if pipe := c.file.input.pipe; c.stream != nil && (pipe == nil || !pipe.sampled.Load()) {
		c.stream.Close()
	}
}

func (c *chunker) setRange() (err error) {
	t := c.file
	c.to = t.input.size
	first := min(t.bomLength+int64(t.dataOffset), c.to)
	length := float64(max(0, c.to-first-footerReserve))
	c.from, err = t.findRecordStart(first, first+int64(length*c.part.from))
	if err == nil && c.part.to < 1 {
		c.to, err = t.findRecordStart(first, first+int64(length*c.part.to))
	}
	return err
}

// maxWorkers is a bound on the number of chunks.
func (c *chunker) maxWorkers(limit int) int {
	switch {
	case c.file.fitsInHead:
		return 1
	case c.stream != nil:
		return limit
	}
	return int(min(int64(limit), (c.to-c.from)/int64(c.size)+1))
}

// readChunk fills k with the chunk of the given ticket, and returns false if there is none.
func (c *chunker) readChunk(ticket int, k *chunk) bool {
	room := len(k.buffer) - c.size - 1 - lex.Padding
	if room < 0 {
		room = headroom
		k.buffer = make([]byte, room+c.size+1+lex.Padding)
	}
	fresh := k.buffer[room : room+c.size]
	var n int
	var end bool
	if c.stream == nil {
		offset := c.from + int64(ticket)*int64(c.size)
		k.progress = float64(offset-c.from+int64(c.size)) / float64(c.to-c.from+1)
		n, end, k.err = readFull(io.NewSectionReader(c.file.input.stored, offset, max(0, c.to-offset)), fresh)
	}
	if !c.lock.acquire(ticket) {
		return false
	}
	inShare := true
	if c.stream != nil {
		k.progress = max(0, float64(c.stream.SourceOffset())/float64(c.file.input.size))
		inShare = c.part.contains(k.progress)
		if !inShare && k.progress >= c.part.to {
			c.lock.close()
			return false
		}
		n, end, k.err = readFull(c.stream, fresh)
	}
	k.text, k.inShare, k.last = nil, false, false
	if k.err == nil {
		c.prependRemainder(k, room, n)
		c.trimToRecords(k, end)
		if inShare && len(k.text) > 0 {
			k.index, k.inShare, k.first = c.chunkCount, true, c.chunkCount == 0 && c.part.from == 0
			c.chunkCount++
		}
	}
	if end || k.err != nil {
		c.lock.close()
	} else {
		c.lock.release()
	}
	return true
}

// prependRemainder puts the carried bytes before the n that were read at room.
func (c *chunker) prependRemainder(k *chunk, room, n int) {
	if len(c.remainder) > room {
		grown := make([]byte, len(k.buffer)-room+2*len(c.remainder))
		copy(grown[2*len(c.remainder):], k.buffer[room:room+n])
		k.buffer, room = grown, 2*len(c.remainder)
	}
	k.text = k.buffer[room-len(c.remainder) : room+n]
	copy(k.text, c.remainder)
}

// trimToRecords ends the chunk at a record's end, and carries the rest over.
func (c *chunker) trimToRecords(k *chunk, end bool) {
	if end {
		k.text = ensureLineEnd(k.text)
		k.last = c.stream != nil || c.to == c.file.input.size
	} else {
		n := c.file.syntax.CompleteLength(k.text[:max(0, len(k.text)-footerReserve)])
		if header := c.file.header; header != nil && bytes.HasPrefix(bytes.TrimLeft(k.text[n:], "\r\n"), header) {
			n = c.file.syntax.CompleteLength(k.text[:max(0, n-footerReserve)]) // the title of a second table stays with its header
		}
		c.remainder = append(c.remainder[:0], k.text[n:]...)
		k.text = k.text[:n]
		if len(c.remainder) > maxLineBytes+footerReserve {
			k.err = errLongLine
		}
	}
}

// countLinesBefore counts the lines above this share's first chunk.
func (c *chunker) countLinesBefore() int {
	t := c.file
	if c.stream != nil || c.from <= t.bomLength+int64(t.dataOffset) {
		return t.linesBeforeData
	}
	lines, buffer := 0, make([]byte, chunkBytes)
	above := io.NewSectionReader(t.input.stored, 0, c.from)
	for afterReturn := false; ; afterReturn = buffer[len(buffer)-1] == '\r' {
		n, end, err := readFull(above, buffer)
		lines += lex.CountLines(buffer[:n])
		if afterReturn && n > 0 && buffer[0] == '\n' {
			lines--
		}
		if end || err != nil {
			return lines
		}
	}
}
