package cli

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/descent/descent/internal/ingest"
	"github.com/descent/descent/internal/table"
)

func treatFilesAsLarge(t *testing.T) {
	prefersFloat32 = func(*table.Source) bool { return true }
	t.Cleanup(func() { prefersFloat32 = ingest.IsLarge })
}

func TestNearExactFitFallsBackToFloat64(t *testing.T) {
	treatFilesAsLarge(t)
	inTempDir(t, "data.csv", csvOf("year,square,a,b,y,rough", 3000, func(i int, a, b float64) string {
		year := 1990 + float64(i%31) + a/7
		return fmt.Sprint(year, ",", year*year, ",", a, ",", b, ",", 1e6+4e3*year-year*year+3e4*a-2e4*b+wobble(i)/100, ",", a+wobble(i))
	}))
	for _, features := range []string{"year,square,a,b", "a,b,square,year --loss huber --huber-delta 1"} {
		line := strings.Fields("fit data.csv --target y --features " + features)
		expected := runJSON(t, "fit", "data.csv", "--target", "y", "--ignore", "rough", "--method", "exact").Loss
		for _, got := range []*resultJSON{runJSON(t, line...), jsonOnRanks(t, 2, line...)} {
			expectClose(t, "the loss", got.Loss, expected, 1e-7)
			if !got.hasNote("float64") {
				t.Errorf("the notes are %q", got.Notes)
			}
		}
		streamed := expectSuccess(t, append(line, "--trace", "-")...)
		expectSuccess(t, append(line, "--trace", "trace.csv")...)
		if file := string(readFile(t, "trace.csv")); strings.Count(streamed, "step") != 1 || strings.Count(file, "\n0,") != 1 {
			t.Errorf("the traces are\n%s\n%s", streamed, file)
		}
	}
	if got := runJSON(t, "fit", "data.csv", "--target", "rough", "--features", "a,b"); got.hasNote("float64") {
		t.Errorf("a rough fit was widened: %q", got.Notes)
	}
}

// stepZeroHook is a trace's writer that calls itself when a run starts from the beginning.
type stepZeroHook func()

func (f stepZeroHook) Write(p []byte) (int, error) {
	if bytes.HasPrefix(p, []byte("0,")) {
		f()
	}
	return len(p), nil
}

func TestFloat64FallbackResumes(t *testing.T) {
	treatFilesAsLarge(t)
	inTempDir(t, "data.csv", csvOf("a,b,y", 3000, func(i int, a, b float64) string {
		return fmt.Sprint(a, ",", a+b/3, ",", 3e4*a-2e4*b+wobble(i)/100)
	}))
	const line = "fit data.csv --target y --method gd "
	whole := runJSON(t, strings.Fields(line+"-o unbroken")...)
	resume := strings.Fields(line + "--checkpoint saved --resume -o resumed")
	expectFailure(t, exitNotConverged, append(resume, "--max-steps", "2")) // in float32
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	if code := Run(ctx, append(resume, "--trace", "-"), stepZeroHook(cancel), io.Discard); code != exitInterrupted { // in float64
		t.Fatalf("exited with %d", code)
	}
	step, before := savedStep(t, "saved"), readFile(t, "saved")
	got := runCommand(t, append(resume, "--l2", "1e-30")...)
	if got.code != exitBadData || !strings.Contains(got.stderr, "job: l2 was") || !bytes.Equal(before, readFile(t, "saved")) {
		t.Errorf("another job exited with %d: %s", got.code, got.stderr)
	}
	if trace := expectSuccess(t, append(resume, "--trace", "-")...); !whole.hasNote("float64") || !strings.HasPrefix(trace, fmt.Sprint("step,loss,grad_norm,lr\n", step, ",")) {
		t.Errorf("the notes are %q, and the trace %.200s", whole.Notes, trace)
	}
	if !bytes.Equal(readFile(t, "resumed"), readFile(t, "unbroken")) {
		t.Error("the resumed fit gave another model")
	}
	expectClose(t, "the loss on two ranks", jsonOnRanks(t, 2, resume...).Loss, whole.Loss, 1e-7)
}
