package kernel

import "unsafe"

const cachedBytes = 1 << 19 // a smaller table is likely in cache

// Prefetch starts bringing x into cache, and does not wait for it.
func Prefetch[T Float](x []T) {
	if len(x) > 0 {
		bytes := uintptr(unsafe.Pointer(&x[0]))%lineBytes + uintptr(len(x))*unsafe.Sizeof(x[0])
		fetchLines(int(bytes+lineBytes-1)/lineBytes, x)
	}
}

func fetchLinesGo[T Float](lines int, x []T) { _, _ = lines, x } // the generator reads the names

// PrefetchAt is [Prefetch] for scattered elements. It does nothing for a table that is likely in cache already.
func PrefetchAt[E any](table []E, indices []int32) {
	if size := unsafe.Sizeof(table[0]); uintptr(len(table))*size > cachedBytes {
		fetchIndexed(unsafe.Pointer(&table[0]), size, indices)
	}
}

// PrefetchRows is [PrefetchAt] for the starts of rows of a table; the hardware follows longer ones.
func PrefetchRows[T Float](table []T, cols int, rows []int32) {
	size := sizeOf[T]()
	if len(table)*size <= cachedBytes {
		return
	}
	for col, last := 0, min(cols, 4*lineBytes/size)-1; col < last+lineBytes/size; col += lineBytes / size {
		fetchIndexed(unsafe.Pointer(&table[min(col, last)]), uintptr(cols*size), rows)
	}
}
