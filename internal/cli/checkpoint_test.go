package cli

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/descent/descent/internal/tensorfile"
)

// resumableFits lists every route that a fit can take.
var resumableFits = map[string]string{
	"network":             "data.csv --target y --hidden 16,8 --epochs 8",
	"network of classes":  "data.csv --target label --ignore y --hidden 8 --dropout 0.2 --batch 50 --accumulate 3 --patience 4 --epochs 30",
	"network with pilot":  "data.csv --target y --hidden 8 --loss huber --l1 0.001 --epochs 4",
	"network by L-BFGS":   "data.csv --target y --hidden 4 --activation tanh --method lbfgs --epochs 25",
	"125 steps an epoch":  "data.csv --target y --hidden 8 --validation 0 --batch 8 --epochs 3 --method prodigy",
	"sparse network":      "data.svm --hidden 8,8 --epochs 3",
	"linear":              "data.csv --target label --ignore y",
	"linear from samples": "long.csv --target y",
	"lasso":               "data.csv --target label --ignore y --l1 0.01",
	"quantile":            "data.csv --target y --loss quantile",
	"gd":                  "data.csv --target y --method gd --lr 0.1",
	"nesterov":            "data.csv --target y --method nesterov",
	"adaptive-gd":         "data.csv --target label --ignore y --method adaptive-gd",
	"lbfgs":               "data.csv --target label --ignore y --method lbfgs --validation 0.2",
	"fista":               "data.csv --target y --method fista --l1 0.1",
	"adam in batches":     "data.csv --target y --method adam --batch 8 --epochs 3",
	"batches":             "data.csv --target label --ignore y --batch 32",
	"sparse":              "data.svm --l2 0.001",
	"sparse epochs":       "data.svm --l2 0.001 --epochs 6",
}

func setUpResumableFiles(t *testing.T) {
	t.Helper()
	table := csvOf("a,b,kind,label,y", 1000, func(i int, a, b float64) string {
		return fmt.Sprintf("%.3f,%.3f,k%d,%t,%.3f", a, a+b/3, i%5, a+2*wobble(i) > 0, a*b+a+float64(i%5)+wobble(i))
	})
	long := csvOf("a,b,y", 70_000, func(i int, a, b float64) string { return fmt.Sprintf("%.2f,%.2f,%t", a, b, a+2*wobble(i) > b) })
	sparse := csvOf("1 1:1", 1500, func(i int, a, b float64) string {
		return fmt.Sprintf("%d %d:%.2f %d:%.2f", int(max(0, min(1, 1+a+wobble(i)))), 1+i%7, a, 10+i%1400, b)
	})
	inTempDir(t, "data.csv", table, "long.csv", long, "data.svm", sparse, "changed.csv", strings.Replace(table, ",k1,", ",k2,", 1))
}

// savedStep is the step of a checkpoint, which must be whole, or 0 if there is none.
func savedStep(t *testing.T, path string) int {
	t.Helper()
	if _, err := os.Stat(path); err != nil {
		return 0
	}
	f, err := tensorfile.Load(path)
	if err != nil {
		t.Fatal(err)
	}
	description, err := tensorfile.Description[struct{ Step int }](f)
	if err != nil {
		t.Fatal(err)
	}
	return description.Step
}

func TestResumedFitIsBitwiseEqual(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(3))
	setUpResumableFiles(t)
	for name, flags := range resumableFits {
		t.Run(name, func(t *testing.T) {
			line := func(more ...string) []string { return slices.Concat([]string{"fit"}, strings.Fields(flags), more) }
			steps := runJSON(t, line("-o", "unbroken")...).Steps
			finish := func(checkpoint string) {
				t.Helper()
				expectSuccess(t, line("--checkpoint", checkpoint, "--resume", "--threads", "2", "-o", "resumed")...)
				if !bytes.Equal(readFile(t, "resumed"), readFile(t, "unbroken")) {
					t.Errorf("resuming from step %d of %d gave another model", savedStep(t, checkpoint), steps)
				}
			}
			limited := filepath.Join(t.TempDir(), "limited")
			for i, limit := range slices.Compact([]int{1, max(1, steps*8/15)}) {
				got := runCommand(t, line("--checkpoint", limited, "--resume", "--max-steps", strconv.Itoa(limit), "--threads", strconv.Itoa(1+2*i))...)
				if got.code != exitNotConverged || savedStep(t, limited) != limit {
					t.Fatalf("a limit of %d of %d steps saved step %d, and exited with %d: %s", limit, steps, savedStep(t, limited), got.code, got.stderr)
				}
			}
			finish(limited)

			interrupted := filepath.Join(t.TempDir(), "interrupted")
			_, asked := runWithCountdown(t, 0, line("--checkpoint", interrupted))
			for _, length := range []int64{asked / 3, asked - int64(steps+1)/2} {
				if code, _ := runWithCountdown(t, length, line("--checkpoint", interrupted, "--threads", "1")); code != exitInterrupted {
					t.Fatalf("an interrupt at check %d of %d exited with %d", length, asked, code)
				}
				finish(interrupted)
			}
			if savedStep(t, interrupted) == 0 {
				t.Error("no interrupt left a checkpoint")
			}
		})
	}
}

