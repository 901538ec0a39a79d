package kernel

import "unsafe"

const lineBytes = 64

// misalignment is the number of elements of x before its first cache line boundary.
func misalignment[T Float](x []T) int {
	return int(-uintptr(unsafe.Pointer(unsafe.SliceData(x)))%lineBytes) / sizeOf[T]()
}

func aligned[T Float](x []T) []T { return x[misalignment(x):] }

// Aligned returns n zeros that start on a cache line.
func Aligned[T Float](n int) []T { return aligned(make([]T, n+lineBytes/sizeOf[T]()))[:n] }

// A buffer is scratch memory that only grows.
type buffer[T Float] []T

// get returns n elements that start on a cache line.
func (b *buffer[T]) get(n int) []T {
	if len(*b) < n {
		*b = Aligned[T](n + n/8)
	}
	return (*b)[:n]
}
