package curve

import (
	"cmp"
	"math"
	"slices"

	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/fitted"
	"github.com/descent/descent/internal/formula"
	"github.com/descent/descent/internal/inference"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/linalg"
	"github.com/descent/descent/internal/loss"
	"github.com/descent/descent/internal/store"
	"github.com/descent/descent/internal/trainer"
)

// A covariance holds the standard errors at a point, and the Hessian that they come from.
type covariance struct {
	*inverseHessian
	estimator  *inference.Estimator // nil without residual degrees of freedom
	stdErrors  []float64            // NaN where there is none
	scaledRoot []float64            // n × n; its product with its transpose is the covariance
}

// prepareInference refuses, before the fit, a request for standard errors that it could not meet.
func (f *fitter) prepareInference(data *store.Data[float64]) (err error) {
	if f.ScoresOnly {
		return nil
	}
	f.request, err = inference.NewRequest(f.StdErrorType, f.Loss, data)
	if err == nil && f.Recipe.WeightDecay > 0 {
		return f.request.Refuse("a fit with weight decay has no standard errors")
	}
	return err
}

func (f *fitter) estimateCovariance(x []float64, meanLoss float64) covariance {
	p := f.all
	c := covariance{inverseHessian: f.invertHessianOfLoss(x), stdErrors: slices.Repeat([]float64{math.NaN()}, len(x))}
	c.estimator = f.newEstimator(x, meanLoss, c.rank)
	e, bread := c.estimator, c.inverseHessian
	if e == nil {
		return c
	}
	if !e.UsesLossHessian() {
		bread = p.invertHessian(x, func(h, z, y, _ []float64) { e.Hessian(h, z, y) })
	}
	meatRoot := f.factorizeMeat(e, x)
	for j, v := range f.Variables {
		root := bread.rootRow(j)
		if meatRoot != nil {
			root = multiply(meatRoot, bread.row(j))
		}
		c.scaledRoot = append(c.scaledRoot, root...)
		if v.atBound(x[j]) || c.undetermined[j] {
			continue
		}
		var norm float64 // by Hypot, since extreme units would overflow when squared
		for _, entry := range root {
			norm = math.Hypot(norm, entry)
		}
		c.stdErrors[j] = norm * math.Sqrt(e.Scale)
	}
	kernel.Scale(math.Sqrt(e.Scale), c.scaledRoot)
	return c
}

func (f *fitter) newEstimator(x []float64, meanLoss float64, rank int) *inference.Estimator {
	p := f.all
	return inference.NewEstimator(inference.Fit{
		Request: f.request, Loss: f.Loss, Rows: p.Rows(), Parameters: rank, Weight: p.totalWeight, MeanLoss: meanLoss, Weighted: p.data.Weighted(),
		Communicator: p.communicator, GroupCount: len(p.groups),
		VisitOutputs: func(visit func(group int, z, y, weights []float64)) { p.visitOutputs(x, len(p.groups), visit) },
		VisitTargets: func(visit func(group int, y, weights, offsets []float64)) {
			p.sweep(func(worker, group int, tile *block.Block[float64]) {
				visit(group, p.workspace(worker).target.TransformTargets(tile.Y), tile.Weights, tile.Offsets)
			})
		},
		Residuals: func() *trainer.Residuals { return f.sample.residuals(x) },
	})
}

// factorizeMeat returns a matrix a with aᵀa = B, or nil if the covariance is no sandwich.
func (f *fitter) factorizeMeat(e *inference.Estimator, x []float64) []float64 {
	const pivotTolerance = 1e-14
	if !e.IsSandwich() {
		return nil
	}
	if e.Type == inference.Robust {
		root, _ := f.all.triangularSystem(x, func(h, z, y, weights []float64) {
			e.Scores(h, z, y, weights)
			kernel.Mul(h, h, h)
		})
		return root
	}
	n, root := len(x), make([]float64, len(x)*len(x))
	if meat := f.sumClusterProducts(e, x); meat != nil {
		factor := linalg.FactorizeInPlace(meat, n, pivotTolerance, nil)
		for i := range n {
			for j, v := range factor.Row(i) {
				root[j*n+i] = v
			}
		}
	}
	return root
}

