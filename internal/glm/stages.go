package glm

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/descent/descent"
	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/checkpoint"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/loss"
	"github.com/descent/descent/internal/num"
	"github.com/descent/descent/internal/store"
	"github.com/descent/descent/internal/trainer"
	"github.com/descent/descent/recipe"
)

type result = descent.Result[float64]

const (
	presolveTolerance = 1e-6 // for the stages that only prepare the main one
	presolveSteps     = 200
	rowSpaceMargin    = 100  // a row space is solved this much more closely, so that the main run only confirms it
	float32Noise      = 1e-7 // the relative rounding error of the loss
)

// fitNullModel sets nullTheta, near enough to its optimum for a start, and nullLoss, unless they are set.
func (f *fitter[T]) fitNullModel() {
	const maxTileRows = 64
	if f.nullTheta != nil {
		return
	}
	p, target := f.all, f.summary.Target
	theta := make([]float64, p.size())
	switch {
	case !f.Intercept:
	case f.family.Coupled && len(target.Weights) == p.outputs:
		var mean float64
		for _, weight := range target.Weights {
			mean += math.Log(weight) / float64(p.outputs)
		}
		for c, weight := range target.Weights {
			theta[c*p.width] = math.Log(weight) - mean
		}
	case f.family.Link == loss.LogLink:
		theta[0] = math.Log(target.Mean) - logMeanExposure(f.sample)
	default:
		theta[0] = f.family.Link.Output(target.Mean)
	}
	f.nullTheta = theta
	if target.Values == nil || p.data.HasOffsets() {
		f.nullLoss = f.sample.meanLoss(f.Loss, theta)
		return
	}
	// Rows with the same target have the same loss, which spares a pass.
	tileRows := min(p.outputs, maxTileRows)
	z, gradients := make([]float64, tileRows*p.outputs), make([]float64, tileRows*p.outputs)
	for from := 0; from < len(target.Values); from += tileRows {
		rows := min(tileRows, len(target.Values)-from)
		for i := 0; (from == 0 || rows < tileRows) && i < rows*p.outputs; i++ {
			z[i] = theta[i/rows*p.width]
		}
		f.nullLoss += f.Loss.Evaluate(gradients, z[:rows*p.outputs], target.Values[from:][:rows], target.Weights[from:][:rows])
	}
	f.nullLoss /= f.summary.Weight
}

// logMeanExposure is the logarithm of the mean of exp(offset).
func logMeanExposure[T kernel.Float](p *problem[T]) float64 {
	if !p.data.HasOffsets() {
		return 0
	}
	mean := p.sumTiles(func(_ *scratch[T], tile *block.Block[T]) (sum float64) {
		for r, offset := range tile.Offsets {
			sum += tile.Weight(r) * math.Exp(offset)
		}
		return sum
	}) / p.weight
	const maxExponent = 700
	return min(max(math.Log(mean), -maxExponent), maxExponent)
}

// minimize runs the stages that lead to the minimum of the current objective.
// If unproven is set and the minimum does not exist, it returns only a verdict.
func (f *fitter[T]) minimize(unproven bool) (result, existenceVerdict, error) {
	f.fitNullModel()
	if f.method == recipe.Exact {
		return f.solveByQR(), existenceVerdict{}, nil
	}
	p, r := f.all, &f.Recipe
	initial, isWarm := f.chooseStart()
	start := initial
	if f.sample != p && !p.hasLevelBlock() && (f.usesOwnMethod() && !isWarm || unproven) {
		sampled, proven := f.solveSample(unproven)
		unproven = unproven && !proven
		if !isWarm {
			start = sampled
		}
	}
	if f.isStochastic() && p.width > maxFullWidth && (unproven || f.family.Overdispersed) { // stages on all rows precede the batches
		if err := f.reserveMemory(false, nil); err != nil {
			return result{}, existenceVerdict{}, err
		}
	}
	start = f.resolveDispersion(f.resolveRobustLoss(start))
	if f.usesOwnMethod() {
		start = f.solveEachClass(start)
	}
	// What the user observes or controls should be one run, of an objective known to be the final one.
	isObserved := !f.usesOwnMethod() || len(r.Extra)+len(r.Rules)+r.Epochs+f.Patience > 0 || r.Checkpoint != ""
	var presolved result
	if unproven && (isObserved || !p.hasFullHessian()) {
		res, verdict := f.testExistence(start)
		if verdict.reason != "" {
			return result{}, verdict, nil
		}
		if !isObserved && r.MaxSteps == 0 || p.shouldStop() {
			presolved, start = res, res.X
		}
	}
	if !f.usesOwnMethod() {
		res, err := namedRun[T]{f}.run(initial)
		return res, existenceVerdict{}, err
	}
	if f.certificate == nil {
		start = f.solveWorkingSets(start)
	}
	if f.certificate == nil && f.usesRowSpace() {
		start = f.presolveInRowSpace(f.tolerance() / rowSpaceMargin).X
	}
	test := newOptimalityTest(p, f.sample, f.refinedTolerance(), f.nullLoss, unproven)
	if f.certificate != nil {
		test.certificate, presolved.Steps = f.certificate, f.certificate.steps
	}
	res, err := f.runMain(p.objective(), start, test, test.lbfgsOptions()...)
	if !isObserved {
		res.Steps, res.Evaluations = res.Steps+presolved.Steps, res.Evaluations+presolved.Evaluations
	}
	if res.Status == descent.OutOfTime {
		res.Reason = p.deadline.Reason(res.Steps)
	}
	return res, test.existence, err
}

