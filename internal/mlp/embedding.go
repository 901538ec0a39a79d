package mlp

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/descent/descent"
	"github.com/descent/descent/autodiff"
	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/cluster"
	"github.com/descent/descent/internal/fitted"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/num"
)

const (
	maxPartitions    = 4    // groups of features, each of which one thread reads and writes
	prefetchDistance = 16   // entries whose weights are being prefetched
	featuresPerTask  = 4096 // that one task initializes or copies
	// priorRows is the number of typical gradients that each feature's AdaGrad sum starts with.
	// Without them the first row of a rare feature would give it the largest step.
	priorRows = 20
)

// An embedding holds the first layer's weights of very many sparse features
// outside the optimizer, so that a step updates only the features in its batch.
//
// The graph instead has a placeholder with a row of weights for each row of a chunk,
// which is set to the sum over that row's entries. Its gradient updates the
// entries' weights by AdaGrad, with one sum of squares for each feature.
type embedding struct {
	graph       *lossGraph
	placeholder autodiff.Param
	identity    block.Block[float32] // gives each row of a chunk its row of the placeholder
	x, grad     []float32            // of the graph
	width       int
	rateFactor  float64 // the learning rate relative to the optimizer's
	comm        *cluster.Communicator

	allParams                 []float32 // the whole network, of which weights is a view
	weights, squaredGradients []float32
	bestWeights               []float32 // the weights at the lowest validation loss, if there is validation
	bestLoss                  float64
	currentIsBest             bool // weights has that loss, and is not yet copied

	batch, applied      sparseGradient
	firstRow, rows      int // of the chunk, in the batch
	sums, stepSizes     [maxPartitions][]float32
	rate, epsilon       float32
	sumTask, updateTask func(worker, index int)
}

// sparseGradient is a batch's gradient in an embedding, in factored form. Its fields are exported for gob.
type sparseGradient struct {
	Partitions   []sparseEntries
	RowGradients []float32 // of each row's loss, with respect to its sum of weights
	MeanSquares  []float32 // the mean square of each row's gradient
}

// sparseEntries are those of one partition, in CSR form.
type sparseEntries struct {
	Starts, Features []int
	Values           []float32
}

func (e *sparseEntries) row(r int) (features []int, values []float32) {
	from, to := e.Starts[r], e.Starts[r+1]
	return e.Features[from:to], e.Values[from:to]
}

// newEmbedding removes the placeholder from the parameter offsets of the graph's layers.
func newEmbedding(g *lossGraph, p *plan, comm *cluster.Communicator) *embedding {
	placeholder, width := g.Embedding, g.Layers[0].Bias.Len
	e := &embedding{
		graph: g, placeholder: placeholder, x: make([]float32, g.NumParams()), grad: make([]float32, g.NumParams()),
		width: width, rateFactor: p.embeddingRate() / p.defaultRate(), comm: comm, bestLoss: math.Inf(1),
		allParams: make([]float32, g.NumParams()-placeholder.Len+p.sparseFeatures*width), squaredGradients: make([]float32, p.sparseFeatures),
	}
	e.weights, e.sumTask, e.updateTask = e.allParams[placeholder.Offset:][:p.sparseFeatures*width], e.sumPartition, e.updatePartition
	if p.heldOutRows > 0 {
		e.bestWeights = make([]float32, len(e.weights))
	}
	e.batch.Partitions = make([]sparseEntries, maxPartitions)
	if !p.parallelizesEmbedding() {
		e.batch.Partitions = e.batch.Partitions[:1]
	}
	for i := range g.Layers {
		g.Layers[i].Bias.Offset -= placeholder.Len
		if i > 0 {
			g.Layers[i].Weight.Offset -= placeholder.Len
		}
	}
	for row := range g.chunkRows {
		e.identity.Indices = append(e.identity.Indices, int32(row))
		e.identity.EndSparseRow()
	}
	e.initializeWeights(p.Seed)
	return e
}

