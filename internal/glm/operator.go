package glm

import (
	"math"
	"math/rand/v2"

	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/linalg"
)

// A designOperator multiplies by a problem's design matrix A and its transpose in one sweep, so that
// nothing of the size of the Hessian or of the rows is stored. It computes in float64 whatever T is.
type designOperator[T kernel.Float] struct {
	*problem[T]
	// rowHessian is [loss.Function.Hessian] unless a solver replaces it. It may change only with the point.
	rowHessian func(h, z, y []float64)
	hessians   []float64 // of all local rows, if they are few
	isCached   bool      // hessians belong to the point
	skipsPoint bool      // the current sweep needs no outputs at the point

	point, direction block.Linear[float64]
	groups           []operatorSums
	tiles            []operatorTile // one for each worker
	products         int            // the conjugate-gradient iterations so far
}

type operatorSums struct {
	transposed block.Linear[float64]
	scalars    scalarSums
	nextRow    int
}

// scalarSums are the sums over rows that a sweep computes beside its product.
type scalarSums [4]float64

// An operatorTile is some rows in float64, with the outputs that a sweep computed for them.
type operatorTile struct {
	block.Block[float64]
	z, dz, h []float64 // the outputs at the point, the change along the direction, and a buffer
	sums     *scalarSums
	firstRow int // in the local shard

	converted block.Block[float64]
	scratch   block.Scratch[float64]
}

const maxCachedHessians = 1 << 19

func newDesignOperator[T kernel.Float](p *problem[T]) *designOperator[T] {
	newMap := func() block.Linear[float64] { return block.NewLinear[float64](p.outputs, p.dense, p.sparse) }
	o := &designOperator[T]{
		problem: p, rowHessian: p.loss.Hessian, point: newMap(), direction: newMap(),
		groups: make([]operatorSums, p.local.GroupCount(p.size())), tiles: make([]operatorTile, p.workers.Size()),
	}
	if n := p.outputs * p.local.Rows(); n <= maxCachedHessians {
		o.hessians = make([]float64, n)
	}
	for i := range o.groups {
		o.groups[i].transposed = newMap()
	}
	return o
}

func (o *designOperator[T]) setPoint(theta []float64) {
	o.isCached = false
	o.toStoredMap(&o.point, theta)
}

// loadTile makes t a view of rows, converted if they are float32.
func loadTile[T kernel.Float](t *operatorTile, rows *block.Block[T]) {
	if same, ok := any(rows).(*block.Block[float64]); ok {
		t.Block = *same
		return
	}
	c := &t.converted
	c.Reset(rows.Columns)
	c.Dense = block.Resize(c.Dense, len(rows.Dense))
	kernel.Convert(c.Dense, rows.Dense)
	t.Block = block.Block[float64]{Rows: rows.Rows, Columns: rows.Columns, Dense: c.Dense, Y: rows.Y, Weights: rows.Weights, Offsets: rows.Offsets}
	if len(rows.RowStart) == 0 {
		return
	}
	first, last := rows.RowStart[0], rows.RowStart[rows.Rows]
	for _, start := range rows.RowStart[:rows.Rows+1] {
		c.RowStart = append(c.RowStart, start-first)
	}
	if len(rows.Values) > 0 {
		c.Values = block.Resize(c.Values, int(last-first))
		kernel.Convert(c.Values, rows.Values[first:last])
	}
	t.RowStart, t.Indices, t.Values = c.RowStart, rows.Indices[first:last], c.Values
}

// sweep visits each tile with z set, and dz = A·v, unless v is nil.
// It returns the weighted means of what visit adds to the sums.
// It is truncated if the fit must stop.
func (o *designOperator[T]) sweep(v []float64, visit func(t *operatorTile, transposed *block.Linear[float64])) (means scalarSums) {
	if v != nil {
		o.toStoredMap(&o.direction, v)
	}
	for i := range o.groups {
		g := &o.groups[i]
		g.scalars, g.nextRow = scalarSums{}, o.local.GroupStart(i, len(o.groups))
		clear(g.transposed.Bias)
		clear(g.transposed.Dense)
		clear(g.transposed.Sparse)
	}
	o.forEachTileUntilStop(len(o.groups), o.tileRows, func(worker, group int, rows *block.Block[T]) {
		t, n := &o.tiles[worker], o.outputs*rows.Rows
		loadTile(t, rows)
		t.firstRow = o.groups[group].nextRow
		o.groups[group].nextRow += rows.Rows
		t.z, t.dz, t.h, t.sums = block.Resize(t.z, n), block.Resize(t.dz, n), block.Resize(t.h, n), &o.groups[group].scalars
		if !o.skipsPoint {
			t.Margins(t.z, &o.point, &t.scratch)
		}
		if v != nil {
			t.Offsets = nil
			t.Margins(t.dz, &o.direction, &t.scratch)
		}
		visit(t, &o.groups[group].transposed)
	})
	for i := range o.groups {
		kernel.Axpy(1/o.weight, o.groups[i].scalars[:], means[:])
	}
	o.communicator.Sum(means[:])
	return means
}

// totalTransposed adds up the transposed maps of all groups and ranks.
func (o *designOperator[T]) totalTransposed() *block.Linear[float64] {
	total := &o.groups[0].transposed
	for _, g := range o.groups[1:] {
		kernel.Add(total.Bias, total.Bias, g.transposed.Bias)
		kernel.Add(total.Dense, total.Dense, g.transposed.Dense)
		kernel.Add(total.Sparse, total.Sparse, g.transposed.Sparse)
	}
	o.communicator.Sum(total.Bias, total.Dense, total.Sparse)
	return total
}

