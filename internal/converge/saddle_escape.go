package converge

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/problem"
	"github.com/descent/descent/internal/splitmix"
	"github.com/descent/descent/internal/termination"
	"github.com/descent/descent/internal/vector"
)

// Where differences cannot show a positive curvature, a short Newton step proves nothing. The iterate may be
// a saddle point, on a plateau or in a valley that still falls, and only a search in that direction can tell.

// A comparison is that of the lowest loss found with the iterate's. Of two searches that found nothing lower, the greater counts.
type comparison int

const (
	equal comparison = iota
	lower
	higher
	unresolved
)

// searchLowerPoint looks for a lower point along the directions of least curvature. It decides to continue if there is none.
func (t *Tester[T]) searchLowerPoint() Decision {
	it, m := t.it, &t.model
	var found comparison
	search := &saddleSearch[T]{model: m}
	if len(it.X) > maxDenseLen {
		found = search.searchLarge()
	} else if !math.IsNaN(m.gain) {
		found = search.searchDense()
	}
	if t.tol.rounding > 0 && found != lower && search.softest != nil && !m.flat && !t.eval.Constraints.HasL1() {
		if floor := m.checkValleyFloor(search.softest, t.recentDisplacement()); floor != higher {
			found = floor
		}
	}
	switch {
	case found == lower:
		return t.escapeSaddle()
	case found == unresolved:
		advice := "start elsewhere"
		if t.tol.rounding > 0 {
			advice = "use float64"
		}
		return stopFor(termination.InsufficientPrecision, "the iterate is in a valley, at loss %.6g, that is too ill-conditioned to follow in float%d "+
			"and may still fall; %s, or add bounds or a penalty", it.Loss, t.eval.Precision.Bits, advice)
	case found != equal || !m.flat:
	case it.Step == 0:
		return stopFor(termination.FlatStart, "the objective is flat around the start, so there is no descent direction; start elsewhere")
	case it.Loss > t.history.FirstLoss:
		return stopFor(termination.Plateau, "the iterate is on a plateau, where the loss %.6g exceeds the initial loss; lower the learning rate", it.Loss)
	}
	return Decision{}
}

// recentDisplacement is the direction in which the run has lately moved.
func (t *Tester[T]) recentDisplacement() []T {
	from, displacement := t.anchor, t.eval.Space.New()
	if from == nil {
		from = t.config.Start
	}
	kernel.Sub(displacement, t.it.X, from)
	return displacement
}

// escapeSaddle acts on a trial point that is lower than an iterate that looked like a minimum. The default
// method restarts there; a named one only if it is of second order, and was still descending.
func (t *Tester[T]) escapeSaddle() Decision {
	const finding = "is stationary but no minimum: it is a saddle point, a maximum or an inflection, and the loss falls by %.3g close by"
	fall := t.it.Loss - t.eval.Trial.Loss
	descending := t.config.SecondOrder && !t.model.indefinite && t.it.GradNorm > 0
	if !t.config.LeavesSaddle && !descending {
		return stopFor(termination.SaddlePoint, "the point "+finding+"; start elsewhere, or use the default method", fall)
	}
	decision := Decision{Action: Restart, ResetMethod: true}
	if !descending && !t.notedSaddle {
		t.notedSaddle = true
		decision.Note = fmt.Sprintf("the point of step %d "+finding+", so the run went on from there", t.it.Step, fall)
	}
	t.trigger = math.Inf(1)
	return decision
}

// A saddleSearch chooses the directions for a valleySearch. If it finds a lower point, that is the trial point.
type saddleSearch[T Float] struct {
	model   *quadraticModel[T]
	softest []T // the first direction whose curvature was in doubt, if any
}

