package curve

import (
	"cmp"
	"math"

	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/cluster"
	"github.com/descent/descent/internal/formula"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/linalg"
	"github.com/descent/descent/internal/loss"
	"github.com/descent/descent/internal/pool"
	"github.com/descent/descent/internal/store"
	"github.com/descent/descent/internal/trainer"
)

// A problem is the mean loss of a curve over some rows, for one run at a time.
type problem struct {
	*store.BatchReader[float64]
	curve        *formula.Curve
	data         *store.Data[float64]
	loss         loss.Function
	variables    Variables
	totalWeight  float64
	communicator *cluster.Communicator
	reader       *store.Reader[float64] // of this rank's rows
	workspaces   []workspace
	groups       []partialSums
	cholesky     *linalg.Cholesky // nil below linalg.MinNormalColumns parameters
	err          error            // the first read error

	// The arguments of the sweep in progress, and its visitors, which are bound once so that a step allocates nothing.
	x                            []float64
	rowFactors                   rowFactors
	useNormalEquations           bool
	visitGradient, visitJacobian store.Visitor[float64]
}

// rowFactors sets h to each row's unweighted factor in a Gram matrix of the Jacobian.
type rowFactors func(h, z, y, weights []float64)

// A workspace is one thread's programs and buffers.
type workspace struct {
	outputs, jacobian, target *formula.Program
	z, perRow, panel          []float64
	product                   kernel.Workspace[float64]
}

// partialSums are the sums over one group of rows.
type partialSums struct {
	scalar          float64
	gradient        []float64
	qr              *linalg.QR
	normalEquations *linalg.NormalEquations
	_               [64]byte // against false sharing
}

func newProblem(c *formula.Curve, variables Variables, function loss.Function, data *store.Data[float64], workers *pool.Pool) *problem {
	const padding = 8 // against false sharing
	n := len(variables)
	p := &problem{
		BatchReader: data.BatchReader(workers), curve: c, data: data, loss: function, variables: variables,
		totalWeight: float64(data.Rows()), communicator: data.Communicator(), reader: data.LocalData().Reader(workers),
		workspaces: make([]workspace, workers.Size()), groups: make([]partialSums, data.LocalData().GroupCount(n*n)),
	}
	if n >= linalg.MinNormalColumns {
		p.cholesky = linalg.NewCholesky(n)
	}
	for i := range p.groups {
		p.groups[i] = partialSums{gradient: make([]float64, n, n+padding), qr: linalg.NewQR(n + 1)}
		if p.cholesky != nil {
			p.groups[i].normalEquations = linalg.NewNormalEquations(n)
		}
	}
	p.visitGradient, p.visitJacobian = p.addGradient, p.addJacobian
	if data.Weighted() {
		p.totalWeight = p.sweep(func(_, group int, tile *block.Block[float64]) { p.groups[group].scalar += tile.TotalWeight() })
	}
	return p
}

// problemBytes estimates the memory of a problem that sweeps data on the given number of threads.
func problemBytes(c *formula.Curve, n int, data *store.Data[float64], threads int) int64 {
	const solverMatrices, panelCopies = 12, 2 // the second copy of the panel is packed for its Gram matrix
	groups := data.LocalData().GroupCount(n * n)
	matrices := int64(8 * (2*groups + solverMatrices) * (n + 1) * (n + 1))
	workspace := c.Outputs.Bytes() + c.Jacobian.Bytes() + int64(8*panelCopies*formula.TileRows*(n+2))
	return matrices + int64(min(threads, groups))*workspace
}

// workspace allocates a thread's buffers on that thread, and only if it gets any work.
func (p *problem) workspace(worker int) *workspace {
	w := &p.workspaces[worker]
	if w.outputs == nil {
		rows := min(formula.TileRows, p.Rows())
		w.outputs, w.jacobian, w.target = p.curve.Outputs.Clone(), p.curve.Jacobian.Clone(), p.curve.Target.Clone()
		w.z, w.perRow, w.panel = make([]float64, rows), make([]float64, rows), make([]float64, rows*(len(p.variables)+1))
	}
	return w
}

