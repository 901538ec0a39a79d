package table

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

// scanResult is all that a scan gave, spelled out.
type scanResult struct {
	columns string // such as "a:number b:text"
	rows    []string
	notes   string
}

func (c scanResult) String() string {
	return strings.Join(append([]string{c.columns}, c.rows...), " / ")
}

var kindNames = [...]string{"empty", "number", "text", "time", "clock"}

func writeTempFile(t testing.TB, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "data")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func mustOpen(t testing.TB, path string, opts Options) *Source {
	t.Helper()
	s, err := openSource(t.Context(), path, opts)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { s.Close() })
	return s
}

func allFields(s *Source, kind Kind) []Field {
	fields := make([]Field, len(s.columns))
	for i := range fields {
		fields[i] = Field{Column: i, Kind: kind}
	}
	return fields
}

// scanAll scans every column as the given kind. A missing cell is spelled "_".
func scanAll(t testing.TB, s *Source, kind Kind, threads int) (scanResult, error) {
	var c scanResult
	fields, blocks := allFields(s, kind), 0
	err := s.Scan(t.Context(), fields, threads, Sink{Commit: func(_ int, b *Block) error {
		if _, several := s.format.(*fileSet); b.Index != blocks && !several {
			return fmt.Errorf("block %d came in place of %d", b.Index, blocks)
		}
		blocks++
		seen := make([]int, len(fields))
		for r := range b.Rows {
			var cells []string
			for f, v := range b.Values[r*len(fields):][:len(fields)] {
				switch {
				case math.IsInf(v, 0):
					t.Errorf("an infinite cell")
				case math.IsNaN(v):
					cells = append(cells, "_")
				case s.resolveKind(fields[f]) == Text:
					if seen[f] = max(seen[f], int(v)+1); seen[f] > r+1 {
						t.Errorf("levels out of order")
					}
					cells = append(cells, b.Levels[f][int(v)])
				default:
					cells = append(cells, strconv.FormatFloat(v, 'f', -1, 64))
				}
			}
			for i := 0; s.Sparse() && i < int(b.RowStart[r+1]-b.RowStart[r]); i++ {
				cells = append(cells, fmt.Sprint(b.Indices[int(b.RowStart[r])+i], ":", b.Entries[int(b.RowStart[r])+i]))
			}
			c.rows = append(c.rows, strings.Join(cells, "|"))
		}
		return nil
	}})
	if errors.Is(err, ErrRetyped) {
		return scanAll(t, s, kind, threads)
	}
	var columns []string
	for _, column := range s.Columns() {
		columns = append(columns, column.Name+":"+kindNames[column.Kind])
	}
	c.columns, c.notes = strings.Join(columns, " "), strings.Join(s.Notes(), "\n")
	return c, err
}

func readFile(t testing.TB, path string, opts Options) (scanResult, error) {
	s, err := openSource(t.Context(), path, opts)
	if err != nil {
		return scanResult{}, err
	}
	defer s.Close()
	return scanAll(t, s, Empty, 0)
}

func mustRead(t testing.TB, path string, opts Options) scanResult {
	t.Helper()
	c, err := readFile(t, path, opts)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func checkErrorContains(t testing.TB, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got error %v, expected one with %q", err, part)
		}
	}
}

// joinLines joins line(0) to line(n-1).
func joinLines(n int, line func(i int) string) string {
	var b strings.Builder
	for i := range n {
		b.WriteString(line(i) + "\n")
	}
	return b.String()
}

func expectColumns(names ...string) Options {
	var o Options
	for _, name := range names {
		o.Expect = append(o.Expect, Column{Name: name})
	}
	return o
}
