package glm

import (
	"cmp"
	"math"
	"slices"

	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/cluster"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/linalg"
)

// maxBlockValues bounds the memory of all the blocks of a blockDiagonal.
const maxBlockValues = 1 << 25

// minMeanCurvature keeps divisions finite where every row is fitted exactly.
const minMeanCurvature = 1e-100

// A blockDiagonal approximates a Hessian that is too large to form. For
// each output it has a full block for the leading coordinates, and only the
// diagonal for the rest. It ignores how outputs couple.
type blockDiagonal[T kernel.Float] struct {
	problem       *problem[T]
	blockWidth    int
	blocks        []*linalg.Cholesky
	inverse       []float64 // of the diagonal
	meanCurvature float64   // the mean second derivative of the rows' losses
	// Sparse features are not centred, so their mean would be the dominant
	// eigenvector. It is deflated exactly, for each output.
	centerings []sparseCentering

	dst, v, classMean []float64
	applyTask         func(worker, c int)
}

// blockWidth is how many leading coordinates of each output get a block.
func blockWidth[T kernel.Float](p *problem[T]) int {
	const maxSparseInBlock = 200
	for _, width := range []int{p.width, 1 + p.dense} {
		if p.l1 == 0 && width <= maxFullWidth && p.outputs*width*width <= maxBlockValues && (width < p.width || p.sparse < maxSparseInBlock) {
			return width
		}
	}
	return 1
}

// diagonalWeights returns each row's weighted curvature in each output.
func (p *problem[T]) diagonalWeights(s *scratch[T], tile *block.Block[T]) []float64 {
	z := p.margins(s, tile)
	h := s.gradients
	p.loss.Hessian(h, z, tile.Y)
	if p.family.Coupled {
		for i, probability := range h {
			h[i] = probability * (1 - probability)
		}
	}
	for c := 0; len(tile.Weights) > 0 && c < p.outputs; c++ {
		weights := h[c*tile.Rows:][:tile.Rows]
		kernel.Mul(weights, weights, tile.Weights)
	}
	return h
}

// diagonalMoments are the diagonal of the data's Hessian, and the means that centre it.
type diagonalMoments struct {
	diagonal       []float64 // for dense features, an estimate from means
	firstMoments   []float64 // the mean of curvature times feature, for each output's sparse features
	meanCurvatures []float64 // each output's mean curvature
}

func diagonalMomentsAt[T kernel.Float](p *problem[T], theta []float64) diagonalMoments {
	p.setModel(theta)
	if p.family.Quadratic || !p.data.HasOffsets() && kernel.MaxAbs(p.model.Sparse) == 0 && kernel.MaxAbs(p.model.Dense) == 0 {
		return constantDiagonalMoments(p)
	}
	groups := p.local.GroupCount(p.size())
	sums, totals := make([][]block.Moments[T], groups), make([][]float64, groups)
	p.forEachTileUntilStop(groups, p.tileRows, func(worker, group int, tile *block.Block[T]) {
		if totals[group] == nil {
			sums[group], totals[group] = block.Zeros[block.Moments[T]](p.outputs*p.sparse), make([]float64, p.outputs, p.outputs+8)
		}
		h := p.diagonalWeights(&p.scratch[worker], tile)
		for c := range p.outputs {
			weights := h[c*tile.Rows:][:tile.Rows]
			totals[group][c] += kernel.Sum(weights)
			if p.sparse > 0 {
				tile.AddSparseMoments(sums[group][c*p.sparse:], weights)
			}
		}
	})
	m := diagonalMoments{block.Zeros[float64](p.size()), block.Zeros[float64](p.outputs * p.sparse), make([]float64, p.outputs)}
	for group, total := range totals {
		for c, sum := range total {
			m.meanCurvatures[c] += sum / p.weight
			diagonal, first, share := p.output(m.diagonal, c)[1+p.dense:], m.firstMoments[c*p.sparse:], 1/p.weight
			for j, sum := range sums[group][c*p.sparse:][:p.sparse] {
				diagonal[j] += share * float64(sum.Squares)
				first[j] += share * float64(sum.Sum)
			}
		}
	}
	p.communicator.Sum(m.diagonal, m.firstMoments, m.meanCurvatures)
	for c, mean := range m.meanCurvatures {
		kernel.ScaleTo(p.output(m.diagonal, c)[:1+p.dense], mean, p.meanSquare)
	}
	return m
}

