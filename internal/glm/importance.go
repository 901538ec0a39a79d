package glm

import (
	"math"
	"slices"

	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/schema"
)

// measureImportances returns [fitted.Linear.Importances]. One feature's follows from the summary,
// and so does that of the levels of one column. Other groups are measured on a sample of the rows.
func (f *fitter[T]) measureImportances(theta []float64) []float64 {
	p, s := f.all, f.all.data.Schema()
	if s.Indexed {
		return nil
	}
	if f.family.Coupled { // so that the result does not depend on the reference class
		theta = slices.Clone(theta)
		p.subtractClassMean(theta, make([]float64, p.width))
	}
	oneHotEnds := map[int]int{}
	for _, span := range s.LevelSpans() {
		oneHotEnds[p.dense+span.First] = p.dense + span.Unseen + 1
	}
	groups := s.FeatureGroups()
	variances := make([]float64, len(groups))
	var sampled []int
	for i, group := range groups {
		if group.End-group.First > 1 && oneHotEnds[group.First] != group.End {
			sampled = append(sampled, i)
			continue
		}
		for c := range p.outputs {
			variances[i] += f.computeExclusiveVariance(p.output(theta, c), group)
		}
	}
	if sampled != nil {
		f.sampleVariances(variances, theta, groups, sampled)
	}
	for i, variance := range variances {
		variances[i] = math.Sqrt(max(variance, 0) / float64(p.outputs))
	}
	return variances
}

// computeExclusiveVariance is the variance of the contribution to one output of one feature, or of the levels of one column.
func (f *fitter[T]) computeExclusiveVariance(output []float64, group schema.FeatureGroup) (variance float64) {
	coefficients, shares := output[1+group.First:1+group.End], f.summary.Mean[group.First:group.End]
	if len(coefficients) == 1 {
		stored := coefficients[0] * f.all.scale[1+group.First]
		return stored * stored * f.summary.Variance[group.First]
	}
	mean := kernel.Dot(coefficients, shares)
	for level, share := range shares {
		variance += share * (coefficients[level] - mean) * (coefficients[level] - mean)
	}
	return variance
}

// sampleVariances sets the variances, summed over the outputs, of the groups with the given indices.
func (f *fitter[T]) sampleVariances(variances, theta []float64, groups []schema.FeatureGroup, indices []int) {
	const minRows, maxRows, maxMultiplications = 100, 10_000, 10_000_000
	p := f.all
	slotOfFeature := slices.Repeat([]int32{int32(len(indices))}, p.width) // the last slot collects the other features
	for slot, i := range indices {
		for j := groups[i].First; j < groups[i].End; j++ {
			slotOfFeature[1+j] = int32(slot)
		}
	}
	_, multiplicationsPerRow := p.PassSize()
	sample := f.sample.data.Sample(min(max(maxMultiplications/multiplicationsPerRow, minRows), maxRows), 0)
	slotCount := len(indices) + 1
	u, contributions := make([]float64, 1+p.dense), make([]float64, slotCount)
	sums, squares, weight := make([]float64, slotCount*p.outputs), make([]float64, slotCount*p.outputs), []float64{0}
	p.recordError(sample.LocalData().Reader(nil).Each(1, p.tileRows, func(_, _ int, tile *block.Block[T]) {
		for r := range tile.Rows {
			designRow(p.coordinates, u, tile, r)
			features, values := tile.SparseRow(r)
			weight[0] += tile.Weight(r)
			for c := range p.outputs {
				output := p.output(theta, c)
				clear(contributions)
				for j, v := range u {
					contributions[slotOfFeature[j]] += output[j] * v
				}
				for i, feature := range features {
					j := len(u) + int(feature)
					contributions[slotOfFeature[j]] += output[j] * block.ValueAt(values, i)
				}
				kernel.Axpy(tile.Weight(r), contributions, sums[c*slotCount:])
				kernel.Mul(contributions, contributions, contributions)
				kernel.Axpy(tile.Weight(r), contributions, squares[c*slotCount:])
			}
		}
	}))
	p.communicator.Sum(sums, squares, weight)
	for k, sum := range sums {
		if slot, mean := k%slotCount, sum/weight[0]; slot < len(indices) && weight[0] > 0 {
			variances[indices[slot]] += squares[k]/weight[0] - mean*mean
		}
	}
}
