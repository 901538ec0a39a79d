package glm

import (
	"fmt"
	"math"
	"slices"

	"github.com/descent/descent"
	"github.com/descent/descent/internal/advice"
	"github.com/descent/descent/internal/checkpoint"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/loss"
	"github.com/descent/descent/internal/store"
	"github.com/descent/descent/recipe"
)

// An unpenalisedFit is a fit for which no positive penalty was given. If it has no finite
// optimum, it penalises the separating coefficients or, failing that, all of them.
type unpenalisedFit[T kernel.Float] struct {
	*fitter[T]
	mayPenalise bool    // the user gave no penalty, not even 0
	l2          float64 // the default strength
}

func (f *fitter[T]) solveUnpenalised() (result, error) {
	// With weights that count copies of rows, N is their sum.
	u := unpenalisedFit[T]{f, !f.L1.Given && !f.L2.Given, 1 / max(f.summary.Weight, float64(f.all.data.Rows()))}
	p, id := f.all, &f.identification
	id.pinReferences(nil)
	if rows, coefficients := p.data.Rows(), p.freeCount(); u.mayPenalise && rows <= coefficients && f.method != recipe.Exact {
		return u.penaliseAll(fmt.Sprintf("there are no more rows (%d) than coefficients (%d)", rows, coefficients))
	}
	separating, reason := u.findSingleSeparators()
	pinned := separating != nil && u.mayPenaliseSome() && separating[0] > p.dense && id.pinReferences(separating)
	if separating != nil && !pinned {
		return u.penaliseAll(reason)
	}
	if !u.skipsAnalysis() && (p.width <= maxFullWidth || !f.isStochastic()) { // a planned run may take far fewer passes than the matrix-free test
		id.pinCollinear(f.sample)
	}
	if id.needsFloat64 && p.transform.Rounded {
		return result{}, store.ErrRounded
	}
	// Gradients square the condition number, and an orthogonal factorisation does not.
	if id.illConditioned && f.method == recipe.Auto && f.family.Quadratic && !f.isStochastic() && qrIsCheap(p) {
		f.method = recipe.Exact
	}
	if !u.penaliseSome(separating) && separating != nil && len(p.separating) > 0 {
		return u.penaliseAll(reason)
	}
	return u.minimizeUntilFinite(reason)
}

// skipsAnalysis reports whether to do without the tests for collinearity and for separation by several features.
// The start is the optimum of nearly the same rows, so the run ends long before a coefficient could grow large.
func (u unpenalisedFit[T]) skipsAnalysis() bool {
	const minRowsPerCoefficient = 100
	return u.ScoresOnly && u.Start != nil && u.usesOwnMethod() && !u.family.Quadratic && u.all.data.Rows() > minRowsPerCoefficient*u.all.size()
}

// findSingleSeparators returns the coordinates that separate by themselves, which takes one pass, and the reason to report.
func (u unpenalisedFit[T]) findSingleSeparators() (separating []int, reason string) {
	p := u.all
	if !u.family.Separable {
		return nil, ""
	}
	// Dense features cost a slow pass. It pays where the general test is far slower than the fit.
	separating = findSeparatingFeatures(p, !p.hasFullHessian() && (u.isStochastic() || !u.mayPenalise || p.outputs > 1))
	if separating == nil {
		return nil, ""
	}
	separated := "the classes"
	switch u.family.Domain {
	case loss.NonNegativeReals:
		separated = "rows whose targets are all zero"
	case loss.Proportions:
		separated = "rows whose proportions are 0 or 1"
	}
	return separating, fmt.Sprintf("the feature %s separates %s, so there is no finite optimum", listFeatures(p, separating[:1]), separated)
}

// mayPenaliseSome reports whether a penalty may be restricted to the separating coefficients.
// Indexed features, such as words, are mostly rare and predict better under a common penalty.
func (u unpenalisedFit[T]) mayPenaliseSome() bool {
	s := u.all.data.Schema()
	resumesFullPenalty := checkpoint.SavedJob(u.ctx, &u.Recipe)["l2"] == fmt.Sprint(u.l2)
	return u.mayPenalise && !s.Indexed && !s.HasDocuments() && !resumesFullPenalty
}

// minimizeUntilFinite penalises the coefficients of one separating direction after another, until an optimum exists.
func (u unpenalisedFit[T]) minimizeUntilFinite(reason string) (result, error) {
	const maxRounds = 8
	p := u.all
	for round := 0; ; round++ {
		// A margin loss is zero on separated classes, which determines no coefficient.
		res, verdict, err := u.minimize(!u.skipsAnalysis() && (u.family.Separable || u.family.Margin && u.mayPenalise))
		if err != nil || verdict.reason == "" {
			if err == nil && res.Status == descent.Converged && len(p.separating) > 0 && len(u.Recipe.Rules) == 0 && !u.skipsAnalysis() {
				u.removePenaltyBias(&res)
			}
			u.describeSeparating(reason)
			return res, err
		}
		if verdict.reason == undecidedExistence && !u.mayPenalise {
			res, _, err = u.minimize(false)
			if res.Status == descent.Converged {
				res.Status, res.Reason = descent.Stalled, fmt.Sprintf("%s; give a positive %v", verdict.reason, advice.L2)
			}
			return res, err
		}
		if reason == "" || verdict.reason != undecidedExistence {
			reason = verdict.reason
		}
		if verdict.direction == nil || round == maxRounds || !u.mayPenaliseSome() {
			return u.penaliseAll(reason)
		}
		if !u.penaliseSome(p.findSupport(verdict.direction)) {
			return u.penaliseAll(reason)
		}
	}
}

