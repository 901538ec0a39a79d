package table

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync/atomic"

	"github.com/descent/descent/internal/cluster"
	"github.com/descent/descent/internal/pool"
)

// A Source is an open file, or several. Only Progress may be called during a scan.
type Source struct {
	name          string
	settings      *settings
	input         *input
	format        format
	share         share // that scans give
	columns       []Column
	sparse        bool
	hasHeader     bool
	hasSemicolons bool     // separate the cells, which hints at decimal commas: 1.234 may be a thousand
	estimatedRows int      // an estimate, for the whole file
	notes         []string // from opening
	scanNotes     []string // from the last scan
	progress      atomic.Uint64
	// openCtx cancels the reading that inference does. Scans have their own context.
	openCtx context.Context
}

// A format scans one kind of file.
type format interface {
	scan(ctx context.Context, fields []Field, threads int, sink Sink) error
}

// openSource opens a file, or standard input if path is "-", and infers its format and columns.
func openSource(ctx context.Context, path string, opts Options) (*Source, error) {
	set, err := newSettings(opts)
	if err != nil {
		return nil, err
	}
	s := &Source{name: path, settings: set, share: wholeFile, openCtx: cluster.WithoutSync(ctx)}
	if path == "-" {
		s.name = "standard input"
	}
	s.input, err = openInput(s.openCtx, path, opts.OnePass)
	if err != nil {
		return nil, err
	}
	s.format, err = s.detectFormat()
	if err != nil {
		s.Close()
		return nil, s.wrapWithName(err)
	}
	s.input.opened.Store(true)
	return s, nil
}

// Columns describes the file's columns. A LIBSVM file has one, its label.
// Neither the caller nor a later scan may change the slice.
func (s *Source) Columns() []Column { return slices.Clip(s.columns) }

// Sparse reports whether blocks carry LIBSVM features.
func (s *Source) Sparse() bool { return s.sparse }

// HasHeader reports whether the file names its columns.
func (s *Source) HasHeader() bool { return s.hasHeader }

// Notes says what was skipped or guessed. It is complete after a scan.
func (s *Source) Notes() []string { return slices.Concat(s.notes, s.scanNotes) }

// EstimatedRows is roughly how many rows there are, on all ranks together, or 0 if that is unknown.
func (s *Source) EstimatedRows() int { return s.estimatedRows }

// Progress is the share of the current scan that is done, or 0 while the
// file's size is unknown. Any goroutine may call it.
func (s *Source) Progress() float64 { return math.Float64frombits(s.progress.Load()) }

func (s *Source) setProgress(share float64) { s.progress.Store(math.Float64bits(min(share, 1))) }

// Scan reads the given fields of every row and hands them to sink in blocks,
// on workers numbered below pool.Threads(threads). It returns the first error
// in file order, after the rows before it have reached the sink.
func (s *Source) Scan(ctx context.Context, fields []Field, threads int, sink Sink) error {
	for _, f := range fields {
		if f.Column < 0 || f.Column >= len(s.columns) || f.Kind > Clock {
			return fmt.Errorf("table: %s has no field %v", s.name, f)
		}
	}
	s.scanNotes = nil
	s.setProgress(0)
	if err := s.format.scan(ctx, fields, pool.Threads(threads), sink); err != nil {
		return err
	}
	if _, isSet := s.format.(*fileSet); !isSet { // whose members have their own notes
		s.scanNotes = append(s.scanNotes, s.describeNotations(fields)...)
	}
	s.setProgress(1)
	return nil
}

// Close releases the file and any temporary copy of it. The source may be nil.
func (s *Source) Close() error {
	if s == nil {
		return nil
	}
	if set, ok := s.format.(*fileSet); ok {
		return set.close()
	}
	return s.input.close()
}

func (s *Source) addNote(format string, args ...any) {
	s.notes = append(s.notes, fmt.Sprintf(format, args...))
}

// resolveKind is the kind that a scan reads f as.
func (s *Source) resolveKind(f Field) Kind {
	if f.Kind == Empty {
		return s.columns[f.Column].Kind
	}
	return f.Kind
}

// A locatedError names its file, and perhaps a line and a column, from 1.
type locatedError struct {
	location     string
	line, column int
	err          error
}

func (e *locatedError) Error() string { return e.location + ": " + e.err.Error() }
func (e *locatedError) Unwrap() error { return e.err }

// HasLocation reports whether an error names its file.
func HasLocation(err error) bool {
	_, ok := errors.AsType[*locatedError](err)
	return ok
}

// wrapWithName puts the file's name before err, unless it is there.
func (s *Source) wrapWithName(err error) error {
	if HasLocation(err) {
		return err
	}
	return &locatedError{location: s.name, err: err}
}

const noColumn = -1

// wrapWithLocation locates err on a line or row of the file and, unless noColumn, in a column.
func (s *Source) wrapWithLocation(unit string, number, column int, err error) error {
	location := fmt.Sprintf("%s: %s %d", s.name, unit, number)
	if column != noColumn {
		location += fmt.Sprintf(", column %d", column+1)
		if s.hasHeader && !s.columns[column].Unnamed {
			location += " (" + quoteCell([]byte(s.columns[column].Name)) + ")"
		}
	}
	return &locatedError{location: location, line: number, column: column + 1, err: err}
}
