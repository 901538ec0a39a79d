package tensorfile

import (
	"encoding/binary"
	"unsafe"
)

// On a little-endian machine, values need no conversion.
var isLittleEndian = binary.NativeEndian.Uint16([]byte{1, 0}) == 1

// encodeValues returns bytes that may share the memory of values.
func encodeValues[E Element](values []E) []byte {
	if isLittleEndian {
		return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), len(values)*int(unsafe.Sizeof(E(0))))
	}
	data, _ := binary.Append(nil, binary.LittleEndian, values) // fails only for other types
	return data
}

// decodeValues returns values that may share the memory of data.
func decodeValues[E Element](data []byte) []E {
	size, start := unsafe.Sizeof(E(0)), unsafe.Pointer(unsafe.SliceData(data))
	if isLittleEndian && len(data) > 0 && uintptr(start)%size == 0 {
		return unsafe.Slice((*E)(start), len(data)/int(size))
	}
	values := make([]E, len(data)/int(size))
	_, _ = binary.Decode(data, binary.LittleEndian, values) // fails only for too few bytes
	return values
}
