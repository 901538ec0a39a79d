package kernel

// packPanels copies depth×n elements of b into panels of the widest tile's
// width, each of which the microkernel then reads from start to end.
func packPanels[T Float](dst []T, b Matrix[T], depth, n int) {
	width := panelWidth[T]()
	for j := 0; j < n; j += width {
		if src := b.from(0, j).Data; b.Trans {
			transpose(dst[j*depth:], width, src, b.Stride, min(width, n-j), depth)
		} else {
			copyRows(dst[j*depth:], width, src, b.Stride, depth, min(width, n-j))
		}
	}
}

func copyRowsGo[T Float](dst []T, dstStride int, src []T, srcStride, rows, cols int) {
	for r := range rows {
		copy(dst[r*dstStride:][:cols], src[r*srcStride:])
	}
}

// transposeGo turns rows×cols elements of src into cols rows of dst. The
// assembly overwrites each of those rows up to a whole number of vectors.
func transposeGo[T Float](dst []T, dstStride int, src []T, srcStride, rows, cols int) {
	for r := range rows {
		for j, v := range src[r*srcStride:][:cols] {
			dst[j*dstStride+r] = v
		}
	}
}

// mirrorLowerTriangle copies what a region of c holds below the diagonal to its place above.
func mirrorLowerTriangle[T Float](c Matrix[T], r region) {
	side, data, stride := lanes[T](), c.Data, c.Stride
	for top := max(r.top, r.left); top < r.bottom; top += side {
		done := r.left
		if top+side <= r.bottom {
			done = min(top, r.right)
			transpose(data[r.left*stride+top:], stride, data[top*stride+r.left:], stride, side, done-r.left)
		}
		for i := top; i < min(top+side, r.bottom); i++ {
			for j := done; j < min(i, r.right); j++ {
				data[j*stride+i] = data[i*stride+j]
			}
		}
	}
}
