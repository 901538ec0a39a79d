//go:build purego || !amd64

package kernel

import "unsafe"

func fetchIndexed(unsafe.Pointer, uintptr, []int32) {}
