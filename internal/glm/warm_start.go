package glm

import (
	"slices"

	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/num"
)

// chooseStart returns Config.Start in the current coordinates, or else the model without features, and reports which.
// The fit's own method takes the start only if it is the better of the two; a named method takes it if its loss is finite.
func (f *fitter[T]) chooseStart() (theta []float64, isWarm bool) {
	if f.Start == nil {
		return f.nullTheta, false
	}
	theta = f.all.fromUserMap(f.subtractReferenceLevels(f.Start))
	value := f.sample.meanLoss(f.Loss, theta)
	if !num.Finite(value) || f.usesOwnMethod() && value > f.sample.meanLoss(f.Loss, f.nullTheta) {
		return f.nullTheta, false
	}
	return theta, true
}

// subtractReferenceLevels returns a map with the outputs of m in which the pinned reference levels have coefficient 0.
func (f *fitter[T]) subtractReferenceLevels(m *block.Linear[float64]) *block.Linear[float64] {
	p := f.all
	result := &block.Linear[float64]{Bias: slices.Clone(m.Bias), Dense: m.Dense, Sparse: slices.Clone(m.Sparse)}
	for _, span := range p.data.Schema().LevelSpans() {
		for _, j := range f.identification.references {
			level := j - 1 - p.dense
			for c := 0; c < p.outputs && level >= span.First && level < span.Unseen; c++ {
				effects, reference := result.Sparse[c*p.sparse:][span.First:span.Unseen], result.Sparse[c*p.sparse+level]
				kernel.Affine(effects, effects, 1, -reference)
				result.Bias[c] += reference
			}
		}
	}
	return result
}

// fromUserMap inverts [coordinates.toUserMap]. The intercept takes the mean effect of a pinned dense feature.
func (s *coordinates) fromUserMap(m *block.Linear[float64]) []float64 {
	theta := make([]float64, s.size())
	for c, bias := range m.Bias {
		output := s.output(theta, c)
		for feature, weight := range m.Dense[c*s.dense:][:s.dense] {
			stored := weight / s.transform.Scale[feature]
			bias += stored * (s.centre[feature] - s.rawZero(feature))
			if scale := s.scale[1+feature]; scale != 0 {
				output[1+feature] = stored / scale
			}
		}
		output[0] = bias * s.scale[0]
		kernel.Mul(output[1+s.dense:], m.Sparse[c*s.sparse:], s.scale[1+s.dense:])
	}
	return theta
}
