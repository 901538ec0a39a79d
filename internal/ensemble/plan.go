package ensemble

import (
	"math"

	"github.com/descent/descent/internal/fitted"
	"github.com/descent/descent/internal/mlp"
)

const (
	smallWidth, largeWidth = 48, 64
	// largeRows is where few members suffice, and hugeRows where wider ones repay their cost.
	largeRows, hugeRows = 10_000, 100_000
	// A member has at most maxMemberWeights for sparse features, unless it is of minWidth, and all have about maxEnsembleWeights.
	maxMemberWeights, maxEnsembleWeights, minWidth = 1 << 23, 1 << 25, 16
	// lateFraction of its run is where a member's best step shows that it has not overfitted.
	lateFraction = 0.7
)

// A shape is what the plan depends on.
type shape struct {
	rows, sparse int
	hasKnots     bool
}

func newSpec(width int, dropout float64, splines bool) fitted.NetworkSpec {
	return fitted.NetworkSpec{Hidden: []int{width, width}, Activation: "relu", Dropout: dropout, Splines: splines}
}

func (s shape) baseWidth() int {
	width := smallWidth
	if s.rows >= largeRows {
		width = largeWidth
	}
	for width > minWidth && s.sparse*width > maxMemberWeights {
		width -= minWidth
	}
	return width
}

// listCandidates returns the members that are compared on the same folds, the likeliest first.
func (s shape) listCandidates() []mlp.MemberConfig {
	const narrowWidth, dropout = 32, 0.1
	const maxSteps = 1100 // unless one epoch has more
	rows, width := float64(s.rows), s.baseWidth()
	batch := int(min(max(256*math.Sqrt(rows/14_000), 64), 1024))
	steps := max(min(int(500*math.Cbrt(rows/4500)), maxSteps), s.rows/batch)
	candidates := []mlp.MemberConfig{
		{Spec: newSpec(width, 0, s.hasKnots), Batch: batch, Steps: steps},
		{Spec: newSpec(min(width, narrowWidth), dropout, s.hasKnots), Batch: batch, Steps: steps},
	}
	if s.hasKnots { // they do harm where the target is smooth in many correlated features
		candidates = append(candidates, mlp.MemberConfig{Spec: newSpec(width, 0, false), Batch: batch, Steps: steps})
	}
	return candidates
}

// comparisonFoldCount is the number of folds that every candidate trains on.
func (s shape) comparisonFoldCount() int {
	const smallRows = 1500
	if s.rows < smallRows {
		return 2
	}
	return 1
}

// extraMemberCount is the number of members that follow the comparison, each on a fold of its own.
func (s shape) extraMemberCount() int {
	count := 4
	if s.rows >= largeRows {
		count = 2
	}
	return max(1, min(count, maxEnsembleWeights/max(1, s.sparse*s.baseWidth())-2))
}

// refine adapts a candidate to the fraction of its run at which its validation loss was lowest.
// It returns the weight of such a member relative to the candidate's.
func (s shape) refine(c mlp.MemberConfig, bestFraction float64) (refined mlp.MemberConfig, weight float64) {
	const minFactor, maxFactor, widenedWeight = 0.5, 1.25, 3
	width := 2 * c.Spec.Hidden[0]
	if bestFraction < lateFraction || s.rows < hugeRows || s.sparse*width > maxMemberWeights {
		c.Steps = int(float64(c.Steps) * min(max(2*bestFraction, minFactor), maxFactor))
		return c, 1
	}
	c.Spec.Hidden, c.Steps = []int{width, c.Spec.Hidden[1]}, 2*c.Steps
	return c, widenedWeight
}

// allocate returns the candidate of each of count members, in proportion to the weights, by Sainte-Laguë's method.
func allocate(weights []float64, count int) (candidates []int) {
	seats := make([]float64, len(weights))
	for range count {
		best := 0
		for i, weight := range weights {
			if weight/(2*seats[i]+1) > weights[best]/(2*seats[best]+1) {
				best = i
			}
		}
		candidates = append(candidates, best)
		seats[best]++
	}
	return candidates
}