// constantDiagonalMoments needs no pass over the features, where the curvature does not depend on them.
func constantDiagonalMoments[T kernel.Float](p *problem[T]) diagonalMoments {
	noEntries := make([]int32, p.tileRows+1)
	mean := p.sumTiles(func(s *scratch[T], tile *block.Block[T]) float64 {
		featureless := block.Block[T]{Rows: tile.Rows, RowStart: noEntries, Y: tile.Y, Weights: tile.Weights, Offsets: tile.Offsets}
		if p.isTruncated() {
			return 0
		}
		return kernel.Sum(p.diagonalWeights(s, &featureless))
	}) / p.weight / float64(p.outputs)
	m := diagonalMoments{make([]float64, p.size()), make([]float64, p.outputs*p.sparse), slices.Repeat([]float64{mean}, p.outputs)}
	for c := range p.outputs {
		kernel.ScaleTo(p.output(m.diagonal, c), mean, p.meanSquare)
		kernel.ScaleTo(m.firstMoments[c*p.sparse:][:p.sparse], mean, p.sparseMean)
	}
	return m
}

// A sparseCentering is the mean μ of the sparse features, weighted by curvature.
type sparseCentering struct {
	scaled      []float64 // μ times the inverse diagonal
	squaredNorm float64   // μ·scaled
	curvature   float64
}

// newBlockDiagonal measures curvature at θ. Blocks come from the rows of sample, and are left out if width is 1.
func newBlockDiagonal[T kernel.Float](p *problem[T], theta []float64, width int, sample *problem[T]) *blockDiagonal[T] {
	source := sample
	if p.sparse > 0 {
		source = p // a sample would miss most rare features
	}
	const (
		minCurvatureShare = 1e-4 // of the mean curvature, since a coordinate's can vanish far faster than its gradient
		maxDeflation      = 100  // the factor by which centring may reduce a diagonal entry
	)
	m := diagonalMomentsAt(source, theta)
	b := &blockDiagonal[T]{problem: p, blockWidth: width, inverse: m.diagonal, meanCurvature: kernel.Sum(m.meanCurvatures) / float64(p.outputs)}
	b.applyTask = b.solveBlock
	if width > 1 {
		b.measureBlocks(sample, theta, m.meanCurvatures)
	}
	// Under an L1 penalty only a diagonal matrix respects which coordinates are held at zero.
	centred := p.sparse > 0 && width < p.width && p.l1 == 0
	for c, mean := range m.meanCurvatures {
		mean = max(mean, minMeanCurvature)
		inverse, first := p.output(b.inverse, c), m.firstMoments[c*p.sparse:][:p.sparse]
		l := sparseCentering{scaled: first, curvature: mean}
		for j, curvature := range inverse {
			var average float64
			if centred && j > p.dense {
				average = first[j-1-p.dense] / mean
				curvature = max(curvature-mean*average*average, curvature/maxDeflation)
			}
			inverse[j] = 0
			if p.scale[j] != 0 {
				inverse[j] = 1 / max(curvature+p.ridge[j], minCurvatureShare*mean*p.meanSquare[j], 1e-300)
			}
			if j > p.dense {
				l.scaled[j-1-p.dense] = average * inverse[j]
				l.squaredNorm += average * average * inverse[j]
			}
		}
		if centred {
			b.centerings = append(b.centerings, l)
		}
	}
	return b
}

// uncentre corrects the step d for the gradient g. With an intercept that is a
// change of variable, and without one the Sherman-Morrison formula.
func (l *sparseCentering) uncentre(d, g []float64, intercept bool) {
	first := len(d) - len(l.scaled)
	projection := kernel.Dot(l.scaled, g[first:])
	shift := l.curvature * projection / (1 + l.curvature*l.squaredNorm)
	if intercept {
		shift = g[0]
		d[0] -= projection - shift*l.squaredNorm
	}
	kernel.Axpy(-shift, l.scaled, d[first:])
}

// weightedRows are a weighted sample that estimates one output's Hessian.
type weightedRows struct {
	rows      []int
	weights   []float64
	remainder float64
}

