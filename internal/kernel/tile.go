package kernel

import "math/bits"

const (
	tileRows   = 6  // a tile has from one to this many rows,
	tallRows   = 12 // or this many if it is narrow
	rowVectors = 8  // the greatest width of a row tile
)

// tileArgs describes a block of C = A·B to the microkernels. A microkernel keeps
// one tile of C in registers and sums over depth in order, broadcasting elements
// of A, which may have any strides, against rows of B. So an element of C gets
// the same bits from tiles of every shape.
type tileArgs[T Float] struct {
	a, b, c, bias, gate []T

	depth      int
	aRow, aCol int // strides, in elements
	bRow, cRow int
	bPanel     int // from one tile's columns of B to the next's

	alpha             float64
	scaled, add, relu bool

	// One call covers rows [row, rowEnd) of C with across tiles, which start at
	// column col of C and element bStart of b.
	row, rowEnd, col, bStart, across int
	lastLanes                        int // in the last vector of a partial tile
	stream                           prefetch
}

// block computes rows [from, to) and the first n columns of C.
func (t *tileArgs[T]) block(from, to, n int) {
	g, lanes, width := &geometries[active], lanes[T](), panelWidth[T]()
	t.col, t.bStart, t.across = 0, 0, divideByPowerOfTwo(n, width)
	if t.across > 0 {
		t.computePanel(from, to, g.tileVectors, 0)
	}
	t.col, t.bStart, t.across = t.across*width, t.across*t.bPanel, 1
	rest := n - t.col
	if whole := divideByPowerOfTwo(rest, lanes); whole > 0 && !g.freeMasks {
		t.computePanel(from, to, whole, 0)
		t.col, t.bStart, rest = t.col+whole*lanes, t.bStart+whole*lanes, rest-whole*lanes
	}
	if rest > 0 {
		t.computePanel(from, to, t.partialVectors(rest), 1)
	}
}

// divideByPowerOfTwo divides by a power of two.
func divideByPowerOfTwo(n, power int) int { return n >> bits.TrailingZeros(uint(power)) }

// partialVectors prepares for a tile of n columns, and returns its width in vectors.
func (t *tileArgs[T]) partialVectors(n int) int {
	whole := divideByPowerOfTwo(n-1, lanes[T]())
	t.lastLanes = n - whole*lanes[T]()
	return whole + 1
}

// computePanel covers rows [from, to) with tiles of one width. Low tiles are slow, so
// the last few rows are shared out evenly.
func (t *tileArgs[T]) computePanel(from, to, vectors, partial int) {
	t.row = from
	run := func(height, count int) {
		if count > 0 {
			t.rowEnd = t.row + height*count
			tiles(height, vectors, partial, t)
			t.row = t.rowEnd
			t.stream.skip(count * t.across * t.depth)
		}
	}
	if vectors <= geometries[active].tallVectors {
		run(tallRows, (to-from)/tallRows)
	}
	left := to - t.row
	if left%tileRows == 0 || left < tileRows {
		run(tileRows, left/tileRows)
	} else {
		run(tileRows, left/tileRows-1)
		run((to-t.row+1)/2, 1)
	}
	if t.row < to {
		run(to-t.row, 1)
	}
}

// singleRow computes the first n columns of a C of one row, from an unpacked B.
// Its bits differ from those of block, and depend on n.
func (t *tileArgs[T]) singleRow(n int) {
	width := rowVectors * lanes[T]()
	t.row, t.rowEnd, t.col, t.bStart, t.bPanel, t.across = 0, 1, 0, 0, width, divideByPowerOfTwo(n, width)
	if t.across > 0 {
		rowTiles(t.partialVectors(width), t)
		t.stream.skip(t.across * t.depth)
	}
	if t.col = t.across * width; t.col < n {
		t.bStart, t.across = t.col, 1
		rowTiles(t.partialVectors(n-t.col), t)
	}
}

func rowTilesGo[T Float](vectors int, t *tileArgs[T]) { tilesGo(1, vectors, 1, t) }

// tilesGo has no use for the height, which divides the number of rows.
func tilesGo[T Float](height, vectors, partial int, t *tileArgs[T]) {
	require((t.rowEnd-t.row)%height == 0)
	width := (vectors-partial)*lanes[T]() + partial*t.lastLanes
	for i := t.row; i < t.rowEnd; i++ {
		for j := range t.across {
			t.rowOfTile(i, t.col+j*width, t.bStart+j*t.bPanel, width)
		}
	}
}

func (t *tileArgs[T]) rowOfTile(i, col, bStart, width int) {
	a, b, aCol, bRow := t.a, t.b, t.aCol, t.bRow
	for ; width >= 4; width, col, bStart = width-4, col+4, bStart+4 {
		var s0, s1, s2, s3 T
		for left, p, q := t.depth, i*t.aRow, bStart; left > 0; left, p, q = left-1, p+aCol, q+bRow {
			x, y := a[p], b[q:q+4:q+4]
			s0, s1, s2, s3 = s0+unfusedProduct(x, y[0]), s1+unfusedProduct(x, y[1]), s2+unfusedProduct(x, y[2]), s3+unfusedProduct(x, y[3])
		}
		for j, s := range [...]T{s0, s1, s2, s3} {
			t.applyEpilogue(i*t.cRow+col+j, col+j, s)
		}
	}
	for j := range width {
		var s T
		for l := range t.depth {
			s += unfusedProduct(a[i*t.aRow+l*aCol], b[bStart+j+l*bRow])
		}
		t.applyEpilogue(i*t.cRow+col+j, col+j, s)
	}
}

// unfusedProduct is x·y, rounded. Left to itself, the compiler may fuse the product with
// an addition in one loop and not in another, and bits would depend on the tile.
func unfusedProduct[T Float](x, y T) T {
	return T(x * y) //nolint:unconvert // the conversion forbids fusing
}

// applyEpilogue applies the fused steps to one sum and stores it.
func (t *tileArgs[T]) applyEpilogue(index, col int, sum T) {
	if t.scaled {
		sum *= T(t.alpha)
	}
	if t.add {
		sum += t.c[index]
	}
	if t.bias != nil {
		sum += t.bias[col]
	}
	if t.relu {
		sum = max(sum, 0)
	}
	if t.gate != nil && t.gate[index] <= 0 {
		sum = 0
	}
	t.c[index] = sum
}
