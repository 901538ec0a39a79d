package cpu

import (
	"github.com/descent/descent/internal/device"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/vector"
)

// A Buffer is a host slice. Its pointer implements [device.Buffer].
type Buffer[T device.Float] []T

// View returns a buffer that shares the memory of *slice, and follows any later assignment to it.
// It allocates nothing if slice points into the heap, as the field of a long-lived struct does.
func View[T device.Float](slice *[]T) device.Buffer[T] { return (*Buffer[T])(slice) }

// Data returns the memory of a buffer of this back end.
func Data[T device.Float](b device.Buffer[T]) []T { return *b.(*Buffer[T]) }

// Len implements [device.Buffer].
func (b *Buffer[T]) Len() int { return len(*b) }

// Upload implements [device.Buffer]. It copies nothing if src is the buffer's own memory.
func (b *Buffer[T]) Upload(src []T) error {
	copyUnlessShared(*b, src)
	return nil
}

// Download implements [device.Buffer]. It copies nothing if dst is the buffer's own memory.
func (b *Buffer[T]) Download(dst []T) error {
	copyUnlessShared(dst, *b)
	return nil
}

func copyUnlessShared[T device.Float](dst, src []T) {
	if len(dst) > 0 && &dst[0] != &src[0] {
		copy(dst, src)
	}
}

// Vectors implements [device.Vectors] on the threads of a space.
type Vectors[T device.Float] struct{ Space *vector.Space[T] }

// Allocate implements [device.Vectors].
func (v Vectors[T]) Allocate() (device.Buffer[T], error) {
	return View(new(v.Space.NewPrefaulted())), nil
}

// Zero implements [device.Vectors].
func (Vectors[T]) Zero(x device.Buffer[T]) { clear(Data(x)) }

// Copy implements [device.Vectors].
func (v Vectors[T]) Copy(dst, src device.Buffer[T]) { v.Space.Copy(Data(dst), Data(src)) }

// Scale implements [device.Vectors].
func (Vectors[T]) Scale(a T, x device.Buffer[T]) { kernel.Scale(a, Data(x)) }

// Axpy implements [device.Vectors].
func (v Vectors[T]) Axpy(a T, x, y device.Buffer[T]) {
	v.Space.AxpyTo(Data(y), float64(a), Data(x), Data(y))
}

// Axpby implements [device.Vectors].
func (v Vectors[T]) Axpby(a T, x device.Buffer[T], b T, y device.Buffer[T]) {
	v.Space.Axpby(a, Data(x), b, Data(y))
}

// Norm implements [device.Vectors].
func (v Vectors[T]) Norm(x device.Buffer[T]) (float64, error) { return v.Space.Norm(Data(x)), nil }