// initializeWeights gives each feature a slice of one short random sequence, which is
// much quicker than drawing millions of numbers.
func (e *embedding) initializeWeights(seed uint64) {
	const noiseLength = 1 << 16
	random, noise := rand.New(rand.NewPCG(seed, 2)), make([]float32, noiseLength+e.width)
	limit := float32(math.Sqrt(3 / float64(len(e.squaredGradients))))
	for i := range noise {
		noise[i] = limit * (2*random.Float32() - 1)
	}
	e.forEachWeightRange(func(from, to int) {
		starts := rand.NewPCG(seed, uint64(from)+3)
		for weights := range slices.Chunk(e.weights[from:to], e.width) {
			copy(weights, noise[starts.Uint64()%noiseLength:])
		}
	})
}

// forEachWeightRange runs work on ranges of the weights in parallel.
func (e *embedding) forEachWeightRange(work func(from, to int)) {
	size := featuresPerTask * e.width
	e.graph.program.Parallel(num.CeilDiv(len(e.weights), size), func(_, i int) { work(i*size, min((i+1)*size, len(e.weights))) })
}

// resetBatch starts a new batch.
func (e *embedding) resetBatch() {
	b := &e.batch
	for index, partition := range b.Partitions {
		b.Partitions[index] = sparseEntries{append(partition.Starts[:0], 0), partition.Features[:0], partition.Values[:0]}
	}
	b.RowGradients, b.MeanSquares = b.RowGradients[:0], b.MeanSquares[:0]
}

// splitDense returns the optimizer's two parts of a vector that has n sparse weights between them.
func (e *embedding) splitDense(all []float32, n int) (before, after []float32) {
	return all[:e.placeholder.Offset], all[e.placeholder.Offset+n:]
}

// scatterDense copies the optimizer's parameters x into a vector that has n sparse weights.
func (e *embedding) scatterDense(all []float32, n int, x []float32) {
	before, after := e.splitDense(all, n)
	copy(before, x)
	copy(after, x[len(before):])
}

// evaluate is that of the graph, for the optimizer's parameters. It stores the weights' gradient for [embedding.OnStep].
func (e *embedding) evaluate(x, grad []float32, rows *block.Block[float32]) float64 {
	e.scatterDense(e.x, e.placeholder.Len, x)
	e.fillPlaceholder(rows)
	view := *rows
	view.RowStart, view.Indices, view.Values = e.identity.RowStart[:rows.Rows+1], e.identity.Indices, nil
	if grad == nil {
		return e.graph.evaluate(e.x, nil, &view)
	}
	loss := e.graph.evaluate(e.x, e.grad, &view)
	before, after := e.splitDense(e.grad, e.placeholder.Len)
	copy(grad, before)
	copy(grad[len(before):], after)
	e.storeGradients()
	return loss
}

func (e *embedding) fillPlaceholder(rows *block.Block[float32]) {
	e.firstRow, e.rows = len(e.batch.MeanSquares), rows.Rows
	if e.firstRow == 0 {
		e.resetBatch() // any earlier chunks had no gradient
	}
	e.partitionEntries(rows)
	total := fitted.ParamValues(e.x, e.placeholder)[:rows.Rows*e.width]
	e.sums[0] = total
	e.graph.program.Parallel(len(e.batch.Partitions), e.sumTask)
	for _, sums := range e.sums[1:len(e.batch.Partitions)] {
		kernel.Add(total, total, sums)
	}
}

// partitionEntries adds the rows' entries to the partitions of their features.
func (e *embedding) partitionEntries(rows *block.Block[float32]) {
	all := e.batch.Partitions
	for r := range rows.Rows {
		indices, values := rows.SparseRow(r)
		for i, j := range indices {
			partition := &all[int(j>>4)&(len(all)-1)] // a cache line of squaredGradients is in one partition
			partition.Features, partition.Values = append(partition.Features, int(j)), append(partition.Values, float32(block.ValueAt(values, i)))
		}
		for index := range all {
			all[index].Starts = append(all[index].Starts, len(all[index].Features))
		}
	}
}

