package ingest

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/schema"
	"github.com/descent/descent/internal/table"
)

// matchTable encodes a table, whose lines are separated by "|", by a schema.
func matchTable(t *testing.T, s *schema.Schema, lines string, opts MatchOptions) (rows *block.Block[float64], counts *matchWorker, err error) {
	t.Helper()
	list := strings.Split(lines, "|")
	source, err := table.OpenAll(t.Context(), []string{writeTable(t, list[0], list[1:])}, ReaderOptions(s, table.Options{KeepRecords: !opts.WithTarget}))
	if err != nil {
		return nil, nil, err
	}
	defer source.Close()
	opts.Threads = 1
	m, err := Match(source, s, schema.NewEncoder(s), opts)
	if err != nil {
		return nil, nil, err
	}
	var encoded block.Block[float64]
	rows = &block.Block[float64]{}
	err = m.Scan(t.Context(), func(int) *block.Block[float64] { return &encoded }, nil, func(int) error {
		rows.Append(&encoded, 0, encoded.Rows)
		return nil
	})
	return rows, &m.workers[0], err
}

func TestMatchByPosition(t *testing.T) {
	s := mustRead(t, "a,y,b", strings.Split("1,5,2|2,4,1|3,13,5", "|"), Options{}).schema
	s.Headerless, s.Inputs[0].Name, s.Target.Name, s.Inputs[1].Name = true, "1", "2", "3"
	for lines, matches := range map[string]bool{
		"7,8|7,8": true, "7,0,8|7,0,8": true, "a,b|7,8|7,8": true, "a,y,b|7,0,8|7,0,8": true,
		"id,a,b|101,7,8|102,7,8": false, ",a,b|0,7,8|1,7,8": false, "a,b,row_id|7,8,1|7,8,2": false, "1,7,0,8|2,7,0,8": false,
	} {
		rows, _, err := matchTable(t, s, lines, MatchOptions{})
		if matches && (err != nil || !slices.Equal(rows.Dense, []float64{7, 8, 7, 8})) || !matches && !errors.Is(err, ErrColumnMismatch) {
			t.Errorf("%q: got %v, %v", lines, rows, err)
		}
	}
}

func TestMatchDecodesClasses(t *testing.T) {
	for _, c := range []struct {
		training, labels string
		expected         []float64 // nil for an error
	}{
		{"no yes Yes.", "YES Yes. NA no", []float64{1, 1, 0}}, {"no yes", "yes. no", nil}, {"A B a", "a A", []float64{2, 0}}, {"A B a", "b A", nil},
		{"False True", "1 0", []float64{1, 0}}, {"+ -", "- +", []float64{1, 0}}, {"-1 1", "+1 -1.0", []float64{1, 0}}, {"-1 1", "1 2", nil},
	} {
		rows := strings.Fields("1," + strings.ReplaceAll(c.training, " ", " 2,"))
		s := mustRead(t, "x,y", rows, Options{Categorical: []string{"y"}}).schema
		got, _, err := matchTable(t, s, "x,y|1,"+strings.ReplaceAll(c.labels, " ", "|1,"), MatchOptions{WithTarget: true})
		if (err != nil) != (c.expected == nil) || err == nil && !slices.Equal(got.Y, c.expected) {
			t.Errorf("%q for the classes %q: got %v, %v", c.labels, s.Classes, got, err)
		}
	}
}

func TestMatchCountsMissingUnseenAndExtrapolatedCells(t *testing.T) {
	const lines = "g,x,y|u,5,1|w,11,1|v,,1|u,-1,1|v,600,"
	s := mustRead(t, "x,g,y", strings.Split("1,u,1|2,v,2|4,u,3", "|"), Options{}).schema
	rows, counts, err := matchTable(t, s, lines, MatchOptions{Ranges: []schema.Range{{Min: 0, Max: 10}}})
	if err != nil || rows.Rows != 5 || counts.missingCounts[0] != 1 || counts.unseenCounts[1] != 1 || counts.outsideCounts[0] != 3 {
		t.Fatalf("got %+v, %v", counts, err)
	}
	for completeRows, expected := range map[bool]int{false: 4, true: 3} {
		rows, _, err = matchTable(t, s, lines, MatchOptions{WithTarget: true, CompleteRows: completeRows})
		if err != nil || rows.Rows != expected {
			t.Errorf("with CompleteRows %v: got %v, %v", completeRows, rows, err)
		}
	}
}
