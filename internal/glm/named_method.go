package glm

import (
	"fmt"
	"math"
	"slices"

	"github.com/descent/descent"
	"github.com/descent/descent/internal/advice"
	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/linalg"
	"github.com/descent/descent/internal/loss"
	"github.com/descent/descent/internal/trainer"
	"github.com/descent/descent/recipe"
)

const (
	defaultBatch    = 32
	defaultMomentum = 0.9
	decayedSteps    = 5000 // the default length of a run with decoupled weight decay
	// The default step limit is what stepLimitCost, in nanoseconds, pays for.
	minStepLimit, maxStepLimit, stepLimitCost = 10_000, 1_000_000, 3e10
)

// isStochastic reports whether steps see only some of the rows.
func (f *fitter[T]) isStochastic() bool {
	r := &f.Recipe
	return r.Batch > 0 && r.Batch < f.all.data.Rows() || r.Batch == 0 && r.Epochs > 0 && f.method == recipe.Auto
}

// usesOwnMethod reports whether the fit chooses its method and sees all rows at each step.
func (f *fitter[T]) usesOwnMethod() bool { return f.method == recipe.Auto && !f.isStochastic() }

func decouplesDecay(method recipe.Method) bool {
	return method == recipe.AdamW || method == recipe.Muon || method == recipe.Prodigy
}

// A namedRun is a fit by the method, rate or batch size that the user named.
type namedRun[T kernel.Float] struct{ *fitter[T] }

// run chooses the settings that the user left unset, and does the main run.
func (f namedRun[T]) run(start []float64) (result, error) {
	p, r := f.all, &f.Recipe
	var opts []descent.Option
	decays := r.WeightDecay > 0 && decouplesDecay(f.method)
	if decays {
		decay := descent.WeightDecay{Rate: r.WeightDecay}
		for c := range p.outputs {
			decay.Exempt = append(decay.Exempt, descent.Span{Start: c * p.width, End: c*p.width + 1})
		}
		opts = append(opts, decay)
	}
	if f.isStochastic() {
		return f.runMinibatches(start, opts)
	}
	opts = slices.Concat(opts, penaltyOptions(p), f.methodOptions(f.method, p.data.Rows()))
	if decays { // decoupled weight decay does not converge to a stationary point of the objective
		if r.Epochs == 0 && len(r.Rules) == 0 {
			opts = append(opts, descent.Steps(decayedSteps), descent.Cosine{})
		}
		return f.runMain(p.objective(), start, nil, opts...)
	}
	if r.Epochs == 0 && r.MaxTime == 0 {
		opts = append(opts, descent.MaxSteps(max(minStepLimit, min(maxStepLimit, int(stepLimitCost/p.passCost())))))
	}
	return f.runMain(p.objective(), start, newOptimalityTest(p, f.sample, f.tolerance(), f.nullLoss, false), opts...)
}

// methodOptions gives a method the user's rate, or else one that suits the data.
func (f namedRun[T]) methodOptions(method recipe.Method, batch int) []descent.Option {
	r := &f.Recipe
	rate, momentum := r.Rate, r.Momentum
	if momentum == 0 && (method == recipe.Momentum || method == recipe.Nesterov) {
		momentum = defaultMomentum
	}
	if rate == 0 {
		rate = f.chooseRate(method, batch, momentum)
	}
	opts := []descent.Option{trainer.MethodOption(method, rate, momentum)}
	if rate != r.Rate {
		opts = append(opts, descent.Recover())
		if f.isStochastic() && r.Schedule == nil {
			opts = append(opts, descent.Linear{})
		}
	}
	return opts
}

// chooseRate returns 0 for a method that finds its own rate.
func (f namedRun[T]) chooseRate(method recipe.Method, batch int, momentum float64) float64 {
	if method == recipe.Momentum || method == recipe.Nesterov || method == recipe.GD && f.isStochastic() {
		// The mean loss's Lipschitz constant limits the learning rate. That of single rows,
		// which a batch averages, limits the rate as amplified by momentum.
		mean, row := f.lipschitzBounds()
		rows := float64(f.all.data.Rows())
		noise := row / float64(batch) * (rows - float64(batch)) / max(rows-1, 1)
		return 1 / (mean + 2*noise/(1-momentum))
	}
	// These methods move each coefficient by about the rate, so it must be in the target's units.
	share := map[recipe.Method]float64{recipe.AdaGrad: 0.5, recipe.RMSProp: 0.01, recipe.Adam: 0.1, recipe.AdamW: 0.1, recipe.Muon: 0.1}[method]
	if f.isStochastic() && method != recipe.AdaGrad {
		share = min(share, 0.002*math.Sqrt(float64(batch)))
	}
	switch {
	case f.family.Quadratic:
		return share * math.Sqrt(2*f.nullLoss)
	case f.family.Robust():
		return share * residualScale(f.sample, f.nullTheta)
	default:
		return share
	}
}

