package table

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

// generateQuotedTable returns a table of several chunks, with line breaks in quotes and bare quotes, and its rows.
func generateQuotedTable(n int, lineEnd string) (text string, rows []string) {
	r := rand.New(rand.NewPCG(3, 4))
	spellings := [][2]string{
		{"plain", "plain"}, {`"plain"`, "plain"}, {`"a,b"`, "a,b"}, {`5'10"`, `5'10"`}, {`""`, "_"}, {`"""q"""`, `"q"`},
		{"\"x\n1,2,y\n\"", "x\n1,2,y"}, {strings.Repeat("long", 9) + "a", strings.Repeat("long", 9) + "a"},
	}
	var b strings.Builder
	b.WriteString("id,x,text" + lineEnd)
	for i := range n {
		x, s := strconv.FormatFloat(r.NormFloat64(), 'f', -1, 64), spellings[r.IntN(len(spellings))]
		if i/10000%2 == 1 {
			s[0] = fmt.Sprint("level ", r.IntN(20000))
			s[1] = s[0]
		}
		fmt.Fprint(&b, i, ",", x, ",", s[0], lineEnd)
		rows = append(rows, fmt.Sprint(i, "|", x, "|", s[1]))
	}
	return b.String(), rows
}

func compress(t *testing.T, format, text string) string {
	var out bytes.Buffer
	var w io.WriteCloser
	switch format {
	case "gzip":
		w, _ = gzip.NewWriterLevel(&out, gzip.BestSpeed)
	case "zstd":
		w, _ = zstd.NewWriter(&out)
	default:
		return text
	}
	if _, err := io.WriteString(w, text); err != nil {
		t.Fatal(err)
	}
	w.Close()
	return out.String()
}

// feedStdin makes standard input a pipe that gives text, and stays open if hang is set.
func feedStdin(t *testing.T, text string, hang bool) {
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	old := os.Stdin
	os.Stdin = r
	t.Cleanup(func() {
		os.Stdin = old
		w.Close()
		r.Close()
	})
	go func() {
		if _, err := io.WriteString(w, text); err == nil && !hang {
			w.Close()
		}
	}()
}

func TestEveryRowOnceAndInOrder(t *testing.T) {
	for _, lineEnd := range []string{"\n", "\r\n", "\r"} {
		text, expected := generateQuotedTable(40000, lineEnd)
		for _, format := range []string{"plain", "gzip", "zstd"} {
			s := mustOpen(t, writeTempFile(t, compress(t, format, text)), Options{})
			for threads := 1; threads <= 2; threads++ {
				if got, err := scanAll(t, s, Empty, threads); err != nil || !slices.Equal(got.rows, expected) || s.Progress() != 1 {
					t.Errorf("%q, %s, %d threads: %d rows, %v", lineEnd, format, threads, len(got.rows), err)
				}
			}
		}
	}
}

func TestStandardInput(t *testing.T) {
	text, expected := generateQuotedTable(150000, "\n") // more than a spool keeps in memory
	directory := t.TempDir()
	t.Setenv("TMPDIR", directory)
	for _, onePass := range []bool{false, true} {
		feedStdin(t, text, false)
		s := mustOpen(t, "-", Options{OnePass: onePass})
		for pass := range 2 {
			got, err := scanAll(t, s, Empty, 0)
			if onePass && pass == 1 {
				checkErrorContains(t, err, "standard input", "second time")
			} else if err != nil || !slices.Equal(got.rows, expected) {
				t.Errorf("pass %d: %d rows, %v", pass, len(got.rows), err)
			}
		}
		s.Close()
		if left, _ := os.ReadDir(directory); len(left) > 0 {
			t.Errorf("left %v behind", left)
		}
	}
}