// sumClusterProducts returns the matrix B of clustered errors, or nil after an error.
func (f *fitter) sumClusterProducts(e *inference.Estimator, x []float64) []float64 {
	p := f.all
	p.x = x
	addTile := func(scores *inference.ClusterScores, w *workspace, tile *block.Block[float64]) {
		z, y := p.computeOutputs(w, w.jacobian, tile)
		e.Scores(w.perRow, z, y, tile.Weights)
		for r, key := range tile.Keys[block.ClusterKey] {
			sum := scores.Find(key)
			for j := 0; j < len(sum) && tile.Weight(r) > 0; j++ {
				sum[j] += w.perRow[r] * w.jacobian.Output(1 + j)[r]
			}
		}
	}
	never := func() bool { return false } // a formula's standard errors are never cut short
	meat, err := inference.SumClusterProducts(f.request.Clusters, p.data, inference.ClusterSweep{
		Size: len(x), ReservedBytes: f.estimateBytes(p.curve, p.data, nil), Workers: f.workers, ShouldStop: never, IsTruncated: never,
		AddScores: func(scores *inference.ClusterScores) {
			p.err = cmp.Or(p.err, p.reader.Each(1, formula.TileRows, func(worker, _ int, tile *block.Block[float64]) { addTile(scores, p.workspace(worker), tile) }))
		},
	})
	p.err = cmp.Or(p.err, err)
	return meat
}

// invertHessianOfLoss smooths a nonsmooth loss on the scale of its residuals, since its own Hessian is zero on most rows.
func (f *fitter) invertHessianOfLoss(x []float64) *inverseHessian {
	if !f.Loss.Family().Nonsmooth {
		return f.all.invertHessian(x, nil)
	}
	smoothed := f.smoothedLoss(f.sample, x)
	return f.all.invertHessian(x, func(h, z, y, _ []float64) { smoothed.Hessian(h, z, y) })
}

// smoothedLoss is the fit's loss, smoothed if it is nonsmooth by half the residual scale of p at x.
func (f *fitter) smoothedLoss(p *problem, x []float64) loss.Function {
	function := f.Loss
	if function.Family().Nonsmooth {
		function.Smoothing = p.residuals(x).Scale() / 2
	}
	return function
}

// reportStdErrors stores the standard errors, and notes the parameters that have none or a very large one.
func (f *fitter) reportStdErrors(s *Solution, c covariance) {
	const maxRelativeError = 1000
	var undetermined, imprecise []string
	for j, v := range f.Variables {
		if c.undetermined[j] && !v.atBound(s.X[j]) {
			undetermined = append(undetermined, v.Name)
		} else if scale := v.magnitude(s.X[j]); scale > 0 && c.stdErrors[j] > maxRelativeError*scale {
			imprecise = append(imprecise, v.Name)
		}
	}
	if undetermined != nil {
		f.notes.Addf("the data cannot determine %s: other values fit as well, so there is no standard error; simplify the formula, fix a value, or try other starts", quoteNames(undetermined))
	}
	if imprecise != nil {
		f.notes.Addf("the data hardly determine %s: the standard error is over %d times the value", quoteNames(imprecise), maxRelativeError)
	}
	if c.estimator == nil {
		f.notes.Addf("there are no standard errors, since there are no more rows than parameters")
		return
	}
	s.Body.StdErrors, s.Inference = c.stdErrors, c.estimator.Summarize()
	if fitted.SupportsIntervals(f.Loss) && len(c.scaledRoot) <= fitted.MaxCovarianceValues {
		s.Body.CovarianceRoot = c.scaledRoot
	}
}
