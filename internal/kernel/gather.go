package kernel

// Gather copies row rows[i] of src to row i of dst, both of cols columns.
// Meanwhile it prefetches row ahead[i], for as far as ahead goes.
func Gather[T Float](dst, src []T, cols int, rows, ahead []int) {
	dst = matrixPrefixOf(dst, len(rows), cols)
	if len(dst) == 0 {
		return
	}
	height := uint(len(src) / cols)
	for _, r := range rows {
		require(uint(r) < height)
	}
	n := min(len(rows), len(ahead))
	gather(n, dst, src, cols, rows, ahead)
	gather(len(rows)-n, dst[n*cols:], src, cols, rows[n:], rows[n:])
}

func gatherGo[T Float](n int, dst, src []T, cols int, rows, ahead []int) {
	_ = ahead // the generator reads the name
	for i := range n {
		copy(row(dst, i, cols), row(src, rows[i], cols))
	}
}
