// Package machine determines how much memory and how many cores this process may use.
package machine

import (
	"fmt"
	"math"
	"runtime"
	"runtime/debug"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

const (
	mebibyte = 1 << 20
	// MinLimit is the least memory limit, in bytes, that the process can stay under.
	MinLimit = 48 * mebibyte
	// executableBytes covers the resident pages of the binary, which Go's memory limit does not count.
	executableBytes = 20 * mebibyte
	// runtimeBytes covers the Go runtime's own memory and the buffers of a sweep.
	runtimeBytes = 6 * mebibyte
	// bufferBytes covers the file reader's buffers, and the least that a model gets.
	bufferBytes = 20 * mebibyte
	// limitPerThread keeps the threads' buffers to a small part of the limit.
	limitPerThread = 16 * mebibyte
)

// initialGoLimit is GOMEMLIMIT. It is read at the start, since [SetLimit] overwrites it.
var initialGoLimit = debug.SetMemoryLimit(-1)

// MemoryLimit returns the bytes that the machine, the container and GOMEMLIMIT all allow this process.
func MemoryLimit() int64 {
	bytes := uint64(math.MaxInt64)
	for _, source := range []memlimit.Provider{memlimit.FromSystem, memlimit.FromCgroup} {
		if limit, err := source(); err == nil {
			bytes = min(bytes, limit)
		}
	}
	return min(int64(bytes)/int64(processCount), initialGoLimit)
}

// A Budget is what a job may use under the process's memory limit.
type Budget struct {
	RowBytes int64 // of rows in memory
	Threads  int
}

// SetLimit configures the garbage collector and GOMAXPROCS to keep the resident memory of the
// process under [Memory], and under requested bytes if that is positive. Only a command may call it.
func SetLimit(requested int64) Budget {
	limit := MemoryLimit()
	rowBytes := limit / 2 // other processes may need the rest
	if requested > 0 {
		limit, rowBytes = min(limit, requested), requested
	}
	limit = max(limit, MinLimit)
	debug.SetMemoryLimit(limit - limit/10 - executableBytes)
	if threads := limit / limitPerThread; threads < int64(runtime.GOMAXPROCS(0)) {
		runtime.GOMAXPROCS(int(threads))
	}
	return Budget{min(rowBytes, (limit-executableBytes-bufferBytes)*3/5), runtime.GOMAXPROCS(0)}
}

// HeapLimit returns the bytes that rows, a model and its solver may take together.
func HeapLimit() int64 {
	return max(min(MemoryLimit(), debug.SetMemoryLimit(-1))-runtimeBytes, mebibyte)
}

// A MemoryError reports a job that needs more bytes than are available.
type MemoryError struct{ Required, Available int64 }

func (e *MemoryError) Error() string {
	return fmt.Sprintf("it needs %d MiB of memory and may use %d MiB", (e.Required+mebibyte-1)/mebibyte, e.Available/mebibyte)
}

// CheckMemory returns a [MemoryError] if bytes exceeds [Memory], or a positive limit.
func CheckMemory(bytes, limit int64) error {
	available := MemoryLimit()
	if limit > 0 {
		available = min(available, limit)
	}
	if bytes > available {
		return &MemoryError{bytes, available}
	}
	return nil
}
