package cpu

import (
	"math"

	"github.com/descent/descent/internal/ir"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/num"
)

// attentionMemory saves each head's probabilities.
func attentionMemory(n *ir.Node, batchSize int) (ir.Storage, int) {
	length, heads := n.Attr.Length, n.Attr.Count
	return ir.Storage{Saved: num.CeilDiv(batchSize, length) * heads * length * length}, 2 * length * n.Shape.Cols() / heads
}

func attentionGradMemory(n *ir.Node, batchSize int) (ir.Storage, int) {
	_, scratchSize := attentionMemory(n.In[2], batchSize)
	return ir.Storage{}, scratchSize + n.Attr.Length*n.Attr.Length
}

// cachedAttentionMemory keeps the keys and values.
func cachedAttentionMemory(n *ir.Node, _ int) (ir.Storage, int) {
	length, width := n.Attr.Length, n.Shape.Cols()
	return ir.Storage{State: 2 * length * width}, length * (width/n.Attr.Count + length)
}

// An attentionHead is one attention head on the rows of one sequence.
type attentionHead[T kernel.Float] struct {
	workspace   *workspace[T]
	first, rows int // of the batch
	column      int // where the head starts within a query, key or value
	size, width int // of the head, and of all heads
	cos, sin    []T
	scale       T
}

func (s *instruction[T]) headOf(r taskRange, position int) attentionHead[T] {
	heads, length, width := s.node.Attr.Count, s.node.Attr.Length, s.in[0].cols/3
	size, first, table := width/heads, r.lo/heads*length, s.arg(1)
	return attentionHead[T]{
		workspace: s.workspace(r), first: first, rows: min(length, s.executor.rowCount-first),
		column: r.lo % heads * size, size: size, width: width,
		cos: table[position*size/2:], sin: table[(length+position)*size/2:], scale: T(1 / math.Sqrt(float64(size))),
	}
}

// submatrix returns the head's block of the i-th of the matrices that lie side by side in x.
func (h *attentionHead[T]) submatrix(x []T, i, parts int) kernel.Matrix[T] {
	stride := parts * h.width
	return kernel.Matrix[T]{Data: x[h.first*stride+i*h.width+h.column:], Stride: stride}
}

func (h *attentionHead[T]) rotate(dst, src kernel.Matrix[T], sign float64) {
	kernel.Rotary(dst.Data, dst.Stride, src.Data, src.Stride, h.cos, h.sin, h.rows, h.size/2, sign)
}

// rotateQueriesAndKeys returns the head's queries and keys, and the scratch that is left.
func (h *attentionHead[T]) rotateQueriesAndKeys(qkv []T) (q, k kernel.Matrix[T], rest []T) {
	scratch, n := h.workspace.scratch, h.rows*h.size
	q, k = kernel.Matrix[T]{Data: scratch, Stride: h.size}, kernel.Matrix[T]{Data: scratch[n:], Stride: h.size}
	h.rotate(q, h.submatrix(qkv, 0, 3), 1)
	h.rotate(k, h.submatrix(qkv, 1, 3), 1)
	return q, k, scratch[2*n:]
}

// multiply sets c, of the head's rows and n columns, to alpha·a·b.
func (h *attentionHead[T]) multiply(c kernel.Matrix[T], alpha T, a, b kernel.Matrix[T], n, k int) {
	p := &h.workspace.product
	p.M, p.N, p.K, p.A, p.B, p.C, p.Alpha = h.rows, n, k, a, b, c, alpha
	kernel.Gemm(p, &h.workspace.packing, nil)
}

// attend sets y from the given number of keys and values, of which the last
// belong to the head's rows, and leaves the probabilities in p.
func (h *attentionHead[T]) attend(y, p []T, q, k, v kernel.Matrix[T], keys int) {
	scores := kernel.Matrix[T]{Data: p, Stride: keys}
	h.multiply(scores, h.scale, q, k.T(), keys, h.size)
	kernel.SoftmaxRows(p[:h.rows*keys], nil, p[:h.rows*keys], h.rows, keys, keys-h.rows+1)
	h.multiply(h.submatrix(y, 0, 1), 1, scores, v, h.size, keys)
}

func attention[T kernel.Float](s *instruction[T], r taskRange) {
	h, qkv, length := s.headOf(r, 0), s.arg(0), s.node.Attr.Length
	q, k, _ := h.rotateQueriesAndKeys(qkv)
	h.attend(s.result(), s.saved(&s.out)[r.lo*length*length:], q, k, h.submatrix(qkv, 2, 3), h.rows)
}

func attentionGrad[T kernel.Float](s *instruction[T], r taskRange) {
	h, qkv, length := s.headOf(r, 0), s.arg(0), s.node.Attr.Length
	q, k, rest := h.rotateQueriesAndKeys(qkv)
	n := h.rows
	p := kernel.Matrix[T]{Data: s.saved(&s.in[2])[r.lo*length*length:][:n*n], Stride: n}
	dScores := kernel.Matrix[T]{Data: rest[:n*n], Stride: n}
	dy, dq, dk, dv := h.submatrix(s.arg(3), 0, 1), h.submatrix(s.result(), 0, 3), h.submatrix(s.result(), 1, 3), h.submatrix(s.result(), 2, 3)

	h.multiply(dv, 1, p.T(), dy, h.size, n)
	h.multiply(dScores, h.scale, dy, h.submatrix(qkv, 2, 3).T(), n, h.size)
	kernel.SoftmaxRowsBackward(dScores.Data, dScores.Data, p.Data, n, n)
	h.multiply(dq, 1, dScores, k, h.size, n)
	h.multiply(dk, 1, dScores.T(), q, h.size, n)
	h.rotate(dq, dq, -1)
	h.rotate(dk, dk, -1)
}

func cachedAttention[T kernel.Float](s *instruction[T], r taskRange) {
	position, length := s.executor.arguments.Position, s.node.Attr.Length
	h, qkv := s.headOf(r, position), s.arg(0)
	cache := s.saved(&s.out)[2*length*h.column:]
	k, v := kernel.Matrix[T]{Data: cache, Stride: h.size}, kernel.Matrix[T]{Data: cache[length*h.size:], Stride: h.size}
	q, values := kernel.Matrix[T]{Data: h.workspace.scratch, Stride: h.size}, h.submatrix(qkv, 2, 3)
	h.rotate(q, h.submatrix(qkv, 0, 3), 1)
	h.rotate(kernel.Matrix[T]{Data: cache[position*h.size:], Stride: h.size}, h.submatrix(qkv, 1, 3), 1)
	for i := range h.rows {
		copy(v.Data[(position+i)*h.size:][:h.size], values.Data[i*values.Stride:])
	}
	h.attend(s.result(), h.workspace.scratch[h.rows*h.size:], q, k, v, position+h.rows)
}
