// Package minibatch joins a graph's loss to data in memory, as an objective that
// [descent.MinimizeObjective] can descend in batches.
package minibatch

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/descent/descent"
	"github.com/descent/descent/autodiff"
	"github.com/descent/descent/internal/ir"
	"github.com/descent/descent/internal/num"
	"github.com/descent/descent/internal/trainer/accumulate"
)

// Config says how an [Objective] runs. The zero value is ready.
type Config struct {
	// Chunk is the most examples that go through the graph at once; a larger
	// batch takes several passes. The batch size is best. The default is 256.
	Chunk int
	// Length is the number of rows in an example, such as the tokens of a
	// sequence. The default is 1. The last example may be shorter.
	Length int
	// Threads limits the threads. The default is all.
	Threads int
	// Seed selects the dropout masks.
	Seed uint64
	// LossOnly plans no gradient, which takes far less memory. It suits
	// held-out data, where only [Objective.Value] is called.
	LossOnly bool
}

// An Objective is a loss over examples. It must be closed.
type Objective[T autodiff.Float] struct {
	config   Config
	loss     *ir.Node
	graph    *autodiff.Graph
	program  *autodiff.Program[T]
	gradient *autodiff.Objective[T] // which holds program; nil for LossOnly
	feeds    []Feed[T]
	loaders  []loader
	weights  []T
	rows     int

	batch  []int // nil for all examples
	next   []int // the batch after it, if known
	step   int
	chunk  []int
	sum    accumulate.Gradient[T]
	weight float64
	err    error
}

const defaultChunk = 256

// ErrNotMean is the error for a loss whose values on batches do not average to its value on all rows.
var ErrNotMean = errors.New("minibatch: the loss is not a Mean or nn.WeightedMean of one value for each row, plus a penalty; " +
	"for a sum take the Mean, and for any other loss bind all rows to an autodiff.Objective")

// New returns the objective of a loss that is a mean, or an nn.WeightedMean,
// over the rows of a batch, plus any penalty. Every input that it reads needs a feed.
func New[T autodiff.Float](loss autodiff.Value, config Config, feeds ...Feed[T]) (*Objective[T], error) {
	if config.Chunk < 0 || config.Length < 0 {
		return nil, errors.New("minibatch: Chunk and Length cannot be negative")
	}
	o := &Objective[T]{loss: ir.NodeOf(loss), graph: loss.Graph(), feeds: feeds, step: descent.Whole}
	if err := o.graph.Err(); err != nil {
		return nil, err
	}
	if err := o.countRows(); err != nil {
		return nil, fmt.Errorf("minibatch: %w", err)
	}
	o.config = config
	o.config.Length = min(cmp.Or(config.Length, 1), o.rows)
	o.config.Chunk = min(cmp.Or(config.Chunk, defaultChunk), o.Rows())
	if err := o.compile(loss); err != nil {
		return nil, err
	}
	weights, isMean := o.loss.IsRowMean()
	if !isMean {
		return nil, ErrNotMean
	}
	for _, input := range o.program.Inputs() {
		index := slices.IndexFunc(feeds, func(f Feed[T]) bool { return f.input == input })
		if index < 0 {
			return nil, fmt.Errorf("minibatch: input %q has no feed", input.Name())
		}
		if ir.NodeOf(input) == weights {
			o.weights = feeds[index].values
		}
	}
	o.program.SetThreads(config.Threads)
	return o, nil
}

func (o *Objective[T]) countRows() error {
	for i, feed := range o.feeds {
		if feed.err != nil {
			return feed.err
		}
		if i > 0 && feed.rows != o.rows {
			return fmt.Errorf("feed %d has %d rows and the feeds before it have %d", i+1, feed.rows, o.rows)
		}
		o.rows = feed.rows
	}
	if o.rows == 0 {
		return errors.New("there is no data")
	}
	return nil
}

func (o *Objective[T]) compile(loss autodiff.Value) (err error) {
	maxRows := o.config.Chunk * o.config.Length
	if o.config.LossOnly {
		o.program, err = autodiff.NewProgram[T](maxRows, loss.Reshape())
		return err
	}
	o.gradient, err = autodiff.NewObjective[T](maxRows, loss)
	if err == nil {
		o.program = &o.gradient.Program
	}
	return err
}

// Close ends the objective's threads.
func (o *Objective[T]) Close() { o.program.Close() }

// Bytes is the memory that the first evaluation allocates for the graph.
func (o *Objective[T]) Bytes() int64 { return o.program.Bytes() }

