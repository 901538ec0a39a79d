//go:build !purego

package kernel

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"golang.org/x/sys/cpu"
)

// On an emulated CPU, an instruction of a higher level crashes this test.
func TestDispatchRuns(t *testing.T) {
	t.Logf("level %s.", Level())
	if simd := cpu.X86.HasAVX2 && cpu.X86.HasFMA; simd == (active == levelGo) {
		t.Errorf("AVX2 and FMA: %t", simd)
	}
	x := []float32{1, 2, 3, 4, 5, 6, 7, 8, 9}
	if got := Dot(x, x); got != 285 {
		t.Errorf("got %v, want 285", got)
	}
}

func TestGodebugLowersTheLevel(t *testing.T) {
	if active == levelGo {
		t.Skip("no level to lower")
	}
	for setting, want := range map[string]level{"cpu.avx512f=off": levelAVX2, "cpu.avx2=off": levelGo} {
		child := exec.Command(os.Args[0], "-test.run=TestDispatchRuns", "-test.v")
		child.Env = append(os.Environ(), "GODEBUG="+setting)
		if out, err := child.CombinedOutput(); err != nil || !strings.Contains(string(out), "level "+want.String()+".") {
			t.Errorf("%s: %v\n%s", setting, err, out)
		}
	}
}
