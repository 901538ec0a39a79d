package table

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/descent/descent/internal/cluster"
	"github.com/descent/descent/internal/cluster/clustertest"
)

// writeNumberedFiles changes to a new directory of files with the given contents, and returns their paths.
func writeNumberedFiles(t *testing.T, contents ...string) (paths []string) {
	t.Chdir(t.TempDir())
	for i, text := range contents {
		paths = append(paths, fmt.Sprintf("f%02d", i))
		if err := os.WriteFile(paths[i], []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return paths
}

// readOnRanks joins the rows of all ranks, with the columns and notes of the last.
func readOnRanks(t *testing.T, ranks int, paths []string) (all scanResult, failure string) {
	shares := make([]scanResult, ranks)
	clustertest.Launch(ranks, func(link cluster.Transport) {
		status, _ := cluster.Run(t.Context(), link, func(ctx context.Context) (status cluster.ExitStatus) {
			s, err := OpenAll(ctx, paths, Options{})
			if err == nil {
				defer s.Close()
				shares[link.Rank()], err = scanAll(t, s, Empty, 0)
			}
			if err != nil {
				status = cluster.ExitStatus{Code: 1, Message: err.Error()}
			}
			return status
		})
		if link.Rank() == 0 {
			failure = status.Message
		}
	})
	for _, share := range shares {
		all = scanResult{share.columns, append(all.rows, share.rows...), share.notes}
	}
	return all, failure
}

func TestSeveralFilesAreOneTable(t *testing.T) {
	measured := "x,y\n" + joinLines(20, func(i int) string { return fmt.Sprint(i, ",1") })
	for _, c := range []struct {
		files          []string
		expected, note string
	}{
		{[]string{"", "a,b\n1,x\n", "B;A;c\ny;2,5;0\n", "a,b\n"}, "a:number b:text / 1|x / 2.5|y", `in f02: left out "c"`},
		{[]string{"a,b\n1,2\n", "3,4\n5,6\n"}, "a:number b:number / 1|2 / 3|4 / 5|6", "in f01: found no header"},
		{[]string{"a,b\n1,\n", "a,b\n2,2024-01-01\n"}, "a:number b:time / 1|_ / 2|1704067200", ""},
		{[]string{"a,b\n1,7\n", "a,b\n2,7B\n3,low\n4,high\n"}, "a:number b:text / 1|7 / 2|7B / 3|low / 4|high", ""},
		{[]string{measured, "x,y\n02134,1\n00501,2\n"}, "x:text y:number / " + strings.ReplaceAll(strings.ReplaceAll(measured[4:], ",", "|"), "\n", " / ") + "02134|1 / 00501|2", ""},
		{[]string{"t,y\n01:00:00,1\n", "t,y\n25:00:00,2\n"}, "t:number y:number / 3600|1 / 90000|2", ""},
		{[]string{"1 1:2\n", "", "0 7:1\n"}, "label:number / 1|1:2 / 0|7:1", "in f01: skipped it"},
		{[]string{"x,y\nunknown,1\n", measured}, `f00: line 2, column 1 ("x")`, ""},
		{[]string{"a,b\n1,2\n", "a,c\n1,2\n"}, "f01: " + errFileMismatch.Error(), ""},
		{[]string{"a,b\n1,2\n", "1,2,3\n4,5,6\n"}, "f01: " + errFileMismatch.Error(), ""},
		{[]string{"a,b\n1,2%\n2,3%\n", "a,b\n1,2\n"}, "f01: " + errFileMismatch.Error(), ""},
		{[]string{"a,b\n1,2\n", "a,b\n1,2\n3\n4,5\n", "a,b\n1,2,3\n4,5\n6,7\n"}, "f01: line 3", ""},
		{[]string{"", ""}, "f01: the file is empty", ""},
	} {
		paths := writeNumberedFiles(t, c.files...)
		for _, ranks := range []int{1, 2, 5} {
			got, failure := readOnRanks(t, ranks, paths)
			if failure == "" && (got.String() != c.expected || !strings.Contains(got.notes, c.note)) || failure != "" && !strings.HasPrefix(failure, c.expected) {
				t.Errorf("%q on %d ranks: got %q with %q, and %q", c.files, ranks, got, got.notes, failure)
			}
		}
	}
}

func TestRanksReadEveryRowOnceAndInOrder(t *testing.T) {
	text, rows := generateQuotedTable(30_000, "\n")
	late := "a,b\n" + strings.Repeat("1,\n", 100_000) + "2,x\n"
	var many, numbers []string
	for i := range maxOpenTextFiles + openBatchSize + 9 {
		many, numbers = append(many, fmt.Sprintf("a,b\n%d,2\n", i)), append(numbers, fmt.Sprint(i, "|2"))
	}
	for name, files := range map[string][]string{
		"large files": {text, compress(t, "gzip", text), text}, "many files": many, "a late value": {late},
	} {
		paths := writeNumberedFiles(t, files...)
		expected, _ := readOnRanks(t, 1, paths)
		if name == "large files" && !slices.Equal(expected.rows, slices.Concat(rows, rows, rows)) || name == "many files" && !slices.Equal(expected.rows, numbers) || len(expected.rows) == 0 {
			t.Errorf("%s: one process read %d rows", name, len(expected.rows))
		}
		for _, ranks := range []int{2, 7} {
			if got, failure := readOnRanks(t, ranks, paths); got.String() != expected.String() {
				t.Errorf("%s: %d ranks read %d rows of %s, expected %d of %s; %s", name, ranks, len(got.rows), got.columns, len(expected.rows), expected.columns, failure)
			}
		}
	}
}

// writeTree changes to a new directory that holds the given files, by path.
func writeTree(t *testing.T, files map[string]string) {
	t.Chdir(t.TempDir())
	for path, text := range files {
		requireNoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
		requireNoError(t, os.WriteFile(path, []byte(text), 0o600))
	}
}

func TestExpand(t *testing.T) {
	files := map[string]string{}
	for path := range strings.FieldsSeq("f0 f1 .hidden _SUCCESS a[1] d/b/2 d/b/.2.crc d/a d/_tmp/1 d/_k=1/3 empty/_metadata _delta/_delta_log/0 _delta/1") {
		files[path] = ""
	}
	writeTree(t, files)
	for _, test := range []struct {
		names, expected string
		err             error
	}{
		{"*", "a[1] d/_k=1/3 d/a d/b/2 f0 f1", nil},
		{"a[1] - f?", "a[1] - f0 f1", nil},
		{"d/ _SUCCESS", "d/_k=1/3 d/a d/b/2 _SUCCESS", nil},
		{"d/*/*", "d/_k=1/3 d/b/2", nil},
		{"d/_t*/*", "d/_tmp/1", nil},
		{"g*", "", errNoFiles},
		{"empty", "", errNoFiles},
		{"./d/a d", "", errDuplicatePath},
		{"_delta", "", errVersionedData},
	} {
		paths, err := Expand(strings.Fields(test.names))
		if got := filepath.ToSlash(strings.Join(paths, " ")); got != test.expected || !errors.Is(err, test.err) {
			t.Errorf("%s: got %q and %v", test.names, got, err)
		}
	}
}

func TestPartitionKeysAreColumns(t *testing.T) {
	writeTree(t, map[string]string{
		"run=1/year=2023/city=New%20York/a":           "x,y\n1,2\n3,4\n",
		"run=1/year=2024/city=" + hiveNull + "/a":     "y,x\n6,5\n",
		"run=1/year=2024/city=Oslo/extra=1/k=v.jsonl": `{"x": 7}`,
	})
	paths, err := Expand([]string{"run=1"})
	requireNoError(t, err)
	const expected = "x:number y:number year:number city:text / 1|2|2023|New York / 3|4|2023|New York / 7|_|2024|Oslo / 5|6|2024|_"
	for _, ranks := range []int{1, 3} {
		if got, failure := readOnRanks(t, ranks, paths); got.String() != expected || !strings.Contains(got.notes, `"extra"`) {
			t.Errorf("%d ranks: got %s with notes %q, and %q", ranks, got, got.notes, failure)
		}
	}
	// One partition alone has the keys that a model expects.
	s, err := OpenAll(t.Context(), paths[:1], Options{Expect: []Column{{Name: "x"}, {Name: "City"}}})
	requireNoError(t, err)
	defer s.Close()
	if got, err := scanAll(t, s, Empty, 0); err != nil || got.String() != "x:number y:number city:text / 1|2|New York / 3|4|New York" {
		t.Errorf("got %s and %v", got, err)
	}
	reject := func(int, *Block) error { return &CellError{Row: 1, Field: 1, Problem: "rejected"} }
	if err := s.Scan(t.Context(), []Field{{Column: 2}, {Column: 1}}, 1, Sink{Commit: reject}); !strings.Contains(fmt.Sprint(err), `line 3, column 2 ("y")`) {
		t.Errorf("got %v", err)
	}
}

func TestOpeningIsCancellable(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for name, path := range map[string]string{
		"xlsx": writeWorkbook(t, [][]any{{"a", "b"}, {1, 2}}), "Parquet": writeTempFile(t, encodeParquet(t, make([]parquetRow, 2))), "JSON Lines": writeTempFile(t, `{"a": 1}`),
	} {
		if _, err := OpenAll(ctx, []string{path}, Options{}); !errors.Is(err, context.Canceled) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
