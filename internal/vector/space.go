// Package vector does arithmetic on host vectors of one length. Long vectors are cut into
// blocks whose partial sums combine in block order, so results do not depend on the thread count.
package vector

import (
	"math"

	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/num"
	"github.com/descent/descent/internal/pool"
)

const (
	// BlockLen is the number of elements in one task. A dozen such blocks stay in L2.
	BlockLen = 4096
	// MinParallelLen is the length from which vectors are processed on all threads.
	MinParallelLen = 1 << 15

	maxShards    = 32   // groups of consecutive tasks, each run by one thread
	scratchLen   = 1024 // elements of scratch space, which stays in L1
	maxScalarLen = 8    // up to which a plain loop finishes before a kernel starts

	minSafeSquares, maxSafeSquares = 1e-30, 1e30 // sums of squares that neither underflow nor overflow in float32
)

// An Executor runs tasks on threads that belong to someone else.
type Executor interface {
	Parallel(n int, task func(worker, index int))
}

// A Space does arithmetic on vectors of one length, for one goroutine. It must not be copied after Init.
type Space[T kernel.Float] struct {
	n, blocks int
	parallel  *parallelState[T] // nil below MinParallelLen
	products  *productState[T]  // nil until its first use
}

// parallelState holds the operands of the current pass, so that tasks are bound once and allocate nothing.
type parallelState[T kernel.Float] struct {
	executor Executor
	pool     *pool.Pool

	taskCount int
	task      func(shard, index int)

	a, b          T
	dst, x, y     []T
	sums, squares []float64 // of each block

	shardTask, dotTask, squaresTask, dotAndSquaresTask, axpyTask, axpbyTask func(shard, index int)
}

// Init sets the length. Long vectors use the executor, or a pool of the given threads if that is nil.
func (s *Space[T]) Init(n int, executor Executor, threads int) {
	s.n, s.blocks = n, num.CeilDiv(n, BlockLen)
	if n < MinParallelLen {
		return
	}
	p := &parallelState[T]{executor: executor, sums: make([]float64, s.blocks), squares: make([]float64, s.blocks)}
	if executor == nil {
		p.pool = pool.New(threads)
	}
	// Consecutive tasks run on one thread, whose prefetcher then sees one stream.
	p.shardTask = func(_, shard int) {
		shards := min(p.taskCount, maxShards)
		for i := shard * p.taskCount / shards; i < (shard+1)*p.taskCount/shards; i++ {
			p.task(shard, i)
		}
	}
	p.dotTask = func(_, b int) { p.sums[b] = kernel.Dot(blockOf(p.x, b), blockOf(p.y, b)) }
	p.squaresTask = func(_, b int) { p.squares[b] = kernel.SumSquares(blockOf(p.x, b)) }
	p.dotAndSquaresTask = func(_, b int) {
		x := blockOf(p.x, b)
		p.sums[b], p.squares[b] = kernel.Dot(x, blockOf(p.y, b)), kernel.Dot(x, x)
	}
	p.axpyTask = func(_, b int) { kernel.AxpyTo(blockOf(p.dst, b), p.a, blockOf(p.x, b), blockOf(p.y, b)) }
	p.axpbyTask = func(_, b int) { kernel.Axpby(p.a, blockOf(p.x, b), p.b, blockOf(p.y, b)) }
	s.parallel = p
}

func blockOf[T kernel.Float](v []T, block int) []T {
	return v[block*BlockLen : min((block+1)*BlockLen, len(v))]
}

// Close ends the threads of the space.
func (s *Space[T]) Close() {
	if s.parallel != nil {
		s.parallel.pool.Close()
	}
}

// Workers returns the threads as a pool for the kernels.
func (s *Space[T]) Workers() *pool.Pool {
	switch p := s.parallel; {
	case p == nil:
		return nil
	case p.executor != nil:
		return pool.Borrow(p.executor.Parallel)
	default:
		return p.pool
	}
}

