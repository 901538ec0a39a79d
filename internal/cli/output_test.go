package cli

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"
)

const fitPrice = "fit houses.csv --target price "

// setUpHouses moves to a directory with houses.csv and its copy, other.csv.
func setUpHouses(t *testing.T) {
	t.Helper()
	rows := expectSuccess(t, "example", "--rows", "200")
	inTempDir(t, "houses.csv", rows, "other.csv", rows)
}

func expectExit(t *testing.T, code int, line string) commandResult {
	t.Helper()
	result := runCommand(t, strings.Fields(line)...)
	if result.code != code {
		t.Fatalf("%s: exited with %d, expected %d: %s", line, result.code, code, result.stderr)
	}
	return result
}

func expectContents(t *testing.T, path string, expected []byte) {
	t.Helper()
	if !bytes.Equal(readFile(t, path), expected) {
		t.Errorf("%s has unexpected contents", path)
	}
}

func decodeSaved(t *testing.T, result commandResult) (saved savedModel) {
	t.Helper()
	if err := json.Unmarshal([]byte(result.stdout), &saved); err != nil {
		t.Fatal(err)
	}
	return saved
}

func TestOutputReplacesOnlyItsOwnKind(t *testing.T) {
	setUpHouses(t)
	expectExit(t, exitOK, fitPrice+"-o applied")
	const limited = " --method gd --max-steps 2 "
	commands := []struct {
		kind fileKind
		line string
		code int
	}{
		{modelFile, fitPrice + "-o ", exitOK},
		{modelFile, "lm train houses.csv --layers 1 --width 8 --context 4 --steps 2 -o ", exitOK},
		{checkpointFile, fitPrice + "-o " + os.DevNull + limited + "--checkpoint ", exitNotConverged},
		{traceFile, "minimize x^2 --start x=1 --trace ", exitOK},
		{reportFile, "minimize x^2+y^2+z^2 --start x=1,y=1,z=1 --report ", exitOK},
		{predictionsFile, "predict applied houses.csv -o ", exitOK},
	}
	existing := map[fileKind][]byte{foreignFile: []byte("prediction,actual\n1,2\n"), "": nil}
	for i, command := range commands {
		expectExit(t, command.code, fmt.Sprint(command.line, i))
		existing[command.kind] = readFile(t, fmt.Sprint(i))
	}
	for _, command := range commands {
		for kind, contents := range existing {
			for _, mode := range []os.FileMode{0o644, 0o444} {
				_ = os.Remove("out")
				if err := os.WriteFile("out", contents, mode); err != nil {
					t.Fatal(err)
				}
				line := command.line + "out"
				if mode == 0o444 || kind != command.kind && kind != "" {
					expectExit(t, exitBadUsage, line)
					expectContents(t, "out", contents)
					if kind != foreignFile {
						continue
					}
					line += " --force"
				}
				expectExit(t, command.code, line)
				if actual := detectFileKind("out"); actual != command.kind {
					t.Errorf("%s over %s left %s", line, kind, actual)
				}
			}
		}
	}
}

func TestOutputNeverReplacesAnInput(t *testing.T) {
	setUpHouses(t)
	before := readFile(t, "houses.csv")
	stdin, err := os.Open("houses.csv")
	if err = errors.Join(err, os.Link("houses.csv", "hard"), os.Symlink("absent", "dangling")); err != nil {
		t.Skip(err)
	}
	original := os.Stdin
	os.Stdin = stdin
	defer func() { os.Stdin, _ = original, stdin.Close() }()
	for _, line := range []string{
		"fit - --target price -o houses.csv", "lm train - -o houses.csv", fitPrice + "--trace hard", fitPrice + "-o dangling --trace absent",
		"diagnose other.csv --target price --validation houses.csv --report houses.csv",
	} {
		expectExit(t, exitBadUsage, line+" --force")
	}
	expectContents(t, "houses.csv", before)
}

