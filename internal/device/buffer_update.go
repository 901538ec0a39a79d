package device

import (
	"github.com/descent/descent/internal/constraint"
	"github.com/descent/descent/internal/kernel"
)

// An Update is an optimizer's step as a short program of elementwise ops, which a back end fuses so
// that it reads each buffer once. It is compiled once; scalars are pointers, read at each run.
type Update[T Float] struct {
	Segments    []Segment
	Groups      [][]Op             // the ops of each parameter group
	State       []Buffer[T]        // the operands from FirstState on
	Constraints *constraint.Set[T] // for Proximal
	// Orthogonalization, if not nil, follows the elementwise ops.
	Orthogonalization *Orthogonalization
}

// A Kernel is a compiled [Update].
type Kernel[T Float] interface {
	// Run applies the update with the given operands [X] and [Grad]. It allocates nothing.
	Run(x, grad Buffer[T]) error
}

// MaxSegmentLen bounds the length of a [Segment].
const MaxSegmentLen = 4096

// A Segment is the elements [Start, End), to which the ops of one group apply in order.
// Segments do not overlap, and may run in parallel.
type Segment struct{ Start, End, Group int }

// An Operand names a buffer of an update.
type Operand int

// The operands. FirstState + i is State[i].
const (
	X Operand = iota
	Grad
	FirstState
)

// OpKind selects the formula of an [Op].
type OpKind int

// The kinds of op. Reductions add their partial sums to *Sum in the order of the segments.
const (
	Copy            OpKind = iota // Dst = Src
	Scale                         // Dst *= A
	Axpy                          // Dst += A·Src
	Axpby                         // Dst = A·Src + B·Dst
	Adam                          // [kernel.AdamW] on X and Grad, with the moments Src and Dst, and A (if not nil) as Shrink
	FlushTiny                     // Dst = 0 where it is close to the denormal range
	Dot                           // Sum += A·Σ Src·Dst
	DotDisplacement               // Sum += A·Σ Grad·(Src − X)
	SumAbs                        // Sum += A·Σ |Src|
	// Proximal applies the proximal operator of the constraints to X. The step size
	// is A·B, divided by Adam's denominator of the second moment Src if Adam is not nil.
	Proximal
)

// An Op is one elementwise formula or reduction.
type Op struct {
	Kind     OpKind
	Dst, Src Operand
	A, B     *float64
	Sum      *float64
	Adam     *kernel.AdamStep
	When     *bool // if not nil, the op is skipped while this is false; not for reductions
}

// A Matrix is the Rows×Cols elements from Offset on, in row-major order.
type Matrix struct{ Offset, Rows, Cols int }

// An Orthogonalization adds Scale·√max(Rows, Cols) times each matrix of Grad, with its singular
// values set near 1 by Newton-Schulz iterations, to that matrix of X. It may overwrite Grad.
type Orthogonalization struct {
	Matrices   []Matrix
	Iterations int
	Scale      *float64
}
