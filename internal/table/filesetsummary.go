package table

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/descent/descent/internal/cluster"
)

// A setSummary is what some files of a set have shown. Ranks exchange it.
type setSummary struct {
	Columns []columnSummary
	Rows    int
	Retyped bool
	Notes   []fileNote
}

// A columnSummary is what a column held in some files.
type columnSummary struct {
	Kind       Kind // the first that is not Text
	Notation   Notation
	ManyValues bool // a file had too many values of that kind for them to be labels
	// Some file had text of each class.
	Words, Booleans, ZeroPadded, Categorical bool
}

func summarizeColumn(c Column) columnSummary {
	if c.Kind != Text {
		return columnSummary{Kind: c.Kind, Notation: c.Notation, ManyValues: c.manyValues}
	}
	return columnSummary{Words: !c.Boolean && !c.ZeroPadded, Booleans: c.Boolean, ZeroPadded: c.ZeroPadded, Categorical: c.Categorical}
}

func (s *columnSummary) merge(other columnSummary) {
	s.Kind, s.ManyValues = cmp.Or(s.Kind, other.Kind), s.ManyValues || other.ManyValues
	s.Words, s.Booleans = s.Words || other.Words, s.Booleans || other.Booleans
	s.ZeroPadded, s.Categorical = s.ZeroPadded || other.ZeroPadded, s.Categorical || other.Categorical
	n, o := &s.Notation, other.Notation
	n.Unit, n.Magnitudes, n.Decimal = cmp.Or(n.Unit, o.Unit), n.Magnitudes || o.Magnitudes, cmp.Or(n.Decimal, o.Decimal)
	n.DateOrder, n.FirstYear = cmp.Or(n.DateOrder, o.DateOrder), cmp.Or(n.FirstYear, o.FirstYear)
	if s.Kind == Clock && n.IsDuration() {
		s.Kind = Number // durations under a day look like times of day
	}
}

// applyTo makes levels of a column that has words in one file and a few numbers in
// another. Beside measurements words are invalid cells, which the scan will report.
func (s columnSummary) applyTo(c *Column) {
	*c = Column{Name: c.Name, Unnamed: c.Unnamed}
	if !s.Categorical && !s.ZeroPadded && (s.ManyValues || !s.Words && !s.Booleans) {
		c.Kind, c.Notation, c.manyValues = s.Kind, s.Notation, s.ManyValues
		return
	}
	c.Kind, c.Categorical = Text, s.Categorical
	c.Boolean = s.Booleans && !s.Words && !s.ZeroPadded && s.Kind == Empty
	c.ZeroPadded = s.ZeroPadded && !s.Words && !s.Booleans
}

// exchangeSummary merges all ranks' summaries, and updates the set's columns from their files'.
func (s *fileSet) exchangeSummary(local setSummary) (total setSummary) {
	local.Columns, total.Columns = make([]columnSummary, len(s.columns)), make([]columnSummary, len(s.columns))
	for i, c := range s.partitions.columns {
		local.Columns[s.fileWidth+i] = summarizeColumn(c)
	}
	for _, m := range s.members {
		for i, column := range m.summaries {
			local.Columns[i].merge(column)
		}
	}
	for _, summary := range cluster.Gather(s.communicator, local) {
		for i, column := range summary.Columns {
			total.Columns[i].merge(column)
		}
		total.Rows += summary.Rows
		total.Retyped = total.Retyped || summary.Retyped
		total.Notes = append(total.Notes, summary.Notes...)
	}
	s.columns = slices.Clone(s.columns)
	for i, column := range total.Columns {
		column.applyTo(&s.columns[i])
	}
	return total
}

// summarizeColumns records the columns of an open member, in the order of the set's.
func (m *member) summarizeColumns() {
	m.summaries = make([]columnSummary, len(m.columnIndices))
	for i, index := range m.columnIndices {
		if index != noColumn {
			m.summaries[i] = summarizeColumn(m.source.columns[index])
		}
	}
}

type fileNote struct{ Path, Text string }

func (s *setSummary) addNotes(path string, texts ...string) {
	for _, text := range texts {
		s.Notes = append(s.Notes, fileNote{path, text})
	}
}

// formatNotes gives a note once for all the files that have it, and names none if that is the whole set.
func (s *setSummary) formatNotes(setName string) (notes []string) {
	paths := map[string][]string{}
	for _, n := range s.Notes {
		paths[n.Text] = append(paths[n.Text], n.Path)
	}
	for _, n := range s.Notes {
		switch files := paths[n.Text]; {
		case files == nil:
		case Name(files) == setName:
			notes = append(notes, n.Text)
		default:
			notes = append(notes, fmt.Sprintf("in %s: %s", Name(files), n.Text))
		}
		delete(paths, n.Text)
	}
	return notes
}
