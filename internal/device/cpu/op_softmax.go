package cpu

import (
	"github.com/descent/descent/internal/ir"
	"github.com/descent/descent/internal/kernel"
)

func softmax[T kernel.Float](s *instruction[T], r taskRange) {
	cols := s.out.cols
	kernel.SoftmaxRows(sliceRows(s.result(), r, cols), nil, sliceRows(s.arg(0), r, cols), r.hi-r.lo, cols, cols)
}

func softmaxGrad[T kernel.Float](s *instruction[T], r taskRange) {
	cols := s.out.cols
	kernel.SoftmaxRowsBackward(sliceRows(s.result(), r, cols), sliceRows(s.arg(0), r, cols), sliceRows(s.arg(1), r, cols), r.hi-r.lo, cols)
}

// crossEntropyMemory saves the probabilities.
func crossEntropyMemory(n *ir.Node, batchSize int) (ir.Storage, int) {
	return ir.Storage{Saved: n.In[1].Shape.Size(batchSize)}, 0
}

func crossEntropy[T kernel.Float](s *instruction[T], r taskRange) {
	cols := s.in[1].cols
	loss, logits := s.result()[r.lo:r.hi], sliceRows(s.arg(1), r, cols)
	kernel.SoftmaxRows(sliceRows(s.saved(&s.out), r, cols), loss, logits, len(loss), cols, cols)
	for i, label := range s.indices()[r.lo:r.hi] {
		loss[i] -= logits[i*cols+int(label)]
	}
}

func crossEntropyGrad[T kernel.Float](s *instruction[T], r taskRange) {
	cols := s.out.cols
	dx, p, dy := sliceRows(s.result(), r, cols), sliceRows(s.saved(&s.in[1]), r, cols), s.elements(2, r)
	if len(dy) == 1 {
		kernel.ScaleTo(dx, dy[0], p)
	} else {
		for i, weight := range dy {
			kernel.ScaleTo(dx[i*cols:][:cols], weight, p[i*cols:][:cols])
		}
	}
	for i, label := range s.indices()[r.lo:r.hi] {
		dx[i*cols+int(label)] -= dy[min(i, len(dy)-1)]
	}
}