func TestUnconvergedModelIsSavedBesideAConvergedOne(t *testing.T) {
	setUpHouses(t)
	const unconverged = fitPrice + "--method gd --max-steps 1 --json "
	expectExit(t, exitOK, fitPrice+"-o m.bin")
	good := readFile(t, "m.bin")
	for _, line := range []string{unconverged, fitPrice + "--hidden 4 --epochs 100000 --validation 0 --max-time 1ms --json "} {
		result := expectExit(t, exitNotConverged, line+"-o m.bin")
		if saved := decodeSaved(t, result); saved.Path != "m.unconverged.bin" || !strings.Contains(result.stderr, saved.Path) {
			t.Errorf("saved %+v, and said %q", saved, result.stderr)
		}
		expectContents(t, "m.bin", good)
	}
	for _, command := range []string{"predict %s houses.csv -q", "eval %s houses.csv --json"} {
		for path, expected := range map[string]bool{"m.bin": false, "m.unconverged.bin": true} {
			if result := expectExit(t, exitOK, fmt.Sprintf(command, path)); strings.Contains(result.stderr, "warning:") != expected {
				t.Errorf("%s with %s said %q", command, path, result.stderr)
			}
		}
	}
	// With --force it replaces the model, and after that there is no converged one to keep.
	for _, flags := range []string{"-o m.bin --force", "-o m.bin"} {
		if saved := decodeSaved(t, expectExit(t, exitNotConverged, unconverged+flags)); saved.Path != "m.bin" {
			t.Errorf("%s saved %+v", flags, saved)
		}
	}
}

func TestDefaultNameKeepsAModelOfEachTarget(t *testing.T) {
	setUpHouses(t)
	var models [][]byte
	for i, flags := range []string{"price", "area", "viewings", "viewings --l2 1", "viewings --l2 2"} {
		saved := decodeSaved(t, expectExit(t, exitOK, "fit houses.csv --json --target "+flags))
		if i > 0 {
			expectContents(t, saved.Previous, models[i-1])
		}
		models = append(models, readFile(t, saved.Path))
	}
	for i, name := range map[int]string{0: "model.older", 1: "model.older.2", 3: "model.previous", 4: "model"} {
		expectContents(t, name+".safetensors", models[i])
	}
}

func TestCheckpointOfAnotherJobNeedsForce(t *testing.T) {
	setUpHouses(t)
	const line = fitPrice + "--method gd --checkpoint c --max-steps 2 "
	expectExit(t, exitNotConverged, line)
	before := readFile(t, "c")
	for _, change := range []string{"--l2 0.1", "--ignore area", "--lr 0.01", "--seed 3", "--hidden 4"} {
		expectExit(t, exitBadUsage, line+change)
	}
	expectContents(t, "c", before)
	expectExit(t, exitNotConverged, line+"--max-steps 3")
	expectExit(t, exitNotConverged, line+"--max-steps 4 --l2 0.1 --force")
	if step := savedStep(t, "c"); step != 4 {
		t.Errorf("the checkpoint is at step %d, expected 4", step)
	}
}

func TestFailedWriteOfAnotherOutputKeepsTheModel(t *testing.T) {
	if _, err := os.Stat("/dev/full"); err != nil {
		t.Skip(err)
	}
	setUpHouses(t)
	const line = fitPrice + "--method gd --lr 1e-3 --max-steps 3000 --json -o "
	expectExit(t, exitNotConverged, line+"expected")
	for _, flag := range []string{"trace", "checkpoint", "report"} {
		result := expectExit(t, exitBadData, line+flag+" --"+flag+" /dev/full")
		if steps := decodeResult(t, result.stdout).Steps; steps != 3000 {
			t.Errorf("--%s: the run ended at step %d", flag, steps)
		}
		expectContents(t, flag, readFile(t, "expected"))
	}
}

func TestScheduleResumesWithMoreSteps(t *testing.T) {
	setUpHouses(t)
	for i, flags := range []string{"--formula price~a*area^b --start a=1000,b=1 --batch 64", "--method gd --lr 0.3 --schedule cosine"} {
		line := fmt.Sprint(fitPrice, flags, " --json --resume --checkpoint ", i)
		expectExit(t, exitNotConverged, line+" --max-steps 20")
		for _, limit := range []string{" --max-steps 40", ""} {
			result := runCommand(t, strings.Fields(line+limit)...)
			if !slices.Contains([]int{exitOK, exitNotConverged}, result.code) || decodeResult(t, result.stdout).Steps < 40 {
				t.Errorf("%s%s: %+v", line, limit, result)
			}
		}
	}
}

func TestTimeLimitCancelsReading(t *testing.T) {
	inTempDir(t)
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	original := os.Stdin
	os.Stdin = reader
	defer func() { os.Stdin, _, _ = original, writer.Close(), reader.Close() }()
	go func() {
		_, err := writer.WriteString("x,y\n")
		for ; err == nil; time.Sleep(10 * time.Millisecond) {
			_, err = writer.WriteString(strings.Repeat("1.0000000000000000000000001,2\n", 2000))
		}
	}()
	// The pipe never ends, so only the time limit can end the command.
	result := decodeResult(t, expectExit(t, exitNotConverged, "fit - --target y --max-time 70ms --json").stdout)
	if result.Status != "max_time" || !strings.Contains(result.Reason, "70ms") {
		t.Errorf("got %+v", result)
	}
}
