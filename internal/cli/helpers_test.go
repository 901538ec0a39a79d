package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
)

// An commandResult is what a command line printed and returned.
type commandResult struct {
	code           int
	stdout, stderr string
}

// runCommand runs a command line in the current directory.
func runCommand(t *testing.T, args ...string) commandResult {
	t.Helper()
	var stdout, stderr bytes.Buffer
	code := Run(t.Context(), args, &stdout, &stderr)
	return commandResult{code, stdout.String(), stderr.String()}
}

// expectSuccess runs a command line that must exit with 0, and returns its standard output.
func expectSuccess(t *testing.T, args ...string) string {
	t.Helper()
	got := runCommand(t, args...)
	if got.code != exitOK {
		t.Fatalf("%q exited with %d: %s", args, got.code, got.stderr)
	}
	return got.stdout
}

// expectFailure runs a command line that must exit with code and a message that holds each of the words.
func expectFailure(t *testing.T, code int, args []string, words ...string) {
	t.Helper()
	got := runCommand(t, args...)
	if got.code != code {
		t.Errorf("%q exited with %d, expected %d: %s", args, got.code, code, got.stderr)
	}
	for _, word := range words {
		if !strings.Contains(got.stderr, word) {
			t.Errorf("%q said %q, which lacks %q", args, got.stderr, word)
		}
	}
}

// resultJSON is the JSON of fit, eval or minimize.
type resultJSON struct {
	Status, Reason, Point   string
	Loss, L1, L2            float64
	ValidationLoss          float64 `json:"validation_loss"`
	LossName                string  `json:"loss_name"`
	Steps, Rows, Rank       int
	Params                  map[string]float64
	StdErrors               map[string]float64 `json:"std_errors"`
	Notes                   []string
	RMSE, R2, Accuracy, AUC float64
	LogLoss                 float64 `json:"log_loss"`
}

func (p *resultJSON) hasNote(words string) bool {
	return strings.Contains(strings.Join(p.Notes, "\n"), words)
}

func decodeResult(t *testing.T, text string) *resultJSON {
	t.Helper()
	var p resultJSON
	if err := json.Unmarshal([]byte(text), &p); err != nil {
		t.Fatalf("%v in %q", err, text)
	}
	return &p
}

// runJSON runs a command line with --json, which must succeed.
func runJSON(t *testing.T, args ...string) *resultJSON {
	t.Helper()
	return decodeResult(t, expectSuccess(t, append(args, "--json")...))
}

// inTempDir moves the test to a new directory that holds the given files: name, contents, name, contents.
func inTempDir(t *testing.T, files ...string) {
	t.Helper()
	dir := t.TempDir()
	t.Chdir(dir)
	for i := 0; i < len(files); i += 2 {
		if err := os.WriteFile(filepath.Join(dir, files[i]), []byte(files[i+1]), 0o644); err != nil {
			t.Fatal(err)
		}
	}
}

// expectClose checks a value to a relative tolerance.
func expectClose(t *testing.T, what string, got, expected, tolerance float64) {
	t.Helper()
	if !(math.Abs(got-expected) <= tolerance*math.Abs(expected)) {
		t.Errorf("%s is %.12g, expected %.12g within %g", what, got, expected, tolerance)
	}
}

// buildCommand returns the path of the binary, for tests that need a process of its own under Unix.
func buildCommand(t *testing.T) string {
	t.Helper()
	if runtime.GOOS == "windows" || testing.Short() {
		t.Skip("it builds the command, and needs Unix")
	}
	binary := filepath.Join(t.TempDir(), "descent")
	if output, err := exec.CommandContext(t.Context(), "go", "build", "-ldflags=-s", "-o", binary, "../../cmd/descent").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	return binary
}

func readFile(t *testing.T, path string) []byte {
	t.Helper()
	contents, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return contents
}

// A countdownContext is a context that ends once it has been asked so many times whether it has.
type countdownContext struct {
	context.Context
	cancel    func()
	remaining atomic.Int64
}

func (f *countdownContext) Err() error {
	if f.remaining.Add(-1) == 0 {
		f.cancel()
	}
	return f.Context.Err()
}

func newCountdownContext(t *testing.T, length int64) *countdownContext {
	f := &countdownContext{}
	f.Context, f.cancel = context.WithCancel(t.Context())
	f.remaining.Store(length)
	return f
}

// runWithCountdown returns the exit code, and how often the context was asked.
func runWithCountdown(t *testing.T, length int64, args []string) (code int, asked int64) {
	f := newCountdownContext(t, length)
	defer f.cancel()
	return Run(f, args, io.Discard, io.Discard), length - f.remaining.Load()
}
