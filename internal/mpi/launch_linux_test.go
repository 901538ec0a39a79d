package mpi_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/descent/descent/internal/checkpoint"
)

// Launchers listen on every interface, so each runs where there is only loopback.
var isolated = []string{"unshare", "--map-root-user", "--net", "sh", "-c", `ip link set lo up; exec "$@"`, "sh"}

var launchers = map[string]string{
	"mpich":   "env MPIR_CVAR_NOLOCAL=1 UCX_TLS=tcp,self UCX_NET_DEVICES=lo mpiexec.mpich -launcher fork -hosts 127.0.0.1 -iface lo",
	"openmpi": "mpiexec.openmpi --allow-run-as-root --oversubscribe --mca pml ob1 --mca btl tcp,self --mca btl_tcp_if_include lo --mca oob_tcp_if_include lo",
}

// A fixture is a directory of data, and the binaries to run in it.
type fixture struct {
	dir, mpi, static string
	launcher         []string
}

func newFixture(t *testing.T) *fixture {
	name := os.Getenv("DESCENT_TEST_MPI")
	if launchers[name] == "" {
		t.Skip("set DESCENT_TEST_MPI to mpich or openmpi to run real launches")
	}
	dir := t.TempDir()
	s := &fixture{dir, filepath.Join(dir, "descent-mpi"), filepath.Join(dir, "descent"), strings.Fields(launchers[name])}
	for _, build := range [][]string{{"CC=mpicc." + name, "go", "build", "-tags", "mpi", "-o", s.mpi}, {"go", "build", "-o", s.static}} {
		if output, err := exec.Command("env", append(build, "../../cmd/descent")...).CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, output)
		}
	}
	s.writeData(t)
	return s
}

// writeData makes shards that are uneven, sorted by level or label, and in part empty.
func (s *fixture) writeData(t *testing.T) {
	const rows, header = 6000, "a,b,city,y,sold,decay\n"
	random := rand.New(rand.NewPCG(1, 2))
	files := map[string]string{"text.txt": strings.Repeat("the quick brown fox jumps over the lazy dog\n", 100), "part-1.csv": "", "part-2.csv": header}
	var table, sparse []string
	for i := range rows {
		a, b, city, class := random.NormFloat64(), random.NormFloat64(), 4*i/rows, 2*i/rows
		z := a - b*b/2 + float64(city)/2
		table = append(table, fmt.Sprintf("%.4f,%.4f,town %d,%.4f,%t,%.4f\n", a, b, city, z+random.NormFloat64()/4, z+random.NormFloat64() > 0, 3*math.Exp(-a/2)+random.NormFloat64()/9))
		sparse = append(sparse, fmt.Sprintf("%d %d:1 %d:%.2f %d:1\n", class, 1+random.IntN(9+class), 20+random.IntN(50), a+float64(class), 100+random.IntN(4000)))
	}
	files["part-0.csv"], files["part-3.csv"], files["sparse.svm"] = header+strings.Join(table[:500], ""), header+strings.Join(table[500:], ""), strings.Join(sparse, "")
	files["tiny.csv"] = header + strings.Join(table[:10], "")
	table[5000] = "oops" + table[5000]
	files["bad.csv"] = header + strings.Join(table, "")
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(s.dir, name), []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
}

type job struct {
	*exec.Cmd
	stdout, stderr outputBuffer
}

// An outputBuffer tells any goroutine whether output has begun.
type outputBuffer struct {
	text    bytes.Buffer
	written atomic.Bool
}

func (s *outputBuffer) Write(p []byte) (int, error) {
	s.written.Store(true)
	return s.text.Write(p)
}

func (s *outputBuffer) String() string { return s.text.String() }

func (s *fixture) start(t *testing.T, args ...string) *job {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	j := &job{Cmd: exec.CommandContext(ctx, isolated[0], slices.Concat(isolated[1:], args)...)}
	j.Dir, j.Stdout, j.Stderr, j.WaitDelay = s.dir, &j.stdout, &j.stderr, 5*time.Second
	j.Cancel = func() error { return j.Process.Signal(syscall.SIGTERM) } // which the launcher passes on
	if err := j.Start(); err != nil {
		t.Fatal(err)
	}
	return j
}

