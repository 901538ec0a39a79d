package kernel

import "github.com/descent/descent/internal/num"

// A prefetch is a stream of cache lines that a kernel requests as it works. It
// may run past the end of an array, since a prefetch cannot fault.
type prefetch struct {
	offset int // in bytes, from the operand that the kernel streams through
	step   int // in bytes, for each step of the kernel
}

func (p *prefetch) skip(steps int) { p.offset += steps * p.step }

// prefetchHalfTile spreads the first (0) or second (1) half of the tile that follows x over so many steps.
func prefetchHalfTile[T Float](x []T, half, steps int) prefetch {
	bytes := len(x) * sizeOf[T]()
	return prefetch{offset: bytes + half*bytes/2, step: num.CeilDiv(bytes/2, max(steps, 1))}
}

const (
	tileBytes = 16 << 10 // a tile and the next fit in the L1 cache
	tinyTile  = 48       // elements that plain loops finish before the kernels start
)

// TileRows is the number of rows to pass to [Margins] and [Accumulate] at a
// time. Between them they prefetch the tile that follows in memory.
func TileRows[T Float](cols, k int) int {
	least := 16
	if k > 1 {
		least = 64 // each tile reads all the weights and writes all the gradient
	}
	return max(least, min(512, tileBytes/(max(cols, k)*sizeOf[T]()))&^15)
}

// Margins adds x[r,:]·w[c,:] to z[c*rows+r], for x of rows×cols and w of k×cols.
func Margins[T Float](z, x, w []T, rows, cols, k int) {
	z, x, w = matrixPrefixOf(z, k, rows), matrixPrefixOf(x, rows, cols), matrixPrefixOf(w, k, cols)
	switch {
	case len(x) == 0:
	case k == 1 && len(x) <= tinyTile:
		for r := range z {
			z[r] += T(dotGo(cols, x[r*cols:], w))
		}
	case k > 2 && 6*k > cols && rows >= 16:
		transposedMargins(z, x, w, rows, cols, k)
	default:
		t := dotArgs[T]{z: z, x: x, w: w, cols: cols, xRow: cols, zRow: rows}
		t.stream = prefetchHalfTile(x, 0, dotSteps[T](rows, cols, k))
		t.multiply(rows, k)
	}
}

// transposedMargins suits many outputs of short rows, where summing across lanes
// would cost more than turning the rows into columns.
func transposedMargins[T Float](z, x, w []T, rows, cols, k int) {
	const side = 64
	var buffer [side*side + lineBytes/4]T
	t := tileArgs[T]{b: aligned(buffer[:]), aRow: cols, aCol: 1, bRow: side, bPanel: panelWidth[T](), cRow: rows, add: true}
	for r := 0; r < rows; r += side {
		for j := 0; j < cols; j += side {
			n := min(side, rows-r)
			t.a, t.c, t.depth = w[j:], z[r:], min(side, cols-j)
			transpose(t.b, side, x[r*cols+j:], cols, n, t.depth)
			t.block(0, k, n)
		}
	}
}

// Accumulate adds Σ d[c*rows+r]·x[r,:] to g[c,:], for x of rows×cols and g of k×cols.
func Accumulate[T Float](g, x, d []T, rows, cols, k int) {
	g, x, d = matrixPrefixOf(g, k, cols), matrixPrefixOf(x, rows, cols), matrixPrefixOf(d, k, rows)
	if k == 1 && len(x) <= tinyTile {
		for j := range g {
			var total T
			for r, factor := range d {
				total += factor * x[r*cols+j]
			}
			g[j] += total
		}
		return
	}
	t := tileArgs[T]{a: d, b: x, c: g, depth: rows, aRow: rows, aCol: 1, bRow: cols, cRow: cols, add: true}
	if k == 1 {
		t.stream = prefetchHalfTile(x, 1, rows*num.CeilDiv(cols, rowVectors*lanes[T]()))
		t.singleRow(cols)
		return
	}
	t.bPanel = panelWidth[T]()
	t.stream = prefetchHalfTile(x, 1, rows*num.CeilDiv(cols, t.bPanel)*num.CeilDiv(k, tileRows))
	t.block(0, k, cols)
}
