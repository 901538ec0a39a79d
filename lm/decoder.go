package lm

import (
	"math"
	"slices"
	"sync/atomic"

	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/num"
	"github.com/descent/descent/internal/pool"
)

const (
	maxPassRows      = 48   // characters that go through the model at once
	minParallelWidth = 96   // the least width at which half a layer gains from a second core
	takeoverPolls    = 4096 // polls of a late shard before a worker tries to take it over
)

// A decoder runs a model on a growing text, and keeps its keys and values. It
// must be closed.
//
// It computes what the training graph does, but an op on one row is too short to
// hand to another core. So every worker runs all layers with its own
// copy of the rows, computes its shards of each half, and sums those of all workers.
type decoder struct {
	Size
	*weights
	capacity  int           // positions
	cache     []float32     // by layer and head, the keys and then the values
	outputs   []shardOutput // by layer, half and shard
	logits    []float32
	pool      *pool.Pool
	workers   []worker
	runWorker func(worker, _ int)
	_         [128]byte
	current   pass
}

// A pass takes some rows through the model.
type pass struct {
	number   uint64
	tokens   []int32
	position int
}

// A shardOutput is what a shard adds to the rows, with the numbers of the latest passes to start and finish it.
type shardOutput struct {
	rows    []float32
	_       [128]byte
	claimed atomic.Uint64
	_       [128]byte
	done    atomic.Uint64
	_       [128]byte
}

type worker struct {
	*decoder
	pass
	firstShard, endShard int
	outputRows           int  // the last rows, whose outputs are needed
	takesOver            bool // another worker has not started its shards in this pass

	x, normed, hidden, scores []float32
	mean, invStd              [maxPassRows]float32
	product                   kernel.Product[float32]
	packing                   kernel.Workspace[float32]
	_                         [128]byte
}

// newDecoder allocates for capacity positions, and for up to maxTokens in one call of predict.
func (m *Model) newDecoder(capacity, maxTokens, threads int) *decoder {
	d := &decoder{Size: m.Size(), weights: m.weights, capacity: capacity, logits: make([]float32, m.weights.head.cols)}
	if d.Width >= minParallelWidth {
		d.pool = pool.New(min(pool.Threads(threads), d.shardCount()))
	}
	rows := func(width int) []float32 { return make([]float32, min(maxPassRows, maxTokens)*width) }
	d.cache, d.outputs = make([]float32, 2*d.Layers*capacity*d.Width), make([]shardOutput, 2*d.Layers*d.shardCount())
	for i := range d.outputs {
		d.outputs[i].rows = rows(d.Width)
	}
	for i, n := 0, d.pool.Size(); i < n; i++ {
		d.workers = append(d.workers, worker{
			decoder: d, firstShard: i * d.shardCount() / n, endShard: (i + 1) * d.shardCount() / n,
			x: rows(d.Width), normed: rows(d.Width), hidden: rows(4 * num.CeilDiv(d.Heads, d.shardCount()) * d.headWidth()), scores: rows(capacity),
		})
	}
	d.runWorker = func(worker, _ int) { d.workers[worker].run() }
	return d
}

func (d *decoder) close() { d.pool.Close() }

// predict appends tokens at a position, and returns the logits of the next one.
func (d *decoder) predict(tokens []int32, position int) []float32 {
	for part := range slices.Chunk(tokens, num.CeilDiv(len(tokens), num.CeilDiv(len(tokens), maxPassRows))) {
		d.current = pass{d.current.number + 1, part, position}
		d.pool.Run(len(d.workers), d.runWorker)
		position += len(part)
	}
	w := &d.workers[0]
	w.run() // in case the others left it no task
	w.normalize(d.norm)
	w.multiply(d.logits, w.outputPart(w.normed), &d.head, 1)
	kernel.Add(d.logits, d.logits, d.headBias)
	return d.logits
}

// run takes the worker through the current pass, once.
func (w *worker) run() {
	if w.number == w.current.number {
		return
	}
	w.pass, w.outputRows, w.takesOver = w.current, len(w.current.tokens), false
	for r, token := range w.tokens {
		copy(w.x[r*w.Width:][:w.Width], w.embedding[int(token)*w.Width:])
	}
	for i := range w.layers {
		w.normalize(w.layers[i].norm1)
		if i == w.Layers-1 {
			w.outputRows = 1 // the other rows only leave their keys and values
		}
		w.addShards(i, 0, (*worker).attend)
		w.normalize(w.layers[i].norm2)
		w.addShards(i, 1, (*worker).feedForward)
	}
}

// outputPart returns the last outputRows rows.
func (w *worker) outputPart(rows []float32) []float32 {
	return rows[(len(w.tokens)-w.outputRows)*w.Width : len(w.tokens)*w.Width]
}