func TestResumeRefusesAnotherJobsCheckpoint(t *testing.T) {
	setUpResumableFiles(t)
	for base, changes := range map[string]map[string]string{
		"--hidden 8 --epochs 5": {
			"changed.csv": "data", "--hidden 4": "8,4", "--activation tanh": "tanh", "--dropout 0.1": "dropout", "--seed 2": "seed",
			"--l2 0.1": "l2", "--loss quantile": "quantile", "--batch 7": "batch", "--accumulate 2": "batch", "--epochs 6": "schedule",
			"--method adam": "method", "--validation 0.3": "validation", "--patience 2": "patience", "--weight-decay 0.3": "weight decay",
		},
		"--method momentum --lr 0.01": {
			"changed.csv": "data", "--lr 0.02": "0.02", "--method nesterov": "nesterov", "--l2 0.1": "l2", "--ignore b": "data",
			"--hidden 8": "network", "--batch 10": "batch", "--schedule cosine": "schedule",
		},
	} {
		line := strings.Fields("fit --target y --checkpoint saved " + base)
		expectFailure(t, exitNotConverged, append(line, "data.csv", "--max-steps", "3", "--force"))
		before := readFile(t, "saved")
		for change, word := range changes {
			if !strings.HasSuffix(change, ".csv") {
				change += " data.csv"
			}
			got := runCommand(t, slices.Concat(line, strings.Fields(change), []string{"--resume"})...)
			if got.code == exitOK || got.code == exitNotConverged || !strings.Contains(got.stderr, word) || !strings.Contains(got.stderr, "is now") {
				t.Errorf("%s, then %s: exited with %d and said %q, expected a refusal with %q", base, change, got.code, got.stderr, word)
			}
		}
		if !bytes.Equal(before, readFile(t, "saved")) {
			t.Error("a refusal changed the checkpoint")
		}
		if err := os.WriteFile("saved", before[:len(before)-1], 0o644); err != nil {
			t.Fatal(err)
		}
		expectFailure(t, exitBadData, append(line, "data.csv", "--resume"), "truncated")
	}
}

// runWithSignals starts the binary, waits for its descent to begin, and then sends each signal after a random pause.
func runWithSignals(t *testing.T, random *rand.Rand, binary string, args []string, signals ...os.Signal) (code int) {
	t.Helper()
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP) // so that the child does not inherit nohup
	defer signal.Reset(syscall.SIGHUP)
	cmd := exec.CommandContext(t.Context(), binary, append(args, "--trace", "-")...)
	trace, err := cmd.StdoutPipe()
	if err != nil || cmd.Start() != nil {
		t.Fatal("cannot start", binary, err)
	}
	// The trace is not read on meanwhile, so the run cannot get further than a pipe holds.
	if _, err := io.CopyN(io.Discard, trace, 500); err != nil {
		t.Fatal(err)
	}
	for _, s := range signals {
		time.Sleep(time.Duration(random.IntN(3000)) * time.Microsecond)
		_ = cmd.Process.Signal(s) // an earlier one may have ended it
	}
	_, _ = io.Copy(io.Discard, trace)
	_ = cmd.Wait()
	return cmd.ProcessState.ExitCode()
}

func TestSignalsLeaveAValidCheckpoint(t *testing.T) {
	binary := buildCommand(t)
	setUpResumableFiles(t)
	random := rand.New(rand.NewPCG(1, 2))
	for i, flags := range []string{"--hidden 32,32 --dropout 0.1 --batch 4 --epochs 150 --method adamw", "--method adam --batch 1 --epochs 200"} {
		checkpoint := fmt.Sprint("saved", i)
		line := strings.Fields("fit data.csv --target y --checkpoint " + checkpoint + " --resume -o resumed" + strconv.Itoa(i) + " " + flags)
		for _, signals := range [][]os.Signal{
			{os.Kill}, {os.Interrupt}, {syscall.SIGTERM}, {syscall.SIGHUP}, {os.Kill}, {syscall.SIGTERM, os.Kill}, {os.Interrupt, os.Kill}, {os.Interrupt, os.Interrupt},
		} {
			before := savedStep(t, checkpoint)
			code := runWithSignals(t, random, binary, line, signals...)
			after, graceful := savedStep(t, checkpoint), len(signals) == 1 && signals[0] != os.Kill
			if after < before || graceful && (code != exitInterrupted || after == before) {
				t.Fatalf("%v exited with %d, and moved the checkpoint from step %d to %d", signals, code, before, after)
			}
		}
		if _, err := os.Stat("resumed" + strconv.Itoa(i)); err == nil {
			t.Error("an interrupted fit wrote a model")
		}
		expectSuccess(t, line...)
		expectSuccess(t, strings.Fields("fit data.csv --target y -o unbroken "+flags)...)
		if !bytes.Equal(readFile(t, "resumed"+strconv.Itoa(i)), readFile(t, "unbroken")) {
			t.Errorf("%s: the interrupted fit gave another model", flags)
		}
	}
}