func TestCancelWhileAPipeStalls(t *testing.T) {
	text, _ := generateQuotedTable(10000, "\n")
	feedStdin(t, text[:chunkBytes*3/2-99999], true)
	s := mustOpen(t, "-", Options{})
	ctx, cancel := context.WithCancel(t.Context())
	err := s.Scan(ctx, allFields(s, Empty), 0, Sink{Commit: func(int, *Block) error {
		cancel()
		return nil
	}})
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestCancelWhileOpeningAStalledPipe(t *testing.T) {
	feedStdin(t, "a,b\n1,2\n", true)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := openSource(ctx, "-", Options{}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestTruncatedGzipIsAnError(t *testing.T) {
	text, _ := generateQuotedTable(40000, "\n")
	packed := compress(t, "gzip", text)
	_, err := readFile(t, writeTempFile(t, packed[:len(packed)/2]), Options{})
	checkErrorContains(t, err, "cut short")
}

func TestSinkErrorsAreLocatedInFileOrder(t *testing.T) {
	text, _ := generateQuotedTable(40000, "\r\n")
	line := 1 + strings.Count(text[:strings.Index(text, "\n25000,")+1], "\n")
	path := writeTempFile(t, text+"a ragged,row\n1,2,3\n")
	for _, part := range []share{wholeFile, {0.5, 1}} {
		s := mustOpen(t, path, Options{})
		s.share = part
		err := s.Scan(t.Context(), []Field{{Column: 2}, {Column: 0}}, 0, Sink{Process: func(_ int, b *Block) error {
			for r := range b.Rows {
				if b.Values[2*r+1] >= 25000 {
					return &CellError{Row: r, Field: 1, Problem: "too large"}
				}
			}
			return nil
		}})
		checkErrorContains(t, err, fmt.Sprintf(`%s: line %d, column 1 ("id"): too large`, path, line))
	}
}

func readParts(t testing.TB, path string, parts int) (rows []string) {
	for part := range parts {
		s := mustOpen(t, path, Options{})
		s.share = share{float64(part) / float64(parts), float64(part+1) / float64(parts)}
		got, err := scanAll(t, s, Empty, 0)
		if err != nil {
			t.Fatal(err)
		}
		rows = append(rows, got.rows...)
	}
	return rows
}

func TestSharesCoverEveryRow(t *testing.T) {
	for _, n := range []int{2, 300, 130000} {
		text, expected := generateQuotedTable(n, "\r\n")
		if got := readParts(t, writeTempFile(t, text), 7); !slices.Equal(got, expected) {
			t.Errorf("%d rows: got %d", n, len(got))
		}
		if got := readParts(t, writeTempFile(t, compress(t, "zstd", text)), 3); !slices.Equal(got, expected) {
			t.Errorf("%d rows, compressed: got %d", n, len(got))
		}
	}
}

func TestWideRows(t *testing.T) {
	row := func(i int) string { return strings.Repeat(fmt.Sprint(i, ".25,"), 29999) + "1" }
	got := mustRead(t, writeTempFile(t, joinLines(40, row)), Options{})
	for i := range 40 {
		if got.rows[i] != strings.ReplaceAll(row(i), ",", "|") {
			t.Fatalf("row %d is wrong", i)
		}
	}
}

func TestLIBSVM(t *testing.T) {
	text := "# made by hand\n+1 1:0.5 7:-2e3 \n\n-1\r\n2.5\t3:1  0:4 # unsorted\n0 qid:3 67108863:1\n 2:1 1e+05:1\n"
	got := mustRead(t, writeTempFile(t, text), Options{})
	if expected := "label:number / 1|1:0.5|7:-2000 / -1 / 2.5|0:4|3:1 / 0|67108863:1 / _|2:1|100000:1"; got.String() != expected {
		t.Errorf("got %s", got)
	}
	many := joinLines(60000, func(i int) string { return fmt.Sprintf("%d %d:1 %d:0.125", i%3, i, i+1) })
	if got := readParts(t, writeTempFile(t, many), 3); strings.Join(got, "\n")+"\n" != strings.ReplaceAll(many, " ", "|") {
		t.Errorf("got %d rows", len(got))
	}
	for line, expected := range map[string]string{
		"1 4000000000:1": "limit", "1 67108864:1": "limit", "1 -1:1": "whole index", "1 1.5:1": "whole index", "1 2": "INDEX:VALUE",
		"1 2:": "finite", "1 2:nan": "finite", "1 2:1:1": "finite", "1 2:1 2:3": "twice", "1,2 3:1": "label", "1 2: 3": "finite",
		`1 1:1 2:"12`: "finite",
	} {
		_, err := readFile(t, writeTempFile(t, "1 1:1\n"+line+"\n"), Options{})
		checkErrorContains(t, err, "line 2", expected)
	}
}

// fuzzChunking checks that a file reads the same in small chunks as in one.
func fuzzChunking(t *testing.T, head, body string) {
	path := writeTempFile(t, head+strings.Repeat(body, 1+2*footerReserve/(1+len(body))))
	var results [2]scanResult
	var errs [2]error
	for i := range results {
		s, err := openSource(t.Context(), path, Options{})
		if err != nil {
			return
		}
		defer s.Close()
		_, _ = scanAll(t, s, Empty, 1) // settles the kinds; the scans compared come next
		switch f := s.format.(type) {
		case *delimited:
			f.file.chunkLength = f.file.chunkLength>>(5*i) + 1
		case *libsvmFile:
			f.file.chunkLength = f.file.chunkLength>>(5*i) + 1
		}
		results[i], errs[i] = scanAll(t, s, Text, 1+i)
	}
	// A footer, and the blank lines that end a single column, are sought only in the last chunk.
	if notes := results[0].notes + results[1].notes; strings.Contains(notes, "below the table") || strings.Contains(notes, "totals") {
		return
	}
	for i := range results {
		for r := &results[i]; len(r.rows) > 0 && (r.rows[len(r.rows)-1] == "_" || r.rows[len(r.rows)-1] == "```"); {
			r.rows = r.rows[:len(r.rows)-1]
		}
	}
	if fmt.Sprint(errs[0]) != fmt.Sprint(errs[1]) || !slices.Equal(results[0].rows, results[1].rows) {
		t.Errorf("whole: %d rows, %v\nin chunks: %d rows, %v", len(results[0].rows), errs[0], len(results[1].rows), errs[1])
	}
}

func FuzzDelimited(f *testing.F) {
	f.Add("a,b\n", "1,\"x\ny\"\r\n2.5e3,5'1\"\n")
	f.Add("\ufeffTitle\n\nd;n;p\n;kg;%\n", "1/13/2024 6:30 pm;1.234,5;(7%)\n# note\n")
	f.Add("", "  1  \"a b\"\t$3\n31 Jan 2024 x 0.12345678901234567\n")
	f.Add("", "\n0A\r\n00\n")
	f.Add("x\n", "1\n\nNA\nTotal\n")
	f.Fuzz(fuzzChunking)
}

func FuzzLIBSVM(f *testing.F) {
	f.Add("+1 1:0.5 7:-2e3 \n-1\r\n")
	f.Add("2.5\t3:1  0:4 # c\n0 qid:3 9:0.12345678901234567\n")
	f.Fuzz(func(t *testing.T, body string) { fuzzChunking(t, "1 1:1\n", body) })
}