// Rows returns the number of examples.
func (o *Objective[T]) Rows() int { return num.CeilDiv(o.rows, o.config.Length) }

// SetBatch implements [descent.Batched].
func (o *Objective[T]) SetBatch(examples []int) { o.batch = examples }

// SetStep implements [descent.Stochastic].
func (o *Objective[T]) SetStep(step int) { o.step = step }

// Deterministic implements [descent.OptionallyStochastic]: it reports whether the loss has no dropout.
func (o *Objective[T]) Deterministic() bool { return o.gradient == nil || o.gradient.Deterministic() }

// BatchWeight implements [descent.Weighted]: the rows, or their weights, of the
// last evaluation.
func (o *Objective[T]) BatchWeight() float64 { return o.weight }

// Parallel implements [descent.Parallel].
func (o *Objective[T]) Parallel(n int, task func(worker, index int)) { o.program.Parallel(n, task) }

// Err returns what kept the last evaluation from running, such as parameters
// of the wrong length. That evaluation returned NaN.
func (o *Objective[T]) Err() error { return o.err }

// Value returns the loss of the batch, or of all examples, without its gradient.
func (o *Objective[T]) Value(params []T) float64 { return o.Evaluate(params, nil) }

// Evaluate implements [descent.Objective].
func (o *Objective[T]) Evaluate(params, grad []T) (loss float64) {
	if o.loaders == nil {
		for _, feed := range o.feeds {
			o.loaders = append(o.loaders, feed.newLoader(o.program, o.config.Length, o.config.Chunk*o.config.Length))
		}
	}
	examples := len(o.batch)
	if o.batch == nil {
		examples = o.Rows()
	}
	if chunk := o.nextChunk(0, examples); examples > 0 && len(chunk) == examples {
		loss, o.weight = o.evaluateChunk(params, grad, chunk, 0)
		return loss
	}
	return o.averageChunks(params, grad, examples)
}

// averageChunks takes the weighted mean over the chunks of a large batch.
func (o *Objective[T]) averageChunks(params, grad []T, examples int) (loss float64) {
	clear(grad)
	o.sum.Reset()
	for start := 0; start < examples; {
		chunk := o.nextChunk(start, examples)
		chunkLoss, weight := o.evaluateChunk(params, o.sum.Destination(grad), chunk, start)
		if o.err != nil {
			return chunkLoss
		}
		start += len(chunk)
		share := o.sum.Add(grad, weight)
		if weight > 0 {
			loss += share * (chunkLoss - loss)
		}
	}
	o.weight = o.sum.Weight()
	return loss
}

// nextChunk returns the examples of one pass. A short example ends its chunk,
// so that every sequence starts at a multiple of the length.
func (o *Objective[T]) nextChunk(start, examples int) []int {
	end := min(start+o.config.Chunk, examples)
	if o.batch == nil {
		o.chunk = o.chunk[:0]
		for example := start; example < end; example++ {
			o.chunk = append(o.chunk, example)
		}
		return o.chunk
	}
	chunk := o.batch[start:end]
	if o.rows%o.config.Length != 0 {
		if short := slices.Index(chunk, o.Rows()-1); short >= 0 {
			return chunk[:short+1]
		}
	}
	return chunk
}

// evaluateChunk sends one chunk, which starts at the given index of its batch, through the graph.
func (o *Objective[T]) evaluateChunk(params, grad []T, chunk []int, start int) (loss, weight float64) {
	for _, load := range o.loaders {
		load(chunk, o.next)
	}
	switch {
	case o.gradient != nil:
		o.gradient.SetDropout(o.config.Seed^uint64(start)<<32, o.step)
		loss, o.err = o.gradient.Evaluate(params, grad), o.gradient.Err()
	case grad != nil:
		o.err = errors.New("minibatch: an objective that is LossOnly has no gradient")
	default:
		o.err = o.program.Run(params)
		if o.err == nil {
			loss = float64(o.program.Output(0)[0])
		}
	}
	if o.err != nil {
		return math.NaN(), 0
	}
	return loss, o.chunkWeight(chunk)
}

func (o *Objective[T]) chunkWeight(chunk []int) (weight float64) {
	length := o.config.Length
	if o.weights == nil {
		missing := max(0, (chunk[len(chunk)-1]+1)*length-o.rows)
		return float64(len(chunk)*length - missing)
	}
	for _, example := range chunk {
		for _, w := range o.weights[example*length : min((example+1)*length, o.rows)] {
			weight += float64(w)
		}
	}
	return weight
}

// Prefetch implements [descent.Prefetcher].
func (o *Objective[T]) Prefetch(examples []int) { o.next = examples }
