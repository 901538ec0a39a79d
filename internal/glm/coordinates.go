package glm

import (
	"math"

	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/pool"
	"github.com/descent/descent/internal/store"
)

// coordinates define the parameters θ that a fit optimises. Each output has width of
// them: the intercept, then the dense features, then the sparse ones. Output c is
// Σ θ[c*width+j]·u[j], where the design row u is 1, then (stored − centre)·scale
// for dense features, then the sparse ones as they are. The data is never rewritten.
type coordinates struct {
	outputs, dense, sparse, width int

	centre       []float64 // of the dense features
	scale        []float64 // 0 pins a coordinate at zero
	penaltyScale []float64 // turns θ into the coefficient that is penalised
	meanSquare   []float64 // the mean of u²
	sparseMean   []float64
	sparseShare  []float64 // of the weight, in the rows that have each sparse feature
	// uncentredSquare is the mean square of the scaled stored values, which sets the rounding error of a sweep.
	uncentredSquare []float64

	levelsFirst, levelsEnd int // see findLevelBlock

	// The ascending coordinates that have no finite estimate, and the L2 penalty that they alone get.
	separating   []int
	separatingL2 float64

	transform store.ColumnTransform
}

// newCoordinates standardises the dense features, unless raw asks for the user's own units.
func newCoordinates[T kernel.Float](workers *pool.Pool, data *store.Data[T], summary *store.Summary, config *Config, raw bool) *coordinates {
	s := &coordinates{outputs: config.Loss.Kind.Outputs(len(data.Schema().Classes)), dense: data.Dense(), sparse: data.Sparse(), transform: data.Transform()}
	s.width = 1 + s.dense + s.sparse
	s.centre, s.sparseMean, s.sparseShare = make([]float64, s.dense), summary.Mean[s.dense:], summary.SparseFrequency
	s.scale, s.penaltyScale, s.meanSquare = make([]float64, s.width), make([]float64, s.width), make([]float64, s.width)
	s.uncentredSquare = make([]float64, 1+s.dense)
	if config.Intercept {
		// The intercept is added in float64, so a large target mean costs no precision.
		ratio := epsilon[float64]() / epsilon[T]()
		s.scale[0], s.meanSquare[0], s.uncentredSquare[0] = 1, 1, ratio*ratio
	}
	workers.ParallelFor(s.sparse, func(from, to int) {
		for feature := s.dense + from; feature < s.dense+to; feature++ {
			if j, square := 1+feature, summary.Variance[feature]+summary.Mean[feature]*summary.Mean[feature]; square > 0 {
				s.scale[j], s.penaltyScale[j], s.meanSquare[j] = 1, 1, square
			}
		}
	})
	s.findLevelBlock(data.Schema().LevelSpans())
	for _, span := range data.Schema().CellSpans() {
		if config.Standardize && span.Deviation != 1 { // the units of x do not change a penalised g:x
			kernel.Scale(span.Deviation, s.penaltyScale[1+s.dense:][span.First:span.Unseen])
		}
	}
	for feature, variance := range summary.Variance[:s.dense] {
		j, mean := 1+feature, summary.Mean[feature]
		s.centre[feature] = mean
		if raw || !config.Intercept {
			s.centre[feature] = s.rawZero(feature)
		}
		bias := mean - s.centre[feature]
		square := variance + bias*bias
		if square == 0 || variance == 0 && config.Intercept {
			continue
		}
		s.scale[j] = 1 / math.Sqrt(square)
		if raw {
			s.scale[j] = 1 / s.transform.Scale[feature]
		}
		s.penaltyScale[j] = s.scale[j] * s.transform.Scale[feature]
		if config.Standardize {
			s.penaltyScale[j] = s.scale[j] * math.Sqrt(variance)
		}
		s.meanSquare[j] = square * s.scale[j] * s.scale[j]
		s.uncentredSquare[j] = (variance + mean*mean) * s.scale[j] * s.scale[j]
	}
	return s
}

