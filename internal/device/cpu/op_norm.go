package cpu

import (
	"github.com/descent/descent/internal/ir"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/num"
)

// layerNormMemory saves the rows' means, and then their inverse standard deviations.
func layerNormMemory(n *ir.Node, batchSize int) (ir.Storage, int) {
	return ir.Storage{Saved: 2 * n.Shape.Rows(batchSize)}, 0
}

// layerNormGradMemory saves each task's partial gradients of the gain and the bias.
func layerNormGradMemory(n *ir.Node, batchSize int) (ir.Storage, int) {
	return ir.Storage{Saved: num.CeilDiv(n.Shape.Rows(batchSize), grainOf(n, byRow)) * 2 * n.Shape.Cols()}, 0
}

// rowStatistics returns, for the rows in r, what the LayerNorm with the result y saves.
func (s *instruction[T]) rowStatistics(y *operand, r taskRange) (mean, invStd []T) {
	saved := s.saved(y)
	return saved[r.lo:r.hi], saved[y.rowCount(s.executor.rowCount):][r.lo:r.hi]
}

func layerNorm[T kernel.Float](s *instruction[T], r taskRange) {
	cols := s.out.cols
	mean, invStd := s.rowStatistics(&s.out, r)
	kernel.LayerNorm(sliceRows(s.result(), r, cols), mean, invStd, sliceRows(s.arg(0), r, cols), s.arg(1), s.arg(2), len(mean), cols, kernel.NormEpsilon)
}

func layerNormGrad[T kernel.Float](s *instruction[T], r taskRange) {
	cols := s.out.cols
	mean, invStd := s.rowStatistics(&s.in[3], r)
	partial := s.saved(&s.out)[r.lo/s.grain*2*cols:][:2*cols]
	clear(partial)
	kernel.LayerNormBackward(sliceRows(s.result(), r, cols), partial[:cols], partial[cols:],
		sliceRows(s.arg(0), r, cols), sliceRows(s.arg(1), r, cols), mean, invStd, s.arg(2), len(mean), cols)
}

func layerNormParamGrad[T kernel.Float](s *instruction[T], _ taskRange) {
	total, partials := s.result(), s.saved(&s.in[0])[s.node.Attr.Offset:]
	clear(total)
	for task := range num.CeilDiv(s.in[0].rowCount(s.executor.rowCount), grainOf(s.node.In[0], byRow)) {
		kernel.Add(total, total, partials[task*2*len(total):][:len(total)])
	}
}