// multiply sets dst to the weighted mean of Aᵀ·dz, for the dz that transform makes of A·v.
func (o *designOperator[T]) multiply(dst, v []float64, transform func(*operatorTile)) scalarSums {
	means := o.sweep(v, func(t *operatorTile, transposed *block.Linear[float64]) {
		transform(t)
		for from := 0; len(t.Weights) > 0 && from < len(t.dz); from += t.Rows {
			kernel.Mul(t.dz[from:][:t.Rows], t.dz[from:], t.Weights)
		}
		t.Accumulate(transposed, t.dz, &t.scratch)
	})
	total := o.totalTransposed()
	for c, bias := range total.Bias {
		out := o.output(dst, c)
		out[0] = bias
		kernel.AxpyTo(out[1:][:o.dense], -bias, o.centre, total.Dense[c*o.dense:])
		copy(out[1+o.dense:], total.Sparse[c*o.sparse:])
		kernel.Mul(out, out, o.scale)
	}
	kernel.Scale(1/o.weight, dst)
	return means
}

// addRidge adds the L2 penalty's Hessian times v to dst, and returns the penalty at v.
func (o *designOperator[T]) addRidge(dst, v []float64) (penalty float64) {
	for c := range o.outputs {
		out, in := o.output(dst, c), o.output(v, c)
		for j, ridge := range o.ridge {
			out[j] += ridge * in[j]
			penalty += ridge * in[j] * in[j] / 2
		}
	}
	return penalty
}

// evaluate moves the point to θ, and is otherwise [problem.Evaluate].
func (o *designOperator[T]) evaluate(theta, grad []float64) float64 {
	o.setPoint(theta)
	means := o.multiply(grad, nil, func(t *operatorTile) {
		t.sums[0] += o.loss.Evaluate(t.dz, t.z, t.Y, t.Weights)
		t.Weights = nil // the gradient includes them
	})
	return means[0] + o.addRidge(grad, theta)
}

// multiplyHessian sets dst to the Hessian at the point times v.
func (o *designOperator[T]) multiplyHessian(dst, v []float64) {
	o.skipsPoint = o.isCached || o.family.Quadratic
	o.multiply(dst, v, func(t *operatorTile) {
		h := t.h
		if o.hessians != nil {
			h = o.hessians[o.outputs*t.firstRow:][:len(h)]
		}
		if !o.isCached {
			o.rowHessian(h, t.z, t.Y)
		}
		for r := 0; o.family.Coupled && r < t.Rows; r++ {
			var mean float64
			for i := r; i < len(t.dz); i += t.Rows {
				mean += h[i] * t.dz[i]
			}
			for i := r; i < len(t.dz); i += t.Rows {
				t.dz[i] -= mean
			}
		}
		kernel.Mul(t.dz, t.dz, h)
	})
	o.skipsPoint, o.isCached = false, o.hessians != nil
	o.addRidge(dst, v)
}

// A linearSystem is a positive semidefinite matrix, and when conjugate gradients on it stop.
type linearSystem struct {
	multiply, precondition func(dst, v []float64)
	tolerance              float64 // on the preconditioned residual norm, relative to the first
	maxProducts            int     // of the operator, over all solves
	// isSolved, if set, may end the solve early. It gets matrix·x − b, and that relative norm.
	isSolved func(residual []float64, relativeNorm float64) bool
}

// solve moves x to a solution of matrix·x = b, and reports whether it converged. A nil b is zero.
// If the matrix is singular, x keeps the component that it had in the null space.
func (o *designOperator[T]) solve(system linearSystem, x, b []float64) (converged bool) {
	cg := linalg.ConjugateGradient[float64]{
		Space: linalg.SerialSpace[float64]{}, Residual: make([]float64, len(x)), Direction: make([]float64, len(x)), Precondition: system.precondition,
	}
	if kernel.MaxAbs(x) > 0 {
		system.multiply(cg.Residual, x)
	}
	if b != nil {
		kernel.Sub(cg.Residual, cg.Residual, b)
	}
	cg.Start()
	initial := cg.SquaredResidual
	cg.Solve(x, system.multiply, func(_ int, squaredResidual float64) bool {
		o.products++
		converged = system.isSolved != nil && system.isSolved(cg.Residual, math.Sqrt(squaredResidual/initial)) ||
			squaredResidual <= system.tolerance*system.tolerance*initial
		return converged || o.products > system.maxProducts || o.shouldStop()
	})
	return converged && !o.shouldStop()
}

// productBudget is the number of products after which a matrix-free analysis gives up.
func productBudget[T kernel.Float](p *problem[T]) int {
	const minProducts, cost = 3000, 1e10
	return max(minProducts, int(cost/p.passCost()))
}

// randomDirection returns a point whose free coordinates are normal, each moving the outputs by about magnitude.
// It is the same in every fit. With probability 1 it has a component in any given subspace.
func (s *coordinates) randomDirection(magnitude float64) []float64 {
	random := rand.New(rand.NewPCG(1, 1))
	v := make([]float64, s.size())
	for i := range v {
		if j := i % s.width; s.scale[j] != 0 {
			v[i] = magnitude * random.NormFloat64() / s.entrySize(j)
		}
	}
	return v
}

// entrySize is the root mean square of a free coordinate's design entries, over the rows that store one.
func (s *coordinates) entrySize(j int) float64 {
	if j > s.dense {
		return math.Sqrt(s.meanSquare[j] / s.sparseShare[j-1-s.dense])
	}
	return math.Sqrt(s.meanSquare[j])
}
