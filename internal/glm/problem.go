package glm

import (
	"cmp"
	"context"

	"github.com/descent/descent/dynamics"
	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/cluster"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/loss"
	"github.com/descent/descent/internal/num"
	"github.com/descent/descent/internal/pool"
	"github.com/descent/descent/internal/store"
	"github.com/descent/descent/internal/trainer"
)

// A problem is the mean loss of a linear model over some rows, plus its L2
// penalty. The engine adds the L1 penalty.
type problem[T kernel.Float] struct {
	*coordinates
	*workspace[T]
	// Decisions depend on data. Sweeps read local, this rank's shard of it, and all-reduce their sums.
	data, local  *store.Data[T]
	communicator *cluster.Communicator
	localReader  *store.Reader[T]
	loss         loss.Function
	family       *loss.Family
	weight       float64 // of all the rows
	// relabel, if set, gives a tile other targets.
	relabel func(*scratch[T], *block.Block[T]) *block.Block[T]

	l1, l2 float64
	ridge  []float64 // the L2 penalty's second derivative in each coordinate of an output

	model    block.Linear[T]
	partials []partialSums[T]
	tileRows int

	secondMomentCache, hessianCache matrixCache

	theta, grad          []float64 // of the evaluation under way
	inverseWeight        float64   // converts its sums to means
	chunkPenalties       []float64 // the L2 penalty of each chunk of sparse coordinates
	accumulateTask       func(worker, group int, tile *block.Block[T])
	loadTask, finishTask func(worker, chunk int)
}

// A workspace is the worker pool and its buffers, shared by all the problems of a fit.
type workspace[T kernel.Float] struct {
	interrupt <-chan struct{}
	deadline  trainer.Deadline
	truncates bool // sweeps for curvature end early once the fit must stop
	workers   *pool.Pool
	scratch   []scratch[T]
	err       error // the first read error; evaluations return NaN after it
}

func newWorkspace[T kernel.Float](ctx context.Context, workers *pool.Pool) *workspace[T] {
	return &workspace[T]{interrupt: ctx.Done(), deadline: trainer.DeadlineFrom(ctx), truncates: true, workers: workers, scratch: make([]scratch[T], workers.Size())}
}

func (w *workspace[T]) recordError(err error) { w.err = cmp.Or(w.err, err) }

// Err implements [descent.Fallible].
func (w *workspace[T]) Err() error { return w.err }

// A scratch is one worker's buffers, padded to a cache line.
type scratch[T kernel.Float] struct {
	z, gradients, h      []float64
	margins              block.Scratch[T]
	gathered, relabelled block.Block[T]
	gram64               gramBuffers[float64]
	nativeGram           gramBuffers[T]
	_                    [64]byte
}

func newProblem[T kernel.Float](s *coordinates, w *workspace[T], data *store.Data[T], f loss.Function) *problem[T] {
	p := &problem[T]{
		coordinates: s, workspace: w, data: data, local: data.LocalData(), communicator: data.Communicator(), localReader: data.LocalData().Reader(w.workers),
		loss: f, family: f.Family(), weight: float64(data.Rows()),
		model: block.NewLinear[T](s.outputs, s.dense, s.sparse), ridge: make([]float64, s.width),
		tileRows:       kernel.TileRows[T](s.dense+data.Entries()/max(data.Rows(), 1), s.outputs),
		chunkPenalties: make([]float64, num.CeilDiv(s.sparse, s.chunkSize())),
	}
	p.model.ByFeature = s.outputs > 1 && s.sparse > 0
	p.accumulateTask, p.loadTask, p.finishTask = p.accumulateTile, p.loadSparse, p.finishSparse
	if data.Weighted() {
		p.weight = p.sumTiles(func(_ *scratch[T], tile *block.Block[T]) float64 { return tile.TotalWeight() })
	}
	return p
}

// withData returns the same problem over other rows.
func (p *problem[T]) withData(data *store.Data[T]) *problem[T] {
	other := newProblem(p.coordinates, p.workspace, data, p.loss)
	other.setPenalties(p.l1, p.l2)
	return other
}