// testExistence minimises from start until it is known whether there is a finite optimum, or the fit must stop.
func (f *fitter[T]) testExistence(start []float64) (result, existenceVerdict) {
	p := f.all
	res, verdict := f.presolve(p, f.sample, start, presolveTolerance, true)
	if verdict.reason != "" || p.hasFullHessian() || !f.family.Separable || p.shouldStop() {
		return res, verdict
	}
	res.X = slices.Clone(res.X)
	verdict, steps := testExistenceMatrixFree(p, f.sample, res.X, f.nullLoss)
	res.Steps += steps
	if p.shouldStop() {
		return res, existenceVerdict{}
	}
	return res, verdict
}

// tolerance is that of the main run. Checkpoints store it.
func (f *fitter[T]) tolerance() float64 {
	const maxCheapSize = 500
	switch {
	case f.Tolerance > 0:
		return f.Tolerance
	case !f.all.hasFullHessian() && f.family.Nonsmooth:
		return 1e-6
	case !f.all.hasFullHessian():
		return 1e-9
	case f.sample != f.all || f.method != recipe.Auto || f.family.Nonsmooth || f.all.size() > maxCheapSize:
		return 1e-11
	default:
		return 1e-18 // a step or two more, which small data can afford
	}
}

// refinedTolerance gives every coefficient of a regression table its six digits, where a few more passes cost next to nothing.
// Scores need fewer.
func (f *fitter[T]) refinedTolerance() float64 {
	const tolerance, scoreTolerance, extraPasses = 1e-16, 1e-9, 10
	p := f.all
	if f.ScoresOnly && f.sample != p {
		return max(scoreTolerance, f.tolerance())
	}
	isTable := f.StdErrors && f.Tolerance == 0 && !p.isPenalised() && p.hasFullHessian() && !f.family.Nonsmooth
	if isTable && !store.IsFloat32[T]() && extraPasses*p.passCost() < negligibleCost {
		return min(tolerance, f.tolerance())
	}
	return f.tolerance()
}

// solveSample returns the sample's optimum as a start. If that is finite, so is the optimum of all rows.
func (f *fitter[T]) solveSample(unproven bool) (start []float64, proven bool) {
	const samplingErrorShare, maxProofTolerance = 0.02, 1e-4
	p := f.sample
	p.setPenalties(f.all.l1, f.all.l2)
	defer p.setPenalties(f.all.l1, f.all.l2)
	if f.family.Robust() {
		return f.nullTheta, false // resolveRobustLoss finds the start
	}
	// Solving the sample much more closely than its sampling error is wasted.
	tolerance := samplingErrorShare * float64(p.size()) / float64(p.data.Rows())
	if unproven && p.hasFullHessian() {
		res, _ := f.presolve(p, p, f.nullTheta, min(tolerance, maxProofTolerance), true)
		if res.Status == descent.Converged {
			return res.X, true
		}
	}
	if !f.family.Quadratic || p.sparse > 0 { // the sample may not determine every coefficient
		p.setPenalties(p.l1, max(p.l2, 1/float64(p.data.Rows())))
	}
	res, _ := f.presolve(p, p, f.nullTheta, tolerance, false)
	return res.X, false
}

