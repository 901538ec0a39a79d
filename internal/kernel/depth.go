package kernel

import (
	"github.com/descent/descent/internal/num"
	"github.com/descent/descent/internal/pool"
)

// Two kinds of product are also cut along their sums. The cuts change the rounding,
// and so depend on the shape alone.
const (
	sliceDepth         = 1024    // the least depth of a slice
	reduceTaskElements = 1 << 14 // partial sums that repay handing their addition to another core
	maxSlices          = 16
	maxPartials        = 1 << 22 // elements in the results of all slices
)

// Writing to memory that another core has read is slow. So where a layer's weights
// outweigh its batch, each core keeps to the same rows of them in the layer's
// product, in its gradient and in the update, and only the batch changes cores.
func (p *Product[T]) isWideLayer() bool {
	return !p.A.Trans && !p.B.Trans && p.K >= 2*p.M && (p.N >= vectorUnit || p.M >= 2*tileRows && p.N > 1)
}

func (p *Product[T]) isWideGradient() bool { return p.A.Trans && !p.B.Trans && p.M >= 2*p.K }

// multiplyByHalves gives each of two sides half of the terms. A side starts the
// sums of the other's half of C, and then finishes those of its own.
func (w *Workspace[T]) multiplyByHalves(p *Product[T], tasks int, workers *pool.Pool) {
	halves := [2]region{{0, p.M, 0, p.N}, {0, p.M, 0, p.N}}
	if p.N >= max(vectorUnit, 2*p.M) { // the next layer is likely wide too, and will want these columns
		halves[0].right = num.RoundUp(p.N/2-lanes[T]()/2, lanes[T]())
		halves[1].left = halves[0].right
	} else {
		halves[0].bottom, halves[1].top = p.M/2, p.M/2
	}
	starting, finishing := *p, *p
	starting.Bias, starting.ReLU, starting.Gate, finishing.Add = nil, false, nil, true
	for round, q := range [...]*Product[T]{&starting, &finishing} {
		w.parts = w.parts[:0]
		for side := range 2 {
			w.parts = append(w.parts, part[T]{Product: q.depthRange(side*p.K/2, (side+1)*p.K/2).subproduct(halves[1^side^round])})
		}
		w.runParts(tasks, workers)
	}
}

// depthSlices is the number of parts into which a deep sum with a small result is cut.
func (p *Product[T]) depthSlices() int {
	if p.K < 4*max(sliceDepth, p.M, p.N) || p.Bias != nil || p.ReLU || p.Gate != nil {
		return 1
	}
	return max(1, min(maxSlices, p.K/sliceDepth, maxPartials/(p.M*p.N))&^3)
}

// multiplyBySlices leaves the first slice of the sum in C, and then adds the others.
func (w *Workspace[T]) multiplyBySlices(p *Product[T], tasks int, workers *pool.Pool) {
	slices := p.depthSlices()
	partials := w.partials.get((slices - 1) * p.M * p.N)
	w.parts = w.parts[:0]
	for slice := range slices {
		q := p.depthRange(slice*p.K/slices, (slice+1)*p.K/slices)
		if slice > 0 {
			q.C, q.Add = Matrix[T]{Data: row(partials, slice-1, p.M*p.N), Stride: p.N}, false
		}
		w.parts = append(w.parts, part[T]{Product: q})
	}
	w.runParts(tasks, workers)
	w.bands = min(workers.Size(), num.CeilDiv(len(partials), reduceTaskElements))
	if workers.Run(w.bands, w.combineTask); w.lower {
		mirrorLowerTriangle(p.C, region{0, p.M, 0, p.N})
	}
}

// combine adds the later parts to a band of the first, in order.
func (w *Workspace[T]) combine(_, band int) {
	p := &w.parts[0]
	for i := band * p.M / w.bands; i < (band+1)*p.M/w.bands; i++ {
		c := p.C.Data[i*p.C.Stride:][:p.N]
		for slice := 1; slice < len(w.parts); slice++ {
			Add(c, c, row(w.parts[slice].C.Data, i, p.N))
		}
	}
}
