package glm

import (
	"fmt"
	"slices"

	"github.com/descent/descent/internal/advice"
	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/inference"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/linalg"
	"github.com/descent/descent/internal/store"
	"github.com/descent/descent/internal/trainer"
)

// prepareInference refuses, before the fit, a request for standard errors that it could not meet.
func (f *fitter[T]) prepareInference() (err error) {
	p := f.all
	if f.ScoresOnly || !f.StdErrors {
		return nil
	}
	f.request, err = inference.NewRequest(f.StdErrorType, f.Loss, p.data)
	f.StdErrors = !p.data.Schema().Imputed
	switch {
	case err != nil:
		return err
	case f.L1.Strength+f.L2.Strength > 0 || f.L1.Auto || f.L2.Auto:
		return f.request.Refuse("a penalised fit has no standard errors")
	case p.data.Schema().Imputed:
		return f.request.Refuse(fmt.Sprintf("a fit with imputed numbers has no standard errors; use %v", advice.Missing.To("drop")))
	case !p.hasFullHessian():
		return f.request.Refuse(fmt.Sprintf("standard errors need the full Hessian, which is not formed for %d coefficients under the %s loss", p.size(), f.Loss.Kind))
	}
	return nil
}

// needsRefinement reports a default fit that was solved from a sample, to about five digits, and for which one more Hessian is cheap.
func (f *fitter[T]) needsRefinement() bool {
	const maxRows, maxSize, maxMultiplications = 250_000, 500, 1e8
	p := f.all
	rows, perRow := p.PassSize()
	isDefault := f.usesOwnMethod() && f.Tolerance == 0 && len(f.Recipe.Rules) == 0 && !f.family.Robust() && !f.family.Margin && len(p.separating) == 0
	isCheap := rows <= maxRows && p.size() <= maxSize && float64(rows)*float64(perRow)*float64(perRow) <= maxMultiplications
	return isDefault && isCheap && f.sample != p && p.hasFullHessian() && !store.IsFloat32[T]()
}

// refineOptimum takes one Newton step, which doubles the correct digits of the coefficients.
func (f *fitter[T]) refineOptimum(solution *Solution) {
	p, theta := f.all, solution.X
	step := make([]float64, len(theta))
	p.Evaluate(theta, step)
	h := newFullHessian(p, theta, nil)
	if p.shouldStop() {
		return
	}
	h.Solve(step)
	kernel.Axpy(-1, step, theta)
}

// addInference adds the statistics of an unpenalised optimum and, if it has the full Hessian, the standard errors.
func (f *fitter[T]) addInference(solution *Solution) {
	p, theta, meanLoss := f.all, solution.X, solution.Loss
	p.loss, p.truncates = f.Loss, true
	if f.limit != nil {
		theta = f.limit
		p.separatingL2 *= limitPenaltyShare
		p.setPenalties(0, 0)
	}
	if len(p.separating) > 0 { // the objective includes their penalty
		meanLoss = p.meanLoss(f.Loss, theta)
	}
	e := f.newEstimator(theta, meanLoss)
	if e == nil {
		return
	}
	result, body := e.Summarize(), *solution.Body
	if p.hasFullHessian() {
		c := f.estimateCovariance(e, theta)
		body.StdErrors = c.computeStdErrors(body.Separating)
		body.Covariance = f.exportCovariance(c, &body)
	} else {
		result.StdErrorType = ""
	}
	if p.shouldStop() {
		solution.Status, solution.Reason = p.stopStatus(solution.Steps)
		solution.Notes = append(solution.Notes, "the coefficients converged, but their standard errors were not finished")
		return
	}
	*solution.Body, solution.Inference = body, result
}

func (f *fitter[T]) newEstimator(theta []float64, meanLoss float64) *inference.Estimator {
	p, groups := f.all, f.all.local.GroupCount(0)
	null := inference.NullModel{NoIntercept: !f.Intercept, Start: f.nullTheta[0]}
	if f.Loss.Kind.Classifies() && (p.outputs > 1 || !p.data.HasOffsets()) {
		null.ClassWeights = f.summary.Target.Weights
	}
	p.setModel(theta)
	return inference.NewEstimator(inference.Fit{
		Request: f.request, Loss: p.loss, Rows: p.data.Rows(), Parameters: p.freeCount() * max(1, p.outputs-1),
		Weight: p.weight, MeanLoss: meanLoss, Weighted: p.data.Weighted(), Null: null, Communicator: p.communicator, GroupCount: groups,
		VisitOutputs: func(visit func(group int, z, y, weights []float64)) {
			p.forEachTile(groups, p.tileRows, func(worker, group int, tile *block.Block[T]) {
				visit(group, p.margins(&p.scratch[worker], tile), tile.Y, tile.Weights)
			})
		},
		VisitTargets: func(visit func(group int, y, weights, offsets []float64)) {
			const tileRows = 1024
			p.forEachTile(groups, tileRows, func(_, group int, tile *block.Block[T]) { visit(group, tile.Y, tile.Weights, tile.Offsets) })
		},
		Residuals: func() *trainer.Residuals { return sampleResiduals(p, theta) },
	})
}