func (e *embedding) sumPartition(_, index int) {
	sums, partition := block.Resize(e.sums[index], e.rows*e.width), &e.batch.Partitions[index]
	for r, fetched := 0, partition.Starts[e.firstRow]; r < e.rows; r++ {
		for end := min(partition.Starts[e.firstRow+r+1]+prefetchDistance, len(partition.Features)); fetched < end; fetched++ {
			kernel.Prefetch(e.weights[partition.Features[fetched]*e.width:][:e.width])
		}
		features, values := partition.row(e.firstRow + r)
		kernel.SumRows(sums[r*e.width:][:e.width], e.weights, features, values)
	}
	e.sums[index] = sums
}

func (e *embedding) storeGradients() {
	b, end := &e.batch, len(e.batch.RowGradients)
	b.RowGradients = slices.Grow(b.RowGradients, e.rows*e.width)[:end+e.rows*e.width]
	kernel.ScaleTo(b.RowGradients[end:], float32(e.rows), fitted.ParamValues(e.grad, e.placeholder)) // the graph's loss is a mean
	for row := range slices.Chunk(b.RowGradients[end:], e.width) {
		b.MeanSquares = append(b.MeanSquares, float32(kernel.SumSquares(row))/float32(e.width))
	}
}

// OnStep updates the weights, once the optimizer has found the batch's loss and gradient finite.
func (e *embedding) OnStep(s *descent.State[float32]) error {
	e.saveBest()
	sums := [2]float64{kernel.Sum(e.batch.MeanSquares), float64(len(e.batch.MeanSquares))}
	e.comm.Sum(sums[:])
	e.rate, e.epsilon = float32(e.rateFactor*s.Rate), float32(priorRows*sums[0]/max(1, sums[1]))+1e-30
	for _, e.applied = range cluster.Gather(e.comm, e.batch) {
		e.graph.program.Parallel(len(e.batch.Partitions), e.updateTask)
	}
	e.resetBatch()
	return nil
}

func (e *embedding) updatePartition(_, index int) {
	b, partition := &e.applied, &e.applied.Partitions[index]
	for r, meanSquare := range b.MeanSquares {
		features, values := partition.row(r)
		for i, j := range features {
			e.squaredGradients[j] += values[i] * values[i] * meanSquare
		}
	}
	stepSizes := block.Resize(e.stepSizes[index], len(partition.Features))
	for i, j := range partition.Features {
		stepSizes[i] = e.squaredGradients[j] + e.epsilon
	}
	kernel.Sqrt(stepSizes, stepSizes)
	kernel.Div(stepSizes, partition.Values, stepSizes)
	kernel.Scale(-e.rate, stepSizes)
	for r := range b.MeanSquares {
		if features, _ := partition.row(r); len(features) > 0 {
			kernel.AddToRows(e.weights, b.RowGradients[r*e.width:][:e.width], features, stepSizes[partition.Starts[r]:])
		}
	}
	e.stepSizes[index] = stepSizes
}

// Slots implements [descent.Stateful].
func (e *embedding) Slots(s *descent.Slots[float32]) {
	e.saveBest()
	s.Vector("weights", &e.weights)
	s.Vector("squares", &e.squaredGradients)
	s.Vector("best", &e.bestWeights)
	s.Float("best_loss", &e.bestLoss)
}

// recordValidationLoss mirrors the optimizer, which keeps its own parameters at the lowest validation loss.
func (e *embedding) recordValidationLoss(loss float64) {
	if loss < e.bestLoss {
		e.bestLoss, e.currentIsBest = loss, true
	}
}

func (e *embedding) saveBest() {
	if e.currentIsBest {
		e.forEachWeightRange(func(from, to int) { copy(e.bestWeights[from:to], e.weights[from:]) })
		e.currentIsBest = false
	}
}

// restoreBest ends the training with the weights of the lowest validation loss.
func (e *embedding) restoreBest() {
	if !e.currentIsBest && !math.IsInf(e.bestLoss, 1) {
		e.forEachWeightRange(func(from, to int) { copy(e.weights[from:to], e.bestWeights[from:]) })
	}
	e.bestWeights = nil
}

// mergeParams returns the whole network's parameters, given those of the optimizer.
func (e *embedding) mergeParams(x []float32) []float32 {
	e.scatterDense(e.allParams, len(e.weights), x)
	return e.allParams
}