func (s *saddleSearch[T]) searchLarge() comparison {
	m := s.model
	if !m.indefinite {
		m.findSoftDirection()
	}
	if !m.singular {
		return higher
	}
	s.softest = slices.Clone(m.softDirection)
	valley := valleySearch[T]{model: m, margin: s.measureMargin()}
	found := valley.searchBothWays()
	if found == lower {
		return lower
	}
	fell := s.selectIneffectiveParameters() && (valley.searchBothWays() == lower || valley.searchTowardsZero())
	fell = fell || s.perturbAndDescend(valley.margin)
	if fell {
		return lower
	}
	return found
}

// selectIneffectiveParameters makes the soft direction that of the parameters that have no effect here, if there are any.
func (s *saddleSearch[T]) selectIneffectiveParameters() (found bool) {
	m := s.model
	m.fillRandom(m.softDirection, diagonalDraw)
	product, factor := m.multiplyHessian(m.softDirection)
	clear(m.softDirection)
	for i, v := range m.it.X {
		if m.size[i] > 0 && factor*vector.Abs(product[i]) <= m.margin() {
			m.softDirection[i], found = cmp.Or(v, m.size[i]), true
		}
	}
	return found
}

// perturbAndDescend descends from a nearby random point, and reports whether that leads to a lower
// one. Among many flat directions, one that falls is found no other way.
func (s *saddleSearch[T]) perturbAndDescend(margin float64) bool {
	m, it := s.model, s.model.it
	if m.eval.Constraints.HasL1() {
		return false
	}
	start, fallback := m.scratchVector(), m.fallbackScale()
	m.fillRandom(start, perturbationDraw)
	for i, v := range it.X {
		start[i] = v + start[i]*T(perturbationLength*m.typicalSize(i, fallback))
	}
	end, _ := m.descend(start, func(inner *problem.Iterate[T]) bool { return inner.Loss <= it.Loss-safetyFactor*margin })
	if !(end.Loss < it.Loss-margin) {
		return false
	}
	copy(m.eval.TrialX(), end.X)
	return m.evaluateTrial()
}

func (s *saddleSearch[T]) searchDense() comparison {
	m := s.model
	pairs, doubtfulCount := s.sortEigenpairs()
	if doubtfulCount == 0 {
		return s.probeMinEigenvector(pairs)
	}
	s.selectEigenvector(pairs[0])
	s.softest = slices.Clone(m.softDirection)
	valley, found := valleySearch[T]{model: m, margin: s.measureMargin()}, equal
	for k, pair := range pairs[:min(doubtfulCount, maxValleys)] {
		s.selectEigenvector(pair)
		valley.walls, valley.tooNarrow = slices.Delete(slices.Clone(pairs), k, k+1), false
		end := valley.searchBothWays()
		if end == lower {
			return lower
		}
		found = max(found, end)
		if valley.tooNarrow && math.Abs(pair.value) <= safetyFactor*m.tol.minEigenvalue*pair.uncancelled && s.hasDrifted() {
			found = unresolved
		}
	}
	// The loss may fall only where several parameters move together, as x·y·z does.
	valley.walls = pairs[doubtfulCount:]
	random := splitmix.New(0, splitmix.ProbeStream, mixtureDraw)
	for range min(doubtfulCount-1, maxMixtures) {
		clear(m.softDirection)
		for _, pair := range pairs[:doubtfulCount] {
			m.addEigenvector(m.softDirection, random.Signed(), pair)
		}
		if end := valley.searchBothWays(); end == lower {
			return lower
		}
	}
	valley.walls = nil
	if fell := s.shrinkIneffectiveParameters(&valley); fell {
		return lower
	}
	return found
}

func (s *saddleSearch[T]) selectEigenvector(pair eigenpair) {
	m := s.model
	clear(m.eval.Space.Ensure(&m.softDirection))
	m.addEigenvector(m.softDirection, 1, pair)
}

