package cli

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/descent/descent/internal/mpi"
)

// A slowWorld takes delay to finalize.
type slowWorld struct {
	mpi.World
	delay time.Duration
}

func (w slowWorld) Finalize() { time.Sleep(w.delay) }

// The clock of package synctest is simulated.
func TestAHangInFinalizeEndsWithTheJobsExitCode(t *testing.T) {
	for _, c := range []struct{ work, finalize, exitAt time.Duration }{
		{0, time.Second, 0},
		{time.Hour, time.Minute, 0}, // long work is never cut short
		{0, time.Hour, finalizeTimeout},
		{time.Minute, time.Hour, time.Minute + finalizeTimeout},
	} {
		synctest.Test(t, func(t *testing.T) {
			start, exitAt := time.Now(), time.Duration(0)
			work := func() int { time.Sleep(c.work); return exitNotConverged }
			code := finalizeDuring(slowWorld{delay: c.finalize}, work, func(code int) {
				exitAt = time.Since(start)
				if code != exitNotConverged {
					t.Errorf("%+v: exited with %d", c, code)
				}
			})
			if code != exitNotConverged || exitAt != c.exitAt {
				t.Errorf("%+v: returned %d, and exited at %v", c, code, exitAt)
			}
		})
	}
}
