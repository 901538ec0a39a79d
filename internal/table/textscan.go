package table

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/descent/descent/internal/table/lex"
)

// A chunkParser turns chunks into blocks, in one worker's workspace.
type chunkParser interface {
	parse(k *chunk)
	// position returns the offset in the text, and the column, of a cell of the last block.
	position(row, field int) (offset, column int)
}

// A workspace holds a chunk and its outcome.
type workspace struct {
	chunk        chunk
	index        lex.Index
	block        Block
	text         []byte // that offsets refer to
	lineCount    int
	failure      *chunkError // what truncated the block
	skippedLines []skippedLine
}

// Clearing fresh buffers takes longer than reading a small file, of which there may be thousands.
var workspaces = sync.Pool{New: func() any { return new(workspace) }}

func acquireWorkspace() *workspace { return workspaces.Get().(*workspace) }

func (w *workspace) release() {
	*w = workspace{chunk: chunk{buffer: w.chunk.buffer}, index: w.index, block: Block{Values: w.block.Values[:0]}}
	workspaces.Put(w)
}

// A chunkError is an error at an offset in a chunk.
type chunkError struct {
	offset, column int
	err            error
}

// A skippedLine is a line that is no row of the table.
type skippedLine struct {
	offset int
	reason skipReason
}

type skipReason uint8

const (
	skippedComment skipReason = iota
	skippedHeader
	skippedTotal
	skippedFooter
	keptTotal // is a row after all
	skipReasonCount
)

// skipNotes take the unit and the number of a line.
var skipNotes = [skipReasonCount]string{
	skippedComment: "skipped %s %d, a comment",
	skippedHeader:  "skipped %s %d, a repeat of the header",
	skippedTotal:   "skipped %s %d, a row of totals",
	skippedFooter:  "skipped %s %d, a note below the table",
	keptTotal:      "kept %s %d despite its label, since its numbers are not the sums of their columns",
}

// A textScan is one pass over a text file.
type textScan struct {
	blockSequencer
	file    *textFile
	chunks  *chunker
	tickets atomic.Int64
	// These change in file order. Lines count from the start of the share.
	lineCount int
	skipped   [skipReasonCount]struct{ count, firstLine int }
}

// scanShare is the main scan, whose progress and notes are the source's.
func (t *textFile) scanShare(ctx context.Context, threads int, newParser func(*workspace) chunkParser, sink Sink) (err error) {
	t.source.input.startScan()
	t.source.scanNotes, err = t.scan(ctx, t.source.share, threads, newParser, sink)
	return err
}

// scan runs one share of the file through parsers to the sink.
func (t *textFile) scan(ctx context.Context, part share, threads int, newParser func(*workspace) chunkParser, sink Sink) (notes []string, err error) {
	reading, stopReading := context.WithCancel(ctx)
	defer stopReading()
	chunks, err := newChunker(reading, t, part)
	if err != nil {
		return nil, t.source.wrapWithName(err)
	}
	defer chunks.close()
	s := &textScan{sink: sink, lock: newTicketLock(t.spinDuration()), file: t, chunks: chunks}
	work := func(id int) {
		space := acquireWorkspace()
		defer space.release()
		w := textWorker{scan: s, workspace: space, parser: newParser(space)}
		if !w.run(reading, id) {
			stopReading()
			chunks.lock.close()
		}
	}
	var others sync.WaitGroup
	for id := 1; id < chunks.maxWorkers(threads); id++ {
		others.Go(func() { work(id) })
	}
	work(0)
	others.Wait()
	return s.formatNotes(), s.err
}

func (s *textScan) formatNotes() (notes []string) {
	for reason, lines := range s.skipped {
		if lines.count == 0 {
			continue
		}
		note := fmt.Sprintf(skipNotes[reason], s.file.lineNoun, s.chunks.countLinesBefore()+lines.firstLine)
		if lines.count > 1 {
			note += fmt.Sprintf(", and %d more like it", lines.count-1)
		}
		notes = append(notes, note)
	}
	return notes
}

type textWorker struct {
	*workspace
	scan   *textScan
	parser chunkParser
}

// run takes chunks until there are none, or returns false when the scan fails.
func (w *textWorker) run(ctx context.Context, id int) bool {
	for {
		ticket := int(w.scan.tickets.Add(1) - 1)
		if !w.scan.chunks.readChunk(ticket, &w.chunk) {
			return true
		}
		var b *Block
		if w.chunk.inShare {
			w.parser.parse(&w.chunk)
			b, w.block.Index = &w.block, w.chunk.index
		} else {
			w.lineCount, w.skippedLines = lex.CountLines(w.chunk.text), nil
		}
		if !w.scan.deliver(ctx, id, ticket, b, w) {
			return false
		}
	}
}

func (w *textWorker) lineAt(offset int) int {
	return w.scan.lineCount + lex.CountLines(w.text[:offset]) + 1
}

func (s *textScan) wrapWithLocation(line, column int, err error) error {
	return s.file.source.wrapWithLocation(s.file.lineNoun, s.chunks.countLinesBefore()+line, column, err)
}

func (w *textWorker) locate(e *CellError) error {
	offset, column := w.parser.position(e.Row, e.Field)
	return w.scan.wrapWithLocation(w.lineAt(offset), column, e)
}

func (w *textWorker) finish() error {
	s := w.scan
	if f := w.failure; f != nil {
		return s.wrapWithLocation(w.lineAt(f.offset), f.column, f.err)
	}
	for _, skip := range w.skippedLines {
		lines := &s.skipped[skip.reason]
		lines.count++
		if lines.count == 1 {
			lines.firstLine = w.lineAt(skip.offset)
		}
	}
	s.lineCount += w.lineCount
	switch err := w.chunk.err; {
	case errors.Is(err, errLongLine):
		return s.wrapWithLocation(s.lineCount+1, noColumn, err)
	case err != nil:
		return s.file.source.wrapWithName(err)
	}
	s.file.source.setProgress(w.chunk.progress)
	return nil
}