// rawZero is the stored value of a dense feature that is 0 in the user's units.
func (s *coordinates) rawZero(feature int) float64 {
	return -s.transform.Shift[feature] * s.transform.Scale[feature]
}

func (s *coordinates) size() int { return s.outputs * s.width }

func (s *coordinates) output(theta []float64, c int) []float64 { return theta[c*s.width:][:s.width] }

// freeCount counts the coordinates of one output that are not pinned.
func (s *coordinates) freeCount() int {
	n := 0
	for _, scale := range s.scale {
		if scale != 0 {
			n++
		}
	}
	return n
}

// subtractClassMean makes each coordinate of θ sum to zero over the outputs. mean is a buffer.
func (s *coordinates) subtractClassMean(theta, mean []float64) {
	clear(mean)
	for c := range s.outputs {
		kernel.Axpy(1/float64(s.outputs), s.output(theta, c), mean)
	}
	for c := range s.outputs {
		kernel.Axpy(-1, mean, s.output(theta, c))
	}
}

// subtractFirstClass makes the first of several outputs the reference, with coefficients of zero.
func (s *coordinates) subtractFirstClass(theta []float64) {
	for c := s.outputs - 1; s.outputs > 1 && c >= 0; c-- {
		kernel.Sub(s.output(theta, c), s.output(theta, c), theta)
	}
}

// toDenseMap sets the intercepts and dense part of m to the map of stored features that θ represents.
func toDenseMap[T kernel.Float](s *coordinates, m *block.Linear[T], theta []float64) {
	for c := range s.outputs {
		row, dense := s.output(theta, c), m.Dense[c*s.dense:][:s.dense]
		bias := row[0] * s.scale[0]
		for j := range dense {
			dense[j] = T(row[1+j] * s.scale[1+j])
			bias -= float64(dense[j]) * s.centre[j]
		}
		m.Bias[c] = bias
	}
}

// toStoredMap is toDenseMap with the sparse part too.
func (s *coordinates) toStoredMap(m *block.Linear[float64], theta []float64) {
	toDenseMap(s, m, theta)
	for c := range s.outputs {
		copy(m.Sparse[c*s.sparse:], s.output(theta, c)[1+s.dense:])
	}
}

// toUserMap returns the map of features in the user's units that θ represents.
func (s *coordinates) toUserMap(theta []float64) block.Linear[float64] {
	m := block.NewLinear[float64](s.outputs, s.dense, s.sparse)
	s.toStoredMap(&m, theta)
	for i, weight := range m.Dense {
		feature := i % s.dense
		m.Bias[i/s.dense] += weight * s.rawZero(feature)
		m.Dense[i] *= s.transform.Scale[feature]
	}
	if s.scale[0] == 0 {
		clear(m.Bias)
	}
	return m
}

// designRow sets u to the first len(u) entries of a row's design. That takes
// either the intercept alone, every dense feature, or every feature.
func designRow[P, T kernel.Float](s *coordinates, u []P, rows *block.Block[T], r int) {
	u[0] = P(s.scale[0])
	if len(u) == 1 {
		return
	}
	values := rows.Row(r)
	centre, scale, dense := s.centre[:len(values)], s.scale[1:][:len(values)], u[1:][:len(values)]
	for j, v := range values {
		dense[j] = P((float64(v) - centre[j]) * scale[j])
	}
	if sparse := u[1+s.dense:]; len(sparse) > 0 {
		clear(sparse)
		indices, entries := rows.SparseRow(r)
		for i, j := range indices {
			sparse[j] += P(block.ValueAt(entries, i) * s.scale[1+s.dense+int(j)])
		}
	}
}

// epsilon is the relative rounding error of T.
func epsilon[T kernel.Float]() float64 {
	if store.IsFloat32[T]() {
		return 0x1p-24
	}
	return 0x1p-53
}