// presolve is a run that the user does not see. However it ends, its point serves as a start.
func (f *fitter[T]) presolve(p, sample *problem[T], start []float64, tolerance float64, unproven bool) (result, existenceVerdict) {
	if p.shouldStop() {
		return result{X: start}, existenceVerdict{}
	}
	if p == f.all && f.usesRowSpace() {
		return f.presolveInRowSpace(tolerance), existenceVerdict{}
	}
	test := newOptimalityTest(p, sample, tolerance, f.nullLoss, unproven)
	opts := append(test.lbfgsOptions(), descent.StopWhen(test), descent.MaxSteps(presolveSteps), p.deadline.Option())
	res, _ := descent.MinimizeObjective(f.ctx, p.objective(), start, opts...)
	if res.X == nil {
		res.X = start
	}
	return res, test.existence
}

func penaltyOptions[T kernel.Float](p *problem[T]) []descent.Option {
	var opts []descent.Option
	if store.IsFloat32[T]() {
		opts = append(opts, descent.Noise(float32Noise))
	}
	if p.l1 > 0 {
		opts = append(opts, descent.L1{Strength: 1, Weights: p.l1Weights()})
	}
	return opts
}

// runMain is the run that the user's budgets, rules, observers and checkpoint
// apply to. The test, if any, stops it unless the user named a rule.
func (f *fitter[T]) runMain(objective descent.Objective[float64], start []float64, test *optimalityTest[T], opts ...descent.Option) (result, error) {
	r := &f.Recipe
	testDecides := test != nil && len(r.Rules) == 0
	if testDecides {
		opts = append(opts, descent.StopWhen(test))
	} else if test != nil {
		opts = append(opts, descent.SaveState[float64](test))
	}
	if r.Epochs > 0 {
		opts = append(opts, descent.Epochs(r.Epochs))
	}
	if f.heldOut != nil && (f.Patience > 0 || f.isStochastic()) {
		opts = append(opts, descent.Validation[float64]{Loss: f.heldOutLoss, Patience: f.Patience})
	}
	// A truncated measurement would make a resumed run differ from an uninterrupted one.
	f.all.truncates = r.Checkpoint == "" || f.all.shouldStop()
	res, err := trainer.Minimize(f.ctx, objective, start, r, f.checkpointJob, opts...)
	aborted := errors.Is(err, errDeadline)
	if err != nil && !aborted {
		return res, err
	}
	if aborted && slices.Equal(res.X, f.nullTheta) {
		res.Loss = f.nullLoss
	}
	if aborted || res.Status == descent.Stalled && f.all.deadline.Exceeded() {
		res.Status, res.Reason = descent.OutOfTime, f.all.deadline.Reason(res.Steps)
	}
	if !testDecides || test.certificate != nil {
		return res, nil
	}
	if res.Status == descent.Stalled && !test.awaitsExistenceProof() {
		test.acceptIfAtRounding(&res)
	}
	if f.all.transform.Rounded && (res.Status == descent.Stalled || res.Status == descent.Converged && test.needsFloat64(&res)) {
		return res, store.ErrRounded
	}
	return res, nil
}

func (f *fitter[T]) heldOutLoss(theta []float64) float64 { return f.heldOut.meanLoss(f.Loss, theta) }

func (f *fitter[T]) checkpointJob() (checkpoint.Job, error) {
	settings := checkpoint.Job{
		"the model": "linear",
		"l1":        fmt.Sprint(f.all.l1), "l2": fmt.Sprint(f.all.l2),
		"the intercept": fmt.Sprint(f.Intercept), "standardizing": fmt.Sprint(f.Standardize),
		"the method": string(f.method), "the tolerance": fmt.Sprint(f.tolerance()),
	}
	if count := len(f.all.separating); count > 0 {
		settings["the number of separating features"] = fmt.Sprint(count)
	}
	return trainer.NewJob(f.all.data.Reader(f.all.workers), f.Loss, settings)
}

func (f *fitter[T]) solveByQR() result {
	p := f.all
	factor, theta := factorizeQR(p, qrTolerance[T]())
	truncated := p.shouldStop() // θ may then fit only some of the rows
	grad := make([]float64, len(theta))
	res := result{X: theta, Loss: p.Evaluate(theta, grad), Evaluations: 1, Status: descent.Converged, ValidationLoss: math.NaN()}
	rank := 0
	for j, g := range grad {
		res.GradNorm = math.Hypot(res.GradNorm, g)
		if factor.Kept(j) {
			rank++
		}
	}
	f.identification.rank = rank
	res.Reason = fmt.Sprintf("solved directly by QR factorisation, with rank %d of %d", rank, p.freeCount()+len(f.identification.dependent))
	switch {
	case !num.Finite(res.Loss):
		res.Status, res.Reason = descent.Diverged, "the squared errors overflow; rescale the target"
	case truncated:
		res.Status, res.Reason = p.stopStatus(0)
	}
	return res
}