// shrinkIneffectiveParameters shrinks, one at a time, the parameters that have no effect here, and reports whether that lowers the loss.
func (s *saddleSearch[T]) shrinkIneffectiveParameters(valley *valleySearch[T]) bool {
	m := s.model
	for i, v := range m.it.X {
		if v != 0 && m.size[i] > 0 && m.hessian.diagonal[i] <= valley.margin {
			clear(m.softDirection)
			m.softDirection[i] = v
			if fell := valley.searchTowardsZero(); fell {
				return true
			}
		}
	}
	return false
}

// sortEigenpairs lists the free eigenpairs by ascending value, but begins with all those that are not certainly positive.
func (s *saddleSearch[T]) sortEigenpairs() (pairs []eigenpair, doubtfulCount int) {
	m, it := s.model, s.model.it
	pairs = make([]eigenpair, 0, len(it.X))
	for k := range it.X {
		if pair := m.hessian.eigenpair(k); pair.free {
			pairs = append(pairs, pair)
		}
	}
	slices.SortFunc(pairs, func(a, b eigenpair) int { return cmp.Compare(a.value, b.value) })
	negligible := max(m.margin()/(eigenvectorProbeLength*eigenvectorProbeLength), m.tol.minEigenvalue*kernel.MaxAbs(m.hessian.diagonal))
	if it.Step == 0 && it.GradNorm == 0 {
		negligible = math.Inf(1) // nothing yet tells what curvature is large
	}
	for k, pair := range pairs {
		if pair.value <= max(negligible, safetyFactor*m.eval.Precision.ForwardStep*pair.uncancelled) {
			pairs[doubtfulCount], pairs[k] = pair, pairs[doubtfulCount]
			doubtfulCount++
		}
	}
	return pairs, doubtfulCount
}

// probeMinEigenvector looks both ways along the first eigenvector, since near an inflection, as of x³, the curvature is positive too.
func (s *saddleSearch[T]) probeMinEigenvector(pairs []eigenpair) comparison {
	m := s.model
	if len(pairs) == 0 {
		return higher
	}
	s.selectEigenvector(pairs[0])
	for _, length := range [...]float64{eigenvectorProbeLength, -eigenvectorProbeLength} {
		if loss := m.probeLoss(length, m.softDirection); loss < m.it.Loss-m.margin() {
			return lower
		}
	}
	return higher
}

// hasDrifted reports whether the parameters have far outgrown their start, with some loss left.
func (s *saddleSearch[T]) hasDrifted() bool {
	m, it := s.model, s.model.it
	first := kernel.MaxAbs(m.start)
	return first > 0 && kernel.MaxAbs(it.X) > driftRatio*first && math.Abs(it.Loss) > it.RelativeNoise*it.RelativeNoise*m.span
}

// measureMargin returns a tighter margin than the model's.
func (s *saddleSearch[T]) measureMargin() float64 {
	m := s.model
	roughness := m.measureRoughness(safetyFactor * m.eval.Precision.Noise)
	return min(m.margin(), safetyFactor*(m.it.LossNoise()+roughness+m.gain)+m.tol.zero*m.tol.zero*m.span)
}

// measureRoughness returns how far the losses within a relative distance differ from what their
// gradients imply. Where the objective is undefined, it returns the model's margin.
func (m *quadraticModel[T]) measureRoughness(distance float64) (roughness float64) {
	it, trial := m.it, &m.eval.Trial
	move, random := m.scratchVector(), splitmix.New(0, splitmix.ProbeStream, roughnessDraw)
	for range roughnessSamples {
		for i, size := range m.size {
			move[i] = T(2*random.Uniform()-1) * size
		}
		if defined := m.probe(distance, move); !defined {
			return m.margin()
		}
		kernel.Sub(move, trial.X, it.X)
		change := trial.Loss - it.Loss - (kernel.Dot(move, it.Grad)+kernel.Dot(move, trial.Grad))/2
		if set := m.eval.Constraints; set != nil {
			change -= set.Penalty(trial.X) - set.Penalty(it.X)
		}
		roughness = max(roughness, math.Abs(change))
	}
	return roughness
}