// Len is the length of the vectors.
func (s *Space[T]) Len() int { return s.n }

// BlockCount is the number of blocks in a vector.
func (s *Space[T]) BlockCount() int { return s.blocks }

// Block returns the index range of a block.
func (s *Space[T]) Block(b int) (lo, hi int) { return b * BlockLen, min((b+1)*BlockLen, s.n) }

// ShardCount bounds the shard numbers that [Space.Run] gives its tasks.
func (s *Space[T]) ShardCount() int {
	if s.parallel == nil {
		return 1
	}
	return maxShards
}

// New allocates a vector.
func (s *Space[T]) New() []T { return make([]T, s.n) }

// NewPrefaulted allocates a vector that will be read before it is written. Writing
// it now spares each page a second fault, which interrupts every core.
func (s *Space[T]) NewPrefaulted() []T {
	v := s.New()
	if s.parallel != nil {
		s.ForBlocks(func(lo, hi int) { clear(v[lo:hi]) })
	}
	return v
}

// Ensure allocates *v if it is nil, and returns it.
func (s *Space[T]) Ensure(v *[]T) []T {
	if *v == nil {
		*v = s.New()
	}
	return *v
}

// Run calls task for each index below taskCount. Tasks of one shard never run concurrently.
func (s *Space[T]) Run(taskCount int, task func(shard, index int)) {
	p := s.parallel
	if p == nil {
		for i := range taskCount {
			task(0, i)
		}
		return
	}
	p.taskCount, p.task = taskCount, task
	if p.executor != nil {
		p.executor.Parallel(min(taskCount, maxShards), p.shardTask)
	} else {
		p.pool.Run(min(taskCount, maxShards), p.shardTask)
	}
}

// ForBlocks calls f with the range of each block. It allocates, so steps use [Space.Run].
func (s *Space[T]) ForBlocks(f func(lo, hi int)) {
	s.Run(s.blocks, func(_, b int) { f(s.Block(b)) })
}

// Dot returns x·y.
func (s *Space[T]) Dot(x, y []T) (sum float64) {
	if s.n > maxScalarLen {
		return s.longDot(x, y)
	}
	for i, e := range x {
		sum += float64(e) * float64(y[i])
	}
	return sum
}

func (s *Space[T]) longDot(x, y []T) float64 {
	p := s.parallel
	if p == nil {
		return kernel.Dot(x, y)
	}
	p.x, p.y = x, y
	s.Run(s.blocks, p.dotTask)
	return kernel.Sum(p.sums)
}

// DotAndSquares returns x·y and x·x, and reads a long x once.
func (s *Space[T]) DotAndSquares(x, y []T) (dot, squares float64) {
	switch p := s.parallel; {
	case s.n <= maxScalarLen:
		for i, e := range x {
			dot += float64(e) * float64(y[i])
			squares += float64(e) * float64(e)
		}
		return dot, squares
	case p == nil:
		return kernel.Dot(x, y), kernel.Dot(x, x)
	default:
		p.x, p.y = x, y
		s.Run(s.blocks, p.dotAndSquaresTask)
		return kernel.Sum(p.sums), kernel.Sum(p.squares)
	}
}

// AxpyTo sets dst = a·x + y.
func (s *Space[T]) AxpyTo(dst []T, a float64, x, y []T) {
	switch p := s.parallel; {
	case s.n <= maxScalarLen:
		for i := range dst {
			dst[i] = T(a)*x[i] + y[i]
		}
	case p == nil:
		kernel.AxpyTo(dst, T(a), x, y)
	default:
		p.dst, p.a, p.x, p.y = dst, T(a), x, y
		s.Run(s.blocks, p.axpyTask)
	}
}

