package concurrencytest

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
)

func setProcs(t testing.TB, n int) {
	old := runtime.GOMAXPROCS(n)
	t.Cleanup(func() { runtime.GOMAXPROCS(old) })
}

func (j job) mustRun(t testing.TB, step func()) string {
	t.Helper()
	bits, err := j(t.Context(), step)
	if err != nil {
		t.Error(err)
	}
	return bits
}

// A bubble of package synctest ends only when all its goroutines have, and fails if any is left blocked.
func TestNoGoroutineOutlivesACall(t *testing.T) {
	setProcs(t, 3)
	for name, run := range newJobs(t) {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				run.mustRun(t, nil)
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				for _, when := range []string{"at a step", "beforehand"} {
					if _, err := run(ctx, cancel); !errors.Is(err, context.Canceled) {
						t.Errorf("cancelled %s: %v", when, err)
					}
				}
			})
		})
	}
}

// A server recovers from a handler's panic and goes on, so the panic must reach the caller and leave nothing behind.
func TestAPanicInACallbackReachesTheCaller(t *testing.T) {
	setProcs(t, 3)
	jobs := newJobs(t)
	delete(jobs, "multistart") // whose callbacks run on other goroutines too
	for name, run := range jobs {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				defer func() {
					if recover() == nil {
						t.Error("the panic was lost")
					}
				}()
				run.mustRun(t, func() { panic("in a callback") })
			})
		})
	}
}

func TestOneProcessorMeansNoOtherGoroutine(t *testing.T) {
	setProcs(t, 1)
	for name, run := range newJobs(t) {
		before := runtime.NumGoroutine()
		run.mustRun(t, func() {
			if now := runtime.NumGoroutine(); now > before {
				t.Fatalf("%s started %d goroutines", name, now-before)
			}
		})
	}
}

// The runtime follows a container's CPU limit, so GOMAXPROCS may change at any moment.
func TestConcurrentCallsAreBitwiseReproducibleWhileGOMAXPROCSChanges(t *testing.T) {
	setProcs(t, 1)
	jobs, alone := newJobs(t), map[string]string{}
	for name, run := range jobs {
		alone[name] = run.mustRun(t, nil)
	}
	var steps atomic.Int64
	change := func() {
		if step := steps.Add(1); step%4 == 0 {
			runtime.GOMAXPROCS(1 + int(step/4*3%5))
		}
	}
	runtime.GOMAXPROCS(4)
	var calls sync.WaitGroup
	for name, run := range jobs {
		for range 2 {
			calls.Go(func() {
				if run.mustRun(t, change) != alone[name] {
					t.Errorf("%s differs from its lone run", name)
				}
			})
		}
	}
	calls.Wait()
}