// release returns the threads' programs to their pools.
func (p *problem) release() {
	for _, w := range p.workspaces {
		w.outputs.Release()
		w.jacobian.Release()
		w.target.Release()
	}
	clear(p.workspaces)
}

// Err implements [descent.Fallible].
func (p *problem) Err() error { return p.err }

// computeOutputs returns a tile's outputs at p.x, and the targets that they are compared with.
func (p *problem) computeOutputs(w *workspace, program *formula.Program, tile *block.Block[float64]) (z, y []float64) {
	transform := p.data.Transform()
	for i, feature := range p.curve.Features {
		column := program.Column(i, tile.Rows)
		if tile.Columns == 1 {
			copy(column, tile.Dense)
		} else {
			for r := range column {
				column[r] = tile.Dense[r*tile.Columns+feature]
			}
		}
		if shift, scale := transform.Shift[feature], transform.Scale[feature]; shift != 0 || scale != 1 {
			kernel.Affine(column, column, 1/scale, shift)
		}
	}
	z = program.Run(p.x, tile.Rows)
	if len(tile.Offsets) > 0 {
		kernel.Add(w.z[:tile.Rows], z, tile.Offsets)
		z = w.z[:tile.Rows]
	}
	return z, w.target.TransformTargets(tile.Y)
}

// sweep visits every row, and returns the total of the groups' scalars.
func (p *problem) sweep(visit store.Visitor[float64]) float64 {
	return p.reduceScalars(p.groups, p.reader.Each(len(p.groups), formula.TileRows, visit))
}

func (p *problem) reduceScalars(groups []partialSums, readErr error) (total float64) {
	for i := range groups {
		total += groups[i].scalar
		groups[i].scalar = 0
	}
	p.err = cmp.Or(p.err, readErr)
	if p.err != nil {
		return math.NaN()
	}
	return p.communicator.SumScalar(total)
}

// meanOf is the weighted mean at x of a term, given as its weighted sum over a tile.
func (p *problem) meanOf(x []float64, term func(w *workspace, z, y []float64, tile *block.Block[float64]) float64) float64 {
	p.x = x
	return p.sweep(func(worker, group int, tile *block.Block[float64]) {
		w := p.workspace(worker)
		z, y := p.computeOutputs(w, w.outputs, tile)
		p.groups[group].scalar += term(w, z, y, tile)
	}) / p.totalWeight
}

// meanLoss is the mean of any loss at x.
func (p *problem) meanLoss(function loss.Function, x []float64) float64 {
	return p.meanOf(x, func(w *workspace, z, y []float64, tile *block.Block[float64]) float64 {
		return function.Evaluate(w.perRow, z, y, tile.Weights)
	})
}

// visitOutputs passes the outputs at x of this rank's rows to visit, in the given number of groups.
func (p *problem) visitOutputs(x []float64, groups int, visit func(group int, z, y, weights []float64)) {
	p.x = x
	p.err = cmp.Or(p.err, p.reader.Each(groups, formula.TileRows, func(worker, group int, tile *block.Block[float64]) {
		w := p.workspace(worker)
		z, y := p.computeOutputs(w, w.outputs, tile)
		visit(group, z, y, tile.Weights)
	}))
}

func (p *problem) residuals(x []float64) *trainer.Residuals {
	var residuals trainer.Residuals
	p.visitOutputs(x, 1, func(_ int, z, y, weights []float64) { residuals.Add(z, y, weights) })
	return residuals.AllGather(p.communicator)
}

// computeGradient divides a batch by its expected weight, since its actual weight would bias the gradient.
func (p *problem) computeGradient(x, gradient []float64) float64 {
	p.x = x
	var total float64
	weight, groups := p.totalWeight, p.groups
	if p.BatchSize() < 0 {
		total = p.sweep(p.visitGradient)
	} else {
		weight, groups = weight*float64(p.BatchSize())/float64(p.Rows()), groups[:1]
		total = p.reduceScalars(groups, p.EachBatchTile(1, formula.TileRows, p.visitGradient))
	}
	clear(gradient)
	for i := range groups {
		kernel.Axpy(1/weight, groups[i].gradient, gradient)
		clear(groups[i].gradient)
	}
	p.communicator.Sum(gradient)
	return total / weight
}

