package cli

import (
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
)

func TestSpillingChangesNoBitAndLeavesNoFile(t *testing.T) {
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(-1))
	inTempDir(t, "data.csv", csvOf("id,a,b,c,same,g,w,y", 130_000, func(i int, a, b float64) string {
		return fmt.Sprintf("r%d,%.3f,%s,%.2f,1,g%d,%d,%t", i, a, map[bool]string{false: fmt.Sprintf("%.3f", b)}[i%9 == 0], wobble(i), i%5, 1+i%3, a+2*wobble(i+1) > b)
	}))
	temporary := t.TempDir()
	t.Setenv("TMPDIR", temporary)
	for _, flags := range []string{"", "--validation 0.2 --l2 0.01", "--batch 4096 --epochs 1", "--batch 100 --epochs 1 --validation 0.1", "--l1 auto"} {
		expectSuccess(t, strings.Fields("fit data.csv --target y --weights w -o whole "+flags)...)
		expectSuccess(t, strings.Fields("fit data.csv --target y --weights w -o spilled --max-memory 48MiB "+flags)...)
		debug.SetMemoryLimit(math.MaxInt64)
		whole, _ := os.ReadFile("whole")
		if spilled, _ := os.ReadFile("spilled"); string(whole) != string(spilled) {
			t.Errorf("%q: the models differ", flags)
		}
	}
	if left, _ := os.ReadDir(temporary); len(left) > 0 {
		t.Errorf("left behind %v", left)
	}
	t.Setenv("TMPDIR", "absent") // shows that the rows did go to disk
	expectFailure(t, exitBadData, strings.Fields("fit data.csv --target y --weights w --max-memory 48MiB"), "TMPDIR")
}

// A bubble of package synctest fails if a goroutine is left blocked in it.
func TestNoCommandLeavesAGoroutineOrAFile(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(3))
	rows := expectSuccess(t, "example", "--rows", "20000")
	inTempDir(t, "data.csv", rows, "bad.csv", rows+"1,2,oops,4,hills,5,no,6\n")
	t.Setenv("TMPDIR", ".")
	expectSuccess(t, "fit", "data.csv", "--target", "sold")
	const outputs = " -o out --trace out.csv --checkpoint out.ckpt --force"
	for line, expected := range map[string]int{
		"fit data.csv --target sold" + outputs:                        exitOK,
		"fit data.csv --target price --hidden 8 --epochs 1" + outputs: exitOK,
		"fit data.csv --formula price~a*area --start a=1" + outputs:   exitOK,
		"fit bad.csv --target sold" + outputs:                         exitBadData,
		"fit data.csv --target sold --validation bad.csv" + outputs:   exitBadData,
		"lm train data.csv --layers 1 --width 8 --steps 3" + outputs:  exitOK,
		"predict model.safetensors data.csv -o out --force":           exitOK,
		"predict model.safetensors bad.csv -o out --force":            exitBadData,
		"eval model.safetensors data.csv":                             exitOK,
	} {
		synctest.Test(t, func(t *testing.T) {
			code, asked := runWithCountdown(t, 0, strings.Fields(line))
			if code != expected {
				t.Errorf("%s exited with %d", line, code)
			}
			for _, length := range []int64{1, asked / 2} {
				runWithCountdown(t, length, strings.Fields(line))
			}
		})
		if left, _ := filepath.Glob("*descent-*"); left != nil {
			t.Fatalf("%s left %v", line, left)
		}
	}
}

// mockContainer covers the control groups, in a mount namespace of its own, with
// files of both versions that allow 64 MiB. Then it runs its arguments.
const mockContainer = `set -e
mount -t tmpfs mock /sys/fs/cgroup
for group in / $(cut -d: -f3 /proc/self/cgroup); do
	mkdir -p /sys/fs/cgroup/$group /sys/fs/cgroup/memory/$group
	echo 67108864 | tee /sys/fs/cgroup/$group/memory.max > /sys/fs/cgroup/memory/$group/memory.limit_in_bytes
	echo hierarchical_memory_limit 67108864 > /sys/fs/cgroup/memory/$group/memory.stat
done
exec "$@"`

func TestEnvironmentMemoryLimitsApplyByDefault(t *testing.T) {
	binary := buildCommand(t)
	inTempDir(t, "data.csv", expectSuccess(t, "example", "--rows", "400000"), "few.csv", expectSuccess(t, "example"))
	for name, wrapper := range map[string][]string{
		"GOMEMLIMIT": {"env", "GOMEMLIMIT=64MiB"},
		"container":  {"unshare", "--map-root-user", "--mount", "sh", "-c", mockContainer, "sh"},
	} {
		t.Run(name, func(t *testing.T) {
			runCommand := func(line string) (string, error) {
				args := slices.Concat(wrapper[1:], []string{"env", "TMPDIR=absent", binary}, strings.Fields(line))
				output, err := exec.CommandContext(t.Context(), wrapper[0], args...).CombinedOutput()
				return string(output), err
			}
			if output, err := runCommand("version"); err != nil {
				t.Skip(err, output)
			}
			for line, expected := range map[string]string{
				"fit few.csv --target price":                    "converged",
				"fit data.csv --target price":                   "TMPDIR", // the rows go to disk
				"fit data.csv --target price --max-memory 8GiB": "TMPDIR",
				"fit few.csv --target price --hidden 2000,2000": "MiB of memory",
				"lm train few.csv --width 1024":                 "may use 64 MiB",
			} {
				if output, _ := runCommand(line); !strings.Contains(output, expected) {
					t.Errorf("%s printed %q, which lacks %q", line, output, expected)
				}
			}
		})
	}
}