// launch starts a command line on so many ranks, after the given program and its own arguments.
func (s *fixture) launch(t *testing.T, ranks int, line string, program ...string) *job {
	t.Helper()
	return s.start(t, slices.Concat(s.launcher, []string{"-n", strconv.Itoa(ranks)}, program, strings.Fields(line))...)
}

type report struct {
	Loss           float64
	ValidationLoss float64 `json:"validation_loss"`
	Rows, Ranks    int
}

// report waits for success, and for one JSON object.
func (j *job) report(t *testing.T) (r report) {
	t.Helper()
	if err := j.Wait(); err != nil || json.Unmarshal(j.stdout.text.Bytes(), &r) != nil {
		t.Fatalf("%q: %v\n%s%s", j.Args, err, &j.stdout, &j.stderr)
	}
	return r
}

// expectFailure waits for one message that holds the substring, and for the exit code, or any but 0 if that is negative.
func (j *job) expectFailure(t *testing.T, code int, substring string) {
	t.Helper()
	_ = j.Wait()
	got, stderr := j.ProcessState.ExitCode(), j.stderr.String()
	if got == 0 || code >= 0 && got != code || substring != "" && (!strings.Contains(stderr, substring) || strings.Count(stderr, "descent: ") != 1) {
		t.Errorf("exited with %d, expected %d and one message with %q:\n%s", got, code, substring, stderr)
	}
}

func (s *fixture) runSingleProcess(t *testing.T, line string) report {
	t.Helper()
	return s.start(t, append([]string{s.static}, strings.Fields(line)...)...).report(t)
}

// launchAndGetPIDs launches three ranks, and returns once they are descending, with the process ID of each.
func (s *fixture) launchAndGetPIDs(t *testing.T, name, line string, env ...string) (*job, []int) {
	t.Helper()
	script := `echo $$ > ` + name + `.${PMI_RANK:-$OMPI_COMM_WORLD_RANK}; exec env "$@"`
	j := s.launch(t, 3, line+" --trace -", slices.Concat([]string{"sh", "-c", script, "sh"}, env, []string{s.mpi})...)
	waitUntil(t, "a trace", j.stdout.written.Load)
	pids := make([]int, 3)
	for rank := range pids {
		text, _ := os.ReadFile(filepath.Join(s.dir, fmt.Sprint(name, ".", rank)))
		pids[rank], _ = strconv.Atoi(strings.TrimSpace(string(text)))
		if pids[rank] <= 0 {
			t.Fatalf("rank %d left no process ID", rank)
		}
	}
	return j, pids
}

func waitUntil(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting for %s", what)
		}
	}
}

func sendSignal(t *testing.T, s syscall.Signal, pids ...int) {
	t.Helper()
	for _, pid := range pids {
		if err := syscall.Kill(pid, s); err != nil {
			t.Fatal(err)
		}
	}
}

func (s *fixture) hasFile(name string) bool {
	_, err := os.Stat(filepath.Join(s.dir, name))
	return err == nil
}

func checkClose(t *testing.T, what string, got, expected, tolerance float64) {
	t.Helper()
	if !(math.Abs(got-expected) <= tolerance*expected) {
		t.Errorf("%s: got %.12g, expected %.12g", what, got, expected)
	}
}

const longJob = "fit part-*.csv --target y --features a,b,city --hidden 16 --batch 64 --epochs 60 --patience 1000 --threads 1"

func TestLaunches(t *testing.T) {
	s := newFixture(t)
	for name, test := range map[string]func(*testing.T){
		"fits": s.testFits, "failures": s.testFailures, "lost rank": s.testLostRank, "stalled rank": s.testStalledRank, "interrupt": s.testInterrupt,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t)
		})
	}
}

