package device

import "github.com/descent/descent/internal/kernel"

// Float is the element type of a buffer.
type Float = kernel.Float

// A Buffer is a vector in a back end's memory. Only the back end that made it can compute with it.
type Buffer[T Float] interface {
	Len() int
	// Upload overwrites the buffer with src, which has its length.
	Upload(src []T) error
	// Download waits for pending operations, and overwrites dst with the buffer.
	Download(dst []T) error
}

// Vectors computes with buffers of one length, for one goroutine. An operation that returns no
// error may be asynchronous; its failure is then returned by the next one that does.
// Results must be bitwise reproducible.
type Vectors[T Float] interface {
	// Allocate returns a buffer of zeros, which lives as long as the Vectors.
	Allocate() (Buffer[T], error)
	// Zero sets x = 0.
	Zero(x Buffer[T])
	// Copy sets dst = src, whose values must be finite.
	Copy(dst, src Buffer[T])
	// Scale sets x *= a.
	Scale(a T, x Buffer[T])
	// Axpy sets y += a·x.
	Axpy(a T, x, y Buffer[T])
	// Axpby sets y = a·x + b·y.
	Axpby(a T, x Buffer[T], b T, y Buffer[T])
	// Norm returns the Euclidean norm, without overflow or underflow.
	Norm(x Buffer[T]) (float64, error)
	// CompileUpdate fuses the ops of an update.
	CompileUpdate(Update[T]) (Kernel[T], error)
}

// An Objective evaluates a loss and its gradient without a copy to or from the host.
type Objective[T Float] interface {
	// EvaluateBuffers returns the loss at x and overwrites grad with its gradient.
	EvaluateBuffers(x, grad Buffer[T]) (float64, error)
}

// Resident is implemented by an objective of package descent that may lie on a device other than the host.
type Resident[T Float] interface {
	// Device returns the objective on buffers and the operations on those, or nils if it lies on the host.
	Device() (Objective[T], Vectors[T])
}