// penaliseSome adds coordinates to the separating ones. It reports whether any was new, and a feature remains unpenalised.
func (u unpenalisedFit[T]) penaliseSome(indices []int) bool {
	p := u.all
	u.interceptSeparates = u.interceptSeparates || slices.Contains(indices, 0)
	before, penalisable := len(p.separating), 0
	p.separating = slices.DeleteFunc(append(p.separating, indices...), func(j int) bool { return p.scale[j] == 0 || p.penaltyScale[j] == 0 })
	slices.Sort(p.separating)
	p.separating, p.separatingL2 = slices.Compact(p.separating), u.l2
	if len(p.separating) == before {
		return false
	}
	p.setPenalties(0, 0)
	for j, scale := range p.scale {
		if scale != 0 && p.penaltyScale[j] != 0 {
			penalisable++
		}
	}
	// Levels are reported against a reference level, whose rows determine the intercept.
	return len(p.separating) < penalisable || p.separating[0] > p.dense && !u.interceptSeparates
}

// limitPenaltyShare is the share of the default penalty under which the other coefficients equal their limits to 7 digits.
const limitPenaltyShare = 1e-8

// removePenaltyBias corrects the optimum in res, where the penalty on the separating coefficients has pulled on the others.
// Those get their limits as the penalty vanishes, which are the maximum-likelihood estimates from the rows that are
// not separated. The separating coefficients then minimise the objective with the others fixed.
func (u unpenalisedFit[T]) removePenaltyBias(res *result) {
	// As the penalty falls from one share to the next, each separating coefficient grows by about 9, and the others hardly move.
	const intermediateShare, growthScale = 1e-4, 0.02
	p := u.all
	intermediate, _ := u.minimizeUnderShare(res.X, intermediateShare)
	limit, converged := u.minimizeUnderShare(intermediate, limitPenaltyShare)
	u.setSeparatingShare(1)
	theta, value := slices.Clone(limit), 0.0
	if converged {
		// A coefficient may separate only the rows that other separating ones leave.
		kernel.Axpby(growthScale, limit, -growthScale, intermediate)
		u.penaliseSome(p.findSupport(intermediate))
		value = u.refitSeparating(theta, res.X)
	}
	stopped := p.shouldStop()
	switch {
	case converged && !stopped:
		res.X, res.Loss, u.limit = theta, value, limit
	case stopped:
		res.Status, res.Reason = p.stopStatus(res.Steps)
	default:
		u.notes.Addf("the penalty on the separating coefficients also affects the others, whose unpenalised problem is too ill-conditioned")
	}
}

// setSeparatingShare gives the separating coefficients a share of their penalty.
func (u unpenalisedFit[T]) setSeparatingShare(share float64) {
	u.all.separatingL2 = share * u.l2
	u.all.setPenalties(0, 0)
}

func (u unpenalisedFit[T]) minimizeUnderShare(start []float64, share float64) (theta []float64, converged bool) {
	const tolerance = 1e-14
	p := u.all
	u.setSeparatingShare(share)
	if p.hasFullHessian() {
		res, _ := u.presolve(p, p, start, tolerance, false)
		return slices.Clone(res.X), res.Status == descent.Converged || res.Status == descent.Stalled && !p.shouldStop()
	}
	theta = slices.Clone(start)
	return theta, newNewtonCG(p, u.sample, u.nullLoss).minimize(theta)
}

// refitSeparating minimises over the separating coefficients of θ, from their values in start,
// with the others fixed in the user's units. It returns the objective.
func (u unpenalisedFit[T]) refitSeparating(theta, start []float64) float64 {
	p := u.all
	// Moving a centred feature's coordinate moves the user's intercept, unless coordinate 0 makes up for it.
	interceptForm := make([]float64, p.width)
	if p.scale[0] != 0 {
		p.setCoefficientForm(interceptForm, 0)
	}
	free := slices.Clone(p.separating)
	if u.interceptSeparates {
		free, interceptForm[0] = append(free, 0), 0
	}
	move := func(output []float64, j int, amount float64) {
		output[j] += amount
		output[0] -= amount * interceptForm[j]
	}
	for c := range p.outputs {
		output := p.output(theta, c)
		for _, j := range p.separating {
			move(output, j, p.output(start, c)[j]-output[j])
		}
	}
	n := newNewtonCG(p, u.sample, u.nullLoss)
	n.newPreconditioner = func(at []float64) func(dst, v []float64) {
		diagonal := diagonalMomentsAt(p, at).diagonal
		return func(dst, v []float64) {
			clear(dst)
			for c := range p.outputs {
				in := p.output(v, c)
				for _, j := range free {
					move(p.output(dst, c), j, (in[j]-interceptForm[j]*in[0])/(p.output(diagonal, c)[j]+p.ridge[j]))
				}
			}
		}
	}
	n.minimize(theta)
	return n.value
}

func (u unpenalisedFit[T]) describeSeparating(reason string) {
	if p := u.all; len(p.separating) > 0 {
		u.notes.Addf("penalised only the separating coefficients (%s) with l2 = 1/N = %.3g, because %s", listFeatures(p, p.separating), u.l2, reason)
	}
}

// penaliseAll fits under the default L2 penalty or, if the user forbade one, reports why there is no optimum.
func (u unpenalisedFit[T]) penaliseAll(reason string) (result, error) {
	if !u.mayPenalise {
		return result{
			Status: descent.Unbounded, Reason: fmt.Sprintf("%s; give a positive %v, or leave it unset", reason, advice.L2),
			Loss: math.NaN(), GradNorm: math.NaN(), ValidationLoss: math.NaN(),
		}, nil
	}
	u.notes.Addf("penalised with l2 = 1/N = %.3g, because %s", u.l2, reason)
	u.identification.reset()
	u.all.separating, u.interceptSeparates = nil, false
	u.all.setPenalties(0, u.l2)
	res, _, err := u.minimize(false)
	return res, err
}
