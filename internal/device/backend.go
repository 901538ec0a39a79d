// Package device is the boundary between training and hardware. A back end executes the plans of
// package ir, and holds parameters and optimizer state in buffers that it updates in place.
package device

import (
	"github.com/descent/descent/internal/ir"
	"github.com/descent/descent/internal/pool"
)

// A Backend executes graphs on one kind of device. Each passes the suite in package devicetest.
type Backend[T Float] interface {
	// NewBuffer returns n zeros.
	NewBuffer(n int) (Buffer[T], error)
	// Compile returns an error that names the op if the plan has one that the back end lacks.
	Compile(plan *ir.Plan) (Executable[T], error)
}

// An Executable is a compiled plan with its working memory. It serves one goroutine at a time.
type Executable[T Float] interface {
	// Run computes the outputs and, if asked, the gradient. The caller has checked the arguments
	// against the plan. Only the first call allocates, and results do not depend on the workers.
	Run(arguments *Arguments[T]) error
	// Output returns an output of the last run in host memory, valid until the next.
	Output(index int) []T
	// Bytes returns the working memory that the first run allocates.
	Bytes(workerCount int) int64
	// Clone returns an executable with its own working memory. Any goroutine may call it.
	Clone() Executable[T]
}

// Arguments are what may change between runs.
type Arguments[T Float] struct {
	Params, Gradient Buffer[T]  // a nil Gradient skips the backward pass
	Inputs           []Input[T] // for each of the plan's
	BatchSize        int

	Seed     uint64
	Step     int // with Seed, selects the dropout masks; negative for none
	Position int // of the first row in its sequence, for ir.CachedAttention

	Workers *pool.Pool // host threads that the back end may use; nil for none
}

// An Input is the host data of one input node. Values are row-major, or the entries of CSR rows.
type Input[T Float] struct {
	Rows    int // zero while nothing is bound
	Values  []T // nil for ir.Indices, and for ir.Sparse entries that are all ones
	Indices []int32
	Starts  []int
}