// estimateCovariance returns the covariance of θ, which is incomplete if the fit must stop.
func (f *fitter[T]) estimateCovariance(e *inference.Estimator, theta []float64) *covariance {
	p := f.all
	var h *fullHessian
	switch {
	case e.UsesLossHessian():
		h = newFullHessian(p, theta, nil)
	case p.family.UnitInformation:
		h = factorizeHessian(p, p.secondMoments(false), nil)
	default:
		p.setModel(theta)
		h = factorizeHessian(p, p.gramMatrix(false, func(s *scratch[T], tile *block.Block[T], factors []float64) {
			e.Hessian(factors, p.margins(s, tile), tile.Y)
		}), nil)
	}
	p.secondMomentCache, p.hessianCache = matrixCache{}, matrixCache{} // their memory serves the matrices below
	root := h.InverseRoot(p.workers)
	c := &covariance{coordinates: p.coordinates, factor: e.Scale, left: root, right: root}
	if !e.IsSandwich() || p.shouldStop() {
		return c
	}
	p.setModel(theta)
	var meat []float64
	if e.Type == inference.Clustered {
		meat = f.sumClusterProducts(e)
	} else {
		meat = sumRowProducts(p, e)
	}
	if !p.shouldStop() {
		c.applyMeat(meat, p.workers, p.isTruncated)
	}
	return c
}

// sumRowProducts returns the matrix B of robust errors, which has a block for each pair of outputs.
func sumRowProducts[T kernel.Float](p *problem[T], e *inference.Estimator) []float64 {
	var pairs [][2]int
	for a := min(1, p.outputs-1); a < p.outputs; a++ {
		for b := min(1, a); b <= a; b++ {
			pairs = append(pairs, [2]int{a, b})
		}
	}
	blocks := p.gramMatrices(false, len(pairs), func(s *scratch[T], tile *block.Block[T], factors []float64) {
		z, n := p.margins(s, tile), tile.Rows
		e.Scores(s.gradients, z, tile.Y, tile.Weights)
		for i, pair := range pairs {
			kernel.Mul(factors[i*n:][:n], s.gradients[pair[0]*n:], s.gradients[pair[1]*n:])
		}
	})
	if p.outputs == 1 {
		return blocks
	}
	n, w := p.size(), p.width
	matrix := make([]float64, n*n)
	for i, pair := range pairs {
		for j := range w {
			copy(matrix[(pair[0]*w+j)*n+pair[1]*w:], blocks[(i*w+j)*w:][:w])
		}
	}
	linalg.Symmetrize(matrix, n)
	// The first class's score is minus the sum of the others'.
	for row := range slices.Chunk(matrix[w*n:], n) {
		for c := 1; c < p.outputs; c++ {
			kernel.Axpy(-1, p.output(row, c), row)
		}
	}
	for c := 1; c < p.outputs; c++ {
		kernel.Axpy(-1, matrix[c*w*n:][:w*n], matrix)
	}
	return matrix
}

// sumClusterProducts returns the matrix B of clustered errors.
func (f *fitter[T]) sumClusterProducts(e *inference.Estimator) []float64 {
	p := f.all
	u := make([]float64, 1+p.dense)
	addTile := func(scores *inference.ClusterScores, s *scratch[T], tile *block.Block[T]) {
		z := p.margins(s, tile)
		e.Scores(s.gradients, z, tile.Y, tile.Weights)
		for r, key := range tile.Keys[block.ClusterKey] {
			sum := scores.Find(key)
			if sum == nil || tile.Weight(r) == 0 {
				continue
			}
			designRow(p.coordinates, u, tile, r)
			indices, values := tile.SparseRow(r)
			for c := range p.outputs {
				g, output := s.gradients[c*tile.Rows+r], p.output(sum, c)
				kernel.Axpy(g, u, output)
				for i, j := range indices {
					output[len(u)+int(j)] += g * block.ValueAt(values, i)
				}
			}
		}
	}
	meat, err := inference.SumClusterProducts(f.request.Clusters, p.data, inference.ClusterSweep{
		Size: p.size(), ReservedBytes: f.estimateMemory(false), Workers: p.workers, ShouldStop: p.shouldStop, IsTruncated: p.isTruncated,
		AddScores: func(scores *inference.ClusterScores) {
			p.forEachTileUntilStop(1, p.tileRows, func(worker, _ int, tile *block.Block[T]) { addTile(scores, &p.scratch[worker], tile) })
		},
	})
	p.recordError(err)
	return meat
}

// setCoefficientForm sets form so that its product with an output's θ is coefficient j in the user's units.
func (s *coordinates) setCoefficientForm(form []float64, j int) {
	form[j] = s.userScale(j)
	for feature := 0; j == 0 && feature < s.dense; feature++ {
		form[1+feature] = s.scale[1+feature] * (s.rawZero(feature) - s.centre[feature])
	}
}

// userScale is the derivative of coefficient j, in the user's units, in its own coordinate.
func (s *coordinates) userScale(j int) float64 {
	if j > 0 && j <= s.dense {
		return s.scale[j] * s.transform.Scale[j-1]
	}
	return s.scale[j]
}