func (w *worker) normalize(n layerNorm) {
	kernel.LayerNorm(w.outputPart(w.normed), w.mean[:w.outputRows], w.invStd[:w.outputRows], w.outputPart(w.x), n.gain, n.bias, w.outputRows, w.Width, kernel.NormEpsilon)
}

// addShards adds half a layer to the rows. It waits only for shards that are in progress.
func (w *worker) addShards(layer, half int, compute func(w *worker, y []float32, layer int, s *shard)) {
	shards := w.layers[layer].shards
	outputs := w.outputs[(2*layer+half)*len(shards):][:len(shards)]
	claimAndCompute := func(i int) bool {
		o := &outputs[i]
		if o.claimed.Load() == w.number {
			return false
		}
		previous := o.claimed.Swap(w.number)
		if previous == w.number {
			return false
		}
		compute(w, o.rows, layer, &shards[i])
		o.done.Store(w.number)
		return true
	}
	for i := w.firstShard; i < w.endShard; i++ {
		claimAndCompute(i)
	}
	for i := range outputs {
		for polls := 1; outputs[i].done.Load() != w.number; polls++ {
			if w.takesOver || polls == takeoverPolls {
				w.takesOver = claimAndCompute(i)
			} else if polls%(4*takeoverPolls) == 0 {
				pool.Yield()
			}
		}
	}
	for i := range outputs {
		kernel.Add(w.outputPart(w.x), w.outputPart(w.x), outputs[i].rows)
	}
}

// attend sets y to one shard's part of the attention.
func (w *worker) attend(y []float32, layer int, s *shard) {
	size, n := w.headWidth(), s.out.rows
	qkv, mixed := w.hidden, w.hidden[3*n*len(w.tokens):]
	w.multiply(qkv, w.normed, &s.qkv, len(w.tokens))
	for h := range s.heads {
		cache := w.cache[2*w.capacity*(layer*w.Width+(s.firstHead+h)*size):]
		w.attendHead(rowMajor(mixed[h*size:], n), qkv[h*size:], cache)
	}
	w.multiply(y, mixed, &s.out, w.outputRows)
}

// attendHead adds a head's keys and values to its cache, and sets y for the output
// rows. In a row of qkv, the query, key and value lie y's stride apart.
func (w *worker) attendHead(y kernel.Matrix[float32], qkv, cache []float32) {
	size, n, rows := w.headWidth(), y.Stride, len(w.tokens)
	keys, values, visible := cache, cache[w.capacity*size:], w.position+rows
	cos, sin := w.cos[w.position*size/2:], w.sin[w.position*size/2:]
	kernel.Rotary(qkv, 3*n, qkv, 3*n, cos, sin, rows, size/2, 1)
	kernel.Rotary(keys[w.position*size:], size, qkv[n:], 3*n, cos, sin, rows, size/2, 1)
	for r := range rows {
		copy(values[(w.position+r)*size:][:size], qkv[(3*r+2)*n:])
	}
	queries, scores := rowMajor(qkv[(rows-w.outputRows)*3*n:], 3*n), rowMajor(w.scores[:w.outputRows*visible], visible)
	scale := float32(1 / math.Sqrt(float64(size)))
	w.gemm(kernel.Product[float32]{M: w.outputRows, N: visible, K: size, A: queries, B: rowMajor(keys, size).T(), C: scores, Alpha: scale})
	kernel.SoftmaxRows(scores.Data, nil, scores.Data, w.outputRows, visible, visible-w.outputRows+1)
	w.gemm(kernel.Product[float32]{M: w.outputRows, N: size, K: visible, A: scores, B: rowMajor(values, size), C: y})
}

// feedForward sets y to one shard's part of the GELU layer.
func (w *worker) feedForward(y []float32, _ int, s *shard) {
	hidden := w.hidden[:w.outputRows*s.up.cols]
	w.multiply(hidden, w.outputPart(w.normed), &s.up, w.outputRows)
	kernel.GELU(hidden, hidden)
	w.multiply(y, hidden, &s.down, w.outputRows)
}

// multiply sets y = x·m for the given number of rows.
func (w *worker) multiply(y, x []float32, m *packedMatrix, rows int) {
	for left := 0; left < m.cols; left += panelColumns {
		n := min(panelColumns, m.cols-left)
		w.gemm(kernel.Product[float32]{M: rows, N: n, K: m.rows, A: rowMajor(x, m.rows), B: rowMajor(m.panels[left*m.rows:], n), C: rowMajor(y[left:], m.cols)})
	}
}

func rowMajor(data []float32, stride int) kernel.Matrix[float32] {
	return kernel.Matrix[float32]{Data: data, Stride: stride}
}

func (w *worker) gemm(p kernel.Product[float32]) {
	w.product = p
	kernel.Gemm(&w.product, &w.packing, nil)
}
