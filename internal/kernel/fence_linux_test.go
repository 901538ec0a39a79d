package kernel

import (
	"syscall"
	"testing"
	"unsafe"
)

const (
	fenceSlots = 12
	slotBytes  = 2 << 20
	fenceBytes = 64 << 10 // a whole number of pages everywhere
)

// fences is memory in slots that each end where reading faults.
type fences struct {
	memory []byte
	next   int
}

func newFences(t *testing.T) *fences {
	memory, err := syscall.Mmap(-1, 0, fenceSlots*slotBytes, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_ANON|syscall.MAP_PRIVATE)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = syscall.Munmap(memory) })
	for end := slotBytes; end <= len(memory); end += slotBytes {
		if err := syscall.Mprotect(memory[end-fenceBytes:end], syscall.PROT_NONE); err != nil {
			t.Fatal(err)
		}
	}
	return &fences{memory: memory}
}

func fenced[T Float](f *fences, n int) []T {
	f.next = f.next%fenceSlots + 1
	return unsafe.Slice((*T)(unsafe.Pointer(&f.memory[f.next*slotBytes-fenceBytes-n*sizeOf[T]()])), n)
}