func (f namedRun[T]) hessianBound() float64 {
	return f.family.HessianBound(f.all.loss, f.summary.Target.Mean, f.nullLoss)
}

// lipschitzBounds bounds the largest Hessian eigenvalue of the mean loss, and that of a row's loss, averaged with itself as the weight.
func (f namedRun[T]) lipschitzBounds() (mean, row float64) {
	const safetyFactor = 1.05 // power iteration underestimates
	p := f.sample
	bound := f.hessianBound()
	meanWeight := p.weight / float64(p.data.Rows())
	var first, second, meanCurvature float64
	u := make([]float64, 1+p.dense)
	p.forEachTileUntilStop(1, p.tileRows, func(_, _ int, tile *block.Block[T]) {
		for r, y := range tile.Y {
			designRow(p.coordinates, u, tile, r)
			length := kernel.Dot(u, u)
			indices, values := tile.SparseRow(r)
			for i := range indices {
				length += block.ValueAt(values, i) * block.ValueAt(values, i)
			}
			curvature := bound * tile.Weight(r) / meanWeight
			if f.family.Link == loss.LogLink {
				curvature *= max(1, f.family.Unit(f.Loss, y/f.summary.Target.Mean))
			}
			first, second = first+curvature*length, second+curvature*length*curvature*length
			meanCurvature += curvature / float64(p.data.Rows())
		}
	})
	first, second, meanCurvature = p.communicator.SumScalar(first), p.communicator.SumScalar(second), p.communicator.SumScalar(meanCurvature)
	return safetyFactor*meanCurvature*largestEigenvalue(p) + slices.Max(f.all.ridge) + 1e-300, second / max(first, 1e-300)
}

// largestEigenvalue estimates that of the mean of u·uᵀ, from differences of least-squares gradients.
func largestEigenvalue[T kernel.Float](p *problem[T]) float64 {
	const maxIterations, tolerance = 30, 0.002
	squares := leastSquaresOn(p)
	v, image, atZero := make([]float64, p.width), make([]float64, p.width), make([]float64, p.width)
	squares.Evaluate(v, atZero)
	// A long vector keeps the difference from cancelling.
	length := 1 + 1e3*kernel.MaxAbs(atZero)
	for j := range v {
		v[j] = 1 + math.Sin(float64(j*j))/2
	}
	return linalg.PowerIteration(v, maxIterations, tolerance, linalg.Norm, func(norm float64) float64 {
		kernel.Scale(length/norm, v)
		if p.shouldStop() { // the run will take no step
			return length
		}
		squares.Evaluate(v, image)
		kernel.Sub(v, image, atZero)
		return length
	})
}

func (f namedRun[T]) runMinibatches(start []float64, opts []descent.Option) (result, error) {
	p, r := f.all, &f.Recipe
	rows, batch, method := p.data.Rows(), r.Batch, f.method
	// A step of the loop touches every coefficient, which would dominate the cost of sparse rows.
	wide := p.sparse > 200+8*(p.dense+batch*p.data.Entries()/rows)
	if method == recipe.Auto && (wide || p.data.Schema().Indexed && batch <= 1) {
		if p.communicator != nil {
			return result{}, advice.Invalid(advice.Batch, "with %v or a small %v, sparse data is updated row by row, which cannot run across ranks; "+
				"omit them to solve on all rows at once, or use %v with large batches", advice.Epochs, advice.Batch, advice.Method.To(string(recipe.AdaGrad)))
		}
		return f.runRowUpdates(start)
	}
	if batch == 0 {
		batch = min(defaultBatch, rows)
	}
	if method == recipe.Auto {
		method = recipe.Momentum
	}
	opts = append(append(opts, penaltyOptions(p)...), descent.Batch(batch))
	if r.Epochs == 0 && len(r.Rules) == 0 {
		// Enough rows to average out the noise, and enough steps to converge along small eigenvalues.
		const minRowVisits, minSteps, minEpochs = 1_500_000, 20_000, 5
		visits := min(max(minRowVisits, minSteps*batch), 2000*rows)
		opts = append(opts, descent.Epochs(max(minEpochs, (visits+rows-1)/rows)))
	}
	res, err := f.runMain(newMinibatchProblem(p), start, nil, append(opts, f.methodOptions(method, batch)...)...)
	if err == nil && res.Status == descent.Completed && p.hasFullHessian() && !f.family.Nonsmooth {
		_, decrease := newOptimalityTest(p, f.sample, 0, f.nullLoss, false).remeasure(&res)
		if !p.shouldStop() {
			res.Reason += fmt.Sprintf(", and the loss is about %.2g above its minimum", decrease)
		}
	}
	return res, err
}
