package kernel

import "github.com/descent/descent/internal/num"

// The product is blocked as in BLIS: a block of B is packed to stay in the L2
// cache while a few rows of A, in the L1 cache, sweep across it.
const (
	packedBlockRows = 96   // rows of a transposed A that are packed at a time
	maxStrideBytes  = 2048 // a walk with a longer stride defeats the caches and their prefetchers
)

// blockLimits are the greatest depth and width of a block. Deep blocks revisit C
// less often, but a transposed A takes a cache line for each step of depth.
func (p *Product[T]) blockLimits() (depth, cols int) {
	if p.A.Trans {
		return 32 * lanes[T](), 256
	}
	return 64 * lanes[T](), 128
}

// A region is a rectangle of C.
type region struct{ top, bottom, left, right int }

// scratch is the memory of one worker.
type scratch[T Float] struct {
	a, b buffer[T]
	one  [1]T
	_    [lineBytes]byte // keeps workers off one another's cache lines
}

// isVector reports whether the product has kernels of its own, in which the bits
// of an element depend on where its region starts and ends.
func (p *Product[T]) isVector() bool { return p.M == 1 || p.N == 1 }

// compute fills a region, or if lower is set at least its part on and below the diagonal.
func (p *Product[T]) compute(r region, lower bool, s *scratch[T]) {
	if p.isVector() {
		p.computeVector(r, s)
		return
	}
	depth := p.K
	limit, blockCols := p.blockLimits()
	if depth > limit {
		depth = num.RoundUp(num.CeilDiv(depth, num.CeilDiv(depth, limit)), lanes[T]())
	}
	for left := r.left; left < r.right; left += blockCols {
		block := region{r.top, r.bottom, left, min(left+blockCols, r.right)}
		if lower {
			block.top, block.right = max(block.top, left), min(block.right, r.bottom)
		}
		for k := 0; block.top < block.bottom && (k == 0 || k < p.K); k += max(depth, 1) {
			p.computeBlock(block, k, min(depth, p.K-k), lower, s)
		}
	}
}

// start describes the terms [k, k+depth) of the columns of C from left on.
func (p *Product[T]) start(t *tileArgs[T], left, k, depth int) {
	t.a, t.b, t.c = p.A.from(0, k).Data, p.B.from(k, left).Data, p.C.Data[left:]
	t.aRow, t.aCol = p.A.strides()
	t.depth, t.bRow, t.bPanel, t.cRow = depth, p.B.Stride, panelWidth[T](), p.C.Stride
	t.alpha, t.scaled, t.add = float64(p.Alpha), p.Alpha != 0 && p.Alpha != 1, p.Add || k > 0
	if k+depth < p.K {
		return
	}
	t.relu = p.ReLU
	if p.Bias != nil {
		t.bias = p.Bias[left:]
	}
	if p.Gate != nil {
		t.gate = p.Gate[left:]
	}
}

func (p *Product[T]) computeBlock(r region, k, depth int, lower bool, s *scratch[T]) {
	var t tileArgs[T]
	p.start(&t, r.left, k, depth)
	n, width := r.right-r.left, panelWidth[T]()
	if p.packsB(r.bottom - r.top) {
		t.b, t.bRow, t.bPanel = s.b.get(depth*num.RoundUp(n, width)), width, depth*width
		packPanels(t.b, p.B.from(k, r.left), depth, n)
	}
	if !p.A.Trans || p.A.Stride*sizeOf[T]() <= maxStrideBytes || n <= width {
		t.computeTiles(r.top, r.bottom, n, r.left, lower)
		return
	}
	c, gate := t.c, t.gate
	t.a, t.aCol = s.a.get(depth*packedBlockRows), packedBlockRows
	for top := r.top; top < r.bottom; top += packedBlockRows {
		rows := min(packedBlockRows, r.bottom-top)
		copyRows(t.a, packedBlockRows, p.A.from(top, k).Data, p.A.Stride, depth, rows)
		if t.c = c[top*t.cRow:]; gate != nil {
			t.gate = gate[top*t.cRow:]
		}
		t.computeTiles(0, rows, n, r.left-top, lower)
	}
}

// packsB reports whether B must be packed, or so many rows of A would repay it.
func (p *Product[T]) packsB(rows int) bool {
	const smallBytes = 32 << 10 // fits in the L1 cache
	stride, panel := p.B.Stride*sizeOf[T](), panelWidth[T]()*sizeOf[T]()
	switch {
	case p.B.Trans:
		return p.B.Stride != 1 || p.K != 1
	case rows < 4*tileRows || p.K*stride <= smallBytes:
		return false
	case stride > min(maxStrideBytes, 8*panel):
		return true
	}
	// Loads that straddle cache lines cost double.
	return rows >= 32*tileRows && (stride%lineBytes != 0 || misalignment(p.B.Data) != 0)
}

// computeTiles is block, except that if lower is set it skips whole vectors to the
// right of the diagonal, which enters the first column at row diagonal.
func (t *tileArgs[T]) computeTiles(from, to, n, diagonal int, lower bool) {
	for ; lower && from < to && from+tallRows-diagonal < n; from += tallRows {
		end := min(from+tallRows, to)
		t.block(from, end, min(n, num.RoundUp(end-diagonal, lanes[T]())))
	}
	if from < to {
		t.block(from, to, n)
	}
}
