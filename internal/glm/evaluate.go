package glm

import (
	"math"

	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/cluster"
	"github.com/descent/descent/internal/kernel"
)

// A partialSums holds the sums over one group of rows.
type partialSums[T kernel.Float] struct {
	loss          float64
	sums          block.Linear[T]
	dense         []float64 // sums.Dense is flushed here periodically, to bound its rounding error
	unflushedRows int       // in sums.Dense
	_             [64]byte
}

// Evaluate computes margins, loss and gradient in one sweep of the rows.
func (p *problem[T]) Evaluate(theta, grad []float64) float64 {
	groups := p.local.GroupCount(p.size())
	p.beginSums(theta, groups)
	p.forEachTile(groups, p.tileRows, p.accumulateTask)
	return p.finishSums(grad, p.weight)
}

func (p *problem[T]) beginSums(theta []float64, groups int) {
	p.setModel(theta)
	p.partials = block.Resize(p.partials, groups)
}

// groupSums allocates a group's sums on the thread that first uses them.
func (p *problem[T]) groupSums(group int) *partialSums[T] {
	part := &p.partials[group]
	if part.sums.Bias == nil {
		const padding = 16 // keeps small arrays of different groups off one cache line
		part.sums = block.Linear[T]{
			Bias:      make([]float64, p.outputs+padding)[:p.outputs],
			Dense:     make([]T, p.outputs*p.dense+padding)[:p.outputs*p.dense],
			Sparse:    block.Zeros[T](p.outputs*p.sparse + padding)[:p.outputs*p.sparse],
			ByFeature: p.model.ByFeature,
		}
		part.dense = make([]float64, p.outputs*p.dense)
	}
	return part
}

func (p *problem[T]) accumulateTile(worker, group int, tile *block.Block[T]) {
	const flushRows = 256
	s, part := &p.scratch[worker], p.groupSums(group)
	z := p.margins(s, tile)
	part.loss += p.loss.Evaluate(s.gradients, z, tile.Y, tile.Weights)
	tile.Accumulate(&part.sums, s.gradients, &s.margins)
	part.unflushedRows += tile.Rows
	if part.unflushedRows >= flushRows*p.outputs {
		part.flush()
	}
}

func (part *partialSums[T]) flush() {
	dense := part.dense[:len(part.sums.Dense)]
	for i, v := range part.sums.Dense {
		dense[i] += float64(v)
	}
	clear(part.sums.Dense)
	part.unflushedRows = 0
}

// finishSums combines the groups in order, and leaves them cleared.
func (p *problem[T]) finishSums(grad []float64, weight float64) float64 {
	p.grad, p.inverseWeight = grad, 1/weight
	total := p.groupSums(0)
	total.flush()
	for i := 1; i < len(p.partials); i++ {
		part := &p.partials[i]
		part.flush()
		total.loss += part.loss
		kernel.Add(total.dense, total.dense, part.dense)
		kernel.Add(total.sums.Bias, total.sums.Bias, part.sums.Bias)
		part.loss = 0
		clear(part.dense)
		clear(part.sums.Bias)
	}
	p.allReduce(total)
	if p.err != nil {
		return math.NaN()
	}
	var penalty float64
	for c, bias := range total.sums.Bias {
		theta, g := p.output(p.theta, c), p.output(grad, c)
		g[0] = bias * p.scale[0] * p.inverseWeight
		for feature, sum := range total.dense[c*p.dense:][:p.dense] {
			j := 1 + feature
			g[j] = (sum-bias*p.centre[feature])*p.scale[j]*p.inverseWeight + p.ridge[j]*theta[j]
			penalty += p.ridge[j] * theta[j] * theta[j]
		}
	}
	p.workers.Run(len(p.chunkPenalties), p.finishTask)
	value := total.loss*p.inverseWeight + (penalty+kernel.Sum(p.chunkPenalties))/2
	total.loss = 0
	clear(total.dense)
	clear(total.sums.Bias)
	return value
}

// allReduce gives the first group the sums of all ranks, and leaves the others no sparse sums.
func (p *problem[T]) allReduce(total *partialSums[T]) {
	if p.communicator == nil {
		return
	}
	p.communicator.FailIfError(p.err)
	for _, part := range p.partials[1:] {
		kernel.Add(total.sums.Sparse, total.sums.Sparse, part.sums.Sparse)
		clear(part.sums.Sparse)
	}
	p.partials = p.partials[:1]
	lossSum := [1]float64{total.loss}
	cluster.SumVector(p.communicator, total.sums.Sparse, lossSum[:], total.sums.Bias, total.dense)
	total.loss = lossSum[0]
}

// chunkSize is how many sparse features are loaded or finished together, for all outputs.
func (s *coordinates) chunkSize() int { return max(64, 1<<13/s.outputs) }

// setModel sets the model to the map that θ represents.
func (p *problem[T]) setModel(theta []float64) {
	p.theta = theta
	toDenseMap(p.coordinates, &p.model, theta)
	p.workers.Run(len(p.chunkPenalties), p.loadTask)
}

// loadSparse needs no scales: they are 1, and a pinned coordinate has no gradient and stays 0.
func (p *problem[T]) loadSparse(_, chunk int) {
	k, from := p.outputs, chunk*p.chunkSize()
	n, j := min(p.chunkSize(), p.sparse-from), 1+p.dense+from
	model := p.model.Sparse[k*from:][:k*n]
	if k == 1 {
		kernel.Convert(model, p.theta[j:])
		return
	}
	for c := range k {
		for i, v := range p.output(p.theta, c)[j:][:n] {
			model[i*k+c] = T(v)
		}
	}
}

func (p *problem[T]) finishSparse(worker, chunk int) {
	s, k, from := &p.scratch[worker], p.outputs, chunk*p.chunkSize()
	n, j := min(p.chunkSize(), p.sparse-from), 1+p.dense+from
	s.h, s.z = block.Resize(s.h, k*n), block.Resize(s.z, k*n)
	total, term := s.h, s.z
	for i := range p.partials {
		sums := p.partials[i].sums.Sparse[k*from:][:k*n]
		if i == 0 {
			kernel.Convert(total, sums)
		} else {
			kernel.Convert(term, sums)
			kernel.Add(total, total, term)
		}
		clear(sums)
	}
	p.chunkPenalties[chunk] = 0
	for c := range k {
		theta, g, dataGrad := p.output(p.theta, c)[j:][:n], p.output(p.grad, c)[j:][:n], total
		if k > 1 {
			dataGrad = term[:n]
			for i := range dataGrad {
				dataGrad[i] = total[i*k+c]
			}
		}
		kernel.Mul(g, theta, p.ridge[j:])
		p.chunkPenalties[chunk] += kernel.Dot(g, theta)
		kernel.Axpy(p.inverseWeight, dataGrad, g)
		kernel.Mul(g, g, p.scale[j:]) // 1, or 0 where pinned
	}
}
