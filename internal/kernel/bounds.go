package kernel

import "math/bits"

// require guards the assembly, which checks nothing itself.
func require(ok bool) {
	if !ok {
		panic("kernel: an operand is too short or a size is out of range")
	}
}

// prefixOf returns the first n elements of x. Unlike slicing, it never reaches past len(x).
// Dot and Axpy spell it out, to stay small enough to inline.
func prefixOf[T Float](x []T, n int) []T { return x[:n:len(x)] }

// matrixPrefixOf returns the first rows×cols elements of x.
func matrixPrefixOf[T Float](x []T, rows, cols int) []T {
	overflow, n := bits.Mul(uint(rows), uint(cols))
	require(overflow == 0 && rows|cols >= 0)
	return prefixOf(x, int(n))
}

// strided returns the part of x that holds rows×cols elements, with rows that start stride apart.
func strided[T Float](x []T, rows, cols, stride int) []T {
	require(rows|cols|stride >= 0)
	if rows == 0 || cols == 0 {
		return x[:0]
	}
	return prefixOf(x, len(matrixPrefixOf(x, rows-1, stride))+cols)
}

func row[T Float](x []T, r, cols int) []T { return x[r*cols:][:cols] }

// optionalPrefixOf is prefixOf for an operand that may be nil.
func optionalPrefixOf[T Float](x []T, n int) []T {
	if x == nil {
		return nil
	}
	return prefixOf(x, n)
}
