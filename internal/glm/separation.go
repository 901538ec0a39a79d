package glm

import (
	"math"
	"slices"

	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/cluster"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/loss"
)

// signs records which signs a feature takes among the rows of a class.
type signs uint8

const (
	positive signs = 1 << iota
	negative
)

func signOf(v float64) signs {
	switch {
	case v > 0:
		return positive
	case v < 0:
		return negative
	}
	return 0
}

// findSeparatingFeatures returns each coordinate along which alone the loss decreases for ever, such as a level seen
// with only one class. Dense features are examined only if withDense is set. For counts, the zeros are one class.
func findSeparatingFeatures[T kernel.Float](p *problem[T], withDense bool) (separating []int) {
	if p.sparse == 0 && !withDense {
		return nil
	}
	classes, features := max(2, len(p.data.Schema().Classes)), p.dense+p.sparse
	seen := make([][]signs, p.local.GroupCount(classes*features/8))
	for i := range seen {
		const padding = 64 // against false sharing
		seen[i] = make([]signs, classes*features+padding)
	}
	zeros := make([]T, p.dense)
	for j := range zeros {
		zeros[j] = T(p.rawZero(j))
	}
	p.forEachTile(len(seen), p.tileRows, func(_, group int, tile *block.Block[T]) {
		for r, y := range tile.Y {
			if tile.Weight(r) == 0 {
				continue
			}
			class := int(min(math.Ceil(y), float64(classes-1)))
			recordSigns(seen[group][class*features:][:features], tile, r, zeros, withDense)
			if p.family.Domain == loss.Proportions && y < float64(class) { // the row has trials of both classes
				recordSigns(seen[group][:features], tile, r, zeros, withDense)
			}
		}
	})
	all := seen[0]
	include := func(other []signs) {
		for i, s := range other {
			all[i] |= s
		}
	}
	for _, group := range seen[1:] {
		include(group)
	}
	for _, other := range cluster.Gather(p.communicator, all) {
		include(other)
	}
	byClass := make([]signs, classes)
	for j := range features {
		for class := range byClass {
			byClass[class] = all[class*features+j]
		}
		if separates(byClass, p.loss.Kind) {
			separating = append(separating, 1+j)
		}
	}
	return separating
}

func recordSigns[T kernel.Float](seen []signs, tile *block.Block[T], r int, zeros []T, withDense bool) {
	if withDense {
		for j, v := range tile.Row(r) {
			seen[j] |= signOf(float64(v - zeros[j]))
		}
	}
	indices, values := tile.SparseRow(r)
	for i, j := range indices {
		seen[len(zeros)+int(j)] |= signOf(block.ValueAt(values, i))
	}
}

// separates reports whether some class has a feature all on one side of zero and the other classes all on the other.
func separates(byClass []signs, kind loss.Kind) bool {
	if kind.Family().Domain == loss.NonNegativeReals {
		return byClass[1] == 0 && (byClass[0] == positive || byClass[0] == negative)
	}
	var positives, negatives int
	for _, s := range byClass {
		positives += int(s & positive)
		negatives += int(s >> 1)
	}
	for _, s := range byClass {
		increases := s&negative == 0 && positives == int(s&positive)
		decreases := s&positive == 0 && negatives == int(s>>1)
		if (increases || decreases) && positives+negatives > 0 {
			return true
		}
	}
	return false
}

// findSupport returns the ascending coordinates whose coefficients, in the user's units, change along
// a separating direction. That moves some output by 1 or more, and its other components are solver error.
func (s *coordinates) findSupport(direction []float64) (support []int) {
	const minDense, minOther = 1e-4, 1e-2 // a standardised feature can have entries far above 1
	direction = slices.Clone(direction)
	s.subtractFirstClass(direction)
	if kernel.MaxAbs(s.toUserMap(direction).Bias) > minOther {
		support = append(support, 0)
	}
	for j := 1; j < s.width; j++ {
		threshold := minOther
		if j <= s.dense {
			threshold = minDense
		}
		for i := j; i < len(direction) && s.scale[j] != 0; i += s.width {
			if math.Abs(direction[i])*s.entrySize(j) > threshold {
				support = append(support, j)
				break
			}
		}
	}
	return support
}