func (s *fixture) testFits(t *testing.T) {
	for line, tolerance := range map[string]float64{
		"fit part-*.csv --target sold --ignore y":                                  1e-7,
		"fit part-*.csv --target y --l1 0.01":                                      1e-7,
		"fit tiny.csv --target y --features a,b":                                   1e-7, // some ranks get no rows
		"fit sparse.svm":                                                           1e-7,
		"fit part-*.csv --formula decay~c*exp(-k*a) --start c=1,k=1":               1e-7,
		"fit part-*.csv --target y --features a,b,city --hidden 16 --epochs 4":     0.02,
		"lm train text.txt --layers 1 --heads 2 --width 16 --context 8 --steps 40": 0.02,
	} {
		line += " --json -o fits.safetensors"
		expected := s.runSingleProcess(t, line)
		for ranks := 1; ranks <= 3; ranks++ {
			got, what := s.launch(t, ranks, line, s.mpi).report(t), fmt.Sprint(line, " on ", ranks)
			checkClose(t, what, got.Loss, expected.Loss, tolerance)
			checkClose(t, what, got.ValidationLoss, expected.ValidationLoss, tolerance)
			if got.Ranks != ranks || got.Rows != expected.Rows {
				t.Errorf("%s: got %+v, expected %+v", what, got, expected)
			}
		}
	}
	const score = "eval score.safetensors part-*.csv --json"
	expected := s.launch(t, 2, "fit part-*.csv --target y --json -o score.safetensors", s.mpi).report(t)
	checkClose(t, "the saved model's loss", s.launch(t, 2, score, s.mpi).report(t).Loss, expected.Loss, 1e-9)
}

func (s *fixture) testFailures(t *testing.T) {
	const line = "fit part-*.csv --target y -o failed.safetensors"
	s.launch(t, 3, "fit bad.csv --target y -o failed.safetensors", s.mpi).expectFailure(t, 1, "bad.csv: line 5002, column 1")
	s.launch(t, 2, line+" --lr 50", s.mpi).expectFailure(t, 3, "diverged")
	s.launch(t, 2, line, s.static).expectFailure(t, -1, "go build -tags mpi")
	// Under another MPI's launcher, the library sees one rank.
	foreign := map[string]string{"mpich": "OMPI_COMM_WORLD_SIZE=2", "openmpi": "PMI_SIZE=2"}[os.Getenv("DESCENT_TEST_MPI")]
	s.start(t, append([]string{"env", foreign, s.mpi}, strings.Fields(line)...)...).expectFailure(t, 2, "another MPI")
	if s.hasFile("failed.safetensors") {
		t.Error("a failed job wrote a model")
	}
}

func (s *fixture) testLostRank(t *testing.T) {
	const line = longJob + " -o lost.safetensors --checkpoint lost.ckpt --resume"
	j, pids := s.launchAndGetPIDs(t, "lost", line)
	sendSignal(t, syscall.SIGSTOP, pids...) // so that a checkpoint falls due before the job can end
	time.Sleep(checkpoint.Interval)
	sendSignal(t, syscall.SIGCONT, pids...)
	waitUntil(t, "a checkpoint", func() bool { return s.hasFile("lost.ckpt") })
	sendSignal(t, syscall.SIGKILL, pids[1])
	j.expectFailure(t, -1, "")
	if s.hasFile("lost.safetensors") {
		t.Fatal("the job ended before it lost a rank")
	}
	got, expected := s.launch(t, 2, line+" --json --trace resumed.csv", s.mpi).report(t), s.runSingleProcess(t, longJob+" --json -o whole.safetensors")
	checkClose(t, "the validation loss after resuming", got.ValidationLoss, expected.ValidationLoss, 0.02)
	if trace, _ := os.ReadFile(filepath.Join(s.dir, "resumed.csv")); len(trace) == 0 || bytes.Contains(trace, []byte("\n0,")) {
		t.Errorf("the job started afresh: %.100s", trace)
	}
}

func (s *fixture) testStalledRank(t *testing.T) {
	j, pids := s.launchAndGetPIDs(t, "stalled", longJob+" --epochs 100000 -o stalled.safetensors", "DESCENT_MPI_TIMEOUT=3s")
	sendSignal(t, syscall.SIGSTOP, pids[2])
	j.expectFailure(t, -1, "has not answered for 3s")
}

func (s *fixture) testInterrupt(t *testing.T) {
	j, pids := s.launchAndGetPIDs(t, "interrupted", longJob+" --epochs 100000 -o interrupted.safetensors --checkpoint interrupted.ckpt")
	sendSignal(t, syscall.SIGINT, pids[1])
	j.expectFailure(t, 130, "interrupted")
	if !s.hasFile("interrupted.ckpt") || s.hasFile("interrupted.safetensors") {
		t.Error("expected a checkpoint and no model")
	}
}
