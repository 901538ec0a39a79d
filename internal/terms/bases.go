package terms

import (
	"math"
	"slices"

	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/schema"
)

// learnPolynomial finds the recurrence of the orthonormal polynomials by the Stieltjes procedure, with one pass for each degree.
func (l *learner) learnPolynomial(v *variable) error {
	const minRelativeNorm = 1e-7 // of a polynomial beside the first; a smaller one is rounding error
	b, function := v.Basis, v.Expr.Compile(v.Name, l.schema.DenseStarts())
	center := 0.0
	for degree := 0; degree <= b.Degree; degree++ {
		sums, err := l.sumRows(2, func(_ int, sums []float64, tile *block.Block[float64]) {
			for r := range tile.Rows {
				x := function.Evaluate(tile.Row(r))
				value := evaluateRecurrence(b, x)
				sums[0] += value * value
				sums[1] += value * value * (x - center)
			}
		})
		if err != nil {
			return err
		}
		b.Alpha, b.Beta = append(b.Alpha, center+sums[1]/sums[0]), append(b.Beta, math.Sqrt(sums[0]))
		center = b.Alpha[0]
		if degree > 0 && !(b.Beta[degree] > max(minRelativeNorm*b.Beta[1], minRelativeNorm*minRelativeNorm*math.Abs(center))) {
			return l.errorAt(v.offset, "%s needs more than %d distinct values", v.Name, b.Degree)
		}
	}
	b.Alpha = b.Alpha[:b.Degree]
	return nil
}

// evaluateRecurrence returns the next polynomial of a basis that is being learned, before it is normalised.
func evaluateRecurrence(b *schema.Basis, x float64) float64 {
	previous, next := 0.0, 1.0
	for k, alpha := range b.Alpha {
		current := next / b.Beta[k]
		previous, next = current, (x-alpha)*current-b.Beta[k]*previous
	}
	return next
}

// learnKnots places a spline's knots as R does: the boundary at the extremes, and the others at equally spaced quantiles.
func (l *learner) learnKnots(v *variable) (err error) {
	knots := make([]float64, 2)
	if v.boundaryKnots == nil || v.quantileCount > 0 {
		knots, err = l.computeQuantiles(v)
		if err != nil {
			return err
		}
	}
	if v.boundaryKnots != nil {
		knots[0], knots[len(knots)-1] = v.boundaryKnots[0], v.boundaryKnots[1]
	}
	low, high := knots[0], knots[len(knots)-1]
	if !(low < high) {
		return l.errorAt(v.offset, "%s needs an argument that varies, and it is always %v", v.Name, low)
	}
	if v.interior != nil && (v.interior[0] <= low || slices.Max(v.interior) >= high) {
		return l.errorAt(v.offset, "the knots of %s must lie between its boundary knots, %v and %v", v.Name, low, high)
	}
	moveOffBoundary(knots[1:len(knots)-1], low, high)
	v.Basis.Knots = slices.Insert(knots, 1, v.interior...)
	return nil
}

// moveOffBoundary moves the interior knots that equal a boundary knot an eighth of the way to the next other one, as R does.
func moveOffBoundary(interior []float64, low, high float64) {
	const fraction = 1.0 / 8
	for _, boundary := range [...]float64{low, high} {
		if count := slices.IndexFunc(interior, func(knot float64) bool { return knot != boundary }); count > 0 {
			moved := boundary + fraction*(interior[count]-boundary)
			for i := range count {
				interior[i] = moved
			}
		}
		slices.Reverse(interior)
	}
}

// computeQuantiles returns the extremes of a spline's argument within its boundary knots, and
// between them its quantiles of R's type 7.
func (l *learner) computeQuantiles(v *variable) ([]float64, error) {
	s := selector{learner: l, function: v.Expr.Compile(v.Name, l.schema.DenseStarts()), low: math.Inf(-1), high: math.Inf(1)}
	valueCount := l.rows.Rows()
	if v.boundaryKnots != nil {
		s.low, s.high = v.boundaryKnots[0], v.boundaryKnots[1]
		counts, err := s.countDigits([]uint64{0}, keyBits-digitBits)
		if err != nil {
			return nil, err
		}
		valueCount = int(kernel.Sum(counts))
	}
	if valueCount == 0 {
		return nil, l.errorAt(v.offset, "no value lies within the boundary knots of %s", v.Name)
	}
	intervalCount := v.quantileCount + 1
	var ranks []int
	for i := range intervalCount + 1 {
		rank := (valueCount - 1) * i / intervalCount
		ranks = append(ranks, rank, min(rank+1, valueCount-1))
	}
	values, err := s.selectRanks(ranks)
	quantiles := make([]float64, intervalCount+1)
	for i := 0; err == nil && i < len(quantiles); i++ {
		fraction := float64((valueCount-1)*i%intervalCount) / float64(intervalCount)
		quantiles[i] = values[2*i] + fraction*(values[2*i+1]-values[2*i])
	}
	return quantiles, err
}

const keyBits, digitBits = 64, 8

// A selector finds order statistics by radix selection. It holds only histograms, and
// their counts are exact, so the result is the same for any order or division of the rows.
type selector struct {
	*learner
	function  *schema.Function
	low, high float64 // values outside are ignored
}

// encodeKey returns an integer that sorts as x does.
func encodeKey(x float64) uint64 {
	bits := math.Float64bits(x + 0)
	return bits ^ (uint64(int64(bits)>>63) | 1<<63)
}

func decodeKey(key uint64) float64 {
	return math.Float64frombits(key ^ (uint64(int64(^key)>>63) | 1<<63))
}

// selectRanks returns the values that have the given ranks, from 0. It overwrites ranks.
func (s *selector) selectRanks(ranks []int) ([]float64, error) {
	keys := make([]uint64, len(ranks)) // the leading digits that are known
	for shift := keyBits - digitBits; shift >= 0; shift -= digitBits {
		prefixes := slices.Compact(slices.Sorted(slices.Values(keys)))
		counts, err := s.countDigits(prefixes, shift)
		if err != nil {
			return nil, err
		}
		for i, key := range keys {
			index, _ := slices.BinarySearch(prefixes, key)
			histogram, digit := counts[index<<digitBits:][:1<<digitBits], 0
			for ; digit < len(histogram)-1 && ranks[i] >= int(histogram[digit]); digit++ {
				ranks[i] -= int(histogram[digit])
			}
			keys[i] = key<<digitBits | uint64(digit)
		}
	}
	values := make([]float64, len(keys))
	for i, key := range keys {
		values[i] = decodeKey(key)
	}
	return values, nil
}

// countDigits returns, for each of the sorted prefixes, a histogram of the digit at shift among the keys that have it.
func (s *selector) countDigits(prefixes []uint64, shift int) ([]float64, error) {
	// A table of hashes rejects most keys without a search.
	const filterBits, multiplier = 12, 0x9e3779b97f4a7c15
	var filter [1 << filterBits]bool
	for _, prefix := range prefixes {
		filter[prefix*multiplier>>(keyBits-filterBits)] = true
	}
	return s.sumRows(len(prefixes)<<digitBits, func(_ int, counts []float64, tile *block.Block[float64]) {
		for r := range tile.Rows {
			x := s.function.Evaluate(tile.Row(r))
			digits := encodeKey(x) >> shift
			prefix := digits >> digitBits
			if x < s.low || x > s.high || !filter[prefix*multiplier>>(keyBits-filterBits)] {
				continue
			}
			if index, found := slices.BinarySearch(prefixes, prefix); found {
				counts[index<<digitBits|int(digits%(1<<digitBits))]++
			}
		}
	})
}
