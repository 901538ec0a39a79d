package table

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/descent/descent/internal/cluster"
)

// A setScan is one pass over this rank's shares of files.
type setScan struct {
	*fileSet
	fields []Field
	sink   Sink
	// Once a file is retyped, the others are scanned without the sink, so that one more pass is enough.
	retyped atomic.Bool
	// These change in the order of the members.
	gate    *ticketLock
	summary setSummary
	err     error
}

func (s *fileSet) scan(ctx context.Context, fields []Field, threads int, sink Sink) error {
	pass := &setScan{fileSet: s, fields: fields, sink: sink, gate: newTicketLock(defaultSpinDuration)}
	ctx = cluster.WithoutSync(ctx)
	err := s.forEachBatch(ctx, threads, func(first int, batch []*member) error {
		// Workers share a large file, but take a small one each.
		parallelFiles, threadsPerFile := threads, 1
		if slices.ContainsFunc(batch, (*member).isLarge) {
			parallelFiles, threadsPerFile = 1, threads
		}
		runParallel(parallelFiles, len(batch), func(worker, i int) { pass.scanInOrder(ctx, first+i, worker, threadsPerFile) })
		return pass.err
	})
	if err != nil {
		return err
	}
	pass.summary.Retyped = pass.retyped.Load()
	total := s.exchangeSummary(pass.summary)
	s.scanNotes = total.formatNotes(s.name)
	if total.Retyped {
		return ErrRetyped
	}
	return nil
}

func (m *member) isLarge() bool {
	return m.source == nil || m.source.input.pipe != nil || m.source.input.size > chunkBytes
}

// scanInOrder scans a member on workers numbered from firstWorker, and commits its blocks after those of earlier members.
func (s *setScan) scanInOrder(ctx context.Context, index, firstWorker, threads int) {
	if s.gate.closed.Load() {
		return
	}
	m := s.members[index]
	process := func(worker int, b *Block) error {
		if s.sink.Process == nil || s.retyped.Load() {
			return nil
		}
		return s.sink.Process(firstWorker+worker, b)
	}
	commit := func(worker int, b *Block) error {
		if !s.gate.acquire(index) {
			return errStop
		}
		s.setProgress((float64(index) + m.source.Progress()) / float64(len(s.members)))
		if s.sink.Commit == nil || s.retyped.Load() {
			return nil
		}
		return s.sink.Commit(firstWorker+worker, b)
	}
	err := s.scanMember(ctx, m, s.fields, threads, Sink{Process: process, Commit: commit})
	if !s.gate.acquire(index) {
		return
	}
	switch {
	case errors.Is(err, ErrRetyped):
		m.pinned = true
		m.summarizeColumns()
		s.retyped.Store(true)
	case err == nil:
		m.summarizeColumns()
		s.summary.addNotes(m.path, m.source.scanNotes...)
	case !s.retyped.Load() || ctx.Err() != nil: // otherwise the new kinds may resolve it
		s.err = err
		s.gate.close()
		return
	}
	s.gate.release()
}

func (s *fileSet) scanMember(ctx context.Context, m *member, fields []Field, threads int, sink Sink) error {
	if m.err != nil {
		return m.err
	}
	widener := &blockWidener{sink: sink, fileFields: slices.Repeat([]int{noColumn}, len(fields)), constants: make([]constantField, len(fields))}
	fileFields := make([]Field, 0, len(fields))
	for i, field := range fields {
		var err error
		if m.columnIndices[field.Column] == noColumn {
			widener.constants[i], err = s.readConstant(m, field)
		} else {
			field, err = s.translateField(m, field)
			widener.fileFields[i], fileFields = len(fileFields), append(fileFields, field)
		}
		if err != nil {
			return m.source.wrapWithName(err)
		}
	}
	if len(fileFields) < len(fields) {
		widener.blocks = make([]Block, threads)
		sink = Sink{Process: widener.process, Commit: widener.commit}
	}
	return m.source.Scan(ctx, fileFields, threads, sink)
}

// readConstant returns the value of a field that the member's file does not store.
func (s *fileSet) readConstant(m *member, f Field) (constantField, error) {
	if f.Column >= s.fileWidth {
		return s.partitions.readField(m.path, Field{Column: f.Column - s.fileWidth, Kind: s.resolveKind(f), Notation: f.Notation})
	}
	if file, ok := m.source.format.(*lineFile); ok && file.omitsNulls {
		return missingField, nil
	}
	return missingField, fmt.Errorf("%w: it has no column %q, which %s has; its columns are %s",
		errFileMismatch, s.columns[f.Column].Name, s.firstPath, ListNames(m.source.columns))
}

// translateField returns the field of the member's file that yields the set's field f.
func (s *fileSet) translateField(m *member, f Field) (Field, error) {
	column, kind := s.columns[f.Column], s.resolveKind(f)
	f.Column = m.columnIndices[f.Column]
	own := m.source.columns[f.Column]
	if own.Kind != column.Kind {
		f.Kind = cmp.Or(f.Kind, column.Kind)
	}
	switch {
	case f.Notation != nil || kind == Text:
	case column.Notation.IsDuration() && (own.Kind == Clock || own.Notation.IsDuration()):
		if own.Kind == Clock {
			f.Notation = &column.Notation
		}
	case own.Kind == Number && !column.Notation.AcceptsUnit(own.Notation.Unit):
		return f, fmt.Errorf("%w: column %q holds %s, and in another file %s; write them all one way",
			errFileMismatch, column.Name, describeType(Number, own.Notation.Unit), describeType(Number, column.Notation.Unit))
	case own.Notation.FirstYear != 0 && own.Notation.FirstYear != column.Notation.FirstYear:
		own.Notation.FirstYear = column.Notation.FirstYear // two-digit years have one century in all files
		f.Notation = &own.Notation
	}
	return f, nil
}

// ScanFirstBlock passes commit the block that the first rank's scan would begin with if it had
// the whole of its file. It is not a collective operation, and does nothing without a communicator.
func (s *Source) ScanFirstBlock(ctx context.Context, fields []Field, commit func(*Block)) {
	set, ok := s.format.(*fileSet)
	if !ok || set.communicator == nil {
		return
	}
	m := &member{fileShare: fileShare{set.firstPath, wholeFile}}
	m.open(ctx, set.opts)
	defer m.source.Close()
	// The full scan reports any error, in file order.
	if set.matchColumns(m) != nil {
		return
	}
	_ = set.scanMember(cluster.WithoutSync(ctx), m, fields, 1, Sink{Commit: func(_ int, b *Block) error {
		commit(b)
		return errStop
	}})
}