// withOneOutput returns the unpenalised problem of p's design under a loss with one output.
func withOneOutput[T kernel.Float](p *problem[T], function loss.Function) *problem[T] {
	single := *p.coordinates
	single.outputs = 1
	return newProblem(&single, p.workspace, p.data, function)
}

// leastSquaresOn returns the problem whose Hessian is the mean of u·uᵀ.
func leastSquaresOn[T kernel.Float](p *problem[T]) *problem[T] {
	return withOneOutput(p, loss.Function{Kind: loss.Squared})
}

func (p *problem[T]) setPenalties(l1, l2 float64) {
	p.l1, p.l2 = l1, l2
	p.workers.ParallelFor(p.width, func(from, to int) {
		kernel.Mul(p.ridge[from:to], p.penaltyScale[from:], p.penaltyScale[from:])
		kernel.Scale(l2, p.ridge[from:to])
	})
	for _, j := range p.separating {
		p.ridge[j] += p.separatingL2 * p.penaltyScale[j] * p.penaltyScale[j]
	}
}

// isPenalised reports whether a penalty applies to all features.
func (p *problem[T]) isPenalised() bool { return p.l1 > 0 || p.l2 > 0 }

func (p *problem[T]) forEachTile(groups, tileRows int, visit func(worker, group int, tile *block.Block[T])) {
	if p.relabel == nil {
		p.recordError(p.localReader.Each(groups, tileRows, visit))
		return
	}
	p.recordError(p.localReader.Each(groups, tileRows, func(worker, group int, tile *block.Block[T]) {
		visit(worker, group, p.relabel(&p.scratch[worker], tile))
	}))
}

// forEachIndexedTile also passes the index of each tile's first row in the local shard.
func (p *problem[T]) forEachIndexedTile(groups int, visit func(worker, group, row int, tile *block.Block[T])) {
	done := make([]int, groups)
	p.forEachTile(groups, p.tileRows, func(worker, group int, tile *block.Block[T]) {
		visit(worker, group, p.local.GroupStart(group, groups)+done[group], tile)
		done[group] += tile.Rows
	})
}

// reduceTiles combines a value from each tile in row order, over all ranks.
func (p *problem[T]) reduceTiles(combine func(a, b float64) float64, term func(*scratch[T], *block.Block[T]) float64) float64 {
	results := make([]float64, p.local.GroupCount(0))
	p.forEachTile(len(results), p.tileRows, func(worker, group int, tile *block.Block[T]) {
		results[group] = combine(results[group], term(&p.scratch[worker], tile))
	})
	var total float64
	for _, result := range results {
		total = combine(total, result)
	}
	return p.communicator.Reduce(total, combine)
}

func (p *problem[T]) sumTiles(term func(*scratch[T], *block.Block[T]) float64) float64 {
	return p.reduceTiles(func(a, b float64) float64 { return a + b }, term)
}

// margins returns a tile's outputs under the model that was last set.
func (p *problem[T]) margins(s *scratch[T], tile *block.Block[T]) []float64 {
	s.z = block.Resize(s.z, p.outputs*tile.Rows)
	s.gradients = block.Resize(s.gradients, len(s.z))
	tile.Margins(s.z, &p.model, &s.margins)
	return s.z
}

// meanLoss is the mean of a loss at θ, without any penalty.
func (p *problem[T]) meanLoss(f loss.Function, theta []float64) float64 {
	p.setModel(theta)
	return p.sumTiles(func(s *scratch[T], tile *block.Block[T]) float64 {
		z := p.margins(s, tile)
		return f.Evaluate(s.gradients, z, tile.Y, tile.Weights)
	}) / p.weight
}

// Parallel runs the engine's vector work on the fit's pool.
func (p *problem[T]) Parallel(n int, task func(worker, index int)) { p.workers.Run(n, task) }

// Shape implements [dynamics.Shaped].
func (p *problem[T]) Shape() dynamics.Shape {
	if p.family.Quadratic {
		return dynamics.Quadratic
	}
	return dynamics.Convex
}

// PassSize implements dynamics.Sized.
func (p *problem[T]) PassSize() (rows, parametersPerRow int) {
	rows = p.data.Rows()
	return rows, (1 + p.dense + p.data.Entries()/max(rows, 1)) * p.outputs
}
