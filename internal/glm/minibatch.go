package glm

import (
	"math"

	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/store"
)

// A minibatchProblem is a problem that the engine can restrict to some of its rows.
type minibatchProblem[T kernel.Float] struct {
	*problem[T]
	*store.BatchReader[T]

	// A batch of one row needs no tiles or partial sums.
	design, z, gradients []float64
	rowLoss              float64
	rowTask              func(worker, group int, row *block.Block[T])
}

func newMinibatchProblem[T kernel.Float](p *problem[T]) *minibatchProblem[T] {
	b := &minibatchProblem[T]{problem: p, BatchReader: p.data.BatchReader(p.workers)}
	b.design, b.z, b.gradients = make([]float64, p.width), make([]float64, p.outputs), make([]float64, p.outputs)
	b.rowTask = b.scoreRow
	return b
}

// Evaluate divides by the weight that a batch has on average. Dividing by its own
// would bias the gradient, and with one row cancel the weights altogether.
func (b *minibatchProblem[T]) Evaluate(theta, grad []float64) float64 {
	const cellsPerGroup, maxGroups = 1 << 13, 16
	p := b.problem
	if b.BatchSize() < 0 {
		return p.Evaluate(theta, grad)
	}
	if b.BatchSize() == 1 && p.communicator == nil {
		return b.evaluateRow(theta, grad)
	}
	rows := b.LocalBatchSize()
	cells := rows * (p.data.Cells() / p.data.Rows())
	groups := min(max(1, cells/max(cellsPerGroup, p.size())), maxGroups, max(1, rows))
	p.beginSums(theta, groups)
	p.recordError(b.EachBatchTile(groups, p.tileRows, p.accumulateTask))
	return p.finishSums(grad, p.weight*float64(b.BatchSize())/float64(p.data.Rows()))
}

func (b *minibatchProblem[T]) evaluateRow(theta, grad []float64) float64 {
	p := b.problem
	p.theta = theta
	p.recordError(b.EachBatchTile(1, 1, b.rowTask))
	if p.err != nil {
		return math.NaN()
	}
	factor := float64(p.data.Rows()) / p.weight
	value := factor * b.rowLoss
	for c, gradient := range b.gradients {
		g := p.output(grad, c)
		if p.l2 == 0 && len(p.separating) == 0 {
			kernel.ScaleTo(g, factor*gradient, b.design)
			continue
		}
		kernel.Mul(g, p.ridge, p.output(theta, c))
		value += kernel.Dot(g, p.output(theta, c)) / 2
		kernel.Axpy(factor*gradient, b.design, g)
	}
	return value
}

func (b *minibatchProblem[T]) scoreRow(_, _ int, row *block.Block[T]) {
	designRow(b.coordinates, b.design, row, 0)
	for c := range b.z {
		b.z[c] = kernel.Dot(b.design, b.output(b.theta, c))
		if len(row.Offsets) > 0 {
			b.z[c] += row.Offsets[0]
		}
	}
	b.rowLoss = b.loss.Evaluate(b.gradients, b.z, row.Y, row.Weights)
}
