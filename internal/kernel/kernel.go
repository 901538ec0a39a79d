// Package kernel holds the numerical inner loops.
//
// Every function checks its bounds, allocates nothing and runs on the calling
// goroutine unless it takes a pool. The first slice sets the length; the others
// must be at least as long. An output may be the very same slice as an input of
// an elementwise function, but must not overlap one otherwise.
//
// An exported function such as Dot calls a generated dispatcher, dot, which runs
// the assembly for this CPU or else the portable twin, dotGo.
package kernel

import "unsafe"

//go:generate go run -C gen .

// Float is an element type that the kernels support.
type Float interface{ float32 | float64 }

// Up to tinyLength elements, simple kernels run their portable twins: a masked
// store stalls the next load of the same memory for longer than those take.
const tinyLength = 4

func sizeOf[T Float]() int { return int(unsafe.Sizeof(T(0))) }

func smallestNormal[T Float]() float64 {
	if sizeOf[T]() == 4 {
		return 0x1p-126
	}
	return 0x1p-1022
}
