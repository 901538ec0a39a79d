package table

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/descent/descent/internal/cluster"
	"github.com/descent/descent/internal/pool"
	"github.com/descent/descent/internal/schema"
)

const (
	// openBatchSize files are opened at once, and a set of no more stays open between scans.
	openBatchSize = 32
	// So do the first files of a larger set if they are narrow text: a short one costs more to open than to read.
	maxOpenTextFiles, maxOpenTextColumns = 512, 128
)

var errFileMismatch = errors.New("the files do not form one table")

// A fileSet reads files as one table, which has the columns of the first and then the
// partition keys. Each file has its own format and column order. Under MPI each rank
// reads a contiguous range of the rows, and the ranges are in rank order.
type fileSet struct {
	*Source
	communicator *cluster.Communicator
	opts         Options
	firstPath    string // the file that named the columns
	fileWidth    int    // its number of columns
	partitions   *partitionTable
	members      []*member
}

// A member is this rank's share of one file.
type member struct {
	fileShare
	source        *Source // nil while it is closed
	err           error   // from opening it
	pinned        bool    // opening it again would give another result
	columnIndices []int   // of the set's columns in the file, or noColumn
	summaries     []columnSummary
}

// OpenAll opens several files as one. Under a communicator's context it is a collective
// operation, and so is each scan, which then yields this rank's share of the rows.
func OpenAll(ctx context.Context, paths []string, opts Options) (*Source, error) {
	communicator := cluster.From(ctx)
	keys, partialKeys := findPartitionKeys(paths, opts.Expect)
	if len(paths) == 1 && len(keys) == 0 && communicator == nil {
		return openSource(ctx, paths[0], opts)
	}
	set := &fileSet{Source: &Source{name: Name(paths)}, communicator: communicator, opts: opts}
	set.format = set
	for _, key := range partialKeys {
		set.addNote("left out the partition key %q, which only some paths have", key)
	}
	if err := set.open(ctx, paths, keys); err != nil {
		set.close()
		return nil, err
	}
	return set.Source, nil
}

