//go:build mpi

package mpi

// #include "world.h"
import "C"

import (
	"errors"
	"fmt"
	"math"
	"os"
	"runtime"
	"slices"
	"strconv"
	"time"
	"unsafe"
)

type world struct {
	rank, size C.int
	timeout    time.Duration
}

// Join enters the job, or returns no world if no launcher started this process.
// An exchange fails once it has waited for the timeout.
func Join(l Launch, timeout time.Duration) (World, error) {
	if l.Variable == "" || l.Size == 1 && l.Variable == "SLURM_STEP_NUM_TASKS" { // a shell under srun is no MPI job
		return nil, nil
	}
	if os.Getenv("MPI_LOCALNRANKS") == strconv.Itoa(l.Size) {
		disableDeviceDiscovery()
	}
	runtime.LockOSThread()
	w := &world{timeout: timeout}
	if err := w.wrapError(C.descent_join(&w.rank, &w.size)); err != nil {
		return nil, err
	}
	if l.Size > 0 && w.Size() != l.Size || l.Rank >= w.Size() {
		w.Finalize()
		return nil, fmt.Errorf("the launcher started several ranks (%s says so), but MPI sees %d, so it belongs to another MPI than this binary; "+
			"use the mpiexec that goes with the mpicc that built it, or give srun the right --mpi", l.Variable, w.size)
	}
	return w, nil
}

// disableDeviceDiscovery stops MPICH's hwloc from searching, one rank after another, for network
// cards and displays, which a job on one machine does not need. That is half of MPICH's start.
func disableDeviceDiscovery() {
	for name, value := range map[string]string{"HWLOC_COMPONENTS": "-linuxio,-pci", "HWLOC_PLUGINS_PATH": os.DevNull} {
		if _, set := os.LookupEnv(name); !set {
			_ = os.Setenv(name, value) // it only saves time
		}
	}
}

func (w *world) Rank() int      { return int(w.rank) }
func (w *world) Size() int      { return int(w.size) }
func (w *world) Abort(code int) { C.descent_abort(C.int(code)) }

// Finalize pauses first. Over UCX's TCP, a rank that is still in its last exchange
// can let another go on to wait for the launcher, and then never hears from it.
func (w *world) Finalize() {
	time.Sleep(2 * time.Millisecond)
	C.MPI_Finalize()
}

func (w *world) Sum64(values []float64) error { return sum(w, values, 1) }
func (w *world) Sum32(values []float32) error { return sum(w, values, 0) }

func sum[T float32 | float64](w *world, values []T, doubles C.int) error {
	const maxCount = 1 << 22 // bounds the buffers that MPI allocates
	for part := range slices.Chunk(values, maxCount) {
		if err := w.wrapError(C.descent_sum(unsafe.Pointer(&part[0]), C.int(len(part)), doubles, w.timeoutSeconds())); err != nil {
			return err
		}
	}
	return nil
}

func (w *world) Gather(all []byte, sizes []int) error {
	if len(all) > math.MaxInt32 {
		return errors.New("a rank has over 2 GiB to send")
	}
	counts, starts := make([]C.int, len(sizes)), make([]C.int, len(sizes)+1)
	for rank, size := range sizes {
		counts[rank], starts[rank+1] = C.int(size), starts[rank]+C.int(size)
	}
	return w.wrapError(C.descent_gather(unsafe.Pointer(&all[0]), &counts[0], &starts[0], w.timeoutSeconds()))
}

// timeoutSeconds is a little longer on each rank than on the previous one, so that one of them reports a stall.
func (w *world) timeoutSeconds() C.double {
	return C.double(w.timeout.Seconds() + 5*float64(min(w.rank, 3)))
}

func (w *world) wrapError(code C.int) error {
	switch code {
	case C.MPI_SUCCESS:
		return nil
	case C.DESCENT_TIMED_OUT:
		return fmt.Errorf("%w for %v", ErrTimedOut, w.timeout)
	}
	var text [C.MPI_MAX_ERROR_STRING]C.char
	var length C.int
	C.MPI_Error_string(code, &text[0], &length)
	return fmt.Errorf("MPI failed, so a rank may be lost: %s", C.GoStringN(&text[0], length))
}
