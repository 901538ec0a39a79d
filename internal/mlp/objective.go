package mlp

import (
	"math"

	"github.com/descent/descent"
	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/fitted"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/store"
	"github.com/descent/descent/internal/trainer"
	"github.com/descent/descent/internal/trainer/accumulate"
)

// An objective is the mean loss over one set of rows, in the target's scaled units.
// Ranks draw the batches that one process would, and each evaluates its local rows.
type objective[T kernel.Float] struct {
	*lossGraph
	data      *store.Data[T]
	windows   *store.WindowReader[T, float32]
	seed      uint64
	embedding *embedding // nil if the optimizer has all the weights
	l2        float64

	deadline      trainer.Deadline
	interruptible bool // the deadline may cut short a pass for the loss alone
	overtimeRows  int  // that such a pass may still evaluate after the deadline
	estimated     bool // the latest pass was cut short

	batchesPerEpoch int
	draw            int
	probeRows       []int // chosen by a measurement of curvature or noise; they override draw
	err             error

	// Sums over the chunks of the latest evaluation.
	rows         int
	loss, weight float64
	gradient     accumulate.Gradient[float32]

	gathered, chunk block.Block[float32]
}

// Evaluate implements [descent.Objective]. A nil grad asks for the loss alone.
func (o *objective[T]) Evaluate(x, grad []float32) (mean float64) {
	switch {
	case o.probeRows != nil:
		mean = o.batchLoss(x, grad, 0, 0, len(o.probeRows))
	case o.draw == descent.Whole:
		mean = o.fullLoss(x, grad)
	default:
		// Batches differ by at most a row, so none is a noisy remainder.
		epoch, batch, rows := o.draw/o.batchesPerEpoch, o.draw%o.batchesPerEpoch, o.data.Rows()
		mean = o.batchLoss(x, grad, epoch, batch*rows/o.batchesPerEpoch, (batch+1)*rows/o.batchesPerEpoch)
	}
	if o.l2 == 0 {
		return mean
	}
	for _, p := range o.matrices {
		weights := fitted.ParamValues(x, p)
		mean += o.l2 / 2 * kernel.Dot(weights, weights)
		if grad != nil {
			kernel.Axpy(float32(o.l2), weights, fitted.ParamValues(grad, p))
		}
	}
	return mean
}

func (o *objective[T]) resetSums() {
	o.rows, o.loss, o.weight = 0, 0, 0
	o.gradient.Reset()
	if o.embedding != nil {
		o.embedding.resetBatch()
	}
}

// fullLoss evaluates all rows, or a sample of them if the deadline cuts the pass short.
func (o *objective[T]) fullLoss(x, grad []float32) float64 {
	o.resetSums()
	overtimeLeft := o.overtimeRows
	visit := func(rows *block.Block[float32]) {
		if o.interruptible && grad == nil && o.deadline.ExceededLocally() {
			overtimeLeft -= rows.Rows
		}
		if overtimeLeft >= 0 {
			o.addChunk(x, grad, rows)
		}
	}
	for window := 0; window < o.windows.WindowCount() && overtimeLeft >= 0; window++ {
		if err := o.windows.VisitWindow(window, o.chunkRows, visit); err != nil {
			o.err = err
			return math.NaN()
		}
	}
	o.allReduce(grad)
	o.estimated = o.rows < o.data.Rows()
	if o.estimated {
		o.sampleLoss(x, o.overtimeRows)
	}
	return o.loss / o.weight
}

// sampleLoss evaluates a fixed sample of at most the given rows, without dropout or penalty.
func (o *objective[T]) sampleLoss(x []float32, rows int) float64 {
	o.draw = descent.Whole
	return o.batchLoss(x, nil, 0, 0, min(rows, o.data.Rows()))
}

// batchLoss evaluates the positions [from, to) of an epoch, or of probeRows.
func (o *objective[T]) batchLoss(x, grad []float32, epoch, from, to int) float64 {
	o.resetSums()
	if from == to {
		clear(grad)
		return 0
	}
	for step := o.chunkRows * o.data.Communicator().Size(); from < to; from += step {
		if err := o.gatherRows(epoch, from, min(from+step, to)); err != nil {
			o.err = err
			return math.NaN()
		}
		for row := 0; row < o.gathered.Rows; row += o.chunkRows {
			o.chunk.View(&o.gathered, row, min(row+o.chunkRows, o.gathered.Rows))
			o.addChunk(x, grad, &o.chunk)
		}
	}
	o.allReduce(grad)
	return o.loss / float64(o.rows)
}

func (o *objective[T]) gatherRows(epoch, from, to int) error {
	if o.probeRows != nil {
		return o.windows.GatherSample(&o.gathered, o.probeRows[from:to])
	}
	return o.windows.Gather(&o.gathered, epoch, from, to)
}

// addChunk includes a chunk in the sums, and in the mean gradient.
func (o *objective[T]) addChunk(x, grad []float32, rows *block.Block[float32]) {
	chunkGrad := o.gradient.Destination(grad)
	o.program.SetDropout(o.seed^uint64(o.data.FirstLocalRow()+o.rows)<<32, o.draw)
	if o.embedding != nil {
		o.loss += float64(rows.Rows) * o.embedding.evaluate(x, chunkGrad, rows)
	} else {
		o.loss += float64(rows.Rows) * o.evaluate(x, chunkGrad, rows)
	}
	o.rows, o.weight = o.rows+rows.Rows, o.weight+rows.TotalWeight()
	o.gradient.Add(grad, float64(rows.Rows))
}

// allReduce makes the sums, and the mean gradient, those of all ranks' rows.
func (o *objective[T]) allReduce(grad []float32) {
	if comm := o.data.Communicator(); comm != nil {
		sums := [...]float64{float64(o.rows), o.loss, o.weight}
		trainer.AllReduceMean(comm, grad, sums[:])
		o.rows, o.loss, o.weight = int(sums[0]), sums[1], sums[2]
	}
}

// Err implements [descent.Fallible].
func (o *objective[T]) Err() error { return o.err }

// Value implements [descent.Valuer].
func (o *objective[T]) Value(x []float32) float64 { return o.Evaluate(x, nil) }

// Parallel implements [descent.Parallel].
func (o *objective[T]) Parallel(n int, task func(worker, index int)) { o.program.Parallel(n, task) }

// Matrices implements [descent.Matrices].
func (o *objective[T]) Matrices() (hidden []descent.Matrix) {
	for _, layer := range o.Layers[:len(o.Layers)-1] {
		if w := layer.Weight; w.Len > 0 {
			hidden = append(hidden, descent.Matrix{Offset: w.Offset, Rows: w.Shape[0], Cols: w.Shape[1]})
		}
	}
	return hidden
}

// A stochasticObjective is an objective that is minimized in mini-batches.
type stochasticObjective[T kernel.Float] struct{ *objective[T] }

// SetStep implements [descent.Stochastic].
func (s stochasticObjective[T]) SetStep(draw int) { s.draw = draw }

// BatchWeight implements [descent.Weighted].
func (s stochasticObjective[T]) BatchWeight() float64 { return float64(s.rows) }

// Rows implements [descent.Batched].
func (s stochasticObjective[T]) Rows() int { return s.data.Rows() }

// SetBatch implements [descent.Batched], for probes only.
func (s stochasticObjective[T]) SetBatch(rows []int) { s.probeRows = rows }