func (s *fileSet) open(ctx context.Context, paths, partitionKeys []string) error {
	sizes, err := s.statFiles(paths)
	if err != nil {
		return err
	}
	first, err := s.openFirst(ctx, paths)
	if err != nil {
		return err
	}
	s.addPartitionColumns(paths, partitionKeys, first.settings)
	for _, part := range splitFiles(paths, sizes, s.communicator.Rank(), s.communicator.Size()) {
		m := &member{fileShare: part}
		if part.path == s.firstPath {
			m.source, first = first, nil
		}
		s.members = append(s.members, m)
	}
	defer first.Close()
	var local setSummary
	err = s.forEachBatch(ctx, s.opts.Threads, func(_ int, batch []*member) error {
		for _, m := range batch {
			if errors.Is(m.err, errEmpty) {
				local.addNotes(m.path, "skipped it, since it is empty")
			} else if err := s.registerMember(m, &local); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	s.members = slices.DeleteFunc(s.members, func(m *member) bool { return m.err != nil })
	total := s.exchangeSummary(local)
	s.estimatedRows, s.notes = total.Rows, append(s.notes, total.formatNotes(s.name)...)
	return nil
}

// statFiles returns the files' sizes, on which all ranks must agree.
func (s *fileSet) statFiles(paths []string) ([]int64, error) {
	type listing struct {
		Paths []string
		Sizes []int64
	}
	sizes := make([]int64, len(paths))
	for i, path := range paths {
		info, err := os.Stat(path)
		switch {
		case err == nil && info.Mode().IsRegular() && path != "-":
			sizes[i] = info.Size()
		case err != nil && path != "-":
			return nil, err
		case s.communicator != nil:
			return nil, fmt.Errorf("%s is not a plain file, so ranks cannot share it; save it to one that they all can read", path)
		}
	}
	root := cluster.Broadcast(s.communicator, listing{paths, sizes})
	if !slices.Equal(root.Paths, paths) || !slices.Equal(root.Sizes, sizes) {
		return nil, fmt.Errorf("rank %d sees other files than rank 0 under the name %s; all ranks must see the same ones", s.communicator.Rank(), s.name)
	}
	return sizes, nil
}

// openFirst takes the columns from the first file that is not empty.
func (s *fileSet) openFirst(ctx context.Context, paths []string) (first *Source, err error) {
	for _, s.firstPath = range paths {
		first, err = openSource(ctx, s.firstPath, s.opts)
		if !errors.Is(err, errEmpty) {
			break
		}
	}
	if err != nil {
		return nil, err
	}
	s.columns, s.fileWidth, s.sparse, s.hasHeader = slices.Clone(first.columns), len(first.columns), first.sparse, first.hasHeader
	// The names are evidence of where the other files' headers are.
	s.opts.Expect = slices.Clone(s.opts.Expect)
	expected := map[string]bool{}
	for _, c := range s.opts.Expect {
		expected[schema.Fold(c.Name)] = true
	}
	for _, c := range s.columns {
		if s.hasHeader && !c.Unnamed && !expected[schema.Fold(c.Name)] {
			s.opts.Expect = append(s.opts.Expect, Column{Name: c.Name})
		}
	}
	return first, nil
}

// addPartitionColumns appends a column for each key that the files do not store themselves.
func (s *fileSet) addPartitionColumns(paths, keys []string, settings *settings) {
	keys = slices.DeleteFunc(keys, func(key string) bool { return containsName(s.columns, key) })
	if s.sparse && len(keys) > 0 {
		s.addNote("left out the partition keys %q, since LIBSVM features have no names", keys)
		keys = nil
	}
	s.partitions = newPartitionTable(paths, keys, settings)
	s.columns, s.notes = append(s.columns, s.partitions.columns...), append(s.notes, s.partitions.notes...)
}

// registerMember matches a file's columns to the set's, and adds its row count and notes to the summary.
func (s *fileSet) registerMember(m *member, summary *setSummary) error {
	if err := s.matchColumns(m); err != nil {
		return err
	}
	file := m.source
	m.pinned = file.input.pipe != nil || m.path == "-"
	m.summarizeColumns()
	if m.from > 0 {
		return nil // the rank that has its start reports it
	}
	summary.Rows += file.estimatedRows
	summary.addNotes(m.path, file.notes...)
	extra := slices.Clone(file.columns)
	for _, index := range m.columnIndices {
		if index != noColumn {
			extra[index].Unnamed = true
		}
	}
	extra = slices.DeleteFunc(extra, func(c Column) bool { return c.Unnamed })
	if len(extra) > 0 {
		summary.addNotes(m.path, fmt.Sprintf("left out %s, which %s lacks", ListNames(extra), s.firstPath))
	}
	return nil
}

func (s *fileSet) matchColumns(m *member) error {
	switch file := m.source; {
	case m.err != nil:
		return m.err
	case file.sparse != s.sparse:
		return file.wrapWithName(fmt.Errorf("%w: only one of it and %s is LIBSVM", errFileMismatch, s.firstPath))
	case file.hasHeader && s.hasHeader:
		m.columnIndices = matchNames(s.columns, file.columns)
	case len(file.columns) != s.fileWidth:
		return file.wrapWithName(fmt.Errorf("%w: it has %d columns and %s has %d, and without a header in both they match by position",
			errFileMismatch, len(file.columns), s.firstPath, s.fileWidth))
	default:
		m.columnIndices = slices.Repeat([]int{noColumn}, len(s.columns))
		for i := range s.fileWidth {
			m.columnIndices[i] = i
		}
	}
	return nil
}

// matchNames returns the index in columns of each expected name: as it is spelled or else, where that is unambiguous, without regard to case.
func matchNames(expected, columns []Column) []int {
	exact, folded := map[string]int{}, map[string][]int{}
	for index, c := range columns {
		exact[c.Name], folded[schema.Fold(c.Name)] = index, append(folded[schema.Fold(c.Name)], index)
	}
	indices, matched := slices.Repeat([]int{noColumn}, len(expected)), make([]bool, len(columns))
	for i, c := range expected {
		if index, found := exact[c.Name]; found {
			indices[i], matched[index] = index, true
		}
	}
	for i, c := range expected {
		if candidates := folded[schema.Fold(c.Name)]; indices[i] == noColumn && len(candidates) == 1 && !matched[candidates[0]] {
			indices[i], matched[candidates[0]] = candidates[0], true
		}
	}
	return indices
}

// forEachBatch opens each batch of members in parallel, and calls visit with it and the index of its first.
func (s *fileSet) forEachBatch(ctx context.Context, threads int, visit func(first int, batch []*member) error) error {
	opts := s.opts
	if len(s.members) >= pool.Threads(threads) {
		opts.Threads = 1 // the files occupy every worker
	}
	for first := 0; first < len(s.members); first += openBatchSize {
		batch := s.members[first:min(first+openBatchSize, len(s.members))]
		runParallel(threads, len(batch), func(_, i int) { batch[i].open(ctx, opts) })
		if err := visit(first, batch); err != nil {
			return err
		}
		for i, m := range batch {
			if !s.staysOpen(first+i, m) {
				m.source.Close()
				m.source = nil
			}
		}
	}
	return nil
}

func runParallel(threads, taskCount int, task func(worker, i int)) {
	workers := pool.New(min(pool.Threads(threads), max(1, taskCount)))
	defer workers.Close()
	workers.Run(taskCount, task)
}

func (s *fileSet) staysOpen(index int, m *member) bool {
	if m.pinned || m.source == nil || len(s.members) <= openBatchSize {
		return true
	}
	switch m.source.format.(type) {
	case *delimited, *lineFile:
		return index < maxOpenTextFiles && len(m.source.columns) <= maxOpenTextColumns
	}
	return false
}

func (m *member) open(ctx context.Context, opts Options) {
	if m.source == nil {
		m.source, m.err = openSource(ctx, m.path, opts)
	}
	if m.err == nil {
		m.source.share = m.share
	}
}

func (s *fileSet) close() (err error) {
	for _, m := range s.members {
		err = errors.Join(err, m.source.Close())
	}
	return err
}
