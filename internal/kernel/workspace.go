package kernel

import (
	"github.com/descent/descent/internal/num"
	"github.com/descent/descent/internal/pool"
)

const (
	taskWork        = 1 << 19 // multiplications that repay handing a task to another core
	minEffectiveDim = 8       // a thinner product waits on memory, and takes as long as one this thick
	vectorUnit      = 128     // regions of a vector start at multiples of this, whatever the level
	packedRows      = 192     // beside so many rows of A, packing all of B costs little
)

// A Workspace holds the buffers of [Gemm] and [Syrk], which grow on first use.
// The zero value is ready. It serves one call at a time.
type Workspace[T Float] struct {
	scratch  []scratch[T] // by worker
	partials buffer[T]

	// The call in progress.
	parts []part[T]
	lower bool
	each  int // tasks for each part
	bands int // of rows, in which slices are added up

	spreader          pool.Spreader
	boundTo           *Workspace[T] // a copy must bind its tasks afresh
	task, combineTask func(worker, index int)
}

// A part is a product that runs beside others, cut into regions of one size.
type part[T Float] struct {
	Product[T]
	height, width int
}

func (w *Workspace[T]) multiply(p *Product[T], lower bool, workers *pool.Pool) {
	if p.M == 0 || p.N == 0 {
		return
	}
	if len(w.scratch) < workers.Size() {
		w.scratch = make([]scratch[T], workers.Size())
	}
	work := max(p.M, minEffectiveDim) * max(p.N, minEffectiveDim) * max(p.K, minEffectiveDim)
	if lower {
		work /= 4 // half is not computed, and mirroring makes sharing dearer
	}
	tasks := max(1, min(workers.Size(), work/taskWork))
	switch w.lower = lower; {
	case p.depthSlices() > 1:
		w.multiplyBySlices(p, tasks, workers)
	case work >= 2*taskWork && !lower && p.isWideLayer():
		w.multiplyByHalves(p, tasks, workers)
	case tasks > 1:
		w.parts = append(w.parts[:0], part[T]{Product: *p})
		w.runParts(tasks, workers)
	default:
		all := region{0, p.M, 0, p.N}
		if p.compute(all, lower, &w.scratch[0]); lower {
			mirrorLowerTriangle(p.C, all)
		}
		return
	}
	clear(w.parts) // lets go of the operands
}

// runParts computes all parts, in about so many tasks.
func (w *Workspace[T]) runParts(tasks int, workers *pool.Pool) {
	if w.boundTo != w {
		w.boundTo, w.task, w.combineTask, w.spreader = w, w.run, w.combine, pool.Spreader{}
	}
	w.each = 0
	for i := range w.parts {
		w.each = max(w.each, w.parts[i].split(num.CeilDiv(tasks, len(w.parts)), w.lower))
	}
	w.spreader.Run(workers, len(w.parts)*w.each, w.task)
}

func (w *Workspace[T]) run(worker, index int) {
	p, place := &w.parts[index/w.each], index%w.each
	down := num.CeilDiv(p.M, p.height)
	top, left := place%down*p.height, place/down*p.width
	if left >= p.N {
		return // another part has more regions
	}
	r := region{top, min(top+p.height, p.M), left, min(left+p.width, p.N)}
	if p.compute(r, w.lower, &w.scratch[worker]); w.lower && len(w.parts) == 1 {
		mirrorLowerTriangle(p.C, r)
	}
}

// split sizes at least so many regions, if C has room for them, and returns their number.
// Regions side by side pack different parts of B, and regions one above another the same part.
func (p *part[T]) split(tasks int, lower bool) int {
	if tasks == 1 {
		p.height, p.width = p.M, p.N
		return 1
	}
	rowUnit, colUnit := tileRows, panelWidth[T]()
	if p.isVector() {
		rowUnit, colUnit = vectorUnit, vectorUnit
	}
	if lower {
		tasks, rowUnit = 4*tasks, lanes[T]() // their work is uneven, and whole vectors are mirrored
	}
	across := 1
	_, blockCols := p.blockLimits()
	keepsRows := !lower && (p.isWideGradient() || p.M > p.N && p.M >= tasks*packedRows)
	if !keepsRows && (p.N >= p.M || p.N >= tasks*blockCols) {
		across = min(tasks, num.CeilDiv(p.N, colUnit))
		across = num.RoundUp(num.CeilDiv(p.N, blockCols), across)
	}
	p.width = num.RoundUp(num.CeilDiv(p.N, across), colUnit)
	across = num.CeilDiv(p.N, p.width)
	p.height = num.RoundUp(num.CeilDiv(p.M, num.CeilDiv(tasks, across)), rowUnit)
	return across * num.CeilDiv(p.M, p.height)
}
