package kernel

import "github.com/descent/descent/internal/pool"

// A Matrix is a view of row-major storage: element (i, j) is Data[i*Stride+j],
// or Data[j*Stride+i] if Trans is set.
type Matrix[T Float] struct {
	Data   []T
	Stride int
	Trans  bool
}

// T returns the transposed view.
func (m Matrix[T]) T() Matrix[T] {
	m.Trans = !m.Trans
	return m
}

// strides are the distances to the next row and to the next column.
func (m *Matrix[T]) strides() (row, col int) {
	if m.Trans {
		return 1, m.Stride
	}
	return m.Stride, 1
}

// from is the view that starts at element (i, j), or is empty if there is none.
func (m *Matrix[T]) from(i, j int) Matrix[T] {
	row, col := m.strides()
	return Matrix[T]{m.Data[min(i*row+j*col, len(m.Data)):], m.Stride, m.Trans}
}

func (m *Matrix[T]) check(rows, cols int) {
	if m.Trans {
		rows, cols = cols, rows
	}
	strided(m.Data, rows, cols, m.Stride)
}

// A Product describes C = Alpha·A·B, for A of M×K and B of K×N. The old C (if
// Add is set) and Bias are added to that, and then ReLU and Gate apply.
type Product[T Float] struct {
	M, N, K int
	A, B, C Matrix[T] // C is never transposed and overlaps neither A nor B
	Alpha   T         // zero means one
	Add     bool
	Bias    []T // nil, or N values added to each row
	ReLU    bool
	Gate    []T // nil, or laid out as C and apart from it: C becomes zero where Gate ≤ 0
}

func (p *Product[T]) check() {
	require(!p.C.Trans && (p.C.Stride >= p.N || p.M <= 1))
	p.A.check(p.M, p.K)
	p.B.check(p.K, p.N)
	p.C.check(p.M, p.N)
	optionalPrefixOf(p.Bias, p.N)
	if p.Gate != nil {
		strided(p.Gate, p.M, p.N, p.C.Stride)
	}
}

// Gemm computes the product, split over the workers (which may be nil) if it is
// large enough. The result does not depend on their number.
func Gemm[T Float](p *Product[T], ws *Workspace[T], workers *pool.Pool) {
	p.check()
	ws.multiply(p, false, workers)
}

// Syrk is [Gemm] for a square product that the caller knows to be symmetric, such
// as AᵀA (B = A.T()) or AᵀDA. It computes the lower triangle and mirrors it.
func Syrk[T Float](p *Product[T], ws *Workspace[T], workers *pool.Pool) {
	p.check()
	require(p.M == p.N)
	ws.multiply(p, true, workers)
}

// depthRange is the product of the terms [from, to) of p's sums.
func (p Product[T]) depthRange(from, to int) Product[T] {
	p.K, p.A, p.B = to-from, p.A.from(0, from), p.B.from(from, 0)
	return p
}

// subproduct is the product that fills a region of p's.
func (p Product[T]) subproduct(r region) Product[T] {
	p.M, p.N = r.bottom-r.top, r.right-r.left
	p.A, p.B, p.C = p.A.from(r.top, 0), p.B.from(0, r.left), p.C.from(r.top, r.left)
	if p.Bias != nil {
		p.Bias = p.Bias[r.left:]
	}
	if p.Gate != nil {
		p.Gate = p.Gate[r.top*p.C.Stride+r.left:]
	}
	return p
}
