//go:build !purego

package kernel

import "unsafe"

// fetchIndexed is written by hand, since it has no vector form for the generator.
//
//go:noescape
func fetchIndexed(table unsafe.Pointer, size uintptr, indices []int32)