// Axpby sets y = a·x + b·y.
func (s *Space[T]) Axpby(a T, x []T, b T, y []T) {
	p := s.parallel
	if p == nil {
		kernel.Axpby(a, x, b, y)
		return
	}
	p.a, p.x, p.b, p.y = a, x, b, y
	s.Run(s.blocks, p.axpbyTask)
}

// Copy sets dst = x, on all threads. The values must be finite.
func (s *Space[T]) Copy(dst, x []T) {
	if s.parallel == nil {
		copy(dst, x)
	} else {
		s.AxpyTo(dst, 0, x, x)
	}
}

// Norm is the Euclidean norm, also where the squares overflow or underflow.
func (s *Space[T]) Norm(x []T) float64 {
	switch p := s.parallel; {
	case s.n < BlockLen:
		return NormFromSquares(x, s.Dot(x, x))
	case p == nil:
		return NormFromSquares(x, kernel.SumSquares(x))
	default:
		p.x = x
		s.Run(s.blocks, p.squaresTask)
		return NormFromSquares(x, kernel.Sum(p.squares))
	}
}

// NormFromSquares returns the norm of x given x·x, and recomputes it with scaling if that is out of range.
func NormFromSquares[T kernel.Float](x []T, squares float64) float64 {
	if squares > minSafeSquares && squares < maxSafeSquares {
		return math.Sqrt(squares)
	}
	largest := kernel.MaxAbs(x)
	if largest == 0 || !num.Finite(largest) {
		return largest
	}
	var sum float64
	for _, e := range x {
		q := float64(e) / largest
		sum += q * q
	}
	return largest * math.Sqrt(sum)
}

// A Difference is the vector To − From.
type Difference[T kernel.Float] struct{ To, From []T }

type productState[T kernel.Float] struct {
	a, b          Difference[T]
	scratch       []T
	dots, squares []float64 // of each block
	task          func(shard, block int)
}

// DifferenceProducts returns a·a and a·b, without storing either vector. b may be the zero value.
func (s *Space[T]) DifferenceProducts(a, b Difference[T]) (squares, dot float64) {
	if s.products == nil {
		s.products = &productState[T]{
			scratch: make([]T, 2*min(s.n, scratchLen)*min(s.blocks, s.ShardCount())),
			dots:    make([]float64, s.blocks), squares: make([]float64, s.blocks), task: s.multiplyDifferences,
		}
	}
	p := s.products
	p.a, p.b = a, b
	s.Run(s.blocks, p.task)
	return kernel.Sum(p.squares), kernel.Sum(p.dots)
}

func (s *Space[T]) multiplyDifferences(shard, block int) {
	p, length := s.products, min(s.n, scratchLen)
	scratch := p.scratch[2*length*shard:]
	var squares, dot float64
	for lo, end := s.Block(block); lo < end; lo += length {
		a, b := scratch[:min(length, end-lo)], scratch[length:][:min(length, end-lo)]
		kernel.Sub(a, p.a.To[lo:], p.a.From[lo:])
		squares += kernel.Dot(a, a)
		if p.b.To != nil {
			kernel.Sub(b, p.b.To[lo:], p.b.From[lo:])
			dot += kernel.Dot(a, b)
		}
	}
	p.squares[block], p.dots[block] = squares, dot
}

// Distance returns ‖x − y‖.
func (s *Space[T]) Distance(x, y []T) float64 {
	squares, _ := s.DifferenceProducts(Difference[T]{x, y}, Difference[T]{})
	return math.Sqrt(squares)
}

// Abs returns |v| in float64.
func Abs[T kernel.Float](v T) float64 { return math.Abs(float64(v)) }

// Ratio is a/b, with 0/0 taken as 0.
func Ratio(a, b float64) float64 {
	if a == 0 {
		return 0
	}
	return a / b
}

// Take cuts the first n elements off a buffer, so that one allocation serves several slices.
func Take[E any](buffer *[]E, n int) []E {
	part := (*buffer)[:n:n]
	*buffer = (*buffer)[n:]
	return part
}