func (p *problem) addGradient(worker, group int, tile *block.Block[float64]) {
	w, sums := p.workspace(worker), &p.groups[group]
	z, y := p.computeOutputs(w, w.jacobian, tile)
	sums.scalar += p.loss.Evaluate(w.perRow, z, y, tile.Weights)
	for j := range sums.gradient {
		sums.gradient[j] += kernel.Dot(w.perRow[:tile.Rows], w.jacobian.Output(1+j))
	}
}

// factorize reduces any loss to a triangular least-squares system: each row of the Jacobian is
// scaled by the square root of its loss's second derivative, and its gradient divided by that.
func (p *problem) factorize(x, a, b []float64) (meanLoss float64) {
	p.x = x
	total, solved := 0.0, false
	if p.cholesky != nil {
		total, solved = p.factorizeNormalEquations(a, b)
	}
	if !solved {
		total = p.factorizeQR(a, b)
	}
	kernel.Scale(1/math.Sqrt(p.totalWeight), a)
	kernel.Scale(1/math.Sqrt(p.totalWeight), b)
	return total / p.totalWeight
}

func (p *problem) factorizeNormalEquations(a, b []float64) (total float64, wellConditioned bool) {
	p.useNormalEquations = true
	for i := range p.groups {
		clear(p.groups[i].normalEquations.Gram)
	}
	total, equations := p.sweep(p.visitJacobian), p.groups[0].normalEquations
	for i := 1; i < len(p.groups); i++ {
		kernel.Axpy(1, p.groups[i].normalEquations.Gram, equations.Gram)
	}
	p.communicator.Sum(equations.Gram)
	return total, equations.TriangularSystem(a, b, p.cholesky)
}

func (p *problem) factorizeQR(a, b []float64) float64 {
	p.useNormalEquations = false
	for i := range p.groups {
		p.groups[i].qr.Reset()
	}
	total, qr := p.sweep(p.visitJacobian), p.groups[0].qr
	for i := 1; i < len(p.groups); i++ {
		qr.Merge(p.groups[i].qr)
	}
	qr.MergeRanks(cluster.Gather(p.communicator, qr.Entries()))
	qr.TriangularSystem(a, b)
	return total
}

func (p *problem) addJacobian(worker, group int, tile *block.Block[float64]) {
	w, sums, rows := p.workspace(worker), &p.groups[group], tile.Rows
	z, y := p.computeOutputs(w, w.jacobian, tile)
	residuals := w.panel[len(p.variables)*rows:][:rows]
	sums.scalar += p.loss.Evaluate(residuals, z, y, tile.Weights)
	if p.loss.Family().Quadratic && len(tile.Weights) == 0 && p.rowFactors == nil {
		for j := range p.variables {
			copy(w.panel[j*rows:], w.jacobian.Output(1+j))
		}
	} else {
		scales := p.computeRowScales(w.perRow[:rows], z, y, tile.Weights)
		kernel.Div(residuals, residuals, scales)
		for j := range p.variables {
			kernel.Mul(w.panel[j*rows:][:rows], w.jacobian.Output(1+j), scales)
		}
	}
	if p.useNormalEquations {
		sums.normalEquations.AddRows(w.panel, rows, rows, &w.product)
	} else {
		sums.qr.AddRows(w.panel, rows, rows)
	}
}

// computeRowScales returns the square roots of the weighted row factors, by default those of the loss's Hessian.
func (p *problem) computeRowScales(scales, z, y, weights []float64) []float64 {
	const minFactor = 1e-300 // gradients are divided by the scales
	if p.rowFactors != nil {
		p.rowFactors(scales, z, y, weights)
	} else {
		p.loss.Hessian(scales, z, y)
	}
	if len(weights) > 0 {
		kernel.Mul(scales, scales, weights)
	}
	kernel.Affine(scales, scales, 1, minFactor)
	kernel.Sqrt(scales, scales)
	return scales
}