// sampleByCurvature draws a systematic sample of rows for each output, in proportion to their curvature. Most rows
// of a fitted classifier have almost none, so few are needed.
func sampleByCurvature[T kernel.Float](p *problem[T], theta, means []float64, count int) [][]weightedRows {
	p.setModel(theta)
	groups := make([][]weightedRows, min(p.local.GroupCount(0), 4))
	for i := range groups {
		groups[i] = make([]weightedRows, p.outputs)
	}
	p.forEachIndexedTile(len(groups), func(worker, group, row int, tile *block.Block[T]) {
		if p.isTruncated() {
			return
		}
		h := p.diagonalWeights(&p.scratch[worker], tile)
		for c := range p.outputs {
			selected, interval := &groups[group][c], means[c]*p.weight/float64(count)
			for r, weight := range h[c*tile.Rows:][:tile.Rows] {
				selected.remainder += weight
				if selected.remainder >= interval/2 && weight > 0 {
					taken := max(selected.remainder, interval)
					selected.rows, selected.weights = append(selected.rows, row+r), append(selected.weights, taken/(means[c]*p.weight))
					selected.remainder -= taken
				}
			}
		}
	})
	return groups
}

// sampleSize is the number of rows from which a block is estimated.
func (b *blockDiagonal[T]) sampleSize() int {
	return max(minBlockRows, rowsPerBlockColumn*b.blockWidth)
}

const minBlockRows, rowsPerBlockColumn = 2000, 3

func (b *blockDiagonal[T]) measureBlocks(sample *problem[T], theta, means []float64) {
	p, n := b.problem, b.blockWidth
	groups := sampleByCurvature(sample, theta, means, b.sampleSize())
	b.blocks = make([]*linalg.Cholesky, p.outputs)
	sums, errs := make([][]float64, p.outputs), make([]error, p.outputs)
	accumulators := make([]*gramAccumulator[T, T], p.workers.Size())
	p.workers.Run(p.outputs, func(worker, c int) {
		if accumulators[worker] == nil {
			accumulators[worker] = newGramAccumulator(p.coordinates, p.data, n, &p.scratch[worker].nativeGram)
		}
		var selected weightedRows
		for _, group := range groups {
			selected.rows, selected.weights = append(selected.rows, group[c].rows...), append(selected.weights, group[c].weights...)
		}
		sum, tile := block.Zeros[float64](n*n), &p.scratch[worker].gathered
		for from := 0; from < len(selected.rows) && errs[c] == nil && !p.isTruncated(); from += gramRows(n) {
			to := min(from+gramRows(n), len(selected.rows))
			errs[c] = sample.localReader.Gather(worker, tile, selected.rows[from:to])
			if errs[c] == nil {
				accumulators[worker].load(tile)
				accumulators[worker].add(sum, tile, selected.weights[from:to])
			}
		}
		sums[c] = sum
	})
	p.recordError(cmp.Or(errs...))
	p.communicator.FailIfError(p.err)
	for _, sum := range sums {
		cluster.SumVector(p.communicator, sum)
	}
	p.workers.Run(p.outputs, func(_, c int) {
		sum := sums[c]
		p.symmetrize(sum, n, 1/math.Max(means[c], minMeanCurvature))
		for j, diagonal := range p.output(b.inverse, c)[:n] {
			if p.scale[j] != 0 { // damped, for the directions that so few rows may have missed
				sum[j*(n+1)] += p.ridge[j] + diagonal/float64(b.sampleSize())
			}
		}
		b.blocks[c] = linalg.FactorizeInPlace(sum, n, pivotTolerance, nil)
	})
}

// Precondition applies the inverse.
func (b *blockDiagonal[T]) Precondition(dst, v []float64) {
	p := b.problem
	kernel.Mul(dst, v, b.inverse)
	if b.blocks != nil {
		b.dst, b.v = dst, v
		p.workers.Run(p.outputs, b.applyTask)
	}
	for c := range b.centerings {
		b.centerings[c].uncentre(p.output(dst, c), p.output(v, c), p.scale[0] != 0)
	}
	if !p.family.Coupled || p.l1 > 0 {
		return
	}
	// Adding a constant to all classes changes no probability, so that component is projected out.
	b.classMean = block.Resize(b.classMean, p.width)
	p.subtractClassMean(dst, b.classMean)
}

func (b *blockDiagonal[T]) solveBlock(_, c int) {
	width := b.problem.output(b.dst, c)[:b.blockWidth]
	copy(width, b.problem.output(b.v, c))
	b.blocks[c].Solve(width)
}
