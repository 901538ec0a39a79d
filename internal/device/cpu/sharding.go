package cpu

import (
	"math/bits"

	"github.com/descent/descent/internal/ir"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/num"
)

// Where a loss is a sum over rows and its parameters are few, a batch is split
// into shards of rows, and each goes through the whole graph on one core. Its
// values stay in that core's cache, and the cores synchronize only to add gradients.
const (
	shardWork        = 1 << 20 // multiplications that repay handing a shard to another core
	elementWork      = 8       // multiplications that take as long as writing an element
	maxFixedElements = 1 << 18 // parameters, gradients and constants that fit in a core's cache
	reduceElements   = 1 << 14 // of the gradient, summed by one task
	// With this many workers for each shard, of this many times shardWork, the
	// workers share each op of one shard at a time.
	opParallelFactor = 4
)

// chooseMinShardRows returns the fewest rows that are worth a shard, or 0 if the plan is not to be sharded.
func chooseMinShardRows(plan *ir.Plan) int {
	var fixedElements, rowElements, rowWork int
	for _, n := range plan.Nodes {
		switch {
		case n.Op == ir.View, n.Op == ir.Sparse:
		case n.Shape.IsBatched():
			rowElements += n.Shape.Size(1)
		default:
			fixedElements += n.Shape.Size(0)
		}
		if n.Op == ir.MatMul && n.In[0].Shape.IsBatched() {
			rowWork += n.In[0].Shape.Size(1) * n.Shape.Cols()
		}
	}
	if !plan.Training || rowElements == 0 || fixedElements > maxFixedElements || !plan.Outputs[0].IsRowSum() {
		return 0
	}
	return max(num.CeilDiv(fixedElements, rowElements), num.CeilDiv(shardWork, rowWork+elementWork*rowElements))
}

// shardCount is a power of two that depends on the rows alone.
func (p *program) shardCount(rows int) int {
	if p.minShardRows == 0 || rows < p.minShardRows {
		return 1
	}
	return 1 << (bits.Len(uint(rows/p.minShardRows)) - 1)
}

// A sharding runs the shards of an executor's batch, on an executor for each worker.
type sharding[T kernel.Float] struct {
	parent    *executor[T]
	executors []*executor[T]
	count     int
	losses    []T
	partials  []T // the gradient of each shard
	gradient  []T // nil if only the loss is needed

	shardTask, reduceTask func(worker, index int)
}

func newSharding[T kernel.Float](parent *executor[T]) *sharding[T] {
	maxCount := parent.shardCount(parent.plan.MaxRows)
	s := &sharding[T]{parent: parent, losses: make([]T, maxCount), partials: kernel.Aligned[T](maxCount * ir.Align(parent.plan.ParamCount))}
	s.shardTask, s.reduceTask = s.runShard, s.reduceGradients
	return s
}

func (s *sharding[T]) run(count int, gradient []T) (loss float64) {
	parent := s.parent
	for len(s.executors) < parent.workers.Size() {
		e := &executor[T]{program: parent.program}
		e.allocate()
		s.executors = append(s.executors, e)
	}
	s.count, s.gradient = count, gradient
	s.runShards()
	if tasks := len(gradient) / reduceElements; tasks > 1 {
		parent.spreader.Run(parent.workers, tasks, s.reduceTask)
	} else if gradient != nil {
		s.reduceGradients(0, 0)
	}
	return kernel.Sum(s.losses[:count])
}

func (s *sharding[T]) runShards() {
	parent, first := s.parent, s.executors[0]
	if parent.workers.Size() < opParallelFactor*s.count || parent.rowCount/s.count*parent.plan.ParamCount < opParallelFactor*shardWork {
		parent.spreader.Run(parent.workers, s.count, s.shardTask)
		return
	}
	first.workers = parent.workers
	first.allocate()
	for shard := range s.count {
		s.runShard(0, shard)
	}
	first.workers = nil
}

func (s *sharding[T]) partialOf(shard int) []T {
	return s.partials[shard*ir.Align(len(s.gradient)):][:len(s.gradient)]
}

func (s *sharding[T]) runShard(worker, shard int) {
	e, rows := s.executors[worker], s.parent.rowCount
	e.bind(s.parent.arguments, shard*rows/s.count, (shard+1)*rows/s.count)
	var partial []T
	if s.gradient != nil {
		partial = s.partialOf(shard)
	}
	e.execute(partial)
	s.losses[shard] = e.Output(0)[0]
}

func (s *sharding[T]) reduceGradients(_, task int) {
	n := len(s.gradient)
	tasks := max(1, n/reduceElements)
	lo, hi := ir.Align(task*n/tasks), min(ir.Align((task+1)*n/tasks), n)
	total := s.partialOf(0)[lo:hi]
	for shard := 1; shard < s.count; shard++ {
		kernel.Add(s.gradient[lo:hi], total, s.partialOf(shard)[lo:hi])
		total = s.gradient[lo:hi]
	}
}
