package cpu

import (
	"math"
	"slices"

	"github.com/descent/descent/internal/device"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/pool"
	"github.com/descent/descent/internal/vector"
)

// A matrixUpdate runs a [device.Orthogonalization].
type matrixUpdate[T device.Float] struct {
	device.Orthogonalization
	space      *vector.Space[T]
	largeCount int // of the first matrices, which take all threads one after another
	threaded   orthogonalizer[T]
	idle       chan *orthogonalizer[T]
	task       func(shard, index int)
	x, grad    []T
}

func newMatrixUpdate[T device.Float](space *vector.Space[T], o device.Orthogonalization) *matrixUpdate[T] {
	// Starting the costliest first keeps the threads evenly loaded.
	o.Matrices = slices.SortedStableFunc(slices.Values(o.Matrices), func(a, b device.Matrix) int { return b.Rows*b.Cols - a.Rows*a.Cols })
	m := &matrixUpdate[T]{
		Orthogonalization: o, space: space, idle: make(chan *orthogonalizer[T], len(o.Matrices)),
		threaded: orthogonalizer[T]{iterations: o.Iterations, workers: space.Workers()},
	}
	for firstDominates(o.Matrices[m.largeCount:]) || m.largeCount == len(o.Matrices)-1 {
		m.largeCount++
	}
	m.task = m.updateSmall
	return m
}

// firstDominates reports whether the first matrix is large, and costs more than all the others.
func firstDominates(matrices []device.Matrix) bool {
	const minCost = 1 << 23
	cost := func(m device.Matrix) int { return m.Rows * m.Cols * min(m.Rows, m.Cols) }
	rest := minCost
	for _, m := range matrices[min(1, len(matrices)):] {
		rest += cost(m)
	}
	return len(matrices) > 0 && cost(matrices[0]) > rest
}

func (m *matrixUpdate[T]) run(x, grad []T) {
	m.x, m.grad = x, grad
	for _, w := range m.Matrices[:m.largeCount] {
		m.update(&m.threaded, w)
	}
	m.space.Run(len(m.Matrices)-m.largeCount, m.task)
}

func (m *matrixUpdate[T]) update(o *orthogonalizer[T], w device.Matrix) {
	end := w.Offset + w.Rows*w.Cols
	o.add(m.x[w.Offset:end], *m.Scale*math.Sqrt(float64(max(w.Rows, w.Cols))), m.grad[w.Offset:end], w.Rows, w.Cols)
}

func (m *matrixUpdate[T]) updateSmall(_, index int) {
	var o *orthogonalizer[T]
	select {
	case o = <-m.idle:
	default:
		o = &orthogonalizer[T]{iterations: m.Iterations}
	}
	m.update(o, m.Matrices[m.largeCount+index])
	m.idle <- o
}

// The quintic Newton-Schulz iteration X ← (a + b·XXᵀ + c·(XXᵀ)²)·X.
const schulzA, schulzB, schulzC = 3.4445, -4.7750, 2.0315

// An orthogonalizer runs the iteration on the Gram matrix of the shorter side.
// Every factor is a polynomial in that matrix, so all products are small and
// symmetric, and the long side enters only the first and the last.
type orthogonalizer[T device.Float] struct {
	iterations       int
	workers          *pool.Pool
	side             int // the shorter one
	buffer, diagonal []T
	product          kernel.Product[T]
	workspace        kernel.Workspace[T]
}

// add adds scale times the orthogonalised g to x, and may overwrite g.
func (o *orthogonalizer[T]) add(x []T, scale float64, g []T, rows, cols int) {
	const minSquares, maxSquares, minNorm = 1e-20, 1e20, 1e-30
	if scale == 0 {
		return
	}
	o.side = min(rows, cols)
	size := o.side * o.side
	o.buffer = slices.Grow(o.buffer[:0], 4*size)[:4*size]
	source := kernel.Matrix[T]{Data: g, Stride: cols}
	squares := o.computeGram(source, rows, cols)
	if !(squares > minSquares && squares < maxSquares) { // they may have underflowed or overflowed
		norm := math.Sqrt(kernel.Dot(g, g))
		if norm < minNorm {
			return
		}
		kernel.Scale(T(1/norm), g)
		squares = o.computeGram(source, rows, cols)
	}
	kernel.Scale(T(1/squares), o.buffer[:size])

	left, right := o.squareMatrix(o.iterate(size)), source
	if rows >= cols {
		left, right = right, left
	}
	o.product = kernel.Product[T]{
		M: rows, N: cols, K: o.side, A: left, B: right, C: kernel.Matrix[T]{Data: x, Stride: cols},
		Alpha: T(scale / math.Sqrt(squares)), Add: true,
	}
	kernel.Gemm(&o.product, &o.workspace, o.workers)
}

// computeGram leaves the Gram matrix of g at the start of the buffer, and returns its trace, which is the sum of g's squares.
func (o *orthogonalizer[T]) computeGram(g kernel.Matrix[T], rows, cols int) (trace float64) {
	if rows >= cols {
		g = g.T()
	}
	o.product = kernel.Product[T]{M: o.side, N: o.side, K: max(rows, cols), A: g, B: g.T(), C: o.squareMatrix(o.buffer)}
	kernel.Syrk(&o.product, &o.workspace, o.workers)
	for i := range o.side {
		trace += float64(o.buffer[i*o.side+i])
	}
	return trace
}

// iterate returns the product of all the factors, given the Gram matrix at the start of the buffer.
func (o *orthogonalizer[T]) iterate(size int) []T {
	gram, factor, total, spare := o.buffer[:size], o.buffer[size:2*size], o.buffer[2*size:3*size], o.buffer[3*size:]
	for step := range o.iterations {
		o.evaluatePolynomial(factor, gram)
		if step < o.iterations-1 {
			o.multiply(spare, 1, factor, gram)
			o.multiply(gram, 1, spare, factor)
		}
		if step == 0 {
			total, factor = factor, total
		} else {
			o.multiply(spare, 1, factor, total)
			total, spare = spare, total
		}
	}
	return total
}

// evaluatePolynomial sets dst = a + b·G + c·G². With the square completed, only diagonals change outside the product.
func (o *orthogonalizer[T]) evaluatePolynomial(dst, gram []T) {
	const shift = schulzB / (2 * schulzC)
	o.diagonal = o.diagonal[:0]
	for i := 0; i < len(gram); i += o.side + 1 {
		o.diagonal = append(o.diagonal, gram[i])
		gram[i] += shift
	}
	o.multiply(dst, schulzC, gram, gram)
	for i, before := range o.diagonal {
		gram[i*(o.side+1)] = before
		dst[i*(o.side+1)] += schulzA - schulzC*shift*shift
	}
}

func (o *orthogonalizer[T]) squareMatrix(data []T) kernel.Matrix[T] {
	return kernel.Matrix[T]{Data: data, Stride: o.side}
}

func (o *orthogonalizer[T]) multiply(dst []T, alpha T, a, b []T) {
	o.product = kernel.Product[T]{M: o.side, N: o.side, K: o.side, A: o.squareMatrix(a), B: o.squareMatrix(b), C: o.squareMatrix(dst), Alpha: alpha}
	kernel.Syrk(&o.product, &o.workspace, o.workers)
}
